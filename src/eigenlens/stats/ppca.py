"""The factor model ``x = mean + W z + noise``, and its posterior given the observed cells.

With one noise variance for all columns it is probabilistic PCA: a ``SpikedCovariance`` in factor
form.

Every row has its own k x k system. They are stacked along the last axis, so that each NumPy call
works on long runs of rows.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from eigenlens.core.linalg import gram_root
from eigenlens.core.saving import Saveable
from eigenlens.core.typing import Array
from eigenlens.stats.covariance import SpikedCovariance

#: The noise variance is kept above this share of the mean column variance. Below it, the system
#: of a row with fewer than k cells could not be solved in float64.
NOISE_FLOOR = 1e-10
# Beyond this many factors, it pays to find the rows that lack the same cells and share a system.
_LARGEST_UNSHARED = 7
# A piece of the stack stays in cache while it is inverted.
_PIECE_CELLS = 2**18
# With fewer matrices to a piece, LAPACK on one at a time is the faster.
_FEWEST_STACKED = 64


@dataclass(frozen=True, eq=False)
class ObservedCells:
    """Rows with zero for each missing cell, and ``observed``: 1.0 where a cell is, else 0.0."""

    values: Array
    observed: Array

    @classmethod
    def of(cls, block: Array, unit: float = 1.0) -> "ObservedCells":
        """From rows in which NaN marks a missing cell, divided by ``unit``."""
        values = np.multiply(block, 1 / unit, dtype=np.float64, order="C")
        observed = values == values
        return cls(np.where(observed, values, 0), observed.astype(np.float64))

    @cached_property
    def patterns(self) -> tuple[Array, Any]:
        """The distinct rows of ``observed``, and each row's place among them; if they are few."""
        bits = np.packbits(self.observed > 0, axis=1)
        keys = bits.view(f"V{bits.shape[1]}").ravel()
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
        few = 2 * len(first) <= len(keys)
        return (self.observed[first], places) if few else (self.observed, slice(None))


class LatentPosterior(NamedTuple):
    """Each row's latent coordinates: their ``means`` (k, rows) and ``covariances`` (k, k, rows).

    ``residuals`` are zero where a cell is missing, and ``likelihoods`` are the rows' log densities.
    """

    means: Array
    covariances: Array
    residuals: Array
    likelihoods: Array


class Expectation(NamedTuple):
    """Each cell's conditional mean and variance.

    ``shared`` adds up over rows. The model's ``shared_rows`` turns it into rows whose scatter is
    the part of the conditional covariances that cells have in common.
    """

    filled: Array
    variances: Array
    shared: Array


