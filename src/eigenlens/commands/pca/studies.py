"""Fitting the model for ``analyze``, and running the studies on it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from eigenlens.commands.pca.settings import Settings, read_options, with_options
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import component_names, listed
from eigenlens.frames.table import Table, is_sparse
from eigenlens.frames.vocabulary import names_a_clock, names_a_subject
from eigenlens.io.tables.scan.table import ScannedTable
from eigenlens.models.adjusted import batches_of
from eigenlens.models.pca import PCA
from eigenlens.models.probabilistic import ProbabilisticPCA
from eigenlens.selection.choose_k import Choice, choose_k
from eigenlens.sources.dependence import row_dependence
from eigenlens.sources.missing import count_missing_and_lowest
from eigenlens.sources.open import open_source
from eigenlens.sources.sampling import random_positions
from eigenlens.stats.dependence import FEWEST_UNITS, Dependence
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.steps import CELL_STEPS
from eigenlens.study.associate import associate
from eigenlens.study.interpret import Interpretation, interpret
from eigenlens.study.routes import RouteComparison, compare_routes
from eigenlens.study.stability.stability import Stability, stability

Result = TypeVar("Result")

#: Stability and associations cover at most this many components.
MOST_STUDIED = 10
# Routes are compared on at most this many rows; each is a fit of its own.
_MOST_ROUTE_ROWS = 20_000
# Fewer rows cannot be resampled to any purpose.
_FEWEST_RESAMPLED = 8
# Batches with fewer rows than this, on average, each take a degree of freedom that matters.
_SMALL_BATCH = 20


@dataclass(frozen=True, eq=False)
class Studies:
    """A table, its model, and what each study found. A study that did not apply is None.

    ``n_missing`` counts the missing cells of each column.
    """

    table: Table
    settings: Settings
    model: Any
    n_missing: pd.Series
    choice: Choice
    reading: Interpretation
    stability: Stability | None
    associations: pd.DataFrame | None
    routes: RouteComparison | None
    notes: list[str]
    dependence: Dependence
    #: The label that was taken for the groups because of its name.
    subject: str | None
    #: The scores that were tested against the labels, which may go beyond those kept.
    tested: pd.DataFrame

    @property
    def read(self) -> int:
        """How many components the findings speak of: those asked for, or else those supported."""
        asked = self.settings.n_components is not None
        return int(min(self.model.rank_, self.model.rank_ if asked else max(self.choice.k, 1)))

    @property
    def intervals(self) -> Stability | None:
        """The stability, unless it is that of a sample, whose intervals are not the model's."""
        return self.stability if len(self.table.values) == self.model.n_samples_ else None


def run_studies(table: Table, settings: Settings, scan: ScannedTable | None = None) -> Studies:
    """Choose k, fit, and study the fit. With a ``scan``, the table is a sample of its rows."""
    values, recipe = table.values, settings.recipe
    groups, subject = dependence_of(table, settings)
    n_missing, lowest = missing_by_column(values)
    choice = choose_k(
        _free_rows(table, settings) if groups.groups is None else values,
        recipe,
        groups=groups,
        max_error=settings.max_error,
        quick=settings.quick,
    )
    model, n_missing = fit_model(values if scan is None else scan, n_missing, choice, settings)
    probabilistic = isinstance(model, ProbabilisticPCA)
    if hasattr(model, "leading_variances_"):
        choice = choice.with_variances(model.leading_variances_, model.total_variance_)
    reading = replace(interpret(model, values), fitted_rows=True)

    notes = [*(_em_notes(model) if probabilistic else ()), *choice.notes]
    studied = min(model.rank_, MOST_STUDIED)
    if model.rank_ > studied:
        notes.append(f"Stability and associations cover the first {studied} components.")
    resample = not settings.quick and len(values) >= _FEWEST_RESAMPLED
    if not resample:
        why = "as asked" if settings.quick else "because there are too few rows"
        notes.append(f"Resampling was skipped, {why}: ties and intervals are not assessed.")

    def optional(name: str, study: Callable[[], Result]) -> Result | None:
        try:
            return study() if studied else None
        except InputError as error:
            notes.append(f"{name} was left out: {error}.")
            return None

    steady = None
    if resample:
        steady = optional(
            "Stability", lambda: stability(values, studied, recipe, groups=groups, model=model)
        )
    tested = reading.scores.iloc[:, :studied]
    if table.labels.shape[1]:
        tested = _with_later_scores(tested, model, values, len(choice.variances))
    linked = associations_of(tested, table.labels, settings, groups)
    routes = optional(
        "The comparison of scalings",
        lambda: _routes(table, settings, lowest, groups, resample, notes),
    )
    notes += [note for study in (steady, routes) if study for note in study.notes]
    notes = list(dict.fromkeys(notes))
    return Studies(
        table,
        settings,
        model,
        n_missing,
        choice,
        reading,
        steady,
        linked,
        routes,
        notes,
        groups,
        subject,
        tested,
    )


