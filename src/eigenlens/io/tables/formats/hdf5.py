"""HDF5 files: AnnData's, Cell Ranger's, and plain datasets."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd
from scipy import sparse

from eigenlens.core.errors import InputError, require
from eigenlens.core.wording import listed
from eigenlens.frames.options import Options
from eigenlens.io.tables.formats.arrays import choose_array
from eigenlens.io.tables.formats.omics import counts_table, read_h5ad
from eigenlens.io.tables.layout.assemble import RawTable

# Cell Ranger's names for what describes a feature, since version 3 and before it.
_FEATURES = {
    "gene_id": ("features/id", "genes"),
    "gene": ("features/name", "gene_names"),
    "type": ("features/feature_type",),
}


def read_hdf5(source: Path | IO[bytes], options: Options) -> RawTable:
    """Only the dataset that is chosen, and the vectors that describe it, are loaded."""
    with require("h5py", "formats").File(source, "r") as file:
        kind = hdf5_kind(file)
        if kind == "counts":
            return _read_counts(file, options)
        if kind == "datasets":
            return choose_array(datasets(file), options)
    return read_h5ad(source, options)


def hdf5_kind(file: Any) -> str:
    """``"h5ad"``, ``"counts"`` or ``"datasets"``."""
    if "obs" in file and "var" in file:
        return "h5ad"
    if any("pandas_type" in member.attrs for member in file.values()):
        raise InputError("this is pandas' HDF5 store, which is not read; save it with to_parquet")
    if _count_groups(file):
        return "counts"
    arrays = datasets(file)
    if not any(array.ndim > 1 or array.dtype.names for array in arrays.values()):
        raise InputError(
            f"this is HDF5, but not AnnData's or Cell Ranger's, and it holds no matrix, only "
            f"{listed(arrays) or 'empty groups'}; export the table as CSV or Parquet"
        )
    return "datasets"


@contextmanager
def open_datasets(path: Path) -> Iterator[dict[str, Any]]:
    """The ``datasets`` of a file."""
    with require("h5py", "formats").File(path, "r") as file:
        yield datasets(file)


def datasets(file: Any) -> dict[str, Any]:
    """Each dataset with an axis, under its path."""
    found: dict[str, Any] = {}
    file.visititems(lambda name, x: found.update({name: x} if getattr(x, "shape", ()) else {}))
    return found


def _count_groups(file: Any) -> list[str]:
    return [name for name in file if f"{name}/barcodes" in file and f"{name}/indptr" in file]


def _read_counts(file: Any, options: Options) -> RawTable:
    names = _count_groups(file)
    if options.key not in names and (options.key or len(names) > 1):
        raise InputError(f"choose a matrix with {' or '.join(f'--key {x}' for x in names)}")
    group = file[options.key or names[0]]
    parts = tuple(group[name][()] for name in ("data", "indices", "indptr"))
    counts = sparse.csc_matrix(parts, tuple(group["shape"]))
    counts.check_format()
    genes = {
        name: group[member].asstr()[()]
        for name, members in _FEATURES.items()
        for member in members
        if member in group
    }
    return counts_table(counts, group["barcodes"].asstr()[()], pd.DataFrame(genes), options)
