"""How a fitted model completes rows that have missing cells.

A cell that is missing because it is low follows a censored regression: it is ``intercept + slope
* prediction`` plus normal noise, the prediction being that from the rest of its row. It goes
missing at random, or else with probability Φ((limit − value) / softness). A softness of zero is
Tobin's model of a hard limit.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from eigenlens.core.saving import Saveable
from eigenlens.core.typing import Array
from eigenlens.stats.column_steps import widened
from eigenlens.stats.gaussians import GaussianMixture
from eigenlens.stats.ppca import Expectation, PPCAParams

_LOG_ROOT_TAU = 0.5 * float(np.log(2 * np.pi))


class Unseen(NamedTuple):
    """Missing cells: their moments, their log probability, and how much of that is chance."""

    means: Array
    variances: Array
    log_probabilities: Array
    at_random: Array


@dataclass(frozen=True, eq=False)
class DetectionLimits(Saveable):
    """The model's parameters for each column. ``censored`` marks those that it applies to.

    ``chance`` is the probability of going missing at random, and no fill is below ``floor``.
    """

    censored: Array
    intercept: Array
    slope: Array
    noise: Array
    limit: Array
    softness: Array
    chance: Array
    floor: Array

    def unseen(self, predictions: Array, columns: Array) -> Unseen:
        """What is known of missing cells, given their predictions and the columns they are in."""
        noise, chance = self.noise[columns], self.chance[columns]
        means = self.intercept[columns] + self.slope[columns] * predictions
        spread = np.sqrt(noise + self.softness[columns] ** 2)
        margin = (self.limit[columns] - means) / spread
        log_low = log_ndtr(margin)
        mills = np.exp(-(margin**2) / 2 - _LOG_ROOT_TAU - log_low)
        log_probabilities = np.logaddexp(np.log(chance), np.log1p(-chance) + log_low)
        at_random = np.exp(np.log(chance) - log_probabilities)
        pull = (1 - at_random) * mills * noise / spread
        variances = noise - pull * (pull + margin * noise / spread)
        return Unseen(means - pull, np.maximum(variances, 0), log_probabilities, at_random)


@dataclass(frozen=True, eq=False)
class Completion(Saveable):
    """A ``model`` of ``(preprocessed - center) / scale`` in the ``columns`` that vary.

    Cells in columns with ``limits`` are missing because they are low. ``nonnegative`` marks, among
    all columns, those that have no value below zero in their own units.
    """

    model: GaussianMixture | PPCAParams
    columns: Array
    center: Array
    scale: Array
    limits: DetectionLimits | None = None
    nonnegative: Array | None = None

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
        width = len(self.center)
        return values if len(self.columns) == width else widened(values, self.columns, width)

    def standard(self, block: Array) -> Array:
        """Preprocessed rows as the model takes them."""
        standard: Array = (block - self.center) / self.scale
        return standard if len(self.columns) == len(self.center) else standard[:, self.columns]

    def _restored(self, block: Array, standard: Array) -> Array:
        return np.where(np.isnan(block), self.among_all(standard) * self.scale + self.center, block)
