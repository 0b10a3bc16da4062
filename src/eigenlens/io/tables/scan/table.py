"""A table in a file: a source for the estimators, and a run of small tables for all else."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from eigenlens.core.errors import InputError, file_errors
from eigenlens.core.parameters import check_int
from eigenlens.core.progress import track
from eigenlens.core.threads import read_ahead
from eigenlens.core.typing import Tile
from eigenlens.core.wording import MOST_NAMED, counted, listed
from eigenlens.frames.doubts import missing_codes
from eigenlens.frames.kinds import Scan
from eigenlens.frames.table import Table, is_sparse, without_columns
from eigenlens.io.tables.formats.reader import Reader, SequentialChunks, UnscannableError
from eigenlens.io.tables.formats.vectors import with_printed_vector
from eigenlens.io.tables.layout.blocks import ParsedBlock
from eigenlens.io.tables.layout.checks import settle_ids
from eigenlens.io.tables.scan.passes import (
    Chosen,
    chosen_block,
    refuse_codes_in_file,
    settle_blank_columns,
)
from eigenlens.io.tables.scan.sampling import matrix_sample, reservoir_sample
from eigenlens.sources.containers.stored import Numbered, StoredSource
from eigenlens.sources.source import Source

Result = TypeVar("Result")


@dataclass
class _Learnt:
    """What passes have shown of the whole file."""

    #: Each block's rows after the flags.
    sizes: Sequence[int] | None = None
    notes: Sequence[str] = ()
    ids_settled: bool = False
    #: Columns in which what looked like a missing code proved usual.
    uncoded: set[str] = field(default_factory=set)


class ScannedTable(Scan):
    """What ``scan_table`` returns. Each use reads the file again, a block at a time.

    Attributes
    ----------
    columns : tuple of str
        The measurements.
    name : str
    """

    def __init__(
        self, reader: Reader, name: str, files: Sequence[Path] = (), client: Any = None
    ) -> None:
        self.reader, self.name, self.client = reader, name, client
        self._stamps = {path: _stamp(path) for path in files}
        self._learnt = _Learnt(None if self._filters else reader.counts)
        with file_errors(name):
            self._first = reader.head()
            if with_printed_vector(reader.layout, self._first)[0] is not reader.layout:
                raise UnscannableError("vectors as text cannot be scanned; use read_table")
            layout = reader.layout
            self._empty = (
                () if layout.options.features else settle_blank_columns(reader, self._first)
            )
            self._first = self._first if reader.layout is layout else reader.head()
            table = self._chosen(self._first).table
            self.columns = tuple(table.values.columns.difference(self._empty, sort=False))
            self._refuse_codes(table.values, table.values.columns)

    def __repr__(self) -> str:
        return f"<ScannedTable {self.name}: {counted(len(self.columns), 'measurement')}>"

    def __getstate__(self) -> dict[str, Any]:
        """A worker runs nothing elsewhere, and may have its own copy of the file."""
        return vars(self) | ({} if self.client is None else {"client": None, "_stamps": {}})

    @property
    def head(self) -> Table:
        """The first few rows, which show the columns and labels that every block has."""
        return replace(self._finished(self._chosen(self._first).table), notes=(), empty=self._empty)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and measurements. Counting the rows takes a pass, unless one has been made."""
        self._settle_ids(for_numbers=True)
        return sum(self._sizes()), len(self.columns)

    @property
    def notes(self) -> tuple[str, ...]:
        """How the file is read. What lies below its head is added by ``blocks`` or ``sample``."""
        head, sizes, layout = self.head, self._learnt.sizes, self.reader.layout
        rows = "" if sizes is None else f"{counted(sum(sizes), 'row')} and "
        notes = [
            f"Scanned {rows}{counted(len(self.columns), 'numeric column')} from {self.name}, "
            f"a block at a time: {listed(self.columns)}."
        ]
        if len(labels := head.labels.columns):
            notes.append(f"Kept as labels, not measured: {listed(labels)}.")
        unused = layout.columns.difference([*self.columns, *labels, *self._empty], sort=False)
        if len(unused):
            notes.append(f"Left out: {listed(unused)}.")
        notes += without_columns(head, list(self._empty)).notes
        if sizes and (dropped := sum(self.reader.counts or ()) - sum(sizes)):
            notes.append(f"Left out {counted(dropped, 'row')} by the flags.")
        return (*notes, *layout.notes, *self._learnt.notes)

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
        self._settle_ids()
        counts, sizes, absent = [], [], set(self.reader.layout.options.drop_row)
        notes: dict[str, None] = {}
        results = track(self._results(work), f"Reading {self.name}", len(self.reader.chunks))
        for result, count, size, said, lacks in results:
            counts.append(count)
            sizes.append(size)
            notes |= dict.fromkeys(said)
            absent &= set(lacks)
            if size:
                yield result
        if absent:
            raise InputError(
                f"{self.name}: --drop-row names {listed(sorted(absent))}, which no row is called"
            )
        if not any(sizes):
            raise InputError(f"{self.name}: no row is left; check the file, --where and --drop-row")
        more = ["Later blocks have more notes of these kinds."] if len(notes) > MOST_NAMED else []
        self.reader.counts, self._learnt.sizes = counts, sizes
        self._learnt.notes = [*notes][:MOST_NAMED] + more

    def sample(self, count: int) -> Table:
        """At most ``count`` rows, drawn at random in one pass, the same each time and in order.

        Parameters
        ----------
        count : int

        Returns
        -------
        Table
        """
        count, layout = check_int("count", count), self.reader.layout
        if layout.is_matrix and not (layout.roles.texts or layout.rows is None or self._filters):
            self._settle_ids()
            drawn = matrix_sample(self.reader.chunks, self._sizes(), self._parsed, self._map, count)
            return replace(self._finished(self._chosen(drawn).table), notes=self.notes)
        return replace(reservoir_sample(self.blocks(), count), notes=self.notes)

    def take(self, positions: Sequence[int]) -> "ScannedTable":
        """The same table with only these measurements, in this order.

        Parameters
        ----------
        positions : sequence of ints

        Returns
        -------
        ScannedTable
        """
        taken = object.__new__(ScannedTable)
        vars(taken).update(vars(self), columns=tuple(self.columns[x] for x in positions))
        return taken

    def source(self) -> Source:
        """The measurements, as the solvers read them.

        Returns
        -------
        Source
        """
        self._settle_ids(for_numbers=True)
        reader, layout = self.reader, self.reader.layout
        if layout.options.drop_row or any(x.startswith("row") for x in layout.options.where):
            self._sizes()  # To number the rows, and to refuse an ID that names none.
        changed = self._filters or layout.options.missing or self.columns != tuple(layout.columns)
        source: Any = StoredSource(
            Numbered(reader.chunks),
            self._values,
            len(self.columns),
            np.dtype(layout.dtype),
            self._learnt.sizes,
            reader.cost,
            by_columns=reader.by_columns and not changed,
            stored_cells=reader.stored_cells,
            describe=self._place,
            mapper=None if self.client is None else self._map,
        )
        if self.client is not None and not isinstance(reader.chunks, SequentialChunks):
            from eigenlens.sources.containers.dask import on_cluster

            source = on_cluster(source, self.client)
        return source.with_(names=self.columns)

    @property
    def _filters(self) -> bool:
        return bool(self.reader.layout.options.where or self.reader.layout.options.drop_row)

    def _map(self, work: Callable[[Any], Result], items: Any) -> Iterator[Result]:
        if self.client is None:
            return read_ahead(work, items)
        from eigenlens.sources.containers.dask import cluster_map

        return cluster_map(self.client, work, items)

    def _sizes(self) -> Sequence[int]:
        if self._learnt.sizes is None:
            list(self.map(lambda _: None))
        return self._learnt.sizes or ()

    def _results(self, work: Callable[[Table], Any]) -> Iterator[tuple[Any, ...]]:
        """Each block's result, its rows before and after the flags, notes, and ``absent``."""

        def process(parsed: ParsedBlock, first_row: int) -> tuple[Any, ...]:
            with file_errors(self.name, damage=False):
                table, lines, absent = self._chosen(parsed, first_row)
                self._refuse_codes(table.values, table.values.columns)
            try:
                result = work(self._finished(table)) if len(lines) else None
            except InputError as error:
                if error.row is None or len(lines := lines[table.values.index == error.row]) != 1:
                    raise
                place = f"{self.name}, {self.reader.place(int(lines[0]))}"
                raise type(error)(f"{place}: {error}", error.row) from error.__cause__
            return result, len(parsed.lines), len(lines), table.notes, absent

        reader, row = self.reader, 1
        if reader.counts is not None or reader.layout.roles.id is not None:
            chunks = Numbered(reader.chunks)
            yield from self._map(lambda x: process(self._parsed(x[1]), self._row(x[0])), chunks)
            return
        for parsed in self._map(self._parsed, reader.chunks):
            yield process(parsed, row)  # A row's number depends on all the rows before.
            row += len(parsed.lines)

    def _parsed(self, chunk: Any, **more: Any) -> ParsedBlock:
        if len(self._stamps) == 1:  # A folder has too many files to check for each block.
            self._check_files()
        with file_errors(self.name):
            return self.reader.read(chunk, **more)

    def _row(self, number: int) -> int:
        """The number of a chunk's first row. If that is unknown, nothing depends on it."""
        return 1 + sum((self.reader.counts or ())[:number])

    def _chosen(self, parsed: ParsedBlock, first_row: int = 1) -> Chosen:
        return chosen_block(parsed, self.reader.layout, first_row)

    def _finished(self, table: Table) -> Table:
        if tuple(table.values.columns) != self.columns:
            names = list(self.columns)
            annotations = table.annotations.loc[names]
            table = replace(table, values=table.values[names], annotations=annotations)
        return replace(table, name=self.name)

    def _values(self, item: tuple[int, Any], **more: Any) -> Tile:
        """The measurements of a chunk's chosen rows. No frame is built unless a flag needs one."""
        parsed, layout = self._parsed(item[1], **more), self.reader.layout
        with file_errors(self.name, damage=False):
            if parsed.bad_cells or self._filters or layout.options.missing:
                frame = self._finished(self._chosen(parsed, self._row(item[0])).table).values
                numbers = frame.sparse.to_coo().tocsr() if is_sparse(frame) else frame.to_numpy()
            elif self.columns != tuple(layout.columns):
                numbers = parsed.numbers[:, layout.columns.get_indexer(self.columns)]
            else:
                numbers = self.reader.cells(parsed)
            self._refuse_codes(numbers, self.columns)
        return numbers

    def _place(self, number: int, row: int) -> str:
        """Where in the file one of a chunk's chosen rows is."""
        lines = self._chosen(self._parsed(self.reader.chunks[number]), self._row(number)).lines
        return f"{self.reader.place(int(lines[row]))} of {self.name}"

    def _check_files(self) -> None:
        if changed := [path for path, stamp in self._stamps.items() if _stamp(path) != stamp]:
            raise InputError(
                f"{changed[0].name} is not what it was when the scan began; a file must not change "
                "while it is read, so scan it again"
            )

    def _settle_ids(self, for_numbers: bool = False) -> None:
        """Before a pass, check the files and, once, the IDs if they could matter."""
        self._check_files()
        reader = self.reader
        roles, rule = reader.layout.roles, reader.layout.options.duplicates
        harmless = rule == "rename" or (rule == "error" and roles.id_is_guess)
        needless = for_numbers and harmless and not self._filters
        if roles.id is None or self._learnt.ids_settled or needless:
            return
        with file_errors(self.name):
            reader.layout = settle_ids(reader.layout, reader.id_blocks)
        self._first, self._learnt.ids_settled = self._first.without(reader.layout.dropped), True
        if len(reader.layout.dropped):
            reader.counts = self._learnt.sizes = None

    def _refuse_codes(self, numbers: Any, columns: Sequence[str]) -> None:
        """What looks like a code in one block may be usual in others, so a pass decides."""
        layout = self.reader.layout
        found = (
            [] if layout.is_matrix else missing_codes(np.asarray(numbers), columns, layout.options)
        )
        if names := [*dict.fromkeys(x for _, x in found if x not in self._learnt.uncoded)]:
            refuse_codes_in_file(self.reader, names)
            self._learnt.uncoded.update(names)


def _stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ino
