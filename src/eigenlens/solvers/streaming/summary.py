"""All that is kept of rows that cannot be read again. Summaries merge in any grouping."""

from dataclasses import dataclass, replace

import numpy as np

from eigenlens.core.saving import Saveable, saves
from eigenlens.core.typing import Array
from eigenlens.solvers.streaming.factor import ScatterFactor
from eigenlens.stats.moments import Moments, prescale_for, widest
from eigenlens.stats.quantiles import QuantileSketch
from eigenlens.stats.recipe import SCALE_POWERS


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

    Attributes
    ----------
    count, weight
        The rows, and what their weights add up to.
    origin, offset
        The mean is their sum.
    lengths
        The root of each column's sum of squared deviations. It is exact also in a sketch.
    extremes, quantiles
        For the scalings ``range`` and ``iqr``.
    sides
        For ``row-sum``: the weight of the rows whose total is below, and above, the one in use.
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

    saved = saves(
        *("count", "weight", "origin", "offset", "lengths"),
        *("factor", "extremes", "quantiles", "sides"),
    )

    def without_rows(self) -> "StreamState":
        """The same statistics, from which no row can be read back."""
        quantiles = self.quantiles and self.quantiles.without_rows()
        return replace(self, factor=self.factor.triangular(), quantiles=quantiles)

    def merge(self, later: "StreamState", config: SketchConfig) -> "StreamState":
        """The summary of these rows followed by the ``later`` ones."""
        count, discount = self.count + later.count, config.forgetting**later.count
        first = self.scaled(discount)
        if not (first.weight and later.weight):
            return replace(first if first.weight else later, count=count)
        weight = first.weight + later.weight
        step = (later.origin - first.origin) + (later.offset - first.offset)
        between = step * np.sqrt(first.weight / weight * later.weight)
        # Updating from the side with more weight, and renewing the origin, keeps the offset small.
        heavy, share = (
            (first, later.weight) if first.weight > later.weight else (later, -first.weight)
        )
        offset = heavy.offset + step * (share / weight)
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
        root = float(np.sqrt(factor))
        return replace(
            self,
            weight=self.weight * factor,
            lengths=self.lengths * root,
            factor=self.factor.scaled(root),
            quantiles=self.quantiles and self.quantiles.scaled(factor),
            sides=self.sides * factor,
        )

    def take(self, order: Array) -> "StreamState":
        """The same with the columns in this order."""
        factor, quantiles = self.factor, self.quantiles
        blocks = tuple(block[:, order] for block in factor.blocks)
        levels = (
            tuple((rows[:, order], weights) for rows, weights in quantiles.levels)
            if quantiles
            else ()
        )
        return replace(
            self,
            origin=self.origin[order],
            offset=self.offset[order],
            lengths=self.lengths[order],
            factor=ScatterFactor(blocks, factor.lost[order], factor.error),
            extremes=None if self.extremes is None else self.extremes[:, order],
            quantiles=quantiles and QuantileSketch(levels, quantiles.slack),
        )

    def prescaled(self) -> tuple[Moments, Array]:
        """Each column's moments after multiplying it by a power of two, and that power."""
        prescale = prescale_for(np.maximum(self.lengths, np.abs(self.origin)))
        squares = np.square(self.lengths * prescale)
        return Moments(
            self.weight, self.origin * prescale, self.offset * prescale, squares
        ), prescale
