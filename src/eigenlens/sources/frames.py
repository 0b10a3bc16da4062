"""pandas and polars frames: their names, their numbers, and results labelled like them."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenlens.core.errors import InputTypeError
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import quoted
from eigenlens.sources.dense import DenseSource
from eigenlens.sources.source import Source
from eigenlens.sources.sparse import SparseSource

# A frame below this many cells is converted at once: slicing it costs more than the copy.
_SMALL_CELLS = 2**18


class Scan:
    """A table in a file. ``io.scan`` makes them; the engine needs only this much of one."""

    columns: Sequence[Any]

    def source(self) -> Source:
        """A new source over the measurements."""
        raise NotImplementedError

    def take(self, positions: Sequence[int]) -> "Scan":
        """The same table with only these measurements, in this order."""
        raise NotImplementedError


def is_dask(X: Data) -> bool:
    """Whether ``X`` is a Dask array or frame."""
    return hasattr(X, "__dask_graph__") and hasattr(X, "to_delayed")


def frame_kind(X: Data) -> str | None:
    """``"pandas"``, ``"polars"`` or None, without importing either."""
    for library in ("pandas", "polars"):
        if library in sys.modules and isinstance(X, sys.modules[library].DataFrame):
            return library
    return None


def frame_names(X: Data) -> list[str] | None:
    """A frame's column names as text; None for arrays and for pandas' default numbering."""
    if not frame_kind(X) and hasattr(X, "var_names"):
        return [str(name) for name in X.var_names]
    if not (frame_kind(X) or isinstance(X, Scan) or _is_dask_frame(X)):
        return None
    names = list(X.columns)
    return None if names == list(range(len(names))) else [str(name) for name in names]


def take_columns(frame: Any, positions: Sequence[int]) -> Any:
    """The frame's columns at these positions."""
    if isinstance(frame, Scan):
        return frame.take(positions)
    return getattr(frame, "iloc", frame)[:, positions]


def labelled(values: Array, like: Data, columns: Sequence[Any] | None, name: str = "") -> Any:
    """``values`` as the kind of frame that ``like`` is, or unchanged if it is none.

    One-dimensional values become a series called ``name``.
    """
    kind = frame_kind(like)
    if kind is None:
        if not (_is_dask_frame(like) and is_dask(values)):
            return values
        header = name if values.ndim == 1 else columns
        return sys.modules["dask.dataframe"].from_dask_array(values, header, like.index)
    library = sys.modules[kind]
    if kind == "pandas":
        if values.ndim == 1:
            return library.Series(values, index=like.index, name=name, copy=False)
        return library.DataFrame(values, index=like.index, columns=columns, copy=False)
    if values.ndim == 1:
        return library.Series(name, values)
    return library.DataFrame(values, schema=columns and list(columns), orient="row")


def open_frame(frame: Any) -> Source:
    """A source over a frame that copies no more than a tile of it."""
    pandas = frame_kind(frame) == "pandas"
    dtypes = set(frame.dtypes)
    numeric = _pandas_numeric if pandas else _polars_numeric
    if not all(numeric(dtype) for dtype in dtypes):
        frame = _numbers_only(frame, pandas)
        dtypes = set(frame.dtypes)
    single = all(str(dtype).lower().startswith(("float32", "float16")) for dtype in dtypes)
    stored = np.dtype(np.float32 if single else np.float64)
    rows, columns = frame.shape
    source: Source
    if pandas and all(_pandas_sparse(dtype) for dtype in dtypes) and dtypes:
        source = SparseSource(frame.sparse.to_coo())
    elif rows * columns <= _SMALL_CELLS or rows <= columns or (pandas and _is_one_array(frame)):
        source = DenseSource(_to_array(frame, stored))
    else:
        source = (_PandasColumns if pandas else ColumnSource)(frame, stored)
    source.names = frame_names(frame)
    source.index = frame.index if pandas else None
    return source


class ColumnSource(Source):
    """A tall frame whose columns lie apart. Each tile is gathered from them."""

    def __init__(self, frame: Any, stored: Any) -> None:
        super().__init__(frame.shape, stored)
        self.frame = frame

    def lines(self, least: int = 1) -> int:
        # Gathering costs a fixed time per column, which only long tiles repay.
        return super().lines(max(least, 2**13))

    def read(self, rows: slice) -> Array:
        return _to_array(self.frame[rows], self.precision)

    def read_columns(self, columns: slice) -> Array:
        return _to_array(self.frame[:, columns], self.precision)


class _PandasColumns(ColumnSource):
    """Tiles are cut from the columns' own arrays: slicing a frame holds the interpreter lock."""

    def __init__(self, frame: Any, stored: Any) -> None:
        super().__init__(frame, stored)
        self.frame = frame.iloc
        self.columns = [column.values for _, column in frame.items()]

    def read(self, rows: slice) -> Array:
        parts = [column[rows] for column in self.columns]
        plain = [
            x if type(x) is np.ndarray else x.to_numpy(self.precision, na_value=np.nan)
            for x in parts
        ]
        return np.array(plain, self.precision).T


def _is_dask_frame(X: Data) -> bool:
    return is_dask(X) and hasattr(X, "columns")


def _to_array(frame: Any, stored: Any) -> Array:
    if frame_kind(frame) == "polars":
        polars = sys.modules["polars"]
        wanted = polars.Float32 if stored == np.float32 else polars.Float64
        return np.asarray(
            (frame if set(frame.dtypes) <= {wanted} else frame.cast(wanted)).to_numpy()
        )
    dtypes = set(frame.dtypes)
    if not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return np.asarray(frame.to_numpy(stored, na_value=np.nan))
    return np.asarray(frame.to_numpy(stored if len(dtypes) > 1 else None))


def _pandas_sparse(dtype: Any) -> bool:
    return isinstance(dtype, sys.modules["pandas"].SparseDtype) and dtype.fill_value == 0


def _is_one_array(frame: Any) -> bool:
    head = frame.iloc[:1]
    plain = isinstance(frame.dtypes.iloc[0], np.dtype)
    return plain and np.may_share_memory(head.to_numpy(), head.iloc[:, 0].to_numpy())


def _pandas_numeric(dtype: Any) -> bool:
    return dtype.kind in "biuf"


def _polars_numeric(dtype: Any) -> bool:
    return bool(dtype.is_numeric() or dtype == sys.modules["polars"].Boolean)


def _numbers_only(frame: Any, pandas: bool) -> Any:
    """Convert pandas object columns that hold numbers; refuse text, dates and categories."""
    for position, dtype in enumerate(frame.dtypes):
        if (_pandas_numeric if pandas else _polars_numeric)(dtype):
            continue
        found = f"is of type {dtype}"
        if pandas and dtype.kind == "O":
            cells = frame.iloc[:, position].dropna()
            text = cells[[not isinstance(cell, int | float | np.number) for cell in cells]]
            if len(text):
                found = f"holds {text.iloc[0]!r} in row {quoted(text.index[0])}"
            elif dtype == np.dtype(object):
                continue
        raise InputTypeError(
            f"column {quoted(frame.columns[position])} {found}, and PCA needs numbers; "
            "drop the column or convert it"
        )
    return frame.mask(frame.isna(), np.nan).astype(float)
