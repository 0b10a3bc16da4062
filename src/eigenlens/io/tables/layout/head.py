"""Telling titles, the rows of a header and the data apart, among the first rows of a file.

The rows of the commonest length show which columns hold numbers. The header is the best row of
words above those numbers, with the rows around it that describe the same columns.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, compress

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.frames import codes
from eigenlens.frames.cells import DATE_LIKE, ONE_DIGIT, Kind, Notation, is_number, shape_of
from eigenlens.frames.options import Options
from eigenlens.frames.roles import Row
from eigenlens.frames.vocabulary import ID_LIKE, UNIT
from eigenlens.io.tables.layout.records import Record, filled_length, is_comment, is_lone

# A corner of the table is enough to tell an axis from measurements.
_MOST_ROWS, _MOST_COLUMNS = 50, 200
# An axis is evenly spaced to within this share of its step.
_EVEN = 0.05
# Lying this many ranges from the rows below, in nearly every column, is no chance either. The
# range of two or three rows says little, so they need more.
_FAR, _FAR_FROM_FEW = 3, 30
# One row in 20,000 has so many measurements in order by chance.
_NO_CHANCE = 8
# Years that name columns lie at most so far apart.
_DECADE = 10
# Words above so many columns of numbers are no failed readings.
_SURELY_WORDS = 3
# Rows of numbers that a header may have above its names; and axes, as one in each unit.
_MOST_ABOVE, _MOST_AXES = 10, 3


class Head:
    """The first rows that are not blank, and what each of their cells looks like.

    Attributes
    ----------
    fields, used
        The cells in a usual row, and those up to the last that any row fills.
    numeric
        The columns that hold numbers.
    numbers
        How many of those hold a number in each row.
    first_full
        The first row in which most do.
    """

    def __init__(self, records: Sequence[Record], options: Options, spaced: bool) -> None:
        self.records, self.options, self.spaced = records, options, spaced
        self.rows = rows = [record.cells for record in records]
        self.notation, lengths = Notation.of(options), np.array([*map(len, rows)])
        starts, kinds = np.cumsum(lengths) - lengths, self.notation.kinds([*chain(*rows)])
        self.comments = np.array([*map(is_comment, rows)])
        counts = np.add.reduceat(is_number(kinds), starts)
        with_numbers = counts > 0
        # A row of numbers outweighs several settings, and a long row outweighs a short one.
        weights = ~self.comments * (1 + 3 * np.minimum(counts, 3)) * np.minimum(lengths, 3)
        votes = np.bincount(lengths, weights)
        self.fields = len(votes) - 1 - int(votes[::-1].argmax())
        self.fits, columns = lengths == self.fields, np.arange(self.fields)
        within = columns < lengths[:, None]
        self.kinds = np.where(within, kinds[(starts[:, None] + columns) * within], Kind.BLANK)
        data = self.fits & ~self.comments
        body = self.kinds[data if with_numbers[data].any() else data | (self.fits & with_numbers)]
        body = body[min(int(is_number(body).any(axis=1).argmax()), 5) :] if len(body) else body
        numbers = is_number(body).sum(axis=0)
        self.numeric = (numbers > 0) & (numbers >= (body == Kind.TEXT).sum(axis=0))
        self.used = int(np.flatnonzero(body.any(axis=0)).max(initial=0)) + 1
        self.numbers = is_number(self.kinds[:, self.numeric]).sum(axis=1)
        full = self.fits & (2 * self.numbers > self.numeric.sum()) & ~self.comments
        # Rows above the names may hold numbers too, such as each sample's batch.
        fewest = max(_SURELY_WORDS, int(self.numeric[1:].sum()))
        wordy = np.flatnonzero((self.fits & (self.numbers == 0))[:-1])
        early = wordy[wordy < full.argmax() + _MOST_ABOVE].tolist()
        self._full = full
        full[: next((row for row in early if len(set(self._words(row))) >= fewest), 0)] = False
        if options.samples_in_columns and not self.numeric[0]:  # Features have names.
            full[: next((number for number, row in enumerate(rows) if row[0]), 0)] = False
        first = int((full if full.any() else self.fits & (self.numbers > 0)).argmax())
        # Rows may be longer than most, since some programs trim the empty cells at the end.
        whole = (lengths > self.fields) & (self.numbers == self.numeric.sum()) & ~self.comments
        while first and whole[first - 1] and self.numbers[first - 1]:
            first -= 1
        self.first_full = first

    def find_header(self) -> tuple[range, int | None]:
        """The rows between the titles and the data, and which of them has the names, if any."""
        options = self.options
        told = options.header is False or options.skip_rows is not None
        if (main := None if told else self._row_of_words()) is None:
            main = 0 if options.skip_rows is not None else self._first_of_data()
            named = True if options.header_rows else options.header
            if not (self._is_header(main) if named is None else named):
                return range(main, main), None
        top, end = self._top_of_header(main), main + 1
        if self.first_full <= main and self._full[end:].any():  # The names are numbers.
            self.first_full = end + int(self._full[end:].argmax())
        if options.header_rows:
            main = max(top, end - options.header_rows)
            return range(main, min(main + options.header_rows, len(self.rows))), main
        while not options.keeps_every_row and self._is_subheading(end, main):
            end += 1
        return range(top, end), main

    def names(self, index: int) -> Row:
        """The row as a header, with a blank name for the row names that R leaves unnamed."""
        row = list(self.rows[index])
        counter = self.fits[index] and row[0] == "#" and codes.counts_rows(self._first_cells(index))
        if self.comments[index] and not counter:
            row[0] = row[0].lstrip("#%/! ")
            row = row if row[0] else row[1:] or ["#"]
        named = filled_length(row)
        if named == self.used - 1 and len(row) < self.fields and self._has_row_names(index):
            return ["", *row[:named]]
        return row[: max(named, self.used)]

    def unnamed_width(self) -> int:
        """The columns of a headerless table. Blanks at the end count if a model needs them."""
        words = int((~self.numeric & (self.kinds == Kind.TEXT).any(axis=0)).sum())
        return max(self.used, min(self.fields, len(self.options.features) + words))

    def _row_of_words(self) -> int | None:
        """The row above the data that reads most like column names, if there is one."""
        wanted = set(self.options.features)
        for index, row in enumerate(self.rows[: self.first_full + 1] if wanted else ()):
            if wanted <= set(row):
                return index
        if not self.numeric[int(not self.rows[0][0]) :].any():  # A counter may have no name.
            filled = np.array([sum(map(bool, row[1:])) for row in self.rows]) * ~self.comments
            usual = np.median(filled[filled > 0]) if filled.any() else 0
            return int(((filled >= usual) & ~self.comments).argmax())
        ranks = [*map(self._rank, range(self.first_full))]
        if not ranks or not max(ranks)[0]:
            return None
        best = top = ranks.index(max(ranks))
        # Of equally good rows that stand together, the first has the names.
        stacks = not (self.spaced or self.options.samples_in_columns) and self.used >= _SURELY_WORDS
        while stacks and top and self.records[top].follows(self.records[top - 1]):
            top -= 1
        best = next(row for row in range(top, best + 1) if ranks[row][:-1] == ranks[best][:-1])
        # A comment names the columns only as the last word before the data, as NumPy writes it.
        if self.comments[best] and best != self._first_of_data() - 1:
            return None
        return best

    def _rank(self, index: int) -> tuple[int, ...]:
        names = self.names(index)
        cells = list(compress(names, self.numeric))
        kinds = self.notation.kinds(cells)
        words = list(compress(cells, (kinds != Kind.BLANK) & (kinds != Kind.STAND_IN)))
        corner = int(self.numeric[0] and not any(names[:1]))
        plausible = bool(2 * len(words) > self.numeric.sum() - corner and Kind.TEXT in kinds)
        exact = self.used <= len(names) <= self.fields
        adjacent = index == self.first_full - 1 and not self.comments[index]
        setting = self.rows[index][0].endswith(":") or any(x.endswith("=") for x in names[:3])
        plausible &= (exact or adjacent) and not setting
        if self.spaced:  # A title above a blank line may nearly fit.
            plausible &= exact or self.records[index + 1].follows(self.records[index])
        like_data = self.numbers[index] > 0 or bool(self._like_ids(index))
        objections = [self.comments[index], like_data, not exact, is_units(names), is_markup(names)]
        objections.append(len(self.rows[index]) < len(names))  # Settings may be one cell short too.
        # Among equals, titles stand above the header; but one word could be an odd first cell.
        order = index if self.numeric.sum() > 1 or self.fields == 1 else -index
        return plausible, *(not x for x in objections), len(set(words)) + corner, order

    def _top_of_header(self, main: int) -> int:
        turned, top = self.options.samples_in_columns, main
        for index in reversed(range(main)):
            row = self.rows[index]
            if turned and self.comments[index] and is_lone(row):
                continue
            fits = len(row) == len(self.rows[main]) and not is_lone(row)
            words = not (self.numbers[index] or self.comments[index])
            describes = self.kinds[index, self.numeric].any() if turned else words
            if not (fits and describes and self.records[index + 1].follows(self.records[index])):
                break
            top = index
        return top

    def _first_of_data(self) -> int:
        """The first full row of numbers, or an earlier row that has gaps but is no title."""
        first = self.first_full
        while first and not self.comments[first - 1]:
            kinds = self.kinds[first - 1]
            words = kinds[self.numeric if self.fits[first - 1] else slice(None)] == Kind.TEXT
            if words.any() or np.isin(kinds, (Kind.BLANK, Kind.TEXT)).all():
                break
            first -= 1
        return first

    def _is_header(self, index: int) -> bool:
        """Whether a row that may hold numbers, such as wavelengths, names the columns."""
        row, kinds, words = self.rows[index], self.kinds[index], len(self._words(index))
        if not is_number(kinds).any():
            return bool(words) or not self.numeric.any()
        if ID_LIKE.fullmatch(row[0]) or words > self.numbers[index]:
            return True
        corner = not row[0] and self._has_row_names(index) and kinds[1 : self.used].all()
        firsts = self.kinds[index + 1 :, 0][self.fits[index + 1 :]]
        if corner and (not is_number(firsts).any() or codes.counts_rows(self._first_cells(index))):
            return True
        first, below = self._numbers(index)
        if len(first) < 2 or not len(below):
            return False
        close = len(set(first)) > 2 and np.median(abs(np.diff(first))) <= _DECADE
        if close and codes.are_years(first) and 2 * sum(map(codes.are_years, below)) < len(below):
            return True
        if codes.runs_one_way(first):
            return _is_axis(first, below, bool(words) or self._like_ids(index) is False)
        coded = len(below) > _MOST_ROWS / 2 and not (first % 1).any()
        if coded and not self.options.features and _far(first, below).mean() > 0.5:
            raise InputError(
                f"the numbers on line {self.records[index].line} are unlike those below; pass "
                "--header if they are names, or --no-header if they were measured"
            )
        return False

    def _numbers(self, index: int) -> tuple[Array, Array]:
        """A row's numbers, and those below them. The nearest rows may be axes too."""
        columns = np.flatnonzero(self.numeric & is_number(self.kinds[index]))[:_MOST_COLUMNS]
        first, *below = list(compress(self.rows[index:], self.fits[index:]))[:_MOST_ROWS] or [[]]
        rows = [first, *below[_MOST_AXES - 1 if len(below) > _MOST_ABOVE else 0 :]]
        cells = [row[column] for row in rows if row for column in columns]
        numbers = np.array([*map(self.notation.learn(cells).read, cells)], float)
        return numbers[: len(columns)], numbers[len(columns) :].reshape(len(rows) - 1, len(columns))

    def _is_subheading(self, index: int, main: int) -> bool:
        """Whether a row below the names describes the columns: their units, groups or codes."""
        if index >= len(self.rows) - 1 or self.comments[index] or index > main + _MOST_ROWS:
            return False
        row, words, turned = self.rows[index], self._words(index), self.options.samples_in_columns
        if self._is_caption(index) or is_markup(row):
            return True
        if self.numbers[index] and self.numbers[main] >= codes.FEWEST_ON_AXIS:
            first, below = self._numbers(index)
            # Rounding may leave an axis with ties.
            if _is_sorted(first) and len(set(first)) > 1 < len(below) and _far(first, below).all():
                return True
        if self.numbers[index]:
            # Numbers without an ID, such as years or doses, may tell repeated names apart.
            needed = turned or not tell_apart(self.names(main), np.flatnonzero(self.numeric))
            firsts = self._first_cells(index)
            named = codes.is_axis("", firsts) if self.numeric[0] else all(firsts)
            cells = list(compress(row, self.numeric))
            coded = turned and codes.find_codes(["", row[0]], [1], lambda _: cells)
            return bool((needed and named and not row[0]) or coded)
        if index >= self.first_full:
            return False
        described = 2 * len(words) > self.numeric.sum()
        if turned:  # Groups may be named only above their first sample.
            corner = words and not any(self.rows[main][:2])  # It names the features' columns.
            return bool(described or corner or (words and self._is_subheading(index + 1, main)))
        # Without an ID it is no sample, even if it has only dashes for units.
        if not row[0] and (not self.numeric[0] or codes.counts_rows(self._first_cells(index))):
            return True
        if like_ids := self._like_ids(index):
            return False
        if index > main + 1:  # Nothing shows that the header has ended.
            return bool(words or is_lone(row))
        if is_lone(row) and self.kinds[index, 0] == Kind.TEXT and self.numeric[0]:
            return self._has_row_names(index)  # A caption above years or other numbered rows.
        sure = like_ids is False or len(words) >= _SURELY_WORDS
        if (words and is_units(row)) or (described and sure and len(row) >= self.used):
            return True
        return not described and self._is_subheading(index + 1, main)

    def _is_caption(self, index: int) -> bool:
        """Whether the first cell names its row, as "Transform:" does, or any word above dates."""
        cell, below = self.rows[index][0], self._first_cells(index)[:_MOST_ROWS]
        if not re.fullmatch(r"[^\W\d]\D*", cell) or self.kinds[index, 0] != Kind.TEXT:
            return False
        if cell.endswith(":"):
            return not any(other.endswith(":") for other in below[_SURELY_WORDS:])
        return 2 * sum(bool(DATE_LIKE.match(x)) for x in below) > len(below) > _SURELY_WORDS

    def _words(self, index: int) -> Row:
        return list(compress(self.rows[index], self.numeric & (self.kinds[index] == Kind.TEXT)))

    def _first_cells(self, index: int) -> Row:
        return [row[0] for row in self.rows[max(index + 1, self.first_full) :] if len(row) > 1]

    def _like_ids(self, index: int) -> bool | None:
        """Whether the first cell has the form that the IDs below share; None if they share none."""
        below = self.rows[max(index + 1, self.first_full) :][:_MOST_ROWS]
        firsts = {row[0].translate(ONE_DIGIT) for row in below if len(row) == self.fields}
        forms = set(map(shape_of, firsts))
        if self.numeric[0] or len(forms) != 1 or forms <= {"a", "Aa", ""}:
            return None
        return shape_of(self.rows[index][0]) in forms

    def _has_row_names(self, index: int) -> bool:
        cells = self._first_cells(index)
        distinct = 2 * len(set(cells)) > len(cells)
        return all(cells) and distinct and Kind.NUMBER not in self.notation.kinds(cells)


