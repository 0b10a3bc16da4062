"""A plain, slow PCA that shares no code with the product, and data to try it on."""

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

TOLERANCE = {"float64": 1e-8, "float32": 1e-4}
FLOOR = {"float64": 1e-14, "float32": 1e-5}

CONTAINERS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 2, axis=1)[::2, ::2],
    "pandas": pd.DataFrame,
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "sparse frame": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(X.dtype, 0)),
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
}


def preprocessed(X, recipe="center"):
    """The explicitly preprocessed float64 data."""
    X = np.array(X, dtype=float)
    steps = recipe.split("+")
    for step in steps:
        if step in ("log", "log2", "log10", "log1p", "sqrt"):
            X = getattr(np, step)(X)
        elif step == "row-sum":
            X = X / X.sum(axis=1, keepdims=True) * np.median(X.sum(axis=1))
        elif step in ("row-center", "snv"):
            X = X - X.mean(axis=1, keepdims=True)
            X = X / X.std(axis=1, ddof=1, keepdims=True) if step == "snv" else X
    if steps[-1] == "uncentered":
        return X
    X = X - X.mean(axis=0)
    X = X - X.mean(axis=0)
    scale = {
        "standardize": lambda: X.std(axis=0, ddof=1),
        "pareto": lambda: X.std(axis=0, ddof=1) ** 0.5,
        "iqr": lambda: np.subtract(*np.percentile(X, [75, 25], axis=0)),
        "range": lambda: np.ptp(X, axis=0),
    }.get(steps[-1], lambda: 1.0)()
    return X / np.where(scale > 0, scale, 1)


def with_spectrum(rows, columns, deviations, seed=0):
    """Centred data whose principal standard deviations are exactly these."""
    random = np.random.default_rng(seed)
    left = random.standard_normal((rows, len(deviations)))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    right = np.linalg.qr(random.standard_normal((columns, len(deviations))))[0]
    return (left * deviations) @ right.T * np.sqrt(rows - 1)


def assert_promise(model, X, scores, recipe="center"):
    """The accuracy promise, on variances, components and scores."""
    kind = "float32" if X.dtype == np.float32 else "float64"
    tolerance, eps = TOLERANCE[kind], np.finfo(kind).eps
    data = preprocessed(X, recipe)
    _, singular, directions = np.linalg.svd(data, full_matrices=False)
    variances = singular**2 / (len(X) - 1)
    k = model.n_components_
    covered = np.flatnonzero(variances[:k] > FLOOR[kind] * variances[0])

    errors = np.abs(model.explained_variance_[covered] / variances[covered] - 1)
    assert errors.max() <= tolerance
    assert errors.max() <= 10 * model.variance_error_ + 1e-13
    assert model.variance_error_ <= tolerance
    assert np.abs(model.singular_values_ - singular[:k])[len(covered) :].max(initial=0) <= (
        50 * eps * singular[0]
    )
    np.testing.assert_allclose(model.total_variance_, variances.sum(), rtol=tolerance)

    components = model.components_.astype(float)
    assert np.abs(components @ components.T - np.eye(k)).max() <= (1e-5 if eps > 1e-10 else 1e-11)
    assert (components.max(axis=1) >= np.abs(components).max(axis=1) * (1 - 2e-5)).all()
    for i in covered:
        gap = np.abs(np.delete(variances, i) / variances[i] - 1).min(initial=1)
        allowed = np.sqrt(tolerance) / max(gap, 1e-300)
        direction = directions[i] * np.sign(directions[i] @ components[i])
        assert np.linalg.norm(components[i] - direction) <= allowed
        drift = np.sqrt(np.mean((scores[:, i] - data @ direction) ** 2))
        assert drift <= allowed * np.sqrt(variances[i])
