"""The look that all figures share, and the rules that keep users' text and data safe in them.

Figures are built as plain dicts, which is far faster than Plotly's validating classes.
"""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

#: Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442")
BLUE, ORANGE, GREEN, PINK, SKY, RED = PALETTE[:6]
INK, MUTED, RULE = "#1f2933", "#8592a3", "#e6ebf1"

#: Plotly's default toolbar has a button that uploads the chart and its data.
CONFIG = {
    "showSendToCloud": False,
    "displaylogo": False,
    "responsive": True,
    "modeBarButtonsToRemove": ["select2d", "lasso2d"],
    "toImageButtonOptions": {"format": "svg"},
}

TOP_LEGEND = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}


_LONGEST_TICK = 40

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
    ticks = [as_text(_shortened(str(name))) for name in names]
    places: dict[str, Any] = {"tickvals": list(range(len(ticks))), "ticktext": ticks}
    return axis(showgrid=False, zeroline=False, ticklabelstandoff=6, **places, **settings)


def figure(traces: Sequence[Mapping[str, Any]], **layout: Any) -> dict[str, Any]:
    """A figure in the shared style, as a plain dict."""
    return {"data": list(traces), "layout": {**_LAYOUT, **layout}}


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_TICK else f"{name[: _LONGEST_TICK - 1]}…"
