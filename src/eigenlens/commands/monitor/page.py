"""The page of a check: control charts, maps, causes and classes."""

from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.monitor.check import CheckAccumulator, class_names
from eigenlens.commands.monitor.fit import limits_grid, rule_sentence
from eigenlens.commands.monitor.plot_sample import largest_alarms
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, percent, quoted
from eigenlens.plot import monitor as plots
from eigenlens.plot.marks import MOST_POINTS
from eigenlens.report.content import Explorer, Figure, Section
from eigenlens.stats.limits import t2_limit_new_row

# An alarm that is looked at singly shows this many features.
_BARS = 12


def check_sections(check: CheckAccumulator) -> list[Section]:
    """The body of the page."""
    values, verdicts, labels, marks = check.kept()
    alarm = marks["alarm"].to_numpy()
    drawn = _drawn(alarm, marks["shown"].to_numpy())
    classes = check.classes()
    groups = np.array(class_names(labels[next(iter(classes))]))[drawn] if classes else None
    points = plots.Points(verdicts.index[drawn].astype(str).to_numpy(), alarm[drawn], groups)
    shown = {name: verdicts[name].to_numpy()[drawn] for name in ("score", "t2", "spe")}
    sections = [
        _charts(check, points, marks["position"].to_numpy()[drawn] + 1, shown),
        _maps(check, points, values, drawn, shown),
    ]
    if check.causes:
        sections.append(_causes(check, values, verdicts))
    if classes:
        rate = check.monitor.rule_.false_alarm
        figures = [
            Figure("detection", plots.detection(counts, rate), f"Alarms by {quoted(label)}.")
            for label, counts in classes.items()
        ]
        sections.append(Section("Detection by class", figures))
    monitor = check.monitor
    trained = f"It was trained on {counted(monitor.n_samples_, 'row')} ({monitor.recipe_})."
    account = " ".join([rule_sentence(monitor), trained, *monitor.notes_])
    return [*sections, Section("The monitor", [account, limits_grid(monitor)])]


def _drawn(alarm: Array, shown: Array) -> Array:
    kinds = np.flatnonzero(shown & alarm), np.flatnonzero(shown & ~alarm)
    return np.sort(np.concatenate([x[:: 1 + len(x) // (MOST_POINTS + 1)] for x in kinds]))


def _charts(
    check: CheckAccumulator, points: plots.Points, rows: Array, shown: dict[str, Array]
) -> Section:
    monitor = check.monitor
    caption = "Each row's score, on a log scale. Rows above the line are alarms."
    if len(rows) < check.rows:
        caption += f" The figures show {len(rows):,} of the {check.rows:,} rows."

    def chart(name: str, title: str, limit: float, caption: str) -> Figure:
        spec = plots.control_chart(points, rows, shown[name], title, limit)
        return Figure(f"{name}-chart", spec, caption, wide=name == "score")

    return Section(
        "Control charts",
        [
            chart("score", "Score", monitor.limit_, caption),
            chart("t2", "T²", monitor.t2_limit_, "High T²: the usual pattern, but too much of it."),
            chart("spe", "SPE", monitor.spe_limit_, "High SPE: the usual pattern is broken."),
        ],
    )


def _maps(
    check: CheckAccumulator,
    points: plots.Points,
    values: pd.DataFrame,
    drawn: Array,
    shown: dict[str, Array],
) -> Section:
    monitor = check.monitor
    spec = plots.distance_map(
        points, shown["t2"], shown["spe"], monitor.t2_limit_, monitor.spe_limit_
    )
    caption = (
        "T² against SPE, each with its limit. Values below a thousandth of that are drawn there."
    )
    if monitor.rule_.statistic == "combined":
        caption += " An alarm inside both lines breaks a relation that good rows keep tightly."
    figures = [Figure("t2-spe-map", spec, caption, wide=False)]
    variances = monitor.covariance_.variances
    if len(variances) > 1:
        scores = monitor.project(values, 2, history=check.start).to_numpy()[drawn]
        rate = monitor.rule_.false_alarm
        radii = np.sqrt(variances[:2] * t2_limit_new_row(2, monitor.n_samples_, rate))
        spec = plots.score_plot(points, scores, variances[:2] / variances.sum(), radii)
        caption = f"The ellipse holds {percent(1 - rate)} of good rows, if they are Gaussian."
        figures.append(Figure("score-plot", spec, caption, wide=False))
    return Section("Where the alarms lie", figures)


def _causes(check: CheckAccumulator, values: pd.DataFrame, verdicts: pd.DataFrame) -> Section:
    scores, largest = verdicts["score"].to_numpy(), largest_alarms(verdicts)
    needed = check.monitor.rule_.lags

    def draw(choice: int) -> dict[str, Any]:
        row = largest[choice]
        before = np.vstack([check.start, values.iloc[max(row - needed, 0) : row].to_numpy(float)])
        shares = check.monitor.explain(values.iloc[[row]], history=before, signed=True).iloc[0]
        shares = shares.iloc[np.argsort(-shares.abs().to_numpy(), kind="stable")[:_BARS]]
        return plots.contributions(list(shares.index), shares.to_numpy())

    menu = [f"{verdicts.index[row]} (score {scores[row]:.4g})" for row in largest]
    return Section(
        "Causes",
        [
            "A feature is high or low compared with what the other features predict for it.",
            Figure(
                "leading-causes",
                plots.leading_causes(check.causes, _BARS),
                "How many alarms each feature leads.",
                wide=False,
            ),
            Explorer(
                "contributions",
                {"Alarm": menu},
                draw,
                "Each feature's share of the score, for the largest alarms.",
                wide=False,
            ),
        ],
    )
