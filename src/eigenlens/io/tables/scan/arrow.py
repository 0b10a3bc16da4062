"""Scanning Arrow's file format (Feather) and its stream format. Each block is mapped on its own."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, count, groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from eigenlens.core.errors import InputError
from eigenlens.frames.options import Options
from eigenlens.io.tables.formats.typed import read_arrow, read_columns, typed_layout
from eigenlens.io.tables.layout.rows import NO_ROWS, ParsedBlock, head_rows
from eigenlens.io.tables.layout.summaries import without_summaries
from eigenlens.io.tables.scan.reader import SequentialChunks, TabularReader, UnscannableError
from eigenlens.sources.containers.stored import PACKED, block_rows


class _Chunk(NamedTuple):
    """Some rows of these batches, the number of the first, and the batches if already unpacked."""

    batches: tuple[int, ...]
    rows: slice
    line: int
    first: bool = False
    last: bool = False
    table: Any = None


class ArrowReader(TabularReader):
    """A batch goes by its number in a file, and by its offset in a stream."""

    cost = PACKED

    def __init__(self, path: Path, options: Options, is_stream: bool = False) -> None:
        self.path, self.is_stream = path, is_stream
        sizes = {batch: size for batch, size in self._sizes() if size}
        if not sizes:
            raise InputError(NO_ROWS)
        total = sum(sizes.values())
        start = self._table([min(sizes)])
        wanted = head_rows(start.num_columns)
        before = zip(sizes, accumulate([0, *sizes.values()]), strict=False)
        start = self._table([batch for batch, rows in before if rows < wanted])[:wanted]
        super().__init__(typed_layout(start.column, options, [(start.schema, total)]))
        width = len(self.layout.roles.names)
        self.chunks = plan = _plan(sizes, block_rows((total, width), 8 * width))
        self._first = start.take(np.arange(len(start)))  # A copy, which lets the batch go.
        # Only a compressed batch lies in memory that can be written to.
        packed = any(x.is_mutable for x in start.column(0).chunk(0).buffers() if x and x.size)
        if packed and any(chunk.rows.start for chunk in plan):
            self.chunks = SequentialChunks(partial(self._walk, plan), len(plan))
        self.stored = self.head().numbers.dtype

    def first_rows(self) -> ParsedBlock:
        return without_summaries(read_arrow(self._first, self.layout), self.layout)

    def rows(self, chunk: _Chunk) -> ParsedBlock:
        table = (self._table(chunk.batches) if chunk.table is None else chunk.table)[chunk.rows]
        fetch = partial(map, table.column)
        return read_columns(table.schema, fetch, chunk.line, len(table), self.layout)

    def place(self, line: int) -> str:
        return f"row {line}"

    def _walk(self, plan: Sequence[_Chunk], start: int) -> Iterator[tuple[int, _Chunk]]:
        """Each batch is unpacked once for all its blocks."""
        for batches, chunks in groupby(enumerate(plan[start:], start), lambda x: x[1].batches):
            table = self._table(batches)
            yield from ((number, chunk._replace(table=table)) for number, chunk in chunks)

    def _sizes(self) -> Iterator[tuple[int, int]]:
        first_column = pa.ipc.IpcReadOptions(included_fields=[0])
        with pa.OSFile(str(self.path)) as file, pa.memory_map(str(self.path)) as mapped:
            if not self.is_stream:
                stored = pa.ipc.open_file(mapped, options=first_column)
                yield from ((n, len(stored.get_batch(n))) for n in range(stored.num_record_batches))
                return
            stream = pa.ipc.open_stream(file, options=first_column)
            if "dictionary<" in str(pa.ipc.open_stream(mapped).schema.types):
                raise UnscannableError(
                    "an Arrow stream with categories can only be read whole; use read_table, or "
                    "save it as Feather"
                )
            offsets = (file.tell() for _ in count())
            yield from zip(offsets, map(len, stream), strict=False)

    def _table(self, batches: Sequence[int]) -> Any:
        with pa.memory_map(str(self.path)) as mapped:
            if not self.is_stream:
                return pa.Table.from_batches(map(pa.ipc.open_file(mapped).get_batch, batches))
            schema, parts = pa.ipc.open_stream(mapped).schema, []
            for offset in batches:
                mapped.seek(offset)
                parts.append(pa.ipc.read_record_batch(pa.ipc.read_message(mapped), schema))
            return pa.Table.from_batches(parts)


def _plan(sizes: dict[int, int], step: int) -> list[_Chunk]:
    """Small batches share a block, and a large one gives several."""
    plan: list[_Chunk] = []
    line = 1
    for batch, size in sizes.items():
        if plan and not plan[-1].rows.start and line + size - plan[-1].line <= step:
            plan[-1] = plan[-1]._replace(batches=(*plan[-1].batches, batch))
        else:
            plan += [_Chunk((batch,), slice(x, x + step), line + x) for x in range(0, size, step)]
        line += size
    plan[0] = plan[0]._replace(first=True)
    plan[-1] = plan[-1]._replace(last=True)
    return plan
