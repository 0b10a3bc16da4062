"""Testing an association when rows come in groups, such as the repeats of one subject.

What a variable explains of the groups' means is tested with one observation per group, and what it
explains within the groups is tested apart. The smaller p-value is doubled if both can be found.
"""

import numpy as np
from scipy import sparse

from eigenlens.core.typing import Array
from eigenlens.frames.variables import Variable
from eigenlens.stats.tests import f_test
from eigenlens.study.associate.effects import unit_length
from eigenlens.study.groups import membership

# The tests solve a system with an equation for each level.
_MOST_LEVELS = 500
# A sum of squares below this share of the whole is rounding.
_ROUNDING = 1e-10


def grouped_p_values(variable: Variable, scores: Array, groups: Array, paired: bool) -> Array:
    """A p-value for each row of ``scores`` (vectors, n); NaN if the groups leave no test.

    Only ``paired`` groups are tested within. A detected one may join two samples by mistake.
    """
    observed = ~np.isnan(variable.values)
    values, members = variable.values[observed], membership(groups[observed])
    if variable.kind == "unordered":
        design = membership(values)
    else:
        design = sparse.csr_array(_standard(values[None]).T)
    if design.shape[1] > _MOST_LEVELS:
        return np.full(len(scores), np.nan)
    outcomes, (rows, count) = _standard(scores[:, observed]).T, members.shape
    averaging = members.T.multiply(1 / members.sum(axis=0)[:, None]).tocsr()
    means, levels = averaging @ outcomes, averaging @ design
    middle = levels.mean(axis=0)
    between = (levels.T @ levels).toarray() - count * np.outer(middle, middle)
    within = (design.T @ design - (members.T @ design).T @ levels).toarray()
    tests = [
        _test(between, levels, means - means.mean(axis=0), count - 1, rows),
        _test(within, design, outcomes - members @ means, rows - count, rows) if paired else None,
    ]
    p_values = [test for test in tests if test is not None]
    if not p_values:
        return np.full(len(scores), np.nan)
    return np.minimum(len(p_values) * np.min(p_values, axis=0), 1)


def _test(
    scatter: Array, design: sparse.csr_array, outcomes: Array, dof: int, rows: int
) -> Array | None:
    """The F test of centred ``outcomes`` on a design whose centred columns have this scatter."""
    sizes, axes = np.linalg.eigh(scatter)
    real = sizes > _ROUNDING * rows
    terms = int(np.count_nonzero(real))
    if not 0 < terms < dof:
        return None
    explained = (1 / sizes[real]) @ np.square(axes[:, real].T @ (design.T @ outcomes))
    total = np.square(outcomes).sum(axis=0)
    shares = explained / np.where(total > _ROUNDING * rows, total, np.inf)
    return f_test(np.minimum(shares, 1), terms, dof - terms)


def _standard(vectors: Array) -> Array:
    return unit_length(vectors, np.ones(vectors.shape)) * np.sqrt(vectors.shape[1])
