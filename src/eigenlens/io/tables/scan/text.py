"""Scanning delimited text. One thread cuts the file at row ends; any number parse the blocks."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eigenlens.core.threads import read_ahead
from eigenlens.core.typing import Array
from eigenlens.frames.options import Options
from eigenlens.io.tables.formats.arrow_csv import read_ids
from eigenlens.io.tables.formats.delimited import Block, open_blocks, read_block, refuse_either_mark
from eigenlens.io.tables.formats.detect import opened, unpacked_size
from eigenlens.io.tables.layout.assemble import join_blocks
from eigenlens.io.tables.layout.rows import Layout, ParsedBlock
from eigenlens.io.tables.layout.summaries import without_summaries
from eigenlens.io.tables.scan.reader import SequentialChunks, TabularReader
from eigenlens.sources.containers.stored import PARSED

#: The text in a chunk.
CHUNK_BYTES = 2**23


class _Chunk(NamedTuple):
    blocks: list[Block]
    first: bool
    last: bool


class TextReader(TabularReader):
    """Nothing says how many rows there are until they have been parsed."""

    cost = PARSED

    def __init__(self, path: Path, options: Options) -> None:
        with opened(path) as file:
            layout, blocks = open_blocks(file.stream, options)
            refuse_either_mark(layout)
            count = 2 + int(unpacked_size(path) // CHUNK_BYTES)
            self._first = next(blocks)
        super().__init__(layout)
        self.chunks = SequentialChunks(partial(_walk, path, options, layout), count)

    def first_rows(self) -> ParsedBlock:
        parsed = read_block(self._first, self.layout)
        return without_summaries(parsed, self.layout, last=self._first.last)

    def rows(self, chunk: _Chunk) -> ParsedBlock:
        lines = sum(block.lines for block in chunk.blocks)
        return join_blocks((read_block(block, self.layout) for block in chunk.blocks), lines)

    def id_blocks(self) -> Iterator[tuple[Array, Any]]:
        def ids_in(chunk: _Chunk) -> tuple[Array, Any]:
            data, line = b"".join(block.data for block in chunk.blocks), chunk.blocks[0].line
            lines = sum(block.lines for block in chunk.blocks)
            if not (chunk.first or chunk.last) and (ids := read_ids(data, lines, self.layout)):
                return np.arange(line, line + lines), ids
            parsed = self.read(chunk)
            return parsed.lines, parsed.texts[0]

        return read_ahead(ids_in, self.chunks)

    def place(self, line: int) -> str:
        return f"line {line}"


def _walk(path: Path, options: Options, layout: Layout, _: int) -> Iterator[tuple[int, _Chunk]]:
    """The last chunk has at least two blocks, so that a footer is seen with the rows above it."""
    held: list[Block] = []
    number = 0
    with opened(path) as file:
        for block in open_blocks(file.stream, options, layout)[1]:
            held.append(block)
            if sum(len(each.data) for each in held[:-2]) >= CHUNK_BYTES:
                yield number, _Chunk(held[:-2], not number, False)
                held, number = held[-2:], number + 1
    yield number, _Chunk(held, not number, True)
