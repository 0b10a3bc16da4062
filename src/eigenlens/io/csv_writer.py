"""Writing result tables as CSV that is safe to open in a spreadsheet."""

import os
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from eigenlens.core.atomic import atomic_path

# A spreadsheet runs text that starts like this as a formula, unless it is a plain number.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write the index and the columns, with every digit. Formula-like text gets a leading ``'``."""
    names = pa.array([str(frame.index.name or "id"), *map(str, frame.columns)])
    columns = [frame.index, *(column for _, column in frame.items())]
    table = pa.table([_cells(column) for column in columns], names=_as_text(names).to_pylist())
    with atomic_path(path) as draft, draft.open("wb") as file:
        csv.write_csv(table, file)


def _cells(column: Any) -> Any:
    if column.dtype.kind in "biuf":
        return pa.array(column, from_pandas=True)
    return _as_text(pa.array(column.astype("string"), pa.string(), from_pandas=True))


def _as_text(cells: Any) -> Any:
    risky = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER)
    )
    return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)
