"""Checking a fitted model against its data under each of the six definitions of PCA."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.recipe import Recipe
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.solvers.decompose import decompose
from eigenlens.sources import learning, products, tiles
from eigenlens.sources.open import open_source
from eigenlens.sources.source import Source
from eigenlens.study.fitting import Fit, checked_share
from eigenlens.study.geometry import sparse_energies, stays_sparse

# A hundred times the promised accuracy of the variances, so that a right model never fails.
_TOLERANCE = {"float64": 1e-6, "float32": 1e-3}
# Quantities below this share of the largest variance are compared with that share instead.
_FLOOR = {"float64": 1e-8, "float32": 1e-3}
# The optima come from a plain eigendecomposition and a plain SVD up to this many multiplications.
_PLAIN_WORK = 1e9


@dataclass(frozen=True, eq=False)
class _Optimum:
    """The best that k components can do, found twice, and the variance of the whole table."""

    eigenvalues: Array
    squared_singular_values: Array
    total: float
    tail: float


def six_views(
    model: Any, X: Data, *, sample_weight: Data | None = None, tolerance: float | None = None
) -> pd.DataFrame:
    """Check that a model is the PCA of ``X``, in six ways that must agree.

    The first four views judge the subspace, and the last two each axis and its variance. The
    optima come from ``X`` alone, with the recipe learnt again.

    Parameters
    ----------
    model : fitted PCA
    X : array, sparse matrix or frame of shape (n, p)
        With missing cells the identities are only approximate: they are checked on the table as
        the model fills it, within a tolerance that grows with the missing share.
    sample_weight : array of shape (n,), optional
        The weights that the model was fitted with.
    tolerance : float, optional
        The relative error allowed: by default 1e-6, or 1e-3 for float32 data.

    Returns
    -------
    frame with a row per view
        ``view``; the ``quantity`` compared; its value for the ``model`` and the ``optimum``, in
        preprocessed units; the relative ``error``; and whether the view ``holds``.
        ``attrs`` has the ``tolerance`` and ``notes``.
    """
    fit = Fit.of(model, X)
    k, rows = model.n_components_, fit.source.shape[0]
    if not 1 <= k <= rows or rows < 2:
        raise InputError(
            f"a model of {k} components cannot be checked on {rows} rows; "
            "pass one with components, and the table that it was fitted on"
        )
    precision = min(fit.source.precision, model.components_.dtype).name
    allowed, notes = _TOLERANCE[precision], []
    if fit.source.missing:
        X, share = _completed(fit)
        fit, allowed = Fit.of(model, X), max(allowed, _MISSING_SLACK * share)
        notes.append(f"Checked with the missing cells ({share:.1%}) filled in, so only roughly.")
    allowed = allowed if tolerance is None else checked_share(tolerance, "tolerance")
    fresh = open_source(model._matched(X), Recipe.parse(str(model.recipe_)), sample_weight)
    fit.source.weights, fresh.dtype = fresh.weights, fit.source.dtype
    views = _views(fit, _optimum(fresh, k, notes), _FLOOR[precision])
    frame = pd.DataFrame(views, columns=["view", "quantity", "model", "optimum", "error"])
    frame["holds"] = frame["error"] <= allowed
    frame.attrs.update(tolerance=allowed, notes=notes)
    return frame


_MISSING_SLACK = 2


def _completed(fit: Fit) -> tuple[Array, float]:
    source = fit.source
    block = source.preprocessed()
    factors = source._row_factors if source.recipe.steps else None
    return source.recipe.undo(fit.filled(block), factors), float(np.isnan(block).mean())


def _optimum(source: Source, k: int, notes: list[str]) -> _Optimum:
    short, long = sorted(source.shape)
    if short * short * long > _PLAIN_WORK:
        notes.append("On a table this large, the optima come from one fresh fit.")
        found = decompose(source, k)
        return _Optimum(found.variances, found.variances, found.total, found.residual)
    learning.learn(source)
    table = source.weighted(source.preprocessed()) / np.sqrt(source.weight - 1)
    table = table if len(table) == long else table.T
    eigenvalues = np.linalg.eigvalsh(table.T @ table)[::-1]
    squares = np.linalg.svd(table, compute_uv=False) ** 2
    return _Optimum(eigenvalues[:k], squares[:k], float(np.sum(table**2)), squares[k:].sum())


def _views(fit: Fit, best: _Optimum, floor: float) -> list[tuple[str, str, float, float, float]]:
    source, model, axes = fit.source, fit.model, fit.components
    divisor = source.weight - 1
    least = max(floor * best.eigenvalues[0], np.finfo(float).tiny)
    scores = fit.scores()
    skew = float(np.abs(axes @ axes.T - np.eye(len(axes))).max())

    def view(name: str, quantity: str, own: Any, optimum: Any, *faults: float) -> Any:
        scale = divisor if "squares" in quantity else 1
        error = np.max(np.abs(own - optimum) / np.maximum(optimum, least))
        return name, quantity, np.sum(own) * scale, np.sum(optimum) * scale, max(error, *faults, 0)

    weights = np.ones(len(scores)) if source.weights is None else source.weights
    spread = scores - np.average(scores, 0, weights) if source.recipe.centers else scores
    variance = weights @ spread**2 / divisor
    energy = weights @ scores**2 / divisor
    kept = best.squared_singular_values.sum()
    residual, approximation = _errors(fit, scores, weights)
    claimed = model.explained_variance_
    unit = products.unit_of(source)
    drift = products.covariance_times(source, axes) - axes * (claimed / unit**2)[:, None]
    eigen_fault = np.max(np.vecdot(drift, drift) / (np.maximum(claimed, least) / unit**2) ** 2)
    singular = model.singular_values_**2 / divisor
    cosines = (source.weighted(scores.copy()) / np.sqrt(np.maximum(energy, least) * divisor)).T
    overlap = cosines @ cosines.T
    svd_fault = max(
        np.max((overlap - np.diag(overlap.diagonal())) ** 2),
        np.max(np.abs(energy - singular) / np.maximum(singular, least)),
    )
    return [
        view("variance", "variance of the scores", variance.sum(), best.eigenvalues.sum(), skew),
        view("energy", "sum of squares of the scores", energy.sum(), kept, skew),
        view("reconstruction error", "sum of squares of the residuals", residual, best.tail),
        view(
            "best rank-k approximation",
            "sum of squares of the table minus the model's",
            approximation,
            best.tail,
        ),
        view(
            "covariance eigenvectors", "eigenvalues", claimed, best.eigenvalues, eigen_fault, skew
        ),
        view("SVD", "singular values' squares", singular, best.squared_singular_values, svd_fault),
    ]


def _errors(fit: Fit, scores: Array, weights: Array) -> tuple[float, float]:
    """The variance left by projecting, and by the best matrix whose columns the scores span."""
    source, axes = fit.source, fit.components
    divisor = source.weight - 1
    basis = np.linalg.qr(source.weighted(scores.copy()))[0]
    right = products.transpose_times(source, basis.T) * products.unit_of(source)
    if stays_sparse(source):
        total = weights @ sparse_energies(source) / divisor
        rebuilt = np.vecdot(scores @ (2 * np.eye(len(axes)) - axes @ axes.T), scores)
        return total - weights @ rebuilt / divisor, total - np.sum(right**2)

    def squares(tile: Tile, rows: slice) -> Array:
        block = source.block(tile)
        projected = source.weighted(block - scores[rows] @ axes, rows) / np.sqrt(divisor)
        regressed = source.weighted(block, rows) / np.sqrt(divisor) - basis[rows] @ right
        return np.array([np.vdot(projected, projected), np.vdot(regressed, regressed)])

    residual, approximation = source.fold(squares, source.lines(tiles.PRODUCT_LINES))
    return float(residual), float(approximation)
