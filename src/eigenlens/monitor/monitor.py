"""A detector of defects and faults, trained on good rows, whose false-alarm rate holds."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from eigenlens.core.errors import InputError, UnsupportedRateWarning, warn
from eigenlens.core.parameters import check_choice, check_float, check_fraction, check_int
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data
from eigenlens.monitor.calibration import LIMITS, set_limits
from eigenlens.monitor.folds import ORDERS
from eigenlens.monitor.notes import beyond_support, fit_cautions, fit_notes
from eigenlens.monitor.predictions import MonitorScoringMixin
from eigenlens.monitor.rule import STATISTICS, AlarmRule
from eigenlens.monitor.screening import regular_rows
from eigenlens.monitor.training import FitConfig, train
from eigenlens.sources.dependence import group_codes, replicate_codes
from eigenlens.sources.learning import learn_steps


class Monitor(OutlierMixin, MonitorScoringMixin):
    """Alarms on rows that are unlike the good rows it was trained on.

    The score is a Mahalanobis distance over all directions, shrunk as far as the number of rows
    demands. Its limit is set on rows that the fit has not seen.

    Parameters
    ----------
    false_alarm : float
        The share of new good rows that alarm.
    n_components : int, float or "auto"
        How many components T² covers, or their share of the variance. SPE is the rest. The
        combined score does not depend on it.
    preprocess : str
        As for ``PCA``, but ``"standardize"`` by default.
    order : {"auto", "time", "shuffled"}
        Hold rows out in contiguous blocks, or at random. ``"auto"`` takes blocks unless the rows
        are merely sorted by a column.
    lags : int
        Judge each row together with this many rows before it.
    run : int
        Alarm only when this many rows in a row are over the limit. The limit is lowered so that
        ``false_alarm`` still holds.
    robust : bool
        Find the few bad rows among the training rows, and leave them out.
    statistic : {"combined", "t2", "spe", "either"}
        What the score is. ``"either"`` is the larger of T² and SPE, each over its own limit.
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
        What the fit assumed, and any reason to doubt its limit.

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

    saved = saves("calibration_", "n_samples_", "outliers_", "notes_", "cautions_")

    def __init__(
        self,
        false_alarm: float = 0.01,
        *,
        n_components: int | float | str = "auto",
        preprocess: str = "standardize",
        order: str = "auto",
        lags: int = 0,
        run: int = 1,
        robust: bool = False,
        statistic: str = "combined",
        limits: str = "held-out",
        shrinkage: float | str = "auto",
        max_missing: float = 0.75,
    ) -> None:
        self.false_alarm = false_alarm
        self.n_components = n_components
        self.preprocess = preprocess
        self.order = order
        self.lags = lags
        self.run = run
        self.robust = robust
        self.statistic = statistic
        self.limits = limits
        self.shrinkage = shrinkage
        self.max_missing = max_missing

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
        rule, config = self._settings()
        source = self._open_training(X, self.preprocess, missing=True)
        if groups is not None:
            config = replace(config, groups=group_codes(groups, source))
        elif self.order != "time" and not self.lags and self.run == 1:
            config = replace(config, groups=replicate_codes(learn_steps(source)))
        kept = regular_rows(source, config) if self.robust else None
        fit = train(source, config, kept)
        if self.statistic == "spe" and fit.covariance.k == fit.covariance.width:
            raise InputError(
                f"n_components={fit.covariance.k} leaves no residual, so SPE would never alarm; "
                "keep fewer components, or use another statistic"
            )
        rule, calibration = set_limits(fit, rule, self.limits)
        if caution := beyond_support(calibration):
            warn(caution, UnsupportedRateWarning)
        self.covariance_, self.rule_, self.calibration_ = fit.covariance, rule, calibration
        self.n_samples_ = source.shape[0]
        self.outliers_ = np.zeros(source.shape[0], bool) if kept is None else ~kept
        self.notes_ = fit_notes(fit, calibration, self.outliers_)
        self.cautions_ = fit_cautions(fit, calibration, self.robust)
        self._remember(fit.rows.source)
        return self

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
        return self._column_labels(self.recipe_.columns.constant)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _settings(self) -> tuple[AlarmRule, FitConfig]:
        check_choice("order", self.order, ORDERS)
        check_choice("statistic", self.statistic, STATISTICS)
        check_choice("limits", self.limits, LIMITS)
        check_choice("robust", self.robust, (False, True))
        rule = AlarmRule(
            check_fraction("false_alarm", self.false_alarm),
            self.statistic,
            check_int("lags", self.lags, 0),
            check_int("run", self.run),
            check_float("max_missing", self.max_missing, 0, 1),
        )
        if rule.history_rows and self.order == "shuffled":
            raise InputError(
                'lags and run need rows in time order, and order is "shuffled"; leave one out'
            )
        shrinkage = 0.0 if self.limits == "classical" else None
        if self.shrinkage != "auto":
            shrinkage = check_float("shrinkage", self.shrinkage, 0, 1)
        wanted: Any = None if self.n_components == "auto" else self.n_components
        order = "time" if rule.history_rows else self.order
        return rule, FitConfig(order, rule.max_missing, rule.lags, wanted, shrinkage)
