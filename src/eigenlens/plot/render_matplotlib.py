"""A chart on Matplotlib's axes, and as a file at a journal's size."""

import contextlib
import io
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import textalloc
from matplotlib import dates, font_manager, ticker
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from eigenlens.core.errors import InputError
from eigenlens.plot.chart import (
    Arrows,
    Axis,
    Bars,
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
)
from eigenlens.plot.picks import flat
from eigenlens.plot.style import GRID, INK, MUTED, ZERO

_MARKERS = {
    "circle": "o",
    "square": "s",
    "diamond": "D",
    "triangle-up": "^",
    "cross": "P",
    "triangle-down": "v",
    "star": "*",
    "x": "X",
    "circle-open": "o",
}
# A chart's sizes go with type of this many pixels, on axes about this wide.
_SCREEN_TYPE, _SCREEN_WIDTH = 13, 500
# A letter's width in the type's size; names along an axis are slanted beyond so many letters.
_LETTER, _LEVEL_LETTERS = 0.55, 50
# The time to place a name grows with the points that it must avoid.
_MOST_OBSTACLES = 1000
# Journals print one column, one and a half, or two.
_COLUMN, _MIDDLE, _PAGE = (millimetres / 25.4 for millimetres in (89, 120, 183))
_FONTS = ("Arial", "Helvetica", "Liberation Sans", "DejaVu Sans", "Noto Sans CJK JP")
_JOURNAL: Any = {
    "font.size": 7,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    # Text stays text, which an illustrator can edit.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "eigenlens",
    "savefig.dpi": 600,
}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def write_chart(chart: Chart, path: Path, kind: str, *, wide: bool) -> None:
    """Write a chart without picks as ``"pdf"``, ``"svg"`` or ``"png"``."""
    fonts = [name for name in _FONTS if name in font_manager.get_font_names()]
    with mpl.rc_context(_JOURNAL | {"font.family": fonts}):
        figure = Figure(_inches(chart, wide), layout="constrained")
        draw(chart, figure.add_subplot(projection="3d" if chart.z else None))
        figure.savefig(path, format=kind, metadata=_UNDATED.get(kind))


def _inches(chart: Chart, wide: bool) -> tuple[float, float]:
    marks = _present(chart)
    if chart.z is None and not (chart.equal and chart.x.range is None):
        lines = chart.height / _SCREEN_TYPE + _slanted_letters(chart.x) * _LETTER * np.sqrt(0.5)
        return _PAGE if wide else _COLUMN, lines * _JOURNAL["font.size"] / 72
    named = chart.z or any(isinstance(mark, Labels) and not mark.bold for mark in marks)
    width = _MIDDLE if named else _COLUMN
    across, up = (1, 0.8) if chart.z else replace(chart, marks=marks).sides()
    return width, width * float(np.clip(up / across + 0.12, 0.7, 1.05))


def _slanted_letters(axis: Axis) -> int:
    """The length of the longest name, if the names do not fit side by side; otherwise 0."""
    lengths = [] if axis.names is None else [len(name) for name in axis.ticks().values()]
    longest = max(lengths, default=0)
    return longest if len(lengths) * longest > _LEVEL_LETTERS else 0


def _present(chart: Chart) -> list[Any]:
    """The marks that are not hidden, and whose picks gave something."""
    return [
        mark
        for mark in flat(chart.marks)
        if not isinstance(mark, Mark) or not (mark.hidden or mark.x is None or mark.y is None)
    ]


