"""The public figures. Each takes a fitted model or a study and returns a Plotly figure."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import component_names
from eigenlens.frames.join import join_sheet
from eigenlens.models.applied import feature_names, fitted
from eigenlens.models.base import ComponentModel, Model
from eigenlens.plot import colouring, columns, studies, variance
from eigenlens.plot.marks import MOST_POINTS
from eigenlens.plot.outliers import outlier_map
from eigenlens.plot.score_map import ScoreMap
from eigenlens.plot.style import as_plotly
from eigenlens.selection.choose_k import Choice
from eigenlens.sources.sampling import random_positions
from eigenlens.study.interpret import Interpretation, interpret
from eigenlens.study.routes import RouteComparison
from eigenlens.study.stability.stability import Stability

_WANTED = "an eigenlens PCA, or one of its variants"


def scree(model: Any, choice: Choice | None = None) -> Any:
    """Each component's share of the variance.

    With the result of ``choose_k``, which may also stand in for the model, it adds the variances
    left out and the noise baseline.
    """
    return as_plotly(variance.scree_figure(*_spectrum(model, choice)))


def cumulative(model: Any, choice: Choice | None = None) -> Any:
    """The share of the variance that the first components hold together."""
    return as_plotly(variance.cumulative_figure(*_spectrum(model, choice)[:3]))


def scores(
    model: Any, X: Data, color: Data | None = None, *, components: Sequence[int] = (1, 2)
) -> Any:
    """The rows on two components, numbered from 1, with their IDs on hover.

    ``color`` has a label per row; a series is joined by index. Groups get labelled 95% ellipses.
    A random 10,000 rows are drawn.
    """
    pair = _positions(model, components)
    drawn, layers = _drawn(model, _scores(model, X), X, color)
    return as_plotly(drawn.figure(pair, layers, str(getattr(color, "name", None) or "")))


def biplot(
    model: Any, X: Data, color: Data | None = None, *, components: Sequence[int] = (1, 2)
) -> Any:
    """The rows, and arrows for the columns that weigh most, on one common scale."""
    pair = _positions(model, components)
    drawn, layers = _drawn(model, interpret(model, X).scores, X, color)
    weights = by_feature(model, model.components_)
    return as_plotly(drawn.biplot(pair, weights, () if color is None else layers))


def loadings(
    model: Any,
    component: int | str = 1,
    stability: Stability | None = None,
    *,
    curve: bool | None = None,
) -> Any:
    """One component's loadings, with the intervals of ``stability``.

    They are bars for the 25 largest, or a ``curve``, which is the default for spectra.
    """
    position = _position(model, component)
    frame = by_feature(model, _attribute(model, "loadings_"))
    if stability is not None:
        _require_same_recipe(model, stability, "stability")
    curve = columns.is_spectrum(frame) if curve is None else curve
    bounds = loading_bounds(stability, frame.columns[position])
    return as_plotly(columns.loadings_figure(frame.iloc[:, position], bounds, curve=curve))


def associations(found: pd.DataFrame) -> Any:
    """A heat map of the result of ``associate``. A star marks q < 0.05."""
    if not len(found):
        raise InputError('no variable was tested, so there is nothing to draw; see attrs["notes"]')
    return as_plotly(studies.association_figure(found))


def routes(comparison: RouteComparison) -> Any:
    """A heat map of the agreement between the routes of ``compare_routes``."""
    return as_plotly(studies.agreement_figure(comparison.agreement))


def residuals(model: Any, X: Data) -> Any:
    """Each row's distance along the components against its distance from them."""
    return as_plotly(residual_map(interpret(model, X)))


def unexplained(model: Any, X: Data) -> Any:
    """The columns that the kept components describe worst."""
    return as_plotly(columns.unexplained_figure(left_out_shares(interpret(model, X))))


def by_feature(model: Any, values: Array) -> pd.DataFrame:
    """An array shaped like ``components_`` as a frame of features by components."""
    return pd.DataFrame(values.T, feature_names(model), component_names(len(values)))


def loading_bounds(stability: Stability | None, component: str) -> Array | None:
    """The intervals of one component's loadings, if it has an axis of its own."""
    if stability is None or not stability.axes["separated"].get(component, False):
        return None
    rows = stability.loadings["component"] == component
    return stability.loadings.loc[rows, ["low", "high"]].to_numpy().T


def residual_map(reading: Interpretation) -> dict[str, Any]:
    """The outlier map of the rows that were read."""
    return outlier_map(reading.distances, astuple(reading.limits))


def left_out_shares(reading: Interpretation) -> pd.Series:
    """The share of each varying column's variance that the components leave out."""
    varying = ~reading.fit.model.recipe_.columns.constant
    return (1 - reading.column_cos2.sum(axis=1)).clip(lower=0)[varying]


def _spectrum(model: Any, choice: Choice | None) -> tuple[Array, float, int, Array | None]:
    if isinstance(model, Choice):
        return model.variances, model.total, model.k, model.baseline
    shares = _attribute(model, "explained_variance_ratio_")
    if choice is None:
        return shares, 1.0, model.n_components_, None
    _require_same_recipe(model, choice, "choose_k")
    return choice.variances, choice.total, model.n_components_, choice.baseline


def _scores(model: Any, X: Data) -> pd.DataFrame:
    index = X.index if isinstance(X, pd.DataFrame) else None
    return pd.DataFrame(np.asarray(model.transform(X)), index, model.get_feature_names_out())


def _drawn(
    model: Any, projected: pd.DataFrame, X: Data, color: Data | None
) -> tuple[ScoreMap, list[colouring.Layer]]:
    rows = random_positions(len(projected), MOST_POINTS)
    labels = None
    if color is not None:
        ids = projected.index if isinstance(X, pd.DataFrame) else None
        labels = join_sheet(color, ids, len(projected), "color").frame.iloc[rows, 0]
    drawn = ScoreMap(projected.iloc[rows], getattr(model, "explained_variance_ratio_", ()))
    return drawn, colouring.layers(labels, len(rows))


def _attribute(model: Any, name: str) -> Array:
    if not hasattr(fitted(model, Model, _WANTED), name):
        raise InputError(f"a {type(model).__name__} has no {name} to draw; fit a PCA")
    return getattr(model, name)


def _require_same_recipe(model: Any, study: Choice | Stability, function: str) -> None:
    if study.preprocess != str(model.recipe_):
        raise InputError(
            f'the model was fitted under "{model.recipe_}" and {function} ran under '
            f'"{study.preprocess}"; call {function} with preprocess="{model.recipe_}"'
        )


def _position(model: Any, component: int | str) -> int:
    names = component_names(fitted(model, ComponentModel, _WANTED).n_components_)
    if component in names:
        return names.index(str(component))
    if component not in range(1, len(names) + 1):
        raise InputError(
            f"cannot draw component {component!r}: the model has {len(names)}, numbered from 1; "
            "choose among them or fit more"
        )
    return int(component) - 1


def _positions(model: Any, components: Sequence[int]) -> tuple[int, int]:
    if np.shape(components) != (2,):
        raise InputError(f"cannot draw components {components!r}; give two, such as (1, 2)")
    return _position(model, components[0]), _position(model, components[1])
