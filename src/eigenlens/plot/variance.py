"""Figures of the spectrum: the scree plot and the cumulative variance."""

from typing import Any

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.plot.chart import Axis, Bars, Chart, Line, Points
from eigenlens.plot.style import BLUE, MUTED, RED, ZERO

# Beyond this ratio of first to last variance, only a log axis shows where the noise begins.
_LOG_RATIO = 100
# Up to this many bars, the kept ones have their shares written over them.
_MOST_WRITTEN = 16
_HEIGHT = 340


def scree_chart(variances: Array, total: float, kept: int, baseline: Array | None = None) -> Chart:
    """Each component's share of the variance, and the share that noise reaches."""
    shares = variances / (total or 1)
    near = shares[: 2 * kept + 2]
    log = bool(len(near) > 1 and near[0] > _LOG_RATIO * near[-1] > 0)
    marks: list[Any] = _curve(shares, kept)
    if not log:
        texts = [f"{100 * x:.0f}%" if i < kept else "" for i, x in enumerate(shares)]
        texts = texts if len(shares) <= _MOST_WRITTEN else []
        marks = [Bars(_numbers(shares), shares, texts=texts, colour=_colours(shares, kept))]
    if baseline is not None:
        noise = baseline / (total or 1)
        marks.append(Line(_numbers(noise), noise, dashed=True, colour=RED, name="Noise baseline"))
    scale = Axis("Share of the variance", percent=True, log=log, zero=not log)
    return Chart(marks, _component_axis(shares), scale, height=_HEIGHT)


def cumulative_chart(variances: Array, total: float, kept: int) -> Chart:
    """The share that the first components hold together."""
    marks = _curve(np.cumsum(variances) / (total or 1), kept)
    scale = Axis("Cumulative share", percent=True, range=(0, 1.03))
    return Chart(marks, _component_axis(variances), scale, height=_HEIGHT)


def _curve(shares: Array, kept: int) -> list[Any]:
    size, colours = 9 if len(shares) <= 40 else 5, _colours(shares, kept)
    points = Points(_numbers(shares), shares, size=size, opacity=1, colour=colours)
    return [Line(_numbers(shares), shares, width=1.2, colour=MUTED), points]


def _numbers(shares: Array) -> Array:
    return np.arange(1, len(shares) + 1)


def _colours(shares: Array, kept: int) -> list[str]:
    return [BLUE if place < kept else ZERO for place in range(len(shares))]


def _component_axis(shares: Array) -> Axis:
    return Axis("Component", whole=True, range=(0.4, len(shares) + 0.6))
