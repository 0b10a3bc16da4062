"""Cutting the data into pieces, and the arithmetic on one piece.

A *tile* is the unit of arithmetic, sized for the cache. A *stripe* is a run of tiles that one
thread works through. Both depend on the shape alone, so the thread count never changes a sum.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from eigenlens.core.devices import device_library, to_device, to_device_like
from eigenlens.core.typing import Array, Tile

#: A tile and its shifted copy stay in cache, yet threads seldom meet at the interpreter lock.
TILE_BYTES = 2**21
#: A tile is made longer for the sake of a matrix product, but never larger than this.
LARGEST_TILE_BYTES = 2**25
#: Rows per tile at which a product with a few vectors, or of a tile with itself, nears its peak.
PRODUCT_TILE = 256
GRAM_TILE = 4096
#: Enough stripes to balance a large machine; few enough that merging them costs nothing.
MOST_STRIPES = 64
STRIPE_TILES = 4
#: Narrow rows are reshaped this many to one, so that NumPy's inner loops are long.
PACKED_ROWS = 64
# A sparse tile holds about this many cells, so that SciPy's overhead per call is negligible.
_SPARSE_CELLS = 2**18
# Beyond this many operations, two threads repay handing the work over.
_SHARED_WORK = 2e7
# float32 holds every whole number below this. It pays from this many columns and rows.
_EXACT_SUM, _EXACT_WIDTH, _EXACT_ROWS = 2**24, 192, 256
# Up to this width, a stack of small general products beats BLAS's symmetric product.
_NARROW, _STACKED_ROWS, _STACKED_CELLS = 24, 256, 2**15


def tile_size(width: int, itemsize: int, least: int = 1) -> int:
    """How many rows of ``width`` cells make a tile; at least ``least`` if memory allows.

    A walk over the columns uses the same rule, with columns for rows.
    """
    line_bytes = max(width, 1) * itemsize
    tile_size = max(TILE_BYTES // line_bytes, min(least, LARGEST_TILE_BYTES // line_bytes), 1)
    return tile_size - tile_size % PACKED_ROWS if tile_size > PACKED_ROWS else tile_size


def least_tile_size(vectors: int) -> int:
    """The fewest rows that repay reading so many vectors, if each row has a result of its own."""
    return min(PRODUCT_TILE, 4 * vectors)


def gram_tile_size(width: int, itemsize: int) -> int:
    """Rows per tile for ``tile.T @ tile``, whose result costs ``width²`` to add up."""
    return max(tile_size(width, itemsize, min(8 * width, GRAM_TILE)), min(width, 1024))


def shared(length: int, tile_size: int, work: float) -> int:
    """The tile size, lowered so that two threads share ``work`` operations, if those are many."""
    return min(tile_size, -(-length // 2) + PACKED_ROWS) if work > _SHARED_WORK else tile_size


def sparse_tile_size(width: int, stored: float) -> int:
    """Rows per sparse tile. Its result has a row per column, so it needs several cells in each."""
    return max(1, int(max(_SPARSE_CELLS, 8 * width) / max(stored, 4)))


def stripes(length: int, tile_size: int) -> list[list[slice]]:
    """Cut ``range(length)`` into stripes of equal work, each a list of tiles."""
    count = 2
    while count < MOST_STRIPES and length >= 2 * count * STRIPE_TILES * tile_size:
        count *= 2
    unit = PACKED_ROWS if tile_size >= 2 * PACKED_ROWS else 1
    edges = [length * part // count // unit * unit for part in range(count)] + [length]
    return [spans(stop, tile_size, first) for first, stop in pairwise(edges)]


def spans(stop: int, size: int, first: int = 0) -> list[slice]:
    return [slice(start, min(start + size, stop)) for start in range(first, stop, size)]


def stacked(pieces: list[Tile]) -> Tile:
    """The tiles one below the other; sparse if all of them are."""
    if all(map(sparse.issparse, pieces)):
        return sparse.vstack(pieces, format="csr")
    return np.vstack([dense(piece) for piece in pieces])


def dense(tile: Tile) -> Array:
    return tile if isinstance(tile, np.ndarray) or device_library(tile) else tile.toarray()


def shifted(tile: Tile, origin: Array, dtype: Any) -> Tile:
    """A new tile, ``tile - origin`` as ``dtype``. A sparse one fills in only shifted columns."""
    if not isinstance(tile, np.ndarray):
        if device_library(tile):
            return tile - to_device(origin.astype(dtype), tile)
        if not origin.any():
            return tile.astype(dtype)
        ones = sparse.csr_array(np.ones((tile.shape[0], 1), origin.dtype))
        return (tile - ones @ sparse.csr_array(origin[None])).astype(dtype, copy=False)
    if _packs(tile) and tile.shape[1] < PACKED_ROWS:
        packed = tile.reshape(-1, PACKED_ROWS * len(origin)) - np.tile(origin, PACKED_ROWS)
        return packed.reshape(tile.shape).astype(dtype, copy=False)
    return np.subtract(tile, origin, out=np.empty_like(tile, dtype), casting="same_kind")


def scaled(tile: Tile, factors: Array) -> Tile:
    """Multiply a tile of our own by a column or row of factors, in place where possible."""
    if not isinstance(tile, np.ndarray) and sparse.issparse(tile):
        return tile.multiply(factors.astype(tile.dtype)).tocsr()
    tile *= to_device_like(factors, tile)
    return tile


def column_sums(tile: Tile) -> Array:
    """Column sums in float64. Chains of float32 additions are kept short: long ones drift."""
    if not isinstance(tile, np.ndarray):
        if device_library(tile):
            return tile.sum(axis=0)
        return np.bincount(tile.indices, tile.data, tile.shape[1])
    if _packs(tile):
        partial = np.ones(PACKED_ROWS, tile.dtype) @ tile.reshape(PACKED_ROWS, -1)
        tile = partial.reshape(-1, tile.shape[1])
    if tile.dtype == np.float64 or len(tile) <= 4 * PACKED_ROWS:
        return np.asarray(np.ones(len(tile), tile.dtype) @ tile, np.float64)
    return tile.sum(axis=0, dtype=np.float64)


def column_squares(tile: Tile) -> Array:
    """Each column's sum of squares, in float64."""
    if isinstance(tile, np.ndarray) and len(tile) <= 4 * PACKED_ROWS:
        return np.einsum("ij,ij->j", tile, tile).astype(np.float64, copy=False)
    if sparse.issparse(tile):
        return np.bincount(tile.indices, np.square(tile.data), tile.shape[1])
    return column_sums(tile * tile)


