"""Files that keep their rows in *parts*: Parquet's row groups, and Arrow's record batches."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from eigenlens.io.tables.formats.reader import UnscannableError
from eigenlens.io.tables.formats.typed import Fetch

# Columns that are not wanted whole are read through buffers of this size.
_BUFFER_BYTES = 2**16
# Lists are decoded this many entries at a time, which stay in the cache.
_LIST_CELLS = 2**17


class ParquetParts:
    """A file's schema, the rows in each part, and the values in a row, lists included."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.metadata = metadata = parquet.read_metadata(source)
        self.schema, self.width = metadata.schema.to_arrow_schema(), metadata.num_columns
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        self.sizes = {number: x.num_rows for number, x in enumerate(groups) if x.num_rows}
        nested = (x for x in self.schema if x.type.num_fields or hasattr(x.type, "storage_type"))
        self.nested = {field.name for field in nested}
        if self.nested and self.sizes:
            group = groups[min(self.sizes)]
            values = sum(group.column(place).num_values for place in range(self.width))
            self.width = values // group.num_rows

    def open(self, buffer: int = 0) -> Any:
        """It reads nothing ahead, so that threads can take different columns of it."""
        options = {"pre_buffer": False, "buffer_size": buffer, "page_checksum_verification": True}
        return parquet.ParquetFile(self.source, metadata=self.metadata, **options)

    def fetcher(self, parts: Sequence[int], names: Sequence[str], rows: int = 0) -> Fetch:
        """Gives columns of these parts. With ``rows``, asking for the same again gives the next."""
        file = self.open(_BUFFER_BYTES if rows or self.nested else 0)

        @cache
        def pieces(*wanted: str) -> Iterator[Any]:
            batches = file.iter_batches(rows, parts, wanted, use_threads=False)
            return _rebatched(batches, rows, sum(self.sizes[part] for part in parts))

        def fetch(places: Sequence[int]) -> Any:
            if not (wanted := [names[place] for place in places]):
                return []
            if rows:
                table = next(pieces(*wanted))
            elif self.nested.isdisjoint(wanted):
                table = file.read_row_groups(parts, wanted, use_threads=False)
            else:  # Arrow holds two levels for each entry, so small batches take half the time.
                step = max(_LIST_CELLS // self.width, 1)
                batches = file.iter_batches(step, parts, wanted, use_threads=False)
                table = pa.Table.from_batches(batches)
            return (table if table.num_columns == len(wanted) else table.select(wanted)).columns

        return fetch


def _rebatched(batches: Iterator[Any], rows: int, total: int) -> Iterator[Any]:
    """Tables of exactly so many rows. Arrow's own batches may be shorter."""
    held: list[Any] = []
    for batch in batches:
        table = pa.Table.from_batches([*held, batch])
        while total and len(table) >= (count := min(rows, total)):
            yield table[:count]
            table, total = table[count:], total - count
        held = table.to_batches() if len(table) else []
    raise ValueError("it has fewer rows than it claims")


class ArrowParts:
    """The same for Arrow. A part goes by its number in a file, and by its offset in a stream."""

    def __init__(self, path: Path, is_stream: bool) -> None:
        self.source, self.is_stream = str(path), is_stream
        opener = pa.ipc.open_stream if is_stream else pa.ipc.open_file
        with pa.OSFile(self.source) as file, pa.memory_map(self.source) as mapped:
            self.schema = opener(mapped).schema
            stored = opener(file, options=pa.ipc.IpcReadOptions(included_fields=[0]))
            if is_stream:
                offsets = (file.tell() for _ in itertools.count())
                sizes = dict(zip(offsets, map(len, stored), strict=False))
            else:
                sizes = {x: len(stored.get_batch(x)) for x in range(stored.num_record_batches)}
        if is_stream and "dictionary<" in str(self.schema.types):
            raise UnscannableError(
                "an Arrow stream with categories can only be read whole; use read_table, or save "
                "it as Feather"
            )
        self.sizes = {part: rows for part, rows in sizes.items() if rows}
        self.width = len(self.schema)

    def table(self, parts: Sequence[int]) -> Any:
        """These parts, mapped anew, so that their pages leave memory with them."""
        with pa.memory_map(self.source) as mapped:
            if not self.is_stream:
                return pa.Table.from_batches(map(pa.ipc.open_file(mapped).get_batch, parts))
            messages = (pa.ipc.read_message(mapped) for _ in map(mapped.seek, parts))
            batches = [pa.ipc.read_record_batch(message, self.schema) for message in messages]
            return pa.Table.from_batches(batches)

    def fetcher(self, parts: Sequence[int], names: Sequence[str], rows: int = 0) -> Fetch:
        """As for Parquet. A compressed part is unpacked once."""
        table = self.table(parts)
        # Only what was unpacked lies in memory that can be written to.
        packed = any(x.is_mutable for x in table.column(0).chunk(0).buffers() if x and x.size)
        starts: dict[Any, Iterator[int]] = defaultdict(lambda: itertools.count(0, rows))

        def fetch(places: Sequence[int]) -> Any:
            chosen = (table if packed or not rows else self.table(parts)).select(places)
            return chosen.slice(next(starts[tuple(places)]), rows or None).columns

        return fetch
