"""Getting a table ready for resampling: the effort it is given, its rows and its leading axes."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from eigenlens.core.errors import ConvergenceError
from eigenlens.core.threads import single_blas
from eigenlens.core.typing import Array, Data
from eigenlens.models.applied import AppliedModel
from eigenlens.models.pca import PCA
from eigenlens.solvers.lanczos import Eigenpairs, block_krylov
from eigenlens.sources import tiles
from eigenlens.sources.learning import learn_steps
from eigenlens.sources.missing import find_missing
from eigenlens.sources.open import open_source
from eigenlens.sources.products import squared
from eigenlens.sources.sampling import random_positions, take
from eigenlens.stats.recipe import Recipe
from eigenlens.study.groups import membership
from eigenlens.study.stability.bias import EigenvalueBias
from eigenlens.study.stability.refit import NARROW, Refitter
from eigenlens.study.stability.resamples import MOST_CELLS, Resamples, sampled_rows

# Axes carried beyond those asked for, so that a kept axis can rotate towards its neighbours.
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
# EM takes many passes, so a table with missing cells is fitted on about this many cells.
_MOST_CELLS_WITH_MISSING = 4_000_000
# Spare axes often lie in flat noise, where an exact solve is slow. This accuracy is enough.
_ROUGH = 0.02
# Up to this short side the whole spectrum is found, which makes the bias correction exact.
_WHOLE_SPECTRUM = 128

_APPROXIMATE_SCALES = {
    "influence": "Each resample's IQRs come from its counts around the table's quartiles.",
    "fixed": "The columns' ranges were kept as they are in the whole table.",
}


@dataclass(frozen=True, eq=False)
class Prepared:
    """A refitter, the spectrum that it starts from, and each column's observed share."""

    refitter: Refitter
    spectrum: EigenvalueBias
    observed: Array
    notes: list[str]


def fit_for_resampling(
    X: Data, k: int, preprocess: str, given: AppliedModel | None = None
) -> AppliedModel:
    """A fit of ``k`` components, and more where they are cheap; ``given`` if it will do."""
    if given is not None:
        enough = given.model.n_components_ >= _variances_needed(given.source.kept_shape, k)
        if given.source.missing or (enough and isinstance(given.model, PCA)):
            return given
    source = open_source(X, Recipe())
    if not find_missing(source)[0].missing:
        stepped = learn_steps(source.with_(recipe=Recipe.parse(preprocess)))
        count = max(_variances_needed(stepped.kept_shape, k), k)
        model = PCA(count, preprocess=preprocess).fit(X)
        return AppliedModel.of(model, X, complete=True)
    from eigenlens.models.probabilistic import ProbabilisticPCA

    count = _rows_with_missing(source.shape, k)
    table = X
    if count < source.shape[0]:
        sample = tiles.dense(take(source, random_positions(source.shape[0], count)))
        if not np.isnan(sample).all(axis=0).any():
            table = pd.DataFrame(sample, columns=source.names)
    return AppliedModel.of(ProbabilisticPCA(k, preprocess=preprocess).fit(table), X)


def fit_notes(fit: AppliedModel) -> list[str]:
    """Says so when ``fit_for_resampling`` used only some of the rows."""
    used, rows = fit.model.n_samples_, fit.source.shape[0]
    note = f"Because cells are missing, the fit used a random {used:,} of {rows:,} rows."
    return [note] if used < rows else []


