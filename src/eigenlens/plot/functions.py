"""The public figures. Each gives a Plotly figure, or draws on the Matplotlib axes ``ax``."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Data
from eigenlens.core.wording import component_names
from eigenlens.models.applied import linear
from eigenlens.plot import arguments, columns, pictures, studies
from eigenlens.plot.arguments import attribute, positions, shown, variables_of
from eigenlens.plot.chart import MOST_POINTS, Catalogue
from eigenlens.plot.outliers import DISTANCES, drawn_rows, outlier_map
from eigenlens.selection.choose_k import Choice
from eigenlens.study.interpret import interpret
from eigenlens.study.outliers import distance_parts, signed_shares
from eigenlens.study.routes import RouteComparison
from eigenlens.study.stability.stability import Stability


def scree(model: Any, choice: Choice | None = None, *, ax: Any = None) -> Any:
    """Each component's share of the variance.

    With the result of ``choose_k``, which may also stand in for the model, it adds the variances
    left out and the noise baseline.

    Parameters
    ----------
    model : fitted PCA, or Choice
    choice : Choice, optional
        The result of ``choose_k`` under the model's recipe.
    ax : matplotlib Axes, optional

    Returns
    -------
    plotly.graph_objects.Figure, or ``ax``

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> figure = el.plot.scree(el.PCA(2).fit(X), el.choose_k(X))
    """
    return shown(studies.scree_chart(*arguments.spectrum(model, choice)), ax)


def cumulative(model: Any, choice: Choice | None = None, *, ax: Any = None) -> Any:
    """The share of the variance that the first components hold together.

    Parameters
    ----------
    model : fitted PCA, or Choice
    choice : Choice, optional
        The result of ``choose_k`` under the model's recipe.
    ax : matplotlib Axes, optional

    Returns
    -------
    plotly.graph_objects.Figure, or ``ax``

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> figure = el.plot.cumulative(el.PCA().fit(X))
    """
    return shown(studies.cumulative_chart(*arguments.spectrum(model, choice)[:3]), ax)


def scores(
    model: Any,
    X: Data,
    labels: Data | None = None,
    shape: Data | None = None,
    names: bool = False,
    ellipses: bool = True,
    new: Data | None = None,
    ax: Any = None,
    *,
    components: Sequence[int] = (1, 2),
) -> Any:
    """The rows on two or three components. A ``MixedPCA`` shows its levels too.

    Of more than 20,000 rows, a random 20,000 and the farthest are drawn.

    Parameters
    ----------
    model : fitted PCA, or one of its variants
    X : array, sparse matrix or frame of shape (n, p)
    labels, shape : arrays or series of shape (n,), optional
        A label per row for the colour, and another for the symbol. A series is joined by index.
    names : bool
        Write the IDs of up to 200 rows beside them, where there is room.
    ellipses : bool
        Draw the ellipse that would hold 95% of each group if it were normal.
    new : array, sparse matrix or frame of shape (m, p), optional
        Further rows, drawn over the others.
    components : two or three ints
        Numbered from 1.
    ax : matplotlib Axes, optional

    Returns
    -------
    plotly.graph_objects.Figure, or ``ax``

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X, species = load_iris(return_X_y=True)
    >>> figure = el.plot.scores(el.PCA(2).fit(X), X, species.astype(str))
    """
    chosen = positions(model, components, most=3)
    drawn = arguments.score_map(model, X, model.transform(X), chosen, labels, shape)
    further = () if new is None else arguments.new_rows(model, new, chosen)
    chart = (drawn.scores if len(chosen) == 2 else drawn.scores_3d)(*further)
    if len(chosen) == 2 and getattr(model, "levels_", None):
        chart = drawn.with_levels(model.category_points_.iloc[:, chosen], chart)
    return shown(chart, ax, shape=shape is not None, names=names, ellipses=ellipses)


def biplot(
    model: Any,
    X: Data,
    labels: Data | None = None,
    *,
    components: Sequence[int] = (1, 2),
    ax: Any = None,
) -> Any:
    """The rows, and arrows for the columns that weigh most, on one common scale.

    Parameters
    ----------
    model : fitted PCA, or one of its variants
    X : array, sparse matrix or frame of shape (n, p)
    labels : array or series of shape (n,), optional
        A label per row. A series is joined by index.
    components : pair of ints
        Numbered from 1.
    ax : matplotlib Axes, optional

    Returns
    -------
    plotly.graph_objects.Figure, or ``ax``

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> figure = el.plot.biplot(el.PCA(2).fit(X), X)
    """
    pair = positions(model, components)
    drawn = arguments.score_map(model, X, interpret(model, X).scores, pair, labels)
    return shown(drawn.biplot(np.asarray(model.components_)[pair], variables_of(model)), ax)


def correlation_circle(model: Any, *, components: Sequence[int] = (1, 2), ax: Any = None) -> Any:
    """Each column's correlations with two components, as an arrow in the unit circle.

    Of more than 20 columns, the 12 longest are drawn.

    Parameters
    ----------
    model : fitted PCA
    components : pair of ints
        Numbered from 1.
    ax : matplotlib Axes, optional

    Returns
    -------
    plotly.graph_objects.Figure, or ``ax``

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> figure = el.plot.correlation_circle(el.PCA(2).fit(load_iris().data))
    """
    pair = positions(model, components)
    correlations = columns.correlations_of(model, linear(model).loadings_)[pair]
    titles = arguments.titles(model, pair)
    return shown(columns.correlation_circle(correlations, variables_of(model), titles), ax)


def loadings_scatter(model: Any, *, components: Sequence[int] = (1, 2), ax: Any = None) -> Any:
    """Every column at its loadings on two components, with the names of the farthest.

    Parameters
    ----------
    model : fitted PCA, or one of its variants
    components : pair of ints
        Numbered from 1.
    ax : matplotlib Axes, optional

    Returns
    -------
    plotly.graph_objects.Figure, or ``ax``

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> figure = el.plot.loadings_scatter(el.PCA(2).fit(load_iris().data))
    """
    pair = positions(model, components)
    places, titles = attribute(model, "loadings_")[pair], arguments.titles(model, pair)
    return shown(columns.loadings_scatter(places, variables_of(model), titles), ax)


def loadings(
    model: Any,
    component: int | str = 1,
    stability: Stability | None = None,
    *,
    curve: bool | None = None,
    ax: Any = None,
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
    ax : matplotlib Axes, optional

    Returns
    -------
    plotly.graph_objects.Figure, or ``ax``

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> figure = el.plot.loadings(el.PCA(2).fit(X), 1, el.stability(X, 2))
    """
    name, variables = f"PC{arguments.position(model, component) + 1}", variables_of(model)
    values = attribute(model, "loadings_")
    frame = pd.DataFrame(values.T, variables.names, component_names(len(values)))
    if stability is not None:
        arguments.require_same_recipe(model, stability, "stability")
    along = None if curve is False else columns.spectrum_axis(frame, anyway=bool(curve))
    bounds = columns.loading_bounds(stability, name)
    return shown(columns.loadings_chart(frame[name], variables, bounds, along), ax)


