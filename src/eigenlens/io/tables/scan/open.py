"""Opening a table that is too large to hold, to be read a block at a time."""

import math
import os
from pathlib import Path
from typing import Any

from eigenlens.core.errors import InputError, file_errors
from eigenlens.core.memory import memory_limit
from eigenlens.frames.options import Options
from eigenlens.io.tables.formats.detect import name_of, opened
from eigenlens.io.tables.scan.matrix import AnnDataReader, NpyReader
from eigenlens.io.tables.scan.parquet import ParquetReader, parquet_files
from eigenlens.io.tables.scan.reader import Reader
from eigenlens.io.tables.scan.table import ScannedTable
from eigenlens.io.tables.scan.text import PACKING, TextReader

__all__ = ["ScannedTable", "scan_if_large", "scan_table"]

#: The commands scan a file above these sizes, if a fit would take one pass. Text has the higher
#: one: it shrinks when it is read, and each further pass would parse it again.
LARGE_BYTES, LARGE_TEXT_BYTES = 2**28, 2**30
# Any other file takes several passes, so it is scanned only above this share of the memory.
_MEMORY_SHARE = 1 / 8
_ONE_PASS_COLUMNS = 2048
_FORMATS = ("text", "parquet", "npy", "h5ad")


class _UnscannableError(InputError):
    """The file can be read, but only whole."""


def scan_table(path: str | os.PathLike[str], *, client: Any = None, **options: Any) -> ScannedTable:
    """Open a table without reading its rows. Estimators take the result in place of an array.

    Parameters
    ----------
    path
        A delimited text file (also compressed), a Parquet file or a folder of them, or a .npy or
        .h5ad file.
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
    return ScannedTable(_reader(Path(path), Options.of(options), client), name_of(path), client)


def scan_if_large(path: Path, *, client: Any = None, **options: Any) -> ScannedTable | None:
    """The scanned table, or None if ``read_table`` would serve better. A client always scans."""
    if client is not None or (path.is_dir() and parquet_files(path)):
        return scan_table(path, client=client, **options)
    if not path.is_file() or path.stat().st_size * PACKING <= LARGE_BYTES:
        return None
    with opened(path) as file:
        size = path.stat().st_size * (1 if file.path else PACKING)
    try:
        table = scan_table(path, **options)
    except _UnscannableError:
        return None
    counts, width = table.reader.counts, len(table.columns)
    if counts and file.format == "parquet":
        size = max(size, 8 * sum(counts) * width)
    several = width > _ONE_PASS_COLUMNS or file.format == "h5ad"
    large = math.inf if several else LARGE_TEXT_BYTES if file.format == "text" else LARGE_BYTES
    return table if size > min(large, _MEMORY_SHARE * memory_limit()) else None


def _reader(path: Path, options: Options, client: Any) -> Reader:
    if str(path) == "-" or (path.exists() and not (path.is_file() or path.is_dir())):
        raise _UnscannableError(
            "a scan may read its input twice, so it needs a file; save it first"
        )
    with opened(path) as file:
        kind = "parquet" if path.is_dir() else file.format
        packed = kind != "text" and file.path is None
        if options.sheet is not None or (options.key is not None and kind != "h5ad"):
            kind = "other"
    if kind not in _FORMATS or packed or options.samples_in_columns:
        raise _UnscannableError(
            f"{name_of(path)} cannot be scanned; that takes text, Parquet, .npy or .h5ad with a "
            "row per sample, and no --sheet. Convert it, or read it whole"
        )
    if kind == "h5ad" and options.duplicates == "first":
        raise _UnscannableError(
            "--duplicates first needs the whole table; use rename, or read_table"
        )
    path = path.absolute()
    if kind == "text":
        return TextReader(path, options)
    with file_errors(name_of(path)):
        if kind == "parquet":
            return ParquetReader(path, options, whole_groups=client is not None)
        return (NpyReader if kind == "npy" else AnnDataReader)(path, options)
