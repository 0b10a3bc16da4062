"""Tables whose columns come with types, as Arrow arrays: Parquet, frames, NumPy's records."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.threads import read_ahead
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed, shell_word
from eigenlens.frames.cells import to_numbers, to_text
from eigenlens.frames.lookup import unknown
from eigenlens.frames.options import Options
from eigenlens.frames.roles import Columns, Roles, decide_roles, given_notation
from eigenlens.frames.scales import to_scores
from eigenlens.frames.vocabulary import UNNAMED
from eigenlens.io.tables.layout.assemble import TOO_LARGE, RawTable, assemble
from eigenlens.io.tables.layout.ranges import RangeIds
from eigenlens.io.tables.layout.rows import NO_ROWS, BadCell, Layout, ParsedBlock, head_rows

#: Gives the columns at these places of a schema.
Fetch = Callable[[Sequence[int]], Iterable[Any]]

# Columns are fetched so many cells at a time: they are copied while they are still in the cache.
_STRIP_CELLS = 2**18


def _type_ids(*kinds: Any) -> frozenset[int]:
    """Arrow compares and hashes a type by its text, which is slow for thousands of columns."""
    return frozenset((pa.type_for_alias(x) if isinstance(x, str) else x).id for x in kinds)


_HALF, _SINGLES = _type_ids("float16"), _type_ids("float16", "float32")
_INTEGERS = _type_ids(*(f"{sign}{size}" for sign in "iu" for size in (1, 2, 4, 8)))
_NUMBERS = _SINGLES | _INTEGERS | _type_ids("float64")
_LISTS = _type_ids(pa.list_(pa.null()), pa.large_list(pa.null()), pa.list_(pa.null(), 1))


def read_typed(table: Any, options: Options) -> RawTable:
    """A whole Arrow table."""
    layout = typed_layout(table.column, options, [(table.schema, len(table))])
    return assemble(read_arrow(table, layout), layout)


def typed_layout(
    first: Callable[[int], Any],
    options: Options,
    parts: Sequence[tuple[Any, int]],
    schema: Any = None,
) -> Layout:
    """The layout of a table whose ``parts`` have these schemas and lengths.

    ``first`` gives the first rows of a column, and is asked only for those whose cells matter.
    """
    schema = parts[0][0] if schema is None else schema
    if not any(rows for _, rows in parts) or not len(schema):
        raise InputError(NO_ROWS)
    every, types, flat, count = (
        schema.names,
        schema.types,
        flat_columns(schema),
        head_rows(len(schema)),
    )
    vector, entries = _vector(schema, lambda at: first(at)[:count], options)
    nested = [name for p, name in enumerate(every) if name != vector and not _is_flat(types[p])]
    if not flat and vector is None:
        raise InputError(f"{listed(nested)} hold lists or bytes; give each value its own column")
    names, types = [every[place] for place in flat], [types[place] for place in flat]
    stated = schema.pandas_metadata or {}
    index = [names.index(name) for name in stated.get("index_columns", ()) if name in names]
    ranges = RangeIds.of(parts)
    given, free = options, not (options.id or options.no_id)
    if ranges and ranges.name and (free or options.id == ranges.name):
        options = replace(options, id=None, no_id=True)
    elif len(index) == 1 and free:
        unnamed = names[index[0]] in UNNAMED
        options = replace(options, id=str(index[0] + 1) if unnamed else names[index[0]])
    # Parquet keeps categories only if they are text. pandas records the others in its metadata.
    levels = {
        x["field_name"] for x in stated.get("columns", ()) if x["pandas_type"] == "categorical"
    }
    numeric = [_is_numeric(kind) for kind in types]
    typed = {p for p, kind in enumerate(types) if not (numeric[p] or pa.types.is_null(kind))}
    described = {*index, *typed, *(place for place, name in enumerate(names) if name in levels)}
    if vector is not None:
        options = Options(id=options.id, no_id=options.no_id, duplicates=options.duplicates)
    roles = Roles((), None, (), (), given_notation(options), True)
    if flat:
        columns = Columns.of_types(
            names, numeric, lambda at: spelt(first(flat[at])[:count]), options, described
        )
        roles = decide_roles(columns, options, typed)
    roles = roles if vector is None else _beside_vector(roles, entries)
    guess = roles.id_is_guess or (free and roles.id in index)  # An index may repeat.
    roles = replace(roles, id_is_guess=guess, verbatim=frozenset({*index, *typed}))
    notes = [f"Left out, because they hold lists or bytes: {listed(nested)}."] if nested else []
    return Layout(roles, given, notes=(*notes, *roles.notes), vector=vector, ranges=ranges)


def _vector(
    schema: Any, first: Callable[[int], Any], options: Options
) -> tuple[str | None, list[str]]:
    """The column of lists that holds the measurements, if one does, and a name for each entry."""
    names, found = schema.names, {}
    asked = {options.key, *options.numeric, *options.columns}
    asked |= {name.removesuffix("[1]") for name in options.features[:1]}
    for place, kind in enumerate(schema.types):
        kind = getattr(kind, "storage_type", kind)
        if kind.id in _LISTS and _is_numeric(kind.value_type):
            lengths = pc.unique(pc.list_value_length(first(place).cast(kind))).drop_null()
            # Lists of whole numbers are mostly tokens or tags.
            reals = pa.types.is_floating(kind.value_type) or pa.types.is_fixed_size_list(kind)
            if len(lengths) == 1 and lengths[0].as_py() > 1 and (reals or names[place] in asked):
                found[names[place]] = lengths[0].as_py()
            elif names[place] in asked and len(lengths):
                found[names[place]] = lengths[0].as_py()  # Reading it names the row that differs.
    if options.key is not None and options.key not in found:
        raise unknown("--key", options.key, found, "vector column")
    chosen = [name for name in found if name in asked]
    if not chosen and not (options.columns or set(options.features) & set(names)):
        chosen = list(found)
    if len(chosen) > 1:
        ways = " or ".join(f"--key {shell_word(name)}" for name in chosen)
        raise InputError(f"there are several columns of vectors; choose one with {ways}")
    if not chosen:
        return None, []
    return chosen[0], [f"{chosen[0]}[{number}]" for number in range(1, found[chosen[0]] + 1)]


def _beside_vector(roles: Roles, entries: list[str]) -> Roles:
    """Beside a vector, each other column is a label or the ID."""
    width = len(roles.names)
    return replace(
        roles,
        names=(*roles.names, *entries),
        measurements=tuple(range(width, width + len(entries))),
        labels=tuple(sorted(roles.labels + roles.measurements)),
        notes=(),
    )


def spelt(cells: Any) -> list[str]:
    """An Arrow column as a text file would hold it."""
    texts = pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("").to_pylist()
    # Whole numbers are often floats only because some are missing. Other floats say so: 1.0.
    if pa.types.is_floating(cells.type) and not cells.null_count:
        return [f"{text}.0" if text.lstrip("-").isdecimal() else text for text in texts]
    return list(texts)


def read_arrow(table: Any, layout: Layout) -> ParsedBlock:
    """The rows of an Arrow table."""
    return read_columns(table.schema, partial(map, table.column), 1, len(table), layout)


def read_columns(
    schema: Any, fetch: Fetch, line: int, count: int, layout: Layout, usual: int = 0
) -> ParsedBlock:
    """``count`` rows from number ``line`` on. Threads fetch their columns, a few at a time.

    Calls that give the same ``usual`` count of rows fetch the same columns together.
    """
    roles, types = layout.roles, schema.types
    flat = flat_columns(schema)
    if layout.vector is None:
        measured = [flat[place] for place in roles.measurements]
    else:
        measured = [schema.names.index(layout.vector)]
    dtype, width = number_type(types[place] for place in measured), len(roles.measurements)
    require_memory(count * width * dtype.itemsize, f"a table of {count:,} rows", TOO_LARGE)
    lines = np.arange(line, line + count)
    texts = [as_label(cells) for cells in fetch([flat[place] for place in roles.texts])]
    if layout.vector is not None:
        (vectors,) = fetch(measured)
        return ParsedBlock(_stacked(vectors, width, dtype, line), texts, lines)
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
    return ParsedBlock(numbers, texts, lines, sorted(bad_cells))


def _stacked(vectors: Any, width: int, dtype: np.dtype[Any], line: int) -> Array:
    """A column of lists as a matrix. A missing list gives a row of missing cells."""
    vectors = vectors.cast(getattr(vectors.type, "storage_type", vectors.type))
    lengths = pc.list_value_length(vectors).fill_null(width).to_numpy()
    if len(odd := np.flatnonzero(lengths != width)):
        raise InputError(
            f"the vector in row {line + odd[0]:,} has {lengths[odd[0]]:,} entries and others have "
            f"{width:,}; give them all one length"
        )
    numbers, start = np.empty((len(vectors), width), dtype), 0
    for chunk in vectors.chunks:
        rows, start = numbers[start : start + len(chunk)], start + len(chunk)
        entries = chunk.flatten().to_numpy(zero_copy_only=False).reshape(-1, width)
        if chunk.null_count:
            rows[:] = np.nan
        rows[np.asarray(chunk.is_valid()) if chunk.null_count else slice(None)] = entries
    return numbers


def strips(width: int, rows: int) -> list[range]:
    """The places of ``width`` columns of so many rows, in runs that are fetched together."""
    step = max(1, _STRIP_CELLS // max(rows, 1))
    return [range(start, min(start + step, width)) for start in range(0, width, step)]


def number_type(types: Iterable[Any]) -> np.dtype[Any]:
    """The type of a matrix that holds columns of these Arrow types."""
    ids = {getattr(kind, "value_type", kind).id for kind in types}
    return np.dtype("f2" if ids == _HALF else "f4" if ids <= _SINGLES else "f8")


def fill_column(numbers: Array, place: int, column: Any, layout: Layout) -> list[BadCell]:
    """Put a column into the matrix, and give its bad cells."""
    if len(column) != len(numbers):
        raise ValueError(f"a column has {len(column):,} rows and not {len(numbers):,}")
    levels, kind = layout.roles.scales.get(place), column.type
    if kind.id not in _NUMBERS and (pa.types.is_boolean(kind) or pa.types.is_decimal(kind)):
        column = column.cast(kind := pa.float64())
    if kind.id in _NUMBERS and not levels:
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


def flat_columns(schema: Any) -> list[int]:
    """The places of the columns that hold one value in each cell."""
    return [place for place, kind in enumerate(schema.types) if _is_flat(kind)]


def _is_numeric(kind: Any) -> bool:
    return kind.id in _NUMBERS or bool(pa.types.is_decimal(kind))


def _is_flat(kind: Any) -> bool:
    return _is_numeric(kind) or not (
        pa.types.is_nested(kind) or "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType)
    )
