"""Frames, Arrow tables, AnnData objects and arrays, read by the rules that hold for files."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Data
from eigenlens.frames.kinds import as_pandas, frame_kind, frame_names, is_anndata
from eigenlens.frames.options import Options
from eigenlens.frames.roles import Columns, decide_roles
from eigenlens.frames.table import numbered_columns
from eigenlens.io.tables.formats.omics import read_anndata
from eigenlens.io.tables.formats.typed import as_label, head_rows, read_columns, read_typed, spelt
from eigenlens.io.tables.layout.blocks import Contents, Layout, matrix_block, matrix_layout
from eigenlens.sources.containers.frames import open_frame
from eigenlens.sources.open import open_source
from eigenlens.stats.recipe import Recipe


def read_in_memory(data: Data, options: Options) -> Contents:
    """What a file with the same contents would give. A frame keeps its index."""
    if is_anndata(data):
        return read_anndata(data, options)
    if frame_kind(data):
        return _read_frame(as_pandas(data), options, typed=frame_kind(data) != "pandas")
    source = open_source(data, Recipe())
    names = source.names or numbered_columns(source.width)
    rows, columns = pd.DataFrame(index=range(source.shape[0])), pd.DataFrame(index=names)
    layout = matrix_layout(rows, columns, options, named=bool(source.names))
    return layout, matrix_block(source.read(slice(None)))


def _read_frame(frame: pd.DataFrame, options: Options, typed: bool) -> Contents:
    if frame.empty:
        raise InputError(f"the frame has the shape {frame.shape}; pass rows and columns")
    if any(dtype.kind == "O" for dtype in set(frame.dtypes)):
        frame = frame.infer_objects()
        if any(np.ndim(x) == 1 and np.asarray(x).dtype.kind == "f" for x in frame.iloc[0]):
            return read_typed(pa.Table.from_pandas(frame), options)

    def fetch(places: Sequence[int]) -> list[Any]:
        return [_as_arrow(frame.iloc[:, place]) for place in places]

    layout = _layout(frame, options, typed)
    places = list(layout.roles.measurements)
    measured = frame if len(places) == frame.shape[1] else frame.iloc[:, places]
    if not places or layout.roles.scales or any(x.kind not in "iuf" for x in set(measured.dtypes)):
        return layout, read_columns(fetch, 1, len(frame), layout)
    # Measurements that lie in one array are not copied, and sparse ones stay sparse.
    numbers = open_frame(measured).read(slice(None))
    return layout, replace(matrix_block(numbers), texts=[*map(as_label, fetch(layout.roles.texts))])


def _layout(frame: pd.DataFrame, options: Options, typed: bool) -> Layout:
    """Text in a pandas frame is not ``typed``: read_csv leaves a column so if one cell is odd."""
    # Unnamed integers are what is left of pandas' own numbering, so a column may hold the IDs.
    indexed = frame.index.name is not None or frame.index.dtype.kind not in "iu"
    flags = replace(options, no_id=True) if indexed and options.id is None else options
    dtypes, head = list(frame.dtypes), frame.iloc[: head_rows(frame.shape[1])]
    numeric = [dtype.kind in "iuf" for dtype in dtypes]
    levels = {place for place, dtype in enumerate(dtypes) if isinstance(dtype, pd.CategoricalDtype)}
    texts = {
        place
        for place, number in enumerate(numeric)
        if not number and infer_dtype(head.iloc[:, place]) == "string"
        if typed or all(str(cell).isdecimal() for cell in frame.iloc[:, place].dropna())
    }
    columns = Columns.of_types(
        frame_names(frame), numeric, lambda x: spelt(_as_arrow(head.iloc[:, x])), flags
    )
    roles = replace(decide_roles(columns, flags, levels | texts), verbatim=frozenset(texts))
    return Layout(roles, flags, roles.notes, pd.DataFrame(index=frame.index))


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
