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
    pandas = frame_kind(frame) != "polars"
    frame = as_pandas(frame) if pandas else frame
    if not all(map(_is_numeric, dtypes := _dtypes(frame))):
        frame = _numbers_only(frame, pandas)
        dtypes = _dtypes(frame)
    single = all(str(dtype).lower().startswith(("float32", "float16")) for dtype in dtypes)
    stored, (rows, columns) = np.dtype(np.float32 if single else np.float64), frame.shape
    source: Source
    if dtypes and all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
        source = SparseSource(frame.sparse.to_coo())
    elif rows * columns <= _SMALL_CELLS or rows <= columns or (pandas and _is_one_array(frame)):
        source = DenseSource(_to_array(frame, stored, dtypes))
    else:
        arrays = [column.values for _, column in frame.items()] if pandas else None
        source = ColumnSource(frame.shape, stored, frame=frame, arrays=arrays)
    return source.with_(names=frame_names(frame), index=frame.index if pandas else None)


class ColumnSource(Source):
    """A tall frame whose columns lie apart. Each tile is gathered from them."""

    frame: Any
    #: A pandas frame's own arrays. Slicing the frame itself would hold the interpreter lock.
    arrays: list[Any] | None

    def tile_size(self, least: int = 1) -> int:
        # Gathering costs a fixed time per column, which only long tiles repay.
        return super().tile_size(max(least, 2**13))

    def read(self, rows: slice) -> Array:
        if self.arrays is None:
            return _to_array(self.frame[rows], self.precision)
        parts = [
            x[rows] if type(x) is np.ndarray else x[rows].to_numpy(self.precision, na_value=np.nan)
            for x in self.arrays
        ]
        return np.array(parts, self.precision).T

    def read_columns(self, columns: slice) -> Array:
        cells = self.frame if self.arrays is None else self.frame.iloc
        return _to_array(cells[:, columns], self.precision)


def _is_numeric(dtype: Any) -> bool:
    if hasattr(dtype, "kind"):
        return dtype.kind in "biuf"
    return dtype.is_numeric() or dtype == sys.modules["polars"].Boolean


def _is_one_array(frame: Any) -> bool:
    head, plain = frame.iloc[:1], isinstance(frame.dtypes.iloc[0], np.dtype)
    return plain and np.may_share_memory(head.to_numpy(), head.iloc[:, 0].to_numpy())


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
        return (frame if dtypes <= {wanted} else frame.cast(wanted)).to_numpy()
    if not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy(stored, na_value=np.nan)
    return frame.to_numpy(stored if len(dtypes) > 1 else None)


def _numbers_only(frame: Any, pandas: bool) -> Any:
    """Convert pandas object columns that hold numbers; refuse text, dates and categories."""
    for position, dtype in enumerate(frame.dtypes):
        if _is_numeric(dtype):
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
