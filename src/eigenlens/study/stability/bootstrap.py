"""The sampling errors of the leading components: the bootstrap's, and the bias that it misses.

In the spiked covariance model a component of variance λ shows up as ``λ̂ = ψ(λ)``, with
``λ̂ / λ = 1 + Σ λ̂ᵢ / (λ̂ − λ̂ᵢ) / n`` over the other sample variances, and its loadings are
shrunk by ``sqrt(ψ′)``. Neither needs equal noise. The bootstrap sees neither, because its own
population is the inflated sample.
"""

from itertools import pairwise

import numpy as np
from scipy import special
from scipy.optimize import linear_sum_assignment

from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array
from eigenlens.models.applied import AppliedModel
from eigenlens.study.effects import kurtosis, membership
from eigenlens.study.stability.refit import NULL, Refits, Refitter
from eigenlens.study.stability.resamples import Resamples

# Inside the noise the formulas fail; these bounds keep the intervals finite there.
_LEAST_INFLATION, _LEAST_SHRINKAGE = 0.5, 0.3
# A variance's error rests on fourth moments, so seven Gaussian units give one degree of freedom.
# In a tiny sample their size is bounded, and so is that loss.
_UNITS_PER_DOF, _LEAST_DOF = 7, 5
# Dividing n Gaussian values by their own IQR inflates their variance by about this over n: the
# IQR is noisy and a little too small. The bootstrap sees only a part of that.
_IQR_INFLATION = 5
# Set by simulation, for 90% coverage under Student's t with 3 degrees of freedom.
_KURTOSIS_POWER, _MOST_WIDENING = 0.75, 3


