"""Fitting or updating a monitor on a table, and the account of what it learnt."""

import warnings
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pandas as pd

from eigenlens.commands.monitor import describe
from eigenlens.commands.monitor.check import CheckAccumulator
from eigenlens.commands.monitor.page import fit_sections
from eigenlens.core.errors import UnsupportedRateWarning
from eigenlens.core.wording import counted
from eigenlens.frames.columns import match_table, model_features
from eigenlens.frames.lookup import unknown
from eigenlens.frames.table import Table
from eigenlens.monitor.monitor import Monitor
from eigenlens.report.content import Finding, Report
from eigenlens.sources.stamps import is_dated, row_stamps

if TYPE_CHECKING:
    from eigenlens.io.tables.scan.table import ScannedTable


def fit_table(
    monitor: Monitor,
    table: "Table | ScannedTable",
    groups: str | None = None,
    page: bool = False,
    update: bool = False,
) -> Report:
    """Fit the monitor to the table's measurements, or ``update`` it with them.

    ``groups`` names a label. For a ``page``, the monitor then checks those same rows.
    """
    values, codes = _measurements(table, monitor if update else None), _groups(table, groups)
    known, doubted = (len(x) for x in (monitor.notes_, monitor.cautions_)) if update else (0, 0)
    start = monitor.n_samples_ if update else 0
    with warnings.catch_warnings(action="ignore", category=UnsupportedRateWarning):
        (monitor.update if update else monitor.fit)(values, groups=codes)
    own, outliers, rows = CheckAccumulator(monitor, keep=True), [], 0
    # For a scanned table, this pass also completes its notes.
    for block in _blocks(table):
        ids = block.values.index
        outliers += list(ids[monitor.outliers_[start + rows :][: len(ids)].nonzero()[0]])
        rows += len(ids)
        if page:
            own.add(block)
    calibration = monitor.calibration_
    findings = [
        Finding("rule", describe.rule_sentence(monitor), value=monitor.limit_),
        *(Finding("calibration", note) for note in monitor.notes_[known:]),
        *(Finding("limit", text, "caution") for text in monitor.cautions_[doubted:]),
    ]
    summary = {
        "n_samples": monitor.n_samples_,
        "n_features": monitor.n_features_in_,
        "features": monitor.features_,
        **describe.settings(monitor),
        "calibration": {**asdict(calibration), "supported_rate": calibration.supported_rate},
        "constant_features": monitor.constant_features_,
        "outliers": outliers,
        "sensitivity": dict(zip(monitor.features_, monitor.sensitivity_, strict=True)),
    }
    size = f"{counted(rows, 'row')}, {counted(monitor.n_features_in_, 'column')}"
    return Report(
        f"Monitor {'updated with' if update else 'of'} {table.name}",
        f'{size}; preprocessed by "{monitor.recipe_}"',
        summary,
        findings,
        [describe.limits_grid(monitor)],
        table.notes,
        lambda: fit_sections(own),
    )


def _measurements(table: "Table | ScannedTable", fitted: Monitor | None) -> Any:
    """The rows go by their times, also where the table has other IDs."""
    if not isinstance(table, Table):
        return table
    values = table.values if fitted is None else match_table(table, model_features(fitted))
    stamps = row_stamps(table.labels)
    return values.set_axis(stamps) if is_dated(stamps) else values


def _groups(table: "Table | ScannedTable", name: str | None) -> Any:
    if name is None:
        return None
    head = table if isinstance(table, Table) else table.head
    if name not in head.labels:
        raise unknown("--groups", name, list(head.labels))
    return pd.concat([block.labels[name] for block in _blocks(table)]).to_numpy()


def _blocks(table: "Table | ScannedTable") -> Iterator[Table]:
    return iter([table]) if isinstance(table, Table) else table.blocks()
