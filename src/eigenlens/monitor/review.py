"""New rows before all of a monitor's baselines: each is judged by the one that suits it best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.baseline import SCORE, Baseline
from eigenlens.monitor.explain import largest_shares, signed_shares
from eigenlens.monitor.rows import MonitorRows
from eigenlens.sources import tiles
from eigenlens.sources.source import Source
from eigenlens.stats.recipe import Recipe

# After the first cause, a feature is named if it has this share of the score, or of the first's.
_LEAST_SHARE, _LEAST_OF_FIRST = 0.1, 0.5


@dataclass(frozen=True, eq=False)
class Review:
    """An entry for each row.

    Attributes
    ----------
    missing
        How many cells it lacks.
    mode
        Its nearest mode, counted through all the baselines.
    features, shares : (rows, causes) arrays
        The positions and signed shares of an alarm's leading features. A blank row has none.
    """

    t2: Array
    spe: Array
    score: Array
    alarm: Array
    missing: Array
    mode: Array
    features: Array
    shares: Array

    @property
    def unreadable(self) -> Array:
        """The rows that could not be scored."""
        return np.asarray(self.score == np.inf)

    def part(self, rows: slice) -> "Review":
        """The same for some of the rows."""
        return Review(*(getattr(self, field.name)[rows] for field in fields(self)))


class Reviewer:
    """Scores and explains windows of rows. All statistics are on the first baseline's scale."""

    def __init__(
        self, source: Source, fits: Sequence[tuple[Recipe, Baseline]], history: Array | None = None
    ) -> None:
        self.first = fits[0][1]
        rows = MonitorRows(source.in_float64(), self.first.rule.max_missing, self.first.rule.lags)
        self.rows = rows = rows.windowed(max(x.history_rows for _, x in fits), history)
        self._views = [(baseline, baseline.view(rows, recipe)) for recipe, baseline in fits]

    def statistics(self) -> Array:
        """T², SPE and the score, shape (3, rows)."""
        recipe, alone = self.rows.source.recipe, len(self._views) == 1

        def work(window: Tile, part: slice) -> Array:
            plain = self.first.measure_plain(window, recipe) if alone else None
            return (self._judge(window, part)[0] if plain is None else plain).T

        return self.rows.map(work, 3).T

    def shares(self) -> Array:
        """Each feature's signed share of each row's score."""

        def work(window: Tile, part: slice) -> Array:
            return self._judge(window, part)[2](np.arange(window.shape[0]))

        return self.rows.map(work, self.rows.source.width)

    def review(self, causes: int) -> Review:
        """The verdicts, with so many ``causes`` of each alarm."""
        limit, causes = self.first.rule.limit, min(causes, self.rows.source.width)

        def work(window: Tile, part: slice) -> Array:
            statistics, modes, explain = self._judge(window, part)
            leading = np.zeros((len(modes), 2, causes))
            caused = statistics[SCORE] > limit
            missing = np.isnan(tiles.dense(window)).sum(axis=1)
            caused[missing > 0] &= ~self.rows.blank(window[missing > 0])
            if causes and caused.any():
                leading[caused] = largest_shares(explain(np.flatnonzero(caused)), causes)
            return np.column_stack([*statistics, missing, modes, leading[:, 0], leading[:, 1]])

        found = self.rows.map(work, 5 + 2 * causes)
        t2, spe, score, missing, mode = found[:, :5].T
        features, shares = np.hsplit(found[:, 5:], [causes])
        missing, mode, features = (x.astype(int) for x in (missing, mode, features))
        return Review(t2, spe, score, score > limit, missing, mode, features, shares)

    def _judge(self, window: Tile, part: slice) -> tuple[Array, Array, Callable[[Array], Array]]:
        """The statistics and modes of a window, and a function that explains some of its rows."""
        found = [baseline.judge(rows, window, part) for baseline, rows in self._views]
        statistics, modes = found[0].statistics, found[0].nearest.labels
        best, offset = np.zeros(len(modes), int), len(self.first.mixture)
        for number, (baseline, _) in enumerate(self._views[1:], 1):
            scaled = found[number].statistics * (_limits(self.first) / _limits(baseline))
            better = scaled[SCORE] < statistics[SCORE]
            statistics = np.where(better, scaled, statistics)
            modes = np.where(better, offset + found[number].nearest.labels, modes)
            best[better], offset = number, offset + len(baseline.mixture)

        def explain(which: Array) -> Array:
            shares = np.empty((len(which), self.rows.source.width))
            for number, (baseline, rows) in enumerate(self._views):
                if (own := best[which] == number).any():
                    shares[own] = signed_shares(baseline, rows, window, found[number], which[own])
            return shares

        return statistics, modes, explain


def verdict_columns(
    review: Review, names: Sequence[Any], modes: bool, causes: int
) -> dict[str, Array]:
    """The columns of ``Monitor.verdicts``."""
    unreadable, sizes = review.unreadable, np.abs(review.shares[:, :causes])
    columns = {
        "verdict": np.array(["normal", "alarm", "unreadable"], object)[
            review.alarm + 1 * unreadable
        ],
        **{name: getattr(review, name) for name in ("score", "t2", "spe", "missing")},
    }
    least = np.minimum(_LEAST_SHARE, _LEAST_OF_FIRST * sizes[:, :1])
    labels, directions = np.array([*names, None], object), np.array(["low", "high", None])
    for rank, named in enumerate((sizes > least).T):
        direction = np.where(named & ~unreadable, review.shares[:, rank] > 0, -1)
        columns[f"cause_{rank + 1}"] = labels[np.where(named, review.features[:, rank], -1)]
        columns[f"direction_{rank + 1}"] = directions[direction]
        columns[f"share_{rank + 1}"] = np.where(named, sizes[:, rank], np.nan)
    return columns | {"mode": review.mode + 1} if modes else columns


def _limits(baseline: Baseline) -> Array:
    rule = baseline.rule
    return np.array([[rule.t2_limit], [rule.spe_limit], [rule.limit]])
