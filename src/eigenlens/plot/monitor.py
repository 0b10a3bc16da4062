"""The figures of a monitor's fit and check."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array
from eigenlens.plot import marks
from eigenlens.plot.colouring import layers
from eigenlens.plot.marks import LIMIT_LINE, as_texts, bars, limit_lines
from eigenlens.plot.style import (
    BLUE,
    INK,
    MUTED,
    RED,
    TOP_LEGEND,
    as_text,
    axis,
    figure,
    named_axis,
)

# Values below this share of the limit are drawn there, or they would take up most of a log axis.
_FLOOR = 1e-3
# An axis of fewer decades gets ticks at 1, 2 and 5.
_FEW_DECADES = 3
_DIRECTIONS = {"high": RED, "low": BLUE}


@dataclass(frozen=True, eq=False)
class Points:
    """The rows that are drawn: their IDs, whether each is an alarm, and their classes if any."""

    ids: Array
    alarm: Array
    classes: Array | None = None


def control_chart(
    points: Points, rows: Array, values: Array, title: str, limit: float
) -> dict[str, Any]:
    """A statistic over ``rows``, which are numbers or times. Unreadable rows line the top."""
    timed = rows.dtype.kind == "M"
    if timed:  # A date axis takes milliseconds.
        rows = np.where(np.isnat(rows), np.nan, rows.astype("datetime64[ms]").astype(np.int64))
    unreadable = np.isinf(values)
    values = _floored(np.where(unreadable, np.nan, values), limit)
    values[unreadable] = 2 * np.nanmax(values, initial=limit)
    traces = [
        _markers(points, ~points.alarm, rows, values, "normal", {"color": BLUE}, False),
        _markers(points, points.alarm & ~unreadable, rows, values, "alarm", {"color": RED}, True),
        _markers(points, unreadable, rows, values, "unreadable", {"color": INK}, True),
    ]
    hover = {"hovertemplate": "%{text}<br>%{x|%Y-%m-%d %H:%M:%S}, %{y:.4~r}"} if timed else {}
    return figure(
        [trace | hover for trace in traces if len(trace["x"])],
        xaxis=axis("Time", type="date") if timed else axis("Row", zeroline=False),
        yaxis=_log_axis(title, values, limit),
        shapes=limit_lines(y=limit),
        showlegend=True,
        legend=TOP_LEGEND,
        height=340,
    )


def distance_map(
    points: Points, t2: Array, spe: Array, t2_limit: float, spe_limit: float
) -> dict[str, Any]:
    """Each row's T² against its SPE."""
    t2, spe = _floored(t2, t2_limit), _floored(spe, spe_limit)
    return figure(
        _by_class(points, t2, spe),
        xaxis=_log_axis("T²", t2, t2_limit),
        yaxis=_log_axis("SPE", spe, spe_limit),
        shapes=limit_lines(x=t2_limit, y=spe_limit),
        showlegend=True,
        legend=TOP_LEGEND,
        height=460,
    )


def score_plot(points: Points, scores: Array, shares: Array, radii: Array | None) -> dict[str, Any]:
    """The rows on the first two components, around the ellipse of the good rows."""
    shapes = []
    if radii is not None:
        x, y = map(float, radii)
        shapes = [{"type": "circle", "x0": -x, "x1": x, "y0": -y, "y1": y, "line": LIMIT_LINE}]
    return figure(
        _by_class(points, scores[:, 0], scores[:, 1]),
        xaxis=axis(f"PC1 ({shares[0]:.1%})"),
        yaxis=axis(f"PC2 ({shares[1]:.1%})"),
        shapes=shapes,
        showlegend=True,
        legend=TOP_LEGEND,
        height=460,
    )


def contributions(features: Sequence[Any], shares: Array) -> dict[str, Any]:
    """An event's signed shares: low features to the left, high ones to the right."""
    trace = bars(features, shares, ".1%")
    trace["marker"] = {"color": [_DIRECTIONS["high" if x > 0 else "low"] for x in shares]}
    scale = axis("← low     share of the score     high →", tickformat=".0%", range=[-1, 1])
    return figure([trace], xaxis=scale, yaxis=_names_axis(features), height=364)


def sensitivity(features: Sequence[Any], shifts: Array) -> dict[str, Any]:
    """The smallest shift of each feature that alarms."""
    trace = bars(features, shifts, ".2f") | {"marker": {"color": BLUE}}
    return figure(
        [trace],
        xaxis=axis("Smallest shift that alarms, in standard deviations"),
        yaxis=_names_axis(features),
        height=marks.bars_height(len(features)),
    )


