"""Dask arrays and frames. Workers reduce their own chunks; only results reach the client."""

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from eigenlens.core.errors import require
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.frames.kinds import frame_names
from eigenlens.sources import tiles
from eigenlens.sources.containers.chunked import PANEL_BYTES, PartedSource, moved, panel_columns
from eigenlens.sources.containers.dense import DenseSource
from eigenlens.sources.containers.frames import open_frame
from eigenlens.sources.containers.stored import PACKED, StoredSource
from eigenlens.sources.source import Access, Result, Source
from eigenlens.stats.steps import reach

dask = require("dask", "dask")
da = require("dask.array", "dask")

# Each task of the tree merges this many results.
_FAN_IN = 8
# Joining a row's chunks may make one of this many panels; beyond that its rows are split.
_CHUNK_PANELS = 2
# A worker has its next item before it has finished the last.
_ITEMS_PER_THREAD = 2


def open_dask(X: Data) -> Source:
    """A source over a Dask array or frame. Nothing is computed yet, but to gauge sparse chunks."""
    if hasattr(X, "columns"):
        stored = open_frame(X._meta).precision
        return DaskSource(
            X.to_delayed(), len(X.columns), stored, None, names=frame_names(X), indexed=True
        )
    if np.isnan(X.shape[1]):
        X = X.copy().compute_chunk_sizes()
    known = not np.isnan(X.shape[0])
    by_rows = X
    if X.numblocks[1] > 1 and known:
        large = max(X.chunks[0]) * X.shape[1] * X.dtype.itemsize > _CHUNK_PANELS * PANEL_BYTES
        by_rows = X.rechunk({0: "auto", 1: -1} if large else {1: -1})
    elif X.numblocks[1] > 1:
        by_rows = X.rechunk({1: -1})
    blocks = by_rows.to_delayed()[:, 0].tolist()
    source = DaskSource(blocks, X.shape[1], X.dtype, by_rows.chunks[0] if known else None)
    if not isinstance(X._meta, np.ndarray):
        return source.with_(stored_cells=source.run_one(lambda block, _: _stored_cells(block), 0))
    return source.with_(array=X) if known else source


