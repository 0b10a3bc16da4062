"""Progress on standard error, for the loops that turn out to be slow."""

import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack
from typing import Any

from rich.console import Console

from eigenlens.report.terminal import plain, print_note

# A loop that ends sooner than this shows nothing.
_PATIENCE_SECONDS = 1.0


class Bars:
    """Shows one loop at a time: a bar on a terminal, one line elsewhere."""

    def __init__(self) -> None:
        self.busy = False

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
                    advance = _show(stack, description, total, done)
                yield item
                if advance is not None:
                    advance()


def _show(stack: ExitStack, description: str, total: int | None, done: int) -> Any:
    console = Console(stderr=True)
    if not console.is_terminal:
        print_note(f"{description}...")
        return lambda: None
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn()
    bar = stack.enter_context(
        Progress(*columns, console=console, transient=True, redirect_stdout=False)
    )
    task = bar.add_task(plain(description).plain, total=total, completed=done)
    return lambda: bar.advance(task)
