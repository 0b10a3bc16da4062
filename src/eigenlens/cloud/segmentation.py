"""Taking a scene apart into a supporting plane and the objects on it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import scipy

from eigenlens.cloud.box import Box, oriented_box
from eigenlens.cloud.geometry import components, kd_tree, sample_rows
from eigenlens.cloud.normals import estimate_normals
from eigenlens.cloud.plane import MIN_SHARE, Plane, each_plane
from eigenlens.cloud.points import Cloud, Points, as_direction, measurable
from eigenlens.cloud.support import (
    LOWEST_TOP,
    WALL_LENGTH,
    encloses,
    find_support,
    outline_of,
    width,
    within,
)
from eigenlens.cloud.thinning import on_grid
from eigenlens.core.parameters import check_float, check_int
from eigenlens.core.typing import Array

#: By default, fewer points than this are no object.
FEWEST_POINTS = 30

# In the plane's thresholds: lower points may be its own noise.
_CLEARANCE = 1.5
# Points that give the spacing.
_SAMPLE = 4096
# This share of an object lies over the support's outline, which it may hide at the edge.
_OVER = 0.1
# No longer than this many gaps, what floats or lies at another's box is a sensor's stray points.
_SPECK = 4.0
# The default gap is this many times the distance within which this share of the points have a
# neighbour, and at least this share of the plane's width.
_SPACINGS, _COVERED, _WIDTH_SHARE = 3.0, 0.9, 0.015
# A cluster of this mean linearity is one scan line, and the next may lie this many gaps away.
_LINEAR, _LINE_REACH = 0.8, 4.0
# A depth camera's noise hides shapes smaller than this share of their distance.
_RESOLVED = 0.007
# A voxel lies in a crease when, on average, normals within this many voxels close in on its own by
# this many radians. Those normals come from this many voxels.
_CREASE_REACH, _CONCAVE, _CREASE_NEIGHBOURS = 3.0, 0.1, 10
# In voxels: links that cannot jump a crease, and a piece that is more than a handle or a rim.
_PIECE_REACH, _SMALLEST_PIECE = 1.5, 100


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
        it is a large one that faces +z, or else the largest of all, or a large table on that.
        A bare roof gives way to the ground around it.
    threshold : float, optional
        The support's inlier distance. By default it is three times its noise.
    gap : float, optional
        Parts closer than about this are one object. By default it follows the points' spacing,
        lone scan lines join what is near them, and in a depth image, objects that touch are parted
        along their concave creases.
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
    search = each_plane(cloud, threshold, MIN_SHARE)
    support, others = find_support(cloud, search, up)
    heights, outline = support.distances(cloud), outline_of(cloud, support)
    above = heights > _CLEARANCE * (support.threshold or 0.0)
    link = _euclidean if gap else partial(_as_scanned, cloud)
    gap = gap or _default_gap(cloud.points.compress(above, axis=0), support, outline)

    def clusters() -> Iterator[tuple[Array, float]]:
        """The rows and the length of each cluster over the support, largest first."""
        if not len(rows := np.flatnonzero(above)):
            return
        # Linking the means of voxels bounds each point's links, however dense the scan.
        voxels = on_grid(cloud.points.take(rows, axis=0), gap / 2)
        labels = link(means := voxels.centroids(), gap)
        labels = labels.astype(np.min_scalar_type(labels.max()))  # NumPy sorts these by radix.
        sizes = np.bincount(labels, voxels.counts).astype(int)
        over = np.bincount(labels, voxels.counts * within(means, support, outline, gap))
        rows, ends = rows[np.argsort(labels[voxels.labels], kind="stable")], np.cumsum(sizes)
        kept = np.flatnonzero((over > _OVER * sizes) & (sizes >= min_points))
        members = scipy.ndimage.value_indices(labels)
        for label in kept[np.argsort(-sizes[kept], kind="stable")]:
            length = np.hypot(*np.ptp(means[members[label]] @ support.axes.T, axis=0))
            yield rows[ends[label] - sizes[label] : ends[label]], length

    parts = list(clusters())
    # More planes are slow to find, so only something as long as a wall calls for them.
    if any(length > WALL_LENGTH * width(support) for _, length in parts):
        walls = [plane for plane in chain(others, search) if encloses(plane, support, cloud)]
        for wall in walls:
            above &= np.abs(wall.distances(cloud)) > _CLEARANCE * (wall.threshold or 0.0)
        if walls:
            parts = list(clusters())
    found: list[SceneObject] = []
    for rows, length in parts:
        low, high, band = heights[rows].min(), heights[rows].max(), support.threshold or 0.0
        stands, speck = low <= _CLEARANCE * band + gap, max(length, high - low) <= _SPECK * gap
        if high <= LOWEST_TOP * band or (speck and not stands):
            continue
        box = oriented_box(Cloud(cloud.points[rows], precision=cloud.precision), up=support)
        if stands:
            extents = np.append(box.extents[:2], high)
            box = replace(box, center=box.center - low / 2 * box.axes[2], extents=extents)
        if not (speck and _adjoins(box, found, gap)):
            found.append(SceneObject(**vars(box), indices=rows, support=support))
    return Segmentation(support, found, gap)


def _euclidean(points: Array, gap: float) -> Array:
    return components(kd_tree(points).query_pairs(gap, output_type="ndarray").T, len(points))


def _as_scanned(cloud: Cloud, points: Array, gap: float) -> Array:
    """Euclidean clusters, cut where a camera sees creases, or else joined across scan lines."""
    labels = _euclidean(points, gap)
    if cloud.height > 1 and cloud.viewpoint is not None:
        return _convex_parts(points, labels, gap, cloud.viewpoint)
    linearity = np.nan_to_num(estimate_normals(points, None, gap).linearity)
    sizes = np.bincount(labels)
    lines = (np.bincount(labels, linearity) > _LINEAR * sizes) & (sizes > 2 * _SPECK)
    rows = np.flatnonzero(lines[labels])
    near = kd_tree(points[rows]).sparse_distance_matrix(
        kd_tree(points), _LINE_REACH * gap, output_type="ndarray"
    )
    return components(labels[np.array([rows[near["i"]], near["j"]])], len(sizes))[labels]


def _convex_parts(points: Array, labels: Array, gap: float, camera: Array) -> Array:
    """Cut clusters along concave creases, after the local convexity of Stein and others (2014)."""
    side = max(gap / 2, _RESOLVED * float(np.median(np.linalg.norm(points - camera, axis=1))))
    size = len(means := (voxels := on_grid(points, side)).centroids())
    normals = estimate_normals(means, _CREASE_NEIGHBOURS, viewpoint=camera).normals
    one, other = links = kd_tree(means).query_pairs(_CREASE_REACH * side, output_type="ndarray").T
    lengths = np.linalg.norm(steps := means[one] - means[other], axis=1)
    closing = np.fmax(np.vecdot(normals[other] - normals[one], steps) / lengths, 0)
    convex = np.bincount(links.ravel(), np.tile(closing - _CONCAVE, 2), size) <= 0
    pieces = components(links[:, convex[links].all(axis=0) & (lengths < _PIECE_REACH * side)], size)
    cores = (np.bincount(pieces)[pieces] > _SMALLEST_PIECE)[voxels.labels]
    parts = np.zeros_like(labels, int)
    for label in np.unique(labels[cores]):  # Creases and small pieces join the nearest large one.
        own = np.flatnonzero(cores & (members := labels == label))
        parts[members] = pieces[voxels.labels[own[kd_tree(points[own]).query(points[members])[1]]]]
    return np.unique(parts + size * labels.astype(int), return_inverse=True)[1]


def _adjoins(box: Box, others: list[SceneObject], gap: float) -> bool:
    if not others:
        return False
    axes, centers, extents = (
        np.array([getattr(x, key) for x in others]) for key in ("axes", "center", "extents")
    )
    offsets = np.vecdot(axes, (box.center - centers)[:, None])
    return bool((np.abs(offsets) < extents / 2 + gap).all(axis=1).any())


def _default_gap(points: Array, support: Plane, outline: Array) -> float:
    least = _WIDTH_SHARE * width(support)
    if len(points):  # Thinning removes copies, and bounds the work.
        points = on_grid(points, least / 4).centroids()
    if len(points := points[within(points, support, outline)]) < 2:
        return least
    gaps = kd_tree(points).query(points[sample_rows(len(points), _SAMPLE)], [2])[0]
    return max(_SPACINGS * float(np.quantile(gaps, _COVERED)), least)
