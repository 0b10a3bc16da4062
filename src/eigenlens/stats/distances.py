"""The distances of rows within a subspace (Hotelling's T²) and from it (SPE)."""

import numpy as np

from eigenlens.core.typing import Array

# |x|² − |scores|² loses digits as the residual shrinks. Below these shares of |x|² it would
# miss the promised accuracy, so such rows are projected out in full.
_CANCELS = {4: 1e-2, 8: 1e-5}

#: The order of the statistics wherever they are stacked.
T2, SPE, DISTANCE = range(3)


def hotelling_t2(scores: Array, variances: Array) -> Array:
    return np.square(scores / np.sqrt(variances)) @ np.ones(len(variances))


def statistic_weights(kept: Array, variances: Array) -> Array:
    """The matrix that takes squared scores, then the SPE of them all, to T², SPE and distance.

    T² covers the leading components, whose variances are ``kept``. The Mahalanobis distance uses
    ``variances``: one for each component, then that of any direction outside them.
    """
    weights = np.zeros((3, len(variances)))
    weights[T2, : len(kept)] = 1 / kept
    weights[SPE, len(kept) :] = 1
    weights[DISTANCE] = 1 / variances
    return weights


def squared_residuals(block: Array, components: Array, scores: Array | None = None) -> Array:
    """Each preprocessed row's squared distance from the span of ``components`` (SPE)."""
    if scores is None:
        scores = block @ components.T
    energy = np.vecdot(block, block)
    residual = energy - np.vecdot(scores, scores)
    close = residual < _CANCELS[block.itemsize] * energy
    if close.any():
        rows = slice(None) if close.mean() > 0.5 else close
        outside = scores[rows] @ components
        outside -= block[rows]
        residual[rows] = np.vecdot(outside, outside)
    return residual
