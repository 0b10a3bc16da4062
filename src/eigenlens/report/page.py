"""A report as one HTML file that works offline."""

import base64
import os
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import jinja2

from eigenlens import __version__
from eigenlens.core.atomic import atomic_folder
from eigenlens.report.content import (
    Code,
    Facts,
    Figure,
    Finding,
    Grid,
    Listing,
    Report,
    Section,
)
from eigenlens.report.page_data import PageData
from eigenlens.report.reproduce import with_command

# This many findings stand beside the leading figure.
_HEADLINES = 4

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("eigenlens.report"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
# A line may break between a flag's hyphens, so each flag is set apart from the text around it.
_TEMPLATES.filters["split_flags"] = re.compile(r"(?<!\S)(--[a-z][a-z-]*)").split
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
_TEMPLATES.tests.update(
    {
        kind.__name__.lower(): lambda block, kind=kind: isinstance(block, kind)
        for kind in (Grid, Figure, Listing, Facts, Code)
    }
)


def to_html(report: Report) -> str:
    """The whole page, with Plotly's script inside it."""
    sections = with_command(report.sections())
    blocks = [block for section in sections for block in section.blocks]
    lead = next((x for x in blocks if isinstance(x, Figure) and x.lead), None)
    headline = _headline(report) if lead else report.findings
    return _TEMPLATES.get_template("page.html").render(
        report=report,
        lead=lead,
        headline=headline,
        further=[finding for finding in report.findings if finding not in headline],
        sections=[x for x in sections if x.about is None and _has_more_than(x, lead)],
        panels=[x for x in sections if x.about is not None],
        kinds=" or ".join(x.about.kind for x in sections if x.about is not None),
        data=PageData(),
        plotly=files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8"),
        modules=_modules(),
        version=__version__,
    )


def write_page(report: Report, path: str | os.PathLike[str]) -> None:
    """Write the page, whole or not at all."""
    with atomic_folder(Path(path).parent) as temporary:
        temporary(Path(path).name).write_text(to_html(report), "utf-8")


def _has_more_than(section: Section, lead: Figure | None) -> bool:
    return any(block is not lead for block in section.blocks)


def _headline(report: Report) -> Sequence[Finding]:
    """A caution of each topic, then the leading topics, then more of those, then the rest."""
    topics = [finding.topic for finding in report.findings]
    places = {topic: place for place, topic in enumerate(report.leading)}

    def rank(at: int) -> tuple[bool, bool, bool, int]:
        calm, again = report.findings[at].level != "caution", topics[at] in topics[:at]
        return calm or again, calm and topics[at] not in places, again, places.get(topics[at], 0)

    return [report.findings[at] for at in sorted(range(len(topics)), key=rank)[:_HEADLINES]]


def _modules() -> dict[str, str]:
    """An import map that holds the script's modules, which keeps the page one file."""
    folder = files("eigenlens.report").joinpath("templates", "script")
    return {
        x.name.removesuffix(".js"): "data:text/javascript;base64,"
        + base64.b64encode(x.read_bytes()).decode()
        for x in sorted(folder.iterdir(), key=str)
        if x.name.endswith(".js")
    }
