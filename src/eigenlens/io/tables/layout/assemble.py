"""From the rows of a file to a table with IDs and labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed
from eigenlens.frames.cells import Kind, Notation, from_arrow, to_label, without_codes
from eigenlens.frames.lookup import deduplicate_names
from eigenlens.frames.table import Table, matrix_frame, numbered_rows
from eigenlens.io.tables.layout.bad_cells import CellError, cell_errors
from eigenlens.io.tables.layout.records import lines_named
from eigenlens.io.tables.layout.rows import BadCell, Layout, ParsedBlock
from eigenlens.io.tables.layout.summaries import without_summaries

# Room for more rows than a file seemed to have.
_SPARE = 1.3
TOO_LARGE = "read it block by block with scan_table"


@dataclass(frozen=True, eq=False)
class RawTable:
    """A table whose bad cells are not yet accounted for: the flags may still leave them out.

    ``coded`` says that it was written as a table, where a number may stand for a missing one.
    """

    table: Table
    errors: Sequence[CellError] = ()
    coded: bool = False


def assemble(parsed: ParsedBlock, layout: Layout) -> RawTable:
    """The whole file as one table. Its last rows can correct what its first rows suggested."""
    parsed = without_summaries(parsed, layout)
    if not len(parsed.lines):
        raise InputError("there is a header but no rows of data; check that the export finished")
    table = _with_late_labels(block_table(parsed, layout), late_labels(parsed, layout))
    table, keep = _with_unique_ids(table.noting(*layout.notes), parsed, layout)
    errors = cell_errors(parsed, layout, table.values.index)
    return RawTable(table.with_rows(keep), errors, coded=layout.vector is None)


def join_blocks(parsed_blocks: Iterator[ParsedBlock], expected: int = 0) -> ParsedBlock:
    """Consecutive blocks as one. Each is copied as it comes, so the next can reuse its memory."""
    first = next(parsed_blocks)
    whole = ParsedBlock(first.numbers[:0], [], first.lines)
    texts, lines, rows = [], [], 0
    for parsed in chain([first], parsed_blocks):
        end = rows + len(parsed.lines)
        if end > len(whole.numbers):
            needed = max(expected, end)
            size = needed * parsed.numbers[:1].nbytes
            require_memory(size, f"a table of {needed:,} rows", TOO_LARGE)
            # Spare rows are never touched, and so take no memory.
            shape = (int(needed * (_SPARE if end <= expected else 2)), parsed.numbers.shape[1])
            larger = np.empty(shape, parsed.numbers.dtype)
            larger[:rows] = whole.numbers[:rows]
            whole.numbers = larger
        whole.numbers[rows:end] = parsed.numbers
        whole.bad_cells += [cell._replace(row=cell.row + rows) for cell in parsed.bad_cells]
        for what, where in parsed.remarks.items():
            whole.remarks.setdefault(what, []).extend(where)
        texts.append(parsed.texts)
        lines.append(parsed.lines)
        rows = end
    columns = [pa.concat_arrays(parts) for parts in zip(*texts, strict=True)]
    return replace(whole, numbers=whole.numbers[:rows], texts=columns, lines=np.concatenate(lines))


def block_table(parsed: ParsedBlock, layout: Layout, first_row: int = 1) -> Table:
    """A block as a table with exactly the layout's columns. Rows without IDs are numbered."""
    roles = layout.roles
    texts = dict(zip(roles.texts, parsed.texts, strict=True))
    index = numbered_rows(len(parsed.lines), first_row)
    ranged = None if layout.ranges is None else layout.ranges.of_rows(parsed.lines)
    if ranged is not None and roles.id is None and not layout.options.no_id:
        index, ranged = ranged, None
    if roles.id is not None:
        ids = texts.pop(roles.id)
        index = _as_index(ids, roles.names[roles.id], typed=roles.id in roles.verbatim)
    if layout.options.odd_cells == "infinite" and parsed.bad_cells:
        parsed.numbers = parsed.numbers.copy()
        parsed.numbers[tuple(zip(*((x.row, x.column) for x in parsed.bad_cells), strict=True))] = (
            np.inf
        )
    names = pd.Index([roles.names[place] for place in roles.measurements])
    labels = {roles.names[place]: _label(cells, place, layout) for place, cells in texts.items()}
    if layout.ranges and layout.ranges.name and ranged is not None:
        labels[layout.ranges.name] = ranged.array
    facts = {k: _label(pa.array(x, pa.string()), -1, layout) for k, x in layout.facts.items()}
    return Table(
        matrix_frame(without_codes(parsed.numbers, layout.options.missing), index, names),
        pd.DataFrame(labels, index, copy=False),
        tuple(f"{what}: {lines_named(where)}." for what, where in parsed.remarks.items()),
        annotations=pd.DataFrame(facts or np.empty((len(names), 0)), names),
        has_header=roles.has_header,
        header=roles.names,
        vector=layout.vector,
    )


