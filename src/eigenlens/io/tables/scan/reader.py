"""What ``scan_table`` needs of a file format."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.threads import read_ahead
from eigenlens.core.typing import Array, Tile
from eigenlens.frames.doubts import column_ends, missing_codes, refuse_missing_codes
from eigenlens.frames.options import Options
from eigenlens.frames.roles import Roles
from eigenlens.frames.selection import choose_in_block
from eigenlens.frames.table import Table, is_sparse
from eigenlens.io.tables.layout.assemble import block_table
from eigenlens.io.tables.layout.bad_cells import account_for, cell_errors
from eigenlens.io.tables.layout.rows import Layout, ParsedBlock
from eigenlens.io.tables.layout.summaries import column_totals, without_summaries

#: A label column that carries each row's line through the flags. No header can have this name.
LINE = "\0line"


class UnscannableError(InputError):
    """The file can be read, but only whole."""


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
    #: The lines that are left out for repeating an ID.
    dropped: Array = np.empty(0, int)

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
        table = table.with_rows(~np.isin(parsed.lines, self.dropped))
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
        return bool(self.options.where or self.options.drop_row or len(self.dropped))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}


class TabularReader(Reader):
    """A format whose columns get their roles from the head of the file.

    A chunk says whether it is the ``first``, and whether it is the ``last``.
    """

    #: The new ID on each line that had none, or a repeated one.
    renamed: pd.Series | None = None
    _uncoded: frozenset[str] = frozenset()

    def __init__(self, layout: Layout) -> None:
        self.layout, self.options, self.notes = layout, layout.options, layout.notes
        self.adopt(layout.roles)

    def adopt(self, roles: Roles) -> None:
        """Read by these roles from now on."""
        self.layout = replace(self.layout, roles=roles)
        self.names = tuple(roles.names[place] for place in roles.measurements)
        self.numbered = roles.id is None
        for cached in ("_places", "_totals", "_head"):
            self.__dict__.pop(cached, None)

    def raw(self, parsed: ParsedBlock, first_row: int) -> tuple[Table, Sequence[Any]]:
        table = block_table(parsed, self.layout, first_row)
        if self.renamed is not None:
            new, ids = self.renamed.reindex(parsed.lines), table.values.index.astype(str)
            table = table.with_ids(ids.where(new.isna(), new.to_numpy()))
        return table, cell_errors(parsed, self.layout, table.values.index)

    def table(self, parsed: ParsedBlock, first_row: int) -> tuple[Table, tuple[str, ...]]:
        table, absent = super().table(parsed, first_row)
        self._refuse_codes(table.values.to_numpy(), table.values.columns)
        return table, absent

    def values(self, parsed: ParsedBlock, first_row: int, columns: Sequence[str]) -> Tile:
        numbers = super().values(parsed, first_row, columns)
        self._refuse_codes(numbers, columns)
        return numbers

    def read(self, chunk: Any) -> ParsedBlock:
        parsed = self.rows(chunk)
        others = None if chunk.first and chunk.last else partial(self._others, parsed)
        return without_summaries(parsed, self.layout, chunk.first, chunk.last, others)

    def head(self) -> ParsedBlock:
        return self._head

    def rows(self, chunk: Any) -> ParsedBlock:
        """The rows of a chunk, with any that sum the others up."""
        raise NotImplementedError

    def first_rows(self) -> ParsedBlock:
        """What ``head`` gives."""
        raise NotImplementedError

    @cached_property
    def _head(self) -> ParsedBlock:
        return self.first_rows()

    def id_blocks(self) -> Iterator[tuple[Array, Any]]:
        """The lines and the IDs of all rows, some at a time."""
        return ((parsed.lines, parsed.texts[0]) for parsed in read_ahead(self.read, self.chunks))

    def _refuse_codes(self, numbers: Tile, columns: Sequence[str]) -> None:
        """What looks like a code in one block may be usual in others, so a pass decides."""
        found = [] if self.layout.vector else missing_codes(numbers, columns, self.options)
        if names := [*dict.fromkeys(name for _, name in found if name not in self._uncoded)]:
            ends, row = [np.empty(0, numbers.dtype)] * len(names), 1
            for parsed in map(self.read, self.chunks):
                block = Reader.table(self, parsed, row)[0].values[names].to_numpy().T
                ends = [column_ends(np.append(*pair)) for pair in zip(ends, block, strict=True)]
                row += len(parsed.lines)
            refuse_missing_codes(pd.DataFrame(ends).to_numpy().T, names, self.options)
            self._uncoded |= set(names)

    def _others(self, parsed: ParsedBlock) -> Array:
        return self._totals - column_totals(parsed.numbers)

    @cached_property
    def _totals(self) -> Array:
        """This takes a pass, but only a file with a row that is named like a total needs it."""
        return np.sum([column_totals(self.rows(chunk).numbers) for chunk in self.chunks], axis=0)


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
