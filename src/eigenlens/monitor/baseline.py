"""One normal state of the process, and the charts that compare new rows with it.

=========  ==================================================================================
``ROW``    the row's squared Mahalanobis distance from its nearest mode
``MEAN``   the distance of the residuals' moving average (a MEWMA chart; Lowry et al., 1992)
``SPREAD`` the moving average of the distance, over its usual value
=========  ==================================================================================

The score is the largest of them, each weighted to share the limit of the first. A cell beyond a
fence, or a change in a constant column, adds to it.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from eigenlens.core.saving import Saveable
from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.covariance import ShrunkCovariance
from eigenlens.monitor.drift import LOOKBACK, Drift
from eigenlens.monitor.mixture import Mode, Nearest, nearest_mode
from eigenlens.monitor.rows import MonitorRows
from eigenlens.monitor.series import ewma, ewma_span
from eigenlens.sources import tiles
from eigenlens.stats.covariance import SpikedCovariance
from eigenlens.stats.distances import DISTANCE, SPE, T2
from eigenlens.stats.limits import missing_cell_factors
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.spectrum import ROUNDINGS

ROW, MEAN, SPREAD = range(3)
#: Where the score stands among the statistics; T² and SPE keep their places.
SCORE = DISTANCE
# A constant column has changed when it is this many float32 roundings from its level, if either the
# training rows or the new ones were stored that way; else this many float64 roundings.
_CHANGED_ROUNDINGS = 8


@dataclass(frozen=True)
class AlarmRule(Saveable):
    """From a row's statistics to its score, and the limits.

    A constant column that moves adds ``change_score`` to the score, and ``change_distance`` to the
    distance that is explained. ``rounding`` is the precision of the stored training rows.
    """

    false_alarm: float
    statistic: str
    lags: int
    run: int
    max_missing: float
    limit: float = np.inf
    t2_limit: float = np.inf
    spe_limit: float = np.inf
    change_score: float = 0.0
    change_distance: float = 0.0
    rounding: float = 0.0

    @property
    def history_rows(self) -> int:
        """How many earlier rows the lags and the run rule use."""
        return self.lags + self.run - 1

    def row_scores(self, statistics: Array) -> Array:
        """Each row's own score, from statistics of shape (3, rows)."""
        if self.statistic == "either":
            return np.maximum(statistics[T2] / self.t2_limit, statistics[SPE] / self.spe_limit)
        return statistics[{"combined": DISTANCE, "t2": T2, "spe": SPE}[self.statistic]]

    def run_scores(self, scores: Array, earlier: float = 0.0) -> Array:
        """The least score of each row and those just before it: above the limit only if all are.

        Rows before the first score ``earlier``. An unreadable row does not wait for a run.
        """
        if self.run == 1:
            return scores
        padded = np.concatenate([np.full(self.run - 1, earlier), scores])
        least = np.lib.stride_tricks.sliding_window_view(padded, self.run).min(axis=1)
        return np.where(scores == np.inf, np.inf, least)

    def tolerances(self, recipe: Recipe, itemsize: int) -> Array:
        """How far each constant column of rows in this precision may lie from its level."""
        # A logarithm turns a relative error into an absolute one.
        sizes = np.abs(recipe.columns.center[recipe.columns.constant]) + bool(recipe.steps)
        return _CHANGED_ROUNDINGS * max(self.rounding, ROUNDINGS[itemsize]) * sizes


@dataclass(frozen=True, eq=False)
class Smoothing(Saveable):
    """The moving averages: that of the residuals, which is distributed as ``mean``, and the spread.

    The spread has twice the memory, and starts from the ``usual`` distance. A row counts with at
    most the distance ``cap``, so a spike leaves no trail (Huber's rule).
    """

    weight: float
    cap: float
    usual: float
    mean: Mode

    def average(self, residuals: Array, distances: Array) -> Array:
        """The moving average of the capped residuals, which starts from the centre of ``mean``."""
        center = self.mean.center
        average = residuals[:, : len(center)] - center
        far = np.flatnonzero(distances > self.cap)
        average[far] = (average[far] + center) * np.sqrt(self.cap / distances[far, None]) - center
        average = ewma(average, self.weight)
        average += center
        return average

    def spread(self, distances: Array) -> Array:
        """The ``SPREAD`` chart. A row without a distance counts as a usual one."""
        excess = np.nan_to_num(np.minimum(distances, self.cap) - self.usual)
        return np.maximum(ewma(excess, self.weight / 2), 0)


