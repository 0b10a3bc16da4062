"""CSV, TSV and whitespace tables, block by block.

Arrow reads a block of plain rows. Any other is read again cell by cell, which is slower but knows
the line of everything it finds.
"""

from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, compress, islice, repeat
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.progress import track
from eigenlens.core.threads import read_ahead
from eigenlens.frames.cells import EITHER_MARK, Kind, is_number
from eigenlens.frames.options import WHITESPACE, Options
from eigenlens.frames.roles import given_notation
from eigenlens.frames.vocabulary import may_name_codes
from eigenlens.io.tables.formats.arrow_csv import read_with_arrow
from eigenlens.io.tables.formats.text import (
    Text,
    find_separator,
    lines_of,
    occurrences,
    split_lines,
)
from eigenlens.io.tables.layout.assemble import RawTable, assemble, join_blocks
from eigenlens.io.tables.layout.bad_cells import EITHER_MARK_ADVICE
from eigenlens.io.tables.layout.decide import decide_layout, take_head
from eigenlens.io.tables.layout.records import Record
from eigenlens.io.tables.layout.rows import (
    Layout,
    ParsedBlock,
    read_records,
)
from eigenlens.io.tables.layout.sections import chosen_section, refuse_second_table

#: Large enough to repay the calls for each block, and small enough to share among threads.
BLOCK_BYTES = 2**22
# The first block is split into lines to find the layout, so it is this many times smaller.
_HEAD_SHARE = 8
# The first block has so many lines, which leaves room for a long title.
_HEAD_LINES = 100
# A plain table's layout is decided from so many lines, and checked on so many more further down.
_PLAIN_LINES, _PROBES = 16, 12
# Lines of this length are no title, so fewer of them will do.
_LONG_LINE, _LONG_LINES = 2**16, 16
_BLOCKS_AT_ONCE = 12
_SAMPLE_BYTES = 2**20
_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", WHITESPACE: "spaces"}


class Block(NamedTuple):
    """Whole lines of a file: the number of the first, their count, and their bytes."""

    line: int
    lines: int
    data: bytes
    last: bool = False


def read_delimited(stream: IO[bytes], path: Path | None, options: Options) -> RawTable:
    """The whole stream. ``path`` is set if the stream is just that file."""
    layout, rows = read_rows(stream, path, options)
    refuse_either_mark(layout)
    return assemble(rows, layout)


def read_rows(stream: IO[bytes], path: Path | None, options: Options) -> tuple[Layout, ParsedBlock]:
    """The same as its layout and its parsed rows."""
    layout, blocks = open_blocks(stream, options)
    # Closing ends the threads that read ahead.
    with closing(_parsed_blocks(blocks, layout)) as parsed_blocks:
        return layout, join_blocks(parsed_blocks, _estimated_rows(path) if path else 0)


