"""The gap between two domains, beside what sampling alone would give."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eigenlens.adapt.dependence import Block, dependent_units
from eigenlens.adapt.pair import (
    Stacked,
    about_own_mean,
    blaming_domain,
    mean_shift,
    most_components,
    open_pair,
    shared_count,
)
from eigenlens.adapt.permutations import ColumnStats, Permutations, column_stats
from eigenlens.adapt.permuted_covariances import covariance_stats, whitened_count
from eigenlens.core.linalg import safe_divide
from eigenlens.core.parameters import check_int, generator
from eigenlens.core.typing import Array, Data
from eigenlens.solvers.decompose import as_solved, decompose
from eigenlens.sources.source import Source
from eigenlens.stats.angles import principal_angles
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.spectrum import EPS, Spectrum
from eigenlens.stats.tests import adjusted_p_values, overall_p_value, permutation_p_value

#: The fewest permutations that can give a p-value of 0.05, and with it a 95% limit.
LEAST_PERMUTATIONS = 19
#: Enough that any one of the measures, on its own, can bring the overall p-value below 0.05.
PERMUTATIONS = 199
_LIMIT = 0.95


@dataclass(frozen=True, eq=False)
class DomainGap:
    """How two domains differ. Each baseline is the mean for two samples of one distribution.

    Attributes
    ----------
    p_value : float
        For the hypothesis that both domains are one distribution, from all measures together.
    angles_deg, baseline_angles_deg, limit_angles_deg : arrays of shape (k,)
        The principal angles between the leading subspaces, ascending; what sampling gives on
        average; and what it stays below 95% of the time.
    measures : frame
        ``value``, ``baseline``, ``limit`` (95%) and ``p_value`` of ``mean_angle_deg``,
        ``mean_shift``, ``covariance_distance``, ``whitened_shift``, ``whitened_covariance`` and
        ``variance_change``.
    features : frame
        A row per column, most different first: both means and deviations, the ``shift`` in
        deviations and the ``sd_ratio``, each with its baseline, and a ``p_value`` that allows
        for the number of columns.
    recipe : Recipe
        The preprocessing that both domains shared.
    block, suggested_block : int
        How many consecutive rows were permuted together, and how many should be if they are a
        time series. That is above 1 only where neighbouring rows resemble each other.
    n_groups : int or None
        How many sets of repeats were permuted whole, if the rows have any.
    """

    p_value: float
    angles_deg: Array
    baseline_angles_deg: Array
    limit_angles_deg: Array
    measures: pd.DataFrame
    features: pd.DataFrame
    n_source: int
    n_target: int
    n_permutations: int
    recipe: Recipe
    block: int
    suggested_block: int
    n_groups: int | None

    @property
    def n_components(self) -> int:
        """The size of the subspaces compared."""
        return len(self.angles_deg)

    @property
    def mean_angle_deg(self) -> float:
        """The mean of the principal angles."""
        return float(self.angles_deg.mean())

    @property
    def baseline_deg(self) -> float:
        """The mean angle between two samples of one distribution."""
        return float(self.baseline_angles_deg.mean())

    @property
    def mean_shift(self) -> float:
        """The distance between the means, in preprocessed units."""
        return float(self.measures.at["mean_shift", "value"])

    @property
    def covariance_distance(self) -> float:
        """The Bures distance between the covariances, in preprocessed units."""
        return float(self.measures.at["covariance_distance", "value"])

    @property
    def frechet_distance(self) -> float:
        """The 2-Wasserstein distance between Gaussians with these moments. Its square is FID."""
        return float(np.hypot(self.mean_shift, self.covariance_distance))

    def __repr__(self) -> str:
        serial = ""
        if self.block < self.suggested_block:
            serial = f" (for a time series, pass block={self.suggested_block})"
        return (
            f"DomainGap of {self.n_source:,} and {self.n_target:,} rows, k = {self.n_components}, "
            f"p = {self.p_value:.3g}{serial}\n"
            f"{self.measures.to_string(float_format='{:.4g}'.format)}"
        )


def domain_gap(
    source: Data,
    target: Data,
    n_components: int | float | None = None,
    preprocess: str = "center",
    *,
    n_permutations: int = PERMUTATIONS,
    groups: tuple[Data | None, Data | None] | None = None,
    block: Block = "auto",
    random_state: Any = 0,
) -> DomainGap:
    """Measure how two samples differ in mean and covariance, and whether that is only noise.

    Parameters
    ----------
    source, target : arrays, sparse matrices or frames of shapes (n, p) and (m, p)
        If both are frames, columns are matched by name.
    n_components : int, float or None
        The size of the leading subspaces, or a share of the source's variance. None is 0.8, but at
        most 20 components, half the columns, and a fifth of the smaller domain's rows.
    preprocess : str
        A recipe, as for ``PCA``. It is learnt from both domains together, since scaling each
        apart would hide the gap. Covariances are always about each domain's own mean.
    n_permutations : int
        How often the pooled rows are relabelled. The smallest p-value is ``1 / (this + 1)``.
    groups : pair of arrays or series, optional
        A label for each source row and for each target row. Rows with one label are permuted
        together. By default, near-duplicate rows are.
    block : int or "auto"
        Permute blocks of this many consecutive rows. 1 takes the rows as independent. "auto"
        does so too, unless they move like a time series.
    random_state : int or generator
        The seed of the permutations.

    Returns
    -------
    DomainGap

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> random = np.random.default_rng(0)
    >>> source = random.normal(size=(500, 3))
    >>> target = 5 + 2 * random.normal(size=(200, 3))
    >>> gap = el.domain_gap(source, target, n_components=2)
    >>> bool(gap.p_value < 0.05), round(gap.mean_shift)
    (True, 9)
    """
    n_permutations = check_int("n_permutations", n_permutations, LEAST_PERMUTATIONS)
    random = generator(random_state)
    recipe = Recipe.parse(preprocess)
    recipe = recipe if recipe.centers else recipe.unlearnt("center")
    pair = open_pair(source, target, recipe)
    most = most_components(pair, n_components)
    stacked = Stacked(*pair, recipe)
    with blaming_domain(*pair):
        together = decompose(stacked, min(stacked.shape))
    pooled = as_solved(stacked, together)
    pair = about_own_mean(pair[0], pooled.recipe), about_own_mean(pair[1], pooled.recipe)
    spectra = [decompose(domain, min(domain.shape)) for domain in pair]
    k = shared_count(spectra, most, n_components)
    units = dependent_units(pair, groups, block)
    permutations = Permutations.draw([x.shape[0] for x in pair], n_permutations, units, random)

    # The work is done on rows over this unit, whose squares cannot overflow.
    unit, count = pooled.unit, whitened_count(pooled, together.rank)
    shift = mean_shift(*pair) / unit
    whitening = together.components[:count].T * (unit / np.sqrt(together.variances[:count]))
    with_shift = column_stats(pair, permutations, unit, whitening)
    raw = with_shift(shift)
    plain, whitened = _shifts(raw, permutations, unit)
    removed = _shift_fraction(plain, whitened, together.rank < min(permutations.sizes))
    rest = with_shift(shift * (1 - removed)) if removed else raw
    tested, baseline = covariance_stats(pooled, together, permutations, shift, removed, k)
    angles = np.degrees(principal_angles(*(spectrum.components[:k].T for spectrum in spectra)))
    permuted = np.degrees(baseline.angles)
    change = 2 * safe_divide(np.abs(rest.variances[1] - rest.variances[0]), sum(rest.variances))
    measures = {
        "mean_angle_deg": _Measure(angles.mean(), permuted.mean(1), tested.angles.mean(1)),
        "mean_shift": plain._replace(null=_shifts(rest, permutations, unit)[0].null),
        "covariance_distance": _Measure(_bures(spectra, unit), baseline.bures * unit, tested.bures),
        "whitened_shift": whitened,
        "whitened_covariance": _Measure(tested.whitened[0], tested.whitened[1:], tested.whitened),
        "variance_change": _Measure(change[0], change[1:], change),
    }
    table = [
        (x.value, x.null.mean(), _limit(x.null), permutation_p_value(x.statistic))
        for x in measures.values()
    ]
    features, largest = _feature_table(pair, raw, rest)
    grouped = any(each.groups is not None for each in units)
    return DomainGap(
        overall_p_value([largest, *(measure.statistic for measure in measures.values())]),
        angles,
        permuted.mean(axis=0),
        _limit(permuted),
        pd.DataFrame(table, list(measures), ["value", "baseline", "limit", "p_value"]),
        features,
        *permutations.sizes,
        n_permutations,
        pooled.recipe,
        max(each.block for each in units),
        max(each.suggested for each in units),
        permutations.n_units if grouped else None,
    )


class _Measure(NamedTuple):
    """An observed value, its null distribution, and the test statistic of every permutation."""

    value: float
    null: Array
    statistic: Array


def _limit(null: Array) -> Any:
    return np.quantile(null, _LIMIT, axis=0, method="weibull")


def _shifts(stats: ColumnStats, permutations: Permutations, unit: float) -> list[_Measure]:
    """The Euclidean and the Mahalanobis distance between the means.

    Each permutation is studentised, so that unequal spread is not taken for a shift.
    """
    n, m = permutations.sizes
    # The pooled covariance holds the shift itself; Sherman and Morrison's formula takes it out.
    pooled = np.square(stats.whitened_shift).sum(axis=1) / (n + m - 1)
    whitened = pooled * (n + m - 2) / np.maximum(1 - pooled * n * m / (n + m), EPS)
    error = stats.variances[0] / n + stats.variances[1] / m

    def studentised(squares: Array, errors: Array, unit: float) -> _Measure:
        errors = np.sqrt(np.maximum(errors, EPS**2 * squares))
        statistic = safe_divide(np.sqrt(squares), errors)
        return _Measure(np.sqrt(squares[0]) * unit, statistic[1:] * errors[0] * unit, statistic)

    return [studentised(stats.squared_shift, error, unit), studentised(whitened, stats.error, 1)]


def _shift_fraction(plain: _Measure, whitened: _Measure, tall: bool) -> float:
    """The fraction of the mean shift to take out of the pool: 0 unless no permutation reaches it.

    Left in, a real shift would count as variance and distort the other measures' baselines.
    """
    if all(x.statistic[0] <= x.statistic[1:].max() for x in (plain, whitened)):
        return 0.0
    # With few rows the shift spans a direction of its own, in every permutation. Removing all of it
    # would make the observed labelling stand out, so the part expected from sampling stays.
    return 1.0 if tall else max(1 - float(plain.null.mean() / plain.value), 0.0)


def _bures(spectra: list[Spectrum], unit: float) -> float:
    """From the loadings, so that nothing is squared twice."""
    first, second = (np.sqrt(x.variances)[:, None] / unit * x.components for x in spectra)
    fidelity = np.linalg.svd(first @ second.T, compute_uv=False).sum()
    squared = np.square(first).sum() + np.square(second).sum() - 2 * fidelity
    return float(np.sqrt(max(squared, 0))) * unit


@np.errstate(all="ignore")
def _feature_table(
    pair: tuple[Source, Source], raw: ColumnStats, rest: ColumnStats
) -> tuple[pd.DataFrame, Array]:
    """A row per feature, most different first; and each permutation's largest statistic (max-T).

    Shifts are tested as they are. Spreads and baselines come from ``rest``, which lacks the shift.
    """
    own = np.maximum(raw.observed[0], rest.observed[1])
    largest, (shift, change) = np.maximum(raw.largest[0], rest.largest[1]), rest.usual
    source, target = (domain.recipe.columns for domain in pair)
    within = np.hypot(source.spread, target.spread) / np.sqrt(2)
    table = {
        "source_mean": source.center,
        "target_mean": target.center,
        "source_sd": source.spread,
        "target_sd": target.spread,
        "shift": (target.center - source.center) / within,
        "shift_baseline": shift,
        "sd_ratio": target.spread / source.spread,
        "sd_ratio_baseline": (1 + change) / (1 - change),
        "p_value": adjusted_p_values(own, largest),
    }
    names = pd.Index(pair[0].names or pair[1].names or range(len(within)), name="feature")
    return pd.DataFrame(table, names).iloc[np.argsort(-own, kind="stable")], largest
