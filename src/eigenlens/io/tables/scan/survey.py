"""What a read learns from the whole table, learnt by a scan in a pass of its own.

A pass over the cells is made only for columns that start empty. IDs are read without the rest.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenlens.core.threads import read_ahead
from eigenlens.core.typing import Array
from eigenlens.frames.lookup import deduplicate_names
from eigenlens.frames.table import is_sparse
from eigenlens.io.tables.layout.assemble import grouping_note, is_grouping, late_labels, named_rows
from eigenlens.io.tables.layout.rows import ParsedBlock
from eigenlens.io.tables.scan.reader import Reader, TabularReader


def settle_blank_columns(reader: Reader) -> list[str]:
    """Make labels of the columns that hold only text further down, and name the empty ones."""
    if reader.options.features:
        return []

    def blank(parsed: ParsedBlock) -> set[str]:
        values = reader.table(replace(parsed, bad_cells=[]), 1)[0].values
        return set() if is_sparse(values) else set(values.columns[values.isna().all()])

    empty = blank(reader.head())
    texts: set[int] = set()
    for parsed in read_ahead(reader.read, reader.chunks) if empty else ():
        if not (empty := empty & blank(parsed)):
            return []
        if isinstance(reader, TabularReader):
            texts |= late_labels(parsed, reader.layout).keys()
    if isinstance(reader, TabularReader) and (
        late := [n for n in texts if reader.names[n] in empty]
    ):
        roles = reader.layout.roles
        empty -= {reader.names[column] for column in late}
        reader.adopt(roles.with_labels([roles.measurements[column] for column in sorted(late)]))
    return [name for name in reader.names if name in empty]


def settle_ids(reader: TabularReader) -> None:
    """Refuse, number or leave out repeated IDs, or make a label of them. Each row takes 8 bytes."""
    roles = reader.layout.roles
    hashes = np.concatenate([_hashes(ids) for _, ids in reader.id_blocks()])
    hashes.sort()
    blank = _hashes(pa.array([""]))
    repeats = hashes[1:][hashes[1:] == hashes[:-1]]
    repeats = repeats[repeats != blank]
    if roles.id is None or not (len(repeats) or blank in hashes):
        return
    name = roles.names[roles.id]
    if len(repeats) and is_grouping(reader.layout, len(hashes) - len(repeats), len(hashes)):
        reader.adopt(replace(roles, id=None, labels=(roles.id, *roles.labels)))
        reader.notes += (grouping_note(name),)
        return
    parts, row = [], 1
    for lines, ids in reader.id_blocks():
        odd = np.flatnonzero(np.isin(_hashes(ids), np.append(repeats, blank)))
        parts.append(
            (lines[odd], row + odd, np.array(ids.take(odd).cast(pa.string()).fill_null("")))
        )
        row += len(lines)
    lines, rows, odd_ids = map(np.concatenate, zip(*parts, strict=True))
    named, notes = named_rows(pd.Index(odd_ids), rows)
    named, keep, more = deduplicate_names(named, reader.options.duplicates, "ID")
    reader.renamed, reader.dropped = pd.Series(named, lines), lines[~keep]
    reader.notes += (*notes, *more)


def _hashes(ids: pa.Array) -> Array:
    text = ids.cast(pa.string()).fill_null("") if ids.null_count else ids
    return np.asarray(pd.util.hash_array(text.to_numpy(zero_copy_only=False), categorize=False))
