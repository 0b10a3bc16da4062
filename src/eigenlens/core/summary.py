"""All that is kept of rows that cannot be read again. Summaries merge in any grouping."""

from dataclasses import dataclass, replace

import numpy as np

from eigenlens.core.factor import Factor
from eigenlens.core.moments import Moments, widest
from eigenlens.core.ranks import Ranks
from eigenlens.core.typing import Array

# The power of a column's deviation that each scaling divides it by, roughly.
_POWERS = {"center": 0.0, "uncentered": 0.0, "pareto": 0.5}


@dataclass(frozen=True)
class Keeping:
    """How a stream is summarised: its scaling, the rows of a sketch, and the fading per row."""

    scaling: str
    size: int
    forgetting: float

    def units(self, lengths: Array) -> Array:
        """Divisors that weigh the columns as the scaling will, and bring the largest near 1."""
        power = _POWERS.get(self.scaling, 1.0)
        return lengths**power * lengths.max() ** (1 - power)


@dataclass(frozen=True, eq=False)
class Summary:
    """Rows that have had a recipe's steps: their ``Moments``, with the scatter as a factor.

    Attributes
    ----------
    count, weight
        The rows, and what their weights add up to.
    origin, offset
        The mean is their sum.
    lengths
        The root of each column's sum of squared deviations. It is exact also in a sketch.
    extremes, ranks
        For the scalings ``range`` and ``iqr``.
    sides
        For ``row-sum``: the weight of the rows whose total is below, and above, the one in use.
    """

    count: int
    weight: float
    origin: Array
    offset: Array
    lengths: Array
    factor: Factor
    extremes: Array | None
    ranks: Ranks | None
    sides: Array

    def then(self, later: "Summary", keeping: Keeping) -> "Summary":
        """The summary of these rows followed by the ``later`` ones."""
        count, fading = self.count + later.count, keeping.forgetting**later.count
        first = self.times(fading)
        if not (first.weight and later.weight):
            return replace(first if first.weight else later, count=count)
        weight = first.weight + later.weight
        step = (later.origin - first.origin) + (later.offset - first.offset)
        between = step * np.sqrt(first.weight / weight * later.weight)
        # Moving from the heavier side, and renewing the origin, keeps the offset within rounding.
        heavy, share = (
            (first, later.weight) if first.weight > later.weight else (later, -first.weight)
        )
        offset = heavy.offset + step * (share / weight)
        origin = heavy.origin + offset
        lengths = np.hypot(np.hypot(first.lengths, later.lengths), between)
        factor = first.factor.join(later.factor).join(Factor.of(between[None]))
        return Summary(
            count,
            weight,
            origin,
            (heavy.origin - origin) + offset,
            lengths,
            factor.condensed(keeping.size, keeping.units(lengths)),
            widest(first.extremes, later.extremes),
            first.ranks and later.ranks and first.ranks.merge(later.ranks),
            first.sides + later.sides,
        )

    def times(self, factor: float) -> "Summary":
        """The same with every weight times ``factor``."""
        if factor == 1:
            return self
        root = float(np.sqrt(factor))
        return replace(
            self,
            weight=self.weight * factor,
            lengths=self.lengths * root,
            factor=self.factor.times(root),
            ranks=self.ranks and self.ranks.times(factor),
            sides=self.sides * factor,
        )

    def take(self, order: Array) -> "Summary":
        """The same with the columns in this order."""
        factor, ranks = self.factor, self.ranks
        blocks = tuple(block[:, order] for block in factor.blocks)
        levels = tuple((rows[:, order], weights) for rows, weights in ranks.levels) if ranks else ()
        return replace(
            self,
            origin=self.origin[order],
            offset=self.offset[order],
            lengths=self.lengths[order],
            factor=Factor(blocks, factor.lost[order], factor.error),
            extremes=None if self.extremes is None else self.extremes[:, order],
            ranks=ranks and Ranks(levels, ranks.slack),
        )

    def lifted(self) -> tuple[Moments, Array]:
        """Each column's moments after multiplying it by a power of two, and that power."""
        size = np.maximum(self.lengths, np.abs(self.origin))
        lift = np.ldexp(1.0, np.clip(-np.frexp(size)[1], -1000, 1000))
        squares = np.square(self.lengths * lift)
        return Moments(self.weight, self.origin * lift, self.offset * lift, squares), lift
