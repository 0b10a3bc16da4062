"""Parquet files, and other tables whose columns come with types."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenlens.core.errors import InputError
from eigenlens.core.wording import listed
from eigenlens.io.layout.cells import to_numbers, to_text
from eigenlens.io.layout.roles import decide_roles
from eigenlens.io.layout.rows import Layout, OddCell, Piece, Pieces
from eigenlens.io.options import Options

_BATCH_CELLS, _HEAD_CELLS, _LEAST_ROWS, _HEAD_ROWS = 2**19, 30_000, 1024, 12


def open_parquet(stream: IO[bytes], options: Options) -> tuple[Layout, Pieces]:
    """Decide the layout from the first rows. The rest are read as the pieces are taken."""
    from pyarrow import parquet

    file = parquet.ParquetFile(stream)
    rows = max(_LEAST_ROWS, _BATCH_CELLS // max(file.metadata.num_columns, 1))
    return open_batches(file.iter_batches(rows), options)


def open_batches(batches: Iterator[Any], options: Options) -> tuple[Layout, Pieces]:
    """The same for Arrow record batches of one schema. Lines are row numbers."""
    first = next(batches, None)
    if first is None or not first.num_rows or not first.num_columns:
        raise InputError("there are no rows; check that the export finished")
    flat = [place for place, field in enumerate(first.schema) if _is_flat(field.type)]
    nested = [field.name for field in first.schema if not _is_flat(field.type)]
    if not flat:
        raise InputError(f"{listed(nested)} hold lists or bytes; give each value its own column")
    head = first.select(flat)[: max(_HEAD_ROWS, _HEAD_CELLS // len(flat))]
    names = ["" if name == "__index_level_0__" else name for name in head.schema.names]
    index = (first.schema.pandas_metadata or {}).get("index_columns", ())
    if len(index) == 1 and index[0] in head.schema.names and not (options.id or options.no_id):
        place = head.schema.names.index(index[0])
        options = replace(options, id=names[place] or str(place + 1))
    levels = [field.name for field in head.schema if pa.types.is_dictionary(field.type)]
    levels = [name for name in levels if name not in options.numeric]
    columns = [column.cast(pa.string()).fill_null("").to_pylist() for column in head.columns]
    rows = [[cell.strip() for cell in row] for row in zip(*columns, strict=True)]
    roles = decide_roles(names, rows, len(names), replace(options, label=(*options.label, *levels)))
    notes = [f"Left out, because they hold lists or bytes: {listed(nested)}."] * bool(nested)
    layout = Layout(roles, options, notes=(*notes, *roles.notes))

    def pieces() -> Pieces:
        line = 1
        for batch in chain([first], batches):
            yield read_batch(batch, line, layout)
            line += batch.num_rows

    return layout, pieces()


def read_batch(batch: Any, line: int, layout: Layout) -> Piece:
    """The rows in a record batch, the first of which has the number ``line``."""
    return read_columns(batch.schema, batch.column, batch.num_rows, line, layout)


def read_columns(
    schema: Any, column_at: Callable[[int], Any], count: int, line: int, layout: Layout
) -> Piece:
    """The same for columns of ``count`` rows that are fetched, and let go, one at a time."""
    roles, types = layout.roles, schema.types
    flat = [place for place, kind in enumerate(types) if _is_flat(kind)]
    measured = [flat[place] for place in roles.measurements]
    single = all(types[place] in (pa.float32(), pa.float16()) for place in measured)
    numbers = np.empty((count, len(measured)), "f4" if single else "f8", order="F")
    odd = []
    for place, column in enumerate(map(column_at, measured)):
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            numbers[:, place] = column.to_numpy(zero_copy_only=False)
        elif pa.types.is_boolean(column.type):
            numbers[:, place] = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
        else:
            cells = pc.utf8_trim_whitespace(column.cast(pa.string()))
            numbers[:, place], rows = to_numbers(cells, roles.notation)
            found = [OddCell(row, place, cells[row].as_py()) for row in rows.tolist()]
            if layout.options.odd_cells == "number":
                numbers[rows, place] = [roles.notation.number_in(cell.text) for cell in found]
            odd += found
    texts = [_label(column_at(flat[place])) for place in roles.texts]
    return Piece(numbers, texts, np.arange(line, line + count), sorted(odd))


def _label(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    typed = pa.types.is_primitive(column.type) and not pa.types.is_time(column.type)
    return column if typed else to_text(column.cast(pa.string()))


@cache
def _is_flat(kind: Any) -> bool:
    binary = "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType)
    return not (pa.types.is_nested(kind) or binary)
