"""Single-cell data: AnnData, and 10x Genomics' folders and files. Sparse counts stay sparse."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from eigenlens.core.errors import InputError, require
from eigenlens.core.wording import counted, listed
from eigenlens.frames.lookup import choose_key, deduplicate_names, unknown
from eigenlens.frames.options import Options
from eigenlens.frames.selection import Condition
from eigenlens.io.tables.formats.detect import Opened
from eigenlens.io.tables.formats.reader import UnscannableError
from eigenlens.io.tables.layout.blocks import Contents, Layout, matrix_block, matrix_layout

_GENES = "Gene Expression"
# Cell Ranger's names for what describes a feature, since version 3 and before it.
_FEATURES = {"features/id": "gene_id", "features/name": "gene", "features/feature_type": "type"}
_FEATURES |= {"genes": "gene_id", "gene_names": "gene"}


def read_h5ad(source: Any, options: Options) -> Contents:
    """Cells by genes from ``X``, ``raw`` or a layer. ``obs`` gives labels, ``var`` annotations."""
    # The warnings are about older layouts of the file, and about repeats, which get a note.
    with warnings.catch_warnings(action="ignore"):
        return read_anndata(require("anndata", "omics").read_h5ad(source), options)


def read_anndata(data: Any, options: Options) -> Contents:
    """The same for an AnnData object."""
    data = data.to_memory() if data.isbacked else data
    layers = {"X": data.X, "raw": getattr(data.raw, "X", None), **data.layers}
    key, note = _layer([name for name, x in layers.items() if name and x is not None], options)
    return _contents(layers[key], data.obs, (data.raw if key == "raw" else data).var, options, note)


def h5ad_layout(file: Any, options: Options) -> tuple[str, Layout]:
    """Where that matrix is in an open file, and its layout."""
    if options.duplicates == "first":
        raise UnscannableError(
            "--duplicates first needs the whole table; use rename, or read_table"
        )
    members = {"X": "X", "raw": "raw/X"} | {x: f"layers/{x}" for x in file.get("layers", ())}
    key, note = _layer([name for name, member in members.items() if member in file], options)
    load = require("anndata.io", "omics").read_elem
    genes = load(file["raw/var" if key == "raw" else "var"])
    return members[key], _layout(load(file["obs"]), genes, options, note)


def read(file: Opened, options: Options) -> Contents:
    """A 10x folder."""
    from scipy.io import mmread

    def columns(names: list[str], *files: str) -> pd.DataFrame:
        path = _member(Path(str(file.path)), *files)
        frame = pd.read_csv(path, sep="\t", header=None, dtype=str, keep_default_na=False)
        return frame.iloc[:, : len(names)].set_axis(names[: frame.shape[1]], axis=1)

    counts = mmread(_member(Path(str(file.path)), "matrix.mtx"), spmatrix=False)
    genes = columns(["gene_id", "gene", "type"], "features.tsv", "genes.tsv")
    return _counts(counts.tocsc(), columns(["id"], "barcodes.tsv")["id"], genes, options)


def read_cell_ranger(file: Any, groups: list[str], options: Options) -> Contents:
    """The counts in one of these groups of an open HDF5 file."""
    group = file[choose_key(options.key, groups, "genome")]
    parts = tuple(group[name][()] for name in ("data", "indices", "indptr"))
    counts = sparse.csc_matrix(parts, tuple(group["shape"]))
    counts.check_format()
    genes = {name: group[at].asstr()[()] for at, name in _FEATURES.items() if at in group}
    return _counts(counts, group["barcodes"].asstr()[()], pd.DataFrame(genes), options)


def _counts(counts: Any, barcodes: Any, genes: pd.DataFrame, options: Options) -> Contents:
    """Cell Ranger's features by barcodes. Antibodies and guides are counted on another scale."""
    if counts.shape != (len(genes), len(barcodes)):
        raise InputError(
            f"the matrix has shape {counts.shape}, for {len(genes):,} features and "
            f"{len(barcodes):,} barcodes; use the three files of one run"
        )
    if (name := options.id or ("gene" if "gene" in genes else "gene_id")) not in genes:
        raise unknown("--id", name, genes)
    note = "10x counts: the barcodes are the rows."
    others = np.asarray(genes.get("type", _GENES) != _GENES)
    asked = options.features or any(Condition.of(text).name == "type" for text in options.where)
    if others.any() and not (asked or others.all()):
        types, counts, genes = genes["type"][others], counts[~others], genes[~others]
        note += (
            f" Left out {counted(len(types), 'feature')} of the type {listed(types.unique())}; "
            f'--where "type={types.iloc[0]}" reads those instead.'
        )
    cells = pd.DataFrame(index=pd.Index(barcodes, name="barcode"))
    return _contents(counts.T.astype(np.float64), cells, genes.set_index(name), options, note)


def _layer(names: list[str], options: Options) -> tuple[str, str]:
    key = choose_key((options.key or "X").replace("raw.X", "raw"), names, "layer")
    others = [name for name in names if name != key]
    return key, f'Layer "{key}"' + (f"; --key chooses among {listed(others)}." if others else ".")


def _contents(matrix: Any, cells: Any, genes: Any, options: Options, note: str) -> Contents:
    layout = _layout(cells, genes, options, note)
    whole = len(layout.columns) == len(genes)
    return layout, matrix_block(matrix if whole else matrix[:, ~genes.index.duplicated()])


def _layout(cells: pd.DataFrame, genes: pd.DataFrame, options: Options, note: str) -> Layout:
    rule = options.duplicates
    names, columns, notes = deduplicate_names(genes.index.astype(str), rule, "feature name")
    ids, rows, more = deduplicate_names(cells.index.astype(str), rule, "ID")
    layout = matrix_layout(cells.set_axis(ids), genes.set_axis(names).loc[columns], options)
    return replace(layout, notes=(*notes, *more, note), dropped=1 + np.flatnonzero(~rows))


def _member(folder: Path, *names: str) -> Path:
    # macOS leaves a hidden "._" twin beside each file that it copies to another file system.
    patterns = [f"[!.]*{name}{end}" for name in names for end in ("", ".gz")]
    patterns += [f"{name}{end}" for name in names for end in ("", ".gz")]
    paths = [path for pattern in patterns for path in folder.glob(pattern)]
    if len({path.name.removesuffix(".gz") for path in paths}) != 1:
        raise InputError(
            f"this folder has {len(paths) or 'no'} files named {names[0]}; give a table's file, "
            "or a 10x folder with one matrix.mtx, barcodes.tsv and features.tsv. A folder of "
            "Parquet files can only be scanned; see scan_table"
        )
    return paths[0]
