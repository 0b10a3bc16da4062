"""Parquet is fetched a few columns at a time, and comes out the same whole or scanned."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

import eigenlens as el
from eigenlens.io.tables.formats import columnar, typed
from eigenlens.sources.containers import stored

MATRIX = np.random.default_rng(0).normal(size=(500, 7))
FRAME = pd.DataFrame(MATRIX, columns=list("abcdefg"))


@pytest.fixture(autouse=True)
def _narrow_strips(monkeypatch):
    monkeypatch.setattr(typed, "_STRIP_CELLS", 140)
    monkeypatch.setattr(stored, "_MOST_ROWS", 70)
    monkeypatch.setattr(columnar, "_WHOLE_COLUMN", 0)


def scanned(path, **options):
    return pd.concat([block.values for block in el.scan_table(path, **options).blocks()])


@pytest.mark.parametrize("group", [2, 100, 333, 500])
def test_the_size_of_the_row_groups_changes_nothing(group, tmp_path):
    options = {"odd_cells": "missing", "numeric": "late"}
    late = ["low", "low", *map(str, MATRIX[2:, 0])]
    FRAME.assign(late=late).to_parquet(tmp_path / "t", row_group_size=group)
    whole = el.read_table(tmp_path / "t", **options).values
    assert_array_equal(whole, np.column_stack([MATRIX, [np.nan, np.nan, *MATRIX[2:, 0]]]))
    pd.testing.assert_frame_equal(scanned(tmp_path / "t", **options), whole)


def test_columns_that_share_a_name_stay_apart():
    columns = [*MATRIX.T[:3], [{"b": 1.0}] * len(MATRIX), MATRIX[:, 3]]
    parquet.write_table(pa.table(columns, ["x", "y", "x", "a", "a.b"]), stream := io.BytesIO())
    values = el.read_table(io.BytesIO(stream.getvalue()), duplicates="rename").values
    assert list(values) == ["x", "y", "x (2)", "a.b"]
    assert_array_equal(values, MATRIX[:, :4])


def test_categories_are_labels_even_if_they_are_numbers(tmp_path):
    FRAME.assign(dose=pd.Categorical([10, 20] * 250)).to_parquet(tmp_path / "t")
    assert list(el.read_table(tmp_path / "t").labels["dose"][:2]) == [10, 20]
    assert "dose" not in el.scan_table(tmp_path / "t").columns
    assert "dose" in el.read_table(tmp_path / "t", numeric="dose").values


@pytest.mark.parametrize("read", [el.read_table, scanned])
def test_a_page_that_fails_its_checksum_is_refused(read, tmp_path):
    FRAME.to_parquet(tmp_path / "t", write_page_checksum=True, compression=None)
    data = (tmp_path / "t").read_bytes()
    (tmp_path / "t").write_bytes(data.replace(MATRIX[400, 3].tobytes(), bytes(8), 1))
    with pytest.raises(el.InputError, match=r"^t is damaged"):
        read(tmp_path / "t")


def test_files_under_different_keys_are_refused(tmp_path):
    for folder in ("site=a", "year=1"):
        (tmp_path / folder).mkdir()
        FRAME.to_parquet(tmp_path / folder / "part.parquet")
    with pytest.raises(el.InputError, match="different keys"):
        el.scan_table(tmp_path)


def test_a_long_file_is_read_a_few_columns_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "_SHORT_ROWS", 0)
    frame = FRAME.set_axis(pd.Index([f"S{row}" for row in range(500)], name="id"))
    frame.assign(tags=[[1]] * 500, site="x").to_parquet(tmp_path / "t", row_group_size=7)
    table = el.read_table(tmp_path / "t")
    pd.testing.assert_frame_equal(table.values, frame)
    assert list(table.labels) == ["site"]


def test_the_files_of_a_folder_keep_their_own_ranges_of_ids(tmp_path):
    for start in 700, 0:
        FRAME.set_axis(pd.RangeIndex(start, start + 500, name="id")).to_parquet(
            tmp_path / f"{start}"
        )
    assert list(scanned(tmp_path).index) == [*range(500), *range(700, 1200)]
