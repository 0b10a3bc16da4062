"""Exact quantiles of columns that are too long to hold, in a few passes and bounded memory.

Each pass counts the cells into bins, and narrows every wanted rank to the smallest and largest
value in its bin. The search ends when those are one value.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.sources.source import Source

# Bins per column and rank, within a budget for all columns. Each pass narrows by this factor.
_MOST_BINS, _FEWEST_BINS, _ALL_BINS = 2**12, 32, 2**18


def narrowed_quantiles(
    source: Source, cells_of: Callable[[Tile], Array], width: int, levels: Sequence[float]
) -> Array:
    """What ``column_quantiles`` gives for the stack of ``cells_of(tile)``, of ``width`` columns."""
    bins = int(np.clip(_ALL_BINS // width, _FEWEST_BINS, _MOST_BINS))

    def histograms(low: Array, high: Array, count: int) -> tuple[Array, Array, Array]:
        return source.fold_parts(partial(_histograms, cells_of, low, high, count), _merged)

    endless = np.full((1, width), np.inf)
    counts, low, high = (found[..., 0] for found in histograms(-endless, endless, 1))
    positions = np.outer(levels, np.maximum(counts[0] - 1, 0))
    ranks = np.vstack([np.floor(positions), np.ceil(positions)])
    low, high = (np.where(counts > 0, end, np.nan).repeat(len(ranks), 0) for end in (low, high))
    while (low < high).any():
        # Ranks that still share their intervals share a histogram; settled ones need none.
        ends = np.where(low < high, [low, high], [[[1]], [[0]]])
        ends, which = np.unique(ends, axis=1, return_inverse=True)
        counts, least, most = (found[which.ravel()] for found in histograms(*ends, bins))
        before = np.cumsum(counts, axis=2) - counts
        chosen = ((before <= ranks[..., None]) & (counts > 0)).cumsum(axis=2).argmax(axis=2)
        at, searching = (*np.indices(ranks.shape), chosen), low < high
        ranks -= before[at]
        low, high = np.where(searching, least[at], low), np.where(searching, most[at], high)
    below, above = np.split(low, 2)
    return below + positions % 1 * (above - below)


def _histograms(
    cells_of: Callable[[Tile], Array], low: Array, high: Array, bins: int, part: Source
) -> tuple[Array, Array, Array]:
    """The count and the extremes of the cells in each bin, by interval, column and bin."""
    shape = (*low.shape, bins)
    counts, least, most = np.zeros(shape), np.full(shape, np.inf), np.full(shape, -np.inf)
    lines = part.lines()
    for start in range(0, part.shape[0], lines):
        cells = np.ascontiguousarray(cells_of(part.read(slice(start, start + lines))), np.float64)
        for each, (bottom, top) in enumerate(zip(low, high, strict=True)):
            inside = np.flatnonzero((cells >= bottom) & (cells <= top) & np.isfinite(cells))
            values, places = cells.ravel()[inside], inside % len(bottom)
            if bins > 1:
                share = (values - bottom[places]) / (top - bottom)[places]
                # A range beyond float64 gives no share, and is split by sign instead.
                share = np.where(np.isfinite(top - bottom)[places], share, values > 0)
                places = places * bins + np.minimum(share * bins, bins - 1).astype(np.intp)
            np.add.at(counts[each].ravel(), places, 1.0)
            np.minimum.at(least[each].ravel(), places, values)
            np.maximum.at(most[each].ravel(), places, values)
    return counts, least, most


def _merged(first: Any, second: Any) -> Any:
    return first[0] + second[0], np.minimum(first[1], second[1]), np.maximum(first[2], second[2])
