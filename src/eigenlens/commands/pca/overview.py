"""The parts of a report that every method shares: its subtitle, variances and loadings."""

import numpy as np
import pandas as pd

from eigenlens.commands.pca.settings import Settings
from eigenlens.core.typing import Array
from eigenlens.core.wording import component_names, counted
from eigenlens.frames.table import Table
from eigenlens.report.content import Grid

_MOST_SHOWN = 10


def subtitle(shape: tuple[int, ...], settings: Settings) -> str:
    """The size of the table and its recipe, which the user may not have chosen."""
    size = f"{counted(shape[0], 'sample')}, {counted(int(np.prod(shape[1:])), 'variable')}"
    # Robust PCA scales by the MAD, not by the standard deviation.
    if settings.preprocess == "standardize" and settings.method != "robust":
        return f'{size}; each variable scaled to unit variance ("standardize")'
    return f'{size}; preprocessed by "{settings.preprocess}"'


def annotated(loadings: pd.DataFrame, table: Table) -> pd.DataFrame:
    """The loadings, followed by what the file says about each column."""
    if not table.annotations.shape[1] or len(loadings) != len(table.annotations):
        return loadings
    return pd.concat([loadings, table.annotations.set_axis(loadings.index)], axis=1)


def variance_frame(variances: Array, shares: Array) -> pd.DataFrame:
    """A row per component."""
    return pd.DataFrame(
        {"variance": variances, "share": shares, "cumulative": np.cumsum(shares)},
        pd.Index(component_names(len(shares)), name="component"),
    )


def variance_grid(variance: pd.DataFrame) -> Grid:
    """The leading variances, with their intervals where there are any."""
    shown = variance.head(_MOST_SHOWN)
    header = ["Component", "Variance", "Share", "Cumulative"]
    rows = [list(row[:4]) for row in shown.itertuples()]
    if "low" in shown:
        header += ["Population variance (95%)", "Bootstrap angle"]
        for row, component in zip(rows, shown.itertuples(), strict=True):
            known = component.low == component.low
            row += (
                [f"{component.low:.3g} to {component.high:.3g}", f"{component.angle_deg:.0f}°"]
                if known
                else ["", ""]
            )
    caption = f"The first {len(shown)} of {len(variance)}" if len(shown) < len(variance) else ""
    return Grid(header, rows, caption, {"Share": ".1%", "Cumulative": ".1%"})
