"""Finding the missing cells of a source, and telling them from cells that a step cannot take."""

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.sources.faults import raise_for_bad_cells
from eigenlens.sources.source import Source


def holes_per_row(source: Source) -> Array:
    """Count each row's NaN cells, and set ``source.missing`` to whether there are any.

    Complete data then takes the faster routes. Data with holes is checked for bad cells here,
    because later the logarithm of a negative value would pass for one more hole.
    """
    counts = source.map(lambda tile, _: _count(tile), (), np.int64, source.product_lines())
    source.missing = bool(counts.any())
    if source.missing and source.fold(
        lambda tile, rows: _not_finite(source.stepped(tile)) > counts[rows].sum(),
        source.product_lines(),
        np.logical_or,
    ):
        raise_for_bad_cells(source)
    return counts


def _count(tile: Tile) -> Array | int:
    cells = tile if isinstance(tile, np.ndarray) else tile.data
    holes = np.isnan(cells)
    if not holes.any():
        return 0
    if cells is tile:
        return np.count_nonzero(holes, axis=1)
    return np.diff(np.searchsorted(np.flatnonzero(holes), tile.indptr))


def _not_finite(tile: Tile) -> int:
    cells = tile if isinstance(tile, np.ndarray) else tile.data
    return int(cells.size - np.count_nonzero(np.isfinite(cells)))