def _label(cells: Any, place: int, layout: Layout) -> Any:
    roles = layout.roles
    # A sheet's numbers are spelt with a point, whatever its text uses.
    notation = Notation(missing=roles.notation.missing) if layout.typed else roles.notation
    return to_label(cells, None if place in roles.verbatim else notation)


def _as_index(ids: Any, name: str, typed: bool) -> pd.Index:
    """An Arrow array as IDs, which are text unless their file gave them a type."""
    if not typed or ids.null_count or not pa.types.is_primitive(ids.type):
        ids = ids.cast(pa.string()).fill_null("")
    return pd.Index(from_arrow(ids, repeats=False), name=name)


def late_labels(parsed: ParsedBlock, layout: Layout) -> dict[int, list[BadCell]]:
    """The measurements that were empty in the first rows, and hold only this text further down."""
    bad_cells: dict[int, list[BadCell]] = {}
    for cell in parsed.bad_cells:
        bad_cells.setdefault(cell.column, []).append(cell)
    return {
        column: cells
        for column, cells in sorted(bad_cells.items())
        if layout.roles.measurements[column] in layout.roles.blank
        and np.isnan(np.delete(parsed.numbers[:, column], [cell.row for cell in cells])).all()
        and (Notation().kinds([cell.text for cell in cells]) == Kind.TEXT).all()
    }


def _with_late_labels(table: Table, late: dict[int, list[BadCell]]) -> Table:
    if not late:
        return table
    labels = table.labels.copy()
    for column, cells in late.items():
        texts = np.full(len(labels), None, object)
        texts[[cell.row for cell in cells]] = [cell.text for cell in cells]
        labels[table.values.columns[column]] = texts
    kept = ~np.isin(np.arange(table.values.shape[1]), list(late))
    return replace(table, labels=labels).with_columns(kept)


def is_grouping(layout: Layout, distinct: int, rows: int) -> bool:
    """Whether a column that was taken for the ID, and repeats, is a label after all."""
    options = layout.options
    free = options.id is None and options.duplicates == "error" and not options.samples_in_columns
    return free and (layout.roles.id_is_guess or 2 * distinct <= rows)


def grouping_note(name: str) -> str:
    """What is said of such a column."""
    return (
        f'"{name}" repeats, so it is a label and not the ID; --duplicates rename keeps it the ID.'
    )


def named_rows(ids: pd.Index, rows: Any) -> tuple[pd.Index, list[str]]:
    """IDs with the row's number in place of each blank, and a note if there was one."""
    if not (blank := np.asarray(ids == "")).any():
        return ids, []
    ids = pd.Index(np.where(blank, "row " + pd.Index(rows).astype(str), ids), name=ids.name)
    return ids, [f"Without an ID, so called {listed(ids[blank])}."]


def _with_unique_ids(table: Table, parsed: ParsedBlock, layout: Layout) -> tuple[Table, Array]:
    """The table with an ID of its own for each row, and a mask of the rows to keep."""
    options, roles, ids = layout.options, layout.roles, table.values.index
    everything = np.ones(len(ids), bool)
    if roles.id is None or (ids.is_unique and "" not in ids):
        return table, everything
    numbers = numbered_rows(len(ids))
    ids, notes = named_rows(ids.astype(str), numbers)
    if not ids.is_unique and is_grouping(layout, ids.nunique(), len(ids)):
        labels = table.labels.copy()
        labels.insert(0, ids.name, _label(parsed.texts[0], roles.id, layout))
        table = replace(table, labels=labels).with_ids(numbers)
        return table.noting(grouping_note(ids.name)), everything
    features = options.samples_in_columns
    rule = "rename" if features and options.duplicates == "error" else options.duplicates
    ids, keep, more = deduplicate_names(ids, rule, "feature name" if features else "ID")
    return table.with_ids(ids).noting(*notes, *more), keep
