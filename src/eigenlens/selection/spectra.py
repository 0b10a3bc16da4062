"""Spectra of small dense tables, and those that pure noise would have."""

import numpy as np

from eigenlens.core.linalg import descending_eigh
from eigenlens.core.typing import Array

#: A squared singular value below this share of the largest is the rounding of a Gram matrix.
NULL_SHARE = 1e-13
# The 99% point of the Tracy-Widom law for real matrices.
_TRACY_WIDOM = 2.02
# Points at which the Marchenko-Pastur density is summed.
_GRID = 2000


def squared_singular_values(table: Array) -> Array:
    """Descending, from the smaller Gram matrix. A missing cell counts as 0."""
    table = np.where(table == table, table, 0) if np.isnan(table.sum()) else table
    gram = table.T @ table if table.shape[0] >= table.shape[1] else table @ table.T
    return np.linalg.eigvalsh(gram)[::-1]


def compact(table: Array) -> Array:
    """At most p rows with the same scatter matrix as the table."""
    if table.shape[0] <= table.shape[1]:
        return table
    scatter = table.T @ table
    sizes = np.sqrt(scatter.diagonal())
    sizes = np.where(sizes > 0, sizes, 1.0)  # Unit columns keep the digits of the small ones.
    squares, vectors = np.linalg.eigh(scatter / np.outer(sizes, sizes))
    return (vectors * np.sqrt(np.maximum(squares, 0))).T * sizes


def left_pairs(rows: Array) -> tuple[Array, Array]:
    """The squared singular values above rounding, descending, and their left vectors as columns."""
    squares, vectors = descending_eigh(rows @ rows.T)
    rank = np.count_nonzero(squares > NULL_SHARE * squares[0])
    return squares[:rank], vectors[:rank].T


def noise_quantiles(levels: Array, ratio: float) -> Array:
    """Quantiles of the Marchenko-Pastur law with mean 1, for a side ratio of at most 1."""
    angles = np.linspace(0, np.pi, _GRID + 1)
    points = 1 + ratio - 2 * np.sqrt(ratio) * np.cos(angles)
    middle = (angles[1:] + angles[:-1]) / 2
    mass = np.cumsum(np.sin(middle) ** 2 / (1 + ratio - 2 * np.sqrt(ratio) * np.cos(middle)))
    return np.interp(levels, np.append(0, mass / mass[-1]), points)


def noise_edge(rows: float, columns: int) -> float:
    """The largest eigenvalue that unit noise gives once in a hundred tables (Johnstone, 2001)."""
    roots = np.sqrt([rows, columns])
    margin = 1 + _TRACY_WIDOM * (1 / roots).sum() ** (1 / 3) / roots.sum()
    return float(margin * roots.sum() ** 2 / rows)
