"""Written tables keep every digit and every ID, and hold no formula."""

import csv

import numpy as np
import pandas as pd
import pytest

import eigenlens as el
from eigenlens.io.tables.csv_writer import csv_blocks, write_csv

ORDINARY = ["0101", "-5", "+3.5e2", "-1,5", "-/-", "(+)-catechin", 'a "b", c', "S-1", "β"]
FORMULAS = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x", "-z"]


def test_only_formulas_are_disarmed_and_reading_restores_them(tmp_path):
    ids = pd.Index(ORDINARY + FORMULAS, name="id")
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(len(ids), 2)), ids, ["=a", "b"])
    write_csv(frame, tmp_path / "t.csv")
    rows = list(csv.reader((tmp_path / "t.csv").read_text("utf-8").splitlines()))
    assert rows[0] == ["id", "'=a", "b"]
    assert [row[0] for row in rows[1:]] == ORDINARY + ["'" + each for each in FORMULAS]
    pd.testing.assert_frame_equal(el.read_table(tmp_path / "t.csv").values, frame, check_exact=True)


def test_many_blocks_make_one_table(tmp_path):
    frame = pd.DataFrame({"a": np.arange(150_000) / 7}).rename_axis("row")
    with csv_blocks(tmp_path / "t.csv") as write:
        write(frame[:100_000])
        write(frame[100_000:])
    back = pd.read_csv(tmp_path / "t.csv", index_col=0)
    pd.testing.assert_frame_equal(back, frame, rtol=1e-14)


def test_a_failure_leaves_no_file(tmp_path):
    def fail():
        with csv_blocks(tmp_path / "t.csv") as write:
            write(pd.DataFrame({"a": [1]}))
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert list(tmp_path.iterdir()) == []
