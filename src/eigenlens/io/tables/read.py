"""Reading a table of measurements, with a statement of how it was read."""

from dataclasses import replace
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.file_errors import file_errors
from eigenlens.core.wording import counted, listed
from eigenlens.frames.options import Options
from eigenlens.frames.selection import choose, refuse_unused
from eigenlens.frames.table import Table, is_sparse
from eigenlens.frames.transpose import transpose
from eigenlens.io.tables.formats.detect import Origin
from eigenlens.io.tables.formats.dispatch import read_raw
from eigenlens.io.tables.layout.bad_cells import account_for
from eigenlens.io.tables.metadata import join_metadata

__all__ = ["Table", "read_table"]


def read_table(path: Origin, *, metadata: Any = None, **options: Any) -> Table:
    """Read the measurements, IDs and labels in a file.

    Parameters
    ----------
    path
        A delimited text file (also compressed), a workbook, or a Parquet, ARFF, .npy, .npz, .mat
        or .h5ad file; a 10x folder; an open stream; or ``"-"`` for standard input.
    metadata
        A sample sheet to join by ID: a path, a Table or a frame. ``where`` can use its columns.
    **options
        The command line's reading flags, such as ``samples_in_columns=True``, ``id="name"``,
        ``columns="100m:1500m"`` or ``where="group=control"``; see ``eigenlens.io.options.Flags``.
        ``features`` names the columns that a model expects: they are then the measurements.

    Returns
    -------
    Table
        ``values``, ``labels``, ``annotations``, and ``notes`` on every decision.

    Raises
    ------
    InputError
        If a cell, row or name is in doubt. The message names it and the option that settles it.
    """
    given = Options.of(options)
    draft = read_raw(path, given)
    table, left, faults = draft.table, given, draft.faults
    if given.samples_in_columns:
        with file_errors(table.name, damage=False):
            table, left = choose(table, left)
            table, faults = transpose(_without_empty_columns(account_for(faults, table, given))), ()
    if metadata is not None:
        table = join_metadata(table, metadata)
    with file_errors(table.name, damage=False):
        table, left = choose(table, left)
        refuse_unused(table, left, draft.table.header)
        table = account_for(faults, table, given)
        return _stated(table if given.features else _without_empty_columns(table))


def _without_empty_columns(table: Table) -> Table:
    values = table.values
    if values.empty or is_sparse(values):
        return table
    empty = np.array(values.iloc[0].isna())
    empty[empty] = values.loc[:, empty].isna().all().to_numpy()
    if not empty.any():
        return table
    names = tuple(values.columns[empty])
    table = replace(table.with_columns(~empty), empty=names)
    return table.noting(f"Left out, because every cell is missing: {listed(names)}.")


def _stated(table: Table) -> Table:
    """The table with the account of its rows and columns before its other notes."""
    values, labels = table.values, table.labels
    if not len(values):
        raise InputError("no row is left; check the file, --where and --drop-row")
    notes = [f"Read {counted(len(values), 'row')} and {counted(values.shape[1], 'numeric column')}"]
    notes[0] += f" from {table.name}" + (f": {listed(values.columns)}." if values.size else ".")
    if values.index.dtype.kind not in "iu":
        column = f' from column "{values.index.name}"' * (values.index.name in table.header)
        notes.append(f"Row IDs{column}: {listed(values.index[:2])}{', …' * (len(values) > 2)}")
    if labels.shape[1]:
        notes.append(f"Kept as labels, not measured: {listed(labels.columns)}.")
    if table.annotations.shape[1]:
        notes.append(f"Kept as annotations of the features: {listed(table.annotations.columns)}.")
    return replace(table, notes=(*notes, *table.notes))
