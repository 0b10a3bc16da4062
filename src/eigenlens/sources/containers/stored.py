"""Rows that lie in a file: memory maps, Zarr, HDF5, backed AnnData, and scanned tables."""

import math
import mmap
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from scipy import sparse

from eigenlens.core.progress import track
from eigenlens.core.threads import parallel
from eigenlens.core.typing import Array, Data
from eigenlens.sources import tiles
from eigenlens.sources.containers.chunked import Job, PartedSource, Results, panel_columns
from eigenlens.sources.source import Access, Source

#: A block of this size repays its fixed costs, and a few per thread are little to hold.
BLOCK_BYTES = 2**24
#: What fetching a cell costs, in operations of a large product: mapped, unpacked, or parsed.
MAPPED, PACKED, PARSED = 200, 1000, 10_000

_LIBRARIES = ("zarr", "h5py", "anndata")
# A smaller memory map is as good as an array.
_SMALL_MAP_BYTES = 2**27
# Blocks follow the file's own chunks, unless those make them this many times too large.
_CHUNK_SLACK = 8
# Mapping is so quick that a block's fixed costs would show, unless it is this many times larger.
_MAPPED_BLOCKS = 4
_SCATTER_ROWS, _MOST_ROWS = 1024, 2**20


class StoredSource(PartedSource):
    """Each thread fetches a block, works on it and lets it go.

    ``fetch`` gives the block of one of the ``chunks``, at a ``cost`` per cell. Unless ``sizes`` is
    given, the count of the chunks may be an estimate.
    """

    #: Whether ``fetch`` takes ``columns=``, a slice, and fetches those for less than all.
    by_columns = False
    #: Runs a function on each item elsewhere than in this process's pool, yielding in order.
    mapper: Callable[..., Iterable[Any]] | None = None
    chunks: Any
    fetch: Callable[..., Any]
    cost: float

    def __init__(
        self,
        chunks: "Sequence[Any] | Numbered",
        fetch: Callable[..., Any],
        width: int,
        stored: Any,
        sizes: Sequence[int] | None,
        cost: float,
        **fields: Any,
    ) -> None:
        super().__init__(width, stored, sizes, chunks=chunks, fetch=fetch, cost=cost, **fields)

    def __getstate__(self) -> dict[str, Any]:
        """A worker that is sent this source runs nothing elsewhere."""
        return {name: value for name, value in self.__dict__.items() if name != "mapper"}

    @property
    def access(self) -> Access:  # type: ignore[override]
        passes = 1
        if self.counted and not self.by_columns:
            passes = math.ceil(self.width / panel_columns(self.shape[0], self.precision.itemsize))
        return Access(self.cost, column_passes=passes, double=self.cost > MAPPED)

    def run(self, job: Job, numbers: Sequence[int] | None = None) -> Results:
        chosen: Any = Numbered(self.chunks, numbers)

        def work(item: tuple[int, Any]) -> Any:
            return job(self.fetch(item[1]), item[0])

        if self.mapper is None:
            return parallel(work, chosen, "Reading")
        return nullcontext(track(self.mapper(work, chosen), "Reading", len(chosen)))

    def read_columns(self, columns: slice) -> Array:
        if not self.by_columns:
            return super().read_columns(columns)
        fetch, width = partial(self.fetch, columns=columns), len(range(self.width)[columns])
        panel = StoredSource(self.chunks, fetch, width, self.precision, self.sizes, self.cost)
        return panel.read_columns(slice(None))


class Numbered:
    """The items with these numbers (default: all), each after its number, and fetched lazily."""

    def __init__(self, items: Any, numbers: Sequence[int] | None = None) -> None:
        self.items, self.numbers = items, numbers

    def __len__(self) -> int:
        return len(self.items if self.numbers is None else self.numbers)

    def __getitem__(self, number: int) -> tuple[int, Any]:
        return number, self.items[number]

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        if self.numbers is None:
            return enumerate(self.items)
        return map(self.__getitem__, self.numbers)


def is_stored(X: Data) -> bool:
    if isinstance(X, np.memmap):
        return X.nbytes > _SMALL_MAP_BYTES
    library = type(X).__module__.partition(".")[0]
    return library in _LIBRARIES and hasattr(X, "shape") and not isinstance(X, np.ndarray)


def open_stored(X: Data) -> Source:
    fetch, cost = (_mapped, MAPPED) if isinstance(X, np.memmap) else (sliced, PACKED)
    spans = row_spans(X)
    sizes = [span.stop - span.start for span in spans]
    source = StoredSource(spans, partial(fetch, X), X.shape[1], X.dtype, sizes, cost)
    return source.with_(stored_cells=stored_cells(X), by_columns=reads_columns(X))


def row_spans(X: Data) -> list[slice]:
    """The rows of each block of a stored array."""
    rows, stored = X.shape[0], stored_cells(X)
    step = block_rows(X.shape, X.dtype.itemsize * (X.shape[1] if stored is None else 2 * stored))
    if getattr(X, "format", None) == "csc":
        step *= _CHUNK_SLACK  # Every block of rows has to go through all the columns.
    if isinstance(X, np.memmap):
        step *= _MAPPED_BLOCKS
    if chunk := (getattr(X, "chunks", None) or [0])[0]:
        step = min(max(step // chunk, 1) * chunk, _CHUNK_SLACK * step)
    return tiles.spans(rows, step)


def block_rows(shape: tuple[int, int], row_bytes: float) -> int:
    """Rows per block. Tall data has enough of them to repay adding up the block's scatter."""
    least = min(shape[1], _SCATTER_ROWS) if shape[0] > shape[1] else 1
    return max(int(min(BLOCK_BYTES / max(row_bytes, 1), _MOST_ROWS)), least, 1)


def stored_cells(X: Data) -> float | None:
    """The stored cells per row of a backed sparse matrix; None for a dense array."""
    return X.group["data"].shape[0] / max(X.shape[0], 1) if hasattr(X, "format") else None


def reads_columns(X: Data) -> bool:
    """Whether a few whole columns cost less to fetch than all."""
    if hasattr(X, "format"):
        return bool(X.format == "csc")
    chunks = getattr(X, "chunks", None)
    return not chunks or chunks[1] <= panel_columns(X.shape[0], X.dtype.itemsize)


def sliced(X: Data, rows: slice, columns: slice = slice(None)) -> Any:
    """These cells of a stored array, in memory."""
    if getattr(X, "format", None) != "csc":
        return X[rows] if columns == slice(None) else X[rows, columns]
    # AnnData would load the whole matrix to take rows from it.
    wanted = range(X.shape[1])[columns]
    step = max(1, int(BLOCK_BYTES / 8 * X.shape[1] / max(X.group["data"].shape[0], 1)))
    strips = (wanted[start : start + step] for start in range(0, len(wanted), step))
    return sparse.hstack([X[:, strip.start : strip.stop][rows] for strip in strips], format="csr")


def _mapped(X: Any, rows: slice, columns: slice = slice(None)) -> Array:
    """A view of a memory map, whose pages leave this process when the view is let go."""
    block = np.asarray(X[rows, columns])
    mapping = X
    while isinstance(mapping, np.ndarray):
        mapping = mapping.base
    # A copy-on-write map holds its changes in those very pages.
    if isinstance(mapping, mmap.mmap) and X.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
        origin = byte_bounds(np.frombuffer(mapping, np.uint8))[0]
        low, high = (bound - origin for bound in byte_bounds(block))
        low -= low % mmap.PAGESIZE
        weakref.finalize(block, mapping.madvise, mmap.MADV_DONTNEED, low, high - low)
    return block
