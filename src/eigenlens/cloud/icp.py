"""Iterative closest points, for many starting poses at once."""

from dataclasses import dataclass

import numpy as np
import scipy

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
_CONVERGED = 1e-3
_BLOCK = 2**12


@dataclass(frozen=True, eq=False)
class Surface:
    """The target: its points in a tree, their normals (zero where there is none), and the
    distance within which a point counts as lying on it."""

    tree: "scipy.spatial.KDTree"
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
        changes = _steps(moved, rows, weights, surface)
        poses[active] = changes @ poses[active]
        motion = np.abs(transform(changes, moved) - moved).max(axis=(1, 2))
        active = active[(motion > _CONVERGED * surface.tolerance) | (slack > 0)]
        if not len(active):
            break
    return poses


def transform(poses: Array, points: Array) -> Array:
    """Apply one 4 x 4 pose, or a stack of them, to points in rows."""
    return points @ poses[..., :3, :3].mT + poses[..., None, :3, 3]


def plane_jacobian(arms: Array, normals: Array) -> Array:
    """How each point's height over its plane changes with a small turn and shift."""
    return np.concatenate([np.cross(arms, normals), normals], axis=-1)


def _steps(moved: Array, rows: Array, weights: Array, surface: Surface) -> Array:
    """A Gauss-Newton step for each pose: a 4 x 4 matrix that turns about its pairs' centre."""
    from scipy.spatial.transform import Rotation

    gaps, normals = moved - surface.tree.data[rows], surface.normals[rows]
    heights = np.vecdot(gaps, normals)
    half = _HALF_WEIGHT * _medians(np.abs(heights), weights > 0)
    weights = weights / (1 + (heights / np.maximum(half, _CONVERGED * surface.tolerance)) ** 2)
    total = weights.sum(axis=1)[:, None, None]
    weights = weights[:, None] / np.where(total > 0, total, 1)  # A pose with no pairs stays put.
    centres = weights @ moved
    arms = moved - centres
    jacobian = plane_jacobian(arms, normals)
    weighted, levers = jacobian.mT * weights, arms.mT * weights
    hessian, gradient = weighted @ jacobian, weighted @ heights[..., None]
    scatter, twist = levers @ arms, levers @ gaps
    hessian[:, :3, :3] += _SLIDING * (np.linalg.trace(scatter)[:, None, None] * np.eye(3) - scatter)
    hessian[:, 3:, 3:] += _SLIDING * np.eye(3)
    gradient[:, :3, 0] += _SLIDING * (twist - twist.mT)[:, [1, 2, 0], [2, 0, 1]]
    gradient[:, 3:] += _SLIDING * (weights @ gaps).mT
    motions = -np.linalg.pinv(hessian, hermitian=True) @ gradient
    changes = np.tile(np.eye(4), (len(moved), 1, 1))
    changes[:, :3, :3] = turns = Rotation.from_rotvec(motions[:, :3, 0]).as_matrix()
    changes[:, :3, 3:] = centres.mT + motions[:, 3:] - turns @ centres.mT
    return changes


def _medians(values: Array, counted: Array) -> Array:
    """A column with the median of each row's counted values; infinity where there are none."""
    ordered, sizes = np.sort(np.where(counted, values, np.inf)), counted.sum(axis=1, keepdims=True)
    middles = np.take_along_axis(ordered, np.hstack([(sizes - 1) // 2, sizes // 2]), axis=1)
    return middles.mean(axis=1, keepdims=True)
