"""Handing a file to the reader of its format."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.io.choosing import with_id_column
from eigenlens.io.formats.detect import Opened, Origin, name_of, opened
from eigenlens.io.layout.assemble import Draft, assemble, join_pieces
from eigenlens.io.layout.rows import Layout, Pieces
from eigenlens.io.options import Options

_SAMPLE_BYTES = 2**20


def read_draft(origin: Origin, options: Options) -> Draft:
    """Everything in the file, as it lies there, before rows and columns are chosen."""
    with opened(origin) as file:
        if options.sheet is not None and file.format != "workbook":
            raise InputError("--sheet was given, but this is no workbook; leave it out")
        if options.key is not None and file.format not in ("npz", "mat", "h5ad"):
            raise InputError("--key was given, but this holds only one table; leave it out")
        draft = _read(file, options)
    return replace(draft, table=replace(draft.table, name=name_of(origin)))


def open_pieces(file: Opened, options: Options) -> tuple[Layout, Pieces]:
    """The layout of a text or Parquet file, and its rows, which are read as they are taken."""
    if file.format == "parquet":
        from eigenlens.io.formats.parquet import open_parquet

        return open_parquet(file.stream, options)
    from eigenlens.io.formats.delimited import open_delimited

    return open_delimited(file.stream, options)


def _read(file: Opened, options: Options) -> Draft:
    # Each reader is imported when needed: together they would double the time to start.
    if file.format in ("text", "parquet"):
        layout, pieces = open_pieces(file, options)
        with closing(pieces):
            return assemble(join_pieces(pieces, _estimated_rows(file)), layout)
    if file.format == "workbook":
        from eigenlens.io.formats.excel import read_workbook

        return read_workbook(file.stream, options)
    if file.format == "arff":
        from eigenlens.io.formats.arff import read_arff

        return read_arff(file.stream, options)
    from eigenlens.io.formats import arrays, omics

    if file.format == "10x" and file.path:
        return omics.read_10x(file.path, options)
    if file.format == "h5ad":
        draft = omics.read_h5ad(file.path or file.stream, options)
    elif file.format == "npy":
        draft = arrays.read_npy(file.path or file.stream, options)
    else:
        draft = (arrays.read_npz if file.format == "npz" else arrays.read_mat)(file.stream, options)
    if draft.table.values.index.name == options.id:
        return draft
    return replace(draft, table=with_id_column(draft.table, options))


def _estimated_rows(file: Opened) -> int:
    """The rows in a file, judging by its first bytes; 0 if its size is unknown."""
    if file.path is None:
        return 0
    if file.format == "parquet":
        from pyarrow import parquet

        return int(parquet.read_metadata(file.path).num_rows)
    with file.path.open("rb") as stream:
        sample = stream.read(_SAMPLE_BYTES)
    # Only lines as long as most are rows: a file may start with many short ones.
    lengths = sorted(map(len, sample.splitlines(keepends=True))) or [1]
    middle = np.searchsorted(np.cumsum(lengths), len(sample) / 2)
    return file.path.stat().st_size // lengths[middle]
