"""Long loops announce themselves here. Nothing shows unless a caller has set a display."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")

#: Takes the items, a description and their count if known, and yields the same items.
Display = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """The same items, counted on the current display."""
    display = _display.get()
    return items if display is None else display(items, description, total)


@contextmanager
def showing(display: Display) -> Iterator[None]:
    """Send the progress of this thread's work to ``display``."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
