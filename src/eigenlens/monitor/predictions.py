"""Everything that a fitted monitor says about new rows."""

from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_int
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.core.wording import component_names
from eigenlens.export.stages import Scale, Stage
from eigenlens.frames.kinds import as_pandas, frame_kind, frame_of, labelled
from eigenlens.models.base import Model
from eigenlens.monitor.baseline import SCORE, AlarmRule, Baseline
from eigenlens.monitor.events import MOST_CAUSES, EventLog, event_columns
from eigenlens.monitor.review import Reviewer
from eigenlens.monitor.stages import score_stages
from eigenlens.sources import tiles
from eigenlens.sources.stamps import row_stamps
from eigenlens.stats.recipe import Recipe

# An array of up to this many rows is scored without a source, whose set-up would cost more.
_FEW_ROWS = 64


class MonitorScoringMixin(Model):
    """The methods of a fitted ``Monitor``.

    None of them changes the model. Each takes ``history``, the rows that came just before ``X``; a
    monitor of a time series uses the last ``history_rows_`` of them.
    """

    baseline_: Baseline
    updates_: list[tuple[Recipe, Baseline]]

    saved = saves("baseline_", "updates_")
    _exported = "score", "score"

    @property
    def baselines_(self) -> list[tuple[Recipe, Baseline]]:
        """What ``fit`` learnt, then what each ``update`` added."""
        return [(self.recipe_, self.baseline_), *self.updates_]

    @property
    def rule_(self) -> AlarmRule:
        """The settings and limits."""
        return self.baseline_.rule

    @property
    def history_rows_(self) -> int:
        """How many earlier rows bear on a row's verdict."""
        return max(baseline.history_rows for _, baseline in self.baselines_)

    @property
    def n_modes_(self) -> int:
        """The number of operating modes, with those that updates added."""
        return sum(len(baseline.mixture) for _, baseline in self.baselines_)

    @property
    def features_(self) -> list[Any]:
        """The names of the columns, or else their positions."""
        return self._column_labels(np.ones(self.n_features_in_, bool))

    def predict(self, X: Data, *, history: Data | None = None) -> Array:
        """+1 for a normal row and −1 for an alarm.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        history : array or frame of shape (m, p), optional
            The rows just before ``X``.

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
            The rows just before ``X``.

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
            The rows just before ``X``.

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
            The rows just before ``X``.

        Returns
        -------
        frame of shape (n, 4)
        """
        t2, spe, score = self._measure(X, history)
        return _frame({"t2": t2, "spe": spe, "score": score, "alarm": score > self.rule_.limit}, X)

    def explain(self, X: Data, *, history: Data | None = None, signed: bool = False) -> Any:
        """A frame of each feature's share of each row's score. A row's shares add up to 1.

        With ``signed``, a share is negative where the feature is low: far below its range, or lower
        than the others predict.
        It is the combined score that is shared out, whichever ``statistic`` raises the alarm.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        history : array or frame of shape (m, p), optional
            The rows just before ``X``.
        signed : bool

        Returns
        -------
        frame of shape (n, p)
        """
        reviewer = self._reviewer(X, history)
        count, width = reviewer.rows.source.shape
        require_memory(8 * count * width, f"explaining {count:,} rows", "use verdicts or events")
        shares = reviewer.shares()
        if not signed:
            np.abs(shares, out=shares)
        if frame_kind(X):
            return self._like_input(shares, X)
        return pd.DataFrame(shares, columns=self.features_, copy=False)

    def verdicts(self, X: Data, *, history: Data | None = None, causes: int = 3) -> Any:
        """A frame of each row's ``verdict`` and statistics, with the leading causes of an alarm.

        The verdict is ``"normal"``, ``"alarm"`` or ``"unreadable"``. ``missing`` counts the row's
        empty cells. Then come ``cause_1``, ``direction_1`` (``"high"`` or ``"low"``), ``share_1``,
        and so on. They are empty for a normal or blank row, and for a later cause with less than a
        tenth of the score and half of the first cause's share. With several modes, ``mode`` is
        the last column.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        history : array or frame of shape (m, p), optional
            The rows just before ``X``.
        causes : int
            How many causes to list for each row.

        Returns
        -------
        frame with n rows
        """
        review = self._reviewer(X, history).review(check_int("causes", causes, 0))
        return _frame(review.columns(self.features_, self.n_modes_ > 1, causes), X)

    def events(self, X: Data, *, history: Data | None = None) -> Any:
        """A frame with a row for each run of alarms, and for each sensor that died or froze.

        ``start`` and ``end`` are the time stamps, or else the IDs, of its first and last rows.
        ``rows`` counts them and ``peak`` is their largest score. ``causes`` gives each leading
        feature's value at the peak beside its normal range, and ``features`` lists their names.
        ``kind`` is ``"alarm"``, ``"unreadable"``, ``"dead"`` or ``"frozen"``.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        history : array or frame of shape (m, p), optional
            The rows just before ``X``.

        Returns
        -------
        frame with 7 columns
        """
        reviewer, kind = self._reviewer(X, history), frame_kind(X)
        review, log = reviewer.review(MOST_CAUSES), EventLog(self.features_, self.baselines_)
        stamps = row_stamps(as_pandas(X)) if kind else pd.RangeIndex(len(review.score))
        log.add(reviewer.rows.source, stamps, review)
        return frame_of(event_columns(log.events(), stamps), kind)

    def project(self, X: Data, n_components: int | None = None, *, history: Data = None) -> Any:
        """The rows' scores on the leading components; by default, on those that T² covers.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        n_components : int, optional
        history : array or frame of shape (m, p), optional
            The rows just before ``X``.

        Returns
        -------
        frame of shape (n, n_components)
        """
        rows, covariance = self._reviewer(X, history).rows, self.baseline_.covariance
        count = covariance.k if n_components is None else n_components
        count = check_int("n_components", count, 1, len(covariance.variances))

        def work(window: Tile, part: slice) -> Array:
            block = rows.block(window, part)
            readable = ~np.isnan(block[:, : len(rows.spread)]).all(axis=1)
            block[readable] = covariance.shrunk.conditional_mean(block[readable])
            return block @ covariance.components[:count].T

        return labelled(rows.map(work, count), X, component_names(count))

    def _stages(self, method: str) -> list[Stage]:
        stages = score_stages(self.baselines_, self.n_features_in_)
        zero = {"score_samples": 0.0, "decision_function": self.rule_.limit}.get(method)
        return stages if zero is None else [*stages, Scale(zero, -1.0)]

    def _measure(self, X: Data, history: Data | None) -> Array:
        self._check_fitted()
        if (
            type(X) is np.ndarray
            and X.shape[1:] == (self.n_features_in_,)
            and 0 < len(X) <= _FEW_ROWS
            and X.dtype.kind in "iuf"
            and not self.updates_
            and (statistics := self.baseline_.measure_plain(X, self.recipe_)) is not None
        ):
            return statistics
        return self._reviewer(X, history).statistics()

    def _reviewer(self, X: Data, history: Data | None) -> Reviewer:
        source, before = self._open(X, missing=True), None
        if history is not None and (depth := self.history_rows_) and np.shape(history)[:1] != (0,):
            earlier = self._open(history, missing=True).with_rows_counted()
            count = earlier.shape[0]
            before = tiles.dense(earlier.read(slice(max(count - depth, 0), count)))
        return Reviewer(source, self.baselines_, before)


def _frame(columns: dict[str, Array], like: Data) -> Any:
    """A frame of the input's kind; a pandas one for an array."""
    kind = frame_kind(like)
    return frame_of(columns, kind, like.index if kind == "pandas" else None)
