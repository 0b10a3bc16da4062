"""New rows before all of a monitor's baselines: each is judged by the one that suits it best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.baseline import SCORE, Baseline
from eigenlens.monitor.explain import signed_shares
from eigenlens.monitor.rows import MonitorRows
from eigenlens.sources import tiles
from eigenlens.sources.source import Source
from eigenlens.stats.recipe import Recipe

# After the first cause, a feature is named if it has this share of the score, or of the first's.
_LEAST_SHARE, _LEAST_OF_FIRST = 0.1, 0.5
VERDICTS = np.array(["normal", "alarm", "unreadable"], object)
# The statistics and modes of a window, and a function that explains some of its rows.
_Judged = tuple[Array, Array, Callable[[Array], Array]]


@dataclass(frozen=True, eq=False)
class Review:
    """An entry for each row. ``verdict`` is a place in ``VERDICTS``, and ``missing`` counts cells.

    The nearest ``mode`` is counted through all the baselines. ``features`` and signed ``shares``
    have a column for each leading cause of an alarm; a blank row has none.
    """

    verdict: Array
    t2: Array
    spe: Array
    score: Array
    missing: Array
    mode: Array
    features: Array
    shares: Array

    def columns(self, names: Sequence[Any], modes: bool, causes: int) -> dict[str, Array]:
        """Those of ``Monitor.verdicts``."""
        columns = {name: getattr(self, name) for name in ("score", "t2", "spe", "missing")}
        columns, sizes = {"verdict": VERDICTS[self.verdict], **columns}, np.abs(self.shares)
        least = np.minimum(_LEAST_SHARE, _LEAST_OF_FIRST * sizes[:, :1])
        labels, directions = np.array([*names, None], object), np.array(["low", "high", None])
        for rank, named in enumerate((sizes[:, :causes] > least).T):
            direction = np.where(named & (self.verdict == 1), self.shares[:, rank] > 0, -1)
            columns[f"cause_{rank + 1}"] = labels[np.where(named, self.features[:, rank], -1)]
            columns[f"direction_{rank + 1}"] = directions[direction]
            columns[f"share_{rank + 1}"] = np.where(named, sizes[:, rank], np.nan)
        return columns | {"mode": self.mode + 1} if modes else columns


class Reviewer:
    """Scores and explains windows of rows. All statistics are on the first baseline's scale."""

    def __init__(
        self, source: Source, fits: Sequence[tuple[Recipe, Baseline]], history: Array | None = None
    ) -> None:
        self.first, source = fits[0][1], source.in_float64()
        rule, tile_size = self.first.rule, source.tile_size(tiles.PRODUCT_TILE)
        rows = MonitorRows(source, tile_size, rule.max_missing, rule.lags)
        rows = rows.windowed(max(baseline.history_rows for _, baseline in fits), history)
        self._views = [
            (baseline, replace(rows, source=source.with_(recipe=recipe), drift=baseline.drift))
            for recipe, baseline in fits
        ]
        self.rows = self._views[0][1]

    def statistics(self) -> Array:
        """T², SPE and the score, shape (3, rows)."""
        return self.rows.map(lambda *window: self._judge(*window)[0].T, 3).T

    def shares(self) -> Array:
        """Each feature's signed share of each row's score."""

        def work(window: Tile, part: slice) -> Array:
            return self._judge_fully(window, part)[2](np.arange(window.shape[0]))

        return self.rows.map(work, self.rows.source.width)

    def review(self, causes: int) -> Review:
        """The verdicts, with so many ``causes`` of each alarm."""
        limit, causes = self.first.rule.limit, min(causes, self.rows.source.width)

        def work(window: Tile, part: slice) -> Array:
            statistics, modes, explain = self._judge(window, part)
            found, caused = np.zeros((len(modes), 5 + 2 * causes)), statistics[SCORE] > limit
            found[:, :3], found[:, 4] = statistics.T, modes
            if (missing := np.isnan(tiles.dense(window))).any():
                found[:, 3] = missing.sum(axis=1)
                caused &= ~self.rows.blank(window)
            if causes and caused.any():
                shares = explain(np.flatnonzero(caused))
                order = np.argsort(-np.abs(shares), axis=1, kind="stable")[:, :causes]
                found[caused, 5:] = np.hstack([order, np.take_along_axis(shares, order, axis=1)])
            return found

        found = self.rows.map(work, 5 + 2 * causes)
        (t2, spe, score), counts = found[:, :3].T, found[:, 3 : 5 + causes].astype(int)
        verdict, shares = 1 * (score > limit) + (score == np.inf), found[:, 5 + causes :]
        return Review(verdict, t2, spe, score, counts[:, 0], counts[:, 1], counts[:, 2:], shares)

    def _judge(self, window: Tile, part: slice) -> _Judged:
        recipe, alone = self.rows.source.recipe, len(self._views) == 1
        if not alone or (plain := self.first.measure_plain(window, recipe)) is None:
            return self._judge_fully(window, part)

        def explain(which: Array) -> Array:
            return self._judge_fully(window[which], part)[2](np.arange(len(which)))

        return plain, np.zeros(len(window), int), explain

    def _judge_fully(self, window: Tile, part: slice) -> _Judged:
        found = [baseline.judge(rows, window, part) for baseline, rows in self._views]
        limits = np.array(
            [[x.rule.t2_limit, x.rule.spe_limit, x.rule.limit] for x, _ in self._views]
        )
        scaled = np.array([x.statistics for x in found]) * (limits[0] / limits)[..., None]
        best, each = scaled[:, SCORE].argmin(axis=0), np.arange(window.shape[0])
        offsets = np.cumsum([0, *(len(baseline.mixture) for baseline, _ in self._views)])
        modes = np.array([x.nearest.labels for x in found])[best, each] + offsets[best]

        def explain(which: Array) -> Array:
            shares = np.empty((len(which), self.rows.source.width))
            for number, (baseline, rows) in enumerate(self._views):
                if (own := best[which] == number).any():
                    shares[own] = signed_shares(baseline, rows, window, found[number], which[own])
            return shares

        return scaled[best, :, each].T, modes, explain
