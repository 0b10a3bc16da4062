"""Small operations along the rows of a series."""

import numpy as np

from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array

# A moving average forgets a row once its weight has fallen by this many powers of e.
_FORGOTTEN = 3.0


def ewma_span(weight: float) -> int:
    """How many rows an EWMA with this weight on the newest row spans: a power of two."""
    return 1 if weight >= 1 else 2 ** int(np.ceil(np.log2(max(_FORGOTTEN / weight, 2))))


def ewma(values: Array, weight: float) -> Array:
    """The exponentially weighted moving average over ``ewma_span`` rows, started from zero.

    The span doubles at each step. A recursion would never quite forget a huge value.
    """
    total, reach = values * weight, 1
    while reach < ewma_span(weight):
        total[reach:] += (1 - weight) ** reach * total[:-reach]
        reach *= 2
    return total


def runs(mask: Array) -> tuple[Array, Array]:
    """Where each run of true values starts, and where it has ended."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2]


def cosine_transform(values: Array, count: int) -> Array:
    """Each column's coefficients on the ``count`` slowest cosines, which are orthonormal."""
    times = (np.arange(len(values)) + 0.5) / len(values)
    cosines = np.cos(np.pi * np.outer(np.arange(1, count + 1), times))
    return np.asarray(cosines @ values * np.sqrt(2 / len(values)))


def independent_rows(values: Array) -> Array:
    """How many independent rows each column is worth, if it is an AR(1) series."""
    changes = np.square(np.diff(values, axis=0)).mean(axis=0)
    # The ratio of these is (1 − ρ) / (1 + ρ).
    rest = np.maximum(4 * values.var(axis=0) - changes, changes)
    return np.where(changes > 0, len(values) * safe_divide(changes, rest), len(values))
