"""Choosing rows of a source, and gathering them.

Rows that stand for the data are drawn at random, since every n-th row would fall in step with a
periodic pattern.
"""

from collections.abc import Callable

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.sources import tiles
from eigenlens.sources.source import Source


def random_positions(rows: int, count: int, random: np.random.Generator | None = None) -> Array:
    """At most ``count`` of ``range(rows)``, ascending. Without ``random``, the same every time."""
    if rows <= count:
        return np.arange(rows)
    return np.sort((random or np.random.default_rng(0)).choice(rows, count, replace=False))


def stratified_positions(source: Source, count: int, random: np.random.Generator) -> Array:
    """One row from each of ``count`` equal stretches, ascending. A weight counts as copies."""
    if source.weights is None:
        edges = np.arange(count + 1) * source.shape[0] // count
        return random.integers(edges[:-1], edges[1:])
    ends = np.cumsum(source.weights)
    return np.searchsorted(ends, (np.arange(count) + random.random(count)) * ends[-1] / count)


def take(
    source: Source,
    positions: Array,
    prepare: Callable[[Tile], Tile] | None = None,
    tile_size: int | None = None,
) -> Tile:
    """The rows at these ascending positions, in one pass. Sparse rows stay sparse.

    ``prepare`` is applied to the chosen rows of each tile; by default they stay as stored.
    """

    def chosen(tile: Tile, rows: slice) -> list[Tile]:
        first, last = np.searchsorted(positions, [rows.start, rows.stop])
        tile = tile[positions[first:last] - rows.start]
        return [tile if prepare is None else prepare(tile)] if first < last else []

    tile_size = tile_size or source.product_tile_size()
    return tiles.stacked(source.reduce_tiles(chosen, tile_size, list.__add__))


def stepped_rows(source: Source, positions: Array) -> Tile:
    """The same rows in float64, after the recipe's steps."""
    return source.apply_steps(take(source, positions).astype(np.float64, copy=False))
