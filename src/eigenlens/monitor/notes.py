"""What a fit assumed and noticed, in sentences."""

from dataclasses import replace

import numpy as np
from scipy import special

from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, in_words, listed, percent, quoted
from eigenlens.monitor.calibration import Calibration
from eigenlens.monitor.covariance import LEAST_SHRINKAGE
from eigenlens.monitor.fitting import BaselineFit
from eigenlens.monitor.rows import sample_of
from eigenlens.monitor.sensors import sensitivity
from eigenlens.monitor.series import independent_rows, runs
from eigenlens.monitor.training import TrainingFit, sample_size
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


def fit_notes(found: BaselineFit, outliers: Array) -> list[str]:
    """How the rows were used, and what they showed."""
    fit, calibration = found.training, found.calibration
    notes = [_order(fit), _method(calibration), *_learnt(found)]
    notes += [_constant(fit, calibration), _missing(fit)]
    if len(dropped := np.flatnonzero(fit.rows.dropped)):
        names = listed(map(fit.rows.source.column_label, dropped))
        notes.append(f"Dropped by the recipe, and so not watched: {names}.")
    if outliers.any():
        notes.append(f"The robust fit left out {_rows(fit, outliers)}.")
    return [note for note in notes if note]


def fit_cautions(found: BaselineFit, robust: bool) -> list[str]:
    """Reasons to doubt the limit."""
    fit, calibration = found.training, found.calibration
    cautions = [beyond_support(calibration)]
    rate, held_out_rate = calibration.false_alarm, calibration.held_out_rate
    if calibration.method in ("classical", "training") and held_out_rate > _CONTRADICTS * rate:
        cautions.append(
            f"This limit alarms on {held_out_rate:.1%} of held-out training rows, not "
            f"{percent(rate)}; held-out limits keep the rate."
        )
    if fit.rows.drift is not None and calibration.n_rows * rate < _ALARMS_UNDER_DRIFT:
        cautions.append(
            f"The process was still drifting, and {counted(calibration.n_rows, 'row')} cannot show "
            "how it goes on, so the false-alarm rate is not known. Train on at least "
            f"{np.ceil(_ALARMS_UNDER_DRIFT / rate):,.0f} rows."
        )
    elif fit.order.serial or (fit.order.correlated_rows and fit.order.may_drift):
        cautions.append(_slow(found))
    if fit.order.counter is not None:
        name = quoted(fit.rows.source.column_label(fit.order.counter))
        when = "Later rows" if fit.rows.drift is None else "A row that breaks the count"
        cautions.append(
            f"Column {name} moves by the same step in every row, like a serial number or a clock. "
            f"{when} will alarm on it alone; leave it out."
        )
    scores = np.where(found.excursions, np.nan, found.distances)
    far = scores > lognormal_outlier_cutoff(scores[~np.isnan(scores)])
    if far.any() and not robust:
        cautions.append(_far(found, far))
    return [
        caution
        for caution in (*cautions, _excursions(found), _episode(found), _stuck(found), _wide(found))
        if caution
    ]


def _learnt(found: BaselineFit) -> list[str]:
    fit, baseline = found.training, found.baseline
    notes = []
    if baseline.modes:
        shares = in_words(f"{mode.share:.0%}" for mode in baseline.modes)
        notes.append(
            f"The rows fall into {len(baseline.modes)} operating modes, with {shares} of them. "
            "Each row is judged by the nearest, so a row between them alarms."
        )
    if (drift := baseline.drift) is not None:
        notes.append(
            f"Still drifting in training, and so judged by changes and not by level: "
            f"{_columns(fit, drift.anchors)}."
        )
        if len(followers := drift.followers[drift.wandering[drift.followers]]):
            notes.append(
                f"Drifting with those, and judged against them: {_columns(fit, followers)}."
            )
    if baseline.smoothing is not None:
        notes.append(
            f"Moving averages over the last {baseline.smoothing.span} rows watch for small lasting "
            "shifts, so new rows must come in time order."
        )
    if baseline.tails is not None:
        names = _columns(fit, np.unique(baseline.tails.columns))
        notes.append(f"Watched in their own tails too, which the distance would hide: {names}.")
    return notes


