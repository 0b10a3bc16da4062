"""From the training rows' covariance to a baseline: modes, charts and the one limit of them all."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.baseline import CHARTS, MEAN, ROW, SPREAD, TAIL, Baseline, Smoothing
from eigenlens.monitor.calibration import Calibration, checked_limit, set_limits
from eigenlens.monitor.covariance import LEAST_SHRINKAGE
from eigenlens.monitor.folds import make_folds
from eigenlens.monitor.mixture import Mode
from eigenlens.monitor.modes import fit_modes, local_fit
from eigenlens.monitor.outages import learn_patience
from eigenlens.monitor.rows import MonitorRows, sample_of
from eigenlens.monitor.rule import AlarmRule
from eigenlens.monitor.screening import excursions
from eigenlens.monitor.sensors import RANGE_TAIL
from eigenlens.monitor.series import ewma, ewma_span
from eigenlens.monitor.tails import find_tails, held_out_chart
from eigenlens.monitor.training import TrainingFit, sample_size
from eigenlens.sources import tiles
from eigenlens.sources.sampling import take
from eigenlens.stats.autocorrelation import middle_stretch
from eigenlens.stats.distances import DISTANCE
from eigenlens.stats.quantiles import column_quantiles

# The newest row's weight in the moving mean, and the rows that calibrating it takes.
_WEIGHT, _FEWEST_TO_SMOOTH = 0.2, 100
# Each chart's part of the rate, relative to the first's. Moving averages give few independent
# scores, so their limits are the least certain.
_RATE_SHARES = (1.0, 0.5, 0.2, 0.2)
# The tails' part, if the user named some; and how many times the χ² limit makes a distance heavy.
_NAMED_SHARE, _HEAVY = 9.0, 2.0
# Where some levels drift, the others creep a little too, so their average is given more room.
_MEAN_UNDER_DRIFT = 0.8
# A surprise counts from this share of the one that alarms.
_TAIL_FLOOR = 0.7
# A covariance from one run is always somewhat off for the next. So the average distance must rise
# at least this share of the way from its usual value to the limit.
_LEAST_SPREAD = 0.7
# A sensor's bound lies this many standard deviations out, and this far beyond its training values.
# A random walk seldom gets so far in five times this many training rows; fewer show less of it.
_BOUND_DEVIATIONS, _BOUND_MARGIN, _BOUND_ROWS = 17, 1.25, 1000


@dataclass(frozen=True, eq=False)
class ChartConfig:
    """The parameters of a baseline beyond its covariance. None is automatic."""

    limits: str
    modes: int | None = 1
    smoothing: float | None = 1.0
    tails: bool = False
    sides: Array | None = None


@dataclass(frozen=True, eq=False)
class BaselineFit:
    """A baseline, and what its training rows showed.

    Attributes
    ----------
    distances : (rows,) array
        Each row's held-out distance from its mode; NaN if it took no part.
    excursions : (rows,) boolean array
        The rows that were fitted, but did not set the limit.
    labels : (rows,) int array
        Each row's mode.
    stuck
        The column, start and stop of the longest freeze of a sensor.
    """

    training: TrainingFit
    baseline: Baseline
    calibration: Calibration
    distances: Array
    excursions: Array
    labels: Array
    stuck: tuple[int, int, int] | None


def fit_baseline(fit: TrainingFit, rule: AlarmRule, config: ChartConfig) -> BaselineFit:
    """Learn the charts that the rows call for, and set their limit on held-out rows."""
    chosen = sample_of(fit.used, sample_size(fit.rows.width))
    found = fit_modes(fit, config.modes)
    modes, labels, distances = found.modes, found.labels, found.distances
    baseline = Baseline(fit.covariance, replace(rule, statistic="combined"), modes, fit.rows.drift)
    held, charts = fit.held_out.copy(), np.zeros((len(CHARTS), len(distances)))
    plain = _in_sample(fit.rows, baseline)
    # A row that is nearer to another mode than to its own has not been fitted there.
    distances = np.where(plain.labels == labels, distances, np.minimum(distances, plain.distances))
    contiguous = config.limits == "held-out" and not fit.order.shuffled
    apart = excursions(distances, plain.distances) if contiguous else np.zeros(len(labels), bool)
    source = fit.rows.source
    stretch = middle_stretch(source.shape)
    stored = np.where(fit.rows.dropped, 0, tiles.dense(source.read(stretch)))
    patience, stuck = learn_patience(stored, stretch.start)
    patience[:, fit.rows.dropped] = np.inf
    stuck, frozen = stuck if contiguous else None, np.zeros(len(labels), bool)
    if stuck is not None:
        frozen[stuck[1] : stuck[2]] = 2 * (stuck[2] - stuck[1]) < fit.count
        apart |= frozen

    baseline = replace(baseline, sides=config.sides, ranges=_ranges(fit, chosen, labels))
    if config.tails:
        baseline = _with_tails(fit, baseline, chosen, np.where(apart, np.nan, distances))
    own = _in_sample(fit.rows, baseline) if baseline.tails or config.sides is not None else plain
    # What sides and trends take off a fitted row's distance, they take off a held-out row's.
    inflation = distances / np.maximum(plain.distances, LEAST_SHRINKAGE)
    charts[ROW], charts[TAIL] = distances, own.tail
    if baseline.tails is not None:
        groups = np.flatnonzero(chosen) if fit.order.groups is None else fit.order.groups[chosen]
        sample = replace(fit.rows, lags=0).take(chosen)
        charts[TAIL, chosen] = held_out_chart(baseline.tails, sample, groups)
    if config.sides is not None:
        charts[ROW] = inflation * own.distances
    if (weight := _weight(fit, config.smoothing)) < 1:
        steady = np.where(apart, np.nan, inflation * own.steady)
        cap = max(checked_limit(steady, rule.false_alarm)[0], LEAST_SHRINKAGE)
        smoothing = Smoothing(weight, cap, float(np.nanmean(np.minimum(steady, cap))))
        baseline, charts[MEAN], fitted = _with_mean(fit, replace(baseline, smoothing=smoothing))
        charts[SPREAD] = smoothing.spread(steady)
        apart |= excursions(charts[MEAN], fitted)
    charts[:, apart | ~fit.used] = held[:, apart] = np.nan
    weights = _weights(charts, rule, config.sides is not None)
    if (smoothed := baseline.smoothing) is not None and weights[SPREAD]:
        least = _LEAST_SPREAD * (smoothed.cap - smoothed.usual)
        weights[SPREAD] = min(weights[SPREAD], smoothed.cap / least)
    if baseline.drift is not None:
        weights[MEAN] *= _MEAN_UNDER_DRIFT
    held[DISTANCE] = (weights[:, None] * charts).max(axis=0)
    rule, calibration = set_limits(fit, rule, config.limits, held)
    if baseline.tails is not None and weights[TAIL]:
        floor = _TAIL_FLOOR * float(np.sqrt(rule.limit / weights[TAIL]))
        baseline = replace(baseline, tails=replace(baseline.tails, floor=floor))
    medians = np.nanmedian(charts, axis=1)
    medians[ROW] = np.nanmedian(rule.row_scores(np.vstack([held[:DISTANCE], charts[ROW]])))
    baseline = replace(baseline, rule=rule, weights=weights, medians=medians, patience=patience)
    return BaselineFit(fit, baseline, calibration, distances, apart & ~frozen, labels, stuck)


@dataclass(frozen=True, eq=False)
class _InSample:
    labels: Array
    distances: Array
    steady: Array
    tail: Array


def _in_sample(rows: MonitorRows, baseline: Baseline) -> _InSample:
    def work(window: Tile, part: slice) -> Array:
        found = baseline.judge(rows, window, part)
        charts = found.charts
        return np.column_stack([found.nearest.labels, charts[ROW], found.steady, charts[TAIL]])

    return _InSample(*rows.map(work, 4).T)


def _ranges(fit: TrainingFit, chosen: Array, labels: Array) -> Array:
    stored = tiles.dense(take(fit.rows.source, np.flatnonzero(chosen))).astype(np.float64)
    parts = (stored[labels[chosen] == label] for label in range(labels[chosen].max() + 1))
    return np.array([column_quantiles(part, (RANGE_TAIL, 1 - RANGE_TAIL)) for part in parts])


def _with_tails(fit: TrainingFit, baseline: Baseline, chosen: Array, distances: Array) -> Baseline:
    rows = replace(fit.rows, lags=0)
    if fit.order.serial:
        baseline = replace(baseline, bounds=_bounds(rows, fit.used))
    sides = np.zeros(rows.width) if baseline.sides is None else baseline.sides[rows.varying]
    rate = baseline.rule.false_alarm
    heavy = checked_limit(distances, rate)[0] > _HEAVY * special.chdtri(fit.rows.width, rate)
    # The training rows of a series say too little about its later tails.
    every = heavy and not fit.order.serial
    # Several modes together make tails that none of them has.
    among = rows.centred & ((sides != 0) | (not baseline.modes))
    return replace(baseline, tails=find_tails(rows.take(chosen), among, sides, every))


def _bounds(rows: MonitorRows, used: Array) -> Array:
    """The levels that alarm whatever the limit, so that no excursion can blind a plant's sensor."""
    largest = rows.gather(
        lambda tile, part: np.fmax.reduce(np.abs(rows.levels(tile)[used[part]]), initial=0)
    )
    spread = np.sqrt(rows.source.recipe.columns.variances[rows.varying])
    bounds = np.maximum(_BOUND_DEVIATIONS * spread, _BOUND_MARGIN * np.max(largest, axis=0))
    if (drift := rows.drift) is not None:
        bounds[drift.wandering] *= np.sqrt(max(_BOUND_ROWS / used.sum(), 1))
        bounds[drift.straight] = np.inf
    return bounds


