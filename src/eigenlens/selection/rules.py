"""Rules for k that read only the variances. Each takes all those above rounding, descending."""

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.selection.spectra import noise_quantiles


def elbow_k(variances: Array) -> int:
    """The components before the point of the scree plot that lies farthest below its chord."""
    chord = np.linspace(variances[0], variances[-1], len(variances))
    return max(int((chord - variances).argmax()), 1)


def gavish_donoho_k(variances: Array, short: int, long: int) -> int:
    """The components above the best hard threshold for equal noise of unknown size.

    The noise is estimated from the median singular value. ``short`` and ``long`` are the sides of
    the table. Gavish and Donoho, "The optimal hard threshold for singular values is 4/√3" (2014).
    """
    beta = short / long
    known = 2 * (beta + 1) + 8 * beta / (beta + 1 + np.sqrt(beta**2 + 14 * beta + 1))
    median = np.median(np.sqrt(np.pad(variances, (0, short - len(variances))))) ** 2
    noise = median / noise_quantiles(np.array([0.5]), beta)[0]
    return int(np.count_nonzero(variances > known * noise))
