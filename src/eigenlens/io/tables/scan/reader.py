"""What ``scan_table`` needs of a file format."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.frames.options import Options
from eigenlens.frames.selection import choose_in_block
from eigenlens.frames.table import Table, is_sparse
from eigenlens.io.tables.layout.assemble import block_table
from eigenlens.io.tables.layout.bad_cells import account_for, cell_errors
from eigenlens.io.tables.layout.footer import column_totals, without_footer
from eigenlens.io.tables.layout.rows import Layout, ParsedBlock

#: A label column that carries each row's line through the flags. No header can have this name.
LINE = "\0line"


class Reader:
    """Reads a file a chunk at a time. It holds no open file, so it can be sent to a worker.

    Attributes
    ----------
    chunks
        What ``read`` needs to know of each block, in order.
    counts
        The rows in each chunk before any flag applies, if the file says.
    names
        The columns of a piece's numbers.
    cost
        What fetching a cell costs; see ``sources.stored``.
    """

    options: Options
    notes: tuple[str, ...]
    chunks: Any
    counts: Sequence[int] | None = None
    names: Sequence[str]
    stored: Any = np.dtype(np.float64)
    cost: float
    stored_cells: float | None = None
    #: Whether ``read`` takes ``columns=``, a slice.
    by_columns = False
    #: Whether a row's ID is its number, which depends on the rows before it.
    numbered = True

    def read(self, chunk: Any) -> ParsedBlock:
        """The rows of a chunk."""
        raise NotImplementedError

    def head(self) -> ParsedBlock:
        """The first few rows."""
        raise NotImplementedError

    def raw(self, parsed: ParsedBlock, first_row: int) -> tuple[Table, Sequence[Any]]:
        """The block as a table before the flags, and its bad cells."""
        raise NotImplementedError

    def place(self, line: int) -> str:
        """Words for one of a block's ``lines``."""
        raise NotImplementedError

    def table(self, parsed: ParsedBlock, first_row: int) -> tuple[Table, tuple[str, ...]]:
        """The block after the flags, with ``LINE`` among its labels; the IDs to drop it lacks."""
        table, errors = self.raw(parsed, first_row)
        table = replace(table, labels=table.labels.assign(**{LINE: parsed.lines}))
        chosen, absent = choose_in_block(table, self.options)
        return account_for(errors, chosen, self.options), absent

    def values(self, parsed: ParsedBlock, first_row: int, columns: Sequence[str]) -> Tile:
        """These measurements of the chosen rows. No frame is built unless a flag needs one."""
        if parsed.bad_cells or self.filters or self.options.missing:
            frame = self.table(parsed, first_row)[0].values[list(columns)]
            return frame.sparse.to_coo().tocsr() if is_sparse(frame) else frame.to_numpy()
        if columns == self.names:
            return parsed.numbers
        return parsed.numbers[:, [self._places[name] for name in columns]]

    @property
    def filters(self) -> bool:
        """Whether a flag may leave rows out."""
        return bool(self.options.where or self.options.drop_row)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}


class TabularReader(Reader):
    """A format whose columns get their roles from the head of the file.

    A chunk says whether it is the ``first``, and whether it is the ``last`` and may hold a footer.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, self.options, self.notes = layout, layout.options, layout.notes
        self.names = tuple(layout.roles.names[place] for place in layout.roles.measurements)
        self.numbered = layout.roles.id is None

    def raw(self, parsed: ParsedBlock, first_row: int) -> tuple[Table, Sequence[Any]]:
        table = block_table(parsed, self.layout, first_row)
        return table, cell_errors(parsed, self.layout, table.values.index)

    def read(self, chunk: Any) -> ParsedBlock:
        parsed = self.rows(chunk)
        if not chunk.last:
            return parsed
        return without_footer(parsed, self.layout, None if chunk.first else lambda: self._above)

    def rows(self, chunk: Any) -> ParsedBlock:
        """The rows of a chunk, with any footer."""
        raise NotImplementedError

    @cached_property
    def _above(self) -> Array:
        """This takes a pass, but only a file whose last row is named like a total needs it."""
        return np.sum(
            [column_totals(self.rows(x).numbers) for x in self.chunks if not x.last], axis=0
        )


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
