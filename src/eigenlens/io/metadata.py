"""Joining a sample sheet to a table by ID."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.wording import counted, listed
from eigenlens.io.choosing import as_ids
from eigenlens.io.contents import Table
from eigenlens.io.formats.read import read_draft
from eigenlens.io.options import Options
from eigenlens.sources.frames import frame_kind


def join_metadata(table: Table, metadata: Any) -> Table:
    """Add the columns of a sample sheet to the table's labels.

    Parameters
    ----------
    table
        The measurements.
    metadata
        A path, a Table or a frame. Its IDs are its index, or the column that shares the most IDs
        with the table. Rows may come in any order. Only if neither side has IDs, and both have as
        many rows, are they joined by position.

    Returns
    -------
    Table
        With the new labels, and notes that list the IDs found on one side only.
    """
    sheet, name = _sheet(metadata)
    ids = as_ids(table.values.index)
    unnamed = all(_is_numbered(index) for index in (table.values.index, sheet.index))
    keys = _keys(sheet, unnamed)
    key = max(keys, key=lambda each: ids.isin(keys[each]).sum(), default=None)
    if unnamed and len(sheet) == len(ids) and not (keys and ids.isin(keys[key]).all()):
        notes = [f"Joined {name} by position, since neither it nor the table has IDs."]
        return _with_labels(table, sheet, notes)
    if not keys or not ids.isin(keys[key]).any():
        raise _no_match(table, keys, name)
    found = keys[key]
    sheet = (sheet if key is None else sheet.drop(columns=key)).set_axis(found)
    wanted = sheet[found.isin(ids)]
    wanted = wanted[~wanted.reset_index(drop=True).assign(_id=wanted.index).duplicated().to_numpy()]
    if not wanted.index.is_unique:
        raise InputError(
            f"{name} has rows that differ for the same ID: "
            f"{listed(wanted.index[wanted.index.duplicated()].unique())}; keep one row for each"
        )
    lacking, spare = ids[~ids.isin(found)], found[~found.isin(ids)]
    notes = [f"Joined {name} by ID: {len(ids) - len(lacking):,} of {counted(len(ids), 'row')}."]
    if len(lacking):
        notes.append(f"Not in {name}, so without its labels: {listed(lacking)}.")
    if len(spare):
        notes.append(f"In {name} but not in the table: {listed(spare)}.")
    return _with_labels(table, wanted.reindex(ids), notes)


def _sheet(metadata: Any) -> tuple[pd.DataFrame, str]:
    if frame_kind(metadata) == "polars":
        metadata = metadata.to_pandas()
    if isinstance(metadata, pd.DataFrame | pd.Series):
        return pd.DataFrame(metadata).rename(columns=str), "the metadata"
    if not isinstance(metadata, Table):
        metadata = _read_sheet(metadata)
    sheet = pd.concat([metadata.labels, metadata.values], axis=1)
    return sheet[
        [name for name in metadata.header if name in sheet] or sheet.columns
    ], metadata.name


def _read_sheet(path: Any) -> Table:
    """A sheet's columns are all labels: one with a stray word among its numbers stays text."""
    return read_draft(path, Options(label=(":",), header=True, no_id=True)).table


def _is_numbered(index: pd.Index) -> bool:
    return isinstance(index, pd.RangeIndex) and index.name in (None, "row")


def _keys(sheet: pd.DataFrame, unnamed: bool) -> dict[str | None, pd.Index]:
    """What could be the sheet's IDs: its index, under None, and each column."""
    keys: dict[str | None, pd.Index] = {}
    if not _is_numbered(sheet.index):
        keys[None] = as_ids(sheet.index)
    for place, (name, cells) in enumerate(sheet.items()):
        # An age or a dose may equal a numeric ID by chance.
        if cells.dtype.kind not in "iuf" or (place == 0 and not keys and not unnamed):
            keys[name] = as_ids(cells)
    return keys


def _no_match(table: Table, keys: dict[str | None, pd.Index], name: str) -> InputError:
    if any(np.isin(table.values.columns, found).any() for found in keys.values()):
        return InputError(
            f"the IDs in {name} match the header of {table.name} and not its rows, so its samples "
            "seem to be in columns; pass --samples-in-columns"
        )
    theirs = listed(next(iter(keys.values()))[:3]) if keys else "no IDs"
    return InputError(
        f"no ID in {name} matches a row of {table.name}: it has {theirs} and the table has "
        f"{listed(table.values.index[:3])}; spell them alike, or choose the table's IDs with --id"
    )


def _with_labels(table: Table, sheet: pd.DataFrame, notes: list[str]) -> Table:
    sheet = sheet.set_axis(table.labels.index)
    shared = [column for column in sheet if column in table.labels]
    same = [column for column in shared if sheet[column].equals(table.labels[column])]
    renamed = {column: f"{column} (metadata)" for column in shared if column not in same}
    if renamed:
        notes.append(f"The table has other values under the same name: {listed(renamed.values())}.")
    labels = table.labels.copy()
    for column, cells in sheet.drop(columns=same).rename(columns=renamed).items():
        labels[column] = cells.array
    header = (*table.header, *(column for column in labels if column not in table.header))
    return replace(table, labels=labels, header=header).noting(*notes)
