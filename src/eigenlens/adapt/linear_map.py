"""A linear map on rows, kept as a diagonal plus a product so that wide data needs no square."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array, Tile
from eigenlens.sources import tiles
from eigenlens.sources.faults import checked
from eigenlens.sources.source import Source

# BLAS repacks the map for every tile; with this many lines that costs a few per cent.
_MAP_LINES = 512


@dataclass(frozen=True, eq=False)
class LinearMap:
    """``rows * diagonal + rows @ factors[0] @ factors[1] ...``; ``diagonal`` may be None."""

    factors: tuple[Array, ...]
    diagonal: Array | None = None

    @classmethod
    def on_span(cls, basis: Array, images: Array, outside: float) -> "LinearMap":
        """Send the orthonormal rows of ``basis`` to ``images``, and scale all else."""
        if not outside:
            return cls((basis.T, images))
        return cls((basis.T, images - outside * basis), np.full(basis.shape[1], outside))

    @property
    def dtype(self) -> Any:
        """The type of the entries."""
        return np.result_type(*self.factors)

    @property
    def shape(self) -> tuple[int, int]:
        """How many columns go in and come out."""
        return self.factors[0].shape[0], self.factors[-1].shape[1]

    def __call__(self, rows: Array) -> Array:
        mapped: Array = reduce(np.matmul, self.factors, rows)
        if self.diagonal is not None:
            mapped += rows * self.diagonal
        return mapped

    def matrix(self) -> Array:
        """A new matrix ``M`` such that the map is ``rows @ M``."""
        inputs, outputs = self.shape
        require_memory(
            16 * inputs * outputs, f"a {inputs:,} x {outputs:,} matrix", "use transform or fold"
        )
        first, *rest = self.factors
        matrix: Array = reduce(np.matmul, rest, first) if rest else first.copy()
        if self.diagonal is not None:
            matrix[np.diag_indices(inputs)] += self.diagonal
        return matrix

    def transposed(self) -> "LinearMap":
        """The map whose matrix is the transpose of this one's."""
        return LinearMap(tuple(factor.T for factor in reversed(self.factors)), self.diagonal)

    def then(self, other: "LinearMap") -> "LinearMap":
        """This map followed by ``other``, both of two factors, in two factors again."""
        (left, right), (other_left, other_right) = self.factors, other.factors
        carried = self.transposed()(other_left.T).T
        if other.diagonal is None:
            return LinearMap((carried, other_right))
        factors = (np.hstack([left, carried]), np.vstack([right * other.diagonal, other_right]))
        return LinearMap(factors, None if self.diagonal is None else self.diagonal * other.diagonal)

    def scaled(self, inputs: Array, outputs: Array) -> "LinearMap":
        """The same map with a factor on each column that goes in, and each that comes out."""
        factors = list(self.factors)
        if (inputs != 1).any():
            factors[0] = factors[0] * inputs[:, None]
        if (outputs != 1).any():
            factors[-1] = factors[-1] * outputs
        diagonal = None if self.diagonal is None else self.diagonal * inputs * outputs
        return LinearMap(tuple(factors), diagonal)

    def astype(self, dtype: Any) -> "LinearMap":
        """The same map with entries of another type."""
        diagonal = None if self.diagonal is None else self.diagonal.astype(dtype, copy=False)
        return LinearMap(tuple(x.astype(dtype, copy=False) for x in self.factors), diagonal)


def map_rows(source: Source, work: Callable[[Tile], Array], width: int) -> Array:
    """Stack ``work(tile)``, which has ``width`` columns, naming any cell that spoils it."""
    rows, itemsize = source.shape[0], source.dtype.itemsize
    require_memory(
        rows * width * itemsize,
        f"a dense result of {rows:,} x {width:,}",
        "pass fewer rows at a time",
    )
    lines = tiles.tile_lines(max(width, source.shape[1]), itemsize, _MAP_LINES)

    def finite(tile: Tile, _: slice) -> Array:
        return checked(work(tile).astype(source.dtype, copy=False), source)

    return source.map(finite, (width,), source.dtype, lines)
