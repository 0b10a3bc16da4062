"""One normal state of the process, and the charts that compare new rows with it.

=========  ==================================================================================
``ROW``    the row's squared Mahalanobis distance from its nearest mode
``TAIL``   the square of the greatest surprise of one cell, in the tails of its own column
``MEAN``   the distance of the residuals' moving average (a MEWMA chart; Lowry et al., 1992)
``SPREAD`` the moving average of the distance, over its usual value
=========  ==================================================================================

The score is the largest of them, each weighted to share the limit of the first.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from eigenlens.core.saving import Saveable, saves
from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.covariance import ShrunkCovariance
from eigenlens.monitor.drift import LOOKBACK, Drift
from eigenlens.monitor.mixture import Mode, Nearest, nearest_mode
from eigenlens.monitor.rows import MonitorRows
from eigenlens.monitor.rule import AlarmRule
from eigenlens.monitor.series import ewma, ewma_span
from eigenlens.monitor.tails import Tails
from eigenlens.sources import tiles
from eigenlens.stats.covariance import SpikedCovariance
from eigenlens.stats.distances import DISTANCE, SPE
from eigenlens.stats.limits import missing_cell_factors
from eigenlens.stats.recipe import Recipe

ROW, TAIL, MEAN, SPREAD = CHARTS = range(4)
#: Where the score stands among the statistics; T² and SPE keep their places.
SCORE = DISTANCE


@dataclass(frozen=True)
class Smoothing(Saveable):
    """The settings of the two moving averages.

    Attributes
    ----------
    weight : float
        That of the newest row in the mean. The spread has a longer memory.
    cap : float
        A row counts with at most this distance, so a spike leaves no trail (Huber's rule).
    usual : float
        The distance from which the spread's average starts.
    """

    weight: float
    cap: float
    usual: float

    saved = saves("weight", "cap", "usual")

    @property
    def span(self) -> int:
        """How many rows the longer average covers."""
        return ewma_span(self.weight / 2)

    def clipped(self, residuals: Array, distances: Array) -> Array:
        """The residuals, shortened to the cap."""
        return residuals * np.sqrt(self.cap / np.maximum(distances, self.cap))[:, None]

    def spread(self, distances: Array) -> Array:
        """The ``SPREAD`` chart. A row without a distance counts as a usual one."""
        excess = np.nan_to_num(np.minimum(distances, self.cap) - self.usual)
        return np.maximum(ewma(excess, self.weight / 2), 0)


@dataclass(frozen=True, eq=False)
class Judgement:
    """What a baseline found in the rows of a window.

    Attributes
    ----------
    statistics : (3, rows) array
        T², SPE and the score. An unreadable row scores infinity.
    charts : (4, rows) array
        Not yet weighted.
    steady : (rows,) array
        The distance apart from any move along the trends.
    levels : (rows, varying columns) array
    changes : (rows, columns) array or None
        +1 or −1 where a constant column has moved, or another has passed its bound.
    mean : Nearest or None
        The moving average of the residuals, about its own centre.
    """

    statistics: Array
    charts: Array
    nearest: Nearest
    steady: Array
    levels: Array
    changes: Array | None
    unreadable: Array
    mean: Nearest | None


@dataclass(frozen=True, eq=False)
class Baseline(Saveable):
    """All that one fit learnt, but the recipe.

    Attributes
    ----------
    covariance
        That of all the rows together, which gives T² and SPE.
    modes
        Empty if one is enough.
    sides : (columns,) array or None
        −1 for a column that may alarm only when low, +1 only when high, and else 0.
    bounds : (varying columns,) array or None
        In a time series, the preprocessed levels beyond which a cell alarms by itself.
    mean : Mode or None
        The distribution of the residuals' moving average.
    weights, medians : (4,) arrays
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
    tails: Tails | None = None
    bounds: Array | None = None
    smoothing: Smoothing | None = None
    mean: Mode | None = None
    weights: Array = field(default_factory=lambda: np.eye(len(CHARTS))[ROW])
    medians: Array | None = None
    ranges: Array | None = None
    patience: Array | None = None

    saved = saves(
        *("covariance", "rule", "modes", "drift", "sides", "tails", "smoothing", "mean"),
        *("bounds", "weights", "medians", "ranges", "patience"),
    )

    @cached_property
    def history_rows(self) -> int:
        """How many earlier rows bear on a row's verdict."""
        smoothed = 0 if self.smoothing is None else self.smoothing.span - 1
        return self.rule.history_rows + LOOKBACK * (self.drift is not None) + smoothed

    @cached_property
    def mixture(self) -> tuple[Mode, ...]:
        """The modes, also if there is only one."""
        return self.modes or (self._whole,)

    @cached_property
    def steady_covariances(self) -> list[SpikedCovariance]:
        """Each mode's covariance, blind to the trends."""
        own = [mode.covariance for mode in self.mixture]
        return own if self.drift is None else [self.drift.ignoring(x) for x in own]

    def view(self, rows: MonitorRows, recipe: Recipe) -> MonitorRows:
        """The same windows as this baseline sees them."""
        source = rows.source.with_(recipe=recipe)
        return replace(rows, source=source, lags=self.rule.lags, drift=self.drift)

    @np.errstate(all="ignore")
    def measure_plain(self, tile: Tile, recipe: Recipe) -> Array | None:
        """The statistics of rows that need no special care, in as few calls as can be; or None."""
        if recipe.steps or not self._is_plain or type(tile) is not np.ndarray:
            return None
        columns = recipe.columns
        block = tiles.shifted(tile, columns.center, np.float64)
        gain = columns.inverse_scale
        if self.covariance.width < block.shape[1]:
            if (tile[:, columns.constant] != columns.center[columns.constant]).any():
                return None
            block, gain = block[:, ~columns.constant], gain[~columns.constant]
        tails = None if self.tails is None else self.weights[TAIL] * self.tails.chart(block, gain)
        statistics = self.covariance.distances(block, gain)
        if not statistics[DISTANCE].sum() < np.inf:
            return None
        if self.rule.statistic != "combined":
            statistics[SCORE] = self.rule.row_scores(statistics)
        if tails is not None:
            np.maximum(statistics[SCORE], tails, out=statistics[SCORE])
        return statistics

    def judge(self, rows: MonitorRows, window: Tile, part: slice) -> Judgement:
        """Compare consecutive rows with the baseline, whatever is missing or wrong in them."""
        rule, levels = self.rule, rows.levels(window)
        block = rows.from_levels(levels, part)
        unreadable = rows.unreadable(block)
        block[unreadable] = self.mixture[0].center
        sides = None if self.sides is None else self.sides[rows.varying]
        statistics, nearest = self._distances(block, sides)
        steady = self._steady_distances(nearest, levels, statistics)
        if (missing := np.isnan(block)).any():
            factors = missing_cell_factors(missing.sum(axis=1), block.shape[1], rule.false_alarm)
            statistics[SPE:] *= factors
            steady = steady * factors
        leverage: Array | float = 0.0
        if self.drift is not None and len(self.drift.followers):
            leverage = self.drift.leverage(levels)
            statistics[DISTANCE] -= steady * (leverage / (1 + leverage))
            steady = steady / (1 + leverage)
        charts, mean = np.zeros((len(CHARTS), len(block))), None
        charts[ROW] = rule.row_scores(statistics)
        if self.tails is not None:
            charts[TAIL] = self.tails.chart(levels)
        if self.smoothing is not None and self.mean is not None:
            mean = self._moving_mean(self.mean, self.smoothing, nearest, steady, sides)
            # Averaging shrinks the noise, but not the error of a slope.
            charts[MEAN] = mean.distances / (1 + leverage * (2 / self.smoothing.weight - 1))
            charts[SPREAD] = self.smoothing.spread(np.where(unreadable, np.nan, steady))
        changes = self._changes(rows, window, levels)
        statistics[SCORE] = (self.weights[:, None] * charts).max(axis=0)
        if changes is not None:
            statistics[SCORE] += rule.change_score * np.abs(changes).sum(axis=1)
        statistics[:, unreadable] = np.nan
        statistics[SCORE, np.isnan(statistics[SCORE])] = np.inf
        statistics[SCORE] = rule.run_scores(statistics[SCORE])
        return Judgement(statistics, charts, nearest, steady, levels, changes, unreadable, mean)

    @cached_property
    def _is_plain(self) -> bool:
        unset = self.sides is None and self.bounds is None
        return unset and not (self.history_rows or self.modes)

    def _distances(self, block: Array, sides: Array | None) -> tuple[Array, Nearest]:
        """T² and SPE, which describe all the rows together, and the distance from a mode."""
        filled, free = self._whole.residuals(block)
        statistics = self.covariance.distances(filled)
        if not self.modes and sides is None:
            return statistics, Nearest(
                np.zeros(len(block), int), statistics[DISTANCE], filled, free
            )
        sides = None if sides is None else np.tile(sides, self.rule.lags + 1)
        nearest = nearest_mode(self.mixture, block, sides)
        statistics[DISTANCE] = nearest.distances
        return statistics, nearest

    @cached_property
    def _whole(self) -> Mode:
        return Mode.of(np.zeros(self.covariance.width), self.covariance.shrunk)

    def _changes(self, rows: MonitorRows, window: Tile, levels: Array) -> Array | None:
        beyond = np.False_ if self.bounds is None else np.abs(levels) > self.bounds
        if rows.varying.all() and not beyond.any():
            return None
        changes = np.zeros(window.shape)
        changes[:, ~rows.varying] = rows.constant_changes(window, self.rule.rounding)
        if beyond.any():
            changes[:, rows.varying] = np.where(beyond, np.sign(levels), 0)
        return changes if self.sides is None else np.where(changes * self.sides < 0, 0, changes)

    def _steady_distances(self, nearest: Nearest, levels: Array, statistics: Array) -> Array:
        """The distances apart from the trends. A row whose change is unknown is given that one."""
        steady = np.array(statistics[DISTANCE])
        if self.drift is not None:
            for label, covariance in enumerate(self.steady_covariances):
                own = nearest.labels == label
                steady[own] = covariance.mahalanobis(nearest.residuals[own])
            unknown = np.convolve(self.drift.unanchored(levels), np.ones(self.rule.lags + 1))
            np.copyto(statistics[DISTANCE], steady, where=unknown[: len(steady)] > 0)
        return steady

    def _moving_mean(
        self, mode: Mode, smoothing: Smoothing, nearest: Nearest, steady: Array, sides: Array | None
    ) -> Nearest:
        own = slice(len(mode.center))
        clipped = smoothing.clipped(nearest.residuals[:, own], steady)
        clipped -= mode.center
        smoothed = ewma(clipped, smoothing.weight)
        smoothed += mode.center
        # A cell that takes no part in its own row's distance takes none here.
        smoothed[nearest.free[:, own]] = np.nan
        residuals, free = mode.residuals(smoothed, sides)
        return Nearest(nearest.labels, mode.covariance.mahalanobis(residuals), residuals, free)
