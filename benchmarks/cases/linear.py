"""PCA on each container and recipe, and the methods of its model."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from cases.shared import Calls, K, case, centred, plain_pca, sizes, variances
from scipy import signal, sparse
from sklearn import decomposition

import eigenlens as el

CONTAINERS = {
    "Fortran order": np.asfortranarray,
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "int16": lambda X: (X * 1000).astype("int16"),
    "pandas, mixed types": lambda X: pd.DataFrame(X).astype({0: "f4", 1: "int64"}),
    "pandas, nullable": lambda X: pd.DataFrame(X).astype("Float64"),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "CSC, 10% full": lambda X: sparse.csc_array(
        X * (np.random.default_rng(0).random(X.shape) < 0.1)
    ),
}
RECIPES = {
    "center": lambda X: X,
    "uncentered": lambda X: X,
    "standardize": lambda X: X / X.std(axis=0, ddof=1),
    "pareto": lambda X: X / np.sqrt(X.std(axis=0, ddof=1)),
    "range": lambda X: X / np.ptp(X, axis=0),
    "iqr": lambda X: X / np.subtract(*np.percentile(X, [75, 25], axis=0)),
    "log": np.log,
    "sqrt": np.sqrt,
    "row-center": lambda X: X - X.mean(axis=1, keepdims=True),
    "row-sum+log1p": lambda X: np.log1p(X * (np.median(s := X.sum(axis=1)) / s[:, None])),
    "snv": lambda X: (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, ddof=1, keepdims=True),
    "clr": lambda X: (logs := np.log(X)) - logs.mean(axis=1, keepdims=True),
    "l2": lambda X: X / np.linalg.norm(X, axis=1, keepdims=True),
    "median-ratio": lambda X: X / np.exp(np.median(centred(np.log(X)), axis=1, keepdims=True)),
    "msc": lambda X: (X - (line := np.polyfit(X.mean(axis=0), X.T, 1)[..., None])[1]) / line[0],
    "savgol(7,2,1)": lambda X: signal.savgol_filter(X, 7, 2, 1),
    "top(10)": lambda X: X[:, np.argsort(-X.var(axis=0))[:10]],
}


def _container(convert, inputs):
    data = convert(inputs.X)
    return Calls(
        lambda: el.PCA(K).fit(data),
        lambda: decomposition.PCA(K).fit(data),
        None if inputs.wide else variances,  # The peer's default is approximate there.
    )


def _recipe(recipe, inputs):
    peer = decomposition.TruncatedSVD(K) if recipe == "uncentered" else decomposition.PCA(K)
    return Calls(
        lambda: el.PCA(K, preprocess=recipe).fit(inputs.X),
        lambda: peer.fit(RECIPES[recipe](inputs.X)),
        None if inputs.wide or recipe == "uncentered" else variances,
    )


@case("`PCA.fit`", "NumPy: centre, square, `eigh`")
def _(inputs):
    X = inputs.X
    return Calls(lambda: el.PCA(K).fit(X), lambda: plain_pca(centred(X))[0], variances)


for _name, _convert in CONTAINERS.items():
    case(f"`PCA.fit`, {_name}", "scikit-learn")(partial(_container, _convert))
for _name in RECIPES:
    case(f"`PCA.fit`, `{_name}`", "NumPy, scikit-learn")(partial(_recipe, _name))


@case("`PCA.fit`, weights", "NumPy")
def _(inputs):
    X, weights = inputs.X, np.random.default_rng(0).integers(0, 4, len(inputs.X))

    def plain():
        rows = (X - np.average(X, 0, weights)) * np.sqrt(weights)[:, None]
        return plain_pca(rows)[0] * (len(X) - 1) / (weights.sum() - 1)

    return Calls(lambda: el.PCA(K).fit(X, sample_weight=weights), plain, variances)


@case('`PCA("mle").fit`', "scikit-learn")
def _(inputs):
    fits = [partial(kind("mle").fit, inputs.X) for kind in (el.PCA, decomposition.PCA)]
    return None if inputs.wide else Calls(*fits, variances)


# The methods of a linear model


def _method(name, inputs):
    models, X = (inputs.model, inputs.peer), inputs.X
    if name == "score_samples" and inputs.wide:  # The peer builds a square of the columns.
        return Calls(partial(inputs.model.score_samples, X))
    given = [model.transform(X) if name == "inverse_transform" else X for model in models]
    calls = [partial(getattr(model, name), rows) for model, rows in zip(models, given, strict=True)]
    return Calls(*calls, sizes)


for _name in ("transform", "inverse_transform", "score_samples"):
    case(f"`{_name}`", "scikit-learn")(partial(_method, _name))


@case("`transform`, frame to frame", "scikit-learn")
def _(inputs):
    models = [kind(K).set_output(transform="pandas") for kind in (el.PCA, decomposition.PCA)]
    return Calls(*(partial(model.fit(inputs.frame).transform, inputs.frame) for model in models))


def _rebuilding(name, finish, inputs):
    X, peer = inputs.X, inputs.peer
    return Calls(
        partial(getattr(inputs.model, name), X),
        lambda: finish(X, peer.inverse_transform(peer.transform(X))),
        sizes,
    )


for _name, _finish in {
    "reconstruct": lambda X, rebuilt: rebuilt,
    "residuals": np.subtract,
    "reconstruction_error": lambda X, rebuilt: np.square(X - rebuilt).sum(axis=1),
}.items():
    case(f"`{_name}`", "scikit-learn")(partial(_rebuilding, _name, _finish))


@case("`get_precision`", "scikit-learn")
def _(inputs):
    return (
        None if inputs.wide else Calls(inputs.model.get_precision, inputs.peer.get_precision, abs)
    )
