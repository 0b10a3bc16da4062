"""Three-dimensional views of clouds, with their planes, boxes, objects and normals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np

from eigenlens.cloud import Alignment, Box, Cloud, Normals, Plane, SceneObject
from eigenlens.cloud.points import UP, sample_rows
from eigenlens.core.typing import Array
from eigenlens.plot.style import (
    BLUE,
    GREEN,
    INK,
    MUTED,
    ORANGE,
    PALETTE,
    PINK,
    RED,
    RULE,
    SKY,
    TOP_LEGEND,
    axis,
    figure,
)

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
_PART_COLORS, _GREY = PALETTE[:6], "#c3ccd8"
# From this cosine, a support is seen with z up.
_LEVEL = 0.9
# Clouds this many sizes apart would each be a dot.
_APART = 5.0
# Corners of a box are joined when their numbers differ in one bit.
_EDGES = [(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit]
_MUTE = {"hoverinfo": "skip"}
_LEGEND = {**TOP_LEGEND, "itemsizing": "constant"}


@dataclass(frozen=True, eq=False)
class _Scene:
    """WebGL works in float32, so map coordinates are drawn from a round ``origin`` nearby."""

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

    def place(self, points: Array) -> dict[str, Array]:
        with np.errstate(over="ignore"):
            return dict(zip("xyz", (points - self.origin).astype(np.float32).T, strict=True))

    def dots(self, points: Array, name: str, color: Any, **marker: Any) -> dict[str, Any]:
        marker = {"size": 3 if len(points) < _SPARSE else 1.5, "color": color, **marker}
        style = {"type": "scatter3d", "mode": "markers", "name": name, "marker": marker}
        return {**style, **self.place(points), **self._hover(points)}

    def lines(self, segments: Array, name: str, color: str, width: float = 4) -> dict[str, Any]:
        gaps = np.full((len(segments), 1, 3), np.nan)
        path = self.place(np.concatenate([segments, gaps], axis=1).reshape(-1, 3))
        line = {"color": color, "width": width}
        return {"type": "scatter3d", "mode": "lines", "name": name, "line": line, **path} | _MUTE

    def shaded(self, cloud: Cloud) -> dict[str, Any]:
        """Shading by height gives the eye some depth."""
        points = cloud.points[_shown(cloud.valid)]
        dots = self.dots(points, "Points", self.place(points)["z"], colorscale=[[0, INK], [1, SKY]])
        return {**dots, "showlegend": False}

    def parts(self, cloud: Cloud, parts: Sequence[Array], noun: str) -> list[dict[str, Any]]:
        """A colour for each array of rows. They share one sample, so that density stays even."""
        names = [f"{noun} {number}" for number in range(1, len(parts) + 1)]
        if len(parts) > _MOST_PARTS:
            parts = [*parts[:_MOST_PARTS], np.concatenate(parts[_MOST_PARTS:])]
            names[_MOST_PARTS:] = [f"{noun}s {_MOST_PARTS + 1} to {len(names)}"]
        share = MOST_SHOWN / max(sum(map(len, parts)), 1)
        samples = (cloud.points[x[sample_rows(len(x), int(share * len(x)) + 1)]] for x in parts)
        return [
            self.dots(points, name, color, size=2)
            for points, name, color in zip(samples, names, cycle(_PART_COLORS))
        ]

    def _hover(self, points: Array) -> dict[str, Any]:
        """The true coordinates, which only float64 can hold."""
        if not self.origin.any():
            return {}
        decimals = max(5 - int(np.log10(self.size)), 0)
        lines = (f"{x}: %{{customdata[{i}]:,.{decimals}f}}" for i, x in enumerate("xyz"))
        return {"customdata": points, "hovertemplate": "<br>".join(lines)}

    def figure(self, traces: Sequence[Mapping[str, Any]], up: Any = UP) -> dict[str, Any]:
        drawn = [trace for trace in traces if len(trace["x"])]
        sides = _proportions([trace for trace in drawn if "visible" not in trace])
        axes = {
            f"{x}axis": _axis(x, shift, sides[x])
            for x, shift in zip("xyz", self.origin, strict=True)
        }
        scene = {**axes, "aspectmode": "manual", "aspectratio": sides}
        scene |= {"camera": _camera(np.array(up)), "dragmode": "turntable" if up is UP else "orbit"}
        margin = {"l": 0, "r": 0, "t": 10, "b": 0}
        return figure(
            drawn, scene=scene, height=600, margin=margin, legend=_LEGEND, showlegend=True
        )


def plane_view(cloud: Cloud, plane: Plane) -> dict[str, Any]:
    """Inliers, outliers, the plane's outline and its normal."""
    scene, inliers = _Scene.around(cloud), cloud.points[_shown(plane.inliers)]
    within = (inliers - plane.point) @ plane.axes.T
    (left, bottom), (right, top) = within.min(axis=0), within.max(axis=0)
    ring = plane.point + [[left, bottom], [right, bottom], [right, top], [left, top]] @ plane.axes
    arrow = plane.point + np.outer([0, scene.size / 5], plane.normal)
    traces = [
        scene.dots(inliers, "Points" if plane.threshold is None else "Inliers", BLUE),
        scene.dots(cloud.points[_shown(cloud.valid & ~plane.inliers)], "Outliers", ORANGE),
        scene.lines(np.stack([ring, np.roll(ring, 1, axis=0)], axis=1), "Plane", INK, 3),
        scene.lines(arrow[None], "Normal", GREEN, 8),
    ]
    return scene.figure(traces)


