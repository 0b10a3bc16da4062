"""Tall data: form the covariance in one pass and take its eigenvectors."""

from dataclasses import replace

import numpy as np

from eigenlens.solvers.refine import refine_right
from eigenlens.solvers.symmetric import leading_pairs
from eigenlens.sources import learning
from eigenlens.sources.source import Source
from eigenlens.stats.spectrum import Accuracy, Spectrum


def solve_covariance(source: Source, k: int | float, accuracy: Accuracy) -> Spectrum:
    """The leading ``k`` components, or enough for the variance share ``k``."""
    source, matrix = learning.covariance(source)
    width = len(matrix)
    # Columns without variance give exact zeros, which would pass for lost precision.
    varying = matrix.diagonal() > 0
    size = int(np.count_nonzero(varying))
    if size == 0:
        count = k if isinstance(k, int) else 1
        return Spectrum(
            np.zeros(count), np.eye(count, width), "covariance", 0.0, source.recipe, source.dtype
        )
    if size < width:
        matrix = matrix[np.ix_(varying, varying)]
    leading = leading_pairs(matrix, min(k, size), accuracy, source.rounding)
    if leading is None:
        return solve_covariance(source.in_float64(), k, accuracy)
    pairs, count, exact = leading
    vectors = pairs.vectors
    if size < width:
        vectors = np.zeros((len(vectors), width))
        vectors[:, varying] = pairs.vectors
    if exact:
        error = accuracy.worst(pairs.errors, pairs.values)
        spectrum = Spectrum(pairs.values, vectors, "covariance", error, source.recipe, source.dtype)
    else:
        spectrum = refine_right(
            source, vectors, count, accuracy, "covariance", pairs.errors[:count]
        )
    if k <= count:
        return spectrum
    idle = np.zeros((int(k) - count, width))
    idle[np.arange(len(idle)), np.flatnonzero(~varying)[: len(idle)]] = 1
    variances = np.pad(spectrum.variances, (0, len(idle)))
    return replace(spectrum, variances=variances, components=np.vstack([spectrum.components, idle]))
