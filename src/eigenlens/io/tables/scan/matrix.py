"""Scanning files that hold one matrix: .npy, HDF5, safetensors, and AnnData's .h5ad."""

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError, require
from eigenlens.core.typing import Array, Tile
from eigenlens.core.wording import quoted
from eigenlens.frames.cells import without_codes
from eigenlens.frames.lookup import unknown
from eigenlens.frames.options import Options
from eigenlens.frames.selection import choose, with_id_column
from eigenlens.frames.table import Table, matrix_frame
from eigenlens.io.tables.formats.arrays import array_key, choose_array, read_npy
from eigenlens.io.tables.formats.omics import cell_table
from eigenlens.io.tables.layout.rows import NO_ROWS, ParsedBlock
from eigenlens.io.tables.scan.reader import Reader, UnscannableError
from eigenlens.sources.containers.dense import DenseSource
from eigenlens.sources.containers.stored import (
    MAPPED,
    PACKED,
    reads_columns,
    row_spans,
    sliced,
    stored_cells,
)

_HEAD_ROWS = 2


class MatrixReader(Reader):
    """A block's ``lines`` are row numbers, from 1.

    ``blank`` is the table without rows. A subclass opens the matrix, and may name the rows.
    """

    blank: Table
    #: The rows that the flags keep, where that is known without the numbers.
    kept: Any = None

    def matrix(self) -> Any:
        """A context in which the matrix can be sliced."""
        raise NotImplementedError

    def rows(self, lines: Any) -> pd.DataFrame:
        """The labels of these rows, indexed by their IDs."""
        return pd.DataFrame(index=pd.Index(lines, name="row"))

    def head(self) -> ParsedBlock:
        first = 0 if self.kept is None else int(self.kept.argmax())
        return self.read(slice(first, min(first + _HEAD_ROWS, self.chunks[-1].stop)))

    def read(self, chunk: slice, columns: slice = slice(None)) -> ParsedBlock:
        with self.matrix() as matrix:
            numbers = self._cells(matrix, chunk, columns)
        lines = np.arange(chunk.start + 1, chunk.stop + 1)
        if self.kept is None or (kept := self.kept[chunk]).all():
            return ParsedBlock(numbers, [], lines)
        return ParsedBlock(numbers[kept], [], lines[kept])

    def raw(self, parsed: ParsedBlock, first_row: int) -> tuple[Table, Sequence[Any]]:
        labels = self.rows(parsed.lines)
        numbers = without_codes(parsed.numbers, self.options.missing)
        values = matrix_frame(numbers, labels.index, list(self.names))
        table = replace(self.blank, values=values, labels=labels, notes=())
        named = table.values.index.name == self.options.id
        return table if named else with_id_column(table, self.options), ()

    def place(self, line: int) -> str:
        return f"row {quoted(self.rows(np.array([line])).index[0])}"

    def _cells(self, matrix: Any, rows: slice, columns: slice) -> Any:
        return sliced(matrix, rows, columns)

    def _measure(self, matrix: Any) -> None:
        if not matrix.shape[0]:
            raise InputError(NO_ROWS)
        self.chunks, self.stored = row_spans(matrix), matrix.dtype
        self.stored_cells, self.by_columns = stored_cells(matrix), reads_columns(matrix)
        self.names, self.notes = tuple(self.blank.values.columns), self.blank.notes
        self.counts = [
            span.stop - span.start if self.kept is None else int(self.kept[span].sum())
            for span in self.chunks
        ]


class NpyReader(MatrixReader):
    """Each block is mapped on its own, so its pages leave memory with it."""

    cost = MAPPED

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.options = path, options
        with self.matrix() as matrix:
            _check_matrix(matrix)
            table = read_npy(path, replace(options, missing=())).table
            self.blank = replace(
                table, values=table.values.iloc[:0].copy(), labels=table.labels[:0]
            )
            self._measure(matrix)
            self._offset = matrix.offset if matrix.flags.c_contiguous else None

    @contextmanager
    def matrix(self) -> Iterator[Any]:
        yield np.load(self.path, mmap_mode="r")

    def _cells(self, matrix: Any, rows: slice, columns: slice) -> Any:
        return np.asarray(matrix[rows, columns])

    def values(self, parsed: ParsedBlock, first_row: int, columns: Sequence[str]) -> Tile:
        numbers = super().values(parsed, first_row, columns)
        whole = numbers is parsed.numbers and numbers.shape[1] == len(self.names)
        if whole and self._offset is not None:
            start = self._offset + (int(parsed.lines[0]) - 1) * numbers[0].nbytes
            return _RowsInFile(numbers, self.path, start)
        return numbers


