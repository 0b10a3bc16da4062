"""Kernels between blocks of rows, the rows that they see, a bandwidth, and pre-images."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.linalg
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_distances, pairwise_kernels

from eigenlens.core.errors import InputError
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array, Tile
from eigenlens.sources import tiles
from eigenlens.sources.source import Source

KERNELS = ("linear", "poly", "rbf", "laplacian", "sigmoid", "cosine", "precomputed")
#: Once centred, these kernels do not change when all rows are shifted.
SHIFT_FREE = ("linear", "rbf", "laplacian")
#: Each rule sets gamma to one over this quantile of the distances between distinct rows.
BANDWIDTH_RULES = {"auto": 0.25, "median": 0.5}

# Without any ridge the system is singular; this share of its diagonal keeps it solvable.
_LEAST_RIDGE = 1e-10


@dataclass(frozen=True)
class Kernel:
    """A kernel up to a constant, which centring removes. ``minus_one`` gives RBF values less 1."""

    name: str | Callable[..., float]
    gamma: float = 1.0
    degree: float = 3
    coef0: float = 1
    options: Mapping[str, Any] = field(default_factory=dict)
    minus_one: bool = False

    def __call__(self, left: Tile, right: Tile) -> Array:
        """A new array with the kernel between each row of ``left`` and each row of ``right``."""
        return self.against(right)(left)

    def against(self, right: Tile) -> Callable[[Tile], Array]:
        """The kernel as a function of ``left``, with the work on ``right`` done once."""
        if self.name == "precomputed":
            return tiles.dense
        if self.name == "rbf" and not sparse.issparse(right):
            theirs = np.vecdot(right, right)
            return lambda x: self._rbf(rows := tiles.dense(x), np.vecdot(rows, rows), right, theirs)
        options = self.options
        if not callable(self.name):
            options = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        return lambda left: pairwise_kernels(left, right, self.name, filter_params=True, **options)

    def within(self, rows: Tile) -> Callable[[slice, slice], Array]:
        """The kernel between two runs of these rows."""
        if self.name == "precomputed":
            return lambda a, b: tiles.dense(rows[a, b] + rows[b, a].T) / 2
        if self.name != "rbf" or sparse.issparse(rows):
            return lambda a, b: self(rows[a], rows[b])
        lengths = np.vecdot(rows, rows)
        return lambda a, b: self._rbf(rows[a], lengths[a], rows[b], lengths[b])

    def _rbf(self, left: Array, ours: Array, right: Array, theirs: Array) -> Array:
        """``ours`` and ``theirs`` are the rows' squared lengths."""
        exponents = left @ right.T
        exponents *= 2 * self.gamma
        exponents -= self.gamma * ours[:, None]
        exponents -= self.gamma * theirs
        np.minimum(exponents, 0, out=exponents)
        return (np.expm1 if self.minus_one else np.exp)(exponents, out=exponents)


def bandwidth(name: object, rule: str, rows: Tile) -> float:
    """Gamma by one of ``BANDWIDTH_RULES``, so that the units of the data do not matter."""
    if name in ("rbf", "laplacian"):
        distances = pairwise_distances(rows, metric="l2" if name == "rbf" else "l1")
        sizes = distances[np.triu_indices(len(distances), 1)] ** (2 if name == "rbf" else 1)
        # Repeated rows are at distance zero but for rounding, and say nothing about the scale.
        sizes = sizes[sizes > 1e-12 * np.median(sizes[sizes > 0])] if sizes.any() else [1.0]
        return float(1 / np.quantile(sizes, BANDWIDTH_RULES[rule]))
    return float(rows.shape[0] / ((rows * rows).sum() or rows.shape[0]))


def finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise InputError(
            "the kernel is not finite on this data; lower gamma or degree, use a whole degree, "
            'or use preprocess="standardize"'
        )
    return values


def sparse_origin(source: Source, shift_free: bool) -> Array | None:
    """What to subtract from rows that can stay sparse; None if they must be made dense.

    A kernel that ignores shifts needs no centre, but for columns whose level would cost digits.
    """
    if source.stored_per_row is None or (source.recipe.centers and not shift_free):
        return None
    columns = source.recipe.columns
    return columns.center * (np.abs(columns.center) > columns.spread)


def kernel_rows(source: Source, origin: Array | None, tile: Tile) -> Tile:
    """A new tile as the kernel sees it, from a stored one."""
    if origin is None:
        return source.preprocess(tile)
    rows = tiles.shifted(sparse.csr_array(source.apply_steps(tile)), origin, np.float64)
    return tiles.scaled(rows, source.recipe.columns.inverse_scale)


def fit_preimage(
    kernel: Kernel, scores: Array, positions: Array, targets: Array, mean: Array, ridge: float
) -> tuple[Array, Array, Array]:
    """Anchors, weights and an intercept: ``kernel(z, anchors) @ weights + intercept`` is a row.

    ``targets`` are the rows at ``positions``. The intercept makes the pre-images of all the
    ``scores`` average to ``mean``. A linear kernel has an exact way back, and takes no ridge.
    """
    anchors = scores[positions]
    if kernel.name == "linear":
        return np.eye(scores.shape[1]), np.linalg.lstsq(anchors, targets - mean)[0], mean
    to_anchors = kernel.against(anchors)
    system = finite(to_anchors(anchors))
    system[np.diag_indices(len(system))] += max(ridge, _LEAST_RIDGE * np.abs(system).max())
    weights = scipy.linalg.lu_solve(scipy.linalg.lu_factor(system, True), targets - mean)
    sums = ordered_map(
        lambda stripe: sum(to_anchors(scores[rows]).sum(axis=0) for rows in stripe),
        tiles.stripes(len(scores), tiles.PRODUCT_TILE),
    )
    return anchors, weights, mean - sum(sums) @ weights / len(scores)