def draw(chart: Chart, ax: Any) -> Any:
    """Draw a chart without picks on ``ax``, at the size of Matplotlib's type, and return ``ax``."""
    if getattr(ax, "name", None) != ("3d" if chart.z else "rectilinear"):
        way = 'add_subplot(projection="3d")' if chart.z else "add_subplot()"
        raise InputError(f"ax is a {type(ax).__name__}; pass the result of a figure's {way}")
    marks = _present(chart)
    with mpl.rc_context({"text.parse_math": False, "text.usetex": False}):
        pen = _Pen(chart, ax)
        handles = [(mark, getattr(pen, type(mark).__name__.lower())(mark)) for mark in marks]
        _frame(chart, ax, roomy=any(isinstance(mark, Labels) for mark in marks))
        _legend(chart, ax, [(x.name, handle) for x, handle in handles if getattr(x, "name", "")])
        if chart.title and ax.get_legend():  # That has the place above, so this goes below.
            corner = {"xycoords": (ax, ax.xaxis.label), "ha": "right", "va": "top"}
            ax.annotate(chart.title, (1, 0), size="small", **corner)
        elif chart.title:
            ax.set_title(chart.title, size="small", loc="right")
        _place_labels(ax, marks)
    return ax


class _Pen:
    """A method for each kind of mark, which gives its handle for the legend."""

    def __init__(self, chart: Chart, ax: Any) -> None:
        self.chart, self.ax = chart, ax
        self.pixel = mpl.rcParams["font.size"] / _SCREEN_TYPE

    def points(self, mark: Points) -> Any:
        size, opacity = self.chart.look(mark)
        places, shade = self._places(mark), mark.colour if isinstance(mark.colour, Shade) else None
        symbols = np.broadcast_to(np.asarray(mark.symbol), places[0].shape)
        for symbol in dict.fromkeys(symbols):
            rows = symbols == symbol
            look: dict[str, Any] = {"linewidths": 0, "color": mark.colour}
            if shade:
                look = {"linewidths": 0, "c": np.asarray(shade.values)[rows], **_scale(shade)}
            elif not isinstance(mark.colour, str):
                look["color"] = np.asarray(mark.colour)[rows]
            elif symbol == "circle-open":
                look = {"facecolors": "none", "edgecolors": mark.colour, "linewidths": self.pixel}
            look |= {"depthshade": False} if self.chart.z else {}
            drawn = self.ax.scatter(
                *(values[rows] for values in places),
                s=(size * self.pixel * (0.82 if symbol == "diamond" else 1)) ** 2,
                marker=_MARKERS[symbol],
                alpha=opacity,
                rasterized=self.chart.crowded,
                zorder=2,
                **look,
            )
        if shade and len(symbols):
            self._colour_bar(drawn, shade)
        symbol = mark.symbol if isinstance(mark.symbol, str) else "circle"
        colour = mark.colour if isinstance(mark.colour, str) else MUTED
        face = "none" if symbol == "circle-open" else colour
        key = {"marker": _MARKERS[symbol], "ms": 7 * self.pixel, "mew": self.pixel, "mfc": face}
        return Line2D([], [], ls="", color=colour, **key)

    def line(self, mark: Line) -> Any:
        look = {"lw": mark.width * self.pixel, "ls": "--" if mark.dashed else "-", "zorder": 1.8}
        (handle,) = self.ax.plot(*self._places(mark), color=mark.colour, **look)
        if mark.fill:
            (handle,) = self.ax.fill(mark.x, mark.y, fc=to_rgba(mark.colour, mark.fill), lw=0)
        return handle

    def bars(self, mark: Bars) -> Any:
        at, ends = (mark.y, mark.x) if mark.across else (mark.x, mark.y)
        errors = None if mark.bounds is None else np.abs(mark.bounds - ends)
        bars = (self.ax.barh if mark.across else self.ax.bar)(
            at,
            ends,
            mark.width,
            0 if mark.base is None else mark.base,
            color=mark.colour,
            error_kw={"ecolor": INK, "elinewidth": 1.2 * self.pixel},
            **{"xerr" if mark.across else "yerr": errors},
        )
        if mark.texts:
            self.ax.bar_label(bars, mark.texts, padding=2 * self.pixel, size="small")
        return bars

    def arrows(self, mark: Arrows) -> None:
        look = {"arrowstyle": "-|>", "color": mark.colour, "lw": 1.2 * self.pixel}
        look |= {"shrinkA": 0, "shrinkB": 0, "mutation_scale": 11 * self.pixel}
        for tip in zip(mark.x, mark.y, strict=True):
            self.ax.annotate("", tip, (0, 0), arrowprops=look)

    def labels(self, mark: Labels) -> None:
        """They are placed last, when the axes have their size."""

    def text(self, mark: Text) -> None:
        for x, y, text in zip(mark.x, mark.y, mark.texts, strict=True):
            self._write(x, y, text, mark.colour)

    def rule(self, mark: Rule) -> None:
        line, at = (self.ax.axhline, mark.y) if mark.x is None else (self.ax.axvline, mark.x)
        if np.isfinite(at):
            line(at, color=mark.colour, lw=1.2 * self.pixel, ls="--")

    def cells(self, mark: Cells) -> None:
        look = {"aspect": "auto", "origin": "lower", "interpolation": "nearest"}
        drawn = self.ax.imshow(mark.shade.values, **look, **_scale(mark.shade))
        self._colour_bar(drawn, mark.shade)
        dark = drawn.to_rgba(drawn.get_array())[..., :3].mean(axis=-1) < 0.5
        for (row, column), text in np.ndenumerate(() if mark.texts is None else mark.texts):
            self._write(column, row, text, "white" if dark[row, column] else INK)

    def picture(self, mark: Picture) -> None:
        extent = mark.x, mark.x + mark.width, mark.y + mark.height, mark.y
        self.ax.imshow(mark.pixels, "gray", vmin=0, vmax=255, extent=extent, interpolation="none")

    def _write(self, x: float, y: float, text: str, colour: str) -> None:
        self.ax.text(x, y, text, color=colour, ha="center", va="center")

    def _places(self, mark: Points | Line) -> list[Any]:
        if self.chart.z is None:
            return [np.asarray(mark.x), np.asarray(mark.y)]
        return [np.asarray(getattr(mark, x)) - getattr(self.chart, x).origin for x in "xyz"]

    def _colour_bar(self, drawn: Any, shade: Shade) -> None:
        if shade.title is not None:
            bar = self.ax.figure.colorbar(drawn, ax=self.ax, label=shade.title, shrink=0.7)
            bar.outline.set_visible(False)
            if shade.ticks:
                bar.set_ticks(list(shade.ticks), labels=list(shade.ticks.values()))


