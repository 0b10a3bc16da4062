"""From bytes to rows of text: the encoding, the separator, and the splitting of lines."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import dropwhile, repeat

import charset_normalizer
import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.frames.cells import NUMBER_LIST, ONE_DIGIT, Notation, is_number
from eigenlens.frames.options import WHITESPACE
from eigenlens.io.tables.layout.records import Record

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
_LONGEST_CELL = 1000
# Limits, beyond which a file is more likely to have lost its line ends than to be a table.
_LONGEST_LINE, _MOST_COLUMNS = 2**25, 10**6
# The separator is sought among so many lines.
_SEARCHED = 1000
# Random bytes hold 8% control codes; text holds next to none.
_MOST_CONTROLS = 0.05
_CONTROLS = bytes([*range(9), *range(14, 26)])
_EACH_PADDING = repeat(" \t\n\0\x1a\u00a0\ufeff")
_NOT_TEXT = (
    "this is not text in UTF-8, UTF-16 or Windows-1252, nor a known table format; "
    "name its encoding with --encoding, or save it as CSV"
)
_TOO_WIDE = (
    f"a line has more than {_MOST_COLUMNS:,} cells or {_LONGEST_LINE >> 20} MiB; check its line "
    "ends, or save so wide a table as .npy"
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
        # The sample ends at a line end, after an even number of bytes, to split no character.
        sample = self._first[:_SAMPLE_BYTES]
        end = max(sample.rfind(b"\n"), sample.rfind(b"\r"), sample.rfind(b","))
        found = encoding or _encoding(sample[: end + end % 2] if end > 1 else sample)
        controls = len(sample) - len(sample.translate(None, _CONTROLS))
        binary = found != "utf_16" and controls > 2 + _MOST_CONTROLS * len(sample)
        if not found or (binary and not encoding):
            raise InputError(_NOT_TEXT)
        self.encoding = codecs.lookup(found).name

    def blocks(self) -> Iterator[bytes]:
        """The blocks, as the bytes arrive."""
        rest = b""
        for chunk in self._chunks():
            chunk = rest + chunk
            if b"\n" not in chunk[: len(rest) + _SAMPLE_BYTES] and b"\r" in chunk[:-1]:
                chunk = re.sub(rb"\r\n|\r(?!\Z)", b"\n", chunk)
            end = self._last_row_end(chunk)
            rest = chunk[end:]
            if len(rest) > _LONGEST_LINE:
                raise InputError(_TOO_WIDE)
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
    if (encoding := _encoding(block)) is None and not live:
        raise InputError(_NOT_TEXT)
    return io.StringIO(block.decode(encoding or "utf-8", "replace"), newline=None).readlines()


def find_separator(lines: Sequence[str]) -> str:
    """The separator that CleverCSV finds in an outline of the table's body."""
    import clevercsv  # It takes a tenth of a second to load, which --separator spares.

    if any("[" in line for line in lines[1:3]):  # A vector is one cell, and may take many lines.
        lines = NUMBER_LIST.sub("a", "".join(lines)).split("\n")
    rows = _sample(lines)
    if len(rows) > 1 and "," not in rows[0] and all(map(_LONE_NUMBER.fullmatch, rows[1:])):
        return _ONE_COLUMN  # Decimal commas under one name.
    shapes = (row[:_SAMPLE_WIDTH].translate(ONE_DIGIT) for row in rows)
    if _is_padded_with_tabs(outlines := [*map(cache(_outline), shapes)]):
        return WHITESPACE
    dialect = clevercsv.Detector().detect("\n".join(outlines), _SEPARATORS, method="consistency")
    return (dialect and dialect.delimiter) or _ONE_COLUMN


def _sample(lines: Sequence[str]) -> list[str]:
    """Lines from the middle of the file's first digits, which is far from titles and footnotes."""
    rows = [x for x in lines[:_SEARCHED] if x.strip(" \t\n,;|") and not x.startswith(("#", "!"))]
    step = 1 + len(rows) // (2 * _SAMPLE_LINES)
    digits = np.cumsum(
        [0, *(x[:_SAMPLE_WIDTH].translate(ONE_DIGIT).count("1") for x in rows[::step])]
    )
    first, last = step * np.searchsorted(digits, digits[-1] * np.array([0.25, 0.75]))
    return (
        rows[max(first - 2 * step, 0) : last + 1][-_SAMPLE_LINES:]
        if digits[-1]
        else rows[:_SAMPLE_LINES]
    )


