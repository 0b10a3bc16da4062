"""Joining a sample sheet to a table by ID."""

import io
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.wording import counted, listed
from eigenlens.frames.join import as_frame, candidate_ids, is_numbering, join_sheet
from eigenlens.frames.options import Options
from eigenlens.frames.table import Table
from eigenlens.io.tables.formats.dispatch import read_whole


def join_metadata(table: Table, metadata: Any, *, partial: bool = False) -> Table:
    """Add the columns of a sample sheet to the table's labels.

    The sheet is a path (``book.xlsx:SHEET`` for one sheet of several), a Table, or what
    ``join_sheet`` takes. A ``partial`` table holds only some of a file's rows.
    """
    sheet, name = _sheet(metadata)
    ids = table.values.index
    try:
        joined = join_sheet(sheet, ids, len(ids), name, partial=partial)
    except InputError:
        _refuse_header_match(table, sheet, name)
        raise
    if joined.how != "by ID":
        _refuse_header_match(table, sheet, name)
    note = f"Joined {name} {joined.how}: {joined.matched:,} of {counted(len(ids), 'row')}."
    return _with_labels(table, joined.frame, [note, *joined.notes])


def _sheet(metadata: Any) -> tuple[pd.DataFrame, str]:
    if isinstance(metadata, str | os.PathLike | io.IOBase):
        metadata = read_sheet(metadata)
    if not isinstance(metadata, Table):
        return as_frame(metadata, "the metadata").rename(columns=str), "the metadata"
    sheet = pd.concat([metadata.labels, metadata.values], axis=1)
    if is_numbering(sheet.index):  # The sheet's own line numbers are no IDs.
        sheet = sheet.reset_index(drop=True)
    in_order = [name for name in metadata.header if name in sheet]
    return sheet[in_order or sheet.columns], metadata.name


def read_sheet(path: Any) -> Table:
    """A sheet's columns are all labels: one with a stray word among its numbers stays text."""
    options = Options(label=(":",), no_id=True)
    book, _, sheet = str(path).rpartition(":")
    if book and not Path(path).exists() and Path(book).is_file():
        path, options = book, replace(options, sheet=sheet)
    table = read_whole(path, options)[0]
    return table if options.sheet is None else replace(table, name=f"{table.name}:{sheet}")


def _refuse_header_match(table: Table, sheet: pd.DataFrame, name: str) -> None:
    candidates = candidate_ids(sheet, table.values.index).values()
    if any(table.values.columns.isin(ids).any() for ids in candidates):
        raise InputError(
            f"the IDs in {name} match the header of {table.name} and not its rows, so its samples "
            "seem to be in columns; pass --samples-in-columns"
        )


def _with_labels(table: Table, sheet: pd.DataFrame, notes: list[str]) -> Table:
    sheet = sheet.set_axis(table.labels.index)
    shared = [column for column in sheet if column in table.labels]
    same = [column for column in shared if sheet[column].equals(table.labels[column])]
    renamed = {column: f"{column} (metadata)" for column in shared if column not in same}
    if renamed:
        notes.append(f"The table has other values under the same name: {listed(renamed.values())}.")
    labels = pd.concat([table.labels, sheet.drop(columns=same).rename(columns=renamed)], axis=1)
    header = (*table.header, *(column for column in labels if column not in table.header))
    return replace(table, labels=labels, header=header).noting(*notes)
