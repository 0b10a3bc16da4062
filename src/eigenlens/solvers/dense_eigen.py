"""The quickest LAPACK route to the leading eigenpairs of a symmetric matrix."""

import numpy as np
from scipy.linalg import eigh_tridiagonal, get_lapack_funcs, lapack

from eigenlens.core.spectrum import count_for_share
from eigenlens.core.typing import Array
from eigenlens.solvers.lanczos import Eigenpairs

# Bisection beats finding everything for up to this share of the pairs, from this size on.
_SUBSET_SHARE, _SUBSET_SIZE = 0.2, 32
# From this size on, and between these shares, it pays to turn only the wanted vectors back.
_PARTIAL_SIZE, _PARTIAL_SHARES = 1000, (0.08, 0.7)
# LAPACK's blocked kernels want this much work space per row.
_WORK = 96


def dense_pairs(matrix: Array, k: int | float) -> Eigenpairs:
    """At least the ``k`` leading pairs, or enough for the share ``k`` of the trace."""
    size, single = len(matrix), matrix.itemsize == 4
    status = 1
    if size >= _PARTIAL_SIZE and (k < 1 or _PARTIAL_SHARES[0] < k / size < _PARTIAL_SHARES[1]):
        (values, vectors), status = _by_reduction(matrix, k), 0
    elif size >= _SUBSET_SIZE and 1 <= k <= _SUBSET_SHARE * size:
        values, vectors, found, _, status = (lapack.ssyevr if single else lapack.dsyevr)(
            matrix.T, range="I", il=size - k + 1, iu=size, lower=1, lwork=_WORK * size
        )
        values, status = values[:found], status or found != k  # Bisection can lose count in a tie.
    elif single or size < _SUBSET_SIZE:  # NumPy would widen it, or take longer to call.
        values, vectors, status = (lapack.ssyevd if single else lapack.dsyevd)(matrix.T, lower=1)
    if status:
        values, vectors = np.linalg.eigh(matrix)
    return Eigenpairs(values[::-1], vectors.T[::-1], np.zeros(len(values)))


def _by_reduction(matrix: Array, k: int | float) -> tuple[Array, Array]:
    """The steps of ``syevd``, but for its last, which is applied to the leading vectors alone."""
    reduce, turn_back = get_lapack_funcs(("sytrd", "ormqr"), (matrix,))
    work = _WORK * len(matrix)
    reflectors, diagonal, beside, factors, _ = reduce(matrix.T, lower=1, lwork=work)
    values, vectors = eigh_tridiagonal(diagonal, beside, check_finite=False)
    count = count_for_share(values[::-1], float(np.trace(matrix)), k) if k < 1 else int(k)
    vectors = vectors[:, -count:]
    vectors[1:] = turn_back("L", "N", reflectors[1:, :-1], factors, vectors[1:], work)[0]
    return values[-count:], vectors
