"""All that is kept of rows that cannot be read again. Summaries merge in any grouping.

A few rows stand for many, having the same scatter. Nothing is squared, so small variances survive.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import lapack

from eigenlens.core.linalg import safe_divide
from eigenlens.core.saving import Saveable
from eigenlens.core.typing import Array
from eigenlens.stats.moments import widest
from eigenlens.stats.quantiles import QuantileSketch
from eigenlens.stats.recipe import SCALE_POWERS
from eigenlens.stats.spectrum import EPS

# Rows are stacked up to this many times the width, memory allowing, before a QR reduces them.
_LEAST_PILE, _MOST_PILE, _PILE_CELLS = 2, 16, 2**21
# Columns per block of LAPACK's recursive QR.
_QR_BLOCK = 32


@dataclass(frozen=True, eq=False)
class ScatterFactor(Saveable):
    """Blocks of rows whose stack ``F`` has ``FᵀF`` equal to a scatter matrix, or just below it.

    In a sketch, the scatter minus ``FᵀF`` lies between 0 and ``diag(lost²)``. ``error`` is the
    relative error that rounding may have left in any variance.
    """

    blocks: tuple[Array, ...]
    lost: Array
    error: float = 0.0

    @classmethod
    def of(cls, rows: Array, error: float = 0.0) -> "ScatterFactor":
        return cls((rows,), np.zeros(rows.shape[1]), error)

    def join(self, other: "ScatterFactor") -> "ScatterFactor":
        """The factor of the sum of both scatters."""
        lost = np.hypot(self.lost, other.lost)
        return ScatterFactor(self.blocks + other.blocks, lost, max(self.error, other.error))

    def condensed(self, size: int, units: Array) -> "ScatterFactor":
        """Fewer rows, if many have been stacked.

        That is exact if ``size`` is at least the width. If not, the ``size`` leading directions are
        kept, with each column divided by its unit.
        """
        rows, width = sum(map(len, self.blocks)), len(self.lost)
        if size >= width:
            pile = np.clip(_PILE_CELLS // width, _LEAST_PILE * width, _MOST_PILE * width)
            return self.triangular() if rows > pile else self
        if rows <= _LEAST_PILE * size:
            return self
        stack = np.vstack(self.blocks)
        even = safe_divide(stack, units)
        values, vectors = np.linalg.eigh(even @ even.T)
        dropped = max(values[-size - 1], 0) + EPS * values[-1]
        lost = np.hypot(self.lost, np.sqrt(dropped) * units)
        return ScatterFactor((vectors[:, : -size - 1 : -1].T @ stack,), lost, self.error)

    def triangular(self) -> "ScatterFactor":
        """The R of a QR factorisation, which depends on the rows only through their scatter."""
        rows, width = sum(map(len, self.blocks)), len(self.lost)
        stack = np.concatenate(self.blocks, out=np.empty((rows, width), order="F"))
        stack = lapack.dgeqrt(min(_QR_BLOCK, rows, width), stack, overwrite_a=True)[0]
        return replace(self, blocks=(np.triu(stack[:width]),))


@dataclass(frozen=True)
class SketchConfig:
    """How a stream is summarised: its scaling, the rows of a sketch, and the forgetting factor."""

    scaling: str
    size: int
    forgetting: float

    def units(self, lengths: Array) -> Array:
        """Divisors that weigh the columns as the scaling will, and bring the largest near 1."""
        power = SCALE_POWERS[self.scaling]
        return lengths**power * lengths.max() ** (1 - power)


@dataclass(frozen=True, eq=False)
class StreamState(Saveable):
    """Rows that have had a recipe's steps: their ``Moments``, with the scatter as a factor.

    ``lengths`` are the roots of the scatter's diagonal, which are exact also in a sketch.
    ``extremes`` and ``quantiles`` serve the scalings ``range`` and ``iqr``. For ``row-sum``,
    ``sides`` holds the weight of the rows whose total is below, and above, the one in use.
    """

    count: int
    weight: float
    origin: Array
    offset: Array
    lengths: Array
    factor: ScatterFactor
    extremes: Array | None
    quantiles: QuantileSketch | None
    sides: Array

    def merge(self, later: "StreamState", config: SketchConfig) -> "StreamState":
        count, discount = self.count + later.count, config.forgetting**later.count
        first = self.scaled(discount)
        if not (first.weight and later.weight):
            return replace(first if first.weight else later, count=count)
        weight = first.weight + later.weight
        step = (later.origin - first.origin) + (later.offset - first.offset)
        between = step * np.sqrt(first.weight / weight * later.weight)
        # Updating from the side with more weight, and renewing the origin, keeps the offset small.
        heavy = first if first.weight > later.weight else later
        offset = heavy.offset + step * (
            (later.weight if heavy is first else -first.weight) / weight
        )
        origin = heavy.origin + offset
        lengths = np.hypot(np.hypot(first.lengths, later.lengths), between)
        factor = first.factor.join(later.factor).join(ScatterFactor.of(between[None]))
        return StreamState(
            count,
            weight,
            origin,
            (heavy.origin - origin) + offset,
            lengths,
            factor.condensed(config.size, config.units(lengths)),
            widest(first.extremes, later.extremes),
            first.quantiles and later.quantiles and first.quantiles.merge(later.quantiles),
            first.sides + later.sides,
        )

    def scaled(self, factor: float) -> "StreamState":
        """The same with every weight times ``factor``."""
        if factor == 1:
            return self
        root, quantiles = float(np.sqrt(factor)), self.quantiles and self.quantiles.scaled(factor)
        state = self._with_scatter(lambda rows: rows * root, quantiles=quantiles)
        return replace(state, weight=self.weight * factor, sides=self.sides * factor)

    def take(self, order: Array) -> "StreamState":
        """The same with the columns in this order."""
        return self._with_scatter(
            lambda rows: rows[..., order],
            origin=self.origin[order],
            offset=self.offset[order],
            extremes=None if self.extremes is None else self.extremes[:, order],
            quantiles=self.quantiles and self.quantiles.take(order),
        )

    def _with_scatter(self, change: Callable[[Array], Array], **others: Any) -> "StreamState":
        blocks, lost = tuple(map(change, self.factor.blocks)), change(self.factor.lost)
        factor = ScatterFactor(blocks, lost, self.factor.error)
        return replace(self, lengths=change(self.lengths), factor=factor, **others)
