"""The first pass: the moments of the data, and the recipe learnt from them.

Tiles are shifted by a median of a few rows before they are squared, so an offset costs no
digits. Whether that guess was good, and whether any cell was bad, is read from the sums.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.core.wording import listed
from eigenlens.sources import tiles
from eigenlens.sources.checks import raise_for_bad_cells
from eigenlens.sources.open import open_source
from eigenlens.sources.products import keeps_sparse
from eigenlens.sources.quantiles import multipass_quantiles
from eigenlens.sources.references import with_references
from eigenlens.sources.source import Source
from eigenlens.stats.column_steps import name_of
from eigenlens.stats.moments import Moments, prescale_for, widest
from eigenlens.stats.quantiles import column_quantiles
from eigenlens.stats.recipe import LEARNING, ColumnScaling, Recipe

# The median of this many rows lies within two deviations of the mean, but for contrived orders.
# A few rows do where the pass is cheap to repeat.
_SAMPLE_ROWS, _FEW_ROWS, _CHEAP_CELLS = 63, 7, 2**16
# A shift whose squared error exceeds this many variances has cost digits, and the pass is repeated.
# The bound is looser where only the column variances are needed.
_MISLED, _MISLED_DIAGONAL = 4, 25
# Columns whose medians all lie within this many deviations of 0 are squared without a copy.
_CENTRED = 1.5
# Squares of values outside these bounds, or of their deviations, leave the type's range.
_SMALLEST = {4: 1e-12, 8: 1e-130}
_LARGEST_SQUARES = 1e280
# With fewer rows to a tile, adding up its column sums would cost as much as taking them.
_LEAST_TILE_ROWS = 16
# Up to this width, the pass that counts the rows may as well form the covariance.
_FIRST_PASS_WIDTH = 2048
# Columns that are not in memory are gathered and sorted only if they are this short.
_SORTED_ROWS = 2**14
_QUARTILES = (0.25, 0.75)


def open_training(
    X: Data, recipe: Recipe, weights: Data | None = None, *, missing: bool = False
) -> Source:
    """A source to learn from: its rows are counted, and there are at least two."""
    source = open_source(X, recipe, weights, missing=missing)
    if not source.counted:
        source = _counted(source)
    require_two_rows(source.shape[0])
    return source


def require_two_rows(count: int) -> None:
    if count < 2:
        raise InputError("the data has 1 sample, and a variance needs two; pass more rows")


def learn(source: Source) -> Source:
    """The source with its recipe learnt. One that is already learnt is kept."""
    return source if source.recipe.learnt else first_moments(source, full=False)[0]


def covariance(source: Source) -> tuple[Source, Array]:
    """The learnt source, and from the same pass its covariance over its ``unit`` squared."""
    kept = source.first_pass
    source, moments, prescale = first_moments(source, full=True)
    recipe = source.recipe
    matrix = moments.scatter.copy() if kept else moments.scatter
    if not recipe.centers:
        matrix += moments.weight * np.outer(moments.mean, moments.mean)
    unit = recipe.columns.unit
    if not recipe.scales and isinstance(prescale, float):
        matrix /= unit * unit * (source.weight - 1)
        return source, matrix
    factors = recipe.columns.inverse_scale / (prescale * unit * math.sqrt(source.weight - 1))
    matrix *= factors
    matrix *= factors[:, None]
    return source, matrix


@np.errstate(all="ignore")
def _counted(source: Source) -> Source:
    """Count the rows of a source that does not know them, in what serves as its first pass."""
    steps = set(map(name_of, source.recipe.steps))
    if steps & {"row-sum", *LEARNING} or (source.missing and steps):
        return learn_steps(source).with_rows_counted()
    full = source.width <= _FIRST_PASS_WIDTH and not source.missing
    source, first = _first_pass(source.in_float64() if source.access.double else source, None, full)
    return source.with_(first_pass=first)


@np.errstate(all="ignore")
def first_moments(source: Source, full: bool) -> tuple[Source, Moments, Array | float]:
    """The learnt source, the moments of its stepped columns times ``prescale``, and that factor.

    It is a power of two, and 1 unless the squares would leave the range of a float. Only the
    diagonal of the scatter is found, unless ``full``.
    """
    if source.recipe.steps:
        source = learn_steps(source)
    first = source.first_pass
    if first is None or (full and first.moments.scatter.ndim == 1):
        source, first = _first_pass(source, None, full)
    factor: Array | float = 1.0
    if _out_of_range(source, first.moments, first.probe):
        raise_for_bad_cells(source)
        source = source.in_float64()
        factor = prescale = prescale_for(extremes(source.with_(weights=None)).max(axis=0))
        source, first = _first_pass(source, prescale, full)
    moments, recipe = first.moments, source.recipe
    if source.missing and len(empty := np.flatnonzero(moments.weight == 0)):
        names = listed(map(source.column_label, empty))
        raise InputError(f"no value is observed in column {names}; drop it")
    if recipe.learnt is None:
        widths = _iqrs(source) if recipe.scaling == "iqr" else None
        widths = widths if first.extremes is None else first.extremes.sum(axis=0)
        single = source.precision == np.float32
        learnt = ColumnScaling.learn(recipe.scaling, moments, widths, factor, single)
        source = source.with_(recipe=replace(recipe, learnt=learnt))
    return source, moments, factor


def extremes(source: Source) -> Array:
    """Each stepped column's maximum and negated minimum, shape (2, columns)."""

    def measure(tile: Tile, rows: slice) -> Array:
        values = np.asarray(tiles.dense(source.apply_steps(tile)), dtype=np.float64)
        if source.weights is not None:
            values = values[source.weights[rows] > 0]
        top = np.fmax.reduce(values, axis=0, initial=-np.inf)
        return np.stack([top, -np.fmin.reduce(values, axis=0, initial=np.inf)])

    return source.reduce_tiles(measure, source.tile_size(), np.maximum)


