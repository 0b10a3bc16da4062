"""Setting the limits, and saying how well the training rows support them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from eigenlens.core.errors import InputError
from eigenlens.core.saving import Saveable, saves
from eigenlens.core.typing import Array
from eigenlens.monitor.covariance import LEAST_SHRINKAGE
from eigenlens.monitor.folds import FEWEST_ROWS
from eigenlens.monitor.holdout import NOVELTY
from eigenlens.monitor.rule import AlarmRule
from eigenlens.monitor.training import TrainingFit
from eigenlens.stats.autocorrelation import exceedance_dependence
from eigenlens.stats.distances import DISTANCE, SPE, T2
from eigenlens.stats.limits import jackson_mudholkar_limit, t2_limit_new_row
from eigenlens.stats.spectrum import ROUNDINGS
from eigenlens.stats.tail import needs_tail, upper_limit

LIMITS = ("held-out", "classical", "training")

# A change in a constant column scores this many limits: an alarm, with that column as its cause.
_CHANGE_LIMITS = 10
# A fitted tail is trusted down to the rate at which the rows would show a quarter of an alarm.
_LEAST_EXPECTED = 0.25
# Good rows give more alarms than ``most_alarms`` in this share of checks.
_EXCESS_LEVEL = 0.01
# A binomial test refutes a fitted tail at these levels; false alarms are the greater harm.
_TOO_LOW, _TOO_HIGH = 0.1, 0.01
# Alarms are too few to show how they cluster in groups, so this share of the scores stands in.
_HIGH_SHARE = 0.1
# Scores that differ by less than this share are one value, as with discrete data.
_TIE = 1e-9


@dataclass(frozen=True)
class Calibration(Saveable):
    """How the limit was found, and how far it can be trusted.

    Attributes
    ----------
    method : str
        ``"quantile"`` or ``"tail"`` of held-out scores, ``"classical"`` or ``"training"``.
    order : str
        ``"time"`` for contiguous folds, or ``"shuffled"``.
    n_rows : int
        The number of held-out scores.
    dependence : float
        How many neighbouring rows carry the information of one independent row.
    held_out_rate : float
        The share of the held-out scores above the limit.
    false_alarm : float
    """

    method: str
    order: str
    n_rows: int
    dependence: float
    held_out_rate: float
    false_alarm: float

    saved = saves("method", "order", "n_rows", "dependence", "held_out_rate", "false_alarm")

    @property
    def effective_rows(self) -> float:
        """The number of independent rows that the training rows are worth."""
        return self.n_rows / self.dependence

    @property
    def supported_rate(self) -> float:
        """The lowest false-alarm rate that these rows can support."""
        return _LEAST_EXPECTED / self.effective_rows

    def most_alarms(self, rows: int) -> int:
        """The most alarms that so many good rows plausibly give.

        The count is taken to be negative binomial: it varies by chance, by the clustering of
        alarms, and by the error of a limit that was itself estimated.

        Parameters
        ----------
        rows : int

        Returns
        -------
        int
            The 99% point of the count.
        """
        mean = rows * self.false_alarm
        probability = 1 / (min(self.dependence, rows) * (1 + rows / self.n_rows))
        most = special.nbdtrik(
            1 - _EXCESS_LEVEL, mean * probability / (1 - probability), probability
        )
        return min(int(np.ceil(most)), rows - 1)


def set_limits(
    fit: TrainingFit, rule: AlarmRule, limits: str, held_out: Array
) -> tuple[AlarmRule, Calibration]:
    """Complete the rule with limits of the kind asked for.

    ``held_out`` has T², SPE and the combined score of the rows that may set them, and else NaN.
    """
    rate, covariance = rule.false_alarm, fit.covariance
    sample = fit.in_sample() if limits == "training" else held_out

    def limit_of(scores: Array) -> float:
        if limits == "training":
            return float(np.quantile(_known(scores), 1 - rate))
        return checked_limit(scores, rate)[0]

    if limits == "classical":
        t2 = _classical_t2(covariance.k, fit.count, rate)
        spe = jackson_mudholkar_limit(covariance.variances[covariance.k :], rate)
    else:
        t2, spe = limit_of(sample[T2]), limit_of(sample[SPE])
    # Where the components leave nothing out, rounding must not count as a residual.
    floor = LEAST_SHRINKAGE * float(covariance.variances.sum()) / covariance.width
    rule = replace(rule, t2_limit=max(t2, LEAST_SHRINKAGE), spe_limit=max(spe, floor))
    scores, method = _known(_scores(held_out, rule)), limits
    if limits == "held-out":
        limit, method = checked_limit(scores, rate)
    else:
        limit = _classical(fit, rule) if limits == "classical" else limit_of(_scores(sample, rule))
    limit = max(limit, LEAST_SHRINKAGE)  # Rows may all score zero, and rounding is no alarm.
    rounding = ROUNDINGS[fit.rows.source.precision.itemsize]
    rule = _with_change_scores(fit, replace(rule, limit=limit, rounding=rounding))
    serial = fit.order.serial or fit.order.correlated_rows > 0 or rule.history_rows > 0
    groups = _design_effect(_scores(held_out, rule), fit.order.groups)
    return rule, Calibration(
        method,
        "shuffled" if fit.order.shuffled else "time",
        len(scores),
        max(exceedance_dependence(scores) if serial else 1.0, groups),
        float(np.mean(scores > limit)),
        rate,
    )


def checked_limit(scores: Array, rate: float) -> tuple[float, str]:
    """The limit for new scores, and its method. A fitted tail gives way if the scores refute it."""
    scores = _known(scores)
    limit, count = upper_limit(scores, rate) * (1 + _TIE), len(scores)
    if not needs_tail(count, rate):
        return limit, "quantile"
    beyond = int(np.sum(scores > limit))
    too_low = beyond > 0 and special.bdtrc(beyond - 1, count, rate) < _TOO_LOW
    if too_low or special.bdtr(beyond, count, rate) < _TOO_HIGH:
        return float(np.quantile(scores, 1 - rate, method="weibull")) * (1 + _TIE), "quantile"
    return limit, "tail"


def _design_effect(scores: Array, groups: Array | None) -> float:
    """The variance of the groups' counts of high scores, over what independent rows would give."""
    if groups is None:
        return 1.0
    known = ~np.isnan(scores)
    high = scores[known] > np.quantile(scores[known], 1 - _HIGH_SHARE)
    codes = np.unique(groups[known], return_inverse=True)[1]
    excess = np.bincount(codes, high - high.mean())
    if not high.any() or len(excess) < 2:
        return len(high) / len(excess)
    return max(float(np.var(excess, ddof=1) * len(excess) / (len(high) * high.var())), 1.0)


