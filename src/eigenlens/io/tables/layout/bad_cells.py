"""Accounting for the cells among the numbers that were not numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.wording import MOST_NAMED, counted, shell_word
from eigenlens.frames.cells import EITHER_MARK, Kind, Notation
from eigenlens.frames.options import Options
from eigenlens.frames.table import Table
from eigenlens.io.tables.layout.records import shortened
from eigenlens.io.tables.layout.rows import Layout, ParsedBlock

EITHER_MARK_ADVICE = (
    "could have a decimal mark or a thousands separator; say which mark is the decimal one with "
    "--decimal . or --decimal ,"
)


@dataclass(frozen=True)
class CellError:
    """A bad cell as the user would look for it. ``row`` is its ID."""

    row: Any
    column: str
    line: int
    text: str


def cell_errors(parsed: ParsedBlock, layout: Layout, ids: pd.Index) -> list[CellError]:
    """The block's bad cells, by row ID, column name and line."""
    if not parsed.bad_cells:
        return []
    names = [layout.roles.names[place] for place in layout.roles.measurements]
    rows = [cell.row for cell in parsed.bad_cells]
    return [
        CellError(row, names[cell.column], line, cell.text)
        for cell, row, line in zip(
            parsed.bad_cells, ids[rows], parsed.lines[rows].tolist(), strict=True
        )
    ]


def account_for(errors: Sequence[CellError], table: Table, options: Options) -> Table:
    """Refuse the bad cells that are still in the table, or note what they were read as."""
    if errors:
        rows, columns = set(table.values.index), set(table.values.columns)
        errors = [error for error in errors if error.row in rows and error.column in columns]
    if not errors:
        return table
    cells = ", ".join(
        f'{shortened(error.text)} (line {error.line}, column "{error.column}")'
        for error in errors[:MOST_NAMED]
    )
    if len(errors) > MOST_NAMED:
        cells += f" and {len(errors) - MOST_NAMED:,} more"
    if options.odd_cells != "error":
        meanings = {"number": "the number in them, or missing", "infinite": "unreadable"}
        meaning = meanings.get(options.odd_cells, "missing")
        return table.noting(f"Read {counted(len(errors), 'odd cell')} as {meaning}: {cells}.")
    first = errors[0]
    if EITHER_MARK.fullmatch(first.text):
        raise InputError(f"{cells} {EITHER_MARK_ADVICE}")
    ways = ["--odd-cells missing to read such cells as missing"]
    if not math.isnan(Notation().learn([first.text]).number_in(first.text)):
        # Prices, shares and flagged values are numbers. A limit such as <0.01 may not be one.
        ways.insert(first.text[0] in "<>≤≥#", "--odd-cells number to take the number in them")
    if len(names := dict.fromkeys(error.column for error in errors)) <= MOST_NAMED:
        labels = " ".join(f"--label {shell_word(name)}" for name in names)
        # A failed reading has few spellings. Many, such as 2010-11, are no numbers at all.
        spellings = {error.text for error in errors}
        many = len(ways) == 1 and len(spellings) > MOST_NAMED * len(names)
        ways.insert(0 if many else len(ways), f"{labels} if that is no measurement")
    if Kind.NUMBER in Notation().kinds([first.text]):
        mark = max(".,", key=first.text.rfind)
        ways.append(f"--decimal {mark} if that is the decimal mark")
    if options.order:
        ways.append("the answer among those of --order")
    if not table.has_header and first.line == errors[-1].line:
        ways.append("--header if the first line holds names")
    raise InputError(
        f"{counted(len(errors), 'cell')} among the numbers cannot be read: {cells}; pass "
        f"{', or '.join(ways)}"
    )
