"""Reading a fit: which rows and columns make each component, and which rows do not fit."""

from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.linalg import safe_divide
from eigenlens.core.parameters import check_fraction, check_int
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import component_names, counted, listed
from eigenlens.frames.join import join_sheet
from eigenlens.frames.kinds import frame_kind
from eigenlens.models.applied import AppliedModel, feature_names, row_ids
from eigenlens.sources.missing import find_missing
from eigenlens.sources.open import open_source
from eigenlens.stats.distances import hotelling_t2
from eigenlens.stats.limits import (
    orthogonal_limit,
    spe_limit_new_row,
    t2_limit_fitted_row,
    t2_limit_new_row,
)
from eigenlens.stats.recipe import Recipe
from eigenlens.study.diagnostics import column_correlations, row_lengths
from eigenlens.study.outliers import Limits, row_kinds

# Half of a Gaussian component's variance lies in 12% of the rows. At this share it is "a few".
_FEW_ROWS = 0.03
# The fitted rows reproduce the model's variances to this share.
_SLACK = 1e-3
# A distance from the subspace below this share of a typical row's length is rounding.
_ROUNDING = {"float32": 1e-4, "float64": 1e-7}


def interpret(
    model: Any, X: Data, *, n_components: int | None = None, false_alarm: float = 0.05
) -> "Interpretation":
    """The tables for reading a fitted model. Each is computed when it is first asked for.

    Parameters
    ----------
    model : fitted PCA
    X : array, sparse matrix or frame of shape (n, p)
        The table that it was fitted on. NaN marks a missing cell. Other rows are recognised, and
        their distances are judged by the model's limits, not by their own.
    n_components : int, optional
        Read only the first few components.
    false_alarm : float
        The chance that a clean Gaussian table has any row called unusual.

    Returns
    -------
    Interpretation

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> reading = el.interpret(el.PCA(2).fit(X), X)
    >>> reading.column_contributions["PC1"].round().tolist()
    [13.0, 1.0, 73.0, 13.0]
    """
    fit = AppliedModel.of(model, X)
    most = model.n_components_
    k = most if n_components is None else check_int("n_components", n_components, 0, most)
    return Interpretation(fit, k, check_fraction("false_alarm", false_alarm))