def associations_of(
    scores: pd.DataFrame, labels: pd.DataFrame, settings: Settings, dependence: Dependence
) -> pd.DataFrame | None:
    """The scores against the labels, which share their rows; None if either is empty."""
    if unknown := [name for name in settings.order if name not in labels]:
        raise no_such_label("order", unknown, labels)
    if dependence.groups is None and (batches := _small_batches(labels, settings)) is not None:
        dependence = Dependence(batches, given=True)
    labels = labels.drop(columns=list(settings.adjust))
    if not (labels.shape[1] and scores.shape[1]):
        return None
    order = {name: levels for name, levels in settings.order.items() if name in labels}
    return associate(scores.iloc[:, :MOST_STUDIED], labels, order=order, groups=dependence)


def _small_batches(labels: pd.DataFrame, settings: Settings) -> Array | None:
    """The rows' batches, if removing them took so many degrees of freedom that tests must know."""
    for name in settings.adjust:
        if batches_of(labels[name]) and _SMALL_BATCH * labels[name].nunique() > len(labels):
            return np.asarray(pd.factorize(labels[name])[0])
    return None


def _free_rows(table: Table, settings: Settings) -> pd.DataFrame:
    """The table; or, after such an adjustment, as many rows of contrasts as are still free."""
    values, batches = table.values, _small_batches(table.labels, settings)
    if batches is None or settings.max_error is not None or values.isna().any(axis=None):
        return values
    parts = [
        helmert(len(rows)) @ rows for rows in (x.to_numpy() for _, x in values.groupby(batches))
    ]
    contrasts = np.vstack(parts)
    # One more row makes up for the centring that is still to come.
    reflected = np.vstack([contrasts, np.zeros(values.shape[1])])
    axis = np.append(np.ones(len(contrasts)), 1 - np.sqrt(len(reflected)))
    reflected -= np.outer(axis, axis @ reflected) * (2 / (axis @ axis))
    scale = np.sqrt(len(contrasts) / (len(values) - 1))
    return pd.DataFrame(reflected * scale + values.mean().to_numpy(), columns=values.columns)


def dependence_of(table: Table, settings: Settings) -> tuple[Dependence, str | None]:
    """How the rows hang together, and the label that says so without having been named."""
    labels, subject = table.labels, None
    if settings.groups is None:
        subject = next(
            (
                str(name)
                for name, cells in labels.items()
                if names_a_subject(name) and FEWEST_UNITS <= cells.nunique() <= cells.count() / 2
            ),
            None,
        )
    if (
        groups := groups_of(labels, replace(settings, groups=settings.groups or subject))
    ) is not None:
        return Dependence(groups.to_numpy(), given=True), subject
    dated = any(
        (cells.dtype.kind == "M" or (names_a_clock(name) and cells.dtype.kind in "iuf"))
        and cells.is_monotonic_increasing
        and cells.is_unique
        for name, cells in labels.items()
    )
    if settings.method == "mixed":
        return Dependence(), None
    source = open_source(table.values, Recipe.parse(settings.recipe), missing=True)
    return row_dependence(source, dated=dated), None


def _with_later_scores(
    scores: pd.DataFrame, model: Any, values: pd.DataFrame, rank: int
) -> pd.DataFrame:
    """The kept scores and the next ones: a label may go with a component too weak to keep."""
    kept, count = scores.shape[1], min(rank, MOST_STUDIED)
    if count <= kept:
        return scores
    if isinstance(model, ProbabilisticPCA):
        residuals = np.nan_to_num(np.asarray(model.residuals(values, units="preprocessed")))
        later = PCA(count - kept).set_output(transform="default").fit_transform(residuals)
    else:
        wider = PCA(count, preprocess=model.preprocess).set_output(transform="default")
        later = wider.fit_transform(values)[:, kept:]
    return pd.DataFrame(np.hstack([scores, later]), scores.index, component_names(count))


