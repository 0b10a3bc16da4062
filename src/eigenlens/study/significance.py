"""Testing a variable against scores, in rows that are independent, grouped or in series."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from eigenlens.core.linalg import orthonormal_rows
from eigenlens.core.typing import Array
from eigenlens.frames.variables import Variable
from eigenlens.sources.sampling import random_positions
from eigenlens.stats.dependence import Dependence, effective_rows
from eigenlens.stats.tests import f_test, permutation_p_value
from eigenlens.study.effects import effects, kurtosis, membership, ranks, unit_length

#: In fewer rows, even perfectly separated groups give a test on ranks no small p-value.
FEWEST_RANKED = 14
# A label's autocorrelation is pooled over this many of its levels.
_POOLED_LEVELS = 20
# Beyond this excess kurtosis of the null distribution, the test is by permutation.
_HEAVY, _PERMUTATIONS, _PERMUTED_CELLS = 0.5, 400, 4_000_000
# The tests on groups solve a system with an equation for each level, of at most this many.
_MOST_LEVELS = 500
# A sum of squares below this share of the whole is rounding.
_ROUNDING = 1e-10
# PERMANOVA uses at most this many rows, and a variable of at most this many levels.
_PERMANOVA_ROWS, _PERMANOVA_LEVELS = 1000, 60
# A table of up to this many scores gets the larger number of its permutations.
_SMALL_CELLS, _MORE_ORDERS, _FEWER_ORDERS = 2000, 999, 199


class Permanova(NamedTuple):
    """The share of the scores' total variance that a variable explains, and its p-value."""

    variable: Any
    r_squared: float
    p_value: float


def p_values(variable: Variable, scores: Array, ranked: Array, dependence: Dependence) -> Array:
    """For each row of ``scores``, the larger of the p-values from values and from their ranks.

    The test on values alone finds associations too often where both sides have outliers. The
    result is NaN if the groups leave no test.
    """
    rows = np.flatnonzero(~np.isnan(variable.values))
    if len(rows) < len(variable.values):
        variable, scores, ranked = variable.take(rows), scores[:, rows], ranked[:, rows]
    unordered = variable.kind == "unordered"
    by_rank = replace(variable, kind="numeric", values=ranks(variable.values))
    pairs = [(variable if unordered else by_rank, ranked)]
    if variable.kind != "ordered":
        few = len(rows) < FEWEST_RANKED and (unordered or dependence.groups is not None)
        pairs = [*([] if few else pairs), (variable, scores)]
    if dependence.groups is not None:
        tests = [_grouped(*pair, dependence.groups[rows], dependence.given) for pair in pairs]
        # Clusters that were detected may be the variable's own levels, and then are no repeats.
        if dependence.given or not np.isnan(tests).any():
            return np.max(tests, axis=0)
    tests = [f_p_values(*pair, dependence.lag > 0) for pair in pairs]
    return np.max([*tests, _permuted(*pairs[0])], axis=0)


def f_p_values(variable: Variable, scores: Array, serial: bool = False) -> Array:
    """The F test of a complete variable. A time series counts the rows that it is worth."""
    values, unordered = variable.values, variable.kind == "unordered"
    terms = len(np.unique(values)) - 1 if unordered else 1
    rows: Any = len(values)
    if serial:
        design = membership(values).T[:_POOLED_LEVELS].toarray() if unordered else values[None]
        rows = effective_rows(scores, design)
    explained = effects(variable, scores) ** (1 if unordered else 2)
    # Each level costs a degree of freedom, but a short series still has one left.
    return f_test(explained, terms, np.maximum(rows - terms - 1, 1))


