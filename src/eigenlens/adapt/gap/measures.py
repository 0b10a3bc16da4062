"""The single figures by which two domains are compared."""

from dataclasses import dataclass

import numpy as np

from eigenlens.adapt.gap.columns import PermutedTotals
from eigenlens.adapt.gap.covariances import PooledSample, whitened_count
from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array
from eigenlens.stats.spectrum import EPS, Spectrum
from eigenlens.stats.tests import permutation_p_value

_LIMIT = 0.95


@dataclass(frozen=True, eq=False)
class Measure:
    """An observed value, its null distribution, and the test statistic of every permutation."""

    value: float
    permuted: Array
    statistic: Array

    @classmethod
    def of(cls, statistic: Array) -> "Measure":
        """A measure that is its own statistic."""
        return cls(float(statistic[0]), statistic[1:], statistic)

    @classmethod
    def studentised(cls, value: float, values: Array, errors: Array) -> "Measure":
        """Studentise each permutation, so that unequal spread is not taken for a shift."""
        errors = np.maximum(errors, EPS * values)
        statistic = safe_divide(values, errors)
        return cls(value, statistic[1:] * errors[0], statistic)

    def row(self) -> tuple[float, float, float, float]:
        """The value, baseline, limit and p-value."""
        return (
            self.value,
            self.permuted.mean(),
            float(limit(self.permuted)),
            permutation_p_value(self.statistic),
        )


def limit(permuted: Array) -> Array:
    """The 95% point of the null distribution."""
    return np.asarray(np.quantile(permuted, _LIMIT, axis=0, method="weibull"))


def shift_whitening(pool: PooledSample) -> Array:
    """The matrix that takes a shift to standard deviations along the pooled components."""
    spectrum = pool.spectrum
    count = whitened_count(pool.rows, spectrum.rank)
    return spectrum.components[:count].T * (pool.rows.unit / np.sqrt(spectrum.variances[:count]))


def shift_measures(totals: PermutedTotals, pool: PooledSample) -> dict[str, Measure]:
    """The distance between the means, as it stands and in standard deviations (Mahalanobis)."""
    n_source, n_target = pool.permutations.sizes
    rows, unit = n_source + n_target, pool.rows.unit
    errors = totals.source_variance / n_source + totals.target_variance / n_target
    # The pooled covariance holds the shift itself; Sherman and Morrison's formula takes it out.
    pooled = np.square(totals.whitened_shift).sum(axis=1) / (rows - 1)
    whitened = np.sqrt(
        pooled * (rows - 2) / np.maximum(1 - pooled * n_source * n_target / rows, EPS)
    )
    return {
        "mean_shift": Measure.studentised(
            float(np.linalg.norm(pool.shift / unit)) * unit,
            np.sqrt(totals.squared_shift) * unit,
            np.sqrt(errors) * unit,
        ),
        "whitened_shift": Measure.studentised(
            float(whitened[0]), whitened, np.sqrt(totals.relative_error)
        ),
    }


def shift_fraction(shifts: dict[str, Measure], pool: PooledSample) -> float:
    """The fraction of the mean shift to take out of the pool: 0 unless no permutation reaches it.

    Left in, a real shift would count as variance and distort the other measures' baselines.
    """
    if all(shift.statistic[0] <= shift.statistic[1:].max() for shift in shifts.values()):
        return 0.0
    plain = shifts["mean_shift"]
    if pool.spectrum.rank < min(pool.permutations.sizes) or not plain.value:
        return 1.0
    # With few rows the shift spans a direction of its own, in every permutation. Removing all of it
    # would make the observed labelling stand out, so the part expected from sampling stays.
    return max(1 - float(plain.permuted.mean()) / plain.value, 0.0)


def variance_change(totals: PermutedTotals) -> Array:
    """The difference of the two total variances over their mean."""
    source, target = totals.source_variance, totals.target_variance
    return safe_divide(2 * np.abs(target - source), source + target)


def bures(spectra: list[Spectrum], unit: float) -> float:
    """The Bures distance, from the loadings, so that nothing is squared twice."""
    first, second = (np.sqrt(x.variances)[:, None] / unit * x.components for x in spectra)
    fidelity = np.linalg.svd(first @ second.T, compute_uv=False).sum()
    squared = np.square(first).sum() + np.square(second).sum() - 2 * fidelity
    return float(np.sqrt(max(squared, 0))) * unit
