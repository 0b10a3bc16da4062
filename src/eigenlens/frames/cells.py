"""What the text of one cell means: a number, a missing value, a date, or just text."""

import copy
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.frames.options import Options
from eigenlens.frames.vocabulary import LEVEL_WORDS, MISSING_WORDS

_GAP = "[ '’\u00a0\u2009\u202f]"
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．－", "0123456789.-")
ONE_DIGIT = str.maketrans("023456789", "111111111")
# The decimal mark is inferred from this many cells with each mark.
_MOST_PROOFS = 500
_FEW_CELLS = 2000
_EXPONENT = r"(?:[eE][+-]?\d+|[dD][+-]\d+)?"


def _number(decimal: str, group: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:(?:[{group}]\d{{3}})+|(?:{_GAP}\d{{3}})+)"
    return rf"[+\-−]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+){_EXPONENT}"


_NUMBER = {".": re.compile(_number(".", ",")), ",": re.compile(_number(",", "."))}
_INFINITY = r"[+-]?(?i:inf|infinity)"
#: 1,234 or 1.234: a thousand times apart, depending on who wrote it.
EITHER_MARK = re.compile(r"[+\-−]?[1-9]\d{0,2}[.,]\d{3}")
_KIND = re.compile(
    rf"(?P<INTEGER>[+-]?\d+)|(?P<NUMBER>{_number('.', ',')}|{_number(',', '.')}|{_INFINITY})"
    r"|(?P<STAND_IN>[<>≤≥~≈]=? ?[\d.,]+|#[A-Z/01]+[!?]|\([\d.,]+\)|[\d.,]+-"
    r"|(?i:n\.? ?[dq]\.?|[<b]? ?l?lo[dq]|bdl))"
)
_NUMBER_INSIDE = re.compile(rf"[+\-−]?[.,]?\d(?:[.,\d]*\d|{_GAP}\d{{3}})*(?:[eE][+-]?\d+)?")
#: A vector as Python or NumPy prints it. Four numbers or fewer are an interval, a point or a box.
NUMBER_LIST = re.compile(r"\[\s*(?:(?:[-+\d.eE]++|nan)[,\s]++){4}[-+\d.eEna,\s]+\]")
_DAYS = ("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%d-%b-%Y")
DATE_LIKE = re.compile(r"\d{1,4}[-/. ]\w{1,3}[-/. ]\d{2,4}(?P<time>[ T]\d\d?:\d\d(?P<s>:\d\d)?)?")


class Kind(IntEnum):
    """What a cell looks like. A stand-in takes a number's place: ``<0.01``, ``#DIV/0!``."""

    BLANK = 0
    MISSING = 1
    INTEGER = 2
    NUMBER = 3
    STAND_IN = 4
    TEXT = 5


_IS_NUMBER = np.isin(list(Kind), (Kind.INTEGER, Kind.NUMBER))


