"""NumPy arrays of any order, stride and real type."""

from eigenlens.core.typing import Array
from eigenlens.sources.source import Source


class DenseSource(Source):
    """Tiles are views: nothing is converted until the centre is subtracted."""

    def __init__(self, values: Array) -> None:
        super().__init__((values.shape[0], values.shape[1]), values.dtype)
        self.values = values

    def read(self, rows: slice) -> Array:
        return self.values[rows]

    def read_columns(self, columns: slice) -> Array:
        return self.values[:, columns]
