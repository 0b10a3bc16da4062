"""Recovering the small variances that squaring the data lost.

Projected on approximate eigenvectors, the data has nearly orthogonal columns of very different
lengths. Each entry of their Gram matrix is then accurate relative to its own two columns, so the
matrix scaled to a unit diagonal has an accurate factor, and the SVD of that factor is as good as
the SVD of the data.
"""

import numpy as np

from eigenlens.core.linalg import completed, safe_divide
from eigenlens.core.typing import Array
from eigenlens.solvers.symmetric import DIAGONAL_ROUNDINGS
from eigenlens.sources import products
from eigenlens.sources.source import Source
from eigenlens.stats.spectrum import Accuracy, Spectrum

#: The error of each variance that refining cannot remove.
Bias = Array | float

# Rows this close to dependent, in roundings of their scaled Gram matrix, hold only noise.
_DEPENDENT = 100
# Components made from a scaled Gram matrix with eigenvalues below this need a second cleaning.
_WELL_CONDITIONED = 0.05


def solved(source: Source, variances: Array, rows: Array, solver: str, error: float) -> Spectrum:
    """What a solver found of a learnt source, before the conventions are applied."""
    return Spectrum(variances, rows, solver, error, source.recipe, source.dtype)


def refine_right(
    source: Source, vectors: Array, k: int, accuracy: Accuracy, solver: str, bias: Bias = 0.0
) -> Spectrum:
    """The best ``k`` components within the span of ``vectors``, by one more pass."""
    root = scaled_root(products.projected_covariance(source, vectors))
    _, singular, rotation = np.linalg.svd(root)
    error = svd_error(source, singular[:k], accuracy, bias)
    return solved(source, singular[:k] ** 2, rotation[:k] @ vectors, f"{solver}+refine", error)


def refine_left(
    source: Source, vectors: Array, k: int, accuracy: Accuracy, solver: str, bias: Bias = 0.0
) -> Spectrum:
    """The same from approximate left singular vectors, which have an entry per row."""
    rows = products.transpose_times(source, vectors).astype(np.float64, copy=False)
    lengths, values, mix = _scaled_eigen(rows @ rows.T)
    kept = values > _DEPENDENT * np.finfo(float).eps
    roots = np.sqrt(values[kept])[:, None]
    rotation, singular, _ = np.linalg.svd(roots * mix[kept] * lengths, full_matrices=False)
    components = (rotation.T[:k] @ safe_divide(mix[kept] / roots, lengths)) @ rows
    if values[kept].min(initial=1) < _WELL_CONDITIONED:
        # A triangular correction moves each component only against the larger ones.
        components = np.linalg.inv(np.linalg.cholesky(components @ components.T)) @ components
    singular = np.pad(singular[:k], (0, k - len(components)))
    error = svd_error(source, singular, accuracy, bias)
    return solved(source, singular**2, completed(components, k), f"{solver}+refine", error)


def svd_error(source: Source, singular: Array, accuracy: Accuracy, bias: Bias = 0.0) -> float:
    """The relative error of variances whose roots err by one rounding of the largest."""
    roundings = 2 * singular[0] * singular + DIAGONAL_ROUNDINGS * singular**2
    return accuracy.worst(source.rounding * roundings + bias, singular**2)


def scaled_root(gram: Array) -> Array:
    """``F`` with ``FᵀF = gram``, each column as accurate as its own length allows."""
    lengths, values, mix = _scaled_eigen(gram)
    return np.sqrt(values)[:, None] * mix * lengths


def _scaled_eigen(gram: Array) -> tuple[Array, Array, Array]:
    """Lengths ``d``, values ``w`` and rows ``E`` with ``gram = d Eᵀ w E d``."""
    lengths = np.sqrt(np.maximum(gram.diagonal(), 0))
    safe = np.where(lengths > 0, lengths, 1)
    values, vectors = np.linalg.eigh(gram / safe / safe[:, None])
    return lengths, np.maximum(values, 0), vectors.T
