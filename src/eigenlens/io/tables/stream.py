"""Reading rows as they arrive, one to a line, without ever waiting for more than is needed."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np

from eigenlens.core.errors import InputError, file_errors
from eigenlens.frames.options import LENIENT, Options
from eigenlens.frames.selection import choose_in_block
from eigenlens.frames.table import Table
from eigenlens.io.tables.formats.delimited import text_layout
from eigenlens.io.tables.formats.text import Text, lines_of, split_lines
from eigenlens.io.tables.layout.assemble import block_table
from eigenlens.io.tables.layout.bad_cells import account_for, cell_errors
from eigenlens.io.tables.layout.records import Record
from eigenlens.io.tables.layout.rows import Layout, ParsedBlock, read_records

_MOST_AT_ONCE = 2**18
# Lines to wait for a readable row, before the layout is decided without one.
_PATIENCE = 50


def stream_rows(
    stream: IO[bytes], *, name: str = "standard input", **options: Any
) -> Iterator[Table]:
    """Yield a small table for the lines that have arrived, each time that some have.

    The layout is decided at the first readable row. Every table then has the same columns. What
    cannot be read comes out as NaN with a note; only empty lines and comments give no row.

    Parameters
    ----------
    stream
        Delimited text, as bytes.
    name
        What the tables and errors call the stream.
    **options
        As for ``read_table``. Pass a model's ``features``: one row says little about its columns.
    """
    given = replace(Options.of({**LENIENT, **options}), ragged="missing")
    given = replace(given, odd_cells="missing") if given.odd_cells == "error" else given
    if given.samples_in_columns:
        raise InputError("samples in columns cannot be read as they arrive; give a file")
    with file_errors(name):
        read = partial(getattr(stream, "read1", stream.read), _MOST_AT_ONCE)
        text = Text(read, given.encoding, live=True)
        batches = (lines_of(block, live=True) for block in text.blocks())
        layout, lines = _await_layout(batches, text.encoding, given)
        line, row = 1, 1
        notes = layout.notes if layout else ()
        while layout and lines is not None:
            parsed = read_records(_records(lines, layout.separator, line), layout)
            table = _chosen_table(parsed, layout, row)
            line, row = line + len(lines), row + len(parsed.lines)
            if len(table.values):
                yield replace(table, name=name, notes=(*notes, *table.notes))
                notes = ()
            lines = next(batches, None)


def _await_layout(
    batches: Iterator[list[str]], encoding: str, options: Options
) -> tuple[Layout | None, list[str] | None]:
    lines: list[str] = []
    for batch in batches:
        lines += batch
        if not "".join(lines[options.skip_rows or 0 :]).strip():
            continue
        layout = _layout(lines, encoding, options)
        parsed = read_records(_records(lines, layout.separator, 1), layout)
        if len(lines) > _PATIENCE or _is_settled(parsed.numbers, layout):
            return layout, lines
    blank = not "".join(lines[options.skip_rows or 0 :]).strip()
    return (None, None) if blank else (_layout(lines, encoding, options), lines)


def _layout(lines: list[str], encoding: str, options: Options) -> Layout:
    # A stray quote must not swallow the lines after it.
    lines = [line.replace('"', "") if line.count('"') % 2 else line for line in lines]
    return text_layout(lines, encoding, options)


def _is_settled(numbers: Any, layout: Layout) -> bool:
    """Whether a row has been read that makes sense by this layout."""
    enough = layout.roles.has_header or numbers.shape[1] >= len(layout.options.features)
    # What seems a title above one headerless row may be the header above a broken row.
    titled = not layout.roles.has_header and layout.first_line > 1 and len(numbers) < 2
    return enough and not titled and bool(np.isfinite(numbers).any())


def _records(lines: list[str], separator: str, first: int) -> Iterator[Record]:
    for number, line in enumerate(lines, first):
        # A quote that stays open shows that the line broke off.
        broken = line.count('"') % 2 and f'{separator}"' in separator + line
        yield from [Record(number, ["?"])] if broken else split_lines([line], separator, number)


def _chosen_table(parsed: ParsedBlock, layout: Layout, first_row: int = 1) -> Table:
    """One block of many as a table, with the flags applied. All have the same columns."""
    table = block_table(parsed, layout, first_row)
    errors = cell_errors(parsed, layout, table.values.index)
    return account_for(errors, choose_in_block(table, layout.options)[0], layout.options)
