"""Figures of the rows on two components: the score plot and the biplot."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from eigenlens.core.typing import Array
from eigenlens.plot import colouring
from eigenlens.plot.colouring import Layer
from eigenlens.plot.marks import as_texts, ellipse, points
from eigenlens.plot.style import INK, MUTED, RED, as_text, axis, figure

# A normal group has 95% of its points within this many standard deviations, in two dimensions.
_ELLIPSE_RADIUS = float(np.sqrt(-2 * np.log(0.05)))
_FEWEST_FOR_ELLIPSE = 5
# Up to this many rows are named on the figure itself, and this many columns get an arrow.
_MOST_NAMED, _MOST_ARROWS = 20, 14
_HEIGHT = 540
#: Menus offer the pairs of this many components.
MOST_PAIRED = 5
# So many levels of categories are named; the others show their names on hover.
_MOST_LEVELS = 30
# A line of text takes about this share of the figure's height, and more in a box.
_LINE_SHARE, _BOXED_LINE_SHARE = 0.04, 0.06


@dataclass(frozen=True, eq=False)
class ScoreMap:
    """Rows by components, and each component's share of the variance where that is known."""

    scores: pd.DataFrame
    shares: Sequence[float] | Array = ()

    def figure(self, pair: tuple[int, int], layers: Sequence[Layer], title: str = "") -> Any:
        """The rows in ``layers`` on two components, with an ellipse around each group."""
        xy = self._values[list(pair)]
        traces, names = [], []
        for layer in layers:
            trace = self._points(xy, layer)
            traces.append(trace)
            if layer.group and len(layer.rows) >= _FEWEST_FOR_ELLIPSE:
                traces.append(_outline(xy[:, layer.rows], trace))
                names.append(_group_name(xy[:, layer.rows], layer))
        line = _BOXED_LINE_SHARE * float(np.ptp(xy[1]))
        heights = _spread(np.array([name["y"] for name in names]), line)
        names = [name | {"y": y} for name, y in zip(names, heights, strict=True)]
        legend: dict[str, Any] = {"title": {"text": as_text(title)}, "itemsizing": "constant"}
        if any("colorbar" in layer.marker for layer in layers):
            legend = {"orientation": "h", "y": 1.06}
        return figure(traces, **self._axes(pair), annotations=names, legend=legend)

    def with_categories(
        self, pair: tuple[int, int], levels: pd.DataFrame, layers: Sequence[Layer] = ()
    ) -> Any:
        """The rows, and a point for each level. ``levels`` is indexed by category and level."""
        xy, at = self._values[list(pair)], levels.to_numpy()[:, list(pair)]
        categories, names = (levels.index.get_level_values(place) for place in (0, 1))
        full = [f"{category}: {name}" for category, name in levels.index]
        texts = np.where(names.duplicated(keep=False), full, names)
        farthest = np.argsort(-np.hypot(*at.T), kind="stable")[:_MOST_LEVELS]
        grey = [Layer("", np.arange(xy.shape[1]), {"color": MUTED, "opacity": 0.35, "size": 5})]
        traces = [self._points(xy, layer) for layer in layers or grey]
        for layer in colouring.layers(pd.Series(categories), len(at)):
            marker = layer.marker | {"size": 12, "opacity": 1, "line": {"color": INK, "width": 1}}
            trace = points(
                at[layer.rows, 0], at[layer.rows, 1], as_texts(full)[layer.rows], marker, 0
            )
            shown = np.where(np.isin(layer.rows, farthest), as_texts(texts)[layer.rows], "")
            named = {"mode": "markers+text", "textposition": "top center", "cliponaxis": False}
            hover = {"hovertext": trace["text"], "hovertemplate": "%{hovertext}<extra></extra>"}
            traces.append(trace | named | hover | {"text": shown, "name": as_text(layer.name)})
        return figure(traces, **self._axes(pair))

    def biplot(
        self, pair: tuple[int, int], components: pd.DataFrame, layers: Sequence[Layer] = ()
    ) -> Any:
        """The rows, and arrows for the columns that weigh most, on one common scale.

        An arrow shows how a row would move if that preprocessed column alone rose by a round
        step, which the title states.
        """
        xy = self._values[list(pair)]
        weights = components.to_numpy()[:, list(pair)]
        lengths = np.hypot(*weights.T)
        longest = np.argsort(-lengths, kind="stable")[:_MOST_ARROWS]
        reach = float(np.quantile(np.hypot(*xy), 0.98))
        step = _round_down(reach / (lengths.max() or 1) or 1)
        tips = weights[longest] * step
        grey = [Layer("", np.arange(xy.shape[1]), {"color": MUTED})]
        ends = {
            "type": "scatter",
            "mode": "markers",
            "x": tips[:, 0] * 1.25,
            "y": tips[:, 1] * 1.15,
            "marker": {"opacity": 0},  # Arrows and their names do not stretch the axes.
            "hoverinfo": "skip",
            "showlegend": False,
        }
        height = float(np.ptp(np.r_[xy[1], tips[:, 1]]))
        title = f"Arrows: each variable's entries in the components, times {step:g}"
        return figure(
            [*(self._points(xy, layer) for layer in layers or grey), ends],
            **self._axes(pair),
            annotations=_arrows(tips, components.index[longest], _LINE_SHARE * height),
            title={"text": title, "font": {"size": 13}},
        )

    @cached_property
    def _values(self) -> Array:
        return np.ascontiguousarray(self.scores.to_numpy(float).T)

    @cached_property
    def _ids(self) -> Array:
        return as_texts(self.scores.index)

    def _points(self, xy: Array, layer: Layer) -> dict[str, Any]:
        x, y = xy[:, layer.rows]
        trace = points(x, y, self._ids[layer.rows], layer.marker, len(self._ids))
        name = as_text(layer.name)
        if len(self._ids) <= _MOST_NAMED:
            trace |= {"mode": "markers+text", "textposition": "top center", "cliponaxis": False}
        return trace | {"name": name, "legendgroup": name, "showlegend": bool(name)}

    def _axes(self, pair: tuple[int, int]) -> dict[str, Any]:
        across, up = (
            str(self.scores.columns[i]) + (f" ({self.shares[i]:.1%})" if len(self.shares) else "")
            for i in pair
        )
        return {"xaxis": axis(across), "yaxis": axis(up, scaleanchor="x"), "height": _HEIGHT}


