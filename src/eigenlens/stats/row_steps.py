"""What each row step measures on a row, and what it must first learn from the training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from eigenlens.core.devices import cast, namespace, to_device_like, to_host
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array, Tile
from eigenlens.stats.moments import prescale_for

#: A spread below this share of the values' own size is rounding, not variation.
ROUNDING = 4 * float(np.finfo(np.float64).eps)
# A zero becomes this share of the detection limit (Martín-Fernández and others, 2003).
_BELOW_LIMIT = 0.65
# The zeros of a row take at most this share of it, which keeps them below every observed part.
_MOST_REPLACED = 1 / 3

# Lengths within this factor of 1 have squares that neither overflow nor lose digits.
_SQUARABLE = 1e140
_LARGEST = float(np.finfo(np.float64).max)

Factors = tuple[Any, Any]


class Learnt(NamedTuple):
    """What one step knows of the training rows.

    ``profile`` is their mean after the step. It tells what a row's missing cells would have added.
    """

    reference: Array = np.empty(0)
    profile: Array | None = None


class Reference(NamedTuple):
    """A reference is what ``finish`` makes of the merged summaries of dense rows and weights."""

    summarise: Callable[[Array, Array], Array]
    merge: Callable[[Array, Array], Array]
    finish: Callable[[Array], Array]


@dataclass(frozen=True)
class RowStep:
    """``measure`` gives each row's level and gain, or NaN if the row has what ``undefined`` says.

    Its last argument says whether to skip NaN cells. ``clr`` measures the logarithms, and its
    second factor is what replaced the row's zeros.
    """

    measure: Callable[[Tile, Learnt, bool], Factors]
    undefined: str
    uses_profile: bool = False


def row_totals(tile: Tile, missing: bool = False) -> Array:
    """Each row's sum, over its observed cells if ``missing``."""
    if not missing:
        return tile.sum(axis=1)
    if sparse.issparse(tile):
        return row_totals(with_cells(tile, np.where(np.isnan(tile.data), 0, tile.data)))
    return np.nansum(tile, axis=1)


def with_cells(tile: Tile, cells: Array) -> Tile:
    """A sparse tile with other values in its stored cells."""
    return sparse.csr_array((cells, tile.indices, tile.indptr), shape=tile.shape)


def _counts(tile: Array, missing: bool) -> Any:
    return np.count_nonzero(~np.isnan(tile), axis=1) if missing else tile.shape[1]


def _row_center(tile: Array, learnt: Learnt, missing: bool) -> Factors:
    if missing and learnt.profile is not None:
        tile = tile - (learnt.profile - learnt.profile.mean())
    return row_totals(tile, missing) / _counts(tile, missing), 1.0


def _row_sum(tile: Tile, learnt: Learnt, missing: bool) -> Factors:
    totals, wanted = row_totals(tile, missing), float(learnt.reference[0])
    if missing and learnt.profile is not None:
        blank = with_cells(tile, np.isnan(tile.data)) if sparse.issparse(tile) else np.isnan(tile)
        observed = 1 - blank @ learnt.profile / learnt.profile.sum()
        totals = totals / np.where(observed > 0, observed, 1)
    return 0.0, namespace(tile).where(totals > 0, wanted / totals, np.nan)


def _snv(tile: Array, learnt: Learnt, missing: bool) -> Factors:
    xp, counts = namespace(tile), _counts(tile, missing)
    level = row_totals(tile, missing) / counts
    deviations = tile - level[:, None]
    size = (np.fmax.reduce if missing else xp.max)(abs(deviations), axis=1)
    deviations /= size[:, None]  # Dividing first keeps squares in range.
    spread = size * xp.sqrt(row_totals(deviations * deviations, missing) / (counts - 1))
    return level, xp.where(spread > ROUNDING * abs(level), 1 / spread, np.nan)


def _l2(tile: Tile, learnt: Learnt, missing: bool) -> Factors:
    xp, stored = namespace(tile), sparse.issparse(tile)
    cells = tile.data if stored else tile
    cells = np.nan_to_num(cells) if missing else cells

    def squares(values: Array) -> Array:
        if stored:
            return row_totals(with_cells(tile, values * values))
        return xp.einsum("ij,ij->i", values, values)

    lengths = xp.sqrt(squares(cells))
    if not ((lengths > 1 / _SQUARABLE) & (lengths < _SQUARABLE)).all():
        prescale = float(prescale_for(float(abs(cells).max()) if all(cells.shape) else 1.0))
        lengths = xp.sqrt(squares(cells * prescale)) / prescale
    if missing:
        blank = row_totals(with_cells(tile, np.isnan(tile.data)) if stored else np.isnan(tile))
        lengths /= np.sqrt(1 - blank / tile.shape[1])
    return 0.0, xp.where(lengths == 0, 1.0, 1 / lengths)


def clr_logs(tile: Array, replacements: Array) -> Array:
    """The logarithms of a dense tile, with each row's zeros replaced first."""
    xp, zeros = namespace(tile), tile == 0
    return xp.log(xp.where(zeros, replacements[:, None], tile) if zeros.any() else tile)


