"""The principal components of a table with missing cells.

A regularised model completes the rows. The components are those of the scatter that it expects of
the whole table: that of the completed rows, plus the conditional covariance of what was filled in.
So one estimate gives every variance and share, and no count of components changes another's.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eigenlens.core.linalg import completed, descending_eigh, gram_root, safe_divide
from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array, Tile
from eigenlens.solvers.decompose import decompose
from eigenlens.solvers.em.completing import Censored, fit_completion
from eigenlens.solvers.em.iteration import Fit, Stopping
from eigenlens.sources import learning, tiles
from eigenlens.sources.missing import posterior_tile_size
from eigenlens.sources.open import open_source
from eigenlens.sources.source import Source
from eigenlens.stats.completion import Completion
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.spectrum import Spectrum, fix_signs

# A tall table up to this width has its scatter formed; any other is held, completed.
_SCATTER_WIDTH = 2048
# A variance below this share of the total is no more than the floor under the noise.
NO_NOISE = 1e-7


@dataclass(frozen=True, eq=False)
class ExpectedTable:
    """What a completion expects of all the rows of a source, over its ``unit``.

    Attributes
    ----------
    source, completion
        With the recipe's centre and scale learnt from that expectation.
    rows : array
        Their scatter is the expected covariance, but for ``diagonal``.
    diagonal : (p,) array
        The variance of missing cells that they share with no other cell.
    tall : bool
        Whether there are few enough columns to form the covariance.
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
            posterior_tile_size(width, completion.model.depth),
            lambda first, later: (first[0] + later[0], tiles.add(first[1], later[1])),
        )
        mean = sums / count * source.recipe.centers
        common = completion.among_all(completion.model.shared_rows(shared))
        # Knowing that a cell is below a limit leaves it less variance than the model alone does.
        common *= np.sqrt(np.minimum(safe_divide(unseen, np.square(common).sum(axis=0)), 1))
        gains = completion.scale / unit * weighted * np.sqrt((count - 1) / count)
        diagonal = np.maximum(unseen - np.square(common).sum(axis=0), 0) * gains**2
        if tall:
            parts = [_root(scatter[0] - count * np.outer(mean, mean))]
        rows = np.vstack([*parts, common * gains])
        if not tall:
            rows[:count] -= mean
        rows /= np.sqrt(count - 1)
        return _relearnt(cls(source, completion, rows, diagonal / (count - 1), tall), mean)

    @cached_property
    def variances(self) -> Array:
        """Each column's expected variance."""
        return np.asarray(np.einsum("ij,ij->j", self.rows, self.rows) + self.diagonal)

    @cached_property
    def covariance(self) -> Array:
        """The square matrix."""
        return self.rows.T @ self.rows + np.diag(self.diagonal)

    @property
    def spread_evenly(self) -> float:
        """What each component of a wide table gains from the noise of the missing cells.

        Noise in a wide table lies in as many directions as there are rows, not columns.
        """
        rows, width = self.source.shape
        directions = min(rows - self.source.recipe.centers, self.source.recipe.kept_count(width))
        return 0.0 if self.tall else float(self.diagonal.sum()) / directions

    def spectrum(self, k: int) -> Spectrum:
        """The leading ``k`` components."""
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
        return Spectrum(
            variances * unit**2,
            components,
            "em",
            0.0,
            source.recipe,
            source.dtype,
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
    fit = fit_completion(source, stopping, censored)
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
    return ExpectedTable(
        source,
        completion,
        np.multiply(table.rows, gains, out=table.rows),
        table.diagonal * gains**2,
        table.tall,
    )


def _root(scatter: Array) -> Array:
    """Columns are scaled first, so that small ones keep their digits beside large ones."""
    lengths = np.sqrt(np.maximum(scatter.diagonal(), 0))
    return gram_root(safe_divide(scatter, np.outer(lengths, lengths))) * lengths
