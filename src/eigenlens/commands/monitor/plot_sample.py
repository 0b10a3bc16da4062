"""The rows of a check that its page will show. Their number is bounded, however long it runs."""

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array
from eigenlens.plot.marks import MOST_POINTS

# This many of the largest alarms can be looked at singly.
_EXPLAINED = 30
# Wide rows are kept more sparingly.
_MOST_CELLS, _FEWEST_POINTS = 2**21, 500


class PlotSample:
    """Every few normal rows, every few alarms and the largest, each with the ``lags`` before it."""

    def __init__(self, width: int, lags: int) -> None:
        self._lags = lags
        self._most = int(np.clip(_MOST_CELLS // (width * (lags + 1)), _FEWEST_POINTS, MOST_POINTS))
        self._parts: list[tuple[pd.DataFrame, ...]] = []
        self._seen = np.zeros(2, int)
        self._held = 0

    def add(self, values: pd.DataFrame, verdicts: pd.DataFrame, labels: pd.DataFrame) -> None:
        """Take the next rows. The earlier ones are thinned first, if they have piled up."""
        if self._held > 4 * self._most * (self._lags + 1):
            self._thin()
        alarm = (verdicts["verdict"] != "normal").to_numpy()
        kinds = np.column_stack([~alarm, alarm])
        marks = {
            "position": self._seen.sum() + np.arange(len(alarm)),
            "ordinal": (self._seen + kinds.cumsum(axis=0) - 1)[kinds],
            "alarm": alarm,
            "shown": True,
        }
        self._parts.append((values, verdicts, labels, pd.DataFrame(marks)))
        self._seen += kinds.sum(axis=0)
        self._held += len(alarm)

    def frames(self) -> list[pd.DataFrame]:
        """The measurements, verdicts, labels and marks. Rows not marked ``shown`` are only lags."""
        return [pd.concat(frames) for frames in zip(*self._parts, strict=True)]

    def _thin(self) -> None:
        values, verdicts, labels, marks = self.frames()
        strides = 2 ** np.ceil(np.log2(np.maximum(self._seen / self._most, 1))).astype(int)
        stride = strides[marks["alarm"].to_numpy(int)]
        shown = marks["shown"].to_numpy() & (marks["ordinal"].to_numpy() % stride == 0)
        shown[largest_alarms(verdicts)] = True
        # The row that comes next may be shown too.
        keep = np.convolve([*shown, True], np.ones(self._lags + 1))[self._lags : -1] > 0
        frames = (values, verdicts, labels, marks.assign(shown=shown))
        self._parts, self._held = [tuple(frame[keep] for frame in frames)], int(keep.sum())


def largest_alarms(verdicts: pd.DataFrame) -> Array:
    """The positions of the alarms that can be looked at singly, the largest first."""
    alarms = np.flatnonzero(verdicts["verdict"] == "alarm")
    return alarms[np.argsort(-verdicts["score"].to_numpy()[alarms], kind="stable")[:_EXPLAINED]]