def clr_replacements(tile: Array, learnt: Learnt, missing: bool) -> Array:
    """Multiplicative replacement keeps the ratios of the other parts, so these need no change."""
    share, zeros = float(learnt.reference[0]), namespace(tile).count_nonzero(tile == 0, axis=1)
    return share * row_totals(tile, missing) / (1 - share * cast(zeros, tile.dtype))


def _least_share(rows: Array, weights: Array) -> Array:
    shares = rows.min(axis=1, initial=np.inf, where=rows > 0) / np.nansum(rows, axis=1)
    least = _BELOW_LIMIT * shares.min(initial=1.0, where=shares > 0)
    return np.array([min(least, _MOST_REPLACED / rows.shape[1])])


def _msc(tile: Array, learnt: Learnt, missing: bool) -> Factors:
    """The intercept and the inverse slope of each row's regression on the reference."""
    xp, counts = namespace(tile), _counts(tile, missing)
    size = float(np.abs(learnt.reference).max()) or 1.0
    reference = to_device_like(learnt.reference / size, tile)[None]
    if missing:
        reference = np.where(np.isnan(tile), np.nan, reference)
    middle, level = (row_totals(x, missing) / counts for x in (reference, tile))
    shape = reference - middle[:, None]
    squares = row_totals(shape * shape, missing)
    deviations = tile - level[:, None]
    slope = (row_totals(deviations * shape, True) if missing else deviations @ shape[0]) / squares
    follows = abs(slope) * xp.sqrt(squares / counts) > ROUNDING * abs(level)
    return level - slope * middle, xp.where(follows, size / slope, np.nan)


def _observed_sums(rows: Array, weights: Array) -> Array:
    sums = weights @ rows
    if not np.isnan(sums).any():
        return np.array([sums, np.full(len(sums), weights.sum())])
    observed = ~np.isnan(rows)
    return np.array([weights @ np.where(observed, rows, 0), weights @ observed])


def _means(sums: Array) -> Array:
    return sums[0] / np.where(sums[1] > 0, sums[1], 1)


def _median_ratio(tile: Tile, learnt: Learnt, missing: bool) -> Factors:
    """The inverse size factors of Anders and Huber (2010), from each row's positive cells."""
    used = np.flatnonzero(learnt.reference > 0)
    cells = tile[:, used].toarray() if sparse.issparse(tile) else to_host(tile).take(used, 1)
    ratios = cells / learnt.reference[used]
    rows, counts = np.arange(len(ratios)), np.count_nonzero(ratios > 0, axis=1)
    if (counts == len(used)).all():
        ratios.partition(middle := len(used) // 2, axis=1)
        ratios[:, (len(used) - 1) // 2] = ratios[:, : len(used) - middle].max(axis=1)
    else:
        ratios = np.sort(np.where(ratios > 0, ratios, np.nan), axis=1)
    gains = 1 / np.sqrt(ratios[rows, (counts - 1) // 2] * ratios[rows, counts // 2])
    return 0.0, to_device_like(gains, tile)


def _log_sums(rows: Array, weights: Array) -> Array:
    """A column with a zero comes out as −∞. The logarithm of a zero is slow, so none is taken."""
    unfit = rows <= 0
    sums = _observed_sums(np.log(np.maximum(rows, unfit)), weights)
    sums[0, unfit.any(axis=0)] = -np.inf
    return sums


def _geometric_means(sums: Array) -> Array:
    means: Array = np.exp(_means(sums))
    if not (means > 0).any():
        raise InputError(
            '"median-ratio" compares rows on the columns that are positive in all of them, and '
            'there is no such column; use "row-sum", or drop the emptiest rows'
        )
    return means


def _least_positive(rows: Array, weights: Array) -> Array:
    return rows.min(axis=0, initial=_LARGEST, where=rows > 0)


def _halves(least: Array) -> Array:
    """A column without a positive value takes the least of all."""
    return np.where(least < _LARGEST, least, least.min()) / 2


ROW_STEPS = {
    "row-center": RowStep(_row_center, "no values", uses_profile=True),
    "row-sum": RowStep(_row_sum, "a total ≤ 0", uses_profile=True),
    "snv": RowStep(_snv, "no spread"),
    "l2": RowStep(_l2, "no finite length"),
    "clr": RowStep(_row_center, "a negative value or only zeros", uses_profile=True),
    "msc": RowStep(_msc, "no slope against the mean row"),
    "median-ratio": RowStep(
        _median_ratio, "no positive value in the columns that were positive in every training row"
    ),
}
#: The steps that need a summary of all the training rows.
REFERENCES = {
    "clr": Reference(_least_share, np.minimum, np.asarray),
    "msc": Reference(_observed_sums, np.add, _means),
    "median-ratio": Reference(_log_sums, np.add, _geometric_means),
    "half-min": Reference(_least_positive, np.minimum, _halves),
}
