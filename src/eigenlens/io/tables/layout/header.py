"""Finding the header, and the first row of data, among the first rows of a file."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.frames.cells import Kind, Notation, is_number
from eigenlens.frames.options import Options
from eigenlens.frames.roles import Row
from eigenlens.frames.vocabulary import ID_LIKE, UNIT

# A corner of the table is enough to tell an axis from measurements.
_MOST_ROWS, _MOST_COLUMNS = 50, 200
# An axis is evenly spaced to within this share of its step.
_EVEN = 0.05
# So many evenly spaced numbers in a row do not arise by chance.
_LONG = 6
# Lying this many ranges from the rows below, in nearly every column, is no chance either. The
# range of two or three rows says little, so they need more.
_FAR, _FAR_FROM_FEW = 3, 30
_YEARS = (1800, 2200)


@dataclass(frozen=True)
class Heading:
    """Where a table starts among rows that are not blank.

    Attributes
    ----------
    top, start
        The index of the table's first row, and of its first row of data.
    names
        The header, with a name for each column, or None.
    fields
        The cells in a usual row.
    width
        The columns: ``fields`` without the blanks that a trailing separator leaves.
    """

    top: int
    start: int
    names: Row | None
    fields: int
    width: int


def find_heading(rows: Sequence[Row], notation: Notation, options: Options) -> Heading:
    """Tell titles, the header and a row of units from the data below them."""
    head = _Head(rows, notation)
    top = head.named_row(options)
    if top is None:
        top = 0 if options.skip_rows is not None else head.first_of_data()
        named = head.is_header(top, options) if options.header is None else options.header
        if not named:
            return Heading(top, top, None, head.fields, head.unnamed_width(options))
    names = head.names(top)
    start = top + 1
    while not options.keeps_every_row and head.is_subheading(start, top, options):
        start += 1
    return Heading(top, start, names, max(head.fields, len(names)), len(names))


def is_comment(row: Row) -> bool:
    """Whether a row starts with a comment sign. ``#`` alone, ``#12`` and ``#N/A`` are cells."""
    if re.match(r"% ?\w|# of ", row[0]) and any(row[1:]):
        return False  # These start names too: "% fat", "# of cells".
    return bool(re.match(r"(#|//|%)(?!\d|[A-Z/0]+[!?]$|N/?A$)|```", row[0]))


def filled_length(row: Row) -> int:
    """The row's length without blanks at its end."""
    length = len(row)
    while length and not row[length - 1]:
        length -= 1
    return length


