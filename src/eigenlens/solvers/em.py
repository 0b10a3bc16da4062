"""The maximum-likelihood probabilistic PCA of data with missing cells, by EM.

Plain EM converges slowly when the noise is small. Two accelerations keep its fixed points: the mean
and covariance of the latent coordinates are fitted too and absorbed (parameter expansion, PX-EM),
and every two steps are extrapolated (SQUAREM).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eigenlens.core.linalg import completed, random_rows
from eigenlens.core.memory import require_memory
from eigenlens.core.progress import track
from eigenlens.core.threads import ordered_reduce, single_blas
from eigenlens.core.typing import Array
from eigenlens.sources import learning, tiles
from eigenlens.sources.missing import posterior_tile_size
from eigenlens.sources.sampling import random_positions, take
from eigenlens.sources.source import Source
from eigenlens.stats.ppca import (
    NOISE_FLOOR,
    ObservedCells,
    PPCAParams,
    inverted,
    pass_cost,
    triangle,
    unpacked,
)
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.spectrum import Spectrum, fix_signs

#: EM stops once a step adds less than this to the log-likelihood per observed cell.
TOLERANCE = 1e-9
MOST_PASSES = 1000

# Up to this many cells are preprocessed once and held. More are streamed, after a fit to a sample
# of half this size.
_HELD_CELLS = 2**22
# The start needs only rough directions: a few power steps on a few spare vectors.
_POWER_STEPS, _SPARE_VECTORS = 3, 8
# The longest extrapolation, in EM steps, grows by this factor on success and shrinks on failure.
_STEP_GROWTH = 4
# A component that adds less than this share to the noise variance may be stuck at a saddle.
_COLLAPSED = 0.02
# A rough fit's tolerance, its fewest and most passes, and the cost that sets a limit between them.
_ROUGH_TOLERANCE, _ROUGH_PASSES, _ROUGH_COST = 1e-4, (6, 40), 3e8
# Stacks of (k + 1) x (k + 1) matrices alive at once.
_STACKS = 5

#: Adds up a function of the cells over all rows.
Sweep = Callable[[Callable[[ObservedCells], Any]], Any]


@dataclass(frozen=True, eq=False)
class EMFit:
    """A fitted model and how EM ended.

    ``change`` is the largest relative change of a variance in the last step, and ``likelihood``
    is per observed cell.
    """

    latent: PPCAParams
    passes: int
    converged: bool
    floored: bool
    change: float
    likelihood: float


@np.errstate(all="ignore")
def solve_em(
    source: Source, k: int, tolerance: float = TOLERANCE, most_passes: int = MOST_PASSES
) -> tuple[Spectrum, EMFit]:
    """The leading ``k`` components of a source with missing cells, and how EM ended."""
    source = learning.learn(source.in_float64())
    rows, width = source.shape
    # p − 1 components and the noise already give every covariance matrix.
    size = min(k, width - 1)
    tile_size = posterior_tile_size(width, size)
    require_memory(
        8 * _STACKS * (width + tile_size) * (size + 1) ** 2,
        f"fitting {k:,} components to {width:,} columns with missing values",
        "ask for fewer components",
    )
    unit, centers = source.unit, source.recipe.centers
    held_cells = _HELD_CELLS if rows * width <= _HELD_CELLS else _HELD_CELLS // 2
    count = max(held_cells // width, 4 * size + 2)
    held = source.preprocess(take(source, random_positions(rows, count))) / unit
    fit = fit_latent(held, size, centers, tolerance, most_passes)
    if rows > count:

        def sweep(work: Callable[[ObservedCells], Any]) -> Any:
            return source.reduce_tiles(
                lambda tile, _: work(ObservedCells.of(source.preprocess(tile), unit)), tile_size
            )

        fit = _maximise(sweep, _Totals.of(sweep, centers), fit.latent, tolerance, most_passes)
    return _spectrum(source, fit, k, unit), fit


def recentred(recipe: Recipe, latent: PPCAParams) -> Recipe:
    """The recipe, centred on the mean that ``solve_em`` fitted.

    The mean of the observed cells is biased wherever missingness depends on other columns.
    """
    columns = recipe.columns
    center = columns.center + latent.mean * columns.unit * columns.scale
    return replace(recipe, learnt=replace(columns, center=center))


def fit_latent(
    block: Array,
    k: int,
    centers: bool = True,
    tolerance: float = TOLERANCE,
    most_passes: int = MOST_PASSES,
) -> EMFit:
    """Fit ``k`` < p components to preprocessed rows of moderate size. NaN marks a missing cell."""
    cells = ObservedCells.of(block)
    count = -(-len(block) // posterior_tile_size(block.shape[1], k))
    parts = list(
        map(
            ObservedCells,
            np.array_split(cells.values, count),
            np.array_split(cells.observed, count),
        )
    )

    def sweep(work: Callable[[ObservedCells], Any]) -> Any:
        return ordered_reduce(work, parts, tiles.add)

    totals = _Totals.of(sweep, centers)
    return _maximise(sweep, totals, _start(cells, k, totals), tolerance, most_passes)


def rough_fit(block: Array, k: int, centers: bool) -> EMFit:
    """A fit good enough to compare one k with another, at a bounded cost."""
    passes = np.clip(_ROUGH_COST / pass_cost(len(block), block.shape[1], k), *_ROUGH_PASSES)
    return fit_latent(block, k, centers, _ROUGH_TOLERANCE, int(passes))


@dataclass(frozen=True)
class _Totals:
    """The sums over the observed cells, which no step changes."""

    rows: float
    observed: float
    squares: float
    centers: bool

    @classmethod
    def of(cls, sweep: Sweep, centers: bool) -> "_Totals":
        sums = sweep(
            lambda x: (len(x.observed), x.observed.sum(), np.vecdot(x.values, x.values).sum())
        )
        return cls(float(sums[0]), max(float(sums[1]), 1.0), float(sums[2]), centers)

    @property
    def variance(self) -> float:
        return self.squares / self.observed or 1.0

    @property
    def floor(self) -> float:
        return NOISE_FLOOR * self.variance


def _start(cells: ObservedCells, k: int, totals: _Totals) -> PPCAParams:
    """Roughly the components of the data with zeros for its missing cells."""
    values = cells.values
    width = values.shape[1]
    basis = random_rows(min(k + _SPARE_VECTORS, width), width).T
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(values.T @ (values @ basis))[0]
    scores = values @ basis
    squares, mix = np.linalg.eigh(scores.T @ scores)
    squares = np.maximum(squares[::-1][:k], totals.floor)
    weights = (basis @ mix[:, ::-1][:, :k] * np.sqrt(squares / len(values))).T
    return PPCAParams(np.zeros(width), weights, totals.variance)


def _maximise(
    sweep: Sweep, totals: _Totals, params: PPCAParams, tolerance: float, most: int
) -> EMFit:
    """Run EM, and restart it from any saddle point.

    While the noise is still overestimated, components below it shrink to nothing. They regrow so
    slowly that EM seems to have converged, so they are reinitialised.
    """
    fit = _em_loop(sweep, totals, params, tolerance, most)
    while fit.converged and not fit.floored and fit.passes < most:
        model = fit.latent.covariance()
        collapsed = model.variances < (1 + _COLLAPSED) * model.noise
        if not collapsed.any():
            break
        params = PPCAParams.of(
            replace(model, variances=model.variances + collapsed * model.noise), fit.latent.mean
        )
        again = _em_loop(sweep, totals, params, tolerance, most - fit.passes)
        passes = fit.passes + again.passes
        if again.likelihood < fit.likelihood + tolerance:
            return replace(fit, passes=passes)
        fit = replace(again, passes=passes)
    return fit


@np.errstate(all="ignore")
def _em_loop(
    sweep: Sweep, totals: _Totals, params: PPCAParams, tolerance: float, most: int
) -> EMFit:
    """Repeat two EM steps and a SQUAREM extrapolation, kept only if the likelihood rose."""
    iterates, max_length, best, gain, passes = [params], float(_STEP_GROWTH), -np.inf, np.inf, 0
    before = after = params
    with single_blas():
        for _ in track(range(most), "Fitting around the missing cells"):
            passes += 1
            extrapolating = len(iterates) == 3
            point = _squarem_step(iterates, max_length, totals) if extrapolating else iterates[-1]
            following, likelihood = _em_step(sweep, totals, point)
            if extrapolating and not likelihood >= best:
                iterates, max_length = iterates[-1:], max(max_length / _STEP_GROWTH, 1.0)
                continue
            gain, best, before, after = likelihood - best, likelihood, point, following
            if extrapolating:
                iterates, max_length = [following], max_length * _STEP_GROWTH
            elif gain < tolerance:
                break
            else:
                iterates.append(following)
    old, new = (np.append(x.covariance().variances, x.noise) for x in (before, after))
    change = float(np.abs(old / new - 1).max())
    return EMFit(after, passes, bool(gain < tolerance), after.noise <= totals.floor, change, best)


def _squarem_step(iterates: list[PPCAParams], max_length: float, totals: _Totals) -> PPCAParams:
    points = [np.append(np.vstack([x.mean, x.weights]), np.sqrt(x.noise)) for x in iterates]
    step, curvature = points[1] - points[0], points[2] - 2 * points[1] + points[0]
    length = np.fmin(np.fmax(np.sqrt((step @ step) / (curvature @ curvature)), 1.0), max_length)
    point = points[0] + 2 * length * step + length**2 * curvature
    rows = point[:-1].reshape(-1, len(iterates[0].mean))
    return PPCAParams(rows[0], rows[1:], max(float(point[-1] ** 2), totals.floor))


def _em_step(sweep: Sweep, totals: _Totals, params: PPCAParams) -> tuple[PPCAParams, float]:
    """The next model, and the log-likelihood of this one per observed cell."""
    k = len(params.weights)
    size = k + totals.centers  # The mean is the weight of a coordinate that is always 1.
    first, second = triangle(size)
    uncertain = second < k

    def expect(cells: ObservedCells) -> tuple[Any, ...]:
        posterior = params.infer(cells)
        means = np.vstack([posterior.means, np.ones(len(cells.observed))])[:size]
        squares = means[first] * means[second]
        squares[uncertain] += posterior.covariances[triangle(k)]
        sums = squares @ cells.observed, means @ cells.values, squares.sum(axis=1)
        return *sums, posterior.likelihoods.sum()

    by_column, cross, overall, likelihood = sweep(expect)
    # Each column is a regression on the coordinates of the rows that have it. A column that no
    # row has, as may happen in a sample, gets zero weights.
    normal = unpacked(by_column, size)
    normal[np.arange(size), np.arange(size)] += ~by_column.any(axis=0)
    solved = np.einsum("abj,bj->aj", inverted(normal)[0], cross)
    noise = (totals.squares - np.vdot(solved, cross)) / totals.observed
    if not np.isfinite(noise):
        return params, -np.inf
    moments = unpacked(overall / totals.rows, size)
    shift = moments[:k, k] if totals.centers else np.zeros(k)
    mean = solved[k] + shift @ solved[:k] if totals.centers else params.mean
    spreads, axes = np.linalg.eigh(moments[:k, :k] - np.outer(shift, shift))
    weights = (axes * np.sqrt(np.maximum(spreads, 0))) @ axes.T @ solved[:k]
    following = PPCAParams(mean, weights, max(float(noise), totals.floor))
    return following, float(likelihood) / totals.observed


def _spectrum(source: Source, fit: EMFit, k: int, unit: float) -> Spectrum:
    latent, (rows, width) = fit.latent, source.shape
    model = latent.covariance()
    variances, components = model.variances, model.components
    rank = int(np.count_nonzero(variances > 2 * latent.noise)) if fit.floored else k
    components = np.ascontiguousarray(completed(components, k))
    fix_signs(components)
    # The likelihood divides by n, and every variance in the library by n − 1.
    factor = unit**2 * rows / (rows - 1)
    variances = np.append(variances, [latent.noise] * (k - len(variances))) * factor
    residual = (width - k) * latent.noise * factor
    total = float(variances.sum()) + residual
    reason = "cells are missing, so the model was fitted to the observed ones"
    return Spectrum(
        variances,
        components,
        "em",
        fit.change,
        source.recipe,
        source.dtype,
        total=total,
        residual=residual,
        rank=rank,
        reason=reason,
    )
