"""The table that ``analyze`` was given, in whatever form."""

import os
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import listed
from eigenlens.frames.table import Table, matrix_frame, numbered_columns, numbered_rows
from eigenlens.io.tables.formats.arrays import read_stack
from eigenlens.io.tables.metadata import join_metadata
from eigenlens.io.tables.read import read_table
from eigenlens.io.tables.scan.table import ScannedTable

# The sample of a scanned file: about 40 MB, within these bounds on its rows.
_SAMPLED_CELLS, _FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS = 5_000_000, 1000, 100_000


def as_table(data: Data, metadata: Any = None) -> Table:
    """A table with at least one measurement, and the metadata among its labels."""
    if isinstance(metadata, Number):
        raise InputError(f"the metadata is the number {metadata}; write n_components={metadata}")
    if isinstance(data, ScannedTable):
        raise InputError("this method needs the whole table in memory; use read_table, or PCA")
    if isinstance(data, Table):
        table = data if metadata is None else join_metadata(data, metadata)
    else:
        table = read_table(data, metadata=metadata)
    if not table.values.shape[1]:
        raise InputError(
            f"{table.name} has no numeric column to analyse; its columns "
            f"{listed(table.labels.columns)} were read as labels. Check the file and the flags"
        )
    return table


def sample_of(scan: ScannedTable, metadata: Any = None) -> Table:
    """The rows of a scanned file that the studies and figures see."""
    count = min(_MOST_SAMPLED_ROWS, max(_SAMPLED_CELLS // len(scan.columns), _FEWEST_SAMPLED_ROWS))
    sample = scan.sample(count)
    if (rows := scan.shape[0]) > count:
        sample = sample.noting(
            f"The model and scores.csv cover all {rows:,} rows. The studies and figures see a "
            f"random {count:,}, so ties are judged cautiously and no intervals are given."
        )
    return as_table(sample if metadata is None else join_metadata(sample, metadata, partial=True))


def stack_of(data: Data, metadata: Any = None) -> tuple[Table, Array]:
    """An array with three or more axes, or a file of one; and the table of its unrolled samples."""
    is_path = isinstance(data, str | os.PathLike)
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
