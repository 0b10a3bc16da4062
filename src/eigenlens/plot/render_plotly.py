"""A chart as the plain dicts of Plotly, which are far faster to make than its classes.

Picks stay in place for the page to look up. The page also reads two keys that Plotly does not know:
``items`` of a trace, and ``labels`` of the figure.
"""

import html
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.plot.chart import (
    Arrows,
    Axis,
    Bars,
    Catalogue,
    Cells,
    Chart,
    Labels,
    Line,
    Mark,
    Picture,
    Points,
    Rule,
    Shade,
    Text,
    compact,
)
from eigenlens.plot.picks import Pick, each
from eigenlens.plot.pictures import data_address
from eigenlens.plot.style import GRID, INK, ZERO

Spec = dict[str, Any]

# A larger picture is a photo, and may lose detail that nobody sees.
_PHOTO_PIXELS = 200_000

#: Plotly's default toolbar has a button that uploads the chart and its data.
CONFIG = {
    "showSendToCloud": False,
    "displaylogo": False,
    "modeBarButtonsToRemove": ["select2d", "lasso2d", "autoScale2d"],
    "toImageButtonOptions": {"format": "svg"},
}
_LAYOUT = {
    "font": {"family": "system-ui, -apple-system, Segoe UI, sans-serif", "size": 13, "color": INK},
    "paper_bgcolor": "white",
    "plot_bgcolor": "white",
    "margin": {"l": 50, "r": 12, "t": 40, "b": 45},
    "hovermode": "closest",
    "barmode": "overlay",
}
# A name for each of more cells would outweigh the page.
_MOST_NAMED_CELLS = 20_000
_MARKUP = re.compile(r"[<>&$%]")
# Plotly lacks these symbols in three dimensions.
_SOLID = {
    "triangle-up": "diamond",
    "diamond": "diamond-open",
    "triangle-down": "square-open",
    "star": "circle-open",
}


def plotly_spec(chart: Chart) -> Spec:
    """``data``, ``layout`` and ``labels``. Their lists are nested as the marks are."""

    def drawn(draw: Callable[[Any], Any], kind: Any) -> Any:
        return each(lambda mark: draw(mark) if isinstance(mark, kind) else None, chart.marks)

    layout: Spec = _LAYOUT | {
        "height": chart.height,
        "title": {"text": as_text(chart.title), "font": {"size": 12}},
        "legend": {
            "title": {"text": as_text(chart.legend), "side": "top"},
            "itemsizing": "constant",
        },
        "showlegend": True,
        "shapes": drawn(_rule, Rule),
        "images": drawn(_picture, Picture),
        "annotations": drawn(_arrows, Arrows),
    }
    if chart.z is None:
        layout |= {"xaxis": _axis(chart.x), "yaxis": _axis(chart.y)}
        layout["yaxis"] |= {"scaleanchor": "x"} if chart.equal else {}
    else:
        layout |= {"scene": _scene(chart), "margin": {"l": 0, "r": 0, "t": 30, "b": 0}}
    data = drawn(partial(_trace, chart), Points | Line | Bars | Text | Cells)
    return {"data": data, "layout": layout, "labels": drawn(_labels, Labels)}


