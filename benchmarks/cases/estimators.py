"""The other estimators."""

from copy import copy
from functools import partial

import numpy as np
import pandas as pd
from cases.shared import ROUNDS, Calls, K, case, centred, plain_pca, sheet, sizes, variances
from sklearn import covariance, decomposition

import eigenlens as el


@case("`IncrementalPCA`, 10 batches", "scikit-learn")
def _(inputs):
    def stream(model):
        for batch in np.array_split(inputs.X, 10):
            model.partial_fit(batch)
        return model.explained_variance_

    return Calls(
        lambda: stream(el.IncrementalPCA(K)), lambda: stream(decomposition.IncrementalPCA(K))
    )


def _fill_by_pca(holed, rounds=ROUNDS):
    filled = np.where(missing := np.isnan(holed), np.nanmean(holed, axis=0), holed)
    for _ in range(rounds):
        components = plain_pca(rows := centred(filled))[1]
        filled = np.where(missing, filled - rows + rows @ components.T @ components, holed)
    return filled


@case("`ProbabilisticPCA.fit`, 5% missing", "NumPy, 20 rounds of filling")
def _(inputs):
    holed = inputs.holed
    return Calls(
        lambda: el.ProbabilisticPCA(K).fit(holed), lambda: _fill_by_pca(holed), times=20 / ROUNDS
    )


@case("`impute`", "NumPy, a system per row")
def _(inputs):
    holed = inputs.holed
    model = el.ProbabilisticPCA(K).fit(holed[:5000])
    W, mean, noise = model.weights_, model.mean_, model.noise_variance_

    def plain():
        seen = ~np.isnan(holed)
        systems = (seen @ (W[:, None] * W).reshape(K * K, -1).T).reshape(-1, K, K)
        pulls = np.where(seen, holed - mean, 0) @ W.T
        scores = np.linalg.solve(systems + noise * np.eye(K), pulls[..., None])[..., 0]
        return np.where(seen, holed, scores @ W + mean)

    return Calls(lambda: model.impute(holed), plain, sizes)


def _kernels(inputs, rows):
    gamma = 1 / inputs.model.total_variance_
    settings = {"kernel": "rbf", "gamma": gamma}
    peer = decomposition.KernelPCA(K, eigen_solver="arpack", **settings)
    return (el.KernelPCA(K, **settings), peer), inputs.X[:rows]


