"""The figures of a monitor's fit and check."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.plot.chart import Axis, Bars, Catalogue, Chart, Line, Points, Rule, compact
from eigenlens.plot.colouring import Colouring
from eigenlens.plot.columns import named_bars, rows_height
from eigenlens.plot.picks import Pick
from eigenlens.plot.plane import TURN, axis_titles
from eigenlens.plot.style import BLUE, GREEN, INK, MUTED, RED

# Values below this share of the limit are drawn there, or they would take up most of a log axis.
_FLOOR = 1e-3
_DIRECTIONS = {"high": RED, "low": BLUE}
_VERDICTS = (("normal", BLUE, "circle"), ("alarm", RED, "x"), ("unreadable", INK, "x"))
_MAP_HEIGHT, _TRACE_HEIGHT = 460, 135


@dataclass(frozen=True, eq=False)
class Checked:
    """The rows that are drawn: their verdicts from 0 to 2, times or numbers, and any classes."""

    names: Catalogue
    verdicts: Array
    places: Array
    classes: Colouring | None = None

    def control_chart(self, values: Array, title: str, limit: float) -> Chart:
        """A statistic in row order. Unreadable rows, whose value is infinite, line the top."""
        values = _floored(values, limit)
        scale = _log_axis(title, values, limit)
        marks = [self._by_verdict(self.places, values), Rule(y=limit)]
        return Chart(marks, _along(self.places), scale, height=340, crowd=len(self.names))

    def distance_map(self, t2: Array, spe: Array, t2_limit: float, spe_limit: float) -> Chart:
        """Each row's T² against its SPE."""
        t2, spe = _floored(t2, t2_limit), _floored(spe, spe_limit)
        marks = [self._by_class(t2, spe), Rule(x=t2_limit), Rule(y=spe_limit)]
        axes = _log_axis("T²", t2, t2_limit), _log_axis("SPE", spe, spe_limit)
        return self._map(marks, *axes)

    def score_plot(self, scores: Array, shares: Array, radii: Array | None) -> Chart:
        """The rows on the first two components, around the ellipse of the good rows."""
        marks: list[Any] = self._by_class(*compact(np.where(np.isinf(scores), np.nan, scores).T))
        if radii is not None:
            outline = radii[0] * np.cos(TURN), radii[1] * np.sin(TURN)
            marks.append(Line(*outline, width=1.2, dashed=True, colour=INK))
        return self._map(marks, *map(Axis, axis_titles(("PC1", "PC2"), shares)))

    def _map(self, marks: list[Any], x: Axis, y: Axis) -> Chart:
        legend = self.classes.title if self.classes else ""
        return Chart(marks, x, y, legend=legend, height=_MAP_HEIGHT, crowd=len(self.names))

    @cached_property
    def _rows(self) -> list[Array]:
        return [np.flatnonzero(self.verdicts == verdict) for verdict in range(len(_VERDICTS))]

    def _points(self, x: Array, y: Array, rows: Array, symbol: str, **look: Any) -> Points:
        size, opacity = (7, 1.0) if symbol == "x" else (4.5, 0.55)
        places = Pick(x, rows), Pick(y, rows)
        return Points(*places, None, symbol, size, opacity, items=self.names[rows], **look)

    def _by_verdict(self, x: Array, y: Array) -> list[Points]:
        return [
            self._points(x, y, rows, symbol, colour=colour, name=name)
            for rows, (name, colour, symbol) in zip(self._rows, _VERDICTS, strict=True)
            if len(rows)
        ]

    def _by_class(self, x: Array, y: Array) -> list[Points]:
        """Colour tells the class, if there are classes, and a cross an alarm."""
        if self.classes is None:
            return self._by_verdict(x, y)
        marks, nowhere = [], np.array([np.nan])
        for layer in self.classes.layers:
            normal = self.verdicts[layer.rows] == 0
            for rows, symbol in ((layer.rows[normal], layer.symbol), (layer.rows[~normal], "x")):
                marks.append(
                    self._points(x, y, rows, symbol, colour=layer.colour, group=layer.name)
                )
            # A class whose rows all alarm must not show as a cross in the legend.
            marks.append(
                Points(nowhere, nowhere, None, layer.symbol, colour=layer.colour, name=layer.name)
            )
        return [*marks, Points(nowhere, nowhere, None, "x", colour=MUTED, name="alarm")]


def _along(places: Array) -> Axis:
    return Axis("Time", time=True) if places.dtype.kind == "M" else Axis("Row", whole=True)


def trace(
    places: Array, readings: Pick, normal: Pick, name: Pick, marked: Points | None = None
) -> Chart:
    """A sensor's readings over its ``normal`` low and high value, and a ``marked`` reading."""
    first, last = np.nanmin(places), np.nanmax(places)
    corners = np.array([first, last, last, first]), normal[np.array([0, 0, 1, 1])]
    marks = [
        Line(*corners, width=0, fill=0.18, colour=GREEN),
        Line(places, readings, width=1, colour=INK),
        marked and replace(marked, size=11, opacity=1, colour=RED),
    ]
    return Chart(marks, replace(_along(places), title=""), Axis(), height=_TRACE_HEIGHT, title=name)


def leading_causes(causes: Mapping[tuple[int, str], int], features: Catalogue, most: int) -> Chart:
    """How many alarms each feature leads, by its position and direction."""
    totals: Counter[int] = Counter()
    for (feature, _), count in causes.items():
        totals[feature] += count
    shown = np.array([feature for feature, _ in totals.most_common(most)][::-1])
    marks, base = [], np.zeros(len(shown))
    for direction, colour in _DIRECTIONS.items():
        counts = np.array([causes.get((feature, direction), 0) for feature in shown])
        look: Any = {"name": direction, "colour": colour, "items": features[shown]}
        marks.append(Bars(counts, np.arange(len(shown)), across=True, base=base, **look))
        base = base + counts
    names = Axis(names=list(features.names[shown]))
    return Chart(marks, Axis("Alarms", whole=True), names, height=rows_height(len(shown)))


def detection(classes: Mapping[str, Mapping[str, Any]], false_alarm: float) -> Chart:
    """The share of each class that alarms, beside the rate for good rows."""
    names, counts = zip(*reversed(list(classes.items())), strict=True)
    scale = Axis("Alarms (the line is the false-alarm rate)", percent=True, range=(0, 1.19))
    texts = [f"{own['alarms']:,} of {own['rows']:,}" for own in counts]
    rates = np.array([own["rate"] for own in counts])
    chart = named_bars(Catalogue("class", names).all, rates, scale, texts=texts)
    return replace(chart, marks=[chart.marks, Rule(x=false_alarm)])


def _floored(values: Array, limit: float) -> Array:
    top = 2 * np.max(values[np.isfinite(values)], initial=limit)
    return compact(np.clip(values, _FLOOR * limit, top))


def _log_axis(title: str, values: Array, limit: float) -> Axis:
    """An axis that holds the values and the limit."""
    low, high = (float(end(values, initial=limit)) for end in (np.nanmin, np.nanmax))
    margin = max(high / low, 10) ** 0.05
    return Axis(title, log=True, range=(low / margin, high * margin))
