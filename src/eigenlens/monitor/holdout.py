"""Fitting without each fold in turn, so that every training row gets a score as a new row would.

A fold's fit learns its own centre and scale too: on wide data, a scale that has seen the held-out
rows is by itself enough to double the false alarms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from eigenlens.core.linalg import descending_eigh, safe_divide
from eigenlens.core.memory import require_memory
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.covariance import LEAST_SHRINKAGE, shrunk_variances, shrunk_weights
from eigenlens.monitor.folds import Folds
from eigenlens.monitor.rows import MonitorRows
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
_TASK = "Holding out rows"
# Even steps in the odds a / (1 − a), about six to a decade, from the least shrinkage to all of it.
_ODDS = np.geomspace(LEAST_SHRINKAGE, 1e3, 80)
_CANDIDATES = _ODDS / (1 + _ODDS)
# The largest correction for the final fit's extra rows; the estimate is unreliable beyond it.
_LARGEST_GAIN = 0.5


@dataclass(frozen=True, eq=False)
class FoldFit:
    """The spectrum of ``count`` rows without one fold.

    ``energy`` holds the held-out rows' summed squared scores, and last their squared residual.
    ``novelty`` weighs their squared deviations in the columns that were constant without them.
    """

    variances: Array
    count: int
    energy: Array
    novelty: Array


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The spectrum of all the rows about their ``center``, and that without each fold.

    ``weigh`` takes each fold's weights for the squared scores, the residual and the novelty, and
    gives the three sums for every row; NaN for one that is in no fold.
    """

    center: Array
    variances: Array
    components: Array
    folds: Folds
    fits: list[FoldFit]
    weigh: Callable[[list[Array]], Array]

    def best_shrinkage(self) -> float:
        """The shrinkage under which the held-out rows are most likely.

        The overall size of the covariance is left free, because the limit absorbs it. In a time
        series it is free in each fold, or a single excursion would decide.
        """
        width, distances, volumes, counts = len(self.center), [], [], []
        for fold, fit in enumerate(self.fits):
            if fit.variances.any() and fit.energy.any():
                shrunk = shrunk_variances(fit.variances, width, _CANDIDATES[:, None])
                directions = np.append(np.ones(len(fit.variances)), width - len(fit.variances))
                distances.append((1 / shrunk) @ fit.energy)
                volumes.append(np.log(shrunk) @ directions)
                counts.append(np.count_nonzero(self.folds.labels == fold))
        if not counts:
            return float(_CANDIDATES[-1])
        sizes = np.log(distances if self.folds.serial else np.sum(distances, axis=0))
        return float(_CANDIDATES[np.argmin(np.array(counts) @ (width * sizes + volumes))])

    def statistics(self, shrinkage: float, k: int = 0) -> Array:
        """T², SPE and distance of each row under the fit without its fold, shape (3, rows)."""
        width, weights = len(self.center), []
        final = _new_row_distance(self.variances, self.folds.used.sum(), width, shrinkage)
        for fit in self.fits:
            weights.append(own := np.zeros((3, len(fit.energy) + 1)))
            if fit.variances.any():
                own[:, :-1] = shrunk_weights(fit.variances, width, shrinkage, k)
                # The final model has seen more rows than the fold's, so new rows lie closer to it.
                gain = final / _new_row_distance(fit.variances, fit.count, width, shrinkage)
                own[DISTANCE] *= np.clip(gain, _LARGEST_GAIN, 1)
            own[DISTANCE, -1] = 1
        return self.weigh(weights).T


def hold_out(rows: MonitorRows, folds: Folds, local: bool = False) -> HeldOut:
    """Fit by whichever of the covariance and the rows' Gram matrix is smaller.

    ``local`` rows, such as those of one mode, have a centre of their own and the scale of all.
    """
    held_out = (_tall if rows.width < folds.used.sum() else _wide)(rows, folds, local)
    fix_signs(held_out.components)
    return held_out


def _tall(rows: MonitorRows, folds: Folds, local: bool) -> HeldOut:
    """One pass gives each fold's moments, and merging them gives every fit."""
    what = f"calibrating a monitor on {rows.width:,} columns"
    require_memory(8 * rows.width**2 * (3 * folds.count + 8), what, _WAY_OUT)

    def by_fold(tile: Tile, part: slice) -> dict[int, Array]:
        block = rows.select(tile, part, used := folds.used[part])
        labels = folds.labels[part][used]
        return {fold: block[labels == fold] for fold in np.unique(labels).tolist()}

    def merge(first: dict[int, Moments], second: dict[int, Moments]) -> dict[int, Moments]:
        return first | second | {x: first[x].merge(second[x]) for x in first.keys() & second.keys()}

    parts = rows.source.reduce_tiles(
        lambda *tile: {fold: _moments(block, True) for fold, block in by_fold(*tile).items()},
        rows.tile_size,
        merge,
    )
    whole = reduce(Moments.merge, parts.values())

    def fit(fold: int) -> tuple[FoldFit, Array, Array]:
        fitted = reduce(Moments.merge, (parts[other] for other in folds.fitted(fold)))
        center, gain, novelty = _scaling(rows, fitted, whole, local)
        scatter = _about(fitted, center) * gain * gain[:, None]
        variances, components = descending_eigh(scatter / (fitted.weight - 1))
        projection = components * gain
        energy = np.maximum(np.vecdot(projection @ _about(parts[fold], center), projection), 0)
        return FoldFit(variances, fitted.weight, np.append(energy, 0), novelty), center, projection

    fits, centers, projections = zip(*ordered_map(fit, range(folds.count), _TASK), strict=True)

    def weigh(weights: list[Array]) -> Array:
        def work(tile: Tile, part: slice) -> Array:
            sums = np.full((tile.shape[0], 3), np.nan)
            for fold, block in by_fold(tile, part).items():
                block -= centers[fold]
                own = np.square(block @ projections[fold].T) @ weights[fold][:, :-2].T
                own[:, DISTANCE] += np.square(block, out=block) @ fits[fold].novelty
                sums[folds.labels[part] == fold] = own
            return sums

        return rows.source.map(work, (3,), np.float64, rows.tile_size)

    center = whole.mean * rows.centred * local
    variances, components = descending_eigh(_about(whole, center) / (whole.weight - 1))
    return HeldOut(center, variances, components, folds, list(fits), weigh)


