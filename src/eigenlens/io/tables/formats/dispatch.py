"""Handing a file to the reader of its format."""

import os
from dataclasses import replace

from eigenlens.core.errors import InputError, file_errors
from eigenlens.core.typing import Data
from eigenlens.frames.kinds import frame_kind
from eigenlens.frames.options import Options
from eigenlens.frames.pixels import is_pictures, is_stack, picture_readers
from eigenlens.frames.selection import with_id_column
from eigenlens.io.tables.formats.detect import Opened, Origin, name_of, opened
from eigenlens.io.tables.layout.assemble import RawTable

#: What messages call a table that came from no file.
IN_MEMORY_NAME = "the table"


def read_raw(origin: Origin | Data, options: Options) -> RawTable:
    """Everything in the file or the object, before rows and columns are chosen."""
    if is_pictures(origin) or is_stack(origin) or options.image_size:
        return RawTable(picture_readers().PictureReader(origin, options).whole())
    if not (
        isinstance(origin, str | os.PathLike)
        or (hasattr(origin, "read") and not hasattr(origin, "shape"))
    ):
        from eigenlens.io.tables.formats.memory import read_in_memory

        with file_errors(IN_MEMORY_NAME, damage=False):
            raw = read_in_memory(origin, options)
            raw = raw if frame_kind(origin) else _with_id_option(raw, options)
        return replace(raw, table=replace(raw.table, name=IN_MEMORY_NAME))
    with opened(origin) as file:
        if options.sheet is not None and file.format != "workbook":
            raise InputError("--sheet was given, but this is no workbook; leave it out")
        if options.key is not None and file.format in ("npy", "mtx", "10x", "arff"):
            raise InputError("--key was given, but this holds only one table; leave it out")
        raw = _read(file, options)
    return replace(raw, table=replace(raw.table, name=name_of(origin)))


def _read(file: Opened, options: Options) -> RawTable:
    # Each reader is imported when needed: together they would double the time to start.
    kind, stream, source = file.format, file.stream, file.path or file.stream
    if kind == "text":
        from eigenlens.io.tables.formats.delimited import read_delimited

        return read_delimited(stream, file.path, options)
    if kind == "parquet":
        from eigenlens.io.tables.formats.parquet import read_parquet

        return read_parquet(source, options)
    if kind == "workbook":
        from eigenlens.io.tables.formats.excel import read_workbook

        return read_workbook(stream, options)
    if kind == "arff":
        from eigenlens.io.tables.formats.arff import read_arff

        return read_arff(stream, options)
    from eigenlens.io.tables.formats import arrays, hdf5, libraries, omics, safetensors

    match kind:
        case "10x" if file.path:
            return omics.read_10x(file.path, options)
        case "feather" | "arrow" | "orc" | "jsonl":
            return libraries.read_with_pyarrow(kind, stream, options)
        case "sav" | "por" | "dta" | "sas7bdat" | "xport":
            return libraries.read_with_readstat(kind, stream, options)
        case "r":
            return libraries.read_r(stream, options)
        case "hdf5":
            raw = hdf5.read_hdf5(source, options)
        case "safetensors":
            with safetensors.open_tensors(file.path) as tensors:
                raw = arrays.choose_array(tensors, options)
        case "npy":
            raw = arrays.read_npy(source, options)
        case _:
            readers = {"npz": arrays.read_npz, "mat": arrays.read_mat, "mtx": arrays.read_mtx}
            raw = readers[kind](stream, options)
    return _with_id_option(raw, options)


def _with_id_option(raw: RawTable, options: Options) -> RawTable:
    """For a matrix, whose reader takes no column as the ID."""
    table = raw.table
    if options.id in (None, table.values.index.name, table.annotations.index.name):
        return raw
    return replace(raw, table=with_id_column(table, options))
