"""Figures with a value per column: loadings, and what the components leave out."""

from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array
from eigenlens.core.wording import component_names
from eigenlens.models.applied import feature_names
from eigenlens.plot.marks import as_texts, bars, bars_height
from eigenlens.plot.style import BLUE, INK, ORANGE, axis, figure, named_axis
from eigenlens.study.interpret import Interpretation
from eigenlens.study.stability.stability import Stability

#: A bar chart shows this many columns, the largest first.
MOST_BARS = 25
_MOST_UNEXPLAINED = 13
# Columns are a spectrum when there are this many and each loading is this like the next.
_FEWEST_IN_SPECTRUM, _SMOOTH = 30, 0.8
# A position along the axis, with at most a short prefix and a unit: 400, V12, nm_400, 1650.5 cm-1.
_PLACE = r"^\D{0,12}?(?<![\d.])([1-9]\d{0,5}(?:\.\d+)?|0(?:\.\d+)?)(?:\s*[^\d\s].{0,5})?$"
# A longer curve keeps the extremes of each stretch, which is all that a screen can show.
_MOST_CURVE_POINTS = 3000


def is_spectrum(loadings: pd.DataFrame) -> bool:
    """Whether the columns lie along an axis, as wavelengths do."""
    # Neighbours in a sorted list of genes can be alike too, but their names do not count along.
    places = pd.to_numeric(loadings.index.astype(str).str.extract(_PLACE)[0], errors="coerce")
    one_way = places.is_monotonic_increasing or places.is_monotonic_decreasing
    if len(loadings) < _FEWEST_IN_SPECTRUM or not one_way:
        return False
    values = loadings.to_numpy()[:, :3]
    values = values - values.mean(axis=0)
    return bool((values[1:] * values[:-1]).sum() > _SMOOTH * (values * values).sum() > 0)


def loadings_figure(
    loadings: pd.Series, bounds: Array | None = None, *, curve: bool = False
) -> dict[str, Any]:
    """One component's loadings; ``bounds`` holds their intervals, shape (2, columns)."""
    title = f"Loading on {loadings.name}"
    if curve:
        return _curve(loadings, bounds, title)
    values = loadings.to_numpy(float)
    shown = np.argsort(-np.abs(values), kind="stable")[:MOST_BARS]
    shown = shown[np.argsort(values[shown])]
    style: dict[str, Any] = {
        "marker": {"color": [BLUE if x >= 0 else ORANGE for x in values[shown]]}
    }
    if bounds is not None:
        below, above = np.abs(bounds[:, shown] - values[shown])
        style["error_x"] = {"array": above, "arrayminus": below, "color": INK, "thickness": 1.2}
    return _bar_chart(loadings.iloc[shown], axis(title), style)


def unexplained_figure(shares: pd.Series) -> dict[str, Any]:
    """The columns of whose variance the kept components leave out the largest share."""
    shown = shares.nlargest(_MOST_UNEXPLAINED).iloc[::-1]
    scale = axis("Variance left out", tickformat=".0%", range=[0, 1])
    return _bar_chart(shown, scale, {"marker": {"color": BLUE}})


def _bar_chart(values: pd.Series, scale: dict[str, Any], style: dict[str, Any]) -> dict[str, Any]:
    trace = bars(values.index, values, ".3g") | style
    height = bars_height(len(values))
    return figure([trace], xaxis=scale, yaxis=named_axis(values.index), height=height)


def _curve(loadings: pd.Series, bounds: Array | None, title: str) -> dict[str, Any]:
    places = pd.to_numeric(loadings.index.to_series(), errors="coerce")
    measured = places.notna().all() and (
        places.is_monotonic_increasing or places.is_monotonic_decreasing
    )
    values = loadings.to_numpy(float)
    shown = _extremes(values)
    x = places.to_numpy(float)[shown] if measured else shown + 1
    line = {"type": "scatter", "mode": "lines", "x": x}
    traces = []
    if bounds is not None:
        edge = line | {"line": {"width": 0}, "hoverinfo": "skip"}
        traces.append(edge | {"y": bounds[0, shown]})
        traces.append(
            edge | {"y": bounds[1, shown], "fill": "tonexty", "fillcolor": "rgba(0,114,178,0.2)"}
        )
    names = as_texts(loadings.index[shown])
    hover = {"hovertext": names, "hovertemplate": "%{hovertext}: %{y:.3g}<extra></extra>"}
    traces.append(line | hover | {"y": values[shown], "line": {"color": BLUE, "width": 1.6}})
    across = axis("Column" if measured else "Column, in the table's order", zeroline=False)
    return figure(traces, xaxis=across, yaxis=axis(title), showlegend=False)


def _extremes(values: Array) -> Array:
    if len(values) <= _MOST_CURVE_POINTS:
        return np.arange(len(values))
    stretches = np.array_split(np.arange(len(values)), _MOST_CURVE_POINTS // 2)
    return np.unique([part[[values[part].argmin(), values[part].argmax()]] for part in stretches])


def by_feature(model: Any, values: Array) -> pd.DataFrame:
    """An array shaped like ``components_`` as a frame of features by components."""
    return pd.DataFrame(values.T, feature_names(model), component_names(len(values)))


def loading_bounds(stability: Stability | None, component: str) -> Array | None:
    """The intervals of one component's loadings, if it has an axis of its own."""
    if stability is None or not stability.axes["separated"].get(component, False):
        return None
    rows = stability.loadings["component"] == component
    return stability.loadings.loc[rows, ["low", "high"]].to_numpy().T


def left_out_shares(reading: Interpretation) -> pd.Series:
    """The share of each varying column's variance that the components leave out."""
    varying = ~reading.fit.model.recipe_.columns.constant
    return (1 - reading.column_cos2.sum(axis=1)).clip(lower=0)[varying]
