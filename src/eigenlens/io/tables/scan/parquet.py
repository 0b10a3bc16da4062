"""Scanning a Parquet file, or a folder of them.

A small row group is one block, which one thread reads. A large one is read in order, a block at a
time, so that its size does not set the memory; the threads then share each block's columns.
"""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from eigenlens.core.errors import InputError, file_errors
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, listed
from eigenlens.frames.options import Options
from eigenlens.io.tables.formats.parquet import (
    BUFFER_BYTES,
    batches_of,
    columns_of,
    first_rows,
    open_parquet,
    row_width,
)
from eigenlens.io.tables.formats.typed import (
    Fetch,
    as_label,
    flat_columns,
    number_type,
    read_arrow,
    read_columns,
    typed_layout,
)
from eigenlens.io.tables.layout.rows import NO_ROWS, ParsedBlock
from eigenlens.io.tables.layout.summaries import names_summary, without_summaries
from eigenlens.io.tables.scan.reader import SequentialChunks, TabularReader
from eigenlens.sources.containers.stored import MAPPED, PACKED, block_rows

_SUFFIXES = (".parquet", ".parq", ".pq")
_VERSIONED = {
    "_delta_log": "a Delta Lake",
    "metadata/*.metadata.json": "an Iceberg",
    ".hoodie": "a Hudi",
}
# A row group of up to this many blocks is read whole.
_WHOLE_BLOCKS = 4
# So is one with this many values to a column, which is less than Arrow holds for an open column.
_WHOLE_COLUMN = 2**15


class _Chunk(NamedTuple):
    """Row groups of a file; or, with ``skip``, the ``rows`` of one that follow so many."""

    path: Path
    groups: tuple[int, ...]
    line: int
    rows: int
    skip: int | None = None
    parsed: ParsedBlock | None = None
    last: bool = False

    @property
    def first(self) -> bool:
        return self.line == 1


def parquet_files(folder: Path) -> list[Path]:
    """The Parquet files in and below a folder, with part 2 before part 10."""

    def is_parquet(path: Path) -> bool:
        if not path.is_file() or any(x[0] in "._" for x in path.relative_to(folder).parts):
            return False
        with path.open("rb") as file:
            return path.suffix.lower() in _SUFFIXES or file.read(4) == b"PAR1"

    def numbers_first(path: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix())

    return sorted(filter(is_parquet, folder.rglob("*")), key=numbers_first)


class ParquetReader(TabularReader):
    """Rows are numbered through all the files. Folders named ``key=value`` give a label."""

    cost = PACKED

    def __init__(self, path: Path, options: Options, whole_groups: bool = False) -> None:
        self.root, self.files = path, parquet_files(path) if path.is_dir() else [path]
        for marker, kind in _VERSIONED.items() if path.is_dir() else ():
            if any(path.glob(marker)):
                raise InputError(
                    f"this is {kind} table, whose folder also keeps rows that were replaced or "
                    "deleted; export its present version as plain Parquet"
                )
        if not self.files:
            raise InputError("this folder holds no Parquet file; give a file, or such a folder")
        schemas, self.starts, plan = [], [1], []
        for file in self.files:
            with self._naming(file):
                metadata = _metadata(file)
            schemas.append(metadata.schema.to_arrow_schema())
            self.order: list[str] = schemas[0].names
            _check_columns(file, schemas[-1], self.files[0], schemas[0])
            if list(self._keys(file)) != list(self._keys(self.files[0])):
                raise InputError(
                    f"{file.relative_to(path)} and {self.files[0].relative_to(path)} lie in "
                    "folders with different keys; keep only files of one table in the folder"
                )
            plan += _plan(file, metadata, self.starts[-1], whole_groups)
            self.starts.append(self.starts[-1] + metadata.num_rows)
        if not plan:
            raise InputError(NO_ROWS)
        with self._naming(first := plan[0].path):
            self._first = first_rows(_open(first)).select(self.order)
        for key, value in self._keys(first).items():
            self._first = self._first.append_column(key, _repeated(value, len(self._first)))
        parts = list(zip(schemas, np.diff(self.starts).tolist(), strict=True))
        super().__init__(typed_layout(self._first.column, options, parts, self._first.schema))
        if (vector := self.layout.vector) is not None:
            self.cost = MAPPED  # One long column is decoded about as fast as it is copied.
        measured = set(self.names) if vector is None else {vector}
        self.stored = number_type(x.type for each in schemas for x in each if x.name in measured)
        with self._naming(plan[-1].path):
            plan[-1] = plan[-1]._replace(last=_may_end_in_total(plan[-1], schemas[0]))
        in_batches = any(chunk.skip is not None for chunk in plan)
        self.chunks = SequentialChunks(partial(self._walk, plan), len(plan)) if in_batches else plan
        self.counts = [chunk.rows for chunk in plan]
        if any(names_summary(str(text[0].as_py())) for text in self._first_texts()):
            self.counts = [len(self.read(self.chunks[0]).lines), *self.counts[1:]]
        if plan[-1].last:
            self.counts = [*self.counts[:-1], len(self.read(self.chunks[len(plan) - 1]).lines)]
        if path.is_dir():
            self.notes += (f"{counted(len(self.files), 'Parquet file')}.",)

    def first_rows(self) -> ParsedBlock:
        return without_summaries(read_arrow(self._first, self.layout), self.layout)

    def _first_texts(self) -> Iterator[Any]:
        flat = flat_columns(self._first.schema)
        return (self._first.column(flat[place]) for place in self.layout.roles.texts)

    def id_blocks(self) -> Iterator[tuple[Array, Any]]:
        schema = self._first.schema
        name = schema.names[flat_columns(schema)[self.layout.roles.texts[0]]]
        if name not in self.order:
            yield from super().id_blocks()
            return
        for path, line in zip(self.files, self.starts, strict=False):
            for batch in _open(path).iter_batches(columns=[name]):
                yield np.arange(line, line := line + len(batch)), as_label(pa.table(batch)[0])

    def rows(self, chunk: _Chunk) -> ParsedBlock:
        if chunk.parsed is not None:
            return chunk.parsed
        with self._naming(chunk.path):
            file = _open(chunk.path, 0 if self.layout.vector is None else BUFFER_BYTES)
            return self._parsed(chunk, file, columns_of(file, chunk.groups), chunk.rows)

    def place(self, line: int) -> str:
        number = int(np.searchsorted(self.starts, line, side="right")) - 1
        within = f" of {self.files[number].relative_to(self.root)}" if self.root.is_dir() else ""
        return f"row {line - self.starts[number] + 1}{within}"

    def _walk(self, plan: Sequence[_Chunk], start: int) -> Iterator[tuple[int, _Chunk]]:
        while plan[start].skip:
            start -= 1
        for number, chunk in enumerate(plan[start:], start):
            parsed = None
            with file_errors(chunk.path.name):
                if chunk.skip == 0:
                    file, usual = _open(chunk.path), chunk.rows
                    fetch = batches_of(file, chunk.groups[0], usual)
                if chunk.skip is not None:
                    parsed = self._parsed(chunk, file, fetch, usual)
            yield number, chunk._replace(parsed=parsed)

    def _parsed(self, chunk: _Chunk, file: Any, stored: Fetch, usual: int) -> ParsedBlock:
        """The file's columns in the first file's order, and then those that its folders give."""
        if not self.root.is_dir():
            schema = self._first.schema
            return read_columns(schema, stored, chunk.line, chunk.rows, self.layout, usual)
        own, keys = file.schema_arrow, self._keys(chunk.path)
        places, values = [own.get_field_index(name) for name in self.order], list(keys.values())
        schema = pa.schema([*map(own.field, places), *((key, pa.string()) for key in keys)])

        def fetch(wanted: Sequence[int]) -> list[Any]:
            fetched = iter(stored([places[at] for at in wanted if at < len(places)]))
            return [
                next(fetched)
                if at < len(places)
                else _repeated(values[at - len(places)], chunk.rows)
                for at in wanted
            ]

        return read_columns(schema, fetch, chunk.line, chunk.rows, self.layout, usual)

    def _keys(self, path: Path) -> dict[str, str]:
        pairs = (folder.partition("=") for folder in path.relative_to(self.root).parts[:-1])
        return {key: unquote(value) for key, _, value in pairs if value and key not in self.order}

    def _naming(self, path: Path) -> AbstractContextManager[None]:
        """The caller names the root, so only a file within it needs naming."""
        return nullcontext() if path == self.root else file_errors(path.name)


