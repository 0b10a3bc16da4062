"""Deciding a table's layout from its first rows of text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from eigenlens.core.errors import InputError
from eigenlens.frames.cells import Exact, Kind, Notation, is_number
from eigenlens.frames.options import WHITESPACE, Options
from eigenlens.frames.roles import Columns, Row, decide_roles, given_notation
from eigenlens.frames.vocabulary import SUMMARY_NAME
from eigenlens.io.tables.layout.header import Heading, find_heading
from eigenlens.io.tables.layout.names import column_facts
from eigenlens.io.tables.layout.records import (
    Record,
    is_comment,
    is_lone,
    lines_named,
    padded,
    shortened,
)
from eigenlens.io.tables.layout.rows import (
    HEAD_CELLS,
    HEAD_ROWS,
    NO_ROWS,
    Layout,
    fits_table,
    is_remark,
)


def take_head(records: Iterable[Record], options: Options) -> list[Record]:
    """The first records that are not blank: enough to decide a layout."""
    head: list[Record] = []
    cells = rows = 0
    for record in records:
        if record.line > (options.skip_rows or 0) and any(record.cells):
            head.append(record)
            cells += len(record.cells)
            rows += not is_comment(record.cells)
            if cells > HEAD_CELLS and rows >= HEAD_ROWS:
                break
    return head


def decide_layout(
    head: Sequence[Record], options: Options, separator: str = ",", typed: bool = False
) -> Layout:
    """Find the header and the role of each column."""
    if not head:
        raise InputError(NO_ROWS)
    notation = given_notation(options)
    heading = find_heading(head, notation, options, separator == WHITESPACE)
    width, body = heading.width, [record.cells for record in head[heading.start :]]
    header = head[heading.start - 1].cells if heading.names else None
    body = [cells for cells in body if not (is_remark(cells, width, options) or cells == header)]
    shortest = _trimmed_length(body, width, options) if heading.names else width
    least = 1 if options.ragged == "pad" else shortest
    rows = [padded(cells, width) for cells in body if fits_table(cells, width, least)]
    # Footnotes say nothing about the columns.
    footnotes = sum(1 for _ in takewhile(lambda row: _is_footnote(row, notation), reversed(rows)))
    rows = rows[: len(rows) - footnotes] or rows
    described = {*range(heading.annotations), *_declared_labels(heading, rows, options, typed)}
    roles = decide_roles(Columns.of_text(heading.names, rows, width, options, described), options)
    if heading.rows is not None and roles.id is None and not options.no_id:
        return decide_layout(head, replace(options, id="1"), separator, typed)
    above = head[heading.start - 1] if heading.names else Record(head[heading.start].line - 1, [])
    others = [padded(record.cells, width) for record in heading.others]
    return Layout(
        roles,
        options,
        above.line + above.lines,
        heading.fields,
        (*_heading_notes(head, heading, options), *roles.notes),
        separator,
        shortest,
        header,
        column_facts(others, roles, options.samples_in_columns),
        heading.rows,
        typed,
        head[heading.top - 1].line,
    )


def _is_footnote(row: Row, notation: Notation) -> bool:
    return 2 * row.count("") > len(row) and not is_number(notation.kinds(row)).any()


def _trimmed_length(rows: Sequence[Row], width: int, options: Options) -> int:
    """Several rows that end before columns of text were trimmed, and are not broken."""
    short = [row for row in rows if len(row) < width and not is_lone(row)]
    if len(short) < 2 or not all(row[-1] for row in short):
        return width
    shortest = min(map(len, short))
    kinds = given_notation(options).kinds([cell for row in rows for cell in row[shortest:]])
    return shortest if Kind.TEXT in kinds and not is_number(kinds).any() else width


def _declared_labels(
    heading: Heading, rows: Sequence[Row], options: Options, typed: bool
) -> Iterator[int]:
    """Averages beside the samples, and digits that a sheet holds as text beside true numbers."""
    for record in heading.others if options.samples_in_columns else ():
        cells = record.cells[: heading.width]
        summaries = [place for place, cell in enumerate(cells) if SUMMARY_NAME.fullmatch(cell)]
        yield from summaries if len(summaries) < sum(map(bool, cells[1:])) else ()
    if typed and any(type(cell) is Exact for row in rows for cell in row[1:]):
        for place, column in enumerate(zip(*rows, strict=True)):
            if any(column) and all(type(x) is str and (x.isdecimal() or not x) for x in column):
                yield place


def _heading_notes(head: Sequence[Record], heading: Heading, options: Options) -> list[str]:
    def quote(records: Sequence[Record]) -> str:
        first = shortened(" ".join(filter(None, records[0].cells)))
        return f"{lines_named([record.line for record in records])} ({first})"

    notes = []
    if heading.top:
        notes.append(f"Skipped {quote(head[: heading.top])} above the table; see --skip-rows.")
    line = next(x.line for x in head[heading.top :] if x not in heading.others)
    if options.header is None and heading.names is None:
        notes.append(f"No header: line {line} is data; --header reads it as names.")
    elif (
        options.header is None
        and is_number(given_notation(options).kinds(heading.names or ())).any()
    ):
        notes.append(
            f"The numbers on line {line} are column names; --no-header reads them as data."
        )
    if heading.others:
        fate = "Kept as labels" if options.samples_in_columns else "Read as part of the header"
        notes.append(f"{fate}: {quote(heading.others)}; see --header-rows.")
    return notes
