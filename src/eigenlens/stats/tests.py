"""Significance tests: F, χ², Grubbs, permutation p-values, and multiple testing."""

from typing import Any

import numpy as np
from scipy import special

from eigenlens.core.typing import Array

# The probability that a Gaussian table has any outlying cell.
_ALPHA = 0.01

# In a long column even a rare value changes little, unless it holds this share of the scatter.
_LEAST_SHARE = 0.1


def cramers_v(table: Any) -> tuple[float, float]:
    """Cramér's V of a sparse contingency table, and the p-value of the (N − 1) χ² test."""
    table = table.tocoo()
    down, across = table.sum(axis=1), table.sum(axis=0)
    phi_squared = max(float(np.sum(table.data**2 / (down[table.row] * across[table.col]))) - 1, 0)
    dof = (len(down) - 1) * (len(across) - 1)
    if dof == 0:
        return 0.0, 1.0
    strength = np.sqrt(min(phi_squared / (min(table.shape) - 1), 1))
    return float(strength), float(special.chdtrc(dof, phi_squared * (down.sum() - 1)))


def f_test(explained: Array, terms: int, dof: Any) -> Array:
    """The p-value of ``terms`` regressors that explain this share, with ``dof`` left over."""
    return special.betainc(dof / 2, terms / 2, 1 - explained)


def q_values(p_values: Array) -> Array:
    """Benjamini and Hochberg's adjustment of p-values for the false discovery rate."""
    from scipy import stats  # Slow to load, and the domain gap does without it.

    return np.asarray(stats.false_discovery_control(p_values)) if len(p_values) else p_values


def permutation_p_value(statistics: Array) -> float:
    """The fraction of ``statistics`` that reach the first, which is the observed one."""
    return float(_at_least(statistics)[0] / len(statistics))


def adjusted_p_values(own: Array, largest: Array) -> Array:
    """Westfall and Young's max-T: the fraction of permutations whose ``largest`` reaches each."""
    return 1 - np.searchsorted(np.sort(_rounded(largest)), _rounded(own)) / len(largest)


def overall_p_value(statistics: list[Array]) -> float:
    """Tippett's combination of several tests (min-P), calibrated on the same permutations.

    Each statistic gives its own most extreme permutation the smallest possible p-value, so those
    permutations tie. Ties are broken by the largest standardised statistic.
    """
    rank = np.min([_at_least(column) for column in statistics], axis=0)
    table = _rounded(np.array(statistics)).astype(np.float64)
    spread = table.std(axis=1, keepdims=True)
    standing = ((table - table.mean(axis=1, keepdims=True)) / np.where(spread, spread, 1)).max(0)
    return float(np.mean((rank < rank[0]) | ((rank == rank[0]) & (standing >= standing[0]))))


def _at_least(statistics: Array) -> Array:
    rounded = _rounded(statistics)
    return len(rounded) - np.searchsorted(np.sort(rounded), rounded)


def _rounded(statistics: Array) -> Array:
    """Permutations that differ only by rounding, such as mirror images, must tie."""
    return statistics.astype(np.float32)


def grubbs_threshold(rows: int, columns: int) -> float:
    """The share of its column's squared deviations beyond which one cell is an outlier."""
    if rows < 4:
        return np.inf
    # A Gaussian cell's share, times n / (n − 1), follows the beta distribution.
    share = special.betainccinv(0.5, (rows - 2) / 2, _ALPHA / (rows * columns))
    return max(float(share) * (rows - 1) / rows, _LEAST_SHARE)
