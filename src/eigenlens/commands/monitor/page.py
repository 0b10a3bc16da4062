"""The pages of a fit and of a check: control charts, events, maps, causes and classes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from eigenlens.commands.monitor.check import LABEL, CheckAccumulator, class_names
from eigenlens.commands.monitor.describe import limits_grid, rule_sentence
from eigenlens.commands.monitor.panels import Panels
from eigenlens.core.wording import counted, percent, quoted
from eigenlens.monitor.events import Event, range_text
from eigenlens.plot import monitor as plots
from eigenlens.plot.chart import Catalogue
from eigenlens.plot.colouring import Colouring
from eigenlens.report.content import Column, Figure, Listing, Section
from eigenlens.stats.limits import t2_limit_new_row

_BARS = 12


def check_sections(check: CheckAccumulator, events: Sequence[Event]) -> list[Section]:
    """The body of a check's page."""
    monitor, panels, classes = check.monitor, Panels(check, events), check.classes()
    drawn = _drawn(
        panels, class_names(panels.rows[f"{LABEL}{next(iter(classes))}"]) if classes else None
    )
    sections = [*check.rejects.sections(), *panels.events()]
    if check.causes:
        causes = {(check.positions_of([x])[0], way): n for (x, way), n in check.causes.items()}
        caption = (
            "How many alarms each feature leads. It is high or low compared with its range if it "
            "is far outside that, and otherwise with what the other features predict for it."
        )
        chart = plots.leading_causes(causes, panels.sensors, _BARS)
        sections.append(Section("Causes", [Figure("leading-causes", chart, caption)]))
    sections.append(Section("Control charts", _charts(panels, drawn, lead=True)))
    sections.append(Section("Where the alarms lie", _maps(panels, drawn)))
    if classes:
        rate = monitor.rule_.false_alarm
        figures = [
            Figure("detection", plots.detection(counts, rate), f"Alarms by {quoted(label)}.")
            for label, counts in classes.items()
        ]
        sections.append(Section("Detection by class", figures))
    trained = f"It was trained on {counted(monitor.n_samples_, 'row')} ({monitor.recipe_})."
    account = " ".join([rule_sentence(monitor), trained, *monitor.notes_])
    sections.append(Section("The monitor", [account, limits_grid(monitor)]))
    return [*sections, panels.about_row(), panels.about_sensor()]


def fit_sections(own: CheckAccumulator, sensors: pd.DataFrame) -> list[Section]:
    """The body of a fit's page, from the monitor's check of its ``own`` training rows."""
    panels = Panels(own, own.watch.log.events())
    rows, shifts = panels.rows, sensors["sensitivity_sd"].to_numpy(float)
    drawn = _drawn(panels, [f"mode {x}" for x in rows["mode"]] if "mode" in rows else None)
    least = np.flatnonzero(np.isfinite(shifts))
    least = least[np.argsort(shifts[least], kind="stable")[-2 * _BARS :]]
    watched: list[str | Figure | Listing] = [
        "A normal range holds 99% of the training rows; a drifting column has none. The smallest "
        "shift is that of one column alone, and alarms on half of the rows. For a column that is "
        "judged by its changes, it is a sudden step.",
        Figure(
            "sensitivity",
            plots.sensitivity(panels.sensors[least], shifts[least]),
            "The columns in which a shift is hardest to see.",
        ),
        _sensor_listing(sensors, panels.sensors),
    ]
    fitted = "The monitor has seen these rows, so they score a little lower than new ones will."
    training: list[str | Figure] = [
        fitted,
        _charts(panels, drawn, lead=False)[0],
        *_maps(panels, drawn),
    ]
    return [
        Section("What it watches", watched),
        Section("The training rows", training),
        *panels.events(),
        panels.about_row(),
        panels.about_sensor(),
    ]


def _sensor_listing(sensors: pd.DataFrame, names: Catalogue) -> Listing:
    columns = [
        Column("Column", names.names, "text"),
        Column("Judged by", sensors["role"].to_numpy(object), "text"),
        Column("Normal range", [*map(range_text, sensors["low"], sensors["high"])], "text"),
        Column("Smallest shift that alarms", sensors["sensitivity"].to_numpy(float)),
        Column("In SDs", sensors["sensitivity_sd"].to_numpy(float)),
    ]
    return Listing("columns", columns, names.all)


def _drawn(panels: Panels, classes: list[str] | None) -> plots.Checked:
    colouring = None if classes is None else Colouring.of(pd.Series(classes))
    return plots.Checked(panels.names, panels.rows["verdict"].to_numpy(), panels.places, colouring)


def _charts(panels: Panels, drawn: plots.Checked, *, lead: bool) -> list[Figure]:
    check, rows = panels.check, panels.rows
    caption = "Each row's score. Rows above the line are alarms; click one to see its causes."
    if len(rows) < check.rows:
        alarms = int((rows["verdict"] != "normal").sum())
        which = "every alarm" if alarms == check.alarms else "the highest of every few alarms"
        caption += f" The figures show {len(rows):,} of the {check.rows:,} rows, with {which}."

    def chart(name: str, title: str, limit: float, caption: str) -> Figure:
        drawing, first = drawn.control_chart(rows[name].to_numpy(), title, limit), name == "score"
        return Figure(f"{name}-chart", drawing, caption, wide=first, lead=lead and first)

    monitor = check.monitor
    return [
        chart("score", "Score", monitor.limit_, caption),
        chart("t2", "T²", monitor.t2_limit_, "High T²: the usual pattern, but too much of it."),
        chart("spe", "SPE", monitor.spe_limit_, "High SPE: the usual pattern is broken."),
    ]


def _maps(panels: Panels, drawn: plots.Checked) -> list[Figure]:
    monitor, rows = panels.check.monitor, panels.rows
    t2, spe = rows["t2"].to_numpy(), rows["spe"].to_numpy()
    chart = drawn.distance_map(t2, spe, monitor.t2_limit_, monitor.spe_limit_)
    caption = (
        "T² against SPE, each with its limit. Values below a thousandth of that are drawn there."
    )
    if monitor.rule_.statistic == "combined":
        caption += (
            " An alarm inside both lines breaks a tight relation, lies between modes, or is part "
            "of a lasting shift."
        )
    figures = [Figure("t2-spe-map", chart, caption, wide=False)]
    if "PC2" in rows:
        variances, rate = monitor.covariance_.variances, monitor.rule_.false_alarm
        radii = np.sqrt(variances[:2] * t2_limit_new_row(2, monitor.n_samples_, rate))
        caption = f"The ellipse holds {percent(1 - rate)} of good rows, if they are Gaussian."
        if monitor.n_modes_ > 1:
            radii, caption = None, "The rows on the first two components of all modes together."
        scores = rows[["PC1", "PC2"]].to_numpy(float)
        chart = drawn.score_plot(scores, variances[:2] / variances.sum(), radii)
        figures.append(Figure("score-plot", chart, caption, wide=False))
    return figures
