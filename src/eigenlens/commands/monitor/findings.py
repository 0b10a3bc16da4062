"""What a check found: alarms observed beside alarms expected, their causes, and their classes."""

from dataclasses import asdict

from eigenlens.commands.monitor.check import MOST_LISTED, CheckAccumulator
from eigenlens.commands.monitor.describe import caution_findings, settings
from eigenlens.commands.monitor.page import check_sections
from eigenlens.core.errors import InputError
from eigenlens.core.wording import counted, listed, percent, quoted
from eigenlens.monitor.events import Event, by_importance
from eigenlens.monitor.outages import KINDS
from eigenlens.report.content import Finding, Grid, Report

# The terminal shows this many events, and findings name this many causes and outages.
_SHOWN_EVENTS, _NAMED_CAUSES, _NAMED_OUTAGES = 15, 3, 5
_NAMED_SENSORS = 12


def check_report(check: CheckAccumulator) -> Report:
    """The report on all the rows checked so far."""
    if not check.rows:
        raise InputError(f"{check.name} held no rows; check what writes it, --where and --drop-row")
    classes, events = check.classes(), check.watch.log.events()
    outages = [event for event in events if event.kind in KINDS]
    count = len(events) + check.watch.log.dropped
    summary = {
        "n_samples": check.rows,
        "n_alarms": check.alarms,
        "alarm_rate": check.alarms / check.rows,
        "expected_alarms": check.expected,
        "most_expected": check.most_expected,
        "excess": check.excess,
        "n_unreadable": check.unreadable,
        "n_incomplete": check.incomplete,
        "missing_by_feature": check.empty,
        **settings(check.monitor),
        "by_class": {
            label: {name: {"rows": n, "alarms": hit, "rate": hit / n} for name, n, hit in counts}
            for label, counts in classes.items()
        },
        "alarms": check.listed,
        "n_events": count,
        "n_outages": len(outages),
        "events": [asdict(event) for event in _longest(events, MOST_LISTED)],
    }
    grids = [_class_grid(label, counts) for label, counts in classes.items()]
    shown, caption = _longest(events, _SHOWN_EVENTS), "Events"
    if len(shown) < count:
        caption = f"The {len(shown)} longest of {count:,} events; --out DIR lists all in events.csv"
    return Report(
        f"Check of {check.name}",
        f"{counted(check.rows, 'row')}, {counted(check.alarms, 'alarm')}, "
        f"{counted(count, 'event')}",
        summary,
        [*_outage_findings(outages), *_findings(check), *caution_findings(check.monitor)],
        [*grids, _event_grid(shown, caption)] if events else grids,
        check.notes,
        lambda: check_sections(check, events),
        leading=("alarms", "causes"),
    )


def new_outages(check: CheckAccumulator, known: list[Event]) -> list[str]:
    """A sentence for each outage that has begun since those that are ``known``."""
    begun = {(event.kind, event.position) for event in known}
    fresh = [x for x in check.watch.log.outages if (x.kind, x.position) not in begun]
    return [_outage_sentence(event, ended=False) for event in fresh]


def _outage_sentence(event: Event, ended: bool = True) -> str:
    """Which sensors died or froze, and when."""
    names = listed((cause.feature for cause in event.causes), _NAMED_SENSORS)
    what = "No reading" if event.kind == "dead" else "The same reading"
    span = f"from {event.start} to {event.end}" if ended else f"since {event.start}"
    return f"{what} {span} ({counted(event.rows, 'row')}), so {event.kind}: {names}."


def _longest(events: list[Event], count: int) -> list[Event]:
    return sorted(sorted(events, key=by_importance)[:count], key=lambda event: event.position)


def _outage_findings(outages: list[Event]) -> list[Finding]:
    texts = [_outage_sentence(event) for event in _longest(outages, _NAMED_OUTAGES)]
    if len(outages) > len(texts):
        texts.append(
            f"Sensors died or froze {len(outages) - len(texts):,} more times, for less long."
        )
    return [Finding("outage", text, "caution", len(outages)) for text in texts]


def _findings(check: CheckAccumulator) -> list[Finding]:
    rule = check.monitor.rule_
    expected = f"{check.expected:,.1f}" if check.expected >= 1 else f"{check.expected:.2g}"
    count = (
        f"{counted(check.alarms, 'alarm')} in {counted(check.rows, 'row')} "
        f"({check.alarms / check.rows:.1%}), beside {expected} expected at "
        f"{percent(rule.false_alarm)}. Good rows would give up to {check.most_expected:,}, so this "
        f"is {'an' if check.excess else 'no'} excess."
    )
    findings = [Finding("alarms", count, "caution" if check.excess else "info", check.alarms)]
    if check.causes:
        causes = ", ".join(
            f"{_feature(name)} {direction} ({alarms:,})"
            for (name, direction), alarms in check.causes.most_common(_NAMED_CAUSES)
        )
        findings.append(Finding("causes", f"The most frequent leading causes: {causes}."))
    if check.unreadable:
        text = f"{counted(check.unreadable, 'row')} could not be read; each counts as an alarm."
        findings.append(Finding("unreadable", text, "caution", check.unreadable))
    if check.silent:
        text = (
            f"Empty in most rows, and so not watched: {listed(check.silent)}. A fault that shows "
            "only there raises no alarm."
        )
        findings.append(Finding("silent_features", text, "caution", len(check.silent)))
    if check.incomplete:
        text = f"{counted(check.incomplete, 'row')} with missing cells: judged by the other cells."
        findings.append(Finding("incomplete", text, value=check.incomplete))
    if (lacking := min(check.monitor.history_rows_ - check.primed, check.rows)) > 0:
        text = (
            f"The first {counted(lacking, 'row')} lacked some of the history that this monitor "
            "uses; pass the rows before them with --history."
        )
        findings.append(Finding("history", text))
    return findings


def _event_grid(events: list[Event], caption: str) -> Grid:
    def row(x: Event) -> tuple[object, ...]:
        peak = x.peak if x.kind == "alarm" else None
        return str(x.start), str(x.end), x.rows, x.kind, peak, ", ".join(map(str, x.causes))

    return Grid(
        ("Start", "End", "Rows", "Kind", "Peak", "Causes"), [*map(row, events)], caption, brief=True
    )


def _class_grid(label: str, counts: list[tuple[str, int, int]]) -> Grid:
    rows = [(name, size, alarms, alarms / size) for name, size, alarms in counts]
    columns = ("Class", "Rows", "Alarms", "Rate")
    return Grid(columns, rows, f"Alarms by {quoted(label)}", {"Rate": ".1%"})


def _feature(name: object) -> str:
    return quoted(name) if isinstance(name, str) else f"column {name}"
