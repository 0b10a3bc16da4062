"""The spiked covariance model: a few directions with their own variances, and isotropic noise.

It is the covariance of probabilistic PCA and of a shrunk sample covariance alike. Wide data never
needs the square matrix.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.stats.distances import hotelling_t2, squared_residuals

if TYPE_CHECKING:
    from eigenlens.stats.ppca import PPCAParams

# Rows with missing cells are solved in batches of about this many numbers.
_BATCH_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class SpikedCovariance:
    """``variances`` along the orthonormal rows of ``components``, and ``noise`` outside them."""

    components: Array
    variances: Array
    noise: float = 0.0

    @property
    def width(self) -> int:
        return int(self.components.shape[1])

    def power(self, exponent: float) -> "SpikedCovariance":
        """The symmetric matrix power. Without noise, it is zero outside the components."""
        noise = float(self.noise**exponent) if self.noise else 0.0
        return SpikedCovariance(self.components, self.variances**exponent, noise)

    @cached_property
    def precision(self) -> "SpikedCovariance":
        return self.power(-1)

    @cached_property
    def matrix(self) -> Array:
        matrix: Array = (self.components.T * self._excess) @ self.components
        matrix.flat[:: self.width + 1] += self._isotropic
        return matrix

    @cached_property
    def diagonal(self) -> Array:
        along = np.einsum("i,ij,ij->j", self._excess, self.components, self.components)
        return along + self._isotropic

    def rows(self, positions: Array) -> Array:
        """These rows of the matrix, as a new array."""
        if len(positions) > self.width:
            return self.matrix[positions]
        rows: Array = (self.components.T[positions] * self._excess) @ self.components
        rows[np.arange(len(rows)), positions] += self._isotropic
        return rows

    def times(self, block: Array) -> Array:
        """Each row of ``block`` times the matrix."""
        if len(block) > self.width:
            return block @ self.matrix
        scores = block @ self.components.T
        return (scores * self._excess) @ self.components + self._isotropic * block

    def mahalanobis(self, block: Array) -> Array:
        """The squared Mahalanobis distance of each centred row: T² plus SPE over the noise."""
        scores = block @ self.components.T
        distances = hotelling_t2(scores, self.variances)
        if self._isotropic:
            distances += squared_residuals(block, self.components, scores) / self.noise
        return distances

    def log_density(self, block: Array) -> Array:
        """The Gaussian log density of each centred row."""
        constant = np.log(2 * np.pi * self.variances).sum()
        if self._isotropic:
            constant += (self.width - len(self.variances)) * np.log(2 * np.pi * self.noise)
        return -(self.mahalanobis(block) + constant) / 2

    def marginal(self, columns: Array) -> "SpikedCovariance":
        factor = self.components[:, columns] * np.sqrt(self.variances - self.noise)[:, None]
        _, singular, components = np.linalg.svd(factor, full_matrices=False)
        return SpikedCovariance(components, singular**2 + self.noise, self.noise)

    def sample_centred(self, count: int, random: np.random.Generator) -> Array:
        return self.power(0.5).times(random.standard_normal((count, self.width)))

    def conditional_mean(self, block: Array) -> Array:
        """A copy of centred rows with each NaN replaced by its expectation, given its row.

        That value also minimises the distance, which becomes that of the observed cells alone.
        """
        missing = np.isnan(block)
        block = np.where(missing, 0, block)
        counts, rank = missing.sum(axis=1), len(self.variances)
        for count in np.unique(counts[counts > 0]):
            rows = np.flatnonzero(counts == count)
            solve = self._solve_by_cell if count <= rank else self._solve_by_component
            batches = min(len(rows), 1 + len(rows) * count * rank // _BATCH_CELLS)
            for batch in np.array_split(rows, batches):
                columns = np.nonzero(missing[batch])[1].reshape(-1, count)
                block[batch[:, None], columns] = solve(block[batch], columns)
        return block

    def _solve_by_cell(self, block: Array, columns: Array) -> Array:
        """One equation per missing cell: ``P_mm x_m = −P_mo x_o``."""
        precision, loadings = self.precision, self.components.T[columns]
        weighted = loadings * precision._excess
        matrix = weighted @ loadings.mT + precision._isotropic * np.eye(columns.shape[1])
        return -np.linalg.solve(matrix, weighted @ (block @ self.components.T)[..., None])[..., 0]

    def _solve_by_component(self, block: Array, columns: Array) -> Array:
        """One equation per component (Woodbury), for rows that miss more cells than that."""
        roots = np.sqrt(self.variances - self.noise)
        loadings = self.components.T[columns] * roots
        matrix = np.diag(self.variances) - loadings.mT @ loadings
        latent = np.linalg.solve(matrix, ((block @ self.components.T) * roots)[..., None])
        return (loadings @ latent)[..., 0]

    @property
    def _isotropic(self) -> float:
        """The noise, unless the components span every direction: adding it would cost digits."""
        return 0.0 if len(self.variances) == self.width else self.noise

    @cached_property
    def _excess(self) -> Array:
        return self.variances - self._isotropic


def conditional_draw(
    model: "SpikedCovariance | PPCAParams", block: Array, random: np.random.Generator
) -> Array:
    """The rows with each NaN replaced by a draw, given the rest of its row.

    This is Matheron's rule: a draw from the prior, corrected to agree with the observed cells.
    """
    prior = model.sample_centred(len(block), random)
    return np.where(np.isnan(block), prior + model.conditional_mean(block - prior), block)