def _outline(line: str) -> str:
    """A line with 1 for each number and a for each word, which spares the detector most work."""
    line = re.sub(r'"[^"]*"', "a", line.strip(" \n"))
    # Decimal commas between spaces. A single one could part two cells, as in "plot 1,2".
    if len(_COMMA_NUMBER.findall(line)) > 1:
        line = _COMMA_NUMBER.sub("1", line)
    line = re.sub(r"[^\d\s,;|.]+", "a", re.sub(r"[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?", "1", line))
    line = re.sub(r" (?=[,;|\t])|(?<=[,;|\t]) ", "", re.sub(" +", " ", line))
    return line.replace(" ", "") if re.search("1[;|]1", line) else line  # They lie within names.


def _is_padded_with_tabs(rows: list[str]) -> bool:
    """Between as many words in each row, uneven tabs are padding, as spaces are."""
    rows = [*dropwhile(lambda row: "\t" not in row, rows)]
    tabs = [row.rstrip("\t").count("\t") for row in rows]
    uneven = len(set(tabs[1:])) > 1 or (len(set(tabs)) > 1 and "\t\t" in f"\t{rows[-1].rstrip()}")
    return uneven and len({len(row.split()) for row in rows}) == 1


def split_lines(lines: Sequence[str], separator: str, first_line: int = 1) -> Iterator[Record]:
    """The rows in these lines. A quoted cell may run over several; a stray quote is a character."""
    number = 0
    while number < len(lines):
        line, count = _spaced(lines[number], separator), 1
        if len(line) > _MOST_COLUMNS and line.count(separator) >= _MOST_COLUMNS:
            raise InputError(_TOO_WIDE)
        cells = None
        if '"' in line:
            cells, count = _quoted(lines, number, separator)
        if cells is None:
            cells = line.split(separator)
            cells = [cell for cell in cells if cell] if separator == WHITESPACE else cells
        yield Record(first_line + number, [*map(str.strip, cells, _EACH_PADDING)] or [""], count)
        number += count


def _spaced(line: str, separator: str) -> str:
    return line.replace("\t", " ").strip() + "\n" if separator == WHITESPACE else line


def _quoted(lines: Sequence[str], number: int, separator: str) -> tuple[list[str] | None, int]:
    """The cells of the row that starts on a line, unless its quote is a stray; and its lines."""
    following = (_spaced(lines[each], separator) for each in range(number, len(lines)))
    first = _spaced(lines[number], separator)
    with suppress(csv.Error):
        reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
        cells = next(reader)
        spanned = lines[number : number + reader.line_num]
        if len(spanned) == 1 or not _are_rows(spanned, separator):
            return cells, reader.line_num
    with suppress(csv.Error):  # Text may follow a closing quote: "A" , or "A"B.
        if first.count('"') % 2 == 0:
            return next(csv.reader([first], delimiter=separator, skipinitialspace=True)), 1
    return None, 1


def _are_rows(lines: Sequence[str], separator: str) -> bool:
    """Whether each line is a row by itself, so that the quotes around them are strays."""
    mark = None if separator == WHITESPACE else separator
    first, *others = ([*map(str.strip, line.split(mark))] for line in lines if line.strip())
    if any(len(row) != len(first) for row in others):
        return False
    # A quote on its own is a ditto mark or a word. Other rows have numbers in the same columns.
    numbers = [is_number(Notation().kinds(row)) for row in (first, *others)]
    return '"' in first or bool((2 * np.sum(numbers, axis=0) > len(numbers)).any())


def _encoding(data: bytes) -> str | None:
    """The first of our encodings that charset-normalizer finds possible."""
    # A table is no prose, so how untidy it looks is hardly sampled, and rules out no encoding.
    matches = charset_normalizer.from_bytes(data, 1, 8, threshold=100, cp_isolation=_ENCODINGS)
    possible = {name for match in matches for name in match.could_be_from_charset}
    return next((encoding for encoding in _ENCODINGS if encoding in possible), None)
