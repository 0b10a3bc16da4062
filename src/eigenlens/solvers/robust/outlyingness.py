"""How far each row sticks out from the bulk, by projection (Stahel and Donoho).

A row's outlyingness is its largest robust z-score over many directions. Unlike a determinant,
this is not drawn to a tight cluster of outliers, and it needs no more rows than columns.
"""

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.solvers.decompose import decompose
from eigenlens.sources.open import open_source
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.spectrum import EPS

# Directions through two rows, in the given and in the whitened space. With a fifth of the rows
# in a cluster, a third of them point at it.
_PAIRS = 96
# Whitening needs about this many rows per dimension, and is kept to this many dimensions.
_ROWS_PER_AXIS, _MOST_AXES = 10, 40
# The search for skewed directions converges quadratically once a cluster attracts it.
_SKEW_STEPS = 8
# Rows are winsorised at this many times the bulk's radius, so that an extreme one masks no other.
_FARTHEST = 20


def outlyingness(rows: Array, k: int, share: float) -> Array:
    """One number per row. ``rows`` are centred on their medians, and ``share`` of them are clean.

    ``k`` is the number of components that outliers must not be allowed to capture.
    """
    rows = _winsorized(rows, share)
    count = len(rows)
    if not rows.any():
        return np.zeros(count)
    white, residuals = _whitened(rows, k)
    random = np.random.default_rng(0)
    first, second = random.integers(count, size=(2, _PAIRS))
    along = [(space[first] - space[second]) @ space.T for space in (rows, white)]
    z_scores = np.abs(_z_scores(np.vstack([*along, white.T, _skewed(white)]), share))
    # In many dimensions every row sticks out along a direction that it helped to define.
    own = np.arange(2 * _PAIRS)
    z_scores[own, np.tile(first, 2)] = z_scores[own, np.tile(second, 2)] = 0
    # A lone outlier in many dimensions shows in no direction but its own; its distance does.
    radii = np.cbrt([np.vecdot(rows, rows), residuals])
    return np.asarray(np.vstack([z_scores, _z_scores(radii, share)]).max(axis=0))


def _winsorized(rows: Array, share: float) -> Array:
    """The rows in units of the bulk's radius, none of them too far out."""
    sizes = np.abs(rows).max(axis=1)
    bulk = np.quantile(sizes, share, method="lower") or sizes.max() or 1.0
    return np.asarray(rows / np.maximum(bulk, sizes / _FARTHEST)[:, None])


def _whitened(rows: Array, k: int) -> tuple[Array, Array]:
    """Unit-variance scores on the leading axes, and the squared distances from those axes."""
    axes = min(*rows.shape, max(k + 2, min(len(rows) // _ROWS_PER_AXIS, _MOST_AXES)))
    spectrum = decompose(open_source(rows, Recipe()), axes)
    spectrum = spectrum.head(spectrum.rank)
    rows = rows - rows.mean(axis=0)
    scores = rows @ spectrum.components.T
    energy = np.vecdot(rows, rows)
    residuals = np.maximum(energy - np.vecdot(scores, scores), np.sqrt(EPS) * energy.mean())
    return scores / np.sqrt(spectrum.variances), residuals


def _skewed(white: Array) -> Array:
    """Projections on which the third moment peaks: a cluster on one side makes such a peak."""
    scores = white.T
    for _ in range(_SKEW_STEPS):
        directions = np.square(scores) @ white
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) + EPS
        scores = directions @ white.T
    return scores


def _z_scores(projections: Array, share: float) -> Array:
    """Robust z-scores of each projection, from the shortest interval that holds ``share`` of it."""
    ordered = np.sort(projections, axis=1)
    count = projections.shape[1]
    inside = max(2, int(np.ceil(share * count)))
    widths = ordered[:, inside - 1 :] - ordered[:, : count - inside + 1]
    each, start = np.arange(len(projections)), widths.argmin(axis=1)
    floor = np.sqrt(EPS) * (ordered[:, -1] - ordered[:, 0]) + EPS
    middle = ordered[each, start + inside // 2]
    return np.asarray(
        (projections - middle[:, None]) / np.maximum(widths[each, start], floor)[:, None]
    )
