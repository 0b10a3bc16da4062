"""Judging an aligner on rows that it was not fitted on.

On its own training rows an aligner matches the covariance by construction, which proves nothing.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from eigenlens.adapt.dependence import BLOCK_LAGS, Block, Units, dependent_units
from eigenlens.adapt.gap import LEAST_PERMUTATIONS, DomainGap, domain_gap
from eigenlens.adapt.pair import learn_together, open_pair
from eigenlens.core.errors import InputError
from eigenlens.core.linalg import safe_divide
from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array, Data
from eigenlens.models.pca import PCA
from eigenlens.sources import tiles
from eigenlens.sources.sampling import take
from eigenlens.sources.source import Source
from eigenlens.stats.dependence import one_row_each
from eigenlens.stats.recipe import Recipe

# A third of each domain is held out, but no more than gives the classifier's accuracy to 2%.
_HELD_OUT_SHARE, _MOST_HELD_OUT = 1 / 3, 1500
# Held-out rows of a time series lie this many decorrelation lags apart.
_LAGS_APART = 2
# With fewer rows in a domain, too few could be held out to have a covariance worth comparing.
_LEAST_ROWS = 15
# Trees cut along columns. This many principal components let them see correlations too.
_TREE_COMPONENTS = 16
_TREES, _LEAF_ROWS, _FOLDS = 60, 2, 4
# The normal quantile of a one-sided 95% limit. Folds share training rows, which in simulations
# makes their accuracy vary a quarter more than independent guesses would.
_CHANCE_ERRORS = 1.645 * 1.25


@dataclass(frozen=True, eq=False)
class StageResult:
    """The held-out source rows, preprocessed; their gap; and the domain classifier's accuracy."""

    rows: Array
    gap: DomainGap
    accuracy: float


@dataclass(frozen=True, eq=False)
class HoldOutEvaluation:
    """Held-out source rows before and after alignment, against the held-out ``target`` rows.

    A classifier that can only guess scores 0.5, and below ``chance_limit`` 95% of the time.
    """

    before: StageResult
    after: StageResult
    target: Array
    chance_limit: float


def held_out_trial(
    aligner: Any,
    source: Data,
    target: Data,
    n_components: int | None = None,
    *,
    classes: Data = None,
    groups: tuple[Data | None, Data | None] | None = None,
    block: Block = "auto",
) -> HoldOutEvaluation:
    """Fit a copy of ``aligner`` on part of both domains, and measure the gap on the rest.

    Parameters
    ----------
    aligner : Aligner, CovarianceAligner or SubspaceAligner
        Its recipe, learnt from both domains together, sets the units of all the figures.
    source, target : arrays, sparse matrices or frames
        Both are held in memory as dense arrays.
    classes : array of shape (n,), optional
        The source's classes, for the aligner's ``fit``.
    n_components, groups, block
        As for ``domain_gap``. Groups are held out whole, and one row of each is kept. Of a time
        series, the last third is held out and thinned until its rows are independent.

    Returns
    -------
    HoldOutEvaluation
        ``before`` and ``after``, each with the ``gap`` and a classifier's ``accuracy``.

    Examples
    --------
    >>> from eigenlens.adapt.trial import held_out_trial
    >>> import numpy as np
    >>> import eigenlens as el
    >>> random = np.random.default_rng(0)
    >>> source = random.normal(size=(500, 3))
    >>> target = 5 + 2 * random.normal(size=(200, 3))
    >>> trial = held_out_trial(el.CovarianceAligner(), source, target)
    >>> bool(trial.before.accuracy > 0.95 > 0.65 > trial.after.accuracy)
    True
    """
    pair = open_pair(source, target, Recipe.parse(aligner.preprocess))
    recipe, random = learn_together(*pair), np.random.default_rng(0)
    pooled, other = (domain.with_(recipe=recipe).in_float64() for domain in pair)
    source_units, target_units = dependent_units((pooled, other), groups, block)
    fitted, fit_source, held_source = _split(pooled, "source", source_units, random)
    _, fit_target, held_target = _split(other, "target", target_units, random)
    labels = None if classes is None else np.asarray(classes)[fitted]
    aligner = clone(aligner).set_params(preprocess=Recipe.parse(aligner.preprocess).scaling)
    aligner.set_output(transform="default").fit(fit_source, labels, target=fit_target)
    moved = aligner.transform(held_source)
    if hasattr(aligner, "to_target_units"):
        moved = aligner.to_target_units(moved)
    goal = pooled.scaled(held_target)
    if n_components is not None:
        n_components = min(n_components, len(moved) - 1, len(goal) - 1)
    before = _stage(pooled.scaled(held_source), goal, n_components)
    after = _stage(pooled.scaled(moved), goal, before.gap.n_components)
    chance = 0.5 + _CHANCE_ERRORS * 0.5 / np.sqrt(2 * min(len(moved), len(goal)))
    return HoldOutEvaluation(before, after, goal, float(chance))


def _classifier_accuracy(first: Array, second: Array) -> float:
    """How often a forest, tested on rows that it has not seen, tells which sample a row is from."""
    from sklearn.ensemble import ExtraTreesClassifier  # Slow to load, and --quick does without.
    from sklearn.model_selection import cross_val_predict

    count = min(len(first), len(second))
    rows = np.vstack([first[:count], second[:count]])
    components = PCA(min(_TREE_COMPONENTS, *rows.shape), whiten=True)
    # The forest works in float32, and takes values within 1e-7 for equal.
    standard = safe_divide(rows - rows.mean(axis=0), rows.std(axis=0))
    features = np.hstack([standard, components.fit_transform(standard)])
    labels = np.repeat([0, 1], count)
    forest = ExtraTreesClassifier(_TREES, min_samples_leaf=_LEAF_ROWS, random_state=0)
    return float(np.mean(cross_val_predict(forest, features, labels, cv=_FOLDS) == labels))


def _split(
    domain: Source, name: str, units: Units, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """The positions to fit on; and after the steps, those rows and the shuffled held-out ones."""
    positions = np.arange(domain.shape[0])
    groups = positions if units.groups is None else units.groups
    each = one_row_each(groups)
    if len(each) < _LEAST_ROWS:
        kind = "rows" if units.groups is None else "groups"
        raise InputError(
            f"the {name} has {len(each)} {kind}, and holding some out needs {_LEAST_ROWS}"
        )
    count = int(len(each) * _HELD_OUT_SHARE)
    if units.block > 1:
        apart = positions[-count :: max(units.block * _LAGS_APART // BLOCK_LAGS, 1)]
        fitted, held = positions[:-count], random.permutation(apart[-_MOST_HELD_OUT:])
    else:
        held = random.choice(each, min(count, _MOST_HELD_OUT), replace=False)
        fitted = positions[~np.isin(groups, groups[held])]
    require_memory(16 * len(positions) * domain.width, "a held-out trial", "pass fewer rows")
    rows = tiles.dense(take(domain, positions, domain.apply_steps))
    return fitted, rows[fitted], rows[held]


def _stage(rows: Array, goal: Array, k: int | None) -> StageResult:
    gap = domain_gap(rows, goal, k, n_permutations=LEAST_PERMUTATIONS, block=1)
    return StageResult(rows, gap, _classifier_accuracy(rows, goal))
