"""Figures of two domains: their rows, their principal angles and their features."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eigenlens.core.typing import Array
from eigenlens.core.wording import component_names
from eigenlens.plot.marks import as_texts, bars_height, ellipse
from eigenlens.plot.style import (
    BLUE,
    GREEN,
    INK,
    MUTED,
    ORANGE,
    RULE,
    TOP_LEGEND,
    axis,
    figure,
    named_axis,
)

Spec = dict[str, Any]

_SOURCE, _ADAPTED, _TARGET = ("Source", BLUE), ("Adapted source", GREEN), ("Target", ORANGE)
_ELLIPSE_DEVIATIONS = 2
_MARGIN = 0.05


def before_and_after(before: Array, after: Array, target: Array, titles: list[str]) -> list[Spec]:
    """Two maps of the first two scores, on the same axes. One score is drawn against zero."""
    planes = [np.pad(scores, ((0, 0), (0, 1)))[:, :2] for scores in (before, after, target)]
    outlines = [ellipse(plane.T, _ELLIPSE_DEVIATIONS).T for plane in planes]
    everything = np.vstack([*planes, *outlines])
    low, high = everything.min(axis=0), everything.max(axis=0)
    room = _MARGIN * np.where(high > low, high - low, 1)
    titles = [*titles, ""]
    x, y = (axis(titles[j], range=[low[j] - room[j], high[j] + room[j]]) for j in range(2))
    goal = _cloud(planes[2], outlines[2], *_TARGET)
    return [
        figure([*_cloud(plane, outline, *look), *goal], xaxis=x, yaxis=y, legend=TOP_LEGEND)
        for plane, outline, look in zip(planes, outlines, (_SOURCE, _ADAPTED), strict=False)
    ]


def deviations(before: Array, after: Array, target: Array) -> Spec:
    """Each sample's standard deviation along the components."""
    names = component_names(len(target))
    traces = [
        {"x": names, "y": values, "name": name, "mode": "lines+markers", "line": {"color": colour}}
        for values, (name, colour) in ((before, _SOURCE), (after, _ADAPTED), (target, _TARGET))
    ]
    y = axis("Standard deviation", rangemode="tozero")
    return figure(traces, xaxis=axis(), yaxis=y, legend=TOP_LEGEND, height=320)


def angles(measured: Array, baseline: Array, limit: Array) -> Spec:
    """The principal angles in degrees, over what sampling alone gives."""
    x = np.arange(1, len(measured) + 1)
    traces = [
        {"type": "bar", "y": limit, "name": "95% limit", "marker": {"color": RULE}, "width": 1},
        {"y": baseline, "name": "Baseline", "line": {"color": MUTED, "dash": "dash"}},
        {"y": measured, "name": "Source against target", "line": {"color": BLUE}},
    ]
    for line in traces[1:]:
        line["mode"] = "lines+markers"
    return figure(
        [{**trace, "x": x, "hovertemplate": "%{y:.1f}°"} for trace in traces],
        xaxis=axis("Principal angle", dtick=max(1, len(measured) // 20)),
        yaxis=axis("Degrees", range=[0, 93], dtick=15),
        legend=TOP_LEGEND,
        hovermode="x unified",
        height=340,
    )


def feature_shifts(names: Iterable[object], shifts: ArrayLike, marked: ArrayLike) -> Spec:
    """Each feature's shift in standard deviations; ``marked`` ones are in colour."""
    x = axis("Shift in standard deviations", rangemode="tozero")
    return _by_feature(names, np.asarray(shifts), marked, x, 0)


def feature_spreads(names: Iterable[object], ratios: ArrayLike, marked: ArrayLike) -> Spec:
    """Each feature's ratio of standard deviations; ``marked`` ones are in colour."""
    x = axis("Ratio of standard deviations", type="log", minorloglabels="complete")
    return _by_feature(names, np.asarray(ratios), marked, x, 1)


def _by_feature(
    names: Iterable[object], values: Array, marked: ArrayLike, x: Spec, equal: float
) -> Spec:
    labels = list(names)
    rule = {"x": [equal] * 2, "y": [-0.5, len(labels) - 0.5], "mode": "lines", "hoverinfo": "skip"}
    dots = {
        "x": np.where(np.isfinite(values), values, np.nan),
        "y": np.arange(len(labels)),
        "mode": "markers",
        "marker": {"size": 10, "color": np.where(marked, BLUE, MUTED).tolist()},
        "text": as_texts(labels),
        "hovertemplate": "%{text}: %{x:.3g}<extra></extra>",
    }
    return figure(
        [{**rule, "line": {"color": INK, "width": 1}}, dots],
        xaxis=x,
        yaxis=named_axis(labels, range=[len(labels) - 0.5, -0.5]) | {"showgrid": True},
        showlegend=False,
        height=bars_height(len(labels)),
    )


def _cloud(points: Array, outline: Array, name: str, colour: str) -> list[Spec]:
    few = len(points) < 200
    marker = {"color": colour, "size": 7 if few else 4, "opacity": 0.75 if few else 0.45}
    shared = {"name": name, "legendgroup": name, "hoverinfo": "skip"}
    ring = {
        "mode": "lines",
        "line": {"color": colour, "width": 2},
        "showlegend": False,
        "zorder": 1,
    }
    return [
        {**shared, "x": points[:, 0], "y": points[:, 1], "mode": "markers", "marker": marker},
        {**shared, "x": outline[:, 0], "y": outline[:, 1], **ring},
    ]
