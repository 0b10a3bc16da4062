"""Effect sizes between scores and one variable, for many score vectors at once."""

import numpy as np
from scipy import sparse

from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array
from eigenlens.frames.variables import Variable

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


def ranks(values: Array) -> Array:
    """Mid-ranks along the last axis; NaN stays NaN."""
    from scipy.stats import rankdata  # Slow to load, and a table without labels needs none.

    return rankdata(values, axis=-1, nan_policy="omit" if np.isnan(values).any() else "propagate")


def unit_length(vectors: Array, weights: Array | None = None) -> Array:
    """Centred rows of weighted length 1; constant rows become zero."""
    weights = np.ones((1, vectors.shape[1])) if weights is None else weights
    vectors = vectors - vectors[:, :1]
    vectors = safe_divide(vectors, np.abs(vectors).max(axis=1, keepdims=True))
    total = np.maximum(weights.sum(axis=1, keepdims=True), 1)
    vectors = vectors - np.vecdot(vectors, weights)[:, None] / total
    length = np.sqrt(np.vecdot(vectors * weights, vectors))[:, None]
    return vectors / np.where(length > np.finfo(float).eps * total, length, np.inf)


def kurtosis(vectors: Array) -> Array:
    """Of each row: 3 for a Gaussian one, and 0 for a constant."""
    squares = np.square(unit_length(vectors))
    return vectors.shape[1] * np.vecdot(squares, squares)


def membership(codes: Array) -> sparse.csr_array:
    """A row per sample and a column per group that occurs, with a 1 for its own."""
    (levels, groups), rows = np.unique(codes, return_inverse=True), len(codes)
    return sparse.csr_array((np.ones(rows), groups, np.arange(rows + 1)), (rows, len(levels)))
