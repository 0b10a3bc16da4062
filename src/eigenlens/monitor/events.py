"""Events: a run of alarms, or an outage of some sensors, with its times and causes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array
from eigenlens.monitor.baseline import Baseline
from eigenlens.monitor.outages import Outage, OutageWatch
from eigenlens.monitor.review import Review
from eigenlens.monitor.sensors import normal_ranges
from eigenlens.monitor.series import runs
from eigenlens.sources import tiles
from eigenlens.sources.source import Source
from eigenlens.stats.recipe import Recipe

#: An event names at most this many causes.
MOST_CAUSES = 5
# After the first, a cause has this share of the first's.
_LEAST_CAUSE = 1 / 3
# Outages are sought in blocks of about this many cells.
_BLOCK_CELLS = 2**23


@dataclass(frozen=True)
class Cause:
    """A feature, whether it was high or low, and its value at the peak beside its normal range."""

    feature: Any
    direction: str | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None
    #: Its share of the scores of the event's rows.
    share: float | None = None

    def __str__(self) -> str:
        name = f"{self.feature} {self.direction}" if self.direction else str(self.feature)
        if self.value is None:
            return name
        if self.low is None or self.high is None:
            return f"{name} ({self.value:.6g}{'; no normal range' if self.direction else ''})"
        value = _digits(self.value, self.low, self.high)
        return f"{name} ({value}; normal {range_text(self.low, self.high)})"


@dataclass(frozen=True)
class Event:
    """``kind`` is ``"alarm"``, ``"unreadable"``, ``"dead"`` or ``"frozen"``.

    ``start`` and ``end`` label its first and last rows, and ``position`` counts those before it.
    """

    kind: str
    position: int
    start: Any
    end: Any
    rows: int
    peak: float
    causes: tuple[Cause, ...]


@dataclass(frozen=True, eq=False)
class _Run:
    """A run of alarms so far: each feature's summed signed shares, and the row at its peak."""

    event: Event
    shares: Array
    values: Array
    mode: int

    def then(self, later: "_Run") -> "_Run":
        top = later if later.event.peak > self.event.peak else self
        rows = self.event.rows + later.event.rows
        event = replace(self.event, end=later.event.end, rows=rows, peak=top.event.peak)
        return replace(top, event=event, shares=self.shares + later.shares)


