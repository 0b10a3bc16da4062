"""The part of a table on which k is chosen: all of it, or as much as a fixed effort allows."""

from dataclasses import dataclass, replace

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.core.wording import counted
from eigenlens.sources import learning, tiles
from eigenlens.sources.checks import raise_for_bad_cells
from eigenlens.sources.sampling import random_positions, stratified_positions, take
from eigenlens.sources.source import Source
from eigenlens.stats.dependence import Dependence, one_row_each
from eigenlens.stats.tests import grubbs_threshold


@dataclass(frozen=True)
class Effort:
    """The most cells in a sample, and the longest that its shorter side may be."""

    cells: int
    side: int


#: Each keeps the choice within a few seconds; a quick one within a few tenths at worst.
FULL = Effort(5_000_000, 800)
WITH_MISSING = Effort(1_000_000, 400)
QUICK = Effort(500_000, 400)

# Outlying cells in a larger fraction of the rows are typical of the data, as with sparse counts.
_FEW_OUTLYING = 0.05


@dataclass(frozen=True, eq=False)
class Sample:
    """Preprocessed float64 rows over ``unit``, with NaN where missing and no constant column."""

    values: Array
    unit: float
    centers: bool
    notes: tuple[str, ...]
    #: The decorrelation lag, if the rows are a time series.
    lag: int = 0

    def without_outlying_rows(self) -> "Sample | None":
        """The same less the few rows with an outlying cell; None if there are none, or many."""
        squares = np.square(self.values)
        totals = squares.sum(axis=0, where=squares == squares)
        outlying = (squares > grubbs_threshold(*squares.shape) * totals).any(axis=1)
        if not 0 < np.count_nonzero(outlying) <= max(_FEW_OUTLYING * len(outlying), 1):
            return None
        return replace(self, values=_informative(self.values[~outlying], self.centers))


def draw_sample(
    source: Source, effort: Effort, dependence: Dependence, random: np.random.Generator
) -> Sample:
    """Learn the recipe from all the data, and preprocess a sample with one row of each group."""
    source = learning.learn(source).in_float64()
    unit = source.unit
    learnt = source.recipe.columns
    idle = learnt.constant & (source.recipe.centers or source.recipe.scales)
    variances = np.square(learnt.spread * learnt.inverse_scale / unit) * ~idle
    singles = None if dependence.groups is None else one_row_each(dependence.groups)
    count = round(source.weight) if singles is None else len(singles)
    width = int(np.count_nonzero(variances))
    short = min(count, width, effort.side)
    long = min(max(count, width), effort.cells // max(short, 1))
    rows, columns = (long, short) if count >= width else (short, long)
    if singles is None:
        positions = stratified_positions(source, rows, random)
    else:
        positions = singles[random_positions(count, rows, random)]
    kept, gains = _pick_columns(variances, columns, random)

    def prepare(tile: Tile) -> Array:
        stepped = source.apply_steps(tile)
        if columns < source.shape[1]:
            stepped = stepped[:, kept]
        return source.scaled(stepped, kept) * (gains / unit)  # type: ignore[arg-type]

    tile_size = max(source.product_tile_size(), source.tile_size(tiles.GRAM_TILE) * (rows < count))
    values = take(source, positions, prepare, tile_size)
    notes: tuple[str, ...] = ()
    if (rows, columns) != (count, width):
        sides = ((rows, count, "row"), (columns, width, "varying column"))
        parts = [f"{x:,} of the {counted(whole, noun)}" for x, whole, noun in sides if x < whole]
        notes = (
            f"The number of components was chosen on a random sample of {' and '.join(parts)}; "
            "the whole table may support weaker components too.",
        )
    if singles is not None and count < source.shape[0]:
        notes += (f"Components were counted on one row of each of {count:,} sets of repeats.",)
    if not np.isfinite(values.sum()) and (not source.missing or np.isinf(values).any()):
        raise_for_bad_cells(source)
    centers = source.recipe.centers
    lag = round(dependence.lag * rows / max(count, 1))
    return Sample(_informative(values, centers), unit, centers, notes, lag)


def _pick_columns(variances: Array, count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Columns drawn with a preference for large variance, and gains that make up for the rest.

    This is priority sampling, under which the Gram matrix of the rows stays unbiased.
    """
    varying = np.flatnonzero(variances)
    if count == len(varying):
        return varying, np.ones(count)
    priorities = variances / (1 - random.random(len(variances)))
    order = np.argsort(-priorities)
    kept = np.sort(order[:count])
    represented = np.maximum(variances[kept], priorities[order[count]])
    return kept, np.sqrt(represented * (variances.sum() / represented.sum()) / variances[kept])


def _informative(values: Array, centers: bool) -> Array:
    """Centre the sample itself, and drop the rows and columns that hold nothing."""
    complete = np.isfinite(values.sum())
    if not complete:
        values = values[~np.isnan(values).all(axis=1)]
    if not values.size:
        return values
    top, bottom = np.fmax.reduce(values, axis=0), np.fmin.reduce(values, axis=0)
    varying = top > bottom if centers else np.fmax(top, -bottom) > 0
    if not varying.all():
        values = values[:, varying]
    if centers:
        values -= values.mean(axis=0) if complete else np.nanmean(values, axis=0)
    return values
