"""Every format gives the same table, and a damaged file of any format gives an error."""

import bz2
import datetime
import gzip
import lzma

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import io as scipy_io
from scipy import sparse

import eigenlens as el
from eigenlens.core.errors import TooLargeError

MATRIX = np.array([[1.5, 0, 3], [0, 0.1 + 0.2, 6], [7, 8, 0], [2, 0, 1]])
IDS, NAMES = ["s1", "s2", "s3", "s4"], ["a", "b", "c"]
FRAME = pd.DataFrame(MATRIX, pd.Index(IDS, name="id"), NAMES).assign(group=list("xyxy"))


def write_arff(path):
    rows = "".join(",".join(map(str, row)) + "\n" for row in FRAME.itertuples())
    path.write_text(
        "% made up\n@RELATION t\n@attribute id string\n@attribute a real\n@attribute 'b'\tnumeric\n"
        f"@ATTRIBUTE c Integer\n@attribute group {{x, y}}\n@data\n{rows}"
    )


def write_h5ad(path):
    anndata = pytest.importorskip("anndata")
    genes = pd.DataFrame({"kept": [True, False, True]}, NAMES)
    counts = {"counts": sparse.csr_matrix(2 * MATRIX.astype("f4"))}
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(MATRIX, FRAME[["group"]].copy(), genes, layers=counts).write_h5ad(path)


def packed(library):
    return lambda path: path.write_bytes(library.compress(FRAME.to_csv().encode()))


LABELLED = {
    "t.csv.gz": packed(gzip),
    "t.bz2": packed(bz2),
    "t.XZ": packed(lzma),
    "text.xls": lambda path: FRAME.to_csv(path, sep="\t"),
    "t.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1),
    "t.parquet": FRAME.to_parquet,
    "t.arff": write_arff,
    "t.h5ad": write_h5ad,
}
BARE = {
    "t.npy": lambda path: np.save(path, MATRIX),
    "big-endian.npy": lambda path: np.save(path, MATRIX.astype(">f8")),
    "cube.npy": lambda path: np.save(path, MATRIX.reshape(4, 1, 3)),
    "t.npz": lambda path: np.savez_compressed(path, X=MATRIX),
    "sparse.npz": lambda path: sparse.save_npz(path, sparse.csr_array(MATRIX)),
    "t.mat": lambda path: scipy_io.savemat(path, {"run": {"X": MATRIX}}),
    "sparse.mat": lambda path: scipy_io.savemat(path, {"X": sparse.csc_array(MATRIX)}),
}


@pytest.mark.parametrize("name", LABELLED)
def test_formats_with_names(tmp_path, name):
    LABELLED[name](tmp_path / name)
    table = el.read_table(tmp_path / name)
    pd.testing.assert_frame_equal(table.values, FRAME[NAMES], rtol=1e-15)
    assert (table.name, table.labels.to_dict("list")) == (name, {"group": list("xyxy")})


@pytest.mark.parametrize("name", BARE)
def test_formats_without_names(tmp_path, name):
    BARE[name](tmp_path / name)
    table = el.read_table(tmp_path / name)
    assert_array_equal(table.values, MATRIX)
    assert (list(table.values.columns), table.has_header) == (["V1", "V2", "V3"], False)
    assert isinstance(table.values.dtypes.iloc[0], pd.SparseDtype) == ("sparse" in name)
    turned = el.read_table(tmp_path / name, samples_in_columns=True, columns="V2:V4")
    assert_array_equal(turned.values, MATRIX[1:].T)


