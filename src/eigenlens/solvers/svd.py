"""The reference: an SVD in float64 of the data, or of its triangular factor when it is tall."""

import numpy as np

from eigenlens.solvers.refine import svd_error
from eigenlens.sources import learning, products
from eigenlens.sources.source import Source
from eigenlens.stats.spectrum import Accuracy, Spectrum, count_for_share


def solve_svd(source: Source, k: int | float, accuracy: Accuracy) -> Spectrum:
    """The leading ``k`` components, or enough for the variance share ``k``."""
    source = learning.learn(source.in_float64())
    _, singular, components = np.linalg.svd(products.triangle(source), full_matrices=False)
    variances = singular**2
    if isinstance(k, float):
        k = count_for_share(variances, float(variances.sum()), k)
    error = svd_error(source, singular[:k], accuracy)
    return Spectrum(variances[:k], components[:k].copy(), "svd", error, source.recipe, source.dtype)
