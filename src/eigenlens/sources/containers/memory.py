"""From data in this process's memory, or on its GPU, to a source."""

import os
from typing import Any

import numpy as np
from scipy import sparse

from eigenlens.core.devices import device_library
from eigenlens.core.errors import InputError, InputTypeError
from eigenlens.core.typing import Array, Data
from eigenlens.frames.kinds import frame_kind
from eigenlens.sources.containers.dense import DenseSource
from eigenlens.sources.containers.device import DeviceSource
from eigenlens.sources.containers.frames import open_frame
from eigenlens.sources.containers.sparse import SparseSource
from eigenlens.sources.source import Source


def open_in_memory(X: Data) -> Source:
    """The source that suits an array, a sparse matrix, a frame or a tensor."""
    if type(X) is np.ndarray:
        return open_array(X)
    if isinstance(X, Source):
        return X
    if sparse.issparse(X):
        return SparseSource(check_shape(X))
    if frame_kind(X):
        return open_frame(X)
    if device_library(X):
        return DeviceSource(check_shape(X))
    if hasattr(X, "to_scipy_sparse"):
        return open_in_memory(X.to_scipy_sparse())
    return open_array(_as_array(X))


def open_array(X: Array, **fields: Any) -> Source:
    """A source over a NumPy array of any real type, with these attributes."""
    if check_shape(X).dtype.kind not in "biuf":
        X = _as_numbers(X)
    elif X.dtype.itemsize > 8:
        X = X.astype(np.float64)
    return DenseSource(X, **fields)


def _as_array(X: Data) -> Array:
    if isinstance(X, str | os.PathLike):
        raise InputTypeError(
            f'got the path "{X}"; pass read_table(path).values or scan_table(path)'
        )
    if frame_kind(getattr(X, "values", None)):
        raise InputTypeError("got a Table, which holds labels too; pass its .values")
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.filled(X.astype(np.result_type(X.dtype, np.float32)), np.nan)
    if hasattr(X, "to_frame"):
        raise InputError(
            "expected a 2D table of rows and columns, got a Series. Reshape your data: "
            "frame.iloc[[i]] is one row and frame[[name]] one column"
        )
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise InputError("the rows differ in length; give each row every column") from error
    if array.ndim == 0 and array.dtype == object:
        raise InputTypeError(f"got a {type(X).__name__} as the data; pass an array or a frame")
    return array


def check_shape(X: Data) -> Data:
    """``X``, unless it is complex or has other than two dimensions."""
    if len(X.shape) != 2:
        raise InputError(
            f"expected a 2D table of rows and columns, got {len(X.shape)}D input of shape "
            f"{tuple(X.shape)}. Reshape your data: X.reshape(1, -1) is one row and "
            "X.reshape(-1, 1) one column"
        )
    dtype = getattr(X, "dtype", None)
    if getattr(dtype, "kind", None) == "c" or getattr(dtype, "is_complex", False):
        raise InputTypeError("Complex data not supported; pass its real and imaginary parts")
    return X


def _as_numbers(cells: Array) -> Array:
    if cells.dtype.kind not in "OSU":
        raise InputTypeError(f"the data is of type {cells.dtype}; convert it to numbers")
    try:
        return cells.astype(np.float64)
    except (ValueError, TypeError):
        for (row, column), cell in np.ndenumerate(cells):
            try:
                float(np.nan if cell is None else cell)
            except (ValueError, TypeError) as error:
                raise InputTypeError(
                    f"column {column} holds {str(cell)!r} in row {row}, and PCA needs numbers; "
                    f"drop the column or convert it ({error})"
                ) from None
        raise
