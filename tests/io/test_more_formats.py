"""Formats that bring their own types, and formats that are named and not read."""

import io
import pickle
import sqlite3
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import rdata
from numpy.testing import assert_array_equal
from pyarrow import parquet
from scipy import io as scipy_io
from scipy import sparse

import eigenlens as el
from tests.io.exports import COUNTS, MATRIX

NUMBERS = pd.DataFrame(MATRIX, columns=list("abcd"))
FRAME = NUMBERS.assign(place=pd.Series([str(90210 + 7 * (x % 3)) for x in range(16)], dtype=object))
WRITERS = {
    "parquet": lambda frame, path: frame.to_parquet(path),
    "feather": lambda frame, path: frame.to_feather(path),
    "orc": lambda frame, path: frame.to_orc(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "dta": lambda frame, path: frame.to_stata(path, write_index=False),
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
    "rds": lambda frame, path: rdata.write_rds(path, frame),
    "rda": lambda frame, path: rdata.write_rda(path, {"trial": frame}),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def read_book(book, **options):
    book.save(stream := io.BytesIO())
    return el.read_table(io.BytesIO(stream.getvalue()), **options)


@pytest.mark.parametrize("suffix", WRITERS)
def test_numbers_stay_numbers_and_digits_stay_text(tmp_path, suffix):
    WRITERS[suffix](FRAME, path := tmp_path / f"t.{suffix}")
    table = el.read_table(path.rename(tmp_path / "no suffix"))
    assert_array_equal(table.values, MATRIX)
    assert list(table.labels["place"].astype(str)) == list(FRAME["place"])


def test_values_with_labels_are_labels(tmp_path):
    frame, levels = NUMBERS.assign(q=np.arange(16) % 2 + 1.0), {"q": {1: "no", 2: "yes"}}
    pyreadstat.write_sav(frame, path := tmp_path / "t.sav", variable_value_labels=levels)
    assert list(el.read_table(path).labels["q"][:2]) == ["no", "yes"]
    assert_array_equal(el.read_table(path, numeric="q").values, frame)


def test_a_scale_with_labels_is_measured_only_as_one_of_several_items(tmp_path):
    frame = NUMBERS.assign(q1=COUNTS[:, 0] % 2, q2=COUNTS[:, 1] % 2, home=COUNTS[:, 2] % 2)
    levels = {"q1": {0: "no", 1: "yes"}, "q2": {0: "no", 1: "yes"}, "home": {0: "flat", 1: "house"}}
    scales = dict.fromkeys(frame, "scale")
    pyreadstat.write_sav(
        frame, path := tmp_path / "t.sav", variable_value_labels=levels, variable_measure=scales
    )
    assert_array_equal(el.read_table(path).values, frame.drop(columns="home"))


def test_stata_may_leave_any_byte_in_its_header(tmp_path):
    NUMBERS.to_stata(stream := io.BytesIO(), write_index=False)
    data = stream.getvalue()
    assert_array_equal(el.read_table(io.BytesIO(data[:3] + b"\xbf" + data[4:])).values, MATRIX)


@pytest.mark.parametrize("ids", [range(16), range(4, 36, 2)])
def test_a_range_index_joins_a_sheet_by_id(tmp_path, ids):
    NUMBERS.set_axis(pd.RangeIndex.from_range(ids, "sample_id")).to_parquet(tmp_path / "t")
    sheet = pd.DataFrame({"sample_id": range(40), "dose": np.arange(40) * 10})
    table = el.read_table(tmp_path / "t", metadata=sheet)
    assert list(table.values.index) == list(el.scan_table(tmp_path / "t").sample(16).values.index)
    assert table.labels["dose"].to_dict() == {each: each * 10 for each in ids}


def test_the_levels_of_an_index_are_not_measured(tmp_path):
    levels = pd.MultiIndex.from_product([[100, 107, 114, 121], [5, 9, 2, 4]], names=["x", None])
    NUMBERS.set_axis(levels).to_parquet(tmp_path / "t")
    assert_array_equal(el.read_table(tmp_path / "t").values, MATRIX)


def test_a_folder_that_keeps_replaced_rows_is_refused(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    parquet.write_table(pa.table(NUMBERS), tmp_path / "part-0.parquet")
    with pytest.raises(el.InputError, match="Delta Lake"):
        el.scan_table(tmp_path)


@pytest.mark.parametrize("texts", [["1.234,5", "987,1", "2.000,5"], ["1234,5", "987,1", "2000,5"]])
def test_a_sheets_numbers_do_not_follow_the_notation_of_its_text(texts):
    rows = zip("xyz", [1.234, 1.118, 1.052], texts, strict=True)
    values = read_book(workbook(s=[["id", "density", "mass"], *rows])).values
    assert_array_equal(values.T, [[1.234, 1.118, 1.052], [1234.5, 987.1, 2000.5]])


def test_a_merged_label_reaches_each_of_its_rows(tmp_path):
    index = pd.MultiIndex.from_arrays([np.repeat(["x", "y"], 8), range(16)], names=["group", "id"])
    NUMBERS.set_axis(index).to_excel(tmp_path / "t.xlsx")
    assert_array_equal(el.read_table(tmp_path / "t.xlsx", where="group=y").values, MATRIX[8:])


def test_a_number_merged_across_columns_is_measured_once():
    book = workbook(s=[list("aabc"), *([row[0], None, *row[1:3]] for row in MATRIX.tolist())])
    for row in range(1, 18):
        book["s"].merge_cells(f"A{row}:B{row}")
    assert_array_equal(read_book(book).values, MATRIX[:, :3])


def test_an_opendocument_sheet_is_read():
    cell = '<table:table-cell office:value-type="float" office:value="{}"/>'
    lines = (f"<table:table-row>{''.join(map(cell.format, x))}</table:table-row>" for x in MATRIX)
    with zipfile.ZipFile(book := io.BytesIO(), "w") as parts:
        parts.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        parts.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        parts.writestr("content.xml", f'<table:table table:name="s">{"".join(lines)}</table:table>')
    assert_array_equal(el.read_table(io.BytesIO(book.getvalue())).values, MATRIX)


def test_the_sheet_of_data_is_found_between_contents_and_a_summary():
    contents = [[f"Series {n}", "Index", "Quarter", 284, 3] for n in range(3)]
    book = workbook(
        contents=contents,
        counts=[list("abcd"), *COUNTS.tolist()],
        summary=[list("abcd"), *MATRIX.tolist()],
    )
    assert_array_equal(read_book(book).values, COUNTS)


def test_a_stray_cell_in_the_last_row_of_a_sheet_is_nothing():
    book = workbook(s=[list("abcd"), *MATRIX.tolist()])
    book["s"]["Z1048576"] = " "
    assert_array_equal(read_book(book).values, MATRIX)


@pytest.mark.parametrize("name", ["folder", "counts.h5"])
def test_antibodies_are_not_mixed_with_genes(tmp_path, name):
    counts, path = sparse.csc_matrix(COUNTS), tmp_path / name
    genes, kinds = [f"G{n}" for n in range(16)], ["Gene Expression"] * 13 + ["Antibody Capture"] * 3
    if name == "folder":
        path.mkdir()
        scipy_io.mmwrite(path / "matrix.mtx", counts)
        (path / "barcodes.tsv").write_text("A\nC\nG\nT\n")
        lines = (f"E{x}\t{x}\t{kind}\n" for x, kind in zip(genes, kinds, strict=True))
        (path / "features.tsv").write_text("".join(lines))
    else:
        parts = {x: getattr(counts, x) for x in ("data", "indices", "indptr", "shape")}
        parts |= {"barcodes": list("ACGT"), "features/name": genes, "features/feature_type": kinds}
        with h5py.File(path, "w") as file:
            file.create_group("matrix").update(parts)
    assert_array_equal(el.read_table(path).values, COUNTS[:13].T)
    assert_array_equal(el.read_table(path, where="type=Antibody Capture").values, COUNTS[13:].T)
    assert_array_equal(el.read_table(path, where="type!=").values, COUNTS.T)


def test_a_matlab_row_stays_a_row(tmp_path):
    scipy_io.savemat(tmp_path / "t.mat", {"X": MATRIX[:1]})
    assert_array_equal(el.read_table(tmp_path / "t.mat").values, MATRIX[:1])


@pytest.mark.parametrize(
    "data",
    [
        "1.5,2,'90210',{2}\n0,4.5,'10115',{3}",
        "1.5\t2\t90210\n0 4.5 10115 % a note",
        "{0 1.5,1 2,2 90210}, {2}\n{1 4.5,2 10115}",
    ],
)
def test_arff_as_weka_reads_it(read, data):
    head = "@relation r\n@attribute 'it\\'s' numeric\n@attribute b real\n@attribute c string\n"
    table = read(f"{head}@data\n{data}\n")
    assert table.values.to_dict("list") == {"it's": [1.5, 0], "b": [2, 4.5]}
    assert list(table.labels["c"]) == ["90210", "10115"]


def test_a_format_that_is_not_read_is_named(tmp_path):
    with h5py.File(tmp_path / "HDF5", "w") as file:
        file["observation/ids"] = ["a", "b"]
    with zipfile.ZipFile(tmp_path / "zip", "w") as archive:
        archive.writestr("t.csv", "a,b\n1,2\n")
    database = sqlite3.connect(tmp_path / "SQLite")
    NUMBERS.to_sql("t", database)
    database.close()
    (tmp_path / "pickle").write_bytes(pickle.dumps(NUMBERS))
    NUMBERS.to_html(tmp_path / "HTML")
    NUMBERS.to_json(tmp_path / "JSON array", orient="records")
    for path in tmp_path.iterdir():
        with pytest.raises(el.InputError, match=f"this is .*{path.name}") as refusal:
            el.read_table(path)
        assert "damaged" not in str(refusal.value)


def test_a_line_past_the_limit_is_refused(read):
    with pytest.raises(el.InputError, match="more than 1,000,000 cells"):
        read("1," * 1_000_001)
