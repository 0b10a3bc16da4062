"""The principal components of a table with missing cells.

A regularised model completes the rows. The components are those of the scatter that it expects of
the whole table: that of the completed rows, plus the conditional covariance of what was filled in.
So one estimate gives every variance and share, and no count of components changes another's.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from eigenlens.core.linalg import completed, descending_eigh, safe_divide
from eigenlens.core.memory import require_memory
from eigenlens.core.threads import single_blas
from eigenlens.core.typing import Array, Tile
from eigenlens.solvers.decompose import decompose
from eigenlens.solvers.em import gaussian, variational
from eigenlens.solvers.em.iteration import Fit, Stopping, Sweep, held_sweep
from eigenlens.solvers.em.limits import find_limits
from eigenlens.solvers.refine import scaled_root, solved
from eigenlens.sources import learning, tiles
from eigenlens.sources.missing import completion_tile_size, posterior_tile_size
from eigenlens.sources.open import open_source
from eigenlens.sources.sampling import random_positions, take
from eigenlens.sources.source import Source
from eigenlens.stats.completion import Completion
from eigenlens.stats.gaussians import MOST_COLUMNS, IncompleteRows
from eigenlens.stats.ppca import ObservedCells, PPCAParams
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.spectrum import Spectrum, fix_signs

# A tall table up to this width has its scatter formed; any other is held, completed.
_SCATTER_WIDTH = 2048
# A variance below this share of the total is no more than the floor under the noise.
NO_NOISE = 1e-7

Censored: TypeAlias = bool | Literal["auto"]

# The model is fitted to a sample of up to this many cells, but no fewer rows.
_HELD_CELLS, _FEWEST_ROWS = 2**21, 200
# A column with fewer values in that sample makes the fit go on over all rows.
_ENOUGH_VALUES = 2000
# Among this many normal columns or more, a few factors predict better than a full covariance.
_FACTOR_WIDTH = 10
# But not once each has this many values for every column. The full one is then the faster, if a
# row lacks no more than so many cells: its cost is the cube of those, not of the factors.
_AMPLE_VALUES, _FEW_MISSING = 50, 6
# Values that were not logged are filled no lower than this share of their column's least.
_LEAST_SHARE = 0.5
# So many values, none of them negative, show that a column cannot be.
_SIGNED_VALUES = 10


@dataclass(frozen=True, eq=False)
class ExpectedTable:
    """What a completion expects of all the rows of a source, over its ``unit``.

    The source's centre and scale are learnt from that expectation. The scatter of ``rows`` is the
    expected covariance, but for ``diagonal``: the variance that missing cells share with no other
    cell. A ``tall`` table has few enough columns to form it.
    """

    source: Source
    completion: Completion
    rows: Array
    diagonal: Array
    tall: bool

    @classmethod
    def of(cls, source: Source, completion: Completion) -> "ExpectedTable":
        """From one pass over a float64 source whose recipe is learnt."""
        (count, width), unit = source.shape, source.unit
        tall = width <= min(count, _SCATTER_WIDTH)
        if not tall:
            what = f"completing a {count:,} x {width:,} table"
            require_memory(24 * count * width, what, "fit fewer rows or columns")
        # A scaling gives a constant column no weight, and so none to its fills.
        weighted = source.recipe.columns.inverse_scale > 0

        def measure(tile: Tile, _: slice) -> tuple[list[Array], tuple[Array, ...]]:
            filled, variances, shared = completion.expect(source.preprocess(tile))
            filled *= weighted / unit
            sums = filled.sum(axis=0), variances.sum(axis=0), shared
            return ([], (*sums, tiles.square(filled))) if tall else ([filled], sums)

        parts, (sums, unseen, shared, *scatter) = source.reduce_tiles(
            measure,
            completion_tile_size(source, completion),
            lambda first, later: (first[0] + later[0], tiles.add(first[1], later[1])),
        )
        mean = sums / count * source.recipe.centers
        common = completion.among_all(completion.model.shared_rows(shared))
        # Knowing that a cell is below a limit leaves it less variance than the model alone does.
        common *= np.sqrt(np.minimum(safe_divide(unseen, np.square(common).sum(axis=0)), 1))
        gains = completion.scale / unit * weighted * np.sqrt((count - 1) / count)
        diagonal = np.maximum(unseen - np.square(common).sum(axis=0), 0) * gains**2
        if tall:
            parts = [scaled_root(scatter[0] - count * np.outer(mean, mean))]
        rows = np.vstack([*parts, common * gains])
        if not tall:
            rows[:count] -= mean
        rows /= np.sqrt(count - 1)
        return _relearnt(cls(source, completion, rows, diagonal / (count - 1), tall), mean)

    @cached_property
    def variances(self) -> Array:
        return np.einsum("ij,ij->j", self.rows, self.rows) + self.diagonal

    @cached_property
    def covariance(self) -> Array:
        return self.rows.T @ self.rows + np.diag(self.diagonal)

    @property
    def spread_evenly(self) -> float:
        """What each component of a wide table gains from the noise of the missing cells.

        Noise in a wide table lies in as many directions as there are rows, not columns.
        """
        rows, width = self.source.kept_shape
        directions = min(rows - self.source.recipe.centers, width)
        return 0.0 if self.tall else float(self.diagonal.sum()) / directions

    def spectrum(self, k: int) -> Spectrum:
        source, unit = self.source, self.source.unit
        if self.tall:
            variances, components = descending_eigh(self.covariance)
        else:
            rows = open_source(self.rows, Recipe(scaling="uncentered"))
            found = decompose(rows, min(k, *self.rows.shape))
            spanned = np.arange(len(found.variances)) < source.shape[0] - source.recipe.centers
            variances = found.variances * (len(self.rows) - 1) + self.spread_evenly * spanned
            components = found.components
        variances, components = variances[:k], np.array(completed(components[:k], k), order="C")
        fix_signs(components)
        total = float(self.variances.sum())
        return replace(
            solved(source, variances * unit**2, components, "em", 0.0),
            total=total * unit**2,
            residual=max(total - float(variances.sum()), 0.0) * unit**2,
            rank=int(np.count_nonzero(variances > NO_NOISE * total)),
            reason="cells are missing, so the model was fitted to the observed ones",
        )


@np.errstate(all="ignore")
def solve_em(
    source: Source, stopping: Stopping, censored: Censored = "auto"
) -> tuple[ExpectedTable, Fit[Completion]]:
    """The expected table of a source with missing cells, and how EM ended."""
    source = learning.learn(source.in_float64())
    fit = _fit_completion(source, stopping, censored)
    return ExpectedTable.of(source, fit.model), fit


def _relearnt(table: ExpectedTable, mean: Array) -> ExpectedTable:
    """The same with the recipe's centre and scale as expected of the whole table.

    Those of the observed cells are biased wherever missingness depends on the values, and are
    unsteady in a column with few.
    """
    recipe, unit, completion = table.source.recipe, table.source.unit, table.completion
    learnt = recipe.columns
    spread = np.sqrt(table.variances) * unit * learnt.scale
    growth = np.where(learnt.constant, 1, safe_divide(spread, learnt.spread))
    growth **= recipe.scale_power
    learnt = replace(
        learnt,
        center=learnt.center + mean * unit * learnt.scale,
        scale=learnt.scale * growth,
        inverse_scale=learnt.inverse_scale / growth,
        spread=spread,
        constant=learnt.constant & (completion.among_all(spread[None, completion.columns])[0] == 0),
    )
    source = table.source.with_(recipe=replace(recipe, learnt=learnt))
    center, scale = (completion.center - mean * unit) / growth, completion.scale / growth
    gains = unit / source.unit / growth
    completion = replace(completion, center=center, scale=scale)
    rows = np.multiply(table.rows, gains, out=table.rows)
    return ExpectedTable(source, completion, rows, table.diagonal * gains**2, table.tall)


def _fit_completion(source: Source, stopping: Stopping, censored: Censored) -> Fit[Completion]:
    """The completion of a float64 source whose recipe is learnt."""
    (rows, width), learnt, unit = source.shape, source.recipe.columns, source.unit
    positions = random_positions(rows, max(_HELD_CELLS // width, _FEWEST_ROWS))
    held = tiles.dense(take(source, positions))
    nonnegative = (held >= 0).sum(axis=0) >= _SIGNED_VALUES
    nonnegative &= ~(held < 0).any(axis=0)
    held = source.preprocess(held) / unit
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

    def every_row(prepare: Callable[[Array], Any], tile_size: int) -> Sweep:
        return lambda work: source.reduce_tiles(
            lambda tile, _: work(prepare(completion.standard(source.preprocess(tile)))), tile_size
        )

    enough = len(block) == rows or counts[columns].min() >= _ENOUGH_VALUES
    with single_blas():
        # A full covariance needs more values in every column than there are columns.
        possible = len(columns) < counts[columns].min() and len(columns) <= MOST_COLUMNS
        bent = possible and not gaussian.looks_normal(block)
        full = bent or (possible and _full_beats_factors(counts[columns], len(block), rows))
        fit: Any
        if full:
            form = IncompleteRows.of, tiles.tile_size(2 * len(columns), 8)
            start = gaussian.independent_columns(len(columns))
            fit = gaussian.fit_gaussian(held_sweep(block, *form), start, stopping)
            fit = fit if enough else gaussian.fit_gaussian(every_row(*form), fit.model, stopping)
        else:
            fit = variational.fit_factors(block, stopping)
            every = every_row(ObservedCells.of, posterior_tile_size(len(columns), fit.model.depth))
            fit = fit if enough else variational.refine(every, fit.model, stopping)
        limits = None
        if censored:
            levels = (learnt.center + completion.center * learnt.scale)[columns]
            units = (completion.scale * learnt.scale)[columns]
            limits = find_limits(block, fit.model, levels, units, censored is True)
            if limits and not source.recipe.steps:
                least = levels + units * np.nanmin(block, axis=0)
                floor = np.where(least >= 0, (_LEAST_SHARE * least - levels) / units, -np.inf)
                limits = replace(limits, floor=np.fmin(floor, limits.limit))
        model: Any = fit.model
        if bent and limits is None:
            model = gaussian.fit_mixture(block, model)
    completion = replace(completion, model=model, limits=limits, nonnegative=nonnegative)
    return Fit(completion, fit.passes, fit.converged, fit.change)


def _full_beats_factors(counts: Array, sampled: int, rows: int) -> bool:
    """For normal columns that have ``counts`` values in a sample of the ``rows``."""
    width = len(counts)
    ample = counts.min() / width * rows / sampled >= _AMPLE_VALUES
    few_missing = width - counts.sum() / sampled <= _FEW_MISSING
    return bool(width < _FACTOR_WIDTH or (ample and few_missing))
