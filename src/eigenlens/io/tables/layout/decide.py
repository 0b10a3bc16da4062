"""Deciding the layout of text or of a sheet: the names, the roles, and what the header adds."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.frames.cells import Kind, Notation, is_number, to_label
from eigenlens.frames.options import WHITESPACE, Options
from eigenlens.frames.roles import Columns, Roles, Row, decide_roles
from eigenlens.frames.vocabulary import DESCRIBED, FILLER_NAME, SUMMARY_NAME
from eigenlens.io.tables.layout.blocks import HEAD_CELLS, HEAD_ROWS, NO_ROWS, lines_named
from eigenlens.io.tables.layout.head import Head, is_markup, is_units, tell_apart
from eigenlens.io.tables.layout.records import (
    Record,
    filled_length,
    is_comment,
    is_lone,
    padded,
    shortened,
)
from eigenlens.io.tables.layout.rows import TextLayout, fits_table, is_remark

# A description is cut to this length in a name, and kept whole among the annotations.
_LONGEST_DESCRIPTION = 40


class _Heading(NamedTuple):
    """The indexes of the header's rows, and those of them that add to the names."""

    rows: range
    names: Row | None
    fields: int
    width: int
    others: Sequence[int] = ()
    #: What the file declares: the leading columns that are no measurements, and its rows.
    leading: int = 0
    length: int | None = None


def take_head(records: Iterable[Record], options: Options) -> list[Record]:
    """The first records that are not blank: enough to decide a layout."""
    head: list[Record] = []
    cells = rows = 0
    for record in records:
        if record.line > (options.skip_rows or 0) and any(record.cells):
            head.append(record)
            cells, rows = cells + len(record.cells), rows + (not is_comment(record.cells))
            if cells > HEAD_CELLS and rows >= HEAD_ROWS:
                break
    return head


def decide_layout(
    head: list[Record], options: Options, separator: str = ",", texts: Collection[int] = ()
) -> TextLayout:
    """Find the header and the role of each column. In a sheet's ``texts``, digits are labels."""
    if not head:
        raise InputError(NO_ROWS)
    head = _without_fillers(head)
    heading = _declared(head, options) or _found(head, options, separator == WHITESPACE)
    width, top, start = heading.width, heading.rows.start, heading.rows.stop
    header = head[start - 1].cells if heading.names else None
    body = [record.cells for record in head[start:] if record.cells != header]
    body = [row for row in body if not is_remark(row, width, options)]
    shortest = _trimmed_length(body, width) if heading.names else width
    least = 1 if options.ragged == "pad" else shortest
    rows = [padded(row, width) for row in body if fits_table(row, width, least)]
    # Footnotes say nothing about the columns.
    rows = rows[: len(rows) - len([*takewhile(_is_footnote, reversed(rows))])] or rows
    others = [padded(head[index].cells, width) for index in heading.others]
    declared = set(range(heading.leading))
    declared |= {x for x in texts if x < width and "".join(row[x] for row in rows).isdecimal()}
    for row in others if options.samples_in_columns else ():  # Averages beside the samples.
        summaries = {place for place, cell in enumerate(row) if SUMMARY_NAME.fullmatch(cell)}
        declared |= summaries if len(summaries) < sum(map(bool, row[1:])) else set()
    columns = Columns.of_text(heading.names, rows, width, options)
    roles = decide_roles(columns, options, declared)
    if heading.length is not None and roles.id is None and not options.no_id:
        roles = decide_roles(columns, replace(options, id="1"), declared)
    return TextLayout(
        roles,
        options,
        (*_heading_notes(head, heading, options), *roles.notes),
        annotations=_column_facts(others, roles, options.samples_in_columns) if others else None,
        separator=separator,
        first_line=head[start - 1].line + head[start - 1].lines if header else head[start].line,
        fields=heading.fields,
        shortest=shortest,
        header=header,
        declared=None if heading.length is None else (heading.length, head[top - 1].line),
    )


