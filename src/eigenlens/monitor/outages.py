"""Sensors that have died or frozen: their cells are missing, or repeat, for longer than usual."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.monitor.series import runs

KINDS = ("dead", "frozen")
# An outage is this many times the longest such run in training, and at least so many rows.
_TIMES_LONGEST, _FEWEST_ROWS = 3, 10
# A column that stood still for this share of the training rows, such as a set point, cannot freeze.
_STILL_SHARE = 0.1
# A run of this share of the training rows is an outage, if fewer than one in so many of the
# other rows are in a run.
_ODD_SHARE, _LIVE = 0.02, 5


@dataclass
class Outage:
    """One column's run so far. ``start`` and ``end`` label its first and last rows."""

    kind: str
    column: int
    position: int
    start: Any
    value: float
    end: Any = None
    rows: int = 0


def learn_patience(values: Array, position: int) -> tuple[Array, tuple[int, int, int] | None]:
    """How many missing cells, and how many repeats, make an outage in each column.

    An outage among these rows, which start at ``position``, is not taken as usual. The column,
    start and stop of the longest freeze are given too.
    """
    longest, stuck = np.zeros((len(KINDS), values.shape[1])), None
    for kind, mask in enumerate(_masks(values, np.nan)):
        columns, starts, stops = _column_runs(mask)
        lengths = stops - starts
        others = np.bincount(columns, lengths)[columns] - lengths
        odd = (lengths >= _FEWEST_ROWS) & (lengths > _ODD_SHARE * len(values))
        odd &= len(values) - lengths > np.maximum(_LIVE * others, _FEWEST_ROWS)
        np.maximum.at(longest[kind], columns[~odd], lengths[~odd])
        if KINDS[kind] == "frozen" and odd.any():
            worst = np.argmax(lengths * odd)
            stuck = (
                int(columns[worst]),
                position + int(starts[worst]) - 1,
                position + int(stops[worst]),
            )
    longest[1, longest[1] > _STILL_SHARE * len(values)] = np.inf
    return np.maximum(_TIMES_LONGEST * longest, _FEWEST_ROWS), stuck


class OutageWatch:
    """Follows the runs of consecutive blocks of rows. Without a ``patience``, nothing freezes."""

    def __init__(self, width: int, patience: Array | None) -> None:
        unknown = np.repeat([[_FEWEST_ROWS], [np.inf]], width, axis=1)
        self._patience = unknown if patience is None else patience
        self._last: Array | float = np.nan
        self._open: dict[tuple[int, int], Outage] = {}

    @property
    def ongoing(self) -> list[Outage]:
        """The outages that last to the newest row."""
        return self._long(self._open)

    def add(self, values: Array, stamps: Any, position: int) -> list[Outage]:
        """Take the rows from ``position`` on, and give the outages that have ended."""
        earlier, self._open, ended = self._open, {}, []
        for kind, mask in enumerate(_masks(values, self._last)):
            patience = self._patience[kind]
            columns, starts, stops = found = _column_runs(mask & (patience < np.inf))
            matters = (stops - starts >= patience[columns]) | (starts == 0) | (stops == len(values))
            for column, start, stop in np.transpose(found)[matters].tolist():
                key, value = (kind, column), float(values[start, column])
                outage = earlier.pop(key, None) if start == 0 else None
                outage = outage or Outage(
                    KINDS[kind], column, position + start, stamps[start], value
                )
                outage.end, outage.rows = stamps[stop - 1], outage.rows + stop - start
                if stop == len(values):
                    self._open[key] = outage
                else:
                    ended += self._long({key: outage})
        self._last = values[-1].copy()
        return ended + self._long(earlier)

    def _long(self, outages: dict[tuple[int, int], Outage]) -> list[Outage]:
        return [outage for key, outage in outages.items() if outage.rows >= self._patience[key]]


def _masks(values: Array, last: Array | float) -> tuple[Array, Array]:
    """The missing cells, and those that equal the one before."""
    return np.isnan(values), np.vstack([values[0] == last, values[1:] == values[:-1]])


def _column_runs(mask: Array) -> tuple[Array, Array, Array]:
    """The column, start and stop of each run down the columns."""
    active, length = np.flatnonzero(mask.any(axis=0)), len(mask) + 1
    starts, stops = runs(np.pad(mask.T[active], ((0, 0), (0, 1))).ravel())
    return active[starts // length], starts % length, stops % length
