"""The reference: an SVD in float64 of the data, or of its triangular factor when it is tall."""

import numpy as np

from eigenlens.core.spectrum import Accuracy, Spectrum, count_for_share
from eigenlens.solvers.refine import svd_error
from eigenlens.sources import learning, products
from eigenlens.sources.source import Source


def solve_svd(source: Source, k: int | float, accuracy: Accuracy) -> Spectrum:
    """The leading ``k`` components, or enough for the variance share ``k``."""
    source.dtype = np.dtype(np.float64)
    learning.learn(source)
    _, singular, components = np.linalg.svd(products.triangle(source), full_matrices=False)
    variances = singular**2
    if isinstance(k, float):
        k = count_for_share(variances, float(variances.sum()), k)
    error = svd_error(source, singular[:k], accuracy)
    return Spectrum(variances[:k], components[:k].copy(), "svd", error)