@dataclass(frozen=True, eq=False)
class Judgement:
    """What a baseline found in the rows of a window. An unreadable row scores infinity.

    The ``charts`` are not yet weighted. ``steady`` is the distance apart from the trends. ``moves``
    of constant columns and ``breaches`` of fences are +1 or −1 in a cell, or None without any.
    """

    statistics: Array
    charts: Array
    nearest: Nearest
    steady: Array
    mean: Nearest | None
    moves: Array | None
    breaches: Array | None


@dataclass(frozen=True, eq=False)
class Baseline(Saveable):
    """All that one fit learnt, but the recipe.

    Attributes
    ----------
    covariance
        That of all the rows together, which gives T² and SPE.
    modes
        Empty if that covariance serves.
    sides : (columns,) array or None
        −1 for a column that may alarm only when low, +1 only when high, and else 0.
    fences : (2, varying columns) array or None
        How far each level may go down, and up.
    weights, medians : (3,) arrays
        Each chart's weight, and its median over held-out rows.
    ranges : (modes, 2, columns) array or None
        The normal range of each column as stored.
    patience : (2, columns) array or None
        After how many missing cells a column is dead, and after how many repeats it is frozen.
    """

    covariance: ShrunkCovariance
    rule: AlarmRule
    modes: tuple[Mode, ...] = ()
    drift: Drift | None = None
    sides: Array | None = None
    fences: Array | None = None
    smoothing: Smoothing | None = None
    weights: Array = field(default_factory=lambda: np.eye(3)[ROW])
    medians: Array = field(default_factory=lambda: np.zeros(3))
    ranges: Array | None = None
    patience: Array | None = None

    @cached_property
    def history_rows(self) -> int:
        """How many earlier rows bear on a row's verdict."""
        smoothed = 0 if self.smoothing is None else ewma_span(self.smoothing.weight / 2) - 1
        return self.rule.history_rows + LOOKBACK * (self.drift is not None) + smoothed

    @cached_property
    def whole(self) -> Mode:
        """All the rows as one mode."""
        return Mode.of(np.zeros(self.covariance.width), self.covariance.shrunk)

    @property
    def mixture(self) -> tuple[Mode, ...]:
        """The modes, also if there is only one."""
        return self.modes or (self.whole,)

    @cached_property
    def steady_covariances(self) -> list[SpikedCovariance]:
        """Each mode's covariance, blind to the trends."""
        own = [mode.covariance for mode in self.mixture]
        return own if self.drift is None else [self.drift.ignoring(x) for x in own]

    @np.errstate(all="ignore")
    def measure_plain(self, tile: Tile, recipe: Recipe) -> Array | None:
        """The statistics of rows that need no special care, in as few calls as can be; or None."""
        special = recipe.steps or self.history_rows or self.modes or self.sides is not None
        if special or type(tile) is not np.ndarray:
            return None
        columns = recipe.columns
        block, gain = tiles.shifted(tile, columns.center, np.float64), columns.inverse_scale
        if self.covariance.width < block.shape[1]:
            if block[:, columns.constant].any():
                return None
            block, gain = block[:, ~columns.constant], gain[~columns.constant]
        breaches = self._breaches(block, gain)
        statistics = self.covariance.distances(block, gain)
        if not statistics[DISTANCE].sum() < np.inf:
            return None
        if self.rule.statistic != "combined":
            statistics[SCORE] = self.rule.row_scores(statistics)
        if breaches is not None:
            statistics[SCORE] += self.rule.limit * np.abs(breaches).sum(axis=1)
        return statistics

    def judge(self, rows: MonitorRows, window: Tile, part: slice) -> Judgement:
        """Compare consecutive rows with the baseline, whatever is missing or wrong in them."""
        rule, levels = self.rule, rows.levels(window)
        block = rows.from_levels(levels, part)
        unreadable = np.isnan(block[:, : levels.shape[1]]).all(axis=1)
        breaches = self._breaches(levels)
        block[unreadable] = self.mixture[0].center
        sides = None if self.sides is None else self.sides[rows.varying]
        statistics, nearest, steady, leverage = self._distances(block, levels, sides)
        charts, mean = np.zeros((3, len(block))), None
        charts[ROW] = rule.row_scores(statistics)
        if (smoothing := self.smoothing) is not None:
            average = smoothing.average(nearest.residuals, steady)
            # A cell that takes no part in its own row's distance takes none here.
            average[nearest.free[:, : levels.shape[1]]] = np.nan
            mean = nearest_mode([smoothing.mean], average, sides)
            # Averaging shrinks the noise, but not the error of a slope.
            charts[MEAN] = mean.distances / (1 + leverage * (2 / smoothing.weight - 1))
            charts[SPREAD] = smoothing.spread(np.where(unreadable, np.nan, steady))
        score, moves = (self.weights[:, None] * charts).max(axis=0), self._moves(rows, window)
        for cells, penalty in ((moves, rule.change_score), (breaches, rule.limit)):
            score += 0 if cells is None else penalty * np.abs(cells).sum(axis=1)
        statistics[:, unreadable] = np.nan
        statistics[SCORE] = rule.run_scores(np.where(unreadable | np.isnan(score), np.inf, score))
        return Judgement(statistics, charts, nearest, steady, mean, moves, breaches)

    def _distances(
        self, block: Array, levels: Array, sides: Array | None
    ) -> tuple[Array, Nearest, Array, Array]:
        """The statistics, the nearest modes, the distances apart from trends, and the leverages."""
        filled, missing = self.whole.residuals(block)
        lags = self.rule.lags
        if self.modes or sides is not None:
            sides = None if sides is None else np.tile(sides, lags + 1)
            nearest = nearest_mode(self.mixture, block, sides)
            statistics = self.covariance.t2_and_spe(filled)
            statistics[DISTANCE] = nearest.distances
        else:
            statistics = self.covariance.distances(filled)
            nearest = Nearest(np.zeros(len(block), int), statistics[DISTANCE], filled, missing)
        steady, leverage = nearest.distances.copy(), np.zeros(len(block))
        if self.drift is not None:
            for label, covariance in enumerate(self.steady_covariances):
                own = nearest.labels == label if len(self.modes) > 1 else slice(None)
                steady[own] = covariance.mahalanobis(nearest.residuals[own])
            unknown, leverage = self.drift.doubts(levels)
            unknown = np.convolve(unknown, np.ones(lags + 1))[: len(block)] > 0
            along = np.where(unknown, 0, statistics[DISTANCE] - steady)
            steady /= 1 + leverage
            statistics[DISTANCE] = steady + along
        if missing.any():
            factors = missing_cell_factors(missing.sum(axis=1), len(block.T), self.rule.false_alarm)
            statistics[SPE:] *= factors
            steady *= factors
        return statistics, nearest, steady, leverage

    def _breaches(self, cells: Array, gain: Array | float = 1.0) -> Array | None:
        """``cells`` times ``gain`` are the levels."""
        if self.fences is None:
            return None
        down, up = self.fences / gain
        breaches = (cells > up).view(np.int8) - (cells < -down)
        return breaches if breaches.any() else None

    def _moves(self, rows: MonitorRows, window: Tile) -> Array | None:
        source, constant = rows.source, ~rows.varying
        if not constant.any():
            return None
        steps = tiles.dense(source.apply_steps(window)[:, constant])
        steps = steps - source.recipe.columns.center[constant]
        moved = np.abs(steps) > self.rule.tolerances(source.recipe, source.precision.itemsize)
        if self.sides is not None:
            moved &= steps * self.sides[constant] >= 0
        return np.where(moved, np.sign(steps), 0)
