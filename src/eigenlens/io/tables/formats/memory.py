"""Frames, Arrow tables, AnnData objects and arrays, read by the rules that hold for files."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Data
from eigenlens.frames.cells import without_codes
from eigenlens.frames.join import is_numbering
from eigenlens.frames.kinds import as_pandas, frame_kind, frame_names, is_anndata
from eigenlens.frames.options import Options
from eigenlens.frames.roles import Columns, decide_roles
from eigenlens.frames.table import Table, matrix_frame, numbered_columns
from eigenlens.io.tables.formats.typed import as_label, fill_column, read_typed, spelt
from eigenlens.io.tables.layout.assemble import RawTable, assemble
from eigenlens.io.tables.layout.rows import BadCell, Layout, ParsedBlock, head_rows
from eigenlens.io.tables.layout.summaries import names_summary, without_summaries
from eigenlens.sources.containers.frames import open_frame
from eigenlens.sources.open import open_source
from eigenlens.stats.recipe import Recipe


def read_in_memory(data: Data, options: Options) -> RawTable:
    """The table that a file with the same contents would give. A frame keeps its index."""
    if is_anndata(data):
        from eigenlens.io.tables.formats.omics import read_anndata

        return read_anndata(data, options)
    if frame_kind(data):
        return _read_frame(as_pandas(data), options, typed=frame_kind(data) != "pandas")
    source = open_source(data, Recipe())
    cells = without_codes(source.read(slice(None)), options.missing)
    names = source.names or numbered_columns(source.width)
    values = matrix_frame(cells, pd.RangeIndex(source.shape[0]), names)
    return RawTable(Table(values, values.iloc[:, :0], has_header=source.names is not None))


def _read_frame(frame: pd.DataFrame, options: Options, typed: bool) -> RawTable:
    if frame.empty:
        raise InputError(f"the frame has the shape {frame.shape}; pass rows and columns")
    if any(dtype.kind == "O" for dtype in set(frame.dtypes)):
        frame = frame.infer_objects()
        if any(np.ndim(x) == 1 and np.asarray(x).dtype.kind == "f" for x in frame.iloc[0]):
            return read_typed(pa.Table.from_pandas(frame), options)
    layout = _layout(frame, options, typed)
    parsed = _parsed(frame, layout)
    if any(names_summary(str(name)) for name in frame.index[[0, -1]]):
        ids = pa.array(frame.index.map(str))
        parsed = without_summaries(replace(parsed, texts=[*parsed.texts, ids]), layout)
        parsed = replace(parsed, texts=parsed.texts[:-1])
    parsed = without_summaries(parsed, layout)
    ids = frame.index[parsed.lines[0] - 1 : parsed.lines[-1]]
    raw = assemble(parsed, layout)
    rows = raw.table.values.index
    if not is_numbering(rows):
        return raw
    errors = [replace(error, row=ids[error.row - 1]) for error in raw.errors]
    return replace(raw, table=raw.table.with_ids(ids), errors=errors)


def _layout(frame: pd.DataFrame, options: Options, typed: bool) -> Layout:
    """Text in a pandas frame is not ``typed``: read_csv leaves a column so if one cell is odd."""
    # Unnamed integers are what is left of pandas' own numbering, so a column may hold the IDs.
    indexed = frame.index.name is not None or frame.index.dtype.kind not in "iu"
    if indexed and options.id is None:
        options = replace(options, no_id=True)
    names, dtypes = frame_names(frame), list(frame.dtypes)
    head = frame.iloc[: head_rows(len(dtypes))]
    numeric = [dtype.kind in "iuf" for dtype in dtypes]
    others = [place for place, number in enumerate(numeric) if not number]
    levels = {place for place in others if isinstance(dtypes[place], pd.CategoricalDtype)}
    texts = {
        place
        for place in others
        if infer_dtype(head.iloc[:, place]) == "string"
        and (typed or _all_digits(frame.iloc[:, place]))
    }
    columns = Columns.of_types(
        names, numeric, lambda at: spelt(_as_arrow(head.iloc[:, at])), options, levels | texts
    )
    roles = replace(decide_roles(columns, options, others), verbatim=frozenset(texts))
    return Layout(roles, options, notes=roles.notes)


def _all_digits(cells: pd.Series) -> bool:
    return all(str(cell).isdecimal() for cell in cells.dropna())


def _parsed(frame: pd.DataFrame, layout: Layout) -> ParsedBlock:
    """Typed measurements are not copied if they lie in one array, and sparse ones stay sparse."""
    places = list(layout.roles.measurements)
    measured = frame if len(places) == frame.shape[1] else frame.iloc[:, places]
    bad_cells: list[BadCell] = []
    typed = all(dtype.kind in "iuf" for dtype in set(measured.dtypes))
    if places and typed and not layout.roles.scales:
        numbers = open_frame(measured).read(slice(None))
    else:
        numbers = np.empty(measured.shape, order="F")
        for place, (_, cells) in enumerate(measured.items()):
            bad_cells += fill_column(numbers, place, _as_arrow(cells), layout)
    texts = [as_label(_as_arrow(frame.iloc[:, place])) for place in layout.roles.texts]
    return ParsedBlock(numbers, texts, np.arange(1, len(frame) + 1), sorted(bad_cells))


def _as_arrow(cells: pd.Series) -> Any:
    """Numbers, times and categories as they are, and any other object as text."""
    if isinstance(cells.dtype, pd.SparseDtype):
        cells = cells.sparse.to_dense()
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if isinstance(cells.dtype, pd.CategoricalDtype):
        if cells.dtype.categories.dtype.kind not in "biufMm":
            cells = cells.cat.rename_categories(str)
    elif cells.dtype.kind not in "biufMm":
        cells = cells.astype("string")
    return pa.table({"cells": pa.array(cells, from_pandas=True)}).column(0)
