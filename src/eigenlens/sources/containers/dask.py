"""Dask arrays and frames. Workers reduce their own chunks; only results reach the client."""

import copy
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import cached_property, reduce
from typing import Any

import numpy as np

from eigenlens.core.errors import require
from eigenlens.core.typing import Array, Data
from eigenlens.frames.kinds import frame_names
from eigenlens.sources import tiles
from eigenlens.sources.containers.chunked import (
    PANEL_BYTES,
    Job,
    PartedSource,
    Results,
    moved,
    panel_columns,
)
from eigenlens.sources.containers.dense import DenseSource
from eigenlens.sources.containers.frames import open_frame
from eigenlens.sources.containers.stored import PACKED, StoredSource
from eigenlens.sources.source import Access, Merge, Result, Shape, Source, TileMap, TileWork, ignore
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
        source = DaskSource(len(X.columns), open_frame(X._meta).precision, None)
        return source.with_(blocks=X.to_delayed(), names=frame_names(X), indexed=True)
    if np.isnan(X.shape[1]):
        X = X.copy().compute_chunk_sizes()
    by_rows, known = X, not np.isnan(X.shape[0])
    if X.numblocks[1] > 1:
        size = max(X.chunks[0]) * X.shape[1] * X.dtype.itemsize
        by_rows = X.rechunk(
            {0: "auto", 1: -1} if known and size > _CHUNK_PANELS * PANEL_BYTES else {1: -1}
        )
    sizes, blocks = by_rows.chunks[0] if known else None, by_rows.to_delayed()[:, 0].tolist()
    source = DaskSource(X.shape[1], X.dtype, sizes, blocks=blocks)
    if not isinstance(X._meta, np.ndarray):
        return source.with_(stored_cells=source.run_one(_stored_cells, 0))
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

    def __getstate__(self) -> dict[str, Any]:
        """Workers get the recipe, but not the graph, which may hold the data."""
        return {**self.__dict__, **dict.fromkeys(("blocks", "array", "client", "_by_columns"))}

    def run(self, job: Job, numbers: Sequence[int] | None = None) -> Results:
        return nullcontext(self._computed(self._tasks(job, numbers)))

    def run_one(self, job: Job, number: int) -> Any:
        return self._computed(self._tasks(job, [number]))[0]

    def combine(self, job: Job, merge: Merge) -> Any:
        return self._reduced(self._tasks(job), merge)

    def place(self, number: int, row: int) -> str | None:
        if not self.indexed or self.blocks is None:
            return super().place(number, row)
        return self.run_one(lambda block, _: self.part(block, number).row_place(row), number)

    def map_to_output(self, work: TileMap, shape: Shape, dtype: Any, tile_size: int) -> Any:
        def output(part: Source, _: int) -> Array:
            return part.map_to_output(work, shape, dtype, tile_size)

        return self._lazy(output, self.sizes or [np.nan] * len(self.blocks), shape, dtype)

    def reduce_columns(self, work: TileWork, tile_size: int, merge: Merge = tiles.add) -> Any:
        # Panels are gathered here if the work is for its effect, or if a step needs neighbours.
        if merge is ignore or reach(self.recipe.steps):
            return super().reduce_columns(work, tile_size, merge)
        stepped, array = self.column_steps(), self._by_columns

        def on_panel(cells: Array, start: int) -> Any:
            with np.errstate(all="ignore"):
                panel = stepped(tiles.dense(cells), slice(start, start + cells.shape[1]))
            return DenseSource(panel).reduce_columns(moved(work, start), tile_size, merge)

        shared, starts = _shared(on_panel), np.cumsum([0, *array.chunks[1][:-1]]).tolist()
        tasks = [_call(shared, *pair) for pair in zip(array.to_delayed()[0], starts, strict=True)]
        return self._reduced(tasks, merge)

    def map_columns(self, work: TileWork, height: int, dtype: Any, tile_size: int) -> Array:
        pieces = self.reduce_columns(lambda *tile: [work(*tile)], tile_size, list.__add__)
        return np.hstack(pieces).astype(dtype, copy=False)

    def _tasks(self, job: Job, numbers: Sequence[int] | None = None) -> Any:
        shared = _shared(job)
        numbers = range(len(self.blocks)) if numbers is None else numbers
        return [_call(shared, self.blocks[number], number) for number in numbers]

    def _lazy(self, job: Job, sizes: Sequence[Any], shape: Shape, dtype: Any) -> Any:
        """A Dask array of ``job(part, number)`` over all parts."""
        tasks = self._tasks(self._on_parts(job, np.empty((0, *shape), dtype)))
        meta = np.empty((0,) * (1 + len(shape)), dtype)
        pairs = zip(tasks, sizes, strict=True)
        chunks = [da.from_delayed(task, (size, *shape), meta=meta) for task, size in pairs]
        return da.concatenate(chunks, allow_unknown_chunksizes=True)

    @cached_property
    def _by_columns(self) -> Any:
        def whole(part: Source, _: int) -> Array:
            return np.asarray(tiles.dense(part.read(slice(None))), part.precision)

        array, sizes = self.array, np.diff(self._edges).tolist()
        if array is None:
            array = self._lazy(whole, sizes, (self.width,), self.precision)
        if array.numblocks[0] == 1:
            return array
        return array.rechunk({0: -1, 1: panel_columns(self.shape[0], self.precision.itemsize)})

    def _reduced(self, tasks: list[Any], merge: Merge) -> Any:
        # A task may be run again after a worker is lost, so it must leave its input as it was.
        shared = _shared(lambda first, *rest: reduce(merge, rest, copy.deepcopy(first)))
        while len(tasks) > 1:
            tasks = [_call(shared, *tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
        return self._computed(tasks)[0]

    def _computed(self, tasks: list[Any]) -> list[Any]:
        return list(dask.compute(*tasks, scheduler=self.client))


def on_cluster(source: StoredSource, client: Any) -> DaskSource:
    """The same blocks, fetched by the workers of ``client``, which must see the same files."""
    shared = _shared(lambda number: source.fetch(source.chunks[number]))
    blocks = [_call(shared, number) for number in range(len(source.chunks))]
    remote = DaskSource(source.width, source.precision, source.sizes, blocks=blocks, client=client)
    return remote.with_(stored_cells=source.stored_cells, describe=source.describe)


def cluster_map(client: Any, work: Callable[[Any], Result], items: Any) -> Iterator[Result]:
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


def _stored_cells(block: Any, _: int) -> float | None:
    return block.nnz / max(block.shape[0], 1) if hasattr(block, "nnz") else None
