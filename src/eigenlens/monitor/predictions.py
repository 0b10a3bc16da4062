"""Everything that a fitted monitor says about new rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_int
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.core.wording import component_names
from eigenlens.frames.kinds import frame_kind, frame_of, labelled
from eigenlens.models.base import Model
from eigenlens.monitor.covariance import ShrunkCovariance
from eigenlens.monitor.explain import largest_shares, signed_shares
from eigenlens.monitor.rows import MonitorRows
from eigenlens.monitor.rule import AlarmRule
from eigenlens.monitor.scoring import SCORE, measure, measure_plain
from eigenlens.sources import tiles
from eigenlens.sources.open import open_source

# An array of up to this many rows is scored without a source, whose set-up would cost more.
_FEW_ROWS = 64
# After the first cause, a feature is named only if it has this share of the score.
_LEAST_CAUSE = 0.1


class MonitorScoringMixin(Model):
    """The methods of a fitted ``Monitor``.

    None of them changes the model. Each takes ``history``, the rows that came just before ``X``;
    only lags and a run rule use it.
    """

    covariance_: ShrunkCovariance
    rule_: AlarmRule

    saved = saves("covariance_", "rule_")

    def predict(self, X: Data, *, history: Data | None = None) -> Array:
        """+1 for a normal row and −1 for an alarm.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        history : array or frame of shape (m, p), optional
            The rows just before ``X``, for lags and a run rule.

        Returns
        -------
        array of shape (n,)
        """
        return np.where(self._measure(X, history)[SCORE] > self.rule_.limit, -1, 1)

    def score_samples(self, X: Data, *, history: Data | None = None) -> Array:
        """Minus the score, so that lower is more abnormal, as in scikit-learn.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        history : array or frame of shape (m, p), optional
            The rows just before ``X``, for lags and a run rule.

        Returns
        -------
        array of shape (n,)
        """
        return -self._measure(X, history)[SCORE]

    def decision_function(self, X: Data, *, history: Data | None = None) -> Array:
        """The limit minus the score: negative for an alarm.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        history : array or frame of shape (m, p), optional
            The rows just before ``X``, for lags and a run rule.

        Returns
        -------
        array of shape (n,)
        """
        scores = self._measure(X, history)[SCORE]
        return self.rule_.limit - scores

    def statistics(self, X: Data, *, history: Data | None = None) -> Any:
        """A frame of ``t2``, ``spe``, ``score`` and ``alarm``, with a row for each row of ``X``.

        Under a run rule the score is the least of the run that ends at the row. An unreadable row
        has an infinite score, and no T² or SPE.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        history : array or frame of shape (m, p), optional
            The rows just before ``X``, for lags and a run rule.

        Returns
        -------
        frame of shape (n, 4)
        """
        t2, spe, score = self._measure(X, history)
        return _frame({"t2": t2, "spe": spe, "score": score, "alarm": score > self.rule_.limit}, X)

    def explain(self, X: Data, *, history: Data | None = None, signed: bool = False) -> Any:
        """A frame of each feature's share of each row's score. A row's shares add up to 1.

        With ``signed``, a share is negative where the feature is lower than the others predict.
        It is the combined score that is shared out, whichever ``statistic`` raises the alarm.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        history : array or frame of shape (m, p), optional
            The rows just before ``X``, for lags and a run rule.
        signed : bool

        Returns
        -------
        frame of shape (n, p)
        """
        rows, _ = self._rows(X, history)
        count, width = rows.source.shape
        require_memory(8 * count * width, f"explaining {count:,} rows", "pass only the alarms")
        covariance, rule = self.covariance_, self.rule_
        shares = rows.source.map(
            lambda tile, part: signed_shares(rows, tile, part, covariance, rule, slice(None)),
            (width,),
            np.float64,
            rows.tile_size(),
        )
        if not signed:
            np.abs(shares, out=shares)
        if frame_kind(X):
            return self._like_input(shares, X)
        return pd.DataFrame(shares, columns=self._features(), copy=False)

    def verdicts(self, X: Data, *, history: Data | None = None, causes: int = 3) -> Any:
        """A frame of each row's ``verdict`` and statistics, with the leading causes of an alarm.

        The verdict is ``"normal"``, ``"alarm"`` or ``"unreadable"``. ``missing`` counts the row's
        empty cells. Then come ``cause_1``, ``direction_1`` (``"high"`` or ``"low"``), ``share_1``,
        and so on; they are empty for a normal row, and for a later cause with less than a tenth.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        history : array or frame of shape (m, p), optional
            The rows just before ``X``, for lags and a run rule.
        causes : int
            How many causes to list for each row.

        Returns
        -------
        frame with n rows
        """
        rows, before = self._rows(X, history)
        causes = min(check_int("causes", causes, 0), self.n_features_in_)
        t2, spe, score = self._measure_rows(rows, before)
        alarm, unreadable = score > self.rule_.limit, score == np.inf
        columns = {
            "verdict": np.array(["normal", "alarm", "unreadable"], object)[alarm + 1 * unreadable],
            "score": score,
            "t2": t2,
            "spe": spe,
            "missing": rows.source.map(_count_missing, (), np.int64, rows.tile_size()),
        }
        names = np.array(self._features(), object)
        leading = self._leading(rows, alarm, causes)
        for rank, (positions, shares) in enumerate(leading.transpose(2, 1, 0), 1):
            named = np.abs(shares) > (_LEAST_CAUSE if rank > 1 else 0)
            direction = np.array(["low", "high", None])[
                np.where(named & ~unreadable, shares > 0, 2)
            ]
            columns[f"cause_{rank}"] = np.where(named, names[positions.astype(int)], np.array(None))
            columns[f"direction_{rank}"] = direction
            columns[f"share_{rank}"] = np.where(named, np.abs(shares), np.nan)
        return _frame(columns, X)

    def project(self, X: Data, n_components: int | None = None, *, history: Data = None) -> Any:
        """The rows' scores on the leading components; by default, on those that T² covers.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        n_components : int, optional
        history : array or frame of shape (m, p), optional
            The rows just before ``X``, for lags and a run rule.

        Returns
        -------
        frame of shape (n, n_components)
        """
        rows, _ = self._rows(X, history)
        covariance = self.covariance_
        count = covariance.k if n_components is None else n_components
        count = check_int("n_components", count, 1, len(covariance.variances))

        def work(tile: Tile, part: slice) -> Array:
            block = rows.preprocess(tile, part)
            readable = ~rows.unreadable(np.isnan(block))
            block[readable] = covariance.shrunk.conditional_mean(block[readable])
            return block @ covariance.components[:count].T

        scores = rows.source.map(work, (count,), np.float64, rows.tile_size())
        return labelled(scores, X, component_names(count))

    def _measure(self, X: Data, history: Data | None) -> Array:
        self._check_fitted()
        if (
            type(X) is np.ndarray
            and X.shape[1:] == (self.n_features_in_,)
            and 0 < len(X) <= _FEW_ROWS
            and X.dtype.kind in "iuf"
            and self.rule_.run == 1
            and (statistics := measure_plain(X, self.recipe_, self.covariance_, self.rule_))
            is not None
        ):
            return statistics
        return self._measure_rows(*self._rows(X, history))

    def _measure_rows(self, rows: MonitorRows, before: MonitorRows | None) -> Array:
        covariance, rule = self.covariance_, self.rule_
        statistics = measure(rows, covariance, rule)
        if rule.run > 1:
            earlier = np.empty(0) if before is None else measure(before, covariance, rule)[SCORE]
            statistics[SCORE] = rule.run_scores(statistics[SCORE], earlier)
        return statistics

    def _rows(self, X: Data, history: Data | None) -> tuple[MonitorRows, MonitorRows | None]:
        """The new rows, and as much of the history as bears on them."""
        source = self._open(X, missing=True).in_float64()
        rule = self.rule_
        rows = MonitorRows(source, rule.max_missing)
        if history is None or not rule.history_rows or np.shape(history)[:1] == (0,):
            return rows.lagged(rule.lags), None
        earlier = self._open(history, missing=True)
        count = earlier.shape[0]
        tile = tiles.dense(earlier.read(slice(max(count - rule.history_rows, 0), count)))
        before = replace(rows, source=open_source(tile, self.recipe_, missing=True).in_float64())
        return rows.lagged(rule.lags, before.cells(tile)), before.lagged(rule.lags)

    def _leading(self, rows: MonitorRows, alarm: Array, count: int) -> Array:
        covariance, rule = self.covariance_, self.rule_

        def work(tile: Tile, part: slice) -> Array:
            leading = np.zeros((tile.shape[0], 2, count))
            if count and len(which := np.flatnonzero(alarm[part])):
                shares = signed_shares(rows, tile, part, covariance, rule, which)
                leading[which] = largest_shares(shares, count)
            return leading

        return rows.source.map(work, (2, count), np.float64, rows.tile_size())

    def _features(self) -> list[Any]:
        return self._column_labels(np.ones(self.n_features_in_, bool))


def _count_missing(tile: Tile, _: slice) -> Array:
    return np.isnan(tiles.dense(tile)).sum(axis=1)


def _frame(columns: dict[str, Array], like: Data) -> Any:
    """A frame of the input's kind; a pandas one for an array."""
    kind = frame_kind(like)
    return frame_of(columns, kind, like.index if kind == "pandas" else None)
