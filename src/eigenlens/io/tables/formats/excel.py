"""Workbooks: Excel's formats and OpenDocument."""

import io
import re
import zipfile
from dataclasses import replace
from datetime import date, time
from itertools import compress, count
from typing import IO, Any

import python_calamine as calamine

from eigenlens.core.errors import InputError
from eigenlens.core.wording import listed
from eigenlens.frames.cells import Notation
from eigenlens.frames.lookup import locate
from eigenlens.frames.options import Options
from eigenlens.io.tables.formats.detect import Opened
from eigenlens.io.tables.layout.blocks import Contents
from eigenlens.io.tables.layout.decide import decide_layout, take_head
from eigenlens.io.tables.layout.records import Record, chosen_lines, is_lone, refuse_second_table
from eigenlens.io.tables.layout.rows import read_records

# A sheet without numbers in so many rows is a cover sheet.
_HEAD_ROWS = 200
# So is one of mostly text, such as a list of contents, if another has this many times its numbers.
_CONTENTS = 10
# Calamine holds every cell up to the last, so a longer run of empty rows is cut to this length.
_LONGEST_GAP = 1000
_ROW_NUMBER = re.compile(rb'(<(?:\w+:)?(?:row|c)\b[^>]*?\br="[A-Z]*)(\d+)')


def read(file: Opened, options: Options) -> Contents:
    """The chosen sheet, or else the first visible one with rows of numbers. Lines are rows."""
    try:
        book = calamine.CalamineWorkbook.from_filelike(_without_long_gaps(file.stream))
        name = _sheet_name(book, options.sheet)
        rows = _rows(book, name)
    except calamine.CalamineError as error:
        raise InputError(
            f"this workbook is damaged or protected ({error}); save it again, without a password"
        ) from error
    # Sheets and text files share one set of rules, so numbers get the decimal mark of the text.
    mark = Notation.of(options).learn([x for row in rows for x in row if type(x) is str]).decimal
    spelt = ([_spelt(cell, mark) for cell in row] or [""] for row in rows)
    records = [Record(line, cells) for line, cells in enumerate(spelt, 1)]
    if options.key is not None:
        lines = chosen_lines(records, options.key)
        records = records[lines.start - 1 : lines.stop - 1]
    elif not options.keeps_every_row:
        refuse_second_table(records[options.skip_rows :])
    margin = min((next(compress(count(), x.cells), len(x.cells)) for x in records), default=0)
    records = [Record(line, cells[margin:] or [""]) for line, cells, _ in records]
    columns = list(zip(*rows, strict=True))[margin:]
    typed = [any(type(cell) in (int, float) for cell in column) for column in columns]
    texts = [place for place, numbers in enumerate(typed) if not numbers] if any(typed[1:]) else []
    layout = decide_layout(take_head(records, options), options, texts=texts)
    others = [other for other in book.sheet_names if other != name]
    note = f'Sheet "{name}"' + (f"; --sheet chooses among {listed(others)}." if others else ".")
    return replace(layout, notes=(*layout.notes, note)), read_records(records, layout, last=True)


def _sheet_name(book: Any, wanted: str | None) -> str:
    shown = (calamine.SheetVisibleEnum.Visible, calamine.SheetTypeEnum.WorkSheet)
    if wanted is not None:
        return str(book.sheet_names[locate(wanted, book.sheet_names, "--sheet", "sheet")])
    names = [str(x.name) for x in book.sheets_metadata if (x.visible, x.typ) == shown]
    if len(names) == 1:
        return names[0]
    sizes, numbers = {}, {}
    for name in names:
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=_HEAD_ROWS)
        sizes[name] = sum(len(row) - row.count("") for row in rows)
        counts = [sum(type(cell) in (int, float) for cell in row) for row in rows]
        if sum(count > 1 for count in counts) > 1:
            numbers[name] = sum(counts)
            if 2 * numbers[name] > sizes[name]:
                break
    if numbers:
        return next(x for x in numbers if _CONTENTS * numbers[x] > max(numbers.values()))
    if not any(sizes.values()):
        raise InputError("no visible sheet holds any cells; name a hidden one with --sheet")
    return max(sizes, key=sizes.__getitem__)


def _rows(book: Any, name: str) -> list[list[Any]]:
    """The cells as the sheet shows them: a merged label stands in each cell that it covers."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:  # As in OpenDocument.
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    # By default an error such as #DIV/0! would arrive as a blank.
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, right) in merged:
        if top < len(rows) and left < len(rows[top]) and not is_lone(rows[top]):
            cell = rows[top][left]
            end = 1 + (left if top and type(cell) is float else right)  # It was measured once.
            for row in rows[top : bottom + 1]:
                row[left:end] = [cell] * len(row[left:end])
    return rows


def _spelt(cell: Any, decimal: str | None) -> str:
    if type(cell) in (int, float):
        return repr(cell).removesuffix(".0").replace(".", decimal or ".")
    if isinstance(cell, calamine.CellError):
        return str(cell.value)
    return cell.isoformat() if isinstance(cell, date | time) else str(cell).strip()


def _without_long_gaps(stream: IO[bytes]) -> IO[bytes]:
    """An .xlsx file in which stray cells far below a sheet's rows have moved up."""
    parts = {}
    if zipfile.is_zipfile(stream):
        with zipfile.ZipFile(stream) as archive:
            for member in archive.infolist():
                if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member.filename):
                    with archive.open(member) as sheet:
                        size = re.search(rb'dimension ref="[^"]*?(\d+)"', sheet.read(4096))
                    # A row with a cell takes over 30 bytes.
                    if size and int(size[1]) > _LONGEST_GAP + member.file_size / 30:
                        parts[member.filename] = _closed_up(archive.read(member))
            if parts:
                with zipfile.ZipFile(stream := io.BytesIO(), "w") as copy:
                    for name in archive.namelist():
                        copy.writestr(name, parts.get(name) or archive.read(name))
    stream.seek(0)
    return stream


def _closed_up(sheet: bytes) -> bytes:
    moved, above = {0: 0}, 0
    for row in sorted({int(match[2]) for match in _ROW_NUMBER.finditer(sheet)}):
        moved[row], above = moved[above] + min(row - above, _LONGEST_GAP), row
    return _ROW_NUMBER.sub(lambda match: b"%s%d" % (match[1], moved[int(match[2])]), sheet)
