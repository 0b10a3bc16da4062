"""A few rows that have the same scatter as many. Nothing is squared, so small variances survive."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from eigenlens.core.spectrum import EPS
from eigenlens.core.typing import Array

# Rows pile up to this many times the width before a QR folds them, memory allowing.
_LEAST_PILE, _MOST_PILE, _PILE_CELLS = 2, 16, 2**21
# Columns per block of LAPACK's recursive QR.
_QR_BLOCK = 32


@dataclass(frozen=True, eq=False)
class Factor:
    """Blocks of rows whose stack ``F`` has ``FᵀF`` equal to a scatter matrix, or just below it.

    Attributes
    ----------
    lost : (columns,) array
        What a sketch dropped: the scatter minus ``FᵀF`` lies between 0 and ``diag(lost²)``.
    error : float
        The relative error that rounding may have left in any variance.
    """

    blocks: tuple[Array, ...]
    lost: Array
    error: float = 0.0

    @classmethod
    def of(cls, rows: Array, error: float = 0.0) -> "Factor":
        """The factor that is these rows."""
        return cls((rows,), np.zeros(rows.shape[1]), error)

    def join(self, other: "Factor") -> "Factor":
        """The factor of the sum of both scatters."""
        lost = np.hypot(self.lost, other.lost)
        return Factor(self.blocks + other.blocks, lost, max(self.error, other.error))

    def times(self, root: float) -> "Factor":
        """The factor of the scatter times ``root²``."""
        if root == 1:
            return self
        return Factor(tuple(block * root for block in self.blocks), self.lost * root, self.error)

    def condensed(self, size: int, units: Array) -> "Factor":
        """Fewer rows, if they have piled up.

        That is exact if ``size`` is at least the width. If not, the ``size`` leading directions
        are kept, judged with each column divided by its unit.
        """
        rows, width = sum(map(len, self.blocks)), len(self.lost)
        if size < width:
            return self._truncated(size, units) if rows > _LEAST_PILE * size else self
        if rows <= np.clip(_PILE_CELLS // width, _LEAST_PILE * width, _MOST_PILE * width):
            return self
        stack = np.concatenate(self.blocks, out=np.empty((rows, width), order="F"))
        stack = lapack.dgeqrt(min(_QR_BLOCK, width), stack, overwrite_a=True)[0]
        return replace(self, blocks=(np.triu(stack[:width]),))

    def _truncated(self, size: int, units: Array) -> "Factor":
        rows = np.vstack(self.blocks)
        even = np.divide(rows, units, out=np.zeros_like(rows), where=units > 0)
        values, vectors = np.linalg.eigh(even @ even.T)
        dropped = max(values[-size - 1], 0) + EPS * values[-1]
        lost = np.hypot(self.lost, np.sqrt(dropped) * units)
        return Factor((vectors[:, : -size - 1 : -1].T @ rows,), lost, self.error)
