"""From the training rows' covariance to a baseline: modes, charts and the one limit of them all."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from eigenlens.core.linalg import safe_divide
from eigenlens.core.progress import track
from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.baseline import MEAN, ROW, SPREAD, Baseline, Smoothing
from eigenlens.monitor.calibration import Calibration, checked_limit, set_limits
from eigenlens.monitor.covariance import LEAST_SHRINKAGE, ShrunkCovariance
from eigenlens.monitor.drift import find_creep, widened
from eigenlens.monitor.events import learn_patience
from eigenlens.monitor.fences import find_fences
from eigenlens.monitor.folds import Folds, make_folds
from eigenlens.monitor.holdout import hold_out
from eigenlens.monitor.mixture import Mode
from eigenlens.monitor.partition import assign, find_cuts
from eigenlens.monitor.rows import MonitorRows
from eigenlens.monitor.sensors import RANGE_TAIL
from eigenlens.monitor.series import ewma_span, runs
from eigenlens.monitor.training import Settings, TrainingFit
from eigenlens.sources import tiles
from eigenlens.sources.sampling import take
from eigenlens.stats.autocorrelation import middle_stretch
from eigenlens.stats.covariance import SpikedCovariance
from eigenlens.stats.distances import DISTANCE
from eigenlens.stats.limits import lognormal_outlier_cutoff
from eigenlens.stats.quantiles import column_quantiles

# Each mode is scaled so that this share of its held-out rows lies beyond the χ² quantile.
_MODE_TAIL = 0.1
# The newest row's weight in the moving mean, and the rows that calibrating it takes.
_WEIGHT, _FEWEST_TO_SMOOTH = 0.2, 100
# Each moving average gets this share of the distance's rate: it gives few independent scores.
_SMOOTHED_SHARE = 0.2
# Where some levels drift, the others creep a little too, so their average is given more room.
_MEAN_UNDER_DRIFT = 0.8
# A covariance from one run is always somewhat off for the next. So the average distance must rise
# at least this share of the way from its usual value to the limit.
_LEAST_SPREAD = 0.7
# An excursion lasts this many rows. Unless most of the far rows are in it, holding it out raises
# its scores this many times as much as those of other rows, and above this quantile of all.
_FEWEST_IN_EXCURSION, _NOVELTY, _HIGH = 3, 2.5, 0.75


@dataclass(frozen=True, eq=False)
class BaselineFit:
    """A baseline, with each training row's mode and held-out distance there, or NaN.

    ``residuals`` are the sample's, from their modes. The ``excursions`` were fitted, but set no
    limit. ``stuck`` holds the column, start and stop of the longest freeze of a sensor.
    """

    training: TrainingFit
    baseline: Baseline
    calibration: Calibration
    labels: Array
    distances: Array
    residuals: Array
    excursions: Array
    stuck: tuple[int, int, int] | None


def fit_baseline(fit: TrainingFit, settings: Settings) -> BaselineFit:
    """Learn the charts that the rows call for, and set their limit on held-out rows."""
    rule, rows, rate = settings.rule, fit.rows, settings.rule.false_alarm
    modes, labels, distances = _modes(fit, settings.modes)
    baseline = Baseline(fit.covariance, replace(rule, statistic="combined"), modes, rows.drift)
    nearest, fitted, steady = _in_sample(rows, baseline)
    # A row that is nearer to another mode than to its own has not been fitted there.
    distances = np.where(nearest == labels, distances, np.minimum(distances, fitted))
    contiguous = settings.limits == "held-out" and not fit.order.shuffled
    excursions = _excursions(distances, fitted) & contiguous
    stretch, frozen = middle_stretch(rows.source.shape), np.zeros(len(labels), bool)
    stored = np.where(rows.dropped, 0, tiles.dense(rows.source.read(stretch)))
    patience, stuck = learn_patience(stored, stretch.start)
    patience[:, rows.dropped] = np.inf
    if stuck := stuck if contiguous else None:
        frozen[stuck[1] : stuck[2]] = 2 * (stuck[2] - stuck[1]) < fit.count

    # What sides and trends take off a fitted row's distance, they take off a held-out row's.
    inflation, charts = distances / np.maximum(fitted, LEAST_SHRINKAGE), np.zeros((3, len(labels)))
    charts[ROW] = distances
    if settings.sides is not None:
        baseline = replace(baseline, sides=settings.sides)
        _, fitted, steady = _in_sample(rows, baseline)
        charts[ROW] = inflation * fitted
    if (weight := _weight(fit, settings.smoothing)) < 1:
        steady = np.where(excursions | frozen, np.nan, inflation * steady)
        smoothing, charts[MEAN], fitted = _smoothing(fit, baseline, weight, steady)
        baseline, charts[SPREAD] = replace(baseline, smoothing=smoothing), smoothing.spread(steady)
        excursions |= _excursions(charts[MEAN], fitted)
    if (rule.statistic, settings.limits) == ("combined", "held-out"):
        fences, spent = find_fences(fit, baseline)
        baseline, rate = replace(baseline, fences=fences), rate - spent

    held = fit.held_out.copy()
    charts[:, excursions | frozen | ~fit.used] = held[:, excursions | frozen] = np.nan
    weights = _weights(baseline, charts, rate)
    held[DISTANCE] = (weights[:, None] * charts).max(axis=0)
    rule, calibration = set_limits(fit, settings, held, rate)
    charts[ROW] = rule.row_scores(np.vstack([held[:DISTANCE], charts[ROW]]))
    medians, ranges = np.nanmedian(charts, axis=1), _ranges(fit, labels[fit.chosen])
    baseline = replace(
        baseline, rule=rule, weights=weights, medians=medians, ranges=ranges, patience=patience
    )
    centers = np.array([mode.center for mode in baseline.mixture])
    residuals = fit.sample - centers[labels[fit.chosen]]
    if settings.drift and fit.order.serial:
        baseline = _with_creep(baseline, find_creep(residuals, baseline.steady_covariances[0]))
    excursions &= ~frozen
    return BaselineFit(fit, baseline, calibration, labels, distances, residuals, excursions, stuck)


def _with_creep(baseline: Baseline, creep: Array) -> Baseline:
    """Held-out rows lie among the fitted ones, and later rows beyond them: so the limit stays."""

    def wider(mode: Mode) -> Mode:
        covariance = widened(mode.covariance, creep[:, : len(mode.center)])
        return Mode.of(mode.center, covariance, share=mode.share)

    if not len(creep):
        return baseline
    smoothing = (own := baseline.smoothing) and replace(own, mean=wider(own.mean))
    return replace(baseline, modes=tuple(map(wider, baseline.mixture)), smoothing=smoothing)


def _modes(fit: TrainingFit, wanted: int | None) -> tuple[tuple[Mode, ...], Array, Array]:
    """The modes, largest first, and each row's mode and held-out distance there.

    There are no modes if one is enough. A row that took no part has a distance of NaN.
    """
    rows, distances, cuts = fit.rows, fit.held_out[DISTANCE].copy(), []
    if wanted != 1 and rows.source.recipe.centers:
        groups = fit.order.groups
        codes = np.arange(len(fit.sample)) if groups is None else groups[fit.chosen]
        cuts = find_cuts(fit.sample, fit.covariance.components, wanted, codes)
    if not cuts:
        return (), np.zeros(len(distances), int), distances
    labels = rows.map(lambda *window: assign(cuts, rows.block(*window))).astype(int)
    labels = np.argsort(np.argsort(-np.bincount(labels[fit.used]), kind="stable"))[labels]
    modes = []
    for label in track(range(len(cuts) + 1), "Fitting the modes"):
        own = fit.used & (labels == label)
        center, covariance, held = _local_fit(rows, make_folds(own, fit.order, 0, rows.width, True))
        scale = np.quantile(held[own], 1 - _MODE_TAIL) / special.chdtri(rows.width, _MODE_TAIL) or 1
        modes.append(Mode.of(center, covariance, float(scale), float(own.sum() / fit.count)))
        distances[own] = held[own] / scale
    return tuple(modes), labels, distances


def _local_fit(rows: MonitorRows, folds: Folds) -> tuple[Array, SpikedCovariance, Array]:
    """The centre and shrunk covariance of the rows in the folds, and their held-out distances."""
    held_out = hold_out(rows, folds, local=True)
    if not held_out.variances.sum() > LEAST_SHRINKAGE**2:
        # The rows are all alike, as at a standstill; any other row is far from them.
        point = ShrunkCovariance(np.eye(1, rows.width), np.full(1, LEAST_SHRINKAGE), 1, 0)
        return held_out.center, point.shrunk, np.where(folds.used, 0.0, np.nan)
    shrinkage = held_out.best_shrinkage()
    covariance = ShrunkCovariance(held_out.components, held_out.variances, shrinkage, 0)
    return held_out.center, covariance.shrunk, held_out.statistics(shrinkage)[DISTANCE]


def _in_sample(rows: MonitorRows, baseline: Baseline) -> Array:
    """Each training row's nearest mode, its distance, and that apart from the trends."""

    def work(window: Tile, part: slice) -> Array:
        found = baseline.judge(rows, window, part)
        return np.column_stack([found.nearest.labels, found.charts[ROW], found.steady])

    return rows.map(work, 3).T


