"""Rows of text read cell by cell, which is slow but knows the line of everything that it finds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from eigenlens.core.errors import InputError
from eigenlens.core.wording import counted
from eigenlens.frames.cells import Kind, Notation, is_number, shape_of, to_text
from eigenlens.frames.options import Options
from eigenlens.frames.roles import Row
from eigenlens.frames.vocabulary import END_LINE
from eigenlens.io.tables.layout.blocks import Layout, ParsedBlock, parse_cells
from eigenlens.io.tables.layout.records import Record, is_comment, is_lone, padded, shortened

#: The remark on the lines that each choice of ``ragged`` affects.
RAGGED = {
    "pad": "Too short, so padded with missing cells",
    "skip": "Of the wrong length, so skipped",
    "missing": "Of the wrong length, so read as missing",
}


@dataclass(frozen=True, eq=False)
class TextLayout(Layout):
    """The layout of text or of a sheet."""

    separator: str = ","
    #: The line on which the data starts.
    first_line: int = 1
    #: The cells in a usual row, with the blanks that a trailing separator leaves.
    fields: int = 0
    #: The cells that a row needs, if the file leaves out empty cells at the end.
    shortest: int = 0
    #: The header's last line, which files that were joined end to end repeat.
    header: Row | None = None
    #: The number of rows that the file declares, and the line on which it does.
    declared: tuple[int, int] | None = None
    #: A cell such as 1.234, if nothing shows whether its point groups thousands.
    either_mark: str = ""


def read_records(records: Sequence[Record], layout: TextLayout, last: bool = False) -> ParsedBlock:
    """The rows of data among these. The ``last`` records of a file may end in footnotes."""
    roles, width = layout.roles, len(layout.roles.names)
    end = _end_of_table(records, layout) if last else len(records)
    rows, remarks = _regular_rows(records[:end], layout)
    if footer := [record.line for record in records[end:] if any(record.cells)]:
        remarks["Skipped below the table"] = footer
    cells = pa.array([cell for row in rows.values() for cell in row], pa.large_string())
    lines, starts = np.array([*rows], np.int64), np.arange(len(rows)) * width
    measured = cells.take((starts[:, None] + np.array(roles.measurements, int)).ravel())
    if roles.notation.decimal is None:
        roles = replace(roles, notation=roles.notation.learn(measured.unique().to_pylist()))
        if roles.notation.decimal == ",":
            remarks["Decimal commas"] = [*rows][:1]
    places = list(roles.measurements)
    numbers, bad_cells = parse_cells(measured, lines, places, roles, layout.options.odd_cells)
    texts = [to_text(cells.take(starts + place).cast(pa.string())) for place in roles.texts]
    return ParsedBlock(numbers, texts, lines, bad_cells, remarks)


def fits_table(cells: Row, width: int, shortest: int = 0) -> bool:
    """Whether a row has as many cells as a row of the table, not counting blanks beyond."""
    return len(cells) >= (shortest or width) and not any(cells[width:])


def is_remark(cells: Row, width: int, options: Options) -> bool:
    """Whether a line is a comment, or a sentence on its own such as a footnote."""
    if is_comment(cells):
        return not (fits_table(cells, width) and is_number(Notation().kinds(cells[1:])).any())
    return len(cells) == 1 and width > 1 and not options.keeps_every_row and _is_sentence(cells)


def _is_sentence(cells: Row) -> bool:
    words = sum(map(str.isalpha, cells[0].split()))
    padded_row = len(cells) > 1  # A footnote there may start with its number.
    return is_lone(cells) and (words > 3 if padded_row else words > 1 and cells[0][0].isalpha())


def _end_of_table(records: Sequence[Record], layout: TextLayout) -> int:
    """After the last row of data, a blank line or a line such as "Source: …" ends the table."""
    roles, end = layout.roles, len(records)
    if layout.options.keeps_every_row or not roles.measurements or layout.declared:
        return end
    first = next((x.cells for x in records if x.line >= layout.first_line and any(x.cells)), [""])
    shape = shape_of(first[0])
    for number in reversed(range(len(records))):
        line, cells, _ = records[number]
        if line < layout.first_line or ("9" in shape and shape_of(cells[0]) == shape):
            break
        kinds = roles.notation.kinds(cells)
        places = np.flatnonzero((kinds > Kind.MISSING) & (kinds < Kind.TEXT))
        fits = fits_table(cells, len(roles.names), layout.shortest)
        fits = fits and bool(np.isin(places, roles.measurements).any())
        # A setting such as "Scans,16" fits a table of two columns, but has a word for its axis.
        setting = len(cells) == 2 and kinds[0] == Kind.TEXT and shape and not shape.strip("9.,-")
        if not setting and (2 * len(places) > len(roles.measurements) or fits):
            break
        start = next(filter(None, cells), "")
        if not start or END_LINE.fullmatch(start) or _is_sentence(cells):
            end = number
    return end


def _regular_rows(
    records: Sequence[Record], layout: TextLayout
) -> tuple[dict[int, Row], dict[str, list[int]]]:
    """The cells on each line of data, all of one length, and remarks on the other lines."""
    options, width = layout.options, len(layout.roles.names)
    rows: dict[int, Row] = {}
    remarks: dict[str, list[int]] = {}
    for line, cells, _ in records:
        # Bare separators are a blank row in a spreadsheet, but a row without values in a log.
        if line < layout.first_line or not (any(cells) or (options.keeps_every_row and cells[1:])):
            continue
        if is_remark(cells, width, options):
            remark = "Skipped as comments"
        elif cells == layout.header and not options.keeps_every_row:
            remark = "Skipped as repeats of the header"
        elif fits_table(cells, width, layout.shortest):
            rows[line], remark = padded(cells, width), "" if any(cells) else "Without any value"
        elif options.ragged == "error" or (options.ragged == "pad" and len(cells) > width):
            raise _ragged(line, cells, layout)
        else:
            remark = RAGGED[options.ragged]
            if options.ragged != "skip":
                kept = width if options.ragged == "pad" else int(layout.roles.id == 0)
                rows[line] = padded(cells[:kept], width)
        if remark:
            remarks.setdefault(remark, []).append(line)
    return rows, remarks


def _ragged(line: int, cells: Row, layout: TextLayout) -> InputError:
    width = len(layout.roles.names)
    remedy = "pass --ragged pad to fill it with missing cells"
    if len(cells) > width:
        remedy = "put quotes around cells that hold the separator, or give the right --separator"
        if len(cells) > 2 * width and not is_number(Notation().kinds(cells)).any():
            remedy = f"pass --skip-rows {line - 1} if the table starts here"
    return InputError(
        f"line {line} has {counted(len(cells), 'cell')} and the "
        f"{'header' if layout.roles.has_header else 'table'} has {width:,}: "
        f"{shortened(layout.separator.join(cells))}; {remedy}, or pass --ragged skip to leave such "
        "rows out"
    )
