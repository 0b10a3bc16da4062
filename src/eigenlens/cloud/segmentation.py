"""Taking a scene apart into a supporting plane and the objects on it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import scipy

from eigenlens.cloud.box import Box, oriented_box
from eigenlens.cloud.plane import LEAST_SHARE, Plane, each_plane
from eigenlens.cloud.points import UP, Cloud, Points, as_direction, measurable, sample_rows
from eigenlens.cloud.thinning import on_grid
from eigenlens.core.errors import InputError
from eigenlens.core.parameters import check_float, check_int
from eigenlens.core.typing import Array

#: By default, fewer points than this are no object.
FEWEST_POINTS = 30

# A plane faces a direction from this cosine (25°).
_FACING = 0.9
# In the plane's thresholds: lower points may be its own noise, and so may clusters no taller.
_CLEARANCE, _LOWEST_TOP = 1.5, 4.0
# Points that give the plane's outline or their spacing, and points that choose its side.
_SAMPLE, _SIDE_SAMPLE = 4096, 20_000
# A plane that faces +z is preferred to the largest if it has this share of that one's points.
_FLOOR_SHARE = 0.25
# A wall is at least this share of the support's width long. The sides that the support's points
# lie on, as ±1, have at least this mean.
_WALL_LENGTH, _ONE_SIDED = 0.8, 0.8
# This share of an object lies over the support's outline, which it may hide at the edge.
_OVER = 0.1
# At most this share of a cloud lies above a ceiling.
_ABOVE_CEILING = 0.02
# No longer than this many gaps, what floats or lies at another's box is a sensor's stray points.
_SPECK = 4.0
# The default gap is this many times the distance within which this share of the points have a
# neighbour, and at least this share of the plane's width.
_SPACINGS, _COVERED, _WIDTH_SHARE = 3.0, 0.9, 0.015


@dataclass(frozen=True, eq=False)
class SceneObject(Box):
    """An object's upright box, with all that a ``Box`` has.

    Attributes
    ----------
    indices : int array
        The rows of the object's points in the cloud.
    support : Plane
        The plane that it is on. Its normal points to the objects, and is the box's last axis.
    """

    indices: Array
    support: Plane


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The ``objects`` on a ``support``, and the ``gap`` that parted them."""

    support: Plane
    objects: list[SceneObject]
    gap: float


def objects(
    points: Points,
    *,
    up: Any = None,
    threshold: float | None = None,
    gap: float | None = None,
    min_points: int = FEWEST_POINTS,
) -> list[SceneObject]:
    """Remove the table or ground, split what is on it into objects, and box each.

    Parameters
    ----------
    points : (n, 3) array or Cloud
    up : 3 numbers, optional
        Roughly which way is up. The support is the largest plane that faces this way. By default
        it is a large one that faces +z, or else the largest of all.
    threshold : float, optional
        The support's inlier distance. By default it is three times its noise.
    gap : float, optional
        Parts closer than about this are one object. By default it follows the points' spacing.
    min_points : int
        The fewest points of an object.

    Returns
    -------
    list of SceneObject
        The one with most points first. The box of one that stands on the plane reaches down to it.
        Walls, ceilings and whatever lies beyond the plane's outline are no objects.

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> cube = np.random.default_rng(0).random((9000, 3))
    >>> scene = np.vstack([cube[:6000] * [9, 9, 0], cube[6000:] * [2, 1, 3] + [4, 4, 0]])
    >>> [thing.extents.round(1).tolist() for thing in el.cloud.objects(scene)]
    [[2.0, 1.0, 3.0]]
    """
    return segment(points, up, threshold, gap, min_points).objects


