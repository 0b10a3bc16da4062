"""Figures of the studies: associations and routes."""

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array
from eigenlens.plot.chart import Axis, Cells, Chart, Shade
from eigenlens.plot.style import BLUES

#: An association is marked when its adjusted p-value is below this.
RATE = 0.05
_MOST_VARIABLES = 30
_CELL_PIXELS, _FRAME_PIXELS = 38, 110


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
