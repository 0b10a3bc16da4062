"""Exact quantiles of columns that are too long to hold, in a few passes and bounded memory.

Each pass counts the cells into bins, and narrows every wanted rank to the smallest and largest
value in its bin. The search ends when those are one value. Bins divide the floats' bit patterns,
not their range, so no outlier can prolong it: 4,096 bins settle all 64 bits in six passes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.sources import tiles
from eigenlens.sources.source import Source
from eigenlens.stats.quantiles import between

# Bins per column and rank, within a budget for all columns. Each pass narrows by this factor.
_MOST_BINS, _FEWEST_BINS, _ALL_BINS = 2**12, 32, 2**18


def multipass_quantiles(
    source: Source,
    cells_of: Callable[[Tile], Array],
    width: int,
    levels: Sequence[float],
    *,
    relative: bool = False,
) -> tuple[Source, Array]:
    """What ``column_quantiles`` gives for the stack of ``cells_of(tile)``, of ``width`` columns.

    The source is returned too, with its rows counted.
    """
    bins = int(np.clip(_ALL_BINS // width, _FEWEST_BINS, _MOST_BINS))
    limit = np.full((2 * len(levels), width), np.finfo(np.float64).max)
    low, high, ranks = -limit, limit, None
    while (searching := low < high).any():
        # Ranks that still share their intervals share a histogram; settled ones need none.
        ends, which = np.unique(
            np.where(searching, [low, high], [[[1]], [[0]]]), axis=1, return_inverse=True
        )
        source, histograms = source.reduce_parts(
            partial(_histograms, cells_of, ends[0], ends[1], bins), _merged
        )
        counts, least, most = (each[which.ravel()] for each in histograms)
        if ranks is None:
            positions = np.outer(levels, np.maximum(counts[0].sum(axis=1) - 1, 0))
            ranks = np.vstack([np.floor(positions), np.ceil(positions)])
        before = np.cumsum(counts, axis=2) - counts
        chosen = ((before <= ranks[..., None]) & (counts > 0)).cumsum(axis=2).argmax(axis=2)
        at = (*np.indices(ranks.shape), chosen)
        ranks -= before[at]
        low, high = np.where(searching, least[at], low), np.where(searching, most[at], high)
    below, above = np.split(np.where(low == high, low, np.nan), 2)
    return source, between(below, above, positions % 1, relative)


def _histograms(
    cells_of: Callable[[Tile], Array], low: Array, high: Array, bins: int, part: Source
) -> tuple[Array, Array, Array]:
    """The count and the extremes of the cells in each bin, by interval, column and bin."""
    shape = (*low.shape, bins)
    counts, least, most = np.zeros(shape), np.full(shape, np.inf), np.full(shape, -np.inf)
    firsts = _ordinals(low)
    steps = (_ordinals(high) - firsts) // bins + 1
    for rows in tiles.spans(part.shape[0], part.tile_size()):
        cells = np.ascontiguousarray(cells_of(part.read(rows)), np.float64)
        for each in range(len(low)):
            inside = np.flatnonzero((cells >= low[each]) & (cells <= high[each]))
            values, columns = cells.ravel()[inside], inside % low.shape[1]
            places = (_ordinals(values) - firsts[each][columns]) // steps[each][columns]
            places = places.astype(np.intp) + columns * bins
            np.add.at(counts[each].ravel(), places, 1.0)
            np.minimum.at(least[each].ravel(), places, values)
            np.maximum.at(most[each].ravel(), places, values)
    return counts, least, most


def _ordinals(values: Array) -> Array:
    """Each float's place among all floats, modulo 2⁶⁴. Both zeros have the same."""
    bits = np.abs(values).view(np.uint64)
    return np.where(values < 0, -bits, bits)


def _merged(first: Any, second: Any) -> Any:
    return first[0] + second[0], np.minimum(first[1], second[1]), np.maximum(first[2], second[2])
