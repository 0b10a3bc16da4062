"""Recognising frames without importing their libraries, and labelling results like them."""

import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from eigenlens.core.typing import Array, Data

_FRAME_TYPES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "Table"}


class Scan:
    """A table in a file. ``io.tables.scan`` makes them; the engine needs only this much of one."""

    columns: Sequence[Any]

    def source(self) -> Any:
        """The ``Source`` of the measurements."""
        raise NotImplementedError

    def take(self, positions: Sequence[int]) -> "Scan":
        """The same table with only these measurements, in this order."""
        raise NotImplementedError


def frame_kind(X: Data) -> str | None:
    """``"pandas"``, ``"polars"``, ``"pyarrow"`` or None."""
    if type(X) is np.ndarray:
        return None
    for library, name in _FRAME_TYPES.items():
        if library in sys.modules and isinstance(X, getattr(sys.modules[library], name, ())):
            return library
    return None


def is_dask(X: Data) -> bool:
    """Whether ``X`` is a Dask array or frame."""
    return hasattr(X, "__dask_graph__") and hasattr(X, "to_delayed")


def is_anndata(X: Data) -> bool:
    """Whether ``X`` is an AnnData object."""
    return type(X).__module__.partition(".")[0] == "anndata" and hasattr(X, "var_names")


def as_pandas(frame: Any) -> Any:
    """A frame of any kind as a pandas one."""
    kind = frame_kind(frame)
    return frame if kind == "pandas" else frame.to_pandas(split_blocks=True, date_as_object=False)


def column_labels(X: Data) -> list[Any] | None:
    """The labels of the columns, as the container has them; None for an array."""
    if type(X) is np.ndarray:
        return None
    kind = frame_kind(X)
    if kind == "pyarrow":  # An index that pandas stored is no column.
        return list(as_pandas(X.slice(0, 0)).columns)
    if kind == "pandas":
        return list(X.columns.tolist())
    if kind or isinstance(X, Scan) or _is_dask_frame(X):
        return list(X.columns)
    return list(X.var_names) if is_anndata(X) else None


def frame_names(X: Data) -> list[str] | None:
    """The column names as text; None for arrays and for pandas' default numbering."""
    names = column_labels(X)
    if names is None or (names[:1] in ([], [0]) and names == list(range(len(names)))):
        return None
    return [name if type(name) is str else str(name) for name in names]


def take_columns(frame: Any, positions: Sequence[int]) -> Any:
    """The frame's columns at these positions."""
    if isinstance(frame, Scan):
        return frame.take(positions)
    if frame_kind(frame) == "pyarrow":
        frame = as_pandas(frame)
    return getattr(frame, "iloc", frame)[:, positions]


def labelled(values: Array, like: Data, columns: Sequence[Any] | None, name: str = "") -> Any:
    """``values`` as the kind of frame that ``like`` is, or unchanged if it is none.

    One-dimensional values become a series called ``name``.
    """
    kind = frame_kind(like)
    if kind is None:
        lazy = _is_dask_frame(like) and is_dask(values)
        return _labelled_lazily(values, like, columns, name) if lazy else values
    library = sys.modules[kind]
    if kind == "pandas":
        if values.ndim == 1:
            return library.Series(values, index=like.index, name=name, copy=False)
        return library.DataFrame(values, index=like.index, columns=columns, copy=False)
    if kind == "pyarrow":
        if values.ndim == 1:
            return library.array(values)
        return library.table(list(values.T), names=list(map(str, columns or ())))
    if values.ndim == 1:
        return library.Series(name, values)
    return library.DataFrame(values, schema=columns and list(columns), orient="row")


def frame_of(columns: Mapping[str, Array], kind: str | None, index: Any = None) -> Any:
    """Columns of any types as a frame of this kind; by default a pandas one, with ``index``."""
    if kind in (None, "pandas"):
        return import_module("pandas").DataFrame(columns, index=index, copy=False)
    plain = {name: x.tolist() if x.dtype == object else x for name, x in columns.items()}
    library = import_module(str(kind))
    return library.DataFrame(plain) if kind == "polars" else library.table(plain)


def _labelled_lazily(values: Any, like: Any, columns: Sequence[Any] | None, name: str) -> Any:
    """Each chunk takes its index from the partition that it was computed from.

    ``like.index`` would not do: Dask's optimiser may join its partitions differently.
    """
    label = sys.modules["dask"].delayed(labelled)
    pairs = zip(values.to_delayed().ravel(), like.to_delayed(), strict=True)
    parts = [label(chunk, part, columns, name) for chunk, part in pairs]
    meta = labelled(np.empty((0, *values.shape[1:]), values.dtype), like._meta, columns, name)
    return sys.modules["dask.dataframe"].from_delayed(parts, meta, verify_meta=False)


def _is_dask_frame(X: Data) -> bool:
    return is_dask(X) and hasattr(X, "columns")
