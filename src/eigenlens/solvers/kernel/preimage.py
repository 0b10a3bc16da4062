"""The way back from kernel scores to rows: kernel ridge regression with an intercept."""

import numpy as np
import scipy.linalg

from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array
from eigenlens.solvers.kernel.kernels import Kernel, finite
from eigenlens.sources import tiles

# Without any ridge the system is singular; this share of its diagonal keeps it solvable.
_LEAST_RIDGE = 1e-10


def fit_preimage(
    kernel: Kernel, scores: Array, positions: Array, targets: Array, mean: Array, ridge: float
) -> tuple[Array, Array, Array]:
    """Anchors, weights and an intercept: ``kernel(z, anchors) @ weights + intercept`` is a row.

    ``targets`` are the rows at ``positions``. The intercept makes the pre-images of all the
    ``scores`` average to ``mean``. A linear kernel has an exact way back, and takes no ridge.
    """
    anchors = scores[positions]
    if kernel.name == "linear":
        return np.eye(scores.shape[1]), np.linalg.lstsq(anchors, targets - mean)[0], mean
    to_anchors = kernel.against(anchors)
    system = finite(to_anchors(anchors))
    system[np.diag_indices(len(system))] += max(ridge, _LEAST_RIDGE * np.abs(system).max())
    weights = scipy.linalg.lu_solve(scipy.linalg.lu_factor(system, True), targets - mean)
    sums = ordered_map(
        lambda stripe: sum(to_anchors(scores[rows]).sum(axis=0) for rows in stripe),
        tiles.stripes(len(scores), tiles.PRODUCT_TILE),
    )
    return anchors, weights, mean - sum(sums) @ weights / len(scores)
