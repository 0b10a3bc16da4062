"""Running and undoing the steps of a recipe: all that comes before its last scaling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from eigenlens.core.devices import cast, namespace, to_device_like
from eigenlens.core.typing import Array, Tile
from eigenlens.stats.column_steps import (
    MENDING,
    SELECTIONS,
    arguments_of,
    differentiates,
    half_min,
    name_of,
    narrowed,
    savgol,
    widened,
)
from eigenlens.stats.row_steps import ROW_STEPS, Learnt, clr_logs, clr_replacements, with_cells

#: A tile after some steps, and the level and the gain that each step gave each row.
Stepped = tuple[Tile, Array]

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

# The steps that leave zeros at zero.
_SPARSE_STEPS = frozenset({"log1p", "sqrt", "row-sum", "l2", "median-ratio", *SELECTIONS})


@lru_cache(maxsize=64)
def stay_sparse(steps: tuple[str, ...]) -> bool:
    return _SPARSE_STEPS.issuperset(map(name_of, steps))


@lru_cache(maxsize=64)
def mending_count(steps: tuple[str, ...]) -> int:
    """How many steps take missing cells in any model: those up to the last that may mend them."""
    return max((place for place, x in enumerate(steps, 1) if name_of(x) in MENDING), default=0)


def run_steps(
    tile: Tile,
    steps: Sequence[str],
    learnt: Sequence[Learnt],
    *,
    incomplete: int = 0,
    factors: Array | None = None,
    widen: bool = True,
) -> Stepped:
    """Apply the steps in float64. Cells where a step is undefined come out non-finite.

    Every row step but ``clr`` is ``(row - level) * gain``. The levels and gains are returned as an
    array of shape (rows, steps, 2); passing it back as ``factors`` lets the steps run on a few
    columns alone. The first ``incomplete`` steps skip NaN cells. Columns that a step drops take
    no part in later ones, and come out as zeros, unless ``widen`` is false.
    """
    xp, width, kept = namespace(tile), tile.shape[1], None
    measuring = factors is None
    factors = np.zeros((tile.shape[0], len(steps), 2)) if factors is None else factors
    # A NaN that a step makes is a fault, and must not be filled.
    blank: Any = xp.isnan(_dense(tile)) if "half-min" in steps else None
    for position, (step, known) in enumerate(zip(steps, learnt, strict=False)):
        name = name_of(step)
        if name in SELECTIONS:
            chosen = np.flatnonzero(known.reference[0])
            tile, kept = narrowed(tile, chosen), chosen if kept is None else kept[chosen]
            blank = None if blank is None else narrowed(blank, chosen)
            continue
        tile = cast(tile if name in _SPARSE_STEPS else _dense(tile), _DOUBLE)
        if name in CELL_STEPS:
            forward = getattr(xp, CELL_STEPS[step].forward.__name__)
            tile = with_cells(tile, forward(tile.data)) if sparse.issparse(tile) else forward(tile)
        elif name in ROW_STEPS:
            if isinstance(factors, np.ndarray):
                factors = to_device_like(factors, tile)
            (level, gain), missing = factors[:, position].T, position < incomplete
            if name == "clr":
                if measuring:
                    gain[:] = clr_replacements(tile, known, missing)
                tile, gain = clr_logs(tile, gain), xp.ones_like(gain)
            if measuring:
                level[:], gain[:] = ROW_STEPS[step].measure(tile, known, missing)
            tile = _rescaled_rows(tile, step, level, gain)
        elif name == "savgol":
            tile = savgol(tile, step)
        elif name == "half-min":
            tile = half_min(tile, known.reference, blank)
        else:  # A scaling: its reference holds the centres and the inverse scales.
            center, inverse_scale = to_device_like(known.reference[:2], tile)
            tile = tile - center
            tile *= inverse_scale
    tile = cast(tile, _DOUBLE)
    return widened(tile, kept, width) if widen and kept is not None else tile, factors


def undo_steps(
    values: Array, steps: Sequence[str], learnt: Sequence[Learnt], factors: Array | None = None
) -> Array:
    """Invert the steps on the columns that they keep, back to the last derivative.

    Row steps are undone only when their ``factors`` are given. Dropped columns get their means.
    """
    for position, step in reversed(list(enumerate(steps))):
        name, reference = name_of(step), learnt[position].reference
        if differentiates(step):
            break
        if name in CELL_STEPS:
            values = CELL_STEPS[step].backward(values)
        elif name in SELECTIONS:
            narrow, values = values, np.tile(reference[1], (len(values), 1))
            values[:, reference[0] > 0] = narrow
        elif name == "clr":
            values = np.exp(values if factors is None else values + factors[:, position, :1])
        elif name in ROW_STEPS:
            if factors is not None:
                values = values / factors[:, position, 1:] + factors[:, position, :1]
        elif name not in ("savgol", "half-min"):
            values = values * reference[2] + reference[0]
    return values


def reach(steps: Sequence[str]) -> int:
    """How many neighbours on each side a column needs for these steps."""
    return sum(int(arguments_of(step)[0]) for step in steps if name_of(step) == "savgol")


def for_columns(steps: Sequence[str], learnt: Sequence[Learnt], columns: slice) -> list[Learnt]:
    """What the steps learnt, for a tile that has only this run of columns."""
    cut = []
    for step, known in zip(steps, learnt, strict=True):
        cut.append(known._replace(reference=known.reference[..., columns]))
        if name_of(step) in SELECTIONS:
            before = int(known.reference[0, : columns.start].sum())
            columns = slice(before, before + int(cut[-1].reference[0].sum()))
    return cut


def _dense(tile: Tile) -> Array:
    return tile.toarray() if sparse.issparse(tile) else tile


def _rescaled_rows(tile: Tile, step: str, level: Array, gain: Array) -> Tile:
    if sparse.issparse(tile):
        if np.isnan(gain).any():  # An empty row stores no cell that could carry the NaN.
            return sparse.csr_array(tile.toarray() * gain[:, None])
        return with_cells(tile, tile.data * np.repeat(gain, np.diff(tile.indptr)))
    if step in _SPARSE_STEPS:  # These have no level.
        return tile * gain[:, None]
    tile = tile - level[:, None]
    if step not in ("row-center", "clr"):  # These have no gain.
        tile *= gain[:, None]
    return tile
