"""The outlier map, and the choice of rows that leaves out no outlier."""

from typing import Any

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.plot.chart import Axis, Catalogue, Chart, Labels, Points, Rule, compact
from eigenlens.plot.style import BLUE, GREEN, INK, ORANGE, RED
from eigenlens.sources.sampling import random_positions
from eigenlens.study.outliers import ROW_KINDS, row_kinds, worst_first

#: The columns of a frame of distances.
DISTANCES = ["score_distance", "orthogonal_distance"]
# The colour and symbol of each of ``ROW_KINDS``.
_LOOKS = ((BLUE, "circle"), (GREEN, "square"), (ORANGE, "triangle-up"), (RED, "diamond"))
_TITLES = ("Score distance (√T²)", "Orthogonal distance (√SPE)")
# Distances beyond this many limits would squeeze the regular rows into a corner of linear axes.
_LOG_BEYOND = 20
# So many of each kind are named, and so many far rows are drawn where none is flagged.
_MOST_NAMED, _OUTERMOST = 3, 100


def drawn_rows(count: int, most: int, flagged: Array) -> tuple[Array, Array]:
    """A random ``most`` of ``count`` rows and the ``flagged``, ascending; which are the random."""
    sample = random_positions(count, most)
    rows = np.union1d(sample, flagged).astype(int)
    return rows, np.isin(rows, sample)


def outermost(scores: Array) -> Array:
    """The rows of (n, k) scores that lie farthest out, in standard deviations."""
    spread = scores.std(axis=0)
    lengths = np.square(scores / np.where(spread > 0, spread, 1)).sum(axis=1)
    return np.argpartition(-lengths, min(_OUTERMOST, len(lengths) - 1))[:_OUTERMOST]


def outlier_map(distances: Array, limits: tuple[float, float], samples: Catalogue) -> Chart:
    """The (n, 2) score and orthogonal distances of the samples, each with its limit."""
    kinds, (x, y) = row_kinds(distances, limits), compact(distances.T)
    marks: list[Points | Rule | Labels] = []
    for code, (kind, (colour, symbol)) in enumerate(zip(ROW_KINDS, _LOOKS, strict=True)):
        if len(rows := np.flatnonzero(kinds == code)):
            name = f"{kind} ({len(rows):,})" if code else kind
            look: Any = {"colour": colour, "symbol": symbol, "size": 9 if code else None}
            marks.append(Points(x[rows], y[rows], name=name, items=samples[rows], **look))
            worst = rows[worst_first(distances[rows], limits)[:_MOST_NAMED]]
            marks.append(
                Labels(x[worst], y[worst], samples.short[worst], 40, colour=INK, group=name)
            )
    across, up = (
        Axis(title, log=True) if far > _LOG_BEYOND * limit else Axis(title, zero=True)
        for title, far, limit in zip(_TITLES, distances.max(axis=0), limits, strict=True)
    )
    return Chart([*marks, Rule(x=limits[0]), Rule(y=limits[1])], across, up)