class _FirstPass(NamedTuple):
    """The moments, a large value of each column, and the ``extremes`` if the scaling needs them."""

    moments: Moments
    probe: Array
    extremes: Array | None

    def merge(self, other: "_FirstPass") -> "_FirstPass":
        ends = widest(self.extremes, other.extremes)
        probe = np.fmax(np.abs(self.probe), np.abs(other.probe))
        return _FirstPass(self.moments.merge(other.moments), probe, ends)


def _first_pass(source: Source, prescale: Array | None, full: bool) -> tuple[Source, _FirstPass]:
    """Each part has its own shift, so no order of the rows makes a file be read twice."""

    def of_part(part: Source) -> _FirstPass:
        guess, probe = _guess(part, full)
        moments = _moments(part.native, guess, prescale, full)
        allowed = _MISLED if full else _MISLED_DIAGONAL
        misled = np.square(moments.offset) * (moments.weight / allowed) > moments.squares
        # Squares that underflowed show nothing; ``_out_of_range`` sees to them.
        misled &= np.abs(moments.offset) > _SMALLEST[part.dtype.itemsize] * part.rounding
        if np.count_nonzero(misled):
            mean = moments.mean if prescale is None else moments.mean / prescale
            moments = _moments(part.native, np.where(misled, mean, guess), prescale, full)
        ranged = part.recipe.scaling == "range" and part.recipe.learnt is None
        return _FirstPass(moments, probe, extremes(part) if ranged else None)

    return source.reduce_parts(of_part, _FirstPass.merge)


