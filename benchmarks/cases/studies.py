"""The studies."""

from functools import partial

import numpy as np
import pandas as pd
from cases.shared import (
    Calls,
    K,
    case,
    centred,
    plain_pca,
    resampled,
    sheet,
)
from scipy import linalg, stats
from sklearn.neighbors import NearestNeighbors

import eigenlens as el


@case("`choose_k`", "NumPy, 100 permutations")
def _(inputs):
    random = np.random.default_rng(0)
    return Calls(
        partial(el.choose_k, inputs.X),
        lambda: plain_pca(centred(random.permuted(inputs.X, axis=0))),
        times=100,
    )


@case("`stability`", "NumPy, 200 resamples")
def _(inputs):
    return Calls(partial(el.stability, inputs.X, K), partial(resampled, inputs.X), times=200)


@case("`compare_routes`, 2 routes, 3 labels", "NumPy, 400 resamples")
def _(inputs):
    ours = partial(el.compare_routes, inputs.X, ["center", "standardize"], sheet(len(inputs.X)))
    return Calls(ours, partial(resampled, inputs.X), times=400)


def _plain_tests(scores, labels):
    found = []
    for values in (scores, stats.rankdata(scores, axis=0)):
        for _, column in labels.items():
            if column.dtype.kind == "f":
                found.append(stats.pearsonr(values, column.to_numpy()[:, None], axis=0))
            else:
                found.append(stats.f_oneway(*(values[column == x] for x in column.unique())))
    return found


@case("`associate`, labels on 4x the rows", "SciPy's tests")
def _(inputs):
    scores = np.tile(inputs.model.transform(inputs.X), (4, 1))
    labels = sheet(len(scores))
    return Calls(partial(el.associate, scores, labels), partial(_plain_tests, scores, labels))


@case("`confounding`, labels on 4x the rows", "SciPy's tests")
def _(inputs):
    labels = sheet(4 * len(inputs.X))

    def plain():
        stats.chi2_contingency(pd.crosstab(labels["group"], labels["batch"]))
        for name in ("group", "batch"):
            stats.kruskal(*(ages for _, ages in labels.groupby(name)["age"]))

    return Calls(partial(el.confounding, labels), plain)


@case("`six_views`", "NumPy: `eigh`, `svd`, `lstsq`")
def _(inputs):
    def plain():
        X = centred(inputs.X)
        scores = X @ plain_pca(X)[1].T
        np.linalg.svd(X, compute_uv=False)
        np.square(X - scores @ inputs.model.components_).sum()
        return np.linalg.lstsq(scores, X)[1].sum()

    return Calls(partial(el.six_views, inputs.model, inputs.X), plain)


@case("`interpret`: cos², correlations, distances", "NumPy, in frames")
def _(inputs):
    def ours():
        found = el.interpret(inputs.model, inputs.X)
        return found.correlations, found.row_cos2, found.distances

    def plain():
        X = centred(inputs.X)
        scores, squares = X @ inputs.model.components_.T, np.square(X)
        lengths = np.outer(np.sqrt(squares.sum(axis=0)), np.linalg.norm(scores, axis=0))
        outside = np.linalg.norm(X - scores @ inputs.model.components_, axis=1)
        inside = np.linalg.norm(scores / scores.std(axis=0), axis=1)
        cos2 = scores**2 / squares.sum(axis=1, keepdims=True)
        limits = np.quantile(outside, [0.5, 0.75])
        distances = {"inside": inside, "outside": outside, "unusual": outside > limits[1]}
        return [pd.DataFrame(x) for x in (X.T @ scores / lengths, cos2, distances)]

    return Calls(ours, plain, lambda found: found[0])


@case("`neighbour_recall`", "scikit-learn, 10 searches of 1,000 in 10,000")
def _(inputs):
    def search():
        X = inputs.X[:10_000]
        return NearestNeighbors(n_neighbors=11, algorithm="brute").fit(X).kneighbors(X[:1000])

    return Calls(partial(el.neighbour_recall, inputs.X), search, times=10)


@case("`rotate`", "statsmodels")
def _(inputs):
    from statsmodels.multivariate.factor_rotation import rotate_factors

    if inputs.wide:  # The peer builds a square of the columns.
        return Calls(partial(el.rotate, inputs.model, normalize=False))
    return Calls(
        lambda: el.rotate(inputs.model, normalize=False).loadings_.T,
        lambda: rotate_factors(inputs.model.loadings_.T, "varimax")[0],
        lambda loadings: np.sort(np.square(loadings).sum(axis=0)),
    )


@case("`principal_angles`", "SciPy")
def _(inputs):
    X = inputs.X.T if inputs.wide else inputs.X
    A, B = X[:, :K], X[:, K : 2 * K]
    return Calls(partial(el.principal_angles, A, B), partial(linalg.subspace_angles, A, B), np.sort)
