"""Rows are answered as they arrive, and none vanishes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from eigenlens.frames.columns import match_table
from eigenlens.io.tables.stream import stream_rows

NAN = np.nan


class Trickle:
    """A pipe that gives one chunk for each read."""

    def __init__(self, chunks):
        self.chunks, self.given = list(chunks), 0

    def read(self, size):
        self.given += 1
        return self.chunks[self.given - 1] if self.given <= len(self.chunks) else b""


def trickle(text):
    return Trickle(text.encode().splitlines(keepends=True))


def rows_of(pipe, features=("a", "b"), **options):
    tables = list(stream_rows(pipe, features=features, **options))
    notes = " ".join(note for table in tables for note in table.notes)
    return pd.concat([match_table(table, features) for table in tables]), notes


@pytest.mark.parametrize(
    ("head", "separator"),
    [("", ","), ("a;b\n", ";"), ("# log\n\na b\n", " "), ("Line 4 log\na\tb\n", "\t")],
)
def test_each_row_is_answered_before_the_next_is_read(head, separator):
    pipe = trickle(head + "".join(f"{row}{separator}{2 * row}\n" for row in (1, 2, 3)))
    for row, table in enumerate(stream_rows(pipe, features=["a", "b"]), 1):
        assert pipe.given == head.count("\n") + row
        assert (list(table.values.index), table.values.to_numpy().tolist()) == (
            [row],
            [[row, 2 * row]],
        )
    assert row == 3


@pytest.mark.parametrize(
    "broken", ["t2,oops,1", "t2,1", "t2,1,2,3,4", "sensor is down", '"t2,1,2', ",,"]
)
@pytest.mark.parametrize("place", [0, 1])
def test_an_unreadable_row_comes_out_with_a_missing_cell(broken, place):
    lines = ["t1,1.5,2", "t3,3,4"]
    lines.insert(place, broken)
    rows, notes = rows_of(trickle("\n".join(["time,a,b", *lines])))
    assert rows.isna().any(axis=1).tolist() == [row == place for row in range(3)]
    assert_array_equal(rows.dropna(), [[1.5, 2], [3, 4]])
    assert f"line {place + 2}" in notes


def test_a_first_row_says_nothing_final_about_its_columns():
    assert_array_equal(rows_of(trickle("1,\n2,3\n"))[0], [[1, NAN], [2, 3]])
    assert_array_equal(rows_of(trickle("b;a\n1;2\n1,5;2,5\n"))[0], [[2, 1], [2.5, 1.5]])
    assert_array_equal(rows_of(trickle("400,402\n.1,.2\n"), ["400", "402"])[0], [[0.1, 0.2]])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_chunks_may_end_anywhere(encoding):
    data = "id,a,b,site\r\né1,1.5,2,x\r\né2,3,4,y\r\né3,5,6,x".encode(encoding)
    pipe = Trickle(data[start : start + 5] for start in range(0, len(data), 5))
    rows, _ = rows_of(pipe, where="site=x")
    assert rows.to_dict("index") == {"é1": {"a": 1.5, "b": 2}, "é3": {"a": 5, "b": 6}}


@pytest.mark.parametrize("text", ["", "\n", "a,b\n"])
def test_no_rows_give_no_tables(text):
    assert list(stream_rows(trickle(text))) == []