def _far(found: BaselineFit, far: Array) -> str:
    """Rows that are as common as false alarms set the limit, and a robust fit would undo that."""
    fit = found.training
    start = f"The training rows hold {_rows(fit, far)} far beyond the others{_led_by(found, far)}."
    if far.sum() > found.calibration.false_alarm * fit.count:
        return (
            f"{start} They are common enough to set the limit, which hides smaller faults. If they "
            "are good rows, that is the price of the rate; if they are bad, drop them."
        )
    return (
        f"{start} Bad rows widen the limit and hide faults like them; if these are bad, drop them "
        "or use a robust fit."
    )


def _excursions(found: BaselineFit) -> str:
    starts, stops = runs(found.excursions)
    if not len(starts):
        return ""
    fit, worst = found.training, np.zeros(len(found.excursions), bool)
    costs = np.add.reduceat(np.nan_to_num(found.distances) * found.excursions, starts)
    start, stop = starts[costs.argmax()], stops[costs.argmax()]
    worst[start:stop] = True
    return (
        f"The training rows hold {counted(len(starts), 'excursion')} unlike all the rest "
        f"({found.excursions.sum() / fit.count:.1%} of the rows). The one that costs the most runs "
        f"{_period(fit, start, stop)}{_led_by(found, worst)}. They do not widen the limit, so new "
        "excursions will alarm on top of the false-alarm rate. They do hide faults like them; if "
        "they are bad, leave them out."
    )


def _slow(found: BaselineFit) -> str:
    """Columns that keep their level, but turned too seldom for their range to be known."""
    fit, modes = found.training, found.baseline.modes
    rows = replace(fit.rows, lags=0)
    sample = rows.take(chosen := sample_of(fit.used, sample_size(rows.width)))
    if modes:
        sample -= np.array([mode.center[: rows.width] for mode in modes])[found.labels[chosen]]
    worth = independent_rows(sample)
    slow = np.flatnonzero(worth < min(_FEWEST_TURNS, len(sample) / _ROWS_PER_TURN))
    # The steps of a set point are no slow movement.
    slow = slow[np.mean(np.diff(sample[:, slow], axis=0) != 0, axis=0) > 1 / _ROWS_PER_TURN]
    if not len(slow):
        return ""
    return (
        f"Slow, and so worth as few as {np.ceil(worth[slow].min()):.0f} independent rows: "
        f"{_columns(fit, slow)}. If these later leave the range that they showed, good rows will "
        "alarm more often than was asked for; train on a longer run."
    )


def _wide(found: BaselineFit) -> str:
    """The period that scores highest, if the limit leaves most columns all but unwatched."""
    fit, baseline, recipe = found.training, found.baseline, found.training.rows.source.recipe
    rule, varying = baseline.rule, fit.rows.varying
    if rule.statistic != "combined" or rule.limit < _WIDE * special.chdtri(
        fit.rows.width, rule.false_alarm
    ):
        return ""
    typical = np.median(sensitivity(recipe, baseline)[varying] / recipe.columns.spread[varying])
    scores = np.where(found.excursions, 0, np.nan_to_num(found.distances))
    if (
        typical < _BLIND_DEVIATIONS
        or not (high := scores >= np.quantile(scores, 1 - rule.false_alarm)).any()
    ):
        return ""
    starts, stops = runs(high)
    worst = np.add.reduceat(scores * high, starts).argmax()
    high[: starts[worst]] = high[stops[worst] :] = False
    return (
        f"Sudden jumps in the training rows make the limit wide: half of the columns must shift by "
        f"{typical:.0f} standard deviations or more to alarm. The rows that cost the most run "
        f"{_period(fit, starts[worst], stops[worst])}{_led_by(found, high)}. Leave out upsets, or "
        "use a run rule, which ignores short ones."
    )


