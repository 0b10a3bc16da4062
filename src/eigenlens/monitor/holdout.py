"""Fitting without each fold in turn, so that every training row gets a score as a new row would.

A fold's fit learns its own centre and scale too: on wide data, a scale that has seen the held-out
rows is by itself enough to double the false alarms.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from eigenlens.core.linalg import descending_eigh
from eigenlens.core.memory import require_memory
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.covariance import LEAST_SHRINKAGE, shrunk_variances, shrunk_weights
from eigenlens.monitor.folds import LEFT_OUT, Folds
from eigenlens.monitor.rows import MonitorRows
from eigenlens.sources import tiles
from eigenlens.stats.distances import DISTANCE
from eigenlens.stats.moments import Moments
from eigenlens.stats.spectrum import fix_signs

# A column with less than this share of its variance in the fitted rows is constant there.
_CONSTANT_SHARE = 1e-20
# A column that moved mostly within one fold is not scaled up as far as the other folds would have
# it: the final model has seen it move.
_LEAST_SHARE = 0.25
#: A change that was never seen counts this many times as much as one that was seen once.
NOVELTY = 2
# Squaring leaves directions below this share of the mean variance without correct digits.
_NULL_SHARE = LEAST_SHRINKAGE / 10
_WAY_OUT = "use fewer lags or columns, or reduce the columns with eigenlens.PCA first"
# Even steps in the odds a / (1 − a), about six to a decade, from the least shrinkage to all of it.
_ODDS = np.geomspace(LEAST_SHRINKAGE, 1e3, 80)
_CANDIDATES = _ODDS / (1 + _ODDS)
# The largest correction for the final fit's extra rows; the estimate is unreliable beyond it.
_LARGEST_GAIN = 0.5


@dataclass(frozen=True, eq=False)
class FoldFit:
    """The fit without one fold.

    Attributes
    ----------
    variances : (r,) array
    fitted, held : int
        How many rows were fitted, and held out.
    energy : (r + 1,) array
        The held-out rows' squared scores on each component, then their squared residual, summed.
    center, gain : (width,) arrays
        The fold's own preprocessing. Columns that are constant in the fitted rows get no gain.
    """

    variances: Array
    fitted: int
    held: int
    energy: Array
    center: Array
    gain: Array


class HeldOut:
    """The fit of all rows, and of all but each fold.

    Attributes
    ----------
    center, variances, components
        The centre of all the rows, and their spectrum about it. The centre is the recipe's unless
        the rows are ``local``, as those of one mode are.
    fits : list of FoldFit
    """

    center: Array
    variances: Array
    components: Array
    fits: list[FoldFit]

    def __init__(self, rows: MonitorRows, folds: Folds, local: bool) -> None:
        self.rows, self.folds, self._local = rows, folds, local
        self._centred = rows.centred
        self.count = int(np.count_nonzero(folds.labels != LEFT_OUT))
        self.spread = np.empty(0)

    def statistics(self, weights: list[Array]) -> Array:
        """Each row's held-out statistics under its fold's ``weights``, shape (rows, 4).

        The last column is the squared deviation in columns that are constant in all other folds.
        Rows that were left out get NaN.
        """
        raise NotImplementedError

    def _preprocessing(self, moments: Moments) -> tuple[Array, Array]:
        recipe = self.rows.source.recipe
        if self._local:  # The scale was not learnt from these rows in particular.
            return moments.mean * self._centred, np.ones(self.rows.width)
        share = self._variances(moments) / self.spread**2
        varying = share > _CONSTANT_SHARE
        # An IQR hardly changes when a fold is held out.
        power = 0 if recipe.scaling == "iqr" else recipe.scale_power
        gain = varying * np.maximum(share, _LEAST_SHARE) ** (-power / 2)
        return moments.mean * self._centred, gain

    def _variances(self, moments: Moments) -> Array:
        offsets = moments.weight * np.square(moments.mean * ~self._centred)
        return np.asarray((np.maximum(moments.squares, 0) + offsets) / (moments.weight - 1))

    def _measure(self, moments: Moments) -> None:
        spread = np.sqrt(self._variances(moments))
        self.spread = np.where(spread > 0, spread, 1)
        self.center = moments.mean * self._centred * self._local

    def _novelty(self, block: Array, fit: FoldFit) -> Array:
        idle = fit.gain == 0
        deviations = (block[:, idle] - fit.center[idle]) / self.spread[idle]
        return NOVELTY * np.vecdot(deviations, deviations)


def hold_out(rows: MonitorRows, folds: Folds, local: bool = False) -> HeldOut:
    """Fit by whichever of the covariance and the rows' Gram matrix is smaller."""
    count = int(np.count_nonzero(folds.labels != LEFT_OUT))
    held_out = (_Tall if rows.width < count else _Wide)(rows, folds, local)
    fix_signs(held_out.components)
    return held_out


