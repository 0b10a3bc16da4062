"""Figures of the columns: loadings, correlations, contributions, and what is left out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array
from eigenlens.plot.chart import Axis, Bars, Catalogue, Chart, Items, Labels, Line, Points
from eigenlens.plot.picks import Pick
from eigenlens.plot.plane import TURN, component_axes, farthest, in_pairs, named_arrows
from eigenlens.plot.style import BLUE, INK, MUTED, ORANGE
from eigenlens.study.interpret import Interpretation
from eigenlens.study.stability.stability import Stability

#: A bar chart shows this many columns, the largest first.
MOST_BARS = 25
#: Each of a few columns is named on a pair of components; of more, only the farthest are.
FEW_COLUMNS, _MOST_NAMED = 20, 12
_MOST_UNEXPLAINED, _MOST_CONTRIBUTIONS = 13, 12
# Columns are a spectrum when there are this many and each loading is this like the next.
_FEWEST_IN_SPECTRUM, _SMOOTH = 30, 0.8
# A position along the axis, with at most a short prefix and a unit: 400, V12, nm_400, 1650.5 cm-1.
_PLACE = r"^\D{0,12}?(?<![\d.])([1-9]\d{0,5}(?:\.\d+)?|0(?:\.\d+)?)(?:\s*[^\d\s].{0,5})?$"
_QUANTITIES = {
    r"(?<![a-z])nm(?![a-z])": "Wavelength (nm)",
    r"(?<![a-z])[µμu]m(?![a-z])": "Wavelength (µm)",
    r"cm.?[-⁻−][1¹]|1/cm": "Wavenumber (1/cm)",
    r"(?<![a-z])ppm(?![a-z])": "Chemical shift (ppm)",
}
# A longer curve keeps the extremes of each stretch, which is all that a screen can show.
_MOST_CURVE_POINTS = 3000
_BAR_PIXELS, _FRAME_PIXELS, _FEWEST_BARS = 20, 110, 6
_PLANE_HEIGHT = 520


def spectrum_axis(loadings: pd.DataFrame, *, anyway: bool = False) -> pd.Series | None:
    """The columns' places, under the axis's title, if they lie along one as wavelengths do."""
    values = loadings.to_numpy()[:, :3]
    values = values - values.mean(axis=0)
    smooth = (values[1:] * values[:-1]).sum() > _SMOOTH * (values * values).sum() > 0
    if not (anyway or (smooth and len(values) >= _FEWEST_IN_SPECTRUM)):
        return None
    names = loadings.index.astype(str)
    places = pd.to_numeric(names.str.extract(_PLACE)[0], errors="coerce")
    # Neighbours in a sorted list of genes can be alike too, but their names do not count along.
    if not (places.is_monotonic_increasing or places.is_monotonic_decreasing):
        counted = pd.Series(np.arange(1.0, len(names) + 1), name="Variable, in the table's order")
        return counted if anyway else None
    known = (title for unit, title in _QUANTITIES.items() if names[:1].str.contains(unit, False)[0])
    return places.astype(float).rename(next(known, "Variable"))


def is_spectrum(loadings: pd.DataFrame) -> bool:
    """Whether the columns lie along an axis."""
    return spectrum_axis(loadings) is not None


def loadings_chart(
    loadings: pd.Series, variables: Catalogue, bounds: Array | None, along: pd.Series | None
) -> Chart:
    """One component's loadings, as bars or ``along`` a spectrum. ``bounds`` is (2, columns)."""
    scale, values = Axis(f"Loading on {loadings.name}"), loadings.to_numpy(float)
    if along is None:
        shown = np.argsort(-np.abs(values), kind="stable")[:MOST_BARS]
        shown = shown[np.argsort(values[shown])]
        bounds = None if bounds is None else bounds[:, shown]
        return named_bars(variables[shown], values[shown], scale, bounds=bounds)
    shown = _extremes(values)
    x = along.to_numpy()[shown]
    marks = [Line(x, values[shown], items=variables[shown])]
    if bounds is not None:
        low, high = bounds[:, shown]
        marks.insert(0, Line(np.r_[x, x[::-1]], np.r_[low, high[::-1]], width=0, fill=0.2))
    ends = Axis(str(along.name), range=sorted(x[[0, -1]]) if len(x) > 1 else None)
    return Chart(marks, ends, scale, height=340)


