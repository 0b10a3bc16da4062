"""The Gaussian latent model ``x = mean + W z + noise``, and what it says about rows with holes.

Every row has its own k x k system. They are stacked along the last axis, so that each NumPy call
works on long runs of rows.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.sources import tiles

#: The noise variance is kept above this share of the mean column variance. Below it, the system
#: of a row with fewer than k cells could not be solved in float64.
NOISE_FLOOR = 1e-10
# Beyond this size, LAPACK on one matrix at a time beats sweeping the whole stack.
_LARGEST_SWEPT = 16
# A piece of the stack and its update stay in cache for all the sweeps.
_SWEPT_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows with zero in their holes, and ``seen``: 1.0 where a cell is observed, else 0.0."""

    values: Array
    seen: Array

    @classmethod
    def of(cls, block: Array, unit: float = 1.0) -> "Cells":
        """From rows in which NaN marks a hole, divided by ``unit``."""
        values = np.multiply(block, 1 / unit, dtype=np.float64, order="C")
        seen = values == values
        # Masking the bits clears NaN without a branch, which random holes would mispredict.
        bits = values.view(np.int64)
        bits &= np.negative(seen.view(np.int8))
        return cls(values, seen.astype(np.float64))


@dataclass(frozen=True, eq=False)
class Belief:
    """The posterior of each row's latent coordinates.

    Attributes
    ----------
    means : (k, rows) array
    covariances : (k, k, rows) array
    residuals : (rows, p) array
        The observed cells minus their fit; zero in the holes.
    likelihoods : (rows,) array
        The log density of each row's observed cells.
    """

    means: Array
    covariances: Array
    residuals: Array
    likelihoods: Array


@dataclass(frozen=True, eq=False)
class Latent:
    """The model's ``mean`` (p,), ``weights`` (k, p) and ``noise`` variance; ``z`` is N(0, I)."""

    mean: Array
    weights: Array
    noise: float

    @classmethod
    def along(cls, mean: Array, components: Array, variances: Array, noise: float) -> "Latent":
        """The model with these variances along orthonormal components, and ``noise`` outside."""
        return cls(mean, components * np.sqrt(np.maximum(variances - noise, 0))[:, None], noise)

    def axes(self) -> tuple[Array, Array]:
        """The model's k leading variances and their orthonormal directions."""
        _, lengths, components = np.linalg.svd(self.weights, full_matrices=False)
        return lengths**2 + self.noise, components

    def infer(self, cells: Cells) -> Belief:
        """Condition on each row's observed cells."""
        k = len(self.weights)
        precisions = unpacked(self._pairs @ cells.seen.T, k)
        precisions[np.arange(k), np.arange(k)] += 1
        covariances, log_determinants = inverted(precisions)
        pulls = self._pull @ cells.values.T - (self._pull * self.mean) @ cells.seen.T
        means = np.einsum("abi,bi->ai", covariances, pulls)
        residuals = self.fitted(means)
        residuals *= cells.seen
        np.subtract(cells.values, residuals, out=residuals)
        # The distance as two sums of squares: the usual difference cancels when the noise is small.
        distances = np.vecdot(residuals, residuals) / self.noise + np.square(means).sum(axis=0)
        volumes = (cells.seen @ np.ones(len(self.mean))) * np.log(2 * np.pi * self.noise)
        return Belief(means, covariances, residuals, -(distances + volumes + log_determinants) / 2)

    def fitted(self, coordinates: Array) -> Array:
        """The noise-free rows at these latent coordinates, which have shape (k, rows)."""
        ones = np.ones((1, coordinates.shape[1]))
        return np.vstack([coordinates, ones]).T @ np.vstack([self.weights, self.mean])

    def filled(self, block: Array, unit: float = 1.0) -> Array:
        """The rows with each NaN replaced by its expected value. The model is in ``unit``s."""
        fitted = self.fitted(self.infer(Cells.of(block, unit)).means)
        return np.where(np.isnan(block), fitted * unit, block)

    def draw(self, rows: int, random: Any) -> Array:
        """Random rows, noise included."""
        drawn = self.fitted(random.standard_normal((len(self.weights), rows)))
        drawn += random.standard_normal(drawn.shape) * np.sqrt(self.noise)
        return drawn

    def leverages(self, belief: Belief) -> Array:
        """The posterior variance of each cell's fit over the noise variance, shape (rows, p)."""
        first, second = triangle(len(self.weights))
        twice = np.where(first == second, 1.0, 2.0)[:, None]
        return (belief.covariances[first, second] * twice).T @ self._pairs

    @cached_property
    def _pull(self) -> Array:
        return self.weights / self.noise

    @cached_property
    def _pairs(self) -> Array:
        first, second = triangle(len(self.weights))
        return self.weights[first] * self._pull[second]


def latent_lines(width: int, k: int) -> int:
    """Rows per tile: enough to repay the calls, while their k x k systems stay near the cache."""
    return tiles.tile_lines(max(width, k * k) * 2, 8, tiles.PRODUCT_LINES)


def pass_cost(rows: int, width: int, k: int) -> float:
    """The work of one EM step, in about nanoseconds: products, then small inverses."""
    return rows * width * (12 + k * k / 6) + (rows + width) * (k + 1) ** 2 * 2 * min(k + 1, 24)


@lru_cache(maxsize=64)
def triangle(size: int) -> tuple[Array, Array]:
    """The rows and columns of the entries that define a symmetric matrix."""
    first, second = np.triu_indices(size)
    return first, second


def unpacked(entries: Array, size: int) -> Array:
    """A stack of symmetric matrices from their ``triangle`` entries."""
    first, second = triangle(size)
    stack = np.empty((size, size, *entries.shape[1:]))
    stack[first, second] = stack[second, first] = entries
    return stack


def inverted(stack: Array) -> tuple[Array, Array]:
    """The inverses and log determinants of positive definite matrices. Overwrites ``stack``."""
    size, _, count = stack.shape
    if size > _LARGEST_SWEPT:
        matrices = np.ascontiguousarray(stack.transpose(2, 0, 1))
        return np.linalg.inv(matrices).transpose(1, 2, 0), np.linalg.slogdet(matrices)[1]
    log_determinants = np.empty(count)
    lines = _SWEPT_CELLS // max(size * size, 1)
    for start in range(0, count, lines):
        part = slice(start, start + lines)
        piece = np.ascontiguousarray(stack[:, :, part])
        log_determinants[part] = _sweep(piece)
        np.negative(piece, out=stack[:, :, part])
    return stack, log_determinants


def _sweep(stack: Array) -> Array:
    """Replace each matrix by minus its inverse, and return the log determinants."""
    pivots, update = np.empty(stack.shape[1:]), np.empty_like(stack)
    for j, pivot in enumerate(pivots):
        pivot[:] = stack[j, j]
        row = stack[j] / pivot
        stack -= np.multiply(stack[j, :, None], row, out=update)
        stack[j] = stack[:, j] = row
        stack[j, j] = -1 / pivot
    return np.log(pivots).sum(axis=0)