class _Tall(HeldOut):
    """One pass gives each fold's moments, and merging them gives every fit."""

    def __init__(self, rows: MonitorRows, folds: Folds, local: bool) -> None:
        super().__init__(rows, folds, local)
        width = rows.width
        what = f"calibrating a monitor on {width:,} columns"
        require_memory(8 * width**2 * (3 * folds.count + 8), what, _WAY_OUT)
        self._tile_size = rows.tile_size(tiles.gram_tile_size(width, 8))
        self._parts = rows.source.reduce_tiles(self._moments, self._tile_size, _merge_parts)
        whole = reduce(Moments.merge, self._parts.values())
        self._measure(whole)
        self.variances, self.components = descending_eigh(
            _about(whole, self.center) / (self.count - 1)
        )
        solved = ordered_map(self._fit, range(folds.count), "Holding out rows")
        self.fits = [fit for fit, _ in solved]
        self._projections = [projection for _, projection in solved]

    def statistics(self, weights: list[Array]) -> Array:
        def score(tile: Tile, rows: slice) -> Array:
            block = self.rows.preprocess(tile, rows)
            statistics = np.full((len(block), 4), np.nan)
            for fold, held in _by_fold(self.folds.labels[rows]):
                fit, part = self.fits[fold], block[held]
                squares = np.square((part - fit.center) @ self._projections[fold].T)
                statistics[held, :3] = squares @ weights[fold][:, :-1].T
                statistics[held, 3] = self._novelty(part, fit)
            return statistics

        return self.rows.source.map(score, (4,), np.float64, self._tile_size)

    def _moments(self, tile: Tile, rows: slice) -> dict[int, Moments]:
        block = self.rows.preprocess(tile, rows)
        parts = {}
        for fold, held in _by_fold(self.folds.labels[rows]):
            part = block[held]
            # A column that is constant in the fold then has a scatter of exactly zero.
            origin = part[0].copy()
            part -= origin
            parts[fold] = Moments.from_sums(len(part), origin, part.sum(axis=0), part.T @ part)
        return parts

    def _fit(self, fold: int) -> tuple[FoldFit, Array]:
        fitted = reduce(Moments.merge, (self._parts[other] for other in self.folds.fitted(fold)))
        held = self._parts[fold]
        center, gain = self._preprocessing(fitted)
        scatter = _about(fitted, center) * gain * gain[:, None]
        variances, components = descending_eigh(scatter / (fitted.weight - 1))
        projection = components * gain
        energy = np.maximum(np.vecdot(projection @ _about(held, center), projection), 0)
        fit = FoldFit(variances, fitted.weight, held.weight, np.append(energy, 0), center, gain)
        return fit, projection


class _Wide(HeldOut):
    """The rows are held in memory, as the components must be. Fits use their Gram matrix."""

    def __init__(self, rows: MonitorRows, folds: Folds, local: bool) -> None:
        super().__init__(rows, folds, local)
        what = f"calibrating a monitor on {self.count:,} rows of {rows.width:,} columns"
        require_memory(8 * self.count * (5 * rows.width + 8 * self.count), what, _WAY_OUT)
        self._used = folds.labels != LEFT_OUT
        self._labels = folds.labels[self._used]
        self._block = block = rows.take(self._used)
        self._measure(_column_moments(block))
        block = block - self.center if local else block
        self.variances, left = self._spectrum(block @ block.T)
        self.components = left @ block
        solved = ordered_map(self._fit, range(folds.count), "Holding out rows")
        self.fits = [fit for fit, _ in solved]
        self._squares = [squares for _, squares in solved]

    def statistics(self, weights: list[Array]) -> Array:
        statistics = np.full((len(self._used), 4), np.nan)
        for fold, fit in enumerate(self.fits):
            held = self.folds.labels == fold
            statistics[held, :3] = self._squares[fold] @ weights[fold].T
            statistics[held, 3] = self._novelty(self._block[self._labels == fold], fit)
        return statistics

    def _fit(self, fold: int) -> tuple[FoldFit, Array]:
        fitted = self._block[np.isin(self._labels, self.folds.fitted(fold))]
        center, gain = self._preprocessing(_column_moments(fitted))
        fitted -= center
        fitted *= gain
        held = (self._block[self._labels == fold] - center) * gain
        variances, left = self._spectrum(fitted @ fitted.T)
        scores = (held @ fitted.T) @ left.T
        outside = held - (scores @ left) @ fitted
        squares = np.column_stack([np.square(scores), np.vecdot(outside, outside)])
        return FoldFit(
            variances, len(fitted), len(held), squares.sum(axis=0), center, gain
        ), squares

    def _spectrum(self, gram: Array) -> tuple[Array, Array]:
        """The variances, and the combinations of the rows that are the components."""
        values, vectors = descending_eigh(gram)
        real = values > _NULL_SHARE * values.sum() / len(values)
        return values[real] / (len(gram) - 1), vectors[real] / np.sqrt(values[real])[:, None]