def _without_fillers(head: list[Record]) -> list[Record]:
    """A header of several rows that went through R or pandas has X.1, X.2 in its first row."""
    cells = ["" if FILLER_NAME.fullmatch(cell) else cell for cell in head[0].cells]
    if len(head) < 3 or cells.count("") - head[0].cells.count("") < 2 or not any(cells):
        return head
    stacked = not is_number(Notation().kinds(head[1].cells)).any()
    return [head[0]._replace(cells=cells), *head[1:]] if stacked else head


def _found(records: list[Record], options: Options, spaced: bool) -> _Heading:
    head, turned = Head(records, options, spaced), options.samples_in_columns
    rows, main = head.find_header()
    if main is None:
        return _Heading(rows, None, head.fields, head.unnamed_width())
    width = len(own := head.names(main))
    # Between the rows that label samples, a comment may announce the table.
    used = [row for row in rows if row >= main or not is_lone(head.rows[row])]
    cells = [own if row == main else padded(head.rows[row], width) for row in used]
    names = _joined_names(cells, used.index(main), np.flatnonzero(head.numeric[:width]), turned)
    rows = rows if turned or names != own else range(main, rows.stop)
    others = [row for row in used if row > main or (turned and row < main)]
    # Columns that the row of the samples' names leaves blank describe the features.
    leading = next((place for place, name in enumerate(own) if name), 0) if turned and others else 0
    names[:leading] = [x or y for x, y in zip(names[:leading], cells[-1], strict=False)]
    return _Heading(rows, names, max(head.fields, width), width, others, leading)


def _declared(records: list[Record], options: Options) -> _Heading | None:
    """A table under its size: rows and columns, and perhaps those that describe them, as in GCT."""
    top = int(is_lone(records[0].cells) and records[0].cells[0].startswith("#"))
    if options.skip_rows is not None or len(records) < top + 3:
        return None
    sizes, first, second = (record.cells for record in records[top : top + 3])
    counts = " ".join(sizes).split()
    if len(counts) not in (2, 4) or not all(x.isdecimal() and len(x) < 12 for x in counts):
        return None
    count, columns, *extra = map(int, counts)
    leading = (width := filled_length(first)) - columns
    fits = leading == 1 + extra[0] if extra else leading in (1, 2)
    if not fits or len(second) < width or (not top and len(sizes) >= width):
        return None
    if not top and is_number(Notation().kinds(first[leading:width])).all():
        return _Heading(range(1, 1), None, len(first), width, (), leading, count)
    rows = range(top + 1, min(top + 2 + (extra[1] if extra else 0), len(records)))
    return _Heading(rows, first[:width], len(first), width, rows[1:], leading, count)


def _joined_names(rows: list[Row], main: int, numeric: Array, turned: bool) -> Row:
    """The names in row ``main``, joined to as many other rows as tell the measurements apart.

    A row of descriptions below it is joined too, unless the columns are samples.
    """
    usable = [number for number, row in enumerate(rows) if number != main and not is_markup(row)]
    used, names = [main], rows[main]
    for number in sorted(usable, key=lambda number: abs(number - main)):
        if tell_apart(names, numeric):
            break
        wider = _stacked([rows[each] for each in sorted([*used, number])], numeric)
        if len(set(wider)) > len(set(names)) and any(wider[p] != names[p] for p in numeric):
            used, names = [*used, number], wider
    for row in rows[main + 1 :]:  # pandas writes the index's name on a row of its own.
        if not any(row[place] for place in numeric) and (len(used) > 1 or not names[0]):
            names = [cell or name for name, cell in zip(names, row, strict=True)]
    if turned:
        return names
    for row in reversed(rows[:main]):
        names = [name or cell for name, cell in zip(names, row, strict=True)]
    below = (rows[number] for number in usable if number > main and number not in used)
    worded = (row for row in below if not is_number(Notation().kinds(row)).any())
    distinct = (row for row in worded if tell_apart(row, numeric) and not is_units(row))
    return [*map(_described, names, next(distinct, []))] or names


