"""The rows of a check that its page will show. Their number is bounded, however long it runs."""

import numpy as np
import pandas as pd

_VERDICTS = ("normal", "alarm", "unreadable")
#: A page has room for this many rows of each verdict.
MOST_ROWS = 10_000, 40_000, 10_000


class PlotSample:
    """Every row, or one of every few with the same verdict: of alarms, the highest.

    Each verdict is thinned by itself, so rare alarms are all kept. The result does not depend on
    how the rows were cut into blocks.
    """

    def __init__(self) -> None:
        self._parts: list[pd.DataFrame] = []
        self._seen = np.zeros(len(_VERDICTS), int)
        self._held = 0

    def add(self, rows: pd.DataFrame) -> None:
        """Take the next rows, which have a ``verdict`` and a ``score``."""
        kinds = np.column_stack([(rows["verdict"] == x).to_numpy(bool) for x in _VERDICTS])
        marked = rows.assign(
            position=self._seen.sum() + np.arange(len(rows)),
            kind=kinds.argmax(axis=1),
            ordinal=(self._seen + kinds.cumsum(axis=0) - 1)[kinds],
        )
        self._parts.append(marked)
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
        kind = rows["kind"].to_numpy()
        bucket = rows["ordinal"].to_numpy() // strides[kind] * len(_VERDICTS) + kind
        order = np.lexsort((-np.where(kind > 0, rows["score"], 0), bucket))
        return rows.iloc[np.sort(order[np.unique(bucket[order], return_index=True)[1]])]
