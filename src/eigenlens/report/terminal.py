"""A report as terminal text. Users' text is never read as markup or as control codes."""

import re

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from eigenlens.report.content import Grid, Report

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with status 1, which means an alarm to ``monitor check``."""
        raise BrokenPipeError


def plain(text: str, style: str = "") -> Text:
    """Text shown as typed, with control characters spelt out."""
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], text), style)


def print_note(text: str, style: str = "dim") -> None:
    """One message on standard error."""
    _Console(stderr=True).print(plain(text, style), soft_wrap=True)


def print_report(report: Report) -> None:
    """The title, findings and tables on standard output."""
    console = _Console()
    console.print(plain(report.title, "bold"))
    console.print(plain(report.subtitle))
    if report.findings:
        bullets = Table.grid(padding=(0, 1))
        bullets.add_column()
        bullets.add_column(overflow="fold")
        for finding in report.findings:
            mark = Text("!", "bold yellow") if finding.level == "caution" else Text("-")
            bullets.add_row(mark, plain(finding.text))
        console.print()
        console.print(bullets)
    for grid in report.grids:
        console.print()
        if grid.caption:
            console.print(plain(grid.caption))
        console.print(_table(grid))


def _table(grid: Grid) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, numeric in zip(grid.columns, grid.numeric(), strict=True):
        table.add_column(plain(name), justify="right" if numeric else "left", overflow="fold")
    for row in grid.cells():
        table.add_row(*map(plain, row))
    return table
