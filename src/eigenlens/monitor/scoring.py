"""The statistics and the score of new rows, whatever is missing or wrong in them."""

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.covariance import ShrunkCovariance
from eigenlens.monitor.rows import MonitorRows
from eigenlens.monitor.rule import AlarmRule
from eigenlens.sources import tiles
from eigenlens.stats.distances import DISTANCE, SPE
from eigenlens.stats.limits import missing_cell_factors
from eigenlens.stats.recipe import Recipe

#: Where ``measure`` puts the score; T² and SPE keep their places.
SCORE = DISTANCE


def measure(rows: MonitorRows, covariance: ShrunkCovariance, rule: AlarmRule) -> Array:
    """T², SPE and each row's own score, shape (3, rows). An unreadable row scores infinity."""
    recipe = rows.source.recipe

    def work(tile: Tile, part: slice) -> Array:
        statistics = measure_plain(tile, recipe, covariance, rule)
        return (
            _measure_any(rows, tile, part, covariance, rule) if statistics is None else statistics
        ).T

    return rows.source.map(work, (3,), np.float64, rows.tile_size()).T


@np.errstate(all="ignore")
def measure_plain(
    tile: Tile, recipe: Recipe, covariance: ShrunkCovariance, rule: AlarmRule
) -> Array | None:
    """The same for a tile that needs no special care, in as few calls as can be; else None."""
    if recipe.steps or rule.lags or type(tile) is not np.ndarray:
        return None
    columns = recipe.columns
    block = tiles.shifted(tile, columns.center, np.float64)
    gain = columns.inverse_scale
    if covariance.width < block.shape[1]:
        if (tile[:, columns.constant] != columns.center[columns.constant]).any():
            return None
        block, gain = block[:, ~columns.constant], gain[~columns.constant]
    statistics = covariance.distances(block, gain)
    if not statistics[DISTANCE].sum() < np.inf:
        return None
    if rule.statistic != "combined":
        statistics[SCORE] = rule.row_scores(statistics)
    return statistics


def _measure_any(
    rows: MonitorRows, tile: Tile, part: slice, covariance: ShrunkCovariance, rule: AlarmRule
) -> Array:
    block = rows.preprocess(tile, part)
    missing = np.isnan(block)
    unreadable = rows.unreadable(missing)
    block[unreadable] = 0
    counts = np.where(unreadable, 0, missing.sum(axis=1))
    statistics = covariance.distances(
        covariance.shrunk.conditional_mean(block) if counts.any() else block
    )
    if counts.any():
        statistics[SPE:] *= missing_cell_factors(counts, covariance.width, rule.false_alarm)
    statistics[SCORE] = rule.row_scores(statistics)
    if not rows.varying.all():
        statistics[SCORE] += rule.change_score * np.abs(
            rows.constant_changes(tile, rule.rounding)
        ).sum(axis=1)
    statistics[:, unreadable] = np.nan
    statistics[SCORE, np.isnan(statistics[SCORE])] = np.inf
    return statistics
