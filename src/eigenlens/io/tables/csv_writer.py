"""Writing result tables as CSV that is safe to open in a spreadsheet."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from eigenlens.core.atomic import atomic_path
from eigenlens.core.threads import read_ahead
from eigenlens.core.wording import FORMULA, HARMLESS

# Printing digits is the cost, so blocks of about this many cells are printed side by side.
_BLOCK_CELLS, _LEAST_ROWS = 2**17, 256


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write the index and the columns, with every digit. Formula-like text gets a leading ``'``.

    ``read_table`` takes that quote off again.
    """
    with csv_blocks(path) as write:
        write(frame)


@contextmanager
def csv_blocks(path: str | os.PathLike[str]) -> Iterator[Callable[[pd.DataFrame], None]]:
    """A function that appends a frame's rows as ``write_csv`` would. The first gives the header.

    The file appears when the block ends without an error.
    """
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        calls = count()
        yield lambda frame: file.writelines(csv_pieces(frame, header=next(calls) == 0))


def csv_pieces(frame: pd.DataFrame, header: bool) -> Iterator[Any]:
    """The frame's lines as ``write_csv`` prints them, in Arrow buffers."""
    names = pa.array([str(frame.index.name or "id"), *map(str, frame.columns)])
    columns = [_cells(frame.index), *(_cells(column) for _, column in frame.items())]
    table = pa.table(columns, names=_as_text(names).to_pylist())
    step = max(_LEAST_ROWS, _BLOCK_CELLS // len(columns))

    def printed(start: int) -> Any:
        sink = pa.BufferOutputStream()
        options = csv.WriteOptions(include_header=header and start == 0)
        csv.write_csv(table.slice(start, step), sink, options)
        return sink.getvalue()

    return read_ahead(printed, range(0, max(len(table), 1), step))


def _cells(column: Any) -> Any:
    if isinstance(column.dtype, pd.SparseDtype):
        column = np.asarray(column)
    if column.dtype.kind in "biuf":
        return pa.array(column, from_pandas=True)
    return _as_text(pa.array(column.astype("string"), pa.string(), from_pandas=True))


def _as_text(cells: Any) -> Any:
    risky = pc.match_substring_regex(cells, FORMULA)
    if not pc.any(risky).as_py():
        return cells
    risky = pc.and_not(risky, pc.match_substring_regex(cells, HARMLESS))
    return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)
