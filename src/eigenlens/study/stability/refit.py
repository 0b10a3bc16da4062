"""Fitting the recipe and the components again on many resamples, by stacked linear algebra.

A resample is a set of row weights, so no row is copied. Its covariance ``C*`` is applied to the
table's own leading axes. When only a share of the rows takes part, the table's covariance is
moved by ``sqrt(share) (C* − C_sample)``, which is the error of the whole table's size.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from eigenlens.core.linalg import descending_eigh
from eigenlens.core.threads import parallel
from eigenlens.core.typing import Array
from eigenlens.stats.recipe import Recipe
from eigenlens.study.stability.resamples import Resamples
from eigenlens.study.stability.scales import Scales

Result = TypeVar("Result")

#: Up to this many columns, every resample's covariance is formed and decomposed in full.
NARROW = 64
# A batch's stacked arrays hold about this many numbers each, to stay in cache; but enough vectors
# for a product with the rows to near its peak.
_BATCH_CELLS, _BATCH_VECTORS = 2**17, 64
# Directions below this share of the largest variance are rounding.
_NULL = 1e-14


@dataclass(frozen=True, eq=False)
class Refits:
    """A batch of b resamples, each with its leading m axes.

    Attributes
    ----------
    variances : (b, m) array, descending
    axes : (b, m, p) array of unit rows, with arbitrary signs
    along : (b, m, m) array
        The resample's covariance along the table's own axes.
    gains : (b, p) array
        What the resample's recipe multiplies the table's preprocessed columns by.
    counts : (b, units) array
    """

    variances: Array
    axes: Array
    along: Array
    gains: Array
    counts: Array


class Refitter:
    """Refits resamples of ``values``, the sampled rows of a table with these leading axes."""

    def __init__(
        self, values: Array, drawn: Resamples, recipe: Recipe, variances: Array, axes: Array
    ) -> None:
        self.values, self.drawn, self.centers = values, drawn, recipe.centers
        self.variances, self.axes = variances, axes.astype(values.dtype)
        self.scales = Scales(values, drawn, recipe)
        self.narrow = len(axes) == values.shape[1] <= NARROW
        if self.narrow:
            self.unit_sums = _unit_sums(values, drawn.units)
        else:
            self.squares = values * values if recipe.scales else None
        with np.errstate(all="ignore"):
            self.unmoved = self._apply(np.ones_like(drawn.counts[:1]))[0]

    def each(
        self, digest: Callable[[Refits], Result], description: str
    ) -> AbstractContextManager[Iterable[Result]]:
        """``digest`` of each batch of resamples, in order."""
        counts = self.drawn.counts
        longest = self.values.shape[1] if self.narrow else max(self.values.shape)
        size = max(max(_BATCH_CELLS // longest, _BATCH_VECTORS) // len(self.axes), 1)
        batches = [counts[start : start + size] for start in range(0, len(counts), size)]
        return parallel(lambda batch: digest(self._refit(batch)), batches, description)

    def _refit(self, counts: Array) -> Refits:
        images, gains = self._apply(counts)
        images -= self.unmoved
        images *= np.sqrt(self.drawn.share)
        images += self.axes * self.variances[:, None]
        along = _times(images, self.axes.T).astype(float, copy=False)
        variances, rotations = descending_eigh(along)
        if len(self.axes) == self.axes.shape[1]:
            return Refits(variances, _times(rotations, self.axes), along, gains, counts)
        # One step of subspace iteration: C V (Vᵀ C V)^(-1/2) holds the loadings, up to a rotation.
        rotations *= _inverse_roots(variances)[..., None]
        variances, second = descending_eigh(rotations @ (images @ images.mT) @ rotations.mT)
        second *= _inverse_roots(variances)[..., None]
        return Refits(
            variances, (second @ rotations).astype(images.dtype) @ images, along, gains, counts
        )

    def _apply(self, counts: Array) -> tuple[Array, Array]:
        """Each resample's covariance times the axes, and its gains."""
        return self._by_moments(counts) if self.narrow else self._by_rows(counts)

    def _by_moments(self, counts: Array) -> tuple[Array, Array]:
        """From the units' sums of products."""
        side = self.values.shape[1] + 1
        sums = (counts @ self.unit_sums).reshape(-1, side, side)
        weight, first, scatter = sums[:, :1, :1], sums[:, :1, 1:], sums[:, 1:, 1:]
        if self.centers:
            scatter = scatter - first.mT * first / weight
        covariance = scatter / np.maximum(weight - 1, 1)
        gains = self.scales.gains(counts, np.diagonal(covariance, axis1=1, axis2=2))
        return (self.axes * gains[:, None]) @ covariance * gains[:, None], gains

    def _by_rows(self, counts: Array) -> tuple[Array, Array]:
        """From two products with the rows, shared by the whole batch."""
        values = self.values
        weights = counts.astype(values.dtype)[:, self.drawn.units]
        total = weights.sum(axis=1, keepdims=True)
        divisor = np.maximum(total - 1, 1)
        if self.squares is None:
            gains = np.ones((len(counts), values.shape[1]), values.dtype)
            scores = (self.axes @ values.T)[None]
        else:
            variances = (weights @ self.squares - (weights @ values) ** 2 / total) / divisor
            gains = self.scales.gains(counts, variances).astype(values.dtype, copy=False)
            scores = _times(self.axes * gains[:, None], values.T)
        if self.centers:
            scores = scores - scores @ (weights / total)[..., None]
        images = _times(scores * (weights / divisor)[:, None], values)
        images *= gains[:, None]
        return images, gains


def _unit_sums(values: Array, units: Array) -> Array:
    """Each unit's sum of outer products of ``[1, row]``, flattened."""
    side = values.shape[1] + 1
    if units.max() + 1 == len(units):
        single = np.column_stack([np.ones(len(units)), values[np.argsort(units)]])
        return (single[:, :, None] * single[:, None]).reshape(len(units), -1)
    members = np.split(np.argsort(units, kind="stable"), np.cumsum(np.bincount(units))[:-1])
    sums = np.empty((len(members), side, side))
    for square, rows in zip(sums, members, strict=True):
        block = np.ones((len(rows), side))
        block[:, 1:] = values[rows]
        np.matmul(block.T, block, out=square)
    return sums.reshape(len(members), -1)


def _times(stack: Array, matrix: Array) -> Array:
    """``stack @ matrix`` as one large product."""
    return np.asarray(stack.reshape(-1, stack.shape[-1]) @ matrix).reshape(*stack.shape[:-1], -1)


def _inverse_roots(variances: Array) -> Array:
    return np.asarray(np.where(variances > _NULL * variances[:, :1], variances, np.inf) ** -0.5)
