"""Scanning delimited text. One thread cuts the file at row ends; any number parse the blocks."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from eigenlens.frames.options import Options
from eigenlens.io.tables.formats.delimited import Block, open_blocks, read_block
from eigenlens.io.tables.formats.detect import opened
from eigenlens.io.tables.layout.assemble import join_blocks
from eigenlens.io.tables.layout.footer import without_footer
from eigenlens.io.tables.layout.rows import Layout, ParsedBlock
from eigenlens.io.tables.scan.reader import SequentialChunks, TabularReader
from eigenlens.sources.containers.stored import PARSED

#: The text in a chunk.
CHUNK_BYTES = 2**23
#: Compressed text is taken to grow this many times.
PACKING = 3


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
            size = path.stat().st_size * (1 if file.path else PACKING)
            self._first = next(blocks)
        super().__init__(layout)
        self.chunks = SequentialChunks(
            partial(_walk, path, options, layout), 2 + size // CHUNK_BYTES
        )

    def head(self) -> ParsedBlock:
        return without_footer(read_block(self._first, self.layout), self.layout)

    def rows(self, chunk: _Chunk) -> ParsedBlock:
        lines = sum(block.lines for block in chunk.blocks)
        return join_blocks((read_block(block, self.layout) for block in chunk.blocks), lines)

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
