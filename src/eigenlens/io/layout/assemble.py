"""From pieces of a file to a table, and the account of the cells that were not numbers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array
from eigenlens.core.wording import MOST_NAMED, counted, listed
from eigenlens.io.contents import Table, matrix_frame, numbered_rows
from eigenlens.io.layout.cells import EITHER_MARK, Kind, Notation, to_label
from eigenlens.io.layout.rows import Layout, OddCell, Piece, lines_named, shortened
from eigenlens.io.names import settle_repeats
from eigenlens.io.options import Options

#: What to do about a table that does not fit in memory.
TOO_LARGE = "read it block by block with scan_table"

_TOTAL = re.compile(r"(?i)((grand )?totals?|totaal|totale|sum|summe|gesamt|mean|average|avg):?")
# A footer is a few lines; more rows without numbers are data.
_LONGEST_FOOTER = 10


@dataclass(frozen=True)
class Fault:
    """An odd cell as the user would look for it. ``row`` is its ID."""

    row: Any
    column: str
    line: int
    text: str


@dataclass(frozen=True, eq=False)
class Draft:
    """A table whose odd cells are not yet accounted for: the flags may still leave them out."""

    table: Table
    faults: Sequence[Fault] = ()


def assemble(pieces: Iterable[Piece], layout: Layout) -> Draft:
    """The whole file as one table. Its last rows can correct what its first rows suggested."""
    piece = _without_footer(join_pieces(pieces), layout)
    if not len(piece.lines):
        raise InputError("there is a header but no rows of data; check that the export finished")
    table = _with_late_labels(piece_table(piece, layout), piece, layout)
    table, keep = _with_sound_ids(table.noting(*layout.notes), layout)
    faults = faults_of(piece, layout, table.values.index)
    return Draft(table.with_rows(keep), faults)


def join_pieces(pieces: Iterable[Piece]) -> Piece:
    """Consecutive pieces as one. Each is let go once it is copied."""
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        size += piece.numbers.nbytes + sum(text.nbytes for text in piece.texts)
        require_memory(size, "the table", TOO_LARGE)
    if len(held) == 1:
        return held[0]
    lines = np.concatenate([piece.lines for piece in held])
    texts = [pa.concat_arrays(parts) for parts in zip(*(x.texts for x in held), strict=True)]
    first = held[0].numbers
    whole = Piece(np.empty((len(lines), first.shape[1]), first.dtype), texts, lines)
    start = 0
    held.reverse()
    while held:
        piece = held.pop()
        whole.numbers[start : start + len(piece.lines)] = piece.numbers
        whole.odd += [cell._replace(row=cell.row + start) for cell in piece.odd]
        for what, where in piece.remarks.items():
            whole.remarks.setdefault(what, []).extend(where)
        start += len(piece.lines)
    return whole


def piece_table(piece: Piece, layout: Layout, first_row: int = 1) -> Table:
    """A piece as a table with exactly the layout's columns. Rows without IDs are numbered."""
    roles = layout.roles
    texts = dict(zip(roles.texts, piece.texts, strict=True))
    index = numbered_rows(len(piece.lines), first_row)
    if roles.id is not None:
        ids = texts.pop(roles.id).cast(pa.string()).fill_null("")
        index = pd.Index(ids.to_pandas(deduplicate_objects=False), name=roles.names[roles.id])
    for word in layout.options.missing:
        # -999 is also -999.0, which no list of spellings would hold.
        if (code := Notation(roles.notation.decimal).read(word)) is not None:
            piece.numbers = np.where(piece.numbers == code, np.nan, piece.numbers)
    names = [roles.names[place] for place in roles.measurements]
    labels = {roles.names[p]: to_label(cells, roles.notation).array for p, cells in texts.items()}
    described = {
        row[roles.id or 0] or f"label {number}": to_label(
            pa.array([row[place] for place in roles.measurements], pa.string()), roles.notation
        ).array
        for number, row in enumerate(layout.subheadings, 1)
    }
    if described and not layout.options.samples_in_columns:
        described = {"unit": described.popitem()[1]}
    return Table(
        matrix_frame(piece.numbers, index, names),
        pd.DataFrame(labels, index),
        tuple(f"{what}: {lines_named(where)}." for what, where in piece.remarks.items()),
        annotations=pd.DataFrame(described, names),
        has_header=roles.has_header,
        header=roles.names,
    )


def faults_of(piece: Piece, layout: Layout, ids: pd.Index) -> list[Fault]:
    """The piece's odd cells, by row ID, column name and line."""
    names = [layout.roles.names[place] for place in layout.roles.measurements]
    rows = [cell.row for cell in piece.odd]
    return [
        Fault(row, names[cell.column], line, cell.text)
        for cell, row, line in zip(piece.odd, ids[rows], piece.lines[rows].tolist(), strict=True)
    ]


