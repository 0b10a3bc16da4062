"""What a monitor's page says about a chosen row or sensor, and its table of events."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.monitor.check import CheckAccumulator
from eigenlens.commands.monitor.describe import EVENT_HEADINGS, event_row
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted
from eigenlens.frames.join import is_numbering
from eigenlens.monitor.events import OUTAGES, Event, longest
from eigenlens.monitor.review import VERDICTS
from eigenlens.monitor.sensors import normal_ranges
from eigenlens.plot import monitor as plots
from eigenlens.plot.chart import Catalogue, Points, compact
from eigenlens.plot.picks import Pick, slots
from eigenlens.report.content import Column, Facts, Figure, Listing, Section
from eigenlens.sources.stamps import as_times

# A page stays under 15 MB with these bytes for its rows and events, and these cells of readings.
_PAGE_BYTES, _ROW_BYTES, _EVENT_BYTES, _MOST_READINGS = 8_000_000, 110, 200, 300_000


class Panels:
    """What the page carries of a finished check and its events.

    ``places`` are the rows' times, or else their numbers. ``ranges`` has each sensor's normal ends
    in each mode, and last in all modes together.
    """

    def __init__(self, check: CheckAccumulator, events: Sequence[Event]) -> None:
        self.check, self.rows = check, (rows := check.kept.rows())
        self.names = Catalogue("row", rows["stamp"] if is_numbering(rows.index) else rows.index)
        self.sensors = Catalogue("variable", check.monitor.features_)
        positions, times = rows["position"].to_numpy(), _times(rows["stamp"].to_numpy())
        self.places: Array = positions + 1
        # Rows that share a stamp, such as the day of a batch, would hide each other.
        if times is not None and 2 * len(np.unique(times)) > len(times):
            self.places = times
        modes = normal_ranges(check.monitor.baselines_)
        spanning = modes[:, 0].min(axis=0), modes[:, 1].max(axis=0)
        self.ranges = np.concatenate([modes, [spanning]]).transpose(0, 2, 1)
        self._events = longest(events, (_PAGE_BYTES - _ROW_BYTES * len(rows)) // _EVENT_BYTES)
        self._has_all_events = len(self._events) == len(events)
        ends = np.reshape([(x.position, x.position + x.rows) for x in self._events], (-1, 2))
        self._spans = np.searchsorted(positions, ends)

    def events(self) -> list[Section]:
        """The table of events. Choosing one chooses its highest row."""
        if not self._events:
            return []
        caption = "Each cause has its value at the peak. Click an event to see its sensors."
        if not self._has_all_events:
            caption += f" These are the {len(self._events):,} longest; events.csv lists them all."
        columns = [
            Column(title, np.array(cells, object), "text")
            if isinstance(cells[0], str)
            else Column(title, np.array(cells))
            for title, *cells in zip(EVENT_HEADINGS, *map(event_row, self._events), strict=True)
        ]
        scores = self.rows["score"].to_numpy()
        peaks = [
            a + scores[a:b].argmax() if a < b else min(a, len(scores) - 1) for a, b in self._spans
        ]
        listing = Listing("events", columns, self.names[np.array(peaks)], caption)
        return [Section("All events", [listing])]

    def details(self) -> list[Section]:
        """A row's verdict, causes and their traces; and a sensor's trace."""
        rows = self.rows
        causes, shares, values = (
            rows.filter(regex=f"^{stem}_").to_numpy() for stem in ("cause", "share", "value")
        )
        ways = np.where((causes < 0) | (rows[["verdict"]].to_numpy() != 1), -1, shares > 0)
        chosen, mode, values = (
            Pick(causes, "row"),
            Pick(rows["mode"].to_numpy(), "row"),
            compact(values),
        )
        columns = [
            Column("Cause", Pick(self.sensors.names, chosen), "text"),
            Column("Is", Pick(("low", "high"), Pick(ways, "row")), "text"),
            Column("Value", Pick(values, "row"), "exact"),
            Column("Normal from", Pick(self.ranges[:, :, 0], mode, chosen), "exact"),
            Column("to", Pick(self.ranges[:, :, 1], mode, chosen), "exact"),
            Column("Share", Pick(compact(np.abs(shares)), "row"), "share"),
        ]
        traced, places, readings = self._readings(causes)
        known = np.isfinite(self.ranges[-1]).all(axis=1)
        words = np.where(known, ", over its normal range", ", which has no normal range")
        titles, untraced = self.sensors.short + words.astype(object), traced < 0

        def trace(name: str, sensor: Any, mode: Any, marked: Points | None = None) -> Figure:
            own, normal = Pick(readings, Pick(traced, sensor)), Pick(self.ranges, mode, sensor)
            chart = plots.trace(places, own, normal, Pick(titles, sensor), marked)
            return Figure(name, Pick([chart, None], Pick(untraced, sensor)))

        row: list[Any] = [self._facts(), Listing("causes", columns, self.sensors[chosen])]
        for rank in range(causes.shape[1]):
            marked = Points([Pick(self.places, "row")], [Pick(values, "row", rank)])
            row.append(trace(f"trace-{rank + 1}", chosen[rank], mode, marked))
        text = "This page has room for the traces of only the most frequent causes."
        lacking = Facts([Column("", Pick(["", text], Pick(untraced, "variable")))])
        sensor: list[Any] = [lacking, trace("trace", "variable", len(self.ranges) - 1)]
        return [Section("Row", row, self.names), Section("Variable", sensor, self.sensors)]

    def _facts(self) -> Facts:
        rows, monitor = self.rows, self.check.monitor
        numbers = {
            f"Score (limit {monitor.limit_:.4g})": rows["score"],
            "T²": rows["t2"],
            "SPE": rows["spe"],
        }
        numbers |= {"Mode": rows["mode"] + 1} if monitor.n_modes_ > 1 else {}
        events = np.full(len(rows), -1)
        texts: list[str] = []
        for x, (first, last) in zip(self._events, self._spans, strict=True):
            if x.kind not in OUTAGES and x.rows > 1:
                events[first:last] = len(texts)
                texts.append(f"{counted(x.rows, 'row')} from {x.start} to {x.end}")
        facts = [
            Column("Verdict", Pick(VERDICTS, Pick(rows["verdict"].to_numpy(), "row")), "text"),
            *(Column(x, Pick(compact(own.to_numpy(float)), "row")) for x, own in numbers.items()),
            Column("In an event of", Pick(np.array(texts, object), Pick(events, "row")), "text"),
        ]
        return Facts(facts)

    def _readings(self, causes: Array) -> tuple[Array, Array, Array]:
        """Each sensor's slot or -1, the places, and in each slot the ends of every stretch."""
        readings = self.check.readings
        counts = np.bincount(causes[causes >= 0], minlength=len(self.sensors))
        room = _MOST_READINGS // (2 * len(readings.low))
        traced = slots(np.sort(np.argsort(-counts, kind="stable")[:room]), len(counts))
        times = _times(readings.stamps) if self.places.dtype.kind == "M" else None
        places = readings.positions + 1 if times is None else times
        ends = [readings.low, readings.high][: 1 + (readings.stride > 1)]
        cells = np.stack([end[:, traced >= 0].T for end in ends], axis=-1)
        return traced, places.repeat(len(ends)), compact(cells.reshape(len(cells), -1))


def _times(stamps: Array) -> Array | None:
    """As the clock on the wall showed them."""
    times = as_times(pd.Index(list(stamps) if stamps.dtype == object else stamps))
    return None if times is None else times.tz_localize(None).to_numpy()
