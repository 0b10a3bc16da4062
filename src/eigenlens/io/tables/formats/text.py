"""From bytes to rows of text: the encoding, the separator, and the splitting of lines."""

import codecs
import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import dropwhile

import charset_normalizer
import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.frames.options import WHITESPACE
from eigenlens.io.tables.layout.rows import Record

# With more to choose from, the detector takes Western accents for other scripts.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = [",", ";", "\t", "|", WHITESPACE]
# A single column has no separator; this one leaves its decimal commas and its spaces alone.
_ONE_COLUMN = ";"
_LONE_NUMBER = re.compile(r"\s*-?\d+(,\d+)?\s*")
_COMMA_NUMBER = re.compile(r"(?<![^ ])[-+]?\d+,\d+(?:[eE][-+]?\d+)?(?![^ ])")
# How much of a file's start the encoding and the separator are judged on.
_SAMPLE_BYTES, _SAMPLE_LINES, _SAMPLE_WIDTH = 2**16, 20, 2000
# A quoted cell may hold line ends. A quote that stays open for more lines than this is a stray.
_LONGEST_CELL = 50
# Random bytes hold 8% control codes; text holds next to none.
_MOST_CONTROLS = 0.05
_PADDING = " \t\n\0\x1a\u00a0\ufeff"
_NOT_TEXT = (
    "this is not text in UTF-8, UTF-16 or Windows-1252, nor a known table format; "
    "name its encoding with --encoding, or save it as CSV"
)


class Text:
    """A stream of bytes as blocks of whole lines, in UTF-8 unless the bytes are damaged.

    ``read`` gives the next bytes, or none at the end. A ``live`` stream holds one row per line.
    """

    def __init__(self, read: Callable[[], bytes], encoding: str | None, live: bool = False) -> None:
        self._read, self._live = read, live
        self._first = more = read()
        while more and len(self._first) < _SAMPLE_BYTES and not re.search(rb"[\r\n]", more):
            self._first += (more := read())
        self.encoding = codecs.lookup(encoding or _encoding(self._first)).name

    def blocks(self) -> Iterator[bytes]:
        """The blocks, as the bytes arrive."""
        rest = b""
        for chunk in self._chunks():
            chunk = rest + chunk
            if b"\n" not in chunk[: len(rest) + _SAMPLE_BYTES] and b"\r" in chunk[:-1]:
                chunk = re.sub(rb"\r\n|\r(?!\Z)", b"\n", chunk)
            end = self._last_row_end(chunk)
            rest = chunk[end:]
            require_memory(100 * len(rest), "a line this long", "check that the file is a table")
            if end:
                yield chunk[:end]
        if rest:
            yield rest + b"\n"

    def _chunks(self) -> Iterator[bytes]:
        errors = "replace" if self._live else "strict"
        decoder = codecs.getincrementaldecoder(self.encoding)(errors)
        chunk, self._first = self._first.removeprefix(codecs.BOM_UTF8), b""
        try:
            while True:
                yield chunk if self.encoding == "utf-8" else decoder.decode(chunk).encode()
                if not (chunk := self._read()):
                    break
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise InputError(
                f"this is not {self.encoding} text throughout ({error}); "
                "name its encoding with --encoding"
            ) from error

    def _last_row_end(self, chunk: bytes) -> int:
        end = last = chunk.rfind(b"\n") + 1
        if self._live or b'"' not in chunk:
            return last
        quotes = occurrences('"', memoryview(chunk)[:end])
        for _ in range(_LONGEST_CELL):
            if quotes % 2 == 0:
                return end
            previous = chunk.rfind(b"\n", 0, end - 1) + 1
            quotes -= chunk.count(b'"', previous, end)
            end = previous
        return last


def occurrences(character: str, data: bytes | memoryview) -> int:
    """Like ``bytes.count``, but several times as fast, and other threads run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def lines_of(block: bytes, live: bool = False) -> list[str]:
    """A block's lines. A file that began as plain ASCII may show its encoding only now."""
    encoding = "ascii" if block.isascii() else _matching_encoding(block)
    if encoding is None and not live:
        raise InputError(_NOT_TEXT)
    return [line.decode(encoding or "utf-8", "replace") + "\n" for line in block.splitlines()]


