"""Running the resamples of a stability study, and reducing them to sampling errors."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special
from scipy.optimize import linear_sum_assignment

from eigenlens.core.typing import Array
from eigenlens.models.applied import AppliedModel
from eigenlens.study.stability.bias import EigenvalueBias
from eigenlens.study.stability.prepare import affordable, prepare
from eigenlens.study.stability.refit import Refits, Refitter
from eigenlens.study.stability.resamples import Resamples

# With fewer units than this, the notes warn that the intervals are rough.
_FEW_UNITS = 10
# Variances below this share of the largest are rounding, and equal to each other.
_NULL = 1e-14


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """The sampling errors of k components.

    Attributes
    ----------
    subspace_angles_deg : (resamples,) array
    axis_angles_deg : (resamples, k) array
    log_variance_errors : (k,) array
    loading_errors : (k, p) array
    gaps, gap_p_values : (k,) arrays
        From each component to the next; NaN where there is no next.
    spectrum : SampleSpectrum
    units, rows : int
        How many independent units were drawn from, and how many rows they hold.
    """

    subspace_angles_deg: Array
    axis_angles_deg: Array
    log_variance_errors: Array
    loading_errors: Array
    gaps: Array
    gap_p_values: Array
    spectrum: EigenvalueBias
    units: int
    rows: int
    notes: list[str]


@dataclass(frozen=True, eq=False)
class _Deviations:
    """How a batch of resamples differs from the table."""

    subspace_cosines: Array
    axis_cosines: Array
    variances: Array
    loading_squares: Array
    along: Array


def bootstrap(
    fit: AppliedModel, k: int, groups: Array, resamples: int | None, seed: Any
) -> Bootstrap:
    """Resample whole ``groups`` of rows, and measure how the first ``k`` components move."""
    most_rows, resamples = affordable(fit, k, resamples)
    drawn = Resamples.make(groups, most_rows, resamples, seed)
    prepared = prepare(fit, k, drawn)
    refitter, observed = prepared.refitter, prepared.observed
    deviations = _gathered(refitter, k)
    units = drawn.counts.shape[1]
    # A bootstrap's variance divides by the number of units, not by one less.
    stretch = np.sqrt(units / (units - 1))
    # A column's errors grow as its observed cells dwindle; a component's follow its columns.
    thinning = stretch * np.sqrt(refitter.axes[:k] ** 2 @ (1 / observed))
    loading_errors = stretch * np.sqrt(deviations.loading_squares / (resamples * observed))
    if len(drawn.rows) < len(groups):
        loading_errors = np.maximum(loading_errors, _least_errors(fit, refitter))
    floor = max(_NULL * refitter.variances[0], np.finfo(float).tiny)
    log_variances = np.log(np.maximum(deviations.variances, floor))
    gaps, p_values = _gaps(prepared.spectrum, deviations.along, thinning, units)
    return Bootstrap(
        _degrees(deviations.subspace_cosines),
        _degrees(deviations.axis_cosines),
        thinning * log_variances.std(axis=0, ddof=1),
        loading_errors * fit.source.unit,
        gaps,
        p_values,
        prepared.spectrum,
        units,
        len(drawn.rows),
        prepared.notes + _unit_notes(groups),
    )


def _gathered(refitter: Refitter, k: int) -> _Deviations:
    kept: list[tuple[Array, ...]] = []
    squares = np.zeros(refitter.axes[:k].shape)
    with refitter.each(lambda refits: _deviations(refits, refitter, k), "Resampling") as batches:
        for deviations in batches:
            squares += deviations.loading_squares
            kept.append(
                (
                    deviations.subspace_cosines,
                    deviations.axis_cosines,
                    deviations.variances,
                    deviations.along,
                )
            )
    subspace, axis, variances, along = map(np.concatenate, zip(*kept, strict=True))
    return _Deviations(subspace, axis, variances, squares, along)


def _deviations(refits: Refits, refitter: Refitter, k: int) -> _Deviations:
    """Match each resample's axes to the table's, in order and sign, and compare them."""
    axes = refitter.axes[:k]
    overlaps = (refits.axes @ axes.T).mT.astype(float)
    matches = np.array([linear_sum_assignment(-(each**2))[1] for each in overlaps])
    resample = np.arange(len(matches))[:, None]
    cosines = overlaps[resample, np.arange(k), matches]
    variances = refits.variances[resample, matches]
    shifts = refits.axes[resample, matches]
    shifts *= np.copysign(np.sqrt(variances), cosines)[..., None]
    shifts -= axes * np.sqrt(refitter.variances[:k, None])
    return _Deviations(
        np.linalg.svd(overlaps[:, :, :k], compute_uv=False)[:, -1],
        np.abs(cosines),
        variances,
        np.einsum("bkp,bkp->kp", shifts, shifts),
        refits.along[:, : k + 1, : k + 1].copy(),
    )


def _gaps(
    spectrum: EigenvalueBias, along: Array, stretch: Array, units: int
) -> tuple[Array, Array]:
    """Each relative gap, and its p-value under the hypothesis of equal variances.

    The covariance of two tied axes errs in two ways: by the difference of its diagonal and by its
    off-diagonal. The likelihood ratio for a tie is set against the resamples' scatter of those two,
    which takes in heavy tails, groups and the recipe.
    """
    gaps, p_values = np.full((2, len(stretch)), np.nan)
    variances = spectrum.variances * (spectrum.variances > _NULL * spectrum.variances[0])
    for j, (upper, lower) in enumerate(pairwise(variances[: len(stretch) + 1])):
        if lower == 0:
            gaps[j], p_values[j] = (1, 0) if upper else (0, 1)
            continue
        gaps[j] = 1 - lower / upper
        difference = along[:, j, j] / upper - along[:, j + 1, j + 1] / lower
        scatter = np.cov(difference, 2 * along[:, j, j + 1] / np.sqrt(upper * lower))
        scatter = scatter * (stretch[j] * spectrum.gap_error_factor(j)) ** 2 + _NULL * np.eye(2)
        # Satterthwaite's degrees of freedom: 2 when both errors are alike, 1 when one dominates.
        dof = np.trace(scatter) ** 2 / np.sum(scatter**2)
        statistic = 8 * np.log(np.cosh(np.log(upper / lower) / 2))
        p_values[j] = special.fdtrc(dof, units - 1, statistic / np.trace(scatter))
    return gaps, p_values


def _least_errors(fit: AppliedModel, refitter: Refitter) -> Array:
    """The error of a correlation, for rare columns that the sampled rows happen to miss."""
    total = fit.source.recipe.columns.variances / fit.source.unit**2
    left = np.maximum(total - refitter.variances @ refitter.axes**2, 0)
    return np.asarray(left / np.sqrt(np.where(total > 0, total, 1) * fit.source.shape[0]))


def _degrees(cosines: Array) -> Array:
    return np.asarray(np.degrees(np.arccos(np.minimum(cosines, 1))))


def _unit_notes(groups: Array) -> list[str]:
    count = int(groups.max()) + 1
    notes = [f"Rows were resampled in {count:,} whole groups."] if count < len(groups) else []
    if count < _FEW_UNITS:
        notes.append(f"With only {count} independent units, the intervals are rough.")
    return notes
