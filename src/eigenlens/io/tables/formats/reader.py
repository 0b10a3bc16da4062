"""What ``scan_table`` needs of a file format."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.threads import read_ahead
from eigenlens.core.typing import Array
from eigenlens.core.wording import quoted
from eigenlens.frames.options import Options
from eigenlens.frames.selection import choose
from eigenlens.frames.table import Table, has_ids
from eigenlens.io.tables.layout.blocks import NO_ROWS, Layout, ParsedBlock, matrix_block
from eigenlens.io.tables.layout.checks import without_summaries
from eigenlens.sources.containers import stored

_HEAD_ROWS = 2


class UnscannableError(InputError):
    """The file can be read, but only whole."""


class Reader:
    """Reads a file a chunk at a time. It holds no open file, so it can be sent to a worker."""

    layout: Layout
    #: What ``rows`` needs to know of each block. Except in a matrix, each says whether it is the
    #: ``first``, and whether it is the ``last``.
    chunks: Any
    #: The rows that ``read`` gives for each chunk, if the file says.
    counts: Sequence[int] | None = None
    #: As in ``StoredSource``.
    cost: float = stored.PARSED
    stored_cells: float | None = None
    by_columns = False

    def rows(self, chunk: Any) -> ParsedBlock:
        """The rows of a chunk as the file has them."""
        raise NotImplementedError

    def read(self, chunk: Any, **more: Any) -> ParsedBlock:
        """The same without summaries and the lines that are dropped."""
        parsed, layout = self.rows(chunk, **more), self.layout
        if not layout.is_matrix:
            parsed = without_summaries(parsed, layout, (chunk.first, chunk.last))
        return parsed.without(layout.dropped)

    def head(self) -> ParsedBlock:
        """The first few rows."""
        return self.read(next(iter(self.chunks)))

    def cells(self, parsed: ParsedBlock) -> Any:
        """What the solvers get of a block that no flag changes."""
        return parsed.numbers

    def id_blocks(self) -> Iterator[tuple[Array, Any]]:
        """The lines and the IDs of all rows, some at a time."""
        return ((parsed.lines, parsed.texts[0]) for parsed in read_ahead(self.read, self.chunks))

    def place(self, line: int) -> str:
        """Words for one of a block's ``lines``."""
        rows = self.layout.rows
        return f"line {line}" if rows is None else f"row {quoted(rows.index[line - 1])}"


class MatrixReader(Reader):
    """A matrix that stays in its file, and can be sliced within the context ``open()``."""

    def __init__(self, open_: Callable[[], AbstractContextManager[Any]], layout: Layout) -> None:
        self.open = open_
        with open_() as matrix:
            shape, dtype = matrix.shape, matrix.dtype
            if len(shape) != 2 or dtype.kind not in "iuf" or not dtype.isnative:
                raise UnscannableError(
                    f"the array holds {dtype} in shape {shape}; to be scanned it must be a matrix "
                    "of numbers in this machine's byte order, so use read_table"
                )
            if not shape[0]:
                raise InputError(NO_ROWS)
            self.chunks, self.by_columns = stored.row_spans(matrix), stored.reads_columns(matrix)
            self.stored_cells = stored.stored_cells(matrix)
            self.cost = stored.MAPPED if isinstance(matrix, np.memmap) else stored.PACKED
        self.layout = _with_rows_chosen(replace(layout, dtype=dtype))
        edges = [0, *(span.stop for span in self.chunks)]
        self.counts = np.diff(edges - np.searchsorted(self.layout.dropped, edges, "right")).tolist()

    def rows(self, chunk: slice, columns: slice = slice(None)) -> ParsedBlock:
        with self.open() as matrix:
            numbers = stored.sliced(matrix, chunk, columns)
        numbers = np.asarray(numbers) if isinstance(numbers, np.memmap) else numbers
        return matrix_block(numbers, chunk.start)

    def head(self) -> ParsedBlock:
        dropped = self.layout.dropped
        first = np.count_nonzero(dropped == np.arange(1, len(dropped) + 1))
        return self.read(slice(first, min(first + _HEAD_ROWS, self.chunks[-1].stop)))


def _with_rows_chosen(layout: Layout) -> Layout:
    """Settle the flags on the rows' labels at once: a frame of sparse columns is slow to make."""
    rows, options = layout.rows, layout.options
    if rows is None or not has_ids(rows.index) or options.id:
        return layout
    flags = Options(where=options.where, drop_row=options.drop_row)
    chosen, left = choose(Table(rows.iloc[:, :0], rows), flags)
    lines = 1 + np.flatnonzero(~rows.index.isin(chosen.labels.index)) if chosen.notes else ()
    layout = replace(layout, options=replace(options, where=left.where, drop_row=left.drop_row))
    dropped = np.union1d(layout.dropped, lines)
    return replace(layout, dropped=dropped, notes=chosen.notes + layout.notes)


class SequentialChunks:
    """Chunks that can only be reached by going through the ones before.

    ``walk(number)`` yields numbered chunks, starting at that number or earlier. ``count`` may be
    an estimate. Each thread keeps its place, so asking for chunks in rising order takes one walk.
    """

    def __init__(self, walk: Callable[[int], Iterator[tuple[int, Any]]], count: int) -> None:
        self.walk, self.count = walk, count
        self._cursor = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return SequentialChunks, (self.walk, self.count)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        return (chunk for _, chunk in self.walk(0))

    def __getitem__(self, number: int) -> Any:
        cursor = self._cursor
        if getattr(cursor, "number", number + 1) > number:
            cursor.walk, cursor.number = self.walk(number), -1
        while cursor.number < number:
            cursor.number, cursor.chunk = next(cursor.walk)
        return cursor.chunk
