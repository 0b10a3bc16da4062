"""Choosing rows and columns by the flags.

A flag that names nothing in the table is handed back, since it may name something once the table is
transposed or joined to its metadata.
"""

import operator
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, listed
from eigenlens.frames.cells import Notation, to_label
from eigenlens.frames.lookup import find, position, unknown
from eigenlens.frames.options import Options
from eigenlens.frames.scales import Order, in_order
from eigenlens.frames.table import Table, is_sparse

_CHOOSING = ("where", "drop_row", "label", "order", "columns", "exclude")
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
            cls(text[: x.start()].strip(), x[0].replace("==", "="), text[x.end() :].strip())
            for x in re.finditer(r"(?s)(?<=.)(?:!=|[=<>]=?)", text)
        ]
        if not splits:
            raise InputError(
                f'--where is "{text}"; write COL=VALUE, or use !=, <, <=, > or >= within quotes'
            )
        return next((split for split in splits if split.name in names), splits[0])


def choose(table: Table, options: Options, partial: bool = False) -> tuple[Table, Options]:
    """The table after the flags that apply to it, and the options that are left.

    A ``partial`` table is one block of many, and may be left without rows.
    """
    if not any(getattr(options, flag) for flag in _CHOOSING):
        return table, options
    left: dict[str, Any] = {}
    table, left["where"] = _keep_where(table, options.where, partial)
    if options.drop_row:
        ids = table.values.index.astype(str)
        left["drop_row"] = tuple(each for each in options.drop_row if each not in ids)
        if (dropped := ids.isin(options.drop_row)).any():
            note = f"Left out by --drop-row: {listed(ids[dropped])}."
            table = table.with_rows(~dropped).noting(note)
    for flag in ("label", "columns", "exclude"):
        found = {spec: find(spec, table.header) for spec in getattr(options, flag)}
        left[flag] = tuple(spec for spec, places in found.items() if places is None)
        if names := [table.header[place] for places in found.values() for place in places or ()]:
            table = _choose_columns(table, flag, names)
    left["order"] = ()
    for text in options.order:
        spec, levels = Order.of(text)
        place = position(spec or "", table.header)
        if (name := spec if place is None else table.header[place]) in table.labels:
            ordered = {str(name): in_order(table.labels[name], levels)}
            table = replace(table, labels=table.labels.assign(**ordered))
        elif spec is not None and find(spec, table.header) is None:
            left["order"] += (text,)
    return table, replace(options, **left)


def refuse_unused(table: Table, left: Options, header: tuple[str, ...] = ()) -> None:
    """Raise for the first flag that still names nothing. ``header`` has more names to suggest."""
    for flag, spec in [(x, spec) for x in _CHOOSING for spec in getattr(left, x)]:
        names = list(dict.fromkeys([*table.header, *table.labels, *table.annotations, *header]))
        if flag == "drop_row":
            raise unknown("--drop-row", spec, table.values.index, "row ID")
        if flag in ("where", "order"):
            absent = [str((Condition if flag == "where" else Order).of(spec)[0])]
        else:
            absent = [end for end in spec.split(":") if end and position(end, names) is None]
        raise unknown(f"--{flag}", absent[0] if len(absent) == 1 else spec, names)


def _choose_columns(table: Table, flag: str, names: list[str]) -> Table:
    values, labels = table.values, table.labels
    named = values.columns.isin(names)
    if flag == "columns":
        note = f"Left out, as not in --columns: {listed(values.columns[~named])}."
        return table if named.all() else table.with_columns(named).noting(note)
    if flag == "label" and named.any():
        moved = values.loc[:, named]
        labels = pd.concat([labels, moved.sparse.to_dense() if is_sparse(moved) else moved], axis=1)
    if flag == "exclude" and (names := [x for x in names if x in values or x in labels]):
        labels = labels.drop(columns=names, errors="ignore")
        table = table.noting(f"Left out by --exclude: {listed(names)}.")
    return replace(table, labels=labels).with_columns(~named)


def _keep_where(
    table: Table, texts: tuple[str, ...], partial: bool
) -> tuple[Table, tuple[str, ...]]:
    """Values that one column must equal are alternatives; all else must hold together."""
    names = {*table.labels, *table.values, *table.annotations, table.values.index.name}
    conditions = {text: Condition.of(text, names) for text in texts}
    for name, sign in dict.fromkeys(x[:2] for x in conditions.values() if x.name in names):
        group = {text: x for text, x in conditions.items() if x[:2] == (name, sign)}
        frames = (table.labels, table.values, table.annotations)
        frame = next((frame for frame in frames if name in frame), None)
        cells = table.values.index.to_series() if frame is None else frame[name]
        if sign in _COMPARISONS:
            keep = np.all([_compares(cells, each) for each in group.values()], axis=0)
        else:
            keep = np.any([_equals(cells, x.value) for x in group.values()], 0) == (sign == "=")
        said = " ".join(f"--where {text}" for text in group)
        if not keep.any() and not partial:
            raise InputError(f'{said} leaves nothing; "{name}" has {listed(cells.unique(), 10)}')
        noun = "column" if frame is table.annotations else "row"
        table = table.with_columns(keep) if noun == "column" else table.with_rows(keep)
        note = f"Left out {counted(int((~keep).sum()), noun)} of {len(keep):,} by {said}."
        table = table.noting(note)
    return table, tuple(text for text, x in conditions.items() if x.name not in names)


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
        if cells.dtype.kind == "M":
            return np.asarray(_COMPARISONS[sign](cells, _time(value, sign, cells.dt.tz)))
        numbers = cells.to_numpy(None if cells.dtype.kind == "f" else float, na_value=np.nan)
        return np.asarray(_COMPARISONS[sign](numbers, float(value)), bool)
    except ValueError:
        example = "a time such as 2024-01-31 14:30" if cells.dtype.kind == "M" else "a number"
        raise InputError(f'--where compares "{name}" with "{value}"; give {example}') from None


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