@case("`KernelPCA.fit`, a fiftieth of the rows", "scikit-learn, ARPACK")
def _(inputs):
    models, X = _kernels(inputs, max(len(inputs.X) // 50, 120))
    return Calls(*(partial(model.fit, X) for model in models), lambda model: model.eigenvalues_)


@case("`KernelPCA.transform`, by 300 rows", "scikit-learn")
def _(inputs):
    models, X = _kernels(inputs, 300)
    return Calls(*(partial(model.fit(X).transform, inputs.X) for model in models), sizes)


@case("`SparsePCA.fit`", "scikit-learn, 20 sweeps")
def _(inputs):
    X = inputs.X
    alpha = 0.3 * np.sqrt(len(X) * inputs.model.total_variance_ / X.shape[1])
    peer = decomposition.SparsePCA(K, alpha=alpha, max_iter=ROUNDS, method="cd")
    theirs = None if inputs.wide else partial(peer.fit, X)
    return Calls(partial(el.SparsePCA(K, alpha=alpha).fit, X), theirs, times=20 / ROUNDS)


@case("`SparsePCA.transform`", "scikit-learn")
def _(inputs):
    model, peer = el.SparsePCA(K, n_nonzero=4).fit(inputs.X[:1000]), decomposition.SparsePCA(K)
    peer.components_, peer.mean_ = model.components_, model.mean_
    return Calls(*(partial(each.transform, inputs.X) for each in (model, peer)), sizes)


def _spiked(inputs):
    X = inputs.model.reconstruct(inputs.X[: max(len(inputs.X) // 10, 120), :])[:, :5000]
    return X + 5 * (np.random.default_rng(0).random(X.shape) < 0.03)


@case("`RobustPCA.fit`, a tenth of the cells", "pyrpca")
def _(inputs):
    from pyrpca import rpca_pcp_ialm

    X = _spiked(inputs)
    peer = partial(rpca_pcp_ialm, X, max(X.shape) ** -0.5, verbose=False)
    return Calls(partial(el.RobustPCA().fit, X), peer)


@case("`ResistantPCA.fit`", "MinCovDet, on at most 3,000 rows")
def _(inputs):
    peer = partial(covariance.MinCovDet(random_state=0).fit, inputs.X[:3000])
    return Calls(partial(el.ResistantPCA(K).fit, inputs.X), None if inputs.wide else peer)


@case("`TensorPCA.fit`", "TensorLy")
def _(inputs):
    from tensorly.decomposition import partial_tucker

    stack = inputs.X.reshape(
        len(inputs.X), 200 if inputs.wide else 2 if inputs.X.size < 1e5 else 6, -1
    )
    return Calls(
        partial(el.TensorPCA((2, 3)).fit, stack),
        lambda: partial_tucker(centred(stack), [2, 3], [1, 2], tol=1e-7),
    )


@case("`Autoencoder.transform`", "PyTorch, float64")
def _(inputs):
    import torch

    from eigenlens.solvers.autoencoder import forward

    model = el.Autoencoder(2, max_steps=1).fit(inputs.X[:200])
    half = [torch.as_tensor(part) for part in model.encoder_]

    def plain():
        rows = torch.as_tensor((inputs.X - model.mean_) / model.unit_)
        return forward(half, rows, torch.nn.functional.silu).numpy() * model.code_scale_

    return Calls(partial(model.transform, inputs.X), plain, sizes)


def _labelled(inputs):
    labels = sheet(len(inputs.X)).set_axis(inputs.frame.index)
    return pd.concat([inputs.frame, labels[["group", "batch"]]], axis=1)


@case("`MixedPCA.fit`", "prince")
def _(inputs):
    from prince import FAMD

    frame = _labelled(inputs)
    peer = None if inputs.wide else partial(FAMD(n_components=K).fit, frame)
    return Calls(partial(el.MixedPCA(K).fit, frame), peer)


@case("`Adjusted.fit`", "pandas, scikit-learn")
def _(inputs):
    frame = _labelled(inputs).drop(columns="group")

    def plain():
        design = pd.get_dummies(frame["batch"]).to_numpy(float)
        X = frame.drop(columns="batch").to_numpy()
        return decomposition.PCA(K).fit(X - design @ np.linalg.lstsq(design, X)[0])

    model = el.Adjusted(el.PCA(K), by="batch")
    return Calls(partial(model.fit, frame), plain, None if inputs.wide else variances)


@case("`IncrementalPCA.merge`, then solving")
def _(inputs):
    first, second = (el.IncrementalPCA(K).partial_fit(x) for x in np.array_split(inputs.X, 2))
    return Calls(lambda: copy(first).merge(second).components_)


@case("`posterior` and `sample`")
def _(inputs):
    model = el.ProbabilisticPCA(K).fit(inputs.holed[:5000])
    return Calls(lambda: (model.posterior(inputs.holed), model.sample(len(inputs.X))))


@case("`KernelPCA.inverse_transform`, by 300 rows", "scikit-learn")
def _(inputs):
    models, X = _kernels(inputs, 300)
    scores = models[0].fit(X).transform(inputs.X)
    fitted = [model.set_params(fit_inverse_transform=True).fit(X) for model in models]
    return Calls(*(partial(model.inverse_transform, scores) for model in fitted))


@case("`RobustPCA.transform`, a tenth of the cells")
def _(inputs):
    X = _spiked(inputs)
    return Calls(partial(el.RobustPCA().fit(X[:1000]).transform, X))


@case("`ResistantPCA.distances`", "scikit-learn")
def _(inputs):
    X, peer = inputs.X, inputs.peer

    def plain():
        scores = peer.transform(X)
        outside = np.linalg.norm(X - peer.inverse_transform(scores), axis=1)
        return np.linalg.norm(scores / np.sqrt(peer.explained_variance_), axis=1), outside

    return Calls(partial(el.ResistantPCA(K).fit(X[:3000]).distances, X), plain)


@case("`Autoencoder.fit`, 20 steps")
def _(inputs):
    return Calls(partial(el.Autoencoder(2, max_steps=20).fit, inputs.X))