def component_pairs(scores: pd.DataFrame) -> dict[str, tuple[int, int]]:
    """The planes that a menu offers, by name."""
    names = scores.columns[:MOST_PAIRED]
    return {f"{names[a]} and {names[b]}": (a, b) for a, b in combinations(range(len(names)), 2)}


def _outline(xy: Array, trace: dict[str, Any]) -> dict[str, Any]:
    x, y = ellipse(xy, _ELLIPSE_RADIUS)
    return {
        "type": trace["type"],
        "mode": "lines",
        "x": x,
        "y": y,
        "line": {"color": trace["marker"]["color"], "width": 1.5},
        "legendgroup": trace["legendgroup"],
        "showlegend": False,
        "hoverinfo": "skip",
    }


def _group_name(xy: Array, layer: Layer) -> dict[str, Any]:
    x, y = xy.mean(axis=1)
    return {
        "x": x,
        "y": y,
        "text": as_text(layer.name),
        "showarrow": False,
        "font": {"color": INK},
        "bgcolor": "rgba(255,255,255,0.85)",
        "bordercolor": layer.marker["color"],
        "borderpad": 2,
    }


def _arrows(tips: Array, names: pd.Index, line: float) -> list[dict[str, Any]]:
    heights = tips[:, 1].copy()
    for side in (tips[:, 0] >= 0, tips[:, 0] < 0):
        heights[side] = _spread(tips[side, 1], line)
    origin = {"ax": 0, "ay": 0, "axref": "x", "ayref": "y"}
    annotations: list[dict[str, Any]] = []
    for (x, y), height, name in zip(tips, heights, names, strict=True):
        annotations.append(
            {"x": x, "y": y, **origin, "text": "", "arrowhead": 2, "arrowcolor": RED}
        )
        annotations.append(
            {
                "x": x,
                "y": height,
                "text": as_text(name),
                "showarrow": False,
                "xanchor": "left" if x >= 0 else "right",
                "font": {"color": INK, "size": 12},
                "bgcolor": "rgba(255,255,255,0.7)",
            }
        )
    return annotations


def _spread(heights: Array, line: float) -> Array:
    """The nearest heights that keep their order and lie a line apart."""
    if not len(heights):
        return heights
    order = np.argsort(heights)
    steps = line * np.arange(len(heights))
    spread = np.empty(len(heights))
    spread[order] = isotonic_regression(heights[order] - steps).x + steps
    return spread


def _round_down(value: float) -> float:
    """``value`` cut to one significant digit."""
    power = 10.0 ** np.floor(np.log10(value))
    return float(np.floor(value / power) * power)
