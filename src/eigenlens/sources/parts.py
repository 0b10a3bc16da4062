"""Data that is fetched a run of rows at a time: files, stored arrays and Dask chunks.

Each run is opened as an ordinary source, a *part*, and the engine's tiles are cut from that.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.steps import SPARSE_STEPS
from eigenlens.core.typing import Array, Tile
from eigenlens.core.wording import quoted
from eigenlens.sources import tiles
from eigenlens.sources.dense import DenseSource
from eigenlens.sources.source import Result, Source

#: Takes a part, and the position of its first row if that is known.
Job = Callable[[Source, int], Result]

#: Whole columns are gathered into panels of this many bytes.
PANEL_BYTES = 2**27


class PartedSource(Source):
    """A subclass says how to run a job on the parts. The walks over the data follow from that.

    Attributes
    ----------
    sizes : list of int, or None
        The rows in each part. If they are unknown, the first ``fold_parts`` finds them.
    """

    resident = False
    #: Stored cells per row, if the parts are sparse. An estimate will do.
    stored_cells: float | None = None
    #: Words for a row, given its block's number and its place in the block.
    describe: Callable[[int, int], str] | None = None

    def __init__(self, width: int, stored: Any, sizes: Sequence[int] | None) -> None:
        super().__init__((0, width), stored)
        del self.shape
        self.sizes = sizes

    def run(
        self, job: Callable[[Any, int], Result], numbers: Sequence[int] | None = None
    ) -> Iterable[Result]:
        """``job(block, number)`` for the blocks with these numbers (default: all), in order."""
        raise NotImplementedError

    def combine(
        self, job: Callable[[Any, int], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """The results of ``job`` on all blocks, merged in order."""
        return reduce(merge, self.run(job))

    def place(self, number: int, row: int) -> str | None:
        """Words for a row of a block, if the container has better ones than its position."""
        return self.describe(number, row) if self.describe else None

    @property
    def counted(self) -> bool:  # type: ignore[override]
        return self.sizes is not None

    @cached_property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return int(self._edges[-1]), self.width

    @property
    def stored_per_row(self) -> float | None:  # type: ignore[override]
        return self.stored_cells if SPARSE_STEPS.issuperset(self.recipe.steps) else None

    def read(self, rows: slice) -> Tile:
        wanted, edges = range(self.shape[0])[rows], self._edges
        # The place in ``wanted`` at which each part begins.
        cuts = np.clip(-((wanted.start - edges) // wanted.step), 0, len(wanted))

        def take(block: Any, number: int) -> Tile:
            span, part = wanted[cuts[number] : cuts[number + 1]], self.part(block, number)
            start = int(edges[number])
            return part.read(slice(span.start - start, span[-1] + 1 - start, span.step)).copy()

        found = list(self.run(take, np.flatnonzero(np.diff(cuts)).tolist()))
        if found and all(map(sparse.issparse, found)):
            return sparse.vstack(found, format="csr")
        return np.vstack([np.empty((0, self.width), self.precision), *map(tiles.dense, found)])

    def read_columns(self, columns: slice) -> Array:
        def take(part: Source, _: int) -> Array:
            return np.array(part.read_columns(columns), self.precision)

        return self._filled(take, (len(range(self.width)[columns]),), self.precision)

    def row_place(self, position: int) -> str:
        number = int(np.searchsorted(self._edges, position, side="right")) - 1
        row = position - int(self._edges[number])
        return self.place(number, row) or super().row_place(position)

    def fold_parts(
        self, work: Callable[[Source], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        return self._merged(lambda part, _: work(part), merge)

    def fold(
        self,
        work: Callable[[Tile, slice], Result],
        lines: int,
        merge: Callable[[Any, Any], Any] = tiles.add,
    ) -> Result:
        self.count()
        return self._merged(lambda part, start: part.fold(moved(work, start), lines, merge), merge)

    def map(
        self, work: Callable[[Tile, slice], Any], shape: tuple[int, ...], dtype: Any, lines: int
    ) -> Array:
        self.require_room(shape, dtype)
        return self._filled(
            lambda part, start: part.map(moved(work, start), shape, dtype, lines), shape, dtype
        )

    def deliver(
        self, work: Callable[[Tile], Any], shape: tuple[int, ...], dtype: Any, lines: int
    ) -> Any:
        if self.counted:
            self.require_room(shape, dtype)
            return self._filled(
                lambda part, _: part.deliver(work, shape, dtype, lines), shape, dtype
            )
        found, size = [], 0
        for rows in self.run(partial(self.delivered, work, shape, dtype, lines)):
            found.append(rows)
            size += 2 * rows.nbytes
            require_memory(size, "the result", "take the rows block by block")
        return np.concatenate(found)

    def delivered(
        self,
        work: Callable[[Tile], Any],
        shape: tuple[int, ...],
        dtype: Any,
        lines: int,
        block: Any,
        number: int,
    ) -> Any:
        """One block's share of ``deliver``."""
        part = self.part(block, number)
        return (
            part.deliver(work, shape, dtype, lines)
            if part.shape[0]
            else np.empty((0, *shape), dtype)
        )

    def fold_columns(self, work: Callable[[Array, slice], Array], lines: int) -> Array:
        sums = (panel.fold_columns(moved(work, start), lines) for panel, start in self._panels())
        return reduce(tiles.add, sums)

    def each_columns(self, work: Callable[[Array, slice], object], lines: int) -> None:
        for panel, start in self._panels():
            panel.each_columns(moved(work, start), lines)

    def part(self, block: Any, number: int) -> Source:
        """A block as a source that sees its rows as this one does."""
        from eigenlens.sources.open import container

        part = container(block)
        if part.width != self.width:
            raise InputError(
                f"block {number} of the data has {part.width:,} columns and the whole has "
                f"{self.width:,}; give every block the same columns"
            )
        part.recipe, part.missing, part.names = self.recipe, self.missing, self.names
        part.precision, part.dtype = self.precision, self.dtype
        part.locate = partial(self._locate, number, part.index)
        if self.sizes is not None and part.shape[0] not in self.sizes[number : number + 1]:
            raise InputError(
                f"block {number} of the data has {part.shape[0]:,} rows, which is not what it was "
                "known to have; the data must not change while it is read"
            )
        if self.weights is not None:
            part.weights = self.weights[self._edges[number] : self._edges[number + 1]]
        return part

    @cached_property
    def _edges(self) -> Array:
        self.count()
        return np.cumsum([0, *(self.sizes or ())])

    def count(self) -> None:
        """Find the sizes of the parts, if they are unknown."""
        if self.sizes is None:
            self._merged(lambda *_: 0, max)

    def _locate(self, number: int, index: Any, row: int) -> str:
        if index is not None:
            return f"row {quoted(index[row])}"
        if self.sizes is None:
            return self.place(number, row) or f"row {row} of block {number}"
        return self.row_place(int(self._edges[number]) + row)

    def _merged(self, job: Job[Result], merge: Callable[[Result, Result], Result]) -> Result:
        """Merge ``job`` over the parts that have rows, and count the rows on the way."""
        edges = self._edges if self.counted else None

        def sized(block: Any, number: int) -> tuple[list[int], Any]:
            part = self.part(block, number)
            start = 0 if edges is None else int(edges[number])
            with np.errstate(all="ignore"):
                return [part.shape[0]], job(part, start) if part.shape[0] else None

        def both(first: tuple[list[int], Any], second: tuple[list[int], Any]) -> Any:
            found = [each for each in (first[1], second[1]) if each is not None]
            first[0].extend(second[0])
            with np.errstate(all="ignore"):
                return first[0], reduce(merge, found) if found else None

        self.sizes, found = self.combine(sized, both)
        if found is None and not any(self.sizes):
            raise InputError("the data has no rows; pass at least one sample")
        return found

    def _filled(self, job: Job[Array], shape: tuple[int, ...], dtype: Any) -> Array:
        edges = self._edges
        out = np.empty((edges[-1], *shape), dtype)
        numbers = np.flatnonzero(np.diff(edges)).tolist()
        found = self.run(lambda block, n: job(self.part(block, n), int(edges[n])), numbers)
        for number, rows in zip(numbers, found, strict=True):
            out[edges[number] : edges[number + 1]] = rows
        return out

    def _panels(self) -> Iterator[tuple[Source, int]]:
        """Runs of whole columns that have had the steps, and the position of the first of each."""
        stepped = self.column_steps()
        step = panel_columns(self.shape[0], self.precision.itemsize)
        for start in range(0, self.width, step):
            with np.errstate(all="ignore"):
                panel = DenseSource(stepped(self.read_columns(slice(start, start + step))))
            yield panel, start


def panel_columns(rows: int, itemsize: int) -> int:
    """How many whole columns make a panel."""
    return max(1, PANEL_BYTES // max(rows * itemsize, 1))


def moved(work: Callable[[Tile, slice], Result], start: int) -> Callable[[Tile, slice], Result]:
    """``work`` for tiles whose positions count from ``start``."""
    return lambda tile, span: work(tile, slice(start + span.start, start + span.stop))
