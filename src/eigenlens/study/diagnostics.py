"""One pass over a table each: the lengths of its rows, and its columns' correlations."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array, Tile
from eigenlens.core.wording import quoted
from eigenlens.models.applied import AppliedModel
from eigenlens.sources import learning, products, tiles
from eigenlens.sources.missing import find_missing
from eigenlens.sources.open import open_source
from eigenlens.sources.source import Source
from eigenlens.stats.column_steps import name_of
from eigenlens.stats.distances import squared_residuals
from eigenlens.stats.recipe import SCALINGS
from eigenlens.stats.row_steps import ROW_STEPS, Learnt
from eigenlens.stats.steps import CELL_STEPS, run_steps

# Sparse tables up to this many cells are made dense tile by tile, which keeps every digit.
_DENSE_CELLS = 10**8
# A column whose spread is below this share of its size is constant.
_CONSTANT = 1e-15


def row_lengths(fit: AppliedModel, scores: Array) -> Array:
    """Each row's squared distance from the centre and from the subspace, shape (rows, 2).

    With missing cells, the second is measured on the observed cells and scaled up to a full row.
    """
    source, components = fit.source, fit.components[: scores.shape[1]]
    if stays_sparse(source):
        energy = sparse_energies(source)
        return np.column_stack([energy, np.maximum(energy - np.vecdot(scores, scores), 0)])
    # Each column's share of the residual variance tells how much its missing cell would have added.
    kept = fit.model.explained_variance_[: len(components)] @ components**2
    left = np.maximum(source.recipe.columns.variances - kept, 0)
    left = left + left.mean() if left.any() else np.ones(len(left))

    def measure(tile: Tile, rows: slice) -> Array:
        block = source.preprocess(tile)
        if not source.missing:
            outside = squared_residuals(block, components, scores[rows])
            return np.column_stack([np.vecdot(block, block), outside])
        observed, block = ~np.isnan(block), fit.filled(block)
        outside = np.sum(observed * (block - scores[rows] @ components) ** 2, axis=1)
        outside *= left.sum() / np.maximum(observed @ left, left.min())
        return np.column_stack([np.vecdot(block, block), outside])

    usual = source.tile_size(tiles.least_tile_size(len(components)))
    return source.map(measure, (2,), float, fit.tile_size if source.missing else usual)


def stays_sparse(source: Source) -> bool:
    """Whether a sparse table is too large to be made dense even a tile at a time."""
    large = source.shape[0] * source.shape[1] > _DENSE_CELLS
    return large and source.stored_per_row is not None and not source.missing


def sparse_energies(source: Source) -> Array:
    """Each preprocessed row's squared length: that of an empty row, corrected cell by cell."""
    columns = source.recipe.columns
    empty = (columns.center * columns.inverse_scale) ** 2

    def measure(tile: Tile, _: slice) -> Array:
        tile = source.apply_steps(tile).astype(float)
        at = tile.indices
        tile.data = ((tile.data - columns.center[at]) * columns.inverse_scale[at]) ** 2 - empty[at]
        return np.asarray(tile.sum(axis=1) + empty.sum())

    return np.asarray(np.maximum(source.map(measure, (), float, source.product_tile_size()), 0))


def column_correlations(source: Source, scores: Array, other: Source | None = None) -> Array:
    """Correlations of the source's columns, or of ``other``'s, with scores; shape (columns, k).

    Each uses the rows in which its column is observed. Under ``uncentered`` they are cosines.
    """
    if other is None and not source.missing and scores.shape[1]:
        return _complete_correlations(source, scores)
    table = other or source
    if table.shape[0] != source.shape[0]:
        raise InputError(
            f"the new table has {table.shape[0]:,} rows and the data has {source.shape[0]:,}; "
            "give one per row"
        )
    result = np.empty((table.shape[1], scores.shape[1]))
    stepped_like_rows = _supplementary_steps(source) if other else lambda tile: tile

    def correlate(tile: Array, columns: slice) -> None:
        stepped = stepped_like_rows(tile)
        if (bad := (~np.isfinite(stepped) & ~np.isnan(tile)).any(axis=0)).any():
            raise InputError(
                f"column {quoted(table.column_label(columns.start + bad.argmax()))} is infinite or "
                f'undefined under "{source.recipe}"; change or drop those values'
            )
        result[columns] = _observed_correlations(stepped, scores, source.recipe.centers)

    table.each_columns(correlate, tiles.tile_size(source.shape[0], 8, least=4))
    return result


def _supplementary_steps(source: Source) -> Callable[[Array], Array]:
    """The steps on cells and rows, for columns that the recipe has never seen."""
    recipe = source.recipe
    for step in recipe.steps:
        if step in SCALINGS or name_of(step) == "savgol":
            raise InputError(
                f'further columns cannot pass through "{step}" in the middle of a recipe; '
                "test them with associate instead"
            )
    places = [n for n, step in enumerate(recipe.steps) if step in CELL_STEPS or step in ROW_STEPS]
    steps, factors = [recipe.steps[n] for n in places], source.row_factors[:, places]
    return lambda tile: run_steps(tile, steps, [Learnt()] * len(steps), factors=factors)[0]


def _complete_correlations(source: Source, scores: Array) -> Array:
    # The model's own centre and spread may be robust or weighted, so they are learnt again.
    centers = source.recipe.centers
    unscaled = source.recipe.unlearnt("center" if centers else "uncentered")
    plain = learning.learn(source.with_(recipe=unscaled))
    columns = plain.recipe.columns
    flat = (columns.spread == 0) | (columns.constant & centers)
    spread = np.where(flat, np.inf, columns.spread / plain.unit)
    scores = scores - scores.mean(axis=0) if centers else scores
    covariances = products.transpose_times(
        plain, safe_divide(scores, np.linalg.norm(scores, axis=0)).T
    )
    return np.asarray(np.clip(covariances / spread, -1, 1).T)


def _observed_correlations(tile: Array, scores: Array, centers: bool) -> Array:
    observed = ~np.isnan(tile)
    values = np.where(observed, tile, 0).astype(float, copy=False)
    values = safe_divide(values, np.abs(values).max(axis=0))
    present = observed.T.astype(float)
    counts = np.maximum(present.sum(axis=1, keepdims=True), 1)
    squares = present @ scores**2
    if centers:
        for _ in range(2):  # One subtraction leaves the rounding of a large mean behind.
            values -= observed * (values.sum(axis=0) / counts.T)
        squares -= (present @ scores) ** 2 / counts
    lengths = np.linalg.norm(values, axis=0)[:, None]
    lengths = np.where(lengths > _CONSTANT * np.sqrt(counts), lengths, np.inf)
    correlations = values.T @ scores / (lengths * np.sqrt(np.where(squares > 0, squares, np.inf)))
    return np.asarray(np.clip(correlations, -1, 1))


def linear_loadings(model: Any, values: pd.DataFrame, scores: Any) -> Array:
    """Each preprocessed column's covariance with each standardised score, shape (k, p).

    For plain PCA these are the loadings. For a nonlinear method they are its straight-line part.
    """
    source = find_missing(open_source(values, model.recipe_))[0]
    correlations = column_correlations(source, np.asarray(scores, float))
    return correlations.T * np.sqrt(model.recipe_.columns.variances)
