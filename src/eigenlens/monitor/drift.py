"""Directions that were still wandering during training, and so have no normal range.

They are written in the triangular form of a cointegrated system (Phillips, 1991). Each *anchor* is
a column that wanders by itself, and is judged by its change since the row before. Each *follower*
keeps a linear relation to some anchors, and is judged by its level given theirs.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigenlens.core.linalg import safe_divide
from eigenlens.core.saving import Saveable, saves
from eigenlens.core.typing import Array
from eigenlens.stats.covariance import SpikedCovariance

#: An anchor's last reading is sought among this many rows.
LOOKBACK = 4
# A direction with this many times the total variance no longer counts in a distance.
_UNBOUNDED = 1e6
# The slopes' errors are the same for all new rows, so one must allow for more than their mean.
_LEVERAGE_MARGIN = 4


@dataclass(frozen=True, eq=False)
class Drift(Saveable):
    """The common trends of the preprocessed, varying columns.

    Attributes
    ----------
    anchors : int array
    slopes : (anchors, columns) array
        How each column moves with each anchor, which has a slope of 1 on itself.
    inverse_scatter : (anchors, anchors) array
        Over the training rows; zero for an anchor without followers.
    gain : (columns,) array
        Brings what is left of each column back to the spread that it had.
    wandering : (columns,) boolean array
        The columns without a normal range.
    """

    anchors: Array
    slopes: Array
    inverse_scatter: Array
    gain: Array
    wandering: Array

    saved = saves("anchors", "slopes", "inverse_scatter", "gain", "wandering")

    @cached_property
    def steady(self) -> Array:
        """The columns that keep a level: all but the anchors."""
        return np.setdiff1d(np.arange(len(self.gain)), self.anchors)

    @cached_property
    def followed(self) -> Array:
        """Which anchors have followers."""
        return np.asarray(self.slopes[:, self.steady].any(axis=1))

    @cached_property
    def trends(self) -> Array:
        """The direction in which each anchor moves a row that ``remove`` gave."""
        return self.slopes * self.gain / self.gain[self.anchors, None]

    def last(self, levels: Array) -> Array:
        """For consecutive rows, each anchor's reading before; NaN if there is none."""
        now = levels[:, self.anchors]
        last = np.full(now.shape, np.nan)
        for back in range(1, LOOKBACK + 1):
            np.copyto(last[back:], now[:-back], where=np.isnan(last[back:]))
        return last

    def remove(self, levels: Array) -> Array:
        """Consecutive rows less the trends as they last stood.

        An anchor without an earlier reading shows no change. Without a present one either, its
        followers say where it stands.
        """
        last = self.last(levels)
        np.copyto(last, levels[:, self.anchors], where=np.isnan(last))
        if (lost := np.isnan(last)).any():
            last[lost] = 0
            rest = levels - last @ self.slopes
            squares = ~np.isnan(rest) @ np.square(self.slopes.T)
            last[lost] = safe_divide(np.nan_to_num(rest) @ self.slopes.T, squares)[lost]
        return np.asarray((levels - last @ self.slopes) * self.gain)

    def doubts(self, levels: Array) -> tuple[Array, Array]:
        """The rows that show a trend whose change is unknown, and each row's leverage.

        The leverage is the variance that the slopes' errors add to the relations, over their own.
        It grows as the trends leave the stretch on which the slopes were fitted.
        """
        last, shown = self.last(levels), ~np.isnan(levels[:, self.anchors]) | self.followed
        unknown = np.asarray((np.isnan(last) & shown).any(axis=1))
        last[np.isnan(last)] = 0
        return unknown, _LEVERAGE_MARGIN * np.vecdot(last @ self.inverse_scatter, last)

    def relations(self, cells: Array) -> Array:
        """The ``steady`` columns of complete rows that ``remove`` gave, free of any trend."""
        return cells[:, self.steady] - cells[:, self.anchors] @ self.trends[:, self.steady]

    def ignoring(self, covariance: SpikedCovariance) -> SpikedCovariance:
        """The covariance under which a move along the trends costs nothing, at any lag."""
        trends = np.kron(np.eye(covariance.width // len(self.gain)), self.trends)
        spikes = np.sqrt(np.maximum(covariance.variances - covariance.noise, 0))
        size = np.sqrt(_UNBOUNDED * covariance.diagonal.sum())
        factor = np.vstack([size * trends, covariance.components * spikes[:, None]])
        _, singular, components = np.linalg.svd(factor, full_matrices=False)
        return SpikedCovariance(components, singular**2 + covariance.noise, covariance.noise)
