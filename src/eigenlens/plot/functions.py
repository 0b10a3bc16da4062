"""The public figures. Each takes a fitted model or a study and returns a Plotly figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import component_names
from eigenlens.frames.join import join_sheet
from eigenlens.models.applied import fitted
from eigenlens.models.base import ComponentModel, Model
from eigenlens.plot import colouring, columns, studies, variance
from eigenlens.plot.columns import by_feature, left_out_shares, loading_bounds
from eigenlens.plot.marks import MOST_POINTS
from eigenlens.plot.outliers import residual_map
from eigenlens.plot.private_figure import as_plotly
from eigenlens.plot.score_map import ScoreMap
from eigenlens.selection.choose_k import Choice
from eigenlens.sources.sampling import random_positions
from eigenlens.study.interpret import interpret
from eigenlens.study.routes import RouteComparison
from eigenlens.study.stability.stability import Stability

_WANTED = "an eigenlens PCA, or one of its variants"


def scree(model: Any, choice: Choice | None = None) -> Any:
    """Each component's share of the variance.

    With the result of ``choose_k``, which may also stand in for the model, it adds the variances
    left out and the noise baseline.

    Parameters
    ----------
    model : fitted PCA, or Choice
    choice : Choice, optional
        The result of ``choose_k`` under the model's recipe.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> figure = el.plot.scree(el.PCA(2).fit(X), el.choose_k(X))
    """
    return as_plotly(variance.scree_figure(*_spectrum(model, choice)))


def cumulative(model: Any, choice: Choice | None = None) -> Any:
    """The share of the variance that the first components hold together.

    Parameters
    ----------
    model : fitted PCA, or Choice
    choice : Choice, optional
        The result of ``choose_k`` under the model's recipe.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> figure = el.plot.cumulative(el.PCA().fit(X))
    """
    return as_plotly(variance.cumulative_figure(*_spectrum(model, choice)[:3]))


def scores(
    model: Any, X: Data, color: Data | None = None, *, components: Sequence[int] = (1, 2)
) -> Any:
    """The rows on two components, with their IDs on hover.

    Groups get labelled 95% ellipses. A ``MixedPCA`` shows its levels instead. A random 10,000
    rows are drawn.

    Parameters
    ----------
    model : fitted PCA, or one of its variants
    X : array, sparse matrix or frame of shape (n, p)
    color : array or series of shape (n,), optional
        A label per row. A series is joined by index.
    components : pair of ints
        Numbered from 1.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X, species = load_iris(return_X_y=True)
    >>> figure = el.plot.scores(el.PCA(2).fit(X), X, species.astype(str))
    """
    pair = _positions(model, components)
    drawn, layers = _drawn(model, _scores(model, X), X, color)
    if len(levels := getattr(model, "category_points_", ())):
        return as_plotly(drawn.with_categories(pair, levels, () if color is None else layers))
    return as_plotly(drawn.figure(pair, layers, str(getattr(color, "name", None) or "")))


def biplot(
    model: Any, X: Data, color: Data | None = None, *, components: Sequence[int] = (1, 2)
) -> Any:
    """The rows, and arrows for the columns that weigh most, on one common scale.

    Parameters
    ----------
    model : fitted PCA, or one of its variants
    X : array, sparse matrix or frame of shape (n, p)
    color : array or series of shape (n,), optional
        A label per row. A series is joined by index.
    components : pair of ints
        Numbered from 1.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> figure = el.plot.biplot(el.PCA(2).fit(X), X)
    """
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
    """One component's loadings.

    Parameters
    ----------
    model : fitted PCA, or one of its variants
    component : int or str
        A number from 1, or a name such as ``"PC2"``.
    stability : Stability, optional
        Its intervals are drawn, if the component is not tied.
    curve : bool, optional
        Draw a curve, as is the default for spectra, in place of bars for the 25 largest.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> figure = el.plot.loadings(el.PCA(2).fit(X), 1, el.stability(X, 2))
    """
    position = _position(model, component)
    frame = by_feature(model, _attribute(model, "loadings_"))
    if stability is not None:
        _require_same_recipe(model, stability, "stability")
    curve = columns.is_spectrum(frame) if curve is None else curve
    bounds = loading_bounds(stability, frame.columns[position])
    return as_plotly(columns.loadings_figure(frame.iloc[:, position], bounds, curve=curve))


def associations(tests: pd.DataFrame) -> Any:
    """A heat map of the components' associations with metadata. A star marks q < 0.05.

    Parameters
    ----------
    tests : frame
        The result of ``associate``.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X, species = load_iris(return_X_y=True)
    >>> tests = el.associate(el.PCA(2).fit_transform(X), {"species": species.astype(str)})
    >>> figure = el.plot.associations(tests)
    """
    if not len(tests):
        raise InputError('no variable was tested, so there is nothing to draw; see attrs["notes"]')
    return as_plotly(studies.association_figure(tests))


def routes(comparison: RouteComparison) -> Any:
    """A heat map of the agreement between the routes of ``compare_routes``.

    Parameters
    ----------
    comparison : RouteComparison

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> figure = el.plot.routes(el.compare_routes(X, ["center", "standardize"]))
    """
    return as_plotly(studies.agreement_figure(comparison.agreement))


def residuals(model: Any, X: Data) -> Any:
    """Each row's score distance against its orthogonal distance, with the model's limits.

    Parameters
    ----------
    model : fitted PCA, or one of its variants
    X : array, sparse matrix or frame of shape (n, p)

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> figure = el.plot.residuals(el.PCA(2).fit(X), X)
    """
    return as_plotly(residual_map(interpret(model, X)))


def unexplained(model: Any, X: Data) -> Any:
    """The columns that the kept components describe worst.

    Parameters
    ----------
    model : fitted PCA, or one of its variants
    X : array, sparse matrix or frame of shape (n, p)

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> figure = el.plot.unexplained(el.PCA(2).fit(X), X)
    """
    return as_plotly(columns.unexplained_figure(left_out_shares(interpret(model, X))))


def _spectrum(model: Any, choice: Choice | None) -> tuple[Array, float, int, Array | None]:
    if isinstance(model, Choice):
        return model.variances, model.total, model.k, model.baseline
    shares = _attribute(model, "explained_variance_ratio_")
    if choice is None:
        return shares, 1.0, model.n_components_, None
    _require_same_recipe(model, choice, "choose_k")
    if hasattr(model, "leading_variances_"):
        choice = choice.with_variances(model.leading_variances_, model.total_variance_)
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