def distance_histogram(cloud: Cloud, plane: Plane) -> dict[str, Any]:
    """Signed distances from the plane, out to a few thresholds, with the threshold marked."""
    distances = plane.distances(cloud)[cloud.valid]
    limit = 5 * (plane.threshold or plane.rms) or 1.0
    counts, edges = np.histogram(distances, _BINS, (-limit, limit))
    middles = (edges[1:] + edges[:-1]) / 2
    colors = [ORANGE if abs(x) > (plane.threshold or limit) else BLUE for x in middles]
    bars = {"type": "bar", "x": middles, "y": counts, "marker": {"color": colors}, "name": ""}
    titles = {"xaxis": axis("Distance from the plane"), "yaxis": axis("Points")}
    return figure([bars], **titles, bargap=0.05, height=300)


def planes_view(cloud: Cloud, planes: Sequence[Plane]) -> dict[str, Any]:
    """Each plane's points in a colour, and the others in grey."""
    scene, rest = _Scene.around(cloud), cloud.valid
    for plane in planes:
        rest &= ~plane.inliers
    traces = scene.parts(cloud, [np.flatnonzero(plane.inliers) for plane in planes], "Plane")
    return scene.figure([*traces, scene.dots(cloud.points[_shown(rest)], "Other", _GREY)])


def objects_view(cloud: Cloud, support: Plane, objects: Sequence[SceneObject]) -> dict[str, Any]:
    """Each object in a colour and a box, on its support. The rest appears on a click."""
    scene, rest = _Scene.around(cloud), cloud.valid & ~support.inliers
    for thing in objects:
        rest[thing.indices] = False
    edges = np.reshape([thing.corners[_EDGES] for thing in objects], (-1, 2, 3))
    traces = [
        scene.dots(cloud.points[_shown(support.inliers)], "Support", _GREY),
        *scene.parts(cloud, [thing.indices for thing in objects], "Object"),
        scene.lines(edges, "Boxes", INK, 2),
        {**scene.dots(cloud.points[_shown(rest)], "Other", MUTED), "visible": "legendonly"},
    ]
    return scene.figure(traces, UP if support.normal[2] > _LEVEL else support.normal)


def points_view(cloud: Cloud) -> dict[str, Any]:
    """The points alone."""
    scene = _Scene.around(cloud)
    return scene.figure([scene.shaded(cloud)])


def box_view(cloud: Cloud, box: Box) -> dict[str, Any]:
    """The points, the box's edges and its axes."""
    scene = _Scene.around(cloud)
    traces = [scene.shaded(cloud), scene.lines(box.corners[_EDGES], "Box", INK, 3)]
    for index, color in enumerate((RED, GREEN, PINK)):
        segment = box.center + np.outer([0, 0.6 * box.extents[index]], box.axes[index])
        traces.append(scene.lines(segment[None], f"Axis {index + 1}", color, 7))
    return scene.figure(traces)