def _by_fold(labels: Array) -> list[tuple[int, Array]]:
    present = np.flatnonzero(np.bincount(labels[labels != LEFT_OUT]))
    return [(int(fold), np.flatnonzero(labels == fold)) for fold in present]


def _merge_parts(first: dict[int, Moments], second: dict[int, Moments]) -> dict[int, Moments]:
    both = {fold: first[fold].merge(second[fold]) for fold in first.keys() & second.keys()}
    return first | second | both


def _column_moments(block: Array) -> Moments:
    shifted = block - block[0]
    squares = np.einsum("ij,ij->j", shifted, shifted)
    return Moments.from_sums(len(block), block[0].copy(), shifted.sum(axis=0), squares)


def _about(moments: Moments, center: Array) -> Array:
    """The sum of the rows' outer products about ``center``."""
    step = moments.mean - center
    return moments.scatter + moments.weight * np.outer(step, step)


def choose_shrinkage(held_out: HeldOut) -> float:
    """The shrinkage under which the held-out rows are most likely.

    The overall size of the covariance is left free, because the limit absorbs it. In a time series
    it is free in each fold, or a single excursion would decide.
    """
    width = held_out.rows.width
    fits = [fit for fit in held_out.fits if fit.variances.any() and fit.energy.any()]
    if not fits:
        return float(_CANDIDATES[-1])
    distances, volumes = np.empty((2, len(fits), len(_CANDIDATES)))
    for number, fit in enumerate(fits):
        shrunk = shrunk_variances(fit.variances, width, _CANDIDATES[:, None])
        directions = np.append(np.ones(len(fit.variances)), width - len(fit.variances))
        distances[number], volumes[number] = (1 / shrunk) @ fit.energy, np.log(shrunk) @ directions
    sizes = np.log(distances if held_out.folds.serial else distances.sum(axis=0))
    loss = np.array([fit.held for fit in fits]) @ (width * sizes + volumes)
    return float(_CANDIDATES[np.argmin(loss)])


def held_out_statistics(held_out: HeldOut, shrinkage: float, k: int = 0) -> Array:
    """T², SPE and distance of each row under the fit without its fold, shape (3, rows)."""
    width = held_out.rows.width
    final = _new_row_distance(held_out.variances, held_out.count, width, shrinkage)
    weights = []
    for fit in held_out.fits:
        if not fit.variances.any():
            weights.append(np.zeros((3, len(fit.energy))))
            continue
        weights.append(shrunk_weights(fit.variances, width, shrinkage, k))
        # The final model has seen more rows than the fold's, so new rows lie closer to it.
        gain = final / _new_row_distance(fit.variances, fit.fitted, width, shrinkage)
        weights[-1][DISTANCE] *= np.clip(gain, _LARGEST_GAIN, 1)
    statistics = held_out.statistics(weights).T
    statistics[DISTANCE] += statistics[3]
    return statistics[:3]


def _new_row_distance(variances: Array, count: int, width: int, shrinkage: float) -> float:
    """The mean distance of new rows, by generalised cross-validation: from the spectrum alone."""
    shrunk = shrunk_variances(variances, width, shrinkage)
    fitted = float(np.sum(variances / shrunk[:-1]))
    free = count - 1 - len(variances) + float(np.sum(shrunk[-1] / shrunk[:-1]))
    return fitted * (count + 1) / max(free, LEAST_SHRINKAGE)