class _RowsInFile(DenseSource):
    """Mapped rows whose tiles are read instead, which from a disk is twice as fast as faulting."""

    file: Any
    offset: int
    lock: Any

    def __init__(self, mapped: Array, path: Path, offset: int) -> None:
        # One open file for all the tiles lets the system read ahead while they are multiplied.
        file = path.open("rb")
        super().__init__(mapped, file=file, offset=offset, lock=threading.Lock())
        weakref.finalize(mapped, file.close)

    def read(self, rows: slice) -> Array:
        wanted = range(self.shape[0])[rows]
        if wanted.step != 1:
            return super().read(rows)
        out = np.empty((len(wanted), self.width), self.values.dtype)
        with self.lock:
            self.file.seek(self.offset + wanted.start * self.width * out.itemsize)
            if self.file.readinto(out.data) != out.nbytes:
                raise InputError(f"{self.file.name} must not change while it is read")
        return out

    def guess_rows(self, count: int) -> Array:
        """The first rows: seeking would stop the reading ahead, and a poor guess is corrected."""
        return self.read(slice(count))


class DatasetReader(MatrixReader):
    """The matrix stays in the file. The vectors that describe it are read whole."""

    cost = PACKED

    def __init__(self, opener: Callable[[Path], Any], path: Path, options: Options) -> None:
        self.opener, self.path, self.options = opener, path, options
        with opener(path) as arrays:
            self.member = array_key(arrays, options)
            matrix = arrays[self.member]
            _check_matrix(matrix)
            stand_in = np.broadcast_to(np.zeros((), matrix.dtype), matrix.shape)
            table = choose_array(arrays, replace(options, missing=()), stand_in).table
            self.cells = table.labels
            self.blank = replace(table, values=table.values.iloc[:0].copy(), labels=self.cells[:0])
            self._measure(matrix)

    @contextmanager
    def matrix(self) -> Iterator[Any]:
        with self.opener(self.path) as arrays:
            yield arrays[self.member]

    def rows(self, lines: Any) -> pd.DataFrame:
        return self.cells.iloc[lines - 1]


def _check_matrix(matrix: Any) -> None:
    if matrix.ndim != 2 or matrix.dtype.kind not in "iuf" or not matrix.dtype.isnative:
        raise UnscannableError(
            f"the array holds {matrix.dtype} in shape {matrix.shape}; to be scanned it must be a "
            "matrix of numbers in this machine's byte order, so use read_table"
        )


class AnnDataReader(MatrixReader):
    """The matrix stays in the file. ``obs`` and ``var`` are read whole."""

    cost = PACKED
    numbered = False

    def __init__(self, path: Path, options: Options) -> None:
        read = require("anndata.io", "omics").read_elem
        self.path, key = path, (options.key or "X").replace("raw.X", "raw")
        with require("h5py", "omics").File(path, "r") as file:
            members = {"X": "X", "raw": "raw/X"}
            members |= {name: f"layers/{name}" for name in file.get("layers", ())}
            members = {name: member for name, member in members.items() if member in file}
            if key not in members:
                raise unknown("--key", key, members, "layer")
            self.member = members[key]
            cells, genes = read(file["obs"]), read(file["raw/var" if key == "raw" else "var"])
        by_gene = cell_table(np.empty((0, len(genes))), cells.iloc[:0], genes, options)
        by_cell = cell_table(np.empty((len(cells), 0)), cells, genes.iloc[:0], options)
        self.cells = by_cell.labels
        # Flags on the rows' labels are settled here, so that no pass needs to build a frame.
        on_rows = Options(where=options.where, drop_row=options.drop_row)
        chosen, left = choose(by_cell, on_rows)
        self.kept = self.cells.index.isin(chosen.labels.index)
        self.options = replace(options, where=left.where, drop_row=left.drop_row)
        self.blank = by_gene.noting(*chosen.notes, f'Layer "{key}".')
        with self.matrix() as matrix:
            self._measure(matrix)

    @contextmanager
    def matrix(self) -> Iterator[Any]:
        with require("h5py", "omics").File(self.path, "r") as file:
            stored = file[self.member]
            dense = hasattr(stored, "dtype")
            yield stored if dense else require("anndata.io", "omics").sparse_dataset(stored)

    def rows(self, lines: Any) -> pd.DataFrame:
        return self.cells.iloc[lines - 1]
