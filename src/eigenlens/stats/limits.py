"""Limits for T², SPE and other outlier scores, each at the probability of exceeding it.

A new row and a row that was fitted have different limits, since a fit bends towards its own rows.
``tail`` has the limits that are read from a sample of scores.
"""

from typing import Any

import numpy as np
from scipy import special

from eigenlens.core.typing import Array
from eigenlens.stats.robust import median_and_mad
from eigenlens.stats.spectrum import EPS

# The spread between median and upper quartile of n values is as uncertain as a standard
# deviation of this many times n values.
_QUARTILE_EFFICIENCY = 0.15

# The tail is fitted to this share of the rows, and to no more than are needed to measure it.
_TAIL_SHARE, _MOST_IN_TAIL = 0.15, 2000

# A row is far out where one good table in this many would hold such a row.
_TABLES = 20

# The spread of the scores is read between their median and this quantile.
_UPPER = 0.85

# That spread has a relative error of about 1.5 / √n, and the limit allows for two such errors.
_MARGIN = 3


def jackson_mudholkar_limit(variances: Array, rate: float) -> float:
    """The limit for the SPE, from the variances of the components that are left out."""
    total = float(variances.sum())
    if total <= 0:
        return 0.0
    second, third = (float(np.sum((variances / total) ** power)) for power in (2, 3))
    power = 1 - 2 * third / (3 * second**2)
    base = 1 - special.ndtri(rate) * power * np.sqrt(2 * second) + second * power * (power - 1)
    if power <= 0 or base <= 0:
        # Very unequal variances break the normalising power; Box's scaled chi-squared holds.
        return float(total * second * special.chdtri(1 / second, rate))
    return float(total * base ** (1 / power))


def t2_limit_new_row(k: int, count: int, rate: Any) -> Any:
    """The F limit for the T² of a new Gaussian row, on ``k`` components of ``count`` rows."""
    dof = max(count - k, 1)
    return k * (count**2 - 1) / (count * dof) * special.fdtri(max(k, 1), dof, 1 - rate)


def t2_limit_fitted_row(k: int, count: int, rate: float) -> float:
    """The beta limit for the T² of one of the ``count`` fitted rows; infinite if it has none."""
    if not 0 < k < count - 1:
        return np.inf
    return float(special.betainccinv(k / 2, (count - k - 1) / 2, rate) * (count - 1) ** 2 / count)


def spe_limit_new_row(residual: float, largest: float, k: int, count: float, rate: float) -> float:
    """Box's limit for the SPE of a new Gaussian row, from what a fitted model knows.

    ``residual`` is the variance that ``k`` components left of ``count`` rows, and no direction
    left out has more than ``largest``. The limit assumes the worst, that all have that much.
    """
    if residual <= 0 or count <= k + 1:
        return 0.0
    # The fit absorbed k + 1 rows' worth of noise, and errs by as much on a new row.
    mean = residual * (count - 1) / (count - k - 1) * (1 + (k + 1) / count)
    dof = max(residual / largest, 1.0)
    return float(mean * special.chdtri(dof, rate) / dof)


def pearson_limit(residuals: Array, z: Array) -> Array:
    """The SPE's limit over its mean, at the normal quantiles ``z``, from three moments (Pearson).

    ``residuals`` are a sample of at least three rows, scaled to a mean SPE of 1.
    """
    count, width = residuals.shape
    # Products of distinct rows estimate the traces of the covariance's powers without bias.
    gram = residuals @ residuals.T
    np.fill_diagonal(gram, 0)
    second = max(np.vdot(gram, gram) / (count * (count - 1)), 1 / width)
    third = np.vdot(gram @ gram, gram) / (count * (count - 1) * (count - 2))
    third = np.clip(third, min(second**2, second**1.5), second**1.5)
    dof = second**3 / third**2
    excess = special.chdtri(dof, np.maximum(special.ndtr(-z), EPS)) - dof
    return 1 + excess * third / second


def wilson_hilferty_limit(squares: Array, z: Array) -> Array:
    """For each of ``z`` and each column of squared distances, a limit from the median and MAD.

    Cube roots of squared distances are nearly Gaussian (Wilson and Hilferty, 1931).
    """
    middle, spread = median_and_mad(np.cbrt(squares))
    return (middle + np.outer(z, spread)) ** 3


def missing_cell_factors(counts: Array, width: int, rate: float) -> Array:
    """What keeps the rate for a distance with ``counts`` cells missing: a ratio of χ² limits."""
    distinct, which = np.unique(counts, return_inverse=True)
    return (special.chdtri(width, rate) / special.chdtri(width - distinct, rate))[which]


def orthogonal_limit(distances: Array, rate: float) -> float:
    """The limit for a fitted row's distance from the subspace, from all the rows' distances.

    Their power 2/3 is close to normal (Wilson and Hilferty, 1931). Its centre and spread come
    from quantiles, so that unusual rows do not raise their own limit. A strong component that
    was left out gives the squares an exponential tail instead, so that is fitted too, to the
    rows within the first limit, and the larger limit is used.
    """
    middle, upper = np.quantile(distances ** (2 / 3), (0.5, 0.75))
    spread = (upper - middle) / special.ndtri(0.75)
    critical_value = -special.stdtrit(max(_QUARTILE_EFFICIENCY * len(distances), 2), rate)
    limit = float((middle + critical_value * spread) ** 1.5)
    squares = np.sort(distances[distances <= limit]) ** 2
    count = min(int(_TAIL_SHARE * len(squares)), _MOST_IN_TAIL)
    if count == 0:
        return limit
    start = squares[-count - 1]
    excess = np.mean(squares[-count:] - start) * np.log(count / (len(squares) * rate))
    return max(limit, float(np.sqrt(start + max(excess, 0))))


def lognormal_outlier_cutoff(scores: Array) -> float:
    """The score beyond which a row is unlikely to be good, judged by the body of the scores.

    It extrapolates a log-normal, whose tail is heavy enough to spare the good rows of most data.
    """
    median, upper = np.quantile(scores, [0.5, _UPPER])
    if not 0 < median < upper:
        return np.inf
    steps = -special.ndtri(1 / (_TABLES * len(scores))) / special.ndtri(_UPPER)
    steps *= 1 + _MARGIN / np.sqrt(len(scores))
    return float(median * (upper / median) ** steps)