def _repeated(value: str, rows: int) -> Any:
    return pa.chunked_array([pa.repeat(value, rows).dictionary_encode()])


def _plan(path: Path, metadata: Any, line: int, whole_groups: bool) -> list[_Chunk]:
    width = row_width(metadata)
    step = block_rows((metadata.num_rows, width), 8 * width)
    sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    short = _WHOLE_COLUMN * metadata.num_columns // max(width, 1)
    # A list is held twice while it is stacked.
    blocks = _WHOLE_BLOCKS // 2 if width > metadata.num_columns else _WHOLE_BLOCKS
    plan: list[_Chunk] = []
    for group, (rows, first) in enumerate(zip(sizes, accumulate([line, *sizes]), strict=False)):
        if rows > max(blocks * step, short) and not whole_groups:
            for skip in range(0, rows, step):
                plan.append(_Chunk(path, (group,), first + skip, min(step, rows - skip), skip))
        elif plan and plan[-1].skip is None and plan[-1].rows + rows <= step:
            plan[-1] = plan[-1]._replace(
                groups=(*plan[-1].groups, group), rows=plan[-1].rows + rows
            )
        elif rows:
            plan.append(_Chunk(path, (group,), first, rows))
    return plan


def _may_end_in_total(chunk: _Chunk, schema: Any) -> bool:
    """Whether the last row is named like one. Only the columns of text are read."""
    texts = [field.name for field in schema if "string" in str(field.type)]
    if not texts:
        return False
    (batch,) = deque(_open(chunk.path).iter_batches(row_groups=chunk.groups, columns=texts), 1)
    return any(names_summary(str(cells[-1].as_py()).strip()) for cells in batch.columns)


def _check_columns(path: Path, schema: Any, first_path: Path, first: Any) -> None:
    if repeated := [name for name, count in Counter(schema.names).items() if count > 1]:
        raise InputError(f"{path.name} repeats the column name {listed(repeated)}; rename them")
    if differing := set(schema.names) ^ set(first.names):
        raise InputError(
            f"{path.name} and {first_path.name} differ in the columns {listed(sorted(differing))}; "
            "keep only files of one table in the folder"
        )


def _open(path: Path, buffer: int = BUFFER_BYTES) -> Any:
    return open_parquet(path, _metadata(path), buffer)


def _metadata(path: Path) -> Any:
    status = path.stat()
    return _parsed_metadata(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=2)
def _parsed_metadata(path: Path, *_: int) -> Any:
    return parquet.read_metadata(path)
