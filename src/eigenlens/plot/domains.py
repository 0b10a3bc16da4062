"""Figures of two domains: their rows, their principal angles and their features."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eigenlens.core.typing import Array
from eigenlens.core.wording import component_names
from eigenlens.plot.chart import Axis, Bars, Catalogue, Chart, Line, Points, Rule, compact
from eigenlens.plot.columns import rows_height
from eigenlens.plot.plane import ellipses
from eigenlens.plot.style import BLUE, GREEN, GRID, MUTED, ORANGE

_SOURCE, _ADAPTED, _TARGET = ("Source", BLUE), ("Adapted source", GREEN), ("Target", ORANGE)
_ELLIPSE_DEVIATIONS = 2
_MARGIN = 0.05


def before_and_after(before: Array, after: Array, target: Array, titles: list[str]) -> list[Chart]:
    """Two maps of the first two scores, on the same axes. One score is drawn against zero."""
    source, adapted, goal = (
        _cloud(np.pad(scores, ((0, 0), (0, 1)))[:, :2].T, *look)
        for scores, look in ((before, _SOURCE), (after, _ADAPTED), (target, _TARGET))
    )
    everything = np.hstack([[mark.x, mark.y] for mark in (*source, *adapted, *goal)])
    low, high = everything.min(axis=1), everything.max(axis=1)
    room = _MARGIN * np.where(high > low, high - low, 1)
    x, y = (Axis([*titles, ""][j], range=(low[j] - room[j], high[j] + room[j])) for j in range(2))
    return [Chart([moving[0], *goal, moving[1]], x, y) for moving in (source, adapted)]


def deviations(before: Array, after: Array, target: Array) -> Chart:
    """Each sample's standard deviation along the components."""
    marks = [
        _dotted(np.arange(len(values)), values, *look, dashed=look is _ADAPTED)
        for values, look in ((before, _SOURCE), (after, _ADAPTED), (target, _TARGET))
    ]
    components = Axis(names=component_names(len(target)))
    return Chart(marks, components, Axis("Standard deviation", zero=True), height=320)


def angles(measured: Array, baseline: Array, limit: Array) -> Chart:
    """The principal angles in degrees, over what sampling alone gives."""
    x = np.arange(1, len(measured) + 1)
    marks = [
        Bars(x, limit, width=1, name="95% limit", colour=GRID),
        _dotted(x, baseline, "Baseline", MUTED, dashed=True),
        _dotted(x, measured, "Source against target", BLUE),
    ]
    across = Axis("Principal angle", whole=True, range=(0.5, len(x) + 0.5))
    return Chart(marks, across, Axis("Degrees", range=(0, 93)), height=340)


def feature_shifts(names: Iterable[object], shifts: ArrayLike, marked: ArrayLike) -> Chart:
    """Each feature's shift in standard deviations; ``marked`` ones are in colour."""
    x = Axis("Shift in standard deviations", zero=True)
    return _by_feature(names, np.asarray(shifts), marked, x, 0)


def feature_spreads(names: Iterable[object], ratios: ArrayLike, marked: ArrayLike) -> Chart:
    """Each feature's ratio of standard deviations; ``marked`` ones are in colour."""
    x = Axis("Ratio of standard deviations", log=True)
    return _by_feature(names, np.asarray(ratios), marked, x, 1)


def _by_feature(
    names: Iterable[object], values: Array, marked: ArrayLike, x: Axis, equal: float
) -> Chart:
    features, colours = Catalogue("feature", names), np.where(marked, BLUE, MUTED).tolist()
    values, rows = np.where(np.isfinite(values), values, np.nan), np.arange(len(features))
    stems = np.column_stack([np.full(len(rows), equal), values, np.full(len(rows), np.nan)])
    marks = [
        Line(stems.ravel(), rows.repeat(3), colour=GRID),
        Points(values, rows, size=10, opacity=1, colour=colours, items=features.all),
        Rule(x=equal),
    ]
    down = Axis(names=list(features.names), range=(-0.5, len(rows) - 0.5), reversed=True)
    return Chart(marks, x, down, height=rows_height(len(rows)))


def _dotted(x: Array, y: Array, name: str, colour: str, dashed: bool = False) -> list[Any]:
    line = Line(x, y, dashed=dashed, name=name, colour=colour)
    return [line, Points(x, y, size=6, opacity=1, group=name, colour=colour)]


def _cloud(points: Array, name: str, colour: str) -> tuple[Points, Line]:
    (x, y), (across, up) = compact(points), ellipses(points, _ELLIPSE_DEVIATIONS)
    outline = Line(across[0], up[0, 1], width=2, colour=colour, group=name)
    return Points(x, y, colour=colour, name=name), outline
