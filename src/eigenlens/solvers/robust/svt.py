"""Singular value thresholding, for matrices that change little from one call to the next."""

from dataclasses import dataclass

import numpy as np

from eigenlens.core.linalg import completed
from eigenlens.core.typing import Array

# A tracked subspace is this much wider than the rank, so that a rising value is seen in time.
_SPARE = 10
# Tracking beats a full decomposition while the subspace is below this share of the short side.
_TRACKED_SHARE = 0.15
# Squaring keeps singular values right to about 1e-6 down to this share of the largest.
_SQUARING_FLOOR = 1e-5


@dataclass(frozen=True, eq=False)
class Thresholded:
    """The matrix ``scores @ basis[:rank]``, whose singular values are ``values``.

    ``basis`` has spare rows, which start the next call. ``exact`` says that no singular value
    above the threshold can have been missed.
    """

    scores: Array
    values: Array
    basis: Array
    exact: bool

    @property
    def components(self) -> Array:
        """The right singular vectors, as rows."""
        return self.basis[: len(self.values)]


def threshold_singular_values(
    matrix: Array, threshold: float, near: Array | None = None
) -> Thresholded:
    """Lower each singular value of a tall ``matrix`` by ``threshold``, dropping those below it.

    ``near`` holds orthonormal rows close to the leading right singular vectors. One step of
    subspace iteration from them is enough: the caller's own iteration supplies the rest.
    """
    if near is not None and len(near) <= _TRACKED_SHARE * matrix.shape[1]:
        left = np.linalg.qr(matrix @ near.T)[0]
        _, values, basis = np.linalg.svd(left.T @ matrix, full_matrices=False)
        if values[-1] < threshold:
            return _lowered(matrix, values, basis, threshold, exact=False)
    squares, vectors = np.linalg.eigh(matrix.T @ matrix)
    values, basis = np.sqrt(np.maximum(squares[::-1], 0)), vectors.T[::-1]
    if threshold < _SQUARING_FLOOR * values[0]:
        _, values, basis = np.linalg.svd(np.linalg.qr(matrix, mode="r"))
    return _lowered(matrix, values, basis, threshold, exact=True)


def _lowered(
    matrix: Array, values: Array, basis: Array, threshold: float, exact: bool
) -> Thresholded:
    kept = values[values > threshold]
    width = min(len(kept) + _SPARE, matrix.shape[1])
    basis = completed(np.ascontiguousarray(basis[:width]), width)
    scores = matrix @ (basis[: len(kept)].T * (1 - threshold / kept))
    return Thresholded(scores, kept - threshold, basis, exact)
