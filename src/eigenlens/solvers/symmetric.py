"""Eigenpairs of a formed Gram or covariance matrix, and how far squaring lets them be trusted."""

import numpy as np
from scipy.linalg import eigh_tridiagonal, lapack

from eigenlens.core.linalg import orthonormal_rows
from eigenlens.core.typing import Array
from eigenlens.solvers.choose import dense_eigen_cost, formed_iteration
from eigenlens.solvers.lanczos import Eigenpairs, block_krylov
from eigenlens.stats.spectrum import EPS, SINGLE, Accuracy, count_for_share

# An eigenvalue of a matrix that was summed at precision eps errs by about eps times the largest
# one, plus this many eps of the diagonal entries that its vector draws on. The second term is
# for columns with few distinct values, whose roundings do not cancel.
DIAGONAL_ROUNDINGS = 32
# LAPACK's own error, in roundings of the largest eigenvalue.
_EIGEN_ROUNDINGS = 4
# Below this size a float32 eigensolver saves too little to pay for its extra steps.
_SMALLEST_SINGLE_SIZE = 256
# Refining only a few pairs can succeed when the last is the first number times its rounding noise.
# It takes at least the second number of guard vectors, and keeps the bias from the rest the third
# number of times below the tolerance.
_GUARDABLE, _LEAST_GUARD, _BIAS_MARGIN = 1e3, 8, 10
# From this size on, inverse iteration is the quickest way to up to this share of the vectors.
_FEW_SIZE, _FEW_SHARE = 32, 0.2
# From this size on, and up to this share, it pays to turn only the wanted vectors back.
_PARTIAL_SIZE, _PARTIAL_SHARE = 200, 0.7
# LAPACK's blocked kernels want this much work space per row.
_WORK = 96
# ssyevd's work space of 2n² + 6n + 1 floats overflows LAPACK's 32-bit count beyond this size.
_LARGEST_SINGLE = 32_766


