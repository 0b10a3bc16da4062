"""The figures of a monitor's check."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.plot.style import BLUE, INK, MUTED, PALETTE, RED, as_text, axis, figure

# Beyond this many points, SVG markers make the page slow.
_WEBGL_POINTS = 3000
# Values below this share of the limit are drawn there, or they would take up most of a log axis.
_FLOOR = 1e-3
# An axis of fewer decades gets ticks at 1, 2 and 5.
_FEW_DECADES = 3
_LEGEND = {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "itemsizing": "constant"}
_LIMIT_LINE = {"color": INK, "width": 1.2, "dash": "dash"}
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
    """A statistic in row order. Unreadable rows, whose value is infinite, line the top."""
    unreadable = np.isinf(values)
    values = _floored(np.where(unreadable, np.nan, values), limit)
    values[unreadable] = 2 * np.nanmax(values, initial=limit)
    traces = [
        _markers(points, ~points.alarm, rows, values, "normal", BLUE, False),
        _markers(points, points.alarm & ~unreadable, rows, values, "alarm", RED, True),
        _markers(points, unreadable, rows, values, "unreadable", INK, True),
    ]
    return figure(
        [trace for trace in traces if len(trace["x"])],
        xaxis=axis("Row", zeroline=False),
        yaxis=_log_axis(title, values, limit),
        shapes=[_limit("y", limit)],
        showlegend=True,
        legend=_LEGEND,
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
        shapes=[_limit("x", t2_limit), _limit("y", spe_limit)],
        showlegend=True,
        legend=_LEGEND,
        height=460,
    )


def score_plot(points: Points, scores: Array, shares: Array, radii: Array) -> dict[str, Any]:
    """The rows on the first two components, around the ellipse of the good rows."""
    x, y = map(float, radii)
    return figure(
        _by_class(points, scores[:, 0], scores[:, 1]),
        xaxis=axis(f"PC1 ({shares[0]:.1%})"),
        yaxis=axis(f"PC2 ({shares[1]:.1%})"),
        shapes=[{"type": "circle", "x0": -x, "x1": x, "y0": -y, "y1": y, "line": _LIMIT_LINE}],
        showlegend=True,
        legend=_LEGEND,
        height=460,
    )


def contributions(features: Sequence[Any], shares: Array) -> dict[str, Any]:
    """One row's signed shares: low features to the left, high ones to the right."""
    bars = _bars(features, shares, "%{x:.1%}")
    bars["marker"] = {"color": [_DIRECTIONS["high" if x > 0 else "low"] for x in shares]}
    scale = axis("← low     share of the score     high →", tickformat=".0%", range=[-1, 1])
    return figure([bars], xaxis=scale, yaxis=_names_axis(features), height=364)


def leading_causes(causes: Mapping[tuple[Any, str], int], most: int) -> dict[str, Any]:
    """How many alarms each feature leads, by direction."""
    totals: Counter[Any] = Counter()
    for (feature, _), count in causes.items():
        totals[feature] += count
    features = [feature for feature, _ in totals.most_common(most)]
    traces = [
        _bars(features, [causes.get((feature, direction), 0) for feature in features], "%{x:,}")
        | {"name": direction, "marker": {"color": colour}}
        for direction, colour in _DIRECTIONS.items()
    ]
    legend = {**_LEGEND, "traceorder": "normal"}
    return figure(
        traces, xaxis=axis("Alarms"), yaxis=_names_axis(features), barmode="stack", legend=legend
    )


def detection(counts: Sequence[tuple[str, int, int]], false_alarm: float) -> dict[str, Any]:
    """The share of each class that alarms, beside the rate for good rows."""
    names = [name for name, _, _ in counts]
    bars = _bars(names, [alarms / rows for _, rows, alarms in counts], "%{x:.1%}")
    bars["text"] = [f"{alarms:,} of {rows:,}" for _, rows, alarms in counts]
    bars |= {"marker": {"color": BLUE}, "textposition": "auto"}
    return figure(
        [bars],
        xaxis=axis("Alarms (the line is the false-alarm rate)", tickformat=".0%", range=[0, 1]),
        yaxis=_names_axis(names),
        shapes=[_limit("x", false_alarm)],
        height=min(110 + 36 * len(names), 900),
    )


def _by_class(points: Points, x: Array, y: Array) -> list[dict[str, Any]]:
    """Colour tells the class, if there are classes, and a cross an alarm."""
    alarm = points.alarm
    if points.classes is None:
        return [
            _markers(points, ~alarm, x, y, "normal", BLUE, False),
            _markers(points, alarm, x, y, "alarm", RED, True),
        ]
    traces = []
    for (name, _), colour in zip(Counter(points.classes.tolist()).most_common(), cycle(PALETTE)):
        members = points.classes == name
        parts = [(members & (alarm == flagged), flagged) for flagged in (False, True)]
        for number, (which, flagged) in enumerate(part for part in parts if part[0].any()):
            trace = _markers(points, which, x, y, name, colour, flagged)
            traces.append(trace | {"legendgroup": as_text(name), "showlegend": number == 0})
    key = {"symbol": "x", "color": MUTED}
    return [*traces, {"x": [None], "y": [None], "mode": "markers", "name": "alarm", "marker": key}]


def _markers(
    points: Points, which: Array, x: Array, y: Array, name: str, colour: str, flagged: bool
) -> dict[str, Any]:
    look = {"symbol": "x", "size": 6} if flagged else {"size": 4.5, "opacity": 0.55}
    return {
        "type": "scattergl" if len(which) > _WEBGL_POINTS else "scatter",
        "mode": "markers",
        "name": as_text(name),
        "x": x[which],
        "y": y[which],
        "text": [as_text(label) for label in points.ids[which]],
        "marker": {"color": colour, **look},
        "hovertemplate": "%{text}<br>%{x:.6~r}, %{y:.4~r}",
    }


def _bars(names: Sequence[Any], values: Any, number: str) -> dict[str, Any]:
    return {
        "type": "bar",
        "orientation": "h",
        "x": np.asarray(values, float),
        "y": list(range(len(names))),
        "hovertemplate": f"{number}<extra></extra>",
    }


def _names_axis(names: Sequence[Any]) -> dict[str, Any]:
    ticks = {"tickvals": list(range(len(names))), "ticktext": [as_text(name) for name in names]}
    return axis(autorange="reversed", showgrid=False, zeroline=False, ticklabelstandoff=6) | ticks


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
    return settings | {"dtick": 1 + (high - low) // 8, "exponentformat": "power"}


def _limit(along: str, value: float) -> dict[str, Any]:
    across = "x" if along == "y" else "y"
    ends = {f"{along}0": value, f"{along}1": value, f"{across}0": 0, f"{across}1": 1}
    return {"type": "line", f"{across}ref": "paper", "line": _LIMIT_LINE, **ends}
