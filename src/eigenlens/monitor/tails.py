"""Each column's own tails, which a distance hides behind the long tails of the others.

A tail is the generalised Pareto distribution of the peaks over a threshold, fitted by
probability-weighted moments (Hosking and Wallis, 1987). A cell's *surprise* is minus the logarithm
of its probability there, so that long and short tails count alike.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigenlens.core.saving import Saveable, saves
from eigenlens.core.typing import Array
from eigenlens.monitor.series import independent_rows

# A tail holds this share of the rows, and needs so many different values.
_SHARE, _FEWEST_VALUES = 0.1, 5
# A tail that nobody asked for needs this many rows, worth half as many independent ones.
_FEWEST_ROWS = 200
# The range of the shape: a sample cannot prove that a tail ends.
_SHAPES = (1e-6, 0.9)
# The rows outside a fold may leave a tail no width at all.
_FOLDS, _LEAST_SCALE = 10, 1e-12
# A tail is short when its 97.5% point is less than this many standard deviations from the median,
# where a Gaussian's is 1.96, and the opposite one is this many times as far.
_QUANTILE, _SHORT, _LONGER = 0.975, 1.4, 1.5
# Beside the tails that the user named, all the others together get this much of their rate.
_UNNAMED_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Tails(Saveable):
    """An entry for each tail that is watched.

    Attributes
    ----------
    columns, signs
        Its place among the varying columns, and −1 for a low tail or +1 for a high one.
    thresholds, scales, shapes
        Those of the column times the sign.
    offsets
        The surprise at the threshold.
    floor : float
        A lesser surprise is far from any alarm, and is not worked out.
    """

    columns: Array
    signs: Array
    thresholds: Array
    scales: Array
    shapes: Array
    offsets: Array
    floor: float = 0.0

    saved = saves("columns", "signs", "thresholds", "scales", "shapes", "offsets", "floor")

    def chart(self, cells: Array, gain: Array | float = 1.0) -> Array:
        """The square of each row's greatest surprise. ``cells`` times ``gain`` are its levels."""
        cuts = np.full((2, cells.shape[1]), np.inf)
        cuts[self._is_high, self.columns] = self._cuts
        cuts /= gain
        chart = np.zeros(len(cells))
        if len(rows := np.flatnonzero(((cells < -cuts[0]) | (cells > cuts[1])).any(axis=1))):
            chart[rows] = np.square(self.surprises(cells[rows] * gain).max(axis=1))
        return chart

    def surprises(self, levels: Array) -> Array:
        """Each row's surprise in each tail; 0 for a cell that is missing, or far from the tail."""
        excess = (levels[:, self.columns] * self.signs - self.thresholds) / self.scales
        beyond = np.nonzero(excess > 0)
        shapes = self.shapes[beyond[1]]
        excess[beyond] = np.log1p(shapes * excess[beyond]) / shapes
        excess += self.offsets
        return np.asarray(np.fmax(excess, 0, out=excess))

    def reach(self, surprise: float) -> Array:
        """How far out a cell has this surprise, in each tail."""
        rest = surprise - self.offsets
        excess = np.where(rest > 0, np.expm1(self.shapes * rest) / self.shapes, rest)
        return np.asarray(self.thresholds + self.scales * excess)

    @cached_property
    def _cuts(self) -> Array:
        return self.reach(self.floor)

    @cached_property
    def _is_high(self) -> Array:
        return (self.signs > 0).astype(int)


def find_tails(sample: Array, among: Array, sides: Array, every: bool) -> Tails | None:
    """The tails of complete rows that are worth a chart, in the columns ``among``.

    Those are the ``sides`` that were named, and the short tails of skewed columns; or else
    ``every`` tail that may alarm.
    """
    count, width = sample.shape
    if (size := int(_SHARE * count)) < _FEWEST_VALUES:
        return None
    columns, signs = np.tile(np.arange(width), 2), np.repeat([-1.0, 1.0], width)
    ordered = np.sort(sample, axis=0)
    ordered = np.hstack([-ordered[::-1], ordered])
    variances = sample.var(axis=0)
    lengths = ordered[int(_QUANTILE * count)] - ordered[count // 2]
    short = (lengths < _SHORT * np.sqrt(variances[columns])) & (
        np.roll(lengths, width) > _LONGER * lengths
    )
    known = (count >= _FEWEST_ROWS) & (independent_rows(sample) > _FEWEST_ROWS / 2)
    # Many rows at one value, such as counts of zero or a rounded reading, make no tail.
    usable = among[columns] & (
        np.count_nonzero(np.diff(ordered[-size:], axis=0), axis=0) >= _FEWEST_VALUES - 1
    )
    named = usable & (sides[columns] == signs)
    unnamed = usable & (sides[columns] == 0) & known[columns] & (short | every)
    if not (chosen := named | unnamed).any():
        return None
    offsets = np.full(2 * width, -np.log(_SHARE))
    if named.any() and unnamed.any():
        offsets[unnamed] += min(np.log(_UNNAMED_SHARE * named.sum() / unnamed.sum()), 0)
    return Tails(columns[chosen], signs[chosen], *_pareto(ordered[:, chosen]), offsets[chosen])


def held_out_chart(tails: Tails, sample: Array, groups: Array) -> Array:
    """The chart of each row of the ``sample``, from tails that were fitted without its group."""
    codes = np.unique(groups, return_inverse=True)[1]
    folds, chart = codes * _FOLDS // (codes.max() + 1), np.empty(len(sample))
    cells = sample[:, tails.columns] * tails.signs
    order = np.argsort(cells, axis=0)
    ordered, folds_ordered = np.take_along_axis(cells, order, axis=0).T, folds[order].T
    for fold in np.unique(folds):
        rest = ordered[folds_ordered != fold].reshape(len(ordered), -1).T
        others = Tails(tails.columns, tails.signs, *_pareto(rest), tails.offsets)
        chart[folds == fold] = others.chart(sample[folds == fold])
    return chart


def _pareto(ordered: Array) -> tuple[Array, Array, Array]:
    """The thresholds, scales and shapes of the upper tails of columns in ascending order."""
    size = max(int(_SHARE * len(ordered)), 1)
    thresholds = ordered[max(len(ordered) - size - 1, 0)]
    excess = ordered[-size:] - thresholds
    mean = np.maximum(excess.mean(axis=0), _LEAST_SCALE)
    weighted = np.linspace(1, 0, size) @ excess / size
    shapes = np.clip(2 - mean / np.maximum(mean - 2 * weighted, mean / 2), *_SHAPES)
    return thresholds, mean * (1 - shapes), shapes
