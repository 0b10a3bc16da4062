"""The products that solvers ask of a source whose recipe is learnt.

``A`` below is the preprocessed data with each row times the root of its weight, divided by
``source.unit * sqrt(weight - 1)``: ``AᵀA`` is the covariance, in a unit that keeps squares
far from overflow. Vectors are rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs

from eigenlens.core.devices import cast, to_device_like
from eigenlens.core.typing import Array, Tile
from eigenlens.sources import tiles
from eigenlens.sources.checks import checked
from eigenlens.sources.containers.dense import DenseSource
from eigenlens.sources.source import Source
from eigenlens.stats.row_steps import with_cells

# Data of up to this many tiles stays in cache as it is, so each thread takes its share whole.
_CACHED_TILES = 8
# Sparse data with up to this many cells is multiplied whole, since tiles would not repay the pool.
_HELD_CELLS = 2**20
# Dense tiles are multiplied as stored while the centre's squared length is below this many total
# variances: subtracting it afterwards then costs about one digit, and saves a copy per pass.
_HARMLESS_CENTER = 400
_HEAVY = 3
# A tile with more cells is multiplied by two vectors one at a time.
_SINGLY_CELLS = 2**16
# Scores skip that copy too, while the centre's rounding stays below this share of their deviation.
_SCORE_ERROR = {4: 1e-6, 8: 1e-11}
# One multiplication in a sparse-by-sparse product takes as long as this many in BLAS.
SPARSE_SQUARE_COST = 1500
# Up to this many rows, preprocessing them costs less than absorbing the recipe into the vectors.
_FEW_ROWS = 8


def divisor_of(source: Source) -> float:
    """What the weighted, preprocessed data is divided by to give ``A``."""
    return source.unit * float(np.sqrt(source.weight - 1))


def keeps_sparse(source: Source) -> bool:
    """Whether squaring sparse tiles beats making them dense."""
    stored = source.stored_per_row
    return stored is not None and SPARSE_SQUARE_COST * stored**2 < source.width**2


def project(source: Source, vectors: Array, dtype: Any = None) -> Array:
    """The preprocessed rows times ``vectorsᵀ``, shape (rows, vectors). Weights play no part."""
    dtype, source = dtype or source.dtype, source.native
    work = _Split.of(source, exact=True).projector(vectors)
    tile_size = source.product_tile_size(len(vectors))
    return source.map(lambda tile, _: work(tile), (len(vectors),), dtype, tile_size)


def scores(
    source: Source, vectors: Array, factors: Array | None = None, least_variance: float = 0.0
) -> Any:
    """The same for the user, as ``Source.map_to_output`` gives it; each column times its factor.

    ``least_variance`` is the smallest along the unit ``vectors``, if that is known.
    """
    dtype, source, columns = source.precision, source.native, source.recipe.columns
    if type(source) is DenseSource and source.shape[0] <= _FEW_ROWS:
        with np.errstate(all="ignore"):
            rows = source.apply_steps(source.values) - columns.center
            rows -= columns.center_low
            if source.recipe.scales:
                rows *= columns.inverse_scale
            rows = (rows.astype(dtype, copy=False) if vectors.dtype == dtype else rows) @ vectors.T
            rows = rows if factors is None else rows * factors
            return checked(rows.astype(dtype, copy=False), source)
    center = columns.center * columns.inverse_scale / source.unit
    if source.stored_per_row is not None:  # Only these would be shifted.
        center *= _heavy_columns(source)
    allowed = _SCORE_ERROR[source.dtype.itemsize] ** 2 * least_variance / source.unit**2
    split = _Split.of(source, exact=not source.rounding**2 * (center @ center) < allowed)
    work = split.projector(vectors if factors is None else vectors * factors[:, None])
    plain = not source.recipe.steps and (split.origin is None or source.stored_per_row is None)
    count = len(vectors)
    if not plain or (whole := source.as_one_tile()) is None:
        return source.map_to_output(work, (count,), dtype, source.product_tile_size(count))
    source.require_room((count,), dtype)
    with np.errstate(all="ignore"):
        return checked(work(whole).astype(dtype, copy=False), source)


def times(source: Source, vectors: Array) -> Array:
    """``vectors Aᵀ``, shape (vectors, rows)."""
    return source.weighted(project(source, vectors / divisor_of(source), np.float64)).T


def transpose_times(source: Source, vectors: Array) -> Array:
    """``vectors A``, shape (vectors, columns)."""
    left = source.weighted(np.array(vectors.T / divisor_of(source))).T
    source = source.native
    if source.stored_per_row is not None or source.access.column_passes > 1:
        split = _Split.of(source, exact=True)
        sums = source.reduce_tiles(
            lambda tile, rows: split.transpose_times(split.tile(tile), left[:, rows].T),
            source.product_tile_size(),
        )
        return split.finish(sums) * source.recipe.columns.inverse_scale
    left, count = source.put(left), len(vectors)
    tile_size = tiles.tile_size(source.shape[0], 8, max(2 * tiles.PRODUCT_TILE, 4 * count))
    return source.map_columns(
        lambda tile, columns: left @ source.scaled(tile, columns), count, source.dtype, tile_size
    )


def squared(source: Source, on_rows: bool) -> Callable[[Array], Array]:
    """The function from vectors to ``vectors AᵀA``; or ``vectors AAᵀ``, which takes two passes."""
    source = source.native
    stored = source.stored_per_row
    if stored is not None and source.resident and stored * source.shape[0] <= _HELD_CELLS:
        return _held_squared(source, on_rows)
    if on_rows:
        return lambda vectors: times(source, transpose_times(source, vectors))
    columns, gain = source.recipe.columns, _gain(source)
    center, spread = columns.center * gain, columns.spread * gain
    split = _Split.of(source, exact=not center @ center <= _HARMLESS_CENTER * (spread @ spread))
    tile_size = source.product_tile_size()
    if split.origin is None and source.resident and source.shape[0] <= _CACHED_TILES * tile_size:
        tile_size = tiles.shared(source.shape[0], source.shape[0], np.inf)

    def product(vectors: Array) -> Array:
        coefficients = split.coefficients(vectors * gain)

        def both(tile: Tile, rows: slice) -> tuple[Array, Array]:
            tile = split.tile(tile)
            scores = split.times(tile, coefficients)
            if source.weights is not None:
                scores *= to_device_like(source.weights[rows, None], scores)
            return split.transpose_times(tile, scores)

        return split.finish(source.reduce_tiles(both, tile_size)) * gain

    return product


def projected_covariance(source: Source, vectors: Array) -> Array:
    """``vectors AᵀA vectorsᵀ``, squaring only after projecting, so small variances survive."""
    source = source.native
    split = _Split.of(source, exact=True)
    coefficients = split.coefficients(vectors * _gain(source))

    def square(tile: Tile, rows: slice) -> Array:
        return tiles.square(source.weighted(split.times(split.tile(tile), coefficients), rows))

    tile_size = source.tile_size(tiles.gram_tile_size(len(vectors), source.dtype.itemsize) // 2)
    tile_size = max(tile_size, source.product_tile_size())
    return np.asarray(source.reduce_tiles(square, tile_size), np.float64)


def row_gram(source: Source) -> Array:
    """``A Aᵀ``, shape (rows, rows)."""
    unit, source, whole = source.unit, source.native, looks_whole(source)

    def square(tile: Array, columns: slice) -> Array:
        if whole:
            origin = np.rint(source.recipe.columns.center[columns])
            return tiles.square(tiles.shifted(tile, origin, np.float64).T)
        block = source.scaled(tile, columns)
        if unit != 1:
            block /= unit
        return block @ block.T

    if keeps_sparse(source) and source.resident:
        matrix = _sparse_gram(source, unit)
    else:
        tile_size = tiles.gram_tile_size(source.shape[0], source.dtype.itemsize)
        tile_size = tiles.shared(source.width, tile_size, source.shape[0] ** 2 * source.width)
        matrix = np.asarray(source.reduce_columns(square, tile_size), np.float64)
        if whole and source.recipe.centers:
            # What rounding left of a centre is within a deviation, so it costs no digits now.
            matrix -= matrix.mean(axis=0)
            matrix -= matrix.mean(axis=1, keepdims=True)
    matrix /= source.weight - 1
    return source.weighted(source.weighted(matrix).T)


def looks_whole(source: Source) -> bool:
    """Whether the rows' Gram matrix may be exact in float32, as that of pixels or counts is."""
    recipe = source.recipe
    plain = type(source) is DenseSource and source.weights is None and source.unit == 1
    if not plain or recipe.scales or recipe.steps or source.dtype != np.float64:
        return False
    center, spread = recipe.columns.center, recipe.columns.spread
    whole = tiles.is_whole(source.read(slice(1)))
    return whole and bool((np.abs(center - np.rint(center)) <= 2 * spread).all())


