"""The steps of a recipe that act on cells and rows, before any column is centred."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from eigenlens.core.devices import cast, namespace, to_device_like
from eigenlens.core.typing import Array, Tile

#: A spread below this share of the values' own size is rounding, not variation.
ROUNDING = 4 * float(np.finfo(np.float64).eps)
_DOUBLE = np.dtype(np.float64)


@dataclass(frozen=True)
class CellStep:
    """A function of each cell, its inverse, and the words for where it is undefined."""

    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]
    undefined: str
    remedy: str


_LOG_REMEDY = 'use "log1p" if they are zeros, or drop the column'
_SHIFT_REMEDY = "shift or drop the column"

CELL_STEPS = {
    "log": CellStep(np.log, np.exp, "≤ 0", _LOG_REMEDY),
    "log2": CellStep(np.log2, np.exp2, "≤ 0", _LOG_REMEDY),
    "log10": CellStep(np.log10, lambda x: 10.0**x, "≤ 0", _LOG_REMEDY),
    "log1p": CellStep(np.log1p, np.expm1, "≤ -1", _SHIFT_REMEDY),
    "sqrt": CellStep(np.sqrt, lambda x: np.maximum(x, 0) ** 2, "< 0", _SHIFT_REMEDY),
}

#: Each row step, and what makes it undefined for a row.
ROW_STEPS = {"row-center": "no values", "row-sum": "a total ≤ 0", "snv": "no spread"}

#: The steps that leave zeros at zero, so that sparse data stays sparse.
SPARSE_STEPS = frozenset({"log1p", "sqrt", "row-sum"})


def run_steps(
    tile: Tile,
    steps: Sequence[str],
    row_total: float,
    *,
    missing: bool = False,
    factors: Array | None = None,
) -> tuple[Tile, Array]:
    """Apply the steps in float64. Cells where a step is undefined come out non-finite.

    Every row step is ``(row - level) * gain``. The levels and gains are returned as an array of
    shape (rows, steps, 2); passing it back as ``factors`` lets the steps run on a few columns
    alone. With ``missing``, row statistics skip NaN cells.
    """
    if sparse.issparse(tile) and not SPARSE_STEPS.issuperset(steps):
        tile = tile.toarray()
    tile, xp = cast(tile, _DOUBLE), namespace(tile)
    measure = factors is None
    if factors is None:
        factors = np.zeros((tile.shape[0], len(steps), 2))
    factors = to_device_like(factors, tile)
    for position, step in enumerate(steps):
        if step in CELL_STEPS:
            forward = getattr(xp, CELL_STEPS[step].forward.__name__)
            tile = _with_cells(tile, forward(tile.data)) if sparse.issparse(tile) else forward(tile)
            continue
        level, gain = factors[:, position].T
        if measure:
            level[:], gain[:] = _row_factors(tile, step, row_total, missing)
        if sparse.issparse(tile):
            tile = _scale_sparse_rows(tile, gain)
        else:
            tile = tile - level[:, None]
            tile *= gain[:, None]
    return tile, factors


def undo_steps(values: Array, steps: Sequence[str], factors: Array | None = None) -> Array:
    """Invert the steps. Row steps are undone only when their ``factors`` are given."""
    for position, step in reversed(list(enumerate(steps))):
        if step in CELL_STEPS:
            values = CELL_STEPS[step].backward(values)
        elif factors is not None:
            values = values / factors[:, position, 1:] + factors[:, position, :1]
    return values


def row_totals(tile: Tile, missing: bool = False) -> Array:
    """Each row's sum, over its observed cells if ``missing``."""
    if not missing:
        return tile.sum(axis=1)
    if sparse.issparse(tile):
        return row_totals(_with_cells(tile, np.where(np.isnan(tile.data), 0, tile.data)))
    return np.asarray(np.nansum(tile, axis=1))


def _row_factors(
    tile: Tile, step: str, row_total: float, missing: bool
) -> tuple[Array | float, Array | float]:
    totals, xp = row_totals(tile, missing), namespace(tile)
    if step == "row-sum":
        return 0.0, xp.where(totals > 0, row_total / totals, np.nan)
    counts = np.count_nonzero(~np.isnan(tile), axis=1) if missing else tile.shape[1]
    level = totals / counts
    if step == "row-center":
        return level, 1.0
    deviations = tile - level[:, None]
    size = (np.fmax.reduce if missing else xp.max)(abs(deviations), axis=1)
    deviations /= size[:, None]  # Dividing first keeps squares in range.
    spread = size * xp.sqrt(row_totals(deviations * deviations, missing) / (counts - 1))
    return level, xp.where(spread > ROUNDING * abs(level), 1 / spread, np.nan)


def _with_cells(tile: Tile, cells: Array) -> Tile:
    return sparse.csr_array((cells, tile.indices, tile.indptr), shape=tile.shape)


def _scale_sparse_rows(tile: Tile, gain: Array) -> Tile:
    if np.isnan(gain).any():  # An empty row stores no cell that could carry the NaN.
        return sparse.csr_array(tile.toarray() * gain[:, None])
    return _with_cells(tile, tile.data * np.repeat(gain, np.diff(tile.indptr)))
