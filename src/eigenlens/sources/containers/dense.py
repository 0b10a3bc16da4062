"""NumPy arrays of any order, stride and real type."""

from typing import Any

from eigenlens.core.typing import Array
from eigenlens.sources.source import Source

# A shifted copy of this size is still quick to make.
_ONE_TILE_BYTES = 2**24


class DenseSource(Source):
    """Tiles are views: nothing is converted until the centre is subtracted."""

    values: Array

    def __init__(self, values: Array, **fields: Any) -> None:
        super().__init__((values.shape[0], values.shape[1]), values.dtype, values=values, **fields)

    def read(self, rows: slice) -> Array:
        return self.values[rows]

    def as_one_tile(self) -> Array | None:
        # BLAS's own threads start sooner than the pool's, and share it evenly.
        return self.values if self.values.size * self.dtype.itemsize <= _ONE_TILE_BYTES else None

    def read_columns(self, columns: slice) -> Array:
        return self.values[:, columns]