@dataclass(frozen=True)
class Notation:
    """How a file writes numbers.

    ``decimal`` is None until a cell has shown it. ``grouped`` says that the other mark is known to
    group thousands, so that ``1,234`` is not ambiguous.
    """

    decimal: str | None = None
    grouped: bool = False
    missing: frozenset[str] = MISSING_WORDS

    @classmethod
    def of(cls, options: Options) -> "Notation":
        """What the flags say about numbers."""
        missing = MISSING_WORDS.union(word.strip().lower() for word in options.missing)
        return cls(options.decimal, options.decimal is not None, missing)

    def learn(self, cells: Sequence[str]) -> "Notation":
        """This notation, with the decimal mark that most of these cells can only be read by."""
        if self.decimal is not None:
            return self
        commas, points = [x for x in cells if "," in x], (x for x in cells if "." in x)
        most = _MOST_PROOFS if commas else 1
        proofs = [[*islice(filter(_is_proof, marked), most)] for marked in (commas, points)]
        both = [cell for cell in commas if "." in cell][:_MOST_PROOFS]
        by_mark = {k: [*filter(x.fullmatch, chain(both, *proofs))] for k, x in _NUMBER.items()}
        if not any(by_mark.values()):
            return self
        decimal, group = ",." if len(by_mark[","]) > len(by_mark["."]) else ".,"
        return Notation(decimal, any(group in cell for cell in by_mark[decimal]), self.missing)

    def read(self, cell: str) -> float | None:
        """The cell's number, NaN if it is missing, or None if it is neither."""
        if cell.lower() in self.missing:
            return np.nan
        if cell.isdecimal() and cell.isascii():
            return float(cell)
        cell = cell.translate(_FULL_WIDTH)
        if re.fullmatch(_INFINITY, cell):
            return float(cell)
        decimal, group = ",." if self.decimal == "," else ".,"
        if not _NUMBER[decimal].fullmatch(cell):
            return None
        if group in cell and not self.grouped and EITHER_MARK.fullmatch(cell):
            return None
        digits = re.sub(f"{_GAP}|[{group}]", "", cell)
        return float(digits.translate(str.maketrans(",−dD", ".-ee")))

    def number_in(self, cell: str) -> float:
        """The one number inside a cell such as ``12 mg`` or ``<0.01``; NaN if there is none."""
        cell = re.sub("(?<=-)[$€£¥]|(?<=^-) +[$€£¥]?", "", cell)
        matches = [] if cell.startswith("#") else _NUMBER_INSIDE.findall(cell)
        number = self.read(matches[0]) if len(matches) == 1 else None
        if number is None:
            return np.nan
        return -abs(number) if re.fullmatch(r"\(.*\d%?\)|.*\d-", cell) else number

    def kinds(self, cells: Sequence[str]) -> Array:
        """What each cell looks like, under either decimal mark."""
        # With all digits alike, a table has few different cells, and each is examined once.
        shapes = "\x1f".join(cells).translate(ONE_DIGIT).split("\x1f")
        shapes = shapes if len(shapes) == len(cells) else list(cells)
        kinds = {shape: _kind(shape, self.missing) for shape in set(shapes)}
        return np.frombuffer(bytes(map(kinds.__getitem__, shapes)), np.int8)


def _is_proof(cell: str) -> bool:
    return not EITHER_MARK.fullmatch(cell) and any(x.fullmatch(cell) for x in _NUMBER.values())


def shape_of(cell: str) -> str:
    """``"Plot 12"`` is ``"Aa 9"``."""
    return re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", re.sub(r"\d+", "9", cell)))


@lru_cache(4096)
def _kind(cell: str, missing: frozenset[str]) -> Kind:
    if cell.lower() in missing:
        return Kind.MISSING if cell else Kind.BLANK
    match = _KIND.fullmatch(cell.translate(_FULL_WIDTH))
    return Kind[match.lastgroup or ""] if match else Kind.TEXT


def is_number(kinds: Array) -> Array:
    """Which of these kinds are numbers."""
    return _IS_NUMBER[kinds]


def to_numbers(cells: Any, notation: Notation) -> tuple[Array, Array]:
    """The numbers in an Arrow array of trimmed text, and the positions of the bad cells."""
    mark = notation.decimal or "."
    plain = pc.match_substring_regex(cells, rf"^-?\d+([{mark}]\d+)?([eE][+-]?\d+)?$")
    simple = pc.if_else(plain, cells, None)
    if mark == ",":
        simple = pc.replace_substring(simple, ",", ".")
    numbers = np.array(pc.cast(simple, pa.float64()))
    others = np.flatnonzero(np.asarray(pc.invert(plain.fill_null(True))))
    numbers[others], bad = interpret(cells.take(others), notation.read)
    return numbers, others[bad]


