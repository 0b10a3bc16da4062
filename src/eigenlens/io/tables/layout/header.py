"""Finding the header, and the first row of data, among the first rows of a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from eigenlens.frames.cells import Kind, Notation, is_number
from eigenlens.frames.codes import FEWEST_ON_AXIS, shape_of
from eigenlens.frames.options import Options
from eigenlens.frames.roles import Row
from eigenlens.io.tables.layout.head import MOST_ROWS, Head
from eigenlens.io.tables.layout.names import joined_names
from eigenlens.io.tables.layout.records import Record, filled_length, is_comment, is_lone, padded


@dataclass(frozen=True)
class Heading:
    """Where a table starts among rows that are not blank.

    Attributes
    ----------
    top, start
        The index of the table's first row, and of its first row of data.
    names
        The header, with a name for each column, or None.
    fields
        The cells in a usual row.
    width
        The columns: ``fields`` without the blanks that a trailing separator leaves.
    others
        The header's other rows, which describe the columns.
    annotations, rows
        What the file declares: the leading columns that are no measurements, and its rows.
    """

    top: int
    start: int
    names: Row | None
    fields: int
    width: int
    others: tuple[Record, ...] = ()
    annotations: int = 0
    rows: int | None = None


def find_heading(
    records: Sequence[Record], notation: Notation, options: Options, spaced: bool
) -> Heading:
    """Tell titles and the rows of the header from the data. ``spaced`` cells may be mere words."""
    if declared := _declared(records, options):
        return declared
    if _starts_plainly(records, notation, options):
        return Heading(0, 1, names := records[0].cells, len(names), len(names))
    head = Head(records, notation, options, spaced)
    main = head.named_row()
    if main is None:
        main = 0 if options.skip_rows is not None else head.first_of_data()
        named = True if options.header_rows else options.header
        if not (head.is_header(main) if named is None else named):
            return Heading(main, main, None, head.fields, head.unnamed_width())
    above = head.rows_above(main)
    start = main + 1
    if options.header_rows:
        main = min([main, *(row for row in above if start - row <= options.header_rows)])
        above, start = [], min(main + options.header_rows, len(records))
    else:
        while not options.keeps_every_row and head.is_subheading(start, main):
            start += 1
    width, rows = len(head.names(main)), [*above, *range(main, start)]
    cells = [head.names(row) if row == main else padded(head.rows[row], width) for row in rows]
    numeric = np.flatnonzero(head.numeric[:width]).tolist()
    names = joined_names(cells, len(above), numeric, options.samples_in_columns)
    kept = rows if options.samples_in_columns else range(main, start)
    others = tuple(records[row] for row in kept if row != main)
    top = rows[0] if options.samples_in_columns or names != cells[len(above)] else main
    return Heading(top, start, names, max(head.fields, width), width, others)


def _starts_plainly(records: Sequence[Record], notation: Notation, options: Options) -> bool:
    """Whether a row of different words stands right above rows of numbers that are all alike."""
    rows = [record.cells for record in records[:MOST_ROWS]]
    names, told = rows[0], options.samples_in_columns or options.header_rows
    if told or options.header is False or len(rows) < FEWEST_ON_AXIS or is_comment(names):
        return False
    if len(set(names) - {""}) < len(names) or any(len(row) != len(names) for row in rows):
        return False
    kinds = notation.kinds([*chain.from_iterable(rows)]).reshape(len(rows), -1)
    numbers = is_number(kinds[1:])
    alike = (numbers == numbers[0]).all() and shape_of(rows[1][0]) == shape_of(rows[-1][0])
    return bool(alike and numbers[0].sum() > 1 and (kinds[0] == Kind.TEXT).all())


def _declared(records: Sequence[Record], options: Options) -> Heading | None:
    """A table under its size: rows and columns, and perhaps those that describe them, as in GCT."""
    top = int(is_lone(records[0].cells) and records[0].cells[0].startswith("#"))
    if options.skip_rows is not None or len(records) < top + 3:
        return None
    counts = " ".join(records[top].cells).split()
    if len(counts) not in (2, 4) or not all(x.isdecimal() and len(x) < 12 for x in counts):
        return None
    rows, columns, *extra = map(int, counts)
    first, second = records[top + 1].cells, records[top + 2].cells
    width = filled_length(first)
    leading = width - columns
    fits = leading == 1 + extra[0] if extra else leading in (1, 2)
    if not fits or len(second) < width or (not top and len(records[top].cells) >= width):
        return None
    if not top and is_number(Notation().kinds(first[leading:width])).all():
        return Heading(1, 1, None, len(first), width, annotations=leading, rows=rows)
    start = min(top + 2 + (extra[1] if extra else 0), len(records))
    others = tuple(records[top + 2 : start])
    return Heading(top + 1, start, first[:width], len(first), width, others, leading, rows)
