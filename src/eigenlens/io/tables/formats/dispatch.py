"""Handing a file to the reader of its format, and making one table of what that gives."""

import os
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

import pandas as pd

from eigenlens.core.errors import InputError, file_errors
from eigenlens.frames.doubts import refuse_missing_codes
from eigenlens.frames.options import Options
from eigenlens.frames.pixels import is_pictures, is_stack, picture_readers
from eigenlens.frames.table import Table, is_sparse
from eigenlens.io.tables.formats.detect import name_of, opened
from eigenlens.io.tables.formats.vectors import with_printed_vector
from eigenlens.io.tables.layout import checks
from eigenlens.io.tables.layout.blocks import NO_ROWS, Layout, ParsedBlock, block_table

#: A table before the flags choose, and the check of its cells, which is for after they have.
Unchecked = tuple[Table, Callable[[Table], Table]]

_MODULES = {
    "delimited": ["text"],
    "columnar": ["parquet", "feather", "arrow"],
    "excel": ["workbook"],
    "arff": ["arff"],
    "arrays": ["npy", "npz", "mat", "mtx"],
    "hdf5": ["hdf5", "safetensors"],
    "omics": ["10x"],
}


def format_module(kind: str) -> Any:
    """The module with a format's ``read``, and perhaps its ``scan``. All would be slow to load."""
    name = next((name for name, kinds in _MODULES.items() if kind in kinds), "libraries")
    return import_module(f"eigenlens.io.tables.formats.{name}")


def read_whole(origin: Any, options: Options) -> Unchecked:
    """Everything in a file, or in a table in memory."""
    if is_pictures(origin) or is_stack(origin) or options.image_size:
        return picture_readers().PictureReader(origin, options).whole(), lambda table: table
    is_stream = hasattr(origin, "read") and not hasattr(origin, "shape")
    if not (is_stream or isinstance(origin, str | os.PathLike)):
        from eigenlens.io.tables.formats.memory import read_in_memory

        with file_errors("the table", damage=False):
            return _assembled(*read_in_memory(origin, options), "the table")
    with opened(origin) as file:
        if options.sheet is not None and file.format != "workbook":
            raise InputError("--sheet was given, but this is no workbook; leave it out")
        if options.key is not None and file.format in ("npy", "mtx", "10x", "arff"):
            raise InputError("--key was given, but this holds only one table; leave it out")
        layout, parsed = format_module(file.format).read(file, options)
        return _assembled(layout, parsed, name_of(origin))


def _assembled(layout: Layout, parsed: ParsedBlock, name: str) -> Unchecked:
    """The last rows can correct what the first rows suggested."""
    layout, parsed = with_printed_vector(layout, parsed)
    parsed = checks.without_summaries(parsed, layout).without(layout.dropped)
    if not len(parsed.lines):
        raise InputError(NO_ROWS)
    checks.refuse_late_numbers(parsed, layout)
    table = block_table(parsed, layout)
    ids = table.values.index
    if layout.roles.id is not None and (not ids.is_unique or "" in ids):
        layout = checks.settle_ids(layout, lambda: [(parsed.lines, parsed.texts[0])])
        table = block_table(parsed := parsed.without(layout.dropped), layout)
    if late := checks.late_labels(parsed, layout):
        labels = pd.concat([table.labels, pd.DataFrame(late).set_axis(table.labels.index)], axis=1)
        table = replace(table, labels=labels).with_columns(~layout.columns.isin(late))

    def check(chosen: Table) -> Table:
        chosen = checks.check_cells(chosen, parsed, table.values.index, layout.options)
        if not (layout.is_matrix or is_sparse(chosen.values)):
            refuse_missing_codes(chosen.values.to_numpy(), chosen.values.columns, layout.options)
        return chosen

    return replace(table, name=name).noting(*layout.notes), check
