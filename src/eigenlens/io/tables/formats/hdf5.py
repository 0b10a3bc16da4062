"""HDF5 and safetensors, whose arrays stay in the file until they are sliced."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError, require
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed
from eigenlens.frames.options import Options
from eigenlens.io.tables.formats import omics
from eigenlens.io.tables.formats.arrays import array_key, array_layout, read_arrays
from eigenlens.io.tables.formats.detect import Opened
from eigenlens.io.tables.formats.reader import MatrixReader, Reader, UnscannableError
from eigenlens.io.tables.layout.blocks import Contents


def read(file: Opened, options: Options) -> Contents:
    """Only the array that is chosen, and the vectors that describe it, are loaded."""
    source = file.path or file.stream
    with _open(file.format, source) as stored:
        if groups := _count_groups(stored):
            return omics.read_cell_ranger(stored, groups, options)
        if not _is_anndata(stored):
            return read_arrays(_arrays(stored), options)
    return omics.read_h5ad(source, options)


def scan(file: Opened, path: Path, options: Options, remote: bool) -> Reader:
    """The matrix stays in the file. What describes its rows and columns is read whole."""
    with _open(file.format, path) as stored:
        if _count_groups(stored):
            raise UnscannableError("Cell Ranger's counts can only be read whole; use read_table")
        if _is_anndata(stored):
            member, layout = omics.h5ad_layout(stored, options)
        else:
            member = array_key(arrays := _arrays(stored), options.key)
            layout = array_layout(arrays, member, options)
    return MatrixReader(partial(_member, file.format, path, member), layout)


def size(file: Opened, path: Path) -> float:
    """The bytes in the largest array."""
    with _open(file.format, path) as stored:
        return max([0, *(x.size * x.dtype.itemsize for x in _datasets(stored).values())])


@contextmanager
def _open(kind: str, source: Any) -> Iterator[Any]:
    if kind == "hdf5":
        extra = "omics" if str(source).endswith(".h5ad") else "formats"
        with require("h5py", extra).File(source, "r") as file:
            yield file
        return
    if not isinstance(source, Path):
        raise InputError("safetensors are read in place; unpack the file, and give its path")
    require("ml_dtypes", "formats")  # Importing it teaches NumPy bfloat16.
    with require("safetensors", "formats").safe_open(source, "numpy") as file:
        stored = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
        yield {name: _Tensor(x) for name, x in stored.items() if min(x.get_shape(), default=0)}


@contextmanager
def _member(kind: str, path: Path, name: str) -> Iterator[Any]:
    with _open(kind, path) as stored:
        member = stored[name]
        dense = hasattr(member, "dtype")
        yield member if dense else require("anndata.io", "omics").sparse_dataset(member)


def _is_anndata(stored: Any) -> bool:
    return not isinstance(stored, dict) and "obs" in stored and "var" in stored


def _count_groups(stored: Any) -> list[str]:
    return [x for x in stored if f"{x}/barcodes" in stored and f"{x}/indptr" in stored]


def _datasets(stored: Any) -> dict[str, Any]:
    """Each array with an axis, under its path."""
    if isinstance(stored, dict):
        return stored
    found: dict[str, Any] = {}
    stored.visititems(lambda name, x: found.update({name: x} if getattr(x, "shape", ()) else {}))
    return found


def _arrays(stored: Any) -> dict[str, Any]:
    if any("pandas_type" in getattr(member, "attrs", ()) for member in stored.values()):
        raise InputError("this is pandas' HDF5 store, which is not read; save it with to_parquet")
    arrays = _datasets(stored)
    if arrays is not stored and not any(x.ndim > 1 or x.dtype.names for x in arrays.values()):
        raise InputError(
            f"this is HDF5, but not AnnData's or Cell Ranger's, and it holds no matrix, only "
            f"{listed(arrays) or 'empty groups'}; export the table as CSV or Parquet"
        )
    return arrays


class _Tensor:
    """As much of an HDF5 dataset's interface as the readers use."""

    def __init__(self, stored: Any) -> None:
        self._stored, self.shape = stored, tuple(stored.get_shape())
        self.size, self.dtype = math.prod(self.shape), self[:1].dtype

    def __getitem__(self, place: Any) -> Array:
        cells: Array = self._stored[place]
        return cells.astype(np.float32) if cells.dtype.kind == "V" else cells  # Such as bfloat16.

    def __array__(self, *_: Any, **__: Any) -> Array:
        return self[:]
