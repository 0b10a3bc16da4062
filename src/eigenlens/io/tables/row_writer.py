"""Writing a result for each row, block by block, as Parquet, ``.npy`` or CSV."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenlens.core.atomic import atomic_path
from eigenlens.core.errors import InputError
from eigenlens.io.tables.csv_writer import csv_blocks
from eigenlens.io.tables.formats.detect import PARQUET_SUFFIXES, parquet_files

# A file with one of these names would not hold what it promises.
_OTHER_SUFFIXES = (
    *(".gz", ".tsv", ".xls", ".xlsx", ".mat", ".npz", ".h5", ".h5ad", ".hdf5"),
    *(".arrow", ".feather", ".safetensors", ".json", ".jsonl"),
)

#: Takes a block of numbers, and the columns that go beside them.
Write = Callable[[pd.DataFrame, pd.DataFrame], None]


@dataclass(frozen=True)
class RowFormat:
    """How the rows are stored.

    Attributes
    ----------
    dtype
        The type of the numbers. None keeps theirs.
    vector
        In Parquet, the name of the one list column that holds them. None gives each a column.
    types
        In Parquet, the Arrow types of the ID and the labels, where they should be restored.
    """

    dtype: Any = None
    vector: str | None = None
    types: Mapping[str, Any] = field(default_factory=dict)


def check_row_file(path: Path) -> None:
    """Refuse the name of a format that is not written."""
    if path.suffix.lower() in _OTHER_SUFFIXES:
        raise InputError(f"--out is {path}; end the name in .csv, .parquet or .npy")


@contextmanager
def row_blocks(path: Path, form: RowFormat) -> Iterator[Write]:
    """A function that appends rows. The file appears when the block ends without an error."""
    suffix = path.suffix.lower()
    blocks: Callable[[Path, RowFormat], AbstractContextManager[Write]] = (
        _parquet if suffix in PARQUET_SUFFIXES else _npy if suffix == ".npy" else _csv
    )
    with blocks(path, form) as write:
        yield lambda rows, beside: write(_in_type(rows, form.dtype), _renamed(beside, rows, form))


def stored_types(path: Path) -> dict[str, Any]:
    """The integer columns of a Parquet file or folder. Reading turns an ID among them into text."""
    from pyarrow import parquet

    if not (path.is_dir() or path.suffix.lower() in PARQUET_SUFFIXES):
        return {}
    try:
        schema = parquet.read_schema(parquet_files(path)[0] if path.is_dir() else path)
    except (OSError, IndexError, pa.ArrowInvalid):
        return {}
    return {x.name: x.type for x in schema if pa.types.is_integer(x.type)}


def _in_type(rows: pd.DataFrame, dtype: Any) -> pd.DataFrame:
    if dtype is None or (values := rows.to_numpy()).dtype == dtype:
        return rows
    try:
        with np.errstate(over="raise"):
            return pd.DataFrame(values.astype(dtype), rows.index, rows.columns, copy=False)
    except FloatingPointError:
        raise InputError(
            f"a result is too large for {np.dtype(dtype)}; ask for --dtype float64"
        ) from None


def _renamed(beside: pd.DataFrame, rows: pd.DataFrame, form: RowFormat) -> pd.DataFrame:
    """Labels give way where a name is taken."""
    taken = [name for name in beside.columns if name in rows.columns or name == form.vector]
    return beside.rename(columns={name: f"label_{name}" for name in taken}) if taken else beside


@contextmanager
def _csv(path: Path, _: RowFormat) -> Iterator[Write]:
    def joined(rows: pd.DataFrame, beside: pd.DataFrame) -> pd.DataFrame:
        # Arrow cannot print float16.
        rows = rows.astype(np.float32) if np.float16 in set(rows.dtypes[:1]) else rows
        return rows.assign(**{str(name): column.array for name, column in beside.items()})

    with csv_blocks(path) as write:
        yield lambda rows, beside: write(joined(rows, beside))


@contextmanager
def _npy(path: Path, _: RowFormat) -> Iterator[Write]:
    """NumPy leaves room in a header for the count of rows to grow, so it is written again last."""
    header: dict[str, Any] = {}
    with atomic_path(path) as temporary, temporary.open("wb") as file:

        def write(rows: pd.DataFrame, _: pd.DataFrame) -> None:
            values = np.ascontiguousarray(rows.to_numpy())
            if not header:
                header.update(np.lib.format.header_data_from_array_1_0(values[:0]))
                np.lib.format.write_array_header_1_0(file, header)
            header["shape"] = header["shape"][0] + len(values), values.shape[1]
            file.write(values.data)

        yield write
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header)


@contextmanager
def _parquet(path: Path, form: RowFormat) -> Iterator[Write]:
    from pyarrow import parquet

    with atomic_path(path) as temporary, ExitStack() as stack:
        writers: list[Any] = []
        pending: list[Future[None]] = []

        def write(rows: pd.DataFrame, beside: pd.DataFrame) -> None:
            table, others = _arrow_table(rows, beside, form)
            if not writers:
                # Floats do not compress, and looking for repeats among them takes most of the time.
                writer = parquet.ParquetWriter(
                    temporary,
                    table.schema,
                    compression=dict.fromkeys(others, "snappy"),
                    use_dictionary=others[1:],
                    write_statistics=others,
                )
                writers.append(stack.enter_context(writer))
            # One block is encoded while the caller reads the next.
            finish()
            pending.append(behind.submit(writers[0].write_table, table.cast(writers[0].schema)))

        def finish() -> None:
            if pending:
                pending.pop().result()

        with ThreadPoolExecutor(1) as behind:
            yield write
            finish()


def _arrow_table(
    rows: pd.DataFrame, beside: pd.DataFrame, form: RowFormat
) -> tuple[Any, list[str]]:
    """The block, and the names of its ID and labels."""
    values, name = rows.to_numpy(), str(rows.index.name or "id")
    others = {}
    for key, cells in [(name, rows.index), *beside.items()]:
        column = pa.array(cells, from_pandas=True)
        # A block may have no label at all, or other categories than the first.
        if pa.types.is_null(column.type) or pa.types.is_dictionary(column.type):
            column = column.cast(getattr(column.type, "value_type", pa.string()))
        # IDs that were renamed because they repeat are no longer numbers.
        with suppress(pa.ArrowInvalid):
            column = column.cast(form.types.get(key, column.type))
        others[str(key)] = column
    if form.vector is None:
        numbers = dict(zip(map(str, rows.columns), values.T, strict=True))
    else:
        numbers = {form.vector: pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])}
    return pa.table({name: others[name], **numbers, **others}), list(others)