class DaskSource(PartedSource):
    """``blocks`` are delayed runs of whole rows. ``client`` runs them (default: Dask's choice)."""

    access = Access(PACKED, double=True)
    #: Whether the blocks bring row labels.
    indexed = False
    #: The data as one dense array, whose own chunks may suit a walk over the columns.
    array: Any = None
    blocks: Sequence[Any]
    client: Any = None

    def __init__(
        self,
        blocks: Sequence[Any],
        width: int,
        stored: Any,
        sizes: Sequence[int] | None,
        **fields: Any,
    ) -> None:
        super().__init__(width, stored, sizes, blocks=blocks, **fields)

    def __getstate__(self) -> dict[str, Any]:
        """Workers get the recipe, but not the graph, which may hold the data."""
        return {**self.__dict__, **dict.fromkeys(("blocks", "array", "client", "_by_columns"))}

    def run(
        self, job: Callable[[Any, int], Result], numbers: Sequence[int] | None = None
    ) -> AbstractContextManager[Iterable[Result]]:
        return nullcontext(self._computed(self._tasks(job, numbers)))

    def run_one(self, job: Callable[[Any, int], Result], number: int) -> Result:
        """``job`` on the block with this number."""
        return self._computed(self._tasks(job, [number]))[0]

    def combine(
        self, job: Callable[[Any, int], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        return self._reduced(self._tasks(job), merge)

    def place(self, number: int, row: int) -> str | None:
        if not self.indexed or self.blocks is None:
            return super().place(number, row)
        return self.run_one(lambda block, _: self.part(block, number).row_place(row), number)

    def map_to_output(
        self, work: Callable[[Tile], Any], shape: tuple[int, ...], dtype: Any, tile_size: int
    ) -> Any:
        tasks = self._tasks(partial(self.block_output, work, shape, dtype, tile_size))
        return _stacked(tasks, self.sizes or [np.nan] * len(tasks), shape, dtype)

    def reduce_columns(self, work: Callable[[Array, slice], Array], tile_size: int) -> Array:
        if reach(self.recipe.steps):  # A chunk lacks its neighbours, so panels are gathered here.
            return super().reduce_columns(work, tile_size)
        tasks = self._column_tasks(
            lambda panel, start: panel.reduce_columns(moved(work, start), tile_size)
        )
        return self._reduced(tasks, tiles.add)

    def map_columns(
        self, work: Callable[[Array, slice], Array], height: int, dtype: Any, tile_size: int
    ) -> Array:
        if reach(self.recipe.steps):
            return super().map_columns(work, height, dtype, tile_size)
        tasks = self._column_tasks(
            lambda panel, start: panel.map_columns(moved(work, start), height, dtype, tile_size)
        )
        return np.hstack(self._computed(tasks))

    def _tasks(self, job: Callable[[Any, int], Any], numbers: Sequence[int] | None = None) -> Any:
        shared = _shared(job)
        numbers = range(len(self.blocks)) if numbers is None else numbers
        return [_call(shared, self.blocks[number], number) for number in numbers]

    def _column_tasks(self, job: Callable[[Source, int], Any]) -> list[Any]:
        stepped, array = self.column_steps(), self._by_columns

        def on_panel(cells: Array, start: int) -> Any:
            with np.errstate(all="ignore"):
                columns = slice(start, start + cells.shape[1])
                return job(DenseSource(stepped(tiles.dense(cells), columns)), start)

        shared, starts = _shared(on_panel), np.cumsum([0, *array.chunks[1][:-1]]).tolist()
        return [_call(shared, *pair) for pair in zip(array.to_delayed()[0], starts, strict=True)]

    @cached_property
    def _by_columns(self) -> Any:
        array, width = self.array, self.width
        if array is None:
            tasks = self._tasks(lambda block, n: _whole(self.part(block, n)))
            array = _stacked(tasks, np.diff(self._edges).tolist(), (width,), self.precision)
        if array.numblocks[0] == 1:
            return array
        return array.rechunk({0: -1, 1: panel_columns(self.shape[0], self.precision.itemsize)})

    def _reduced(self, tasks: list[Any], merge: Callable[[Any, Any], Any]) -> Any:
        # A task may be run again after a worker is lost, so it must leave its input as it was.
        shared = _shared(lambda first, *rest: reduce(merge, rest, copy.deepcopy(first)))
        while len(tasks) > 1:
            tasks = [_call(shared, *tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
        return self._computed(tasks)[0]

    def _computed(self, tasks: list[Any]) -> list[Any]:
        return list(dask.compute(*tasks, scheduler=self.client))


def on_cluster(source: StoredSource, client: Any) -> DaskSource:
    """The same blocks, fetched by the workers of ``client``, which must see the same files."""
    shared = _shared(source.load)
    blocks = [_call(shared, number) for number in range(len(source.chunks))]
    remote = DaskSource(blocks, source.width, source.precision, source.sizes, client=client)
    return remote.with_(stored_cells=source.stored_cells, describe=source.describe)


def cluster_map(
    client: Any, work: Callable[[Any], Result], items: Iterable[Any]
) -> Iterator[Result]:
    """What ``read_ahead`` does, on the workers of ``client``. Only a few items are under way."""
    shared = client.compute(_shared(work))
    window = _ITEMS_PER_THREAD * max(sum(client.nthreads().values()), 1)
    pending: deque[Any] = deque()
    for item in items:
        pending.append(client.submit(_eigenlens, shared, _Shared(item), pure=False))
        if len(pending) >= window:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


class _Shared:
    """Hides an object from Dask, which would search it for keys and copy it into every task."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _shared(function: Callable[..., Any]) -> Any:
    return dask.delayed(_Shared(function), pure=False, traverse=False)


def _eigenlens(shared: _Shared, *arguments: Any) -> Any:
    return shared.value(*(each.value if isinstance(each, _Shared) else each for each in arguments))


_call = dask.delayed(_eigenlens, pure=False)


def _stacked(tasks: list[Any], sizes: Sequence[Any], shape: tuple[int, ...], dtype: Any) -> Any:
    meta = np.empty((0,) * (1 + len(shape)), dtype)
    chunks = [
        da.from_delayed(task, (size, *shape), meta=meta)
        for task, size in zip(tasks, sizes, strict=True)
    ]
    return da.concatenate(chunks, allow_unknown_chunksizes=True)


def _whole(part: Source) -> Array:
    return np.asarray(tiles.dense(part.read(slice(None))), part.precision)


def _stored_cells(block: Any) -> float | None:
    return block.nnz / max(block.shape[0], 1) if hasattr(block, "nnz") else None