def _wide(rows: MonitorRows, folds: Folds, local: bool) -> HeldOut:
    """The rows are held in memory, as the components must be. Fits use their Gram matrix."""
    labels = folds.labels[folds.used]
    what = f"calibrating a monitor on {len(labels):,} rows of {rows.width:,} columns"
    require_memory(8 * len(labels) * (5 * rows.width + 8 * len(labels)), what, _WAY_OUT)
    block = rows.take(folds.used)
    whole = _moments(block, False)

    def fit(fold: int) -> tuple[FoldFit, Array]:
        fitted = block[np.isin(labels, folds.fitted(fold))]
        center, gain, novelty = _scaling(rows, _moments(fitted, False), whole, local)
        fitted -= center
        fitted *= gain
        held = block[labels == fold] - center
        variances, left = _gram_spectrum(fitted)
        scores = (held * gain @ fitted.T) @ left.T
        outside = held * gain - (scores @ left) @ fitted
        squares = np.c_[np.square(scores), np.vecdot(outside, outside), np.square(held) @ novelty]
        return FoldFit(variances, len(fitted), squares[:, :-1].sum(axis=0), novelty), squares

    fits, squares = zip(*ordered_map(fit, range(folds.count), _TASK), strict=True)

    def weigh(weights: list[Array]) -> Array:
        sums = np.full((len(folds.labels), 3), np.nan)
        for fold in range(folds.count):
            sums[folds.labels == fold] = squares[fold] @ weights[fold].T
        return sums

    block -= (center := whole.mean * rows.centred * local)
    variances, left = _gram_spectrum(block)
    return HeldOut(center, variances, left @ block, folds, list(fits), weigh)


def _scaling(rows: MonitorRows, fitted: Moments, whole: Moments, local: bool) -> tuple[Array, ...]:
    """The centre, gain and novelty weights that the recipe would learn from the fitted rows."""
    recipe, centred = rows.source.recipe, rows.centred
    if local:
        return fitted.mean * centred, np.ones(len(centred)), np.zeros(len(centred))
    own, overall = (
        (np.maximum(x.squares, 0) + x.weight * np.square(x.mean * ~centred)) / (x.weight - 1)
        for x in (fitted, whole)
    )
    share = safe_divide(own, overall)
    varying = share > _CONSTANT_SHARE
    # An IQR hardly changes when a fold is held out.
    power = 0 if recipe.scaling == "iqr" else recipe.scale_power
    gain = varying * np.maximum(share, _LEAST_SHARE) ** (-power / 2)
    return fitted.mean * centred, gain, safe_divide(NOVELTY * ~varying, overall)


def _moments(block: Array, full: bool) -> Moments:
    # About a row of its own, a constant column has a scatter of exactly zero.
    shifted = block - block[0]
    products = shifted.T @ shifted if full else np.einsum("ij,ij->j", shifted, shifted)
    return Moments.from_sums(len(block), block[0].copy(), shifted.sum(axis=0), products)


def _about(moments: Moments, center: Array) -> Array:
    """The sum of the rows' outer products about ``center``."""
    step = moments.mean - center
    return moments.scatter + moments.weight * np.outer(step, step)


def _gram_spectrum(block: Array) -> tuple[Array, Array]:
    """The variances, and the combinations of the rows that are the components."""
    values, vectors = descending_eigh(block @ block.T)
    real = values > _NULL_SHARE * values.mean()
    return values[real] / (len(block) - 1), vectors[real] / np.sqrt(values[real])[:, None]


def _new_row_distance(variances: Array, count: int, width: int, shrinkage: float) -> float:
    """The mean distance of new rows, by generalised cross-validation: from the spectrum alone."""
    shrunk = shrunk_variances(variances, width, shrinkage)
    fitted = float(np.sum(variances / shrunk[:-1]))
    free = count - 1 - len(variances) + float(np.sum(shrunk[-1] / shrunk[:-1]))
    return fitted * (count + 1) / max(free, LEAST_SHRINKAGE)