def _stacked(rows: list[Row], numeric: Array) -> Row:
    """A name above several columns is written over the first of them."""
    spread: list[Row] = [[*accumulate(row, _or_left)] for row in rows[:-1]]
    names = [next(filter(None, reversed(cells)), "") for cells in zip(*rows, strict=True)]
    for place in numeric:
        parts = (row[place] for row in [*spread, rows[-1]] if row[place])
        names[place] = " ".join(dict.fromkeys(parts))
    return names


def _or_left(left: str, cell: str) -> str:
    return cell or left


def _described(name: str, description: str) -> str:
    letters = [re.sub(r"\W", "", text).lower() for text in (name, description)]
    if not name or not description or letters[0] == letters[1]:
        return name or description
    short = " ".join(description.split())
    if len(short) > _LONGEST_DESCRIPTION:
        short = short[:_LONGEST_DESCRIPTION].rstrip() + "…"
    return name + DESCRIBED + short


def _column_facts(rows: list[Row], roles: Roles, turned: bool) -> pd.DataFrame:
    """What the header's other rows say of each measurement, under a name for each row."""
    measured, places, facts = roles.measurements, set(roles.measurements), {}
    for number, row in enumerate(rows, 1):
        cells = [row[place] for place in measured]
        in_names = all(row[place] in roles.names[place] for place in measured)
        if not any(cells) or is_markup(row) or (in_names and not (turned or is_units(row))):
            continue
        name = next((cell for place, cell in enumerate(row) if cell and place not in places), "")
        keys = {cell.partition(": ")[0] for cell in cells if cell}
        if len(keys) == 1 and ": " in cells[0]:  # Cells such as "group: a" name their row.
            name, cells = keys.pop(), [cell.partition(": ")[2] for cell in cells]
        elif not turned:
            name = "unit" if is_units(row) else name if name.endswith(":") else ""
        name = name.strip("!#: ") or f"{'label' if turned else 'header row'} {number}"
        name = f"{name} ({number})" if name in facts else name
        facts[name] = to_label(pa.array(cells, pa.string()), roles.notation)
    return pd.DataFrame(facts, [roles.names[place] for place in measured])


def _is_footnote(row: Row) -> bool:
    return 2 * row.count("") > len(row) and not is_number(Notation().kinds(row)).any()


def _trimmed_length(rows: list[Row], width: int) -> int:
    """Several rows that end before columns of text were trimmed, and are not broken."""
    short = [row for row in rows if len(row) < width and not is_lone(row)]
    if len(short) < 2 or not all(row[-1] for row in short):
        return width
    shortest = min(map(len, short))
    kinds = Notation().kinds([cell for row in rows for cell in row[shortest:]])
    return shortest if Kind.TEXT in kinds and not is_number(kinds).any() else width


def _heading_notes(head: list[Record], heading: _Heading, options: Options) -> list[str]:
    def quote(rows: Sequence[int]) -> str:
        first = shortened(" ".join(filter(None, head[rows[0]].cells)))
        return f"{lines_named([head[row].line for row in rows])} ({first})"

    top, names = heading.rows.start, heading.names
    notes = [f"Skipped {quote(range(top))} above the table; see --skip-rows."] if top else []
    line = next(head[row].line for row in range(top, len(head)) if row not in heading.others)
    if options.header is None and names is None:
        notes.append(f"No header: line {line} is data; --header reads it as names.")
    elif options.header is None and is_number(Notation().kinds(names or ())).any():
        note = f"The numbers on line {line} are column names; --no-header reads them as data."
        notes.append(note)
    if heading.others:
        fate = "Kept as labels" if options.samples_in_columns else "Read as part of the header"
        notes.append(f"{fate}: {quote(heading.others)}; see --header-rows.")
    return notes
