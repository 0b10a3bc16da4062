"""A mixture of local PCAs: each row is judged by the operating mode that is nearest to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigenlens.core.saving import Saveable
from eigenlens.core.typing import Array
from eigenlens.stats.covariance import SpikedCovariance

# Rows wider than this are first compared with so many leading components of every mode. Only the
# few nearest modes then cost a full product.
_WIDE, _SKETCH_RANK, _SHORTLIST = 96, 16, 2


@dataclass(frozen=True, eq=False)
class Mode(Saveable):
    """A centre, and around it ``variances`` along ``components`` and ``noise`` outside them.

    ``share`` is that of the training rows.
    """

    center: Array
    components: Array
    variances: Array
    noise: float
    share: float = 1.0

    @classmethod
    def of(
        cls, center: Array, covariance: SpikedCovariance, scale: float = 1.0, share: float = 1.0
    ) -> "Mode":
        """A mode with ``scale`` times this covariance."""
        variances, noise = scale * covariance.variances, scale * covariance.noise
        return cls(center, covariance.components, variances, noise, share)

    @cached_property
    def covariance(self) -> SpikedCovariance:
        """The covariance about the centre."""
        return SpikedCovariance(self.components, self.variances, self.noise)

    @cached_property
    def sketch(self) -> SpikedCovariance:
        """The same with only the leading components, and the mean variance of the others."""
        rank = min(_SKETCH_RANK, len(self.variances))
        rest = self.covariance.diagonal.sum() - self.variances[:rank].sum()
        noise = max(rest / (len(self.center) - rank), self.noise)
        return SpikedCovariance(self.components[:rank], self.variances[:rank], noise)

    def residuals(self, block: Array, sides: Array | None = None) -> tuple[Array, Array]:
        """The rows less the centre, and which of their cells take no part in the distance.

        Those are the missing cells, and those on a harmless side: above the centre, or above what
        the other cells predict, where ``sides`` is −1, and below where it is +1. They are given
        their conditional means, which leaves the distance of the other cells.
        """
        residuals = block - self.center if self.center.any() else block
        free = np.isnan(residuals)
        if sides is not None:
            free |= residuals * sides < 0
        filled = self._filled(residuals, free)
        if sides is not None:
            free |= self.covariance.precision.times(filled) * sides < 0
            filled = self._filled(residuals, free)
        return filled, free

    def _filled(self, residuals: Array, free: Array) -> Array:
        if not free.any():
            return residuals
        return self.covariance.conditional_mean(np.where(free, np.nan, residuals))


@dataclass(frozen=True, eq=False)
class Nearest:
    """Each row's mode, its squared Mahalanobis distance there, and its ``Mode.residuals``."""

    labels: Array
    distances: Array
    residuals: Array
    free: Array


def is_shortlisted(width: int, modes: int) -> bool:
    """Whether a row is compared in full with only a few of the modes."""
    return width > _WIDE and modes > _SHORTLIST


def nearest_mode(modes: Sequence[Mode], block: Array, sides: Array | None = None) -> Nearest:
    """The mode in which each row has the least distance."""
    count, width = block.shape
    if len(modes) == 1:
        residuals, free = modes[0].residuals(block, sides)
        distances = modes[0].covariance.mahalanobis(residuals)
        return Nearest(np.zeros(count, int), distances, residuals, free)
    near = np.ones((len(modes), count), bool)
    if is_shortlisted(width, len(modes)) and sides is None:
        rough = _rough_distances(modes, block)
        # A row with a missing cell has no rough distance, and is compared with every mode.
        near = ~(rough > np.partition(rough, _SHORTLIST - 1, axis=0)[_SHORTLIST - 1])
    best = Nearest(
        np.zeros(count, int), np.full(count, np.inf), np.zeros_like(block), np.isnan(block)
    )
    for label, mode in enumerate(modes):
        rows = np.flatnonzero(near[label])
        residuals, free = mode.residuals(block if len(rows) == count else block[rows], sides)
        distances = mode.covariance.mahalanobis(residuals)
        nearer = distances < best.distances[rows]
        rows = rows[nearer]
        best.labels[rows], best.distances[rows] = label, distances[nearer]
        best.residuals[rows], best.free[rows] = residuals[nearer], free[nearer]
    return best


def _rough_distances(modes: Sequence[Mode], block: Array) -> Array:
    """The distances under the sketches, shape (modes, rows), from one product."""
    axes = np.vstack([x for mode in modes for x in (mode.center, mode.sketch.components)])
    products, lengths = axes @ block.T, np.vecdot(block, block)
    rough, start = np.empty((len(modes), len(block))), 0
    for own, mode in zip(rough, modes, strict=True):
        sketch, center = mode.sketch, mode.center
        along, start = products[start], start + 1
        scores = products[start : (start := start + len(sketch.variances))]
        scores -= (sketch.components @ center)[:, None]
        own[:] = (lengths - 2 * along + center @ center) / sketch.noise
        own += (1 / sketch.variances - 1 / sketch.noise) @ np.square(scores)
    return rough
