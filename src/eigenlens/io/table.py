"""Reading a table of measurements."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from eigenlens.core.errors import InputError
from eigenlens.core.wording import counted, listed


@dataclass(frozen=True, eq=False)
class Table:
    """A file's measurements, its other columns, and a statement of how it was read.

    ``values`` and ``labels`` share one index: the row IDs.
    """

    values: pd.DataFrame
    labels: pd.DataFrame
    notes: tuple[str, ...] = ()
    name: str = "table"


def read_table(path: str | os.PathLike[str]) -> Table:
    """Read a CSV or TSV file with a header. Text columns become labels, or the row IDs."""
    separator = "\t" if Path(path).suffix.lower() == ".tsv" else ","
    try:
        frame = csv.read_csv(path, parse_options=csv.ParseOptions(delimiter=separator)).to_pandas()
    except pa.ArrowInvalid as error:
        raise InputError(f"cannot read {path}: {error}") from error
    first = frame.iloc[:, 0]
    if first.dtype.kind == "O" and first.is_unique:
        frame = frame.set_index(frame.columns[0])
    else:
        frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    values = frame.select_dtypes("number")
    labels = frame.drop(columns=values.columns)
    notes = [f"Read {counted(len(frame), 'row')} and {counted(values.shape[1], 'numeric column')}."]
    if labels.shape[1]:
        notes.append(f"Not numeric, so kept as labels: {listed(labels.columns)}.")
    return Table(values, labels, tuple(notes), Path(path).name)
