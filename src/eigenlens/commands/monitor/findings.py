"""What a check found: alarms observed beside alarms expected, their causes, and their classes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from eigenlens.commands.monitor.check import CheckAccumulator
from eigenlens.commands.monitor.fit import caution_findings, settings
from eigenlens.commands.monitor.page import check_sections
from eigenlens.commands.transform import with_labels
from eigenlens.core.errors import InputError
from eigenlens.core.wording import counted, listed, percent, quoted
from eigenlens.io.tables.csv_writer import csv_blocks
from eigenlens.report.content import Finding, Grid, Report
from eigenlens.report.outputs import REPORT_FILES, writing_results

OUTPUTS = ("verdicts.csv", *REPORT_FILES)

# The terminal shows this many alarms, and a finding names this many causes.
_SHOWN_ALARMS, _NAMED_CAUSES = 15, 3


def check_report(check: CheckAccumulator) -> Report:
    """The report on all the rows checked so far."""
    if not check.rows:
        raise InputError(f"{check.name} held no rows; check what writes it, --where and --drop-row")
    classes = check.classes()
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
    }
    grids = [_class_grid(label, counts) for label, counts in classes.items()]
    return Report(
        f"Check of {check.name}",
        f"{counted(check.rows, 'row')}, {counted(check.alarms, 'alarm')}",
        summary,
        [*_findings(check), *caution_findings(check.monitor)],
        [*grids, _alarm_grid(check)] if check.alarms else grids,
        check.notes,
        lambda: check_sections(check),
    )


@contextmanager
def writing_outputs(check: CheckAccumulator, out: Path) -> Iterator[Callable[[Any, Any], None]]:
    """A function that takes the next verdicts and their labels.

    The page, or the ``OUTPUTS`` in a folder, appear when the block ends: all of them, or none.
    """
    with writing_results(out, lambda: check_report(check)) as temporary:
        if temporary is None:
            yield lambda *_: None
            return
        with csv_blocks(temporary(OUTPUTS[0])) as write:
            yield lambda verdicts, labels: write(with_labels(verdicts, labels))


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
    if len(check.start) < rule.history_rows:
        text = (
            f"The first {counted(rule.history_rows - len(check.start), 'row')} lacked the history "
            "that the lags or the run rule use; pass the rows before them with --history."
        )
        findings.append(Finding("history", text))
    return findings


def _class_grid(label: str, counts: list[tuple[str, int, int]]) -> Grid:
    rows = [(name, size, alarms, alarms / size) for name, size, alarms in counts]
    columns = ("Class", "Rows", "Alarms", "Rate")
    return Grid(columns, rows, f"Alarms by {quoted(label)}", {"Rate": ".1%"})


def _alarm_grid(check: CheckAccumulator) -> Grid:
    shown = check.listed[:_SHOWN_ALARMS]
    rows = [
        (
            str(alarm["id"]),
            alarm["verdict"],
            alarm["score"],
            ", ".join(map(_cause, alarm["causes"])),
        )
        for alarm in shown
    ]
    caption = "Alarms"
    if len(shown) < check.alarms:
        caption = f"The first {len(shown)} alarms; --out DIR writes every row to {OUTPUTS[0]}"
    return Grid(("Row", "Verdict", "Score", "Causes"), rows, caption)


def _cause(cause: dict[str, Any]) -> str:
    if cause["direction"] is None:
        return str(cause["feature"])
    return f"{cause['feature']} {cause['direction']} ({cause['share']:.0%})"


def _feature(name: object) -> str:
    return quoted(name) if isinstance(name, str) else f"column {name}"
