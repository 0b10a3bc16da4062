"""How a fitted model completes rows that have missing cells."""

from dataclasses import dataclass

import numpy as np

from eigenlens.core.saving import Saveable, saves
from eigenlens.core.typing import Array
from eigenlens.stats.censoring import DetectionLimits
from eigenlens.stats.gaussians import GaussianMixture
from eigenlens.stats.ppca import Expectation, PPCAParams


@dataclass(frozen=True, eq=False)
class Completion(Saveable):
    """A ``model`` of ``(preprocessed - center) / scale`` in the ``columns`` that vary.

    Cells in columns with ``limits`` are missing because they are low.
    """

    model: GaussianMixture | PPCAParams
    columns: Array
    center: Array
    scale: Array
    limits: DetectionLimits | None = None

    saved = saves("model", "columns", "center", "scale", "limits")

    def filled(self, block: Array) -> Array:
        """Preprocessed rows with each NaN replaced by its expected value. An empty row gets 0."""
        if self.limits is None:
            filled = self._restored(block, self.model.conditional_mean(self.standard(block)))
        else:
            filled = self.expect(block).filled
        filled[np.isnan(block).all(axis=1)] = 0
        return filled

    def expect(self, block: Array) -> Expectation:
        """The same with each cell's variance, in the units of ``scale``."""
        standard = self.standard(block)
        filled, variances, shared = self.model.expect(standard)
        if self.limits is not None:
            low = np.nonzero(np.isnan(standard) & self.limits.censored)
            unseen = self.limits.unseen(filled[low], low[1])
            filled[low] = np.maximum(unseen.means, self.limits.floor[low[1]])
            variances[low] = unseen.variances
        return Expectation(self._restored(block, filled), self.among_all(variances), shared)

    def among_all(self, values: Array) -> Array:
        """Rows of the model's columns, with zeros for the others."""
        if len(self.columns) == len(self.center):
            return values
        wide = np.zeros((len(values), len(self.center)))
        wide[:, self.columns] = values
        return wide

    def standard(self, block: Array) -> Array:
        """Preprocessed rows as the model takes them."""
        standard: Array = (block - self.center) / self.scale
        return standard if len(self.columns) == len(self.center) else standard[:, self.columns]

    def _restored(self, block: Array, standard: Array) -> Array:
        return np.where(np.isnan(block), self.among_all(standard) * self.scale + self.center, block)
