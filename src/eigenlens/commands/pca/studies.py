"""Fitting the model for ``analyze``, and running the studies on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from warnings import catch_warnings

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from eigenlens.commands.pca.settings import Settings
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import component_names, in_words, listed, quoted
from eigenlens.frames.table import Table, is_sparse
from eigenlens.frames.variables import Order
from eigenlens.frames.vocabulary import names_a_clock, names_a_subject
from eigenlens.io.tables.scan.table import ScannedTable
from eigenlens.models.adjusted import batches_of
from eigenlens.models.pca import PCA
from eigenlens.models.probabilistic import ProbabilisticPCA
from eigenlens.selection.choose_k import Choice, as_fitted, choose_k
from eigenlens.sources.dependence import row_dependence
from eigenlens.sources.learning import learn_steps
from eigenlens.sources.missing import count_missing_and_lowest
from eigenlens.sources.open import open_source
from eigenlens.sources.sampling import random_positions, stepped_rows
from eigenlens.sources.source import Source
from eigenlens.sources.stamps import is_dated, row_stamps
from eigenlens.sources.tiles import dense
from eigenlens.stats.autocorrelation import middle_stretch
from eigenlens.stats.dependence import FEWEST_UNITS, Dependence, series_lag
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.steps import CELL_STEPS
from eigenlens.study.associate import associate, groups_in
from eigenlens.study.interpret import Interpretation, interpret
from eigenlens.study.routes import RouteComparison, compare_routes
from eigenlens.study.stability.stability import Stability, stability

#: Stability and associations cover at most this many components.
MOST_STUDIED = 10
# Routes are compared on at most this many rows; each is a fit of its own.
_MOST_ROUTE_ROWS = 20_000
# Fewer rows cannot be resampled to any purpose.
_FEWEST_RESAMPLED = 8
# Batches with fewer rows than this, on average, each take a degree of freedom that matters.
_SMALL_BATCH = 20
# A label sorts the rows if its runs average this many. Rows jump between runs if their squared step
# there is the second number of times that within; in a series the two are alike.
_SHORTEST_RUNS, _JUMP = 4, 3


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
    #: What the labels said about the groups, if these were taken from them unasked.
    repeats: str | None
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
    groups, repeats = dependence_of(table, settings)
    n_missing, lowest = _missing_by_column(values)
    rows = _free_rows(table, settings) if groups.groups is None else values
    choice = choose_k(
        rows, recipe, groups=groups, max_error=settings.max_error, quick=settings.quick
    )
    model, n_missing = _fitted(values if scan is None else scan, n_missing, choice, settings)
    choice, reading = as_fitted(choice, model), replace(interpret(model, values), fitted_rows=True)

    notes = list(choice.notes)
    if empty := getattr(model, "empty_rows_", None):
        notes.append(f"Without any value, so placed at the centre: rows {listed(empty)}.")
    if not getattr(model, "converged_", True):
        notes.append(f"EM had not converged after {model.n_iter_} passes; try fewer components.")
    studied = min(model.rank_, MOST_STUDIED)
    if model.rank_ > studied:
        notes.append(f"Stability and associations cover the first {studied} components.")
    resample = not settings.quick and len(values) >= _FEWEST_RESAMPLED
    if not resample:
        why = "as asked" if settings.quick else "because there are too few rows"
        notes.append(f"Resampling was skipped, {why}: ties and intervals are not assessed.")

    steady = routes = None
    if studied and resample:
        with _optional("Stability", notes):
            steady = stability(values, studied, recipe, groups=groups, model=model)
            notes += steady.notes
    if studied and values.shape[1] > 1:
        # Its notes repeat those of the other studies, and its warnings are not of this model.
        with _optional("The comparison of scalings", notes), catch_warnings(action="ignore"):
            routes = _routes(table, settings, model, lowest, groups, resample)
            if len(values) > _MOST_ROUTE_ROWS:
                notes.append(f"Scalings were compared on a random {_MOST_ROUTE_ROWS:,} rows.")
    tested = reading.scores.iloc[:, :studied]
    if table.labels.shape[1]:
        tested = _with_later_scores(tested, model, values, len(choice.variances))
    tests = associations_of(tested, table.labels, settings, groups)
    found = choice, reading, steady, tests, routes
    return Studies(table, settings, model, n_missing, *found, notes, groups, repeats, tested)


@contextmanager
def _optional(name: str, notes: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        notes.append(f"{name} was left out: {error}.")


def associations_of(
    scores: pd.DataFrame, labels: pd.DataFrame, settings: Settings, dependence: Dependence
) -> pd.DataFrame | None:
    """The scores against the labels, which share their rows; None if either is empty."""
    if dependence.groups is None and (batches := _small_batches(labels, settings)) is not None:
        dependence = Dependence(batches, given=True)
    labels, order = _tested_labels(labels, settings)
    if not (labels.shape[1] and scores.shape[1]):
        return None
    return associate(scores.iloc[:, :MOST_STUDIED], labels, order=order, groups=dependence)


def _tested_labels(labels: pd.DataFrame, settings: Settings) -> tuple[pd.DataFrame, Order]:
    labels = labels.drop(columns=list(settings.adjust))
    return labels, {name: levels for name, levels in settings.order.items() if name in labels}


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
    contrasts = np.vstack([helmert(len(x)) @ x.to_numpy() for _, x in values.groupby(batches)])
    # One more row makes up for the centring that is still to come.
    reflected = np.vstack([contrasts, np.zeros(values.shape[1])])
    axis = np.append(np.ones(len(contrasts)), 1 - np.sqrt(len(reflected)))
    reflected -= np.outer(axis, axis @ reflected) * (2 / (axis @ axis))
    scale = np.sqrt(len(contrasts) / (len(values) - 1))
    return pd.DataFrame(reflected * scale + values.mean().to_numpy(), columns=values.columns)


def dependence_of(table: Table, settings: Settings) -> tuple[Dependence, str | None]:
    """How the rows hang together; and why, if labels that were not named say so."""
    labels = table.labels
    if settings.groups is not None:
        rows = open_source(pd.DataFrame({"row": 0.0}, labels.index), Recipe())
        return row_dependence(rows, groups_in(labels, settings.groups)), None
    for name, count in repeating_subjects(labels).items():
        if count >= FEWEST_UNITS:
            why = f"{quoted(name)} has {count:,} different values, so rows that share one"
            return Dependence(groups_in(labels, name), given=True), f"{why} were taken as repeats"
    if settings.method == "mixed":
        return Dependence(), None
    dated = is_dated(row_stamps(labels)) or any(
        (cells.dtype.kind == "M" or (names_a_clock(name) and cells.dtype.kind in "iuf"))
        and cells.is_monotonic_increasing
        and cells.is_unique
        for name, cells in labels.items()
    )
    source = open_source(table.values, Recipe.parse(settings.recipe), missing=True)
    found = row_dependence(source, dated=dated)
    return (found.lag and not dated and _clustered(source, labels)) or (found, None)


def _clustered(source: Source, labels: pd.DataFrame) -> tuple[Dependence, str | None] | None:
    """The runs of equal labels, if rows pass for a series only because they jump between those."""
    codes = {name: pd.factorize(cells)[0] for name, cells in labels.items()}
    changes = pd.DataFrame(codes, range(len(labels))).diff().ne(0)
    changes = changes.loc[:, changes.sum().between(2, len(labels) / _SHORTEST_RUNS)]
    runs = changes.any(axis=1).to_numpy().cumsum()
    rows = np.arange(len(runs))[middle_stretch(source.shape)]
    if not (jumps := np.diff(runs[rows]) > 0).any() or jumps.all():
        return None
    cells = pd.DataFrame(dense(stepped_rows(learn_steps(source), rows)))
    steps = np.square(cells.diff() / cells.std()).mean(axis=1).iloc[1:]
    by_run = cells.groupby(runs[rows])
    if steps[jumps].mean() < _JUMP * steps[~jumps].mean():
        return None
    if any(series_lag(x.to_numpy()) for x in (cells - by_run.transform("mean"), by_run.mean())):
        return None
    if runs[-1] < FEWEST_UNITS:  # These are classes, and the table is merely sorted.
        return Dependence(), None
    why = f"The rows come in {runs[-1]:,} runs of equal {in_words(map(quoted, changes))}"
    return Dependence(runs - 1, given=True), f"{why}, so those of a run were taken as repeats"


def repeating_subjects(labels: pd.DataFrame) -> dict[str, int]:
    """The labels named like a subject whose values repeat, and how many each has."""
    counts = {name: cells.nunique() for name, cells in labels.items() if names_a_subject(name)}
    return {name: count for name, count in counts.items() if 2 < count <= labels[name].count() / 2}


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


def _routes(
    table: Table, settings: Settings, model: Any, lowest: float, groups: Dependence, resample: bool
) -> RouteComparison:
    """The chosen recipe beside the usual alternatives."""
    values, (labels, order) = table.values, _tested_labels(table.labels, settings)
    own = Recipe.parse(settings.recipe)
    recipes = [str(own), "center", "standardize"]
    if not CELL_STEPS.keys() >= set(own.steps):
        # Nobody who normalises rows or chooses columns would go without that.
        recipes[1:] = [str(own.unlearnt(scaling)) for scaling in recipes[1:]]
    elif lowest >= 0 and not settings.adjust:
        # Most columns of a sparse table have no IQR.
        recipes.append("log1p+center" if is_sparse(values) else "log1p+iqr")
    if len(rows := random_positions(len(values), _MOST_ROUTE_ROWS)) < len(values):
        values, labels, groups = values.iloc[rows], labels.iloc[rows], groups.take(rows)
    named = {recipe: recipe for recipe in recipes}
    if model.n_samples_ == len(values) and model.n_components_ > 1:
        named[str(own)] = model
    return compare_routes(
        values,
        named,
        labels if labels.shape[1] else None,
        order=order,
        groups=groups,
        n_resamples=None if resample else 0,
    )


def _fitted(
    data: Data, n_missing: pd.Series, choice: Choice, settings: Settings
) -> tuple[Any, pd.Series]:
    """The fitted model, and each column's missing cells.

    For a scanned file, the ``n_missing`` given are those of a sample. The file is searched for the
    others only if the sample has some, or plain PCA meets one.
    """
    k = settings.n_components
    if k is None:
        # A plane can be drawn, so two are kept if that leaves a direction for the noise.
        k = max(choice.k, 2 if len(choice.variances) > 2 and settings.max_error is None else 1)
    scanned = isinstance(data, ScannedTable)
    if settings.method == "pca" and not n_missing.any():
        try:
            return settings.configured(PCA(k)).fit(data), n_missing
        except InputError:
            if not (scanned and (n_missing := _missing_by_column(data)[0]).any()):
                raise
    elif scanned:
        n_missing = _missing_by_column(data)[0]
    return settings.configured(ProbabilisticPCA(k)).fit(data), n_missing


def _missing_by_column(data: Data) -> tuple[pd.Series, float]:
    """The missing cells of each column, and the lowest value of all (or 0, if that is lower)."""
    counts, lowest = count_missing_and_lowest(open_source(data, Recipe()))
    return pd.Series(counts, list(data.columns)), lowest
