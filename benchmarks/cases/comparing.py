"""The monitor and the aligners, which compare new rows with known ones."""

from copy import copy
from functools import partial

import numpy as np
import pandas as pd
from cases.shared import Calls, K, case, centred, plain_pca, sizes
from scipy import linalg
from sklearn import covariance, decomposition, linear_model, preprocessing

import eigenlens as el


def _held_out_fold(X):
    cut = len(X) // 20
    scaler = preprocessing.StandardScaler().fit(X[cut:])
    rows = scaler.transform(X[cut:])
    if X.shape[1] > len(X):
        return decomposition.PCA().fit(rows).transform(scaler.transform(X[:cut]))
    return covariance.ShrunkCovariance().fit(rows).mahalanobis(scaler.transform(X[:cut]))


@case("`Monitor.fit`", "scikit-learn, 20 folds")
def _(inputs):
    return Calls(partial(el.Monitor().fit, inputs.X), partial(_held_out_fold, inputs.X), times=20)


def _judging(name, inputs):
    X, monitor = inputs.X, el.Monitor().fit(inputs.X[:3000])
    scaler = preprocessing.StandardScaler().fit(X)
    pca = decomposition.PCA(K).fit(scaler.transform(X[:3000]))

    def plain():
        rows = scaler.transform(X)
        scores = pca.transform(rows)
        squares = np.square(rows - pca.inverse_transform(scores))
        t2, spe = np.square(scores) @ (1 / pca.explained_variance_), squares.sum(axis=1)
        if name == "explain":
            return pd.DataFrame(squares / spe[:, None])
        return pd.DataFrame({"t2": t2, "spe": spe, "cause": squares.argmax(axis=1)})

    return Calls(partial(getattr(monitor, name), X), plain)


for _name in ("statistics", "verdicts", "events", "explain"):
    case(f"`Monitor.{_name}`", "scikit-learn: T², SPE, its terms")(partial(_judging, _name))


@case("`Monitor.update`, by a tenth of the rows")
def _(inputs):
    monitor = el.Monitor().fit(inputs.X[:3000])
    return Calls(lambda: copy(monitor).update(inputs.target))


@case("`domain_gap`", "NumPy, 199 permutations")
def _(inputs):
    pooled, cut = np.vstack([inputs.X, inputs.target]), len(inputs.X)

    def permute():
        groups = np.split(np.random.default_rng(0).permutation(pooled), [cut])
        return linalg.subspace_angles(*(plain_pca(centred(x))[1].T for x in groups))

    return Calls(partial(el.domain_gap, inputs.X, inputs.target, K), permute, times=199)


def _power(X, exponent):
    values, vectors = np.linalg.eigh(covariance.ledoit_wolf(X)[0])
    return (vectors * values**exponent) @ vectors.T


def _coral(X, target):
    return centred(X) @ (_power(X, -0.5) @ _power(target, 0.5)) + target.mean(axis=0)


def _aligning(name, inputs):
    X, target = inputs.X, inputs.target
    ours = partial(getattr(el, name)().fit_transform, X, target=target)
    return Calls(ours, None if inputs.wide else partial(_coral, X, target))


for _name in ("Aligner", "CovarianceAligner"):
    case(f"`{_name}.fit_transform`", "NumPy, Ledoit-Wolf")(partial(_aligning, _name))


@case("`SubspaceAligner.fit_transform`", "scikit-learn")
def _(inputs):
    X, target = inputs.X, inputs.target

    def plain():
        start, goal = (decomposition.PCA(K).fit(each) for each in (X, target))
        return start.transform(X) @ (start.components_ @ goal.components_.T)

    return Calls(partial(el.SubspaceAligner(K).fit_transform, X, target=target), plain)


@case("`Adapted`, fit and predict", "NumPy, Ledoit-Wolf")
def _(inputs):
    X, y, target, ridge = inputs.X, inputs.X[:, 0], inputs.target, linear_model.Ridge()
    model = el.Adapted(el.CovarianceAligner(), ridge)
    return Calls(
        lambda: model.fit(X, y, target=target).predict(target),
        None if inputs.wide else lambda: ridge.fit(_coral(X, target), y).predict(target),
    )


@case("`Whitener.fit_transform`", "scikit-learn")
def _(inputs):
    def plain():
        pca = decomposition.PCA(min(inputs.shape) - inputs.wide, whiten=True)
        return pca.fit_transform(inputs.X) @ pca.components_

    return Calls(partial(el.Whitener().fit_transform, inputs.X), plain, sizes)
