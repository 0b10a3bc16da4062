"""Choosing rows and columns by the flags.

A flag that names nothing in the table is handed back, since it may name something once the table is
transposed or joined to its metadata.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from eigenlens.core.wording import listed
from eigenlens.frames.lookup import deduplicate_names, find, position, unknown
from eigenlens.frames.options import Options
from eigenlens.frames.scales import Order, order_labels
from eigenlens.frames.table import Table, is_sparse
from eigenlens.frames.where import Condition, keep_where

_CHOOSING = ("where", "drop_row", "label", "order", "columns", "exclude")


def choose(table: Table, options: Options, partial: bool = False) -> tuple[Table, Options]:
    """The table after the flags that apply to it, and the options that are left.

    A ``partial`` table is one block of many, and may be left without rows.
    """
    if not any(getattr(options, name) for name in _CHOOSING):
        return table, options
    table, where = keep_where(table, options.where, partial)
    table, drop_row = _drop_rows(table, options.drop_row)
    table, label = _move_to_labels(table, options.label)
    table, order = order_labels(table, options.order)
    table, columns = _keep_columns(table, options.columns)
    table, exclude = _exclude(table, options.exclude)
    options = replace(options, where=where, drop_row=drop_row, label=label, order=order)
    return table, replace(options, columns=columns, exclude=exclude)


def choose_in_block(table: Table, options: Options) -> tuple[Table, tuple[str, ...]]:
    """One block of many after the flags, without notes on them; the IDs to drop that it lacks."""
    chosen, left = choose(table, options, partial=True)
    refuse_unused(table, replace(left, drop_row=()))
    return replace(chosen, notes=table.notes), left.drop_row


def refuse_unused(table: Table, options: Options, header: tuple[str, ...] = ()) -> None:
    """Raise for the first flag that still names nothing. ``header`` has more names to suggest."""
    if not any(getattr(options, name) for name in _CHOOSING):
        return
    described = [*table.labels.columns, *table.annotations.columns]
    names = list(dict.fromkeys([*table.header, *described, *header]))
    for condition in options.where:
        raise unknown("--where", Condition.of(condition).name, names)
    for order in options.order:
        raise unknown("--order", str(Order.of(order).columns), names)
    for row in options.drop_row:
        raise unknown("--drop-row", row, table.values.index, "row ID")
    for flag in ("label", "columns", "exclude"):
        for spec in getattr(options, flag):
            absent = [end for end in spec.split(":") if end and position(end, names) is None]
            raise unknown(f"--{flag}", absent[0] if len(absent) == 1 else spec, names)


def with_id_column(table: Table, options: Options) -> Table:
    """Make the column under ``--id`` the ID, for formats that bring no such column."""
    place = None if options.id is None else position(options.id, table.header)
    if options.id is not None and place is None:
        raise unknown("--id", options.id, table.header)
    if place is None:
        return table
    name = table.header[place]
    cells = table.labels[name] if name in table.labels else table.values[name]
    ids = pd.Index(as_ids(cells), name=name)
    ids, keep, notes = deduplicate_names(ids, options.duplicates, "ID")
    table = replace(table, labels=table.labels.drop(columns=name, errors="ignore"))
    table = table.with_columns(table.values.columns != name)
    return table.with_ids(ids).with_rows(keep).noting(*notes)


def as_ids(cells: pd.Series | pd.Index) -> pd.Index:
    """Cells as text, with whole numbers as they would be typed."""
    ids = pd.Index(np.asarray(cells)).astype(str)
    return ids.str.removesuffix(".0") if cells.dtype.kind == "f" else ids


def _drop_rows(table: Table, ids: tuple[str, ...]) -> tuple[Table, tuple[str, ...]]:
    if not ids:
        return table, ()
    known = table.values.index.astype(str)
    dropped = known.isin(ids)
    if dropped.any():
        note = f"Left out by --drop-row: {listed(known[dropped])}."
        table = table.with_rows(~dropped).noting(note)
    return table, tuple(each for each in ids if each not in known)


def _named(table: Table, specs: tuple[str, ...]) -> tuple[list[str], tuple[str, ...]]:
    """The columns that these values of a flag stand for, and the values that stand for none."""
    positions = {spec: find(spec, table.header) for spec in specs}
    names = [table.header[place] for places in positions.values() for place in places or ()]
    return names, tuple(spec for spec, places in positions.items() if places is None)


def _move_to_labels(table: Table, specs: tuple[str, ...]) -> tuple[Table, tuple[str, ...]]:
    names, left = _named(table, specs)
    moved = table.values.columns.isin(names)
    if moved.any():
        columns = table.values.loc[:, moved]
        columns = columns.sparse.to_dense() if is_sparse(columns) else columns
        labels = pd.concat([table.labels, columns], axis=1)
        table = replace(table, labels=labels).with_columns(~moved)
    return table, left


def _keep_columns(table: Table, specs: tuple[str, ...]) -> tuple[Table, tuple[str, ...]]:
    names, left = _named(table, specs)
    keep = table.values.columns.isin(names)
    if names and not keep.all():
        note = f"Left out, as not in --columns: {listed(table.values.columns[~keep])}."
        table = table.with_columns(keep).noting(note)
    return table, left


def _exclude(table: Table, specs: tuple[str, ...]) -> tuple[Table, tuple[str, ...]]:
    names, left = _named(table, specs)
    if names := [name for name in names if name in table.values or name in table.labels]:
        table = replace(table, labels=table.labels.drop(columns=names, errors="ignore"))
        table = table.with_columns(~table.values.columns.isin(names))
        table = table.noting(f"Left out by --exclude: {listed(names)}.")
    return table, left
