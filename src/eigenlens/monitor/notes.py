"""What a fit assumed and noticed, in sentences."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, in_words, listed, percent, quoted
from eigenlens.monitor.calibration import Calibration
from eigenlens.monitor.covariance import LEAST_SHRINKAGE
from eigenlens.monitor.fitting import BaselineFit
from eigenlens.monitor.sensors import sensitivity
from eigenlens.monitor.series import independent_rows, runs
from eigenlens.monitor.training import TrainingFit, sample_of
from eigenlens.stats.limits import lognormal_outlier_cutoff

# Held-out rows contradict a limit when they alarm this many times as often as was asked for.
_CONTRADICTS = 2
# A drifting process must be watched for long enough to give this many false alarms.
_ALARMS_UNDER_DRIFT = 15
# A column is slow if it is worth fewer independent rows than this, and than one in so many.
_FEWEST_TURNS, _ROWS_PER_TURN = 20, 30
# A limit is wide at this many times a Gaussian's, if the median column needs so large a shift.
_WIDE, _BLIND_DEVIATIONS = 3, 6
# A mode with a smaller share of the rows may be an accident.
_SMALL_MODE = 0.15
_METHODS = {
    "quantile": "The limit is a quantile of {}.",
    "tail": "The limit comes from a curve fitted to the upper tail of {}.",
    "classical": "The limits are the classical ones, which assume independent Gaussian rows.",
    "training": "The limit is a percentile of the training rows' own scores.",
}


def fit_notes(found: BaselineFit, outliers: Array) -> Iterator[str]:
    """How the rows were used, and what they showed."""
    fit, baseline, rows = found.training, found.baseline, found.training.rows
    yield _order(fit)
    yield _METHODS[found.calibration.method].format(
        counted(found.calibration.n_rows, "held-out score")
    )
    if len(baseline.modes) > 1:
        yield (
            f"The rows fall into {len(baseline.modes)} operating modes, with "
            f"{in_words(f'{mode.share:.0%}' for mode in baseline.modes)} of them. "
            "Each row is judged by the nearest, so a row between them alarms."
        )
    if (drift := baseline.drift) is not None:
        names = _columns(fit, drift.anchors)
        yield f"Still drifting in training, and so judged by changes and not by level: {names}."
        if len(followers := drift.steady[drift.wandering[drift.steady]]):
            yield f"Drifting with those, and judged against them: {_columns(fit, followers)}."
    if baseline.smoothing is not None:
        yield "Moving averages watch for small lasting shifts, so new rows must come in time order."
    if len(constant := np.flatnonzero(~rows.varying & ~rows.dropped)):
        names = listed(map(rows.source.column_label, constant))
        yield (
            f"Constant in training: {names}. Good rows often move such a column here, so a change "
            "adds to the score but need not be an alarm."
            if fit.changes_are_common
            else f"Constant in training, so any change is an alarm: {names}."
        )
    unreadable = fit.missing == rows.varying.sum()
    if cells := int(fit.missing[~unreadable].sum()):
        yield f"{counted(cells, 'missing cell')} filled from the other columns."
    if unreadable.any():
        yield f"Left out for lack of values: {_rows(fit, unreadable)}."
    if rows.dropped.any():
        names = listed(map(rows.source.column_label, np.flatnonzero(rows.dropped)))
        yield f"Dropped by the recipe, and so not watched: {names}."
    if outliers.any():
        yield f"The robust fit left out {_rows(fit, outliers)}."


def fit_cautions(found: BaselineFit, robust: bool) -> Iterator[str]:
    """Reasons to doubt the limit."""
    fit, calibration, rate = found.training, found.calibration, found.calibration.false_alarm
    if text := beyond_support(calibration):
        yield text
    standard = calibration.method in ("classical", "training")
    if standard and calibration.held_out_rate > _CONTRADICTS * rate:
        yield (
            f"This limit alarms on {calibration.held_out_rate:.1%} of held-out training rows, not "
            f"{percent(rate)}; held-out limits keep the rate."
        )
    if fit.rows.drift is not None and calibration.n_rows * rate < _ALARMS_UNDER_DRIFT:
        yield (
            f"The process was still drifting, and {counted(calibration.n_rows, 'row')} cannot show "
            "how it goes on, so the false-alarm rate is not known. Train on at least "
            f"{np.ceil(_ALARMS_UNDER_DRIFT / rate):,.0f} rows."
        )
    elif fit.order.may_drift and len(slow := _slow_columns(found)):
        yield (
            f"Slow, and so worth few independent rows: {_columns(fit, slow)}. If these later leave "
            "the range that they showed, good rows will alarm more often than was asked for; train "
            "on a longer run."
        )
    if fit.order.counter is not None:
        when = "Later rows" if fit.rows.drift is None else "A row that breaks the count"
        yield (
            f"Column {quoted(fit.rows.source.column_label(fit.order.counter))} moves by the same "
            f"step in every row, like a serial number or a clock. {when} will alarm on it alone; "
            "leave it out."
        )
    yield from _costly_rows(found, robust)
    if found.stuck is not None:
        column, start, stop = found.stuck
        yield (
            f"Column {quoted(fit.rows.source.column_label(column))} stood still "
            f"{_period(fit, start, stop)} ({counted(stop - start, 'row')}), far longer than "
            "anywhere else. If the sensor was stuck, it is watched less well than it could be; "
            "leave out those rows, or empty its cells there."
        )


def beyond_support(calibration: Calibration, unit: str = "row") -> str:
    """The warning for a rate that the rows cannot support, or nothing."""
    rate, least = calibration.false_alarm, calibration.supported_rate
    if rate >= least:
        return ""
    rows = counted(calibration.n_rows, f"training {unit}")
    if calibration.dependence > 1:
        rows += f", worth about {calibration.effective_rows:,.0f} independent ones,"
    return (
        f"A false-alarm rate of {percent(rate)} is beyond what {rows} can support, so the limit is "
        f"an extrapolation. Ask for {percent(least)} or more, or train on at least "
        f"{np.ceil(calibration.n_rows * least / rate):,.0f} {unit}s."
    )


def _costly_rows(found: BaselineFit, robust: bool) -> Iterator[str]:
    """The training rows that may have been bad, and then hide faults like them."""
    fit, rule = found.training, found.baseline.rule
    scores = np.where(found.excursions, np.nan, found.distances)
    known = scores[~np.isnan(scores)]
    if not robust and (far := scores > lognormal_outlier_cutoff(known)).any():
        # Rows that are as common as false alarms set the limit, and a robust fit would undo that.
        common = far.sum() > rule.false_alarm * fit.count
        yield (
            f"The training rows hold {_rows(fit, far)} far beyond the others{_led_by(fit, far)}. "
            f"They {'set' if common else 'widen'} the limit, which hides smaller faults; if they "
            f"are bad, drop them{'' if common else ' or use a robust fit'}."
        )
    if found.excursions.any():
        yield (
            f"The training rows hold {counted(len(runs(found.excursions)[0]), 'excursion')} unlike "
            f"all the rest ({found.excursions.sum() / fit.count:.1%} of the rows). "
            f"{_costliest(found, found.excursions)} They do not widen the limit, so new excursions "
            "will alarm on top of the false-alarm rate. They do hide faults like them; if they are "
            "bad, leave them out."
        )
    for label, mode in enumerate(found.baseline.modes):
        start, last = np.flatnonzero(own := fit.used & (found.labels == label))[[0, -1]]
        if mode.share < _SMALL_MODE and fit.used[start:last].sum() < 2 * own.sum():
            yield (
                f"The rows {_period(fit, start, last + 1)} differ from all the rest"
                f"{_led_by(fit, own)}. They have become mode {label + 1}, so rows like them will "
                "pass; if they were a fault, leave them out."
            )
    gaussian = special.chdtri(fit.rows.width, rule.false_alarm)
    if rule.statistic == "combined" and rule.limit > _WIDE * gaussian:
        recipe, varying = fit.rows.source.recipe, fit.rows.varying
        shifts = sensitivity(recipe, found.baseline)[varying] / recipe.columns.spread[varying]
        if (typical := np.median(shifts)) >= _BLIND_DEVIATIONS:
            high = scores >= np.quantile(known, 1 - rule.false_alarm)
            yield (
                "Sudden jumps in the training rows make the limit wide: half of the columns must "
                f"shift by {typical:.0f} standard deviations or more to alarm. "
                f"{_costliest(found, high)} Leave out upsets, or use a run rule, which ignores "
                "short ones."
            )


def _slow_columns(found: BaselineFit) -> Array:
    """Those that keep their level, but turned too seldom for their range to be known."""
    sample = found.residuals[:, : len(found.training.rows.spread)]
    slow = independent_rows(sample) < min(_FEWEST_TURNS, len(sample) / _ROWS_PER_TURN)
    # The steps of a set point are no slow movement.
    moving = np.mean(np.diff(sample, axis=0) != 0, axis=0) > 1 / _ROWS_PER_TURN
    return np.flatnonzero(slow & moving)


def _costliest(found: BaselineFit, mask: Array) -> str:
    (starts, stops), worst = runs(mask), np.zeros(len(mask), bool)
    best = np.add.reduceat(np.nan_to_num(found.distances) * mask, starts).argmax()
    worst[starts[best] : stops[best]] = True
    period = _period(found.training, starts[best], stops[best])
    return f"The rows that cost the most run {period}{_led_by(found.training, worst)}."


def _led_by(fit: TrainingFit, mask: Array) -> str:
    """The column in which these rows lie farthest outside the bulk of the others."""
    own = fit.rows.take(sample_of(fit.used & mask, fit.rows.width))
    others = fit.sample[~mask[fit.chosen]]
    deviations = np.square(own - others.mean(axis=0)).mean(axis=0)
    ratios = deviations / (others.var(axis=0) + LEAST_SHRINKAGE * deviations.max())
    place = ratios[: len(fit.rows.spread)].argmax(keepdims=True)
    return f", most of all in column {_columns(fit, place)}"


def _order(fit: TrainingFit) -> str:
    order = fit.order
    if order.groups is not None:
        sets = f"{order.groups.max() + 1:,} sets of repeats"
        return f"The {len(order.groups):,} rows form {sets}, and each set was held out whole."
    if order.key is not None:
        key = quoted(fit.rows.source.column_label(order.key))
        return (
            f"The rows are merely sorted by column {key}, so they were held out at random. If it "
            'drifts with time, set the row order to "time".'
        )
    if order.shuffled:
        return "The rows were held out at random."
    if order.correlated_rows:
        return "Neighbouring rows are correlated, so they were held out in blocks, with a gap."
    return "The rows were held out in contiguous blocks."


def _period(fit: TrainingFit, start: int, stop: int) -> str:
    first, last = (quoted(fit.rows.source.row_label(int(row))) for row in (start, stop - 1))
    return f"from {first} to {last}"


def _columns(fit: TrainingFit, places: Array) -> str:
    """The names of columns, from their places among the varying ones."""
    positions = np.flatnonzero(fit.rows.varying)[np.sort(places)]
    return listed(map(fit.rows.source.column_label, positions))


def _rows(fit: TrainingFit, mask: Array) -> str:
    positions = np.flatnonzero(mask).tolist()
    return f"{counted(len(positions), 'row')} ({listed(map(fit.rows.source.row_label, positions))})"
