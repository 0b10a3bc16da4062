"""Effect sizes and tests between scores and one variable, for many score vectors at once."""

import numpy as np
from scipy import stats

from eigenlens.core.typing import Array
from eigenlens.frames.variables import Variable
from eigenlens.stats.tests import f_test
from eigenlens.study.groups import membership

EFFECT_NAMES = {"numeric": "Pearson r", "ordered": "Spearman rho", "unordered": "eta squared"}

#: Tests use at most this many rows: effects are then known to about 0.002.
MOST_ROWS = 200_000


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


def p_values(variable: Variable, effect_sizes: Array) -> Array:
    """The F test of effects found on this variable."""
    observed = variable.values[~np.isnan(variable.values)]
    grouped = variable.kind == "unordered"
    terms = len(np.unique(observed)) - 1 if grouped else 1
    explained = effect_sizes if grouped else effect_sizes**2
    return f_test(explained, terms, len(observed) - terms - 1)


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
