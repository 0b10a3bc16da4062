"""Principal component pursuit: minimise ‖L‖* + weight·‖S‖₁ subject to L + S = X.

The method is ADMM with step ``t`` and scaled multiplier ``W``::

    W' = clip(X − L + W, ±weight·t)      (zero in missing cells)
    L' = shrink(L + 2W' − W, t)

S never enters a product, so the size of a spike costs no digits. The step follows the ratio of
the two residuals. Shrinking it at a fixed rate would make L + S = X early, short of the optimum.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from eigenlens.core.linalg import completed, descending_eigh
from eigenlens.core.progress import track
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array
from eigenlens.sources import learning, tiles
from eigenlens.sources.source import Source
from eigenlens.stats.robust import median_and_mad

# The optimality residual may be this many times ``tol``: the objective errs by about its square.
_DUAL_SLACK = 3e4
# The step changes by this factor when the ratio of the residuals leaves these bounds.
_STEP_FACTOR = 1.5
_BALANCED = (0.02, 0.1)
# Residuals are relative to L's variation between rows, but at least to this share of L itself.
_LEVEL_SHARE = 1e-7
_TINY = 1e-150

# A tracked subspace is this much wider than the rank, so that a rising value is seen in time.
_SPARE = 10
# Tracking beats a full decomposition while the subspace is below this share of the short side.
_TRACKED_SHARE = 0.15
# Squaring keeps singular values right to about 1e-6 down to this share of the largest.
_SQUARING_FLOOR = 1e-5


class Pursuit(NamedTuple):
    """``L = scores @ components``, with singular values ``values``; S is zero where ``clean``."""

    scores: Array
    components: Array
    values: Array
    clean: Array
    iterations: int
    converged: bool


def principal_component_pursuit(data: Array, weight: float, tol: float, max_iter: int) -> Pursuit:
    """Split ``data``, in which NaN marks a missing cell. L itself is never stored."""
    if data.shape[0] < data.shape[1]:
        other = principal_component_pursuit(data.T, weight, tol, max_iter)
        left, right = other.components.T * other.values, (other.scores / other.values).T
        return other._replace(scores=left, components=right, clean=other.clean.T)
    unit = float(_typical_size(data.reshape(1, -1))[0, 0])
    data = np.divide(data, unit, order="C")
    data[missing := np.isnan(data)] = 0
    incomplete, multiplier, target = missing.any(), np.zeros(data.shape), np.zeros(data.shape)
    scores, values, basis = np.empty((len(data), 0)), np.empty(0), np.empty((0, data.shape[1]))
    step, exact = _Step(np.array(1 / weight)), True

    def clip(rows: slice) -> Array:
        """Update W on a tile that stays in cache, and give the squares of the residuals."""
        old, ahead = multiplier[rows], target[rows]
        fitted = scores[rows] @ basis[: len(values)]
        ahead -= fitted
        ahead -= old
        sums = [np.vdot(ahead, ahead), np.vdot(old, old)]
        clipped = data[rows] - fitted
        clipped += old
        np.clip(clipped, -weight * step.size, weight * step.size, out=clipped)
        if incomplete:
            clipped[missing[rows]] = 0
        np.subtract(clipped, old, out=ahead)
        sums.append(np.vdot(ahead, ahead))
        ahead += fitted
        old[:] = clipped
        return np.array(sums)

    stripes = tiles.stripes(len(data), tiles.tile_size(data.shape[1], 4 * data.itemsize, 64))
    for iterations in track(range(max_iter + 1), "Separating the sparse part"):
        gap, size, change = np.sqrt(sum(ordered_map(lambda x: sum(map(clip, x)), stripes)))
        variation = np.linalg.norm(scores - scores.mean(axis=0))
        # The primal residual is ‖X − L − S‖; the dual, how far W/t is from a subgradient of ‖L‖*.
        primal = change / (variation + _LEVEL_SHARE * np.linalg.norm(values) + _TINY)
        dual = gap / (size + _TINY)
        met = bool(iterations > 0 and primal <= tol and dual <= _DUAL_SLACK * tol)
        if (met and exact) or iterations == max_iter:
            break
        if (factor := step.adapt(primal, dual, tol, iterations)) != 1:
            multiplier *= factor
        target += multiplier
        near = None if met or not iterations else basis
        scores, values, basis, exact = _shrunk(target, float(step.size), near)
    clean, components = np.abs(multiplier) < weight * step.size, basis[: len(values)]
    return Pursuit(scores * unit, components, values * unit, clean, iterations, met and exact)


def project_rows(
    rows: Array, components: Array, values: Array, weight: float, tol: float, max_iter: int
) -> Array:
    """The scores of new rows: minimise weight·‖x − s·components‖₁ + ½ Σ s²/values.

    Since ‖L‖* is the least ½(‖A‖² + ‖B‖²) with L = AB, this is pursuit with the column factor
    held fixed, and a training row gets its row of L back. Each row has its own step and its own
    end, so its result does not depend on the others.
    """
    unit = _typical_size(rows)
    observed = ~np.isnan(rows)
    rows, values = np.where(observed, rows, 0) / unit, values / unit
    scores = np.zeros(values.shape)
    left: Any = np.arange(len(rows))
    low, multiplier, target = np.zeros((3, *rows.shape))
    step = _Step(np.full(unit.shape, 1 / weight))
    for iteration in range(max_iter):
        bound = weight * step.size * observed
        clipped = np.clip(rows - low + multiplier, -bound, bound)
        change = clipped - multiplier
        primal = _lengths(change) / (_lengths(low) + _TINY)
        dual = _lengths(target - low - multiplier) / (_lengths(multiplier) + _TINY)
        multiplier = clipped * step.adapt(primal, dual, tol, iteration)
        target = low + change + multiplier
        scores[left] = (target @ components.T) * (values / (values + step.size))
        low = scores[left] @ components
        going = ((primal > tol) | (dual > _DUAL_SLACK * tol))[:, 0]
        if not going.all():
            left, rows, observed, values, low, multiplier, target = (
                part[going] for part in (left, rows, observed, values, low, multiplier, target)
            )
            step.keep(going)
        if not len(left):
            break
    return scores * unit


class _Step:
    """One step size or a column of them. Each reversal delays the next change, which damps it."""

    def __init__(self, size: Array) -> None:
        self.size = size
        self.last, self.wait, self.due = np.zeros_like(size), np.ones_like(size), np.ones_like(size)

    def adapt(self, primal: Any, dual: Any, tol: float, iteration: int) -> Array:
        """Balance the residuals, and give the factor by which the step changed."""
        lower = (dual <= _DUAL_SLACK * tol) | (primal > _BALANCED[1] * dual)
        move = np.where(lower, -1.0, primal < _BALANCED[0] * dual) * (iteration >= self.due)
        self.wait = self.wait + (move * self.last < 0)
        self.last = np.where(move, move, self.last)
        self.due = np.where(move, iteration + self.wait, self.due)
        self.size = self.size * _STEP_FACTOR**move
        return _STEP_FACTOR**move

    def keep(self, rows: Array) -> None:
        """Drop the other rows' steps."""
        self.size, self.last = self.size[rows], self.last[rows]
        self.wait, self.due = self.wait[rows], self.due[rows]


