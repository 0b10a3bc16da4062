"""From a column of labels to the colours and symbols of points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array
from eigenlens.plot.style import BLUE, MUTED, PALETTE, as_text

#: More groups than this cannot be told apart; the smaller ones are drawn as "other".
MOST_GROUPS = 12
# Yellow is left out: it vanishes on white at the size of a point.
_COLOURS = PALETTE[:7]
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross")


@dataclass(frozen=True, eq=False)
class Layer:
    """Some of the rows and how to draw them. A ``group`` gets an ellipse."""

    name: str
    rows: Array
    marker: dict[str, Any]
    group: bool = False


def layers(labels: pd.Series | None, count: int, order: Sequence[Any] = ()) -> list[Layer]:
    """One layer per group, or one with a colour scale for numbers and dates."""
    if labels is None:
        return [Layer("", np.arange(count), {"color": BLUE})]
    absent = labels.isna().to_numpy()
    continuous = labels.dtype.kind in "iufM" and not len(order)
    if continuous and labels.nunique() > (2 if labels.dtype.kind != "M" else 0):
        drawn = [_scale(labels[~absent], np.flatnonzero(~absent))]
    else:
        drawn = _groups(labels, order)
    if absent.any():
        marker = {"color": MUTED, "symbol": "circle-open"}
        drawn.append(Layer("not given", np.flatnonzero(absent), marker))
    return drawn


def can_colour(labels: pd.Series) -> bool:
    """Whether the labels vary, yet are no list of IDs."""
    levels = labels.nunique()
    return levels > 1 and (labels.dtype.kind in "iufM" or levels <= max(len(labels) // 2, 2))


def _scale(labels: pd.Series, rows: Array) -> Layer:
    bar: dict[str, Any] = {"title": {"text": as_text(labels.name or "")}, "thickness": 14}
    if labels.dtype.kind == "M":
        first, last = labels.min(), labels.max()
        values = ((labels - first) / (last - first or pd.Timedelta(1))).to_numpy(float)
        ends = [str(end).removesuffix(" 00:00:00") for end in (first, last)]
        bar |= {"tickvals": [0, 1], "ticktext": ends}
    else:
        values = labels.to_numpy(float)
    return Layer("", rows, {"color": values, "colorscale": "Viridis", "colorbar": bar})


def _groups(labels: pd.Series, order: Sequence[Any]) -> list[Layer]:
    codes, levels = pd.factorize(
        labels if labels.dtype == "category" else labels.astype("string"), sort=True
    )
    sizes = np.bincount(codes[codes >= 0], minlength=len(levels))
    shown = np.sort(np.argsort(-sizes, kind="stable")[:MOST_GROUPS])
    places = {str(level): place for place, level in enumerate(order)}
    drawn = []
    for place, code in enumerate(sorted(shown, key=lambda c: places.get(str(levels[c]), np.inf))):
        marker = {
            "color": _COLOURS[place % len(_COLOURS)],
            "symbol": _SYMBOLS[place % len(_SYMBOLS)],
        }
        drawn.append(Layer(str(levels[code]), np.flatnonzero(codes == code), marker, group=True))
    others = np.flatnonzero((codes >= 0) & ~np.isin(codes, shown))
    return [Layer("other", others, {"color": MUTED}), *drawn] if len(others) else drawn
