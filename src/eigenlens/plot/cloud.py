"""Three-dimensional views of clouds, with their planes, boxes, objects and normals."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np

from eigenlens.cloud import Alignment, Box, Cloud, Normals, Plane, SceneObject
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


@dataclass(frozen=True, eq=False)
class _Scene:
    """Map coordinates are drawn from a round ``origin`` nearby."""

    origin: Array
    size: float

    @classmethod
    def around(cls, cloud: Cloud) -> "_Scene":
        points = cloud.points[_shown(cloud.valid)]
        if not len(points):
            return cls(np.zeros(3), 1.0)
        size = float(np.linalg.norm(np.subtract(*np.quantile(points, [0.99, 0.01], axis=0)))) or 1.0
        unit, middle = 10 ** np.ceil(np.log10(size)), np.median(points, axis=0)
        return cls(np.where(np.abs(middle) > 10 * unit, np.floor(middle / unit) * unit, 0.0), size)

    def chart(self, marks: Sequence[Points | Line], up: Sequence[float] | None = None) -> Chart:
        x, y, z = (Axis(name, origin=at) for name, at in zip("xyz", self.origin, strict=True))
        return Chart(
            [mark for mark in marks if len(mark.x)], x, y, z, equal=True, height=600, up=up
        )


def _dots(points: Array, name: str, colour: Any, size: float = 0, hidden: bool = False) -> Points:
    x, y, z = points.T
    size = size or (5.5 if len(points) < _SPARSE else 2.7)
    return Points(x, y, z, size=size, opacity=1, name=name, colour=colour, hidden=hidden)


def _lines(segments: Array, name: str, colour: str, width: float) -> Line:
    gaps = np.full((len(segments), 1, 3), np.nan)
    x, y, z = np.concatenate([segments, gaps], axis=1).reshape(-1, 3).T
    return Line(x, y, z, width, name=name, colour=colour)


def _shaded(cloud: Cloud) -> Points:
    """Shading by height gives the eye some depth."""
    points = cloud.points[_shown(cloud.valid)]
    return _dots(points, "", Shade(compact(points[:, 2] - points[:1, 2]), None, (INK, SKY)))


def _parts(cloud: Cloud, parts: Sequence[Array], noun: str) -> list[Points]:
    """A colour for each array of rows. They share one sample, so that density stays even."""
    names = [f"{noun} {number}" for number in range(1, len(parts) + 1)]
    if len(parts) > _MOST_PARTS:
        parts = [*parts[:_MOST_PARTS], np.concatenate(parts[_MOST_PARTS:])]
        names[_MOST_PARTS:] = [f"{noun}s {_MOST_PARTS + 1} to {len(names)}"]
    share = MOST_SHOWN / max(sum(map(len, parts)), 1)
    samples = (cloud.points[x[sample_rows(len(x), int(share * len(x)) + 1)]] for x in parts)
    return [_dots(*each, size=3.6) for each in zip(samples, names, cycle(_PART_COLORS))]


def plane_view(cloud: Cloud, plane: Plane) -> Chart:
    """Inliers, outliers, the plane's outline and its normal."""
    scene, inliers = _Scene.around(cloud), cloud.points[_shown(plane.inliers)]
    within = (inliers - plane.point) @ plane.axes.T
    (left, bottom), (right, top) = within.min(axis=0), within.max(axis=0)
    ring = plane.point + [[left, bottom], [right, bottom], [right, top], [left, top]] @ plane.axes
    arrow = plane.point + np.outer([0, scene.size / 5], plane.normal)
    marks: list[Points | Line] = [
        _dots(inliers, "Points" if plane.threshold is None else "Inliers", BLUE),
        _dots(cloud.points[_shown(cloud.valid & ~plane.inliers)], "Outliers", ORANGE),
        _lines(np.stack([ring, np.roll(ring, 1, axis=0)], axis=1), "Plane", INK, 3),
        _lines(arrow[None], "Normal", GREEN, 8),
    ]
    return scene.chart(marks)


def distance_histogram(cloud: Cloud, plane: Plane) -> Chart:
    """Signed distances from the plane, out to a few thresholds, with the threshold marked."""
    distances = plane.distances(cloud)[cloud.valid]
    limit = 5 * (plane.threshold or plane.rms) or 1.0
    counts, edges = np.histogram(distances, _BINS, (-limit, limit))
    middles = (edges[1:] + edges[:-1]) / 2
    colors = [ORANGE if abs(x) > (plane.threshold or limit) else BLUE for x in middles]
    bars = Bars(middles, counts, width=0.95 * (edges[1] - edges[0]), colour=colors)
    return Chart([bars], Axis("Distance from the plane"), Axis("Points"), height=300)


