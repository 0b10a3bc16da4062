"""Matching columns by name: one rule and one message, wherever two sets of columns meet."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Data
from eigenlens.core.wording import counted, listed
from eigenlens.frames.cells import Notation, to_numbers
from eigenlens.frames.kinds import take_columns
from eigenlens.frames.table import Table

# A message lists this many of the absent columns.
_MOST_ABSENT = 10
# The names that a headerless file gave to a model.
_NUMBERED = re.compile(r"V\d+")

_TRANSPOSED = "its rows have those names, so pass --samples-in-columns, or leave it out"


def match_columns(
    frame: Data,
    given: Sequence[str],
    wanted: Sequence[str],
    holder: str = "the data",
    wanted_by: str = "that the model was fitted on",
) -> Data:
    """The frame's columns named ``wanted``, in that order. Others are left out."""
    if given == wanted:
        return frame
    return take_columns(frame, column_positions(given, wanted, holder, wanted_by))


def column_positions(
    given: Sequence[str], wanted: Sequence[str], holder: str, wanted_by: str
) -> list[int]:
    """Where each of ``wanted`` is among ``given``. The other arguments word a refusal."""
    counts, needed = Counter(given), Counter(wanted)
    if absent := [name for name in wanted if name not in counts]:
        raise absent_columns(absent, given, holder, wanted_by)
    if repeated := [name for name in needed if counts[name] > 1 or needed[name] > 1]:
        raise InputError(
            f"columns cannot be matched by name, because {listed(repeated)} is repeated; "
            "give each column its own name"
        )
    positions = {name: position for position, name in enumerate(given)}
    return [positions[name] for name in wanted]


def absent_columns(
    absent: Sequence[str],
    given: Sequence[str],
    holder: str,
    wanted_by: str = "that the model was fitted on",
    advice: str | None = None,
) -> InputError:
    """The error for columns that ``holder`` lacks."""
    folded = {name.casefold(): name for name in given}
    if near := [folded[name.casefold()] for name in absent if name.casefold() in folded]:
        advice = advice or f"it has {listed(near)}, in another letter case. Rename them"
    return InputError(
        f"{holder} lacks {counted(len(absent), 'column')} {wanted_by}: "
        f"{listed(absent, _MOST_ABSENT)}; {advice or f'it has {listed(given)}. Add or rename them'}"
    )


def match_table(table: Table, feature_names: Iterable[str] | int) -> pd.DataFrame:
    """The table's measurements in the model's order, under the model's names.

    Columns are matched by name, and by position if the table or the model has no names.

    Parameters
    ----------
    table
        The new rows.
    feature_names
        The model's ``feature_names_in_``, or its ``n_features_in_`` if it has none. The frame's
        columns are then numbered from 0.
    """
    if isinstance(feature_names, int | np.integer):
        return _by_position(table, list(range(feature_names)))
    wanted = [str(name) for name in feature_names]
    if not table.has_header:
        return _by_position(table, wanted)
    values = table.values
    known = {*values.columns, *table.labels.columns, *table.empty, values.index.name}
    absent = [name for name in wanted if name not in known]
    last = str(values.columns[-1]) if values.size else ""
    if absent and all(map(_NUMBERED.fullmatch, wanted)) and not _NUMBERED.fullmatch(last):
        return _by_position(table, wanted)
    if absent:
        transposed = values.index.isin(wanted).any()
        advice = _TRANSPOSED if transposed else None
        raise absent_columns(absent, list(values.columns), table.name, advice=advice)
    if list(values.columns) == wanted:
        return values
    # A few rows may hide that a column is a measurement: 1, 2, 3 looks like a row counter.
    others = {name: _recovered(table, name) for name in wanted if name not in values.columns}
    return (values.assign(**others) if others else values)[wanted]


def model_features(model: Any) -> list[str] | int:
    """What ``match_table`` needs of a fitted model."""
    names = getattr(model, "feature_names_in_", None)
    return int(model.n_features_in_) if names is None else [str(name) for name in names]


def _by_position(table: Table, wanted: list[Any]) -> pd.DataFrame:
    values = table.values
    if table.empty and values.shape[1] != len(wanted):
        measured = {*values.columns, *table.empty}
        values = values.reindex(columns=[name for name in table.header if name in measured])
    if values.shape[1] != len(wanted):
        side = "the model" if table.has_header else "it"
        raise InputError(
            f"{table.name} has {counted(values.shape[1], 'numeric column')} and the model was "
            f"fitted on {len(wanted):,}. They are matched by position, since {side} has no column "
            "names; choose them with --columns or --no-id, or pass --samples-in-columns"
        )
    values = values.copy(deep=False)
    values.columns = wanted
    return values


def _recovered(table: Table, name: str) -> Any:
    if name in table.empty:
        return np.nan
    cells = table.labels[name] if name in table.labels else table.values.index.to_series()
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(float, na_value=np.nan)
    text = cells.astype(str).tolist()
    return to_numbers(pa.array(text, pa.string()), Notation().learn(text))[0]
