"""How much the answer depends on the preprocessing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.parameters import check_fraction, check_int
from eigenlens.core.typing import Array, Data
from eigenlens.frames.join import join_sheet
from eigenlens.frames.variables import Order, Variable, read_variables
from eigenlens.models.applied import AppliedModel, feature_names
from eigenlens.sources.dependence import row_dependence
from eigenlens.sources.open import open_source
from eigenlens.sources.sampling import random_positions
from eigenlens.stats.angles import principal_angles
from eigenlens.stats.recipe import Recipe
from eigenlens.study.associate import groups_in
from eigenlens.study.effects import EFFECT_NAMES, MOST_ROWS, effects
from eigenlens.study.stability.refit import Refits, Refitter
from eigenlens.study.stability.resamples import draw_resamples, fit_for_resampling, fit_notes

# Every resample ranks and tests the scores of all its rows, so fewer of them take part.
_MOST_RESAMPLED_ROWS = 5000
# Two routes that amount to the same differ by less than this.
_ROUNDING = 1e-8


@dataclass(frozen=True, eq=False)
class RouteComparison:
    """Several recipes on the same rows.

    Attributes
    ----------
    agreement : frame, route by route
        The absolute correlation of the PC1 scores.
    subspace_agreement : frame, route by route
        The same for the first ``n_components`` scores together: the root mean square of their
        canonical correlations. It stays high when two routes only swap or turn their axes.
    concentration : frame indexed by route
        ``pc1_share`` of the variance; ``top_feature`` and its ``top_share`` of PC1's squared
        loadings; ``effective_features``, one over the sum of those shares squared.
    associations : frame with a row per route and variable
        ``route``, ``variable``, ``effect`` (as in ``associate``, for PC1, without its sign) and
        ``effect_name``. Empty without metadata.
    differences : frame with a row per variable and pair of routes
        ``variable``, ``first``, ``second``, ``difference`` (first's effect minus second's),
        ``low``, ``high``, and ``clear``: whether the interval leaves out zero. Without
        resamples the interval is NaN.
    n_components, n_resamples : int
    level : float
    notes : list of str
        What was skipped, unmatched or sampled.
    """

    agreement: pd.DataFrame
    subspace_agreement: pd.DataFrame
    concentration: pd.DataFrame
    associations: pd.DataFrame
    differences: pd.DataFrame
    n_components: int
    n_resamples: int
    level: float
    notes: list[str]


def compare_routes(
    X: Data,
    routes: Sequence[str] | Mapping[str, Any],
    metadata: Data | None = None,
    *,
    n_components: int = 2,
    order: Order | None = None,
    groups: Data | None = None,
    n_resamples: int | None = None,
    level: float = 0.95,
    random_state: Any = 0,
) -> RouteComparison:
    """Fit each recipe to the same table, and compare what they make of its rows.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, p)
        NaN marks a missing cell.
    routes : list of str, or dict
        Recipes such as ``["center", "log1p+iqr"]``, or names for them. A dict may hold a model
        that was fitted to ``X`` in place of its recipe, which saves fitting it again.
    metadata, order, groups : optional
        As for ``associate``.
    n_components : int
        The size of the subspaces that are compared.
    n_resamples : int, optional
        By default 200, and down to 60 on a large table; 0 for none. Every route sees the same
        resamples, and is learnt again on each.
    level : float
        The coverage of the intervals.
    random_state : int or Generator

    Returns
    -------
    RouteComparison

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> agreement = el.compare_routes(X, ["center", "standardize"]).agreement
    >>> print(agreement.loc["center", "standardize"].round(3))
    0.995
    """
    if isinstance(routes, str) or not hasattr(routes, "__len__") or not len(routes):
        raise InputError(f'routes={routes!r} is no list of recipes; give ["center", "standardize"]')
    named = dict(routes) if isinstance(routes, Mapping) else {route: route for route in routes}
    models = [route if hasattr(route, "recipe_") else None for route in named.values()]
    recipes = [str(getattr(x, "recipe_", None) or Recipe.parse(x)) for x in named.values()]
    source = open_source(X, Recipe())
    k = min(check_int("n_components", n_components, 1), *source.shape)
    level = check_fraction("level", level)
    if n_resamples is not None:
        check_int("n_resamples", n_resamples, 0)
    variables: list[Variable] = []
    frame, notes = pd.DataFrame(), []
    if metadata is not None:
        joined = join_sheet(metadata, source.index, source.shape[0])
        variables, skipped = read_variables(frame := joined.frame, order)
        notes = joined.notes + skipped
    groups = groups_in(frame, groups)
    fits = [fit_for_resampling(X, k, *route) for route in zip(recipes, models, strict=True)]
    notes += fit_notes(fits[0])
    rows = random_positions(source.shape[0], MOST_ROWS)
    if len(rows) < source.shape[0]:
        notes.append(f"Scores were compared on a random {len(rows):,} rows.")
    scores = [fit.scores(min(k, max(fit.model.rank_, 1)))[rows] for fit in fits]
    first_scores = np.array([each[:, 0] for each in scores])
    sizes = np.abs([effects(x.take(rows), first_scores) for x in variables]).reshape(-1, len(fits))
    deviations = np.empty((0, *sizes.shape))
    if variables and n_resamples != 0 and len(fits) > 1:
        codes = row_dependence(source, groups).units(source.shape[0])
        drawn = draw_resamples(fits[0], 1, codes, n_resamples, random_state, _MOST_RESAMPLED_ROWS)
        each = []
        for fit in fits:
            refitter = Refitter(fit, 1, replace(drawn, share=1.0))
            notes += refitter.row_notes * (fit is fits[0]) + refitter.scale_notes
            each.append(_deviations(refitter, variables))
        # Axes and effects move together, so both are scaled here to the rows that were compared.
        share = 1 if fits[0].source.missing else drawn.share * len(codes) / len(rows)
        deviations = np.stack(each, axis=-1) * np.sqrt(min(share, 1))
    names = pd.Index(list(named), name="route")
    associations = [
        (route, variable.name, effect, EFFECT_NAMES[variable.kind])
        for route, of_route in zip(names, sizes.T, strict=True)
        for variable, effect in zip(variables, of_route, strict=True)
    ]
    return RouteComparison(
        _agreement([each[:, :1] for each in scores], names),
        _agreement(scores, names),
        pd.DataFrame([_concentration(fit) for fit in fits], names),
        pd.DataFrame(associations, columns=["route", "variable", "effect", "effect_name"]),
        _differences(sizes, deviations, variables, names, level),
        k,
        len(deviations),
        level,
        notes,
    )


def _agreement(scores: list[Array], names: pd.Index) -> pd.DataFrame:
    centred = [each - each.mean(axis=0) for each in scores]
    matrix = np.eye(len(scores))
    for a, b in combinations(range(len(scores)), 2):
        varies = centred[a].any() and centred[b].any()
        cosines = np.cos(principal_angles(centred[a], centred[b])) if varies else np.nan
        matrix[a, b] = matrix[b, a] = np.sqrt(np.mean(np.square(cosines)))
    return pd.DataFrame(matrix, names, names.rename(None))


def _concentration(fit: AppliedModel) -> dict[str, Any]:
    shares = fit.components[0] ** 2
    return {
        "pc1_share": fit.model.explained_variance_ratio_[0],
        "top_feature": feature_names(fit.model)[shares.argmax()],
        "top_share": shares.max(),
        "effective_features": 1 / (shares @ shares),
    }


def _deviations(refitter: Refitter, variables: list[Variable]) -> Array:
    """How PC1's effects move in each resample, shape (resamples, variables)."""
    drawn = refitter.drawn
    sampled = [variable.take(drawn.rows) for variable in variables]

    def measure(coefficients: Array, weights: Array | None) -> Array:
        scores = (coefficients @ refitter.values.T).astype(float, copy=False)
        return np.abs([effects(variable, scores, weights) for variable in sampled]).T

    def digest(refits: Refits) -> Array:
        return measure(refits.axes[:, 0] * refits.gains, refits.counts[:, drawn.units])

    with refitter.each(digest, f"Resampling {refitter.recipe}") as batches:
        resampled = np.concatenate(list(batches))
    return (resampled - measure(refitter.axes[:1], None)) / np.sqrt(refitter.observed.mean())


def _differences(
    effect_sizes: Array, deviations: Array, variables: list[Variable], names: pd.Index, level: float
) -> pd.DataFrame:
    records = []
    for position, variable in enumerate(variables):
        for a, b in combinations(range(len(names)), 2):
            difference = effect_sizes[position, a] - effect_sizes[position, b]
            shifts = deviations[:, position, a] - deviations[:, position, b]
            margin = np.quantile(np.abs(shifts), level) if len(shifts) else np.nan
            interval = (difference - margin, difference + margin)
            clear = bool(abs(difference) > max(margin, _ROUNDING))
            records.append((variable.name, names[a], names[b], difference, *interval, clear))
    columns = ["variable", "first", "second", "difference", "low", "high", "clear"]
    return pd.DataFrame(records, columns=columns)
