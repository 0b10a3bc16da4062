"""Figures of the studies: associations and routes."""

from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.typing import Array
from eigenlens.plot.style import figure, named_axis

#: An association is marked when its adjusted p-value is below this.
RATE = 0.05
_MOST_VARIABLES = 30
_BLUES = [[0, "#ffffff"], [0.5, "#c6dbef"], [0.75, "#7db8da"], [1, "#08519c"]]
_CELL_PIXELS, _FRAME_PIXELS = 38, 110


def association_figure(associations: pd.DataFrame) -> dict[str, Any]:
    """Labels by components, shaded by the share explained. A star marks what is beyond chance."""
    strongest = associations.groupby("variable", sort=False)["strength"].max()
    variables = strongest.nlargest(_MOST_VARIABLES).index
    components = associations["component"].unique()

    def grid(column: str) -> pd.DataFrame:
        whole = associations.pivot(index="variable", columns="component", values=column)
        return whole.loc[variables, components]

    stars = np.where(grid("q_value") < RATE, " *", "")
    return _heat_map(grid("strength") ** 2, "%.2f", stars)


def agreement_figure(agreement: pd.DataFrame) -> dict[str, Any]:
    """Route by route, how alike their scores are."""
    return _heat_map(agreement, "%.4f")


def _heat_map(values: pd.DataFrame, form: str, marks: Array | str = "") -> dict[str, Any]:
    cells = values.to_numpy(float)
    trace = {
        "type": "heatmap",
        "z": cells,
        "text": np.char.add(np.char.mod(form, cells), marks).tolist(),
        "texttemplate": "%{text}",
        "hoverinfo": "skip",
        "colorscale": _BLUES,
        "zmin": 0,
        "zmax": 1,
        "xgap": 2,
        "ygap": 2,
        "showscale": False,
    }
    return figure(
        [trace],
        xaxis=named_axis(values.columns, side="top"),
        yaxis=named_axis(values.index, autorange="reversed"),
        height=_FRAME_PIXELS + _CELL_PIXELS * len(values),
    )
