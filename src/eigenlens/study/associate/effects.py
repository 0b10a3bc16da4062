"""Effect sizes and tests between scores and one variable, for many score vectors at once."""

from typing import Any

import numpy as np
from scipy import stats

from eigenlens.core.typing import Array
from eigenlens.frames.variables import Variable
from eigenlens.stats.dependence import effective_rows
from eigenlens.stats.tests import f_test
from eigenlens.study.groups import membership

EFFECT_NAMES = {"numeric": "Pearson r", "ordered": "Spearman rho", "unordered": "eta squared"}

#: Tests use at most this many rows: effects are then known to about 0.002.
MOST_ROWS = 200_000
# A label's autocorrelation is pooled over this many of its levels.
_POOLED_LEVELS = 20
# Beyond this excess kurtosis of the null distribution, the test is by permutation.
_HEAVY, _PERMUTATIONS, _PERMUTED_CELLS = 0.5, 400, 4_000_000


def effects(variable: Variable, scores: Array, weights: Array | None = None) -> Array:
    """The effect that fits the variable's kind, for each row of ``scores`` (vectors, n).

    ``weights``, of the same shape, count how often a resample drew each sample.
    """
    observed = ~np.isnan(variable.values)
    values, weights = variable.values, np.ones((1, len(observed))) if weights is None else weights
    if not observed.all():
        values, scores, weights = (x.compress(observed, -1) for x in (values, scores, weights))
    if variable.kind == "ordered":
        values, scores = ranks(values), ranks(scores)
    scores = unit_length(scores, weights)
    if variable.kind != "unordered":
        return np.clip(np.vecdot(scores * weights, unit_length(values[None], weights)), -1, 1)
    members = membership(values)
    sizes = weights @ members
    between = ((scores * weights) @ members) ** 2 / np.where(sizes > 0, sizes, 1)
    return np.asarray(np.minimum(between.sum(axis=1), 1))


def p_values(variable: Variable, effect_sizes: Array, scores: Array | None = None) -> Array:
    """The F test of effects found on this variable.

    Given the ``scores`` of a time series, it counts the rows that they are worth.
    """
    observed = ~np.isnan(variable.values)
    values, grouped = variable.values[observed], variable.kind == "unordered"
    terms = len(np.unique(values)) - 1 if grouped else 1
    rows: Any = len(values)
    if scores is not None:
        design = membership(values).T[:_POOLED_LEVELS].toarray() if grouped else values[None]
        rows = effective_rows(scores[:, observed], design)
        if grouped:
            # Each level costs a degree of freedom, but a short series still has one left.
            rows = np.maximum(rows, terms + 2)
    explained = effect_sizes if grouped else effect_sizes**2
    return f_test(explained, terms, np.maximum(rows - terms - 1, 1))


def permutation_p_values(variable: Variable, scores: Array, effect_sizes: Array) -> Array:
    """The share of permutations that reach each effect, where the F test cannot be trusted.

    That is where both sides have a few extreme values, as a rare flag and mostly-zero scores have:
    the null distribution then has an excess kurtosis of about the product of theirs over n.
    """
    observed = ~np.isnan(variable.values)
    variable, scores = variable.take(np.flatnonzero(observed)), scores[:, observed]
    rows, shares = len(variable.values), np.zeros(len(scores))
    if variable.kind == "unordered":
        kurtosis = rows / np.unique(variable.values, return_counts=True)[1].min() - 3
    else:
        kurtosis = _kurtosis(variable.values[None])[0]
    random = np.random.default_rng(0)
    for place in np.flatnonzero(kurtosis * _kurtosis(scores) > _HEAVY * rows):
        count = min(_PERMUTATIONS, _PERMUTED_CELLS // rows)
        permuted = effects(variable, random.permuted(np.tile(scores[place], (count, 1)), axis=1))
        shares[place] = np.mean(np.abs(permuted) >= abs(effect_sizes[place]) * (1 - 1e-9))
    return shares


def _kurtosis(vectors: Array) -> Array:
    squares = np.square(unit_length(vectors, np.ones((1, vectors.shape[1]))))
    return np.maximum(vectors.shape[1] * np.vecdot(squares, squares) - 3, 0)


def ranks(values: Array) -> Array:
    """Mid-ranks along the last axis; NaN stays NaN."""
    policy = "omit" if np.isnan(values).any() else "propagate"
    return np.asarray(stats.rankdata(values, axis=-1, nan_policy=policy), float)


def unit_length(vectors: Array, weights: Array) -> Array:
    """Centred rows of weighted length 1; constant rows become zero."""
    vectors = vectors - vectors[:, :1]
    size = np.abs(vectors).max(axis=1, keepdims=True)
    vectors = vectors / np.where(size > 0, size, 1)
    total = np.maximum(weights.sum(axis=1, keepdims=True), 1)
    vectors = vectors - np.vecdot(vectors, weights)[:, None] / total
    length = np.sqrt(np.vecdot(vectors * weights, vectors))[:, None]
    return np.asarray(vectors / np.where(length > np.finfo(float).eps * total, length, np.inf))
