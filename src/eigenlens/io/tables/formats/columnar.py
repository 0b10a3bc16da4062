"""Parquet, a folder of it, and Arrow's own two formats.

Small parts (row groups, record batches) share a block, which one thread reads. A large one is read
in order, a block at a time, so that its size does not set the memory; threads share its columns.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import feather

from eigenlens.core.errors import InputError, file_errors
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed
from eigenlens.frames.options import Options
from eigenlens.frames.vocabulary import names_a_summary
from eigenlens.io.tables.formats.detect import Opened, parquet_files
from eigenlens.io.tables.formats.parts import ArrowParts, ParquetParts
from eigenlens.io.tables.formats.reader import Reader, SequentialChunks, UnscannableError
from eigenlens.io.tables.formats.typed import (
    Fetch,
    as_label,
    head_rows,
    read_columns,
    read_typed,
    typed_layout,
)
from eigenlens.io.tables.layout.blocks import NO_ROWS, Contents, ParsedBlock
from eigenlens.sources.containers.stored import MAPPED, PACKED, block_rows

# Opening a column costs as much as reading this many rows of it, so a shorter file is read once.
_SHORT_ROWS = 4096
# A part of up to this many blocks is read whole. So is one with this many values to a column,
# which is less than Arrow holds for an open column.
_WHOLE_BLOCKS, _WHOLE_COLUMN = 4, 2**15
_VERSIONED = {
    "_delta_log": "a Delta Lake",
    "metadata/*.metadata.json": "an Iceberg",
    ".hoodie": "a Hudi",
}


def read(file: Opened, options: Options) -> Contents:
    """The whole file. Each column of Parquet goes straight to its place in the table."""
    if file.format == "feather":
        return read_typed(feather.read_table(file.stream), options)
    if file.format == "arrow":
        return read_typed(pa.ipc.open_stream(file.stream).read_all(), options)
    stored = ParquetParts(file.path or pa.py_buffer(file.stream.read()))
    schema, parts, total = stored.schema, [*stored.sizes], stored.metadata.num_rows
    # Arrow finds columns by name, so it cannot pick one of two with the same.
    if total <= _SHORT_ROWS or len(set(schema.names)) < len(schema):
        return read_typed(stored.open().read(), options)
    head = stored.fetcher(parts, schema.names, head_rows(stored.width))
    layout = typed_layout(schema, head, options, [(schema, total)])
    return layout, read_columns(stored.fetcher(parts, schema.names), 1, total, layout)


def size(file: Opened, path: Path) -> float:
    """About the bytes that reading the file would take."""
    if file.format == "parquet":
        return 8.0 * (stored := ParquetParts(path)).metadata.num_rows * stored.width
    batches = pa.ipc.open_file(file.stream) if file.stream.read(6) == b"ARROW1" else None
    count = batches.num_record_batches if batches else 0
    return count * batches.get_batch(0).nbytes if batches and count else 0


@lru_cache(maxsize=2)
def _parquet(path: Path, *_: int) -> ParquetParts:
    """Each block needs the footer, which is slow to parse. Its file's state is part of the key."""
    return ParquetParts(path)


class _Chunk(NamedTuple):
    """Parts of a file; or, with ``skip``, the ``rows`` of one that follow so many."""

    path: Path
    parts: tuple[int, ...]
    line: int
    rows: int
    skip: int | None = None
    first: bool = False
    last: bool = False
    parsed: ParsedBlock | None = None


