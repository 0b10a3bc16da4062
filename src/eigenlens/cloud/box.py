"""Oriented bounding boxes."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import scipy

from eigenlens.cloud.geometry import (
    Axes,
    GeometryWarning,
    cross,
    frames_along,
    principal_axes,
    right_handed,
)
from eigenlens.cloud.points import Points, as_direction, finite_points, measurable
from eigenlens.core.errors import warn
from eigenlens.core.parameters import check_choice
from eigenlens.core.typing import Array
from eigenlens.stats.spectrum import fix_signs

_CORNER_SIGNS = np.array(list(product((-0.5, 0.5), repeat=3)))
# Rounding errors reach this many times `Axes.rounding` from one side of a flat cloud to the other.
_FLAT = 4.0
# Axes tried along faces and at random, the spins about each, and the results that are improved.
_FACES, _DIRECTIONS, _SPINS, _IMPROVED = 150, 200, 12, 8
# A face within this cosine (half a degree) of a larger one leads to the same box.
_PARALLEL = np.cos(np.radians(0.5))
# A hull with more corners is searched through its extreme ones in this many directions.
_MOST_CORNERS = 1000
# Turns tried in each round, and their first and last size in radians.
_TURNS, _FIRST_TURN, _LAST_TURN, _MOST_ROUNDS = 48, 0.2, 1e-7, 120
# Products taken at a time; they stay in cache.
_BLOCK = 2**18
_OCTANTS = np.array([[1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1]], float)


@dataclass(frozen=True, eq=False)
class Box:
    """A box that holds every finite point.

    Attributes
    ----------
    center : (3,) array
        The middle of the box, which is not the centroid.
    axes : (3, 3) array
        Unit vectors in rows, with determinant +1: ``(points - center) @ axes.T`` are box
        coordinates. They go by variance for ``"pca"``, and by length for ``"minimal"``; the
        last one of an upright box is up.
    extents : (3,) array
        The full length along each axis. A flat cloud has a thickness of zero.
    eigenvalues : (3,) array
        The cloud's principal variances, descending.
    tied : list of pairs
        Principal axes, such as ``("PC1", "PC2")``, whose directions are arbitrary because their
        variances are about equal. The PCA box is then needlessly large.
    method : str
    """

    center: Array
    axes: Array
    extents: Array
    eigenvalues: Array
    tied: list[tuple[str, str]]
    method: str

    @property
    def corners(self) -> Array:
        """The eight corners. Bits 2, 1 and 0 of a row's number give its side along each axis."""
        return self.center + (_CORNER_SIGNS * self.extents) @ self.axes

    @property
    def volume(self) -> float:
        """The product of the extents."""
        return float(np.prod(self.extents))


def oriented_box(points: Points, method: str | None = None, *, up: Any = None) -> Box:
    """Enclose a cloud in a box.

    Parameters
    ----------
    points : (n, 3) array or Cloud
        Points that are not finite are left out.
    method : {"pca", "minimal"}, optional
        Lay the box along the principal axes, or search for the least volume. The second is never
        larger than the first, nor than the box along x, y and z. The default is ``"pca"``, with
        a warning if its axes are tied, and with ``up``, ``"minimal"``.
    up : 3 numbers or Plane, optional
        Keep the box upright: its last axis is this direction, or this plane's normal.

    Returns
    -------
    Box

    Examples
    --------
    >>> from itertools import product
    >>> import eigenlens as el
    >>> el.cloud.oriented_box(list(product([0, 3], [0, 2], [0, 1]))).extents
    array([3., 2., 1.])
    """
    chosen = method is not None
    method = method if method is not None else "pca" if up is None else "minimal"
    check_choice("method", method, ("pca", "minimal"))
    cloud = measurable(points)
    finite = finite_points(cloud, 1, "a box")
    principal = principal_axes(finite, cloud.precision)
    local = finite - principal.center

    def enclosed(frame: Array) -> Box:
        low, high = np.array([(along.min(), along.max()) for along in frame @ local.T]).T
        # Only float64's own rounding is no thickness: float32 points must still lie inside the box.
        extents = np.where(high - low > _FLAT * principal.arithmetic, high - low, 0.0)
        center = principal.center + (low + high) / 2 @ frame
        return Box(center, frame, extents, principal.variances, principal.tied, method)

    if up is not None:
        shadow = _shadow(principal, as_direction(getattr(up, "normal", up), "up"))
        *sides, up = _tightest(local, shadow) if method == "minimal" else shadow.vectors
        if method == "minimal":
            sides.sort(key=lambda side: -np.ptp(local @ side))
        fix_signs(sides[0][None])
        box = enclosed(np.array([sides[0], cross(up, sides[0]), up]) + 0.0)
        return replace(box, tied=[pair for pair in shadow.tied if "PC1" in pair])
    if method == "pca":
        if principal.tied and not chosen:
            text = 'the principal axes are tied, so this box may be too large; use method="minimal"'
            warn(text, GeometryWarning)
        return enclosed(principal.vectors)
    box = min(map(enclosed, (principal.vectors, np.eye(3), _tightest(local, principal))), key=_bulk)
    order = np.argsort(-box.extents, kind="stable")
    return replace(box, axes=right_handed(box.axes[order]), extents=box.extents[order])


