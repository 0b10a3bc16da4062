"""A factor model for wide or mostly empty tables, by variational Bayes (Ilin and Raiko, 2010).

Each weight has a posterior, under a prior whose variance is learnt for each factor (automatic
relevance determination). A column with few values then keeps weights near zero, and a factor that
only fits noise dies. Each step ends by rotating the factors to their principal axes, which spares
hundreds of steps (Luttinen and Ilin, 2010).
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import digamma, polygamma

from eigenlens.core.linalg import descending_eigh, random_rows, safe_divide
from eigenlens.core.progress import track
from eigenlens.core.threads import run_all, single_blas
from eigenlens.core.typing import Array
from eigenlens.solvers.em.iteration import PROGRESS, Fit, Stopping, Sweep, held_sweep
from eigenlens.sources import tiles
from eigenlens.sources.missing import posterior_tile_size
from eigenlens.sources.sampling import random_positions
from eigenlens.stats.ppca import (
    NOISE_FLOOR,
    ObservedCells,
    PPCAParams,
    inverted,
    triangle,
    unpacked,
)

# New factors need only rough directions: a few power steps on a few spare vectors.
_POWER_STEPS, _SPARE_VECTORS = 3, 8
# The count of factors starts here, and doubles while none dies.
_FIRST_FACTORS = 8
# The most factors, and the work in a pass that may lower that, though not below the second count.
_MOST_FACTORS, _FEWEST_FACTORS, _PASS_WORK = 32, 16, 5e8
# The count is sought on a sample of this many cells, but of no fewer rows.
_SEARCHED_CELLS, _SEARCHED_ROWS = 2**18, 2000
# The noise starts low, or factors beneath it would die before the strong ones have settled.
_FIRST_NOISE = 0.1
# A factor dies when its weights hold less than this share of their posterior variance.
_DEAD = 0.02
# With this many rows to a column, factors of noise die slowly. They are dropped after some passes.
_TALL, _SETTLING_PASSES = 2, 4
# The prior precision of a column's mean, which matters only where the column has no value.
_MEAN_PRECISION = 0.01
# A rough fit's tolerance, its fewest and most passes, and the cost that sets a limit between them.
_ROUGH_TOLERANCE, _ROUGH_PASSES, _ROUGH_COST = 1e-4, (6, 40), 3e8
# In a wide table the fills settle long before each column's noise does, so the tolerance grows
# with the columns to a row, up to this factor.
_WIDE_SLACK = 100
# Below this many degrees of freedom, a variance says nothing.
_LEAST_FREEDOM = 0.5


def fit_factors(block: Array, stopping: Stopping) -> Fit[PPCAParams]:
    """Fit as many factors as survive to centred columns of about unit variance."""
    model, passes, width = _no_factors(block), 0, block.shape[1]
    affordable = int(np.clip(np.sqrt(_PASS_WORK / block.size), _FEWEST_FACTORS, _MOST_FACTORS))
    most = max(min(affordable, len(block) - 2, width - 1), 0)
    count = min(_FIRST_FACTORS, most)
    sample = block[random_positions(len(block), max(_SEARCHED_CELLS // width, _SEARCHED_ROWS))]
    while True:
        sweep = _held(sample, count)
        model = _with_more_factors(sample, model, count)
        allowed = min(stopping.most_passes - passes, _ROUGH_PASSES[1])
        fit = refine(sweep, model, Stopping(max(_ROUGH_TOLERANCE, stopping.tolerance), allowed))
        model, passes = fit.model, passes + fit.passes
        if passes == stopping.most_passes:
            return replace(fit, passes=passes, converged=False)
        if model.depth < count or count == most:
            break
        count = min(2 * count, most)
    if len(sample) < len(block):
        sweep = _held(block, model.depth)
    fit = refine(sweep, model, stopping._replace(most_passes=stopping.most_passes - passes))
    return replace(fit, passes=passes + fit.passes)


@np.errstate(all="ignore")
def rough_fit(block: Array, k: int) -> Fit[PPCAParams]:
    """A fit of up to ``k`` factors that is good enough to compare counts, at a bounded cost."""
    rows, width = block.shape
    # The work of one step, in about nanoseconds: products, then small inverses.
    cost = rows * width * (12 + k * k / 6) + (rows + width) * (k + 1) ** 2 * 2 * min(k + 1, 24)
    passes = np.clip(_ROUGH_COST / cost, *_ROUGH_PASSES)
    start = _with_more_factors(block, _no_factors(block), k)
    with single_blas():
        return refine(_held(block, k), start, Stopping(_ROUGH_TOLERANCE, int(passes)))


def refine(sweep: Sweep, model: PPCAParams, stopping: Stopping) -> Fit[PPCAParams]:
    """Iterate from a model, over the rows of a sweep."""

    def sums(cells: ObservedCells) -> tuple[Any, ...]:
        squares = np.square(cells.values)
        powers = cells.observed, squares, np.square(squares)
        return len(squares), *(power.sum(axis=0) for power in powers)

    rows, counts, squares, fourths = sweep(sums)
    # One over the number of cells that hold a column's variance.
    concentration = safe_divide(fourths, np.square(squares))
    before, last, gain, passes = model, -np.inf, np.inf, 0
    tolerance = stopping.tolerance * np.clip(len(counts) / rows, 1, _WIDE_SLACK)
    for _ in track(range(stopping.most_passes), PROGRESS):
        before, passes = model, passes + 1
        model, likelihood = _step(sweep, model, rows, counts, squares, concentration)
        if passes > _SETTLING_PASSES and rows > _TALL * len(counts):
            model = _above_noise(model, counts / rows, rows)
        gain, last = abs(likelihood - last) / max(counts.sum(), 1), likelihood
        if gain < tolerance:
            break
    old, new = (np.square(x.weights).sum(axis=0) + x.noise for x in (before, model))
    return Fit(model, passes, bool(gain < tolerance), float(np.abs(old / new - 1).max()))


def moderated(variances: Array, freedom: Array) -> Array:
    """Variances shrunk together, as far as they differ by chance alone (after Smyth, 2004).

    ``freedom`` holds their degrees of freedom. One that has none takes the common value.
    """
    known = (freedom >= _LEAST_FREEDOM) & (variances > 0)
    if not known.any():
        return np.ones(len(variances))
    half = np.where(known, freedom, 1) / 2
    logs = np.log(np.where(known, variances, 1)) - digamma(half) + np.log(half)
    errors = np.where(known, polygamma(1, half), np.inf)
    weights = 1 / errors
    deviations = logs - weights @ logs / weights.sum()
    # DerSimonian and Laird's estimate of the variance between the true logarithms.
    excess = weights @ deviations**2 - (known.sum() - 1)
    between = max(excess, 0) / (weights.sum() - weights @ weights / weights.sum() or 1)
    weights = 1 / (errors + between)
    common = weights @ logs / weights.sum()
    return np.exp(common + between * weights * (logs - common))


def _held(block: Array, k: int) -> Sweep:
    """A tile gives each column a triangle of sums, so it needs more rows than that has entries."""
    rows = max(posterior_tile_size(block.shape[1], k), (k + 1) ** 2)
    return held_sweep(block, ObservedCells.of, rows)


def _above_noise(model: PPCAParams, seen: Array, rows: float) -> PPCAParams:
    """The factors that are stronger than noise alone makes one (Marchenko and Pastur's edge)."""
    kept = np.square(model.weights) @ (seen / model.noise) > 2 * np.sqrt(len(seen) / rows)
    uncertainty = None if model.uncertainty is None else model.uncertainty[kept]
    return replace(model, weights=model.weights[kept], uncertainty=uncertainty)


def _no_factors(block: Array) -> PPCAParams:
    width = block.shape[1]
    variance = float(np.nansum(np.square(block))) / (np.count_nonzero(block == block) or 1)
    empty = np.empty((0, width))
    return PPCAParams(np.zeros(width), empty, np.full(width, variance or 1.0), empty)


def _with_more_factors(block: Array, model: PPCAParams, count: int) -> PPCAParams:
    """The model with the leading components of its residuals as further factors."""
    rows, width = block.shape
    if not (new := count - model.depth):
        return model
    deviations = np.sqrt(model.noise)
    parts = np.array_split(block, -(-rows // posterior_tile_size(width, count)))
    residuals = np.vstack([model.infer(ObservedCells.of(x)).residuals for x in parts]) / deviations
    basis = random_rows(min(new + _SPARE_VECTORS, width), width).T
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(residuals.T @ (residuals @ basis))[0]
    scores = residuals @ basis
    squares, mix = descending_eigh(scores.T @ scores)
    seen = max(np.count_nonzero(block == block) / block.size, 1 / rows)
    lengths = np.sqrt(np.maximum(squares[:new], NOISE_FLOOR) / (rows * seen))
    added = mix[:new] @ basis.T * lengths[:, None]
    noise = model.noise * _FIRST_NOISE
    weights = np.vstack([model.weights, added * deviations])
    return PPCAParams(model.mean, weights, noise, np.zeros_like(weights))


def _step(
    sweep: Sweep,
    model: PPCAParams,
    rows: float,
    counts: Array,
    squares: Array,
    concentration: Array,
) -> tuple[PPCAParams, float]:
    """The next model, and the log-likelihood of this one."""
    k = model.depth
    first, second = triangle(k + 1)  # The mean is the weight of a coordinate that is always 1.
    uncertain, diagonal = second < k, np.arange(k + 1)

    def expect(cells: ObservedCells) -> tuple[Any, ...]:
        posterior = model.infer(cells)
        means = np.vstack([posterior.means, np.ones(len(cells.observed))])
        products = means[first] * means[second]
        products[uncertain] += posterior.covariances[triangle(k)]
        sums = products @ cells.observed, means @ cells.values, products.sum(axis=1)
        return *sums, posterior.likelihoods.sum()

    by_column, cross, overall, likelihood = sweep(expect)
    # Each column is a Bayesian regression on the coordinates of the rows that have it.
    prior = np.mean(np.square(model.weights) + model.uncertainty, axis=1)
    ridge = np.append(1 / prior, _MEAN_PRECISION)[:, None] * model.noise
    solved, spent = np.empty_like(cross), np.empty(len(counts))

    def regress(columns: slice) -> None:
        """Each column's sums give way to the triangle of their inverse."""
        normal = unpacked(by_column[:, columns], k + 1)
        normal[diagonal, diagonal] += ridge[:, columns]
        inverse = inverted(normal)[0]
        solved[:, columns] = np.einsum("abj,bj->aj", inverse, cross[:, columns])
        spent[columns] = k + 1 - np.einsum("aaj,aj->j", inverse, ridge[:, columns])
        by_column[:, columns] = inverse[first, second]

    run_all(regress, tiles.spans(len(counts), posterior_tile_size(1, k + 1)))
    residual = squares - np.einsum("aj,aj->j", solved, cross + ridge * solved)
    freedom = counts - spent
    floor = NOISE_FLOOR * (squares.sum() / max(counts.sum(), 1) or 1.0)
    noise = np.maximum(moderated(np.maximum(residual / freedom, floor), freedom), floor)
    # A column that is a few large cells can be fitted exactly, and would take a factor (Heywood).
    noise = np.maximum(noise, np.median(noise) * concentration)

    moments = unpacked(overall / rows, k + 1)
    shift = moments[:k, k]
    spreads, axes = descending_eigh(moments[:k, :k] - np.outer(shift, shift))
    root = axes * np.sqrt(spreads)[:, None]
    second_moments = solved[:k] @ solved[:k].T + unpacked(by_column @ model.noise, k + 1)[:k, :k]
    turn = descending_eigh(root @ second_moments @ root.T)[1] @ root
    weights, padded = turn @ solved[:k], np.c_[turn, np.zeros(k)]
    pairs = padded[:, first] * padded[:, second] * np.where(first == second, 1, 2)
    uncertainty = pairs @ by_column * model.noise
    alive = np.square(weights).sum(axis=1) > _DEAD * uncertainty.sum(axis=1)
    mean = solved[k] + shift @ solved[:k]
    return PPCAParams(mean, weights[alive], noise, uncertainty[alive]), float(likelihood)
