"""Opening a table that is too large to hold, to be read a block at a time."""

import math
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from eigenlens.core.errors import InputError
from eigenlens.core.memory import memory_limit
from eigenlens.frames.options import Options
from eigenlens.frames.pixels import is_pictures, picture_readers
from eigenlens.io.tables.formats.detect import Opened, name_of, opened, parquet_files, unpacked_size
from eigenlens.io.tables.formats.dispatch import format_module
from eigenlens.io.tables.formats.reader import UnscannableError
from eigenlens.io.tables.scan.table import ScannedTable

#: The commands scan a file above these sizes, if a fit would take one pass. Text has the higher
#: one: it shrinks when it is read, and each further pass would parse it again.
LARGE_BYTES, LARGE_TEXT_BYTES = 2**28, 2**30
# Any other file takes several passes, so it is scanned only above this share of the memory.
_MEMORY_SHARE = 1 / 8
_ONE_PASS_COLUMNS = 2048
_SAMPLE_BYTES = 2**14
_SCANNED = ("text", "parquet", "feather", "arrow", "npy", "hdf5", "safetensors")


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
    if is_pictures(path):
        reader = picture_readers().PictureReader(path, given)
        return ScannedTable(reader, name_of(path), [path], client)
    with opened(path) as file:
        files = parquet_files(path) if path.is_dir() else []
        if path.is_dir() and not files:
            raise InputError("this folder holds no Parquet file; give a file, or such a folder")
        kind = "parquet" if files else file.format
        one_of_several = given.sheet or (given.key and kind in ("text", "npy"))
        whole = given.samples_in_columns or given.pivot or one_of_several
        if whole or kind not in _SCANNED or (file.path is None and kind != "text"):
            raise UnscannableError(
                "this cannot be scanned; that takes one table of text, Parquet, Arrow, .npy, "
                "safetensors, HDF5 or .h5ad with a row per sample. Convert it, or read it whole"
            )
        file = replace(file, format=kind)
        reader = format_module(kind).scan(file, path, given, remote=client is not None)
    return ScannedTable(reader, name_of(path), [path, *files], client)


def scan_if_large(path: Path, *, client: Any = None, **options: Any) -> ScannedTable | None:
    """The scanned table, or None if ``read_table`` would serve better. A client always scans."""
    if client is not None or (path.is_dir() and parquet_files(path)):
        return scan_table(path, client=client, **options)
    if is_pictures(path):
        reader = picture_readers().PictureReader(path, Options.of(options))
        return ScannedTable(reader, name_of(path)) if reader.is_large else None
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
    packed = file.path and file.format in ("parquet", "feather", "hdf5")
    return max(size, format_module(file.format).size(file, path)) if packed else size
