"""The table that ``analyze`` was given, in whatever form."""

import os
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array, Data
from eigenlens.frames.pixels import is_pictures, picture_shape
from eigenlens.frames.table import (
    Table,
    matrix_frame,
    numbered_columns,
    numbered_rows,
    require_measurements,
)
from eigenlens.frames.vocabulary import names_a_subject, names_an_id
from eigenlens.io.tables.formats.arrays import read_stack
from eigenlens.io.tables.metadata import join_metadata
from eigenlens.io.tables.read import read_table
from eigenlens.io.tables.scan.table import ScannedTable

# The sample of a scanned file: about 40 MB, within these bounds on its rows.
_SAMPLED_CELLS, _FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS = 5_000_000, 1000, 100_000
# A label with more levels than this is a name or a free text, and no category.
_MOST_LEVELS = 100


def as_table(data: Data, metadata: Any = None, *, categories: bool = False) -> Table:
    """A table with the metadata among its labels. It has measurements, or else ``categories``."""
    if isinstance(metadata, Number):
        raise InputError(f"the metadata is the number {metadata}; write n_components={metadata}")
    if isinstance(data, ScannedTable):
        raise InputError("this method needs the whole table in memory; use read_table, or PCA")
    if isinstance(data, Table):
        table = data if metadata is None else join_metadata(data, metadata)
    else:
        table = read_table(data, metadata=metadata, categories=categories)
    return table if categories else require_measurements(table)


def categories_of(table: Table) -> list[str]:
    """The labels that sort its rows into a few groups. Dates and IDs do not."""
    most = min(_MOST_LEVELS, max(len(table.labels) // 2, 2))
    return [
        name
        for name, cells in table.labels.items()
        if cells.dtype.kind not in "Mm"
        and 1 < cells.nunique() <= most
        and not (names_an_id(name) or names_a_subject(name))
    ]


def sample_of(scan: ScannedTable, metadata: Any = None) -> Table:
    """The rows of a scanned file that the studies and figures see."""
    count = min(_MOST_SAMPLED_ROWS, max(_SAMPLED_CELLS // len(scan.columns), _FEWEST_SAMPLED_ROWS))
    sample = scan.sample(count)
    if (rows := scan.shape[0]) > count:
        sample = sample.noting(
            f"The model and the scores cover all {rows:,} rows. The studies and figures see a "
            f"random {count:,}, so ties are judged cautiously and no intervals are given."
        )
    return as_table(sample if metadata is None else join_metadata(sample, metadata, partial=True))


def stack_of(data: Data, metadata: Any = None) -> tuple[Table, Array]:
    """An array with three or more axes, or a file of one; and the table of its unrolled samples."""
    is_path = isinstance(data, str | os.PathLike)
    if is_pictures(data):
        table = as_table(data, metadata)
        shape = picture_shape(table.values.columns) or ()
        return table, table.values.to_numpy().reshape(-1, *shape)
    stack = read_stack(data) if is_path else np.asarray(data)
    if stack.ndim < 3 or not stack.size:
        raise InputError(
            f"tensor PCA needs a stack of matrices, and got the shape {stack.shape}; "
            "pass an array or a .npy file with three or more axes, the samples first"
        )
    flat = stack.reshape(len(stack), -1)
    values = matrix_frame(flat, numbered_rows(len(flat)), numbered_columns(flat.shape[1]))
    table = Table(values, values.iloc[:, :0], name=Path(data).name if is_path else "the array")
    return as_table(table, metadata), stack