def account_for(faults: Sequence[Fault], table: Table, options: Options) -> Table:
    """Refuse the odd cells that are still in the table, or note what they were read as."""
    if faults:
        rows, columns = set(table.values.index), set(table.values.columns)
        faults = [fault for fault in faults if fault.row in rows and fault.column in columns]
    if not faults:
        return table
    cells = ", ".join(
        f'{shortened(fault.text)} (line {fault.line}, column "{fault.column}")'
        for fault in faults[:MOST_NAMED]
    )
    if len(faults) > MOST_NAMED:
        cells += f" and {len(faults) - MOST_NAMED:,} more"
    if options.odd_cells != "error":
        meaning = "missing" if options.odd_cells == "missing" else "the number in them, or missing"
        return table.noting(f"Read {counted(len(faults), 'odd cell')} as {meaning}: {cells}.")
    first = faults[0]
    if EITHER_MARK.fullmatch(first.text):
        raise InputError(
            f"{cells} could have a decimal mark or a thousands separator; "
            "say which mark is the decimal one with --decimal . or --decimal ,"
        )
    hints = "Numbers may use another mark: see --decimal. " * (
        Notation().kinds([first.text]) == [Kind.NUMBER]
    ) + "If its first line holds names, pass --header. " * (not table.has_header)
    raise InputError(
        f"{counted(len(faults), 'cell')} among the numbers cannot be read: {cells}. {hints}Pass "
        "--odd-cells missing to read such cells as missing, --odd-cells number to take the number "
        f'in them, or --label "{first.column}" if the column is no measurement'
    )


def _without_footer(piece: Piece, layout: Layout) -> Piece:
    """Leave out totals that the rows above add up to, and footnotes below a blank line."""
    if layout.options.keeps_every_row:
        return piece
    end = len(piece.lines)
    blank = np.isnan(piece.numbers[-_LONGEST_FOOTER:]).all(axis=1)[::-1]
    notes = int(blank.argmin()) if piece.numbers.size else 0
    gaps = [row for row in range(end - notes, end) if piece.lines[row] > piece.lines[row - 1] + 1]
    if gaps and all(sum(map(bool, _words(piece, row))) == 1 for row in range(gaps[0], end)):
        piece = _cut(piece, gaps[0], "Skipped as footnotes")
    end = len(piece.lines)
    totals = 0
    while totals < end - 2 and any(map(_TOTAL.fullmatch, _words(piece, end - 1 - totals))):
        totals += 1
    if totals and _sums_up(piece.numbers[: end - totals], piece.numbers[end - totals :]):
        return _cut(piece, end - totals, "Skipped as totals of the rows above")
    if totals:
        remark = "Named like a total, but kept as data (see --drop-row)"
        piece.remarks[remark] = piece.lines[end - totals :].tolist()
    return piece


def _words(piece: Piece, row: int) -> list[str]:
    odd = [cell.text for cell in piece.odd[-100:] if cell.row == row]
    return [str(text[row].as_py() or "") for text in piece.texts] + odd


def _sums_up(rows: Array, totals: Array) -> bool:
    with np.errstate(all="ignore"):
        sums = np.nansum(rows, axis=0)
        means = sums / (~np.isnan(rows)).sum(axis=0)
        # Totals are often shown rounded.
        agree = np.isclose(totals, sums, 0.01) | np.isclose(totals, means, 0.01, 0.005)
    return bool((2 * agree.sum(axis=1) > (~np.isnan(totals)).sum(axis=1)).all())


def _cut(piece: Piece, end: int, remark: str) -> Piece:
    return Piece(
        piece.numbers[:end],
        [text[:end] for text in piece.texts],
        piece.lines[:end],
        [cell for cell in piece.odd if cell.row < end],
        {**piece.remarks, remark: piece.lines[end:].tolist()},
    )


def _with_late_labels(table: Table, piece: Piece, layout: Layout) -> Table:
    """A column that was empty in the first rows is a label if only text follows."""
    if layout.options.numeric or layout.options.features:
        return table
    late: dict[int, list[OddCell]] = {}
    for column, count in Counter(cell.column for cell in piece.odd).items():
        cells = [cell for cell in piece.odd if cell.column == column]
        numbers = np.delete(piece.numbers[:, column], [cell.row for cell in cells])
        words = Notation().kinds(cell.text for cell in cells).count(Kind.TEXT)
        if words == count and np.isnan(numbers).all():
            late[column] = cells
    labels = table.labels.copy()
    for column, cells in late.items():
        texts = np.full(len(labels), None, object)
        texts[[cell.row for cell in cells]] = [cell.text for cell in cells]
        labels[table.values.columns[column]] = texts
    kept = ~np.isin(np.arange(table.values.shape[1]), list(late))
    return replace(table, labels=labels).with_columns(kept)


def _with_sound_ids(table: Table, layout: Layout) -> tuple[Table, Array]:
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
    ids, keep, notes = settle_repeats(ids, rule, "feature name" if features else "ID")
    return table.with_ids(ids).noting(*notes), keep
