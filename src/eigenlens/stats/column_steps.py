"""The steps of a recipe that tell columns apart: choosing, filling and smoothing them."""

from functools import lru_cache

import numpy as np
from scipy import sparse

from eigenlens.core.devices import namespace, to_device, to_device_like
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array, Tile

#: These keep some columns. Their reference has two rows: 1 for each kept column, and the means.
SELECTIONS = frozenset({"top", "observed"})
#: These see missing cells, and may leave none.
MENDING = frozenset({"observed", "half-min"})
#: An example of each step that takes arguments, and what they must be.
ARGUMENTS = {
    "top": ("top(500)", "a count of at least 1"),
    "observed": ("observed(0.7)", "a share above 0 and up to 1"),
    "savgol": (
        "savgol(11,2,1)",
        "an odd window, a lower polynomial order, and a derivative up to that order",
    ),
}
# The filter is applied to this many columns at a time, as a product with a banded matrix.
_BAND = 32


def name_of(step: str) -> str:
    """A step without its arguments."""
    return step.partition("(")[0]


@lru_cache(maxsize=64)
def arguments_of(step: str) -> tuple[float, ...]:
    """The checked arguments of a step that takes some. ``savgol`` may leave out the derivative."""
    name, _, text = step.partition("(")
    try:
        given = tuple(map(float, text[:-1].split(","))) if text.endswith(")") else ()
    except ValueError:
        given = ()
    whole = all(value.is_integer() for value in given)
    match name, (*given, 0.0) if name == "savgol" and len(given) == 2 else given:
        case "top", (count,) if whole and count >= 1:
            return given
        case "observed", (share,) if 0 < share <= 1:
            return given
        case "savgol", (window, order, derivative) if (
            whole and window % 2 and 0 <= derivative <= order < window
        ):
            return window, order, derivative
    example, wanted = ARGUMENTS[name]
    raise InputError(f'the step "{step}" needs {wanted}, as in "{example}"')


def differentiates(step: str) -> bool:
    """Whether the step is a derivative, which cannot be undone."""
    return name_of(step) == "savgol" and arguments_of(step)[2] > 0


def savgol(tile: Array, step: str) -> Array:
    """``scipy.signal.savgol_filter`` along each row, several times faster and on any device."""
    window, order, derivative = map(int, arguments_of(step))
    width, half = tile.shape[1], window // 2
    if width < window:
        raise InputError(f'"{step}" has a window wider than the {width:,} columns; narrow it')
    size = min(width, _BAND + 2 * half)
    matrix = to_device_like(_filter_matrix(size, window, order, derivative), tile)
    out, done = namespace(tile).empty_like(tile), 0
    while done < width:
        # The first and last columns of a band are right only at the ends of the row.
        start = min(max(done - half, 0), width - size)
        stop = width if start + size == width else start + size - half
        out[:, done:stop] = tile[:, start : start + size] @ matrix[:, done - start : stop - start]
        done = stop
    return out


@lru_cache(maxsize=16)
def _filter_matrix(size: int, window: int, order: int, derivative: int) -> Array:
    from scipy.signal import savgol_filter

    return savgol_filter(np.eye(size), window, order, derivative)


def half_min(tile: Array, halves: Array, blank: Array) -> Array:
    """The tile with ``halves`` in its ``blank`` cells and for its zeros; NaN below zero."""
    xp = namespace(tile)
    filled = xp.where(blank | (tile == 0), to_device_like(halves, tile), tile)
    filled[filled < 0] = np.nan
    return filled


def narrowed(tile: Tile, kept: Array) -> Tile:
    if isinstance(tile, np.ndarray):
        return tile.take(kept, axis=1)
    return tile[:, kept if sparse.issparse(tile) else to_device(kept, tile)]


def widened(tile: Tile, kept: Array, width: int) -> Tile:
    """Undo ``narrowed``, with zeros in the other columns."""
    shape = (tile.shape[0], width)
    if sparse.issparse(tile):
        return sparse.csr_array((tile.data, kept[tile.indices], tile.indptr), shape=shape)
    if isinstance(tile, np.ndarray):
        wide = np.zeros(shape, tile.dtype)
    else:
        wide = namespace(tile).zeros(shape, dtype=tile.dtype, device=tile.device)
        kept = to_device(kept, tile)
    wide[:, kept] = tile
    return wide
