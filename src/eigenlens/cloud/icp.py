"""Iterative closest points, for many starting poses at once."""

from dataclasses import dataclass

import numpy as np

from eigenlens.cloud.kernels.closest import closest, linearize
from eigenlens.cloud.surface import Surface
from eigenlens.core.typing import Array

#: In voxels: points farther apart than this are not on the same patch of surface.
REACH = 1.5

# A first, wider reach falls by this factor each step.
_TIGHTENING = 0.75
# Pairs this many mean heights off their plane get half weight (Cauchy's function).
_HALF_WEIGHT = 2.5
# Levenberg's damping, as a share of the weight: a motion that nothing resists is not made.
_DAMPING = 1e-4
# A pose has settled when a step moves the points by less than this share of their mean height.
_CONVERGED = 0.1
# In voxels: a mean height below this is rounding.
_EXACT = 1e-9


@dataclass(frozen=True, eq=False)
class Pairs:
    """For each pose and moving point: its closest fixed row (or −1), and the squared distance.

    ``terms`` is ``(poses, 8, points)``, as ``linearize`` fills it.
    """

    rows: Array
    squares: Array
    terms: Array

    @property
    def heights(self) -> Array:
        """The distance between the two surfaces, along their normal."""
        return np.abs(self.terms[:, 6])

    @property
    def cosines(self) -> Array:
        """The unsigned cosine between the normals; zero where there is no pair."""
        return self.terms[:, 7]


def pair(
    poses: Array, moving: Surface, fixed: Surface, limit: float, beyond: float = -1.0
) -> Pairs:
    """Pair each moving point, in each pose, with the closest fixed one within ``limit``."""
    squares, rows = closest(fixed.tree, moving.tree.records, poses, limit, beyond)
    terms = np.zeros((len(poses), 8, len(moving)))
    surfaces = moving.tree.records, moving.normals, fixed.tree.records, fixed.normals
    linearize(*surfaces, poses, rows, terms)
    return Pairs(rows, squares, terms)


def refine(poses: Array, moving: Surface, fixed: Surface, steps: int, reach: float) -> Array:
    """Improve 4 x 4 poses by Gauss-Newton steps, at first pairing points ``reach`` voxels apart."""
    from scipy.spatial.transform import Rotation

    poses, active = poses.copy(), np.arange(len(poses))
    scales = np.full(len(poses), reach * fixed.voxel / _HALF_WEIGHT / 2)
    for _ in range(steps):
        limit = reach * fixed.voxel
        pairs = pair(poses[active], moving, fixed, limit)
        heights = pairs.heights
        weights = ((1 - pairs.squares / limit**2) * pairs.cosines**2) ** 2
        weights /= 1 + (heights / (_HALF_WEIGHT * scales[active, None])) ** 2
        totals = np.maximum(weights.sum(axis=1), np.finfo(float).eps)  # With no pairs, stay put.
        sums = (pairs.terms[:, :6] * weights[:, None]) @ pairs.terms[:, :7].mT
        sums /= totals[:, None, None]
        motions = -np.linalg.solve(sums[..., :6] + _DAMPING * np.eye(6), sums[..., 6:])[..., 0]
        turns = Rotation.from_rotvec(motions[:, :3]).as_matrix()
        poses[active, :3, :3] = turns @ poses[active, :3, :3]
        poses[active, :3, 3] += motions[:, 3:]
        scales[active] = np.maximum(np.vecdot(weights, heights) / totals, _EXACT * fixed.voxel)
        if reach <= REACH:
            active = active[np.linalg.norm(motions, axis=1) > _CONVERGED * scales[active]]
        reach = max(reach * _TIGHTENING, min(reach, REACH))
        if not len(active):
            break
    return poses
