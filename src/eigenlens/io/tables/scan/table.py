"""A table in a file: a source for the estimators, and a run of small tables for all else."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from eigenlens.core.errors import file_errors
from eigenlens.core.parameters import check_int
from eigenlens.core.progress import track
from eigenlens.core.threads import read_ahead
from eigenlens.core.typing import Array, Tile
from eigenlens.core.wording import counted, listed
from eigenlens.frames.kinds import Scan
from eigenlens.frames.table import Table, without_columns
from eigenlens.io.tables.layout.assemble import is_grouping
from eigenlens.io.tables.layout.rows import ParsedBlock
from eigenlens.io.tables.scan.blocks import BlockProcessor, BlockResult, ScanCounts, Stamps
from eigenlens.io.tables.scan.matrix import MatrixReader
from eigenlens.io.tables.scan.reader import Reader, SequentialChunks, TabularReader
from eigenlens.io.tables.scan.survey import settle_blank_columns, settle_ids
from eigenlens.sources.containers.stored import Numbered, StoredSource
from eigenlens.sources.sampling import random_positions
from eigenlens.sources.source import Source

Result = TypeVar("Result")


class ScannedTable(Scan):
    """What ``scan_table`` returns. It holds no rows: each use reads the file again.

    Attributes
    ----------
    columns : tuple of str
        The measurements.
    head : Table
        The first few rows, which show the columns and labels that every block has.
    name : str
    """

    def __init__(self, reader: Reader, name: str, stamps: Stamps, client: Any = None) -> None:
        self.reader, self.name, self.client, self._stamps = reader, name, client, stamps
        with file_errors(name):
            self._empty = settle_blank_columns(reader)
            first = without_columns(reader.table(reader.head(), 1)[0], self._empty)
        self.columns = tuple(first.values.columns)
        self._counts = ScanCounts(reader.counts, None if reader.filters else reader.counts)
        self.head = self._processor().finished(replace(first, notes=()))

    def __repr__(self) -> str:
        return f"<ScannedTable {self.name}: {counted(len(self.columns), 'measurement')}>"

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and measurements. Counting the rows takes a pass, unless one has been made."""
        self._settle(for_numbers=True)
        if self._counts.sizes is None:
            self._go_through()
        return sum(self._counts.sizes or ()), len(self.columns)

    @property
    def notes(self) -> tuple[str, ...]:
        """How the file is read. What lies below its head is added by ``blocks`` or ``sample``."""
        known, labels = self._counts, self.head.labels.columns
        rows = "" if known.sizes is None else f"{counted(sum(known.sizes), 'row')} and "
        notes = [
            f"Scanned {rows}{counted(len(self.columns), 'numeric column')} from {self.name}, "
            f"a block at a time: {listed(self.columns)}."
        ]
        if len(labels):
            notes.append(f"Kept as labels, not measured: {listed(labels)}.")
        listed_already = {*self.columns, *labels, *self._empty}
        if unused := [name for name in self.reader.names if name not in listed_already]:
            notes.append(f"Left out: {listed(unused)}.")
        notes += without_columns(self.head, self._empty).notes
        if known.sizes and (dropped := sum(known.counts or ()) - sum(known.sizes)):
            notes.append(f"Left out {counted(dropped, 'row')} by the flags.")
        return (*notes, *self.reader.notes, *known.notes)

    def blocks(self) -> Iterator[Table]:
        """The rows in order, as tables that fit in memory.

        Yields
        ------
        Table
        """
        return self.map(lambda block: block)

    def map(self, work: Callable[[Table], Result]) -> Iterator[Result]:
        """``work(block)`` for each block, in order. Several run at once, on the cluster if any.

        An ``InputError`` that names a row of the block gains the row's place in the file.

        Parameters
        ----------
        work : function of a Table

        Yields
        ------
        object
            What ``work`` returned.
        """
        self._settle()
        seen = []
        for result in track(self._results(work), f"Reading {self.name}", len(self.reader.chunks)):
            seen.append(result._replace(result=None))
            if result.size:
                yield result.result
        with file_errors(self.name):
            self._counts.record(seen)

    def sample(self, count: int) -> Table:
        """At most ``count`` rows, drawn at random in one pass, the same each time and in order.

        Parameters
        ----------
        count : int

        Returns
        -------
        Table
        """
        count, random, reader = check_int("count", count), np.random.default_rng(0), self.reader
        if isinstance(reader, MatrixReader) and not reader.filters:
            self._stamps.check()
            drawn = reader.table(self._drawn(count, random), 1)[0]
            return replace(self._processor().finished(drawn), notes=self.notes)
        held: list[Table] = []
        keys, bar = np.empty(0), 1.0
        for block in self.blocks():
            draws = random.random(len(block.values))
            if (low := draws < bar).any():
                held.append(block.with_rows(low))
                keys = np.concatenate([keys, draws[low]])
            if len(keys) > 2 * count:
                bar = np.partition(keys, count)[count]
                held, keys = [_joined(held).with_rows(keys < bar)], keys[keys < bar]
        chosen = _joined(held).with_rows(np.argsort(np.argsort(keys)) < count)
        return replace(chosen, notes=self.notes)

    def take(self, positions: Sequence[int]) -> "ScannedTable":
        """The same table with only these measurements, in this order.

        Parameters
        ----------
        positions : sequence of ints

        Returns
        -------
        ScannedTable
        """
        taken = copy.copy(self)
        taken.columns = tuple(self.columns[position] for position in positions)
        taken.head = taken._processor().finished(self.head)
        return taken

    def source(self) -> Source:
        """The measurements, as the solvers read them.

        Returns
        -------
        Source
        """
        self._settle(for_numbers=True)
        reader, known = self.reader, self._counts
        by_id = reader.options.drop_row or any(x.startswith("row") for x in reader.options.where)
        if by_id and known.sizes is None:
            self._go_through()  # To number the rows, and to refuse an ID that names none.
        processor, chunks = self._processor(), Numbered(reader.chunks)
        source: Any = StoredSource(
            chunks,
            processor.values,
            len(self.columns),
            reader.stored,
            known.sizes,
            reader.cost,
        )
        plain = self.columns == reader.names and not (reader.filters or reader.options.missing)
        source = source.with_(
            by_columns=reader.by_columns and plain,
            stored_cells=reader.stored_cells,
            describe=processor.place,
        )
        if self.client is not None:
            from eigenlens.sources.containers.dask import on_cluster

            source = source.with_(mapper=self._map)
            if not isinstance(reader.chunks, SequentialChunks):
                source = on_cluster(source, self.client)
        return source.with_(names=self.columns)

    def _map(self, work: Callable[[Any], Result], items: Any) -> Iterator[Result]:
        if self.client is None:
            return read_ahead(work, items)
        from eigenlens.sources.containers.dask import cluster_map

        return cluster_map(self.client, work, items)

    def _go_through(self) -> None:
        for _ in self.map(lambda _: None):
            pass

    def _processor(self) -> BlockProcessor:
        # A worker may have a copy of the file, and a folder has too many to check for each block.
        single = self.client is None and len(getattr(self.reader, "files", ())) < 2
        stamps = self._stamps if single else Stamps()
        return BlockProcessor(self.reader, self.name, self.columns, self._counts.counts, stamps)

    def _settle(self, for_numbers: bool = False) -> None:
        """Before a pass, check the file and, once, its IDs if they could matter."""
        self._stamps.check()
        reader = self.reader
        if not isinstance(reader, TabularReader) or reader.numbered or self._counts.has_ids:
            return
        harmless = reader.options.duplicates == "rename" or is_grouping(reader.layout, 1, 1)
        if for_numbers and harmless and not reader.filters:
            return
        with file_errors(self.name):
            settle_ids(reader)
            first = replace(reader.table(reader.head(), 1)[0], notes=(), empty=self.head.empty)
        self.head, self._counts.has_ids = self._processor().finished(first), True
        if len(reader.dropped):
            self._counts.sizes = None

    def _results(self, work: Callable[[Table], Any]) -> Iterator[BlockResult]:
        processor, chunks = self._processor(), Numbered(self.reader.chunks)
        if self._counts.counts is not None or not self.reader.numbered:
            yield from self._map(
                lambda item: processor.process(
                    work, processor.parsed(item), processor.first_row(item[0])
                ),
                chunks,
            )
            return
        row = 1  # A row's number is known only once all before it are parsed.
        for parsed in self._map(processor.parsed, chunks):
            yield processor.process(work, parsed, row)
            row += len(parsed.lines)

    def _drawn(self, count: int, random: np.random.Generator) -> ParsedBlock:
        """Rows of a matrix are picked before they become a frame, which is slow if it is sparse."""
        reader = self.reader
        edges = np.cumsum([0, *(reader.counts or ())])
        picks = random_positions(int(edges[-1]), count, random)
        cuts = np.searchsorted(picks, edges)

        def take(item: tuple[int, Any]) -> tuple[Tile, Array]:
            parsed, rows = reader.read(item[1]), picks[cuts[item[0]] : cuts[item[0] + 1]]
            return parsed.numbers[rows - edges[item[0]]], parsed.lines[rows - edges[item[0]]]

        chunks = Numbered(reader.chunks, np.flatnonzero(np.diff(cuts)).tolist())
        numbers, lines = zip(*self._map(take, chunks), strict=True)
        stack = sparse.vstack if sparse.issparse(numbers[0]) else np.vstack
        return ParsedBlock(stack(numbers), [], np.concatenate(lines))


def _joined(tables: Sequence[Table]) -> Table:
    values, labels = (
        pd.concat([getattr(x, name) for x in tables]) for name in ("values", "labels")
    )
    return replace(tables[0], values=values, labels=labels)