def contributions(model: Any, X: Data, row: Any, *, ax: Any = None) -> Any:
    """The columns that put one row farthest out, along the components and off them.

    The bars are signed shares of the row's T² and SPE, each over its limit.

    Parameters
    ----------
    model : fitted PCA
    X : array, sparse matrix or frame of shape (n, p)
    row : ID or int
        An ID in the frame's index; or else a position, from 0.
    ax : matplotlib Axes, optional

    Returns
    -------
    plotly.graph_objects.Figure, or ``ax``

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> figure = el.plot.contributions(el.PCA(2).fit(X), X, 15)
    """
    limits, (name, cells) = astuple(interpret(model, X).limits), arguments.one_row(X, row)
    shares = signed_shares(distance_parts(model, cells, limits))[0]
    return shown(columns.contributions_chart(shares, variables_of(model), name), ax)


def components_as_images(
    model: Any, shape: Sequence[int], n_components: int = 12, *, ax: Any = None
) -> Any:
    """The first components of a model of unrolled images, as pictures: red positive, blue negative.

    Parameters
    ----------
    model : fitted PCA, or one of its variants
    shape : (height, width) or (height, width, 3)
    n_components : int
        At most this many are drawn.
    ax : matplotlib Axes, optional

    Returns
    -------
    plotly.graph_objects.Figure, or ``ax``

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_digits
    >>> figure = el.plot.components_as_images(el.PCA(8).fit(load_digits().data), (8, 8))
    """
    images = arguments.as_images(attribute(model, "components_"), shape, n_components)
    titles = arguments.titles(model, list(range(len(images))))
    return shown(pictures.gallery(zip(titles, map(pictures.signed, images), strict=True)), ax)


def associations(tests: pd.DataFrame, *, ax: Any = None) -> Any:
    """A heat map of the components' associations with metadata. A star marks q < 0.05.

    Parameters
    ----------
    tests : frame
        The result of ``associate``.
    ax : matplotlib Axes, optional

    Returns
    -------
    plotly.graph_objects.Figure, or ``ax``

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
    return shown(studies.association_chart(tests), ax)


def routes(comparison: RouteComparison, *, ax: Any = None) -> Any:
    """A heat map of the agreement between the routes of ``compare_routes``.

    Parameters
    ----------
    comparison : RouteComparison
    ax : matplotlib Axes, optional

    Returns
    -------
    plotly.graph_objects.Figure, or ``ax``

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> figure = el.plot.routes(el.compare_routes(X, ["center", "standardize"]))
    """
    return shown(studies.agreement_chart(comparison.agreement), ax)


def residuals(model: Any, X: Data, *, ax: Any = None) -> Any:
    """Each row's score distance against its orthogonal distance, with the model's limits.

    Parameters
    ----------
    model : fitted PCA, or one of its variants
    X : array, sparse matrix or frame of shape (n, p)
    ax : matplotlib Axes, optional

    Returns
    -------
    plotly.graph_objects.Figure, or ``ax``

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> figure = el.plot.residuals(el.PCA(2).fit(X), X)
    """
    reading = interpret(model, X)
    flagged = np.flatnonzero(reading.distances["unusual"])
    rows = reading.distances.iloc[drawn_rows(len(reading.distances), MOST_POINTS, flagged)[0]]
    samples = Catalogue("sample", rows.index)
    return shown(outlier_map(rows[DISTANCES].to_numpy(), astuple(reading.limits), samples), ax)


def unexplained(model: Any, X: Data, *, ax: Any = None) -> Any:
    """The columns that the kept components describe worst.

    Parameters
    ----------
    model : fitted PCA, or one of its variants
    X : array, sparse matrix or frame of shape (n, p)
    ax : matplotlib Axes, optional

    Returns
    -------
    plotly.graph_objects.Figure, or ``ax``

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> figure = el.plot.unexplained(el.PCA(2).fit(X), X)
    """
    return shown(columns.unexplained_chart(interpret(model, X), variables_of(model)), ax)
