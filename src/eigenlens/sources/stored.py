"""Rows that lie in a file: memory maps, Zarr, HDF5, backed AnnData, and scanned tables."""

import math
import mmap
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from scipy import sparse

from eigenlens.core.progress import track
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array, Data
from eigenlens.sources.parts import PartedSource, panel_columns
from eigenlens.sources.source import Access, Result, Source

#: Fetches one block. Given ``columns=``, a slice, it fetches only those, if it is able to.
Loader = Callable[..., Any]

#: A block of this size repays its fixed costs, and a few per thread are little to hold.
BLOCK_BYTES = 2**24
#: What fetching a cell costs, in operations of a large product: mapped, unpacked, or parsed.
MAPPED, PACKED, PARSED = 200, 1000, 10_000

# A smaller memory map is as good as an array.
_SMALL_MAP_BYTES = 2**27
# Blocks follow the file's own chunks, unless those make them this many times too large.
_CHUNK_SLACK = 8


class StoredSource(PartedSource):
    """Each thread fetches a block, works on it and lets it go.

    Parameters
    ----------
    loaders
        One for each block. Unless ``sizes`` is given, its length may be an estimate.
    fetch
        What fetching a cell costs.
    by_columns
        Whether the loaders can fetch a few columns for less than all.
    """

    def __init__(
        self,
        loaders: Sequence[Loader],
        width: int,
        stored: Any,
        sizes: Sequence[int] | None,
        fetch: float,
        by_columns: bool = False,
    ) -> None:
        super().__init__(width, stored, sizes)
        self.loaders, self.fetch, self.by_columns = loaders, fetch, by_columns

    @property
    def access(self) -> Access:  # type: ignore[override]
        passes = 1
        if self.counted and not self.by_columns:
            passes = math.ceil(self.width / panel_columns(self.shape[0], self.precision.itemsize))
        return Access(self.fetch, column_passes=passes, double=self.fetch > MAPPED)

    def run(
        self, job: Callable[[Any, int], Result], numbers: Sequence[int] | None = None
    ) -> Iterable[Result]:
        chosen: Any = Numbered(self.loaders, numbers)
        found = ordered_map(lambda item: job(item[1](), item[0]), chosen)
        return track(found, "Reading", len(chosen))

    def read_columns(self, columns: slice) -> Array:
        if not self.by_columns:
            return super().read_columns(columns)
        narrow = [partial(loader, columns=columns) for loader in self.loaders]
        width = len(range(self.width)[columns])
        panel = StoredSource(narrow, width, self.precision, self.sizes, self.fetch)
        return panel.read_columns(slice(None))


class Numbered:
    """The items with these numbers (default: all), each beside its number, made as they are taken."""

    def __init__(self, items: Sequence[Any], numbers: Sequence[int] | None) -> None:
        self.items, self.numbers = items, numbers

    def __len__(self) -> int:
        return len(self.items if self.numbers is None else self.numbers)

    def __iter__(self) -> Any:
        if self.numbers is None:
            return enumerate(self.items)
        return ((number, self.items[number]) for number in self.numbers)


def is_stored(X: Data) -> bool:
    """Whether ``X`` is an array in a file, or an AnnData object around one."""
    if isinstance(X, np.memmap):
        return X.nbytes > _SMALL_MAP_BYTES
    return type(X).__module__.partition(".")[0] in ("zarr", "h5py", "anndata") and not isinstance(
        X, np.ndarray
    )


def open_stored(X: Data) -> Source:
    """A source over what ``is_stored`` accepts."""
    if hasattr(X, "var_names"):
        from eigenlens.sources.open import container

        source = container(X.X)
        source.names, source.index = list(X.var_names), X.obs_names
        return source
    if isinstance(X, np.memmap):
        return stored_array(X, partial(_mapped, X))
    return stored_array(X, partial(sliced, X))


def stored_array(X: Data, load: Loader) -> StoredSource:
    """A source whose blocks are ``load(rows)``. ``X`` tells how the array lies in its file."""
    rows, width = X.shape
    spans, chunks = row_spans(X), getattr(X, "chunks", None)
    is_sparse = hasattr(X, "format")
    if is_sparse:
        by_columns = X.format == "csc"
    else:
        by_columns = not chunks or chunks[1] <= panel_columns(rows, X.dtype.itemsize)
    loaders = [partial(load, span) for span in spans]
    sizes = [span.stop - span.start for span in spans]
    fetch = MAPPED if isinstance(X, np.memmap) else PACKED
    source = StoredSource(loaders, width, X.dtype, sizes, fetch, by_columns)
    source.stored_cells = _stored_cells(X) if is_sparse else None
    return source


def row_spans(X: Data) -> list[slice]:
    """The rows of each block of a stored array."""
    rows, width = X.shape
    cells = 2 * _stored_cells(X) + 1 if hasattr(X, "format") else max(width, 1)
    # Adding up a block's square matrix costs as much as a few rows, unless it has enough of them.
    step = max(
        int(BLOCK_BYTES / (cells * X.dtype.itemsize)),
        min(width, rows // width if width else 0, 1024),
        1,
    )
    if getattr(X, "format", None) == "csc":
        step *= _CHUNK_SLACK  # Every block of rows has to go through all the columns.
    if chunk := (getattr(X, "chunks", None) or [0])[0]:
        step = min(max(step // chunk, 1) * chunk, _CHUNK_SLACK * step)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def sliced(X: Data, rows: slice, columns: slice = slice(None)) -> Any:
    """These cells of a stored array, in memory."""
    if getattr(X, "format", None) != "csc":
        return X[rows, columns]
    # AnnData would load the whole matrix to take rows from it.
    wanted = range(X.shape[1])[columns]
    step = max(1, int(BLOCK_BYTES / 8 * X.shape[1] / max(_stored_cells(X) * X.shape[0], 1)))
    strips = (wanted[start : start + step] for start in range(0, len(wanted), step))
    return sparse.hstack([X[:, strip.start : strip.stop][rows] for strip in strips], format="csr")


def _stored_cells(X: Data) -> float:
    return float(X.group["data"].shape[0] / max(X.shape[0], 1))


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
