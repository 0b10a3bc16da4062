"""Cells that are missing because they are low: a censored regression with a probit dropout curve.

A cell is ``intercept + slope * prediction`` plus normal noise, the prediction being that from the
rest of its row. It goes missing at random, or else with probability Φ((limit − value) / softness).
A softness of zero is Tobin's model of a hard limit.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from eigenlens.core.saving import Saveable, saves
from eigenlens.core.typing import Array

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

    saved = saves("censored", "intercept", "slope", "noise", "limit", "softness", "chance", "floor")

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
