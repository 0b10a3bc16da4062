"""A covariance estimate that keeps the sample's components and corrects their variances.

Each variance moves towards what it would be if the columns were uncorrelated. That goal is the
columns' own variances, not a multiple of the identity, so a column in small units is not swamped
by one in large units.
"""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from eigenlens.adapt.linear_map import LinearMap
from eigenlens.core.errors import InputError
from eigenlens.core.recipe import Recipe
from eigenlens.core.typing import Array, Tile
from eigenlens.solvers.decompose import decompose
from eigenlens.sources.source import Source

# Ledoit and Wolf's intensity minimises a quadratic loss, so half of it keeps three quarters of
# the gain with a quarter of the squared bias. Bias is what erases the structure that is aligned.
_INTENSITY_SHARE = 0.5
# In wide data, near-copies of rows give tiny variances that say nothing about unseen directions.
# This share of the smallest variances is raised to the next before those are judged.
_NEAR_COPIES = 0.25


@dataclass(frozen=True, eq=False)
class Covariance:
    """``variances`` along the orthonormal ``components``, and ``floor`` in all other directions."""

    variances: Array
    components: Array
    floor: float = 0.0
    shrinkage: float = 0.0

    def power(self, exponent: float) -> LinearMap:
        """The symmetric power. Directions without variance give zero, whatever the sign."""
        factors = (self.variances**exponent).astype(self.components.dtype)
        outside = float(self.floor**exponent) if self.floor else 0.0
        found = LinearMap.on_span(self.components, self.components * factors[:, None], outside)
        return found.astype(self.components.dtype)


def estimate_covariance(source: Source, shrinkage: float | str) -> Covariance:
    """The covariance of the preprocessed rows. Also learns the source's recipe."""
    spectrum = decompose(source, min(source.shape))
    # Centred rows span one direction fewer than their count, however large the rounding is.
    rank = min(spectrum.rank, source.shape[0] - source.recipe.centers)
    sample = Covariance(spectrum.variances[:rank], spectrum.components[:rank])
    if shrinkage == 0 or rank == 0:
        return sample
    if not isinstance(shrinkage, str):
        return _towards_columns(sample, source.recipe, float(shrinkage))
    linear = _towards_columns(sample, source.recipe, _INTENSITY_SHARE * _intensity(source, sample))
    # Linear shrinkage lifts the small variances of collinear columns a thousandfold, though they
    # are well measured. So no variance moves further than sampling is estimated to have moved it.
    free = source.shape[0] - source.recipe.centers
    unbiased, floor = _without_sampling_bias(sample.variances, free, varying(source.recipe).sum())
    low, high = np.minimum(sample.variances, unbiased), np.maximum(sample.variances, unbiased)
    variances = np.clip(linear.variances, low, high)
    return Covariance(variances, sample.components, min(floor, linear.floor), linear.shrinkage)


def varying(recipe: Recipe) -> Array:
    """Which columns have variance after preprocessing."""
    columns = recipe.columns
    return np.asarray(~columns.constant if recipe.centers else columns.spread > 0)


def check_shrinkage(shrinkage: object) -> None:
    """Refuse anything but ``"auto"`` or an intensity."""
    number = isinstance(shrinkage, Real) and not isinstance(shrinkage, bool)
    if not (0 <= shrinkage <= 1 if number else str(shrinkage) == "auto"):  # type: ignore[operator]
        raise InputError(f'shrinkage must be "auto" or a number from 0 to 1, not {shrinkage!r}')


def _towards_columns(sample: Covariance, recipe: Recipe, intensity: float) -> Covariance:
    """``(1 − δ) S + δ diag(S)``, measured along the components and averaged outside them."""
    live = varying(recipe)
    own = recipe.columns.variances * live
    squares = np.square(sample.components)
    along = np.einsum("ij,j->i", squares, own)
    unseen = int(live.sum()) - len(along)
    left_over = np.maximum(1 - squares.sum(axis=0, dtype=np.float64), 0) @ own
    floor = intensity * float(left_over) / unseen if unseen > 0 else 0.0
    variances = (1 - intensity) * sample.variances + intensity * along
    return Covariance(variances, sample.components, floor, intensity)


def _intensity(source: Source, sample: Covariance) -> float:
    """Ledoit and Wolf's linear intensity for the correlation matrix, which has no units."""
    columns, live = source.recipe.columns, varying(source.recipe)
    rows = source.shape[0]
    gain = np.divide(1, columns.spread * columns.gain, out=np.zeros(len(live)), where=live)

    def fourth_powers(tile: Tile, _: slice) -> Array:
        block = source.block(tile)
        block *= gain.astype(block.dtype)
        return np.asarray(np.square(np.vecdot(block, block), dtype=np.float64).sum())

    loadings = sample.components * gain.astype(sample.components.dtype)
    loadings *= np.sqrt(sample.variances)[:, None].astype(loadings.dtype)
    squares = float(np.square(loadings @ loadings.T).sum(dtype=np.float64))
    noise = float(source.fold(fourth_powers, source.lines())) / (rows - 1) ** 2 - squares / rows
    off_diagonal = squares - int(live.sum())
    return 1.0 if off_diagonal <= max(noise, 0) else max(noise, 0) / off_diagonal


def _without_sampling_bias(variances: Array, free: int, columns: int) -> tuple[Array, float]:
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
    pull = np.vecdot(distance, kernel) / rank
    strength = pull**2 + (width * kernel.mean(axis=1)) ** 2
    if wide:
        found, floor = shares / strength, 1 / ((ratio - 1) * np.mean(1 / shares))
    else:
        divisor = (1 - ratio) ** 2 + 2 * ratio * (1 - ratio) * pull + ratio**2 * strength
        found, floor = shares / divisor, 0.0
    unit = total / (found.sum() + floor * (columns - rank))
    return found * unit, float(floor * unit)
