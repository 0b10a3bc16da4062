"""Three-dimensional views of clouds, with their planes, boxes, objects and normals."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from eigenlens.cloud import Box, Cloud, Normals, Plane
from eigenlens.cloud.geometry import sample_rows
from eigenlens.core.typing import Array
from eigenlens.plot.chart import Axis, Bars, Chart, Line, Points, Shade, compact
from eigenlens.plot.style import BLUE, GREEN, INK, MUTED, ORANGE, PALETTE, PINK, RED, SKY, ZERO

#: A browser turns this many points smoothly. Each set in a view is a sample of at most this size.
MOST_SHOWN = 30_000

# Short lines that show the normals: their number, and their length as a share of the scene.
_HAIRS, _HAIR_LENGTH = 600, 0.025
# A sample smaller than this gets larger markers.
_SPARSE = 3000
_BINS = 80
# Parts of a scene that get a colour and a legend entry each. Any others share one.
_MOST_PARTS = 24
# The palette without its black and yellow, which boxes and the paper would hide.
_PART_COLORS = PALETTE[:6]
# From this cosine, a support is seen with z up.
_LEVEL = 0.9
# Clouds this many sizes apart would each be a dot.
_APART = 5.0
# Corners of a box are joined when their numbers differ in one bit.
_EDGES = [(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit]


def points_view(cloud: Cloud, box: Box | None = None) -> Chart:
    """The points, shaded by height for some depth; and a box's edges and axes."""
    points = _shown(cloud)
    marks = [_dots(points, "", Shade(compact(points[:, 2] - points[:1, 2]), None, (INK, SKY)))]
    if box is None:
        return _chart(cloud, *marks)
    tips = box.center + 0.6 * box.extents[:, None] * box.axes
    ends = enumerate(zip(tips, (RED, GREEN, PINK), strict=True), 1)
    axes = (_lines([[box.center, tip]], f"Axis {i}", colour, 7) for i, (tip, colour) in ends)
    return _chart(cloud, *marks, _lines(box.corners[_EDGES], "Box", INK, 3), *axes)


def plane_view(cloud: Cloud, plane: Plane) -> Chart:
    """Inliers, outliers, the plane's outline and its normal."""
    within = ((inliers := _shown(cloud, plane.inliers)) - plane.point) @ plane.axes.T
    (left, bottom), (right, top) = within.min(axis=0), within.max(axis=0)
    ring = plane.point + [[left, bottom], [right, bottom], [right, top], [left, top]] @ plane.axes
    return _chart(
        cloud,
        _dots(inliers, "Points" if plane.threshold is None else "Inliers", BLUE),
        _dots(_shown(cloud, ~plane.inliers), "Outliers", ORANGE),
        _lines(np.stack([ring, np.roll(ring, 1, axis=0)], axis=1), "Plane", INK, 3),
        _lines([[plane.point, plane.point + _size(cloud) / 5 * plane.normal]], "Normal", GREEN, 8),
    )


def distance_histogram(cloud: Cloud, plane: Plane) -> Chart:
    """Signed distances from the plane, out to a few thresholds, with the threshold marked."""
    distances = plane.distances(cloud)[cloud.valid]
    limit = 5 * (plane.threshold or plane.rms) or 1.0
    counts, edges = np.histogram(distances, _BINS, (-limit, limit))
    middles = (edges[1:] + edges[:-1]) / 2
    colors = [ORANGE if abs(x) > (plane.threshold or limit) else BLUE for x in middles]
    bars = Bars(middles, counts, width=0.95 * (edges[1] - edges[0]), colour=colors)
    return Chart([bars], Axis("Distance from the plane"), Axis("Points"), height=300)


def planes_view(cloud: Cloud, labels: Array) -> Chart:
    """Each plane's points, labelled from 1, in a colour; and the others in grey."""
    rest = _dots(_shown(cloud, labels == 0), "Other", ZERO)
    return _chart(cloud, *_parts(cloud, labels, "Plane"), rest)


def objects_view(cloud: Cloud, labels: Array, boxes: Sequence[Box], up: Array) -> Chart:
    """Each object in a colour and a box, on its support (label 0). The rest appears on a click."""
    return _chart(
        cloud,
        _dots(_shown(cloud, labels == 0), "Support", ZERO),
        *_parts(cloud, labels, "Object"),
        _lines([box.corners[_EDGES] for box in boxes], "Boxes", INK, 2),
        _dots(_shown(cloud, labels < 0), "Other", MUTED, hidden=True),
        up=None if up[2] > _LEVEL else up.tolist(),
    )