def _excursions(held_out: Array, fitted: Array) -> Array:
    """A mask of the stretches of consecutive rows that nothing else in the training rows is like.

    Their held-out scores say how new they were, not how far new rows lie from a model that has
    seen them. ``fitted`` holds the scores under that model.
    """
    found, used = np.zeros(len(held_out), bool), ~np.isnan(held_out) & (fitted > 0)
    if not used.any():
        return found
    usual = np.median(held_out[used] / fitted[used])
    far = held_out > lognormal_outlier_cutoff(held_out[used])
    novel = held_out > np.maximum(_NOVELTY * usual * fitted, np.quantile(held_out[used], _HIGH))
    for mask, least in ((far, far.sum() / 2), (novel, 0)):
        for start, stop in zip(*runs(mask), strict=True):
            found[start:stop] |= stop - start >= max(least, _FEWEST_IN_EXCURSION)
    return found


def _ranges(fit: TrainingFit, labels: Array) -> Array:
    stored = tiles.dense(take(fit.rows.source, np.flatnonzero(fit.chosen))).astype(np.float64)
    parts = (stored[labels == label] for label in range(labels.max() + 1))
    return np.array([column_quantiles(part, (RANGE_TAIL, 1 - RANGE_TAIL)) for part in parts])


def _weight(fit: TrainingFit, wanted: float | None) -> float:
    if fit.rows.drift is not None and not len(fit.rows.drift.steady):
        return 1.0
    return wanted or (_WEIGHT if fit.order.serial and fit.count >= _FEWEST_TO_SMOOTH else 1.0)


