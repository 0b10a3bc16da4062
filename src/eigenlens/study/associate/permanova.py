"""One test of each variable against all the scores together: PERMANOVA (Anderson, 2001)."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from eigenlens.core.linalg import orthonormal_rows
from eigenlens.core.typing import Array
from eigenlens.frames.variables import Variable
from eigenlens.sources.sampling import random_positions
from eigenlens.stats.dependence import Dependence
from eigenlens.stats.tests import permutation_p_value
from eigenlens.study.groups import membership

# The test uses at most this many rows, and a variable of at most this many levels.
_MOST_ROWS, _MOST_LEVELS = 1000, 60
# A table of up to this many scores gets the larger number of permutations.
_SMALL_CELLS, _PERMUTATIONS, _FEWER_PERMUTATIONS = 2000, 999, 199


class Permanova(NamedTuple):
    """The share of the scores' total variance that a variable explains, and its p-value."""

    variable: Any
    r_squared: float
    p_value: float


def permanova(
    variables: list[Variable], scores: Array, dependence: Dependence
) -> tuple[Permanova, ...]:
    """Euclidean PERMANOVA of ``scores`` (vectors, n), permuting as the rows' dependence allows."""
    rows = random_positions(scores.shape[1], _MOST_ROWS)
    outcomes = scores[:, rows].T / max(np.abs(scores).max(), np.finfo(float).tiny)
    dependence = dependence.take(rows)
    tests = (_test(x.take(rows), outcomes, dependence) for x in variables)
    return tuple(test for test in tests if test)


def _test(variable: Variable, outcomes: Array, dependence: Dependence) -> Permanova | None:
    groups, serial = dependence.groups, dependence.lag > 0
    observed = ~np.isnan(variable.values)
    values, outcomes = variable.values[observed], outcomes[observed]
    levels = len(np.unique(values))
    if levels < 2 or (variable.kind == "unordered" and levels > _MOST_LEVELS):
        return None
    design = membership(values).toarray() if variable.kind == "unordered" else values[:, None]
    outcomes = outcomes - outcomes.mean(axis=0)
    if not (total := np.vdot(outcomes, outcomes)):
        return None
    r_squared = np.square(_basis(design).T @ outcomes).sum() / total
    if groups is not None:
        groups = groups[observed]
        averaging = (members := membership(groups)).T.multiply(1 / members.sum(axis=0)[:, None])
        means = averaging @ design
        if np.allclose(members @ means, design) or not dependence.given:
            design, outcomes, groups = means, averaging @ outcomes, None
    count = _PERMUTATIONS if outcomes.size <= _SMALL_CELLS else _FEWER_PERMUTATIONS
    basis = _basis(design)
    explained = [
        np.square(basis.T @ outcomes[orders]).sum(axis=(1, 2))
        for orders in _orders(len(outcomes), count, groups, serial)
    ]
    p_value = permutation_p_value(np.concatenate(explained))
    if serial and p_value == 1:  # A label with a period, such as the month, survives every shift.
        return None
    return Permanova(variable.name, float(r_squared), float(p_value))


def _basis(design: Array) -> Array:
    """Orthonormal columns that span the centred design."""
    return orthonormal_rows((design - design.mean(axis=0)).T).T


def _orders(rows: int, count: int, groups: Array | None, serial: bool) -> Iterator[Array]:
    """The observed order; then circular shifts of a series, or permutations within any groups."""
    random, places = np.random.default_rng(0), np.arange(rows)
    yield places[None]
    if serial:
        yield (places + 1 + random.permutation(rows - 1)[:count, None]) % rows
    elif groups is None:
        yield random.permuted(np.tile(places, (count, 1)), axis=1)
    else:
        shuffled = np.argsort(groups + random.random((count, rows)), axis=1)
        yield shuffled[:, np.argsort(np.argsort(groups))]