def segment(
    points: Points, up: Any, threshold: float | None, gap: float | None, min_points: int
) -> Segmentation:
    """All that ``objects`` finds, with its arguments."""
    cloud = measurable(points)
    up = None if up is None else as_direction(up, "up")
    gap = None if gap is None else check_float("gap", gap, strict=True)
    min_points = check_int("min_points", min_points)
    search = each_plane(cloud, threshold, LEAST_SHARE)
    support, others = _support(cloud, search, up)
    heights, outline = support.distances(cloud), _outline(cloud, support)
    above = heights > _CLEARANCE * (support.threshold or 0.0)
    if gap is None:
        gap = _default_gap(cloud.points.compress(above, axis=0), support, outline)
    parts = list(_parts(cloud.points, above, support, outline, gap, min_points))
    # More planes are slow to find, so only something as long as a wall calls for them.
    if any(length > _WALL_LENGTH * _width(support) for _, length in parts):
        walls = [plane for plane in chain(others, search) if _encloses(plane, support, cloud)]
        for wall in walls:
            above &= np.abs(wall.distances(cloud)) > _CLEARANCE * (wall.threshold or 0.0)
        if walls:
            parts = list(_parts(cloud.points, above, support, outline, gap, min_points))
    found: list[SceneObject] = []
    for rows, length in parts:
        low, high, band = heights[rows].min(), heights[rows].max(), support.threshold or 0.0
        stands, speck = low <= _CLEARANCE * band + gap, max(length, high - low) <= _SPECK * gap
        if high <= _LOWEST_TOP * band or (speck and not stands):
            continue
        box = oriented_box(
            Cloud(cloud.points.take(rows, axis=0), precision=cloud.precision), up=support
        )
        if stands:
            extents = np.append(box.extents[:2], high)
            box = replace(box, center=box.center - low / 2 * box.axes[2], extents=extents)
        if not (speck and _adjoins(box, found, gap)):
            found.append(SceneObject(**vars(box), indices=rows, support=support))
    return Segmentation(support, found, gap)


def _parts(
    points: Array, above: Array, support: Plane, outline: Array, gap: float, fewest: int
) -> Iterator[tuple[Array, float]]:
    """The rows and the length of each Euclidean cluster over the support, largest first.

    Linking the means of voxels half a gap wide bounds each point's links, however dense the scan.
    """
    from scipy.sparse.csgraph import connected_components

    if not len(rows := np.flatnonzero(above)):
        return
    voxels = on_grid(points.take(rows, axis=0), gap / 2)
    tree = scipy.spatial.KDTree(
        means := voxels.centroids(), balanced_tree=False, compact_nodes=False
    )
    links = tree.query_pairs(gap, output_type="ndarray").T
    graph = scipy.sparse.coo_array((np.ones(links.shape[1], bool), links), (tree.n, tree.n))
    count, labels = connected_components(graph, directed=False)
    labels = labels.astype(np.min_scalar_type(count))  # NumPy sorts narrow integers by radix.
    sizes = np.bincount(labels, voxels.counts).astype(int)
    over = (
        np.bincount(labels, voxels.counts * _within(means, support, outline, gap)) > _OVER * sizes
    )
    flat = (means[order := np.argsort(labels, kind="stable")] - support.point) @ support.axes.T
    starts = np.searchsorted(labels[order], np.arange(count))
    lengths = np.hypot(*(np.maximum.reduceat(flat, starts) - np.minimum.reduceat(flat, starts)).T)
    rows, ends = rows[np.argsort(labels[voxels.labels], kind="stable")], np.cumsum(sizes)
    kept = np.flatnonzero(over & (sizes >= fewest))
    for label in kept[np.argsort(-sizes[kept], kind="stable")]:
        yield rows[ends[label] - sizes[label] : ends[label]], lengths[label]


def _adjoins(box: Box, others: list[SceneObject], gap: float) -> bool:
    if not others:
        return False
    axes, centers, extents = (
        np.array([getattr(x, key) for x in others]) for key in ("axes", "center", "extents")
    )
    offsets = np.vecdot(axes, (box.center - centers)[:, None])
    return bool((np.abs(offsets) < extents / 2 + gap).all(axis=1).any())


