"""The slides and turns that keep one surface on another (Gelfand and others, 2003)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eigenlens.cloud.geometry import principal_axes, rigid, transform
from eigenlens.cloud.points import spelt
from eigenlens.core.typing import Array
from eigenlens.stats.spectrum import EPS, fix_signs

# A free motion is a turn when turning makes up this share of it.
_TURNING = 0.15


@dataclass(frozen=True, eq=False)
class Motion:
    """A way in which the source can move without leaving the target, in target coordinates.

    Attributes
    ----------
    kind : {"slide", "turn"}
    axis : (3,) array
        A unit vector: the direction of the slide, or the axis of the turn.
    point : (3,) array
        A point on the axis.
    """

    kind: str
    axis: Array
    point: Array

    def __str__(self) -> str:
        if self.kind == "slide":
            return f"slide along {spelt(self.axis, '.3f')}"
        return f"turn about the axis {spelt(self.axis, '.3f')} through {spelt(self.point)}"


def free_motions(
    points: Array, normals: Array, others: Array, weights: Array, least: float
) -> tuple[Motion, ...]:
    """The null space of the point-to-plane equations, given either scan's normal at each point.

    One scan's Jacobian times the other's leaves out their independent noise, which would
    otherwise pass for shape. A motion is free when the mean square that it adds to the heights is
    below the ``least`` share of that by which it moves the points; a cube's shift adds a third.
    """
    if not normals.any() and principal_axes(points).rank > 1:  # Lone points, and no wire.
        return ()
    weights = weights / weights.sum()
    arms = points - (centre := weights @ points)
    scatter = (arms.T * weights) @ arms
    # Measure each turn by how far it moves the points, so that a long object is not penalised.
    inertias, axes = np.linalg.eigh(np.trace(scatter) * np.eye(3) - scatter)
    turns = axes / np.sqrt(np.maximum(inertias, EPS * (1 + inertias[2])))
    others = others * np.copysign(1.0, np.vecdot(normals, others))[:, None]
    one, other = (np.hstack([np.cross(arms, x) @ turns, x]) for x in (normals, others))
    product = (one.T * weights) @ other
    stiffness, vectors = np.linalg.eigh((product + product.T) / 2)
    free = vectors[:, stiffness < least]
    # Mix the free motions so that as many as possible do not turn at all.
    _, turning, mixes = np.linalg.svd(free[:3])
    motions = []
    for number, motion in enumerate(mixes @ free.T):
        kind, axis, point = "slide", motion[3:], centre
        if number < len(turning) and turning[number] > _TURNING:
            kind, axis = "turn", turns @ motion[:3]
            point = centre + np.cross(axis, motion[3:]) / (axis @ axis)
        fix_signs((axis := axis / np.linalg.norm(axis))[None])
        motions.append(Motion(kind, axis, point))
    return tuple(motions)


def held_back(pose: Array, start: Array, motions: Sequence[Motion]) -> Array:
    """``pose`` without what it has gained since ``start`` along the free ``motions``."""
    from scipy.spatial.transform import Rotation

    for motion in motions:
        change, turn, end = pose @ np.linalg.inv(start), np.eye(3), motion.point
        if motion.kind == "turn":
            angle = Rotation.from_matrix(change[:3, :3]).as_rotvec() @ motion.axis
            turn = Rotation.from_rotvec(-angle * motion.axis).as_matrix()
        else:
            end = end - (transform(change, end[None])[0] - end) @ motion.axis * motion.axis
        pose = rigid(turn, motion.point, end) @ pose
    return pose