@dataclass(frozen=True, eq=False)
class Supplementary:
    """Rows or columns placed on the components without having shaped them.

    Attributes
    ----------
    coordinates : frame with a column per component
        Scores for rows; correlations with the components for columns.
    cos2 : frame of the same shape
        The share of each one's squared length that each component holds.
    """

    coordinates: pd.DataFrame
    cos2: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Interpretation:
    """Frames with a row per row or column of the table, and a column per component.

    Attributes
    ----------
    scores : frame
        Never whitened.
    row_contributions, column_contributions : frames
        The percentage of a component that each supplies.
    row_cos2, column_cos2 : frames
        The share of each one's squared length that a component holds.
    correlations : frame
        Of the preprocessed columns with the scores; 0 for a constant one.
    distances : frame
        Each row's ``score_distance`` within the subspace, in standard deviations; its
        ``orthogonal_distance`` from it, in preprocessed units; the ``excess``, which is the larger
        of the two over its limit; and whether that makes it ``unusual``.
    limits
        The cutoffs of those two distances; infinite where one cannot be judged.
    unusual_rows : frame
        Those beyond a limit, worst first, with the ``reason``: ``score``, ``residual`` or ``both``.
    carriers : frame indexed by component
        The ``rows_for_half`` of its variance, the ``top_row`` and its ``top_share``. It is
        ``carried`` when they are one row or at most 3% of the rows, and the top is beyond chance.
    notes : list of str
    """

    fit: AppliedModel
    n_components: int
    false_alarm: float
    #: Whether the rows are known to be among those fitted, as a sample of a scanned file is.
    fitted_rows: bool = False

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self._by_row(self._scores)

    @cached_property
    def row_contributions(self) -> pd.DataFrame:
        return self._by_row(100 * self._row_shares)

    @cached_property
    def row_cos2(self) -> pd.DataFrame:
        return self._by_row(safe_divide(self._scores**2, self._lengths[:, :1]))

    @cached_property
    def column_contributions(self) -> pd.DataFrame:
        return self._by_column(100 * self.fit.components[: self.n_components].T ** 2)

    @cached_property
    def correlations(self) -> pd.DataFrame:
        model, k = self.fit.model, self.n_components
        if hasattr(model, "unseen_variance_") and self.is_training:
            # The noise of the missing cells adds to a variance, but goes with no column.
            deviations = np.sqrt(np.maximum(model.explained_variance_ - model.unseen_variance_, 0))
            spreads = np.sqrt(model.recipe_.columns.variances)
            loadings = (self.fit.components.T * deviations)[:, :k]
            return self._by_column(safe_divide(loadings, spreads[:, None]))
        return self._by_column(column_correlations(self.fit.source, self._standard_scores()))

    @cached_property
    def column_cos2(self) -> pd.DataFrame:
        return self.correlations**2

    @cached_property
    def limits(self) -> Limits:
        source, model, k = self.fit.source, self.fit.model, self._rank
        rate, count = self.false_alarm / (2 * source.shape[0]), model.n_samples_
        if self.is_training:
            inside = t2_limit_fitted_row(k, source.shape[0], rate)
            outside = orthogonal_limit(np.sqrt(self._lengths[:, 1]), rate)
        else:
            inside = t2_limit_new_row(k, count, rate) if 0 < k < count else np.inf
            residual = self._residual_variance
            largest = model.explained_variance_[min(k, model.n_components_ - 1)] if k else residual
            outside = np.sqrt(spe_limit_new_row(residual, min(largest, residual), k, count, rate))
        rounding = _ROUNDING[source.precision.name] * np.sqrt(self._lengths[:, 0].mean())
        return Limits(float(np.sqrt(inside)), float(max(outside, rounding)))

    @cached_property
    def is_training(self) -> bool:
        """Whether these are the fitted rows: as many, and as far from the centre and subspace."""
        model, source = self.fit.model, self.fit.source
        if self.fitted_rows:
            return True
        if source.shape[0] != round(model.n_samples_):
            return False
        if source.missing:
            return bool(find_missing(source)[1].sum() == getattr(model, "n_missing_", 0))
        expected = np.array([model.total_variance_, self._residual_variance])
        found = self._lengths.sum(axis=0) / max(source.shape[0] - 1, 1)
        return bool(np.allclose(found, expected, _SLACK, _ROUNDING["float32"] * expected[0]))

    @property
    def _residual_variance(self) -> float:
        model = self.fit.model
        return float(max(model.total_variance_ - model.explained_variance_[: self._rank].sum(), 0))

    @cached_property
    def distances(self) -> pd.DataFrame:
        variances = self.fit.model.explained_variance_[: self._rank]
        inside = np.sqrt(hotelling_t2(self._scores[:, : self._rank], variances))
        outside = np.sqrt(self._lengths[:, 1])
        excess = np.maximum(*map(safe_divide, (inside, outside), astuple(self.limits)))
        columns = {"score_distance": inside, "orthogonal_distance": outside, "excess": excess}
        return pd.DataFrame({**columns, "unusual": excess > 1}, row_ids(self.fit.source))

    @cached_property
    def unusual_rows(self) -> pd.DataFrame:
        rows = self.distances[self.distances["unusual"].to_numpy()].drop(columns="unusual")
        kinds = row_kinds(rows.to_numpy(), astuple(self.limits))
        rows["reason"] = np.array(["", "score", "residual", "both"])[kinds]
        return rows.sort_values("excess", ascending=False, kind="stable")

    @cached_property
    def carriers(self) -> pd.DataFrame:
        (rows, k), ids, records = self._scores.shape, row_ids(self.fit.source), []
        chance = t2_limit_fitted_row(1, rows, self.false_alarm / (rows * max(k, 1)))
        for shares in self._row_shares.T:
            half = min(int(np.searchsorted(np.cumsum(np.sort(shares)[::-1]), 0.5)) + 1, rows)
            carried = half <= max(_FEW_ROWS * rows, 1) and shares.max() * (rows - 1) > chance
            records.append((half, ids[int(shares.argmax())], shares.max(), carried))
        names = pd.Index(self._names, name="component")
        return pd.DataFrame(records, names, ["rows_for_half", "top_row", "top_share", "carried"])

    @cached_property
    def notes(self) -> list[str]:
        notes = []
        for name, carrier in self.carriers[self.carriers["carried"].to_numpy(bool)].iterrows():
            rows = self.scores[name].abs().nlargest(carrier["rows_for_half"]).index
            notes.append(
                f"Half of the variance of {name} comes from {counted(len(rows), 'row')}: "
                f"{listed(rows)}."
            )
        if self.fit.source.missing:
            notes.append("Missing cells take the values and variances that the model expects.")
        return notes

    def supplementary_rows(self, X: Data) -> Supplementary:
        """Place further rows, which have the model's columns.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)

        Returns
        -------
        Supplementary
        """
        other = interpret(self.fit.model, X, n_components=self.n_components)
        return Supplementary(other.scores, other.row_cos2)

    def supplementary_columns(self, columns: Data) -> Supplementary:
        """Place further numeric columns on the same rows. pandas objects are joined by index.

        They pass through the recipe's steps on cells, and the rows' own levels and gains, so a
        copy of an active column lands exactly on it.

        Parameters
        ----------
        columns : array, series or frame with a row for each fitted row

        Returns
        -------
        Supplementary
        """
        active = self.fit.source
        if frame_kind(columns) or np.ndim(columns) == 1:
            columns = join_sheet(columns, active.index, active.shape[0], "the new table").frame
        source = open_source(columns, Recipe(), missing=True)
        correlations = column_correlations(active, self._standard_scores(), source)
        names = pd.Index(source.names or range(source.shape[1]), name="feature")
        coordinates = pd.DataFrame(correlations, names, pd.Index(self._names, name="component"))
        return Supplementary(coordinates, coordinates**2)

    @cached_property
    def _scores(self) -> Array:
        return self.fit.scores(self.n_components)

    @cached_property
    def _lengths(self) -> Array:
        return row_lengths(self.fit, self._scores)

    @property
    def _rank(self) -> int:
        return int(min(self.n_components, self.fit.model.rank_))

    @property
    def _names(self) -> list[str]:
        return component_names(self.n_components)

    def _standard_scores(self) -> Array:
        """Scores in standard deviations; zero along components that are only rounding."""
        deviations = np.sqrt(self.fit.model.explained_variance_[: self.n_components])
        deviations[self._rank :] = np.inf
        return np.asarray(self._scores / deviations)

    @property
    def _row_shares(self) -> Array:
        squares = self._standard_scores() ** 2
        return safe_divide(squares, squares.sum(axis=0))

    def _by_row(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, row_ids(self.fit.source), self._names)

    def _by_column(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, feature_names(self.fit.model), self._names)
