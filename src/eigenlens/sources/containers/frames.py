"""pandas and polars frames, and Arrow tables. No more than a tile of them is copied."""

import sys
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from eigenlens.core.errors import InputTypeError
from eigenlens.core.typing import Array
from eigenlens.core.wording import quoted
from eigenlens.frames.kinds import as_pandas, frame_kind, frame_names
from eigenlens.sources.containers.dense import DenseSource
from eigenlens.sources.containers.sparse import SparseSource
from eigenlens.sources.source import Source

# A frame below this many cells is converted at once: slicing it costs more than the copy.
_SMALL_CELLS = 2**20


def open_frame(frame: Any) -> Source:
    """A source over a frame that copies no more than a tile of it."""
    pandas = frame_kind(frame) != "polars"
    frame = as_pandas(frame) if pandas else frame
    dtypes = _dtypes(frame)
    numeric = _pandas_numeric if pandas else _polars_numeric
    if not all(numeric(dtype) for dtype in dtypes):
        frame = _numbers_only(frame, pandas)
        dtypes = _dtypes(frame)
    single = all(str(dtype).lower().startswith(("float32", "float16")) for dtype in dtypes)
    stored = np.dtype(np.float32 if single else np.float64)
    rows, columns = frame.shape
    source: Source
    if pandas and all(_pandas_sparse(dtype) for dtype in dtypes) and dtypes:
        source = SparseSource(frame.sparse.to_coo())
    elif rows * columns <= _SMALL_CELLS or rows <= columns or (pandas and _is_one_array(frame)):
        source = DenseSource(_to_array(frame, stored, dtypes))
    else:
        source = (_PandasColumns if pandas else ColumnSource)(frame, stored)
    return source.with_(names=frame_names(frame), index=frame.index if pandas else None)


class ColumnSource(Source):
    """A tall frame whose columns lie apart. Each tile is gathered from them."""

    frame: Any

    def __init__(self, frame: Any, stored: Any, **fields: Any) -> None:
        super().__init__(frame.shape, stored, frame=frame, **fields)

    def tile_size(self, least: int = 1) -> int:
        # Gathering costs a fixed time per column, which only long tiles repay.
        return super().tile_size(max(least, 2**13))

    def read(self, rows: slice) -> Array:
        return _to_array(self.frame[rows], self.precision)

    def read_columns(self, columns: slice) -> Array:
        return _to_array(self.frame[:, columns], self.precision)


class _PandasColumns(ColumnSource):
    """Tiles are cut from the columns' own arrays: slicing a frame holds the interpreter lock."""

    columns: list[Any]

    def __init__(self, frame: Any, stored: Any) -> None:
        super().__init__(frame, stored, columns=[column.values for _, column in frame.items()])

    def read_columns(self, columns: slice) -> Array:
        return _to_array(self.frame.iloc[:, columns], self.precision)

    def read(self, rows: slice) -> Array:
        parts = [column[rows] for column in self.columns]
        plain = [
            x if type(x) is np.ndarray else x.to_numpy(self.precision, na_value=np.nan)
            for x in parts
        ]
        return np.array(plain, self.precision).T


def _dtypes(frame: Any) -> set[Any]:
    dtypes = frame.dtypes
    if isinstance(dtypes, list):
        return set(dtypes)
    # Hashing the type of every column of a wide frame takes as long as fitting it.
    every = dtypes.to_numpy().tolist()
    return set(every[:1] if every and every.count(every[0]) == len(every) else every)


def _to_array(frame: Any, stored: Any, dtypes: set[Any] | None = None) -> Array:
    dtypes = dtypes or _dtypes(frame)
    if frame_kind(frame) == "polars":
        polars = sys.modules["polars"]
        wanted = polars.Float32 if stored == np.float32 else polars.Float64
        return np.asarray((frame if dtypes <= {wanted} else frame.cast(wanted)).to_numpy())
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
        complaint = f"is of type {dtype}"
        if pandas and dtype.kind == "O":
            cells = frame.iloc[:, position].dropna()
            text = cells[[not isinstance(cell, Real | Decimal) for cell in cells]]
            if len(text):
                complaint = f"holds {text.iloc[0]!r} in row {quoted(text.index[0])}"
            elif dtype == np.dtype(object) or str(dtype).startswith("decimal"):
                continue
        raise InputTypeError(
            f"column {quoted(frame.columns[position])} {complaint}, and PCA needs numbers; "
            "drop the column or convert it"
        )
    return frame.mask(frame.isna(), np.nan).astype(float)