def planes_view(cloud: Cloud, planes: Sequence[Plane]) -> Chart:
    """Each plane's points in a colour, and the others in grey."""
    scene, rest = _Scene.around(cloud), cloud.valid
    for plane in planes:
        rest &= ~plane.inliers
    marks = _parts(cloud, [np.flatnonzero(plane.inliers) for plane in planes], "Plane")
    return scene.chart([*marks, _dots(cloud.points[_shown(rest)], "Other", ZERO)])


def objects_view(cloud: Cloud, support: Plane, objects: Sequence[SceneObject]) -> Chart:
    """Each object in a colour and a box, on its support. The rest appears on a click."""
    scene, rest = _Scene.around(cloud), cloud.valid & ~support.inliers
    for thing in objects:
        rest[thing.indices] = False
    edges = np.reshape([thing.corners[_EDGES] for thing in objects], (-1, 2, 3))
    marks: list[Points | Line] = [
        _dots(cloud.points[_shown(support.inliers)], "Support", ZERO),
        *_parts(cloud, [thing.indices for thing in objects], "Object"),
        _lines(edges, "Boxes", INK, 2),
        _dots(cloud.points[_shown(rest)], "Other", MUTED, hidden=True),
    ]
    return scene.chart(marks, None if support.normal[2] > _LEVEL else support.normal.tolist())


def points_view(cloud: Cloud) -> Chart:
    """The points alone."""
    scene = _Scene.around(cloud)
    return scene.chart([_shaded(cloud)])


def box_view(cloud: Cloud, box: Box) -> Chart:
    """The points, the box's edges and its axes."""
    scene = _Scene.around(cloud)
    marks: list[Points | Line] = [_shaded(cloud), _lines(box.corners[_EDGES], "Box", INK, 3)]
    for index, color in enumerate((RED, GREEN, PINK)):
        segment = box.center + np.outer([0, 0.6 * box.extents[index]], box.axes[index])
        marks.append(_lines(segment[None], f"Axis {index + 1}", color, 7))
    return scene.chart(marks)


def normals_view(cloud: Cloud, normals: Normals) -> Chart:
    """Points coloured by their normal (x red, y green, z blue), some with the normal drawn."""
    scene, rows = _Scene.around(cloud), _shown(normals.valid)
    points, directions = cloud.points[rows], normals.normals[rows]
    channels = np.rint(110 * (directions + 1)).astype(int)
    colors = [f"#{red:02x}{green:02x}{blue:02x}" for red, green, blue in channels.tolist()]
    tips = points[:_HAIRS] + _HAIR_LENGTH * scene.size * directions[:_HAIRS]
    marks: list[Points | Line] = [
        _dots(points, "", colors),
        _dots(cloud.points[_shown(cloud.valid & ~normals.valid)], "No normal", MUTED),
        _lines(np.stack([points[:_HAIRS], tips], axis=1), "Normals", INK, 1.5),
    ]
    return scene.chart(marks)


def curvature_view(cloud: Cloud, normals: Normals) -> Chart:
    """Points coloured by their surface variation."""
    scene, rows = _Scene.around(cloud), _shown(normals.valid)
    values = normals.curvature[rows].astype(np.float32)
    shade = Shade(values, "Curvature", low=0, high=float(np.quantile(values, 0.98)) or 1)
    return scene.chart([_dots(cloud.points[rows], "", shade)])


def before_view(source: Cloud, target: Cloud) -> tuple[Chart, Array]:
    """Both clouds as given, and the shift that brought a distant source into view."""
    scene = _Scene.around(target)
    moving, fixed = (cloud.points[_shown(cloud.valid)] for cloud in (source, target))
    shift = np.median(fixed, axis=0) - np.median(moving, axis=0)
    shift *= np.linalg.norm(shift) > _APART * max(scene.size, _Scene.around(source).size)
    marks: list[Points | Line] = [
        _dots(fixed, "Target", BLUE),
        _dots(moving + shift, "Source", ORANGE),
    ]
    return scene.chart(marks), shift


def alignment_view(source: Cloud, target: Cloud, alignment: Alignment) -> Chart:
    """The target, and the source in its new pose."""
    scene, moved = _Scene.around(target), alignment.apply(source.points[_shown(source.valid)])
    fixed = _dots(target.points[_shown(target.valid)], "Target", BLUE)
    return scene.chart([fixed, _dots(moved, "Source, aligned", ORANGE)])


def _shown(mask: Array) -> Array:
    rows = np.flatnonzero(mask)
    return rows[sample_rows(len(rows), MOST_SHOWN)]