def interpret(cells: Any, meaning: Callable[[str], float | None]) -> tuple[Array, Array]:
    """The same by any ``meaning``, which is asked once for each spelling."""
    spelt = pc.dictionary_encode(cells)
    meanings, codes = [*map(meaning, spelt.dictionary.to_pylist())], np.asarray(spelt.indices)
    bad = np.array([each is None for each in meanings], bool)
    return np.array(meanings, float)[codes], np.flatnonzero(bad[codes])


def without_codes(numbers: Any, missing: Iterable[str]) -> Any:
    """The matrix with NaN for a code such as -999, which a file may also spell -999.0."""
    for word in missing:
        if (code := Notation().learn([word]).read(word)) is None:
            continue
        if isinstance(numbers, np.ndarray):
            numbers = np.where(numbers == code, np.nan, numbers)
        elif code == 0:
            raise InputError("--missing 0 would fill a sparse matrix; save it as a dense one")
        else:
            numbers = copy.copy(numbers)
            numbers.data = np.where(numbers.data == code, np.nan, numbers.data)
    return numbers


def to_text(cells: Any) -> Any:
    """An Arrow array of text without padding, and without the quote that disarms a formula."""
    cells = pc.utf8_trim(pc.utf8_trim_whitespace(cells), "\0")
    if pc.starts_with(cells, "'").true_count:
        cells = pc.replace_substring_regex(cells, r"^'([=+\-@])", r"\1")
    if not pc.string_is_ascii(cells).false_count:
        return cells
    # macOS stores an accent apart from its letter, and the two spellings of an ID must match.
    return pa.array([cell and unicodedata.normalize("NFC", cell) for cell in cells.to_pylist()])


def to_label(cells: Any, notation: Notation | None) -> Any:
    """A column of labels: numbers or dates if the notation reads every cell, and otherwise text."""
    if notation is None or not pa.types.is_string(cells.type):
        return from_arrow(cells)
    absent = pa.array(sorted(notation.missing - LEVEL_WORDS))
    if (gaps := pc.is_in(pc.utf8_lower(cells), absent)).true_count:
        cells = pc.if_else(gaps, None, cells)
    sample = (cells.drop_null() if cells.null_count else cells)[:100].to_pylist()
    if sample and is_number(notation.kinds(sample)).all() and not has_codes(sample):
        numbers, bad_cells = to_numbers(cells, notation.learn(sample))
        largest = np.nanmax(np.abs(numbers), initial=0)
        if not len(bad_cells) and largest < 2**53:
            return numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers
    dates = _dates(cells, sample[0]) if sample else None
    return from_arrow(cells if dates is None else dates)


def from_arrow(cells: Any, repeats: bool = True) -> Any:
    """An Arrow array as one that pandas holds. For a few cells its own way is the slower."""
    if pa.types.is_string(cells.type) and len(cells) < _FEW_CELLS:
        return cells.to_numpy(zero_copy_only=False)
    return cells.to_pandas(date_as_object=False, deduplicate_objects=repeats).array


def has_codes(cells: Sequence[str]) -> bool:
    """Whether these are digits with leading zeros, such as 0101, which a number would lose."""
    lines = "\n".join(["", *cells, ""])
    return bool(re.search(r"\n0\d+\n", lines)) and not re.search(r"[.,]|\n-", lines)


def _dates(cells: Any, first: str) -> Any:
    """The cells as times, if exactly one format reads them all: 01/02/2024 may not say which."""
    shape = DATE_LIKE.match(first)
    if shape is None:
        return None
    clock = (" %H:%M" if shape["time"] else "") + (":%S" if shape["s"] else "")
    text = cells.to_pandas()
    formats = ["ISO8601"] if re.match(r"\d{4}-", first) else [day + clock for day in _DAYS]
    readings = [pd.to_datetime(text, format=each, errors="coerce", utc=True) for each in formats]
    complete = [each for each in readings if each.isna().sum() == cells.null_count]
    return pa.array(complete[0].dt.tz_localize(None)) if len(complete) == 1 else None
