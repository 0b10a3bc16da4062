"""Column quantiles: exact, with weights and missing cells; or from a sketch that merges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eigenlens.core.saving import Saveable
from eigenlens.core.typing import Array

# Rows per level: as many as this many cells allow, within bounds.
_LEVEL_CELLS, _FEWEST_ROWS, _MOST_ROWS = 2**19, 2**8, 2**14

# So many even quantiles for each weighted row misplace a value by under 1% of a row's weight.
_QUANTILES_PER_ROW = 64


def column_quantiles(
    values: Array, levels: Sequence[float], weights: Array | None = None, *, relative: bool = False
) -> Array:
    """Quantiles of each column's observed cells, shape (levels, columns).

    They interpolate linearly, as NumPy's default does; a row of weight 3 counts as three rows.
    With ``relative`` they are measured from a cell near the first of them, so that an offset costs
    their differences no digits.
    """
    columns = np.array(values.T, order="C")
    counts = np.count_nonzero(~np.isnan(columns), axis=1)
    if weights is None:
        columns.sort(axis=1)
        positions = np.outer(levels, np.maximum(counts - 1, 0))
        below, above = np.floor(positions).astype(int), np.ceil(positions).astype(int)
        each = np.arange(len(columns))
        low, high = columns[each, below].astype(float), columns[each, above].astype(float)
        return between(low, high, positions - below, relative)
    return np.column_stack([_weighted(column, weights, levels, relative) for column in columns])


def between(low: Array, high: Array, shares: Array, relative: bool) -> Array:
    """The quantiles that lie these shares of the way from one order statistic to the next."""
    return (low - low[0] if relative else low) + shares * (high - low)


def _weighted(column: Array, weights: Array, levels: Sequence[float], relative: bool) -> Array:
    observed = (weights > 0) & ~np.isnan(column)
    order = np.argsort(column[observed])
    column, ends = column[observed][order].astype(float), np.cumsum(weights[observed][order])
    if not len(column):
        return np.full(len(levels), np.nan)
    # The mean of the sorted values over a window of one unit of weight: with whole weights
    # this is linear interpolation between repeated rows.
    starts = np.concatenate([[0.0], ends[:-1]])
    quantiles = []
    for level in levels:
        position = level * max(ends[-1] - 1, 0)
        overlap = np.maximum(np.minimum(ends, position + 1) - np.maximum(starts, position), 0)
        first = column[np.argmax(overlap > 0)]
        quantiles.append((first, overlap @ (column - first) / overlap.sum()))
    firsts, rests = np.array(quantiles).T
    return (firsts - firsts[0] if relative else firsts) + rests


@dataclass(frozen=True, eq=False)
class QuantileSketch(Saveable):
    """``levels`` of rows and their weights, each more than twice as heavy as the next.

    Two levels that grow alike are joined, and thinned to evenly spaced order statistics of each
    column, so a row is thinned only once for each doubling of the stream. ``slack`` is the most by
    which the weight below any value can be wrong.
    """

    levels: tuple[tuple[Array, Array], ...]
    slack: float = 0.0

    @classmethod
    def of(cls, rows: Array, weights: Array) -> "QuantileSketch":
        rows, weights, slack = _thinned(rows[weights > 0], weights[weights > 0])
        return cls(((rows, weights),), slack)

    def merge(self, other: "QuantileSketch") -> "QuantileSketch":
        levels: list[tuple[Array, Array]] = []
        slack = self.slack + other.slack
        for rows, weights in sorted(self.levels + other.levels, key=lambda each: -each[1].sum()):
            while levels and 2 * weights.sum() >= levels[-1][1].sum():
                joined = map(np.concatenate, zip(levels.pop(), (rows, weights), strict=True))
                rows, weights, more = _thinned(*joined)
                slack += more
            levels.append((rows, weights))
        return QuantileSketch(tuple(levels), slack)

    def scaled(self, factor: float) -> "QuantileSketch":
        """The same with every weight times ``factor``."""
        levels = tuple((rows, weights * factor) for rows, weights in self.levels)
        return QuantileSketch(levels, self.slack * factor)

    def take(self, order: Array) -> "QuantileSketch":
        return QuantileSketch(tuple((rows[:, order], x) for rows, x in self.levels), self.slack)

    def iqrs(self) -> Array:
        """Each column's interquartile range. It is exact if ``slack`` is 0."""
        rows, weights = map(np.concatenate, zip(*self.levels, strict=True))
        low, high = column_quantiles(rows, (0.25, 0.75), weights, relative=True)
        return high - low

    def without_rows(self) -> "QuantileSketch":
        """The sketch with each column sorted by itself, so that no row stays together.

        Unequal weights would link a row's cells again, so they give way to even quantiles.
        """
        levels, slack = [], self.slack
        for rows, weights in self.levels:
            if len(weights) and np.ptp(weights):
                count = min(_level_rows(rows), _QUANTILES_PER_ROW * len(rows))
                rows, weights, more = _even_quantiles(rows, weights, count)
                slack += more
            levels.append((np.sort(rows, axis=0), weights))
        return QuantileSketch(tuple(levels), slack)


def _thinned(rows: Array, weights: Array) -> tuple[Array, Array, float]:
    kept = _level_rows(rows)
    if len(rows) <= kept or not weights.sum() / kept:
        return rows[:kept], weights[:kept], 0.0
    return _even_quantiles(rows, weights, kept)


def _level_rows(rows: Array) -> int:
    return int(np.clip(_LEVEL_CELLS // rows.shape[1], _FEWEST_ROWS, _MOST_ROWS))


def _even_quantiles(rows: Array, weights: Array, count: int) -> tuple[Array, Array, float]:
    """``count`` equally weighted order statistics of each column, their weights, and the error."""
    each, order = float(weights.sum()) / count, np.argsort(rows.T)
    # A value is kept once for each odd multiple of half the new weight that its own weight spans.
    reached = np.floor(np.cumsum(weights[order], axis=1) / each + 0.5).astype(np.intp)
    values = np.take_along_axis(rows.T, order, axis=1).repeat(np.diff(reached, prepend=0).ravel())
    return values.reshape(-1, count).T, np.full(count, each), each / 2
