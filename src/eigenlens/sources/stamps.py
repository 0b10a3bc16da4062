"""A table's own time stamps."""

import re

import pandas as pd
import pyarrow as pa

from eigenlens.frames.cells import Notation, to_label

_DATE_START = re.compile(r"\d{1,4}[-./]\d\d?[-./]\d")
# A series steps back in time at most once in a hundred rows.
_BACKWARDS = 0.01


def row_stamps(frame: pd.DataFrame) -> pd.Index:
    """What events call the rows: the IDs, unless only a column holds the times."""
    if not _starts_with_time(frame.index):
        for position, kind in enumerate(frame.dtypes):
            if kind.kind in "MO" and _starts_with_time(cells := pd.Index(frame.iloc[:, position])):
                return cells
    return frame.index


def as_times(stamps: pd.Index) -> pd.DatetimeIndex | None:
    """The stamps as times, NaT where one is missing; None if they are not times."""
    if isinstance(stamps, pd.DatetimeIndex):
        return stamps
    if isinstance(stamps, pd.PeriodIndex):
        return stamps.to_timestamp()
    if not _starts_with_time(stamps):
        return None
    text = pa.array(stamps.astype("string"), pa.string(), from_pandas=True)
    cells = to_label(text, Notation())
    return pd.DatetimeIndex(cells) if cells.dtype.kind == "M" else None


def is_dated(stamps: pd.Index) -> bool:
    """Whether the rows are a series: most have a time of their own, and it runs forwards.

    It may step back now and then, as when the clocks change.
    """
    times = as_times(stamps)
    if times is None:
        return False
    forwards, backwards = (times[1:] > times[:-1]).sum(), (times[1:] < times[:-1]).sum()
    return bool(2 * forwards > len(times) and backwards <= _BACKWARDS * forwards)


def _starts_with_time(stamps: pd.Index) -> bool:
    if isinstance(stamps, pd.DatetimeIndex | pd.PeriodIndex):
        return True
    return stamps.dtype.kind in "MO" and any(_DATE_START.match(str(x)) for x in stamps[:1])