class _Head:
    """The first rows, and what each of their cells looks like."""

    def __init__(self, rows: Sequence[Row], notation: Notation) -> None:
        self.rows, self.notation = rows, notation
        kinds = [notation.kinds(row) for row in rows]
        self.comments = np.array([is_comment(row) for row in rows])
        with_numbers = np.array([is_number(row).any() for row in kinds])
        votes: Counter[int] = Counter()
        for row, comment, numbers in zip(rows, self.comments, with_numbers, strict=True):
            # A row with numbers outweighs several titles, and a long row outweighs a short one.
            votes[len(row)] += 0 if comment else (1 + 3 * int(numbers)) * min(len(row), 3)
        self.fields = max(votes, key=lambda length: (votes[length], length))
        self.fits = np.array([len(row) == self.fields for row in rows])
        self.kinds = np.zeros((len(rows), self.fields), np.int8)
        for target, row_kinds in zip(self.kinds, kinds, strict=True):
            target[: len(row_kinds)] = row_kinds[: self.fields]
        body = self.kinds[self.fits & ~(self.comments & ~with_numbers)]
        body = body[min(int(is_number(body).any(axis=1).argmax()), 5) :] if len(body) else body
        numbers = is_number(body).sum(axis=0)
        self.numeric = (numbers > 0) & (numbers >= (body == Kind.TEXT).sum(axis=0))
        self.used = int(np.flatnonzero(body.any(axis=0)).max(initial=0)) + 1
        self.numbers = is_number(self.kinds[:, self.numeric]).sum(axis=1)
        full = self.fits & (2 * self.numbers > self.numeric.sum()) & ~self.comments
        some = self.fits & (self.numbers > 0)
        self.first_full = int(full.argmax() if full.any() else some.argmax())

    def named_row(self, options: Options) -> int | None:
        """The row of words above the data that reads most like column names, if there is one."""
        if options.header is False or options.skip_rows is not None:
            return None
        wanted = set(options.features)
        for index, row in enumerate(self.rows[: self.first_full + 1]):
            if wanted and wanted <= set(row):
                return index
        if not self.numeric.any():
            filled = [sum(map(bool, row[1:])) * (not is_comment(row)) for row in self.rows]
            usual = np.median([count for count in filled if count] or [0])
            usable = (filled[i] >= usual and not self.comments[i] for i in range(len(filled)))
            return next((index for index, good in enumerate(usable) if good), 0)
        ranks = {index: self._rank(index) for index in range(self.first_full)}
        best = max(ranks, key=lambda index: ranks[index], default=None)
        if best is None or not ranks[best][0]:
            return None
        # A comment names the columns only as the last word before the data, as NumPy writes it.
        last_word = best == self.first_of_data() - 1 and not self.is_header(best + 1, options)
        return best if not self.comments[best] or last_word else None

    def first_of_data(self) -> int:
        """The first full row of numbers, or an earlier row that has gaps but is no title."""
        first = self.first_full
        while first and not self.comments[first - 1]:
            kinds = self.kinds[first - 1]
            words = kinds[self.numeric if self.fits[first - 1] else slice(None)] == Kind.TEXT
            if words.any() or np.isin(kinds, (Kind.BLANK, Kind.TEXT)).all():
                break
            first -= 1
        return first

    def names(self, index: int) -> Row:
        """The row as a header, with a blank name for the row names that R leaves unnamed."""
        row = list(self.rows[index])
        if self.comments[index] and (len(row) != self.fields or not self._counts_rows(index)):
            row[0] = row[0].lstrip("#%/ ")
            row = row if row[0] else row[1:] or ["#"]
        named = filled_length(row)
        if named == self.used - 1 and len(row) < self.fields and self._has_row_names(index):
            return ["", *row[:named]]
        width = max(named, min(self.used, len(row)))
        return row[:width]

    def unnamed_width(self, options: Options) -> int:
        """The columns of a headerless table. Blanks at the end count if a model needs them."""
        words = int((~self.numeric & (self.kinds == Kind.TEXT).any(axis=0)).sum())
        return max(self.used, min(self.fields, len(options.features) + words))

    def is_header(self, index: int, options: Options) -> bool:
        """Whether a row that may hold numbers, such as wavelengths, names the columns."""
        row, kinds = self.rows[index], self.kinds[index]
        below = self.kinds[index + 1 :][self.fits[index + 1 :]]
        words = int((kinds[self.numeric] == Kind.TEXT).sum())
        if not is_number(kinds).any():
            return bool(words) or not self.numeric.any()
        if ID_LIKE.fullmatch(row[0]) or words > self.numbers[index]:
            return True
        corner = not row[0] and self._has_row_names(index) and kinds[1 : self.used].all()
        if corner and (not is_number(below[:, 0]).any() or self._counts_rows(index)):
            return True
        return self._is_axis(index, bool(words) or self._like_ids(index) is False)

    def is_subheading(self, index: int, top: int, options: Options) -> bool:
        """Whether a row below the header describes the columns: units, or each sample's group."""
        if index >= self.first_full or self.numbers[index] or self.comments[index]:
            return False
        words = (self.kinds[index, self.numeric] == Kind.TEXT).sum()
        if options.samples_in_columns:
            return bool(2 * words > self.numeric.sum())
        # Without an ID it is no sample, even if it has only dashes for units.
        unnamed = not self.rows[index][0] and (not self.numeric[0] or self._counts_rows(index))
        return index == top + 1 and (unnamed or (bool(words) and self._is_units(index)))

    def _rank(self, index: int) -> tuple[int, ...]:
        names = self.names(index)
        cells = [name for name, numeric in zip(names, self.numeric, strict=False) if numeric]
        kinds = self.notation.kinds(cells)
        words = list(compress(cells, (kinds != Kind.BLANK) & (kinds != Kind.STAND_IN)))
        corner = int(self.numeric[0] and not any(names[:1]))
        plausible = bool(2 * len(words) > self.numeric.sum() - corner and Kind.TEXT in kinds)
        # Among equals, titles stand above the header; but one word could be an odd first cell.
        order = index if self.numeric.sum() > 1 or self.fields == 1 else -index
        exact = self.used <= len(names) <= self.fields
        adjacent = index == self.first_full - 1 and not self.comments[index]
        plausible &= (exact or adjacent) and not self.rows[index][0].endswith(":")
        like_data = self.numbers[index] > 0 or bool(self._like_ids(index))
        objections = (self.comments[index], like_data, not exact, self._is_units(index))
        return (
            plausible,
            *(not objection for objection in objections),
            len(set(words)) + corner,
            order,
        )

    def _like_ids(self, index: int) -> bool | None:
        """Whether the first cell has the form that the IDs below share; None if they share none."""
        below = self.rows[max(index + 1, self.first_full) :]
        forms = {_form(row[0]) for row in below[:_MOST_ROWS] if len(row) == self.fields}
        if self.numeric[0] or len(forms) != 1 or forms <= {"a", "Aa", ""}:
            return None
        return _form(self.rows[index][0]) in forms

    def _is_units(self, index: int) -> bool:
        cells = [cell for cell in self.rows[index][:_MOST_COLUMNS] if cell]
        return 2 * sum(bool(UNIT.fullmatch(cell)) for cell in cells) >= len(cells)

    def _first_cells(self, index: int) -> list[str]:
        return [row[0] for row in self.rows[max(index + 1, self.first_full) :] if len(row) > 1]

    def _has_row_names(self, index: int) -> bool:
        cells = self._first_cells(index)
        distinct = 2 * len(set(cells)) > len(cells)
        return all(cells) and distinct and Kind.NUMBER not in self.notation.kinds(cells)

    def _counts_rows(self, index: int) -> bool:
        cells = self._first_cells(index)
        numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 19]
        return len(numbers) == len(cells) > 1 and numbers == sorted(set(numbers))

    def _is_axis(self, index: int, has_words: bool) -> bool:
        """Whether the row's numbers run one way, and are unlike the rows below."""
        columns = np.flatnonzero(self.numeric & is_number(self.kinds[index]))[:_MOST_COLUMNS]
        rows = [row for row in self.rows[index:] if len(row) == self.fields][:_MOST_ROWS]
        cells = [[row[column] for column in columns] for row in rows]
        notation = self.notation.learn(cell for row in cells for cell in row)
        if len(columns) < 2 or len(rows) < 2:
            return False

        def numbers(row: Row) -> Array:
            return np.array([notation.read(cell) for cell in row], float)

        with np.errstate(all="ignore"):
            first = numbers(cells[0])
            return runs_one_way(first) and is_axis(
                first, np.array([*map(numbers, cells[1:])]), has_words
            )


