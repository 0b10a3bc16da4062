"""What a baseline means for each column: its normal range, and the least shift that it sees."""

import numpy as np
from scipy import special

from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array
from eigenlens.monitor.baseline import MEAN, ROW, SPREAD, TAIL, Baseline
from eigenlens.monitor.covariance import shrunk_weights
from eigenlens.stats.covariance import SpikedCovariance
from eigenlens.stats.recipe import Recipe

#: A column's normal range leaves out this share of the rows at each end.
RANGE_TAIL = 0.005


def normal_ranges(recipe: Recipe, baseline: Baseline) -> Array:
    """Each mode's low and high values as stored, shape (modes, 2, columns); NaN if there are none.

    A drifting column has none. Where the fit kept no ranges, they are a Gaussian's.
    """
    columns = recipe.columns
    if baseline.ranges is None:
        steps = special.ndtri([[RANGE_TAIL], [1 - RANGE_TAIL]])
        known = recipe.centers and not recipe.steps
        return np.where(known, columns.center + steps * columns.spread, np.nan)[None]
    return np.where(drifting(recipe, baseline), np.nan, baseline.ranges)


def drifting(recipe: Recipe, baseline: Baseline) -> Array:
    """A mask of the columns that wandered in training, by themselves or with others."""
    mask = np.zeros(len(recipe.columns.constant), bool)
    if baseline.drift is not None:
        mask[~recipe.columns.constant] = baseline.drift.wandering
    return mask


def roles(recipe: Recipe, baseline: Baseline) -> list[str]:
    """How each column is judged, in a few words."""
    varying = np.flatnonzero(~recipe.columns.constant)
    words = np.full(len(recipe.columns.constant), "any change", object)
    words[varying], words[recipe.dropped(len(words))] = "level", "not watched"
    if (drift := baseline.drift) is not None:
        words[varying[drift.followers]] = "relation to drifting columns"
        words[varying[drift.anchors]] = "changes"
    if baseline.sides is not None:
        words += np.array(["", ", if high", ", if low"], object)[baseline.sides.astype(int)]
    return list(words)


def sensitivity(recipe: Recipe, baseline: Baseline) -> Array:
    """The lasting shift of each column that raises the median score to the limit.

    A shift δ of column j adds δ² Pⱼⱼ to the median of a distance with precision P. A column that
    drifts by itself is given its least sudden step. The units are those that the steps leave.
    """
    rule, drift, columns = baseline.rule, baseline.drift, recipe.columns
    width, weights = int((~columns.constant).sum()), baseline.weights
    medians = _gaussian_medians(baseline) if baseline.medians is None else baseline.medians
    room = np.maximum(safe_divide(np.full(len(weights), rule.limit), weights) - medians, 0)
    shares = np.array([mode.share for mode in baseline.mixture])

    def typical(covariances: list[SpikedCovariance]) -> Array:
        logs = np.log([_precision_gains(x, width) for x in covariances])
        return np.asarray(np.exp(shares @ logs))

    if rule.statistic == "combined":
        sudden = typical([mode.covariance for mode in baseline.mixture])
    else:
        covariance = baseline.covariance
        parts = shrunk_weights(
            covariance.variances, covariance.width, covariance.shrinkage, covariance.k
        )
        sudden = rule.row_scores(_gains(covariance.components, parts, width))
    steady = sudden if drift is None else typical(baseline.steady_covariances)
    # The inverse of the squared shift, which is the largest over the charts.
    power = safe_divide(steady, room[ROW])
    if baseline.mean is not None:
        mean = _precision_gains(baseline.mean.covariance, width)
        power = np.max([power, safe_divide(mean, room[MEAN]), safe_divide(steady, room[SPREAD])], 0)
    if drift is not None:
        alone = drift.anchors[~drift.slopes.any(axis=1)]
        power[alone] = safe_divide(sudden, room[ROW])[alone]
        power *= np.square(drift.gain)
    if (tails := baseline.tails) is not None and weights[TAIL]:
        # A column with both sides watched is as hard to see as its longer tail.
        reach = np.zeros(width)
        np.maximum.at(reach, tails.columns, tails.reach(np.sqrt(rule.limit / weights[TAIL])))
        sided = np.zeros(width) if baseline.sides is None else baseline.sides[~columns.constant]
        whole = (np.bincount(tails.columns, minlength=width) == 2 - np.abs(sided)) & (reach > 0)
        power[whole] = np.maximum(power[whole], reach[whole] ** -2)
    if baseline.bounds is not None:
        power = np.maximum(power, baseline.bounds**-2)
    shifts = np.where(recipe.dropped(len(columns.scale)), np.inf, 0)
    with np.errstate(divide="ignore"):
        shifts[~columns.constant] = columns.scale[~columns.constant] / np.sqrt(power)
    return shifts


def _gaussian_medians(baseline: Baseline) -> Array:
    covariance = baseline.covariance
    parts = shrunk_weights(
        covariance.variances, covariance.width, covariance.shrinkage, covariance.k
    )
    usual = baseline.rule.row_scores(parts[:, :-1] @ covariance.variances[:, None])
    return np.asarray(np.eye(len(baseline.weights))[ROW] * usual)


def _precision_gains(covariance: SpikedCovariance, width: int) -> Array:
    precision = covariance.precision
    return _gains(precision.components, np.append(precision.variances, precision.noise), width)


def _gains(components: Array, weights: Array, width: int) -> Array:
    """What a unit shift of each column, at all its lags, adds to weighted sums of squared scores.

    The last weight is that of the residual.
    """
    shaped = components.reshape(len(components), -1, width)
    squares = np.square(shaped.sum(axis=1))
    outside = (shaped.shape[1] - squares.sum(axis=0)) * (len(components) < components.shape[1])
    return np.asarray(weights @ np.vstack([squares, np.maximum(outside, 0)]))
