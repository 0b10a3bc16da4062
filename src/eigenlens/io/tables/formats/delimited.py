"""CSV, TSV and whitespace tables, block by block.

Arrow reads a block of plain rows. Any other is read again cell by cell, which is slower but knows
the line of everything it finds.
"""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice, repeat
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from eigenlens.core.progress import track
from eigenlens.core.threads import read_ahead
from eigenlens.frames.cells import EITHER_MARK
from eigenlens.frames.options import WHITESPACE, Options
from eigenlens.io.tables.formats.arrow_csv import read_with_arrow
from eigenlens.io.tables.formats.text import (
    Text,
    find_separator,
    lines_of,
    occurrences,
    split_lines,
)
from eigenlens.io.tables.layout.assemble import RawTable, assemble, join_blocks
from eigenlens.io.tables.layout.rows import (
    Layout,
    ParsedBlock,
    decide_layout,
    read_records,
    take_head,
)

#: Large enough to repay the calls for each block, and small enough to share among threads.
BLOCK_BYTES = 2**22
# The first block is split into lines to find the layout, so it is this many times smaller.
_HEAD_SHARE = 8
# The separator is sought within so many lines, which leaves room for a long title.
_HEAD_LINES = 100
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


def read_delimited(stream: IO[bytes], path: Path | None, options: Options) -> RawTable:
    """The whole stream. ``path`` is set if the stream is just that file."""
    layout, rows = read_rows(stream, path, options)
    return assemble(rows, layout)


def read_rows(stream: IO[bytes], path: Path | None, options: Options) -> tuple[Layout, ParsedBlock]:
    """The same as its layout and its parsed rows."""
    layout, blocks = open_blocks(stream, options)
    with closing(
        _parsed_blocks(blocks, layout)
    ) as parsed_blocks:  # Closing ends the threads that read ahead.
        return layout, join_blocks(parsed_blocks, _estimated_rows(path) if path else 0)


def open_blocks(
    stream: IO[bytes], options: Options, layout: Layout | None = None
) -> tuple[Layout, Iterator[Block]]:
    """The layout, unless it is known, and the blocks for ``read_block``. There is at least one."""
    sizes = chain([BLOCK_BYTES // _HEAD_SHARE], repeat(BLOCK_BYTES))
    text = Text(lambda: stream.read(next(sizes)), options.encoding)
    blocks = text.blocks()
    start: list[bytes] = []
    lines: list[str] = []
    for data in blocks:
        start += data.splitlines(keepends=True)
        lines += lines_of(data)
        head = lines[options.skip_rows or 0 :]
        if len(head) >= _HEAD_LINES or sum(len(x) > _LONG_LINE for x in head) >= _LONG_LINES:
            break
    layout = layout or text_layout(lines, text.encoding, options)
    body = b"".join(start[layout.first_line - 1 :])
    return layout, _numbered(chain([body], blocks), layout.first_line)


def text_layout(lines: list[str], encoding: str, options: Options) -> Layout:
    """The layout of a file that starts with these lines."""
    skipped = options.skip_rows or 0
    lines = lines[skipped:]
    separator = options.separator or find_separator(lines[:_HEAD_LINES])
    head = take_head(split_lines(lines, separator, skipped + 1), options)
    layout = decide_layout(head, options, separator)
    dialect = [f"separated by {_SEPARATOR_NAMES.get(separator, repr(separator))}"]
    dialect = dialect if len(layout.roles.names) > 1 else ["in one column"]
    if layout.roles.notation.decimal == ",":
        dialect.append("with decimal commas")
    if layout.roles.notation.grouped:
        dialect.append("with thousands separators")
    notes = [f"Text in {encoding}, {', '.join(dialect)}.", *layout.notes]
    if separator == ";" and layout.roles.notation.decimal is None:
        # Semicolons come from countries in which a point may group thousands.
        cells = (record.cells for record in head if record.line >= layout.first_line)
        if cell := next(filter(EITHER_MARK.fullmatch, chain.from_iterable(cells)), None):
            notes.append(f"The point in {cell} was read as a decimal mark; see --decimal.")
    return replace(layout, notes=tuple(notes))


def read_block(block: Block, layout: Layout) -> ParsedBlock:
    """The rows in a block."""
    if parsed := read_with_arrow(block.data, block.line, block.lines, layout):
        return parsed
    return read_records(split_lines(lines_of(block.data), layout.separator, block.line), layout)


def _parsed_blocks(blocks: Iterator[Block], layout: Layout) -> Generator[ParsedBlock, None, None]:
    def read() -> Iterator[ParsedBlock]:
        while batch := list(islice(blocks, _BLOCKS_AT_ONCE)):
            yield from read_ahead(lambda block: read_block(block, layout), batch)

    yield from track(read(), "Reading")


def _estimated_rows(path: Path) -> int:
    """The rows in a file, judging by its first bytes."""
    with path.open("rb") as stream:
        sample = stream.read(_SAMPLE_BYTES)
    # Only lines as long as most are rows: a file may start with many short ones.
    lengths = sorted(map(len, sample.splitlines(keepends=True))) or [1]
    middle = int(np.searchsorted(np.cumsum(lengths), len(sample) / 2))
    return path.stat().st_size // lengths[middle]


def _numbered(blocks: Iterator[bytes], line: int) -> Iterator[Block]:
    for data in blocks:
        count = occurrences("\n", data)
        yield Block(line, count, data)
        line += count
