"""Robust location and scale, and Grubbs' test for one outlying cell."""

import numpy as np
from scipy import special

from eigenlens.core.typing import Array
from eigenlens.stats.quantiles import column_quantiles

# The probability that a Gaussian table has any outlying cell.
_ALPHA = 0.01
# In a long column even a rare value changes little, unless it holds this share of the scatter.
_LEAST_SHARE = 0.1

#: Times the median absolute deviation, this is the standard deviation of Gaussian values.
MAD_TO_DEVIATION = 1.482602218505602


def grubbs_threshold(rows: int, columns: int) -> float:
    """The share of its column's squared deviations beyond which one cell is an outlier."""
    if rows < 4:
        return np.inf
    # A Gaussian cell's share, times n / (n − 1), follows the beta distribution.
    share = special.betainccinv(0.5, (rows - 2) / 2, _ALPHA / (rows * columns))
    return max(float(share) * (rows - 1) / rows, _LEAST_SHARE)


def median_and_mad(values: Array) -> tuple[Array, Array]:
    """Each column's median and scaled MAD, over its observed cells.

    Where over half the cells are equal, the mean absolute deviation stands in for the MAD.
    """
    middle = column_quantiles(values, [0.5])[0]
    sizes = np.abs(values - middle)
    typical = column_quantiles(sizes, [0.5])[0]
    return middle, MAD_TO_DEVIATION * np.where(typical > 0, typical, np.nanmean(sizes, axis=0))
