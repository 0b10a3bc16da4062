"""NumPy arrays of any order, stride and real type."""

from typing import Any

from eigenlens.core.typing import Array
from eigenlens.sources.source import Source


class DenseSource(Source):
    """Tiles are views: nothing is converted until the centre is subtracted."""

    values: Array

    def __init__(self, values: Array, **fields: Any) -> None:
        super().__init__((values.shape[0], values.shape[1]), values.dtype, values=values, **fields)

    def read(self, rows: slice) -> Array:
        return self.values[rows]

    def read_columns(self, columns: slice) -> Array:
        return self.values[:, columns]