def square(tile: Tile) -> Array:
    """``tile.T @ tile``, dense. It is float32 if that holds it exactly."""
    rows, width = tile.shape
    if width >= _EXACT_WIDTH and rows >= _EXACT_ROWS and is_whole(tile[:1]) and is_whole(tile):
        return _exact_square(tile)
    narrow = 1 < width <= _NARROW and rows * width >= _STACKED_CELLS
    if not (narrow and isinstance(tile, np.ndarray)):
        return dense(tile.T @ tile)
    even = rows - rows % _STACKED_ROWS
    stack = tile[:even].reshape(-1, _STACKED_ROWS, width)
    product = np.empty((width, width))
    # Leaving one column out of the left factor keeps NumPy from choosing the symmetric kernel.
    product[:-1] = (stack[:, :, :-1].mT @ stack).sum(axis=0, dtype=np.float64)
    product[-1] = product[:, -1]
    product[-1, -1] = tile[:even, -1] @ tile[:even, -1]
    return product + tile[even:].T @ tile[even:]


def is_whole(tile: Tile) -> bool:
    """Whether a dense tile holds whole numbers, though not as float32."""
    if type(tile) is not np.ndarray or tile.dtype == np.float32:
        return False
    return tile.dtype.kind in "biu" or bool((np.rint(tile) == tile).all())


def _exact_square(tile: Array) -> Array:
    """Whole numbers at float32's speed: no partial sum exceeds the largest sum of squares."""
    squares = np.einsum("ij,ij->j", tile, tile).max()
    if not squares < _EXACT_SUM * (len(tile) // _EXACT_ROWS):
        return tile.T @ tile
    if squares >= _EXACT_SUM:
        return add(*map(_exact_square, np.array_split(tile, 2)))
    single = tile.astype(np.float32)
    return single.T @ single


def add(total: Any, part: Any) -> Any:
    """Add an array, or a tuple of them, into a running float64 total."""
    if isinstance(total, tuple):
        return tuple(add(*pair) for pair in zip(total, part, strict=True))
    if not device_library(total):
        total = np.asarray(total, np.float64)
    total += part
    return total


def _packs(tile: Array) -> bool:
    return len(tile) >= 8 * PACKED_ROWS and len(tile) % PACKED_ROWS == 0 and tile.flags.c_contiguous
