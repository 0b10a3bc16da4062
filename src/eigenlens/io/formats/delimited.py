"""CSV, TSV and whitespace tables, block by block.

Arrow reads a block that is in order. One that is not is read again cell by cell, which is slower
but knows the line of everything it finds.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from eigenlens.core.progress import track
from eigenlens.core.threads import ordered_map
from eigenlens.io.formats.text import Text, find_separator, lines_of, occurrences, split_lines
from eigenlens.io.layout.cells import EITHER_MARK, to_text
from eigenlens.io.layout.rows import Layout, Piece, Pieces, decide_layout, read_records, take_head
from eigenlens.io.options import WHITESPACE, Options

#: Large enough to repay the calls for each block, and small enough to share among threads.
BLOCK_BYTES = 2**22
# Arrow spends a fixed time on each column of a block, which a wide table needs more rows to repay.
_BYTES_PER_COLUMN = 2**11
# The separator is sought within so many lines, which leaves room for a long title.
_HEAD_LINES = 100
_BLOCKS_AT_ONCE = 12
_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", WHITESPACE: "spaces"}


class Block(NamedTuple):
    """Whole lines of a file: the number of the first, their count, and their bytes."""

    line: int
    lines: int
    data: bytes


def open_delimited(stream: IO[bytes], options: Options) -> tuple[Layout, Pieces]:
    """Decide the layout from the head of a stream. Its rows are read as the pieces are taken."""
    layout, blocks = open_blocks(stream, options)
    return layout, _pieces(blocks, layout)


def open_blocks(stream: IO[bytes], options: Options) -> tuple[Layout, Iterator[Block]]:
    """The layout, and the blocks of data for ``read_block``. There is at least one."""
    text = Text(partial(stream.read, BLOCK_BYTES), options.encoding)
    blocks = text.blocks()
    start, count = [], 0
    for data in blocks:
        start.append(data)
        if (count := count + data.count(b"\n")) >= _HEAD_LINES + (options.skip_rows or 0):
            break
    first = b"".join(start)
    lines = lines_of(first)
    layout = text_layout(lines, text.encoding, options)
    body = b"".join(first.splitlines(keepends=True)[layout.first_line - 1 :])
    size = len(layout.roles.names) * _BYTES_PER_COLUMN
    return layout, _numbered(chain([body], blocks), layout.first_line, size)


def text_layout(lines: list[str], encoding: str, options: Options) -> Layout:
    """The layout of a file that starts with these lines."""
    skipped = options.skip_rows or 0
    lines = lines[skipped:]
    separator = options.separator or find_separator(lines[:_HEAD_LINES])
    head = take_head(split_lines(lines, separator, skipped + 1), options)
    layout = decide_layout(head, options, separator)
    dialect = [f"separated by {_SEPARATOR_NAMES.get(separator, repr(separator))}"]
    dialect = dialect if len(layout.roles.names) > 1 else ["in one column"]
    dialect += ["with decimal commas"] * (layout.roles.notation.decimal == ",")
    dialect += ["with thousands separators"] * layout.roles.notation.grouped
    notes = [f"Text in {encoding}, {', '.join(dialect)}.", *layout.notes]
    if separator == ";" and layout.roles.notation.decimal is None:
        # Semicolons come from countries in which a point may group thousands.
        cells = (record.cells for record in head if record.line >= layout.first_line)
        if cell := next(filter(EITHER_MARK.fullmatch, chain.from_iterable(cells)), None):
            notes.append(f"The point in {cell} was read as a decimal mark; see --decimal.")
    return replace(layout, notes=tuple(notes))


def read_block(block: Block, layout: Layout) -> Piece:
    """The rows in a block."""
    try:
        if piece := _read_orderly(block, layout):
            return piece
    except pa.ArrowInvalid:
        pass
    return read_records(split_lines(lines_of(block.data), layout.separator, block.line), layout)


def _pieces(blocks: Iterator[Block], layout: Layout) -> Pieces:
    def read() -> Iterator[Piece]:
        while batch := list(islice(blocks, _BLOCKS_AT_ONCE)):
            yield from ordered_map(lambda block: read_block(block, layout), batch)

    yield from track(read(), "Reading")


def _numbered(blocks: Iterator[bytes], line: int, least: int) -> Iterator[Block]:
    """The blocks, joined up to ``least`` bytes, with their line numbers."""
    for data in blocks:
        parts, size = [data], len(data)
        while size < least and (more := next(blocks, b"")):
            parts.append(more)
            size += len(more)
        data = b"".join(parts)
        count = occurrences("\n", data)
        yield Block(line, count, data)
        line += count


def _read_orderly(block: Block, layout: Layout) -> Piece | None:
    """The block as Arrow reads it, if each line is a row and each measurement a plain number."""
    roles, data = layout.roles, block.data
    if not roles.measurements:
        return None
    if layout.separator == WHITESPACE:
        if b'"' in data:
            return None
        data = b"".join([b" ".join(line.split()) + b"\n" for line in data.splitlines()])
    table = _arrow_table(data, layout)
    if len(table) != block.lines or not len(table):
        return None
    batch = table.combine_chunks().to_batches()[0]
    numbers = np.asarray(batch.select(roles.measurements).to_tensor(null_to_nan=True))
    texts = [to_text(batch.column(place)) for place in roles.texts]
    # A quote after padding is Arrow's text; a row without numbers may be blank or a comment.
    padded_quote = any(pc.any(pc.starts_with(text, '"')).as_py() for text in texts)
    if padded_quote or np.isnan(numbers[np.isnan(numbers[:, 0])]).all(axis=1).any():
        return None
    return Piece(numbers, texts, np.arange(block.line, block.line + block.lines))


def _arrow_table(data: bytes, layout: Layout) -> Any:
    roles = layout.roles
    types = [pa.string()] * len(roles.names) + [pa.null()] * (layout.fields - len(roles.names))
    for place in roles.measurements:
        types[place] = pa.float64()
    names = [str(place) for place in range(len(types))]
    words = roles.notation.missing
    spellings = {case(word) for word in words for case in (str, str.upper, str.title)}
    return csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        csv.ParseOptions(delimiter=layout.separator),
        csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)),
            null_values=sorted(spellings),
            decimal_point=roles.notation.decimal or ".",
        ),
    )