def correlation_circle(correlations: Array, variables: Catalogue, titles: Sequence[str]) -> Chart:
    """Arrows for the (k, p) correlations of the columns with the components, in the unit circle."""
    longest = farthest(correlations, FEW_COLUMNS if len(variables) <= FEW_COLUMNS else _MOST_NAMED)
    marks = [
        Line(np.cos(TURN), np.sin(TURN), colour=MUTED, width=1),
        named_arrows(in_pairs(correlations, longest), longest, variables, BLUE),
    ]
    return Chart(marks, *component_axes(titles), equal=True, height=_PLANE_HEIGHT)


def loadings_scatter(loadings: Array, variables: Catalogue, titles: Sequence[str]) -> Chart:
    """Every column at its (k, p) loadings, and the names of the farthest."""
    count = FEW_COLUMNS if len(variables) <= FEW_COLUMNS else _MOST_NAMED
    named = Pick(farthest(loadings, count), "x", "y")
    x, y = (Pick(loadings, key) for key in "xy")
    marks = [
        Points(x, y, size=6 if len(variables) < 500 else None, items=variables.all),
        Labels(x[named], y[named], Pick(variables.short, named), colour=INK),
    ]
    axes = component_axes([f"Loading on {title}" for title in titles])
    return Chart(marks, *axes, equal=True, height=_PLANE_HEIGHT, crowd=len(variables))


def contributions_chart(shares: Array, variables: Catalogue, title: str) -> Chart:
    """The columns' signed shares in one row: low ones to the left, high ones to the right."""
    shown = np.argsort(-np.abs(shares), kind="stable")[:_MOST_CONTRIBUTIONS][::-1]
    scale = Axis("← low     share of the distance     high →", percent=True)
    return replace(named_bars(variables[shown], shares[shown], scale), title=title)


def unexplained_chart(reading: Interpretation, variables: Catalogue) -> Chart:
    """The varying columns of whose variance the kept components leave out the largest share."""
    shares = (1 - reading.column_cos2.sum(axis=1)).clip(lower=0).to_numpy()
    varying = np.flatnonzero(~reading.fit.model.recipe_.columns.constant)
    shown = varying[np.argsort(-shares[varying], kind="stable")[:_MOST_UNEXPLAINED]][::-1]
    scale = Axis("Variance left out", percent=True, range=(0, 1))
    return named_bars(variables[shown], shares[shown], scale)


def named_bars(items: Items, values: Array, scale: Axis, **look: Any) -> Chart:
    """A bar for each item, the first at the bottom. Negative ones have a colour of their own."""
    look = {"colour": [ORANGE if value < 0 else BLUE for value in values], **look}
    bars = Bars(values, np.arange(len(values)), across=True, items=items, **look)
    names = Axis(names=list(items.catalogue.names[np.asarray(items.positions)]))
    return Chart([bars], scale, names, height=rows_height(len(values)))


def rows_height(count: int) -> int:
    """The pixels that a figure of so many named rows needs."""
    return _FRAME_PIXELS + _BAR_PIXELS * max(count, _FEWEST_BARS)


def _extremes(values: Array) -> Array:
    if len(values) <= _MOST_CURVE_POINTS:
        return np.arange(len(values))
    stretches = np.array_split(np.arange(len(values)), _MOST_CURVE_POINTS // 2)
    return np.unique([part[[values[part].argmin(), values[part].argmax()]] for part in stretches])


def correlations_of(model: Any, loadings: Array) -> Array:
    """A linear model's leading (k, p) loadings as correlations of its columns with its scores."""
    # The noise of missing cells adds to a component's variance, but goes with no column.
    unseen = safe_divide(
        np.asarray(getattr(model, "unseen_variance_", 0)), model.explained_variance_
    )
    seen = np.r_[np.maximum(1 - unseen, 0), np.ones(len(loadings))][: len(loadings), None]
    return safe_divide(loadings * np.sqrt(seen), np.sqrt(model.recipe_.columns.variances)[None])


def loading_bounds(stability: Stability | None, component: str) -> Array | None:
    """The intervals of one component's loadings, if it has an axis of its own."""
    if stability is None or not stability.axes["separated"].get(component, False):
        return None
    rows = stability.loadings["component"] == component
    return stability.loadings.loc[rows, ["low", "high"]].to_numpy().T
