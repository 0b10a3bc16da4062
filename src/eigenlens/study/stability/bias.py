"""How much sampling inflates a variance and shrinks its loadings, read from the spectrum itself.

In the spiked covariance model a component of variance λ shows up as ``λ̂ = ψ(λ)``, with
``λ̂ / λ = 1 + Σ λ̂ᵢ / (λ̂ − λ̂ᵢ) / n`` over the other sample variances, and its loadings are
shrunk by ``sqrt(ψ′)``. Neither needs equal noise. The bootstrap sees neither, because its own
population is the inflated sample.
"""

from dataclasses import dataclass

import numpy as np

from eigenlens.core.typing import Array

# Inside the noise the formulas fail; these bounds keep the intervals finite there.
_LEAST_INFLATION, _LEAST_SHRINKAGE = 0.5, 0.3


@dataclass(frozen=True, eq=False)
class EigenvalueBias:
    """A table's leading variances, the variance left over, and its independent rows and columns."""

    variances: Array
    residual: float
    rows: float
    columns: int

    def distortion(self, at: float, others: Array) -> tuple[float, float]:
        """``λ̂ / λ`` and ``sqrt(ψ′)`` for a sample variance ``at``, among the masked ``others``."""
        if not at > 0:
            return 1.0, 1.0
        # The remaining variances count as one value, at the size-weighted mean of a noise spectrum.
        lump = min(self.residual * (1 / self.rows + 1 / self.columns), self.variances[-1])
        places = np.append(self.variances[others], lump) / at
        masses = np.append(self.variances[others], self.residual) / (at * self.rows)
        # A neighbour within its own sampling error would otherwise count without bound.
        inverse = (1 - places) / ((1 - places) ** 2 + 2 * places**2 / self.rows)
        inflation = max(1 + masses @ inverse, _LEAST_INFLATION)
        slope = inflation**2 / (inflation + masses @ inverse**2)
        return float(inflation), float(np.clip(np.sqrt(slope), _LEAST_SHRINKAGE, 1))

    def of_component(self, position: int) -> tuple[float, float]:
        """The distortion of one component."""
        others = np.arange(len(self.variances)) != position
        return self.distortion(self.variances[position], others)

    def gap_error_factor(self, position: int) -> float:
        """The true sampling error of the gap below a component, over the bootstrap's."""
        below = np.arange(len(self.variances)) > position + 1
        inflation, shrinkage = self.distortion(self.variances[position:][:2].mean(), below)
        return shrinkage / inflation
