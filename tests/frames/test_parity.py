"""Every way in gives one table, one join and one result."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import eigenlens as el

ROWS = 24
RANDOM = np.random.default_rng(0)
MEASURED = pd.DataFrame(
    (RANDOM.normal(size=(ROWS, 3)) @ RANDOM.normal(size=(3, 3))).round(4), columns=[*"abc"]
)
NAMES = [f"S{number}" for number in range(ROWS)]
EXTRAS = {
    "sample": np.arange(101, 101 + ROWS),
    "name": NAMES,
    "date": 20240101 + np.arange(ROWS) // 2,
    "class": np.arange(ROWS) % 3,
    "patient_id": np.arange(ROWS) // 2 * 7,
    "group": ["low", "high"] * (ROWS // 2),
    "count": RANDOM.integers(50, size=ROWS),
    "empty": np.nan,
    "passed": np.arange(ROWS) % 5 > 0,
}


def roads(frame, folder):
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_parquet(folder / "t.parquet", index=False)
    return {
        "csv": folder / "t.csv",
        "parquet": folder / "t.parquet",
        "pandas": frame,
        "pandas from csv": pd.read_csv(folder / "t.csv"),
        "polars": pl.from_pandas(frame),
        "arrow": pa.Table.from_pandas(frame),
    }


@given(st.lists(st.sampled_from(list(EXTRAS)), unique=True, max_size=5), st.integers(0, 5))
def test_every_container_gives_one_table(tmp_path_factory, extras, leading):
    frame = MEASURED.assign(**{name: EXTRAS[name] for name in extras})
    frame = frame[[*extras[:leading], *"abc", *extras[leading:]]]
    expected, *others = map(el.read_table, roads(frame, tmp_path_factory.mktemp("t")).values())
    for table in others:
        assert list(table.values) == list(expected.values)
        assert list(table.labels) == list(expected.labels)
        assert_array_equal(table.values, expected.values)
        if expected.values.index.name != "row":
            assert list(table.values.index) == list(expected.values.index)


def test_every_container_gives_one_analysis(tmp_path):
    frame = pd.DataFrame({"sample": EXTRAS["sample"], **MEASURED, "date": EXTRAS["date"]})
    expected = el.PCA(2, preprocess="standardize").fit_transform(MEASURED)
    for data in roads(frame, tmp_path).values():
        analysis = el.analyze(data, n_components=2, quick=True)
        assert list(analysis.loadings.index) == [*"abc"]
        assert list(analysis.scores.index) == [str(number) for number in EXTRAS["sample"]]
        assert_allclose(analysis.scores, expected, atol=1e-12)


def test_a_frame_keeps_its_own_index_and_the_order_of_its_categories():
    doses = pd.Categorical(["low", "mid", "high"] * 8, ["low", "mid", "high"], ordered=True)
    for index in (MEASURED.index, pd.date_range("2024", periods=ROWS), pd.Index(NAMES)):
        table = el.read_table(MEASURED.assign(dose=doses).set_axis(index))
        assert table.values.index.equals(index)
        assert table.labels["dose"].dtype == doses.dtype


def test_a_word_among_numbers_and_a_row_of_totals_are_met_alike(tmp_path):
    frame = MEASURED.set_axis(pd.Index(NAMES, name="id"))
    frame.loc["Total"] = frame.sum()
    frame.to_csv(tmp_path / "t.csv")
    for data in (frame, tmp_path / "t.csv"):
        assert list(el.read_table(data).values.index) == NAMES
    frame = frame.astype({"b": object})
    frame.loc["S3", "b"] = "oops"
    frame.to_csv(tmp_path / "t.csv")
    for data in (frame, tmp_path / "t.csv"):
        with pytest.raises(el.InputError, match=r'"oops".*column "b"'):
            el.read_table(data)
        assert np.isnan(el.read_table(data, odd_cells="missing").values.loc["S3", "b"])


def test_an_anndata_gives_what_its_file_gives(tmp_path):
    cells = pd.DataFrame({"group": EXTRAS["group"]}, NAMES)
    data = AnnData(MEASURED.to_numpy(), cells, pd.DataFrame(index=["G1", "G2", "G3"]))
    data.write_h5ad(tmp_path / "t.h5ad")
    direct, from_file = (el.analyze(x, quick=True) for x in (data, tmp_path / "t.h5ad"))
    assert list(direct.loadings.index) == ["G1", "G2", "G3"]
    pd.testing.assert_frame_equal(direct.scores, from_file.scores)
    pd.testing.assert_frame_equal(direct.studies.associations, from_file.studies.associations)


@pytest.mark.parametrize("convert", [pa.table, pl.from_pandas, pd.DataFrame])
def test_columns_are_matched_by_name_in_every_frame(convert):
    model = el.PCA(2).fit(convert(MEASURED))
    assert list(model.feature_names_in_) == [*"abc"]
    shuffled = convert(MEASURED[[*"cba"]])
    assert_allclose(model.transform(shuffled), model.transform(MEASURED.to_numpy()), atol=1e-12)
    assert type(model.reconstruct(shuffled)) is type(shuffled)
    with pytest.raises(el.InputError, match='lacks 1 column that the model was fitted on: "b"'):
        model.transform(convert(MEASURED[[*"ac"]]))


SHEET = pd.DataFrame(
    {"id": NAMES, "dose": MEASURED["a"] * 2 + MEASURED["b"], "group": EXTRAS["group"]}
)
SHEETS = {
    "shuffled": SHEET.sample(frac=1, random_state=0).reset_index(drop=True),
    "indexed": SHEET.set_index("id").iloc[::-1],
    "with a repeated row": pd.concat([SHEET, SHEET.iloc[[3]]], ignore_index=True),
    "without IDs": SHEET.drop(columns="id"),
    "polars": pl.from_pandas(SHEET.iloc[::-1]),
    "arrow": pa.table(SHEET.iloc[::-1].reset_index(drop=True)),
}


@pytest.mark.parametrize("name", SHEETS)
def test_a_sheet_is_joined_alike_everywhere(name):
    frame = MEASURED.set_axis(NAMES)
    analysis = el.analyze(frame, SHEETS[name], n_components=2, quick=True)
    expected = np.corrcoef(analysis.scores["PC1"], SHEET["dose"])[0, 1]
    for tests in (analysis.studies.associations, el.associate(analysis.scores, SHEETS[name])):
        effect = tests.set_index(["component", "variable"]).loc[("PC1", "dose"), "effect"]
        assert effect == pytest.approx(expected)


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        (SHEET.assign(id=SHEET["id"].str.lower()), "shares no ID"),
        (pd.concat([SHEET, SHEET.iloc[[3]].assign(dose=0)], ignore_index=True), "rows that differ"),
        (SHEET.drop(columns="id").iloc[:-1], "has 23 rows and the data has 24"),
    ],
)
def test_a_sheet_is_refused_alike_everywhere(sheet, message):
    frame = MEASURED.set_axis(NAMES)
    for join in (el.analyze, el.associate):
        with pytest.raises(el.InputError, match=message):
            join(frame, sheet)


def test_a_hidden_twin_from_macos_is_no_member_of_a_10x_folder(tmp_path):
    from scipy import io, sparse

    io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_array(np.eye(2, 3)))
    (tmp_path / "barcodes.tsv").write_text("A\nB\nC\n")
    (tmp_path / "features.tsv").write_text("e1\tG1\ne2\tG2\n")
    (tmp_path / "._matrix.mtx").write_bytes(b"\0\5\26\7")
    assert el.read_table(tmp_path).values.shape == (3, 2)