def _weight(fit: TrainingFit, wanted: float | None) -> float:
    drift = fit.rows.drift
    if drift is not None and not len(drift.steady):
        return 1.0
    if wanted is not None:
        return wanted
    return _WEIGHT if fit.order.serial and fit.count >= _FEWEST_TO_SMOOTH else 1.0


@dataclass(frozen=True, eq=False)
class _MovingMeans(MonitorRows):
    """The moving average of the residuals from the modes, in the columns that keep a level."""

    baseline: Baseline = field(kw_only=True)
    inner: MonitorRows = field(kw_only=True)

    @property
    def width(self) -> int:
        return int(self.varying.sum()) if self.drift is None else len(self.drift.steady)

    @property
    def centred(self) -> Array:
        return np.ones(self.width, bool)

    def block(self, window: Tile, rows: slice) -> Array:
        found, smoothing = self.baseline.judge(self.inner, window, rows), self.baseline.smoothing
        assert smoothing is not None
        cells = smoothing.clipped(found.nearest.residuals[:, : self.varying.sum()], found.steady)
        return ewma(cells if self.drift is None else self.drift.relations(cells), smoothing.weight)


def _with_mean(fit: TrainingFit, baseline: Baseline) -> tuple[Baseline, Array, Array]:
    """The baseline with its ``mean``, and each row's held-out and fitted distance under that."""
    assert baseline.smoothing is not None
    rows, drift = fit.rows, baseline.drift
    means = _MovingMeans(rows.source, drift=drift, baseline=baseline, inner=rows)
    means = means.windowed(baseline.history_rows)
    reach = max(fit.order.correlated_rows, ewma_span(baseline.smoothing.weight) // 2)
    order = replace(fit.order, correlated_rows=reach)
    center, covariance, held = local_fit(means, make_folds(fit.used, order, 0, means.width))
    fitted = means.map(lambda *window: covariance.mahalanobis(means.block(*window) - center))
    if drift is None:
        return replace(baseline, mean=Mode.of(center, covariance)), held, fitted
    spread = np.zeros((1 + len(covariance.variances), len(drift.gain)))
    spread[:, drift.steady] = np.vstack([center, covariance.components])
    blind = drift.ignoring(replace(covariance, components=spread[1:]))
    return replace(baseline, mean=Mode.of(spread[0], blind)), held, fitted


def _weights(charts: Array, rule: AlarmRule, sided: bool) -> Array:
    """What brings each chart's own limit to that of the first; 0 for a chart that is not in use."""
    weights, shares = np.eye(len(CHARTS))[ROW], np.array(_RATE_SHARES)
    if sided:
        shares[TAIL] = _NAMED_SHARE
    shares /= shares.max()
    if others := [chart for chart in CHARTS[1:] if np.nanmax(charts[chart]) > 0]:
        first, *limits = (
            checked_limit(charts[x], rule.false_alarm * shares[x])[0] for x in (ROW, *others)
        )
        weights[others] = safe_divide(np.full(len(others), first), np.array(limits))
    return weights
