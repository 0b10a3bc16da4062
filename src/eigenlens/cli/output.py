"""What commands show: the result, notes, and progress for loops that turn out to be slow."""

import os
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter
from rich.console import Console

from eigenlens.core.atomic import check_folder
from eigenlens.core.errors import InputError
from eigenlens.report.content import Report
from eigenlens.report.summary import to_json
from eigenlens.report.terminal import plain, print_note, print_report

_FOLDER_SUFFIXES = (".gz", ".mtx", ".tsv", ".parquet")

JsonFlag = Annotated[bool, Parameter(help="Print the summary as JSON, alone on standard output.")]
# A loop that ends sooner than this shows nothing.
_PATIENCE_SECONDS = 1.0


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
    """Refuse, before any work, an output that has no place or would replace what is being read."""
    sources = [status for path in inputs if path is not None for status in _files_behind(path)]
    for output in filter(None, outputs):
        if output.parts[:1] == ("-",):
            raise InputError('"-" is not taken for standard output; name a file, or use --json')
        check_folder(output.parent)
        if output.is_file() and any(os.path.samestat(output.stat(), x) for x in sources):
            raise InputError(f"{output} is also an input and would be lost; choose another name")


def _files_behind(path: Path) -> list[os.stat_result]:
    if str(path) == "-":
        return [os.fstat(0)]
    if path.is_dir():  # A 10x folder, which may hold the results of an earlier run as well.
        return [x.stat() for x in path.iterdir() if x.suffix in _FOLDER_SUFFIXES and x.exists()]
    return [path.stat()] if path.exists() else []


class Bars:
    """Shows one loop at a time: a bar on a terminal, one line elsewhere."""

    def __init__(self) -> None:
        self.busy = False
        self.last = ""

    def __call__(self, items: Iterable[Any], description: str, total: int | None) -> Iterator[Any]:
        if self.busy:
            yield from items
            return
        total = len(items) if isinstance(items, Sized) else total
        start, advance = time.monotonic(), None
        self.busy = True
        with ExitStack() as stack:
            stack.callback(setattr, self, "busy", False)
            for done, item in enumerate(items):
                if advance is None and time.monotonic() - start > _PATIENCE_SECONDS:
                    advance = _show(stack, description, total, done, description == self.last)
                    self.last = description
                yield item
                if advance is not None:
                    advance()


def _show(stack: ExitStack, description: str, total: int | None, done: int, again: bool) -> Any:
    console = Console(stderr=True)
    if not console.is_terminal:
        if not again:
            print_note(f"{description}...")
        return lambda: None
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn()
    bar = stack.enter_context(
        Progress(*columns, console=console, transient=True, redirect_stdout=False)
    )
    task = bar.add_task(plain(description).plain, total=total, completed=done)
    return lambda: bar.advance(task)
