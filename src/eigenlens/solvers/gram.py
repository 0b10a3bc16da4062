"""Wide data: form the Gram matrix of the rows, then carry its eigenvectors over to the columns."""

import numpy as np

from eigenlens.core.linalg import random_rows
from eigenlens.core.threads import single_blas
from eigenlens.solvers.lanczos import block_krylov, block_width
from eigenlens.solvers.refine import refine_left
from eigenlens.solvers.symmetric import first_pairs, guarded, leading_pairs
from eigenlens.sources import learning, products
from eigenlens.sources.source import Source
from eigenlens.stats.spectrum import ROUNDINGS, Accuracy, Spectrum

# Components lose orthogonality as the largest variance over the smallest, in roundings. Beyond
# this loss, by the size of the data's floats, they are refined.
_ORTHOGONAL = {4: 2.4e-5, 8: 1.1e-11}
# A float32 Gram matrix is tried first when forming it takes at least this many operations, k is at
# most this fraction of the rows, and no column's deviation is beyond this factor from 1.
_DRAFT_WORK, _DRAFT_SHARE, _DRAFT_RANGE = 1e9, 1 / 8, 1e12


def solve_gram(source: Source, k: int | float, accuracy: Accuracy) -> Spectrum:
    """The leading ``k`` components, or enough for the variance share ``k``."""
    source = learning.learn(source)
    if isinstance(k, int) and (drafted := _from_draft(source, k, accuracy)):
        return drafted
    matrix = products.row_gram(source)
    # Centring leaves n rows with n − 1 directions; the last needs no solving.
    most = max(len(matrix) - source.recipe.centers, 1)
    leading = leading_pairs(matrix, min(k, most), accuracy, source.rounding)
    if leading is None:
        return solve_gram(source.in_float64(), k, accuracy)
    pairs, count, exact = leading
    wanted = max(int(k), count)
    values = pairs.values
    if (
        not exact
        or source.rounding * values[0] >= _ORTHOGONAL[source.precision.itemsize] * values[-1]
    ):
        bias = np.pad(pairs.errors[:count], (0, wanted - count))
        return refine_left(source, pairs.vectors, wanted, accuracy, "gram", bias)
    left = np.zeros((wanted, len(matrix)))
    left[:count] = pairs.vectors / np.sqrt(values)[:, None]
    components = products.transpose_times(source, left)
    if wanted > count:
        components[count:] = random_rows(wanted - count, source.shape[1], components[:count])
    error = accuracy.worst(pairs.errors, values)
    variances = np.pad(values, (0, wanted - count))
    return Spectrum(variances, components, "gram", error, source.recipe, source.dtype)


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
