"""The rows as the monitor sees them: preprocessed, less constant columns and drift, with lags."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.drift import Drift
from eigenlens.sources import tiles
from eigenlens.sources.sampling import random_positions
from eigenlens.sources.source import Source
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.spectrum import ROUNDINGS

# A constant column has changed when it is this many float32 roundings from its level, if either the
# training rows or the new ones were stored that way; else this many float64 roundings.
_CHANGED_ROUNDINGS = 8
# A preprocessed cell beyond this has no distance in float64, and counts as infinite.
_LARGEST = 1e140


@dataclass(frozen=True, eq=False)
class MonitorRows:
    """A source with a learnt recipe, read in windows: each tile with the rows just before it.

    All that depends on earlier rows reaches back a fixed distance, so the verdict on a row is the
    same however the rows are cut into tiles, files or calls.

    Attributes
    ----------
    max_missing : float
        A row that lacks a larger share of its cells is unreadable.
    before : dict
        The stored rows before each tile, by the position of its first row.
    fixed_tile_size : int
        The size of the tiles for which ``before`` was gathered; 0 if it was not.
    fills : (offsets, values) or None
        Stand-ins for missing cells in reading order, and where each row's stand-ins start.
    """

    source: Source
    max_missing: float = 1.0
    lags: int = 0
    drift: Drift | None = None
    before: dict[int, Array] = field(default_factory=dict)
    fixed_tile_size: int = 0
    fills: tuple[Array, Array] | None = None

    @property
    def varying(self) -> Array:
        """Which columns varied in training."""
        return ~self.source.recipe.columns.constant

    @property
    def dropped(self) -> Array:
        """Which columns the recipe leaves out."""
        return self.source.recipe.dropped(self.source.width)

    @property
    def width(self) -> int:
        """The number of columns of a block."""
        return int(self.varying.sum()) * (self.lags + 1)

    @property
    def centred(self) -> Array:
        """Which columns of a block have a mean to learn. A trend's slope is not to be relied on."""
        centred = np.full(int(self.varying.sum()), self.source.recipe.centers)
        if self.drift is not None:
            centred[self.drift.columns] = False
        return np.tile(centred, self.lags + 1)

    def tile_size(self, least: int = 1) -> int:
        """Rows per tile."""
        least = max(tiles.PRODUCT_TILE, least)
        return self.fixed_tile_size or tiles.tile_size(self.width, 8, least)

    def windowed(self, depth: int, history: Array | None = None) -> Self:
        """The same rows, each tile with ``depth`` earlier ones. ``history`` precedes the first.

        The tiles' last rows are gathered now, because a worker cannot reach another's tile.
        """
        if not depth:
            return self

        def end(tile: Tile, rows: slice) -> list[tuple[int, Array]]:
            return [(rows.start, np.array(tiles.dense(tile[-depth:])))]

        size, before = self.tile_size(), {}
        earlier = [] if history is None else [history[-depth:]]
        for start, last in self.source.reduce_tiles(end, size, list.__add__):
            if earlier:
                before[start] = earlier[0]
            earlier = [np.vstack([*earlier, last])[-depth:]]
        return replace(self, before=before, fixed_tile_size=size)

    def window(self, tile: Tile, rows: slice) -> tuple[Tile, slice]:
        """The tile after the rows before it, and the positions of them all."""
        if (before := self.before.get(rows.start)) is None:
            return tile, rows
        return np.vstack([before, tiles.dense(tile)]), slice(rows.start - len(before), rows.stop)

    def map(self, work: Callable[[Tile, slice], Array], *shape: int) -> Array:
        """Stack what ``work(window, rows)`` gives for the rows of each tile."""

        def own_rows(tile: Tile, rows: slice) -> Array:
            return work(*self.window(tile, rows))[-tile.shape[0] :]

        return self.source.map(own_rows, shape, np.float64, self.tile_size())

    def gather(self, work: Callable[[Tile, slice], Any]) -> list[Any]:
        """``work(tile, rows)`` for each tile, in order."""
        return self.source.reduce_tiles(lambda *x: [work(*x)], self.tile_size(), list.__add__)

    def take(self, chosen: Array) -> Array:
        """The block of the rows in a mask."""
        return np.vstack(self.gather(lambda tile, rows: self.preprocess(tile, rows)[chosen[rows]]))

    def preprocess(self, tile: Tile, rows: slice) -> Array:
        """The block of a tile."""
        return self.block(*self.window(tile, rows))[-tile.shape[0] :]

    def block(self, window: Tile, rows: slice) -> Array:
        """Each row's cells, then those of the row before, and so on. NaN marks what is unknown."""
        return self.from_levels(self.levels(window), rows)

    def from_levels(self, levels: Array, rows: slice) -> Array:
        """The same from the window's ``levels``, which it may be."""
        cells = levels if self.drift is None else self.drift.remove(levels)
        if self.fills is not None:
            offsets, values = self.fills
            cells[np.isnan(cells)] = values[offsets[rows.start] : offsets[rows.stop]]
        if not self.lags:
            return cells
        cells = np.vstack([np.full((self.lags, cells.shape[1]), np.nan), cells])
        shifts = range(self.lags, -1, -1)
        return np.hstack([cells[shift : len(cells) - self.lags + shift] for shift in shifts])

    @np.errstate(all="ignore")
    def levels(self, tile: Tile) -> Array:
        """The preprocessed varying columns. An unreadable row is NaN throughout."""
        block = self.source.preprocess(tile)
        if not np.einsum("ij,ij->", block, block) < _LARGEST**2:
            block[self.bad_cells(tile, block).any(axis=1) | self.blank(tile)] = np.nan
        return block if self.varying.all() else block[:, self.varying]

    def unreadable(self, block: Array) -> Array:
        """Which rows of a block have no cell of their own."""
        return np.asarray(np.isnan(block[:, : self.width // (self.lags + 1)]).all(axis=1))

    def bad_cells(self, tile: Tile, block: Array) -> Array:
        """The cells that are infinite, or for which a step is undefined."""
        return ~np.isnan(tiles.dense(tile)) & ~(np.abs(block) < _LARGEST)

    def blank(self, tile: Tile) -> Array:
        """The rows that lack too many cells."""
        missing = np.isnan(tiles.dense(tile))
        too_many = missing[:, ~self.dropped].mean(axis=1) > self.max_missing
        return np.asarray(too_many | missing[:, self.varying].all(axis=1))

    def constant_changes(self, tile: Tile, rounding: float) -> Array:
        """For each constant column, +1 or −1 where it has left its level, and else 0."""
        constant = ~self.varying
        level = self.source.recipe.columns.center[constant]
        step = tiles.dense(self.source.apply_steps(tile)[:, constant]) - level
        rounding = max(rounding, ROUNDINGS[self.source.precision.itemsize])
        tolerances = change_tolerances(level, self.source.recipe, rounding)
        return np.where(np.abs(step) > tolerances, np.sign(step), 0)


def change_tolerances(levels: Array, recipe: Recipe, rounding: float) -> Array:
    """How far constant columns may lie from their levels."""
    # A logarithm turns a relative error into an absolute one.
    return _CHANGED_ROUNDINGS * rounding * (np.abs(levels) + bool(recipe.steps))


def sample_of(kept: Array, count: int) -> Array:
    """A mask of at most ``count`` of the kept rows, the same every time."""
    positions = np.flatnonzero(kept)
    chosen = np.zeros(len(kept), bool)
    chosen[positions[random_positions(len(positions), count)]] = True
    return chosen
