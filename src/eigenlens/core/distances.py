"""How far rows lie from a subspace."""

import numpy as np

from eigenlens.core.typing import Array

# |x|² − |scores|² loses digits as the residual shrinks. Below these shares of |x|² it would
# miss the promised accuracy, so such rows are projected out in full.
_CANCELS = {4: 1e-2, 8: 1e-5}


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
    return np.asarray(residual)
