"""How far to shrink, judged by the held-out rows, and their scores under that shrinkage."""

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.monitor.covariance import LEAST_SHRINKAGE, shrunk_variances, shrunk_weights
from eigenlens.monitor.holdout import HeldOut
from eigenlens.stats.distances import DISTANCE

# Even steps in the odds a / (1 − a), about six to a decade, from the least shrinkage to all of it.
_ODDS = np.geomspace(LEAST_SHRINKAGE, 1e3, 80)
_CANDIDATES = _ODDS / (1 + _ODDS)
# The largest correction for the final fit's extra rows; the estimate is unreliable beyond it.
_LARGEST_GAIN = 0.5


def choose_shrinkage(held_out: HeldOut) -> float:
    """The shrinkage under which the held-out rows are most likely.

    The overall size of the covariance is left free, because the limit absorbs it.
    """
    width = held_out.rows.width
    distance, volume = np.zeros((2, len(_CANDIDATES)))
    for fit in held_out.fits:
        if fit.variances.any():
            shrunk = shrunk_variances(fit.variances, width, _CANDIDATES[:, None])
            directions = np.append(np.ones(len(fit.variances)), width - len(fit.variances))
            distance += (1 / shrunk) @ fit.energy
            volume += fit.held * np.log(shrunk) @ directions
    if not distance.all():
        return float(_CANDIDATES[-1])
    return float(_CANDIDATES[np.argmin(width * np.log(distance) + volume / held_out.count)])


def held_out_statistics(held_out: HeldOut, shrinkage: float, k: int) -> Array:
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
