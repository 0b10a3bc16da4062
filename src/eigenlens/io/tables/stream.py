"""Reading rows as they arrive, one to a line, without ever waiting for more than is needed."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import IO, Any

import numpy as np

from eigenlens.core.errors import InputError, file_errors
from eigenlens.frames.options import LENIENT, Options
from eigenlens.frames.table import Table
from eigenlens.io.tables.formats.delimited import text_layout
from eigenlens.io.tables.formats.text import Text, lines_of, split_lines
from eigenlens.io.tables.layout.blocks import ParsedBlock
from eigenlens.io.tables.layout.records import Record
from eigenlens.io.tables.layout.rows import TextLayout, read_records
from eigenlens.io.tables.scan.passes import chosen_block

_MOST_AT_ONCE = 2**18
# Lines to wait for a readable row, before the layout is decided without one.
_PATIENCE = 50


def stream_rows(
    stream: IO[bytes], *, name: str = "standard input", **options: Any
) -> Iterator[Table]:
    """Yield a small table for the lines that have arrived, each time that some have.

    The layout is decided at the first readable row. Every table then has the same columns. What
    cannot be read comes out as NaN with a note; only empty lines and comments give no row.
    The options are those of ``read_table``. Pass a model's ``features``: one row says little.
    """
    given = replace(Options.of({**LENIENT, **options}), ragged="missing")
    given = replace(given, odd_cells="missing") if given.odd_cells == "error" else given
    if given.samples_in_columns:
        raise InputError("samples in columns cannot be read as they arrive; give a file")
    with file_errors(name):
        read = partial(getattr(stream, "read1", stream.read), _MOST_AT_ONCE)
        text = Text(read, given.encoding, live=True)
        batches = (lines_of(block, live=True) for block in text.blocks())
        layout, first = _await_layout(batches, text.encoding, given)
        if layout is None:
            return
        line, row, notes = 1, 1, layout.notes
        for lines in chain([first], batches):
            parsed = _parsed(lines, layout, line)
            table = chosen_block(parsed, layout, row).table
            line, row = line + len(lines), row + len(parsed.lines)
            if len(table.values):
                yield replace(table, name=name, notes=(*notes, *table.notes))
                notes = ()


def _await_layout(
    batches: Iterator[list[str]], encoding: str, options: Options
) -> tuple[TextLayout | None, list[str]]:
    """The layout once a row makes sense by it, and the lines so far."""
    layout, lines = None, []
    for batch in batches:
        lines += batch
        if not "".join(lines[options.skip_rows :]).strip():
            continue
        # A stray quote must not swallow the lines after it.
        closed = [line.replace('"', "") if line.count('"') % 2 else line for line in lines]
        layout = text_layout(closed, encoding, options)
        numbers, named = _parsed(lines, layout, 1).numbers, layout.roles.has_header
        # What seems a title above one headerless row may be the header above a broken row.
        titled = layout.first_line > 1 and len(numbers) < 2
        fits = named or (numbers.shape[1] >= len(options.features) and not titled)
        if len(lines) > _PATIENCE or (fits and np.isfinite(numbers).any()):
            break
    return layout, lines


def _parsed(lines: list[str], layout: TextLayout, first: int) -> ParsedBlock:
    records: list[Record] = []
    mark = layout.separator
    for number, line in enumerate(lines, first):
        # A quote that stays open shows that the line broke off.
        broken = line.count('"') % 2 and f'{mark}"' in mark + line
        records += [Record(number, ["?"])] if broken else split_lines([line], mark, number)
    return read_records(records, layout)
