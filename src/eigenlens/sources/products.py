"""The products that solvers ask of a source whose recipe is learnt.

``A`` below is the preprocessed data with each row times the root of its weight, divided by
``unit_of(source) * sqrt(weight - 1)``: ``AᵀA`` is the covariance, in a unit that keeps squares
far from overflow. Vectors are rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenlens.core.distances import squared_residuals
from eigenlens.core.typing import Array, Tile
from eigenlens.sources import tiles
from eigenlens.sources.source import Source

# Dense tiles are multiplied as stored while the centre's squared length is below this many total
# variances: subtracting it afterwards then costs about one digit, and saves a copy per pass.
_HARMLESS_CENTER = 400
# One multiplication in a sparse-by-sparse product takes as long as this many in BLAS.
SPARSE_SQUARE_COST = 600


def unit_of(source: Source) -> float:
    """A power of two near the largest preprocessed deviation, or 1 when that is moderate."""
    return source.recipe.columns.unit


def keeps_sparse(source: Source) -> bool:
    """Whether squaring sparse tiles beats making them dense."""
    stored = source.stored_per_row
    return stored is not None and SPARSE_SQUARE_COST * stored**2 < source.shape[1] ** 2


def project(source: Source, vectors: Array, dtype: Any = None) -> Array:
    """The preprocessed rows times ``vectorsᵀ``, shape (rows, vectors). Weights play no part."""
    split = _Split.of(source, exact=True)
    coefficients = split.coefficients(vectors * source.recipe.columns.gain)
    return source.map(
        lambda tile, _: split.times(split.tile(tile), coefficients),
        (len(vectors),),
        dtype or source.dtype,
        source.product_lines(),
    )


def times(source: Source, vectors: Array) -> Array:
    """``vectors Aᵀ``, shape (vectors, rows)."""
    scores = project(source, vectors / _divisor(source), np.float64)
    return np.asarray(source.weighted(scores).T)


def transpose_times(source: Source, vectors: Array) -> Array:
    """``vectors A``, shape (vectors, columns)."""
    left = source.weighted(np.array(vectors.T / _divisor(source))).T
    if source.stored_per_row is not None:
        split = _Split.of(source, exact=True)
        found = source.fold(
            lambda tile, rows: split.transpose_times(split.tile(tile), left[:, rows].T),
            source.product_lines(),
        )
        return split.finish(found) * source.recipe.columns.gain
    out = np.empty((len(vectors), source.shape[1]), source.dtype)
    left = np.ascontiguousarray(left, source.dtype)

    def fill(tile: Array, columns: slice) -> None:
        np.matmul(left, source.scaled(tile, columns), out=out[:, columns])

    least = max(2 * tiles.PRODUCT_LINES, 4 * len(vectors))
    source.each_columns(fill, tiles.tile_lines(source.shape[0], 8, least))
    return out


def covariance_times(source: Source, vectors: Array) -> Array:
    """``vectors AᵀA`` in one pass."""
    split = _Split.of(source, exact=False)
    gain = source.recipe.columns.gain / _divisor(source)
    coefficients = split.coefficients(vectors * gain)

    def both(tile: Tile, rows: slice) -> tuple[Array, Array]:
        tile = split.tile(tile)
        scores = split.times(tile, coefficients)
        if source.weights is not None:
            scores *= source.weights[rows, None]
        return split.transpose_times(tile, scores)

    return split.finish(source.fold(both, source.product_lines())) * gain


def projected_covariance(source: Source, vectors: Array) -> Array:
    """``vectors AᵀA vectorsᵀ``, squaring only after projecting, so small variances survive."""
    split = _Split.of(source, exact=True)
    coefficients = split.coefficients(vectors * (source.recipe.columns.gain / _divisor(source)))

    def square(tile: Tile, rows: slice) -> Array:
        scores = source.weighted(split.times(split.tile(tile), coefficients), rows)
        return tiles.square(scores)

    lines = source.lines(tiles.square_lines(len(vectors), source.dtype.itemsize) // 2)
    return np.asarray(source.fold(square, max(lines, source.product_lines())), np.float64)


def row_gram(source: Source) -> Array:
    """``A Aᵀ``, shape (rows, rows)."""
    unit = unit_of(source)

    def square(tile: Array, columns: slice) -> Array:
        block = source.scaled(tile, columns)
        if unit != 1:
            block /= unit
        return block @ block.T

    if keeps_sparse(source):
        matrix = _sparse_gram(source, unit)
    else:
        lines = tiles.square_lines(source.shape[0], source.dtype.itemsize)
        matrix = np.asarray(source.fold_columns(square, lines), np.float64)
    matrix /= source.weight - 1
    return np.asarray(source.weighted(source.weighted(matrix).T))


def triangle(source: Source) -> Array:
    """A matrix ``R`` with ``RᵀR = AᵀA`` and few rows, by QR: nothing is squared."""
    divisor = _divisor(source)
    width = source.shape[1]

    def reduced(rows: Array) -> Any:
        return np.linalg.qr(rows, mode="r") if len(rows) > 2 * width else rows

    return source.fold(
        lambda tile, rows: reduced(source.weighted(source.block(tile), rows) / divisor),
        max(source.lines(), 8 * width),
        lambda top, bottom: reduced(np.vstack([top, bottom])),
    )


def residual_variance(source: Source, components: Array) -> float:
    """The trace of ``AᵀA`` outside ``components``, measured row by row."""
    divisor = _divisor(source)
    components = components.astype(source.dtype, copy=False)

    def energy(tile: Tile, rows: slice) -> Array:
        block = source.weighted(source.block(tile), rows)
        block /= divisor
        return np.asarray(squared_residuals(block, components).sum(dtype=np.float64))

    return float(source.fold(energy, source.lines(tiles.PRODUCT_LINES)))


@dataclass(frozen=True)
class _Split:
    """The centre as ``origin``, taken from each tile, plus ``rest``, taken from the product.

    Sparse tiles are shifted only in columns whose mean exceeds their deviation. Those are more
    than half full already, and the only ones in which subtracting afterwards would cancel.
    """

    source: Source
    origin: Array | None
    rest: Array

    @classmethod
    def of(cls, source: Source, exact: bool) -> "_Split":
        columns = source.recipe.columns
        center = columns.center
        origin = None
        if source.stored_per_row is not None:
            heavy = np.abs(center) > columns.spread
            origin = source.origin(center * heavy) if heavy.any() else None
        elif exact or not _harmless(source):
            origin = source.origin(center)
        rest = center if origin is None else center - origin
        return cls(source, origin, rest + columns.center_low)

    def tile(self, tile: Tile) -> Tile:
        tile = self.source.stepped(tile)
        if self.origin is None:
            return tile.astype(self.source.dtype, copy=False)
        return tiles.shifted(tile, self.origin, self.source.dtype)

    def coefficients(self, vectors: Array) -> tuple[Array, Array]:
        dtype = self.source.dtype
        right = np.ascontiguousarray(vectors.T, dtype)
        return right, (self.rest @ right).astype(dtype)

    def times(self, tile: Tile, coefficients: tuple[Array, Array]) -> Array:
        scores: Array = tile @ coefficients[0]
        scores -= coefficients[1]
        return scores

    def transpose_times(self, tile: Tile, scores: Array) -> tuple[Array, Array]:
        scores = scores.astype(tile.dtype, copy=False)
        return scores.T @ tile, scores.sum(axis=0, dtype=np.float64)

    def finish(self, found: tuple[Array, Array]) -> Array:
        return np.asarray(found[0] - np.outer(found[1], self.rest))


def _harmless(source: Source) -> bool:
    columns = source.recipe.columns
    gain = columns.gain / unit_of(source)
    center, spread = columns.center * gain, columns.spread * gain
    return bool(center @ center <= _HARMLESS_CENTER * (spread @ spread))


def _divisor(source: Source) -> float:
    return unit_of(source) * float(np.sqrt(source.weight - 1))


def _sparse_gram(source: Source, unit: float) -> Array:
    split = _Split.of(source, exact=True)
    gain = source.recipe.columns.gain / unit
    rows = tiles.scaled(split.tile(source.read(slice(None))).astype(np.float64), gain)
    rest = split.rest * gain
    across = rows.T.tocsr()
    cross = rows @ rest - rest @ rest / 2
    count = source.shape[0]
    return source.map(
        lambda _, part: (rows[part] @ across).toarray() - cross[part, None] - cross,
        (count,),
        np.float64,
        tiles.tile_lines(count, 8, tiles.PRODUCT_LINES),
    )
