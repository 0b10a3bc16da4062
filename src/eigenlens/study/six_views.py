"""Checking a fitted model against its data under each of the six definitions of PCA."""

from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.linalg import gram_root
from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_fraction
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.models.applied import AppliedModel
from eigenlens.solvers.decompose import decompose
from eigenlens.solvers.em.solve import ExpectedTable
from eigenlens.sources import learning, products, tiles
from eigenlens.sources.missing import find_missing
from eigenlens.sources.open import open_source
from eigenlens.sources.source import Source
from eigenlens.stats.recipe import Recipe
from eigenlens.study.diagnostics import sparse_energies, stays_sparse

# A hundred times the promised accuracy of the variances, so that a right model never fails.
_TOLERANCE = {"float64": 1e-6, "float32": 1e-3}
# Quantities below this share of the largest variance are compared with that share instead.
_FLOOR = {"float64": 1e-8, "float32": 1e-3}
# The optima come from a plain eigendecomposition and a plain SVD up to this many multiplications.
_PLAIN_WORK = 1e9

_QUANTITIES = {
    "variance": "variance of the scores",
    "energy": "sum of squares of the scores",
    "reconstruction error": "sum of squares that the projection leaves",
    "best rank-k approximation": "sum of squares that regression on the scores leaves",
    "covariance eigenvectors": "sum of the eigenvalues",
    "SVD": "sum of the squared singular values",
}
_IN_VARIANCES = ("variance", "covariance eigenvectors")

# EM stops short of its fixed point, by far less than this.
_EM_TOLERANCE = 0.01
# The expected covariance is formed up to this many columns and multiplications.
_MOST_COLUMNS = 1000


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
        With missing cells, the views are those of the covariance that the model expects, given
        the observed cells: a maximum-likelihood fit is the PCA of that.
    sample_weight : array of shape (n,), optional
        The weights that the model was fitted with.
    tolerance : float, optional
        The relative error allowed: by default 1e-6, 1e-3 for float32 data, and 0.01 with
        missing cells.

    Returns
    -------
    frame with a row per view
        ``view``; the ``quantity`` compared; its value for the ``model`` and the ``optimum``, in
        preprocessed units; the relative ``error``; and whether the view ``holds``.
        ``attrs`` has the ``tolerance`` and ``notes``.

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> bool(el.six_views(el.PCA(2).fit(X), X)["holds"].all())
    True
    """
    fit = AppliedModel.of(model, X)
    k, rows = model.n_components_, fit.source.shape[0]
    if not 1 <= k <= rows or rows < 2:
        raise InputError(
            f"a model of {k} components cannot be checked on {rows} rows; "
            "pass one with components, and the table that it was fitted on"
        )
    precision = min(fit.source.precision, model.components_.dtype).name
    fresh = open_source(fit.source, Recipe.parse(str(model.recipe_)), sample_weight)
    dof, allowed, notes = fresh.weight - 1, _TOLERANCE[precision], []
    if fit.source.missing:
        if sample_weight is not None:
            raise InputError("sample_weight cannot be used with missing cells; leave it out")
        table, allowed, note = _expected_table(fit)
        notes.append(note)
        fresh = learning.learn(open_source(table, Recipe.parse("uncentered")))
        fit = AppliedModel(model, fresh)
    fit = AppliedModel(model, fit.source.with_(weights=fresh.weights))
    allowed = allowed if tolerance is None else check_fraction("tolerance", tolerance)
    views = _views(fit, *_optimum(fresh, k, notes), _FLOOR[precision], dof)
    frame = pd.DataFrame(views, columns=["model", "optimum", "error"])
    frame.insert(0, "view", list(_QUANTITIES))
    frame.insert(1, "quantity", list(_QUANTITIES.values()))
    frame.loc[~frame["view"].isin(_IN_VARIANCES), ["model", "optimum"]] *= dof
    frame["holds"] = frame["error"] <= allowed
    frame.attrs.update(tolerance=allowed, notes=notes)
    return frame


def _optimum(source: Source, k: int, notes: list[str]) -> tuple[Array, Array, float]:
    """The k largest eigenvalues, the same as squared singular values, and the variance left."""
    short, long = sorted(source.shape)
    if short * short * long > _PLAIN_WORK:
        notes.append("On a table this large, the optima come from one fresh fit.")
        spectrum = decompose(source, k)
        return spectrum.variances, spectrum.variances, spectrum.residual
    source = learning.learn(source)
    if source.shape[0] == long:
        table = products.triangle(source) * source.unit
    else:
        table = source.weighted(source.preprocessed()).T / np.sqrt(source.weight - 1)
    eigenvalues = np.linalg.eigvalsh(table.T @ table)[::-1]
    squares = np.linalg.svd(table, compute_uv=False) ** 2
    return eigenvalues[:k], squares[:k], squares[k:].sum()


def _views(
    fit: AppliedModel, eigenvalues: Array, squares: Array, tail: float, floor: float, dof: float
) -> list[tuple[float, ...]]:
    """For each view, the model's value and the optimum per degree of freedom, and the error."""
    source, axes, scores = fit.source, fit.components, fit.scores()
    variances, singular = fit.model.explained_variance_, fit.model.singular_values_**2 / dof
    least = max(floor * eigenvalues[0], np.finfo(float).tiny)

    def compared(own: Any, optimum: Any, *errors: float) -> tuple[float, ...]:
        error = np.max(np.abs(own - optimum) / np.maximum(optimum, least))
        return np.sum(own), np.sum(optimum), np.max([error, *errors])

    weights = np.ones(len(scores)) if source.weights is None else source.weights
    shares = weights / (source.weight - 1)
    spread = scores - np.average(scores, 0, weights) if source.recipe.centers else scores
    skew = np.abs(axes @ axes.T - np.eye(len(axes)))
    # C v = λ v for each axis. Errors in an axis are squared, as they are in its variance.
    drift = products.squared(source, on_rows=False)(axes) * source.unit**2
    drift = (drift - axes * variances[:, None]) / np.maximum(variances, least)[:, None]
    # X v = σ u with orthonormal u.
    left = source.weighted(scores / np.sqrt(source.weight - 1))
    lengths = np.vecdot(left.T, left.T)
    left /= np.sqrt(np.maximum(lengths, least))
    overlap = np.max(np.triu(left.T @ left, 1) ** 2)
    return [
        compared(np.sum(shares @ spread**2), eigenvalues.sum(), skew.max()),
        compared(np.sum(shares @ scores**2), squares.sum(), skew.max()),
        *(compared(error, tail) for error in _errors(fit, scores, weights)),
        compared(variances, eigenvalues, np.vecdot(drift, drift).max(), skew.diagonal().max()),
        compared(singular, squares, overlap, compared(lengths, singular)[2]),
    ]


