"""A chart as Plotly's own figure, with the upload button off wherever it is shown."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from plotly import graph_objects
from scipy.optimize import isotonic_regression

from eigenlens.core.typing import Array
from eigenlens.plot.chart import Chart
from eigenlens.plot.picks import fixed, flat
from eigenlens.plot.render_plotly import CONFIG, Spec, as_text, plotly_spec

# Up to this many names move apart; more would end far from their points.
_MOST_MOVED = 30
# A line of text takes about this share of the figure's height.
_LINE_SHARE = 0.04


def as_plotly(chart: Chart) -> Any:
    """A ``plotly.graph_objects.Figure`` of a chart without picks."""
    spec = fixed(plotly_spec(chart), {})
    data = [{k: v for k, v in trace.items() if k != "items"} for trace in flat(spec["data"])]
    lists = {key: flat(spec["layout"][key]) for key in ("shapes", "images", "annotations")}
    layout = spec["layout"] | lists | {"template": "none"}
    # Without the pixels, a group's name could cover its points. The legend has it.
    if labels := [x for x in flat(spec["labels"]) if not x["bold"]]:
        heights = np.concatenate([np.asarray(trace["y"], float) for trace in data])
        data += _names(labels, _LINE_SHARE * (np.nanmax(heights) - np.nanmin(heights)))
    return PrivateFigure({"data": data, "layout": layout})


def _names(labels: list[Spec], line: float) -> list[Spec]:
    """Each name on the outer side of its point, with the few kept a line apart."""
    x, y = (np.concatenate([np.asarray(each[key], float) for each in labels]) for key in "xy")
    if len(x) <= _MOST_MOVED:
        for side in (x >= 0, x < 0):
            y[side] = _spread(y[side], line)
    traces, start = [], 0
    for each in labels:
        own = slice(start, start := start + len(each["x"]))
        sides = np.where(x[own] >= 0, "middle right", "middle left")
        text = {"text": [f"  {as_text(x)}  " for x in each["texts"]], "textposition": sides}
        look = {"mode": "text", "cliponaxis": False, "hoverinfo": "skip", "textfont": {"size": 11}}
        legend = {"legendgroup": each["legendgroup"], "showlegend": False}
        traces.append({"type": "scatter", "x": x[own], "y": y[own], **text, **look, **legend})
    return traces


def _spread(heights: Array, line: float) -> Array:
    """The nearest heights that keep their order and lie a line apart."""
    order, steps, spread = np.argsort(heights), line * np.arange(len(heights)), heights.copy()
    if len(heights):
        spread[order] = isotonic_regression(heights[order] - steps).x + steps
    return spread


class PrivateFigure(graph_objects.Figure):
    """The toolbar is set when a figure is shown, not stored with it, so each way out sets it."""

    def show(self, *args: Any, **options: Any) -> Any:
        return super().show(*args, **_private(options))

    def to_html(self, *args: Any, **options: Any) -> Any:
        return super().to_html(*args, **_private(options))

    def write_html(self, *args: Any, **options: Any) -> Any:
        return super().write_html(*args, **_private(options))

    def _ipython_display_(self) -> None:
        self.show()

    def _repr_mimebundle_(self, *args: Any, **options: Any) -> Any:
        return super()._repr_mimebundle_(*args, **_private(options))


def _private(options: Mapping[str, Any]) -> dict[str, Any]:
    return {**options, "config": {**CONFIG, **(options.get("config") or {})}}
