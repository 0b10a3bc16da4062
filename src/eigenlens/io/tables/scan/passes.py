"""The flags applied to one block, and the passes that settle what one block cannot show."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from eigenlens.core.threads import read_ahead
from eigenlens.core.typing import Array
from eigenlens.frames.doubts import column_ends, refuse_missing_codes
from eigenlens.frames.selection import choose, refuse_unused
from eigenlens.frames.table import Table, is_sparse
from eigenlens.io.tables.formats.reader import Reader
from eigenlens.io.tables.layout.blocks import Layout, ParsedBlock, block_table
from eigenlens.io.tables.layout.checks import check_cells, late_labels


class Chosen(NamedTuple):
    """A block after the flags; which of its lines are left; the IDs to drop that it lacks."""

    table: Table
    lines: Array
    absent: tuple[str, ...]


def chosen_block(parsed: ParsedBlock, layout: Layout, first_row: int = 1) -> Chosen:
    """The rows and columns that the flags leave of a block, with its cells checked."""
    whole, options = block_table(parsed, layout, first_row), layout.options
    table, left = choose(whole, options, partial=True)
    refuse_unused(whole, replace(left, drop_row=()))
    ids = whole.values.index
    table = check_cells(replace(table, notes=whole.notes), parsed, ids, options)
    filters = options.where or options.drop_row
    lines = parsed.lines[ids.isin(table.values.index)] if filters else parsed.lines
    return Chosen(table, lines, left.drop_row)


def settle_blank_columns(reader: Reader, first: ParsedBlock) -> tuple[str, ...]:
    """The empty columns. Those with only text further down become labels in the reader's layout."""
    layout = reader.layout

    def blank(parsed: ParsedBlock) -> set[str]:
        values = chosen_block(replace(parsed, bad_cells=[]), layout).table.values
        if is_sparse(values):
            return set()
        return set(values.columns[np.isnan(values.to_numpy()).all(axis=0)])

    empty, late = blank(first), set[str]()
    for parsed in read_ahead(reader.read, reader.chunks) if empty else ():
        if not (empty := empty & blank(parsed)):
            return ()
        late.update(late_labels(parsed, layout))
    if (moved := layout.columns.isin(late & empty)).any():
        places = np.array(layout.roles.measurements)
        labels = (*layout.roles.labels, *places[moved].tolist())
        roles = replace(layout.roles, measurements=tuple(places[~moved].tolist()), labels=labels)
        annotations = None if layout.annotations is None else layout.annotations.loc[~moved]
        reader.layout = replace(layout, roles=roles, annotations=annotations)
    return tuple(layout.columns[layout.columns.isin(empty - late)])


def refuse_codes_in_file(reader: Reader, names: list[str]) -> None:
    """Stop at a value such as -999 that lies far from the rest of its column in the whole file."""
    layout = reader.layout
    ends, row = [np.empty(0, layout.dtype)] * len(names), 1
    for parsed in map(reader.read, reader.chunks):
        block = chosen_block(parsed, layout, row).table.values[names].to_numpy().T
        ends = [column_ends(np.append(*pair)) for pair in zip(ends, block, strict=True)]
        row += len(parsed.lines)
    refuse_missing_codes(pd.DataFrame(ends).to_numpy().T, names, layout.options)