class ColumnarReader(Reader):
    """Rows are numbered through all the files. Folders named ``key=value`` give a label."""

    def __init__(
        self, root: Path, arrow: ArrowParts | None, options: Options, remote: bool
    ) -> None:
        self.root, self.arrow, self.remote = root, arrow, remote
        self.files = parquet_files(root) if root.is_dir() else [root]
        parts = self._survey()
        self.starts = np.cumsum([1, *(rows for _, rows in parts)]).tolist()
        if not (filled := [x for x, (_, rows) in enumerate(parts) if rows]):
            raise InputError(NO_ROWS)
        stored = self._stored(path := self.files[filled[0]])
        ends = np.cumsum([*stored.sizes.values()])
        count = min(head_rows(stored.width), int(ends[-1]))
        first = _Chunk(path, (*stored.sizes,)[: 1 + np.searchsorted(ends, count)], 1, count, 0)
        keys = [pa.field(key, pa.string()) for key in self._keys(path)]
        schema = pa.schema([*parts[0][0], *keys], parts[0][0].metadata) if keys else parts[0][0]
        self.layout = layout = typed_layout(schema, next(self._fetches([first])), options, parts)
        # One long column is decoded about as fast as it is copied.
        self.cost = MAPPED if layout.vector and not arrow else PACKED
        self.plan = plan = [chunk for number in filled for chunk in self._plan(number)]
        plan[0] = plan[0]._replace(first=True)
        plan[-1] = plan[-1]._replace(last=True)
        texts = [x for x in layout.roles.texts if "string" in str(schema.field(x).type)]
        unknown = texts and not layout.is_matrix and self._may_hold_summaries(texts)
        self.counts = None if unknown else [chunk.rows for chunk in plan]
        in_order = any(chunk.skip is not None for chunk in plan)
        self.chunks = SequentialChunks(self._walk, len(plan)) if in_order else plan
        self._held: list[ParsedBlock] = []

    def head(self) -> ParsedBlock:
        """A few rows of a wide part cost as much as all, so the part is kept for the first pass."""
        chunk = self.plan[0]
        rows = min(chunk.rows, head_rows(len(self.layout.columns)))
        if self.remote or chunk.skip is not None:
            chunk = chunk._replace(rows=rows, skip=0, last=False)
        parsed = self.rows(chunk)
        self._held += [parsed] if chunk.skip is None else []
        head = self.read(chunk._replace(parsed=parsed)).take(slice(rows))
        return replace(head, numbers=head.numbers.copy())

    def rows(self, chunk: _Chunk) -> ParsedBlock:
        if chunk.parsed is not None or (chunk.first and self._held):
            return chunk.parsed or self._held.pop()
        with self._naming(chunk.path):
            return read_columns(next(self._fetches([chunk])), chunk.line, chunk.rows, self.layout)

    def id_blocks(self) -> Iterator[tuple[Array, Any]]:
        for chunk, fetch in zip(self.plan, self._fetches(self.plan), strict=True):
            lines = np.arange(chunk.line, chunk.line + chunk.rows)
            yield lines, as_label(*fetch(self.layout.roles.texts[:1]))

    def place(self, line: int) -> str:
        number = int(np.searchsorted(self.starts, line, side="right")) - 1
        within = f" of {self.files[number].relative_to(self.root)}" if self.root.is_dir() else ""
        return f"row {line - self.starts[number] + 1}{within}"

    def _survey(self) -> list[tuple[Any, int]]:
        """The schema and the length of each file, which must all be of one table."""
        parts: list[tuple[Any, int]] = []
        for path in self.files:
            with self._naming(path):
                stored = self._stored(path)
            parts.append((stored.schema, sum(stored.sizes.values())))
            self.names, names = parts[0][0].names, stored.schema.names
            if not self.arrow and (repeats := [x for x, n in Counter(names).items() if n > 1]):
                raise InputError(
                    f"{path.name} repeats the column name {listed(repeats)}; rename them"
                )
            columns = sorted(set(names) ^ set(self.names))
            if columns or list(self._keys(path)) != list(self._keys(self.files[0])):
                how = (
                    f"differ in the columns {listed(columns)}" if columns else "have different keys"
                )
                raise InputError(
                    f"{path.relative_to(self.root)} and {self.files[0].relative_to(self.root)} "
                    f"{how}; keep only files of one table in the folder"
                )
        return parts

    def _plan(self, number: int) -> list[_Chunk]:
        path, line = self.files[number], self.starts[number]
        stored, count = self._stored(path), self.starts[number + 1] - line
        width = max(stored.width, len(self.layout.roles.names))
        step = block_rows((count, width), 8 * width)
        # A list is held twice while it is stacked.
        blocks = _WHOLE_BLOCKS // 2 if self.layout.vector else _WHOLE_BLOCKS
        most = step if self.arrow else max(blocks * step, _WHOLE_COLUMN * len(self.names) // width)
        plan: list[_Chunk] = []
        for part, rows in stored.sizes.items():
            if rows > most and not self.remote:
                cuts = ((skip, min(step, rows - skip)) for skip in range(0, rows, step))
                plan += [_Chunk(path, (part,), line + skip, size, skip) for skip, size in cuts]
            elif plan and plan[-1].skip is None and plan[-1].rows + rows <= step:
                last = plan.pop()
                plan.append(last._replace(parts=(*last.parts, part), rows=last.rows + rows))
            else:
                plan.append(_Chunk(path, (part,), line, rows))
            line += rows
        return plan

    def _may_hold_summaries(self, texts: list[int]) -> bool:
        """Whether the first row or the last is named like one. Only the text is read."""
        top = next(self._fetches([self.plan[0]._replace(rows=1, skip=0)]))(texts)
        end = self._fetches([x for x in self.plan if x[:2] == self.plan[-1][:2]])
        (bottom,) = deque((fetch(texts) for fetch in end), 1)
        return any(names_a_summary(str(x[-1].as_py()).strip()) for x in (*top, *bottom))

    def _walk(self, start: int) -> Iterator[tuple[int, _Chunk]]:
        while self.plan[start].skip:
            start -= 1
        fetches = self._fetches([chunk for chunk in self.plan[start:] if chunk.skip is not None])
        usual = 0
        for number, chunk in enumerate(self.plan[start:], start):
            usual = usual if chunk.skip else chunk.rows
            if chunk.skip is not None:
                with file_errors(chunk.path.name):
                    parsed = read_columns(next(fetches), chunk.line, chunk.rows, self.layout, usual)
            yield number, chunk if chunk.skip is None else chunk._replace(parsed=parsed)

    def _fetches(self, chunks: Sequence[_Chunk]) -> Iterator[Fetch]:
        """For each of some consecutive chunks, what gives its columns, and those of its folders."""
        for chunk in chunks:
            if not chunk.skip:
                rows = 0 if chunk.skip is None else chunk.rows
                fetch = self._stored(chunk.path).fetcher(chunk.parts, self.names, rows)
            keys = dict(enumerate(self._keys(chunk.path).values(), len(self.names)))
            yield partial(_with_keys, fetch, keys, chunk.rows)

    def _stored(self, path: Path) -> ParquetParts | ArrowParts:
        return self.arrow or _parquet(path, path.stat().st_mtime_ns, path.stat().st_size)

    def _keys(self, path: Path) -> dict[str, str]:
        pairs = (folder.partition("=") for folder in path.relative_to(self.root).parts[:-1])
        return {key: unquote(value) for key, _, value in pairs if value and key not in self.names}

    def _naming(self, path: Path) -> Any:
        """The caller names the root, so only a file within it needs naming."""
        return nullcontext() if path == self.root else file_errors(path.name)


def _with_keys(fetch: Fetch, keys: dict[int, str], rows: int, places: Sequence[int]) -> list[Any]:
    stored = iter(fetch([place for place in places if place not in keys]))
    given = {x: pa.chunked_array([pa.repeat(keys[x], rows)]) for x in places if x in keys}
    return [given[place] if place in given else next(stored) for place in places]


def scan(file: Opened, path: Path, options: Options, remote: bool) -> Reader:
    """The reader of a file or a folder. A ``remote`` worker takes whole parts."""
    for marker, kind in _VERSIONED.items() if path.is_dir() else ():
        if any(path.glob(marker)):
            raise InputError(
                f"this is {kind} table, whose folder also keeps rows that were replaced or "
                "deleted; export its present version as plain Parquet"
            )
    if file.format == "feather" and file.stream.read(6) != b"ARROW1":
        raise UnscannableError("version 1 of Feather can only be read whole; use read_table")
    arrow = None if file.format == "parquet" else ArrowParts(path, file.format == "arrow")
    return ColumnarReader(path, arrow, options, remote)
