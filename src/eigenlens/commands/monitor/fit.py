"""Fitting a monitor to a table, and the account of its limit."""

import warnings
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from eigenlens.core.errors import UnsupportedRateWarning
from eigenlens.core.wording import counted, percent
from eigenlens.frames.table import Table
from eigenlens.monitor.monitor import Monitor
from eigenlens.report.content import Finding, Grid, Report

if TYPE_CHECKING:
    from eigenlens.io.tables.scan.table import ScannedTable

_SCORES = {
    "combined": "its combined score",
    "t2": "its T²",
    "spe": "its SPE",
    "either": "the larger of its T² and SPE, each over its own limit,",
}


def fit_table(monitor: Monitor, table: "Table | ScannedTable") -> Report:
    """Fit the monitor to the table's measurements."""
    values = table.values if isinstance(table, Table) else table
    with warnings.catch_warnings(action="ignore", category=UnsupportedRateWarning):
        monitor.fit(values)  # The warning is among the findings.
    rows, columns = monitor.n_samples_, monitor.n_features_in_
    outliers = _outlier_ids(monitor, table)
    calibration = monitor.calibration_
    findings = [
        Finding("rule", rule_sentence(monitor), value=monitor.limit_),
        *(Finding("calibration", note) for note in monitor.notes_),
        *caution_findings(monitor),
    ]
    summary = {
        "n_samples": rows,
        "n_features": columns,
        "features": list(values.columns),
        **settings(monitor),
        "calibration": {**asdict(calibration), "supported_rate": calibration.supported_rate},
        "constant_features": monitor.constant_features_,
        "outliers": outliers,
    }
    subtitle = (
        f'{counted(rows, "row")}, {counted(columns, "column")}; preprocessed by "{monitor.recipe_}"'
    )
    title = f"Monitor of {table.name}"
    return Report(title, subtitle, summary, findings, [limits_grid(monitor)], table.notes)


def settings(monitor: Monitor) -> dict[str, Any]:
    """The fitted monitor's settings and limits, for a summary."""
    rule = monitor.rule_
    return {
        "false_alarm": rule.false_alarm,
        "preprocess": str(monitor.recipe_),
        "statistic": rule.statistic,
        "lags": rule.lags,
        "run": rule.run,
        "n_components": monitor.n_components_,
        "shrinkage": monitor.shrinkage_,
        "limit": rule.limit,
        "t2_limit": rule.t2_limit,
        "spe_limit": rule.spe_limit,
    }


def rule_sentence(monitor: Monitor) -> str:
    """When a row alarms."""
    rule = monitor.rule_
    lags = f", taken with the {counted(rule.lags, 'row')} before it," if rule.lags else ""
    run = f" for {rule.run} rows in a row" if rule.run > 1 else ""
    return (
        f"A row{lags} alarms when {_SCORES[rule.statistic]} is above {rule.limit:.4g}{run}. "
        f"That limit is meant to alarm on {percent(rule.false_alarm)} of good rows."
    )


def caution_findings(monitor: Monitor) -> list[Finding]:
    """The reasons to doubt the limit."""
    return [Finding("limit", text, "caution") for text in monitor.cautions_]


def limits_grid(monitor: Monitor) -> Grid:
    """The three limits."""
    kept = counted(monitor.n_components_, "component")
    share = monitor.explained_variance_ratio_.sum()
    rows = [
        ("score", "raises the alarm", monitor.limit_),
        ("T²", f"distance within {kept}, {share:.0%} of the variance", monitor.t2_limit_),
        ("SPE", "squared distance from them", monitor.spe_limit_),
    ]
    return Grid(("Statistic", "Meaning", "Limit"), rows, formats={"Limit": ".6g"})


def _outlier_ids(monitor: Monitor, table: "Table | ScannedTable") -> list[Any]:
    """For a scanned table, this pass also completes its notes."""
    blocks = (
        [table.values.index] if isinstance(table, Table) else table.map(lambda x: x.values.index)
    )
    outliers, start = [], 0
    for ids in blocks:
        outliers += list(ids[monitor.outliers_[start : start + len(ids)]])
        start += len(ids)
    return outliers
