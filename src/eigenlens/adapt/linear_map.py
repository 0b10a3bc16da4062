"""A linear map on rows, kept as a diagonal plus a product so that wide data needs no square."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from eigenlens.core.memory import require_memory
from eigenlens.core.saving import Saveable
from eigenlens.core.typing import Array, Tile
from eigenlens.export.graph import Node
from eigenlens.export.stages import Linear
from eigenlens.sources import tiles
from eigenlens.sources.source import Source
from eigenlens.stats.covariance import SpikedCovariance

# BLAS repacks the map for every tile. With this many rows, or a quarter of a wide map's width, that
# costs a few per cent.
_MAP_ROWS = 512

#: A map that is held in factors is also saved as a square matrix, up to this width (32 MB).
LARGEST_SAVED_SQUARE = 2048


@dataclass(frozen=True, eq=False)
class LinearMap(Saveable):
    """``rows * diagonal + rows @ factors[0] @ factors[1] ...``, and then the ``following`` map.

    A one-dimensional factor between two others stands for a diagonal matrix.
    """

    factors: tuple[Array, ...]
    diagonal: Array | None = None
    following: "LinearMap | None" = None

    @classmethod
    def power(cls, covariance: SpikedCovariance, exponent: float) -> "LinearMap":
        """The map by a symmetric power of a covariance."""
        power = covariance.power(exponent)
        return cls.on_span(power.components, power.variances, power.noise)

    @classmethod
    def on_span(cls, basis: Array, inside: Array, outside: float) -> "LinearMap":
        """``inside`` acts on the coordinates in the orthonormal ``basis``; all else is scaled."""
        if not outside:
            return cls((basis.T, inside, basis))
        excess = inside - outside * (np.eye(len(basis)) if inside.ndim == 2 else 1)
        return cls((basis.T, excess, basis), np.full(basis.shape[1], outside))

    @property
    def dtype(self) -> Any:
        """The type of the entries."""
        return np.result_type(*self.factors)

    @property
    def shape(self) -> tuple[int, int]:
        """How many columns go in and come out."""
        return self.factors[0].shape[0], (self.following or self).factors[-1].shape[1]

    def __call__(self, rows: Array) -> Array:
        mapped = reduce(_times, self.factors, rows)
        if self.diagonal is not None:
            mapped += rows * self.diagonal
        return self.following(mapped) if self.following else mapped

    def stage(self) -> Linear:
        """The map for export. Its formula keeps the factors."""

        def formula(rows: Node) -> Node:
            # Some runtimes refuse a matrix without columns.
            mapped = reduce(_times, self.factors, rows) if self.factors[0].size else rows * 0.0
            if self.diagonal is not None:
                mapped = mapped + rows * self.diagonal
            return self.following.stage()(mapped) if self.following else mapped

        return Linear(self.matrix, formula)

    def matrix(self) -> Array:
        """A new matrix ``M`` such that the map is ``rows @ M``."""
        inputs, outputs = self.shape
        require_memory(
            24 * inputs * outputs, f"a {inputs:,} x {outputs:,} matrix", "use transform or fold"
        )
        first, *rest = self.factors
        matrix = reduce(_times, rest, first) if rest else first.copy()
        if self.diagonal is not None:
            matrix[np.diag_indices(inputs)] += self.diagonal
        return self.following(matrix) if self.following else matrix

    def then(self, other: "LinearMap") -> "LinearMap":
        """This map followed by ``other``."""
        return replace(self, following=self.following.then(other) if self.following else other)

    def transposed(self) -> "LinearMap":
        """The map whose matrix is the transpose of this one's."""
        own = LinearMap(tuple(factor.T for factor in reversed(self.factors)), self.diagonal)
        return self.following.transposed().then(own) if self.following else own

    def scaled(self, inputs: Array, outputs: Array) -> "LinearMap":
        """The same map with a factor on each column that goes in, and each that comes out."""
        following = None
        if self.following:
            following, outputs = self.following.scaled(np.ones(1), outputs), np.ones(1)
        factors = list(self.factors)
        if (inputs != 1).any():
            factors[0] = factors[0] * inputs[:, None]
        if (outputs != 1).any():
            factors[-1] = factors[-1] * outputs
        diagonal = None if self.diagonal is None else self.diagonal * inputs * outputs
        return LinearMap(tuple(factors), diagonal, following)

    def astype(self, dtype: Any) -> "LinearMap":
        """The same map with entries of another type."""
        return LinearMap(
            tuple(factor.astype(dtype, copy=False) for factor in self.factors),
            None if self.diagonal is None else self.diagonal.astype(dtype, copy=False),
            self.following and self.following.astype(dtype),
        )


def _times(rows: Any, factor: Array) -> Any:
    return rows * factor if factor.ndim == 1 else rows @ factor


def map_rows(source: Source, work: Callable[[Tile], Array], width: int) -> Any:
    """Stack ``work(tile)``, which has ``width`` columns, in tiles that suit a large map."""
    widest = max(width, source.width)
    tile_size = tiles.tile_size(widest, source.dtype.itemsize, max(_MAP_ROWS, widest // 4))
    return source.map_to_output(work, (width,), source.dtype, tile_size)
