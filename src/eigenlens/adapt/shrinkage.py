"""A covariance estimate that keeps the sample's components and corrects their variances.

Each variance moves towards what it would be if the columns were uncorrelated. That goal is the
columns' own variances, not a multiple of the identity, so a column in small units is not swamped
by one in large units.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from eigenlens.core.parameters import check_choice, check_float
from eigenlens.core.typing import Array, Tile
from eigenlens.solvers.decompose import as_solved, decompose
from eigenlens.sources import products
from eigenlens.sources.source import Source
from eigenlens.stats.covariance import SpikedCovariance
from eigenlens.stats.recipe import Recipe

# In wide data, near-copies of rows give tiny variances that say nothing about unseen directions.
# This share of the smallest variances is raised to the next before those are judged.
_NEAR_COPIES = 0.25
# Fewer rows cannot tell a correlation from noise.
_ROWS_FOR_INTENSITY = 4
# With nearly as many rows as columns, the smallest variances are badly underestimated. For
# whitening, they are raised to this fraction of the variance outside the sample's span.
_LEAST_OF_FLOOR = 0.5
# A sum of this many products is taken in float32, whose roundings then average out.
_SINGLE_PRODUCTS = 1e9
# New rows' variance is measured on tenths of the rows, until this many have been held out.
_FOLDS, _ENOUGH_HELD_OUT = 10, 60
# What the source has not shown may be shortened to these shares; the first that suffices is taken.
_FACTORS = np.linspace(1, 0.2, 41)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A covariance of preprocessed rows, their learnt recipe, and the shrinkage intensity."""

    covariance: SpikedCovariance
    recipe: Recipe
    intensity: float = 0.0


def estimate_covariance(
    source: Source, shrinkage: float | str = "auto", *, divisor: bool
) -> Estimate:
    """The covariance of the preprocessed rows.

    A ``divisor`` will whiten new rows, so ``"auto"`` keeps its variances at or above their
    quadratic-inverse estimates.
    """
    # The small variances are needed too, and float32 would have to recover them at a higher cost.
    spectrum = decompose(source.in_float64(), min(source.shape))
    source, recipe = as_solved(source, spectrum), spectrum.recipe
    # Centred rows span one direction fewer than their count, however large the rounding is.
    rank = min(spectrum.rank, source.shape[0] - recipe.centers)
    sample = SpikedCovariance(spectrum.components[:rank], spectrum.variances[:rank])
    if shrinkage == 0 or not rank:
        return Estimate(sample, recipe)
    if not isinstance(shrinkage, str):
        return Estimate(_linear_shrinkage(sample, recipe, shrinkage), recipe, float(shrinkage))
    # Ledoit and Wolf's intensity is best for the covariance itself, but its bias erases structure
    # that alignment needs. Half their ridge δ / (1 − δ) keeps most of the gain, and still shrinks
    # fully where no correlation can be seen.
    intensity = _ledoit_wolf_intensity(source, sample)
    intensity /= 2 - intensity
    linear = _linear_shrinkage(sample, recipe, intensity)
    # Linear shrinkage lifts the small variances of collinear columns a thousandfold, though they
    # are well measured. So no variance moves further than sampling is estimated to have moved it.
    free = source.shape[0] - source.recipe.centers
    unbiased, floor = _quadratic_inverse_shrinkage(
        sample.variances, free, varying(source.recipe).sum()
    )
    low, high = np.minimum(sample.variances, unbiased), np.maximum(sample.variances, unbiased)
    variances = np.clip(linear.variances, low, high)
    if divisor:  # Whitening by an underestimated variance would inflate new rows.
        variances = np.maximum(variances, np.maximum(unbiased, _LEAST_OF_FLOOR * floor))
    else:
        floor = min(floor, linear.noise)
    return Estimate(SpikedCovariance(sample.components, variances, floor), recipe, intensity)


def calibrated_divisor(
    start: SpikedCovariance, goal: SpikedCovariance, source: Source
) -> SpikedCovariance:
    """``start`` raised until CORAL gives new rows the total variance of ``goal``.

    With fewer rows than columns, much of a new row lies outside the sample's span. It leans towards
    the leading directions, which colouring then stretches. Cross-validation measures by how much.
    """
    rows = source.shape[0]
    if not start.noise or not _FOLDS <= rows <= start.width:
        return start
    scores = products.project(source.in_float64(), start.components)
    scores = np.random.default_rng(0).permutation(scores)
    inside, outside = [], []
    for fold in range(min(_FOLDS, math.ceil(_FOLDS * _ENOUGH_HELD_OUT / rows))):
        held, rest = scores[fold::_FOLDS], np.delete(scores, slice(fold, None, _FOLDS), axis=0)
        centre, rank = rest.mean(axis=0), min(len(rest) - 1, len(start.variances))
        basis = np.linalg.eigh((rest - centre).T @ (rest - centre))[1][:, ::-1][:, :rank]
        along = (held - centre) @ basis
        inside.append(along / np.sqrt(start.variances[:rank]) @ basis.T)
        outside.append((held - centre - along @ basis.T) / np.sqrt(start.noise))
    metric = goal.times(start.components) @ start.components.T
    first, second = np.vstack(inside), np.vstack(outside)
    # The variance is a + 2 b c + d c², if the outside part is multiplied by c.
    pairs = (first, first), (first, second), (second, second)
    a, b, d = (np.vdot(x @ metric, y) / len(x) for x, y in pairs)
    if not (wanted := goal.diagonal.sum()):
        return start
    excess = np.maximum((a + 2 * b * _FACTORS + d * _FACTORS**2) / wanted, 1)
    # What shortening the outside part cannot remove is taken from all directions.
    factor, left = _FACTORS[excess.argmin()], excess.min()
    return replace(start, variances=start.variances * left, noise=start.noise * left / factor**2)


