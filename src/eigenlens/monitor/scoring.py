"""The statistics and the score of new rows, whatever is missing or wrong in them."""

import numpy as np
from scipy import special

from eigenlens.core.recipe import Recipe
from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.ellipsoid import DISTANCE, SPE, Ellipsoid
from eigenlens.monitor.rows import Rows
from eigenlens.monitor.rule import Rule
from eigenlens.sources import tiles

#: Where ``measure`` puts the score; T² and SPE keep their places.
SCORE = DISTANCE


def measure(rows: Rows, ellipsoid: Ellipsoid, rule: Rule) -> Array:
    """T², SPE and each row's own score, shape (3, rows). An unreadable row scores infinity."""
    recipe = rows.source.recipe

    def work(tile: Tile, part: slice) -> Array:
        found = measure_plain(tile, recipe, ellipsoid, rule)
        return (_measure_any(rows, tile, part, ellipsoid, rule) if found is None else found).T

    return rows.source.map(work, (3,), np.float64, rows.lines()).T


@np.errstate(all="ignore")
def measure_plain(tile: Tile, recipe: Recipe, ellipsoid: Ellipsoid, rule: Rule) -> Array | None:
    """The same for a tile that needs no special care, in as few calls as can be; else None."""
    if recipe.steps or rule.lags or type(tile) is not np.ndarray:
        return None
    columns = recipe.columns
    block = tiles.shifted(tile, columns.center, np.float64)
    gain = columns.gain
    if ellipsoid.width < block.shape[1]:
        if (tile[:, columns.constant] != columns.center[columns.constant]).any():
            return None
        block, gain = block[:, ~columns.constant], gain[~columns.constant]
    found = ellipsoid.distances(block, gain)
    if not found[DISTANCE].sum() < np.inf:
        return None
    if rule.statistic != "combined":
        found[SCORE] = rule.row_scores(found)
    return found


def _measure_any(rows: Rows, tile: Tile, part: slice, ellipsoid: Ellipsoid, rule: Rule) -> Array:
    block = rows.block(tile, part)
    missing = np.isnan(block)
    unreadable = rows.unreadable(missing)
    block[unreadable] = 0
    counts = np.where(unreadable, 0, missing.sum(axis=1))
    found = ellipsoid.distances(ellipsoid.filled(block) if counts.any() else block)
    if counts.any():
        found[SPE:] *= _missing_factors(counts, ellipsoid.width, rule.false_alarm)
    found[SCORE] = rule.row_scores(found)
    if not rows.varying.all():
        found[SCORE] += rule.move_score * np.abs(rows.moves(tile, rule.rounding)).sum(axis=1)
    found[:, unreadable] = np.nan
    found[SCORE, np.isnan(found[SCORE])] = np.inf
    return found


def _missing_factors(counts: Array, width: int, rate: float) -> Array:
    """Fewer cells give a smaller distance: this ratio of chi-squared limits keeps the rate."""
    distinct, which = np.unique(counts, return_inverse=True)
    return (special.chdtri(width, rate) / special.chdtri(width - distinct, rate))[which]
