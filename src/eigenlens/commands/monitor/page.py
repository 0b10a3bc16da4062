"""The pages of a fit and of a check: control charts, events, maps, causes and classes."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from eigenlens.commands.monitor.check import CheckAccumulator, class_names
from eigenlens.commands.monitor.describe import limits_grid, roles, rule_sentence
from eigenlens.commands.monitor.panels import Panels
from eigenlens.core.wording import counted, percent, quoted
from eigenlens.monitor.events import Event, range_text
from eigenlens.plot import monitor as plots
from eigenlens.plot.chart import Axis
from eigenlens.plot.colouring import Colouring
from eigenlens.plot.columns import named_bars
from eigenlens.report.content import Column, Figure, Listing, Section
from eigenlens.stats.limits import t2_limit_new_row

_BARS = 12


def check_sections(check: CheckAccumulator, events: Sequence[Event]) -> list[Section]:
    """The body of a check's page."""
    monitor, panels, classes = check.monitor, Panels(check, events), check.classes()
    label = next(iter(classes), None)
    names = pd.Series(class_names(panels.rows[f"label:{label}"]), name=label) if classes else None
    score, t2, spe, *maps = _figures(panels, names, lead=True)
    sections = [*(check.rejects.sections() if check.rejects else ()), *panels.events()]
    if check.causes:
        caption = (
            "How many alarms each feature leads. It is high or low compared with its range if it "
            "is far outside that, and otherwise with what the other features predict for it."
        )
        chart = plots.leading_causes(check.causes, panels.sensors, _BARS)
        sections.append(Section("Causes", [Figure("leading-causes", chart, caption)]))
    sections += [Section("Control charts", [score, t2, spe]), Section("Where the alarms lie", maps)]
    if classes:
        rate = monitor.rule_.false_alarm
        figures = [
            Figure("detection", plots.detection(counts, rate), f"Alarms by {quoted(label)}.")
            for label, counts in classes.items()
        ]
        sections.append(Section("Detection by class", figures))
    trained = f"It was trained on {counted(monitor.n_samples_, 'row')} ({monitor.recipe_})."
    account = " ".join([rule_sentence(monitor), trained, *monitor.notes_])
    return [*sections, Section("The monitor", [account, limits_grid(monitor)]), *panels.details()]


def fit_sections(own: CheckAccumulator) -> list[Section]:
    """The body of a fit's page, from the monitor's check of its ``own`` training rows."""
    monitor, panels = own.monitor, Panels(own, own.log.events())
    modes = pd.Series([f"mode {x + 1}" for x in panels.rows["mode"]])
    score, _, _, *maps = _figures(panels, modes if monitor.n_modes_ > 1 else None, lead=False)
    shifts, scaling = monitor.sensitivity_, monitor.baselines_[-1][0].columns
    relative = shifts / np.where(scaling.constant, np.nan, scaling.spread)
    least = np.argsort(relative, kind="stable")[: np.isfinite(relative).sum()][-2 * _BARS :]
    axis = Axis("Smallest shift that alarms, in standard deviations")
    columns = [
        Column("Column", panels.sensors.names, "text"),
        Column("Judged by", roles(monitor), "text"),
        Column("Normal range", [range_text(*ends) for ends in panels.ranges[-1]], "text"),
        Column("Smallest shift that alarms", shifts),
        Column("In SDs", relative),
    ]
    watched: list[str | Figure | Listing] = [
        "A normal range holds 99% of the training rows; a drifting column has none. The smallest "
        "shift is that of one column alone, and alarms on half of the rows. For a column that is "
        "judged by its changes, it is a sudden step.",
        Figure(
            "sensitivity",
            named_bars(panels.sensors[least], relative[least], axis),
            "The columns in which a shift is hardest to see.",
        ),
        Listing("columns", columns, panels.sensors.all),
    ]
    fitted = "The monitor has seen these rows, so they score a little lower than new ones will."
    return [
        Section("What it watches", watched),
        Section("The training rows", [fitted, score, *maps]),
        *panels.events(),
        *panels.details(),
    ]


def _figures(panels: Panels, classes: pd.Series | None, *, lead: bool) -> Iterator[Figure]:
    """The control charts of the score, T² and SPE, then the maps."""
    check, rows, rule = panels.check, panels.rows, panels.check.monitor.rule_
    colouring = None if classes is None else Colouring.of(classes)
    verdicts, score, t2, spe = (rows[x].to_numpy() for x in ("verdict", "score", "t2", "spe"))
    drawn = plots.Checked(panels.names, verdicts, panels.places, colouring)
    caption = "Each row's score. Rows above the line are alarms; click one to see its causes."
    if len(rows) < check.rows:
        every = np.count_nonzero(verdicts) == check.alarms
        which = "every alarm" if every else "the highest of every few alarms"
        caption += f" The figures show {len(rows):,} of the {check.rows:,} rows, with {which}."
    yield Figure("score-chart", drawn.control_chart(score, "Score", rule.limit), caption, lead=lead)
    caption = "High T²: the usual pattern, but too much of it."
    yield Figure("t2-chart", drawn.control_chart(t2, "T²", rule.t2_limit), caption, wide=False)
    caption = "High SPE: the usual pattern is broken."
    yield Figure("spe-chart", drawn.control_chart(spe, "SPE", rule.spe_limit), caption, wide=False)
    caption = (
        "T² against SPE, each with its limit. Values under a thousandth of it are drawn there."
    )
    if rule.statistic == "combined":
        caption += (
            " An alarm inside both lines breaks a tight relation, lies between modes, or is part "
            "of a lasting shift."
        )
    chart = drawn.distance_map(t2, spe, rule.t2_limit, rule.spe_limit)
    yield Figure("t2-spe-map", chart, caption, wide=False)
    if "PC2" in rows:
        variances, rate = check.monitor.covariance_.variances, rule.false_alarm
        radii = np.sqrt(variances[:2] * t2_limit_new_row(2, check.monitor.n_samples_, rate))
        caption = f"The ellipse holds {percent(1 - rate)} of good rows, if they are Gaussian."
        if check.monitor.n_modes_ > 1:
            radii, caption = None, "The rows on the first two components of all modes together."
        scores = rows[["PC1", "PC2"]].to_numpy(float)
        chart = drawn.score_plot(scores, variances[:2] / variances.sum(), radii)
        yield Figure("score-plot", chart, caption, wide=False)
