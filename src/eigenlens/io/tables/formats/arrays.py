"""Files of arrays: NumPy's .npy and .npz, MATLAB's .mat, and Matrix Market."""

import io
import math
import os
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed, shell_word
from eigenlens.frames.lookup import unknown
from eigenlens.frames.options import Options
from eigenlens.frames.table import as_ids, numbered_columns, numbered_rows
from eigenlens.frames.vocabulary import ID_SUFFIX
from eigenlens.io.tables.formats.detect import Opened, opened
from eigenlens.io.tables.formats.mat_check import check_mat
from eigenlens.io.tables.formats.reader import MatrixReader, Reader
from eigenlens.io.tables.formats.typed import read_typed
from eigenlens.io.tables.layout import blocks
from eigenlens.io.tables.layout.blocks import Contents, Layout
from eigenlens.sources.containers.dense import DenseSource

# What a row and a column take in a table at the least, even if they hold nothing.
_ROW_BYTES, _COLUMN_BYTES = 8, 100


def read(file: Opened, options: Options) -> Contents:
    """A .npy file is mapped and not copied; writing to the table leaves it as it is."""
    if file.format == "npy":
        arrays = {"": np.asarray(np.load(file.path or file.stream, "c" if file.path else None))}
    elif file.format == "npz":
        arrays = _load_npz(file.stream, options.key)
    else:
        from scipy.io import loadmat, mmread

        data = io.BytesIO(file.stream.read())
        if file.format == "mtx":
            return read_arrays({"": mmread(data, spmatrix=False)}, options)
        check_mat(data.getvalue())
        try:
            arrays = _flattened(loadmat(data, struct_as_record=False, spmatrix=False))
        except NotImplementedError:
            raise InputError("this is MATLAB's format 7.3; save it again with save -v7") from None
    return read_arrays(arrays, options)


def scan(file: Opened, path: Path, options: Options, remote: bool) -> Reader:
    """Each block of a .npy file is mapped on its own, so its pages leave memory with it."""
    with _mapped(path) as array:
        return _NpyReader(partial(_mapped, path), array_layout({"": array}, "", options))


class _NpyReader(MatrixReader):
    def cells(self, parsed: blocks.ParsedBlock) -> Any:
        with self.open() as array:
            if not array.flags.c_contiguous or parsed.numbers.shape[1] < array.shape[1]:
                return parsed.numbers
            start = array.offset + (int(parsed.lines[0]) - 1) * array.strides[0]
            return _RowsInFile(parsed.numbers, Path(array.filename), start)


class _RowsInFile(DenseSource):
    """Mapped rows whose tiles are read instead, which from a disk is twice as fast as faulting."""

    file: Any
    offset: int
    lock: Any

    def __init__(self, mapped: Array, path: Path, offset: int) -> None:
        # One open file for all the tiles lets the system read ahead while they are multiplied.
        file = path.open("rb")
        super().__init__(mapped, file=file, offset=offset, lock=threading.Lock())
        weakref.finalize(mapped, file.close)

    def read(self, rows: slice) -> Array:
        wanted = range(self.shape[0])[rows]
        if wanted.step != 1:
            return super().read(rows)
        out = np.empty((len(wanted), self.width), self.values.dtype)
        with self.lock:
            self.file.seek(self.offset + wanted.start * self.width * out.itemsize)
            if self.file.readinto(out.data) != out.nbytes:
                raise InputError(f"{self.file.name} must not change while it is read")
        return out

    def guess_rows(self, count: int) -> Array:
        """The first rows: seeking would stop the reading ahead, and a poor guess is corrected."""
        return self.read(slice(count))


@contextmanager
def _mapped(path: Path) -> Iterator[Any]:
    yield np.load(path, mmap_mode="r")


def _load_npz(stream: IO[bytes], key: str | None) -> dict[str, Any]:
    with np.load(stream) as archive:
        if {"format", "shape", "data"} <= set(archive.files):
            stream.seek(0)
            return {"": sparse.load_npz(stream)}
        arrays = {}
        for name in archive.files:
            try:
                arrays[name] = np.asarray(archive[name])
            except ValueError as error:
                # Pickled objects are never loaded, and need not stand in the way of the rest.
                if "pickle" not in str(error) or name == key:
                    raise
        return arrays


