"""Data that is fetched a run of rows at a time: files, stored arrays and Dask chunks.

Each run is opened as an ordinary source, a *part*, and the engine's tiles are cut from that.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial, reduce
from typing import Any, Self

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array, Tile
from eigenlens.core.wording import quoted
from eigenlens.sources import tiles
from eigenlens.sources.containers.dense import DenseSource
from eigenlens.sources.containers.memory import open_in_memory
from eigenlens.sources.source import Merge, Result, Shape, Source, TileMap, TileWork
from eigenlens.stats.steps import stay_sparse

#: Takes a block as it is stored, and its number.
Job = Callable[[Any, int], Any]
Results = AbstractContextManager[Iterable[Any]]

#: Whole columns are gathered into panels of this many bytes.
PANEL_BYTES = 2**27
_INHERITED = ("recipe", "missing", "names", "precision", "dtype")


class PartedSource(Source):
    """A subclass says how to run a job on the blocks. The walks over the data follow from that."""

    #: The rows in each part. If they are unknown, ``reduce_parts`` gives a source that knows them.
    sizes: Sequence[int] | None
    resident = False
    #: Stored cells per row, if the parts are sparse. An estimate will do.
    stored_cells: float | None = None
    #: Words for a row, given its block's number and its place in the block.
    describe: Callable[[int, int], str] | None = None

    def __init__(self, width: int, stored: Any, sizes: Sequence[int] | None, **fields: Any) -> None:
        super().__init__((0, width), stored, sizes=sizes, **fields)
        del vars(self)["shape"]

    def run(self, job: Job, numbers: Sequence[int] | None = None) -> Results:
        """``job`` on the blocks with these numbers (default: all), in order."""
        raise NotImplementedError

    def combine(self, job: Job, merge: Merge) -> Any:
        """The results of ``job`` on all blocks, merged in order."""
        with self.run(job) as results:
            return reduce(merge, results)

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
        return self.stored_cells if stay_sparse(self.recipe.steps) else None

    def read(self, rows: slice) -> Tile:
        wanted, edges = range(self.shape[0])[rows], self._edges
        # The place in ``wanted`` at which each part begins.
        cuts = np.clip(-((wanted.start - edges) // wanted.step), 0, len(wanted))

        def take(block: Any, number: int) -> Tile:
            span, part = wanted[cuts[number] : cuts[number + 1]], self.part(block, number)
            start = int(edges[number])
            return part.read(slice(span.start - start, span[-1] + 1 - start, span.step)).copy()

        with self.run(take, np.flatnonzero(np.diff(cuts)).tolist()) as results:
            tile = tiles.stacked(list(results) or [np.empty((0, self.width), self.precision)])
        return tile.astype(np.result_type(tile.dtype, self.precision), copy=False)

    def read_columns(self, columns: slice) -> Array:
        def take(part: Source, _: int) -> Array:
            return np.array(part.read_columns(columns), self.precision)

        return self._stacked(take, (len(range(self.width)[columns]),), self.precision)

    def row_place(self, position: int) -> str:
        number = int(np.searchsorted(self._edges, position, side="right")) - 1
        row = position - int(self._edges[number])
        return self.place(number, row) or super().row_place(position)

    def reduce_parts(self, work: Callable[[Source], Result], merge: Merge) -> tuple[Self, Result]:
        return self._merged(lambda part, _: work(part), merge)

    def reduce_tiles(
        self, work: Callable[[Tile, slice], Result], tile_size: int, merge: Merge = tiles.add
    ) -> Result:
        edges = self._edges.tolist()
        return self._merged(
            lambda part, n: part.reduce_tiles(moved(work, edges[n]), tile_size, merge), merge
        )[1]

    def map(self, work: TileWork, shape: Shape, dtype: Any, tile_size: int) -> Array:
        edges = self._edges.tolist()
        return self._stacked(
            lambda part, n: part.map(moved(work, edges[n]), shape, dtype, tile_size), shape, dtype
        )

    def map_to_output(self, work: TileMap, shape: Shape, dtype: Any, tile_size: int) -> Any:
        return self._stacked(
            lambda part, _: part.map_to_output(work, shape, dtype, tile_size), shape, dtype
        )

    def reduce_columns(self, work: TileWork, tile_size: int, merge: Merge = tiles.add) -> Any:
        """Runs of whole columns are gathered into panels, one at a time."""
        read, step = self._column_reader(), panel_columns(self.shape[0], self.precision.itemsize)

        @np.errstate(all="ignore")
        def on_panel(span: slice) -> Any:
            return DenseSource(read(span)).reduce_columns(moved(work, span.start), tile_size, merge)

        return reduce(merge, map(on_panel, tiles.spans(self.width, step)))

    def part(self, block: Any, number: int) -> Source:
        """A block as a source that sees its rows as this one does."""
        part, weights = open_in_memory(block), self.weights
        if part.width != self.width:
            raise InputError(
                f"block {number} of the data has {part.width:,} columns and the whole has "
                f"{self.width:,}; give every block the same columns"
            )
        if self.sizes is not None and part.shape[0] not in self.sizes[number : number + 1]:
            raise InputError(
                f"block {number} of the data has {part.shape[0]:,} rows, which is not what it was "
                "known to have; the data must not change while it is read"
            )
        return part.with_(
            **{name: getattr(self, name) for name in _INHERITED},
            locate=partial(self._locate, number, part.index),
            weights=None if weights is None else weights[slice(*self._edges[number : number + 2])],
        )

    @cached_property
    def _edges(self) -> Array:
        """The position of each part's first row, and then the number of rows."""
        return np.cumsum([0, *(self.with_rows_counted().sizes or ())])

    def _merged(self, job: Job, merge: Merge) -> tuple[Self, Any]:
        """The counted source, and ``job(part, number)`` merged over the parts that have rows."""

        def sized(block: Any, number: int) -> tuple[list[int], Any]:
            part = self.part(block, number)
            with np.errstate(all="ignore"):
                return [part.shape[0]], job(part, number) if part.shape[0] else None

        def both(first: tuple[list[int], Any], second: tuple[list[int], Any]) -> Any:
            results = [each for each in (first[1], second[1]) if each is not None]
            first[0].extend(second[0])
            with np.errstate(all="ignore"):
                return first[0], reduce(merge, results) if results else None

        sizes, merged = self.combine(sized, both)
        if not any(sizes):
            raise InputError("the data has no rows; pass at least one sample")
        return self.with_(sizes=sizes), merged

    def _locate(self, number: int, index: Any, row: int) -> str:
        if index is not None:
            return f"row {quoted(index[row])}"
        if self.sizes is None:
            return self.place(number, row) or f"row {row} of block {number}"
        return self.row_place(int(self._edges[number]) + row)

    def _stacked(self, job: Job, shape: Shape, dtype: Any) -> Any:
        """Stack ``job(part, number)`` over all parts. No pass is spent on counting their rows."""
        job = self._on_parts(job, np.empty((0, *shape), dtype))
        if self.counted:
            self.require_room(shape, dtype)
            out, edges = np.empty((self.shape[0], *shape), dtype), self._edges
            with self.run(job) as results:
                for number, rows in enumerate(results):
                    out[edges[number] : edges[number + 1]] = rows
            return out
        pieces, size = [], 0
        with self.run(job) as results:
            for rows in results:
                pieces.append(rows)
                size += 2 * rows.nbytes
                require_memory(size, "the result", "take the rows block by block")
        return np.concatenate(pieces)

    def _on_parts(self, job: Job, empty: Any) -> Job:
        """``job(part, number)`` as a job on blocks. One without rows gives ``empty``."""
        return lambda block, n: job(part, n) if (part := self.part(block, n)).shape[0] else empty


def panel_columns(rows: int, itemsize: int) -> int:
    return max(1, PANEL_BYTES // max(rows * itemsize, 1))


def moved(work: Callable[[Tile, slice], Result], start: int) -> Callable[[Tile, slice], Result]:
    """``work`` for tiles whose positions count from ``start``."""
    return lambda tile, span: work(tile, slice(start + span.start, start + span.stop))
