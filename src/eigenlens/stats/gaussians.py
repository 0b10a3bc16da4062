"""A mixture of Gaussians with full covariances, conditioned on the observed cells of each row.

With P the precision, the missing cells m of a row have the covariance ``inv(P_mm)`` and the mean
``−inv(P_mm) P_mo x_o``. So a row costs as much as its missing cells, and rows that lack the same
ones share an inverse.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eigenlens.core.linalg import gram_root
from eigenlens.core.saving import Saveable
from eigenlens.core.typing import Array
from eigenlens.stats.ppca import Expectation, inverted

#: A row's pattern of missing cells must fit in one 64-bit word.
MOST_COLUMNS = 64
# Rows are padded to the most missing cells among them. Once their systems hold this many numbers,
# rows with few are solved apart from rows with many.
_PADDED_CELLS = 2**14


class _Group(NamedTuple):
    """Rows, their missing ``columns`` (m, rows), the distinct ``patterns``, and each row's."""

    rows: Array
    columns: Array
    patterns: Array
    pattern_of: Array


@dataclass(frozen=True, eq=False)
class IncompleteRows:
    """Rows with zero for each missing cell, and one more column, which all padding points to."""

    values: Array
    observed: Array
    groups: list[_Group]

    @classmethod
    def of(cls, block: Array) -> "IncompleteRows":
        rows, width = block.shape
        blank = np.isnan(block)
        values, observed = np.zeros((2, rows, width + 1))
        values[:, :-1], observed[:, :-1] = np.where(blank, 0, block), ~blank
        counts = np.count_nonzero(blank, axis=1)
        apart = rows * counts.max() ** 2 > _PADDED_CELLS
        classes = np.ceil(2 * np.log2(counts + 1)) if apart else counts > 0
        keys = blank @ (np.uint64(1) << np.arange(width, dtype=np.uint64))
        groups = []
        for level in np.unique(classes[counts > 0]):
            members = np.flatnonzero(classes == level)
            _, first, pattern_of = np.unique(keys[members], return_index=True, return_inverse=True)
            sizes = counts[members[first]]
            patterns = np.full((len(first), sizes.max()), width)
            patterns[np.arange(sizes.max()) < sizes[:, None]] = np.nonzero(blank[members[first]])[1]
            patterns = np.ascontiguousarray(patterns.T)
            groups.append(_Group(members, patterns[:, pattern_of], patterns, pattern_of))
        return cls(values, observed, groups)


@dataclass(frozen=True, eq=False)
class Conditional:
    """What each of the mixture's K components says of some rows.

    ``deviations`` (K, rows, p) are the completed rows less the component's mean. ``likelihood`` is
    the summed log density of the observed cells, up to a constant. Each group of rows has the
    ``covariances`` (m, m, K, patterns) of its missing cells.
    """

    rows: IncompleteRows
    deviations: Array
    responsibilities: Array
    likelihood: float
    covariances: list[Array]

    def summed_covariances(self) -> Array:
        """Each component's conditional covariances, weighted and added up; shape (K, p, p)."""
        count, side = len(self.deviations), self.rows.values.shape[1]
        sums = np.zeros((count, side * side))
        for group, covariances in zip(self.rows.groups, self.covariances, strict=True):
            places = (group.patterns[:, None] * side + group.patterns).ravel()
            for c, weights in enumerate(self.responsibilities):
                weighted = covariances[:, :, c] * np.bincount(group.pattern_of, weights[group.rows])
                sums[c] += np.bincount(places, weighted.ravel(), side * side)
        return sums.reshape(count, side, side)[:, :-1, :-1]

    def variances(self) -> Array:
        """Each cell's conditional variance within its components; shape (rows, p)."""
        variances = np.zeros(self.rows.values.shape)
        for group, covariances in zip(self.rows.groups, self.covariances, strict=True):
            diagonals = np.einsum("aacu->cau", covariances)[..., group.pattern_of]
            weights = self.responsibilities[:, None, group.rows]
            variances[group.rows, group.columns] = (diagonals * weights).sum(axis=0)
        return variances[:, :-1]


@dataclass(frozen=True, eq=False)
class GaussianMixture(Saveable):
    """K Gaussians with ``weights`` (K,), ``means`` (K, p) and ``covariances`` (K, p, p)."""

    weights: Array
    means: Array
    covariances: Array

    def condition(self, rows: IncompleteRows) -> Conditional:
        """Condition every component on each row's observed cells."""
        means, precisions, constants = self._padded
        count, side = means.shape
        deviations = rows.values - means[:, None]
        deviations *= rows.observed
        pulls = deviations @ precisions
        deviances = np.vecdot(pulls, deviations) + constants[:, None]
        by_entry, covariances = precisions.reshape(count, -1), []
        for group in rows.groups:
            size, patterns = len(group.patterns), group.patterns
            blocks = by_entry[:, patterns[:, None] * side + patterns].transpose(1, 2, 0, 3).copy()
            blocks[np.arange(size), np.arange(size)] += (patterns == side - 1)[:, None]
            inverses, log_determinants = inverted(blocks.reshape(size, size, -1))
            covariances.append(inverses.reshape(blocks.shape))
            pull = pulls[:, group.rows, group.columns]
            cells = -np.einsum("abci,cbi->cai", covariances[-1].take(group.pattern_of, 3), pull)
            deviations[:, group.rows, group.columns] = cells
            volumes = log_determinants.reshape(count, -1)[:, group.pattern_of]
            deviances[:, group.rows] += (pull * cells).sum(axis=1) + volumes
        least = deviances.min(axis=0)
        densities = np.exp((least - deviances) / 2)
        totals = densities.sum(axis=0)
        likelihood = float(np.log(totals).sum() - least.sum() / 2)
        return Conditional(rows, deviations[..., :-1], densities / totals, likelihood, covariances)

    def conditional_mean(self, block: Array) -> Array:
        return self._filled(block, self.condition(IncompleteRows.of(block)))

    def expect(self, block: Array) -> Expectation:
        """The same with the uncertainty, within the components and between them."""
        given = self.condition(IncompleteRows.of(block))
        filled, variances = self._filled(block, given), given.variances()
        shared = given.summed_covariances().sum(axis=0)
        if len(self.weights) > 1:
            apart = (given.deviations + self.means[:, None] - filled) * np.isnan(block)
            apart *= np.sqrt(given.responsibilities)[..., None]
            variances += np.square(apart).sum(axis=0)
            shared += (apart.mT @ apart).sum(axis=0)
        return Expectation(filled, variances, shared)

    def shared_rows(self, shared: Array) -> Array:
        return gram_root(shared)

    def _filled(self, block: Array, given: Conditional) -> Array:
        weights = given.responsibilities
        expected = np.einsum("ci,cij->ij", weights, given.deviations) + weights.T @ self.means
        return np.where(np.isnan(block), expected, block)

    @cached_property
    def _padded(self) -> tuple[Array, Array, Array]:
        """The means and precisions with a column of zeros, and each component's own deviance."""
        count, width = self.means.shape
        means, precisions = np.zeros((count, width + 1)), np.zeros((count, width + 1, width + 1))
        # A plain inverse would be far from symmetric where columns are exactly related.
        roots = np.linalg.inv(np.linalg.cholesky(self.covariances))
        means[:, :-1], precisions[:, :-1, :-1] = self.means, roots.mT @ roots
        volumes = np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return means, precisions, -2 * (volumes + np.log(self.weights))
