"""Which of a file's first rows look like names, like descriptions of the columns, or like data."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, compress

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.frames.cells import DATE_LIKE, ONE_DIGIT, Kind, Notation, is_number
from eigenlens.frames.codes import FEWEST_ON_AXIS, counts_up, find_codes, runs_one_way, shape_of
from eigenlens.frames.options import Options
from eigenlens.frames.roles import Row
from eigenlens.frames.vocabulary import ID_LIKE
from eigenlens.io.tables.layout.names import is_markup, is_units
from eigenlens.io.tables.layout.records import Record, filled_length, is_comment, is_lone

# A corner of the table is enough to tell an axis from measurements.
MOST_ROWS, _MOST_COLUMNS = 50, 200
# An axis is evenly spaced to within this share of its step.
_EVEN = 0.05
# Lying this many ranges from the rows below, in nearly every column, is no chance either. The
# range of two or three rows says little, so they need more.
_FAR, _FAR_FROM_FEW = 3, 30
_YEARS = (1800, 2200)
_SENTENCE = re.compile("[A-Z][a-z]+( [a-z]{2,})+")
# Different words above so many columns of numbers are no failed readings.
_SURELY_WORDS = 3
# Rows of numbers that a header may have above its names.
_MOST_ABOVE = 10


class Head:
    """The first rows, and what each of their cells looks like."""

    def __init__(
        self, records: Sequence[Record], notation: Notation, options: Options, spaced: bool
    ) -> None:
        self.records, self.notation, self.options, self.spaced = records, notation, options, spaced
        self.rows = rows = [record.cells for record in records]
        lengths = np.array([len(row) for row in rows])
        starts, kinds = np.cumsum(lengths) - lengths, notation.kinds([*chain.from_iterable(rows)])
        self.comments = np.array([is_comment(row) for row in rows])
        with_numbers = np.logical_or.reduceat(is_number(kinds), starts)
        votes: Counter[int] = Counter()
        for row, comment, numbers in zip(rows, self.comments.tolist(), with_numbers, strict=True):
            # A row with numbers outweighs several titles, and a long row outweighs a short one.
            votes[len(row)] += 0 if comment else (1 + 3 * int(numbers)) * min(len(row), 3)
        self.fields = max(votes, key=lambda length: (votes[length], length))
        self.fits, columns = lengths == self.fields, np.arange(self.fields)
        within = columns < lengths[:, None]
        self.kinds = np.where(within, kinds[(starts[:, None] + columns) * within], Kind.BLANK)
        data = self.fits & ~self.comments
        body = self.kinds[
            data if (data & with_numbers).any() else self.fits & (with_numbers | data)
        ]
        body = body[min(int(is_number(body).any(axis=1).argmax()), 5) :] if len(body) else body
        numbers = is_number(body).sum(axis=0)
        self.numeric = (numbers > 0) & (numbers >= (body == Kind.TEXT).sum(axis=0))
        self.used = int(np.flatnonzero(body.any(axis=0)).max(initial=0)) + 1
        self.numbers = is_number(self.kinds[:, self.numeric]).sum(axis=1)
        full = self.fits & (2 * self.numbers > self.numeric.sum()) & ~self.comments
        # Rows above the names may hold numbers too, such as each sample's batch.
        early = range(min(int(full.argmax()) + _MOST_ABOVE, len(rows) - 1))
        full[: next(filter(self._names_all, early), 0)] = False
        some = self.fits & (self.numbers > 0)
        first = int(full.argmax() if full.any() else some.argmax())
        # Rows may be longer than most, since some programs trim the empty cells at the end.
        whole = (lengths > self.fields) & (self.numbers == self.numeric.sum()) & ~self.comments
        while first and whole[first - 1] and self.numbers[first - 1]:
            first -= 1
        self.first_full = first

    def named_row(self) -> int | None:
        """The row of words above the data that reads most like column names, if there is one."""
        options = self.options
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
        # Of equally good rows that stand together, the first has the names.
        top = best
        while self._stands_on(top):
            top -= 1
        best = next(row for row in range(top, best + 1) if ranks[row][:-1] == ranks[best][:-1])
        # A comment names the columns only as the last word before the data, as NumPy writes it.
        if self.comments[best] and (best != self.first_of_data() - 1 or self.is_header(best + 1)):
            return None
        return best

    def rows_above(self, main: int) -> list[int]:
        """The rows of the header above its names, from the first."""
        rows: list[int] = []
        for index in range(main - 1, -1, -1):
            row, turned = self.rows[index], self.options.samples_in_columns
            if turned and self.comments[index] and is_lone(row):
                continue
            filled = np.count_nonzero(self.kinds[index, self.numeric])
            fits = len(row) == len(self.rows[main]) and self.records[index + 1].follows(
                self.records[index]
            )
            if (
                not fits
                or is_lone(row)
                or (not filled if turned else self.numbers[index] or self.comments[index])
            ):
                break
            rows.insert(0, index)
        return rows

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
        if self.comments[index] and (
            len(row) != self.fields or row[0] != "#" or not self._counts_rows(index)
        ):
            row[0] = row[0].lstrip("#%/! ")
            row = row if row[0] else row[1:] or ["#"]
        named = filled_length(row)
        if named == self.used - 1 and len(row) < self.fields and self._has_row_names(index):
            return ["", *row[:named]]
        width = max(named, min(self.used, len(row)))
        return row[:width]

    def unnamed_width(self) -> int:
        """The columns of a headerless table. Blanks at the end count if a model needs them."""
        words = int((~self.numeric & (self.kinds == Kind.TEXT).any(axis=0)).sum())
        return max(self.used, min(self.fields, len(self.options.features) + words))

    def is_header(self, index: int) -> bool:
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

    def is_subheading(self, index: int, main: int) -> bool:
        """Whether a row below the names describes the columns: their units, groups or codes."""
        if index >= len(self.rows) - 1 or self.comments[index] or index > main + MOST_ROWS:
            return False
        row, turned = self.rows[index], self.options.samples_in_columns
        texts = self.kinds[index, self.numeric] == Kind.TEXT
        words = set(compress(compress(row, self.numeric), texts))
        if self._is_caption(index) or is_markup(row):
            return True
        if self.numbers[index]:
            cells = list(compress(row, self.numeric))
            return (
                turned
                and not self.numeric[0]
                and (
                    (not row[0] and all(self._first_cells(index)))
                    or bool(find_codes(["", row[0]], [1], lambda _: cells))
                )
            )
        if index >= self.first_full:
            return False
        if turned:  # Groups may be named only above their first sample.
            named = 2 * texts.sum() > self.numeric.sum()
            return bool(named or (words and self.is_subheading(index + 1, main)))
        # Without an ID it is no sample, even if it has only dashes for units.
        if not row[0] and (not self.numeric[0] or self._counts_rows(index)):
            return True
        like_ids = self._like_ids(index)
        if is_lone(row) and self.kinds[index, 0] == Kind.TEXT and self.numeric[0]:
            return self._has_row_names(index)  # A caption above years or other numbered rows.
        if not words or like_ids:
            return False
        described = 2 * texts.sum() > self.numeric.sum() and len(row) >= self.used
        return is_units(row) or (described and (like_ids is False or len(words) >= _SURELY_WORDS))

    def _names_all(self, index: int) -> bool:
        """Whether a row has a word of its own above each of several columns of numbers."""
        if self.numbers[index] or not self.fits[index]:
            return False
        texts = self.numeric & (self.kinds[index] == Kind.TEXT)
        words = set(compress(self.rows[index], texts))
        return len(words) >= max(_SURELY_WORDS, int(self.numeric[1:].sum()))

    def _is_caption(self, index: int) -> bool:
        """Whether the first cell names its row, as "Transform:" does, or any word above dates."""
        cell, below = self.rows[index][0], self._first_cells(index)[:MOST_ROWS]
        if not re.fullmatch(r"[^\W\d]\D*", cell) or self.kinds[index, 0] != Kind.TEXT:
            return False
        if cell.endswith(":"):
            return not any(other.endswith(":") for other in below[_SURELY_WORDS:])
        return 2 * sum(bool(DATE_LIKE.match(x)) for x in below) > len(below) > _SURELY_WORDS

    def _stands_on(self, index: int) -> bool:
        """Whether the row above may belong to the header too, and is no title or setting."""
        if not index or self.spaced or self.numeric.sum() < _SURELY_WORDS:
            return False
        together = self.records[index].follows(self.records[index - 1])
        return together and not self.options.samples_in_columns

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
        # Between spaces, a sentence and a blank line are a title.
        apart = not self.records[index + 1].follows(self.records[index])
        plausible &= not (self.spaced and apart and _SENTENCE.fullmatch(" ".join(self.rows[index])))
        like_data = self.numbers[index] > 0 or bool(self._like_ids(index))
        objections = (self.comments[index], like_data, not exact, is_units(names), is_markup(names))
        return (
            plausible,
            *(not objection for objection in objections),
            len(set(words)) + corner,
            order,
        )

    def _like_ids(self, index: int) -> bool | None:
        """Whether the first cell has the form that the IDs below share; None if they share none."""
        below = self.rows[max(index + 1, self.first_full) :][:MOST_ROWS]
        firsts = {row[0].translate(ONE_DIGIT) for row in below if len(row) == self.fields}
        forms = set(map(shape_of, firsts))
        if self.numeric[0] or len(forms) != 1 or forms <= {"a", "Aa", ""}:
            return None
        return shape_of(self.rows[index][0]) in forms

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
        rows = [row for row in self.rows[index:] if len(row) == self.fields][:MOST_ROWS]
        cells = [[row[column] for column in columns] for row in rows]
        notation = self.notation.learn(cell for row in cells for cell in row)
        if len(columns) < 2 or len(rows) < 2:
            return False

        def numbers(row: Row) -> Array:
            return np.array([notation.read(cell) for cell in row], float)

        with np.errstate(all="ignore"):
            first = numbers(cells[0])
            return runs_one_way(first) and _is_apart(
                first, np.array([*map(numbers, cells[1:])]), has_words
            )


def _is_apart(first: Array, below: Array, has_words: bool) -> bool:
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
    return bool(len(first) >= FEWEST_ON_AXIS or has_words or rounder or years)


def _evenly_spaced(values: Array) -> bool:
    steps = np.diff(values)
    return bool(np.ptp(steps) < _EVEN * abs(steps.mean()) or counts_up(values))
