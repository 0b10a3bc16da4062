"""Getting a table ready for resampling: the effort it is given, its rows and its leading axes."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from eigenlens.core.recipe import Recipe
from eigenlens.core.typing import Array, Data
from eigenlens.models.pca import PCA
from eigenlens.solvers.holes import holes_per_row
from eigenlens.sources.open import open_source
from eigenlens.sources.products import unit_of
from eigenlens.study.effects import membership
from eigenlens.study.fitting import Fit
from eigenlens.study.refit import NARROW, Refitter
from eigenlens.study.sample import MOST_CELLS, Draws, sampled_rows
from eigenlens.study.spiked import SampleSpectrum

# Axes carried beyond those asked for, so that a kept axis has neighbours to turn towards.
_SPARE_AXES, _SPARE_AXES_IF_LARGE = 5, 2
# A table is large beyond this many cells. It is then multiplied in float32, whose rounding is far
# below sampling error unless its variances span more than this ratio.
_LARGE_CELLS, _SINGLE_SPAN = 2_000_000, 1e4
#: The number of resamples, and what a large table may lower it to.
RESAMPLES, FEWEST_RESAMPLES = 200, 60
# Multiplications that one product over all resamples may take: about a second.
_MOST_WORK = 1e10
# Sampling leaves at least this many rows, whatever they cost.
_FEWEST_ROWS = 500
# EM takes many passes, so a table with holes is fitted on about this many cells.
_MOST_CELLS_WITH_HOLES = 4_000_000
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
    if not holes_per_row(source).any():
        model = PCA(_variances_needed(source.shape, k), preprocess=preprocess).fit(X)
        return Fit.of(model, X, complete=True)
    from eigenlens.models.probabilistic import ProbabilisticPCA

    count = _rows_with_holes(source.shape, k)
    sample = source.sample(count) if count < source.shape[0] else None
    table = X
    if sample is not None and not np.isnan(sample).all(axis=0).any():
        table = pd.DataFrame(sample, columns=source.names)
    return Fit.of(ProbabilisticPCA(k, preprocess=preprocess).fit(table), X)


def fit_notes(fit: Fit) -> list[str]:
    """Says so when ``fit_for_resampling`` used only some of the rows."""
    used, rows = fit.model.n_samples_, fit.source.shape[0]
    note = f"Because cells are missing, the fit used {used:,} evenly spaced rows of {rows:,}."
    return [note] if used < rows else []


def affordable(fit: Fit, k: int, resamples: int | None) -> tuple[int, int]:
    """How many rows can take part, and in how many resamples unless the caller said."""
    rows, columns = shape = fit.source.shape
    most = max(MOST_CELLS // columns, 2 * (k + _SPARE_AXES))
    if fit.source.missing:  # The errors must not be those of more rows than the model saw.
        most = min(most, _rows_with_holes(shape, k), fit.model.n_samples_)
    if columns <= NARROW:
        return most, resamples or RESAMPLES
    per_row = columns * _axes_needed(shape, k)
    most = min(most, max(int(_MOST_WORK / RESAMPLES / per_row), _FEWEST_ROWS))
    within_budget = int(_MOST_WORK / (per_row * min(most, rows)))
    return most, resamples or min(max(within_budget, FEWEST_RESAMPLES), RESAMPLES)


def prepare(fit: Fit, k: int, draws: Draws) -> Prepared:
    """Copy out the rows of ``draws``. ``fit`` comes from ``fit_for_resampling``."""
    source, model = fit.source, fit.model
    count = _axes_needed(source.shape, k)
    values, observed = sampled_rows(fit, draws.rows, _arithmetic(fit, count, len(draws.rows)))
    rows, unit = source.shape[0], unit_of(source)
    notes = _notes(fit, draws, observed)
    if source.missing:
        # Only the filled rows have axes beyond the model's, and those rows bring their own error.
        scaling = "center" if source.recipe.centers else "uncentered"
        model = PCA(max(_variances_needed(values.shape, k), count), preprocess=scaling).fit(values)
        draws, rows, unit = replace(draws, share=1.0), len(values), 1.0
    variances = model.explained_variance_ / unit**2
    residual = max(model.total_variance_ / unit**2 - variances.sum(), 0.0)
    axes = np.asarray(model.components_[:count], np.float64)
    independent = rows / _design_effect(values, draws, axes[:k]) - source.recipe.centers
    spectrum = SampleSpectrum(variances, residual, independent, source.shape[1])
    refitter = Refitter(values, draws, source.recipe, variances[:count], axes)
    if refitter.scales.note:
        notes.append(refitter.scales.note)
    return Prepared(refitter, spectrum, observed, notes)


def _design_effect(values: Array, draws: Draws, axes: Array) -> float:
    """How many rows count as one independent row (Kish), for the noise that turns the last axis."""
    if not draws.grouped:
        return 1.0
    scores = values @ axes.T
    pulls = (values - scores @ axes) * scores[:, -1:]
    together, apart = np.sum((membership(draws.units).T @ pulls) ** 2), np.vdot(pulls, pulls)
    return (
        float(np.clip(together / apart, 1, len(values) / draws.counts.shape[1])) if apart else 1.0
    )


def _rows_with_holes(shape: tuple[int, int], k: int) -> int:
    return max(_MOST_CELLS_WITH_HOLES // shape[1], _FEWEST_ROWS, 4 * k)


def _axes_needed(shape: tuple[int, ...], k: int) -> int:
    rows, columns = shape
    spare = _SPARE_AXES if rows * columns <= _LARGE_CELLS else _SPARE_AXES_IF_LARGE
    return columns if columns <= min(NARROW, rows) else min(k + spare, rows, columns)


def _arithmetic(fit: Fit, count: int, rows: int) -> type:
    variances, columns = fit.model.explained_variance_[:count], fit.source.shape[1]
    large = columns > NARROW and rows * columns > _LARGE_CELLS
    return np.float32 if large and variances[0] < _SINGLE_SPAN * variances[-1] else np.float64


def _variances_needed(shape: tuple[int, ...], k: int) -> int:
    return min(shape) if min(shape) <= _WHOLE_SPECTRUM else _axes_needed(shape, k)


def _notes(fit: Fit, draws: Draws, observed: Array) -> list[str]:
    notes = fit_notes(fit)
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
