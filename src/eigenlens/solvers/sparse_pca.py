"""Sparse components: minimise ½‖X − UᵀV‖² + alpha·‖V‖₁ over V, with rows of U of length ≤ 1.

This is scikit-learn's problem. A count of non-zeros per row of V can replace the penalty. Each
row of U and of V has a closed-form update given the others; sweeps of these, with extrapolation,
need two thin products apiece and no lasso solver.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg

from eigenlens.core.linalg import safe_divide
from eigenlens.core.progress import track
from eigenlens.core.typing import Array
from eigenlens.solvers.decompose import decompose
from eigenlens.sources import products
from eigenlens.sources.source import Source

#: U and V.
Pair = tuple[Array, Array]

# A triangular factor stands in for the data up to this many columns.
_MOST_REDUCED = 2000
# Extrapolation grows by the first factor while it helps and shrinks by the second when it fails.
_MOMENTUM_GROWTH, _MOMENTUM_CUT, _MOST_MOMENTUM = 1.1, 0.6, 0.98
# Objectives that differ by less than this share of the data's energy are equal.
_ROUNDING = 1e-10


class SparseConfig(NamedTuple):
    """The penalty or the counts of non-zeros, and when to stop."""

    alpha: float
    counts: Array | None
    tol: float
    max_iter: int


class SparseFit(NamedTuple):
    """V, the objective after each sweep, and whether it stopped falling."""

    components: Array
    objectives: list[float]
    converged: bool


@dataclass(frozen=True, eq=False)
class DataOperator:
    """A matrix A with the covariance's AᵀA, seen through its products with rows of vectors.

    The preprocessed data is ``unit`` times A, up to a rotation of its rows.
    """

    times: Callable[[Array], Array]
    transpose_times: Callable[[Array], Array]
    squares: Array
    unit: float

    @classmethod
    def of(cls, source: Source, reduce: bool = True) -> "DataOperator":
        """From a learnt source. Tall data is reduced to a square, unless ``reduce`` is false."""
        rows, columns = source.shape
        unit = source.unit * float(np.sqrt(rows - 1))
        squares = source.recipe.columns.variances / source.unit**2
        if reduce and rows > 2 * columns and columns <= _MOST_REDUCED:
            matrix = products.triangle(source)
        elif source.stored_per_row is None:
            matrix = source.preprocessed()
            matrix /= unit
        else:
            times, back = partial(products.times, source), partial(products.transpose_times, source)
            return cls(times, back, squares, unit)
        return cls(lambda vectors: vectors @ matrix.T, lambda left: left @ matrix, squares, unit)


def starts(source: Source, operator: DataOperator, k: int) -> list[Pair]:
    """U and V of the PCA, and the same rotated so that each component loads on its own column.

    The problem has local minima. PCA mixes sparse components of like variance, and the rotation
    (from a pivoted QR, as in spectral clustering) undoes that.
    """
    spectrum = decompose(source, min(k, *source.shape))
    directions = spectrum.components[: max(spectrum.rank, 1)]
    left = unit_rows(operator.times(directions))
    pivots = scipy.linalg.qr(directions, mode="r", pivoting=True)[1][: len(directions)]
    rotation = scipy.linalg.polar(directions[:, pivots].T)[0]
    lefts = [left, rotation @ left] if len(left) > 1 else [left]
    lefts = [np.pad(rows, ((0, k - len(rows)), (0, 0))) for rows in lefts]
    return [(rows, operator.transpose_times(rows)) for rows in lefts]


def best_fit(operator: DataOperator, pairs: list[Pair], config: SparseConfig) -> SparseFit:
    """The lowest objective from these starts; ties go to the first. Units are those of A."""
    if not config.max_iter:
        return SparseFit(pairs[0][1], [], False)
    fits = [_descend(operator, *pair, config) for pair in pairs]
    lowest = min(fit.objectives[-1] for fit in fits) + _ROUNDING * operator.squares.sum()
    return next(fit for fit in fits if fit.objectives[-1] <= lowest)


def _descend(operator: DataOperator, left: Array, right: Array, config: SparseConfig) -> SparseFit:
    (alpha, counts, tol, max_iter), energy = config, float(operator.squares.sum())

    def sweep(left: Array, right: Array) -> tuple[Array, Array, float]:
        right = right.copy()
        images, gram = operator.transpose_times(left), left @ left.T
        for j, row in enumerate(right):
            row[:] = 0
            if gram[j, j] == 0:
                continue
            free = images[j] - gram[j] @ right
            if counts is None:
                row[:] = (free - np.minimum(np.maximum(free, -alpha), alpha)) / gram[j, j]
            else:
                largest = np.argpartition(-np.abs(free), counts[j] - 1)[: counts[j]]
                row[largest] = free[largest] / gram[j, j]
        fit = energy - np.vdot(2 * images - gram @ right, right)
        return left, right, float(max(fit, 0) / 2 + alpha * np.abs(right).sum())

    left, right, objective = sweep(left, right)
    objectives, before, momentum = [objective], (left, right), 0.5
    for _ in track(range(max_iter - 1), "Finding sparse components"):
        ahead = left + momentum * (left - before[0]), right + momentum * (right - before[1])
        trial = sweep(_updated_left(operator, *ahead), ahead[1])
        momentum = min(momentum * _MOMENTUM_GROWTH, _MOST_MOMENTUM)
        enough = tol * objective + np.finfo(float).eps * energy
        if objective - trial[2] <= enough:
            # Only a plain sweep is sure not to rise, so only it can show convergence.
            momentum *= _MOMENTUM_CUT
            plain = _updated_left(operator, left, right)
            trial = sweep(_reinit_dead(operator, plain, right, alpha), right)
        before, gain = (left, right), objective - trial[2]
        left, right, objective = trial
        objectives.append(objective)
        if gain <= enough:
            return SparseFit(right, objectives, True)
    return SparseFit(right, objectives, False)


def _updated_left(operator: DataOperator, left: Array, right: Array) -> Array:
    left, images, gram = left.copy(), operator.times(right), right @ right.T
    for j, row in enumerate(left):
        if gram[j, j] > 0:
            row[:] = 0
            free = images[j] - gram[j] @ left
            row[:] = free / max(np.sqrt(free @ free), gram[j, j])
    return left


def _reinit_dead(operator: DataOperator, left: Array, right: Array, alpha: float) -> Array:
    """Point each component that the penalty has emptied at a column still badly explained."""
    empty = np.flatnonzero(~right.any(axis=1))
    if not len(empty):
        return left
    explained = (2 * operator.transpose_times(left) - left @ left.T @ right) * right
    remaining = operator.squares - explained.sum(axis=0)
    worst = np.argsort(-remaining, kind="stable")[: len(empty)]
    worst = worst[remaining[worst] > alpha**2 + _ROUNDING * operator.squares.sum()]
    if len(worst):
        columns = (np.arange(right.shape[1]) == worst[:, None]).astype(float)
        left[empty[: len(worst)]] = unit_rows(operator.times(columns) - right[:, worst].T @ left)
    return left


def unit_rows(rows: Array) -> Array:
    return safe_divide(rows, np.linalg.norm(rows, axis=1, keepdims=True))
