"""A fitted monitor in sentences, tables and figures for a summary."""

from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.wording import counted, percent
from eigenlens.monitor.monitor import Monitor
from eigenlens.monitor.sensors import normal_ranges, roles
from eigenlens.report.content import Finding, Grid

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


def sensor_table(monitor: Monitor) -> pd.DataFrame:
    """For each column: how it is watched, its normal range, and the least shift that alarms."""
    recipe, newest = monitor.baselines_[-1]
    ranges = np.concatenate([normal_ranges(*fit) for fit in monitor.baselines_])
    shifts, spread = monitor.sensitivity_, recipe.columns.spread
    columns = {
        "role": roles(recipe, newest),
        "low": ranges[:, 0].min(axis=0),
        "high": ranges[:, 1].max(axis=0),
        "sensitivity": shifts,
        "sensitivity_sd": shifts / np.where(recipe.columns.constant, np.nan, spread),
    }
    return pd.DataFrame(columns, monitor.features_)
