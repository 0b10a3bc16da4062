"""Parquet files, read a few columns at a time: Arrow holds megabytes for each that is open."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from pyarrow import parquet

from eigenlens.core.errors import InputError
from eigenlens.frames.options import Options
from eigenlens.io.tables.formats.typed import Fetch, read_columns, read_typed, strips, typed_layout
from eigenlens.io.tables.layout.assemble import RawTable, assemble
from eigenlens.io.tables.layout.rows import NO_ROWS, head_rows

#: Columns that are not wanted whole are read through buffers of this size.
BUFFER_BYTES = 2**16

# Opening a column costs as much as reading this many rows of it, so a shorter file is read once.
_SHORT_ROWS = 4096

# Lists are decoded this many entries at a time, which stay in the cache.
_LIST_CELLS = 2**17

# A column's name, and how many before it have the same: Arrow selects by name alone.
_Name = tuple[str, int]


def read_parquet(source: Path | IO[bytes], options: Options) -> RawTable:
    """The whole file. Each column goes straight to its place in the table. Lines are rows."""
    data = source if isinstance(source, Path) else pa.py_buffer(source.read())
    with open_parquet(data) as file:
        if 0 < file.metadata.num_rows <= _SHORT_ROWS:
            return read_typed(file.read(), options)
        schema, total = file.schema_arrow, file.metadata.num_rows
        with open_parquet(data, file.metadata, BUFFER_BYTES) as buffered:
            names, count = _names(schema), min(total, head_rows(row_width(file.metadata)))

            def head(place: int) -> Any:
                return next(_batches(buffered, None, [names[place]], count, total))[0]

            layout = typed_layout(head, options, [(schema, total)])
        fetch = columns_of(file, range(file.num_row_groups))
        parsed = read_columns(schema, fetch, 1, total, layout)
    return assemble(parsed, layout)


def open_parquet(source: Any, metadata: Any = None, buffer: int = 0) -> Any:
    """A file that reads nothing ahead, so that threads can take different columns of it."""
    return parquet.ParquetFile(
        source,
        metadata=metadata,
        pre_buffer=False,
        buffer_size=buffer,
        page_checksum_verification=True,
    )


def first_rows(file: Any) -> Any:
    """The first rows, as an Arrow table."""
    schema, total = file.schema_arrow, file.metadata.num_rows
    if not total or not len(schema):
        raise InputError(NO_ROWS)
    names, count = _names(schema), min(total, head_rows(row_width(file.metadata)))
    columns = [
        column
        for strip in strips(len(names), total)
        for column in next(_batches(file, None, [names[at] for at in strip], count, total))
    ]
    return pa.table(columns, schema=schema)


def row_width(metadata: Any) -> int:
    """The values in a row, with each entry of a list."""
    group = metadata.row_group(0) if metadata.num_row_groups else None
    if not (group and group.num_rows):
        return int(metadata.num_columns)
    column = metadata.schema.column
    lists = (place for place in range(group.num_columns) if column(place).max_repetition_level)
    return int(group.num_columns + sum(group.column(p).num_values // group.num_rows for p in lists))


def columns_of(file: Any, groups: Sequence[int]) -> Fetch:
    """What fetches columns of these row groups."""
    names = _names(schema := file.schema_arrow)

    def fetch(places: Sequence[int]) -> list[Any]:
        wanted = [names[place] for place in places]
        if any(pa.types.is_nested(schema.types[place]) for place in places):
            # Arrow holds two levels for each entry of a list, so small batches take half the time.
            rows = max(_LIST_CELLS // row_width(file.metadata), 1)
            batches = file.iter_batches(rows, groups, _distinct(wanted), use_threads=False)
            if pieces := list(batches):
                return _picked(pa.Table.from_batches(pieces), wanted)
        return _picked(file.read_row_groups(groups, _distinct(wanted), use_threads=False), wanted)

    return fetch


def batches_of(file: Any, group: int, rows: int) -> Fetch:
    """The same for so many rows at a time: asking for the same columns again gives the next."""
    names, total = _names(file.schema_arrow), file.metadata.row_group(group).num_rows

    @cache
    def batches(*places: int) -> Iterator[list[Any]]:
        return _batches(file, [group], [names[place] for place in places], rows, total)

    return lambda places: next(batches(*places)) if places else []


def _batches(
    file: Any, groups: Sequence[int] | None, wanted: Sequence[_Name], rows: int, total: int
) -> Iterator[list[Any]]:
    """These columns, so many rows at a time. Arrow's own batches may be shorter."""
    held: list[Any] = []
    for batch in file.iter_batches(rows, groups, _distinct(wanted), use_threads=False):
        table = pa.Table.from_batches([*held, batch])
        while total and len(table) >= (count := min(rows, total)):
            yield _picked(table[:count], wanted)
            table, total = table[count:], total - count
        held = table.to_batches() if len(table) else []
    raise ValueError("it has fewer rows than it claims")


def _names(schema: Any) -> list[_Name]:
    seen: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
    return [(name, next(seen[name])) for name in schema.names]


def _distinct(wanted: Sequence[_Name]) -> list[str]:
    return list(dict.fromkeys(name for name, _ in wanted))


def _picked(table: Any, wanted: Sequence[_Name]) -> list[Any]:
    if table.schema.names == [name for name, _ in wanted] and not any(n for _, n in wanted):
        return list(table.columns)
    find = table.schema.get_all_field_indices
    return [table.column(find(name)[repeat]) for name, repeat in wanted]