def _form(cell: str) -> str:
    """``"Plot 12"`` is ``"Aa 9"``."""
    return re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", re.sub(r"\d+", "9", cell)))


def runs_one_way(values: Array) -> bool:
    """Whether each value is above the last, or each below."""
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def is_axis(first: Array, below: Array, has_words: bool) -> bool:
    """Whether ``first``, which runs one way, is unlike the rows ``below``.

    ``has_words`` says that the row also has a word where the others have none, or a different one.
    """
    steps = np.diff(first)
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    outside = np.maximum(low - first, first - high)
    far = outside > (high - low) * (_FAR if len(below) > 3 else _FAR_FROM_FEW)
    if far.mean() > 0.9 and len(below) > 1 and (has_words or len(first) > 2):
        return True
    whole = bool((first % 1 == 0).all())
    rounder = whole and 2 * np.count_nonzero(below % 1 > 0) > np.isfinite(below).sum()
    if len(first) == 2:
        return bool(rounder and list(first) == [0, 1])  # What pandas calls unnamed columns.
    if not _evenly_spaced(first) or any(map(_evenly_spaced, below[:3])):
        return False
    years = whole and _YEARS[0] < first.min() and first.max() < _YEARS[1] and abs(steps[0]) == 1
    return bool(len(first) >= _LONG or has_words or rounder or years)


def _evenly_spaced(values: Array) -> bool:
    steps = np.diff(values)
    return bool(np.ptp(steps) < _EVEN * abs(steps.mean()))
