"""A column of equally long lists, such as embeddings, as the measurements of its table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import shell_word
from eigenlens.frames.cells import NUMBER_LIST
from eigenlens.frames.lookup import choose_key, unknown
from eigenlens.frames.options import Options
from eigenlens.io.tables.layout.blocks import HEAD_ROWS, Contents, Layout, ParsedBlock


def choose_vector(
    lists: dict[str, Any], names: list[str], options: Options
) -> tuple[str | None, list[str]]:
    """The column of lists that holds the measurements, if one does, and a name for each entry."""
    asked = {options.key, *options.numeric, *options.columns}
    asked |= {name.removesuffix("[1]") for name in options.features[:1]}
    widths = {}
    for name, cells in lists.items():
        cells = cells.cast(kind := getattr(cells.type, "storage_type", cells.type))
        lengths = pc.unique(pc.list_value_length(cells)).drop_null().to_pylist()
        # Lists of whole numbers are mostly tokens or tags.
        reals = pa.types.is_floating(kind.value_type) or pa.types.is_fixed_size_list(kind)
        if lengths and (name in asked or (reals and len(lengths) == 1 < lengths[0])):
            widths[name] = lengths[0]
    if options.key is not None and options.key not in widths:
        raise unknown("--key", options.key, widths, "vector column")
    others = options.columns or set(options.features) & set(names)
    if not (chosen := [name for name in widths if name in asked] or [*(() if others else widths)]):
        return None, []
    name = choose_key(None, chosen, "vector column")
    return name, [f"{name}[{number}]" for number in range(1, widths[name] + 1)]


def stack_vectors(vectors: Any, numbers: Array, line: int) -> None:
    """Copy a column of lists into a matrix. A missing list gives a row of missing cells."""
    vectors = vectors.cast(getattr(vectors.type, "storage_type", vectors.type))
    width = numbers.shape[1]
    lengths = pc.list_value_length(vectors).fill_null(width).to_numpy()
    if len(odd := np.flatnonzero(lengths != width)):
        raise InputError(
            f"the vector in row {line + odd[0]:,} has {lengths[odd[0]]:,} entries and others have "
            f"{width:,}; give them all one length"
        )
    for chunk in vectors.chunks:
        rows, numbers = numbers[: len(chunk)], numbers[len(chunk) :]
        if chunk.null_count:
            rows[:] = np.nan
        entries = chunk.flatten().to_numpy(zero_copy_only=False).reshape(-1, width)
        rows[np.asarray(chunk.is_valid()) if chunk.null_count else slice(None)] = entries


def with_printed_vector(layout: Layout, parsed: ParsedBlock) -> Contents:
    """Measure a label whose cells read ``[0.1, -0.2, …]``, if the flags choose nothing else."""
    roles, options = layout.roles, layout.options
    texts = dict(zip(roles.texts, parsed.texts, strict=True))
    printed = {
        roles.names[place]: cells
        for place, cells in texts.items()
        if pa.types.is_string(cells.type)
        and any(NUMBER_LIST.fullmatch(cell or "") for cell in cells[:HEAD_ROWS].to_pylist())
        and roles.names[place] not in (*options.label, *options.exclude, options.id)
    }
    if options.columns or set(options.features) & set(roles.names):
        printed = {name: printed[name] for name in options.columns if name in printed}
    if not printed or layout.is_matrix:
        return layout, parsed
    lists = {name: _parsed_lists(name, cells) for name, cells in printed.items()}
    flags = options if options.key in roles.names else replace(options, key=None)
    vector, entries = choose_vector(lists, list(roles.names), flags)
    if vector is None:
        return layout, parsed
    numbers = np.empty((len(parsed.lines), len(entries)))
    stack_vectors(pa.chunked_array([lists[vector]]), numbers, 1)
    for place, column in zip(roles.measurements, parsed.numbers.T, strict=True):
        texts[place] = pa.array(column if (column % 1).any() else column.astype(np.int64))
    id_ = None if roles.id is None or roles.names[roles.id] in printed else roles.id
    roles = replace(
        roles,
        names=(*roles.names, *entries),
        measurements=range(len(roles.names), len(roles.names) + len(entries)),
        labels=tuple(x for x in sorted(texts) if x != id_ and roles.names[x] not in printed),
        id=id_,
    )
    layout = replace(layout, roles=roles, annotations=None, is_matrix=True, vector=vector)
    return layout, replace(parsed, numbers=numbers, texts=[texts[x] for x in roles.texts])


def _parsed_lists(name: str, cells: Any) -> Any:
    cells = pc.if_else(pc.starts_with(cells, "["), pc.utf8_trim(cells, "[] \r\n"), None)
    words = pc.ascii_split_whitespace(pc.replace_substring(cells, ",", " "))
    try:
        return words.cast(pa.list_(pa.float64()))
    except pa.ArrowInvalid as error:
        raise InputError(
            f'the vectors in "{name}" hold more than numbers, such as the "..." with which NumPy '
            f"shortens them; save them as Parquet, or pass --exclude {shell_word(name)}"
        ) from error
