"""Containers, recipes and small calls that the other benchmarks leave out, beside plain NumPy.

    python benchmarks/corners.py

Each case runs at two sizes, ten times apart in rows. The baseline preprocesses a float64 copy and
takes the eigenvalues of its covariance; the error is the largest relative difference from that.
"""

import tempfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
from harness import duration, measure, power_law, print_header, print_row
from scipy import linalg, sparse

import eigenlens as el

ROWS, COLUMNS, K = 40_000, 60, 5
SECONDS = 0.3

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
    "uncentered": lambda X: X,
    "pareto": lambda X: X / np.sqrt(X.std(axis=0, ddof=1)),
    "range": lambda X: X / np.ptp(X, axis=0),
    "iqr": lambda X: X / np.subtract(*np.percentile(X, [75, 25], axis=0)),
    "log": np.log,
    "row-center": lambda X: X - X.mean(axis=1, keepdims=True),
    "row-sum+log1p": lambda X: np.log1p(X * (np.median(s := X.sum(axis=1)) / s[:, None])),
    "snv": lambda X: (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, ddof=1, keepdims=True),
}


def plain(data, recipe="center"):
    X = data.toarray() if sparse.issparse(data) else np.asarray(data, dtype=float)
    X = RECIPES.get(recipe, lambda X: X)(X)
    X = X if recipe == "uncentered" else X - X.mean(axis=0)
    return np.linalg.eigvalsh(X.T @ X / (len(X) - 1))[: -K - 1 : -1]


def compare(name, calls):
    """``calls(X)`` gives our call and the baseline's."""
    cells = [name]
    for X in SIZES:
        ours, theirs = (measure(call, SECONDS) for call in calls(X))
        error = np.abs(ours.result / theirs.result - 1).max()
        cells += [f"{duration(ours.seconds)}, {ours.megabytes:.0f} MB, {error:.0e}"]
        cells += [f"{theirs.seconds / ours.seconds:.1f}x"]
    print_row(cells)


def fits(data, recipe="center"):
    model = el.PCA(K, preprocess=recipe)
    return lambda: model.fit(data).explained_variance_, lambda: plain(data, recipe)


def weighted(X):
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    return (
        lambda: el.PCA(K).fit(X, sample_weight=weights).explained_variance_,
        lambda: np.linalg.eigvalsh(np.cov(X.T, fweights=weights))[: -K - 1 : -1],
    )


def reconstructions(X):
    model = el.PCA(K).fit(X)
    V, mean = model.components_, model.mean_
    return lambda: model.reconstruct(X)[:99], lambda: ((X - mean) @ V.T @ V + mean)[:99]


def angles(X):
    A, B = X[:, :K], X[:, K : 2 * K]
    return lambda: el.principal_angles(A, B), lambda: linalg.subspace_angles(A, B)[::-1]


def loading(X):
    model = el.PCA(20).fit(X.T[:, ::8])
    el.save(model, FOLDER / "model.npz")
    joblib.dump(model, FOLDER / "model.joblib")
    return (
        lambda: el.load(FOLDER / "model.npz").explained_variance_,
        lambda: joblib.load(FOLDER / "model.joblib").explained_variance_,
    )


if __name__ == "__main__":
    SIZES = [power_law(rows, COLUMNS, seed=5) + 3 for rows in (ROWS, 10 * ROWS)]
    print_header("Case", *(x for X in SIZES for x in (f"{len(X):,} x {COLUMNS}", "Ratio")))
    for name, convert in CONTAINERS.items():
        compare(f"fit, {name}", lambda X, convert=convert: fits(convert(X)))
    for recipe in RECIPES:
        compare(f"fit, {recipe}", lambda X, recipe=recipe: fits(X, recipe))
    compare("fit, weights", weighted)
    compare("reconstruct", reconstructions)
    compare("principal_angles, against SciPy", angles)
    with tempfile.TemporaryDirectory() as scratch:
        FOLDER = Path(scratch)
        compare("load, against joblib", loading)
