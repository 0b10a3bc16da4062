"""What a monitor's page says about a chosen row or sensor, and its table of events."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.monitor.check import CheckAccumulator
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted
from eigenlens.frames.join import is_numbering
from eigenlens.monitor.events import Event, by_importance
from eigenlens.monitor.sensors import normal_ranges
from eigenlens.monitor.stamps import as_times
from eigenlens.plot import monitor as plots
from eigenlens.plot.chart import Catalogue, Points, compact
from eigenlens.plot.picks import Pick, slots
from eigenlens.report.content import Column, Facts, Figure, Listing, Section

# A page stays under 15 MB with these bytes for its rows and events, and these cells of readings.
_PAGE_BYTES, _ROW_BYTES, _EVENT_BYTES, _MOST_READINGS = 8_000_000, 110, 200, 300_000
_DIRECTIONS = ("high", "low")


@dataclass(frozen=True, eq=False)
class Panels:
    """A finished check, and all its events."""

    check: CheckAccumulator
    all_events: Sequence[Event]

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The rows that the page carries."""
        return self.check.kept()

    @cached_property
    def names(self) -> Catalogue:
        """Their IDs; their times, if the IDs only count."""
        numbered = is_numbering(self.rows.index)
        return Catalogue("row", self.rows["stamp"] if numbered else self.rows.index)

    @cached_property
    def sensors(self) -> Catalogue:
        """The monitor's columns."""
        return Catalogue("variable", self.check.monitor.features_)

    @cached_property
    def places(self) -> Array:
        """The rows' times, or else their numbers."""
        times = _times(self.rows["stamp"].to_numpy())
        # Rows that share a stamp, such as the day of a batch, would hide each other.
        if times is not None and 2 * len(np.unique(times)) > len(times):
            return times
        return self.rows["position"].to_numpy() + 1

    def events(self) -> list[Section]:
        """The table of events. Choosing one chooses its highest row."""
        if not (events := self._events):
            return []
        caption = "Each cause has its value at the peak. Click an event to see its sensors."
        if len(events) < len(self.all_events):
            caption += f" These are the {len(events):,} longest; events.csv lists them all."
        columns = [
            Column("Start", _texts(x.start for x in events), "text"),
            Column("End", _texts(x.end for x in events), "text"),
            Column("Rows", np.array([x.rows for x in events])),
            Column("Kind", _texts(x.kind for x in events), "text"),
            Column("Peak", np.array([x.peak if x.kind == "alarm" else np.nan for x in events])),
            Column("Causes", _texts(", ".join(map(str, x.causes)) for x in events), "text"),
        ]
        scores, spans = self.rows["score"].to_numpy(), zip(*self._spans, strict=True)
        peaks = [a + scores[a:b].argmax() if a < b else min(a, len(scores) - 1) for a, b in spans]
        listing = Listing("events", columns, self.names[np.array(peaks)], caption)
        return [Section("All events", [listing])]

    def about_row(self) -> Section:
        """Its verdict and event, its causes, and their traces."""
        rows, causes = self.rows, self._causes
        verdicts, levels = pd.factorize(rows["verdict"])
        facts = [
            Column("Verdict", Pick(list(levels), Pick(verdicts, "row")), "text"),
            *(Column(title, Pick(self._number(key), "row")) for key, title in self._statistics),
            *self._event_facts(),
        ]
        values, chosen = self._by_rank("value"), Pick(causes, "row")
        ways = np.column_stack(
            [pd.Index(_DIRECTIONS).get_indexer(x) for x in self._ranks("direction")]
        )
        mode = Pick(rows["mode"].to_numpy(int) - 1, "row") if "mode" in rows else 0
        columns = [
            Column("Cause", Pick(self.sensors.names, chosen), "text"),
            Column("Is", Pick(_DIRECTIONS, Pick(ways, "row")), "text"),
            Column("Value", Pick(values, "row"), "exact"),
            Column("Normal from", Pick(self._ranges[:, :, 0], mode, chosen), "exact"),
            Column("to", Pick(self._ranges[:, :, 1], mode, chosen), "exact"),
            Column("Share", Pick(self._by_rank("share"), "row"), "share"),
        ]
        blocks: list[Any] = [Facts(facts), Listing("causes", columns, self.sensors[chosen])]
        for rank in range(causes.shape[1]):
            marked = Points([Pick(self.places, "row")], [Pick(values, "row", rank)])
            blocks.append(self._trace(f"trace-{rank + 1}", chosen[rank], mode, marked))
        return Section("Row", blocks, self.names)

    def about_sensor(self) -> Section:
        """Its trace."""
        text = "This page has room for the traces of only the most frequent causes."
        facts = Facts([Column("", Pick(["", text], Pick(self._traced < 0, "variable")))])
        return Section(
            "Variable",
            [facts, self._trace("trace", "variable", len(self._ranges) - 1)],
            self.sensors,
        )

    def _trace(self, name: str, sensor: Any, mode: Any, marked: Points | None = None) -> Figure:
        (places, readings), slot = self._readings, Pick(self._traced, sensor)
        normal, title = Pick(self._ranges, mode, sensor), Pick(self._titles, sensor)
        chart = plots.trace(places, Pick(readings, slot), normal, title, marked)
        return Figure(name, Pick([chart, None], Pick(self._traced < 0, sensor)))

    @cached_property
    def _titles(self) -> Array:
        known = np.isfinite(self._ranges[-1]).all(axis=1)
        words = np.where(known, ", over its normal range", ", which has no normal range")
        return self.sensors.short + words.astype(object)

    @property
    def _statistics(self) -> list[tuple[str, str]]:
        limit = self.check.monitor.limit_
        modes = [("mode", "Mode")] if "mode" in self.rows else []
        return [("score", f"Score (limit {limit:.4g})"), ("t2", "T²"), ("spe", "SPE"), *modes]

    def _number(self, key: str) -> Array:
        return compact(self.rows[key].to_numpy(float))

    def _ranks(self, stem: str) -> list[pd.Series]:
        return [self.rows[name] for name in self.rows if name.startswith(f"{stem}_")]

    def _by_rank(self, stem: str) -> Array:
        return compact(np.column_stack(self._ranks(stem)))

    @cached_property
    def _causes(self) -> Array:
        return np.column_stack([self.check.positions_of(x) for x in self._ranks("cause")])

    @cached_property
    def _ranges(self) -> Array:
        """The normal ranges, shaped (modes + 1, sensors, 2); the last spans those of all modes."""
        modes = np.concatenate([normal_ranges(*fit) for fit in self.check.monitor.baselines_])
        spanning = modes[:, 0].min(axis=0), modes[:, 1].max(axis=0)
        return np.concatenate([modes, [spanning]]).transpose(0, 2, 1)

    @cached_property
    def _traced(self) -> Array:
        """Each sensor's place among those whose readings are carried, or -1."""
        counts = np.bincount(self._causes[self._causes >= 0], minlength=len(self.sensors))
        room = _MOST_READINGS // (2 * len(self.check.readings.low))
        return slots(np.sort(np.argsort(-counts, kind="stable")[:room]), len(counts))

    @cached_property
    def _readings(self) -> tuple[Array, Array]:
        """The places, and each carried sensor's readings: the low and high of each stretch."""
        readings = self.check.readings
        times = _times(readings.stamps) if self.places.dtype.kind == "M" else None
        places = readings.positions + 1 if times is None else times
        ends = [readings.low, readings.high][: 1 + (readings.stride > 1)]
        cells = np.stack([end[:, self._traced >= 0].T for end in ends], axis=-1)
        return places.repeat(len(ends)), compact(cells.reshape(len(cells), -1))

    @cached_property
    def _events(self) -> list[Event]:
        room = (_PAGE_BYTES - _ROW_BYTES * len(self.rows)) // _EVENT_BYTES
        return sorted(sorted(self.all_events, key=by_importance)[:room], key=lambda x: x.position)

    @cached_property
    def _spans(self) -> Array:
        """The first of each event's carried rows, and the one after its last."""
        ends = np.reshape([(x.position, x.position + x.rows) for x in self._events], (-1, 2))
        return np.searchsorted(self.rows["position"].to_numpy(), ends.T)

    def _event_facts(self) -> list[Column]:
        own = np.full(len(self.rows), -1)
        for place, (event, first, last) in enumerate(zip(self._events, *self._spans, strict=True)):
            if event.kind in ("alarm", "unreadable") and event.rows > 1:
                own[first:last] = place
        texts = _texts(
            f"{counted(x.rows, 'row')} from {x.start} to {x.end}" * (x.rows > 1)
            for x in self._events
        )
        return [Column("In an event of", Pick(texts, Pick(own, "row")), "text")]


def _texts(values: Any) -> Array:
    return np.array([str(value) for value in values], object)


def _times(stamps: Array) -> Array | None:
    """As the clock on the wall showed them."""
    times = as_times(pd.Index(list(stamps) if stamps.dtype == object else stamps))
    return None if times is None else times.tz_localize(None).to_numpy()
