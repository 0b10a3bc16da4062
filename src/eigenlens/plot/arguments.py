"""From the arguments of the public figures to what their charts take, and on to a renderer."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from eigenlens.core.devices import to_host
from eigenlens.core.errors import InputError
from eigenlens.core.parameters import check_int
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import component_names, counted, listed, quoted
from eigenlens.frames.join import join_sheet
from eigenlens.frames.kinds import as_pandas, frame_kind
from eigenlens.models.applied import feature_names, fitted
from eigenlens.models.base import ComponentModel, Model
from eigenlens.plot.chart import MOST_POINTS, Catalogue, Chart
from eigenlens.plot.colouring import Colouring
from eigenlens.plot.outliers import drawn_rows, outermost
from eigenlens.plot.picks import fixed
from eigenlens.plot.plane import axis_titles
from eigenlens.plot.score_map import ScoreMap, can_shape
from eigenlens.plot.style import BLUE, MUTED, SYMBOLS
from eigenlens.selection.choose_k import Choice, as_fitted
from eigenlens.study.stability.stability import Stability

_WANTED = "an eigenlens PCA, or one of its variants"


def shown(chart: Chart, ax: Any, **switches: bool) -> Any:
    """The chart on its first components and colouring, by Plotly or on ``ax``."""
    state = {"x": 0, "y": 1, "z": 2, "colour": 0} | {k: int(bool(x)) for k, x in switches.items()}
    if ax is None:
        from eigenlens.plot.private_figure import as_plotly

        return as_plotly(fixed(chart, state))
    from eigenlens.plot.render_matplotlib import draw

    return draw(fixed(chart, state), ax)


def spectrum(model: Any, choice: Choice | None) -> tuple[Array, float, int, Array | None]:
    """The variances, their total, how many are kept, and the noise baseline."""
    if isinstance(model, Choice):
        return model.variances, model.total, model.k, model.baseline
    shares = attribute(model, "explained_variance_ratio_")
    if choice is None:
        return shares, 1.0, model.n_components_, None
    require_same_recipe(model, choice, "choose_k")
    choice = as_fitted(choice, model)
    return choice.variances, choice.total, model.n_components_, choice.baseline


def score_map(
    model: Any, X: Data, scores: Any, chosen: list[int], labels: Data | None, shape: Any = None
) -> ScoreMap:
    """The rows that are drawn, on the ``chosen`` components."""
    scores = np.asarray(to_host(scores), float)[:, chosen]
    rows, typical = drawn_rows(len(scores), MOST_POINTS, outermost(scores))
    ids = X.index if isinstance(X, pd.DataFrame) else None

    def joined(column: Data, what: str) -> pd.Series:
        cells = join_sheet(column, ids, len(scores), what).frame.iloc[rows, 0]
        return cells.rename(getattr(column, "name", None))

    colouring = Colouring.plain(len(rows), MUTED if hasattr(model, "levels_") else BLUE)
    if labels is not None:
        colouring = Colouring.of(joined(labels, "labels"))
    shapes = [] if shape is None else [Colouring.of(joined(shape, "shape").astype("category"))]
    if not all(map(can_shape, shapes)):
        raise InputError(
            f"shape has more levels than the {len(SYMBOLS)} symbols that can be told apart; "
            "merge some, or give it as the labels"
        )
    samples = Catalogue("sample", rows if ids is None else ids[rows])
    return ScoreMap(scores[rows].T, titles(model, chosen), samples, [colouring], shapes, typical)


def new_rows(model: Any, new: Data, chosen: list[int]) -> tuple[Array, Sequence[object]]:
    """The coordinates of further rows, and their IDs."""
    scores = np.asarray(to_host(model.transform(new)), float)[:, chosen]
    return scores.T, new.index if isinstance(new, pd.DataFrame) else range(len(scores))


def one_row(X: Data, row: Any) -> tuple[str, Data]:
    """The name of a row, given by its ID or position, and that row as a table."""
    X = as_pandas(X) if frame_kind(X) else X.tocsr() if sparse.issparse(X) else X
    count, framed = np.shape(X)[0], isinstance(X, pd.DataFrame)
    if framed and len(found := np.flatnonzero(X.index.astype(str) == str(row))):
        return str(row), X.iloc[found[:1]]
    if not (isinstance(row, Integral) and 0 <= int(row) < count):
        ids = f"an ID such as {listed(X.index[:2])}, or " if framed else ""
        raise InputError(
            f"there is no row {quoted(row)}; give {ids}a position from 0 to {count - 1}"
        )
    rows = slice(int(row), int(row) + 1)
    return (str(X.index[row]), X.iloc[rows]) if framed else (f"Row {row}", X[rows])


def as_images(components: Array, shape: Sequence[int], count: int) -> Array:
    """The first ``count`` components in the ``shape`` of a grey or colour image."""
    sides = tuple(np.ravel(shape).tolist())
    whole = all(isinstance(side, int) and side > 0 for side in sides)
    if not (whole and len(sides) > 1 and sides[2:] in ((), (1,), (3,))):
        raise InputError(f"shape is {shape!r}; give (height, width) or (height, width, 3)")
    if math.prod(sides) != components.shape[1]:
        raise InputError(
            f"the shape {sides} has {counted(math.prod(sides), 'value')} and the model has "
            f"{counted(components.shape[1], 'column')}; give the shape of its images"
        )
    kept = components[: check_int("n_components", count, 1)]
    return kept.reshape(len(kept), *(sides if sides[2:] == (3,) else sides[:2]))


def variables_of(model: Any) -> Catalogue:
    """The columns that a model has loadings for."""
    return Catalogue("variable", getattr(model, "encoded_features_", None) or feature_names(model))


def titles(model: Any, chosen: list[int]) -> list[str]:
    """The titles of these components' axes."""
    shares = getattr(model, "explained_variance_ratio_", ())
    every = axis_titles(component_names(model.n_components_), shares)
    return [every[place] for place in chosen]


def attribute(model: Any, name: str) -> Array:
    """A fitted attribute that only some models have."""
    if not hasattr(fitted(model, Model, _WANTED), name):
        raise InputError(f"a {type(model).__name__} has no {name} to draw; fit a PCA")
    return np.asarray(getattr(model, name))


def require_same_recipe(model: Any, study: Choice | Stability, function: str) -> None:
    """Refuse a study of other data than the model saw."""
    if study.preprocess != str(model.recipe_):
        raise InputError(
            f'the model was fitted under "{model.recipe_}" and {function} ran under '
            f'"{study.preprocess}"; call {function} with preprocess="{model.recipe_}"'
        )


def position(model: Any, component: int | str) -> int:
    """The place of a component that is given by its number or name."""
    names = component_names(fitted(model, ComponentModel, _WANTED).n_components_)
    if component in names:
        return names.index(str(component))
    if component not in range(1, len(names) + 1):
        raise InputError(
            f"cannot draw component {component!r}: the model has {len(names)}, numbered from 1; "
            "choose among them or fit more"
        )
    return int(component) - 1


def positions(model: Any, components: Sequence[int], most: int = 2) -> list[int]:
    """The places of two components, or of up to ``most``."""
    if np.shape(components) not in ((2,), (most,)):
        raise InputError(f"cannot draw components {components!r}; give two, such as (1, 2)")
    return [position(model, component) for component in components]
