"""The rows as the monitor sees them: preprocessed, less constant columns, beside their lags."""

from dataclasses import dataclass, field, replace

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.sources import tiles
from eigenlens.sources.source import Source
from eigenlens.stats.spectrum import ROUNDINGS

# A constant column has changed when it is this many float32 roundings from its level, if either the
# training rows or the new ones were stored that way; else this many float64 roundings.
_CHANGED_ROUNDINGS = 8
# A preprocessed cell beyond this has no distance in float64, and counts as infinite.
_LARGEST = 1e140


@dataclass(frozen=True, eq=False)
class MonitorRows:
    """A source with a learnt recipe, read tile by tile.

    Attributes
    ----------
    max_missing : float
        A row that lacks a larger share of its cells is unreadable.
    before : dict
        The cells of the ``lags`` rows before each tile, by the position of its first row.
    fills : (offsets, values) or None
        Stand-ins for missing cells in reading order, and where each row's stand-ins start.
    """

    source: Source
    max_missing: float = 1.0
    lags: int = 0
    before: dict[int, Array] = field(default_factory=dict)
    fills: tuple[Array, Array] | None = None

    @property
    def varying(self) -> Array:
        """Which columns varied in training."""
        return ~self.source.recipe.columns.constant

    @property
    def width(self) -> int:
        """The number of columns of a block."""
        return int(self.varying.sum()) * (self.lags + 1)

    def tile_size(self, least: int = 1) -> int:
        """Rows per tile. With lags the tiles are fixed, and ``least`` has no effect."""
        return tiles.tile_size(self.width, 8, max(tiles.PRODUCT_TILE, 0 if self.lags else least))

    def lagged(self, lags: int, history: Array | None = None) -> "MonitorRows":
        """The same rows with lags. ``history`` holds the cells of the rows before the first.

        The tiles' last rows are gathered now, because a worker cannot reach another's tile.
        """
        if not lags:
            return self

        def end(tile: Tile, rows: slice) -> list[tuple[int, Array]]:
            last = slice(max(rows.stop - lags, rows.start), rows.stop)
            return [(rows.start, self.cells(tile[-lags:], last))]

        with_lags = replace(self, lags=lags, before={})
        window = np.full((lags, self.width), np.nan)
        if history is not None:
            window = np.vstack([window, history])[-lags:]
        for start, cells in self.source.reduce_tiles(end, with_lags.tile_size(), list.__add__):
            with_lags.before[start] = window
            window = np.vstack([window, cells])[-lags:]
        return with_lags

    def preprocess(self, tile: Tile, rows: slice) -> Array:
        """Each row's cells, then those of the row before, and so on. NaN marks what is unknown."""
        cells = self.cells(tile, rows)
        if not self.lags:
            return cells
        cells = np.vstack([self.before[rows.start], cells])
        shifts = range(self.lags, -1, -1)
        return np.hstack([cells[shift : len(cells) - self.lags + shift] for shift in shifts])

    @np.errstate(all="ignore")
    def cells(self, tile: Tile, rows: slice = slice(0, 0)) -> Array:
        """The preprocessed varying columns. An unreadable row is NaN throughout."""
        block = self.source.preprocess(tile)
        complete = np.einsum("ij,ij->", block, block) < _LARGEST**2
        if not complete:
            block[self.unreadable_cells(tile, block).any(axis=1)] = np.nan
        if not self.varying.all():
            block = block[:, self.varying]
        if not complete and self.fills is not None:
            offsets, values = self.fills
            block[np.isnan(block)] = values[offsets[rows.start] : offsets[rows.stop]]
        return block

    def unreadable(self, missing: Array) -> Array:
        """Which rows of a block are unreadable, given where it holds NaN."""
        return np.asarray(missing[:, : missing.shape[1] // (self.lags + 1)].all(axis=1))

    def unreadable_cells(self, tile: Tile, block: Array) -> Array:
        """The cells that make a row unreadable: infinite, undefined, or too many missing."""
        missing = np.isnan(tiles.dense(tile))
        counts = missing.sum(axis=1)
        blank = (counts > self.max_missing * missing.shape[1]) | missing[:, self.varying].all(
            axis=1
        )
        return np.where(missing, blank[:, None], ~(np.abs(block) < _LARGEST))

    def constant_changes(self, tile: Tile, rounding: float) -> Array:
        """For each constant column, +1 or −1 where it has left its level, and else 0."""
        constant = ~self.varying
        level = self.source.recipe.columns.center[constant]
        step = tiles.dense(self.source.apply_steps(tile)[:, constant]) - level
        # A logarithm turns a relative error into an absolute one.
        size = np.abs(level) + bool(self.source.recipe.steps)
        rounding = max(rounding, ROUNDINGS[self.source.precision.itemsize])
        return np.where(np.abs(step) > _CHANGED_ROUNDINGS * rounding * size, np.sign(step), 0)
