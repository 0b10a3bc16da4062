"""Column quantiles with frequency weights and missing cells."""

from collections.abc import Sequence

import numpy as np

from eigenlens.core.typing import Array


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
    return np.asarray((low - low[0] if relative else low) + shares * (high - low))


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
    return np.asarray((firsts - firsts[0] if relative else firsts) + rests)
