"""A source: the data seen through a recipe, one tile at a time."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from eigenlens.core.devices import beside, to_host
from eigenlens.core.memory import fits_in_memory, require_memory
from eigenlens.core.recipe import Recipe
from eigenlens.core.spectrum import ROUNDINGS
from eigenlens.core.steps import ROW_STEPS, run_steps
from eigenlens.core.threads import ordered_map, run_all
from eigenlens.core.typing import Array, Tile
from eigenlens.core.wording import quoted
from eigenlens.sources import tiles
from eigenlens.sources.faults import checked

Result = TypeVar("Result")


class Access(NamedTuple):
    """What it costs to reach the data, for choosing a solver.

    Attributes
    ----------
    fetch
        Operations that each cell costs on each pass, to read, unpack or recompute it.
    speed
        How many times faster than this machine's processor the products run.
    column_passes
        The passes over the data that one walk over its columns takes.
    double
        Whether to compute in float64 whatever is stored: cheaper here than a second pass.
    """

    fetch: float = 0.0
    speed: float = 1.0
    column_passes: int = 1
    double: bool = False


IN_MEMORY = Access()


class Source:
    """Walks over the data and preprocesses its tiles. A container supplies ``read``.

    ``learning`` fills in the recipe and ``products`` multiplies; both see the data only through
    the methods here.

    Attributes
    ----------
    shape : (rows, columns)
    precision : dtype
        float32 if the data is stored that way, else float64. It sets the accuracy promised.
    dtype : dtype
        The type of the arithmetic. A solver may raise it to float64.
    recipe : Recipe
        Replaced by the learnt one during the first pass.
    weights : (rows,) array or None
        Frequency weights.
    missing : bool
        Whether NaN marks a missing cell, rather than an error.
    names, index
        Column and row labels, where the container has them.
    """

    #: Cells per row that take part in a product; None when all do.
    stored_per_row: float | None = None
    access = IN_MEMORY
    #: Whether ``shape`` is known. If not, asking for it takes a pass; ``width`` never does.
    counted = True
    #: Whether the data is held whole, so that whole columns can be sorted.
    resident = True
    #: What the pass that counted the rows found out besides; see ``learning.open_training``.
    survey: Any = None
    #: Words for where a row lies, if its label does not say enough.
    locate: Callable[[int], str] | None = None

    def __init__(self, shape: tuple[int, int], stored: Any) -> None:
        self.shape = shape
        self.width = shape[1]
        single = stored.kind == "f" and stored.itemsize <= 4
        self.precision = self.dtype = np.dtype(np.float32 if single else np.float64)
        self.recipe = _PLAIN
        self.weights: Array | None = None
        self.missing = False
        self.names: Sequence[str] | None = None
        self.index: Any = None

    def read(self, rows: slice) -> Tile:
        """These rows as stored. The result may be a view, and is never written to."""
        raise NotImplementedError

    def read_columns(self, columns: slice) -> Array:
        """These columns as stored, dense."""
        raise NotImplementedError

    @property
    def native(self) -> "Source":
        """This source with its tiles left on their device. Only the engine's products ask."""
        return self

    @property
    def weight(self) -> float:
        """The number of rows, counting weights."""
        return float(self.shape[0] if self.weights is None else self.weights.sum())

    @property
    def unit(self) -> float:
        """The learnt ``Columns.unit``, by which solvers divide the data."""
        return self.recipe.columns.unit

    @property
    def rounding(self) -> float:
        """The relative precision of the arithmetic."""
        return ROUNDINGS[self.dtype.itemsize]

    def lines(self, least: int = 1) -> int:
        """Rows per tile."""
        return tiles.tile_lines(self.width, self.dtype.itemsize, least)

    def product_lines(self, vectors: int = tiles.PRODUCT_LINES) -> int:
        """Rows per tile for a product with a few vectors."""
        if (stored := self.stored_per_row) is not None:
            return tiles.sparse_lines(self.width, stored)
        return self.lines(tiles.lines_against(vectors))

    def sample(self, count: int) -> Array:
        """At most ``count`` rows as stored, spread over the data."""
        return tiles.dense(self.read(slice(None, None, -(-self.shape[0] // count))))

    def put(self, values: Array) -> Any:
        """``values`` in the type of the arithmetic, where the tiles are."""
        return np.ascontiguousarray(values, self.dtype)

    def fold_parts(
        self, work: Callable[["Source"], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Merge ``work(part)`` over runs of rows, in order. A part is a source that is in memory.

        ``work`` may go over its part as often as it likes: the data is still fetched once.
        """
        return work(self)

    def fold(
        self,
        work: Callable[[Tile, slice], Result],
        lines: int,
        merge: Callable[[Any, Any], Any] = tiles.add,
    ) -> Result:
        """Merge ``work(tile, rows)`` over all row tiles, in row order."""
        return _fold(lambda rows: work(self.read(rows), rows), self.shape[0], lines, merge)

    def fold_columns(self, work: Callable[[Array, slice], Array], lines: int) -> Array:
        """Add up ``work(tile, columns)`` over all column tiles, which have had the steps."""
        read = self._column_reader()
        return _fold(lambda part: work(read(part), part), self.shape[1], lines, tiles.add)

    def map(
        self, work: Callable[[Tile, slice], Any], shape: tuple[int, ...], dtype: Any, lines: int
    ) -> Array:
        """Stack ``work(tile, rows)`` over all row tiles; ``shape`` is that of one row's result."""
        out = np.empty((self.shape[0], *shape), dtype)

        def fill(rows: slice) -> None:
            out[rows] = work(self.read(rows), rows)

        _each(fill, self.shape[0], lines)
        return out

    def deliver(
        self, work: Callable[[Tile], Any], shape: tuple[int, ...], dtype: Any, lines: int
    ) -> Any:
        """Stack ``work(tile)`` for the user: finite, and in the kind of array that they passed.

        That may be a lazy one, so ``work`` must not depend on what can change later.
        """
        self.require_room(shape, dtype)
        return self.map(
            lambda tile, _: checked(work(tile).astype(dtype, copy=False), self), shape, dtype, lines
        )

    def require_room(self, shape: tuple[int, ...], dtype: Any) -> None:
        """Refuse a result with a row of this ``shape`` for each row, if it cannot be held."""
        rows, cells = self.shape[0], math.prod(shape)
        if not fits_in_memory(size := rows * cells * np.dtype(dtype).itemsize):
            what = f"a dense result of {rows:,} x {cells:,}"
            require_memory(size, what, "pass fewer rows at a time")

    def map_columns(
        self, work: Callable[[Array, slice], Array], height: int, dtype: Any, lines: int
    ) -> Array:
        """Put ``work(tile, columns)``, of ``height`` rows, side by side over all column tiles."""
        out = np.empty((height, self.width), dtype)

        def fill(tile: Array, columns: slice) -> None:
            out[:, columns] = to_host(work(tile, columns))

        self.each_columns(fill, lines)
        return out

    def each_columns(self, work: Callable[[Array, slice], object], lines: int) -> None:
        """Run ``work(tile, columns)`` on every column tile, which has had the steps."""
        read = self._column_reader()
        _each(lambda part: work(read(part), part), self.shape[1], lines)

    def run_steps(self, tile: Tile, count: int | None = None) -> tuple[Tile, Array]:
        """The tile after the first ``count`` steps (default: all), and their row factors."""
        recipe = self.recipe
        return run_steps(tile, recipe.steps[:count], recipe.row_total or 1, missing=self.missing)

    def stepped(self, tile: Tile) -> Tile:
        """The tile after the recipe's steps on rows and cells."""
        return self.run_steps(tile)[0] if self.recipe.steps else tile

    def origin(self, center: Array) -> Array:
        """``center`` rounded so that subtracting it does not widen float32 tiles."""
        narrow = self.dtype.itemsize == self.precision.itemsize == 4 and not self.recipe.steps
        return center.astype(np.float32) if narrow else center

    def scaled(self, stepped: Tile, columns: slice = slice(None)) -> Array:
        """A new dense tile, centred and scaled, from one that has had the steps."""
        learnt = self.recipe.columns
        origin = self.origin(learnt.center[columns])
        block: Array = tiles.shifted(tiles.dense(stepped), origin, self.dtype)
        rest = (learnt.center[columns] - origin) + learnt.center_low[columns]
        if (np.abs(rest) > _NEGLIGIBLE[self.dtype.itemsize] * learnt.spread[columns]).any():
            block -= beside(rest, block)
        return tiles.scaled(block, learnt.gain[columns]) if self.recipe.scales else block

    def block(self, tile: Tile) -> Array:
        """A new dense tile, fully preprocessed. Missing cells stay NaN."""
        return self.scaled(self.stepped(tile))

    def weighted(self, tile: Tile, rows: slice = slice(None)) -> Tile:
        """A tile of our own with each row times the root of its weight."""
        if self.weights is None:
            return tile
        return tiles.scaled(tile, np.sqrt(self.weights[rows])[:, None])

    def preprocessed(self) -> Array:
        """All the data as one new dense array, for methods that must hold it."""
        return self.map(lambda tile, _: self.block(tile), (self.width,), self.dtype, self.lines())

    def column_label(self, position: Any) -> object:
        """A column's name, or its position."""
        return int(position) if self.names is None else self.names[position]

    def row_label(self, position: int) -> object:
        """A row's ID, or its position."""
        return int(position) if self.index is None else self.index[int(position)]

    def row_place(self, position: int) -> str:
        """Words for a row, such as ``row 17``."""
        return self.locate(position) if self.locate else f"row {quoted(self.row_label(position))}"

    def column_steps(self) -> Callable[[Array], Array]:
        """A function that runs the recipe's steps on a tile of whole columns."""
        steps = self.recipe.steps
        if not steps:
            return lambda tile: tile
        factors = self._row_factors if ROW_STEPS.keys() & steps else np.empty(0)
        return lambda tile: run_steps(tile, steps, 1, factors=factors)[0]

    def _column_reader(self) -> Callable[[slice], Array]:
        stepped = self.column_steps()
        return lambda columns: stepped(self.read_columns(columns))

    @cached_property
    def _row_factors(self) -> Array:
        shape = (len(self.recipe.steps), 2)
        return self.map(lambda tile, _: self.run_steps(tile)[1], shape, float, self.lines())


_PLAIN = Recipe()

# What rounding leaves of the centre is subtracted only where it exceeds this share of the spread.
_NEGLIGIBLE = {4: 2e-7, 8: 1e-14}


def _fold(
    work: Callable[[slice], Result],
    length: int,
    lines: int,
    merge: Callable[[Result, Result], Result],
) -> Result:
    with np.errstate(all="ignore"):
        if length <= lines:
            return work(slice(0, length))
        stripes = tiles.stripes(length, lines)
        return reduce(merge, ordered_map(lambda stripe: reduce(merge, map(work, stripe)), stripes))


def _each(work: Callable[[slice], object], length: int, lines: int) -> None:
    if length > lines:
        run_all(lambda stripe: [work(part) for part in stripe], tiles.stripes(length, lines))
        return
    with np.errstate(all="ignore"):
        work(slice(0, length))
