"""The search for the axes of the smallest box.

Given one axis, rotating calipers find the other two exactly. That axis is tried along the convex
hull's largest faces and over the whole sphere. The smallest box may touch the hull only along
edges (a tetrahedron's does), so the best tries are then improved by ever smaller turns.
"""

import numpy as np
import scipy

from eigenlens.cloud.axes import Axes
from eigenlens.core.typing import Array

# First axes tried along faces and over the sphere, and how many of the results are improved.
_FACES, _DIRECTIONS, _IMPROVED = 150, 100, 8
# A face within this cosine (half a degree) of a larger one leads to the same box.
_PARALLEL = np.cos(np.radians(0.5))
# A hull with more corners is searched through its extreme ones in this many directions.
_MOST_CORNERS = 1000
# Turns tried in each round, and their first and last size in radians.
_TURNS, _FIRST_TURN, _LAST_TURN = 48, 0.2, 1e-7
_MOST_ROUNDS = 120
_OCTANTS = np.array([[1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1]], float)


def tightest_axes(local: Array, principal: Axes) -> Array:
    """Orthonormal rows along which the centred points fill the least volume, or area if flat."""
    if principal.rank < 2:
        return principal.vectors
    if principal.rank == 2:
        return _calipers(local, principal.vectors)
    # Whitening keeps the hull's corners, and spares Qhull a nearly flat input.
    whitened = local @ (principal.vectors.T / np.sqrt(principal.variances))
    hull = scipy.spatial.ConvexHull(whitened)
    corners = local[hull.vertices]
    few = corners if len(corners) <= _MOST_CORNERS else corners[_extreme(whitened[hull.vertices])]
    firsts = [_face_normals(local[hull.simplices]), principal.vectors, np.eye(3)]
    frames = np.array(
        [_calipers(few, x) for x in _frames(np.vstack([*firsts, _sphere(_DIRECTIONS)]))]
    )
    best = frames[np.argsort(_volumes(few, frames), kind="stable")[:_IMPROVED]]
    finalists = [best[0], *(_improve(few, frame) for frame in best)]
    frame = min(finalists, key=lambda frame: _volumes(corners, frame[None])[0])
    for _ in range(3):  # Each axis in turn stays fixed, now against the whole hull.
        frame = _calipers(corners, np.roll(frame, 1, axis=0))
    return frame


def _calipers(points: Array, frame: Array) -> Array:
    """Turn the first two rows of ``frame`` onto the smallest rectangle seen along the third."""
    flat = _outer(frame[:2] @ points.T).T
    centred = flat - flat.mean(axis=0)
    ring = scipy.spatial.ConvexHull(np.linalg.qr(centred)[0]).vertices
    polygon = flat[ring]
    edges = np.roll(polygon, -1, axis=0) - polygon
    if np.sum(edges[:, 1] * (2 * centred[ring, 0] + edges[:, 0])) < 0:  # Whitening mirrored it.
        polygon = polygon[::-1]
        edges = np.roll(polygon, -1, axis=0) - polygon
    angles = np.arctan2(edges[:, 1], edges[:, 0])
    order = np.argsort(angles)
    # The support point in a direction is the corner at which the edge normals pass it.
    quarters = (angles + np.pi / 2 * np.arange(4)[:, None] + np.pi) % (2 * np.pi) - np.pi
    bottom, right, top, left = polygon[order[np.searchsorted(angles[order], quarters) % len(order)]]
    along = np.column_stack([np.cos(angles), np.sin(angles)])
    across = along[:, ::-1] * [-1, 1]
    best = np.argmin(np.vecdot(right - left, along) * np.vecdot(top - bottom, across))
    return np.vstack([along[best] @ frame[:2], across[best] @ frame[:2], frame[2]])


def _outer(flat: Array) -> Array:
    """The columns that are not inside the octagon of the extreme ones (Akl and Toussaint, 1978)."""
    if flat.shape[1] <= _MOST_CORNERS:
        return flat
    corners = flat[:, (_OCTANTS @ flat).argmax(axis=1)].T
    inward = (np.roll(corners, -1, axis=0) - corners)[:, ::-1] * [-1, 1]
    inward, ends = (x[inward.any(axis=1)] for x in (inward, corners))
    inside = (inward @ flat > np.vecdot(inward, ends)[:, None]).all(axis=0)
    return np.hstack([corners.T, flat.compress(~inside, axis=1)])


def _improve(points: Array, frame: Array) -> Array:
    """Try random turns, take the best, and make them smaller whenever none helps."""
    from scipy.spatial.transform import Rotation

    random, turn = np.random.default_rng(0), _FIRST_TURN
    volume = _volumes(points, frame[None])[0]
    for _ in range(_MOST_ROUNDS):
        trials = Rotation.from_rotvec(random.normal(0, turn, (_TURNS, 3))).as_matrix() @ frame
        volumes = _volumes(points, trials)
        if volumes.min() < volume:
            frame, volume = trials[volumes.argmin()], volumes.min()
        elif (turn := turn / 2) < _LAST_TURN:
            break
    return frame


def _volumes(points: Array, frames: Array) -> Array:
    return np.ptp(frames.reshape(-1, 3) @ points.T, axis=1).reshape(-1, 3).prod(axis=1)


def _face_normals(triangles: Array) -> Array:
    crossed = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    areas = np.linalg.norm(crossed, axis=1)
    largest = np.argsort(-areas, kind="stable")[: min(_FACES, np.count_nonzero(areas))]
    normals = crossed[largest] / areas[largest, None]
    return normals[~np.tril(np.abs(normals @ normals.T) > _PARALLEL, -1).any(axis=1)]


def _frames(lasts: Array) -> Array:
    """For each direction, any orthonormal rows of which the last lies along it."""
    return np.linalg.svd(lasts[:, None])[2][:, ::-1]


def _extreme(points: Array) -> Array:
    """The rows that reach farthest, either way, in evenly spread directions."""
    reaches = (points @ direction for direction in _sphere(_MOST_CORNERS // 2))
    return np.unique([(reach.argmin(), reach.argmax()) for reach in reaches])


def _sphere(size: int) -> Array:
    """Directions spread evenly over the upper half of the sphere: a Fibonacci lattice."""
    z, angle = (np.arange(size) + 0.5) / size, np.arange(size) * np.pi * (3 - np.sqrt(5))
    return np.column_stack(
        [np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z]
    )
