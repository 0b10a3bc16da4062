"""Fitting a mixture of local PCAs, with each row's distance from a fit that has not seen it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from eigenlens.core.progress import track
from eigenlens.core.typing import Array
from eigenlens.monitor.covariance import LEAST_SHRINKAGE, ShrunkCovariance
from eigenlens.monitor.folds import LEFT_OUT, Folds, make_folds
from eigenlens.monitor.holdout import choose_shrinkage, held_out_statistics, hold_out
from eigenlens.monitor.mixture import Mode, nearest_mode
from eigenlens.monitor.partition import Partition, find_partition
from eigenlens.monitor.rows import MonitorRows, sample_of
from eigenlens.monitor.training import TrainingFit, sample_size
from eigenlens.sources.open import open_source
from eigenlens.sources.sampling import take
from eigenlens.stats.covariance import SpikedCovariance
from eigenlens.stats.distances import DISTANCE

# Each mode is scaled so that this share of its held-out rows lies beyond the χ² quantile.
_MODE_TAIL = 0.1
# A mode that is nearest to this many rows of others, for each of its own, is too broad to keep.
_MOST_TAKEN = 0.5


@dataclass(frozen=True, eq=False)
class ModeFit:
    """The modes, largest first, and each training row's mode and held-out distance there.

    There are no ``modes`` if one is enough. A row that took no part has a distance of NaN.
    """

    modes: tuple[Mode, ...]
    labels: Array
    distances: Array


def fit_modes(fit: TrainingFit, wanted: int | None = None) -> ModeFit:
    """``wanted`` modes of the rows of ``training.train``, or as many as held-out rows support."""
    one = ModeFit((), np.zeros(len(fit.used), int), fit.held_out[DISTANCE])
    if wanted == 1 or not fit.rows.source.recipe.centers:
        return one
    sample = fit.rows.take(chosen := sample_of(fit.used, sample_size(fit.rows.width)))
    groups = np.flatnonzero(chosen) if fit.order.groups is None else fit.order.groups[chosen]
    partition = find_partition(sample, fit.covariance.components, wanted, groups)
    while partition is not None:
        modes, labels, distances = _fit_each(fit, partition)
        nearest = nearest_mode(modes, sample).labels
        taken = np.bincount(nearest[nearest != labels[chosen]], minlength=len(modes))
        broad = np.flatnonzero(taken > _MOST_TAKEN * np.bincount(labels[chosen])).tolist()
        if wanted or not broad:
            ranks = np.argsort([-mode.share for mode in modes], kind="stable")
            return ModeFit(tuple(modes[x] for x in ranks), np.argsort(ranks)[labels], distances)
        partition = partition.without(broad, sample, groups)
    return one


def local_fit(rows: MonitorRows, folds: Folds) -> tuple[Array, SpikedCovariance, Array]:
    """The centre and shrunk covariance of the rows in the folds, and their held-out distances."""
    held_out = hold_out(rows, folds, local=True)
    if not held_out.variances.sum() > LEAST_SHRINKAGE**2:
        # The rows are all alike, as at a standstill; any other row is far from them.
        point = SpikedCovariance(
            np.eye(1, rows.width), np.full(1, LEAST_SHRINKAGE), LEAST_SHRINKAGE
        )
        return held_out.center, point, np.where(folds.labels == LEFT_OUT, np.nan, 0.0)
    shrinkage = choose_shrinkage(held_out)
    covariance = ShrunkCovariance(held_out.components, held_out.variances, shrinkage, 0).shrunk
    return held_out.center, covariance, held_out_statistics(held_out, shrinkage)[DISTANCE]


def _fit_one(rows: MonitorRows, folds: Folds) -> tuple[Array, SpikedCovariance, Array]:
    """The ``local_fit`` of a mode. Where rows stand alone, those of other modes are not read."""
    if rows.fixed_tile_size or rows.fills is not None or not rows.source.resident:
        return local_fit(rows, folds)
    own, held = np.flatnonzero(folds.labels != LEFT_OUT), np.full(len(folds.labels), np.nan)
    source = open_source(take(rows.source, own), rows.source.recipe, missing=True).in_float64()
    part = replace(folds, labels=folds.labels[own])
    center, covariance, held[own] = local_fit(replace(rows, source=source), part)
    return center, covariance, held


def _fit_each(fit: TrainingFit, partition: Partition) -> tuple[list[Mode], Array, Array]:
    rows = fit.rows
    labels = rows.map(lambda *window: partition.assign(rows.block(*window))).astype(int)
    modes, distances = [], np.full(len(labels), np.nan)
    for label in track(range(len(partition.clusters)), "Fitting the modes"):
        own = fit.used & (labels == label)
        center, covariance, held = _fit_one(
            rows, make_folds(own, fit.order, 0, rows.width, few=True)
        )
        scale = np.quantile(held[own], 1 - _MODE_TAIL) / special.chdtri(rows.width, _MODE_TAIL) or 1
        modes.append(Mode.of(center, covariance, float(scale), float(own.sum() / fit.count)))
        distances[own] = held[own] / scale
    return modes, labels, distances
