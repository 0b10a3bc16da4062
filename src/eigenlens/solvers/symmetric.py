"""Eigenpairs of a formed Gram or covariance matrix, and how far squaring lets them be trusted."""

import numpy as np
import scipy.linalg

from eigenlens.core.spectrum import EPS, Accuracy, count_for_share
from eigenlens.core.typing import Array
from eigenlens.solvers.costs import dense_eigen_cost, formed_step_cost, krylov_steps
from eigenlens.solvers.lanczos import Eigenpairs, block_krylov

# An eigenvalue of a matrix that was summed at precision eps errs by about eps times the largest
# one, plus this many eps of the diagonal entries that its vector draws on. The second term is
# for columns with few distinct values, whose roundings do not cancel.
DIAGONAL_ROUNDINGS = 32
# LAPACK's own error, in roundings of the largest eigenvalue.
_EIGEN_ROUNDINGS = 4
# LAPACK finds a subset faster than everything when it is below this share of the size.
_SUBSET_SHARE = 0.2
_SMALLEST_SUBSET_SIZE = 32
# Below this size a float32 eigensolver saves too little to pay for its extra steps.
_SMALLEST_SINGLE_SIZE = 256


def leading_pairs(
    matrix: Array, k: int | float, accuracy: Accuracy, rounding: float
) -> tuple[Eigenpairs, int, bool]:
    """Eigenpairs of a matrix whose entries were summed at precision ``rounding``.

    Returns the pairs, how many of them were asked for (``k`` may be a share), and whether they
    keep the promise. If not, the pairs include every direction that rounding could have mixed
    with those asked for, ready to be refined against the data.
    """
    if isinstance(k, float):
        values, vectors = _dense(matrix, len(matrix))
        k = count_for_share(values, float(np.trace(matrix)), k)
        pairs = Eigenpairs(values, vectors, np.zeros(len(values)))
    else:
        pairs = _first(matrix, k, accuracy, rounding)
    values, vectors = pairs.values[:k], pairs.vectors[:k]
    noise = _noise(matrix, values[0], vectors, rounding)
    errors = pairs.errors[:k] + noise
    if (errors <= accuracy.tolerance * values).all():
        return Eigenpairs(values, vectors, errors), k, True
    if len(pairs.values) < len(matrix) or rounding > EPS:
        pairs = Eigenpairs(*_dense(matrix, len(matrix)), pairs.errors)
    # A direction left out at distance d below the k-th value biases it by noise² / d.
    last, worst = pairs.values[k - 1], float(noise.max())
    distance = worst + 10 * worst**2 / (accuracy.tolerance * last) if last > worst else np.inf
    count = len(matrix) if distance >= last else int(np.sum(pairs.values >= last - distance))
    bias = 0.0 if count == len(matrix) else worst**2 / (last - pairs.values[count])
    return Eigenpairs(pairs.values[:count], pairs.vectors[:count], np.full(count, bias)), k, False


def _noise(matrix: Array, largest: float, vectors: Array, rounding: float) -> Array:
    own = (vectors * vectors) @ matrix.diagonal()
    return np.asarray(
        (rounding + _EIGEN_ROUNDINGS * EPS) * largest + (DIAGONAL_ROUNDINGS * rounding) * own
    )


def _first(matrix: Array, k: int, accuracy: Accuracy, rounding: float) -> Eigenpairs:
    size = len(matrix)
    single = rounding > EPS and size >= _SMALLEST_SINGLE_SIZE
    budget = dense_eigen_cost(size, k, single) / formed_step_cost(size, k)
    if budget > krylov_steps(accuracy) and not accuracy.exhaustive:
        # Half the tolerance is left for the rounding in the matrix itself.
        found = block_krylov(
            lambda rows: rows @ matrix, size, k, accuracy.tolerance / 2, budget=budget
        )
        if found is not None:
            return found
    if not single:
        values, vectors = _dense(matrix, k)
        return Eigenpairs(values, vectors, np.zeros(len(values)))
    # Rayleigh quotients in float64 square the error of the float32 vectors.
    vectors = _dense(matrix.astype(np.float32), k)[1][:k].astype(np.float64)
    values = np.vecdot(vectors @ matrix, vectors) / np.vecdot(vectors, vectors)
    order = np.argsort(-values, kind="stable")
    return Eigenpairs(values[order], vectors[order], np.zeros(k))


def _dense(matrix: Array, k: int) -> tuple[Array, Array]:
    """At least the ``k`` leading values and vectors, by LAPACK."""
    size = len(matrix)
    if size >= _SMALLEST_SUBSET_SIZE and k <= _SUBSET_SHARE * size:
        solve = scipy.linalg.get_lapack_funcs("syevr", (matrix,))
        values, vectors, found, _, status = solve(
            matrix.T, range="I", il=size - k + 1, iu=size, lower=1, lwork=96 * size
        )
        if status == 0 and found == k:  # Bisection can lose count inside an exact tie.
            return values[:k][::-1], vectors.T[::-1]
    if matrix.dtype == np.float32:  # NumPy would widen it.
        values, vectors = scipy.linalg.eigh(matrix.T, driver="evd", check_finite=False)
    else:
        values, vectors = np.linalg.eigh(matrix)
    return values[::-1], vectors.T[::-1]