def find_separator(lines: Sequence[str]) -> str:
    """The separator that CleverCSV finds in the table's body, among the marks in most rows."""
    rows = [line for line in lines if line.strip(" \t\n,;|") and not line.startswith("#")]
    if rows and (declared := re.fullmatch(r'"?sep=([^"])"?\n', rows[0])):
        return declared[1]
    if len(rows) > 1 and "," not in rows[0] and all(map(_LONE_NUMBER.fullmatch, rows[1:])):
        return _ONE_COLUMN
    body = _body([_outline(row[:_SAMPLE_WIDTH]) for row in rows[-_SAMPLE_LINES:]])
    candidates = [mark for mark in _SEPARATORS if 2 * sum(mark in x for x in body) > len(body)]
    if unambiguous := [mark for mark in candidates if mark in ";\t|"]:
        # Beside these, spaces lie within names, and a comma between digits within a number.
        commas = "," in candidates and "," in body[-1].replace("1,1", "")
        candidates = [",", *unambiguous] if commas else unambiguous
    if len(candidates) > 1:
        import clevercsv  # Loading it would add a tenth to a command's time.

        dialect = clevercsv.Detector().detect("\n".join(body), candidates, method="consistency")
        candidates = [dialect.delimiter] if dialect and dialect.delimiter else []
    return candidates[0] if candidates else _ONE_COLUMN


def _body(rows: list[str]) -> list[str]:
    """The outlines from the first that holds a number on, with any header above but no title."""
    data = list(dropwhile(lambda row: "1" not in re.split("[ \t,;|]", row), rows)) or rows
    # A header has as many words as the rows, or one of their marks.
    header = [
        row
        for row in rows[-len(data) - 1 : -len(data)]
        if len(row.split()) == len(data[-1].split()) or set(row) & set(data[-1]) & set(",;\t|")
    ]
    body = [*header, *data]
    tabs = [row.rstrip("\t").count("\t") for row in body]
    # Between as many words in each row, uneven tabs are padding, as spaces are.
    uneven = len(set(tabs[1:])) > 1 or (len(set(tabs)) > 1 and "\t\t" in f"\t{body[-1].rstrip()}")
    if uneven and len({len(row.split()) for row in body}) == 1:
        return [" ".join(row.split()) for row in body]
    return body


def split_lines(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Record]:
    """The rows in these lines. A quoted cell may run over several."""
    if separator == WHITESPACE:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            following = first_line + reader.line_num
            if following > line + 1 and _swallows_rows(cells, separator):
                raise csv.Error
            yield Record(line, [cell.strip(_PADDING) for cell in cells] or [""], following - line)
            line = following
    except csv.Error:
        raise InputError(
            f"line {line} opens a quote that is never closed, or holds a cell of enormous length; "
            'close the quote, and write a quote inside a cell as ""'
        ) from None


def _swallows_rows(cells: Sequence[str], separator: str) -> bool:
    """Whether a cell's later lines hold rows: as many separators as this one, beside digits."""
    later = [line for cell in cells for line in cell.split("\n")[1:]]
    pattern = re.compile(rf"{re.escape(separator)} *[-+.]?\d")
    return any(x.count(separator) >= len(cells) - 1 and pattern.search(x) for x in later)


def _outline(line: str) -> str:
    """A line with 1 for each number and a for each word, which spares the detector most work."""
    line = re.sub(r'"[^"]*"', "a", line.strip(" \n"))
    # Decimal commas between spaces. A single one could part two cells, as in "plot 1,2".
    if len(_COMMA_NUMBER.findall(line)) > 1:
        line = _COMMA_NUMBER.sub("1", line)
    line = re.sub(r"[^\d\s,;|.]+", "a", re.sub(r"[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?", "1", line))
    return re.sub(r" *([,;|\t]) *", r"\1", re.sub(" +", " ", line))


def _encoding(start: bytes) -> str:
    sample = start[:_SAMPLE_BYTES]
    # Cut at a line end, after an even number of bytes, so that no character is split.
    end = sample.rfind(b"\n") if b"\n" in sample else max(sample.rfind(b"\r"), sample.rfind(b","))
    encoding = _matching_encoding(sample[: end + end % 2] if end > 1 else sample)
    controls = 0 if encoding == "utf_16" else len(re.findall(rb"[\0-\x08\x0e-\x19]", sample))
    if encoding is None or controls > 2 + _MOST_CONTROLS * len(sample):
        raise InputError(_NOT_TEXT)
    return encoding


def _matching_encoding(data: bytes) -> str | None:
    # A table is no prose, so how untidy it looks must rule out no encoding.
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=100)
    possible = {name for match in matches for name in match.could_be_from_charset}
    return next((encoding for encoding in _ENCODINGS if encoding in possible), None)
