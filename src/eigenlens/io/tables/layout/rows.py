"""A table's layout, decided once from its first rows, and rows of text read by it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, listed
from eigenlens.frames.cells import Notation, is_number, to_numbers, to_text
from eigenlens.frames.options import Options
from eigenlens.frames.roles import Roles, Row, decide_roles, given_notation
from eigenlens.frames.scales import to_scores
from eigenlens.io.tables.layout.header import Heading, filled_length, find_heading, is_comment

# Decisions rest on about this many cells, but on no fewer rows than a long title may take.
_HEAD_CELLS, _HEAD_ROWS = 30_000, 12
_MOST_QUOTED = 60

NO_ROWS = "there are no rows; check that the export finished"


class Record(NamedTuple):
    """The line on which a row starts, its trimmed cells, and the number of lines it takes."""

    line: int
    cells: Row
    lines: int = 1


class BadCell(NamedTuple):
    """Text among numbers: its row in the block, its column among the measurements, the text."""

    row: int
    column: int
    text: str


@dataclass(frozen=True)
class Layout:
    """Everything that is decided from the head of a file. Any later rows can be read by it.

    Attributes
    ----------
    first_line
        The line, from 1, on which the data starts.
    fields
        The cells in a usual row, with the blanks that a trailing separator leaves.
    subheadings
        Rows between the header and the data.
    """

    roles: Roles
    options: Options
    first_line: int = 1
    fields: int = 0
    subheadings: tuple[Row, ...] = ()
    notes: tuple[str, ...] = ()
    separator: str = ","


@dataclass(eq=False)
class ParsedBlock:
    """Consecutive rows: a matrix of measurements, and an Arrow array for each of ``roles.texts``.

    ``remarks`` holds the lines on which something notable happened, under what it was.
    """

    numbers: Array
    texts: list[Any]
    lines: Array
    bad_cells: list[BadCell] = field(default_factory=list)
    remarks: dict[str, list[int]] = field(default_factory=dict)


def head_rows(width: int) -> int:
    """How many rows of this width are enough to decide a layout."""
    return max(_HEAD_ROWS, _HEAD_CELLS // width)


def take_head(records: Iterable[Record], options: Options) -> list[Record]:
    """The first records that are not blank: enough to decide a layout."""
    head: list[Record] = []
    cells = 0
    for record in records:
        if record.line > (options.skip_rows or 0) and any(record.cells):
            head.append(record)
            cells += len(record.cells)
            if cells > _HEAD_CELLS and len(head) >= _HEAD_ROWS:
                break
    return head


def decide_layout(head: Sequence[Record], options: Options, separator: str = ",") -> Layout:
    """Find the header and the role of each column."""
    if not head:
        raise InputError(NO_ROWS)
    notation = given_notation(options)
    heading = find_heading([record.cells for record in head], notation, options)
    width = heading.width
    rows = [
        _padded(cells, width)
        for _, cells, _ in head[heading.start :]
        if _fits(cells, width) and not _is_remark(cells, width, notation, options)
    ]
    if not rows and options.ragged == "pad":
        rows = [_padded(cells, width) for _, cells, _ in head[heading.start :]]
    roles = decide_roles(heading.names, rows, width, options)
    between = head[heading.top + 1 : heading.start]
    above = head[heading.start - 1] if heading.names else Record(head[heading.start].line - 1, [])
    return Layout(
        roles,
        options,
        above.line + above.lines,
        heading.fields,
        tuple(_padded(cells, width) for _, cells, _ in between),
        (*_heading_notes(head, heading, options), *roles.notes),
        separator,
    )


def read_records(records: Iterable[Record], layout: Layout) -> ParsedBlock:
    """Read rows of text cell by cell, recording the line of each bad cell and irregular row."""
    roles = layout.roles
    lines, rows, remarks = _regular_rows(records, layout)
    width = len(roles.names)
    cells = pa.array([cell for row in rows for cell in row], pa.large_string())
    starts = np.arange(len(rows)) * width
    measured = cells.take((starts[:, None] + np.array(roles.measurements, int)).ravel())
    notation = roles.notation
    if notation.decimal is None:
        notation = notation.learn(measured.to_pylist())
        if notation.decimal == ",":
            remarks["Decimal commas"] = lines[:1]
    numbers, places = to_numbers(measured, notation)
    count = len(roles.measurements)
    for column, levels in roles.scales.items():
        answers = measured[column::count]
        numbers[column::count], unknown = to_scores(answers, levels, notation.missing)
        places = np.union1d(places[places % count != column], unknown * count + column)
    bad_cells = [
        BadCell(place // count, place % count, text)
        for place, text in zip(places.tolist(), measured.take(places).to_pylist(), strict=True)
    ]
    if layout.options.odd_cells == "number":
        numbers[places] = [notation.number_in(cell.text) for cell in bad_cells]
    texts = [to_text(cells.take(starts + place).cast(pa.string())) for place in roles.texts]
    numbers = numbers.reshape(len(rows), count)
    return ParsedBlock(numbers, texts, np.array(lines, np.int64), bad_cells, remarks)


def shortened(text: str) -> str:
    """A cell or line in quotes, cut to a length that suits a message."""
    return f'"{text}"' if len(text) <= _MOST_QUOTED else f'"{text[:_MOST_QUOTED]}…"'


def lines_named(lines: Sequence[int]) -> str:
    """``"line 3"``, ``"lines 3, 8"``."""
    return f"{'lines' if len(lines) > 1 else 'line'} {listed(lines)}"


def _regular_rows(
    records: Iterable[Record], layout: Layout
) -> tuple[list[int], list[Row], dict[str, list[int]]]:
    """The lines and cells of the rows of data, all of one length, and remarks on the others."""
    options, roles = layout.options, layout.roles
    width = len(roles.names)
    lines, rows = [], []
    remarks: dict[str, list[int]] = {}
    for line, cells, _ in records:
        if line < layout.first_line or not (any(cells) or _is_lost_reading(cells, options)):
            continue
        if _is_remark(cells, width, roles.notation, options):
            remarks.setdefault("Skipped as comments", []).append(line)
            continue
        if not _fits(cells, width):
            if options.ragged == "error" or (options.ragged == "pad" and len(cells) > width):
                raise _ragged(line, cells, layout)
            remarks.setdefault(RAGGED[options.ragged], []).append(line)
            if options.ragged == "skip":
                continue
            if options.ragged == "missing":
                cells = cells[:1] if roles.id == 0 else []
        elif not any(cells):
            remarks.setdefault("Without any value", []).append(line)
        lines.append(line)
        rows.append(cells if len(cells) == width else _padded(cells, width))
    return lines, rows, remarks


#: The remark on the lines that each choice of ``ragged`` affects.
RAGGED = {
    "pad": "Too short, so padded with missing cells",
    "skip": "Of the wrong length, so skipped",
    "missing": "Of the wrong length, so read as missing",
}


def _fits(cells: Row, width: int) -> bool:
    return len(cells) == width or filled_length(cells) <= width < len(cells)


def _padded(cells: Row, width: int) -> Row:
    return cells[:width] + [""] * (width - len(cells))


def _is_lost_reading(cells: Row, options: Options) -> bool:
    """Bare separators are a blank row in a spreadsheet, but a row without values in a log."""
    return options.keeps_every_row and len(cells) > 1


def _is_remark(cells: Row, width: int, notation: Notation, options: Options) -> bool:
    """Whether a line is a comment, or a sentence on its own such as a footnote."""
    if cells[0][:1] in "#%/`" and is_comment(cells):
        return len(cells) != width or not is_number(notation.kinds(cells[1:])).any()
    alone = len(cells) == 1 and width > 1 and not options.keeps_every_row
    return alone and cells[0][0].isalpha() and sum(map(str.isalpha, cells[0].split())) > 1


def _ragged(line: int, cells: Row, layout: Layout) -> InputError:
    width = len(layout.roles.names)
    remedy = (
        "pass --ragged pad to fill it with missing cells"
        if len(cells) < width
        else "put quotes around cells that hold the separator, or give the right --separator"
    )
    return InputError(
        f"line {line} has {counted(len(cells), 'cell')} and the "
        f"{'header' if layout.roles.has_header else 'table'} has {width:,}: "
        f"{shortened(layout.separator.join(cells))}; {remedy}, or pass --ragged skip to leave such "
        "rows out"
    )


def _heading_notes(head: Sequence[Record], heading: Heading, options: Options) -> list[str]:
    def quote(records: Sequence[Record]) -> str:
        first = shortened(" ".join(filter(None, records[0].cells)))
        return f"{lines_named([record.line for record in records])} ({first})"

    notes = []
    if heading.top:
        notes.append(f"Skipped {quote(head[: heading.top])} above the table; see --skip-rows.")
    line = head[heading.top].line
    if options.header is None and heading.names is None:
        notes.append(f"No header: line {line} is data; --header reads it as names.")
    elif options.header is None and is_number(Notation().kinds(heading.names or ())).any():
        notes.append(
            f"The numbers on line {line} are column names; --no-header reads them as data."
        )
    if heading.start > heading.top + 1:
        fate = "Kept as labels" if options.samples_in_columns else "Skipped as a row of units"
        notes.append(f"{fate}: {quote(head[heading.top + 1 : heading.start])}.")
    return notes
