"""Reading a monitor's new rows as its fit read the training rows."""

import select
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from eigenlens.cli.cluster import open_table
from eigenlens.cli.reading import Reading
from eigenlens.core.errors import InputError
from eigenlens.core.wording import shell_word
from eigenlens.report.terminal import print_note

if TYPE_CHECKING:
    from eigenlens.frames.table import Table
    from eigenlens.io.tables.scan.table import ScannedTable
    from eigenlens.monitor.monitor import Monitor

# What the cells mean holds for any table. The layout is tried on a file of the same kind, and kept
# if it shows the monitor's columns. Flags that choose rows or columns are not remembered.
_CELLS = ("missing", "odd_cells", "order")
_LAYOUT = (
    *("samples_in_columns", "id", "no_id", "header", "header_rows", "skip_rows", "pivot"),
    *("separator", "decimal", "encoding", "ragged"),
)
_SPELL_SECONDS = 0.5


def remembered(reading: Reading, path: Path, table: "Table | ScannedTable") -> dict[str, Any]:
    """What a monitor keeps of the flags with which ``table`` was read."""
    from eigenlens.frames.scales import Order

    head = _head(table)
    scored = tuple(x for x in reading.order if Order.of(x).columns not in head.labels)
    options = replace(reading, order=scored).options()
    return {
        "cells": {name: options[name] for name in _CELLS if name in options},
        "layout": {name: options[name] for name in _LAYOUT if name in options and head.has_header},
        "suffix": path.suffix,
    }


@contextmanager
def open_like_fit(
    monitor: "Monitor", path: Path, reading: Reading, scheduler: str | None = None, **more: Any
) -> Iterator["Table | ScannedTable"]:
    """The table, read with the fit's flags where ``reading`` has none."""
    features, saved = _features(monitor), monitor.reading_
    with ExitStack() as stack:
        table = None
        if features and saved.get("layout") and path.suffix == saved["suffix"] and str(path) != "-":
            flags = _inherited(reading, saved["cells"] | saved["layout"])
            with suppress(InputError):
                options = {**more, **flags.options(), "features": features}
                tried = stack.enter_context(open_table(path, reading, scheduler, **options))
                if (head := _head(tried)).has_header and set(features) <= {*head.header}:
                    table = tried
        if table is None:
            flags = _inherited(reading, saved.get("cells", {}))
            options = {**more, **flags.options(), "features": features}
            table = stack.enter_context(open_table(path, reading, scheduler, **options))
        _announce(flags)
        yield table


def is_live(path: Path, reading: Reading, scheduler: str | None) -> bool:
    """Whether the rows are answered as they arrive."""
    return str(path) == "-" and not (reading.samples_in_columns or scheduler)


def new_rows(
    monitor: "Monitor", path: Path, reading: Reading, scheduler: str | None = None
) -> Iterator["Table"]:
    """The rows to check, a block at a time. None of them is refused."""
    from eigenlens.frames.options import LENIENT
    from eigenlens.frames.table import Table
    from eigenlens.io.tables.stream import stream_rows

    lenient = {**LENIENT, "odd_cells": "infinite"}
    if is_live(path, reading, scheduler):
        _announce(flags := _inherited(reading, monitor.reading_.get("cells", {})))
        options = {**lenient, **flags.options(), **reading.options()}
        yield from stream_rows(
            _interruptible(sys.stdin.buffer), features=_features(monitor), **options
        )
        return
    with open_like_fit(monitor, path, reading, scheduler, **lenient) as table:
        if isinstance(table, Table):
            yield table
            return
        notes = table.notes
        for block in table.blocks():
            yield replace(block, notes=(*notes, *block.notes))
            notes = ()


def _interruptible(stream: Any) -> Any:
    """The stream, waited for in short spells.

    A signal that reaches another thread does not end a read, and a quiet feed could not be stopped.
    """

    def read(size: int) -> bytes:
        with suppress(OSError):  # Windows cannot wait for a pipe, nor anyone for bytes in memory.
            while not select.select([stream], [], [], _SPELL_SECONDS)[0]:
                pass
        return bytes(stream.read1(size))

    return SimpleNamespace(read=read)


def _inherited(reading: Reading, saved: dict[str, Any]) -> Reading:
    given = set(reading.options())
    if given & {"id", "no_id"}:
        given |= {"id", "no_id"}
    return Reading(**{x: saved[x] for x in (*_CELLS, *_LAYOUT) if x in saved and x not in given})


def _announce(inherited: Reading) -> None:
    if words := inherited.flags():
        print_note(f"Read as the fit was, with {' '.join(map(shell_word, words))}.")


def _features(monitor: "Monitor") -> list[str] | None:
    return monitor.features_ if hasattr(monitor, "feature_names_in_") else None


def _head(table: Any) -> "Table":
    head: Table = getattr(table, "head", table)
    return head