def normals_view(cloud: Cloud, normals: Normals) -> dict[str, Any]:
    """Points coloured by their normal (x red, y green, z blue), some with the normal drawn."""
    scene, rows = _Scene.around(cloud), _shown(normals.valid)
    points, directions = cloud.points[rows], normals.normals[rows]
    channels = np.rint(110 * (directions + 1)).astype(int)
    colors = [f"#{red:02x}{green:02x}{blue:02x}" for red, green, blue in channels.tolist()]
    tips = points[:_HAIRS] + _HAIR_LENGTH * scene.size * directions[:_HAIRS]
    traces = [
        {**scene.dots(points, "Points", colors), "showlegend": False},
        scene.dots(cloud.points[_shown(cloud.valid & ~normals.valid)], "No normal", MUTED),
        scene.lines(np.stack([points[:_HAIRS], tips], axis=1), "Normals", INK, 1.5),
    ]
    return scene.figure(traces)


def curvature_view(cloud: Cloud, normals: Normals) -> dict[str, Any]:
    """Points coloured by their surface variation."""
    scene, rows = _Scene.around(cloud), _shown(normals.valid)
    values = normals.curvature[rows].astype(np.float32)
    scale = {"colorscale": "Viridis", "cmin": 0, "cmax": float(np.quantile(values, 0.98)) or 1}
    bar = {"title": {"text": "Curvature"}, "thickness": 12, "len": 0.6}
    dots = scene.dots(cloud.points[rows], "Points", values, colorbar=bar, **scale)
    return scene.figure([{**dots, "showlegend": False}])


def before_view(source: Cloud, target: Cloud) -> tuple[dict[str, Any], Array]:
    """Both clouds as given, and the shift that brought a distant source into view."""
    scene = _Scene.around(target)
    moving, fixed = (cloud.points[_shown(cloud.valid)] for cloud in (source, target))
    shift = np.median(fixed, axis=0) - np.median(moving, axis=0)
    shift *= np.linalg.norm(shift) > _APART * max(scene.size, _Scene.around(source).size)
    traces = [scene.dots(fixed, "Target", BLUE), scene.dots(moving + shift, "Source", ORANGE)]
    return scene.figure(traces), shift


def alignment_view(source: Cloud, target: Cloud, alignment: Alignment) -> dict[str, Any]:
    """The target, and the source in its new pose."""
    scene, moved = _Scene.around(target), alignment.apply(source.points[_shown(source.valid)])
    fixed = scene.dots(target.points[_shown(target.valid)], "Target", BLUE)
    return scene.figure([fixed, scene.dots(moved, "Source, aligned", ORANGE)])


def _shown(mask: Array) -> Array:
    rows = np.flatnonzero(mask)
    return rows[sample_rows(len(rows), MOST_SHOWN)]


def _camera(up: Array) -> dict[str, Any]:
    """From above and aside. A tilted support is seen from −z, where a depth camera stands."""
    aside = np.array([1.1, -1.5, 0]) if up[2] > _LEVEL else np.array([0.4, -0.2, -1.8])
    aside -= (aside @ up) * up
    places = {
        "eye": 1.85 * aside / np.linalg.norm(aside) + 0.9 * up,
        "center": -0.15 * up,
        "up": up,
    }
    return {key: dict(zip("xyz", place.tolist(), strict=True)) for key, place in places.items()}


def _axis(name: str, shift: float, side: float) -> dict[str, Any]:
    title = f"{name} {'−' if shift > 0 else '+'} {abs(shift):,.12g}" if shift else name
    ticks = {"nticks": 2 + int(5 * side), "tickfont": {"size": 11}}
    return {"title": {"text": title}, "gridcolor": RULE, "zeroline": False, **ticks}


def _proportions(traces: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """True proportions that fill the frame. Plotly's own put the eye inside flat scenes."""
    spans = {x: np.concatenate([trace[x] for trace in traces] or [np.zeros(1)]) for x in "xyz"}
    lengths = {x: float(np.ptp(values[np.isfinite(values)])) for x, values in spans.items()}
    lengths = {x: max(length, 0.01 * max(lengths.values())) or 1.0 for x, length in lengths.items()}
    # A flat scene can be drawn larger than a deep one before its corners leave the frame.
    room = np.linalg.norm([lengths["x"], lengths["y"], 1.7 * lengths["z"]])
    return {x: float(1.9 * length / room) for x, length in lengths.items()}
