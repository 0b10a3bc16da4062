"""The value that new scores exceed at a given rate, from a sample of them.

Where enough scores lie beyond it, that is a quantile. Otherwise the largest scores are fitted by a
generalised Pareto distribution, and the rate is averaged over all shapes and scales in proportion
to their posterior probability. That average allows for the error of the fit, which a plug-in
estimate turns into extra alarms. Where the scores as a whole follow a scaled chi-squared, as those
of Gaussian rows do, its limit is averaged in: it uses every score, and so varies less.
"""

import numpy as np
from scipy import special
from scipy.optimize import brentq

from eigenlens.core.typing import Array

# With this many scores beyond it, a quantile's rate is right to about a quarter.
_ENOUGH_BEYOND = 15
# The tail is the largest 3 √n scores: more would reach into the body of the distribution.
_TAIL_ROOTS, _FEWEST_IN_TAIL = 3, 8
# The grid of shapes leaves out zero, where the formulas have a removable singularity.
_SHAPES = np.linspace(-0.475, 1.375, 38)[:, None]
_SCALES = np.geomspace(0.2, 10, 50)
# The prior on the shape as (weight, mean, deviation): the top of a chi-squared sample, or the
# squares of heavy-tailed data, where Student's t with 3 degrees of freedom gives 2/3.
_PRIOR = ((0.85, -0.15, 0.1), (0.15, 0.7, 0.3))
_LOG_PRIOR = np.log(sum(w / s * np.exp(-(((_SHAPES - m) / s) ** 2) / 2) for w, m, s in _PRIOR))
# The limit is sought within these powers of e of the typical excess.
_SEARCH = (-30.0, 200.0)
# Fewer scores cannot show whether they follow a chi-squared. More do, unless their Kolmogorov
# distance from it exceeds this over √n, which is rare when the two moments were fitted.
_FEWEST_TO_TEST, _LARGEST_GAP = 300, 1.1


def upper_limit(scores: Array, rate: float) -> float:
    """The value that a new score from the same source exceeds with probability ``rate``."""
    if not needs_tail(len(scores), rate):
        # This rank is exceeded at exactly the rate, on average, whatever the distribution.
        return float(np.quantile(scores, 1 - rate, method="weibull"))
    count = _tail_count(len(scores))
    top = np.sort(np.partition(scores, -count - 1)[-count - 1 :])
    excess = top[1:] - top[0]
    if not excess.any():
        return float(top[0])
    unit = np.median(excess[excess > 0])
    share = (count + 1) / (len(scores) + 1)
    limit = float(top[0] + unit * _predicted_excess(excess / unit, rate / share))
    whole = _chi_squared_limit(scores, rate)
    return limit if whole is None else (limit + whole) / 2


def needs_tail(count: int, rate: float) -> bool:
    """Whether ``count`` scores are too few for a quantile."""
    return count * rate < min(_ENOUGH_BEYOND, _tail_count(count) / 2)


def _tail_count(count: int) -> int:
    return min(max(int(_TAIL_ROOTS * count**0.5), _FEWEST_IN_TAIL), count // 2 + 1, count - 1)


def _chi_squared_limit(scores: Array, rate: float) -> float | None:
    """The limit of a scaled chi-squared with the scores' mean and variance, if they follow one."""
    count = len(scores)
    if count < _FEWEST_TO_TEST:
        return None
    relative = np.sort(scores) / scores.mean()
    shape = 1 / relative.var(ddof=1)
    gaps = special.gammainc(shape, shape * relative) - (np.arange(count) + 0.5) / count
    if np.abs(gaps).max() * count**0.5 > _LARGEST_GAP:
        return None
    return float(scores.mean() * special.gammainccinv(shape, rate) / shape)


def _predicted_excess(excess: Array, rate: float) -> float:
    slopes = _SHAPES / _SCALES

    def log_survival(value: float) -> Array:
        return -np.log(np.maximum(1 + slopes * value, np.finfo(float).tiny)) / _SHAPES

    likelihood = (1 + _SHAPES) * sum(map(log_survival, excess)) - len(excess) * np.log(_SCALES)
    posterior = np.exp(likelihood + _LOG_PRIOR - (likelihood + _LOG_PRIOR).max())
    posterior /= posterior.sum()

    def surplus(power: float) -> float:
        return float(np.sum(posterior * np.exp(log_survival(np.exp(power))))) - rate

    return float(np.exp(brentq(surplus, *_SEARCH, xtol=1e-10)))