def triangle(source: Source) -> Array:
    """A matrix ``R`` with ``RᵀR = AᵀA`` and few rows, by QR: nothing is squared."""
    divisor, width = divisor_of(source), source.width

    def reduced(rows: Array) -> Any:
        return np.linalg.qr(rows, mode="r") if len(rows) > 2 * width else rows

    return source.reduce_tiles(
        lambda tile, rows: reduced(source.weighted(source.preprocess(tile), rows) / divisor),
        max(source.tile_size(), 8 * width),
        lambda top, bottom: reduced(np.vstack([top, bottom])),
    )


def residual_variance(source: Source, components: Array) -> float:
    """The trace of ``AᵀA`` outside ``components``, measured row by row."""
    divisor, source = divisor_of(source), source.native
    components = source.put(components)

    def energy(tile: Tile, rows: slice) -> Array:
        block = source.weighted(source.preprocess(tile), rows)
        block /= divisor
        block -= (block @ components.T) @ components
        return tiles.column_squares(block).sum()

    return float(source.reduce_tiles(energy, source.tile_size(tiles.PRODUCT_TILE)))


@dataclass(frozen=True)
class _Split:
    """The centre as ``origin``, taken from each tile, plus ``rest``, taken from the product.

    Sparse tiles are shifted only in columns whose mean is several deviations. Those are nearly
    full already, and the only ones in which subtracting afterwards would cancel.
    """

    source: Source
    origin: Array | None
    rest: Array

    @classmethod
    def of(cls, source: Source, exact: bool) -> "_Split":
        center, origin = source.recipe.columns.center, None
        if exact and source.stored_per_row is None:
            origin = source.origin(center)
        elif exact and (heavy := _heavy_columns(source)).any():
            origin = source.origin(center * heavy)
        rest = center if origin is None else center - origin
        return cls(source, origin, rest + source.recipe.columns.center_low)

    def tile(self, tile: Tile) -> Tile:
        tile = self.source.apply_steps(tile)
        if self.origin is None:
            return cast(tile, self.source.dtype)
        return tiles.shifted(tile, self.origin, self.source.dtype)

    def coefficients(self, vectors: Array) -> tuple[Array, Array]:
        right, put = vectors.astype(self.source.dtype, copy=False).T, self.source.put
        shift = put(self.rest.astype(right.dtype) @ right)
        # BLAS reads a transposed array as it lies.
        return right if type(self.source) is DenseSource else put(right), shift

    def projector(self, vectors: Array) -> Callable[[Tile], Array]:
        """From a tile as stored to its preprocessed rows times ``vectorsᵀ``."""
        recipe = self.source.recipe
        scaled = vectors * recipe.columns.inverse_scale if recipe.scales else vectors
        coefficients = self.coefficients(scaled)
        return lambda tile: self.times(self.tile(tile), coefficients)

    def times(self, tile: Tile, coefficients: tuple[Array, Array]) -> Array:
        right, shift = coefficients
        singly = _singly(tile, right)
        scores = (tile @ right.T[..., None])[..., 0].T.copy() if singly else tile @ right
        scores -= shift
        return scores

    def transpose_times(self, tile: Tile, scores: Array) -> tuple[Array, Array]:
        scores = cast(scores, tile.dtype)
        product = (scores.T[:, None] @ tile)[:, 0] if _singly(tile, scores) else scores.T @ tile
        return product, tiles.column_sums(scores)

    def finish(self, sums: tuple[Array, Array]) -> Array:
        products = np.asarray(sums[0], np.float64)
        return np.subtract(products, np.outer(sums[1], self.rest), out=products)


