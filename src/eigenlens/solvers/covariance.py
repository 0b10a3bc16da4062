"""Tall data: form the covariance in one pass and take its eigenvectors."""

import numpy as np

from eigenlens.core.spectrum import Accuracy, Spectrum
from eigenlens.solvers.refine import refine_right
from eigenlens.solvers.symmetric import leading_pairs
from eigenlens.sources import learning
from eigenlens.sources.source import Source


def solve_covariance(source: Source, k: int | float, accuracy: Accuracy) -> Spectrum:
    """The leading ``k`` components, or enough for the variance share ``k``."""
    matrix = learning.covariance(source)
    width = len(matrix)
    # Columns without variance give exact zeros, which would pass for lost precision.
    varying = matrix.diagonal() > 0
    size = int(np.count_nonzero(varying))
    if size == 0:
        count = k if isinstance(k, int) else 1
        return Spectrum(np.zeros(count), np.eye(count, width), "covariance", 0.0)
    if size < width:
        matrix = matrix[np.ix_(varying, varying)]
    leading = leading_pairs(matrix, min(k, size), accuracy, source.rounding)
    if leading is None:
        source.dtype = np.dtype(np.float64)
        return solve_covariance(source, k, accuracy)
    pairs, count, exact = leading
    vectors = pairs.vectors
    if size < width:
        vectors = np.zeros((len(vectors), width))
        vectors[:, varying] = pairs.vectors
    if exact:
        error = accuracy.worst(pairs.errors, pairs.values)
        found = Spectrum(pairs.values, vectors, "covariance", error)
    else:
        found = refine_right(source, vectors, count, accuracy, "covariance", pairs.errors[:count])
    if k <= count:
        return found
    idle = np.zeros((int(k) - count, width))
    idle[np.arange(len(idle)), np.flatnonzero(~varying)[: len(idle)]] = 1
    variances = np.pad(found.variances, (0, len(idle)))
    return Spectrum(variances, np.vstack([found.components, idle]), found.solver, found.error)
