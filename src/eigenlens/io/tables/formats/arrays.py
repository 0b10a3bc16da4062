"""Files of arrays: NumPy's .npy and .npz, and MATLAB's .mat."""

import io
import math
import os
from collections.abc import Mapping
from dataclasses import replace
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
from eigenlens.frames.cells import without_codes
from eigenlens.frames.lookup import unknown
from eigenlens.frames.options import Options
from eigenlens.frames.selection import as_ids
from eigenlens.frames.table import Table, matrix_frame, numbered_columns, numbered_rows
from eigenlens.frames.vocabulary import ID_SUFFIX
from eigenlens.io.tables.formats.detect import opened
from eigenlens.io.tables.formats.mat_check import check_mat
from eigenlens.io.tables.formats.typed import read_typed
from eigenlens.io.tables.layout.assemble import TOO_LARGE, RawTable

# What a row and a column take in a frame at the least, even if they hold nothing.
_ROW_BYTES, _COLUMN_BYTES = 1, 100


def read_npy(source: Path | IO[bytes], options: Options) -> RawTable:
    """One array. A file is mapped and not copied; writing to the table leaves it as it is."""
    array = np.load(source, mmap_mode="c" if isinstance(source, Path) else None)
    return _raw_table(np.asarray(array), {}, options)


def read_npz(stream: IO[bytes], options: Options) -> RawTable:
    """An array from an archive of them, or a sparse matrix that SciPy saved."""
    with np.load(stream) as archive:
        if {"format", "shape", "data"} <= set(archive.files):
            stream.seek(0)
            return _raw_table(sparse.load_npz(stream), {}, options)
        arrays = {}
        for name in archive.files:
            try:
                arrays[name] = np.asarray(archive[name])
            except ValueError as error:
                # Pickled objects are never loaded, and need not stand in the way of the rest.
                if "pickle" not in str(error) or name == options.key:
                    raise
        return choose_array(arrays, options)


def read_mat(stream: IO[bytes], options: Options) -> RawTable:
    """An array from a MATLAB file. A field of a structure is called ``name.field``."""
    from scipy.io import loadmat

    check_mat(stream.read())
    stream.seek(0)
    try:
        contents = loadmat(stream, struct_as_record=False)
    except NotImplementedError:
        raise InputError("this is MATLAB's format 7.3; save it again with save -v7") from None
    return choose_array(_flattened(contents), options)


def read_mtx(stream: IO[bytes], options: Options) -> RawTable:
    """A Matrix Market file on its own."""
    from scipy.io import mmread

    return _raw_table(mmread(io.BytesIO(stream.read())), {}, options)


def _flattened(contents: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for name, value in contents.items():
        if name.startswith("_") or not hasattr(value, "shape"):
            continue
        if value.dtype.kind == "O" and value.size == 1 and hasattr(value.item(), "_fieldnames"):
            arrays |= _flattened(vars(value.item()), f"{prefix}{name}.")
        elif value.dtype.kind == "O":  # Each item of a cell array is an array itself.
            items = [
                cell.item() if np.size(cell) == 1 and hasattr(cell, "item") else ""
                for cell in value.flat
            ]
            arrays[prefix + name] = np.array(items, object).reshape(value.shape)
        elif math.prod(value.shape) > 1:
            arrays[prefix + name] = value
    return arrays


def array_key(arrays: Mapping[str, Any], options: Options) -> str:
    """The name of the array under ``--key``, or of the only matrix."""
    key = options.key
    if key is None:
        numeric = [name for name, array in arrays.items() if array.dtype.kind in "biufV"]
        matrices = [name for name in numeric if sum(n > 1 for n in arrays[name].shape) > 1]
        if len(candidates := matrices or numeric) != 1:
            ways = (f"--key {shell_word(name)} {arrays[name].shape}" for name in candidates[:10])
            raise InputError(
                f"there are several arrays; choose one with {' or '.join(ways)}"
                if candidates
                else "there is no array of numbers; save the measurements as one matrix"
            )
        key = candidates[0]
    elif key not in arrays:
        raise unknown("--key", key, arrays, "array")
    return key


def choose_array(arrays: Mapping[str, Any], options: Options, stand_in: Any = None) -> RawTable:
    """That array or a ``stand_in``, with the vectors that describe it. They may be in a file."""
    key = array_key(arrays, options)
    array = arrays[key] if stand_in is None else stand_in
    if not (isinstance(array, np.ndarray) or sparse.issparse(array)):
        require_memory(array.size * array.dtype.itemsize, f'the array "{key}"', TOO_LARGE)
        array = np.asarray(array)
    vectors = {
        name: np.ravel(vector)
        for name, vector in arrays.items()
        if name != key
        and not sparse.issparse(vector)
        and vector.size == max(vector.shape, default=0)
    }
    raw = _raw_table(array, vectors, options)
    values = raw.table.values
    used = {key, *raw.table.labels, *raw.table.annotations, values.columns.name, values.index.name}
    others = [name for name in arrays if name not in used]
    note = f'Array "{key}"' + (f"; not read: {listed(others)}." if others else ".")
    vector = None if raw.table.has_header else key
    return replace(raw, table=replace(raw.table.noting(note), vector=vector))


def _raw_table(array: Any, vectors: Mapping[str, Any], options: Options) -> RawTable:
    if array.dtype.names:
        records = pa.table({name: _plain(array[name].ravel()) for name in array.dtype.names})
        return read_typed(records, replace(options, key=None))
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise InputError(
            f"the array holds {array.dtype} in shape {array.shape}; save rows of real numbers"
        )
    notes = []
    if array.ndim > 2:
        notes.append(f"Each slice of shape {array.shape[1:]} was unrolled into a row.")
    if array.ndim != 2:
        array = array.reshape(len(array), math.prod(array.shape[1:]))
    if not array.dtype.isnative or array.dtype.kind == "b":
        array = array.astype("u1" if array.dtype.kind == "b" else array.dtype.newbyteorder("="))
    array = without_codes(array, options.missing)
    rows, columns = array.shape
    require_memory(
        _ROW_BYTES * rows + _COLUMN_BYTES * columns,
        f"a table of {rows:,} rows and {columns:,} columns",
        "load the array and fit it in Python",
    )
    index, names = numbered_rows(rows), pd.Index(numbered_columns(columns))
    if options.samples_in_columns:
        names = names.str[1:]
    vectors = {name: _plain(vector) for name, vector in vectors.items()}
    labels = {name: vector for name, vector in vectors.items() if len(vector) == rows}
    described = {k: v for k, v in vectors.items() if len(v) == columns and k not in labels}
    for name, vector in described.items():
        if vector.dtype.kind == "O" and len(set(vector)) == columns:
            names = pd.Index(described.pop(name), name=name)
            break
    for name, vector in labels.items() if not (options.id or options.no_id) else ():
        if ID_SUFFIX.fullmatch(name.removesuffix("s")) and pd.Index(vector).is_unique:
            index = as_ids(pd.Index(labels.pop(name))).rename(name)
            break
    table = Table(
        matrix_frame(array, index, names),
        pd.DataFrame(labels, index),
        tuple(notes),
        annotations=pd.DataFrame(described, names),
        has_header=names.name is not None,
    )
    return RawTable(table)


def _plain(vector: Any) -> Any:
    if vector.dtype.kind in "biufM":
        return vector.astype(vector.dtype.newbyteorder("="))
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