def normals_view(cloud: Cloud, normals: Normals) -> Chart:
    """Points coloured by their normal (x red, y green, z blue), some with the normal drawn."""
    points, directions = cloud.points[rows := _rows(normals.valid)], normals.normals[rows]
    channels = np.rint(110 * (directions + 1)).astype(int)
    colors = [f"#{red:02x}{green:02x}{blue:02x}" for red, green, blue in channels.tolist()]
    tips = points[:_HAIRS] + _HAIR_LENGTH * _size(cloud) * directions[:_HAIRS]
    hairs = _lines(np.stack([points[:_HAIRS], tips], axis=1), "Normals", INK, 1.5)
    without = _dots(_shown(cloud, ~normals.valid), "No normal", MUTED)
    return _chart(cloud, _dots(points, "", colors), without, hairs)


def curvature_view(cloud: Cloud, normals: Normals) -> Chart:
    """Points coloured by their surface variation."""
    values = normals.curvature[rows := _rows(normals.valid)].astype(np.float32)
    shade = Shade(values, "Curvature", low=0, high=float(np.quantile(values, 0.98)) or 1)
    return _chart(cloud, _dots(cloud.points[rows], "", shade))


def shift_into_view(source: Cloud, target: Cloud) -> Array:
    """What brings a distant source to the target; zero for a near one."""
    shift = np.median(_shown(target), axis=0) - np.median(_shown(source), axis=0)
    return shift * (np.linalg.norm(shift) > _APART * max(_size(source), _size(target)))


def pair_view(source: Cloud, target: Cloud, move: Callable[[Array], Array], name: str) -> Chart:
    """The target, and the source once it is moved."""
    moved = _dots(move(_shown(source)), name, ORANGE)
    return _chart(target, _dots(_shown(target), "Target", BLUE), moved)


def _chart(cloud: Cloud, *marks: Points | Line, up: Sequence[float] | None = None) -> Chart:
    """Map coordinates are drawn from a round origin nearby."""
    middle = np.median(_shown(cloud), axis=0) if cloud.valid.any() else np.zeros(3)
    unit = 10 ** np.ceil(np.log10(_size(cloud)))
    origin = np.where(np.abs(middle) > 10 * unit, np.floor(middle / unit) * unit, 0.0)
    x, y, z = (Axis(name, origin=at) for name, at in zip("xyz", origin, strict=True))
    return Chart([mark for mark in marks if len(mark.x)], x, y, z, equal=True, height=600, up=up)


def _size(cloud: Cloud) -> float:
    ends = np.quantile(_shown(cloud), [0.99, 0.01], axis=0) if cloud.valid.any() else np.zeros(2)
    return float(np.linalg.norm(ends[0] - ends[1])) or 1.0


def _rows(mask: Array) -> Array:
    rows = np.flatnonzero(mask)
    return rows[sample_rows(len(rows), MOST_SHOWN)]


def _shown(cloud: Cloud, mask: Array | bool = True) -> Array:
    return cloud.points[_rows(cloud.valid & mask)]


def _dots(points: Array, name: str, colour: Any, size: float = 0, hidden: bool = False) -> Points:
    x, y, z = points.T
    size = size or (5.5 if len(points) < _SPARSE else 2.7)
    return Points(x, y, z, size=size, opacity=1, name=name, colour=colour, hidden=hidden)


def _lines(ends: Any, name: str, colour: str, width: float) -> Line:
    segments = np.reshape(ends, (-1, 2, 3))
    gaps = np.full((len(segments), 1, 3), np.nan)
    x, y, z = np.concatenate([segments, gaps], axis=1).reshape(-1, 3).T
    return Line(x, y, z, width, name=name, colour=colour)


def _parts(cloud: Cloud, labels: Array, noun: str) -> Iterator[Points]:
    """A colour for each label from 1. They share one sample, so that density stays even."""
    rows, last = _rows(labels > 0), int(labels.max(initial=0))
    for number, colour in zip(range(1, min(last, _MOST_PARTS + 1) + 1), cycle(_PART_COLORS)):
        name = f"{noun} {number}" if number <= _MOST_PARTS else f"{noun}s {number} to {last}"
        part = rows[labels[rows].clip(max=_MOST_PARTS + 1) == number]
        yield _dots(cloud.points[part], name, colour, size=3.6)
