"""Robust location and scale."""

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.stats.quantiles import column_quantiles

#: Times the median absolute deviation, this is the standard deviation of Gaussian values.
MAD_TO_DEVIATION = 1.482602218505602


def median_and_mad(values: Array) -> tuple[Array, Array]:
    """Each column's median and scaled MAD, over its observed cells.

    Where over half the cells are equal, the mean absolute deviation stands in for the MAD.
    """
    middle = column_quantiles(values, [0.5])[0]
    sizes = np.abs(values - middle)
    typical = column_quantiles(sizes, [0.5])[0]
    return middle, MAD_TO_DEVIATION * np.where(typical > 0, typical, np.nanmean(sizes, axis=0))