def is_units(row: Row) -> bool:
    """Whether most filled cells are units."""
    cells = [cell for cell in row[:_MOST_COLUMNS] if cell]
    return 2 * sum(bool(UNIT.fullmatch(cell)) for cell in cells) >= len(cells)


def is_markup(row: Row) -> bool:
    """Whether a row is JSON, which is meant for a program."""
    return all(cell.startswith("{") for cell in row if cell)


def tell_apart(names: Row, places: Array) -> bool:
    """Whether each of these columns has a name of its own."""
    counts = Counter(names)
    return all(names[x] and counts[names[x]] == 1 for x in places.tolist() if x < len(names))


@np.errstate(all="ignore")
def _far(first: Array, below: Array) -> Array:
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    ranges = _FAR if len(below) > 3 else _FAR_FROM_FEW
    return np.asarray(np.maximum(low - first, first - high) > ranges * (high - low))


@np.errstate(all="ignore")
def _is_axis(first: Array, below: Array, has_words: bool) -> bool:
    """Whether ``first``, which runs one way, is unlike the rows ``below``.

    ``has_words`` says that the row also has a word where the others have none, or a different one.
    """
    if _far(first, below).mean() > 0.9 and len(below) > 1 and (has_words or len(first) > 2):
        return True
    if len(first) >= _NO_CHANCE and len(below) > 1 and not any(map(_is_sorted, below)):
        return True
    fractional = 2 * np.count_nonzero(below % 1 > 0) > np.isfinite(below).sum()
    rounder = fractional and (first % 1 == 0).all()
    if len(first) == 2:
        return bool(rounder and list(first) == [0, 1])  # What pandas calls unnamed columns.
    if not _evenly_spaced(first) or any(map(_evenly_spaced, below[:3])):
        return False
    return bool(len(first) >= codes.FEWEST_ON_AXIS or has_words or rounder)


def _is_sorted(values: Array) -> bool:
    steps = np.diff(values)
    return not ((steps < 0).any() and (steps > 0).any())


def _evenly_spaced(values: Array) -> bool:
    steps = np.diff(values)
    return bool(np.ptp(steps) < _EVEN * abs(steps.mean()) or codes.counts_up(values))