def _flattened(contents: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A field of a MATLAB structure is called ``name.field``."""
    arrays: dict[str, Any] = {}
    for name, value in contents.items():
        if name.startswith("_") or not hasattr(value, "shape"):
            continue
        if value.dtype.kind == "O" and value.size == 1 and hasattr(value.item(), "_fieldnames"):
            arrays |= _flattened(vars(value.item()), f"{prefix}{name}.")
        elif value.dtype.kind == "O":  # Each item of a cell array is an array itself.
            items = [x.item() if np.size(x) == 1 and hasattr(x, "item") else "" for x in value.flat]
            arrays[prefix + name] = np.array(items, object).reshape(value.shape)
        elif math.prod(value.shape) > 1:
            arrays[prefix + name] = value
    return arrays


def array_key(arrays: Mapping[str, Any], key: str | None) -> str:
    """The name of the array under ``--key``, or of the only matrix."""
    if key is not None and key not in arrays:
        raise unknown("--key", key, arrays, "array")
    asked = arrays if key is None else [key]
    numeric = [name for name in asked if arrays[name].dtype.kind in "biufV"]
    matrices = [name for name in numeric if sum(n > 1 for n in arrays[name].shape) > 1] or numeric
    if len(matrices) > 1:
        ways = (f"--key {shell_word(name)} {arrays[name].shape}" for name in matrices[:10])
        raise InputError(f"there are several arrays; choose one with {' or '.join(ways)}")
    if not matrices or not arrays[matrices[0]].shape:
        raise InputError("there is no array of real numbers; save the measurements as one matrix")
    return matrices[0]


def read_arrays(arrays: Mapping[str, Any], options: Options) -> Contents:
    """That array, with the vectors that describe it. They may still be in a file."""
    array = arrays[key := array_key(arrays, options.key)]
    if not (isinstance(array, np.ndarray) or sparse.issparse(array)):
        require_memory(array.size * array.dtype.itemsize, f'the array "{key}"', blocks.TOO_LARGE)
        array = np.asarray(array)
    if array.dtype.names:
        records = pa.table({name: _plain(array[name].ravel()) for name in array.dtype.names})
        return read_typed(records, replace(options, key=None))
    rows, columns = array.shape[0], math.prod(array.shape[1:])
    size, advice = _ROW_BYTES * rows + _COLUMN_BYTES * columns, "fit the array in Python"
    require_memory(size, f"a table of {rows:,} rows and {columns:,} columns", advice)
    native = "u1" if array.dtype.kind == "b" else array.dtype.newbyteorder("=")
    array = array.astype(native, copy=False)
    return array_layout(arrays, key, options), blocks.matrix_block(array.reshape(rows, columns))


def array_layout(arrays: Mapping[str, Any], key: str, options: Options) -> Layout:
    """A vector as long as a column gives IDs or a label; as a row, names or an annotation."""
    shape = arrays[key].shape
    names = numbered_columns(math.prod(shape[1:]), options.samples_in_columns)
    rows, columns = pd.DataFrame(index=numbered_rows(shape[0])), pd.DataFrame(index=names)
    unused = []
    for name, vector in ((name, x) for name, x in arrays.items() if name != key):
        flat = not sparse.issparse(vector) and vector.size == max(vector.shape, default=0)
        if not flat or vector.size not in (len(rows), len(columns)):
            unused.append(name)
            continue
        frame = rows if vector.size == len(rows) else columns
        cells = pd.Index(_plain(np.ravel(vector)))
        is_id = ID_SUFFIX.fullmatch(name.removesuffix("s")) and not (options.id or options.no_id)
        names_them = is_id if frame is rows else cells.dtype.kind == "O"
        if names_them and frame.index.name in (None, "row") and cells.is_unique:
            frame.index = as_ids(cells).rename(name)
        else:
            frame[name] = cells.array
    notes = [f"Each slice of shape {shape[1:]} was unrolled into a row."] if len(shape) > 2 else []
    if key:
        notes.append(f'Array "{key}"' + (f"; not read: {listed(unused)}." if unused else "."))
    named = columns.index.name is not None
    layout = blocks.matrix_layout(rows, columns, options, named)
    return replace(layout, notes=tuple(notes), vector=None if named else key or None)


def _plain(vector: Any) -> Any:
    if vector.dtype.kind in "biufM":
        return vector.astype("f4" if vector.dtype == np.float16 else vector.dtype.newbyteorder("="))
    cells = (cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in vector)
    return np.array([str(cell).strip() for cell in cells], object)


def read_stack(path: str | os.PathLike[str]) -> Array:
    """The array of three or more axes in a .npy file, or the only one in an .npz file."""
    with opened(path) as file:
        if file.format == "npy":
            return np.asarray(np.load(file.path or file.stream, "r" if file.path else None))
        if file.format == "npz":
            with np.load(file.stream) as archive:
                if len(stacks := [x for x in archive.values() if x.ndim > 2]) == 1:
                    return np.asarray(stacks[0])
        raise InputError(
            "tensor PCA reads a .npy file of numbers, or an .npz file with one stack, and this is "
            "neither; save the stack with numpy.save"
        )