@pytest.mark.parametrize("name", [*LABELLED, *BARE])
def test_a_damaged_file_gives_an_error_with_its_name(tmp_path, name):
    path = tmp_path / name
    (LABELLED | BARE)[name](path)
    whole = path.read_bytes()
    path.write_bytes(whole[: -9 if name in ("text.xls", "t.arff") else len(whole) * 2 // 3])
    with pytest.raises(el.InputError, match=name):
        el.read_table(path)


def test_an_array_file_is_mapped_in_its_own_precision_and_never_changed(tmp_path):
    np.save(tmp_path / "t.npy", MATRIX.astype("f4"))
    values = el.read_table(tmp_path / "t.npy").values
    base = values.to_numpy()
    while not isinstance(base, np.memmap):
        base = base.base
    assert base.dtype == np.float32
    values.iloc[0, 0] = 99
    assert_array_equal(np.load(tmp_path / "t.npy"), MATRIX.astype("f4"))


def test_an_archive_gives_names_labels_and_a_choice(tmp_path):
    path = tmp_path / "t.npz"
    np.savez(path, X=MATRIX, y=[1, 2, 1, 2], names=NAMES, info=np.array({}, object))
    table = el.read_table(path, label="c")
    assert (list(table.values.columns), list(table.labels.columns)) == (["a", "b"], ["y", "c"])
    assert list(el.read_table(path, id="c").values.index) == ["3", "6", "0", "1"]
    np.savez(path, train=MATRIX, test=MATRIX[:2])
    with pytest.raises(el.InputError, match=r"--key train \(4, 3\) or --key test \(2, 3\)"):
        el.read_table(path)
    assert el.read_table(path, key="test").values.shape == (2, 3)


def test_a_sparse_matrix_with_wild_indices_is_refused(tmp_path):
    parts = {"data": [1.0], "indices": [10**6], "indptr": [0, 1, 1]}
    np.savez(tmp_path / "t.npz", format=b"csr", shape=(2, 2), **parts)
    with pytest.raises(el.InputError, match="damaged"):
        el.read_table(tmp_path / "t.npz")


@pytest.mark.parametrize("place", [145, 176])
def test_a_matlab_file_with_a_wrong_flag_or_type_is_refused(tmp_path, place):
    scipy_io.savemat(tmp_path / "t.mat", {"X": MATRIX, "Y": MATRIX})
    data = bytearray((tmp_path / "t.mat").read_bytes())
    data[place] = 8
    (tmp_path / "t.mat").write_bytes(data)
    with pytest.raises(el.InputError, match="damaged"):
        el.read_table(tmp_path / "t.mat")


def test_a_matlab_structure_that_claims_too_many_items_is_refused(tmp_path):
    scipy_io.savemat(tmp_path / "t.mat", {"run": {"X": MATRIX}})
    data = bytearray((tmp_path / "t.mat").read_bytes())
    data[162] = 1
    (tmp_path / "t.mat").write_bytes(data)
    with pytest.raises(el.InputError, match="claims more cells"):
        el.read_table(tmp_path / "t.mat")


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "t.npy", np.array([[{}, 1]], object))
    with pytest.raises(el.InputError):
        el.read_table(tmp_path / "t.npy")


def test_parquet_keeps_its_types(tmp_path):
    frame = FRAME.astype({"a": "f4", "b": "f4", "c": "f4"}).rename_axis(None)
    frame = frame.assign(day=pd.Timestamp("2024-01-02"), ok=True, lists=[[1]] * 4)
    frame.assign(level=pd.Categorical(list("1212"))).to_parquet(tmp_path / "t.parquet")
    table = el.read_table(tmp_path / "t.parquet")
    assert (list(table.values.index), set(table.values.dtypes)) == (IDS, {np.dtype("f4")})
    assert list(table.labels.columns) == ["group", "day", "ok", "level"]
    assert table.labels["day"].dtype.kind == "M"
    assert any('"lists"' in note for note in table.notes)


def test_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheets = {
        "data": [["id", "a", "b", "day"], ["01", 1, 2.5, datetime.date(2024, 1, 2)], ["02", 3, 4]],
        "errors": [["a", "b"], [1.5, 2], ["#DIV/0!", 3]],
        "groups": [["id", "group"], ["02", "y"], ["01", "x"]],
    }
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    path = tmp_path / "t.xlsx"
    book.save(path)
    table = el.read_table(path, metadata=f"{path}:groups")
    assert table.values.to_dict("index") == {"01": {"a": 1, "b": 2.5}, "02": {"a": 3, "b": 4}}
    assert table.labels.loc["01"].tolist() == [pd.Timestamp("2024-01-02"), "x"]
    with pytest.raises(el.InputError, match=r'"#DIV/0!" \(line 3'):
        el.read_table(path, sheet=3)
    with pytest.raises(el.InputError, match='did you mean "data"'):
        el.read_table(path, sheet="date")


def test_sparse_arff_rows_and_numeric_levels(tmp_path):
    (tmp_path / "t.arff").write_text(
        "@relation t\n@attribute a real\n@attribute b real\n@attribute class {0,1}\n"
        "@data\n{1 2.5, 2 1}\n{0 4}\n?,1,1\n"
    )
    table = el.read_table(tmp_path / "t.arff")
    assert_array_equal(table.values, [[0, 2.5], [4, 0], [np.nan, 1]])
    assert list(table.labels["class"]) == [1, 0, 1]


def test_a_sparse_layer_stays_sparse(tmp_path):
    write_h5ad(tmp_path / "t.h5ad")
    values = el.read_table(tmp_path / "t.h5ad", key="counts", where="kept=true").values
    assert set(values.dtypes) == {pd.SparseDtype("f4", 0)}
    assert_array_equal(values, 2 * MATRIX[:, [0, 2]])


def test_a_10x_folder(tmp_path):
    with pytest.raises(el.InputError, match=r"matrix\.mtx"):
        el.read_table(tmp_path)
    scipy_io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_array(MATRIX.T))
    (tmp_path / "barcodes.tsv.gz").write_bytes(gzip.compress("\n".join(IDS).encode()))
    (tmp_path / "genes.tsv").write_text("E1\tNA\nE2\tB\nE3\tB\n")
    table = el.read_table(tmp_path)
    assert (list(table.values.index), list(table.values.columns)) == (IDS, ["NA", "B", "B (2)"])
    assert_array_equal(table.values.sparse.to_coo().toarray(), MATRIX)
    assert list(el.read_table(tmp_path, id="gene_id").values.columns) == ["E1", "E2", "E3"]


