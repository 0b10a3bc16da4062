"""The gap between two domains, beside what sampling alone would give."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.adapt.block_length import Block, BlockLength, block_length, pooled_groups
from eigenlens.adapt.gap.columns import feature_table, permuted_sums, permuted_totals
from eigenlens.adapt.gap.covariances import PooledSample
from eigenlens.adapt.gap.measures import (
    Measure,
    bures,
    limit,
    shift_fraction,
    shift_measures,
    shift_whitening,
    variance_change,
)
from eigenlens.adapt.gap.permutations import Permutations, block_codes
from eigenlens.adapt.pair import (
    Stacked,
    about_own_mean,
    blaming_domain,
    most_components,
    open_pair,
    shared_count,
)
from eigenlens.core.parameters import check_int, generator
from eigenlens.core.typing import Array, Data
from eigenlens.solvers.decompose import as_solved, decompose
from eigenlens.sources.source import Source
from eigenlens.stats.angles import principal_angles
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.spectrum import Spectrum
from eigenlens.stats.tests import overall_p_value

#: The fewest permutations that can give a p-value of 0.05, and with it a 95% limit.
LEAST_PERMUTATIONS = 19
#: Enough that any one of the measures, on its own, can bring the overall p-value below 0.05.
PERMUTATIONS = 199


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
    n_groups: int | None = None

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
    *,
    preprocess: str = "center",
    n_permutations: int = PERMUTATIONS,
    groups: tuple[Data | None, Data | None] | None = None,
    block: Block = "auto",
    random_state: Any = None,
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
    random_state : int, generator or None
        The seed of the permutations. None is a fixed one.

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
    sizes, repeats = (pair[0].shape[0], pair[1].shape[0]), pooled_groups(pair, groups, block)
    blocks = block_length(block, *pair) if repeats is None else BlockLength(1, 1)
    units = block_codes(sizes, blocks.block) if repeats is None else repeats
    permutations = Permutations.draw(sizes, n_permutations, units, random)
    pool = PooledSample(pooled, together, permutations, _mean_difference(pair))
    gap = _measured(pair, spectra, pool, k, blocks)
    return gap if repeats is None else replace(gap, n_groups=int(repeats.max()) + 1)


def _measured(
    pair: tuple[Source, Source],
    spectra: list[Spectrum],
    pool: PooledSample,
    k: int,
    blocks: BlockLength,
) -> DomainGap:
    unit, shift = pool.rows.unit, pool.shift
    sums, whitening = permuted_sums(pair, pool.permutations, unit), shift_whitening(pool)
    spreads = permuted_totals(sums, shift / unit, whitening)
    shifts = shift_measures(spreads, pool)
    pool = replace(pool, removed=shift_fraction(shifts, pool))
    if pool.removed:
        spreads = permuted_totals(sums, shift * (1 - pool.removed) / unit, whitening)
        shift_removed = shift_measures(spreads, pool)["mean_shift"]
        shifts["mean_shift"] = replace(shifts["mean_shift"], permuted=shift_removed.permuted)
    features, largest = feature_table(pair, sums, shift / unit, pool.removed)
    del sums
    tested = pool.tested(k)
    baseline = pool.baseline(k, tested)
    angles = np.degrees(principal_angles(*(spectrum.components[:k].T for spectrum in spectra)))
    permuted_angles = np.degrees(baseline.angles)
    measures = {
        "mean_angle_deg": Measure(angles.mean(), permuted_angles.mean(1), tested.angles.mean(1)),
        "mean_shift": shifts["mean_shift"],
        "covariance_distance": Measure(
            bures(spectra, unit), baseline.distance * unit, tested.distance
        ),
        "whitened_shift": shifts["whitened_shift"],
        "whitened_covariance": Measure.of(tested.whitened),
        "variance_change": Measure.of(variance_change(spreads)),
    }
    table = [measure.row() for measure in measures.values()]
    return DomainGap(
        overall_p_value([largest, *(measure.statistic for measure in measures.values())]),
        angles,
        permuted_angles.mean(axis=0),
        limit(permuted_angles),
        pd.DataFrame(table, list(measures), ["value", "baseline", "limit", "p_value"]),
        features,
        *pool.permutations.sizes,
        len(pool.permutations) - 1,
        pool.rows.recipe,
        *blocks,
    )


def _mean_difference(pair: tuple[Source, Source]) -> Array:
    source, target = (domain.recipe.columns for domain in pair)
    return (
        (target.center - source.center) + (target.center_low - source.center_low)
    ) * source.inverse_scale
