"""PCA of the regular rows, after ROBPCA (Hubert, Rousseeuw and Vanden Branden, 2005).

The least outlying rows are the core. Each round fits the rows kept so far, and keeps those that
are within a limit on both the score distance and the orthogonal distance, until none changes.
Borderline rows then join one last fit; they cannot draw further rows in.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from eigenlens.core.typing import Array, Tile
from eigenlens.solvers.decompose import as_solved, decompose
from eigenlens.sources import learning, tiles
from eigenlens.sources.open import open_source
from eigenlens.sources.sampling import random_positions, stepped_rows
from eigenlens.sources.source import Source
from eigenlens.stats.distances import hotelling_t2, squared_residuals
from eigenlens.stats.limits import pearson_limit, t2_limit_new_row, wilson_hilferty_limit
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.robust import median_and_mad
from eigenlens.stats.spectrum import EPS, ROUNDINGS, Spectrum

# The core is sought among this many rows: the share of outliers in them is right to about 1%.
_SEARCH_ROWS = 2000
# The shape of the residual distribution is measured on this many regular rows.
_SHAPE_ROWS = 300
# Very wide data gives fewer rows to both, down to the second number.
_SAMPLE_CELLS, _FEWEST_ROWS = 2**24, 200
# After this many rounds a kept row stays, so that borderline rows cannot cycle.
_FREE_ROUNDS, _MOST_ROUNDS = 4, 50
# Flagged rows within the limits for this share of the false-alarm rate join the last fit: they
# are most likely the clean tail, and cutting it off turns components of like variance.
_BORDERLINE = 0.01
# A share of the variance chooses at most this many components, as in ROBPCA.
_MOST_BY_SHARE = 10
# Residuals below this many roundings of the values are an exact fit.
_EXACT_ROUNDINGS = 100

# Directions through two rows, in the given and in the whitened space. With a fifth of the rows
# in a cluster, a third of them point at it.
_PAIRS = 96
# Whitening needs about this many rows per dimension, and is kept to this many dimensions.
_ROWS_PER_AXIS, _MOST_AXES = 10, 40
# The search for skewed directions converges quadratically once a cluster attracts it.
_SKEW_STEPS = 8
# Rows are winsorised at this many times the bulk's radius, so that an extreme one masks no other.
_FARTHEST = 20


@dataclass(frozen=True, eq=False)
class ResistantFit:
    """The spectrum of the rows in ``support``; every row's two distances, and their limits."""

    spectrum: Spectrum
    support: Array
    distances: Array
    limits: Array
    rounds: int
    converged: bool


def fit_resistant(
    source: Source, k: int | float, clean_share: float, false_alarm: float
) -> ResistantFit:
    """Find the regular rows, and fit the recipe and the components to them."""
    source = learning.learn(source.in_float64())
    support = _core(source, k if isinstance(k, int) else _MOST_BY_SHARE, clean_share)
    fewest = int(support.sum()) // 2 + 1
    tails = np.array([false_alarm / 2, false_alarm / 2 * _BORDERLINE])
    for rounds in range(1, _MOST_ROUNDS + 1):
        fitted = support
        spectrum, distances, limits = _round(source, fitted, k, tails)
        regular = (distances <= limits[0]).all(axis=1)
        if rounds > _FREE_ROUNDS or regular.sum() < max(fewest, len(spectrum.variances) + 1):
            regular |= support
        if converged := bool((regular == support).all()):
            break
        support = regular
    support = support | (distances <= limits[1]).all(axis=1)
    if (support != fitted).any():
        spectrum, distances, limits = _round(source, support, k, tails)
    return ResistantFit(spectrum, support, distances, limits[0], rounds, converged)


def row_distances(
    source: Source, components: Array, variances: Array, count: int, fitted: Array | None = None
) -> Array:
    """Each row's score distance and orthogonal distance, from a fit to ``count`` rows.

    A fit bends toward its own rows (``fitted``) and errs on others, both by the row's leverage.
    The orthogonal distance is freed of that, as a studentised residual is. Otherwise, with few
    rows in many columns, every row outside the core would look like an outlier.
    """

    def measure(tile: Tile, rows: slice) -> Array:
        block = source.preprocess(tile)
        scores = block @ components.T
        t2 = hotelling_t2(scores, variances)
        leverage = 1 / count + t2 / (count - 1)
        factor = 1 + np.minimum(leverage, 1)
        if fitted is not None:
            factor = np.where(fitted[rows], np.maximum(1 - leverage, 1 / count), factor)
        return np.sqrt(np.column_stack([t2, squared_residuals(block, components, scores) / factor]))

    distances = source.map(measure, (2,), np.float64, source.product_tile_size())
    if len(components) == source.shape[1]:
        distances[:, 1] = 0
    return np.nan_to_num(distances, nan=np.inf, posinf=np.inf)


def _core(source: Source, k: int, share: float) -> Array:
    positions = _sample(source.shape[0], _SEARCH_ROWS, source.shape[1])
    rows = tiles.dense(stepped_rows(source, positions))
    middle, spread = median_and_mad(rows)
    rows = rows - middle
    if source.recipe.scales:
        rows /= np.where(spread > 0, spread, 1) ** source.recipe.scale_power
    order = np.argsort(_outlyingness(rows, k, share), kind="stable")
    core = np.zeros(source.shape[0], bool)
    core[positions[order[: max(int(np.ceil(share * len(rows))), min(k, rows.shape[1]) + 2)]]] = True
    return core


