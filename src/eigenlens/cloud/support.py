"""The plane that a scene's objects stand on, its outline, and the walls around it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy

from eigenlens.cloud.geometry import sample_rows
from eigenlens.cloud.plane import Plane
from eigenlens.cloud.points import UP, Cloud
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array

# A plane faces a direction from this cosine (25°).
_FACING = 0.9
# In the plane's thresholds: what is no taller may be its own noise.
LOWEST_TOP = 4.0
# Points that give the plane's outline, and points that choose its side.
_SAMPLE, _SIDE_SAMPLE = 4096, 20_000
# A plane that faces +z, or a table, is preferred to the largest if it has this share of that one's
# points. A table has that share of the cloud on it.
_FLOOR_SHARE, _LOADED = 0.25, 0.005
# A table is at least this high for its mean side. The tops of a heap of boxes are lower. What has
# things on it is a roof only if it is lower than even a wide table.
_TABLE_HEIGHT, _LOADED_ROOF = 0.4, 0.25
# A wall is at least this share of the support's width long. The sides that the support's points
# lie on, as ±1, have at least this mean.
WALL_LENGTH, _ONE_SIDED = 0.8, 0.8
# At most this share of a cloud lies above a ceiling.
_ABOVE_CEILING = 0.02


def find_support(
    cloud: Cloud, search: Iterator[Plane], up: Array | None
) -> tuple[Plane, list[Plane]]:
    """The plane that things are on, with its normal towards them; and the others that were met."""
    met: list[Plane] = []
    direction = np.array(UP) if up is None else up / np.linalg.norm(up)
    sample, best, least = cloud.points[sample_rows(len(cloud), _SAMPLE)], None, 0.0
    for plane in (_towards_things(x, cloud, direction) for x in search):
        met.append(plane)
        if (size := np.count_nonzero(plane.inliers)) < least:
            break
        faces = plane.normal @ direction > _FACING
        if best and best.normal @ direction > _FACING:
            if faces and _is_roof(best, plane, cloud):
                best, least = plane, _FLOOR_SHARE * size
        elif faces or (up is None and best is None):  # In a camera's frame, z is not up.
            best, least = plane, _FLOOR_SHARE * size
        elif best and _is_table(plane, best, cloud):
            best = met[-1] = _along(plane, best.normal)
        if best is plane:  # Planes are slow to find: is there enough left for a rival?
            heights = plane.distances(sample) / (plane.threshold or 1.0)
            if len(cloud) * np.mean(heights < -LOWEST_TOP if faces else abs(heights) > 1) < least:
                break
    if best:
        return best, [plane for plane in met if plane is not best]
    raise InputError(
        f"the scene has no plane{'' if up is None else ' that faces up'} for objects to stand on; "
        "look at its planes, or give a threshold if the ground is uneven"
    )


def _towards_things(plane: Plane, cloud: Cloud, up: Array) -> Plane:
    seen = _over(cloud, plane) if cloud.viewpoint is None else cloud.viewpoint[None]
    side = np.sign(plane.distances(seen)).sum() / max(len(seen), 1)
    # A terrace has things on both sides, and a ceiling on one.
    terrace = abs(plane.normal @ up) > _FACING and abs(side) < _ONE_SIDED
    return _along(plane, up if terrace or not side else side * plane.normal)


def _along(plane: Plane, direction: Array) -> Plane:
    return replace(plane, normal=0.0 - plane.normal) if plane.normal @ direction < 0 else plane


def encloses(plane: Plane, support: Plane, cloud: Cloud) -> bool:
    """Whether a plane is a wall or a ceiling: large, and with the support all on one side."""
    level = abs(plane.normal @ support.normal) > _FACING
    if np.sqrt(12 * plane.eigenvalues[int(level)]) < WALL_LENGTH * width(support):
        return False
    side = np.sign(plane.distances(_sample(cloud, support))).mean()
    if level:  # The tops of boxes can be as wide, but are seen from above or have things over them.
        sample = cloud.points[sample_rows(len(cloud), _SAMPLE)]
        seen = sample if cloud.viewpoint is None else cloud.viewpoint[None]
        beyond = side * plane.distances(seen) < -LOWEST_TOP * (plane.threshold or 0.0)
        return bool(beyond.mean() < _ABOVE_CEILING)
    return bool(abs(side) > _ONE_SIDED)


def width(plane: Plane) -> float:
    """The shorter side of a rectangle with the inliers' variances."""
    return float(np.sqrt(12 * plane.eigenvalues[1]))


def _sample(cloud: Cloud, plane: Plane) -> Array:
    rows = np.flatnonzero(plane.inliers)
    return cloud.points[rows[sample_rows(len(rows), _SAMPLE)]]


def _is_table(plane: Plane, floor: Plane, cloud: Cloud) -> bool:
    """Whether a plane is level, well above the floor, and has things on it."""
    level = abs(plane.normal @ floor.normal) > _FACING
    high = level and _relative_height(plane, floor) > _TABLE_HEIGHT
    return bool(high) and _is_loaded(_along(plane, floor.normal), cloud)


def _is_roof(plane: Plane, ground: Plane, cloud: Cloud) -> bool:
    """Whether a plane lies over the ground, and is too low for its size to be a table."""
    highest = _LOADED_ROOF if _is_loaded(plane, cloud) else _TABLE_HEIGHT
    over = within(plane.point[None], ground, outline_of(cloud, ground))[0]
    return bool(over and 0 < _relative_height(plane, ground) < highest)


def _relative_height(plane: Plane, floor: Plane) -> float:
    """In units of the plane's mean side."""
    side = np.sqrt(12 * np.prod(plane.eigenvalues[:2]) ** 0.5)
    return float(floor.distances([plane.point])[0] / side)


def _is_loaded(plane: Plane, cloud: Cloud) -> bool:
    load = np.count_nonzero(plane.distances(_over(cloud, plane)) > 0)
    return bool(load > _LOADED * min(len(cloud), _SIDE_SAMPLE))


def _over(cloud: Cloud, plane: Plane) -> Array:
    """A sample of the points within the plane's outline, and clear of it on either side."""
    sample = cloud.points[sample_rows(len(cloud), _SIDE_SAMPLE)]
    sample = sample[np.abs(plane.distances(sample)) > LOWEST_TOP * (plane.threshold or 0.0)]
    return sample[within(sample, plane, outline_of(cloud, plane))]


def outline_of(cloud: Cloud, plane: Plane) -> Array:
    """The convex hull of the inliers along the plane's axes, as rows (a, b, c): au + bv + c ≤ 0."""
    flat = (_sample(cloud, plane) - plane.point) @ plane.axes.T
    return scipy.spatial.ConvexHull(flat, qhull_options="QJ").equations


def within(points: Array, plane: Plane, outline: Array, margin: float = 0.0) -> Array:
    """Which points lie over or under the outline."""
    u, v = plane.axes @ (points - plane.point).T
    inside = np.ones(len(points), bool)
    for a, b, c in outline:
        inside &= a * u + b * v <= margin - c
    return inside
