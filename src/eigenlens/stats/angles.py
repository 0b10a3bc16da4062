"""Principal angles between subspaces."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import svd

from eigenlens.core.devices import to_host
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.stats.spectrum import EPS


def principal_angles(A: ArrayLike, B: ArrayLike) -> Array:
    """The angles between the column spaces of two matrices, in radians, ascending.

    Each angle comes from its sine and its cosine together, so both tiny angles and right
    angles keep their digits.

    Parameters
    ----------
    A : array of shape (p, a)
    B : array of shape (p, b)
        The columns need be neither orthonormal nor independent. To compare two fitted models,
        pass ``model.components_.T``.

    Returns
    -------
    array of shape (the smaller rank,)

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> np.degrees(el.principal_angles([[1], [0]], [[1], [1]]))
    array([45.])
    """
    first, second = _basis(A, "A"), _basis(B, "B")
    if len(first) != len(second):
        raise InputError(
            f"A has {len(first)} rows and B has {len(second)}, so their columns are not in one "
            "space; if the vectors are rows, as in components_, pass the transposes"
        )
    if first.shape[1] < second.shape[1]:
        first, second = second, first
    overlap = first.T @ second
    cosines = np.linalg.svd(overlap, compute_uv=False)
    sines = svd(second - (overlap.T @ first.T).T, compute_uv=False, check_finite=False)
    return np.arctan2(sines[::-1], cosines)


def _basis(vectors: ArrayLike, name: str) -> Array:
    matrix = np.asarray(to_host(vectors), dtype=float, order="F")
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2 or not np.isfinite(matrix).all() or not matrix.any():
        raise InputError(f"{name} must be a matrix of finite numbers with a non-zero column")
    sizes = np.abs(matrix).max(axis=0)
    scaled = matrix / np.where(sizes > 0, sizes, 1)
    left, singular, _ = svd(scaled, full_matrices=False, overwrite_a=True, check_finite=False)
    return left[:, : np.count_nonzero(singular > singular[0] * max(matrix.shape) * EPS)]
