"""What a check found: alarms observed beside alarms expected, their causes, and their classes."""

from collections.abc import Iterator
from dataclasses import asdict

from eigenlens.commands.excess import excess_finding
from eigenlens.commands.monitor.check import MOST_LISTED, CheckAccumulator
from eigenlens.commands.monitor.describe import EVENT_HEADINGS, event_row, settings
from eigenlens.commands.monitor.page import check_sections
from eigenlens.core.errors import InputError
from eigenlens.core.wording import counted, listed, quoted
from eigenlens.monitor.events import OUTAGES, Event, longest
from eigenlens.report.content import Finding, Grid, Report

# The terminal shows this many events, and findings name this many causes, outages and sensors.
_SHOWN_EVENTS, _NAMED_CAUSES, _NAMED_OUTAGES, _NAMED_SENSORS = 15, 3, 5, 12


def check_report(check: CheckAccumulator) -> Report:
    """The report on all the rows checked so far."""
    if not check.rows:
        raise InputError(f"{check.name} held no rows; check what writes it, --where and --drop-row")
    monitor, classes, events = check.monitor, check.classes(), check.log.events()
    outages = [event for event in events if event.kind in OUTAGES]
    count, most = len(events) + check.log.dropped, monitor.calibration_.most_alarms(check.rows)
    summary = {
        "n_samples": check.rows,
        "n_alarms": check.alarms,
        "alarm_rate": check.alarms / check.rows,
        "expected_alarms": check.rows * monitor.rule_.false_alarm,
        "most_expected": most,
        "excess": check.alarms > most,
        "n_unreadable": check.unreadable,
        "n_incomplete": check.incomplete,
        "missing_by_feature": check.empty,
        **settings(monitor),
        "by_class": classes,
        "alarms": check.listed,
        "n_events": count,
        "n_outages": len(outages),
        "events": [asdict(event) for event in longest(events, MOST_LISTED)],
    }
    grids = []
    for label, counts in classes.items():
        rows = [(name, *own.values()) for name, own in counts.items()]
        headings, caption = ("Class", "Rows", "Alarms", "Rate"), f"Alarms by {quoted(label)}"
        grids.append(Grid(headings, rows, caption, {"Rate": ".1%"}))
    if shown := longest(events, _SHOWN_EVENTS):
        some = f"The {len(shown)} longest of {count:,} events; events.csv, from --out, has all"
        caption = some if len(shown) < count else "Events"
        grids.append(Grid(EVENT_HEADINGS, [*map(event_row, shown)], caption, brief=True))
    sizes = map(counted, (check.rows, check.alarms, count), ("row", "alarm", "event"))
    return Report(
        f"Check of {check.name}",
        ", ".join(sizes),
        summary,
        list(_findings(check, outages)),
        grids,
        check.notes,
        lambda: check_sections(check, events),
        leading=("alarms", "causes"),
    )


def new_outages(check: CheckAccumulator, told: set[tuple[str, int]]) -> Iterator[str]:
    """A sentence for each outage that still lasts and has not been ``told``, as it then is."""
    for event in check.log.ongoing:
        if event.kind in OUTAGES and (event.kind, event.position) not in told:
            told.add((event.kind, event.position))
            yield _outage_sentence(event, f"since {event.start}")


def _outage_sentence(event: Event, span: str) -> str:
    names = listed((cause.feature for cause in event.causes), _NAMED_SENSORS)
    what = "No reading" if event.kind == "dead" else "The same reading"
    return f"{what} {span} ({counted(event.rows, 'row')}), so {event.kind}: {names}."


def _findings(check: CheckAccumulator, outages: list[Event]) -> Iterator[Finding]:
    monitor = check.monitor
    for event in longest(outages, _NAMED_OUTAGES):
        text = _outage_sentence(event, f"from {event.start} to {event.end}")
        yield Finding("outage", text, "caution", len(outages))
    if (more := len(outages) - _NAMED_OUTAGES) > 0:
        text = f"Sensors died or froze {more:,} more times, for less long."
        yield Finding("outage", text, "caution", len(outages))
    yield excess_finding(monitor.calibration_, check.alarms, check.rows, "row")
    if check.causes:
        names = [quoted(x) if isinstance(x, str) else f"column {x}" for x in monitor.features_]
        leading = check.causes.most_common(_NAMED_CAUSES)
        causes = ", ".join(f"{names[place]} {way} ({alarms:,})" for (place, way), alarms in leading)
        yield Finding("causes", f"The most frequent leading causes: {causes}.")
    if check.unreadable:
        text = f"{counted(check.unreadable, 'row')} could not be read; each counts as an alarm."
        yield Finding("unreadable", text, "caution", check.unreadable)
    if silent := [name for name, rows in check.empty.most_common() if 2 * rows > check.rows]:
        text = (
            f"Empty in most rows, and so not watched: {listed(silent)}. A fault that shows only "
            "there raises no alarm."
        )
        yield Finding("silent_features", text, "caution", len(silent))
    if check.incomplete:
        text = f"{counted(check.incomplete, 'row')} with missing cells: judged by the other cells."
        yield Finding("incomplete", text, value=check.incomplete)
    if (lacking := min(monitor.history_rows_ - check.primed, check.rows)) > 0:
        yield Finding(
            "history",
            f"The first {counted(lacking, 'row')} lacked some of the history that this monitor "
            "uses; pass the rows before them with --history.",
        )
    yield from (Finding("limit", text, "caution") for text in monitor.cautions_)