def as_text(value: Any) -> Any:
    """Users' text, or an array or pick of it, for the places where Plotly reads tags."""
    if isinstance(value, Pick | list | tuple):
        return each(as_text, value)
    if isinstance(value, np.ndarray):
        plain = not _MARKUP.search("".join(value))
        return value if plain else np.array([as_text(text) for text in value], object)
    return html.escape(str(value), quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


@lru_cache(4)
def _hover_names(catalogue: Catalogue) -> Array:
    return as_text(catalogue.names)


def _trace(chart: Chart, mark: Mark | Cells) -> Spec:
    if isinstance(mark, Cells):
        return _cells(chart, mark)
    trace = {
        "type": "scatter3d" if chart.z else "scattergl" if chart.crowded else "scatter",
        **_places(chart, mark),
        "name": as_text(mark.name),
        "legendgroup": as_text(mark.name or mark.group),
        "showlegend": bool(mark.name),
        "visible": "legendonly" if mark.hidden else True,
    }
    if mark.items:
        catalogue, positions = mark.items.catalogue, mark.items.positions
        trace["hovertext"] = Pick(_hover_names(catalogue), positions)
        trace["items"] = {"kind": catalogue.kind, "positions": positions}
    if isinstance(mark, Points):
        hover = _hover(chart, mark) if mark.items or mark.opacity != 0 else {"hoverinfo": "skip"}
        return trace | hover | {"mode": "markers", "marker": _marker(chart, mark)}
    if isinstance(mark, Bars):
        return trace | _hover(chart, mark) | _bars(mark)
    if isinstance(mark, Text):
        text = {"text": as_text(list(mark.texts)), "textfont": {"color": mark.colour, "size": 12}}
        return trace | text | {"type": "scatter", "mode": "text", "hoverinfo": "skip"}
    assert isinstance(mark, Line)
    line = {"color": mark.colour, "width": mark.width, "dash": "dash" if mark.dashed else "solid"}
    trace |= (
        _hover(chart, mark) if mark.items or (mark.name and not chart.z) else {"hoverinfo": "skip"}
    )
    if mark.fill:
        red, green, blue = bytes.fromhex(mark.colour[1:])
        trace |= {"fill": "toself", "fillcolor": f"rgba({red},{green},{blue},{mark.fill})"}
    return trace | {"mode": "lines", "line": line}


def _places(chart: Chart, mark: Any) -> Spec:
    if chart.z is None:
        return {"x": mark.x, "y": mark.y}
    places = {"x": mark.x, "y": mark.y, "z": mark.z}
    if isinstance(mark.x, Pick):
        return places
    # WebGL works in float32, which cannot hold map coordinates; the hover shows them in full.
    true, origin = np.column_stack([*places.values()]), [getattr(chart, x).origin for x in places]
    near = dict(zip(places, compact((true - origin).T), strict=True))
    return near | {"customdata": true} if any(origin) and isinstance(mark, Points) else near


def _hover(chart: Chart, mark: Mark) -> Spec:
    axes = {"x": chart.x, "y": chart.y} | ({"z": chart.z} if chart.z else {})
    where = ", ".join(f"%{{{key}{_format(x)}}}" for key, x in axes.items() if x.names is None)
    if any(axis.origin for axis in axes.values()):
        where = "<br>".join(f"{key}: %{{customdata[{i}]:,.4~f}}" for i, key in enumerate(axes))
    name = "%{hovertext}<br>" if mark.items else ""
    return {"hovertemplate": f"{name}{where}<extra>{as_text(mark.name)}</extra>"}


def _format(axis: Axis) -> str:
    return "" if axis.time else ":.2%" if axis.percent else ":,.0f" if axis.whole else ":.4~g"


def _marker(chart: Chart, mark: Points) -> Spec:
    size, opacity = chart.look(mark)
    marker = {"size": size, "opacity": opacity, "symbol": mark.symbol, "color": mark.colour}
    if chart.z:
        marker |= {"size": size * 0.55, "symbol": each(_solid, mark.symbol)}
    if isinstance(shade := mark.colour, Shade):
        marker |= {"color": shade.values, "cmin": shade.low, "cmax": shade.high, **_scale(shade)}
    return marker


def _solid(symbol: str | Array) -> Any:
    return _SOLID.get(symbol, symbol) if isinstance(symbol, str) else [*map(_solid, symbol)]


def _scale(shade: Shade) -> Spec:
    bar = {"title": {"text": as_text(shade.title or ""), "side": "right"}, "thickness": 12}
    if shade.ticks:
        bar |= {"tickvals": list(shade.ticks), "ticktext": as_text(list(shade.ticks.values()))}
    stops = [[place / (len(shade.stops) - 1), stop] for place, stop in enumerate(shade.stops)]
    scale = {"colorscale": stops, "showscale": shade.title is not None}
    return scale | {"colorbar": bar | {"outlinewidth": 0, "len": 0.8}}


def _bars(mark: Bars) -> Spec:
    bars: Spec = {"type": "bar", "orientation": "h" if mark.across else "v", "width": mark.width}
    bars |= {"marker": {"color": mark.colour}, "base": mark.base}
    if mark.texts:
        bars |= {"text": as_text(mark.texts), "textposition": "outside", "cliponaxis": False}
    if mark.bounds is not None:
        below, above = np.abs(mark.bounds - (mark.x if mark.across else mark.y))
        error = {"array": above, "arrayminus": below, "color": INK, "thickness": 1.2, "width": 3}
        bars["error_x" if mark.across else "error_y"] = error
    return bars


def _cells(chart: Chart, mark: Cells) -> Spec:
    shade, rows, columns = mark.shade, chart.y.names or (), chart.x.names or ()
    cells: Spec = {"type": "heatmap", "z": shade.values, "zmin": shade.low, "zmax": shade.high}
    cells |= {"hovertemplate": "%{z:.3g}<extra></extra>"}
    if 0 < len(rows) * len(columns) <= _MOST_NAMED_CELLS:
        names = [[as_text(f"{row}, {column}") for column in columns] for row in rows]
        cells |= {"hovertext": names, "hovertemplate": "%{hovertext}: %{z:.3g}<extra></extra>"}
    if mark.texts is not None:
        cells |= {"text": as_text(mark.texts.tolist()), "texttemplate": "%{text}"}
    return cells | _scale(shade)


def _arrows(mark: Arrows) -> list[Spec]:
    look = {"text": "", "arrowhead": 2, "arrowwidth": 1.3, "arrowcolor": mark.colour}
    origin = {"ax": 0, "ay": 0, "axref": "x", "ayref": "y"}
    return [{"x": mark.x[i], "y": mark.y[i], **origin, **look} for i in range(mark.count)]


def _labels(mark: Labels) -> Spec:
    keys = ("x", "y", "texts", "colour", "reach", "bold")
    return {key: getattr(mark, key) for key in keys} | {"legendgroup": as_text(mark.group)}


def _rule(rule: Rule) -> Spec | None:
    along, across, at = ("y", "x", rule.y) if rule.x is None else ("x", "y", rule.x)
    ends = {f"{along}0": at, f"{along}1": at, f"{across}0": 0, f"{across}1": 1}
    line = {"color": rule.colour, "width": 1.2, "dash": "dash"}
    shape = {"type": "line", f"{across}ref": "paper", "line": line, **ends}
    return shape if np.isfinite(at) else None


def _picture(picture: Picture) -> Spec:
    source = data_address(picture.pixels, exact=picture.pixels[..., 0].size < _PHOTO_PIXELS)
    size = {"sizex": picture.width, "sizey": picture.height, "sizing": "stretch", "layer": "below"}
    return {"source": source, "xref": "x", "yref": "y", "x": picture.x, "y": picture.y, **size}


def _axis(axis: Axis) -> Spec:
    spec: Spec = {"title": {"text": as_text(axis.title), "standoff": 8}, "automargin": True}
    spec |= {"gridcolor": GRID, "zerolinecolor": ZERO, "zeroline": not axis.whole}
    if axis.range is not None:
        ends = np.log10(axis.range).tolist() if axis.log else list(axis.range)
        spec["range"] = ends[::-1] if axis.reversed else ends
    elif axis.reversed:
        spec["autorange"] = "reversed"
    if axis.names is not None:
        # A category axis would merge or reorder the names.
        ticks = axis.ticks()
        spec |= {"tickvals": list(ticks), "ticktext": as_text(list(ticks.values()))}
        spec |= {"showgrid": False, "zeroline": False, "ticklabelstandoff": 6}
    options: list[tuple[bool, Spec]] = [
        (axis.log, {"type": "log", "minorloglabels": "complete", "tickformat": "~g", "nticks": 3}),
        (axis.percent, {"tickformat": "~p"}),
        (axis.time, {"type": "date", "zeroline": False}),
        (axis.whole, {"tickformat": ",d"}),
        (axis.whole and axis.range is not None and np.ptp(axis.range) < 17, {"dtick": 1}),
        (axis.zero, {"rangemode": "tozero"}),
        (axis.bare, {"showticklabels": False, "showgrid": False, "zeroline": False}),
    ]
    return spec | {key: value for wanted, own in options if wanted for key, value in own.items()}


def _scene(chart: Chart) -> Spec:
    sides = chart.sides() if chart.equal else np.array([1, 1, 0.7])
    # A flat scene can be drawn larger than a deep one before its corners leave the frame.
    sides = 1.9 * sides / np.linalg.norm(sides * [1, 1, 1.7])
    scene: Spec = {"aspectmode": "manual", "aspectratio": dict(zip("xyz", sides, strict=True))}
    for key, side in zip("xyz", sides, strict=True):
        ticks = {"nticks": 2 + int(5 * side), "tickfont": {"size": 11}, "zeroline": False}
        title = {"text": as_text(getattr(chart, key).shifted_title)}
        scene[f"{key}axis"] = {"title": title, "gridcolor": ZERO, **ticks}
    return scene | {"camera": _camera(chart.up), "dragmode": "orbit" if chart.up else "turntable"}


def _camera(tilt: Sequence[float] | None) -> Spec:
    """From above and aside. A tilted scene is seen from −z, where a depth camera stands."""
    up, aside = np.array([tilt, (0.4, -0.2, -1.8)] if tilt else [(0, 0, 1), (1.1, -1.5, 0)])
    aside -= (aside @ up) * up
    eye = 1.85 * aside / np.linalg.norm(aside) + 0.9 * up
    places = {"eye": eye, "center": -0.15 * up, "up": up}
    return {key: dict(zip("xyz", place.tolist(), strict=True)) for key, place in places.items()}