@dataclass(frozen=True, eq=False)
class PPCAParams(Saveable):
    """The model's ``mean`` (p,), ``weights`` (k, p) and ``noise`` variance; ``z`` is N(0, I).

    The noise is one number or one for each column. ``uncertainty`` (k, p) is the posterior variance
    of each weight, which keeps a column with few values from ruling a row.
    """

    mean: Array
    weights: Array
    noise: Any
    uncertainty: Array | None = None

    def infer(self, cells: ObservedCells) -> LatentPosterior:
        means, covariances, log_determinants = self._posterior(cells)
        residuals = self.fitted(means)
        residuals *= cells.observed
        np.subtract(cells.values, residuals, out=residuals)
        # The distance as two sums of squares: the usual difference cancels when the noise is small.
        noise = np.broadcast_to(self.noise, self.mean.shape)
        distances = np.square(residuals) @ (1 / noise) + np.square(means).sum(axis=0)
        volumes = cells.observed @ np.log(2 * np.pi * noise) + log_determinants
        return LatentPosterior(means, covariances, residuals, -(distances + volumes) / 2)

    def fitted(self, coordinates: Array) -> Array:
        """The noise-free rows at these latent coordinates, which have shape (k, rows)."""
        ones = np.ones((1, coordinates.shape[1]))
        return np.vstack([coordinates, ones]).T @ np.vstack([self.weights, self.mean])

    def conditional_mean(self, block: Array) -> Array:
        fitted = self.fitted(self._posterior(ObservedCells.of(block))[0])
        return np.where(np.isnan(block), fitted, block)

    def expect(self, block: Array) -> Expectation:
        """The same with the uncertainty. Only the latent part of it is shared among cells."""
        means, covariances, _ = self._posterior(ObservedCells.of(block))
        (first, second), blank = triangle(self.depth), np.isnan(block)
        twice = np.where(first == second, 1.0, 2.0)[:, None]
        variances = (1 + (covariances[first, second] * twice).T @ self._pairs) * self.noise
        if self.uncertainty is not None:
            variances += np.square(means).T @ self.uncertainty
        variances *= blank
        shared = covariances @ np.square(blank.sum(axis=1) / max(blank.shape[1], 1))
        return Expectation(np.where(blank, self.fitted(means), block), variances, shared)

    def shared_rows(self, shared: Array) -> Array:
        return gram_root(shared) @ self.weights

    @property
    def depth(self) -> int:
        """The side of the system that each row solves."""
        return len(self.weights)

    def sample_centred(self, count: int, random: Any) -> Array:
        drawn = random.standard_normal((len(self.weights), count)).T @ self.weights
        drawn += random.standard_normal(drawn.shape) * np.sqrt(self.noise)
        return drawn

    def _posterior(self, cells: ObservedCells) -> tuple[Array, Array, Array]:
        """The latent means, their covariances, and the log determinants of their precisions."""
        k, scaled = self.depth, self.weights / self.noise
        seen, places = cells.patterns if k > _LARGEST_UNSHARED else (cells.observed, slice(None))
        doubts = 0 if self.uncertainty is None else (self.uncertainty / self.noise) @ seen.T
        precisions = unpacked(self._pairs @ seen.T, k)
        precisions[np.arange(k), np.arange(k)] += 1 + doubts
        covariances, log_determinants = (each[..., places] for each in inverted(precisions))
        projections = scaled @ cells.values.T - (scaled * self.mean) @ cells.observed.T
        return np.einsum("abi,bi->ai", covariances, projections), covariances, log_determinants

    @cached_property
    def _pairs(self) -> Array:
        first, second = triangle(len(self.weights))
        return self.weights[first] * (self.weights / self.noise)[second]

    @classmethod
    def of(cls, covariance: SpikedCovariance, mean: Array) -> "PPCAParams":
        """The factor form of a covariance. A variance below the noise gives a weight of zero."""
        excess = np.maximum(covariance.variances - covariance.noise, 0)
        return cls(mean, covariance.components * np.sqrt(excess)[:, None], covariance.noise)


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
    lines = _PIECE_CELLS // max(size * size, 1)
    if min(lines, count) < _FEWEST_STACKED:
        matrices = np.ascontiguousarray(stack.transpose(2, 0, 1))
        return np.linalg.inv(matrices).transpose(1, 2, 0), np.linalg.slogdet(matrices)[1]
    log_determinants = np.empty(count)
    for start in range(0, count, lines):
        piece = stack[:, :, start : start + lines]
        # Cholesky's factor overwrites ``piece``, and ``root`` becomes the factor's inverse.
        root = np.zeros(piece.shape)
        for j in range(size):
            piece[j:, j] -= np.einsum("abi,bi->ai", piece[j:, :j], piece[j, :j])
            root[j, j] = 1 / np.sqrt(piece[j, j])
            piece[j:, j] *= root[j, j]
            root[j, :j] = np.einsum("ai,abi->bi", piece[j, :j], root[:j, :j]) * -root[j, j]
        log_determinants[start : start + lines] = -2 * np.log(root.diagonal()).sum(axis=1)
        for j in range(size):
            piece[j, j:] = piece[j:, j] = np.einsum("abi,ai->bi", root[j:, j:], root[j:, j])
    return stack, log_determinants
