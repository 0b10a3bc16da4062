"""Whether a check has more alarms than good product would give, in words."""

from scipy import special

from eigenlens.core.wording import counted, percent
from eigenlens.monitor.calibration import Calibration
from eigenlens.report.content import Finding

# Alarms look like an excess from this many times the expected count, if independent rows with an
# exact limit would give so many with less than this probability.
_TIMES, _LEVEL = 2, 0.01


def excess_finding(calibration: Calibration, alarms: int, count: int, unit: str) -> Finding:
    """For ``alarms`` in ``count`` rows or photos. Weak training data may leave it undecided."""
    rate, most = calibration.false_alarm, calibration.most_alarms(count)
    expected = format(count * rate, ",.1f" if count * rate >= 1 else ".2g")
    text = (
        f"{counted(alarms, 'alarm')} in {counted(count, unit)} ({alarms / count:.1%}), beside "
        f"{expected} expected at {percent(rate)}. "
    )
    many = alarms >= _TIMES * count * rate and special.bdtrc(alarms - 1, count, rate) < _LEVEL
    if many and alarms <= most:
        text += (
            f"That may be an excess, but this monitor cannot tell: its training {unit}s are worth "
            f"about {calibration.effective_rows:,.0f} independent ones, so good {unit}s could give "
            f"up to {most:,}. Look at the alarms, and fit on more good data."
        )
    else:
        verdict = "an" if alarms > most else "no"
        text += f"Good {unit}s would give up to {most:,}, so this is {verdict} excess."
    return Finding("alarms", text, "caution" if many or alarms > most else "info", alarms)