def _em_notes(model: Any) -> Iterator[str]:
    if model.empty_rows_:
        yield f"Without any value, so placed at the centre: rows {listed(model.empty_rows_)}."
    if not model.converged_:
        yield f"EM had not converged after {model.n_iter_} passes; try fewer components."


def groups_of(labels: pd.DataFrame, settings: Settings) -> pd.Series | None:
    """A code for each row, by the label ``settings.groups``. A row without one stands alone."""
    if settings.groups is None:
        return None
    if settings.groups not in labels:
        raise no_such_label("groups", [settings.groups], labels)
    codes, known = pd.factorize(labels[settings.groups])
    return pd.Series(np.where(codes < 0, len(known) + np.arange(len(codes)), codes), labels.index)


def no_such_label(setting: str, names: list[str], labels: pd.DataFrame) -> InputError:
    """The error for a setting that names a label which is not there."""
    return InputError(
        f"{setting} names {listed(names)}, which is not among the labels "
        f"({listed(labels.columns) or 'there are none'}); check the spelling, give the metadata, "
        "or make a numeric column a label with --label"
    )


def _routes(
    table: Table,
    settings: Settings,
    lowest: float,
    groups: Dependence,
    resample: bool,
    notes: list[str],
) -> RouteComparison | None:
    """The chosen recipe beside the usual alternatives."""
    values, labels = table.values, table.labels.drop(columns=list(settings.adjust))
    if values.shape[1] < 2:
        return None
    own = Recipe.parse(settings.recipe)
    recipes = [str(own), "center", "standardize"]
    if not CELL_STEPS.keys() >= set(own.steps):
        # Nobody who normalises rows or chooses columns would go without that.
        recipes[1:] = [str(own.unlearnt(scaling)) for scaling in recipes[1:]]
    elif lowest >= 0 and not settings.adjust:
        # Most columns of a sparse table have no IQR.
        recipes.append("log1p+center" if is_sparse(values) else "log1p+iqr")
    rows = random_positions(len(values), _MOST_ROUTE_ROWS)
    if len(rows) < len(values):
        notes.append(f"Scalings were compared on a random {len(rows):,} rows.")
        values, labels = values.iloc[rows], labels.iloc[rows]
        groups = groups.take(rows)
    return compare_routes(
        values,
        list(dict.fromkeys(recipes)),
        labels if labels.shape[1] else None,
        order={name: levels for name, levels in settings.order.items() if name in labels},
        groups=groups,
        n_resamples=None if resample else 0,
    )


def fit_model(
    data: Data, n_missing: pd.Series, choice: Choice, settings: Settings
) -> tuple[Any, pd.Series]:
    """The fitted model, and each column's missing cells.

    For a scanned file, the ``n_missing`` given are those of a sample. The file is searched for the
    others only if the sample has some, or plain PCA meets one.
    """
    if not isinstance(data, ScannedTable):
        return _unfitted(n_missing, choice, settings).fit(data), n_missing
    if not n_missing.any() and settings.method == "pca":
        try:
            return _unfitted(n_missing, choice, settings).fit(data), n_missing
        except InputError:
            if not (n_missing := missing_by_column(data)[0]).any():
                raise
    else:
        n_missing = missing_by_column(data)[0]
    return _unfitted(n_missing, choice, settings).fit(data), n_missing


def missing_by_column(data: Data) -> tuple[pd.Series, float]:
    """The missing cells of each column, and the lowest value of all (or 0, if that is lower)."""
    counts, lowest = count_missing_and_lowest(open_source(data, Recipe()))
    return pd.Series(counts, list(data.columns)), lowest


def _unfitted(n_missing: pd.Series, choice: Choice, settings: Settings) -> Any:
    k = settings.n_components
    if k is None:
        # A plane can be drawn, so two are kept if that leaves a direction for the noise.
        plane = len(choice.variances) > 2 and settings.max_error is None
        k = max(choice.k, 2 if plane else 1)
    kind = ProbabilisticPCA if n_missing.any() or settings.method == "probabilistic" else PCA
    return with_options(kind(k, preprocess=settings.recipe), read_options(settings.options))
