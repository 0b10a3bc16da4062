"""Tables whose columns come with types, as Arrow arrays: Parquet, frames, NumPy's records."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.threads import read_ahead
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed
from eigenlens.frames.cells import to_numbers, to_text
from eigenlens.frames.options import Options
from eigenlens.frames.roles import decide_typed_roles
from eigenlens.frames.scales import to_scores
from eigenlens.frames.vocabulary import UNNAMED
from eigenlens.io.tables.layout.assemble import TOO_LARGE
from eigenlens.io.tables.layout.rows import NO_ROWS, BadCell, Layout, ParsedBlock, head_rows

#: Gives the columns at these places of a schema.
Fetch = Callable[[Sequence[int]], Iterable[Any]]

# Columns are fetched so many cells at a time: they are copied while they are still in the cache.
_STRIP_CELLS = 2**18


def typed_layout(first: Any, options: Options) -> Layout:
    """The layout of a table that starts with the rows of this Arrow table."""
    if not first.num_rows or not first.num_columns:
        raise InputError(NO_ROWS)
    every = list(first.schema)
    flat = [place for place, field in enumerate(every) if _is_flat(field.type)]
    nested = [field.name for field in every if not _is_flat(field.type)]
    if not flat:
        raise InputError(f"{listed(nested)} hold lists or bytes; give each value its own column")
    fields = [every[place] for place in flat]
    names = [field.name for field in fields]
    described = first.schema.pandas_metadata or {}
    index = described.get("index_columns", ())
    if len(index) == 1 and index[0] in names and not (options.id or options.no_id):
        unnamed = index[0] in UNNAMED
        options = replace(options, id=str(names.index(index[0]) + 1) if unnamed else index[0])
    # Parquet keeps categories only if they are text. pandas records the others in its metadata.
    levels = [field.name for field in fields if pa.types.is_dictionary(field.type)]
    levels += [
        x["field_name"]
        for x in described.get("columns", ())
        if x["pandas_type"] == "categorical" and x.get("field_name") in names
    ]
    count = head_rows(first.num_columns)
    numeric = [_is_numeric(field.type) for field in fields]
    roles = decide_typed_roles(
        names, numeric, lambda place: spelt(first.column(flat[place])[:count]), levels, options
    )
    notes = [f"Left out, because they hold lists or bytes: {listed(nested)}."] if nested else []
    return Layout(roles, options, notes=(*notes, *roles.notes))


def spelt(cells: Any) -> list[str]:
    """An Arrow column as a text file would hold it."""
    texts = pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("").to_pylist()
    # Whole numbers are often floats only because some are missing. Other floats say so: 1.0.
    if pa.types.is_floating(cells.type) and not cells.null_count:
        return [f"{text}.0" if text.lstrip("-").isdecimal() else text for text in texts]
    return list(texts)


def read_arrow(table: Any, layout: Layout) -> ParsedBlock:
    """The rows of an Arrow table."""
    return read_columns(table.schema, lambda at: map(table.column, at), 1, len(table), layout)


def read_columns(
    schema: Any, fetch: Fetch, line: int, count: int, layout: Layout, usual: int = 0
) -> ParsedBlock:
    """``count`` rows from number ``line`` on. Threads fetch their columns, a few at a time.

    Calls that give the same ``usual`` count of rows fetch the same columns together.
    """
    roles, types = layout.roles, schema.types
    flat = [place for place, kind in enumerate(types) if _is_flat(kind)]
    measured = [flat[place] for place in roles.measurements]
    dtype = number_type(types[place] for place in measured)
    require_memory(count * len(measured) * dtype.itemsize, f"a table of {count:,} rows", TOO_LARGE)
    numbers = np.empty((count, len(measured)), dtype, order="F")

    def fill(strip: range) -> list[BadCell]:
        columns = zip(strip, fetch([measured[place] for place in strip]), strict=True)
        return [
            bad_cells
            for place, cells in columns
            for bad_cells in fill_column(numbers, place, cells, layout)
        ]

    by_strip = read_ahead(fill, strips(len(measured), usual or count))
    bad_cells = [cell for cells in by_strip for cell in cells]
    texts = [as_label(cells) for cells in fetch([flat[place] for place in roles.texts])]
    return ParsedBlock(numbers, texts, np.arange(line, line + count), sorted(bad_cells))


def strips(width: int, rows: int) -> list[range]:
    """The places of ``width`` columns of so many rows, in runs that are fetched together."""
    step = max(1, _STRIP_CELLS // max(rows, 1))
    return [range(start, min(start + step, width)) for start in range(0, width, step)]


def number_type(types: Iterable[Any]) -> np.dtype[Any]:
    """The type of a matrix that holds columns of these Arrow types."""
    return np.dtype("f4" if set(types) <= {pa.float32(), pa.float16()} else "f8")


def fill_column(numbers: Array, place: int, column: Any, layout: Layout) -> list[BadCell]:
    """Put a column into the matrix, and give its bad cells."""
    if len(column) != len(numbers):
        raise ValueError(f"a column has {len(column):,} rows and not {len(numbers):,}")
    if pa.types.is_boolean(column.type):
        column = column.cast(pa.float64())
    levels = layout.roles.scales.get(place)
    if _is_numeric(column.type) and not levels:
        numbers[:, place] = column.to_numpy()
        return []
    notation = layout.roles.notation
    cells = pc.utf8_trim_whitespace(column.cast(pa.string())).combine_chunks()
    numbers[:, place], rows = (
        to_scores(cells, levels, notation.missing) if levels else to_numbers(cells, notation)
    )
    bad_cells = [BadCell(row, place, cells[row].as_py()) for row in rows.tolist()]
    if layout.options.odd_cells == "number":
        numbers[rows, place] = [notation.number_in(cell.text) for cell in bad_cells]
    return bad_cells


def as_label(column: Any) -> Any:
    """A column of labels. Numbers, times and any order of categories keep their type."""
    column, kind = column.combine_chunks(), column.type
    if pa.types.is_dictionary(kind):
        if kind.ordered or pa.types.is_primitive(kind.value_type):
            return column
        column = column.cast(kind.value_type)
    typed = pa.types.is_primitive(column.type) and not pa.types.is_time(column.type)
    return column if typed else to_text(column.cast(pa.string()))


def _is_numeric(kind: Any) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


@cache
def _is_flat(kind: Any) -> bool:
    binary = "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType)
    return not (pa.types.is_nested(kind) or binary)
