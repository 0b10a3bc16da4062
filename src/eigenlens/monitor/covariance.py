"""The covariance of the good rows, shrunk towards a multiple of the identity.

It is ``(1 − a) S + a μ I``, with ``S`` the sample covariance and ``μ`` its mean variance.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from eigenlens.core.saving import Saveable
from eigenlens.core.typing import Array
from eigenlens.stats.covariance import SpikedCovariance
from eigenlens.stats.distances import DISTANCE, SPE, T2, squared_residuals, statistic_weights

#: The least shrinkage. An exact relation between columns then tolerates errors of 1e-5 standard
#: deviations, which is far above the eigensolver's rounding.
LEAST_SHRINKAGE = 1e-10

# From this many rows and columns, a triangular product saves more than its extra calls cost. It is
# made in bands of at least so many rows, below which BLAS slows down.
_TRIANGLE_SIDE, _BAND_ROWS = 128, 48


@dataclass(frozen=True, eq=False)
class ShrunkCovariance(Saveable):
    """The spectrum of the good rows, not yet shrunk. T² covers its first ``k`` components."""

    components: Array
    variances: Array
    shrinkage: float
    k: int

    @cached_property
    def shrunk(self) -> SpikedCovariance:
        """The covariance after shrinkage."""
        variances = shrunk_variances(self.variances, self.width, self.shrinkage)
        return SpikedCovariance(self.components, variances[:-1], float(variances[-1]))

    @property
    def width(self) -> int:
        """The number of columns."""
        return int(self.components.shape[1])

    @cached_property
    def weights(self) -> Array:
        """What takes the squared scores, and last the squared residual, to the three statistics."""
        return shrunk_weights(self.variances, self.width, self.shrinkage, self.k)

    def distances(self, block: Array, gain: Array | None = None) -> Array:
        """T², SPE and the squared Mahalanobis distance of complete rows, shape (3, rows).

        The columns are first multiplied by ``gain``, which may overwrite the block.
        """
        components, (rows, width) = self.components, block.shape
        full = len(components) == width
        triangle = full and min(rows, width) >= _TRIANGLE_SIDE and 4 * self.k < width
        if gain is not None and full and rows > width and not triangle:
            components = components * gain
        elif gain is not None:
            block *= gain
        if triangle:
            return self._by_triangle(block)
        scores = block @ components.T
        outside = None if full else squared_residuals(block, components, scores)
        scores *= scores
        statistics = scores @ self.weights.T[:-1]
        if outside is not None:
            statistics += outside[:, None] * self.weights[:, -1]
        return statistics.T

    def t2_and_spe(self, block: Array) -> Array:
        """The same with a distance of zero, which takes only the kept components."""
        statistics = np.zeros((3, len(block)))
        kept = self.components[: self.k]
        scores = block @ kept.T
        statistics[T2] = np.square(scores) @ self.weights[T2, : self.k]
        statistics[SPE] = squared_residuals(block, kept, scores)
        return statistics

    def _by_triangle(self, block: Array) -> Array:
        """The distance by a triangular root of the inverse covariance, skipping its zeros."""
        statistics = self.t2_and_spe(block)
        for band in self._bands:
            whitened = block[:, -band.shape[1] :] @ band.T
            statistics[DISTANCE] += np.vecdot(whitened, whitened)
        return statistics

    @cached_property
    def _bands(self) -> list[Array]:
        root: Any = np.linalg.qr(self.components / np.sqrt(self.shrunk.variances[:, None]), "r")
        step = max(_BAND_ROWS, self.width // 64 * 8)
        return [root[row : row + step, row:].copy() for row in range(0, self.width, step)]


def shrunk_variances(variances: Array, width: int, shrinkage: Array | float) -> Array:
    """The shrunk variances, then that outside the components. A column of shrinkages gives rows."""
    return (1 - shrinkage) * np.append(variances, 0) + shrinkage * variances.sum() / width


def shrunk_weights(variances: Array, width: int, shrinkage: float, k: int) -> Array:
    """The ``statistic_weights`` of a spectrum, with T² on its first ``k`` components."""
    kept = np.maximum(variances[:k], LEAST_SHRINKAGE * variances.sum() / width)
    return statistic_weights(kept, shrunk_variances(variances, width, shrinkage))
