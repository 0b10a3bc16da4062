"""The quickest LAPACK route to the leading eigenpairs of a symmetric matrix."""

import numpy as np
from scipy.linalg import eigh_tridiagonal, lapack

from eigenlens.core.typing import Array
from eigenlens.solvers.lanczos import Eigenpairs
from eigenlens.stats.spectrum import count_for_share

# From this size on, inverse iteration is the quickest way to up to this share of the vectors.
_FEW_SIZE, _FEW_SHARE = 32, 0.12
# From this size on, and up to this share, it pays to turn only the wanted vectors back.
_PARTIAL_SIZE, _PARTIAL_SHARE = 1000, 0.7
# LAPACK's blocked kernels want this much work space per row.
_WORK = 96
_ROUTINES = {
    4: (lapack.ssytrd, lapack.sormqr, lapack.ssterf, lapack.sstein),
    8: (lapack.dsytrd, lapack.dormqr, lapack.dsterf, lapack.dstein),
}

# ssyevd's work space of 2n² + 6n + 1 floats overflows LAPACK's 32-bit count beyond this size.
_LARGEST_SINGLE = 32_766


def dense_pairs(matrix: Array, k: int | float) -> Eigenpairs:
    """At least the ``k`` leading pairs, or enough for the share ``k`` of the trace."""
    size, single = len(matrix), matrix.itemsize == 4
    few = size >= _FEW_SIZE and 1 <= k <= _FEW_SHARE * size
    status = 1
    if few or (size >= _PARTIAL_SIZE and k < _PARTIAL_SHARE * size):
        (values, vectors), status = _by_reduction(matrix, k, few), 0
    elif (
        single and size <= _LARGEST_SINGLE
    ) or size < _FEW_SIZE:  # NumPy would widen it, or be slower.
        values, vectors, status = (lapack.ssyevd if single else lapack.dsyevd)(matrix.T, lower=1)
    if status:
        values, vectors = np.linalg.eigh(matrix)
    return Eigenpairs(values[::-1], vectors.T[::-1], np.zeros(len(values)))


def _by_reduction(matrix: Array, k: int | float, few: bool) -> tuple[Array, Array]:
    """Reduce to tridiagonal form, solve there, and turn only the leading vectors back."""
    reduce, back_transform, all_values, iterate = _ROUTINES[matrix.itemsize]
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
    vectors[1:] = back_transform("L", "N", reflectors[1:, :-1], factors, vectors[1:], _WORK * size)[
        0
    ]
    return values[-count:], vectors
