"""From the rows of a file to a table with IDs and labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed
from eigenlens.frames.cells import Kind, Notation, to_label, without_codes
from eigenlens.frames.lookup import deduplicate_names
from eigenlens.frames.table import Table, matrix_frame, numbered_rows
from eigenlens.io.tables.layout.bad_cells import CellError, cell_errors
from eigenlens.io.tables.layout.footer import without_footer
from eigenlens.io.tables.layout.rows import BadCell, Layout, ParsedBlock, lines_named

# Room for more rows than a file seemed to have.
_SPARE = 1.3
TOO_LARGE = "read it block by block with scan_table"


@dataclass(frozen=True, eq=False)
class RawTable:
    """A table whose bad cells are not yet accounted for: the flags may still leave them out."""

    table: Table
    errors: Sequence[CellError] = ()


def assemble(parsed: ParsedBlock, layout: Layout) -> RawTable:
    """The whole file as one table. Its last rows can correct what its first rows suggested."""
    parsed = without_footer(parsed, layout)
    if not len(parsed.lines):
        raise InputError("there is a header but no rows of data; check that the export finished")
    table = _with_late_labels(block_table(parsed, layout), parsed, layout)
    table, keep = _with_unique_ids(table.noting(*layout.notes), layout)
    errors = cell_errors(parsed, layout, table.values.index)
    return RawTable(table.with_rows(keep), errors)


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
    if roles.id is not None:
        ids = texts.pop(roles.id).cast(pa.string()).fill_null("")
        index = pd.Index(ids.to_pandas(deduplicate_objects=False), name=roles.names[roles.id])
    if layout.options.odd_cells == "infinite" and parsed.bad_cells:
        parsed.numbers = parsed.numbers.copy()
        parsed.numbers[tuple(zip(*((x.row, x.column) for x in parsed.bad_cells), strict=True))] = (
            np.inf
        )
    names = [roles.names[place] for place in roles.measurements]
    labels = {roles.names[p]: to_label(cells, roles.notation).array for p, cells in texts.items()}
    described = {
        next(filter(None, (row[p] for p in sorted(roles.texts))), f"label {number}"): to_label(
            pa.array([row[place] for place in roles.measurements], pa.string()), roles.notation
        ).array
        for number, row in enumerate(layout.subheadings, 1)
    }
    if described and not layout.options.samples_in_columns:
        described = {"unit": described.popitem()[1]}
    return Table(
        matrix_frame(without_codes(parsed.numbers, layout.options.missing), index, names),
        pd.DataFrame(labels, index),
        tuple(f"{what}: {lines_named(where)}." for what, where in parsed.remarks.items()),
        annotations=pd.DataFrame(described, names),
        has_header=roles.has_header,
        header=roles.names,
    )


def _with_late_labels(table: Table, parsed: ParsedBlock, layout: Layout) -> Table:
    """A column that was empty in the first rows is a label if only text follows."""
    if layout.options.numeric or layout.options.features:
        return table
    bad_cells: dict[int, list[BadCell]] = {}
    for cell in parsed.bad_cells:
        bad_cells.setdefault(cell.column, []).append(cell)
    late = {
        column: cells
        for column, cells in bad_cells.items()
        if np.isnan(np.delete(parsed.numbers[:, column], [cell.row for cell in cells])).all()
        and (Notation().kinds([cell.text for cell in cells]) == Kind.TEXT).all()
    }
    labels = table.labels.copy()
    for column, cells in late.items():
        texts = np.full(len(labels), None, object)
        texts[[cell.row for cell in cells]] = [cell.text for cell in cells]
        labels[table.values.columns[column]] = texts
    kept = ~np.isin(np.arange(table.values.shape[1]), list(late))
    return replace(table, labels=labels).with_columns(kept)


def _with_unique_ids(table: Table, layout: Layout) -> tuple[Table, Array]:
    """The table with an ID of its own for each row, and a mask of the rows to keep."""
    options, ids = layout.options, table.values.index
    everything = np.ones(len(ids), bool)
    if layout.roles.id is None:
        return table, everything
    if (blank := np.asarray(ids == "")).any():
        spare = "row " + numbered_rows(len(ids)).astype(str)
        ids = pd.Index(np.where(blank, spare, ids), name=ids.name)
        table = table.with_ids(ids).noting(f"Without an ID, so called {listed(ids[blank])}.")
    if ids.is_unique:
        return table, everything
    features = options.samples_in_columns
    grouping = layout.roles.id_is_guess or 2 * ids.nunique() <= len(ids)
    if grouping and options.id is None and options.duplicates == "error" and not features:
        labels = table.labels.copy()
        labels.insert(0, ids.name, ids.where(~blank))
        note = (
            f'"{ids.name}" is a label and not the ID, because it repeats '
            f"{listed(ids[ids.duplicated()].unique())}; --duplicates rename keeps it as the ID."
        )
        table = replace(table, labels=labels).with_ids(numbered_rows(len(ids)))
        return table.noting(note), everything
    rule = "rename" if features and options.duplicates == "error" else options.duplicates
    ids, keep, notes = deduplicate_names(ids, rule, "feature name" if features else "ID")
    return table.with_ids(ids).noting(*notes), keep
