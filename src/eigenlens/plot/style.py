"""The look that all figures share, and the rules that keep users' text and data safe in them.

Figures are built as plain dicts, which is far faster than Plotly's validating classes.
"""

import html
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

#: Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442")
BLUE, ORANGE, GREEN, PINK, SKY, RED = PALETTE[:6]
INK, MUTED, GRID, ZERO = "#1f2933", "#8592a3", "#e9edf2", "#c3ccd8"
RULE = GRID
SYMBOLS = ("circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "star")
#: The stops of colour scales.
VIRIDIS = (
    *("#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c"),
    *("#28ae80", "#5ec962", "#addc30", "#fde725"),
)
DIVERGING, GREYS = (BLUE, "#ffffff", RED), ("#000000", "#ffffff")
BLUES = ("#ffffff", "#e3edf7", "#c6dbef", "#7db8da", "#08519c")

#: Plotly's default toolbar has a button that uploads the chart and its data.
CONFIG = {
    "showSendToCloud": False,
    "displaylogo": False,
    "responsive": True,
    "modeBarButtonsToRemove": ["select2d", "lasso2d"],
    "toImageButtonOptions": {"format": "svg"},
}

TOP_LEGEND = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}


_LONGEST_NAME = 30

_LAYOUT = {
    "font": {"family": "system-ui, -apple-system, Segoe UI, sans-serif", "size": 13, "color": INK},
    "colorway": PALETTE,
    "paper_bgcolor": "white",
    "plot_bgcolor": "white",
    "margin": {"l": 60, "r": 20, "t": 40, "b": 50},
    "hovermode": "closest",
    "height": 400,
}
_AXIS = {"gridcolor": RULE, "zerolinecolor": "#c3ccd8", "automargin": True}


def as_text(label: object) -> str:
    """A user's text for a title, tick, legend or hover label, where Plotly reads tags."""
    return html.escape(str(label), quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def axis(title: str = "", **settings: Any) -> dict[str, Any]:
    """An axis in the shared style. ``title`` is plain text."""
    return {**_AXIS, "title": {"text": as_text(title)}, **settings}


def named_axis(names: Iterable[object], **settings: Any) -> dict[str, Any]:
    """An axis with a user's name at 0, 1, 2, … A category axis would merge or reorder them."""
    ticks = [as_text(name) for name in shortened([str(name) for name in names])]
    places: dict[str, Any] = {"tickvals": list(range(len(ticks))), "ticktext": ticks}
    return axis(showgrid=False, zeroline=False, ticklabelstandoff=6, **places, **settings)


def figure(traces: Sequence[Mapping[str, Any]], **layout: Any) -> dict[str, Any]:
    """A figure in the shared style, as a plain dict."""
    return {"data": list(traces), "layout": {**_LAYOUT, **layout}}


def shortened(names: Iterable[str]) -> list[str]:
    """Long names cut in the middle, or else where they agree, so that they stay distinct."""
    names, half = list(names), _LONGEST_NAME // 2
    alike: dict[str, set[str]] = {}
    for name in names:
        if len(name) > _LONGEST_NAME:
            alike.setdefault(f"{name[: half - 1]}…{name[-half:]}", set()).add(name)
    cut: dict[str, str] = {}
    for short, same in alike.items():
        agreed = len(list(takewhile(lambda x: len(set(x)) == 1, zip(*same, strict=False))))
        start = max(agreed - 4, half // 2)
        own = {x: f"{x[: half // 2]}…{x[start : start + half + 6]}…" for x in same}
        cut |= dict.fromkeys(same, short) if len(same) == 1 else own
    counts = Counter(cut.values())
    return [cut[x] if x in cut and counts[cut[x]] == 1 else x for x in names]
