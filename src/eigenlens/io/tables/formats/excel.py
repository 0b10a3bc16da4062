"""Workbooks: Excel's formats and OpenDocument."""

from datetime import date, time
from typing import IO, Any

import python_calamine as calamine

from eigenlens.core.errors import InputError
from eigenlens.core.wording import listed
from eigenlens.frames.lookup import position, unknown
from eigenlens.frames.options import Options
from eigenlens.io.tables.layout.assemble import RawTable, assemble
from eigenlens.io.tables.layout.rows import Record, decide_layout, read_records, take_head

# A sheet without numbers in so many rows is a cover sheet.
_HEAD_ROWS = 200


def read_workbook(stream: IO[bytes], options: Options) -> RawTable:
    """The chosen sheet, or else the first visible one with rows of numbers. Lines are rows."""
    try:
        book = calamine.CalamineWorkbook.from_filelike(stream)
        name = _sheet_name(book, options.sheet)
        # By default an error such as #DIV/0! would arrive as a blank.
        rows = _sheet(book, name).to_python(skip_empty_area=False, preserve_errors=True)
    except calamine.CalamineError as error:
        raise InputError(
            f"this is no workbook, or a damaged or protected one ({error}); "
            "unpack it if it is an archive, or save it again"
        ) from error
    margin = min((_first_filled(row) for row in rows), default=0)
    mark = options.decimal or "."
    records = [
        Record(line, [_text(cell, mark) for cell in row[margin:]] or [""])
        for line, row in enumerate(rows, 1)
    ]
    layout = decide_layout(take_head(records, options), options)
    raw = assemble(read_records(records, layout), layout)
    others = [other for other in book.sheet_names if other != name]
    note = f'Sheet "{name}"' + (f"; --sheet chooses among {listed(others)}." if others else ".")
    return RawTable(raw.table.noting(note), raw.errors)


def _sheet_name(book: Any, wanted: str | None) -> str:
    if wanted is not None:
        if (place := position(wanted, book.sheet_names)) is None:
            raise unknown("--sheet", wanted, book.sheet_names, "sheet")
        return str(book.sheet_names[place])
    filled = []
    for sheet in book.sheets_metadata:
        shown = sheet.visible == calamine.SheetVisibleEnum.Visible
        if shown and sheet.typ == calamine.SheetTypeEnum.WorkSheet:
            rows = _sheet(book, sheet.name).to_python(nrows=_HEAD_ROWS)
            if sum(sum(isinstance(cell, float) for cell in row) > 1 for row in rows) > 1:
                return str(sheet.name)
            if rows:
                filled.append((sum(map(len, rows)), str(sheet.name)))
    if not filled:
        raise InputError("no visible sheet holds any cells; name a hidden one with --sheet")
    return max(filled, key=lambda each: each[0])[1]


def _sheet(book: Any, name: str) -> Any:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _first_filled(row: list[Any]) -> int:
    return next((place for place, cell in enumerate(row) if cell != ""), len(row))


def _text(cell: Any, decimal: str) -> str:
    """A cell as text with every digit, so that sheets and text files share one set of rules."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, calamine.CellError):
        return str(cell.value)
    return cell.isoformat() if isinstance(cell, date | time) else str(cell).strip()
