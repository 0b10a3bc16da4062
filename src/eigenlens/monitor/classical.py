"""The textbook limits. They assume independent Gaussian rows, far more of them than columns."""

import numpy as np
from scipy import special

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array


def hotelling_limit(k: int, count: int, rate: float) -> float:
    """The F limit for the T² of a new row, on ``k`` components fitted to ``count`` rows."""
    if count <= k:
        raise InputError(
            f"the F limit on {k:,} directions needs more rows than that, and there are {count:,}; "
            'use statistic="either", or held-out limits'
        )
    factor = k * (count - 1) * (count + 1) / (count * (count - k))
    return float(factor * special.fdtri(k, count - k, 1 - rate))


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