def _support(cloud: Cloud, search: Iterator[Plane], up: Array | None) -> tuple[Plane, list[Plane]]:
    """The plane that things are on, with its normal towards them; and the others that were met."""
    met: list[Plane] = []
    direction = np.array(UP) if up is None else up / np.linalg.norm(up)
    for plane in search:
        if (_occupied_side(cloud, plane) or plane.normal @ direction) < 0:
            plane = replace(plane, normal=0.0 - plane.normal)
        met.append(plane)
        sizes = [np.count_nonzero(x) for x in (met[0].inliers, plane.inliers, cloud.valid)]
        if up is None and sizes[1] < _FLOOR_SHARE * sizes[0]:
            break
        if plane.normal @ direction > _FACING:
            return plane, met[:-1]
        if up is None and sizes[2] - sizes[0] < _FLOOR_SHARE * sizes[0]:
            break
    if met and up is None:  # In a camera's frame, z is not up.
        return met[0], met[1:]
    raise InputError(
        f"the scene has no plane{'' if up is None else ' that faces up'} for objects to stand on; "
        "look at its planes, or give a threshold if the ground is uneven"
    )


def _encloses(plane: Plane, support: Plane, cloud: Cloud) -> bool:
    """Whether a plane is a wall or a ceiling: large, and with the support all on one side."""
    level = abs(plane.normal @ support.normal) > _FACING
    if np.sqrt(12 * plane.eigenvalues[int(level)]) < _WALL_LENGTH * _width(support):
        return False
    side = np.sign(plane.distances(_sample(cloud, support))).mean()
    if level:  # The tops of boxes can be as wide, but are seen from above or have things over them.
        sample = cloud.points[sample_rows(len(cloud), _SAMPLE)]
        seen = sample if cloud.viewpoint is None else cloud.viewpoint[None]
        beyond = side * plane.distances(seen) < -_LOWEST_TOP * (plane.threshold or 0.0)
        return bool(beyond.mean() < _ABOVE_CEILING)
    return bool(abs(side) > _ONE_SIDED)


def _width(plane: Plane) -> float:
    """The shorter side of a rectangle with the inliers' variances."""
    return float(np.sqrt(12 * plane.eigenvalues[1]))


def _sample(cloud: Cloud, plane: Plane) -> Array:
    rows = np.flatnonzero(plane.inliers)
    return cloud.points[rows[sample_rows(len(rows), _SAMPLE)]]


def _occupied_side(cloud: Cloud, plane: Plane) -> float:
    """The sign of the side that the sensor is on, or else that has more points over the plane."""
    if cloud.viewpoint is not None:
        return float(np.sign(plane.distances(cloud.viewpoint[None])[0]))
    sample = cloud.points[sample_rows(len(cloud), _SIDE_SAMPLE)]
    sample = sample[np.abs(plane.distances(sample)) > _LOWEST_TOP * (plane.threshold or 0.0)]
    over = sample[_within(sample, plane, _outline(cloud, plane))]
    return float(np.sign(np.sign(plane.distances(over)).sum()))


def _outline(cloud: Cloud, plane: Plane) -> Array:
    """The convex hull of the inliers along the plane's axes, as rows (a, b, c): au + bv + c ≤ 0."""
    flat = (_sample(cloud, plane) - plane.point) @ plane.axes.T
    return scipy.spatial.ConvexHull(flat, qhull_options="QJ").equations


def _within(points: Array, plane: Plane, outline: Array, margin: float = 0.0) -> Array:
    u, v = plane.axes @ (points - plane.point).T
    inside = np.ones(len(points), bool)
    for a, b, c in outline:
        inside &= a * u + b * v <= margin - c
    return inside


def _default_gap(points: Array, support: Plane, outline: Array) -> float:
    least = _WIDTH_SHARE * _width(support)
    if len(points):  # Thinning removes copies, and bounds the work.
        points = on_grid(points, least / 4).centroids()
    if len(points := points[_within(points, support, outline)]) < 2:
        return least
    tree = scipy.spatial.KDTree(points, balanced_tree=False, compact_nodes=False)
    gaps = tree.query(points[sample_rows(len(points), _SAMPLE)], [2])[0]
    return max(_SPACINGS * float(np.quantile(gaps, _COVERED)), least)