def varying(recipe: Recipe) -> Array:
    """Which columns have variance after preprocessing."""
    columns = recipe.columns
    return np.asarray(~columns.constant if recipe.centers else columns.spread > 0)


def check_shrinkage(shrinkage: object) -> None:
    """Refuse anything but ``"auto"`` or an intensity."""
    if isinstance(shrinkage, str):
        check_choice("shrinkage", shrinkage, ("auto",))
    else:
        check_float("shrinkage", shrinkage, 0, 1)


def _linear_shrinkage(
    sample: SpikedCovariance, recipe: Recipe, intensity: float
) -> SpikedCovariance:
    """``(1 − δ) S + δ diag(S)``, measured along the components and averaged outside them."""
    live = varying(recipe)
    own = recipe.columns.variances * live
    components = sample.components
    along = np.einsum("ij,ij,j->i", components, components, own)
    unseen = int(live.sum()) - len(along)
    left_over = np.maximum(1 - np.einsum("ij,ij->j", components, components), 0) @ own
    floor = intensity * float(left_over) / unseen if unseen > 0 else 0.0
    variances = (1 - intensity) * sample.variances + intensity * along
    return SpikedCovariance(sample.components, variances, floor)


def _ledoit_wolf_intensity(source: Source, sample: SpikedCovariance) -> float:
    """Ledoit and Wolf's linear intensity for the correlation matrix, which has no units."""
    columns, live = source.recipe.columns, varying(source.recipe)
    rows = source.shape[0]
    if rows < _ROWS_FOR_INTENSITY:
        return 1.0
    gain = np.divide(1, columns.spread * columns.inverse_scale, out=np.zeros(len(live)), where=live)

    def fourth_powers(tile: Tile, _: slice) -> Array:
        block = source.preprocess(tile)
        block *= gain
        return np.asarray(np.square(np.vecdot(block, block)).sum())

    rank, width = sample.components.shape
    loadings = np.empty((rank, width), "f4" if rank * rank * width > _SINGLE_PRODUCTS else "f8")
    for row, component, variance in zip(loadings, sample.components, sample.variances, strict=True):
        row[:] = component * gain * math.sqrt(variance)
    squares = float(np.square(loadings @ loadings.T).sum(dtype=np.float64))
    fourth = float(source.reduce_tiles(fourth_powers, source.tile_size())) / (rows - 1)
    trace = int(live.sum())
    # The true matrix's sum of squares, estimated without bias. Ledoit and Wolf's own estimate is
    # off by a share of 1 / rows of the noise, and in wide data the noise is nearly everything.
    signal = (rows - 1) * (rows - 2) * squares + trace**2 - rows * fourth
    noise = max(squares - signal * (rows - 1) / (rows * (rows - 2) * (rows - 3)), 0)
    return 1.0 if squares - trace <= noise else noise / (squares - trace)


def _quadratic_inverse_shrinkage(variances: Array, free: int, columns: int) -> tuple[Array, float]:
    """Quadratic-inverse shrinkage (Ledoit and Wolf): the variances along and outside components.

    Only variances of similar size act on each other. ``free`` is the degrees of freedom.
    """
    rank, total = len(variances), variances.sum()
    wide = columns > free
    # A rank below both sides means repeated rows in wide data, dependent columns in tall data.
    size, ratio = (columns, columns / rank) if wide else (rank, rank / free)
    shares = variances / total
    if wide:
        shares = np.maximum(shares, np.quantile(shares, _NEAR_COPIES))
    width = (min(ratio, 1 / ratio) ** 2 / size) ** 0.35
    distance = 1 - shares / shares[:, None]
    kernel = 1 / (distance * distance + width**2)
    hilbert = np.vecdot(distance, kernel) / rank
    strength = hilbert**2 + (width * kernel.mean(axis=1)) ** 2
    if wide:
        shrunk, floor = shares / strength, 1 / ((ratio - 1) * np.mean(1 / shares))
    else:
        divisor = (1 - ratio) ** 2 + 2 * ratio * (1 - ratio) * hilbert + ratio**2 * strength
        shrunk, floor = shares / divisor, 0.0
    unit = total / (shrunk.sum() + floor * (columns - rank))
    return shrunk * unit, float(floor * unit)
