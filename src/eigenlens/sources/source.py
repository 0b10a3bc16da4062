"""A source: the data seen through a recipe, one tile at a time."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from eigenlens.core.devices import to_device_like, to_host
from eigenlens.core.memory import require_memory
from eigenlens.core.threads import ordered_reduce
from eigenlens.core.typing import Array, Tile
from eigenlens.core.wording import quoted
from eigenlens.sources import tiles
from eigenlens.sources.checks import checked
from eigenlens.stats.recipe import NEGLIGIBLE, Recipe
from eigenlens.stats.row_steps import ROW_STEPS
from eigenlens.stats.spectrum import ROUNDINGS
from eigenlens.stats.steps import Stepped, for_columns, mending_count, reach, run_steps

Result = TypeVar("Result")
#: A function of a tile and of the rows or columns that it holds; a function of the tile alone.
TileWork = Callable[[Tile, slice], Any]
TileMap = Callable[[Tile], Any]
Merge = Callable[[Any, Any], Any]
Shape = tuple[int, ...]

_DOUBLE, _SINGLE = np.dtype(np.float64), np.dtype(np.float32)
# Changing any of these invalidates what was derived from the cells.
_DECIDES_CELLS = ("recipe", "weights", "missing")


class Access(NamedTuple):
    """What it costs to reach the data, for choosing a solver.

    Each cell costs ``fetch`` operations on each pass. Products run ``speed`` times as fast as on
    this processor. A walk over the columns takes ``column_passes`` passes. With ``double``, the
    arithmetic is float64 whatever is stored, which there is cheaper than a second pass.
    """

    fetch: float = 0.0
    speed: float = 1.0
    column_passes: int = 1
    double: bool = False


IN_MEMORY = Access()


class Source:
    """Walks over the data and preprocesses its tiles. A container supplies ``read``.

    A source never changes: ``with_`` gives another view of the same data. ``learning`` learns the
    recipe and ``products`` multiplies; both see the data only through the methods here.
    """

    shape: tuple[int, int]
    width: int
    #: float32 if the data is stored that way, else float64. It sets the accuracy promised.
    precision: np.dtype[Any]
    #: The type of the arithmetic.
    dtype: np.dtype[Any]
    recipe = Recipe()
    weights: Array | None = None
    #: Whether NaN marks a missing cell, rather than an error.
    missing = False
    #: The most missing cells in any row, once they have been counted.
    most_missing: int | None = None
    names: Sequence[str] | None = None
    index: Any = None
    #: Cells per row that take part in a product; None when all do.
    stored_per_row: float | None = None
    access = IN_MEMORY
    #: Whether ``shape`` is known. If not, asking for it takes a pass; ``width`` never does.
    counted = True
    #: Whether the data is held whole, so that whole columns can be sorted.
    resident = True
    #: The moments that the pass which counted the rows gave; see ``learning.first_moments``.
    first_pass: Any = None
    #: Words for where a row lies, if its label does not say enough.
    locate: Callable[[int], str] | None = None

    def __init__(self, shape: tuple[int, int], stored: Any, **fields: Any) -> None:
        precision = _SINGLE if stored.kind == "f" and stored.itemsize <= 4 else _DOUBLE
        defaults = {"shape": shape, "width": shape[1], "precision": precision, "dtype": precision}
        object.__setattr__(self, "__dict__", defaults | fields)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a source is immutable; use with_({name}=...)")

    def with_(self, **changes: Any) -> Self:
        """The same data with other attributes, such as ``recipe``. Nothing is copied."""
        fields = self.__dict__.copy()
        if ("first_pass" in fields or "row_factors" in fields) and any(
            name in changes and changes[name] is not getattr(self, name) for name in _DECIDES_CELLS
        ):
            fields.pop("first_pass", None)
            fields.pop("row_factors", None)
        fields.update(changes)
        view = object.__new__(type(self))
        object.__setattr__(view, "__dict__", fields)
        return view

    def in_float64(self) -> Self:
        return self if self.dtype is _DOUBLE else self.with_(dtype=_DOUBLE)

    def with_rows_counted(self) -> Self:
        """The same source, knowing its shape. That may take a pass."""
        return self if self.counted else self.reduce_parts(lambda _: 0, max)[0]

    def read(self, rows: slice) -> Tile:
        """These rows as stored. The result may be a view, and is never written to."""
        raise NotImplementedError

    def read_columns(self, columns: slice) -> Array:
        raise NotImplementedError

    def as_one_tile(self) -> Tile | None:
        """All the data as stored, if one product with that is quicker than the pool's."""
        return None

    @property
    def native(self) -> "Source":
        """This source with its tiles left on their device. Only the engine's products ask."""
        return self

    @property
    def weight(self) -> float:
        """The number of rows, counting weights."""
        return float(self.shape[0] if self.weights is None else self.weights.sum())

    @property
    def kept_shape(self) -> tuple[int, int]:
        """The shape without the columns that the learnt steps drop."""
        return self.shape[0], self.recipe.kept_count(self.width)

    @property
    def unit(self) -> float:
        """The learnt ``ColumnScaling.unit``, by which solvers divide the data."""
        return self.recipe.columns.unit

    @property
    def rounding(self) -> float:
        """The relative precision of the arithmetic."""
        return ROUNDINGS[self.dtype.itemsize]

    def tile_size(self, least: int = 1) -> int:
        return tiles.tile_size(self.width, self.dtype.itemsize, least)

    def product_tile_size(self, vectors: int = tiles.PRODUCT_TILE) -> int:
        """Rows per tile for a product with a few vectors."""
        if (stored := self.stored_per_row) is not None:
            return tiles.sparse_tile_size(self.width, stored)
        return self.tile_size(tiles.least_tile_size(vectors))

    def guess_rows(self, count: int) -> Array:
        """At most ``count`` rows as stored, dense, at no cost of a pass. Here, evenly spaced ones.

        They may fall in step with a period, so they serve only for a guess that is checked.
        """
        return tiles.dense(self.read(slice(None, None, -(-self.shape[0] // count))))

    def put(self, values: Array) -> Any:
        """``values`` in the type of the arithmetic, where the tiles are."""
        return np.ascontiguousarray(values, self.dtype)

    def reduce_parts(self, work: Callable[["Source"], Result], merge: Merge) -> tuple[Self, Result]:
        """Merge ``work(part)`` over runs of rows, in order. A part is a source that is in memory.

        ``work`` may go over its part as often as it likes: the data is still fetched once. The
        pass counts the rows, so it also gives a source that knows its shape.
        """
        return self, work(self)

    def reduce_tiles(
        self, work: Callable[[Tile, slice], Result], tile_size: int, merge: Merge = tiles.add
    ) -> Result:
        """Merge ``work(tile, rows)`` over all row tiles, in row order."""
        return self._walk(lambda rows: work(self.read(rows), rows), 0, tile_size, merge)

    def reduce_columns(self, work: TileWork, tile_size: int, merge: Merge = tiles.add) -> Any:
        """Merge ``work(tile, columns)`` over all column tiles, which have had the steps."""
        read = self._column_reader()
        return self._walk(lambda columns: work(read(columns), columns), 1, tile_size, merge)

    def map(self, work: TileWork, shape: Shape, dtype: Any, tile_size: int) -> Array:
        """Stack ``work(tile, rows)`` over all row tiles; ``shape`` is that of one row's result."""
        out = np.empty((self.shape[0], *shape), dtype)

        def fill(rows: slice) -> None:
            out[rows] = to_host(work(self.read(rows), rows))

        self._walk(fill, 0, tile_size, ignore)
        return out

    def map_to_output(self, work: TileMap, shape: Shape, dtype: Any, tile_size: int) -> Any:
        """Stack ``work(tile)`` for the user: finite, and in the kind of array that they passed.

        That may be a lazy one, so ``work`` must not depend on what can change later.
        """

        def finite(tile: Tile, _: slice) -> Array:
            return checked(work(tile).astype(dtype, copy=False), self)

        self.require_room(shape, dtype)
        return self.map(finite, shape, dtype, tile_size)

    def require_room(self, shape: Shape, dtype: Any) -> None:
        """Refuse a result with a row of this ``shape`` for each row, if it cannot be held."""
        rows, cells = self.shape[0], math.prod(shape)
        what = f"a dense result of {rows:,} x {cells:,}"
        require_memory(rows * cells * np.dtype(dtype).itemsize, what, "pass fewer rows at a time")

    def map_columns(self, work: TileWork, height: int, dtype: Any, tile_size: int) -> Array:
        """Put ``work(tile, columns)``, of ``height`` rows, side by side over all column tiles."""
        out = np.empty((height, self.width), dtype)

        def fill(tile: Array, columns: slice) -> None:
            out[:, columns] = to_host(work(tile, columns))

        self.each_columns(fill, tile_size)
        return out

    def each_columns(self, work: TileWork, tile_size: int) -> None:
        """Run ``work(tile, columns)`` on every column tile, in this process."""
        self.reduce_columns(work, tile_size, ignore)

    def run_steps(self, tile: Tile, count: int | None = None, *, widen: bool = True) -> Stepped:
        """The tile after the first ``count`` steps (default: all), and their row factors."""
        steps, learnt = self.recipe.steps, self.recipe.step_values
        incomplete = len(steps) if self.missing else mending_count(steps)
        return run_steps(tile, steps[:count], learnt, incomplete=incomplete, widen=widen)

    def restorable(self, tile: Tile) -> Array:
        """The dense tile in the units that ``Recipe.undo`` reaches: as stored, or a derivative."""
        count = self.recipe.lasting_steps
        return tiles.dense(self.run_steps(tile, count)[0] if count else tile)

    @cached_property
    def row_factors(self) -> Array:
        """The level and the multiplier that each step gives each row, shape (rows, steps, 2)."""
        shape = (len(self.recipe.steps), 2)
        return self.map(lambda tile, _: self.run_steps(tile)[1], shape, float, self.tile_size())

    def apply_steps(self, tile: Tile) -> Tile:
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
        if origin.itemsize == 4 or learnt.center_low_matters:
            rest = (learnt.center[columns] - origin) + learnt.center_low[columns]
            if (np.abs(rest) > NEGLIGIBLE[self.dtype.itemsize] * learnt.spread[columns]).any():
                block -= to_device_like(rest, block)
        return tiles.scaled(block, learnt.inverse_scale[columns]) if self.recipe.scales else block

    def stepped(self) -> Array:
        """The columns that the steps keep, after the steps, as one dense float64 array."""

        def kept(tile: Tile, _: slice) -> Array:
            return tiles.dense(self.run_steps(tile, widen=False)[0])

        return self.map(kept, self.kept_shape[1:], np.float64, self.tile_size())

    def preprocess(self, tile: Tile) -> Array:
        """A new dense tile, fully preprocessed. Missing cells stay NaN."""
        return self.scaled(self.apply_steps(tile))

    def weighted(self, tile: Tile, rows: slice = slice(None)) -> Tile:
        """A tile of our own with each row times the root of its weight."""
        if self.weights is None:
            return tile
        return tiles.scaled(tile, np.sqrt(self.weights[rows])[:, None])

    def preprocessed(self) -> Array:
        """All the data as one new dense array, for methods that must hold it."""
        shape = (self.width,)
        return self.map(lambda tile, _: self.preprocess(tile), shape, self.dtype, self.tile_size())

    def column_label(self, position: Any) -> object:
        return int(position) if self.names is None else self.names[position]

    def row_label(self, position: int) -> object:
        return int(position) if self.index is None else self.index[int(position)]

    def row_place(self, position: int) -> str:
        """Words for a row, such as ``row 17``."""
        return self.locate(position) if self.locate else f"row {quoted(self.row_label(position))}"

    def column_steps(self) -> Callable[[Array, slice], Array]:
        """A function that runs the recipe's steps on whole columns, given their positions."""
        steps, learnt = self.recipe.steps, self.recipe.step_values
        if not steps:
            return lambda tile, _: tile
        factors = self.row_factors if ROW_STEPS.keys() & steps else np.empty(0)
        return lambda tile, columns: run_steps(
            tile, steps, for_columns(steps, learnt, columns), factors=factors
        )[0]

    def _column_reader(self) -> Callable[[slice], Array]:
        stepped, margin = self.column_steps(), reach(self.recipe.steps)

        def read(columns: slice) -> Array:
            wide = slice(max(columns.start - margin, 0), columns.stop + margin)
            tile = stepped(self.read_columns(wide), wide)
            return tile[:, columns.start - wide.start : columns.stop - wide.start]

        return read

    def _walk(self, work: Callable[[slice], Any], axis: int, tile_size: int, merge: Merge) -> Any:
        """Merge ``work(span)`` over runs of rows or of columns, in order."""
        length = self.shape[axis]
        with np.errstate(all="ignore"):
            if length <= tile_size:
                return work(slice(0, length))
            stripes = tiles.stripes(length, tile_size)
            return ordered_reduce(lambda stripe: reduce(merge, map(work, stripe)), stripes, merge)


def ignore(first: object, second: object) -> None:
    """The merge of a walk that is made for its effect."""
