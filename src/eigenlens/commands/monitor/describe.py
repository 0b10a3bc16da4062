"""A fitted monitor in sentences, tables and figures for a summary."""

from typing import Any

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, percent
from eigenlens.monitor.events import Event
from eigenlens.monitor.monitor import Monitor
from eigenlens.report.content import Grid

EVENT_HEADINGS = ("Start", "End", "Rows", "Kind", "Peak", "Causes")
_SCORES = {
    "combined": "its combined score",
    "t2": "its T²",
    "spe": "its SPE",
    "either": "the larger of its T² and SPE, each over its own limit,",
}


def settings(monitor: Monitor) -> dict[str, Any]:
    """The fitted monitor's settings and limits, for a summary."""
    rule = monitor.rule_
    return {
        "false_alarm": rule.false_alarm,
        "preprocess": str(monitor.recipe_),
        "statistic": rule.statistic,
        "lags": rule.lags,
        "run": rule.run,
        "n_modes": monitor.n_modes_,
        "drifting_features": monitor.drifting_features_,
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


def event_row(event: Event) -> tuple[Any, ...]:
    """Its cells under ``EVENT_HEADINGS``."""
    peak, causes = (
        event.peak if event.kind == "alarm" else np.nan,
        ", ".join(map(str, event.causes)),
    )
    return str(event.start), str(event.end), event.rows, event.kind, peak, causes


def roles(monitor: Monitor) -> Array:
    """How the newest normal judges each column, in a few words."""
    recipe, baseline = monitor.baselines_[-1]
    varying = np.flatnonzero(~recipe.columns.constant)
    words = np.full(monitor.n_features_in_, "any change", object)
    words[varying], words[recipe.dropped(len(words))] = "level", "not watched"
    if (drift := baseline.drift) is not None:
        words[varying[drift.slopes.any(axis=0)]] = "relation to drifting columns"
        words[varying[drift.anchors]] = "changes"
    if baseline.sides is not None:
        words += np.array(["", ", if high", ", if low"], object)[baseline.sides.astype(int)]
    return words
