"""A table's layout, and rows of text read by it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted
from eigenlens.frames.cells import Exact, Kind, is_number, to_numbers, to_text
from eigenlens.frames.codes import shape_of
from eigenlens.frames.options import Options
from eigenlens.frames.roles import Roles, Row, given_notation
from eigenlens.frames.scales import to_scores
from eigenlens.frames.vocabulary import END_LINE
from eigenlens.io.tables.layout.ranges import RangeIds
from eigenlens.io.tables.layout.records import (
    Record,
    filled_length,
    is_comment,
    is_lone,
    padded,
    shortened,
)

# Decisions rest on about this many cells, but on no fewer rows than a header may take.
HEAD_CELLS, HEAD_ROWS = 30_000, 12

NO_ROWS = "there are no rows; check that the export finished"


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
    shortest
        The cells that a row needs, if the file leaves out empty cells at the end.
    header
        The header's last line, which files that were joined end to end repeat.
    facts
        What the header says of each measurement beside its name.
    rows, sizes_line
        The number of rows that the file declares, and the line on which it does.
    either_mark
        A cell such as 1.234, if nothing shows whether its point groups thousands.
    typed
        Whether the rows hold ``Exact`` numbers.
    vector
        The name of the one column that holds all the measurements.
    ranges
        The IDs, if no column holds them.
    """

    roles: Roles
    options: Options
    first_line: int = 1
    fields: int = 0
    notes: tuple[str, ...] = ()
    separator: str = ","
    shortest: int = 0
    header: Row | None = None
    facts: dict[str, Row] = field(default_factory=dict)
    rows: int | None = None
    typed: bool = False
    sizes_line: int = 0
    either_mark: str = ""
    vector: str | None = None
    ranges: RangeIds | None = None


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
    return max(HEAD_ROWS, HEAD_CELLS // width)


def read_records(records: Iterable[Record], layout: Layout, last: bool = False) -> ParsedBlock:
    """Read rows of text cell by cell, recording the line of each bad cell and irregular row.

    The ``last`` records of a file may end in footnotes.
    """
    roles, records = layout.roles, list(records)
    end = _end_of_table(records, layout) if last else len(records)
    lines, rows, remarks = _regular_rows(records[:end], layout)
    if footer := [record.line for record in records[end:] if any(record.cells)]:
        remarks["Skipped below the table"] = footer
    width = len(roles.names)
    spelt = [cell for row in rows for cell in row]
    cells = pa.array(spelt, pa.large_string())
    starts = np.arange(len(rows)) * width
    wanted = (starts[:, None] + np.array(roles.measurements, int)).ravel()
    exact = np.array([type(x) is Exact for x in spelt], bool)[wanted] if layout.typed else None
    measured = cells.take(pa.array(wanted, mask=exact))
    notation = roles.notation
    if notation.decimal is None:
        notation = notation.learn(pc.unique(measured).drop_null().to_pylist())
        if notation.decimal == ",":
            remarks["Decimal commas"] = lines[:1]
    numbers, places = to_numbers(measured, notation)
    if exact is not None:
        numbers[exact] = cells.take(wanted[exact]).cast(pa.float64())
        measured = cells.take(wanted)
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


def _end_of_table(records: Sequence[Record], layout: Layout) -> int:
    """After the last row of data, a blank line or a line such as "Source: …" ends the table."""
    roles = layout.roles
    if layout.options.keeps_every_row or not roles.measurements or layout.rows is not None:
        return len(records)
    first = next((x.cells for x in records if x.line >= layout.first_line and any(x.cells)), [""])
    shape, end = shape_of(first[0]), len(records)
    numbered = any(map(str.isdigit, first[0]))
    for number in range(len(records) - 1, -1, -1):
        line, cells, _ = records[number]
        if line < layout.first_line or (numbered and shape_of(cells[0]) == shape):
            break
        kinds = roles.notation.kinds(cells)
        values = np.count_nonzero((kinds > Kind.MISSING) & (kinds < Kind.TEXT))
        fits = fits_table(cells, len(roles.names), layout.shortest)
        # A setting such as "Scans,16" fits a table of two columns, but has a word for its axis.
        setting = len(cells) == 2 and kinds[0] == Kind.TEXT and numbered and not shape.strip("9.,-")
        if not setting and (2 * values > len(roles.measurements) or (fits and values)):
            break
        if not any(cells) or END_LINE.fullmatch(cells[0]) or _is_sentence(cells):
            end = number
    return end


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
        if is_remark(cells, width, options):
            remarks.setdefault("Skipped as comments", []).append(line)
            continue
        if cells == layout.header and not options.keeps_every_row:
            remarks.setdefault("Skipped as repeats of the header", []).append(line)
            continue
        if not fits_table(cells, width, layout.shortest):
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
        rows.append(padded(cells, width))
    return lines, rows, remarks


#: The remark on the lines that each choice of ``ragged`` affects.
RAGGED = {
    "pad": "Too short, so padded with missing cells",
    "skip": "Of the wrong length, so skipped",
    "missing": "Of the wrong length, so read as missing",
}


def fits_table(cells: Row, width: int, shortest: int) -> bool:
    """Whether a row has as many cells as a row of the table, not counting blanks beyond."""
    return (shortest or width) <= len(cells) <= width or filled_length(cells) <= width < len(cells)


def _is_lost_reading(cells: Row, options: Options) -> bool:
    """Bare separators are a blank row in a spreadsheet, but a row without values in a log."""
    return options.keeps_every_row and len(cells) > 1


def is_remark(cells: Row, width: int, options: Options) -> bool:
    """Whether a line is a comment, or a sentence on its own such as a footnote."""
    if cells[0][:1] in "#%/!`" and is_comment(cells):
        fits = fits_table(cells, width, width)
        return not (fits and is_number(given_notation(options).kinds(cells[1:])).any())
    return len(cells) == 1 and width > 1 and not options.keeps_every_row and _is_sentence(cells)


def _is_sentence(cells: Row) -> bool:
    words = sum(map(str.isalpha, cells[0].split()))
    return is_lone(cells) and cells[0][:1].isalpha() and words > (1 if len(cells) == 1 else 3)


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
