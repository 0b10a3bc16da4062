"""What reading a file gives."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.wording import listed


@dataclass(frozen=True, eq=False)
class Table:
    """A file's measurements, its other columns, and a statement of how it was read.

    Attributes
    ----------
    values
        The measurements, indexed by row ID, with NaN for missing cells. Without an ID column the
        rows are numbered from 1. A sparse file gives sparse columns.
    labels
        The other columns, with the same index.
    notes
        How the file was read, and what was left out and why.
    name
        The file's name.
    annotations
        What the file says about each measurement, indexed like the columns of ``values``.
    has_header
        Whether the file names its measurements. If not, they are called V1, V2, …
    header
        Every column's name in the file's order, whatever became of it.
    empty
        Measurements left out of ``values`` because all their cells are missing.
    vector
        The column of lists, or the array, that the file holds all the measurements in, if any.
    """

    values: pd.DataFrame
    labels: pd.DataFrame
    notes: tuple[str, ...] = ()
    name: str = "table"
    annotations: pd.DataFrame = None
    has_header: bool = True
    header: tuple[str, ...] = ()
    empty: tuple[str, ...] = ()
    vector: str | None = None

    def __post_init__(self) -> None:
        if self.annotations is None:
            object.__setattr__(self, "annotations", pd.DataFrame(index=self.values.columns))
        if not self.header:
            object.__setattr__(self, "header", (*self.values.columns, *self.labels.columns))

    def noting(self, *notes: str) -> "Table":
        """The same table with more notes.

        Parameters
        ----------
        *notes : str

        Returns
        -------
        Table
        """
        return replace(self, notes=(*self.notes, *notes))

    def with_rows(self, keep: Any) -> "Table":
        """The rows that a boolean mask keeps.

        Parameters
        ----------
        keep : boolean array of shape (n,)

        Returns
        -------
        Table
        """
        if keep.all():
            return self
        return replace(self, values=self.values.loc[keep], labels=self.labels.loc[keep])

    def with_columns(self, keep: Any) -> "Table":
        """The measurements that a boolean mask keeps.

        Parameters
        ----------
        keep : boolean array of shape (p,)

        Returns
        -------
        Table
        """
        if keep.all():
            return self
        values, annotations = self.values.loc[:, keep], self.annotations.loc[keep]
        return replace(self, values=values, annotations=annotations)

    def with_ids(self, ids: pd.Index) -> "Table":
        """The same rows under other IDs. No cell is copied.

        Parameters
        ----------
        ids : index of length n

        Returns
        -------
        Table
        """
        values, labels = self.values.copy(deep=False), self.labels.copy(deep=False)
        values.index = labels.index = ids
        return replace(self, values=values, labels=labels)


def require_measurements(table: Table) -> Table:
    """The table, unless all its columns are labels."""
    if not table.values.shape[1]:
        raise InputError(
            f"{table.name} has no numeric column; {listed(table.labels.columns)} were read as "
            "labels. Score answers with --order, as in --order Disagree,Neutral,Agree, or analyse "
            "them as categories with --method mixed"
            + "".join(f". {note[:-1]}" for note in table.notes if "--numeric COLUMN" in note)
        )
    return table


def without_columns(table: Table, empty: list[str]) -> Table:
    """The table without these measurements, of which every cell is missing."""
    if not empty:
        return table
    table = replace(table.with_columns(~table.values.columns.isin(empty)), empty=tuple(empty))
    return table.noting(f"Left out, because every cell is missing: {listed(empty)}.")


def numbered_rows(count: int, first: int = 1) -> pd.Index:
    """The IDs of rows that have none."""
    return pd.RangeIndex(first, first + count, name="row")


def has_ids(index: pd.Index) -> bool:
    """Whether an index is more than row numbers: pandas' own, or those of a file."""
    return index.dtype.kind not in "iu" or index.name not in (None, "row")


def as_ids(cells: pd.Series | pd.Index) -> pd.Index:
    """Cells as text, with whole numbers as they would be typed."""
    ids = pd.Index(np.asarray(cells)).astype(str)
    return ids.str.removesuffix(".0") if cells.dtype.kind == "f" else ids


def numbered_columns(count: int, samples: bool = False) -> list[str]:
    """The names of columns that have none. If they are ``samples``, V1 is the first row."""
    return [f"{'' if samples else 'V'}{number}" for number in range(1, count + 1)]


def is_sparse(frame: pd.DataFrame) -> bool:
    """Whether the frame holds sparse columns."""
    return frame.shape[1] > 0 and isinstance(frame.dtypes.to_numpy()[0], pd.SparseDtype)


def matrix_frame(matrix: Any, index: Any, columns: Any) -> pd.DataFrame:
    """A frame over an array, which is not copied, or over a sparse matrix, which stays sparse."""
    if not hasattr(matrix, "tocsc"):
        # pandas cannot index the other byte order, which FITS files have.
        native = matrix.astype(matrix.dtype.newbyteorder("="), copy=False)
        return pd.DataFrame(native, index, columns, copy=False)
    if hasattr(matrix, "indptr"):
        # SciPy's routines trust the indices, and a damaged file would crash them.
        matrix.check_format()
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("the indices of its sparse matrix are out of order")
    frame = pd.DataFrame.sparse.from_spmatrix(matrix)
    if frame.shape[1] and frame.iloc[:, 0].dtype.fill_value != 0:
        frame = frame.fillna(0)  # pandas 3 takes the cells that are not stored for NaN.
    frame.index, frame.columns = index, columns
    return frame
