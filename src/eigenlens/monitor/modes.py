"""Fitting local PCAs, with each row's distance from a fit that has not seen it."""

import numpy as np
from scipy import special

from eigenlens.core.progress import track
from eigenlens.core.typing import Array
from eigenlens.monitor.covariance import LEAST_SHRINKAGE, ShrunkCovariance
from eigenlens.monitor.folds import Folds, make_folds
from eigenlens.monitor.holdout import hold_out
from eigenlens.monitor.mixture import Mode
from eigenlens.monitor.partition import assign, find_cuts
from eigenlens.monitor.rows import MonitorRows
from eigenlens.monitor.training import TrainingFit
from eigenlens.stats.covariance import SpikedCovariance
from eigenlens.stats.distances import DISTANCE

# Each mode is scaled so that this share of its held-out rows lies beyond the χ² quantile.
_MODE_TAIL = 0.1


def fit_modes(fit: TrainingFit, wanted: int | None) -> tuple[tuple[Mode, ...], Array, Array]:
    """The modes, largest first, and each row's mode and held-out distance there.

    There are no modes if one is enough. A row that took no part has a distance of NaN.
    """
    rows, distances, cuts = fit.rows, fit.held_out[DISTANCE].copy(), []
    if wanted != 1 and rows.source.recipe.centers:
        groups = np.arange(len(distances)) if fit.order.groups is None else fit.order.groups
        cuts = find_cuts(fit.sample, fit.covariance.components, wanted, groups[fit.chosen])
    if not cuts:
        return (), np.zeros(len(distances), int), distances
    labels = rows.map(lambda *window: assign(cuts, rows.block(*window))).astype(int)
    labels = np.argsort(np.argsort(-np.bincount(labels[fit.used]), kind="stable"))[labels]
    modes = []
    for label in track(range(len(cuts) + 1), "Fitting the modes"):
        own = fit.used & (labels == label)
        center, covariance, held = local_fit(rows, make_folds(own, fit.order, 0, rows.width, True))
        scale = np.quantile(held[own], 1 - _MODE_TAIL) / special.chdtri(rows.width, _MODE_TAIL) or 1
        modes.append(Mode.of(center, covariance, float(scale), float(own.sum() / fit.count)))
        distances[own] = held[own] / scale
    return tuple(modes), labels, distances


def local_fit(rows: MonitorRows, folds: Folds) -> tuple[Array, SpikedCovariance, Array]:
    """The centre and shrunk covariance of the rows in the folds, and their held-out distances."""
    held_out = hold_out(rows, folds, local=True)
    if not held_out.variances.sum() > LEAST_SHRINKAGE**2:
        # The rows are all alike, as at a standstill; any other row is far from them.
        point = ShrunkCovariance(np.eye(1, rows.width), np.full(1, LEAST_SHRINKAGE), 1, 0)
        return held_out.center, point.shrunk, np.where(folds.used, 0.0, np.nan)
    shrinkage = held_out.best_shrinkage()
    covariance = ShrunkCovariance(held_out.components, held_out.variances, shrinkage, 0)
    return held_out.center, covariance.shrunk, held_out.statistics(shrinkage)[DISTANCE]
