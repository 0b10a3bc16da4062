"""What is done to one block of a scanned table, on whichever thread or worker, and the tally."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eigenlens.core.errors import InputError, file_errors
from eigenlens.core.typing import Tile
from eigenlens.core.wording import MOST_NAMED, listed
from eigenlens.frames.table import Table
from eigenlens.io.tables.layout.rows import ParsedBlock
from eigenlens.io.tables.scan.reader import LINE, Reader

_MORE_NOTES = "Later blocks have more notes of these kinds."


class BlockResult(NamedTuple):
    """A block's result; its rows before and after the flags; the IDs to drop that it lacks."""

    result: Any
    before: int
    size: int
    notes: tuple[str, ...]
    absent: tuple[str, ...]


@dataclass
class ScanCounts:
    """What is known of the whole file: each block's rows before and after the flags, and notes."""

    counts: Sequence[int] | None = None
    sizes: Sequence[int] | None = None
    notes: list[str] = field(default_factory=list)
    #: Whether all IDs have been compared.
    has_ids: bool = False

    def record(self, results: Sequence[BlockResult]) -> None:
        """Take in a whole pass, and refuse what only a whole pass can show."""
        if absent := set.intersection(*(set(result.absent) for result in results)):
            raise InputError(f"--drop-row names {listed(sorted(absent))}, which no row is called")
        if not any(result.size for result in results):
            raise InputError("no row is left; check the file, --where and --drop-row")
        self.counts = [result.before for result in results]
        self.sizes = [result.size for result in results]
        self.notes = _few_notes([note for result in results for note in result.notes])


class Stamps:
    """The state of some files, by which a change is noticed."""

    def __init__(self, paths: Sequence[Path] = ()) -> None:
        self._states = {path: self._state(path) for path in paths}

    def check(self) -> None:
        """Refuse to go on if one has changed."""
        for path, state in self._states.items():
            if self._state(path) != state:
                raise InputError(
                    f"{path.name} is not what it was when the scan began; a file must not change "
                    "while it is read, so scan it again"
                )

    @staticmethod
    def _state(path: Path) -> tuple[int, int, int]:
        status = path.stat()
        return status.st_size, status.st_mtime_ns, status.st_ino


class BlockProcessor:
    """Reads the numbered chunks of a file. ``counts`` is needed to number the rows."""

    def __init__(
        self,
        reader: Reader,
        name: str,
        columns: Sequence[str],
        counts: Sequence[int] | None,
        stamps: Stamps,
    ) -> None:
        self.reader, self.name, self.columns, self.stamps = reader, name, columns, stamps
        self._firsts = None if counts is None else np.cumsum([1, *counts]).tolist()

    def parsed(self, item: tuple[int, Any], **more: Any) -> ParsedBlock:
        """The rows of a chunk, as they are in the file."""
        self.stamps.check()
        with file_errors(self.name):
            return self.reader.read(item[1], **more)

    def first_row(self, number: int) -> int:
        """The number of a chunk's first row. If that is unknown, nothing depends on it."""
        return self._firsts[min(number, len(self._firsts) - 1)] if self._firsts else 1

    def values(self, item: tuple[int, Any], **more: Any) -> Tile:
        """The measurements of a chunk's chosen rows."""
        parsed = self.parsed(item, **more)
        with file_errors(self.name, damage=False):
            return self.reader.values(parsed, self.first_row(item[0]), self.columns)

    def place(self, number: int, row: int) -> str:
        """Where in the file one of a chunk's chosen rows is."""
        parsed = self.parsed((number, self.reader.chunks[number]))
        lines = parsed.lines
        if self.reader.filters:
            lines = self.reader.table(parsed, self.first_row(number))[0].labels[LINE].to_numpy()
        return f"{self.reader.place(int(lines[row]))} of {self.name}"

    def process(
        self, work: Callable[[Table], Any], parsed: ParsedBlock, first_row: int
    ) -> BlockResult:
        """Run ``work`` on the block as a table, unless the flags leave no row of it."""
        with file_errors(self.name, damage=False):
            lined, absent = self.reader.table(parsed, first_row)
        block, size = self.finished(lined), len(lined.values)
        try:
            result = work(block) if size else None
        except InputError as error:
            raise type(error)(self._with_place(error, lined), error.row) from error.__cause__
        return BlockResult(result, len(parsed.lines), size, lined.notes, absent)

    def finished(self, table: Table) -> Table:
        """The table as the user sees it."""
        if tuple(table.values.columns) != self.columns:
            names = list(self.columns)
            table = replace(
                table, values=table.values[names], annotations=table.annotations.loc[names]
            )
        return replace(
            table, labels=table.labels.drop(columns=LINE, errors="ignore"), name=self.name
        )

    def _with_place(self, error: InputError, table: Table) -> str:
        """The message, after where its row lies in the file."""
        if (
            error.row is None
            or len(lines := table.labels[LINE][table.labels.index == error.row]) != 1
        ):
            return str(error)
        return f"{self.name}, {self.reader.place(int(lines.iloc[0]))}: {error}"


def _few_notes(notes: Sequence[str]) -> list[str]:
    """The notes of all blocks, without repeats and cut short."""
    distinct = list(dict.fromkeys(notes))
    return [*distinct[:MOST_NAMED], _MORE_NOTES] if len(distinct) > MOST_NAMED else distinct
