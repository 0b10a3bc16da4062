"""Opening a table that is too large to hold, to be read a block at a time."""

import math
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from eigenlens.core.errors import file_errors, require
from eigenlens.core.memory import memory_limit
from eigenlens.frames.options import Options
from eigenlens.frames.pixels import is_pictures, picture_readers
from eigenlens.io.tables.formats.detect import Opened, name_of, opened, unpacked_size
from eigenlens.io.tables.formats.hdf5 import hdf5_kind, open_datasets
from eigenlens.io.tables.formats.parquet import row_width
from eigenlens.io.tables.formats.safetensors import open_tensors
from eigenlens.io.tables.scan.arrow import ArrowReader
from eigenlens.io.tables.scan.blocks import Stamps
from eigenlens.io.tables.scan.matrix import AnnDataReader, DatasetReader, NpyReader
from eigenlens.io.tables.scan.parquet import ParquetReader, parquet_files
from eigenlens.io.tables.scan.reader import Reader, UnscannableError
from eigenlens.io.tables.scan.table import ScannedTable
from eigenlens.io.tables.scan.text import TextReader

__all__ = ["ScannedTable", "scan_if_large", "scan_table"]

#: The commands scan a file above these sizes, if a fit would take one pass. Text has the higher
#: one: it shrinks when it is read, and each further pass would parse it again.
LARGE_BYTES, LARGE_TEXT_BYTES = 2**28, 2**30
# Any other file takes several passes, so it is scanned only above this share of the memory.
_MEMORY_SHARE = 1 / 8
_ONE_PASS_COLUMNS = 2048
_SAMPLE_BYTES = 2**14
_READERS: dict[str, Callable[[Path, Options], Reader]] = {
    "text": TextReader,
    "parquet": ParquetReader,
    "feather": ArrowReader,
    "arrow": partial(ArrowReader, is_stream=True),
    "npy": NpyReader,
    "datasets": partial(DatasetReader, open_datasets),
    "safetensors": partial(DatasetReader, open_tensors),
    "h5ad": AnnDataReader,
}


def scan_table(path: str | os.PathLike[str], *, client: Any = None, **options: Any) -> ScannedTable:
    """Open a table without reading its rows. Estimators take the result in place of an array.

    Parameters
    ----------
    path
        A delimited text file (also compressed), a Parquet file or a folder of them, or a
        Feather, Arrow, .npy, safetensors, HDF5 or .h5ad file; a folder of photos, or a video.
    client
        A ``distributed.Client``, whose workers then do the reading and the products.
    **options
        As for ``read_table``. The role of each column is decided from the first rows.

    Returns
    -------
    ScannedTable
        ``columns``, ``notes``, ``blocks()`` and ``sample(n)``.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import numpy as np
    >>> import eigenlens as el
    >>> with TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/rows.npy", [[0.0, 0.0], [1.0, 2.0], [2.0, 4.0]])
    ...     el.PCA(1).fit(el.scan_table(f"{folder}/rows.npy")).explained_variance_
    array([5.])
    """
    path = Path(path)
    if str(path) == "-" or (path.exists() and not (path.is_file() or path.is_dir())):
        raise UnscannableError("a scan may read its input twice, so it needs a file; save it first")
    path, given = path.absolute(), Options.of(options)
    stamps = Stamps([path, *parquet_files(path)] if path.is_dir() else [path])
    return ScannedTable(_reader(path, given, client), name_of(path), stamps, client)


def scan_if_large(path: Path, *, client: Any = None, **options: Any) -> ScannedTable | None:
    """The scanned table, or None if ``read_table`` would serve better. A client always scans."""
    if client is not None or (path.is_dir() and parquet_files(path)):
        return scan_table(path, client=client, **options)
    if is_pictures(path):
        reader = picture_readers().PictureReader(path, Options.of(options))
        return ScannedTable(reader, name_of(path), Stamps()) if reader.is_large else None
    if not path.is_file():
        return None
    with opened(path) as file:
        kind, size = file.format, _size(file, path)
    most = _MEMORY_SHARE * memory_limit()
    large = {"text": LARGE_TEXT_BYTES, "hdf5": math.inf}.get(kind, LARGE_BYTES)
    if size <= min(large, most):
        return None
    try:
        table = scan_table(path, **options)
    except UnscannableError:
        return None
    return table if size > most or len(table.columns) <= _ONE_PASS_COLUMNS else None


def _size(file: Opened, path: Path) -> float:
    """About the bytes that reading the file would take, however well it is compressed."""
    size = unpacked_size(path)
    if file.format == "text":
        start = file.stream.read(_SAMPLE_BYTES)
        cells = len(re.findall(rb"[^\s,;|]+", start))
        return size * max(1, 8 * cells / max(len(start), 1))
    if file.format == "parquet" and file.path:
        metadata = parquet.read_metadata(path)
        return max(size, 8.0 * metadata.num_rows * row_width(metadata))
    if file.format == "hdf5" and file.path:
        with open_datasets(path) as datasets:
            return max([size, *(dataset.nbytes for dataset in datasets.values())])
    if file.format == "feather" and file.stream.read(6) == b"ARROW1" and file.path:
        stored = pa.ipc.open_file(file.stream)
        return max(
            size,
            stored.num_record_batches and stored.num_record_batches * stored.get_batch(0).nbytes,
        )
    return size


def _reader(path: Path, options: Options, client: Any) -> Reader:
    if is_pictures(path):
        return picture_readers().PictureReader(path, options)
    with opened(path) as file:
        kind = "parquet" if path.is_dir() else file.format
        if kind != "text" and file.path is None:
            kind = "packed"
        elif kind == "hdf5":
            with require("h5py", "formats").File(path, "r") as stored:
                kind = hdf5_kind(stored)
        elif kind == "feather" and file.stream.read(6) != b"ARROW1":
            kind = "an early Feather"
    whole = options.samples_in_columns or options.pivot or options.sheet
    if kind not in _READERS or whole or (options.key and kind in ("text", "npy")):
        raise UnscannableError(
            f"{name_of(path)} cannot be scanned; that takes one table of text, Parquet, Arrow, "
            ".npy, safetensors, HDF5 or .h5ad with a row per sample. Convert it, or read it whole"
        )
    if kind == "h5ad" and options.duplicates == "first":
        raise UnscannableError(
            "--duplicates first needs the whole table; use rename, or read_table"
        )
    if kind == "text":
        return TextReader(path, options)
    with file_errors(name_of(path)):
        if kind == "parquet":
            return ParquetReader(path, options, whole_groups=client is not None)
        return _READERS[kind](path, options)
