"""Principal component pursuit: minimise ‖L‖* + weight·‖S‖₁ subject to L + S = X.

The method is ADMM with step ``t`` and scaled multiplier ``W``::

    W' = clip(X − L + W, ±weight·t)      (zero in missing cells)
    L' = shrink(L + 2W' − W, t)

S never enters a product, so the size of a spike costs no digits. The step follows the ratio of
the two residuals. Shrinking it at a fixed rate would make L + S = X early, short of the optimum.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenlens.core.progress import track
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array
from eigenlens.solvers.robust.svt import Thresholded, threshold_singular_values
from eigenlens.sources import tiles

# The optimality residual may be this many times ``tol``: the objective errs by about its square.
_DUAL_SLACK = 3e4
# The step changes by this factor when the ratio of the residuals leaves these bounds.
_STEP_FACTOR = 1.5
_BALANCED = (0.02, 0.1)
# Residuals are relative to L's variation between rows, but at least to this share of L itself.
_LEVEL_SHARE = 1e-7
_TINY = 1e-150


@dataclass(frozen=True, eq=False)
class Pursuit:
    """``L = scores @ components``, with singular values ``values``; S is zero where ``clean``."""

    scores: Array
    components: Array
    values: Array
    clean: Array
    iterations: int
    converged: bool


def principal_component_pursuit(data: Array, weight: float, tol: float, max_iter: int) -> Pursuit:
    """Split ``data``, in which NaN marks a missing cell."""
    if data.shape[0] < data.shape[1]:
        transposed = principal_component_pursuit(data.T, weight, tol, max_iter)
        scores, components = (
            transposed.components.T * transposed.values,
            (transposed.scores / transposed.values).T,
        )
        return Pursuit(
            scores,
            components,
            transposed.values,
            transposed.clean.T,
            transposed.iterations,
            transposed.converged,
        )
    unit = float(_typical_size(data.reshape(1, -1))[0, 0])
    state = _State(np.divide(data, unit, order="C"), weight)
    low = Thresholded(np.empty((len(data), 0)), np.empty(0), np.empty((0, data.shape[1])), True)
    step, converged, iterations = _Step(np.array(1 / weight)), False, 0
    for iterations in track(range(max_iter + 1), "Separating the sparse part"):
        primal, dual = state.clip(low, float(step.size))
        centred = np.linalg.norm(low.scores - low.scores.mean(axis=0))
        primal /= centred + _LEVEL_SHARE * np.linalg.norm(low.values) + _TINY
        met = iterations > 0 and primal <= tol and dual <= _DUAL_SLACK * tol
        converged = met and low.exact
        if converged or iterations == max_iter:
            break
        state.rescale(float(step.adapt(primal, dual, tol, iterations)))
        near = None if met or not iterations else low.basis
        low = threshold_singular_values(state.target, float(step.size), near)
    clean = np.abs(state.multiplier) < weight * float(step.size)
    return Pursuit(
        low.scores * unit, low.components, low.values * unit, clean, iterations, converged
    )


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
    return np.asarray(scores * unit)


class _State:
    """The three full-size arrays, worked through in tiles that stay in cache. L is not stored."""

    def __init__(self, data: Array, weight: float) -> None:
        missing = np.isnan(data)
        data[missing] = 0
        self.data, self.weight = data, weight
        self.missing = missing if missing.any() else None
        self.multiplier, self.target = np.zeros(data.shape), np.zeros(data.shape)
        tile_size = tiles.tile_size(data.shape[1], 4 * data.itemsize, 64)
        self.stripes = [stripe for stripe in tiles.stripes(len(data), tile_size) if stripe]

    def clip(self, low: Thresholded, step: float) -> tuple[float, float]:
        """Update W. Give ‖X − L − S‖, and how far W/t was from a subgradient of ‖L‖*."""

        def update(rows: slice) -> Array:
            multiplier, target = self.multiplier[rows], self.target[rows]
            fitted = low.scores[rows] @ low.components
            target -= fitted
            target -= multiplier
            sums = [np.vdot(target, target), np.vdot(multiplier, multiplier)]
            clipped = self.data[rows] - fitted
            clipped += multiplier
            np.clip(clipped, -self.weight * step, self.weight * step, out=clipped)
            if self.missing is not None:
                clipped[self.missing[rows]] = 0
            np.subtract(clipped, multiplier, out=target)
            sums.append(np.vdot(target, target))
            target += fitted
            multiplier[:] = clipped
            return np.array(sums)

        parts = ordered_map(lambda stripe: sum(map(update, stripe)), self.stripes)
        gap, size, change = np.sqrt(np.array(parts).sum(axis=0))
        return float(change), float(gap / (size + _TINY))

    def rescale(self, factor: float) -> None:
        """Follow a change of the step, and finish the matrix to be shrunk."""
        if factor != 1:
            self.multiplier *= factor
        self.target += self.multiplier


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
        return np.asarray(_STEP_FACTOR**move)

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
    return np.asarray(np.sqrt(np.vecdot(rows, rows))[:, None])