class EventLog:
    """The events of consecutive blocks of rows, the same however the rows are cut.

    With ``most``, memory stays flat: only about that many of the longest events are kept.
    """

    def __init__(
        self, features: Sequence[Any], fits: Sequence[tuple[Recipe, Baseline]], most: int = 0
    ) -> None:
        self._features, self._most = list(features), most
        self._ranges = np.concatenate([normal_ranges(*fit) for fit in fits])
        known = [x.patience for _, x in fits if x.patience is not None]
        self._watch = OutageWatch(len(features), np.max(known, axis=0) if known else None)
        self._ended: list[Event] = []
        self._open: _Run | None = None
        self._seen = self.dropped = 0

    @property
    def outages(self) -> list[Event]:
        """The dead and frozen sensors of the newest row."""
        return self._outage_events(self._watch.ongoing)

    def add(self, source: Source, stamps: pd.Index, review: Review) -> None:
        """Take the next rows, their labels, and what the monitor found in them."""
        step = -(-_BLOCK_CELLS // source.width)
        for start in range(0, len(stamps), step):
            rows = slice(start, min(start + step, len(stamps)))
            self._add(tiles.dense(source.read(rows)), stamps[rows], review.part(rows))

    def _add(self, values: Array, stamps: pd.Index, review: Review) -> None:
        found = sorted(
            self._runs(values, stamps, review, "alarm", review.alarm & ~review.unreadable)
            + self._runs(values, stamps, review, "unreadable", review.unreadable),
            key=lambda run: run.event.position,
        )
        if self._open is not None:
            first = found[0].event if found else None
            if first and (first.position, first.kind) == (self._seen, self._open.event.kind):
                found[0] = self._open.then(found[0])
            else:
                found.insert(0, self._open)
        self._ended += self._outage_events(self._watch.add(values, stamps, self._seen))
        self._seen += len(values)
        self._open = found.pop() if review.alarm[-1] else None
        self._ended += map(self._finished, found)
        if self._most and len(self._ended) > 2 * self._most:
            self._ended.sort(key=by_importance)
            self.dropped += len(self._ended) - self._most
            del self._ended[self._most :]

    def events(self) -> list[Event]:
        """The events so far in order of their starts, with those that still last."""
        ongoing = [] if self._open is None else [self._finished(self._open)]
        events = self._ended + ongoing + self.outages
        return sorted(events, key=lambda event: (event.position, event.kind, event.rows))

    def _runs(
        self, values: Array, stamps: Any, review: Review, kind: str, mask: Array
    ) -> list[_Run]:
        starts, stops = runs(mask)
        rows, lengths = np.flatnonzero(mask), stops - starts
        number = np.repeat(np.arange(len(starts)), lengths)
        shares = np.zeros((len(starts), len(self._features)))
        np.add.at(shares, (number[:, None], review.features[rows]), review.shares[rows])
        peaks = rows[np.lexsort((-review.score[rows], number))[np.cumsum(lengths) - lengths]]
        found = zip(
            starts.tolist(), lengths.tolist(), stamps[starts], stamps[stops - 1], strict=True
        )
        events = (
            Event(kind, self._seen + start, first, last, length, score, ())
            for (start, length, first, last), score in zip(
                found, review.score[peaks].tolist(), strict=True
            )
        )
        return list(map(_Run, events, shares, values[peaks], review.mode[peaks].tolist()))

    def _finished(self, run: _Run) -> Event:
        sizes = np.abs(run.shares)
        leading = np.argsort(-sizes, kind="stable")[:MOST_CAUSES].tolist()
        causes = []
        for column in leading:
            if sizes[column] <= _LEAST_CAUSE * sizes[leading[0]]:
                break
            cause = Cause(self._features[column])
            if run.event.kind == "alarm":
                numbers = run.values[column], *self._ranges[run.mode, :, column]
                direction = "high" if run.shares[column] > 0 else "low"
                value, low, high = map(_number, numbers)
                share = float(sizes[column]) / run.event.rows
                cause = Cause(cause.feature, direction, value, low, high, share)
            causes.append(cause)
        return replace(run.event, causes=tuple(causes))

    def _outage_events(self, outages: list[Outage]) -> list[Event]:
        """Sensors that fail and recover together are one event."""
        together = defaultdict(list)
        for outage in sorted(outages, key=lambda outage: outage.column):
            together[outage.kind, outage.position, outage.rows].append(outage)
        return [
            Event(
                *(kind, position, group[0].start, group[0].end, rows, np.nan),
                tuple(Cause(self._features[x.column], None, _number(x.value)) for x in group),
            )
            for (kind, position, rows), group in together.items()
            # Rows without any cell are unreadable, and an event already.
            if kind == "frozen" or len(group) < len(self._features)
        ]


def range_text(low: float, high: float) -> str:
    """A normal range in words."""
    if not high >= low:
        return "none"
    return " to ".join(dict.fromkeys(_digits(x, low, high) for x in (low, high)))


def _digits(value: float, low: float, high: float) -> str:
    """With enough digits to show where the value lies in a narrow range."""
    size, span = max(abs(low), abs(high)), high - low
    digits = 3 + int(np.clip(np.log10(size / span), 0, 9)) if span > 0 else 8
    if 1e-5 < abs(value) < 1e12:
        return np.format_float_positional(value, digits, fractional=False, trim="-")
    return f"{value:.{digits}g}"


def by_importance(event: Event) -> tuple[int, float]:
    """A key that sorts the longest events first, and among those the highest."""
    return -event.rows, -np.nan_to_num(event.peak, nan=np.inf)


def event_columns(events: Sequence[Event], stamps: pd.Index) -> dict[str, Any]:
    """The columns of ``Monitor.events``; the times have the type of ``stamps``."""
    features = pd.Series([[cause.feature for cause in x.causes] for x in events], dtype=object)
    return {
        "start": pd.Index([x.start for x in events], stamps.dtype, tupleize_cols=False),
        "end": pd.Index([x.end for x in events], stamps.dtype, tupleize_cols=False),
        "rows": np.array([x.rows for x in events], int),
        "peak": np.array([x.peak for x in events], float),
        "causes": np.array([", ".join(map(str, x.causes)) for x in events], object),
        "kind": np.array([x.kind for x in events], object),
        "features": features.to_numpy(),
    }


def _number(value: float) -> float | None:
    return float(value) if value == value else None
