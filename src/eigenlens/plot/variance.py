"""Figures of the spectrum: the scree plot and the cumulative variance."""

from typing import Any

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.plot.style import BLUE, MUTED, RED, TOP_LEGEND, axis, figure

# Beyond this ratio of first to last variance, only a log axis shows where the noise begins.
_LOG_RATIO = 100
# Up to this many components each gets a tick.
_MOST_TICKS = 16


def scree_figure(
    variances: Array, total: float, kept: int, baseline: Array | None = None
) -> dict[str, Any]:
    """Each component's share of the variance, and the share that noise reaches."""
    shares = variances / (total or 1)
    traces = [_curve(shares, kept, "Data")]
    if baseline is not None:
        traces.append(
            {
                "type": "scatter",
                "mode": "lines",
                "name": "Noise baseline",
                "x": np.arange(1, len(baseline) + 1),
                "y": baseline / (total or 1),
                "line": {"color": RED, "dash": "dash", "width": 2},
                "hovertemplate": "Noise at PC%{x}: %{y:.2%}<extra></extra>",
            }
        )
    near = shares[: 2 * kept + 2]
    logarithmic = len(near) > 1 and near[0] > _LOG_RATIO * near[-1] > 0
    scale = {"type": "log", "dtick": 1} if logarithmic else {"rangemode": "tozero"}
    return figure(
        traces,
        xaxis=_component_axis(len(shares)),
        yaxis=axis("Share of the variance", tickformat="~p", **scale),
        legend=TOP_LEGEND,
        showlegend=baseline is not None,
        height=360,
    )


def cumulative_figure(variances: Array, total: float, kept: int) -> dict[str, Any]:
    """The share that the first components hold together."""
    return figure(
        [_curve(np.cumsum(variances) / (total or 1), kept, "Cumulative")],
        xaxis=_component_axis(len(variances)),
        yaxis=axis("Cumulative share", tickformat=".0%", range=[0, 1.03]),
        height=360,
    )


def _curve(shares: Array, kept: int, name: str) -> dict[str, Any]:
    numbers = np.arange(1, len(shares) + 1)
    return {
        "type": "scatter",
        "mode": "lines+markers",
        "name": name,
        "x": numbers,
        "y": shares,
        "line": {"color": MUTED, "width": 1.5},
        "marker": {
            "size": 9 if len(shares) <= 40 else 5,
            "color": [BLUE if number <= kept else "white" for number in numbers],
            "line": {"color": BLUE, "width": 1.5},
        },
        "hovertemplate": "PC%{x}: %{y:.2%}<extra></extra>",
    }


def _component_axis(count: int) -> dict[str, Any]:
    ticks = {"dtick": 1} if count <= _MOST_TICKS else {}
    return axis("Component", showgrid=False, zeroline=False, range=[0.5, count + 0.5], **ticks)
