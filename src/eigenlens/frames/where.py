"""``--where``: keeping the rows, or the features, that meet conditions."""

import operator
import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, listed
from eigenlens.frames.cells import Notation, to_label
from eigenlens.frames.table import Table

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Condition(NamedTuple):
    """``COL``, a sign such as ``=`` or ``<=``, and ``VALUE``."""

    name: str
    sign: str
    value: str

    @classmethod
    def of(cls, text: str, names: Collection[Any] = ()) -> "Condition":
        """Split at the first sign that follows one of ``names``, which may hold signs too."""
        splits = [
            cls(
                text[: sign.start()].strip(), sign[0].replace("==", "="), text[sign.end() :].strip()
            )
            for sign in re.finditer(r"(?s)(?<=.)(?:!=|[=<>]=?)", text)
        ]
        if not splits:
            raise InputError(
                f'--where is "{text}"; write COL=VALUE, or use !=, <, <=, > or >= within quotes'
            )
        return next((split for split in splits if split.name in names), splits[0])


def keep_where(
    table: Table, conditions: tuple[str, ...], partial: bool
) -> tuple[Table, tuple[str, ...]]:
    """The table that meets the conditions, and those of them that name nothing in it.

    Values that one column must equal are alternatives; all else must hold together.
    """
    if not conditions:
        return table, ()
    names = {*table.labels, *table.values, *table.annotations, table.values.index.name}
    groups: dict[tuple[str, str], dict[str, Condition]] = {}
    for text in conditions:
        condition = Condition.of(text, names)
        groups.setdefault(condition[:2], {})[text] = condition
    left: list[str] = []
    for (name, sign), group in groups.items():
        if name not in names:
            left += group
            continue
        frames = (table.labels, table.values, table.annotations)
        frame = next((frame for frame in frames if name in frame.columns), None)
        cells = table.values.index.to_series() if frame is None else frame[name]
        if sign in _COMPARISONS:
            keep = np.all([_compares(cells, each) for each in group.values()], axis=0)
        else:
            keep = np.any([_equals(cells, x.value) for x in group.values()], axis=0) == (
                sign == "="
            )
        said = " ".join(f"--where {text}" for text in group)
        if not keep.any() and not partial:
            raise InputError(f'{said} leaves nothing; "{name}" has {listed(cells.unique(), 10)}')
        noun = "column" if frame is table.annotations else "row"
        table = table.with_columns(keep) if noun == "column" else table.with_rows(keep)
        table = table.noting(
            f"Left out {counted(int((~keep).sum()), noun)} of {len(keep):,} by {said}."
        )
    return table, tuple(left)


def _equals(cells: pd.Series, value: str) -> Array:
    if not value:
        return np.asarray(cells.isna())
    if cells.dtype.kind in "iuf":
        return np.asarray(np.asarray(cells) == float(pd.to_numeric(value, errors="coerce")))
    if cells.dtype.kind == "M":
        return np.asarray(cells == pd.to_datetime(value, errors="coerce"))
    if value.lower() in ("true", "false"):
        return np.asarray(cells.astype(str).str.lower() == value.lower())
    return np.asarray(cells.astype(str) == value)


def _compares(cells: pd.Series, condition: Condition) -> Array:
    """A missing cell meets no comparison."""
    name, sign, value = condition
    if cells.isna().all():
        return np.zeros(len(cells), bool)
    if cells.dtype.kind not in "iufM":  # IDs are text, whatever they spell.
        text = pa.array(cells.astype("string"), pa.string(), from_pandas=True)
        cells = pd.Series(to_label(text, Notation()))
    if cells.dtype.kind not in "iufM":
        raise InputError(
            f'--where {name}{sign}{value} compares numbers or times, and "{name}" has '
            f"{listed(cells.dropna().unique())}; use = or !=, or write dates as 2024-01-31"
        )
    try:
        bound = _time(value, sign, cells.dt.tz) if cells.dtype.kind == "M" else float(value)
    except ValueError:
        example = "a time such as 2024-01-31 14:30" if cells.dtype.kind == "M" else "a number"
        raise InputError(f'--where compares "{name}" with "{value}"; give {example}') from None
    if cells.dtype.kind != "M":
        return np.asarray(_COMPARISONS[sign](cells.to_numpy(na_value=np.nan), bound), bool)
    return np.asarray(_COMPARISONS[sign](cells, bound))


def _time(value: str, sign: str, zone: Any) -> pd.Timestamp:
    """A day, a month or a year stands for all of it, as in pandas' slices."""
    if not re.match(r"\d{4}(-|$)", value):
        raise ValueError(value)
    time = pd.Timestamp(value)
    if time.tz is not None:
        return time.tz_convert(zone)
    if sign in ("<=", ">") and ":" not in value:
        time = pd.Period(value).end_time
    return time.tz_localize(zone)