def _episode(found: BaselineFit) -> str:
    """A small mode that came only once may as well have been a fault."""
    fit = found.training
    for label, mode in reversed(list(enumerate(found.baseline.modes))):
        own = fit.used & (found.labels == label)
        start, last = np.flatnonzero(own)[[0, -1]]
        if mode.share < _SMALL_MODE and fit.used[start:last].sum() < 2 * own.sum():
            return (
                f"The rows {_period(fit, start, last + 1)} differ from all the rest"
                f"{_led_by(found, own)}. They have become mode {label + 1}, so rows like them "
                "will pass; if they were a fault, leave them out."
            )
    return ""


def _stuck(found: BaselineFit) -> str:
    if found.stuck is None:
        return ""
    fit, (column, start, stop) = found.training, found.stuck
    return (
        f"Column {quoted(fit.rows.source.column_label(column))} stood still "
        f"{_period(fit, start, stop)} ({counted(stop - start, 'row')}), far longer than anywhere "
        "else. If the sensor was stuck, it is watched less well than it could be; leave out those "
        "rows, or empty its cells there."
    )


def _period(fit: TrainingFit, start: int, stop: int) -> str:
    first, last = (quoted(fit.rows.source.row_label(int(row))) for row in (start, stop - 1))
    return f"from {first} to {last}"


def _led_by(found: BaselineFit, mask: Array) -> str:
    """The column in which these rows lie farthest outside the bulk of the others."""
    fit = found.training
    rows, count = replace(fit.rows, lags=0), sample_size(fit.rows.width)
    own, others = (rows.take(sample_of(fit.used & x, count)) for x in (mask, ~mask))
    deviations = np.square(own - others.mean(axis=0)).mean(axis=0)
    ratios = deviations / (others.var(axis=0) + LEAST_SHRINKAGE * deviations.max())
    return f", most of all in column {_columns(fit, ratios.argmax(keepdims=True))}"


def _columns(fit: TrainingFit, places: Array) -> str:
    """The names of columns, from their places among the varying ones."""
    positions = np.flatnonzero(fit.rows.varying)[np.sort(places)]
    return listed(map(fit.rows.source.column_label, positions))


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


def _order(fit: TrainingFit) -> str:
    order = fit.order
    if order.groups is not None:
        sets = f"{order.groups.max() + 1:,} sets of repeats"
        return f"The {len(order.groups):,} rows form {sets}, and each set was held out whole."
    if order.key is not None:
        key = quoted(fit.rows.source.column_label(order.key))
        return (
            f"The rows are merely sorted by column {key}, so they were held out at random. If it "
            'drifts with time, set the order to "time".'
        )
    if order.shuffled:
        return "The rows were held out at random."
    if order.correlated_rows:
        return "Neighbouring rows are correlated, so they were held out in blocks, with a gap."
    return "The rows were held out in contiguous blocks."


def _method(calibration: Calibration) -> str:
    scores = counted(calibration.n_rows, "held-out score")
    return {
        "quantile": f"The limit is a quantile of {scores}.",
        "tail": f"The limit comes from a curve fitted to the upper tail of {scores}.",
        "classical": "The limits are the classical ones, which assume independent Gaussian rows.",
        "training": "The limit is a percentile of the training rows' own scores.",
    }[calibration.method]


def _constant(fit: TrainingFit, calibration: Calibration) -> str:
    constant = np.flatnonzero(~fit.rows.varying & ~fit.rows.dropped)
    if not len(constant):
        return ""
    names = listed(map(fit.rows.source.column_label, constant))
    if fit.changes_are_common(calibration.false_alarm):
        return (
            f"Constant in training: {names}. Good rows often move such a column here, so a change "
            "adds to the score but need not be an alarm."
        )
    return f"Constant in training, so any change is an alarm: {names}."


def _missing(fit: TrainingFit) -> str:
    unreadable = fit.missing == fit.rows.varying.sum()
    cells = int(fit.missing[~unreadable].sum())
    parts = [f"{counted(cells, 'missing cell')} filled from the other columns."] if cells else []
    if unreadable.any():
        parts.append(f"Left out for lack of values: {_rows(fit, unreadable)}.")
    return " ".join(parts)


def _rows(fit: TrainingFit, mask: Array) -> str:
    positions = np.flatnonzero(mask).tolist()
    labels = listed(map(fit.rows.source.row_label, positions))
    return f"{counted(len(positions), 'row')} ({labels})"