def _errors(fit: AppliedModel, scores: Array, weights: Array) -> tuple[float, float]:
    """The variance left by projecting, and by the best matrix whose columns the scores span."""
    source, axes = fit.source, fit.components
    divisor = source.weight - 1
    basis = np.linalg.qr(source.weighted(scores.copy()))[0]
    right = products.transpose_times(source, basis.T) * source.unit
    if stays_sparse(source):
        total = weights @ sparse_energies(source) / divisor
        rebuilt = np.vecdot(scores @ (2 * np.eye(len(axes)) - axes @ axes.T), scores)
        return total - weights @ rebuilt / divisor, total - np.sum(right**2)

    def squares(tile: Tile, rows: slice) -> Array:
        block = source.preprocess(tile)
        projected = source.weighted(block - scores[rows] @ axes, rows) / np.sqrt(divisor)
        regressed = source.weighted(block, rows) / np.sqrt(divisor) - basis[rows] @ right
        return np.array([np.vdot(projected, projected), np.vdot(regressed, regressed)])

    residual, approximation = source.reduce_tiles(squares, source.tile_size(tiles.PRODUCT_TILE))
    return float(residual), float(approximation)


def _expected_table(fit: AppliedModel) -> tuple[Array, float, str]:
    """Preprocessed, centred rows; the relative error to allow on them; and a note."""
    source = fit.source
    rows, width = source.shape
    if width <= min(rows, _MOST_COLUMNS):
        root = gram_root(ExpectedTable.of(source, fit.completion).covariance * width) * source.unit
        note = "Cells are missing, so the views are of the covariance that the model expects."
        # With one more row, the divisor of a variance is the number of columns.
        return np.vstack([root, np.zeros(width)]), _EM_TOLERANCE, note
    require_memory(8 * rows * width, f"filling {rows:,} x {width:,} cells", "check fewer columns")
    table = source.map(
        lambda tile, _: fit.filled(source.preprocess(tile)), (width,), float, fit.tile_size
    )
    share = float(find_missing(source)[1].sum()) / table.size
    note = f"The missing cells ({share:.1%}) were filled in, so the views hold only roughly."
    return table, max(share, _EM_TOLERANCE), note
