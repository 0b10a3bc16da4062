"""What a check keeps for its page. That is bounded, and the same however the rows were cut."""

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array

#: A page has room for this many rows of each verdict.
MOST_ROWS = 10_000, 40_000, 10_000
# All sensors together keep about this many stretches, and each one a number within these bounds.
_MOST_CELLS, _STRETCHES = 150_000, (100, 3000)


class PlotSample:
    """Every row, or one of every few with the same verdict: of alarms, the highest.

    Each verdict is thinned by itself, so rare alarms are all kept.
    """

    def __init__(self) -> None:
        self._parts: list[pd.DataFrame] = []
        self._seen, self._held = np.zeros(len(MOST_ROWS), int), 0

    def add(self, rows: pd.DataFrame) -> None:
        """Take the next rows, which have a ``score`` and the ``verdict`` of a ``Review``."""
        kinds = rows["verdict"].to_numpy()[:, None] == np.arange(len(MOST_ROWS))
        ordinals = (self._seen + kinds.cumsum(axis=0) - 1)[kinds]
        positions = self._seen.sum() + np.arange(len(rows))
        self._parts.append(rows.assign(position=positions, ordinal=ordinals))
        self._seen += kinds.sum(axis=0)
        # A frame costs as much memory as some hundred rows.
        self._held += len(rows) + 100
        if self._held > 2 * sum(MOST_ROWS):
            self._parts = [self.rows()]
            self._held = len(self._parts[0])

    def rows(self) -> pd.DataFrame:
        """The rows that are kept, each with its ``position`` among all."""
        rows = pd.concat(self._parts)
        strides = 2 ** np.ceil(np.log2(np.maximum(self._seen / MOST_ROWS, 1))).astype(int)
        kind = rows["verdict"].to_numpy()
        bucket = rows["ordinal"].to_numpy() // strides[kind] * len(MOST_ROWS) + kind
        order = np.lexsort((-np.where(kind > 0, rows["score"], 0), bucket))
        return rows.iloc[np.sort(order[np.unique(bucket[order], return_index=True)[1]])]


class Readings:
    """Each sensor's lowest and highest reading in every stretch of ``stride`` rows.

    So no spike is lost. ``stamps`` are those of each stretch's first row.
    """

    def __init__(self, width: int) -> None:
        self.stride, self._seen = 1, 0
        self.low = self.high = np.zeros((0, width))
        self.stamps = np.zeros(0, object)
        self._most = int(np.clip(_MOST_CELLS // width, *_STRETCHES))

    def add(self, values: Array, stamps: pd.Index) -> None:
        """Take the next rows."""
        positions = np.r_[self.positions, self._seen + np.arange(len(values))]
        held, self._seen = len(self.low), self._seen + len(values)
        while self._seen > self._most * self.stride:
            self.stride *= 2
        starts = np.flatnonzero(np.diff(positions // self.stride, prepend=-1))
        values = np.where(np.isinf(values), np.nan, values)
        self.low = np.fmin.reduceat(np.vstack([self.low, values]), starts)
        self.high = np.fmax.reduceat(np.vstack([self.high, values]), starts)
        new = stamps[starts[starts >= held] - held].to_numpy(object)
        self.stamps = np.r_[self.stamps[starts[starts < held]], new]

    @property
    def positions(self) -> Array:
        """How many rows come before each stretch."""
        return self.stride * np.arange(len(self.low))