@dataclass(frozen=True, eq=False)
class _MovingMeans(MonitorRows):
    """The moving average of the residuals of ``inner``, in the columns that keep a level."""

    inner: MonitorRows = field(kw_only=True)
    baseline: Baseline = field(kw_only=True)
    smoothing: Smoothing = field(kw_only=True)

    @property
    def centred(self) -> Array:
        return np.ones(len(self.spread if self.drift is None else self.drift.steady), bool)

    def block(self, window: Tile, part: slice) -> Array:
        found = self.baseline.judge(self.inner, window, part)
        average = self.smoothing.average(found.nearest.residuals, found.steady)
        return average if self.drift is None else self.drift.relations(average)


def _smoothing(
    fit: TrainingFit, baseline: Baseline, weight: float, steady: Array
) -> tuple[Smoothing, Array, Array]:
    """The moving averages, and each row's held-out and fitted distance on the ``MEAN`` chart."""
    rows, drift, width = fit.rows, fit.rows.drift, len(fit.rows.spread)
    cap = max(checked_limit(steady, baseline.rule.false_alarm)[0], LEAST_SHRINKAGE)
    usual = float(np.nanmean(np.minimum(steady, cap)))
    smoothing = Smoothing(weight, cap, usual, replace(baseline.whole, center=np.zeros(width)))
    means = _MovingMeans(
        rows.source, rows.tile_size, drift=drift, inner=rows, baseline=baseline, smoothing=smoothing
    ).windowed(replace(baseline, smoothing=smoothing).history_rows)
    reach = max(fit.order.correlated_rows, ewma_span(weight) // 2)
    folds = make_folds(fit.used, replace(fit.order, correlated_rows=reach), 0, means.width)
    center, covariance, held = _local_fit(means, folds)
    fitted = means.map(lambda *window: covariance.mahalanobis(means.block(*window) - center))
    if drift is not None:
        spread = np.zeros((1 + len(covariance.variances), width))
        spread[:, drift.steady] = np.vstack([center, covariance.components])
        center, covariance = spread[0], drift.ignoring(replace(covariance, components=spread[1:]))
    return replace(smoothing, mean=Mode.of(center, covariance)), held, fitted


def _weights(baseline: Baseline, charts: Array, rate: float) -> Array:
    """What brings each chart's own limit to that of the first; 0 for a chart that is not in use."""
    if (smoothing := baseline.smoothing) is None:
        return baseline.weights
    rates = rate, _SMOOTHED_SHARE * rate, _SMOOTHED_SHARE * rate
    limits = np.array([checked_limit(*pair)[0] for pair in zip(charts, rates, strict=True)])
    limits[SPREAD] = max(limits[SPREAD], _LEAST_SPREAD * (smoothing.cap - smoothing.usual))
    if baseline.drift is not None:
        limits[MEAN] /= _MEAN_UNDER_DRIFT
    return np.r_[1, safe_divide(limits[ROW], limits[MEAN:])]
