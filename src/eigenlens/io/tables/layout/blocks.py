"""What every format's reader gives: a layout, and blocks of rows that become tables by it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed
from eigenlens.frames.cells import Notation, from_arrow, to_label, to_numbers, without_codes
from eigenlens.frames.lookup import deduplicate_names, locate
from eigenlens.frames.options import Options
from eigenlens.frames.roles import Roles
from eigenlens.frames.scales import to_scores
from eigenlens.frames.table import Table, as_ids, matrix_frame, numbered_rows

#: Decisions rest on about this many cells, but on no fewer rows than a header may take.
HEAD_CELLS, HEAD_ROWS = 30_000, 12
NO_ROWS = "there are no rows of data; check that the export finished"
TOO_LARGE = "read it block by block with scan_table"
# Room for more rows than a file seemed to have.
_SPARE = 1.3


@dataclass(frozen=True, eq=False)
class Layout:
    """What is decided about a file before its rows are read. Any block can be read by it.

    Rows go by their *lines*. In formats other than text those are row numbers, from 1.
    """

    roles: Roles
    options: Options
    notes: tuple[str, ...] = ()
    #: The IDs and labels of all lines, if the file keeps them apart from its columns.
    rows: pd.DataFrame | None = None
    annotations: pd.DataFrame | None = None
    dtype: Any = np.float64
    #: A program stored the measurements as one array, so it holds no totals or missing codes.
    is_matrix: bool = False
    vector: str | None = None
    #: The new ID on each line that had none or a repeated one, and the lines that are left out.
    renamed: pd.Series | None = None
    dropped: Any = ()

    @cached_property
    def columns(self) -> pd.Index:
        """The names of the measurements."""
        if self.annotations is not None:
            return self.annotations.index
        return pd.Index([self.roles.names[place] for place in self.roles.measurements])


class BadCell(NamedTuple):
    """Text among the numbers."""

    line: int
    column: str
    text: str


@dataclass(eq=False)
class ParsedBlock:
    """Rows: a matrix of measurements, and an Arrow array for each of ``roles.texts``."""

    numbers: Any
    texts: list[Any]
    lines: Array
    bad_cells: list[BadCell] = field(default_factory=list)
    #: The lines on which something notable happened, under what it was.
    remarks: dict[str, list[int]] = field(default_factory=dict)

    def take(self, rows: slice | Array) -> "ParsedBlock":
        """The rows in a slice or under a mask; without texts, also at some positions."""
        texts = [x[rows] if isinstance(rows, slice) else x.filter(rows) for x in self.texts]
        return replace(self, numbers=self.numbers[rows], texts=texts, lines=self.lines[rows])

    def without(self, lines: Any) -> "ParsedBlock":
        """The rows on other lines than these."""
        return self.take(~np.isin(self.lines, lines)) if len(lines) else self


#: A whole file.
Contents = tuple[Layout, ParsedBlock]


def matrix_layout(
    rows: pd.DataFrame, columns: pd.DataFrame, options: Options, named: bool = True
) -> Layout:
    """The layout of an array, from the frames that describe its rows and its columns."""
    roles = Roles(tuple(columns.index), range(len(columns)), has_header=named)
    return Layout(roles, options, rows=rows, annotations=columns, is_matrix=True)


def matrix_block(matrix: Any, start: int = 0) -> ParsedBlock:
    """The rows of an array that follow so many others."""
    return ParsedBlock(matrix, [], np.arange(start + 1, start + 1 + matrix.shape[0]))


def parse_cells(
    cells: Any, lines: Array, places: list[int], roles: Roles, odd_cells: str
) -> tuple[Array, list[BadCell]]:
    """The numbers in an Arrow array that holds the text of these columns, row after row."""
    numbers, bad = to_numbers(cells, roles.notation)
    count = len(places)
    for column, place in enumerate(places) if roles.scales else ():
        if levels := roles.scales.get(place):
            answers, missing = cells[column::count], roles.notation.missing
            numbers[column::count], odd = to_scores(answers, levels, missing)
            bad = np.union1d(bad[bad % count != column], odd * count + column)
    texts = cells.take(bad).to_pylist()
    if odd_cells in ("number", "infinite"):
        numbers[bad] = [*map(roles.notation.number_in, texts)] if odd_cells == "number" else np.inf
    names = (roles.names[places[cell % count]] for cell in bad.tolist())
    bad_cells = [*map(BadCell, lines[bad // max(count, 1)].tolist(), names, texts)]
    return numbers.reshape(len(lines), count), bad_cells


def join_blocks(blocks: Iterator[ParsedBlock], expected: int) -> ParsedBlock:
    """Consecutive blocks as one. Each is copied as it comes, so the next can reuse its memory."""
    first = next(blocks)
    whole = ParsedBlock(first.numbers[:0], [], first.lines)
    texts, lines, rows, width = [], [], 0, first.numbers.shape[1]
    for parsed in chain([first], blocks):
        end = rows + len(parsed.lines)
        if end > len(whole.numbers):
            needed = max(expected, end)
            require_memory(8 * needed * width, f"a table of {needed:,} rows", TOO_LARGE)
            # Spare rows are never touched, and so take no memory.
            larger = np.empty((int(needed * (_SPARE if end <= expected else 2)), width))
            larger[:rows] = whole.numbers[:rows]
            whole.numbers = larger
        whole.numbers[rows:end], rows = parsed.numbers, end
        whole.bad_cells += parsed.bad_cells
        for what, where in parsed.remarks.items():
            whole.remarks.setdefault(what, []).extend(where)
        texts.append(parsed.texts)
        lines.append(parsed.lines)
    columns = [pa.concat_arrays(parts) for parts in zip(*texts, strict=True)]
    return replace(whole, numbers=whole.numbers[:rows], texts=columns, lines=np.concatenate(lines))


def block_table(parsed: ParsedBlock, layout: Layout, first_row: int = 1) -> Table:
    """A block as a table, before the flags choose among its rows and columns."""
    roles, options, lines = layout.roles, layout.options, parsed.lines
    texts = dict(zip(roles.texts, parsed.texts, strict=True))
    index, labels = numbered_rows(len(lines), first_row), {}
    if (rows := layout.rows) is not None:
        rows = rows if len(rows) == len(lines) else rows.iloc[lines - 1]
        index, labels = rows.index, {name: cells.array for name, cells in rows.items()}
    if roles.id is not None:
        ids = texts.pop(roles.id)
        # IDs are text, unless their file gave them a type.
        if roles.id not in roles.verbatim or ids.null_count or not pa.types.is_primitive(ids.type):
            ids = ids.cast(pa.string()).fill_null("")
        index = pd.Index(from_arrow(ids, repeats=False), name=roles.names[roles.id])
    if layout.renamed is not None:
        new = layout.renamed.reindex(lines)
        index = index.astype(str).where(new.isna(), new.to_numpy())
    for place, cells in texts.items():
        notation: Notation | None = None if place in roles.verbatim else roles.notation
        labels[roles.names[place]] = to_label(cells, notation)
    table = Table(
        matrix_frame(without_codes(parsed.numbers, options.missing), index, layout.columns),
        pd.DataFrame(labels, index, copy=False),
        tuple(f"{what}: {lines_named(where)}." for what, where in parsed.remarks.items()),
        annotations=layout.annotations,
        has_header=roles.has_header,
        header=roles.names if rows is None else (*roles.names, *rows.columns),
        vector=layout.vector,
    )
    settled = roles.id is not None or options.id in (None, index.name, layout.columns.name)
    return table if settled else _with_id_column(table, options)


def lines_named(lines: list[int]) -> str:
    """``"line 3"``, ``"lines 3, 8"``."""
    return f"{'lines' if len(lines) > 1 else 'line'} {listed(lines)}"


def _with_id_column(table: Table, options: Options) -> Table:
    """``--id`` for a matrix, whose reader takes no column as the ID."""
    name = table.header[locate(str(options.id), table.header, "--id")]
    ids = as_ids((table.labels if name in table.labels else table.values)[name]).rename(name)
    ids, keep, notes = deduplicate_names(ids, options.duplicates, "ID")
    table = replace(table, labels=table.labels.drop(columns=name, errors="ignore"))
    table = table.with_columns(table.values.columns != name)
    return table.with_ids(ids).with_rows(keep).noting(*notes)
