"""Iterative closest points, for many starting poses at once."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array

# Distance along the surface counts this much beside distance across it. It is too little to drag
# a pose, and enough to settle what the normals leave free, as on a plane or a wire.
_SLIDING = 0.003
# Pairs are kept up to this multiple of their median distance, and that limit falls by at least
# this factor each step, so that it ends at the tolerance however small the overlap.
_MEDIANS, _TIGHTENING = 3.0, 0.85
# Pairs this many median residuals off their plane get half weight (Cauchy's function).
_HALF_WEIGHT = 3.5
# While pairs are far apart, a neighbour up to twice as far as the nearest will do.
_ROUGH = 1.0
# A pose has settled when a step moves the points by less than this share of the tolerance.
_SETTLED = 1e-3
_BLOCK = 2**12


@dataclass(frozen=True, eq=False)
class Surface:
    """The target: its points in a tree, their normals (zero where there is none), and the
    distance within which a point counts as lying on it."""

    tree: KDTree
    normals: Array
    tolerance: float

    def nearest(self, points: Array, limit: float, slack: float = 0.0) -> tuple[Array, Array]:
        """Each point's distance and nearest row. Beyond ``limit`` they are infinity and any row."""
        flat = points.reshape(-1, 3)

        def query(start: int) -> tuple[Array, Array]:
            return self.tree.query(flat[start : start + _BLOCK], 1, slack, 2, limit)

        parts = zip(*ordered_map(query, range(0, len(flat), _BLOCK)), strict=True)
        distances, rows = (np.concatenate(part).reshape(points.shape[:-1]) for part in parts)
        return distances, np.minimum(rows, self.tree.n - 1)

    def heights(self, points: Array, rows: Array) -> Array:
        """Each point's signed distance from the tangent plane at its row."""
        return np.vecdot(points - self.tree.data[rows], self.normals[rows])


def refine(poses: Array, points: Array, surface: Surface, steps: int, limit: float) -> Array:
    """Improve 4 x 4 poses of ``points``, pairing none that are more than ``limit`` apart."""
    poses, limits = poses.copy(), np.full(len(poses), limit)
    active = np.arange(len(poses))
    for _ in range(steps):
        moved = transform(poses[active], points)
        widest = limits[active].max()
        slack = _ROUGH if widest > _MEDIANS * surface.tolerance else 0.0
        distances, rows = surface.nearest(moved, widest, slack)
        wanted = np.minimum(_MEDIANS * np.median(distances, axis=1), _TIGHTENING * limits[active])
        limits[active] = np.maximum(wanted, surface.tolerance)
        weights = (1 - np.minimum(distances / limits[active, None], 1) ** 2) ** 2
        changes = np.array([_step(*x, surface) for x in zip(moved, rows, weights, strict=True)])
        poses[active] = changes @ poses[active]
        motion = np.abs(transform(changes, moved) - moved).max(axis=(1, 2))
        active = active[(motion > _SETTLED * surface.tolerance) | (slack > 0)]
        if not len(active):
            break
    return poses


def transform(poses: Array, points: Array) -> Array:
    """Apply one 4 x 4 pose, or a stack of them, to points in rows."""
    return points @ poses[..., :3, :3].mT + poses[..., None, :3, 3]


def plane_jacobian(arms: Array, normals: Array) -> Array:
    """How each point's height over its plane changes with a small turn and shift."""
    return np.hstack([np.cross(arms, normals), normals])


def _step(moved: Array, rows: Array, weights: Array, surface: Surface) -> Array:
    """One Gauss-Newton step, as a 4 x 4 matrix that turns about the paired points' centre."""
    change, paired = np.eye(4), weights > 0
    if not paired.any():
        return change
    moved, rows, weights = moved[paired], rows[paired], weights[paired]
    gaps, heights = moved - surface.tree.data[rows], surface.heights(moved, rows)
    half = max(_HALF_WEIGHT * np.median(np.abs(heights)), _SETTLED * surface.tolerance)
    weights = weights / (1 + (heights / half) ** 2)
    centre = weights @ moved / weights.sum()
    arms = moved - centre
    jacobian = plane_jacobian(arms, surface.normals[rows])
    hessian, gradient = (jacobian.T * weights) @ jacobian, (weights * heights) @ jacobian
    scatter, twist = (arms.T * weights) @ arms, (arms.T * weights) @ gaps
    hessian[:3, :3] += _SLIDING * (np.trace(scatter) * np.eye(3) - scatter)
    hessian[3:, 3:] += _SLIDING * weights.sum() * np.eye(3)
    gradient += _SLIDING * np.append((twist - twist.T)[[1, 2, 0], [2, 0, 1]], weights @ gaps)
    motion = -np.linalg.lstsq(hessian, gradient)[0]
    change[:3, :3] = Rotation.from_rotvec(motion[:3]).as_matrix()
    change[:3, 3] = centre + motion[3:] - change[:3, :3] @ centre
    return change