def _classical(fit: TrainingFit, rule: AlarmRule) -> float:
    if rule.statistic == "combined":
        return _classical_t2(fit.covariance.width, fit.count, rule.false_alarm)
    return {"t2": rule.t2_limit, "spe": rule.spe_limit, "either": 1.0}[rule.statistic]


def _scores(statistics: Array, rule: AlarmRule) -> Array:
    """The scores that would be compared with the limit; NaN where a run lacks a row."""
    return rule.run_scores(rule.row_scores(statistics), np.nan)


def _known(scores: Array) -> Array:
    scores = scores[~np.isnan(scores)]
    if len(scores) < FEWEST_ROWS:
        raise InputError(
            f"the training rows hold {len(scores)} complete runs, too few to set a limit; "
            "pass more good rows, or use a shorter run"
        )
    return scores


def _with_change_scores(fit: TrainingFit, rule: AlarmRule) -> AlarmRule:
    if fit.changes_are_common(rule.false_alarm):
        # The squared deviation of a column that changed in one training row only, as held-out rows
        # saw it.
        size = float(NOVELTY * fit.count)
        return replace(
            rule, change_score=size * (rule.statistic == "combined"), change_distance=size
        )
    distance = rule.limit
    if rule.statistic != "combined":
        distance = upper_limit(_known(fit.held_out[DISTANCE]), rule.false_alarm)
    return replace(
        rule, change_score=_CHANGE_LIMITS * rule.limit, change_distance=_CHANGE_LIMITS * distance
    )


def _classical_t2(k: int, count: int, rate: float) -> float:
    if count <= k:
        raise InputError(
            f"the F limit on {k:,} directions needs more rows than that, and there are {count:,}; "
            'use statistic="either", or held-out limits'
        )
    return float(t2_limit_new_row(k, count, rate))
