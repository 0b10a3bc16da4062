"""Events: a run of alarms, or sensors that died or froze, with its times and causes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array
from eigenlens.monitor.baseline import Baseline
from eigenlens.monitor.review import Review
from eigenlens.monitor.sensors import normal_ranges
from eigenlens.monitor.series import runs
from eigenlens.sources import tiles
from eigenlens.sources.source import Source
from eigenlens.stats.recipe import Recipe

OUTAGES = ("dead", "frozen")
#: An event names at most this many causes.
MOST_CAUSES = 5
# After the first, a cause has this share of the first's.
_LEAST_CAUSE = 1 / 3
# Runs are sought in blocks of about this many cells.
_BLOCK_CELLS = 2**23
# An outage is this many times the longest such run in training, and at least so many rows.
_TIMES_LONGEST, _FEWEST_ROWS = 3, 10
# A column that stood still for this share of the training rows, such as a set point, cannot freeze.
_STILL_SHARE = 0.1
# A run of this share of the training rows is an outage, if fewer than one in so many of the
# other rows are in a run.
_ODD_SHARE, _LIVE = 0.02, 5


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
        if self.direction and self.low <= self.value <= self.high:
            name = f"{self.feature} relatively {self.direction}"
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
    causes: tuple[Cause, ...] = ()


@dataclass(frozen=True, eq=False)
class _Run:
    """A run so far: its cells and mode at the peak, and each feature's summed signed shares."""

    event: Event
    values: Array
    mode: int
    shares: Array

    def then(self, later: "_Run") -> "_Run":
        top = later if later.event.peak > self.event.peak else self
        rows = self.event.rows + later.event.rows
        event = replace(self.event, end=later.event.end, rows=rows, peak=top.event.peak)
        return replace(top, event=event, shares=self.shares + later.shares)


