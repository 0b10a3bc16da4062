"""The rows as the ellipsoid sees them: preprocessed, less constant columns, beside their lags."""

from dataclasses import dataclass

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.sources import tiles
from eigenlens.sources.source import Source

# A constant column has moved when it is this many float32 roundings from its level, if either the
# training rows or the new ones were stored that way; else this many float64 roundings.
_MOVED_ROUNDINGS = 8
# A preprocessed cell beyond this has no distance in float64, and counts as infinite.
_LARGEST = 1e140


@dataclass(frozen=True, eq=False)
class Rows:
    """A source with a learnt recipe, read tile by tile.

    Attributes
    ----------
    max_missing : float
        A row that lacks a larger share of its cells is unreadable.
    history : (lags, columns) array or None
        The cells of the rows before the first.
    fills : (offsets, values) or None
        Stand-ins for missing cells in reading order, and where each row's stand-ins start.
    """

    source: Source
    lags: int = 0
    max_missing: float = 1.0
    history: Array | None = None
    fills: tuple[Array, Array] | None = None

    @property
    def varying(self) -> Array:
        """Which columns varied in training."""
        return ~self.source.recipe.columns.constant

    @property
    def width(self) -> int:
        """The number of columns of a block."""
        return int(self.varying.sum()) * (self.lags + 1)

    def lines(self) -> int:
        """Rows per tile."""
        return tiles.tile_lines(self.width, 8, tiles.PRODUCT_LINES)

    def block(self, tile: Tile, rows: slice) -> Array:
        """Each row's cells, then those of the row before, and so on. NaN marks what is unknown."""
        cells = self.cells(tile, rows)
        if not self.lags:
            return cells
        cells = np.vstack([self._before(rows.start, cells.shape[1]), cells])
        shifts = range(self.lags, -1, -1)
        return np.hstack([cells[shift : len(cells) - self.lags + shift] for shift in shifts])

    @np.errstate(all="ignore")
    def cells(self, tile: Tile, rows: slice = slice(0, 0)) -> Array:
        """The preprocessed varying columns. An unreadable row is NaN throughout."""
        block = self.source.block(tile)
        complete = np.einsum("ij,ij->", block, block) < _LARGEST**2
        if not complete:
            block[self.faults(tile, block).any(axis=1)] = np.nan
        if not self.varying.all():
            block = block[:, self.varying]
        if not complete and self.fills is not None:
            offsets, values = self.fills
            block[np.isnan(block)] = values[offsets[rows.start] : offsets[rows.stop]]
        return block

    def unreadable(self, missing: Array) -> Array:
        """Which rows of a block are unreadable, given where it holds NaN."""
        return missing[:, : missing.shape[1] // (self.lags + 1)].all(axis=1)

    def faults(self, tile: Tile, block: Array) -> Array:
        """The cells that make a row unreadable: infinite, undefined, or too many missing."""
        missing = np.isnan(tiles.dense(tile))
        counts = missing.sum(axis=1)
        blank = (counts > self.max_missing * missing.shape[1]) | missing[:, self.varying].all(
            axis=1
        )
        return np.where(missing, blank[:, None], ~(np.abs(block) < _LARGEST))

    def moves(self, tile: Tile, rounding: float) -> Array:
        """For each constant column, +1 or −1 where it has left its level, and else 0."""
        constant = ~self.varying
        level = self.source.recipe.columns.center[constant]
        step = tiles.dense(self.source.stepped(tile)[:, constant]) - level
        # A logarithm turns a relative error into an absolute one.
        size = np.abs(level) + bool(self.source.recipe.steps)
        rounding = max(rounding, float(np.finfo(self.source.precision).eps))
        return np.where(np.abs(step) > _MOVED_ROUNDINGS * rounding * size, np.sign(step), 0)

    def _before(self, start: int, columns: int) -> Array:
        parts = [np.full((self.lags, columns), np.nan)]
        if self.history is not None:
            parts.append(self.history)
        if start:
            rows = slice(max(start - self.lags, 0), start)
            parts.append(self.cells(self.source.read(rows), rows))
        return np.vstack(parts)[-self.lags :]