def _shadow(principal: Axes, up: Array) -> Axes:
    """The axes of the cloud's shadow on the ground, and then ``up``."""
    frame = frames_along(up / np.linalg.norm(up))
    spread = np.sqrt(principal.variances)[:, None] * principal.vectors
    _, lengths, turn = np.linalg.svd(spread @ frame[:2].T)
    frame[:2] = turn @ frame[:2]
    return replace(principal, variances=np.append(lengths**2, 0), vectors=frame)


def _bulk(box: Box) -> tuple[float, ...]:
    """Volume; among flat boxes, area; among those with none, length."""
    return box.volume, float(box.extents @ np.roll(box.extents, 1)), float(box.extents.sum())


def _tightest(local: Array, principal: Axes) -> Array:
    """Orthonormal rows along which the centred points fill the least volume, or area if flat.

    One axis is tried along the hull's largest faces and all over the sphere. The smallest box may
    touch the hull only along edges (a tetrahedron's does), so the best tries are then improved by
    ever smaller random turns.
    """
    if principal.rank < 3:
        return _calipers(local, principal.vectors) if principal.rank == 2 else principal.vectors
    from scipy.spatial.transform import Rotation

    # Whitening keeps the hull's corners, and spares Qhull a nearly flat input.
    whitened = local @ (principal.vectors.T / np.sqrt(principal.variances))
    hull, random = scipy.spatial.ConvexHull(whitened), np.random.default_rng(0)
    few = corners = local[hull.vertices]
    if len(corners) > _MOST_CORNERS:
        outer = whitened[hull.vertices]
        few = corners[
            np.unique([(outer @ x).argmax() for x in random.normal(size=(_MOST_CORNERS, 3))])
        ]

    def turned(frames: Array, turns: Array) -> tuple[Array, Array]:
        """Each frame after the best of its turns, and the volumes. Ties go to the first turn."""
        turns = Rotation.from_rotvec(turns.reshape(-1, 3)).as_matrix().reshape(*turns.shape, 3)
        volumes = _volumes(few, trials := turns @ frames[:, None])
        return trials[np.arange(len(frames)), volumes.argmin(axis=1)], volumes

    a, b, c = local[hull.simplices].swapaxes(0, 1)
    areas = np.linalg.norm(faces := np.cross(b - a, c - a), axis=1)
    faces = faces[np.argsort(-areas, kind="stable")[: min(_FACES, np.count_nonzero(areas))]]
    axes = np.vstack([faces, principal.vectors, np.eye(3), random.normal(size=(_DIRECTIONS, 3))])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    frames = frames_along(axes[~np.tril(np.abs(axes @ axes.T) > _PARALLEL, -1).any(axis=1)])
    for reach in np.pi / 4, np.pi / 4 / _SPINS:
        frames, volumes = turned(frames, np.outer(np.linspace(-reach, reach, _SPINS), [0, 0, 1]))
    frames = frames[np.argsort(volumes.min(axis=1), kind="stable")[:_IMPROVED]]
    start, sizes = _calipers(corners, frames[0]), np.full(len(frames), _FIRST_TURN)
    for _ in range(_MOST_ROUNDS):
        turns = random.normal(size=(len(frames), _TURNS, 3)) * sizes[:, None, None]
        turns[:, 0] = 0
        frames, volumes = turned(frames, turns)
        sizes[volumes.argmin(axis=1) == 0] /= 2
        if sizes[volumes[:, 0].argmin()] < _LAST_TURN:
            break
    frame = min([start, *frames], key=lambda frame: _volumes(corners, frame))
    for _ in range(3):  # Each axis in turn stays fixed, now against the whole hull.
        frame = _calipers(corners, np.roll(frame, 1, axis=0))
    return frame


def _volumes(points: Array, frames: Array) -> Any:
    blocks = np.array_split(frames.reshape(-1, 3), 1 + frames.size * len(points) // _BLOCK)
    extents = np.concatenate([np.ptp(points @ axes.T, axis=0) for axes in blocks])
    return extents.reshape(frames.shape[:-1]).prod(axis=-1)


def _calipers(points: Array, frame: Array) -> Array:
    """Turn the first two rows of ``frame`` onto the smallest rectangle seen along the third."""
    flat = _outer(frame[:2] @ points.T).T
    whitened, stretch = np.linalg.qr(flat - flat.mean(axis=0))
    ring = scipy.spatial.ConvexHull(whitened).vertices
    anticlockwise = np.prod(np.sign(stretch.diagonal())) > 0
    polygon = flat[ring if anticlockwise else ring[::-1]]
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