@pytest.mark.parametrize("name", ["t.npy", "sparse.npz", "sparse.mat", "t.h5ad", "t.parquet"])
def test_a_code_for_missing_cells_holds_in_every_format(tmp_path, name):
    (LABELLED | BARE)[name](tmp_path / name)
    expected = np.where(MATRIX == 7, np.nan, MATRIX)
    assert_array_equal(el.read_table(tmp_path / name, missing=7).values, expected)
    if "sparse" in name:
        with pytest.raises(el.InputError, match="--missing 0"):
            el.read_table(tmp_path / name, missing=0)
        return
    scan = el.scan_table(tmp_path / name, missing=7)
    assert_array_equal(next(scan.blocks()).values, expected)
    assert_array_equal(scan.sample(4).values, expected)
    with pytest.raises(el.InputError, match=r"missing|NaN"):
        el.PCA(1).fit(scan)


def test_text_without_dimensions_does_not_reach_scipy(tmp_path):
    scipy_io.savemat(tmp_path / "t.mat", {"X": MATRIX, "unit": "kg"})
    dimensions = np.array([5, 8, 1, 2], "i4").tobytes()
    data = (tmp_path / "t.mat").read_bytes()
    (tmp_path / "t.mat").write_bytes(
        data.replace(dimensions, np.array([5, 1, 1, 2], "i4").tobytes())
    )
    with pytest.raises(el.InputError, match="two dimensions"):
        el.read_table(tmp_path / "t.mat")


def test_a_claimed_size_beyond_any_memory_is_refused(tmp_path):
    sparse.save_npz(tmp_path / "t.npz", sparse.coo_array(([1.5], ([0], [0])), (2**50, 3)))
    with gzip.open(tmp_path / "t.gz", "wb") as file:
        claim = {"descr": "<f8", "fortran_order": False, "shape": (2**50, 3)}
        np.lib.format.write_array_header_1_0(file, claim)
    for name in ("t.npz", "t.gz"):
        with pytest.raises(TooLargeError, match="memory"):
            el.read_table(tmp_path / name)
