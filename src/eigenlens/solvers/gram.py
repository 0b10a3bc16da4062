"""Wide data: form the Gram matrix of the rows, then carry its eigenvectors over to the columns."""

import numpy as np

from eigenlens.core.orthogonal import random_rows
from eigenlens.core.spectrum import Accuracy, Spectrum
from eigenlens.solvers.refine import refine_left
from eigenlens.solvers.symmetric import leading_pairs
from eigenlens.sources import learning, products
from eigenlens.sources.source import Source

# Components are orthogonal to within the relative error of the smallest variance. They are
# refined unless that is below this many roundings.
_ORTHOGONAL_ROUNDINGS = {"float32": 2e2, "float64": 5e4}


def solve_gram(source: Source, k: int | float, accuracy: Accuracy) -> Spectrum:
    """The leading ``k`` components, or enough for the variance share ``k``."""
    learning.learn(source)
    matrix = products.row_gram(source)
    rounding = source.rounding
    # Centring leaves n rows with n − 1 directions; the last needs no solving.
    most = len(matrix) - source.recipe.centers
    pairs, count, exact = leading_pairs(matrix, min(k, max(most, 1)), accuracy, rounding)
    wanted = max(int(k), count)
    values = pairs.values
    if not exact or values[0] >= _ORTHOGONAL_ROUNDINGS[source.dtype.name] * values[-1]:
        bias = 0.0 if exact else pairs.errors[0]
        found = refine_left(source, pairs.vectors, wanted, accuracy, "gram", bias)
        error = max(found.error, accuracy.worst(pairs.errors, values) if exact else 0.0)
        return Spectrum(found.variances, found.components, found.solver, error)
    left = np.zeros((wanted, len(matrix)))
    left[:count] = pairs.vectors / np.sqrt(values)[:, None]
    components = products.transpose_times(source, left)
    if wanted > count:
        components[count:] = random_rows(wanted - count, source.shape[1], components[:count])
    error = accuracy.worst(pairs.errors, values)
    return Spectrum(np.pad(values, (0, wanted - count)), components, "gram", error)
