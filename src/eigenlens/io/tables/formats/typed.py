"""Tables whose columns come with types, as Arrow arrays: Parquet, frames, NumPy's records."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.threads import read_ahead
from eigenlens.core.wording import listed
from eigenlens.frames.cells import to_text
from eigenlens.frames.options import Options
from eigenlens.frames.roles import Columns, Roles, decide_roles
from eigenlens.frames.table import numbered_rows
from eigenlens.frames.vocabulary import UNNAMED
from eigenlens.io.tables.formats.vectors import choose_vector, stack_vectors
from eigenlens.io.tables.layout import blocks
from eigenlens.io.tables.layout.blocks import BadCell, Contents, Layout, ParsedBlock

#: Gives the columns at these places.
Fetch = Callable[[Sequence[int]], Iterable[Any]]

# Columns are fetched so many cells at a time: they are copied while they are still in the cache.
_STRIP_CELLS = 2**18
# Arrow compares and hashes a type by its text, which is slow for thousands of columns.
_HALF, _SINGLE = pa.float16().id, pa.float32().id
_NUMBERS = {pa.from_numpy_dtype(x).id for x in np.typecodes["AllInteger"] + "efd"}
_LISTS = {x.id for x in (pa.list_(pa.null()), pa.large_list(pa.null()), pa.list_(pa.null(), 1))}


def read_typed(table: Any, options: Options) -> Contents:
    """A whole Arrow table."""
    fetch = partial(map, table.column)
    layout = typed_layout(table.schema, fetch, options, [(table.schema, len(table))])
    return layout, read_columns(fetch, 1, len(table), layout)


def head_rows(width: int) -> int:
    """How many rows of this width are enough to decide a layout."""
    return max(blocks.HEAD_ROWS, blocks.HEAD_CELLS // max(width, 1))


def typed_layout(
    schema: Any, head: Fetch, options: Options, parts: Sequence[tuple[Any, int]]
) -> Layout:
    """The layout of a table whose ``parts`` have these schemas and lengths.

    ``head`` gives the first rows of columns. It is asked once, for those whose cells matter.
    """
    names, types, total = schema.names, schema.types, sum(rows for _, rows in parts)
    if not total or not names:
        raise InputError(blocks.NO_ROWS)

    @cache
    def first(place: int) -> Any:
        return next(iter(head([place])))[: head_rows(len(names))]

    nested = [x for x, kind in enumerate(types) if not (_is_numeric(kind) or _is_flat(kind))]
    lists = {names[place]: first(place) for place in nested if _holds_vectors(types[place])}
    vector, entries = choose_vector(lists, names, options)
    left_out = [names[place] for place in nested if names[place] != vector]
    if len(left_out) == len(names):
        raise InputError(f"{listed(left_out)} hold lists or bytes; give each value its own column")
    flags, ids = options, _stored_range(parts)
    if vector is not None:
        flags = Options(id=options.id, no_id=options.no_id, duplicates=options.duplicates)
    if ids is not None and ids.name and options.id in (None, ids.name):
        flags = replace(flags, id=None, no_id=True)
    roles = _roles(schema, first, nested, flags)
    measured = {names[place] for place in roles.measurements} if vector is None else {vector}
    if vector is not None:  # Beside a vector, each other column is a label or the ID.
        roles = replace(roles, labels=tuple(sorted({*roles.labels, *roles.measurements})), notes=())
        places = range(len(names), len(names) + len(entries))
        roles = replace(roles, names=(*roles.names, *entries), measurements=places)
    rows = None
    if ids is not None and roles.id is None and not options.no_id:
        rows = pd.DataFrame(index=ids.rename(ids.name or "id"))
    elif ids is not None and ids.name:
        rows = pd.DataFrame({ids.name: ids.array}, numbered_rows(total))
    stored = (field.type for each, _ in parts for field in each if field.name in measured)
    kinds = {getattr(kind, "value_type", kind).id for kind in stored}
    dtype = np.dtype("f2" if kinds == {_HALF} else "f4" if kinds <= {_HALF, _SINGLE} else "f8")
    notes = [f"Left out, because they hold lists or bytes: {listed(left_out)}."] if left_out else []
    layout = Layout(roles, options, (*notes, *roles.notes), rows, dtype=dtype)
    return replace(layout, is_matrix=vector is not None, vector=vector)


def _roles(schema: Any, first: Callable[[int], Any], nested: list[int], flags: Options) -> Roles:
    """Only numbers are measured. A ``nested`` column is called ``name[]``, and gets no role."""
    names, types, stated = schema.names, schema.types, schema.pandas_metadata or {}
    numeric = [*map(_is_numeric, types)]
    typed = {x for x, kind in enumerate(types) if not (numeric[x] or pa.types.is_null(kind))}
    index = [names.index(name) for name in stated.get("index_columns", ()) if name in names]
    if indexed := len(index) == 1 and not (flags.id or flags.no_id):
        name = names[index[0]]
        flags = replace(flags, id=str(index[0] + 1) if name in UNNAMED else name)
    # Parquet keeps categories only if they are text. pandas records the others in its metadata.
    kinds = {x["field_name"]: x["pandas_type"] for x in stated.get("columns", ())}
    levels = {place for place, name in enumerate(names) if kinds.get(name) == "categorical"}

    def cells(place: int) -> list[str]:
        return [""] * len(first(0)) if place in nested else spelt(first(place))

    names = [f"{name}[]" if place in nested else name for place, name in enumerate(names)]
    columns = Columns.of_types(names, numeric, cells, flags)
    roles = decide_roles(columns, flags, {*index, *typed, *levels})
    return replace(
        roles,
        measurements=tuple(place for place in roles.measurements if place not in nested),
        labels=tuple(place for place in roles.labels if place not in nested),
        id_is_guess=roles.id_is_guess or indexed,  # An index may repeat.
        verbatim=frozenset({*index, *typed}),
    )


def _stored_range(parts: Sequence[tuple[Any, int]]) -> pd.Index | None:
    """An index that pandas stores as a range in the metadata, unless it is mere numbering."""
    spans = []
    for schema, rows in parts:
        index, *more = (schema.pandas_metadata or {}).get("index_columns") or [None]
        if more or not isinstance(index, dict):
            return None
        span = pd.RangeIndex(index["start"], index["stop"], index["step"], name=index["name"])
        own = span.name is None and (len(parts) > 1 or span.equals(pd.RangeIndex(rows)))
        if own or len(span) != rows:
            return None
        spans.append(span)
    return spans[0].append(spans[1:])


def spelt(cells: Any) -> list[str]:
    """An Arrow column as a text file would hold it."""
    texts = pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("").to_pylist()
    # Whole numbers are often floats only because some are missing. Other floats say so: 1.0.
    if pa.types.is_floating(cells.type) and not cells.null_count:
        return [f"{text}.0" if text.lstrip("-").isdecimal() else text for text in texts]
    return list(texts)


def read_columns(
    fetch: Fetch, line: int, count: int, layout: Layout, usual: int = 0
) -> ParsedBlock:
    """``count`` rows from number ``line`` on. Threads fetch their columns, a few at a time.

    Calls that give the same ``usual`` count of rows fetch the same columns together.
    """
    roles, width = layout.roles, len(layout.roles.measurements)
    size = count * width * np.dtype(layout.dtype).itemsize
    require_memory(size, f"a table of {count:,} rows", blocks.TOO_LARGE)
    lines, texts = np.arange(line, line + count), [*map(as_label, fetch(roles.texts))]
    numbers = np.empty((count, width), layout.dtype, order="C" if layout.vector else "F")
    if layout.vector is not None:
        (vectors,) = fetch([roles.names.index(f"{layout.vector}[]")])
        stack_vectors(vectors, numbers, line)
        return ParsedBlock(numbers, texts, lines)

    def fill(start: int) -> list[BadCell]:
        places, bad_cells = roles.measurements[start : start + step], []
        for column, (place, cells) in enumerate(zip(places, fetch(places), strict=True), start):
            if len(cells) != count:
                raise ValueError(f"a column has {len(cells):,} rows and not {count:,}")
            if cells.type.id in _NUMBERS and place not in roles.scales:
                numbers[:, column] = cells.to_numpy()
                continue
            if pa.types.is_boolean(cells.type) and place not in roles.scales:
                cells = cells.cast(pa.int8())
            cells = pc.utf8_trim_whitespace(cells.cast(pa.string())).combine_chunks()
            parsed, bad = blocks.parse_cells(cells, lines, [place], roles, layout.options.odd_cells)
            numbers[:, column] = parsed[:, 0]
            bad_cells += bad
        return bad_cells

    step = max(1, _STRIP_CELLS // max(usual or count, 1))
    bad_cells = [cell for cells in read_ahead(fill, range(0, width, step)) for cell in cells]
    return ParsedBlock(numbers, texts, lines, sorted(bad_cells, key=lambda cell: cell.line))


def as_label(column: Any) -> Any:
    """A column of labels. Numbers, times and any order of categories keep their type."""
    column, kind = column.combine_chunks(), column.type
    if pa.types.is_dictionary(kind) and (kind.ordered or pa.types.is_primitive(kind.value_type)):
        return column
    typed = pa.types.is_primitive(kind) and not pa.types.is_time(kind)
    return column if typed else to_text(column.cast(pa.string()))


def _is_numeric(kind: Any) -> bool:
    return kind.id in _NUMBERS or bool(pa.types.is_decimal(kind))


def _is_flat(kind: Any) -> bool:
    special = pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType)
    return not special and "binary" not in str(kind)


def _holds_vectors(kind: Any) -> bool:
    kind = getattr(kind, "storage_type", kind)
    return kind.id in _LISTS and _is_numeric(kind.value_type)