def _sample(rows: int, most: int, width: int) -> Array:
    return random_positions(rows, min(most, max(_FEWEST_ROWS, _SAMPLE_CELLS // width)))


def _round(
    source: Source, support: Array, k: int | float, tails: Array
) -> tuple[Spectrum, Array, Array]:
    """The spectrum of these rows, every row's distances, and a pair of limits for each tail."""
    count = int(support.sum())
    source = source.with_(weights=support.astype(np.float64), recipe=source.recipe.unlearnt())
    spectrum = decompose(source, k)
    source = as_solved(source, spectrum)
    if isinstance(k, float):
        spectrum = spectrum.head(max(1, min(_MOST_BY_SHARE, count // 2)))
    real = spectrum.head(spectrum.rank)
    distances = row_distances(source, real.components, real.variances, count, support)
    limits = _limits(source, real.components, distances[support] ** 2, support, tails)
    return spectrum, distances, limits


def _limits(
    source: Source, components: Array, squares: Array, support: Array, tails: Array
) -> Array:
    """For each distance, the larger of a Gaussian limit and one read from the regular rows."""
    count, k = len(squares), len(components)
    t2 = t2_limit_new_row(k, count, tails)
    # Student's quantile allows for a centre and spread that are themselves estimates.
    z = -special.stdtrit(max(count - k, 1), tails) * np.sqrt(1 + 1 / count)
    spe = np.full(len(z), squares[:, 1].mean())
    if count >= 3 and spe[0] > 0:
        sample = np.flatnonzero(support)[_sample(count, _SHAPE_ROWS, source.width)]
        residuals = source.scaled(stepped_rows(source, sample)) / np.sqrt(spe[0])
        spe *= pearson_limit(residuals - (residuals @ components.T) @ components, z)
    observed = wilson_hilferty_limit(squares, z)
    columns = source.recipe.columns
    size = np.linalg.norm(np.hypot(columns.center, columns.spread) * columns.inverse_scale)
    stored = ROUNDINGS[source.precision.itemsize] + _EXACT_ROUNDINGS * ROUNDINGS[8]
    exact = _EXACT_ROUNDINGS * ROUNDINGS[8] * np.sqrt(columns.variances.sum()) + stored * size
    return np.maximum(np.sqrt(np.maximum(np.c_[t2, spe], observed)), [0, exact])


def _outlyingness(rows: Array, k: int, share: float) -> Array:
    """Each row's largest robust z-score over many directions (Stahel and Donoho).

    Unlike a determinant, it is not drawn to a tight cluster of outliers, and needs no more rows
    than columns. ``rows`` are centred on their medians, ``share`` of them are clean, and outliers
    must not capture ``k`` components.
    """
    count, sizes = len(rows), np.abs(rows).max(axis=1)
    if not sizes.any():
        return np.zeros(count)
    bulk = np.quantile(sizes, share, method="lower") or sizes.max()
    rows = rows / np.maximum(bulk, sizes / _FARTHEST)[:, None]
    axes = min(*rows.shape, max(k + 2, min(count // _ROWS_PER_AXIS, _MOST_AXES)))
    spectrum = decompose(open_source(rows, Recipe()), axes)
    spectrum, centred = spectrum.head(spectrum.rank), rows - rows.mean(axis=0)
    scores, energy = centred @ spectrum.components.T, np.vecdot(centred, centred)
    residuals = np.maximum(energy - np.vecdot(scores, scores), np.sqrt(EPS) * energy.mean())
    white = scores / np.sqrt(spectrum.variances)
    # The projections on which the third moment peaks: a cluster on one side makes such a peak.
    skewed = white.T
    for _ in range(_SKEW_STEPS):
        directions = np.square(skewed) @ white
        skewed = directions / (np.linalg.norm(directions, axis=1, keepdims=True) + EPS) @ white.T
    random = np.random.default_rng(0)
    first, second = random.integers(count, size=(2, _PAIRS))
    along = [(space[first] - space[second]) @ space.T for space in (rows, white)]
    z_scores = np.abs(_z_scores(np.vstack([*along, white.T, skewed]), share))
    # In many dimensions every row sticks out along a direction that it helped to define.
    own = np.arange(2 * _PAIRS)
    z_scores[own, np.tile(first, 2)] = z_scores[own, np.tile(second, 2)] = 0
    # A lone outlier in many dimensions shows in no direction but its own; its distance does.
    radii = np.cbrt([np.vecdot(rows, rows), residuals])
    return np.vstack([z_scores, _z_scores(radii, share)]).max(axis=0)


def _z_scores(projections: Array, share: float) -> Array:
    """Robust z-scores of each projection, from the shortest interval that holds ``share`` of it."""
    ordered = np.sort(projections, axis=1)
    count = projections.shape[1]
    inside = max(2, int(np.ceil(share * count)))
    widths = ordered[:, inside - 1 :] - ordered[:, : count - inside + 1]
    each, start = np.arange(len(projections)), widths.argmin(axis=1)
    floor = np.sqrt(EPS) * (ordered[:, -1] - ordered[:, 0]) + EPS
    middle = ordered[each, start + inside // 2]
    return (projections - middle[:, None]) / np.maximum(widths[each, start], floor)[:, None]
