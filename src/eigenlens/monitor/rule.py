"""From a row's statistics to the one score that is compared with the limit."""

from dataclasses import dataclass

import numpy as np

from eigenlens.core.saving import Saveable, saves
from eigenlens.core.typing import Array
from eigenlens.stats.distances import DISTANCE, SPE, T2

STATISTICS = ("combined", "t2", "spe", "either")
_POSITIONS = {"combined": DISTANCE, "t2": T2, "spe": SPE}


@dataclass(frozen=True)
class AlarmRule(Saveable):
    """The settings of a fitted monitor, and its limits.

    Attributes
    ----------
    limit : float
        A row alarms when its score is above this.
    t2_limit, spe_limit : float
        What each statistic alone exceeds at the rate ``false_alarm``.
    change_score, change_distance : float
        What a constant column that moves adds to the score, and to the distance that is explained.
    rounding : float
        The relative precision in which the training rows were stored.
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

    saved = saves(
        *("false_alarm", "statistic", "lags", "run", "max_missing"),
        *("limit", "t2_limit", "spe_limit", "change_score", "change_distance", "rounding"),
    )

    @property
    def history_rows(self) -> int:
        """How many earlier rows the lags and the run rule use."""
        return self.lags + self.run - 1

    def row_scores(self, statistics: Array) -> Array:
        """Each row's own score, from statistics of shape (3, rows)."""
        if self.statistic == "either":
            return np.maximum(statistics[T2] / self.t2_limit, statistics[SPE] / self.spe_limit)
        return statistics[_POSITIONS[self.statistic]]

    def run_scores(self, scores: Array, earlier: float = 0.0) -> Array:
        """The least score of each row and those just before it: above the limit only if all are.

        Rows before the first score ``earlier``. An infinite score, which marks an unreadable row,
        does not wait for a run.
        """
        if self.run == 1:
            return scores
        padded = np.concatenate([np.full(self.run - 1, earlier), scores])
        least = np.lib.stride_tricks.sliding_window_view(padded, self.run).min(axis=1)
        return np.where(scores == np.inf, np.inf, least)
