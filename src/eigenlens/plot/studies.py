"""Figures of the studies: the variances, associations and routes."""

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array
from eigenlens.plot.chart import Axis, Bars, Cells, Chart, Line, Points, Shade
from eigenlens.plot.style import BLUE, BLUES, MUTED, RED, ZERO

#: An association is marked when its adjusted p-value is below this.
RATE = 0.05
_MOST_VARIABLES = 30
_CELL_PIXELS, _FRAME_PIXELS = 38, 110
# Beyond this ratio of first to last variance, only a log axis shows where the noise begins.
_LOG_RATIO = 100
# Up to this many bars, the kept ones have their shares written over them.
_MOST_WRITTEN = 16
_HEIGHT = 340


def scree_chart(variances: Array, total: float, kept: int, baseline: Array | None = None) -> Chart:
    """Each component's share of the variance, and the share that noise reaches."""
    shares, numbers = variances / (total or 1), np.arange(1, len(variances) + 1)
    near = shares[: 2 * kept + 2]
    log = bool(len(near) > 1 and near[0] > _LOG_RATIO * near[-1] > 0)
    chart = _curve(shares, kept, Axis("Share of the variance", percent=True, log=log, zero=not log))
    if not log:
        texts = [f"{100 * x:.0f}%" if i < kept else "" for i, x in enumerate(shares)]
        texts = texts if len(shares) <= _MOST_WRITTEN else []
        chart.marks[:] = [Bars(numbers, shares, texts=texts, colour=chart.marks[1].colour)]
    if baseline is not None:
        noise = np.arange(1, len(baseline) + 1), baseline / (total or 1)
        chart.marks.append(Line(*noise, dashed=True, colour=RED, name="Noise baseline"))
    return chart


def cumulative_chart(variances: Array, total: float, kept: int) -> Chart:
    """The share that the first components hold together."""
    scale = Axis("Cumulative share", percent=True, range=(0, 1.03))
    return _curve(np.cumsum(variances) / (total or 1), kept, scale)


def _curve(shares: Array, kept: int, scale: Axis) -> Chart:
    numbers, size = np.arange(1, len(shares) + 1), 9 if len(shares) <= 40 else 5
    colours = [BLUE if number <= kept else ZERO for number in numbers]
    marks = [
        Line(numbers, shares, width=1.2, colour=MUTED),
        Points(numbers, shares, size=size, opacity=1, colour=colours),
    ]
    across = Axis("Component", whole=True, range=(0.4, len(shares) + 0.6))
    return Chart(marks, across, scale, height=_HEIGHT)


def association_chart(associations: pd.DataFrame) -> Chart:
    """Labels by components, shaded by the share explained. A star marks what is beyond chance."""
    strongest = associations.groupby("variable", sort=False)["strength"].max()
    variables = strongest.nlargest(_MOST_VARIABLES).index
    components = associations["component"].unique()

    def grid(column: str) -> pd.DataFrame:
        whole = associations.pivot(index="variable", columns="component", values=column)
        return whole.loc[variables, components]

    return _heat_map(grid("strength") ** 2, "%.2f", np.where(grid("q_value") < RATE, "*", ""))


def agreement_chart(agreement: pd.DataFrame) -> Chart:
    """Route by route, how alike their scores are."""
    return _heat_map(agreement, "%.4f")


def _heat_map(values: pd.DataFrame, form: str, stars: Array | str = "") -> Chart:
    cells = values.to_numpy(float)
    return Chart(
        [Cells(Shade(cells, None, BLUES, 0, 1), np.char.add(np.char.mod(form, cells), stars))],
        Axis(names=list(values.columns)),
        Axis(names=list(values.index), reversed=True),
        height=_FRAME_PIXELS + _CELL_PIXELS * len(values),
    )
