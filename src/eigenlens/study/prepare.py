"""Getting a table ready for resampling: the effort it is given, its rows and its leading axes."""

from dataclasses import dataclass, replace

import numpy as np

from eigenlens.core.recipe import Recipe
from eigenlens.core.typing import Array, Data
from eigenlens.models.pca import PCA
from eigenlens.sources.open import open_source
from eigenlens.sources.products import unit_of
from eigenlens.study.fitting import Fit, has_holes
from eigenlens.study.refit import NARROW, Refitter
from eigenlens.study.sample import MOST_CELLS, Draws, sampled_rows
from eigenlens.study.spiked import SampleSpectrum

#: Axes carried beyond those asked for, so that a kept axis has neighbours to turn towards.
SPARE_AXES = 5
#: The number of resamples, and what a large table may lower it to.
RESAMPLES, FEWEST_RESAMPLES = 200, 60
# Multiplications that one product over all resamples may take: about a second.
_MOST_WORK = 1.5e10
# Sampling leaves at least this many rows, whatever they cost.
_FEWEST_ROWS = 500
# Up to this short side the whole spectrum is found, which makes the bias correction exact.
_WHOLE_SPECTRUM = 128


@dataclass(frozen=True, eq=False)
class Prepared:
    """A refitter, the spectrum that it starts from, and each column's observed share."""

    refitter: Refitter
    spectrum: SampleSpectrum
    observed: Array
    notes: list[str]


def fit_for_resampling(X: Data, k: int, preprocess: str) -> Fit:
    """A fit of at least ``k`` components: a complete table gets the spare axes at once."""
    source = open_source(X, Recipe())
    if has_holes(source):
        return Fit.with_holes(X, k, preprocess)
    model = PCA(_variances_needed(source.shape, k), preprocess=preprocess).fit(X)
    return Fit.of(model, X, missing=False)


def affordable(shape: tuple[int, int], k: int, resamples: int | None) -> tuple[int, int]:
    """How many rows can take part, and in how many resamples unless the caller said."""
    rows, columns = shape
    most = max(MOST_CELLS // columns, 2 * (k + SPARE_AXES))
    if columns <= NARROW:
        return most, resamples or RESAMPLES
    per_row = columns * _axes_needed(shape, k)
    most = min(most, max(int(_MOST_WORK / RESAMPLES / per_row), _FEWEST_ROWS))
    within_budget = int(_MOST_WORK / (per_row * min(most, rows)))
    return most, resamples or min(max(within_budget, FEWEST_RESAMPLES), RESAMPLES)


def prepare(fit: Fit, k: int, draws: Draws) -> Prepared:
    """Copy out the rows of ``draws``. ``fit`` comes from ``fit_for_resampling``."""
    source, model = fit.source, fit.model
    values, observed = sampled_rows(fit, draws.rows)
    rows, unit = source.shape[0], unit_of(source)
    notes = _notes(fit, draws, observed)
    if source.missing:
        # Only the filled rows have axes beyond the model's, and those rows bring their own error.
        scaling = "center" if source.recipe.centers else "uncentered"
        model = PCA(_variances_needed(values.shape, k), preprocess=scaling).fit(values)
        draws, rows, unit = replace(draws, share=1.0), len(values), 1.0
    variances = model.explained_variance_ / unit**2
    residual = max(model.total_variance_ / unit**2 - variances.sum(), 0.0)
    spectrum = SampleSpectrum(variances, residual, rows - source.recipe.centers, source.shape[1])
    count = _axes_needed(source.shape, k)
    axes = np.asarray(model.components_[:count], np.float64)
    refitter = Refitter(values, draws, source.recipe, variances[:count], axes)
    if refitter.scales.note:
        notes.append(refitter.scales.note)
    return Prepared(refitter, spectrum, observed, notes)


def _axes_needed(shape: tuple[int, ...], k: int) -> int:
    rows, columns = shape
    return columns if columns <= min(NARROW, rows) else min(k + SPARE_AXES, rows, columns)


def _variances_needed(shape: tuple[int, ...], k: int) -> int:
    return min(shape) if min(shape) <= _WHOLE_SPECTRUM else _axes_needed(shape, k)


def _notes(fit: Fit, draws: Draws, observed: Array) -> list[str]:
    notes = []
    rows = fit.source.shape[0]
    if len(draws.rows) < rows:
        outcome = "so the errors are those of a table that size"
        if not fit.source.missing:
            outcome = "and the errors were scaled to the whole table"
        notes.append(f"A random {len(draws.rows):,} of {rows:,} rows were resampled, {outcome}.")
    if fit.source.missing:
        notes.append(
            f"Missing cells ({1 - observed.mean():.1%}) were filled from the model for "
            "resampling, and the errors were widened to match."
        )
    return notes
