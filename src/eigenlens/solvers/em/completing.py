"""Choosing and fitting the model that completes a source's rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np

from eigenlens.core.linalg import safe_divide
from eigenlens.core.threads import single_blas
from eigenlens.core.typing import Array
from eigenlens.solvers.em import gaussian, variational
from eigenlens.solvers.em.iteration import Fit, Stopping, Sweep, held_sweep
from eigenlens.solvers.em.limits import find_limits
from eigenlens.sources import tiles
from eigenlens.sources.missing import posterior_tile_size
from eigenlens.sources.sampling import random_positions, take
from eigenlens.sources.source import Source
from eigenlens.stats.completion import Completion
from eigenlens.stats.gaussians import MOST_COLUMNS, IncompleteRows
from eigenlens.stats.ppca import ObservedCells, PPCAParams

Censored: TypeAlias = bool | Literal["auto"]

# The model is fitted to a sample of up to this many cells, but no fewer rows.
_HELD_CELLS, _FEWEST_ROWS = 2**21, 200
# A column with fewer values in that sample makes the fit go on over all rows.
_ENOUGH_VALUES = 2000
# Among this many normal columns or more, a few factors predict better than a full covariance.
_FACTOR_WIDTH = 10
# The most factors, and the work in a pass that may lower that, though not below the second count.
_MOST_FACTORS, _FEWEST_FACTORS, _PASS_WORK = 32, 16, 5e8
# Values that were not logged are filled no lower than this share of their column's least.
_LEAST_SHARE = 0.5


def fit_completion(source: Source, stopping: Stopping, censored: Censored) -> Fit[Completion]:
    """The completion of a float64 source whose recipe is learnt."""
    (rows, width), learnt, unit = source.shape, source.recipe.columns, source.unit
    positions = random_positions(rows, max(_HELD_CELLS // width, _FEWEST_ROWS))
    held = source.preprocess(take(source, positions)) / unit
    counts = np.count_nonzero(held == held, axis=0)
    center = safe_divide(np.nansum(held, axis=0), counts)
    variances = safe_divide(np.nansum(np.square(held - center), axis=0), counts - 1)
    # One value does not show that a column is constant.
    varying = ~learnt.constant | ((counts == 1) & ~source.recipe.dropped(width))
    if not varying.any():
        empty = PPCAParams(np.zeros(0), np.zeros((0, 0)), 1.0)
        return Fit(Completion(empty, np.arange(0), center * unit, np.ones(width)), 1, True, 0.0)
    columns, scale = np.flatnonzero(varying), np.ones(width)
    # Spreads are pooled in the data's own units, where they may be alike.
    divisors = learnt.scale[columns] / learnt.scale[columns].max()
    pooled = variational.moderated(variances[columns] * divisors**2, counts[columns] - 1.0)
    scale[columns] = np.sqrt(pooled) / divisors
    block = ((held - center) / scale)[:, columns]
    del held
    completion = Completion(gaussian.independent_columns(0), columns, center * unit, scale * unit)

    def every_row(prepare: Callable[[Array], Any], tile_size: int) -> Sweep | None:
        if len(block) == rows or counts[columns].min() >= _ENOUGH_VALUES:
            return None
        return lambda work: source.reduce_tiles(
            lambda tile, _: work(prepare(completion.standard(source.preprocess(tile)))), tile_size
        )

    with single_blas():
        normal = gaussian.looks_normal(block)
        # A full covariance needs more values in every column than there are columns.
        full = len(columns) < counts[columns].min()
        full &= len(columns) < _FACTOR_WIDTH if normal else len(columns) <= MOST_COLUMNS
        fit: Fit[Any] = (_full if full else _factors)(block, every_row, stopping)
        limits = None
        if censored:
            levels = (learnt.center + completion.center * learnt.scale)[columns]
            units = (completion.scale * learnt.scale)[columns]
            limits = find_limits(block, fit.model, levels, units, censored is True)
            if limits and not source.recipe.steps:
                least = levels + units * np.nanmin(block, axis=0)
                floor = np.where(least >= 0, (_LEAST_SHARE * least - levels) / units, -np.inf)
                limits = replace(limits, floor=np.fmin(floor, limits.limit))
        model = fit.model
        if full and not normal and limits is None:
            model = gaussian.fit_mixture(block, model)
    return Fit(
        replace(completion, model=model, limits=limits), fit.passes, fit.converged, fit.change
    )


_EveryRow = Callable[[Callable[[Array], Any], int], Sweep | None]


def _full(block: Array, every_row: _EveryRow, stopping: Stopping) -> Fit[Any]:
    width = block.shape[1]
    tile_size = tiles.tile_size(2 * width, 8)
    sweep = held_sweep(block, IncompleteRows.of, tile_size)
    fit = gaussian.fit_gaussian(sweep, gaussian.independent_columns(width), stopping)
    if every := every_row(IncompleteRows.of, tile_size):
        return gaussian.fit_gaussian(every, fit.model, stopping)
    return fit


def _factors(block: Array, every_row: _EveryRow, stopping: Stopping) -> Fit[Any]:
    affordable = int(np.clip(np.sqrt(_PASS_WORK / block.size), _FEWEST_FACTORS, _MOST_FACTORS))
    most = max(min(affordable, len(block) - 2, block.shape[1] - 1), 0)
    fit = variational.fit_factors(block, most, stopping)
    if every := every_row(ObservedCells.of, posterior_tile_size(block.shape[1], fit.model.depth)):
        return variational.refine(every, fit.model, stopping)
    return fit