def leading_causes(causes: Mapping[tuple[Any, str], int], most: int) -> dict[str, Any]:
    """How many alarms each feature leads, by direction."""
    totals: Counter[Any] = Counter()
    for (feature, _), count in causes.items():
        totals[feature] += count
    features = [feature for feature, _ in totals.most_common(most)]
    traces = [
        bars(features, [causes.get((feature, direction), 0) for feature in features], ",")
        | {"name": direction, "marker": {"color": colour}}
        for direction, colour in _DIRECTIONS.items()
    ]
    legend = {**TOP_LEGEND, "traceorder": "normal"}
    return figure(
        traces, xaxis=axis("Alarms"), yaxis=_names_axis(features), barmode="stack", legend=legend
    )


def detection(counts: Sequence[tuple[str, int, int]], false_alarm: float) -> dict[str, Any]:
    """The share of each class that alarms, beside the rate for good rows."""
    names = [name for name, _, _ in counts]
    trace = bars(names, [alarms / rows for _, rows, alarms in counts], ".1%")
    trace["text"] = [f"{alarms:,} of {rows:,}" for _, rows, alarms in counts]
    trace |= {"marker": {"color": BLUE}, "textposition": "auto"}
    return figure(
        [trace],
        xaxis=axis("Alarms (the line is the false-alarm rate)", tickformat=".0%", range=[0, 1]),
        yaxis=_names_axis(names),
        shapes=limit_lines(x=false_alarm),
        height=min(110 + 36 * len(names), 900),
    )


def _by_class(points: Points, x: Array, y: Array) -> list[dict[str, Any]]:
    """Colour tells the class, if there are classes, and a cross an alarm."""
    alarm = points.alarm
    if points.classes is None:
        return [
            _markers(points, ~alarm, x, y, "normal", {"color": BLUE}, False),
            _markers(points, alarm, x, y, "alarm", {"color": RED}, True),
        ]
    traces = []
    for layer in layers(pd.Series(points.classes), len(alarm)):
        members, name = np.isin(np.arange(len(alarm)), layer.rows), as_text(layer.name)
        for flagged in (False, True):
            which = members & (alarm == flagged)
            trace = _markers(points, which, x, y, layer.name, layer.marker, flagged)
            traces.append(trace | {"legendgroup": name, "showlegend": False})
        traces.append(_key(name, layer.marker))
    return [*traces, _key("alarm", {"symbol": "x", "color": MUTED})]


def _key(name: str, marker: Mapping[str, Any]) -> dict[str, Any]:
    """A legend entry alone: a class whose rows all alarm must not show as a cross."""
    nothing = {"x": [None], "y": [None], "mode": "markers"}
    return nothing | {"name": name, "legendgroup": name, "marker": {**marker, "size": 8}}


def _markers(
    points: Points,
    which: Array,
    x: Array,
    y: Array,
    name: str,
    marker: Mapping[str, Any],
    flagged: bool,
) -> dict[str, Any]:
    look = {"symbol": "x", "size": 6, "opacity": 1} if flagged else {"size": 4.5, "opacity": 0.55}
    ids = as_texts(points.ids[which])
    trace = marks.points(x[which], y[which], ids, {**marker, **look}, len(which))
    # Row numbers need all their digits.
    return trace | {"name": as_text(name), "hovertemplate": "%{text}<br>%{x:.6~r}, %{y:.4~r}"}


def _names_axis(names: Sequence[Any]) -> dict[str, Any]:
    return named_axis(names, autorange="reversed")


def _floored(values: Array, limit: float) -> Array:
    return np.maximum(values, _FLOOR * limit)


def _log_axis(title: str, values: Array, limit: float) -> dict[str, Any]:
    """An axis that holds the values and the limit."""
    low, high = np.log10([np.nanmin(values, initial=limit), np.nanmax(values, initial=limit)])
    margin = 0.05 * max(high - low, 1)
    settings = axis(title, type="log", range=[low - margin, high + margin])
    if high - low < _FEW_DECADES:
        ticks = np.outer(10 ** np.arange(np.floor(low), high + 1), [1, 2, 5]).ravel().tolist()
        return settings | {"tickvals": ticks, "ticktext": [f"{tick:g}" for tick in ticks]}
    return settings | {"dtick": 1 + (high - low) // 8, "tickformat": "~g"}