class EventLog:
    """The events of consecutive blocks of rows, the same however the rows are cut.

    Runs are followed on *tracks*: alarms, unreadable rows, then each column's missing cells, then
    each column's repeats. With ``most``, only about that many of the longest events are kept.
    """

    def __init__(
        self, features: Sequence[Any], fits: list[tuple[Recipe, Baseline]], most: int = 0
    ) -> None:
        self._features, self._most, self._ranges = list(features), most, normal_ranges(fits)
        known = [x.patience.ravel() for _, x in fits if x.patience is not None]
        unknown = np.repeat([_FEWEST_ROWS, np.inf], len(features))
        self._patience = np.r_[1, 1, np.max(known or [unknown], axis=0)]
        self._kinds = ["alarm", "unreadable", *np.repeat(OUTAGES, len(features)).tolist()]
        self._ended: list[Event] = []
        self._open: dict[int, _Run] = {}
        self._last: Array | float = np.nan
        self._seen = self.dropped = 0

    @property
    def ongoing(self) -> list[Event]:
        """The events that last to the newest row."""
        return self._events(self._open.items())

    def events(self) -> list[Event]:
        """The events so far in order of their starts, with those that still last."""
        return sorted(self._ended + self.ongoing, key=lambda x: (x.position, x.kind, x.rows))

    def add(self, source: Source, stamps: pd.Index, review: Review) -> None:
        """Take the next rows, their labels, and what the monitor found in them."""
        for rows in tiles.spans(len(stamps), 1 + _BLOCK_CELLS // source.width):
            part = Review(*(column[rows] for column in vars(review).values()))
            self._add(tiles.dense(source.read(rows)), stamps[rows], part)

    def _add(self, values: Array, stamps: pd.Index, review: Review) -> None:
        earlier, self._open, ended = self._open, {}, []
        for track, run in self._runs(values, stamps, review):
            goes_on = run.event.position + run.event.rows == self._seen + len(values)
            if run.event.position == self._seen and track in earlier:
                run = earlier.pop(track).then(run)
            if goes_on:
                self._open[track] = run
            else:
                ended.append((track, run))
        self._ended += self._events([*earlier.items(), *ended])
        self._seen, self._last = self._seen + len(values), values[-1].copy()
        if self._most and len(self._ended) > 2 * self._most:
            self.dropped += len(self._ended) - self._most
            self._ended = longest(self._ended, self._most)

    def _runs(self, values: Array, stamps: Any, review: Review) -> Iterator[tuple[int, _Run]]:
        """Those that are long enough, or may be with the rows before or after."""
        masks = np.hstack([review.verdict[:, None] == [1, 2], *_outage_masks(values, self._last)])
        tracks, starts, stops = found = _column_runs(masks & (self._patience < np.inf))
        kept = (stops - starts >= self._patience[tracks]) | (starts == 0) | (stops == len(values))
        labels = zip(stamps[starts[kept]], stamps[stops[kept] - 1], strict=True)
        for (track, start, stop), ends in zip(found.T[kept].tolist(), labels, strict=True):
            top, peak, shares = start, np.nan, np.zeros(0, int)
            if (kind := self._kinds[track]) not in OUTAGES:
                top = start + review.score[start:stop].argmax()
                parts = review.features[start:stop].ravel(), review.shares[start:stop].ravel()
                peak, shares = float(review.score[top]), np.bincount(*parts, values.shape[1])
            event = Event(kind, self._seen + start, *ends, stop - start, peak)
            yield track, _Run(event, values[top].copy(), review.mode[top], shares)

    def _events(self, found: Iterable[tuple[int, _Run]]) -> list[Event]:
        """Sensors that fail and recover together are one event."""
        events: dict[tuple[str, int, int], Event] = {}
        width = len(self._features)
        for track, run in sorted(found, key=lambda pair: pair[0]):
            if (event := run.event).rows >= self._patience[track]:
                event = events.get(key := (event.kind, event.position, event.rows), event)
                causes = self._causes(run, (track - 2) % width)
                events[key] = replace(event, causes=(*event.causes, *causes))
        # Rows without any cell are unreadable, and an event already.
        return [x for x in events.values() if x.kind != "dead" or len(x.causes) < width]

    def _causes(self, run: _Run, sensor: int) -> Iterator[Cause]:
        if run.event.kind in OUTAGES:
            yield Cause(self._features[sensor], None, _number(run.values[sensor]))
            return
        sizes = np.abs(run.shares)
        leading = np.argsort(-sizes, kind="stable")[:MOST_CAUSES]
        for column in leading[sizes[leading] > _LEAST_CAUSE * sizes[leading[0]]].tolist():
            if run.event.kind == "unreadable":
                yield Cause(self._features[column])
                continue
            value, low, high = run.values[column], *self._ranges[run.mode, :, column]
            # Within its range, a value is high or low beside what the other features predict.
            above = value > high or (not value < low and run.shares[column] > 0)
            direction, share = "high" if above else "low", sizes[column] / run.event.rows
            yield Cause(self._features[column], direction, *map(_number, (value, low, high, share)))


def learn_patience(values: Array, position: int) -> tuple[Array, tuple[int, int, int] | None]:
    """How many missing cells, and how many repeats, make an outage in each column.

    An outage among these rows, which start at ``position``, is not taken as usual. The column,
    start and stop of the longest freeze are given too.
    """
    tracks, starts, stops = _column_runs(np.hstack(_outage_masks(values, np.nan)))
    (count, width), lengths, stuck = values.shape, stops - starts, None
    others = np.bincount(tracks, lengths)[tracks] - lengths
    odd = (lengths >= _FEWEST_ROWS) & (lengths > _ODD_SHARE * count)
    odd &= count - lengths > np.maximum(_LIVE * others, _FEWEST_ROWS)
    if (freezes := lengths * odd * (tracks >= width)).any():
        worst = freezes.argmax()
        stuck = tracks[worst] - width, position + starts[worst] - 1, position + stops[worst]
    usual = np.zeros((len(OUTAGES), width))
    np.maximum.at(usual.ravel(), tracks[~odd], lengths[~odd])
    usual[1, usual[1] > _STILL_SHARE * count] = np.inf
    return np.maximum(_TIMES_LONGEST * usual, _FEWEST_ROWS), stuck


def longest(events: Sequence[Event], count: int) -> list[Event]:
    """The longest events, and among equals the highest, in order of their starts."""
    ranked = sorted(events, key=lambda x: (-x.rows, -x.peak if x.peak == x.peak else -np.inf))
    return sorted(ranked[:count], key=lambda x: x.position)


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


@lru_cache(maxsize=1024)
def range_text(low: float, high: float) -> str:
    """A normal range in words."""
    if not high >= low:
        return "none"
    return " to ".join(dict.fromkeys(_digits(x, low, high) for x in (low, high)))


def _digits(value: float, low: float, high: float) -> str:
    """With enough digits to show where the value lies in a narrow range."""
    size, span = max(abs(low), abs(high)), high - low
    digits = 3 + int(min(max(math.log10(size / span), 0), 9)) if 0 < span < np.inf else 8
    return f"{float(f'{value:.{digits}g}'):.12g}"  # The second format avoids an exponent.


def _number(value: float) -> float | None:
    return float(value) if value == value else None


def _outage_masks(values: Array, last: Array | float) -> tuple[Array, Array]:
    """The missing cells, and those that equal the one before."""
    return np.isnan(values), np.vstack([values[0] == last, values[1:] == values[:-1]])


def _column_runs(mask: Array) -> Array:
    """The column, start and stop of each run down the columns, shape (3, runs)."""
    active, length = np.flatnonzero(mask.any(axis=0)), len(mask) + 1
    starts, stops = runs(np.pad(mask.T[active], ((0, 0), (0, 1))).ravel())
    return np.array([active[starts // length], starts % length, stops % length])
