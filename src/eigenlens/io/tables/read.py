"""Reading a table of measurements, with a statement of how it was read."""

from dataclasses import replace
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError, file_errors
from eigenlens.core.wording import counted, listed
from eigenlens.frames.doubts import refuse_long_table, refuse_mixed_samples
from eigenlens.frames.options import Options
from eigenlens.frames.reshape import long_options, pivot, transpose
from eigenlens.frames.selection import choose, refuse_unused
from eigenlens.frames.table import Table, has_ids, is_sparse, without_columns
from eigenlens.io.tables.formats.detect import Origin
from eigenlens.io.tables.formats.dispatch import read_whole
from eigenlens.io.tables.metadata import join_metadata


def read_table(path: Origin, *, metadata: Any = None, **options: Any) -> Table:
    """Sort the columns of a file or a frame into measurements, IDs and labels.

    Parameters
    ----------
    path : path, stream, frame, Arrow table, AnnData or matrix
        Delimited text (also compressed), a workbook, or a file of Parquet, Arrow, JSON Lines,
        HDF5, ARFF, NumPy, MATLAB, SPSS, Stata, SAS or R; a 10x folder; ``"-"`` for standard
        input; photos, a video or a stack, with a column for each pixel; or a table in memory,
        which follows the same rules.
    metadata : path, Table or frame, optional
        A sample sheet to join by ID. ``where`` can use its columns.
    **options
        The command line's reading flags, such as ``samples_in_columns=True``, ``id="name"``,
        ``columns="100m:1500m"`` or ``where="group=control"``; ``eigenlens analyze --help`` lists
        them. ``features`` names the columns that a model expects: they are then the measurements.

    Returns
    -------
    Table
        ``values``, ``labels``, ``annotations``, and ``notes`` on every decision.

    Raises
    ------
    InputError
        If a cell, row or name is ambiguous. The message names it and the option that settles it.

    Examples
    --------
    >>> import io
    >>> import eigenlens as el
    >>> table = el.read_table(io.BytesIO(b"id;site;pH\\nA;north;7,2\\nB;south;6,9"))
    >>> table.values["pH"].to_dict(), list(table.labels)
    ({'A': 7.2, 'B': 6.9}, ['site'])
    """
    given = Options.of(options)
    table, check = read_whole(path, long_options(given) if given.pivot else given)
    header, left = table.header, given
    if reshaped := given.samples_in_columns or given.pivot:
        with file_errors(table.name, damage=False):
            table, left = choose(table, left)
            if given.pivot:
                table = pivot(check(table), given)
            else:
                refuse_mixed_samples(table, given)
                table = transpose(_without_empty_columns(check(table)), given)
    if metadata is not None:
        table = join_metadata(table, metadata)
    with file_errors(table.name, damage=False):
        table, left = choose(table, left)
        refuse_unused(table, left, header)
        table = table if reshaped else check(table)
        refuse_long_table(table, given)
        return _stated(table if given.features else _without_empty_columns(table))


def _without_empty_columns(table: Table) -> Table:
    if table.values.empty or is_sparse(table.values):
        return table
    numbers = table.values.to_numpy()
    empty = np.isnan(numbers[0])
    if empty.any():
        empty[empty] = np.isnan(numbers[:, empty]).all(axis=0)
    return without_columns(table, list(table.values.columns[empty]))


def _stated(table: Table) -> Table:
    """The table with the account of its rows and columns before its other notes."""
    values, labels = table.values, table.labels
    if not len(values):
        raise InputError("no row is left; check the file, --where and --drop-row")
    notes = [f"Read {counted(len(values), 'row')} and {counted(values.shape[1], 'numeric column')}"]
    notes[0] += f" from {table.name}" + (f": {listed(values.columns)}." if values.size else ".")
    if has_ids(values.index):
        named = values.index.name in table.header and values.index.name != "id"  # Or left blank.
        column = f' from column "{values.index.name}"' if named else ""
        notes.append(
            f"Row IDs{column}: {listed(values.index[:2])}{', …' if len(values) > 2 else ''}"
        )
    if labels.shape[1]:
        notes.append(f"Kept as labels, not measured: {listed(labels.columns)}.")
    if table.annotations.shape[1]:
        notes.append(f"Kept as annotations of the features: {listed(table.annotations.columns)}.")
    return replace(table, notes=(*notes, *table.notes))
