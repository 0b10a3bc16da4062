"""A report's figures as files for a paper."""

from collections.abc import Iterator
from pathlib import Path

from eigenlens.core.atomic import atomic_folder
from eigenlens.core.parameters import check_choice
from eigenlens.plot.chart import Chart
from eigenlens.plot.picks import fixed
from eigenlens.report.content import Figure, Report

KINDS = ("pdf", "svg", "png")


def write_figures(report: Report, folder: Path, kind: str) -> list[Path]:
    """Write each figure as the page first shows it, all or none, and give their paths."""
    check_choice("the kind of figure", kind, KINDS)
    from eigenlens.plot.render_matplotlib import write_chart

    paths = []
    with atomic_folder(folder) as temporary:
        for name, chart, wide in _views(report):
            paths.append(folder / f"{name}.{kind}")
            write_chart(chart, temporary(paths[-1].name), kind, wide=wide)
    return paths


def _views(report: Report) -> Iterator[tuple[str, Chart, bool]]:
    sections = [section for section in report.sections() if section.about is None]
    figures = [x for section in sections for x in section.blocks if isinstance(x, Figure)]
    menus = {menu.key: menu for figure in figures for menu in figure.menus}
    state = {key: menu.default for key, menu in menus.items()}
    for figure in figures:
        if not figure.each:
            yield figure.name, fixed(figure.chart, state), figure.wide
            continue
        for place, option in enumerate(menus[figure.each].options):
            chart = fixed(figure.chart, state | {figure.each: place})
            yield f"{figure.name}-{option}", chart, figure.wide
