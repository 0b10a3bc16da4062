"""The outlier map: each row's distance along the components against its distance from them."""

from dataclasses import astuple
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.plot.marks import MOST_POINTS, as_texts, limit_lines, points
from eigenlens.plot.style import BLUE, GREEN, ORANGE, RED, TOP_LEGEND, axis, figure
from eigenlens.sources.sampling import random_positions
from eigenlens.study.interpret import Interpretation
from eigenlens.study.outliers import ROW_KINDS, row_kinds, worst_first

# The marker of each of ``ROW_KINDS``.
_MARKERS = (
    {"color": BLUE},
    {"color": GREEN, "symbol": "square"},
    {"color": ORANGE, "symbol": "triangle-up"},
    {"color": RED, "symbol": "diamond"},
)
_COLUMNS = ["score_distance", "orthogonal_distance"]
_TITLES = ("Score distance (√T²)", "Orthogonal distance (√SPE)")
# Distances beyond this many limits would squeeze the regular rows into a corner of linear axes.
_LOG_BEYOND = 20
# Beside a random part of a large table, this many of its worst rows are drawn.
_MOST_WORST = MOST_POINTS // 10


def outlier_map(rows: pd.DataFrame, limits: tuple[float, float]) -> dict[str, Any]:
    """``rows`` has a ``score_distance`` and an ``orthogonal_distance``, and each has its limit."""
    distances = rows[_COLUMNS].to_numpy()
    kinds = row_kinds(distances, limits)
    worst = worst_first(distances, limits)[:_MOST_WORST]
    drawn = np.union1d(random_positions(len(rows), MOST_POINTS), worst)
    traces = []
    for code, (kind, marker) in enumerate(zip(ROW_KINDS, _MARKERS, strict=True)):
        if len(shown := drawn[kinds[drawn] == code]):
            x, y = distances[shown].T
            look = marker | {"size": 10, "opacity": 0.9} if code else marker
            trace = points(x, y, as_texts(rows.index[shown]), look, len(drawn))
            traces.append(trace | {"name": f"{kind} ({np.count_nonzero(kinds == code):,})"})
    across, up = (
        axis(title, type="log") if far > _LOG_BEYOND * limit else axis(title, rangemode="tozero")
        for title, far, limit in zip(_TITLES, distances.max(axis=0), limits, strict=True)
    )
    lines = limit_lines(x=limits[0], y=limits[1])
    return figure(traces, xaxis=across, yaxis=up, shapes=lines, legend=TOP_LEGEND, showlegend=True)


def residual_map(reading: Interpretation) -> dict[str, Any]:
    """The outlier map of the rows that were read."""
    return outlier_map(reading.distances, astuple(reading.limits))