def open_blocks(
    stream: IO[bytes], options: Options, layout: Layout | None = None
) -> tuple[Layout, Iterator[Block]]:
    """The layout, unless it is known, and the blocks for ``read_block``. There is at least one."""
    sizes = chain([BLOCK_BYTES // _HEAD_SHARE], repeat(BLOCK_BYTES))
    text = Text(lambda: stream.read(next(sizes)), options.encoding)
    blocks = text.blocks()
    if options.key is not None:
        blocks = _chosen_table(b"".join(blocks), options)
    start: list[bytes] = []
    lines: list[str] = []
    for data in blocks:
        start += data.splitlines(keepends=True)
        lines += lines_of(data)
        head = lines[options.skip_rows or 0 :]
        if (
            sum(x[0] not in "#!\n" for x in head[: 100 * _HEAD_LINES]) >= _HEAD_LINES
            or sum(len(x) > _LONG_LINE and x[0] not in "#!" for x in head) >= _LONG_LINES
        ):
            break
    layout = layout or text_layout(lines, text.encoding, options)
    body = b"".join(start[layout.first_line - 1 :])
    return layout, _numbered(chain([body], blocks), layout.first_line)


def text_layout(lines: list[str], encoding: str, options: Options) -> Layout:
    """The layout of a file that starts with these lines."""
    skipped = options.skip_rows or 0
    lines = lines[skipped:]
    separator = options.separator or find_separator(lines)
    layout = _plain_layout(lines, separator, skipped + 1, options)
    if layout is None:
        head = take_head(split_lines(lines, separator, skipped + 1), options)
        if not options.keeps_every_row:
            refuse_second_table(head)
        layout = decide_layout(head, options, separator)
        if separator == ";" and layout.roles.notation.decimal is None:
            # Semicolons come from countries in which a point may group thousands.
            rows = (x.cells for x in head if x.line >= layout.first_line)
            cells = (x[p] for x in rows for p in layout.roles.measurements if p < len(x))
            layout = replace(layout, either_mark=next(filter(EITHER_MARK.fullmatch, cells), ""))
    dialect = [f"separated by {_SEPARATOR_NAMES.get(separator, repr(separator))}"]
    dialect = dialect if len(layout.roles.names) > 1 else ["in one column"]
    if layout.roles.notation.decimal == ",":
        dialect.append("with decimal commas")
    if layout.roles.notation.grouped and not options.decimal:
        dialect.append("with thousands separators")
    notes = [f"Text in {encoding}, {', '.join(dialect)}.", *layout.notes]
    return replace(layout, notes=tuple(notes))


def refuse_either_mark(layout: Layout) -> None:
    """Stop at a table in which no cell shows what the point in 1.234 means."""
    if layout.either_mark:
        raise InputError(f'"{layout.either_mark}" {EITHER_MARK_ADVICE}')


def read_block(block: Block, layout: Layout) -> ParsedBlock:
    """The rows in a block."""
    end = block.line + block.lines - layout.first_line
    if block.last and layout.rows is not None and end < layout.rows:
        raise InputError(
            f"the file declares {layout.rows:,} rows and has {end:,}, so it seems cut short; copy "
            f"it again, or pass --skip-rows {layout.sizes_line} to read what is there"
        )
    if parsed := read_with_arrow(block.data, block.line, block.lines, layout):
        return parsed
    records = list(split_lines(lines_of(block.data), layout.separator, block.line))
    if not layout.options.keeps_every_row:
        header = [Record(block.line - 1, layout.header)] if layout.header else []
        refuse_second_table([*header, *records], whole=False)
    return read_records(records, layout, block.last)


def _plain_layout(lines: list[str], separator: str, line: int, options: Options) -> Layout | None:
    """The layout from a few rows, if they and some further down leave nothing in doubt."""
    if len(lines) < 4 * _PLAIN_LINES or options.order:
        return None
    head = list(split_lines(lines[:_PLAIN_LINES], separator, line))
    probes = lines[_PLAIN_LINES :: len(lines) // _PROBES + 1]
    rows = [x.cells for x in (*head[1:], *split_lines(probes, separator))]
    if any(len(row) != len(rows[0]) or not row[0] for row in rows):
        return None
    kinds = given_notation(options).kinds([*chain.from_iterable(rows)]).reshape(len(rows), -1)
    numeric = np.asarray(is_number(kinds).all(axis=0))
    if not (numeric | (kinds == Kind.TEXT).all(axis=0)).all():
        return None
    if any(map(may_name_codes, compress(head[0].cells[1:], numeric[1:]))):
        return None
    with suppress(InputError):
        layout = decide_layout(take_head(head, options), options, separator)
        roles = layout.roles
        named = layout.header != head[0].cells and roles.has_header
        counts = numeric[0] and (roles.id == 0 or may_name_codes(roles.names[0]))
        marked = roles.notation.decimal or Kind.NUMBER not in kinds
        return layout if marked and not (named or (counts and roles.id_is_guess)) else None
    return None


def _chosen_table(data: bytes, options: Options) -> Iterator[bytes]:
    """The table under ``--key``. The lines above it turn blank, and so keep their numbers."""
    lines = lines_of(data)
    records = list(split_lines(lines, options.separator or find_separator(lines)))
    span = chosen_section(records, str(options.key)).lines
    rows = data.splitlines(keepends=True)[span.start - 1 : span.stop - 1]
    yield b"\n" * (span.start - 1) + b"".join(rows)


def _parsed_blocks(blocks: Iterator[Block], layout: Layout) -> Generator[ParsedBlock, None, None]:
    def read() -> Iterator[ParsedBlock]:
        while batch := list(islice(blocks, _BLOCKS_AT_ONCE)):
            yield from read_ahead(lambda block: read_block(block, layout), batch)

    yield from track(read(), "Reading")


def _estimated_rows(path: Path) -> int:
    """The rows in a file, judging by its first bytes."""
    if path.stat().st_size <= _SAMPLE_BYTES:
        return 0
    with path.open("rb") as stream:
        sample = stream.read(_SAMPLE_BYTES)
    # Only lines as long as most are rows: a file may start with many short ones.
    lengths = sorted(map(len, sample.splitlines(keepends=True))) or [1]
    middle = int(np.searchsorted(np.cumsum(lengths), len(sample) / 2))
    return path.stat().st_size // lengths[middle]


def _numbered(blocks: Iterator[bytes], line: int) -> Iterator[Block]:
    """A short block joins the one before, so that footnotes lie in the last with rows above."""
    held = next(blocks)
    for data in blocks:
        if len(data) < BLOCK_BYTES // _HEAD_SHARE and len(held) < 2 * BLOCK_BYTES:
            held += data
            continue
        yield Block(line, count := occurrences("\n", held), held)
        line, held = line + count, data
    held = held.rstrip(b"\r\n") + b"\n"
    yield Block(line, occurrences("\n", held), held, last=True)
