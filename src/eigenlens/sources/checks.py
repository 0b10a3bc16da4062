"""Naming the cell behind a non-finite result.

No pass looks for bad cells: they show up in its sums. Only then is the data searched.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from eigenlens.core.errors import InputError, MissingCellsError
from eigenlens.core.typing import Array, Tile
from eigenlens.core.wording import counted, quoted
from eigenlens.sources import tiles
from eigenlens.stats.column_steps import name_of
from eigenlens.stats.row_steps import ROW_STEPS
from eigenlens.stats.steps import CELL_STEPS, mending_count

if TYPE_CHECKING:
    from eigenlens.sources.source import Source

_NAN_WORDS = (
    "(NaN, first in {}); this needs complete rows, so drop them, or fill them with "
    "ProbabilisticPCA (on the command line, analyze and then transform --impute)"
)
_INFINITY_WORDS = "(first in {}); replace them or drop those rows"
# Where the steps that work cell by cell are undefined, and the way out.
_UNDEFINED_CELLS = {name: (step.undefined, step.remedy) for name, step in CELL_STEPS.items()} | {
    "half-min": ("< 0", "it is for intensities, so put it before any logarithm")
}


def checked(result: Array, source: "Source") -> Array:
    """``result``, if it is finite. Otherwise an error that names the cause."""
    if not np.isfinite(result).all():
        raise_for_bad_cells(source)
        raise InputError(
            f"the result overflows {result.dtype}; pass the data as float64 or in larger units"
        )
    return result


def require_finite_cells(source: "Source") -> None:
    """Look for bad cells now, for work that would swallow them. Sound data takes one quick pass."""

    def total(tile: Tile, _: slice) -> Array:
        return source.apply_steps(tile).sum()

    if not np.isfinite(source.reduce_tiles(total, source.product_tile_size(1))):
        raise_for_bad_cells(source)


def raise_for_bad_cells(source: "Source") -> None:
    """Raise for the first NaN, infinity or cell on which a step is undefined, if there is one."""
    recipe = source.recipe
    mending = mending_count(recipe.steps)

    def unmended(tile: Array) -> Array:
        blank = np.isnan(tile)
        return blank & np.isnan(source.run_steps(tile, mending)[0]) if mending else blank

    if not source.missing and mending <= recipe.ready_steps:
        _raise_in_column(source, unmended, "missing value", _NAN_WORDS, MissingCellsError)
    _raise_in_column(source, np.isinf, "infinite value", _INFINITY_WORDS)
    for count in range(1, recipe.ready_steps + 1):
        _raise_for_step(source, count)


def _raise_for_step(source: "Source", count: int) -> None:
    *earlier, step = source.recipe.steps[:count]
    after = f' after "{"+".join(earlier)}"' if earlier else ""

    def undefined(tile: Array) -> Array:
        return ~np.isfinite(source.run_steps(tile, count)[0]) & ~np.isnan(tile)

    if step in _UNDEFINED_CELLS:
        where, remedy = _UNDEFINED_CELLS[step]
        words = f'{where}{after} (first in {{}}), so "{step}" is undefined there; {remedy}'
        _raise_in_column(source, undefined, "value", words)
    if step not in ROW_STEPS and name_of(step) != "savgol":
        return
    lack = ROW_STEPS[step].undefined if step in ROW_STEPS else "a missing cell"
    flags = source.map(
        lambda tile, _: undefined(tiles.dense(tile)).any(axis=1), (), bool, source.tile_size()
    )
    if flags.any():
        raise InputError(
            f"{source.row_place(int(flags.argmax()))} has {lack}{after}, so "
            f'"{step}" is undefined there ({counted(int(flags.sum()), "such row")} in all); '
            "drop them or leave out the step",
            source.row_label(int(flags.argmax())),
        )


def _raise_in_column(
    source: "Source",
    is_bad: Callable[[Array], Array],
    noun: str,
    rest: str,
    kind: type[InputError] = InputError,
) -> None:
    """Name the first column with bad cells, if any. Its first bad row fills ``{}`` in ``rest``."""

    def search(tile: Tile, rows: slice) -> tuple[Array, Array]:
        bad = is_bad(tiles.dense(tile))
        return bad.sum(axis=0), np.where(bad.any(axis=0), bad.argmax(axis=0) + rows.start, np.inf)

    counts, firsts = source.reduce_tiles(
        search, source.tile_size(), lambda a, b: (a[0] + b[0], np.minimum(a[1], b[1]))
    )
    if counts.any():
        column, *others = np.flatnonzero(counts)
        name, row = quoted(source.column_label(column)), int(firsts[column])
        also = f"; also in {counted(len(others), 'other column')}" if others else ""
        words = f"column {name} has {counted(int(counts[column]), noun)} "
        raise kind(words + rest.format(source.row_place(row) + also), source.row_label(row))