def _scale(shade: Shade) -> dict[str, Any]:
    values = np.asarray(shade.values, float)
    low = np.nanmin(values) if shade.low is None else shade.low
    high = np.nanmax(values) if shade.high is None else shade.high
    return {"cmap": LinearSegmentedColormap.from_list("", shade.stops), "vmin": low, "vmax": high}


def _frame(chart: Chart, ax: Any, roomy: bool) -> None:
    if chart.z:
        titles = {f"{x}label": getattr(chart, x).shifted_title for x in "xyz"}
        ax.set(**titles)
        ax.set_box_aspect(chart.sides() if chart.equal else None, zoom=0.88)
        for side in (ax.xaxis, ax.yaxis, ax.zaxis):
            side.set_pane_color("white")
            side.set_major_locator(ticker.MaxNLocator(5))
        return
    ax.margins(0.1 if roomy else 0.04)
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    _axis(chart.x, ax, "x")
    _axis(chart.y, ax, "y")
    if chart.equal:
        ax.set_aspect("equal", "datalim" if chart.x.range is None else "box")
        for line in () if chart.x.bare else (ax.axhline, ax.axvline):
            line(0, color=ZERO, lw=mpl.rcParams["axes.linewidth"], zorder=0.6)


def _axis(axis: Axis, ax: Any, key: str) -> None:
    side, limit = getattr(ax, f"{key}axis"), getattr(ax, f"set_{key}lim")
    side.set_label_text(axis.title)
    if axis.log:
        getattr(ax, f"set_{key}scale")("log")
        side.set_major_formatter("{x:g}")
        side.set_minor_formatter(ticker.LogFormatter())
    if axis.range is not None:
        limit(*axis.range)
    elif axis.zero:
        limit(min(0, *side.get_data_interval()), None)
    side.set_inverted(axis.reversed)
    if axis.percent:
        side.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        side.set_minor_formatter(ticker.NullFormatter())
    if axis.whole:
        side.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    if axis.time:
        side.set_major_formatter(dates.ConciseDateFormatter(side.get_major_locator()))  # type: ignore[no-untyped-call]
    if axis.names is not None:
        ticks = axis.ticks()
        slanted = key == "x" and _slanted_letters(axis)
        look = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        side.set_ticks(list(ticks), list(ticks.values()), parse_math=False, **look)
        side.set_tick_params(length=0)
    elif axis.bare:
        side.set_ticks([])
        ax.spines["bottom" if key == "x" else "left"].set_visible(False)
    else:
        side.grid(color=GRID, lw=mpl.rcParams["axes.linewidth"])


