"""The pages of a fit and of a check: control charts, events, maps, causes and classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.monitor.check import LABEL, CheckAccumulator, class_names
from eigenlens.commands.monitor.describe import limits_grid, rule_sentence, sensor_grid
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, percent, quoted
from eigenlens.monitor.events import Event, by_importance
from eigenlens.monitor.monitor import Monitor
from eigenlens.monitor.stamps import as_times
from eigenlens.plot import monitor as plots
from eigenlens.report.content import Explorer, Figure, Grid, Section
from eigenlens.stats.limits import t2_limit_new_row

# A figure has this many bars, a menu this many events, and a table this many.
_BARS, _EXPLAINED, _MOST_EVENTS = 12, 100, 5000


def check_sections(check: CheckAccumulator, events: Sequence[Event]) -> list[Section]:
    """The body of a check's page."""
    monitor, rows, classes = check.monitor, check.kept(), check.classes()
    groups = np.array(class_names(rows[f"{LABEL}{next(iter(classes))}"])) if classes else None
    points = _points(rows, groups)
    sections = [
        Section("Control charts", _charts(check, rows, points)),
        Section("Where the alarms lie", _maps(monitor, rows, points)),
    ]
    if check.causes:
        sections.append(_causes(check, events))
    if classes:
        rate = monitor.rule_.false_alarm
        figures = [
            Figure("detection", plots.detection(counts, rate), f"Alarms by {quoted(label)}.")
            for label, counts in classes.items()
        ]
        sections.append(Section("Detection by class", figures))
    trained = f"It was trained on {counted(monitor.n_samples_, 'row')} ({monitor.recipe_})."
    account = " ".join([rule_sentence(monitor), trained, *monitor.notes_])
    return [
        *sections,
        *_all_events(events),
        Section("The monitor", [account, limits_grid(monitor)]),
    ]


def fit_sections(own: CheckAccumulator, sensors: pd.DataFrame) -> list[Section]:
    """The body of a fit's page, from the monitor's check of its ``own`` training rows."""
    monitor, rows = own.monitor, own.kept()
    modes = np.char.add("mode ", rows["mode"].to_numpy(str)) if "mode" in rows else None
    points = _points(rows, modes)
    least = sensors["sensitivity_sd"].replace(np.inf, np.nan).dropna().nlargest(2 * _BARS)
    watched: list[str | Figure | Grid] = [
        "A normal range holds 99% of the training rows; a drifting column has none. The smallest "
        "shift is that of one column alone, and alarms on half of the rows. For a column that is "
        "judged by its changes, it is a sudden step.",
        Figure(
            "sensitivity",
            plots.sensitivity(list(least.index), least.to_numpy()),
            "The columns in which a shift is hardest to see.",
        ),
        sensor_grid(sensors),
    ]
    fitted = "The monitor has seen these rows, so they score a little lower than new ones will."
    return [
        Section("What it watches", watched),
        Section(
            "The training rows",
            [fitted, _charts(own, rows, points)[0], *_maps(monitor, rows, points)],
        ),
        *_all_events(own.watch.log.events()),
    ]


def event_grid(events: Sequence[Event], caption: str = "") -> Grid:
    """A row for each event."""
    rows = [
        (str(x.start), str(x.end), x.rows, x.kind, _peak(x), ", ".join(map(str, x.causes)))
        for x in events
    ]
    return Grid(("Start", "End", "Rows", "Kind", "Peak", "Causes"), rows, caption)


def _peak(event: Event) -> float | None:
    return event.peak if event.kind == "alarm" else None


def _all_events(events: Sequence[Event]) -> list[Section]:
    caption = "Each cause has its value at the peak."
    if len(events) > _MOST_EVENTS:
        caption += f" These are the {_MOST_EVENTS:,} longest of {len(events):,}."
        events = sorted(sorted(events, key=by_importance)[:_MOST_EVENTS], key=lambda x: x.position)
    return [Section("All events", [event_grid(events, caption)])] if events else []


def _points(rows: pd.DataFrame, groups: Array | None) -> plots.Points:
    alarm = (rows["verdict"] != "normal").to_numpy(bool)
    return plots.Points(rows.index.astype(str).to_numpy(), alarm, groups)


def _charts(check: CheckAccumulator, rows: pd.DataFrame, points: plots.Points) -> list[Figure]:
    monitor, times = check.monitor, as_times(pd.Index(rows["stamp"]))
    # Rows that share a stamp, such as the day of a batch, would hide each other.
    timed = times is not None and 2 * times.nunique() > len(times)
    places = times.tz_localize(None) if times is not None and timed else rows["position"] + 1
    caption = "Each row's score, on a log scale. Rows above the line are alarms."
    if len(rows) < check.rows:
        caption += f" The figures show {len(rows):,} of the {check.rows:,} rows."

    def chart(name: str, title: str, limit: float, caption: str) -> Figure:
        spec = plots.control_chart(points, places.to_numpy(), rows[name].to_numpy(), title, limit)
        return Figure(f"{name}-chart", spec, caption, wide=name == "score")

    return [
        chart("score", "Score", monitor.limit_, caption),
        chart("t2", "T²", monitor.t2_limit_, "High T²: the usual pattern, but too much of it."),
        chart("spe", "SPE", monitor.spe_limit_, "High SPE: the usual pattern is broken."),
    ]


def _maps(monitor: Monitor, rows: pd.DataFrame, points: plots.Points) -> list[Figure]:
    t2, spe = rows["t2"].to_numpy(), rows["spe"].to_numpy()
    spec = plots.distance_map(points, t2, spe, monitor.t2_limit_, monitor.spe_limit_)
    caption = (
        "T² against SPE, each with its limit. Values below a thousandth of that are drawn there."
    )
    if monitor.rule_.statistic == "combined":
        caption += (
            " An alarm inside both lines breaks a tight relation, lies between modes, or is part "
            "of a lasting shift."
        )
    figures = [Figure("t2-spe-map", spec, caption, wide=False)]
    if "PC2" in rows:
        variances, rate = monitor.covariance_.variances, monitor.rule_.false_alarm
        radii = np.sqrt(variances[:2] * t2_limit_new_row(2, monitor.n_samples_, rate))
        caption = f"The ellipse holds {percent(1 - rate)} of good rows, if they are Gaussian."
        if monitor.n_modes_ > 1:
            radii, caption = None, "The rows on the first two components of all modes together."
        scores = rows[["PC1", "PC2"]].to_numpy()
        spec = plots.score_plot(points, scores, variances[:2] / variances.sum(), radii)
        figures.append(Figure("score-plot", spec, caption, wide=False))
    return figures


def _causes(check: CheckAccumulator, events: Sequence[Event]) -> Section:
    alarms = sorted((x for x in events if x.kind == "alarm"), key=by_importance)[:_EXPLAINED]

    def draw(choice: int) -> dict[str, Any]:
        causes = alarms[choice].causes
        shares = [(x.share or 0) * (1 if x.direction == "high" else -1) for x in causes]
        return plots.contributions([x.feature for x in causes], np.array(shares))

    menu = [f"{x.start} ({counted(x.rows, 'row')}, peak {x.peak:.4g})" for x in alarms]
    return Section(
        "Causes",
        [
            "A feature is high or low compared with its range if it is far outside that, and "
            "otherwise with what the other features predict for it.",
            Figure(
                "leading-causes",
                plots.leading_causes(check.causes, _BARS),
                "How many alarms each feature leads.",
                wide=False,
            ),
            Explorer(
                "contributions",
                {"Event": menu},
                draw,
                "The leading features' shares of the score, for the longest events.",
                wide=False,
            ),
        ],
    )
