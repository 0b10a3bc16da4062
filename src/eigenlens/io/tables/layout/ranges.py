"""An index that pandas stores as a range in a file's metadata, and not as a column."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array


class RangeIds(NamedTuple):
    """For each part of a table: its first row's number, that row's ID, and the step to the next."""

    name: str | None
    firsts: Array
    starts: Array
    steps: Array

    @classmethod
    def of(cls, parts: Sequence[tuple[Any, int]]) -> "RangeIds | None":
        """From each part's Arrow schema and length. None if they hold only pandas' numbering."""
        spans, name = [], None
        for schema, rows in parts:
            index = (schema.pandas_metadata or {}).get("index_columns", ())
            if len(index) != 1 or not isinstance(index[0], dict):
                return None
            name, span = index[0]["name"], range(*(index[0][x] for x in ("start", "stop", "step")))
            if len(span) != rows or (name is None and (span == range(rows) or len(parts) > 1)):
                return None
            spans.append(span)
        firsts = np.cumsum([1, *map(len, spans[:-1])])
        return cls(name, firsts, *np.array([(span.start, span.step) for span in spans]).T)

    def of_rows(self, rows: Array) -> pd.Index:
        """The IDs of the rows with these numbers."""
        part = np.searchsorted(self.firsts, rows, side="right") - 1
        ids = self.starts[part] + self.steps[part] * (rows - self.firsts[part])
        return pd.Index(ids, name=self.name or "id")