def _guess(source: Source, full: bool) -> tuple[Array, Array]:
    """A value near each column's mean, or 0 where that will do; and a large value of each."""
    rows = source.shape[0]
    costly = full and rows * source.width > _CHEAP_CELLS
    # No row lies further from the mean than the root of the count, in deviations.
    few = not full and (rows <= _MISLED_DIAGONAL or source.stored_per_row is not None)
    count = _SAMPLE_ROWS if costly else 1 if few else _FEW_ROWS
    sample = source.apply_steps(source.guess_rows(count))
    sample = np.sort(sample, axis=0) if count > 1 else sample
    guess = sample[len(sample) // 2].astype(np.float64)
    if source.missing:
        guess = np.nan_to_num(np.where(np.isnan(guess), sample[0], guess))
    elif source.stored_per_row is not None:
        # A shift fills a column in, and only a full one can need it.
        guess *= ((sample[0] > 0) | (sample[-1] < 0)) & (count > 1)
    elif costly and (np.abs(guess) <= _CENTRED * sample.std(axis=0, dtype=np.float64)).all():
        guess[:] = 0
    return guess, sample[-1]


def _moments(source: Source, guess: Array, prescale: Array | None, full: bool) -> Moments:
    origin, weights, (count, width) = source.origin(guess), source.weights, source.shape
    sparse = keeps_sparse(source) if full else source.stored_per_row is not None
    sparse = sparse and not source.missing
    dtype = np.float64 if sparse else source.dtype
    untouched = not (origin.any() or source.missing) and prescale is None and weights is None

    def sums(tile: Tile, rows: slice) -> tuple[Any, Array, Array]:
        tile = source.apply_steps(tile)
        if sparse:
            block = tiles.shifted(tile, origin.astype(dtype), dtype)
        elif untouched and type(tile) is np.ndarray and tile.dtype == dtype and tile.flags.forc:
            block = tile
        else:
            block = tiles.shifted(tiles.dense(tile), origin, dtype)
        weight: Any = block.shape[0] if weights is None else weights[rows].sum()
        if source.missing:
            observed = ~np.isnan(tiles.dense(tile))
            block[~observed] = 0
            weight = observed.sum(axis=0) if weights is None else weights[rows] @ observed
        if prescale is not None:
            block = tiles.scaled(block, prescale)
        block = source.weighted(block, rows)
        products = tiles.square(block) if full else tiles.column_squares(block)
        return weight, tiles.column_sums(source.weighted(block, rows)), products

    if sparse:
        tile_size = source.product_tile_size() * (max(1, width // 256) if full else 1)
    else:
        least = tiles.gram_tile_size(width, source.dtype.itemsize) if full else _LEAST_TILE_ROWS
        tile_size = source.tile_size(least)
        if full and source.resident:
            tile_size = tiles.shared(count, tile_size, count * width**2)
    weight, first, second = source.reduce_tiles(sums, tile_size)
    origin = origin.astype(np.float64) if prescale is None else origin * prescale
    return Moments.from_sums(weight, origin, first, second)


def _out_of_range(source: Source, moments: Moments, probe: Array) -> bool:
    squares = moments.squares
    if not abs(np.add.reduce(squares)) < _LARGEST_SQUARES:  # Also true for NaN.
        return True
    smallest = _SMALLEST[source.dtype.itemsize]
    limit = moments.weight * smallest**2
    faint = squares < limit
    if not np.count_nonzero(faint):
        return False
    # Unscaled, a column this far below the largest plays no part, as in a network's dead outputs.
    if not source.recipe.scales and (squares * source.rounding**2).max() > np.max(limit):
        return False
    size = np.fmax(np.abs(moments.mean), np.abs(probe))[faint]
    return bool(((size > 0) & (size < smallest / source.rounding)).any())


def learn_steps(source: Source) -> Source:
    """The source with what its steps need from the training rows, unless that is known."""
    return with_references(source, learn)


def _iqrs(source: Source) -> Array:
    def stepped(tile: Tile) -> Array:
        return tiles.dense(source.apply_steps(tile))

    def quartiles(tile: Array, _: slice) -> Array:
        return column_quantiles(tile, _QUARTILES, source.weights, relative=True)

    rows, columns = source.shape
    if not source.resident and source.weights is None and rows > max(columns, _SORTED_ROWS):
        low, high = multipass_quantiles(source, stepped, columns, _QUARTILES, relative=True)[1]
    else:
        low, high = source.map_columns(quartiles, 2, float, tiles.tile_size(rows, 8, least=8))
    return high - low
