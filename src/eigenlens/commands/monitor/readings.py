"""The sensors' readings for a check's page. Their number is bounded, however long it runs."""

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array

# All sensors together keep about this many stretches, and each one a number within these bounds.
_MOST_CELLS, _STRETCHES = 150_000, (100, 3000)


class Readings:
    """Each sensor's lowest and highest reading in every stretch of ``stride`` rows.

    So no spike is lost. The result does not depend on how the rows were cut into blocks.

    Attributes
    ----------
    low, high : arrays of shape (stretches, sensors)
    stamps : (stretches,) array
        Of each stretch's first row.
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
