"""What kind of measurements a table holds, since that decides which recipe suits it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array
from eigenlens.frames.vocabulary import names_a_clock, names_a_code

# Whole numbers in at least this many columns are counts, such as reads per gene.
_FEWEST_COUNT_COLUMNS = 30
# Rows whose totals agree to this share are parts of a whole, as rounded percentages are.
_CLOSED = 0.01
# And their totals vary by less than this share of what unrelated parts would give.
_CANCELS = 0.2
# A column with a larger skewness than this has a long right tail.
_SKEWED = 2.0
# Equal numbers of rows at this many consecutive integers are a design, not a measurement.
_FEWEST_LEVELS = 3


class DataKind(NamedTuple):
    """What holds for all the cells, and each row's total."""

    positive: bool
    non_negative: bool
    counts: bool
    composition: bool
    skewed: bool
    totals: Array


def data_kind(cells: Array) -> DataKind:
    """Recognise counts, compositions and long tails. NaN marks a missing cell."""
    lowest, totals = np.nanmin(cells), np.nansum(cells, axis=1)
    usable = bool(lowest >= 0 and totals.min() > 0)
    whole = bool(np.nanmax(np.abs(cells - np.rint(cells))) == 0)
    centred = np.nan_to_num(cells - np.nanmean(cells, axis=0))
    centred /= np.fmax(np.abs(centred).max(axis=0), np.finfo(float).tiny)
    squares = np.square(centred)
    skewed = np.mean(squares * centred, axis=0) > _SKEWED * np.mean(squares, axis=0) ** 1.5
    # One large and steady column also keeps the totals steady, but then nothing cancels.
    cancels = totals.std() <= _CANCELS * np.linalg.norm(np.nanstd(cells, axis=0))
    closed = cancels and np.ptp(totals) <= 2 * _CLOSED * totals.max()
    return DataKind(
        bool(lowest > 0),
        bool(lowest >= 0),
        usable and whole and cells.shape[1] >= _FEWEST_COUNT_COLUMNS,
        usable and bool(closed),
        bool(skewed.any()),
        totals,
    )


def code_columns(values: pd.DataFrame) -> list[str]:
    """The measured columns that are named like a code or a clock, or that number a design."""
    return [
        name for name, cells in values.items() if _is_code(name, cells.dropna().to_numpy(float))
    ]


def _is_code(name: object, cells: Array) -> bool:
    if len(cells) < _FEWEST_LEVELS or not np.ptp(cells):
        return False
    if names_a_clock(name) and (np.diff(cells) >= 0).all():
        return True
    if (cells != np.rint(cells)).any():
        return False
    levels, counts = np.unique(cells, return_counts=True)
    balanced = len(levels) >= _FEWEST_LEVELS and np.ptp(counts) == 0
    designed = balanced and np.ptp(levels) == len(levels) - 1 and len(cells) >= 4 * _FEWEST_LEVELS
    return bool(designed or names_a_code(name))
