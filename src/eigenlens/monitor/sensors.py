"""What a baseline means for each column: its normal range, and the least shift that it sees."""

import numpy as np
from scipy import special

from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array
from eigenlens.monitor.baseline import MEAN, ROW, SPREAD, Baseline
from eigenlens.stats.covariance import SpikedCovariance
from eigenlens.stats.recipe import Recipe

#: A column's normal range leaves out this share of the rows at each end.
RANGE_TAIL = 0.005


def normal_ranges(fits: list[tuple[Recipe, Baseline]]) -> Array:
    """Each mode's low and high values as stored, shape (modes, 2, columns); NaN if there are none.

    A drifting column has none. Where the fit kept no ranges, they are a Gaussian's.
    """
    ranges = []
    for recipe, baseline in fits:
        own, unknown = baseline.ranges, drifting(recipe, baseline)
        if own is None:
            steps = special.ndtri([[[RANGE_TAIL], [1 - RANGE_TAIL]]])
            own = recipe.columns.center + steps * recipe.columns.spread
            unknown |= bool(recipe.steps) or not recipe.centers
        ranges.append(np.where(unknown, np.nan, own))
    return np.concatenate(ranges)


def drifting(recipe: Recipe, baseline: Baseline) -> Array:
    """A mask of the columns that wandered in training, by themselves or with others."""
    mask = np.zeros(len(recipe.columns.constant), bool)
    if baseline.drift is not None:
        mask[~recipe.columns.constant] = baseline.drift.wandering
    return mask


def sensitivity(recipe: Recipe, baseline: Baseline) -> Array:
    """The lasting shift of each column that raises the median score to the limit.

    A shift δ of column j adds δ² Pⱼⱼ to the median of a distance with precision P. A column that
    drifts by itself is given its least sudden step. The units are those that the steps leave.
    """
    rule, drift, varying = baseline.rule, baseline.drift, ~recipe.columns.constant
    room, width = (
        safe_divide(np.full(3, rule.limit), baseline.weights) - baseline.medians,
        varying.sum(),
    )

    def gains(components: Array, weights: Array) -> Array:
        """What a unit shift at all lags adds to weighted squared scores, and last the residual."""
        shaped = components.reshape(len(components), -1, width)
        squares = np.square(shaped.sum(axis=1))
        outside = (shaped.shape[1] - squares.sum(axis=0)) * (len(components) < components.shape[1])
        return np.asarray(weights @ np.vstack([squares, np.maximum(outside, 0)]))

    def typical(covariances: list[SpikedCovariance], shares: list[float]) -> Array:
        each = [gains(x.components, 1 / np.append(x.variances, x.noise)) for x in covariances]
        return np.asarray(np.exp(shares @ np.log(each)))

    shares = [mode.share for mode in baseline.mixture]
    steady = typical(baseline.steady_covariances, shares)
    if rule.statistic != "combined":
        steady = rule.row_scores(gains(baseline.covariance.components, baseline.covariance.weights))
    # The inverse of the squared shift, which is the largest over the charts.
    power = safe_divide(steady, room[ROW])
    if baseline.smoothing is not None:
        mean = typical([baseline.smoothing.mean.covariance], [1.0])
        power = np.max([power, safe_divide(mean, room[MEAN]), safe_divide(steady, room[SPREAD])], 0)
    if drift is not None:
        sudden = typical([mode.covariance for mode in baseline.mixture], shares)
        alone = drift.anchors[~drift.followed]
        power[alone] = safe_divide(sudden, room[ROW])[alone]
        power *= np.square(drift.gain)
    if (fences := baseline.fences) is not None:
        sides = 0 if baseline.sides is None else baseline.sides[varying]
        power = np.maximum(power, np.where(sides, fences.min(axis=0), fences.max(axis=0)) ** -2)
    shifts = np.where(recipe.dropped(len(varying)), np.inf, 0)
    with np.errstate(divide="ignore"):
        shifts[varying] = recipe.columns.scale[varying] / np.sqrt(power)
    return shifts