def leading_pairs(
    matrix: Array, k: int | float, accuracy: Accuracy, rounding: float
) -> tuple[Eigenpairs, int, bool] | None:
    """Eigenpairs of a matrix whose entries were summed at precision ``rounding``.

    Returns the pairs, how many of them were asked for (``k`` may be a share), and whether they
    keep the promise. If not, the pairs include every direction that rounding could have mixed
    with those asked for, ready to be refined against the data. None if a float32 matrix would
    need most of its directions refined: forming it again in float64 is cheaper.
    """
    if isinstance(k, float):
        pairs = dense_pairs(matrix, k)
        k = count_for_share(pairs.values, float(np.trace(matrix)), k)
    else:
        pairs = first_pairs(matrix, k, accuracy, rounding)
    values, vectors = pairs.values[:k], pairs.vectors[:k]
    noise = _noise(matrix, values[0], vectors, rounding)
    errors = pairs.errors[:k] + noise
    allowed = np.maximum(accuracy.tolerance * values, accuracy.negligible * values[0])
    if not np.count_nonzero(errors > allowed):
        return Eigenpairs(values, vectors, errors), k, True
    size = len(matrix)
    if len(pairs.values) < size and 4 * k < size and values[-1] > _GUARDABLE * noise[-1]:
        more = first_pairs(matrix, k + max(_LEAST_GUARD, k // 2), accuracy, rounding)
        if enough := guarded(matrix, more, k, accuracy, rounding):
            return enough, k, False
    if rounding > EPS:
        return None
    if len(pairs.values) < size:
        pairs = dense_pairs(matrix, size)
    return guarded(matrix, pairs, k, accuracy, rounding) or pairs, k, False


def guarded(
    matrix: Array, pairs: Eigenpairs, k: int, accuracy: Accuracy, rounding: float
) -> Eigenpairs | None:
    """The pairs that refining needs, or None if those given are too few.

    Each error is the bias that refining will leave. A direction left out at distance d below
    the k-th value biases it by noise² / d.
    """
    noise = float(_noise(matrix, pairs.values[0], pairs.vectors[:k], rounding).max())
    last = pairs.values[k - 1]
    if last <= noise:
        return None
    distance = noise + _BIAS_MARGIN * noise**2 / (accuracy.tolerance * last)
    count = int(np.count_nonzero(pairs.values >= last - distance))
    if distance >= last or count == len(pairs.values):
        return None
    errors = pairs.errors[:count] + noise**2 / (last - pairs.values[count])
    return Eigenpairs(pairs.values[:count], pairs.vectors[:count], errors)


def _noise(matrix: Array, largest: float, vectors: Array, rounding: float) -> Array:
    own = (vectors * vectors) @ matrix.diagonal()
    return (rounding + _EIGEN_ROUNDINGS * EPS) * largest + (DIAGONAL_ROUNDINGS * rounding) * own


def first_pairs(matrix: Array, k: int, accuracy: Accuracy, rounding: float) -> Eigenpairs:
    """At least ``k`` leading pairs of the matrix as it stands, by the cheapest route."""
    size = len(matrix)
    single = rounding > EPS and size >= _SMALLEST_SINGLE_SIZE
    dense = dense_eigen_cost(size, k, single)
    lanczos = formed_iteration(size, k, accuracy.tolerance >= SINGLE.tolerance)
    if lanczos.cost < dense and not accuracy.exhaustive:
        # Half the tolerance is left for the rounding in the matrix itself.
        tolerance, budget = accuracy.tolerance / 2, lanczos.budget(2 * dense)
        pairs = block_krylov(
            lambda rows: (matrix @ rows.T).T, size, k, tolerance, width=lanczos.width, budget=budget
        )
        if pairs is not None:
            return pairs
    if not single:
        return dense_pairs(matrix, k)
    # A Rayleigh-Ritz step in float64 squares the error of the float32 vectors.
    rough = dense_pairs(matrix.astype(np.float32), k).vectors[:k]
    basis = orthonormal_rows(rough.astype(np.float64))
    ritz = dense_pairs(basis @ matrix @ basis.T, k)
    return Eigenpairs(ritz.values, ritz.vectors @ basis, ritz.errors)


def dense_pairs(matrix: Array, k: int | float) -> Eigenpairs:
    """At least the ``k`` leading pairs, or enough for the share ``k`` of the trace."""
    size, single = len(matrix), matrix.itemsize == 4
    few = size >= _FEW_SIZE and 1 <= k <= _FEW_SHARE * size
    status = 1
    if few or (size >= _PARTIAL_SIZE and k < _PARTIAL_SHARE * size):
        (values, vectors), status = _by_reduction(matrix, k, few), 0
    elif (single and size <= _LARGEST_SINGLE) or size < _FEW_SIZE:
        # NumPy would widen it, or be slower.
        values, vectors, status = (lapack.ssyevd if single else lapack.dsyevd)(matrix.T, lower=1)
    if status:
        values, vectors = np.linalg.eigh(matrix)
    return Eigenpairs(values[::-1], vectors.T[::-1], np.zeros(len(values)))


def _by_reduction(matrix: Array, k: int | float, few: bool) -> tuple[Array, Array]:
    """Reduce to tridiagonal form, solve there, and turn only the leading vectors back."""
    names = "sytrd", "ormqr", "sterf", "stein"
    reduce, back_transform, all_values, iterate = lapack.get_lapack_funcs(names, (matrix,))
    size, count, failed = len(matrix), int(k), True
    reflectors, diagonal, off_diagonal, factors, _ = reduce(matrix.T, lower=1, lwork=_WORK * size)
    if few:
        values, unsettled = all_values(diagonal, off_diagonal)
        one_block = np.ones(size, np.intc), np.full(size, size, np.intc)
        vectors, failed = iterate(diagonal, off_diagonal, values[-count:], *one_block)
        failed = failed or unsettled
    if failed:
        values, vectors = eigh_tridiagonal(diagonal, off_diagonal, check_finite=False)
        count = count or count_for_share(values[::-1], float(np.trace(matrix)), k)
        vectors = vectors[:, -count:]
    below = reflectors[1:, :-1]
    vectors[1:] = back_transform("L", "N", below, factors, vectors[1:], _WORK * size)[0]
    return values[-count:], vectors
