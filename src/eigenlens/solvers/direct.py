"""The direct solvers. Each gives the leading ``k`` components, or enough for the share ``k``.

Tall data has its covariance formed in one pass. Wide data has the Gram matrix of its rows formed,
whose eigenvectors are then carried over to the columns. The reference is an SVD in float64.
"""

from dataclasses import replace

import numpy as np

from eigenlens.core.linalg import random_rows
from eigenlens.core.threads import single_blas
from eigenlens.solvers.lanczos import block_krylov, block_width
from eigenlens.solvers.refine import refine_left, refine_right, solved, svd_error
from eigenlens.solvers.symmetric import first_pairs, guarded, leading_pairs
from eigenlens.sources import learning, products
from eigenlens.sources.source import Source
from eigenlens.stats.column_steps import widened
from eigenlens.stats.spectrum import ROUNDINGS, Accuracy, Spectrum, count_for_share

# Components lose orthogonality as the largest variance over the smallest, in roundings. Beyond
# this loss, by the size of the data's floats, they are refined.
_ORTHOGONAL = {4: 2.4e-5, 8: 1.1e-11}
# A float32 Gram matrix is tried first when forming it takes at least this many operations, k is at
# most this fraction of the rows, and no column's deviation is beyond this factor from 1.
_DRAFT_WORK, _DRAFT_SHARE, _DRAFT_RANGE = 1e9, 1 / 8, 1e12


def solve_covariance(source: Source, k: int | float, accuracy: Accuracy) -> Spectrum:
    source, matrix = learning.covariance(source)
    # Columns without variance give exact zeros, which would pass for lost precision.
    width, varying = len(matrix), np.flatnonzero(matrix.diagonal() > 0)
    if not len(varying):
        count = max(int(k), 1)
        return solved(source, np.zeros(count), np.eye(count, width), "covariance", 0.0)
    if len(varying) < width:
        matrix = matrix[np.ix_(varying, varying)]
    leading = leading_pairs(matrix, min(k, len(varying)), accuracy, source.rounding)
    if leading is None:
        return solve_covariance(source.in_float64(), k, accuracy)
    (values, vectors, errors), count, exact = leading
    vectors = widened(vectors, varying, width) if len(varying) < width else vectors
    if exact:
        spectrum = solved(source, values, vectors, "covariance", accuracy.worst(errors, values))
    else:
        spectrum = refine_right(source, vectors, count, accuracy, "covariance", errors[:count])
    if k <= count:
        return spectrum
    idle = np.setdiff1d(np.arange(width), varying)[: int(k) - count, None] == np.arange(width)
    variances = np.pad(spectrum.variances, (0, len(idle)))
    return replace(spectrum, variances=variances, components=np.vstack([spectrum.components, idle]))


def solve_gram(source: Source, k: int | float, accuracy: Accuracy) -> Spectrum:
    source = learning.learn(source)
    if isinstance(k, int) and (drafted := _from_draft(source, k, accuracy)):
        return drafted
    matrix = products.row_gram(source)
    # Centring leaves n rows with n − 1 directions; the last needs no solving.
    most = max(len(matrix) - source.recipe.centers, 1)
    leading = leading_pairs(matrix, min(k, most), accuracy, source.rounding)
    if leading is None:
        return solve_gram(source.in_float64(), k, accuracy)
    (values, vectors, errors), count, exact = leading
    spare = max(int(k) - count, 0)
    orthogonal = source.rounding * values[0] < _ORTHOGONAL[source.precision.itemsize] * values[-1]
    if not (exact and orthogonal):
        bias = np.pad(errors[:count], (0, spare))
        return refine_left(source, vectors, count + spare, accuracy, "gram", bias)
    left = np.zeros((count + spare, len(matrix)))
    left[:count] = vectors / np.sqrt(values)[:, None]
    components = products.transpose_times(source, left)
    if spare:
        components[count:] = random_rows(spare, source.width, components[:count])
    error = accuracy.worst(errors, values)
    return solved(source, np.pad(values, (0, spare)), components, "gram", error)


def _from_draft(source: Source, k: int, accuracy: Accuracy) -> Spectrum | None:
    """For float64 data, a float32 Gram matrix at twice the speed.

    The pass that carries its vectors over to the columns is needed anyway, and squares their
    error. None if that would not be enough.
    """
    rows, columns = source.shape
    spread = source.recipe.columns.spread
    if (
        source.dtype != np.float64
        or accuracy.exhaustive
        or source.access.double
        or products.keeps_sparse(source)
        or rows * rows * columns < _DRAFT_WORK
        or k > _DRAFT_SHARE * rows
        or products.looks_whole(source)
        or not 1 / _DRAFT_RANGE < spread[spread > 0].min(initial=1) <= spread.max() < _DRAFT_RANGE
    ):
        return None
    matrix = products.row_gram(source.with_(dtype=np.dtype(np.float32)))
    drafted = first_pairs(matrix, min(block_width(k), rows), accuracy, ROUNDINGS[4])
    if pairs := guarded(matrix, drafted, k, accuracy, ROUNDINGS[4]):
        return refine_left(source, pairs.vectors, k, accuracy, "gram", pairs.errors[:k])
    # The bound on that error is cautious under a steep spectrum; the residuals show the truth.
    with single_blas():
        operator, tolerance = products.squared(source, on_rows=True), accuracy.tolerance / 2
        pairs = block_krylov(operator, rows, k, tolerance, budget=2, start=drafted.vectors)
    if pairs is None or (pairs.errors > accuracy.tolerance * pairs.values).any():
        return None
    return refine_left(source, pairs.vectors, k, accuracy, "gram", pairs.errors)


def solve_svd(source: Source, k: int | float, accuracy: Accuracy) -> Spectrum:
    source = learning.learn(source.in_float64())
    _, singular, components = np.linalg.svd(products.triangle(source), full_matrices=False)
    variances = singular**2
    if isinstance(k, float):
        k = count_for_share(variances, float(variances.sum()), k)
    error = svd_error(source, singular[:k], accuracy)
    return solved(source, variances[:k], components[:k].copy(), "svd", error)
