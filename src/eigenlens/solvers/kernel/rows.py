"""The rows that a kernel sees: preprocessed, in float64, and sparse where they can stay so."""

import numpy as np
from scipy import sparse

from eigenlens.core.typing import Array, Tile
from eigenlens.sources import tiles
from eigenlens.sources.source import Source


def sparse_origin(source: Source, shift_free: bool) -> Array | None:
    """What to subtract from rows that can stay sparse; None if they must be made dense.

    A kernel that ignores shifts needs no centre, but for columns whose level would cost digits.
    """
    if source.stored_per_row is None or (source.recipe.centers and not shift_free):
        return None
    columns = source.recipe.columns
    return np.asarray(columns.center * (np.abs(columns.center) > columns.spread))


def kernel_rows(source: Source, stepped: Tile, origin: Array | None) -> Tile:
    """A new tile from one that has had the recipe's steps."""
    if origin is None:
        return source.scaled(stepped)
    rows = tiles.shifted(sparse.csr_array(stepped), origin, np.float64)
    return tiles.scaled(rows, source.recipe.columns.inverse_scale)


def packed(rows: Tile) -> Array | tuple[Array, ...]:
    """Rows as plain arrays, which a model file can hold."""
    return (rows.data, rows.indices, rows.indptr) if sparse.issparse(rows) else rows


def unpacked(rows: Array | tuple[Array, ...], width: int) -> Tile:
    """Undo ``packed``."""
    if not isinstance(rows, tuple):
        return rows
    matrix = sparse.csr_array(rows, shape=(len(rows[2]) - 1, width))
    matrix.check_format()
    return matrix
