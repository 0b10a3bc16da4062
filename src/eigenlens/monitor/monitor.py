"""A detector of defects and faults, trained on good rows, whose false-alarm rate holds."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self, cast

import numpy as np
from sklearn.base import OutlierMixin

from eigenlens.core.devices import to_host
from eigenlens.core.errors import InputError, UnsupportedRateWarning, warn
from eigenlens.core.parameters import check_choice, check_float, check_fraction, check_int
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import counted
from eigenlens.frames.kinds import as_pandas, frame_kind
from eigenlens.frames.lookup import unknown
from eigenlens.monitor.baseline import AlarmRule
from eigenlens.monitor.covariance import ShrunkCovariance
from eigenlens.monitor.fitting import BaselineFit, fit_baseline
from eigenlens.monitor.notes import fit_cautions, fit_notes
from eigenlens.monitor.predictions import MonitorScoringMixin
from eigenlens.monitor.sensors import drifting, sensitivity
from eigenlens.monitor.training import Settings, regular_rows, train
from eigenlens.sources.dependence import group_codes, replicate_codes
from eigenlens.sources.learning import learn_steps
from eigenlens.sources.source import Source
from eigenlens.sources.stamps import is_dated, row_stamps

_CHOICES = {
    "row_order": ("auto", "time", "shuffled"),
    "statistic": ("combined", "t2", "spe", "either"),
    "limits": ("held-out", "classical", "training"),
    "drift": (False, True),
    "robust": (False, True),
}
_SIDES = {"low": -1, "both": 0, "high": 1}
# Rows are normal already if their alarms are within this many standard errors of the rate.
_ERRORS = 2
# A smaller weight would need thousands of rows of history.
_LEAST_SMOOTHING = 0.01


@dataclass(eq=False, repr=False)
class Monitor(OutlierMixin, MonitorScoringMixin):
    """Alarms on rows that are unlike the good rows it was trained on.

    A row's distance is a Mahalanobis distance from the nearest operating mode. In a time series,
    what drifted in training is judged by its changes and relations, and moving averages find small
    lasting shifts. One limit covers it all, and is set on rows that the fit has not seen.

    Parameters
    ----------
    false_alarm : float
        The share of new good rows that alarm.
    modes : int or "auto"
        The number of operating modes, each with a PCA of its own. ``"auto"`` adds modes for as
        long as held-out rows gain.
    sides : mapping, optional
        Columns that may alarm only when ``"low"``, or only when ``"high"``.
    drift : bool
        Allow for columns that wander, if the rows are in time order.
    smoothing : float or "auto"
        The weight of the newest row in the moving averages; 1 turns them off. ``"auto"`` is 0.2
        for a time series of 100 rows or more, and else 1.
    n_components : int, float or "auto"
        How many components T² covers, or their share of the variance. SPE is the rest. The
        combined score does not depend on it.
    preprocess : str
        As for ``PCA``, but ``"standardize"`` by default.
    row_order : {"auto", "time", "shuffled"}
        Whether the rows are a time series, or their order means nothing. ``"auto"`` reads that from
        their time stamps, or else from the rows.
    lags : int
        Judge each row together with this many rows before it.
    run : int
        Alarm only when this many rows in a row are over the limit. The limit is lowered so that
        ``false_alarm`` still holds.
    robust : bool
        Find the few bad rows among the training rows, and leave them out.
    statistic : {"combined", "t2", "spe", "either"}
        What the score is. ``"either"`` is the larger of T² and SPE, each over its own limit.
        Only ``"combined"`` with held-out limits has modes, sides, drift and smoothing.
    limits : {"held-out", "classical", "training"}
        The F and Jackson–Mudholkar limits and the training percentile are for matching a
        standard; they do not keep the rate.
    shrinkage : float or "auto"
        From 0, the sample covariance, to 1, a sphere. ``"auto"`` maximises the held-out
        likelihood; with classical limits it is 0.
    max_missing : float
        A row that lacks a larger share of its cells is unreadable, and alarms.

    Attributes
    ----------
    limit_, t2_limit_, spe_limit_ : float
        The limit of the score, and what T² and SPE each exceed at the rate ``false_alarm``.
    offset_ : float
        ``-limit_``, as in scikit-learn.
    sensitivity_ : array of shape (p,)
        For each column, the smallest lasting shift that alarms half the time.
    n_modes_ : int
    drifting_features_ : list
        The columns that have no normal range.
    history_rows_ : int
        How many earlier rows bear on a row's verdict.
    n_components_, shrinkage_
    components_, explained_variance_, explained_variance_ratio_
        As for ``PCA``. With lags, the columns of the row come first, then those of the row before.
    calibration_ : Calibration
        How the limit was found, and the lowest rate that the rows support.
    outliers_ : boolean array of shape (n,)
        The training rows that a robust fit left out.
    constant_features_ : list
        The columns that did not vary. A row in which one moves is an alarm.
    notes_, cautions_ : list of str
        What the fit assumed, and any reason to doubt its limit. Each caution is also raised as an
        ``UnsupportedRateWarning``.
    reading_ : dict
        The options with which ``monitor fit`` read its table.

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> random = np.random.default_rng(0)
    >>> good = random.normal(size=(500, 1)) + 0.1 * random.normal(size=(500, 3))
    >>> monitor = el.Monitor(false_alarm=0.01).fit(good)
    >>> monitor.predict([[1.0, 1.0, 1.0], [1.0, 1.0, -1.0]])
    array([ 1, -1])
    """

    false_alarm: float = 0.01
    _: KW_ONLY
    modes: int | str = "auto"
    sides: Mapping[Any, str] | None = None
    drift: bool = True
    smoothing: float | str = "auto"
    n_components: int | float | str = "auto"
    preprocess: str = "standardize"
    row_order: str = "auto"
    lags: int = 0
    run: int = 1
    robust: bool = False
    statistic: str = "combined"
    limits: str = "held-out"
    shrinkage: float | str = "auto"
    max_missing: float = 0.75

    saved = saves("calibration_", "n_samples_", "outliers_", "notes_", "cautions_", "reading_")

    def fit(self, X: Data, y: object = None, groups: Data | None = None) -> Self:
        """Learn what good rows look like, and set the limit.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            Good rows, in time order if they have one. NaN marks a missing cell.
        y : ignored
        groups : array or series of shape (n,), optional
            Rows with one label, such as the replicates of a sample, are held out together. By
            default, near-duplicate rows are.

        Returns
        -------
        self
        """
        source = self._open_training(X, self.preprocess, missing=True)
        fit, outliers, self.cautions_ = self._learn(source, X, groups)
        self.baseline_, self.updates_, self.calibration_ = fit.baseline, [], fit.calibration
        self.n_samples_, self.outliers_ = source.shape[0], outliers
        self.notes_ = list(fit_notes(fit, outliers))
        self.reading_: dict[str, Any] = {}
        self._remember(fit.training.rows.source)
        return self

    def update(self, X: Data, groups: Data | None = None) -> Self:
        """Learn a new normal from more good rows. What was normal before stays normal.

        The rows get a baseline of their own, and a row then alarms only if no baseline passes it.
        Rows that already alarm no more often than they should change nothing.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            Good rows, in time order if they have one.
        groups : array or series of shape (n,), optional
            As for ``fit``.

        Returns
        -------
        self
        """
        scores = -to_host(self.score_samples(X))
        scores = scores[scores < np.inf]
        alarms, expected = np.sum(scores > self.limit_), len(scores) * self.rule_.false_alarm
        rows = counted(len(scores), "more good row")
        if len(scores) and alarms <= expected + _ERRORS * np.sqrt(expected):
            self.notes_ = [*self.notes_, f"An update with {rows} found them normal already."]
            return self
        source = self._open_training(self._matched(X), self.preprocess, missing=True)
        source = source.with_(names=getattr(self, "feature_names_in_", None))
        fit, outliers, cautions = self._learn(source, X, groups, "In an update: ")
        note = f"An update added a new normal from {rows}, of which {alarms:,} had alarmed."
        self.cautions_ = [*self.cautions_, *cautions]
        self.notes_ = [*self.notes_, note, *fit_notes(fit, outliers)]
        self.updates_ = [*self.updates_, (fit.training.rows.source.recipe, fit.baseline)]
        self.n_samples_ += source.shape[0]
        self.outliers_ = np.concatenate([self.outliers_, outliers])
        return self

    @property
    def sensitivity_(self) -> Array:
        """Each column's smallest lasting shift that alarms half the time, from the newest normal.

        It is in the column's own units, after any steps of the recipe. A column that drifts by
        itself is given its smallest sudden step, a constant one 0, and one that the recipe drops
        infinity.
        """
        return sensitivity(*self.baselines_[-1])

    @property
    def drifting_features_(self) -> list[Any]:
        """The columns that wandered in training, by themselves or with others."""
        return self._column_labels(np.any([drifting(*fit) for fit in self.baselines_], axis=0))

    @property
    def covariance_(self) -> ShrunkCovariance:
        """The covariance of all the training rows together."""
        return self.baseline_.covariance

    @property
    def limit_(self) -> float:
        """A row alarms when its score is above this."""
        return self.rule_.limit

    @property
    def offset_(self) -> float:
        """``decision_function`` is ``score_samples`` minus this."""
        return -self.rule_.limit

    @property
    def t2_limit_(self) -> float:
        """What T² alone exceeds at the rate ``false_alarm``."""
        return self.rule_.t2_limit

    @property
    def spe_limit_(self) -> float:
        """What SPE alone exceeds at the rate ``false_alarm``."""
        return self.rule_.spe_limit

    @property
    def shrinkage_(self) -> float:
        """The weight of the identity target in the shrunk covariance."""
        return self.covariance_.shrinkage

    @property
    def n_components_(self) -> int:
        """How many components T² covers."""
        return self.covariance_.k

    @property
    def components_(self) -> Array:
        """The kept components, shape (k, p × (lags + 1)); zero in constant columns."""
        varying = np.tile(~self.recipe_.columns.constant, self.rule_.lags + 1)
        components = np.zeros((self.n_components_, len(varying)))
        components[:, varying] = self.covariance_.components[: self.n_components_]
        return components

    @property
    def explained_variance_(self) -> Array:
        """The variances of the kept components."""
        return self.covariance_.variances[: self.n_components_]

    @property
    def explained_variance_ratio_(self) -> Array:
        """Their shares of the total."""
        return self.explained_variance_ / self.covariance_.variances.sum()

    @property
    def constant_features_(self) -> list[Any]:
        """The columns that did not vary in training."""
        dropped = self.recipe_.dropped(self.n_features_in_)
        return self._column_labels(self.recipe_.columns.constant & ~dropped)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _learn(
        self, source: Source, X: Data, groups: Data | None, prefix: str = ""
    ) -> tuple[BaselineFit, Array, list[str]]:
        """The fit, the rows that a robust one left out, and its cautions."""
        settings = self._settings(source, X, groups)
        kept = regular_rows(source, settings) if self.robust else None
        training = train(source, settings, kept)
        if self.statistic == "spe" and (k := training.covariance.k) == training.rows.width:
            raise InputError(
                f"n_components={k} leaves no residual, so SPE would never alarm; "
                "keep fewer components, or use another statistic"
            )
        fit = fit_baseline(training, settings)
        cautions = [prefix + caution for caution in fit_cautions(fit, self.robust)]
        for caution in cautions:
            warn(caution, UnsupportedRateWarning)
        return fit, np.zeros(source.shape[0], bool) if kept is None else ~kept, cautions

    def _settings(self, source: Source, X: Data, groups: Data | None) -> Settings:
        for name, choices in _CHOICES.items():
            check_choice(name, getattr(self, name), choices)
        rule = AlarmRule(
            check_fraction("false_alarm", self.false_alarm),
            self.statistic,
            check_int("lags", self.lags, 0),
            check_int("run", self.run),
            check_float("max_missing", self.max_missing, 0, 1),
        )
        modes = None if self.modes == "auto" else check_int("modes", self.modes)
        smoothing, shrinkage = None, 0.0 if self.limits == "classical" else None
        if self.smoothing != "auto":
            smoothing = check_float("smoothing", self.smoothing, _LEAST_SMOOTHING, 1)
        if self.shrinkage != "auto":
            shrinkage = check_float("shrinkage", self.shrinkage, 0, 1)
        if self.row_order == "shuffled" and (rule.history_rows or smoothing not in (None, 1)):
            raise InputError(
                'lags, run and smoothing need rows in time order, and row_order is "shuffled"; '
                "leave one out"
            )
        if standard := (self.statistic, self.limits) != ("combined", "held-out"):
            if modes not in (None, 1) or smoothing not in (None, 1) or self.sides:
                raise InputError(
                    'modes, sides and smoothing need statistic="combined" and limits="held-out"; '
                    "leave out one or the other"
                )
            modes = smoothing = 1
        order = "time" if rule.history_rows else self.row_order
        codes = None if groups is None else group_codes(groups, source)
        if groups is None and order != "time":
            codes = replicate_codes(learn_steps(source))
        stamped = bool(frame_kind(X) and is_dated(row_stamps(as_pandas(X))))
        return Settings(
            rule,
            self.limits,
            order,
            None if isinstance(k := self.n_components, str) and k == "auto" else cast(float, k),
            shrinkage,
            self.drift and not standard,
            modes,
            smoothing,
            self._sides(source),
            codes,
            stamped or self.row_order == "time",
        )

    def _sides(self, source: Source) -> Array | None:
        if self.sides is None:
            return None
        if not isinstance(self.sides, Mapping):
            raise InputError(f'sides={self.sides!r} cannot be used; write {{"length": "low"}}')
        names = [str(source.column_label(position)) for position in range(source.width)]
        sides = np.zeros(source.width)
        for name, side in self.sides.items():
            check_choice(f"sides[{name!r}]", side, _SIDES)
            if str(name) not in names:
                raise unknown("sides", str(name), names)
            sides[names.index(str(name))] = _SIDES[side]
        return sides if sides.any() else None
