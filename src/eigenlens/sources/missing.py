"""Finding the missing cells of a source, and telling them from cells that a step cannot take."""

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.sources import tiles
from eigenlens.sources.checks import raise_for_bad_cells
from eigenlens.sources.learning import learn_steps
from eigenlens.sources.source import Source
from eigenlens.stats.completion import Completion
from eigenlens.stats.ppca import PPCAParams
from eigenlens.stats.steps import mending_count

# Most rows lack about this share of the cells that the emptiest row does.
_TYPICAL_SIDE = 0.25


def count_missing_and_lowest(source: Source) -> tuple[Array, float]:
    """From one pass: each column's NaN cells, and the lowest value of all or 0."""

    def measure(tile: Tile, _: slice) -> tuple[Array, float]:
        cells = tile if isinstance(tile, np.ndarray) else tile.data
        lowest = float(cells.min(initial=0))
        if not np.isnan(lowest):
            return np.zeros(tile.shape[1], int), lowest
        return np.isnan(tiles.dense(tile)).sum(axis=0), float(np.nanmin(cells, initial=0))

    return source.reduce_tiles(
        measure, source.product_tile_size(), lambda a, b: (a[0] + b[0], min(a[1], b[1]))
    )


def _count(tile: Tile) -> Array | int:
    cells = tile if isinstance(tile, np.ndarray) else tile.data
    missing = np.isnan(cells)
    if not missing.any():
        return 0
    if cells is tile:
        return np.count_nonzero(missing, axis=1)
    return np.diff(np.searchsorted(np.flatnonzero(missing), tile.indptr))


def posterior_tile_size(width: int, k: int) -> int:
    """Rows per tile: enough to repay the calls, while their k x k systems stay near the cache."""
    return tiles.tile_size(max(width, k * k) * 2, 8, tiles.PRODUCT_TILE)


def completion_tile_size(source: Source, completion: Completion) -> int:
    """The same for a completion. Under a mixture, a row's systems are of its missing cells."""
    if isinstance(model := completion.model, PPCAParams):
        return posterior_tile_size(source.width, model.depth)
    side = np.sqrt(len(model.weights)) * (source.most_missing or source.width)
    return posterior_tile_size(source.width, int(side * _TYPICAL_SIDE) + 2)


def find_missing(source: Source) -> tuple[Source, Array]:
    """The source with ``missing`` set to whether it has NaN cells, and their count in each row.

    Complete data then takes the faster routes. Incomplete data is checked for bad cells here,
    because later the logarithm of a negative value would pass for one more missing cell. Cells
    that the recipe's own steps fill or drop are counted, but leave the source complete.
    """
    counts = source.map(lambda tile, _: _count(tile), (), np.int64, source.product_tile_size())
    most = int(counts.max(initial=0))
    marked = source.with_(missing=most > 0, most_missing=most)
    if not marked.missing:
        return marked, counts
    marked = learn_steps(marked)

    def faults(tile: Tile, _: slice) -> Array:
        cells = tiles.dense(tile)
        left = ~np.isfinite(marked.apply_steps(cells))
        return np.array([left.any(), (left & ~np.isnan(cells)).any()])

    left, bad = marked.reduce_tiles(faults, marked.tile_size(), np.logical_or)
    if bad:
        raise_for_bad_cells(marked)
    return marked.with_(missing=bool(left) or not mending_count(source.recipe.steps)), counts
