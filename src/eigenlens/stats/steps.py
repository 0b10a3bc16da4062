"""The steps of a recipe that act on cells and rows, before any column is centred."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from eigenlens.core.devices import cast, namespace, to_device_like
from eigenlens.core.typing import Array, Tile
from eigenlens.stats.row_steps import ROW_STEPS, Learnt, log_replacing_zeros, with_cells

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

#: The steps that leave zeros at zero, so that sparse data stays sparse.
SPARSE_STEPS = frozenset({"log1p", "sqrt", "row-sum", "l2", "median-ratio"})


def run_steps(
    tile: Tile,
    steps: Sequence[str],
    learnt: Learnt | None = None,
    *,
    missing: bool = False,
    factors: Array | None = None,
) -> tuple[Tile, Array]:
    """Apply the steps in float64. Cells where a step is undefined come out non-finite.

    Every row step but ``clr`` is ``(row - level) * gain``. The levels and gains are returned as an
    array of shape (rows, steps, 2); passing it back as ``factors``, in place of ``learnt``, lets
    the steps run on a few columns alone. With ``missing``, row statistics skip NaN cells.
    """
    if sparse.issparse(tile) and not SPARSE_STEPS.issuperset(steps):
        tile = tile.toarray()
    tile, xp = cast(tile, _DOUBLE), namespace(tile)
    if factors is None:
        factors = np.zeros((tile.shape[0], len(steps), 2))
    factors = to_device_like(factors, tile)
    for position, step in enumerate(steps):
        if step in CELL_STEPS:
            forward = getattr(xp, CELL_STEPS[step].forward.__name__)
            tile = with_cells(tile, forward(tile.data)) if sparse.issparse(tile) else forward(tile)
            continue
        level, gain = factors[:, position].T
        if learnt is not None:
            level[:], gain[:] = ROW_STEPS[step].measure(tile, learnt, missing)
        if step == "clr":
            tile = log_replacing_zeros(tile, gain) - level[:, None]
        elif sparse.issparse(tile):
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
        elif step == "clr":
            values = np.exp(values if factors is None else values + factors[:, position, :1])
        elif factors is not None:
            values = values / factors[:, position, 1:] + factors[:, position, :1]
    return values


def _scale_sparse_rows(tile: Tile, gain: Array) -> Tile:
    if np.isnan(gain).any():  # An empty row stores no cell that could carry the NaN.
        return sparse.csr_array(tile.toarray() * gain[:, None])
    return with_cells(tile, tile.data * np.repeat(gain, np.diff(tile.indptr)))
