"""Single-cell data: AnnData files and 10x Genomics folders. Sparse counts stay sparse."""

import warnings
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError, require
from eigenlens.core.wording import counted, listed
from eigenlens.frames.cells import without_codes
from eigenlens.frames.lookup import deduplicate_names, unknown
from eigenlens.frames.options import Options
from eigenlens.frames.table import Table, matrix_frame
from eigenlens.frames.where import Condition
from eigenlens.io.tables.layout.assemble import RawTable

_GENES = "Gene Expression"


def read_h5ad(source: Path | IO[bytes], options: Options) -> RawTable:
    """Cells by genes from ``X``, ``raw`` or a layer. ``obs`` gives labels, ``var`` annotations."""
    anndata = require("anndata", "omics")
    with warnings.catch_warnings():
        # They are about older layouts of the file, and about repeats, which get a note.
        warnings.simplefilter("ignore")
        data = anndata.read_h5ad(source)
    return read_anndata(data, options)


def read_anndata(data: Any, options: Options) -> RawTable:
    """The same for an AnnData object."""
    data = data.to_memory() if data.isbacked else data
    layers = {"X": data, "raw": data.raw}
    matrices = {
        name: each.X for name, each in layers.items() if getattr(each, "X", None) is not None
    }
    matrices |= {name: layer for name, layer in data.layers.items() if name}
    key = (options.key or "X").replace("raw.X", "raw")
    if key not in matrices:
        raise unknown("--key", key, matrices, "layer")
    genes = (data.raw if key == "raw" else data).var
    others = [name for name in matrices if name != key]
    note = f'Layer "{key}"' + (f"; --key chooses among {listed(others)}." if others else ".")
    return RawTable(cell_table(matrices[key], data.obs, genes, options).noting(note))


def read_10x(folder: Path, options: Options) -> RawTable:
    """Cells by genes, although the folder stores genes by cells. Genes go by their symbols."""
    from scipy.io import mmread

    counts = mmread(_member(folder, "matrix.mtx"))
    barcodes = _columns(_member(folder, "barcodes.tsv"), ["barcode"])["barcode"]
    genes = _columns(_member(folder, "features.tsv", "genes.tsv"), ["gene_id", "gene", "type"])
    return counts_table(counts, barcodes, genes, options)


def counts_table(counts: Any, barcodes: Any, genes: pd.DataFrame, options: Options) -> RawTable:
    """Cell Ranger's features by barcodes. Antibodies and guides are counted on another scale."""
    if counts.shape != (len(genes), len(barcodes)):
        raise InputError(
            f"the matrix has shape {counts.shape}, for {len(genes):,} features and "
            f"{len(barcodes):,} barcodes; use the three files of one run"
        )
    name = options.id or ("gene" if "gene" in genes else "gene_id")
    if name not in genes:
        raise unknown("--id", name, genes)
    cells = pd.DataFrame(index=pd.Index(barcodes, name="barcode"))
    table = cell_table(counts.T.astype(np.float64), cells, genes.set_index(name), options)
    table = table.noting("10x counts: the barcodes are the rows.")
    types = table.annotations.get("type")
    asked = options.features or any(Condition.of(text).name == "type" for text in options.where)
    if types is None or asked or not 0 < (types == _GENES).sum() < len(types):
        return RawTable(table)
    others = types[types != _GENES]
    note = (
        f"Left out {counted(len(others), 'feature')} of the type {listed(others.unique())}; "
        f'--where "type={others.iloc[0]}" reads those instead.'
    )
    return RawTable(table.with_columns(np.asarray(types == _GENES)).noting(note))


def cell_table(matrix: Any, cells: pd.DataFrame, genes: pd.DataFrame, options: Options) -> Table:
    """A matrix with the frames that describe its rows and its columns."""
    # Symbols repeat in the standard references, so that is no reason to stop.
    rule = "rename" if options.duplicates == "error" else options.duplicates
    names, columns, notes = deduplicate_names(genes.index.astype(str), rule, "feature name")
    ids, rows, more = deduplicate_names(cells.index.astype(str), options.duplicates, "ID")
    table = Table(
        matrix_frame(without_codes(matrix, options.missing), ids, names),
        cells.set_axis(ids),
        (*notes, *more),
        annotations=genes.set_axis(names),
    )
    return table.with_rows(rows).with_columns(columns)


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


def _columns(path: Path, names: list[str]) -> pd.DataFrame:
    frame = pd.read_csv(path, sep="\t", header=None, dtype=str, keep_default_na=False)
    return frame.iloc[:, : len(names)].set_axis(names[: frame.shape[1]], axis=1)
