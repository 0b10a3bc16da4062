"""How the two groups of a permutation differ in their leading subspaces and covariances.

The work is done on the pooled rows' principal components. Those do not depend on the labels, so
keeping only the leading ones leaves a permutation test exact.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eigenlens.adapt.gap.permutations import Permutations
from eigenlens.core.memory import require_memory
from eigenlens.core.progress import track
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array
from eigenlens.solvers.symmetric import first_pairs
from eigenlens.sources import products
from eigenlens.sources.sampling import take
from eigenlens.sources.source import Source
from eigenlens.stats.spectrum import EPS, SINGLE, Spectrum

#: Every permutation is measured on this many pooled components, or three per component compared.
TESTED_COMPONENTS = 64
# Where there are more components, the baselines come from this many permutations on all of them:
# the fewest whose maximum is a 95% limit.
_FULL_PERMUTATIONS = 19
# Whitening takes one direction for every this many pooled rows. With as many directions as rows,
# the statistic would be the same for all permutations.
_ROWS_PER_WHITENED = 4
# Angles come from their cosines, which cannot tell smaller ones than this from zero.
_ANGLE_DECIMALS = 6
# Below this many components, a permutation takes less time than handing it to a thread.
_THREADED_COMPONENTS = 32


@dataclass(frozen=True, eq=False)
class CovarianceStats:
    """For each permutation: principal angles, Bures distance, whitened covariance difference."""

    angles: Array
    distance: Array
    whitened: Array


@dataclass(frozen=True, eq=False)
class PooledSample:
    """The pooled rows and their spectrum. The share ``removed`` of the mean shift is taken out."""

    rows: Source
    spectrum: Spectrum
    permutations: Permutations
    shift: Array
    removed: float = 0.0

    def tested(self, k: int) -> CovarianceStats:
        """Every permutation, the observed labelling first, on the leading pooled components."""
        size = min(max(TESTED_COMPONENTS, 3 * k), self.spectrum.rank)
        require_memory(8 * self.rows.shape[0] * size, "the pooled scores", "pass fewer rows")
        scores = products.project(self.rows, self._basis(size), np.float64)
        scatter = self._scatter(size)
        variances, directions = np.linalg.eigh(scatter / (self.rows.shape[0] - 1))
        kept = variances > size * EPS * self.spectrum.variances[0] / self._unit**2
        kept[: -whitened_count(self.rows, size)] = False
        whitening = directions[:, kept] / np.sqrt(variances[kept])
        return self._measure(
            range(len(self.permutations)), scores.__getitem__, scatter, k, whitening
        )

    def baseline(self, k: int, tested: CovarianceStats) -> CovarianceStats:
        """Random permutations, on all the pooled components."""
        size = self.spectrum.rank
        if size <= max(TESTED_COMPONENTS, 3 * k):
            return CovarianceStats(tested.angles[1:], tested.distance[1:], tested.whitened[1:])
        rows, basis = self.rows, self._basis(size)
        require_memory(
            32 * min(self.permutations.sizes) * rows.shape[1],
            "permuting the rows",
            "pass fewer rows",
        )

        def scores(group: Array) -> Array:
            # Few rows of a tile are picked, so tiles are as long as they may be.
            positions, tile_size = np.flatnonzero(group), rows.tile_size(len(group))
            return take(rows, positions, lambda tile: rows.preprocess(tile) @ basis.T, tile_size)

        permutations = range(1, min(_FULL_PERMUTATIONS + 1, len(self.permutations)))
        return self._measure(permutations, scores, self._scatter(size), k, np.empty((size, 0)))

    @property
    def _unit(self) -> float:
        return self.rows.unit

    def _basis(self, size: int) -> Array:
        return self.spectrum.components[:size] / self._unit

    def _scatter(self, size: int) -> Array:
        n_source, n_target = self.permutations.sizes
        rows, shift = n_source + n_target, self._basis(size) @ self.shift
        lost = (1 - (1 - self.removed) ** 2) * n_source * n_target / rows
        scatter = np.outer(shift * -lost, shift)
        scatter[np.diag_indices(size)] += (
            self.spectrum.variances[:size] / self._unit**2 * (rows - 1)
        )
        return scatter

    def _measure(
        self,
        permutations: range,
        scores: Callable[[Array], Array],
        scatter: Array,
        k: int,
        whitening: Array,
    ) -> CovarianceStats:
        n_source, n_target = self.permutations.sizes
        rows, shift = n_source + n_target, self._basis(len(scatter)) @ self.shift * self.removed

        def one(permutation: int) -> tuple[Array, float, float]:
            group = self.permutations.smaller_group(permutation)
            picked = scores(group)
            from_source = np.count_nonzero(group[:n_source])
            picked[:from_source] += shift * (n_target / rows)
            picked[from_source:] -= shift * (n_source / rows)
            return _compare(picked, scatter, rows, k, whitening)

        if len(scatter) >= _THREADED_COMPONENTS:
            results = ordered_map(one, permutations, "Permuting the rows")
        else:
            results = [
                one(permutation)
                for permutation in track(permutations, "Permuting the rows", len(permutations))
            ]
        angles, distance, whitened = zip(*results, strict=True)
        return CovarianceStats(np.array(angles), np.array(distance), np.array(whitened))


def whitened_count(pooled: Source, rank: int) -> int:
    """How many directions the whitened measures cover."""
    return max(1, min(TESTED_COMPONENTS, rank, pooled.shape[0] // _ROWS_PER_WHITENED))


def _compare(
    group: Array, scatter: Array, rows: int, k: int, whitening: Array
) -> tuple[Array, float, float]:
    """One group against the rest of ``rows`` rows, which sum to zero and have this scatter."""
    count, size = group.shape
    mean = group.mean(axis=0)
    group -= mean
    own = group.T @ group
    rest = scatter - own
    rest -= np.outer(mean * (count * rows / (rows - count)), mean)
    rest /= rows - count - 1
    own /= count - 1
    if count < size:
        # The small Gram matrix turns the rows into the components times their deviations.
        root = np.linalg.eigh(group @ group.T)[1].T[::-1] @ group / np.sqrt(count - 1)
        leading = np.linalg.qr(root[:k].T)[0].T
    else:
        variances, vectors = np.linalg.eigh(own)
        leading = vectors.T[::-1][:k]
        root = np.sqrt(np.maximum(variances, 0))[:, None] * vectors.T
    other = first_pairs(rest, k, SINGLE, EPS).vectors[:k]
    cosines = np.linalg.svd(leading @ other.T, compute_uv=False)
    fidelity = np.sqrt(np.maximum(np.linalg.eigvalsh(root @ rest @ root.T), 0)).sum()
    # The rotation of one component shows in its row, and would be lost in the whole matrix's norm.
    whitened = whitening.T @ own @ whitening - whitening.T @ rest @ whitening
    return (
        np.arccos(np.minimum(cosines, 1)).round(_ANGLE_DECIMALS),
        float(np.sqrt(max(own.trace() + rest.trace() - 2 * fidelity, 0))),
        float(np.linalg.norm(whitened, axis=1).max(initial=0)),
    )
