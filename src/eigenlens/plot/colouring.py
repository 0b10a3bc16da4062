"""From a column of labels to the colours and symbols of points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array
from eigenlens.plot.chart import Shade
from eigenlens.plot.picks import Pick
from eigenlens.plot.style import BLUE, MUTED, PALETTE, SYMBOLS

#: More groups than this cannot be told apart; the smaller ones are drawn as "other".
MOST_GROUPS = 12
# Yellow is left out: it vanishes on white at the size of a point.
_COLOURS = PALETTE[:7]
# Five symbols against seven colours give each group a pair of its own.
_SYMBOLS = SYMBOLS[:5]


@dataclass(frozen=True, eq=False)
class Layer:
    """Some of the rows and how to draw them. A ``group`` gets an ellipse and its name."""

    name: str
    rows: Array
    colour: str | Shade = BLUE
    symbol: str = "circle"
    group: bool = False


@dataclass(frozen=True, eq=False)
class Colouring:
    """The rows in layers, under the ``title`` of their legend."""

    title: str | Pick
    layers: Sequence[Layer]

    @classmethod
    def of(cls, labels: pd.Series, order: Sequence[Any] = ()) -> "Colouring":
        """By these labels. A colour bar carries its own title."""
        drawn = _layers(labels, order)
        return cls(_title(labels) if any(layer.group for layer in drawn) else "", drawn)

    @classmethod
    def plain(cls, count: int, colour: str | Shade = BLUE) -> "Colouring":
        """All rows in one layer."""
        return cls("", [Layer("", np.arange(count), colour)])

    @property
    def groups(self) -> list[Layer]:
        """The layers that are levels of the label."""
        return [layer for layer in self.layers if layer.group]


def _layers(labels: pd.Series, order: Sequence[Any]) -> list[Layer]:
    """One layer per group, or one with a colour scale for numbers and dates."""
    absent = labels.isna().to_numpy()
    continuous = labels.dtype.kind in "iufM" and not len(order)
    if continuous and labels.nunique() > (2 if labels.dtype.kind != "M" else 0):
        drawn = [Layer("", np.flatnonzero(~absent), _shade(labels[~absent]))]
    else:
        drawn = _groups(labels, order)
    if absent.any():
        drawn.append(Layer("not given", np.flatnonzero(absent), MUTED, "circle-open"))
    return drawn


def can_colour(labels: pd.Series) -> bool:
    """Whether the labels vary, yet are no list of IDs."""
    levels = labels.nunique()
    return levels > 1 and (labels.dtype.kind in "iufM" or levels <= max(len(labels) // 2, 2))


def _title(labels: pd.Series) -> str:
    return labels.name if isinstance(labels.name, str) else ""


def _shade(labels: pd.Series) -> Shade:
    if labels.dtype.kind != "M":
        return Shade(labels.to_numpy(float), _title(labels))
    first, last = labels.min(), labels.max()
    values = ((labels - first) / (last - first or pd.Timedelta(1))).to_numpy(float)
    ends = [str(end).removesuffix(" 00:00:00") for end in (first, last)]
    return Shade(values, _title(labels), ticks=dict(enumerate(ends)))


def _groups(labels: pd.Series, order: Sequence[Any]) -> list[Layer]:
    from natsort import natsort_key

    codes, levels = pd.factorize(labels)
    names = [str(level) for level in levels]
    if not len(order) and getattr(labels.dtype, "ordered", False):
        order = labels.cat.categories
    places = {str(level): place for place, level in enumerate(order)}
    sizes = np.bincount(codes[codes >= 0], minlength=len(names))
    shown = sorted(
        np.argsort(-sizes, kind="stable")[:MOST_GROUPS],
        key=lambda code: (places.get(names[code], np.inf), natsort_key(names[code])),
    )
    drawn = [
        Layer(
            names[code],
            np.flatnonzero(codes == code),
            _COLOURS[place % len(_COLOURS)],
            _SYMBOLS[place % len(_SYMBOLS)],
            group=True,
        )
        for place, code in enumerate(shown)
    ]
    others = np.flatnonzero((codes >= 0) & ~np.isin(codes, shown))
    return [Layer("other", others, MUTED), *drawn] if len(others) else drawn
