"""Whether a cloud of scores lies along a bent curve or sheet."""

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.sources.sampling import random_positions

_POINTS, _FEWEST_POINTS, _CENTRES = 1000, 80, 48
# Small neighbourhoods see a tight roll; large ones see a curve through its noise.
_SMALL_NEIGHBOURHOOD, _LARGE_SHARE = 12, 0.1
# Neighbourhoods are thin below this share of what they are once the axes are shuffled apart.
_THIN = 0.25
# They bend if no one direction takes more than this share of their normals.
_ONE_DIRECTION = 0.8


def bend(scores: Array, random: np.random.Generator) -> float | None:
    """How thin the cloud is locally, if it is thin and turns; otherwise None.

    Shuffling each axis by itself keeps the spreads, tails and gaps along it, and removes only
    the dependence between axes. Parallel sheets, as from a yes-or-no column, do not turn.
    """
    points = np.unique(scores[random_positions(len(scores), _POINTS, random)], axis=0)
    if len(points) < _FEWEST_POINTS:
        return None
    points = random.permutation(points / np.abs(points).max())
    sizes = (_SMALL_NEIGHBOURHOOD, max(_SMALL_NEIGHBOURHOOD, int(_LARGE_SHARE * len(points))))
    shuffled = _neighbourhoods(random.permuted(points, axis=0), sizes)
    for (thin, normals), (usual, _) in zip(_neighbourhoods(points, sizes), shuffled, strict=True):
        agreement = np.linalg.eigvalsh(normals.T @ normals / len(normals))[-1]
        if thin < _THIN * usual and agreement < _ONE_DIRECTION:
            return thin / usual
    return None


def _neighbourhoods(points: Array, sizes: tuple[int, int]) -> list[tuple[float, Array]]:
    """For each size, the median ratio of least to most local variance, and the local normals."""
    distances = np.vecdot(points, points) - 2 * points[:_CENTRES] @ points.T
    nearest = np.argsort(distances, axis=1)
    shapes = []
    for size in sizes:
        near = points[nearest[:, :size]]
        near -= near.mean(axis=1, keepdims=True)
        values, vectors = np.linalg.eigh(near.mT @ near)
        ratios = values[:, 0] / np.maximum(values[:, -1], np.finfo(float).tiny)
        shapes.append((float(np.median(ratios)), vectors[:, :, 0]))
    return shapes