def _typical_size(rows: Array) -> Array:
    """A column with the upper quartile of each row's non-zero sizes, which spikes do not move."""
    sizes = np.sort(np.nan_to_num(np.abs(rows), copy=False), axis=1)
    position = rows.shape[1] - 1 - np.count_nonzero(sizes, axis=1) // 4
    quartiles = sizes[np.arange(len(rows)), position, None]
    return np.where(quartiles > 0, quartiles, 1.0)


def _lengths(rows: Array) -> Array:
    return np.sqrt(np.vecdot(rows, rows))[:, None]


def _shrunk(matrix: Array, by: float, near: Array | None) -> tuple[Array, Array, Array, bool]:
    """Singular value thresholding of a tall matrix: scores, values, basis, and whether it is exact.

    The basis has spare rows, to be passed as ``near`` next time. One step of subspace iteration
    from them is enough, since the caller's own iteration supplies the rest.
    """
    exact = True
    if near is not None and len(near) <= _TRACKED_SHARE * matrix.shape[1]:
        left = np.linalg.qr(matrix @ near.T)[0]
        _, values, basis = np.linalg.svd(left.T @ matrix, full_matrices=False)
        exact = not values[-1] < by
    if exact:
        squares, basis = descending_eigh(matrix.T @ matrix)
        if by < _SQUARING_FLOOR * (values := np.sqrt(squares))[0]:
            _, values, basis = np.linalg.svd(np.linalg.qr(matrix, mode="r"))
    kept = values[values > by]
    width = min(len(kept) + _SPARE, matrix.shape[1])
    basis = completed(basis[:width], width)
    return matrix @ (basis[: len(kept)].T * (1 - by / kept)), kept - by, basis, exact


def learn_robustly(source: Source) -> Source:
    """The source with its recipe learnt from medians and MADs, not means and deviations."""
    source = learning.learn(source)
    recipe = source.recipe
    if not recipe.centers:
        return source
    tile_size = tiles.tile_size(source.shape[0], 8, least=8)
    center, spread = source.map_columns(
        lambda tile, _: np.array(median_and_mad(tile.astype(np.float64))), 2, float, tile_size
    )
    learnt = replace(recipe.columns, center=center, center_low=np.zeros_like(center))
    if recipe.scaling in ("standardize", "pareto"):
        scale = np.where(learnt.constant, 1.0, spread**recipe.scale_power)
        learnt = replace(learnt, scale=scale, inverse_scale=~learnt.constant / scale)
    return source.with_(recipe=replace(recipe, learnt=learnt))
