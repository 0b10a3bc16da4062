"""Figures for the variants of PCA."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.plot.chart import Axis, Bars, Cells, Chart, Line, Points, Shade
from eigenlens.plot.style import BLUES, DIVERGING, MUTED, PALETTE, RED

# A browser stays quick with this many squares along a side.
_MOST_SQUARES = 200


def cell_map(
    cells: Array, rows: Any, columns: Any, title: str, limit: float | None = None
) -> Chart:
    """A table as colours. A large one is pooled, keeping each square's largest cell."""
    cells, (row_starts, column_starts) = _pooled(cells)
    limit = limit or float(np.abs(cells).max())
    scale: Any = (DIVERGING, -limit) if cells.min() < 0 else (BLUES, 0)
    marks = [Cells(Shade(cells.astype(np.float32), title, scale[0], scale[1], limit))]
    down = Axis(names=list(rows[row_starts]), reversed=True)
    height = int(np.clip(160 + 20 * len(cells), 300, 720))
    return Chart(marks, Axis(names=list(columns[column_starts])), down, height=height)


def share_bars(
    names: Iterable[str], shares: Mapping[str, Array], title: str, *, stacked: bool = False
) -> Chart:
    """One or more shares for each component."""
    marks, base = [], np.zeros(len(names := list(names)))
    width = 0.8 if stacked else 0.8 / len(shares)
    for place, (key, values) in enumerate(shares.items()):
        x = np.arange(len(names)) + (0 if stacked else (place + 0.5) * width - 0.4)
        marks.append(Bars(x, values, base=base, width=width, colour=PALETTE[place], name=key))
        base = base + values if stacked else base
    return Chart(marks, Axis(names=names), Axis(title, percent=True))


def training_curve(steps: Array, errors: Array) -> Chart:
    """The validation error during training, which starts at the PCA's."""
    best = [errors.argmin()]
    marks = [
        Line(steps, errors, name="Autoencoder"),
        Line(steps[[0, -1]], errors[[0, 0]], dashed=True, colour=MUTED, name="PCA"),
        Points(steps[best], errors[best], size=10, colour=RED, name="Kept"),
    ]
    return Chart(marks, Axis("Step"), Axis("Squared error per validation row", zero=True))


def factor_lines(factors: Sequence[Array] | Array, mode: str) -> Chart:
    """Each factor of one mode along that mode's positions."""
    marks = [
        Line(np.arange(1, len(factor) + 1), factor, colour=colour, name=f"factor {number}")
        for number, (factor, colour) in enumerate(zip(factors, PALETTE, strict=False), 1)
    ]
    return Chart(marks, Axis(f"Position along {mode}", whole=True), Axis("Weight"), height=320)


def _pooled(cells: Array) -> tuple[Array, list[Array]]:
    starts = [np.arange(0, size, -(-size // _MOST_SQUARES)) for size in cells.shape]
    for side, edges in enumerate(starts):
        top, bottom = (pool.reduceat(cells, edges, side) for pool in (np.maximum, np.minimum))
        cells = np.where(top >= -bottom, top, bottom)
    return cells, starts
