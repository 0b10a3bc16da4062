"""What a fit assumed and noticed, in sentences."""

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, listed, percent, quoted
from eigenlens.monitor.calibration import Calibration
from eigenlens.monitor.training import TrainingFit
from eigenlens.stats.distances import DISTANCE
from eigenlens.stats.limits import lognormal_outlier_cutoff

# Held-out rows contradict a limit when they alarm this many times as often as was asked for.
_CONTRADICTS = 2


def fit_notes(fit: TrainingFit, calibration: Calibration, outliers: Array) -> list[str]:
    """How the rows were used."""
    notes = [_order(fit), _method(calibration), _constant(fit, calibration), _missing(fit)]
    if outliers.any():
        notes.append(f"The robust fit left out {_rows(fit, outliers)}.")
    return [note for note in notes if note]


def fit_cautions(fit: TrainingFit, calibration: Calibration, robust: bool) -> list[str]:
    """Reasons to doubt the limit."""
    cautions = [beyond_support(calibration)]
    rate, held_out_rate = calibration.false_alarm, calibration.held_out_rate
    if calibration.method in ("classical", "training") and held_out_rate > _CONTRADICTS * rate:
        cautions.append(
            f"This limit alarms on {held_out_rate:.1%} of held-out training rows, not "
            f"{percent(rate)}; held-out limits keep the rate."
        )
    if fit.order.counter is not None:
        name = quoted(fit.rows.source.column_label(fit.order.counter))
        cautions.append(
            f"Column {name} moves by the same step in every row, like a serial number or a clock. "
            "Later rows will alarm on it alone; leave it out."
        )
    scores = fit.held_out[DISTANCE]
    far = scores > lognormal_outlier_cutoff(scores[fit.used])
    if far.any() and not robust:
        cautions.append(
            f"The training rows hold {_rows(fit, far)} far beyond the others. Bad rows widen the "
            "limit and hide faults like them; if these are bad, drop them or use a robust fit."
        )
    return [caution for caution in cautions if caution]


def beyond_support(calibration: Calibration) -> str:
    """The warning for a rate that the rows cannot support, or nothing."""
    rate, least = calibration.false_alarm, calibration.supported_rate
    if rate >= least:
        return ""
    rows = counted(calibration.n_rows, "training row")
    if calibration.dependence > 1:
        rows += f", worth about {calibration.effective_rows:,.0f} independent ones,"
    return (
        f"A false-alarm rate of {percent(rate)} is beyond what {rows} can support, so the limit is "
        f"an extrapolation. Ask for {percent(least)} or more, or train on at least "
        f"{np.ceil(calibration.n_rows * least / rate):,.0f} rows."
    )


def _order(fit: TrainingFit) -> str:
    order = fit.order
    if order.groups is not None:
        sets = f"{order.groups.max() + 1:,} sets of repeats"
        return f"The {len(order.groups):,} rows form {sets}, and each set was held out whole."
    if order.key is not None:
        key = quoted(fit.rows.source.column_label(order.key))
        return f"The rows are merely sorted by column {key}, so they were held out at random."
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
    constant = np.flatnonzero(~fit.rows.varying)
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