def affordable(fit: AppliedModel, k: int, resamples: int | None) -> tuple[int, int]:
    """How many rows can take part, and in how many resamples unless the caller said."""
    rows, columns = shape = fit.source.shape
    most = max(MOST_CELLS // columns, 2 * (k + _SPARE_AXES))
    if fit.source.missing:  # The errors must not be those of more rows than the model saw.
        most = min(most, _rows_with_missing(shape, k), fit.model.n_samples_)
    if columns <= NARROW:
        return most, resamples or RESAMPLES
    per_row = columns * _axes_needed(shape, k)
    most = min(most, max(int(_MOST_WORK / RESAMPLES / per_row), _FEWEST_ROWS))
    within_budget = int(_MOST_WORK / (per_row * min(most, rows)))
    return most, resamples or min(max(within_budget, FEWEST_RESAMPLES), RESAMPLES)


def prepare(fit: AppliedModel, k: int, drawn: Resamples) -> Prepared:
    """Copy out the rows of ``drawn``. ``fit`` comes from ``fit_for_resampling``."""
    source, leading = fit.source, fit
    count = _axes_needed(source.kept_shape, k)
    values, observed = sampled_rows(fit, drawn.rows, _arithmetic(fit, k, len(drawn.rows)))
    notes = _notes(fit, drawn, observed)
    unit = source.unit
    if source.missing:
        # Only the filled rows have axes beyond the model's, and those rows bring their own error.
        scaling = "center" if source.recipe.centers else "uncentered"
        leading = fit_for_resampling(values, k, scaling)
        drawn, unit = replace(drawn, share=1.0), 1.0
    variances, axes = _with_spare_axes(leading, count)
    variances, rows = variances / unit**2, leading.source.shape[0]
    residual = max(leading.model.total_variance_ / unit**2 - variances.sum(), 0.0)
    if variances[0] >= _SINGLE_SPAN * variances[count - 1]:
        values = values.astype(float, copy=False)
    independent = rows / _design_effect(values, drawn, axes[:k]) - source.recipe.centers
    spectrum = EigenvalueBias(variances, residual, independent, source.kept_shape[1])
    refitter = Refitter(values, drawn, source.recipe, variances[:count], axes)
    if refitter.scales.method in _APPROXIMATE_SCALES:
        notes.append(_APPROXIMATE_SCALES[refitter.scales.method])
    return Prepared(refitter, spectrum, observed, notes)


def _with_spare_axes(fit: AppliedModel, count: int) -> tuple[Array, Array]:
    """At least ``count`` variances, and ``count`` axes. Those that the model lacks are rough."""
    variances, axes = fit.model.explained_variance_, fit.components[:count]
    if len(axes) < count:
        squared_unit = fit.source.unit**2
        known = Eigenpairs(variances / squared_unit, axes, np.zeros(len(axes)))
        operator = squared(fit.source, on_rows=False)
        with single_blas():
            spare = block_krylov(operator, axes.shape[1], count - len(axes), _ROUGH, locked=known)
        if spare is None:
            raise ConvergenceError("the components after the kept ones could not be found")
        # Erring upwards, so that a tie at the boundary is not missed.
        more = np.clip((spare.values + spare.errors) * squared_unit, 0, variances[-1])
        variances, axes = np.append(variances, more), np.vstack([axes, spare.vectors])
    return variances, axes


def _design_effect(values: Array, drawn: Resamples, axes: Array) -> float:
    """How many rows count as one independent row (Kish), for the noise that turns the last axis."""
    if not drawn.grouped:
        return 1.0
    scores = values @ axes.T
    influences = (values - scores @ axes) * scores[:, -1:]
    together, apart = (
        np.sum((membership(drawn.units).T @ influences) ** 2),
        np.vdot(influences, influences),
    )
    rows_per_unit = len(values) / drawn.counts.shape[1]
    return float(np.clip(together / (apart or 1), 1, rows_per_unit))


def _rows_with_missing(shape: tuple[int, int], k: int) -> int:
    return max(_MOST_CELLS_WITH_MISSING // shape[1], _FEWEST_ROWS, 4 * k)


def _axes_needed(shape: tuple[int, ...], k: int) -> int:
    rows, columns = shape
    spare = _SPARE_AXES if rows * columns <= _LARGE_CELLS else _SPARE_AXES_IF_LARGE
    return columns if columns <= min(NARROW, rows) else min(k + spare, rows, columns)


def _arithmetic(fit: AppliedModel, k: int, rows: int) -> type:
    variances, columns = fit.model.explained_variance_[:k], fit.source.shape[1]
    large = columns > NARROW and rows * columns > _LARGE_CELLS
    return np.float32 if large and variances[0] < _SINGLE_SPAN * variances[-1] else np.float64


def _variances_needed(shape: tuple[int, ...], k: int) -> int:
    if min(shape) <= _WHOLE_SPECTRUM:
        return min(shape)
    return k if shape[0] * shape[1] > _LARGE_CELLS else _axes_needed(shape, k)


def _notes(fit: AppliedModel, drawn: Resamples, observed: Array) -> list[str]:
    notes = fit_notes(fit)
    rows = fit.source.shape[0]
    if len(drawn.rows) < rows:
        outcome = "so the errors are those of a table that size"
        if not fit.source.missing:
            outcome = "and the errors were scaled to the whole table"
        notes.append(f"A random {len(drawn.rows):,} of {rows:,} rows were resampled, {outcome}.")
    if fit.source.missing:
        notes.append(
            f"Missing cells ({1 - observed.mean():.1%}) were filled from the model for "
            "resampling, and the errors were widened to match."
        )
    return notes
