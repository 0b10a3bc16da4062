"""A report as one HTML file that works offline."""

import base64
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from eigenlens import __version__
from eigenlens.core.atomic import atomic_folder
from eigenlens.plot.style import CONFIG
from eigenlens.report.content import Code, Explorer, Figure, Grid, Report

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("eigenlens.report"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.tests.update(
    grid=lambda block: isinstance(block, Grid),
    figure=lambda block: isinstance(block, Figure | Explorer),
    code=lambda block: isinstance(block, Code),
)


def to_html(report: Report) -> str:
    """The whole page, with Plotly's script inside it."""
    plotly = files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8")
    return _TEMPLATES.get_template("page.html").render(
        report=report,
        sections=report.sections(),
        pool=ArrayPool(),
        plotly=plotly,
        config=CONFIG,
        version=__version__,
    )


def write_page(report: Report, path: str | os.PathLike[str]) -> None:
    """Write the page, whole or not at all."""
    with atomic_folder(Path(path).parent) as temporary:
        temporary(Path(path).name).write_text(to_html(report), "utf-8")


@dataclass
class ArrayPool:
    """The arrays of one page. A figure refers to each by its position, so none is stored twice."""

    arrays: list[Any] = field(default_factory=list)
    _positions: dict[Any, int] = field(default_factory=dict)

    def views(self, block: Figure | Explorer) -> dict[str, Any]:
        """Every state of a figure, by the positions chosen in its menus."""
        if isinstance(block, Figure):
            return {"": self._packed(block.spec)}
        states = product(*(range(len(options)) for options in block.menus.values()))
        return {",".join(map(str, state)): self._packed(block.draw(*state)) for state in states}

    def _packed(self, value: Any) -> Any:
        if isinstance(value, str):
            return value
        if isinstance(value, np.ndarray) and value.ndim:
            return {"$pool": self._position(value)}
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, Mapping):
            return {key: self._packed(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._packed(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    def _position(self, array: Any) -> int:
        numeric = array.dtype.kind in "iuf"
        key = (array.shape, array.dtype.str, array.tobytes() if numeric else tuple(array.flat))
        if key not in self._positions:
            self._positions[key] = len(self.arrays)
            self.arrays.append(_binary(array) if numeric else self._packed(array.tolist()))
        return self._positions[key]


def _binary(array: Any) -> dict[str, str]:
    """Plotly's typed-array form, which has no 64-bit integers."""
    kind = "f8" if array.dtype.itemsize == 8 else f"{array.dtype.kind}{array.dtype.itemsize}"
    data = base64.b64encode(array.astype(f"<{kind}").tobytes()).decode()
    return {"dtype": kind, "bdata": data, "shape": ",".join(map(str, array.shape))}
