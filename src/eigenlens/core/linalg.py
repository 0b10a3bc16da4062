"""Small pieces of dense linear algebra that several packages need."""

import numpy as np

from eigenlens.core.typing import Array

# By the size of the floats: unit rows whose Gram matrix has an eigenvalue below this are dependent.
_DEPENDENT = {4: 1e-5, 8: 1e-13}
# One round leaves an error of eps over the smallest eigenvalue; below this, a second is needed.
_CLEAN = {4: 0.1, 8: 1e-3}


def orthonormal_rows(rows: Array, *against: Array) -> Array:
    """An orthonormal basis for what ``rows`` add to the orthonormal rows of ``against``.

    It uses matrix products alone (SVQB), which run far faster than a QR factorisation.
    """
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    rows = rows[lengths > 0] / lengths[lengths > 0, None]
    while len(rows):
        for basis in against:
            rows -= (rows @ basis.T) @ basis
        values, vectors = np.linalg.eigh(rows @ rows.T)
        kept = values > _DEPENDENT[rows.itemsize]
        rows = (vectors[:, kept] / np.sqrt(values[kept])).T @ rows
        if values[0] > _CLEAN[rows.itemsize]:
            break
    return rows


def random_rows(count: int, size: int, *against: Array) -> Array:
    """``count`` orthonormal rows outside ``against``: arbitrary, but the same every time."""
    rows = np.empty((0, size))
    # Seeding by what is taken keeps a later call from drawing rows already in the basis.
    random = np.random.default_rng(sum(len(basis) for basis in against))
    while len(rows) < count:
        drawn = random.standard_normal((count - len(rows), size))
        rows = np.vstack([rows, orthonormal_rows(drawn, *against, rows)])
    return rows


def completed(rows: Array, count: int) -> Array:
    """Extend orthonormal ``rows`` to ``count`` of them."""
    if len(rows) >= count:
        return rows
    extra = random_rows(count - len(rows), rows.shape[1], rows)
    return np.vstack([rows, extra.astype(rows.dtype)])


def descending_eigh(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues of a positive semi-definite matrix, descending, and its eigenvectors as rows.

    A stack of matrices gives stacks. Values that rounding made negative are set to zero.
    """
    values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values[..., ::-1], 0), np.ascontiguousarray(vectors.mT[..., ::-1, :])


def gram_root(matrix: Array) -> Array:
    """Rows ``R`` with ``RᵀR`` equal to a positive semi-definite matrix."""
    values, vectors = descending_eigh(matrix)
    return vectors * np.sqrt(values)[:, None]


def safe_divide(top: Array | float, bottom: Array | float) -> Array:
    """``top / bottom``, and 0 where ``bottom`` is not positive."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf))
