"""What all commands share on the way out."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from eigenlens.core.errors import InputError
from eigenlens.report.content import Report
from eigenlens.report.summary import to_json
from eigenlens.report.terminal import print_note, print_report

JsonFlag = Annotated[
    bool, Parameter(help="Print the summary as JSON, alone on standard output.", show_default=False)
]


def show(report: Report, as_json: bool, written: Iterable[Path] = ()) -> None:
    """Notes on standard error; the result on standard output."""
    for note in report.notes:
        print_note(note)
    if as_json:
        print(to_json(report))
    else:
        print_report(report)
    for path in written:
        print_note(f"Wrote {path}")


def protect_inputs(outputs: Iterable[Path | None], *inputs: Path | None) -> None:
    """Refuse, before any work, to write over a file that is being read."""
    sources = [path for path in inputs if path is not None and path.exists()]
    for output in outputs:
        if output is not None and output.exists() and any(map(output.samefile, sources)):
            raise InputError(f"{output} is also an input and would be lost; choose another --out")