class Bootstrap:
    """Runs the resamples, and turns how the first ``k`` components move into intervals.

    ``subspace_deg`` and ``axis_deg`` are each resample's angles to the fit. ``rows`` is the number
    of independent rows that the table is worth.
    """

    def __init__(self, fit: AppliedModel, k: int, drawn: Resamples, grouped: bool) -> None:
        self.fit, self.k, self.refitter = fit, k, (refitter := Refitter(fit, k, drawn))
        self.resamples, self.units = drawn.counts.shape
        self.loading_squares, kept = np.zeros(refitter.axes[:k].shape), []
        with refitter.each(self._deviations, "Resampling") as batches:
            for squares, *rest in batches:
                self.loading_squares += squares
                kept.append(rest)
        *cosines, self.variances, self.along = map(np.concatenate, zip(*kept, strict=True))
        self.subspace_deg, self.axis_deg = (np.degrees(np.acos(np.minimum(x, 1))) for x in cosines)
        # A bootstrap's variance divides by the number of units, not by one less. And a column's
        # errors grow as its observed cells dwindle; a component's follow its columns.
        self.column_factors = self.units / (self.units - 1) / refitter.observed
        self.stretch = np.sqrt(refitter.axes[:k] ** 2 @ self.column_factors)
        worth = refitter.leading.source.shape[0] / (self._design_effect() if grouped else 1)
        self.rows, places = worth - refitter.centers, np.arange(len(refitter.spectrum))
        bias = [self._bias(refitter.spectrum[j], places != j) for j in range(k)]
        self.inflation, self.shrinkage = np.transpose(bias)

    def gaps(self) -> tuple[Array, Array]:
        """Each relative gap, and its p-value under the hypothesis of equal variances.

        The covariance of two tied axes errs in two ways: by the difference of its diagonal and by
        its off-diagonal. The likelihood ratio for a tie is set against the resamples' scatter of
        those two, which takes in heavy tails, groups and the recipe.
        """
        gaps, p_values = np.full((2, self.k), np.nan)
        spectrum, along = self.refitter.spectrum, self.along
        variances = spectrum * (spectrum > NULL * spectrum[0])
        for j, (upper, lower) in enumerate(pairwise(variances[: self.k + 1])):
            if lower == 0:
                gaps[j], p_values[j] = (1, 0) if upper else (0, 1)
                continue
            gaps[j] = 1 - lower / upper
            difference = along[:, j, j] / upper - along[:, j + 1, j + 1] / lower
            scatter = np.cov(difference, 2 * along[:, j, j + 1] / np.sqrt(upper * lower))
            inflation, shrinkage = self._bias((upper + lower) / 2, np.arange(len(spectrum)) > j + 1)
            scatter = scatter * (self.stretch[j] * shrinkage / inflation) ** 2 + NULL * np.eye(2)
            # Satterthwaite's degrees of freedom: 2 if both errors are alike, 1 if one dominates.
            dof = np.trace(scatter) ** 2 / np.sum(scatter**2)
            statistic = 8 * np.log(np.cosh(np.log(upper / lower) / 2))
            p_values[j] = special.fdtrc(dof, self.units - 1, statistic / np.trace(scatter))
        return gaps, p_values

    def variance_intervals(self, level: float) -> dict[str, Array]:
        """Each ``estimate``, the same ``corrected`` for its bias, and ``low`` and ``high``."""
        model, scaling = self.fit.model, self.refitter.recipe.scaling
        floor = max(NULL * self.refitter.spectrum[0], np.finfo(float).tiny)
        errors = self.stretch * np.log(np.maximum(self.variances, floor)).std(axis=0, ddof=1)
        by_scale = 1 + _IQR_INFLATION / self.rows if scaling == "iqr" else 1
        estimate = model.explained_variance_[: self.k]
        corrected = estimate / (self.inflation * by_scale)
        t = self._critical(max(self.units / _UNITS_PER_DOF, min(self.units - 1, _LEAST_DOF)), level)
        # The correction for noisy scales is rough, so its size counts as one more error.
        factor = np.exp(t * np.hypot(errors / self.shrinkage, np.log(by_scale)))
        # Under heavy tails most samples lack the extremes that make the variance. The bootstrap
        # cannot see those, so upper limits are widened by the scores' kurtosis.
        tails = kurtosis(self.fit.scores(self.k).T.astype(float)).mean() / 3
        widening = np.clip(tails**_KURTOSIS_POWER, 1, _MOST_WIDENING)
        # No upper limit exceeds the one before, nor the j-th that of the total over j. The total's
        # error is no larger than the first variance's, nor, as a mean of squares, than itself.
        total = model.total_variance_
        if scaling != "standardize":
            total *= np.exp(t * widening * min(errors[0], 1.0))
        high = np.minimum.accumulate(corrected * factor**widening)
        high = np.minimum(high, total / np.arange(1, self.k + 1))
        interval = {"low": corrected / factor, "high": np.maximum(high, corrected)}
        return {"estimate": estimate, "corrected": corrected, **interval}

    def loading_intervals(self, level: float) -> dict[str, Array]:
        """Each ``estimate`` with its ``low`` and ``high``, component by component."""
        source, refitter = self.fit.source, self.refitter
        errors = np.sqrt(self.loading_squares * self.column_factors / self.resamples)
        if len(refitter.values) < source.shape[0]:
            # A rare column that the sampled rows happen to miss has the error of a correlation.
            total = source.recipe.columns.variances / source.unit**2
            left = np.maximum(total - refitter.variances @ refitter.axes**2, 0)
            errors = np.maximum(errors, safe_divide(left, np.sqrt(total * source.shape[0])))
        margins = self._critical(self.units - 1, level) * errors * source.unit
        estimate, shrinkage = self.fit.model.loadings_[: self.k], self.shrinkage[:, None]
        # The loadings of standardised columns are correlations.
        bound = 1.0 if source.recipe.scaling == "standardize" else np.inf
        low, high = (
            np.clip((estimate + x) / shrinkage, -bound, bound) for x in (-margins, margins)
        )
        low, high = np.minimum(low, estimate), np.maximum(high, estimate)
        return {"estimate": estimate.ravel(), "low": low.ravel(), "high": high.ravel()}

    def _deviations(self, refits: Refits) -> tuple[Array, ...]:
        """Match each resample's axes to the table's, in order and sign, and compare them."""
        k, axes = self.k, self.refitter.axes[: self.k]
        overlaps = (refits.axes @ axes.T).mT.astype(float)
        matches = np.array([linear_sum_assignment(-(each**2))[1] for each in overlaps])
        resample = np.arange(len(matches))[:, None]
        cosines = overlaps[resample, np.arange(k), matches]
        variances = refits.variances[resample, matches]
        shifts = refits.axes[resample, matches]
        shifts *= np.copysign(np.sqrt(variances), cosines)[..., None]
        shifts -= axes * np.sqrt(self.refitter.variances[:k, None])
        subspace = np.linalg.svd(overlaps[:, :, :k], compute_uv=False)[:, -1]
        along = refits.along[:, : k + 1, : k + 1].copy()
        return np.einsum("bkp,bkp->kp", shifts, shifts), subspace, abs(cosines), variances, along

    def _bias(self, at: float, others: Array) -> tuple[float, float]:
        """``λ̂ / λ`` and ``sqrt(ψ′)`` for a sample variance ``at``, among the masked ``others``."""
        if not at > 0:
            return 1.0, 1.0
        spectrum, rows = self.refitter.spectrum, self.rows
        residual = max(self.refitter.total - spectrum.sum(), 0.0)
        # The remaining variances count as one value, at the size-weighted mean of a noise spectrum.
        lump = min(residual * (1 / rows + 1 / self.fit.source.kept_shape[1]), spectrum[-1])
        places = np.append(spectrum[others], lump) / at
        masses = np.append(spectrum[others], residual) / (at * rows)
        # A neighbour within its own sampling error would otherwise count without bound.
        inverse = (1 - places) / ((1 - places) ** 2 + 2 * places**2 / rows)
        inflation = max(1 + masses @ inverse, _LEAST_INFLATION)
        slope = inflation**2 / (inflation + masses @ inverse**2)
        return inflation, np.clip(np.sqrt(slope), _LEAST_SHRINKAGE, 1)

    def _design_effect(self) -> float:
        """How many rows count as one (Kish), for the noise that turns the last axis."""
        values, axes = self.refitter.values, self.refitter.axes[: self.k]
        scores = values @ axes.T
        influences = (values - scores @ axes) * scores[:, -1:]
        together = np.sum((membership(self.refitter.drawn.units).T @ influences) ** 2)
        apart = np.vdot(influences, influences)
        return float(np.clip(together / (apart or 1), 1, len(values) / self.units))

    def _critical(self, dof: float, level: float) -> float:
        """Student's t, because an error is itself estimated: from the units, by the resamples."""
        return float(special.stdtrit(1 / (1 / dof + 1 / self.resamples), (1 + level) / 2))
