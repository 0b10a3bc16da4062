"""Limits on single columns, beyond which a cell alarms whatever its row's distance.

A distance hides a short tail behind the long ones, spends little of the rate on a side that the
user named, and is blunted for every column by the upsets of a few.
"""

import numpy as np
from scipy import special

from eigenlens.core.typing import Array
from eigenlens.monitor.baseline import Baseline
from eigenlens.monitor.series import cosine_transform, independent_rows
from eigenlens.monitor.training import TrainingFit

# The shares of the rate that go to the named sides; or else to short tails, which need little.
_NAMED_SHARE, _SHORT_SHARE = 0.9, 0.03
# A tail is fitted to at least this many rows, half of them distinct: counts of zero make no tail.
_TAIL_ROWS = 10
# A tail needs this many rows; one that nobody asked for, this many rows or groups.
_FEWEST_ROWS, _FEWEST_UNITS = 50, 200
# A tail is short when its 97.5% point is less than this many standard deviations from the median,
# where a Gaussian's is 1.96, and the opposite one is this many times as far.
_QUANTILE, _SHORT, _LONGER = 0.975, 1.4, 1.5
# A wandering column may go on for this many training runs, or rows, before its level alarms at
# this share of the rate.
_HORIZON_RUNS, _HORIZON_ROWS, _WALK_SHARE = 5, 5000, 0.25
# No fence of a series lies closer than this many times the largest training value.
_MARGIN = 1.25
# A line has 98.6% of its variance in the slowest cosine, and may reach any level.
_STRAIGHT = 0.9


def find_fences(fit: TrainingFit, baseline: Baseline) -> tuple[Array | None, float]:
    """How far each varying column's level may go down and up, and the rate that this spends."""
    rate, width, spent = baseline.rule.false_alarm, len(fit.rows.spread), 0.0
    fences = np.ones((2, width)) * (_guards(fit, rate) if fit.order.serial else np.inf)
    sides = np.array([[-1], [1]]) * (
        0 if baseline.sides is None else baseline.sides[fit.rows.varying]
    )
    if fit.count >= _FEWEST_ROWS and baseline.rule.run == 1:
        sample = fit.sample[:, :width]
        ordered = np.sort(sample, axis=0)
        ordered = np.stack([-ordered[::-1], ordered], axis=1)
        distinct = np.count_nonzero(np.diff(ordered[-_TAIL_ROWS:], axis=0), axis=0)
        usable = fit.rows.centred[:width] & (2 * distinct >= _TAIL_ROWS)
        chosen, share = usable & (sides > 0), _NAMED_SHARE
        units = fit.count if fit.order.groups is None else fit.order.groups.max() + 1
        # Several modes together make tails that none of them has.
        if not chosen.any() and not baseline.modes and units >= _FEWEST_UNITS:
            chosen, share = usable & (sides == 0) & _is_short(sample, ordered), _SHORT_SHARE
        if chosen.any():
            spent = share * rate
            fences[chosen] = _exponential_tail(ordered[:, chosen], spent / chosen.sum())
    fences = np.where(sides < 0, np.inf, fences)
    return fences if np.isfinite(fences).any() else None, spent


def _is_short(sample: Array, ordered: Array) -> Array:
    lengths = ordered[int(_QUANTILE * len(sample))] - ordered[len(sample) // 2]
    skewed = (lengths < _SHORT * sample.std(axis=0)) & (lengths[::-1] > _LONGER * lengths)
    return np.asarray(skewed & (independent_rows(sample) > _FEWEST_UNITS / 2))


def _exponential_tail(ordered: Array, rate: float) -> Array:
    """The upper quantile of each ascending column, extrapolated along an exponential tail."""
    size = min(max(round(rate * len(ordered)), _TAIL_ROWS), len(ordered) - 1)
    threshold = ordered[-size - 1]
    excess = ordered[-size:].mean(axis=0) - threshold
    return np.asarray(threshold + excess * np.log((size + 1) / ((len(ordered) + 1) * rate)))


def _guards(fit: TrainingFit, rate: float) -> Array:
    """Chebyshev's bound; for a wandering column, the prediction interval of a random walk.

    ``h`` training runs later, a walk lies √(2 + 6 h) of its standard deviations from its old mean.
    """
    rows = fit.rows
    largest = rows.gather(
        lambda tile, part: np.fmax.reduce(np.abs(rows.levels(tile)[fit.used[part]]), initial=0)
    )
    horizon = max(_HORIZON_RUNS, _HORIZON_ROWS / fit.count)
    walk = -special.ndtri(_WALK_SHARE * rate / 2) * np.sqrt(2 + 6 * horizon)
    deviations = np.full(len(rows.spread), min(rate**-0.5, walk))
    if rows.drift is not None:
        levels = rows.gather(lambda tile, part: rows.levels(tile)[fit.chosen[part]])
        first = cosine_transform(np.nan_to_num(np.vstack(levels)), 1)[0]
        straight = np.square(first / rows.spread) > _STRAIGHT * fit.chosen.sum()
        deviations = np.where(rows.drift.wandering, np.where(straight, np.inf, walk), deviations)
    return np.maximum(deviations * rows.spread, _MARGIN * np.max(largest, axis=0))