def _legend(chart: Chart, ax: Any, entries: list[tuple[str, Any]]) -> None:
    if not entries:
        return
    names, handles = zip(*entries, strict=True)
    # It goes above, in as many columns as the axes have room for.
    letters = ax.bbox.width * 72 / ax.figure.dpi / (_LETTER * mpl.rcParams["font.size"])
    columns = int(max(1, letters // (max(map(len, names)) + 6)))
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1.01), "ncols": columns}
    look = {"frameon": False, "handletextpad": 0.4, "borderaxespad": 0, "columnspacing": 1.2}
    ax.legend(handles, names, title=chart.legend or None, alignment="left", **place, **look)


class _InWholeFigure:
    """textalloc lays out the figure of its axes, which a subfigure cannot do."""

    def __init__(self, ax: Any) -> None:
        self.ax, self.get_figure = ax, partial(ax.get_figure, root=True)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.ax, name)


def _place_labels(ax: Any, marks: list[Any]) -> None:
    labels: list[Any] = [
        (x, *one)
        for x in marks
        if isinstance(x, Labels)
        for one in zip(x.x, x.y, x.texts, strict=True)
    ]
    if not labels:
        return
    ax.autoscale_view()
    points = [mark for mark in marks if isinstance(mark, Points) and mark.opacity != 0]
    xy = np.hstack([np.zeros((2, 0)), *([mark.x, mark.y] for mark in points)])
    xy = xy[:, np.isfinite(xy).all(axis=0)]
    tips = [tip for x in marks if isinstance(x, Arrows) for tip in zip(x.x, x.y, strict=True)]
    own, x, y, texts = zip(*labels, strict=True)
    radius = 4 * mpl.rcParams["font.size"] / _SCREEN_TYPE * ax.figure.dpi / 72
    if xy.shape[1] > _MOST_OBSTACLES:  # One stands for all that it covers.
        spots = np.rint(ax.transData.transform(xy.T) / radius) @ [1, 1j]
        xy, radius = xy[:, np.unique(spots, return_index=True)[1]], 1.5 * radius
    allocate: Any = textalloc.allocate
    with contextlib.redirect_stdout(io.StringIO()):  # It prints when nothing fits.
        _, _, drawn, leaders = allocate(
            _InWholeFigure(ax),
            x,
            y,
            list(texts),
            x_scatter=xy[0] if xy.size else None,
            y_scatter=xy[1] if xy.size else None,
            x_lines=[[0, tip[0]] for tip in tips] or None,
            y_lines=[[0, tip[1]] for tip in tips] or None,
            textsize=[(1.1 if mark.bold else 0.9) * mpl.rcParams["font.size"] for mark in own],
            textcolor=[mark.colour for mark in own],
            fontweight=["bold" if mark.bold else "normal" for mark in own],
            linecolor=MUTED,
            linewidth=0.7 * mpl.rcParams["axes.linewidth"],
            max_distance=max(mark.reach for mark in own) / _SCREEN_WIDTH,
            margin=0.006,
            scatter_sizes=np.full(xy.shape[1], radius) if xy.size else None,
            min_distance=0.012,
            nbr_candidates=900,
            draw_all=False,
            plot_kwargs={"scalex": False, "scaley": False},
            va="bottom",
        )
    for artist in filter(None, [*drawn, *leaders]):
        artist.set_in_layout(False)
