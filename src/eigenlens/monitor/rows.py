"""The rows as the monitor sees them: preprocessed, less constant columns and drift, with lags."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.drift import Drift
from eigenlens.sources import tiles
from eigenlens.sources.source import Source

# A preprocessed cell beyond this has no distance in float64, and counts as infinite.
_LARGEST = 1e140


@dataclass(frozen=True, eq=False)
class MonitorRows:
    """A source with a learnt recipe, read in windows: each tile with the rows ``before`` it.

    All that depends on earlier rows reaches back a fixed distance, so the verdict on a row is the
    same however the rows are cut into tiles, files or calls. ``fills`` holds each row's offset into
    the stand-ins for missing cells, and those in reading order.
    """

    source: Source
    tile_size: int
    max_missing: float = 1.0
    lags: int = 0
    drift: Drift | None = None
    before: dict[int, Array] = field(default_factory=dict)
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
    def spread(self) -> Array:
        """The standard deviations of the ``levels`` in training."""
        return np.sqrt(self.source.recipe.columns.variances[self.varying])

    @property
    def centred(self) -> Array:
        """Which columns of a block have a mean to learn. A trend's slope is not to be relied on."""
        centred = np.full(int(self.varying.sum()), self.source.recipe.centers)
        if self.drift is not None:
            centred &= ~self.drift.slopes.any(axis=0)
        return np.tile(centred, self.lags + 1)

    @property
    def width(self) -> int:
        """The number of columns of a block."""
        return len(self.centred)

    def windowed(self, depth: int, history: Array | None = None) -> Self:
        """The same rows, each tile with ``depth`` earlier ones. ``history`` precedes the first.

        The tiles' last rows are gathered now, because a worker cannot reach another's tile.
        """
        if not depth:
            return self
        ends = self.gather(lambda tile, part: (part.start, np.array(tiles.dense(tile[-depth:]))))
        before, earlier = {}, np.empty((0, self.source.width)) if history is None else history
        for start, end in ends:
            before[start] = earlier[-depth:]
            earlier = np.vstack([before[start], end])
        return replace(self, before=before)

    def map(self, work: Callable[[Tile, slice], Array], *shape: int) -> Array:
        """Stack what ``work(window, positions)`` gives for the rows of each tile."""

        def own_rows(tile: Tile, part: slice) -> Array:
            return work(*self._window(tile, part))[-tile.shape[0] :]

        return self.source.map(own_rows, shape, np.float64, self.tile_size)

    def gather(self, work: Callable[[Tile, slice], Any]) -> list[Any]:
        """``work(tile, positions)`` for each tile, in order."""
        return self.source.reduce_tiles(lambda *x: [work(*x)], self.tile_size, list.__add__)

    def take(self, chosen: Array) -> Array:
        """The block of the rows in a mask."""
        return np.vstack(self.gather(lambda tile, part: self.select(tile, part, chosen[part])))

    def select(self, tile: Tile, part: slice, chosen: Array) -> Array:
        """The block of some rows of a tile. The others are read only if they bear on those."""
        if self.before or self.fills:
            return self.block(*self._window(tile, part))[-tile.shape[0] :][chosen]
        return self.block(tile[chosen], part) if chosen.any() else np.empty((0, self.width))

    def block(self, window: Tile, part: slice) -> Array:
        """Each row's cells, then those of the row before, and so on. NaN marks what is unknown."""
        return self.from_levels(self.levels(window), part)

    def from_levels(self, levels: Array, part: slice) -> Array:
        """The same from the window's ``levels``, which it may be."""
        cells = levels if self.drift is None else self.drift.remove(levels)
        if self.fills is not None:
            offsets, values = self.fills
            cells[np.isnan(cells)] = values[offsets[part.start] : offsets[part.stop]]
        if not self.lags:
            return cells
        padded = np.vstack([np.full((self.lags, cells.shape[1]), np.nan), cells])
        return np.hstack([padded[shift:][: len(cells)] for shift in range(self.lags, -1, -1)])

    @np.errstate(all="ignore")
    def levels(self, tile: Tile) -> Array:
        """The preprocessed varying columns. An unreadable row is NaN throughout."""
        block = self.source.preprocess(tile)
        if not np.einsum("ij,ij->", block, block) < _LARGEST**2:
            block[self.bad_cells(tile, block).any(axis=1) | self.blank(tile)] = np.nan
        return block if self.varying.all() else block[:, self.varying]

    def bad_cells(self, tile: Tile, block: Array) -> Array:
        """The cells that are infinite, or for which a step is undefined."""
        return ~np.isnan(tiles.dense(tile)) & ~(np.abs(block) < _LARGEST)

    def blank(self, tile: Tile) -> Array:
        """The rows that lack too many cells."""
        missing = np.isnan(tiles.dense(tile))
        too_many = missing[:, ~self.dropped].mean(axis=1) > self.max_missing
        return np.asarray(too_many | missing[:, self.varying].all(axis=1))

    def _window(self, tile: Tile, part: slice) -> tuple[Tile, slice]:
        if (before := self.before.get(part.start)) is None:
            return tile, part
        return np.vstack([before, tiles.dense(tile)]), slice(part.start - len(before), part.stop)