def _held_squared(source: Source, on_rows: bool) -> Callable[[Array], Array]:
    """``squared`` with ``A`` held as ``cells − roots restᵀ``: the steps and the scaling run once.

    The cells are held by rows and by columns, because SciPy is twice as quick to scatter rows of a
    block as to gather them.
    """
    split, gain = _Split.of(source, exact=True), _gain(source)
    roots = source.weighted(np.ones((source.shape[0], 1)))[:, 0]
    cells = split.tile(source.read(slice(None)))
    values = cells.data * gain[cells.indices]
    if source.weights is not None:
        values *= np.repeat(roots, np.diff(cells.indptr))
    cells = with_cells(cells, source.put(values))
    roots, rest = source.put(roots), source.put(split.rest * gain)
    forward, backward = (cells.tocsc(), roots, rest), (cells.T, rest, roots)
    first, second = (backward, forward) if on_rows else (forward, backward)
    return lambda vectors: _less_rank_one(*second, _less_rank_one(*first, vectors.T)).T


def _singly(tile: Tile, columns: Array) -> bool:
    """Whether to multiply by each column alone, which spares BLAS its packed copy of the tile."""
    return columns.shape[1] == 2 and type(tile) is np.ndarray and tile.size > _SINGLY_CELLS


def _less_rank_one(cells: Any, left: Array, right: Array, columns: Array) -> Array:
    """``(cells − left rightᵀ) columns``."""
    columns = np.ascontiguousarray(columns, cells.dtype)
    product = cells @ columns
    # In place; NumPy's outer product is slow with so few columns.
    (rank_one_update,) = get_blas_funcs(("ger",), (product,))
    return rank_one_update(-1, right @ columns, left, a=product.T, overwrite_a=True).T


def _gain(source: Source) -> Array:
    """What each centred column is multiplied by in ``A``."""
    return source.recipe.columns.inverse_scale / divisor_of(source)


def _heavy_columns(source: Source) -> Array:
    columns = source.recipe.columns
    return np.abs(columns.center) > _HEAVY * columns.spread


def _sparse_gram(source: Source, unit: float) -> Array:
    split = _Split.of(source, exact=True)
    gain = source.recipe.columns.inverse_scale / unit
    rows = tiles.scaled(split.tile(source.read(slice(None))).astype(np.float64), gain)
    rest = split.rest * gain
    across = rows.T.tocsr()
    cross = rows @ rest - rest @ rest / 2
    count = source.shape[0]
    return source.map(
        lambda _, part: (rows[part] @ across).toarray() - cross[part, None] - cross,
        (count,),
        np.float64,
        tiles.tile_size(count, 8, tiles.PRODUCT_TILE),
    )
