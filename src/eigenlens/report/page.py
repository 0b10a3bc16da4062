"""A report as one HTML file that works offline."""

import os
from importlib.resources import files
from pathlib import Path

import jinja2

from eigenlens import __version__
from eigenlens.core.atomic import atomic_folder
from eigenlens.plot.style import CONFIG
from eigenlens.report.content import Code, Explorer, Figure, Grid, Report
from eigenlens.report.packing import ArrayPool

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
