"""A few rows that have the same scatter as many. Nothing is squared, so small variances survive."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from eigenlens.core.saving import Saveable, saves
from eigenlens.core.typing import Array
from eigenlens.stats.spectrum import EPS

# Rows are stacked up to this many times the width, memory allowing, before a QR reduces them.
_LEAST_PILE, _MOST_PILE, _PILE_CELLS = 2, 16, 2**21
# Columns per block of LAPACK's recursive QR.
_QR_BLOCK = 32


@dataclass(frozen=True, eq=False)
class ScatterFactor(Saveable):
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

    saved = saves("blocks", "lost", "error")

    @classmethod
    def of(cls, rows: Array, error: float = 0.0) -> "ScatterFactor":
        """The factor that is these rows."""
        return cls((rows,), np.zeros(rows.shape[1]), error)

    def join(self, other: "ScatterFactor") -> "ScatterFactor":
        """The factor of the sum of both scatters."""
        lost = np.hypot(self.lost, other.lost)
        return ScatterFactor(self.blocks + other.blocks, lost, max(self.error, other.error))

    def scaled(self, root: float) -> "ScatterFactor":
        """The factor of the scatter times ``root²``."""
        if root == 1:
            return self
        return ScatterFactor(
            tuple(block * root for block in self.blocks), self.lost * root, self.error
        )

    def condensed(self, size: int, units: Array) -> "ScatterFactor":
        """Fewer rows, if many have been stacked.

        That is exact if ``size`` is at least the width. If not, the ``size`` leading directions are
        kept, with each column divided by its unit.
        """
        rows, width = sum(map(len, self.blocks)), len(self.lost)
        if size < width:
            return self._truncated(size, units) if rows > _LEAST_PILE * size else self
        if rows <= np.clip(_PILE_CELLS // width, _LEAST_PILE * width, _MOST_PILE * width):
            return self
        return self.triangular()

    def triangular(self) -> "ScatterFactor":
        """The R of a QR factorisation, which depends on the rows only through their scatter."""
        rows, width = sum(map(len, self.blocks)), len(self.lost)
        stack = np.concatenate(self.blocks, out=np.empty((rows, width), order="F"))
        stack = lapack.dgeqrt(min(_QR_BLOCK, rows, width), stack, overwrite_a=True)[0]
        return replace(self, blocks=(np.triu(stack[:width]),))

    def _truncated(self, size: int, units: Array) -> "ScatterFactor":
        rows = np.vstack(self.blocks)
        even = np.divide(rows, units, out=np.zeros_like(rows), where=units > 0)
        values, vectors = np.linalg.eigh(even @ even.T)
        dropped = max(values[-size - 1], 0) + EPS * values[-1]
        lost = np.hypot(self.lost, np.sqrt(dropped) * units)
        return ScatterFactor((vectors[:, : -size - 1 : -1].T @ rows,), lost, self.error)
