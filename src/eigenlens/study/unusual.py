"""Limits for the rows that a model was fitted on, and components that a few rows carry."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from eigenlens.core.typing import Array

# Half of a Gaussian component's variance lies in 12% of the rows. At this share it is "a few".
_FEW_ROWS = 0.03
# The spread between median and upper quartile of n values is as uncertain as a standard
# deviation of this many times n values.
_QUARTILE_EFFICIENCY = 0.15
# The tail is fitted to this share of the rows, and to no more than are needed to measure it.
_TAIL_SHARE, _MOST_IN_TAIL = 0.15, 2000


@dataclass(frozen=True)
class Limits:
    """The distances beyond which a row is unusual; infinite where one cannot be judged."""

    score_distance: float
    orthogonal_distance: float


def score_limit(rows: int, k: int, chance: float) -> float:
    """The score distance that a Gaussian row of the fitted table exceeds with this chance."""
    if not 0 < k < rows - 1:
        return np.inf
    share = special.betainccinv(k / 2, (rows - k - 1) / 2, chance)
    return float(np.sqrt(share * (rows - 1) ** 2 / rows))


def orthogonal_limit(distances: Array, chance: float) -> float:
    """The same for the distance from the subspace, from the rows' own distances.

    Their power 2/3 is close to normal (Wilson and Hilferty, 1931). Its centre and spread come
    from quantiles, so that unusual rows do not raise their own limit. A strong component that
    was left out gives the squares an exponential tail instead, so that is fitted too, to the
    rows within the first limit, and the larger limit is used.
    """
    middle, upper = np.quantile(distances ** (2 / 3), (0.5, 0.75))
    spread = (upper - middle) / special.ndtri(0.75)
    reach = -special.stdtrit(max(_QUARTILE_EFFICIENCY * len(distances), 2), chance)
    limit = float((middle + reach * spread) ** 1.5)
    squares = np.sort(distances[distances <= limit]) ** 2
    count = min(int(_TAIL_SHARE * len(squares)), _MOST_IN_TAIL)
    if count == 0:
        return limit
    start = squares[-count - 1]
    excess = np.mean(squares[-count:] - start) * np.log(count / (len(squares) * chance))
    return max(limit, float(np.sqrt(start + max(excess, 0))))


def carriers(shares: Array, ids: pd.Index, names: pd.Index, rate: float) -> pd.DataFrame:
    """For each component, how few rows hold half of its variance. ``shares`` is (rows, k)."""
    rows, k = shares.shape
    largest = score_limit(rows, 1, rate / (rows * max(k, 1))) ** 2 / max(rows - 1, 1)
    records = []
    for column in shares.T:
        half = min(int(np.searchsorted(np.cumsum(np.sort(column)[::-1]), 0.5)) + 1, rows)
        carried = half <= max(_FEW_ROWS * rows, 1) and column.max() > largest
        records.append((half, ids[int(column.argmax())], column.max(), carried))
    return pd.DataFrame(records, names, ["rows_for_half", "top_row", "top_share", "carried"])
