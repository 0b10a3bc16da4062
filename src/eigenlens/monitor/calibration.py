"""Setting the limits, and saying how well the training rows support them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from eigenlens.core.errors import InputError
from eigenlens.core.saving import Saveable
from eigenlens.core.typing import Array
from eigenlens.monitor.baseline import AlarmRule
from eigenlens.monitor.covariance import LEAST_SHRINKAGE
from eigenlens.monitor.folds import FEWEST_ROWS
from eigenlens.monitor.holdout import NOVELTY
from eigenlens.monitor.training import Settings, TrainingFit
from eigenlens.stats.autocorrelation import exceedance_dependence
from eigenlens.stats.distances import DISTANCE, SPE, T2
from eigenlens.stats.limits import jackson_mudholkar_limit, t2_limit_new_row
from eigenlens.stats.spectrum import ROUNDINGS
from eigenlens.stats.tail import needs_tail, upper_limit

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
        size = mean * probability / (1 - probability)
        return min(int(np.ceil(special.nbdtrik(1 - _EXCESS_LEVEL, size, probability))), rows - 1)


def set_limits(
    fit: TrainingFit, settings: Settings, held_out: Array, rate: float
) -> tuple[AlarmRule, Calibration]:
    """Complete the rule with limits of the kind asked for; that of the score is for this ``rate``.

    ``held_out`` has T², SPE and the combined score of the rows that may set them, and else NaN.
    """
    rule, method, covariance = settings.rule, settings.limits, fit.covariance
    sample = np.where(fit.used, fit.in_sample(), np.nan) if method == "training" else held_out

    def limit_of(scores: Array) -> float:
        if method == "training":
            return float(np.quantile(_known(scores), 1 - rule.false_alarm))
        return checked_limit(scores, rule.false_alarm)[0]

    if method == "classical":
        t2 = _classical_t2(covariance.k, fit.count, rate)
        spe = jackson_mudholkar_limit(covariance.variances[covariance.k :], rate)
    else:
        t2, spe = limit_of(sample[T2]), limit_of(sample[SPE])
    # Where the components leave nothing out, rounding must not count as a residual.
    floor = LEAST_SHRINKAGE * float(covariance.variances.sum()) / covariance.width
    rule = replace(rule, t2_limit=max(t2, LEAST_SHRINKAGE), spe_limit=max(spe, floor))
    scores = rule.run_scores(rule.row_scores(held_out), np.nan)
    if method == "held-out":
        limit, method = checked_limit(scores, rate)
    elif method == "training":
        limit = limit_of(rule.run_scores(rule.row_scores(sample), np.nan))
    elif rule.statistic == "combined":
        limit = _classical_t2(covariance.width, fit.count, rate)
    else:
        limit = {"t2": rule.t2_limit, "spe": rule.spe_limit, "either": 1.0}[rule.statistic]
    limit = max(limit, LEAST_SHRINKAGE)  # Rows may all score zero, and rounding is no alarm.
    rounding, known = ROUNDINGS[fit.rows.source.precision.itemsize], _known(scores)
    serial = fit.order.serial or fit.order.correlated_rows > 0 or rule.history_rows > 0
    return _with_change_scores(fit, replace(rule, limit=limit, rounding=rounding)), Calibration(
        method,
        "shuffled" if fit.order.shuffled else "time",
        len(known),
        max(
            exceedance_dependence(known) if serial else 1, _design_effect(scores, fit.order.groups)
        ),
        float(np.mean(known > limit)) + rule.false_alarm - rate,
        rule.false_alarm,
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


def _known(scores: Array) -> Array:
    scores = scores[~np.isnan(scores)]
    if len(scores) < FEWEST_ROWS:
        raise InputError(
            f"the training rows hold {len(scores)} complete runs, too few to set a limit; "
            "pass more good rows, or use a shorter run"
        )
    return scores


def _with_change_scores(fit: TrainingFit, rule: AlarmRule) -> AlarmRule:
    combined, score = rule.statistic == "combined", _CHANGE_LIMITS * rule.limit
    distance = score if combined else _CHANGE_LIMITS * float(np.nanmax(fit.held_out[DISTANCE]))
    if fit.changes_are_common:
        # This is how held-out rows saw a column that changed in one training row only.
        distance = float(NOVELTY * fit.count)
        score = distance * combined
    return replace(rule, change_score=score, change_distance=distance)


def _classical_t2(k: int, count: int, rate: float) -> float:
    if count <= k:
        raise InputError(
            f"the F limit on {k:,} directions needs more rows than that, and there are {count:,}; "
            'use statistic="either", or held-out limits'
        )
    return float(t2_limit_new_row(k, count, rate))