def _permuted(variable: Variable, scores: Array) -> Array:
    """The share of permutations that reach each effect where the F test cannot be trusted, else 0.

    That is where both sides have a few extreme values, as a rare flag and mostly-zero scores have:
    the null distribution then has an excess kurtosis of about the product of theirs over n.
    """
    rows, shares, random = len(variable.values), np.zeros(len(scores)), np.random.default_rng(0)
    if variable.kind == "unordered":
        excess = rows / np.unique(variable.values, return_counts=True)[1].min() - 3
    else:
        excess = kurtosis(variable.values[None])[0] - 3
    for place in np.flatnonzero(max(excess, 0) * (kurtosis(scores) - 3) > _HEAVY * rows):
        copies = np.tile(scores[place], (min(_PERMUTATIONS, _PERMUTED_CELLS // rows), 1))
        sizes = np.abs(effects(variable, np.vstack([copies[0], random.permuted(copies, axis=1)])))
        shares[place] = np.mean(sizes[1:] >= sizes[0] * (1 - 1e-9))
    return shares


def _grouped(variable: Variable, scores: Array, groups: Array, paired: bool) -> Array:
    """F tests of the groups' means and, if ``paired``, within them; the smaller p is doubled.

    A detected group may join two samples by mistake, so it is not tested within.
    """
    design, members = _design(variable), membership(groups)
    if design.shape[1] > _MOST_LEVELS:
        return np.full(len(scores), np.nan)
    (rows, count), averaging = members.shape, _averaging(members)
    outcomes = unit_length(scores).T * np.sqrt(rows)
    means, levels = averaging @ outcomes, averaging @ design
    middle = levels.mean(axis=0)
    between = (levels.T @ levels).toarray() - count * np.outer(middle, middle)
    within = (design.T @ design - (members.T @ design).T @ levels).toarray()
    strata = [
        (between, levels, means - means.mean(axis=0), count - 1),
        (within, design, outcomes - members @ means, rows - count),
    ]
    tests = []
    for scatter, regressors, centred, dof in strata[: 1 + paired]:
        sizes, axes = np.linalg.eigh(scatter)
        real = sizes > _ROUNDING * rows
        if 0 < (terms := int(real.sum())) < dof:
            explained = (1 / sizes[real]) @ np.square(axes[:, real].T @ (regressors.T @ centred))
            total = np.square(centred).sum(axis=0)
            shares = explained / np.where(total > _ROUNDING * rows, total, np.inf)
            tests.append(f_test(np.minimum(shares, 1), terms, dof - terms))
    if not tests:
        return np.full(len(scores), np.nan)
    return np.minimum(len(tests) * np.min(tests, axis=0), 1)


def permanova(variable: Variable, scores: Array, dependence: Dependence) -> Permanova | None:
    """One test against all the scores, on Euclidean distances (Anderson, 2001).

    It permutes rows, whole groups, or rows within their groups; a series is shifted circularly.
    """
    rows = random_positions(scores.shape[1], _PERMANOVA_ROWS)
    rows = rows[~np.isnan(variable.values[rows])]
    variable, outcomes = variable.take(rows), scores[:, rows].T / (np.abs(scores).max() or 1)
    levels = len(np.unique(variable.values))
    if levels < 2 or (variable.kind == "unordered" and levels > _PERMANOVA_LEVELS):
        return None
    design, outcomes = _design(variable).toarray(), outcomes - outcomes.mean(axis=0)
    if not (total := np.vdot(outcomes, outcomes)):
        return None
    r_squared = np.square(orthonormal_rows((design - design.mean(0)).T) @ outcomes).sum() / total
    groups = None if dependence.groups is None else dependence.groups[rows]
    if groups is not None:
        averaging = _averaging(members := membership(groups))
        if np.allclose(members @ (means := averaging @ design), design) or not dependence.given:
            design, outcomes, groups = means, averaging @ outcomes, None
    count = _MORE_ORDERS if outcomes.size <= _SMALL_CELLS else _FEWER_ORDERS
    random, places = np.random.default_rng(0), np.arange(len(outcomes))
    if dependence.lag:
        orders = (places + 1 + random.permutation(len(places) - 1)[:count, None]) % len(places)
    elif groups is None:
        orders = _permutations(len(places), count)
    else:
        orders = np.argsort(groups + random.random((count, len(places))), axis=1)
        orders = orders[:, np.argsort(np.argsort(groups))]
    basis = orthonormal_rows((design - design.mean(axis=0)).T)
    fewer, more = sorted((basis, outcomes.T), key=len)  # Either side may be permuted.
    products = fewer.take(np.vstack([places, orders]), axis=1) @ more.T
    p_value = permutation_p_value(np.square(products).sum(axis=(0, 2)))
    if dependence.lag and p_value == 1:  # A label with a period, such as the month, survives all.
        return None
    return Permanova(variable.name, float(r_squared), p_value)


@lru_cache(1)  # The variables of one sheet share them.
def _permutations(rows: int, count: int) -> Array:
    return np.random.default_rng(0).permuted(np.tile(np.arange(rows), (count, 1)), axis=1)


def _design(variable: Variable) -> sparse.csr_array:
    """An indicator of each level, or the standardised values."""
    if variable.kind == "unordered":
        return membership(variable.values)
    return sparse.csr_array(unit_length(variable.values[None]).T * np.sqrt(len(variable.values)))


def _averaging(members: sparse.csr_array) -> sparse.csc_array:
    groups = members.indices
    weights = 1 / np.bincount(groups)[groups]
    return sparse.csc_array((weights, groups, members.indptr), members.shape[::-1])
