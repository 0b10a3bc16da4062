"""Where the header is, what each column is, and what happens to cells and rows in doubt."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import eigenlens as el
from eigenlens.core import memory
from eigenlens.io.tables.formats import delimited

CLEAN = "id,a,b\nS1,1.5,-2\nS2,2500.25,4\nS3,3,\n"
NAN = np.nan


def said(table):
    return " ".join(table.notes)


@pytest.mark.parametrize(
    "text",
    [
        "id;a;b\nS1;1,5;-2\nS2;2500,25;4\nS3;3;\n",
        "id;a;b\nS1;1,5;−2\nS2;2.500,25;4\nS3;3;n/A\n",
        "id;a;b\nS1;1,5;-2\nS2;2\u00a0500,25;4\nS3;3;-\n",
        'id,a,b\nS1,1.5,-2\nS2,"2,500.25",4\nS3,3,#N/A\n',
        'id,a,b\nS1,"1,5",-2\nS2,"2500,25",4\nS3,3,\n',
        "id,a,b\nS1,1.5,-2,\nS2,2500.25,4,\nS3,3,,\n",
        "a b\nS1 1.5 -2\nS2 2500.25 4\nS3 3 NA\n",
        "id   a\tb\nS1 \t 0.15D+01\t-2\nS2\t2500.25   +4\nS3 3 nan\n",
        "id a b\nS1 1,5 -2,0\nS2 2500,25 4,0\nS3 3,0 NA\n",
        "sep=;\nid;a;b\nS1;1.5;-2\nS2;2500.25;4\nS3;3;\n",
        "Run 7,,\nExported,2024-05-01,\n,,\nid,a,b\nS1,1.5,-2\n,,\nS2,2500.25,4\nS3,3,\n,,\n",
        ",Size,Size\nid,a,b\n,mg,%\nS1,1.5,-2\nS2,2500.25,4\nS3,3,\n",
        "id,a,b\n,-,-\nS1,1.5,-2\nS2,2500.25,4\nS3,3,\n",
        CLEAN + "Total,2504.75,2\n",
        CLEAN + "\nSource: our lab,,\n",
        "# id,a,b\nS1,1.5,-2\n# recalibrated, twice\nS2,2500.25,4\nS3,3,\n",
    ],
)
def test_an_untidy_file_reads_like_the_clean_one(read, text):
    pd.testing.assert_frame_equal(read(text).values, read(CLEAN).values)
    assert_array_equal(read(text).values, [[1.5, -2], [2500.25, 4], [3, NAN]])


def test_what_was_skipped_is_stated(read):
    notes = said(read("Run 7\n\nid,a,b,c\n,mg,kg,\nS1,1,2,\nS2,3,5,\n# x\nS3,1,1,\nSum,5,8,\n"))
    for fact in ("3 rows and 2 numeric", 'line 1 ("Run 7")', "header: line 4", "comments: line 7"):
        assert fact in notes
    assert "totals of the other rows: line 9" in notes
    assert 'every cell is missing: "c"' in notes


def test_a_row_that_is_only_named_like_a_total_is_kept(read):
    assert list(read("id,a,b\nBP,1,2\nShell,3,5\nTotal,9,1\n").values.index)[-1] == "Total"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("400,402,404\n.1,.2,.3\n.2,.25,.3\n.1,.3,.2\n", ["400", "402", "404"]),
        ("900.5,702.7,404.1\n.1,.2,.3\n.2,.25,.3\n", ["900.5", "702.7", "404.1"]),
        ("sample,7,3\nA,.1,.2\nB,.2,.25\n", ["7", "3"]),
        ("tablet,1,2,3\nT1,1,5,3\nT2,2,1,3\n", ["1", "2", "3"]),
        (",0,1\n0,.1,.2\n1,.2,.25\n2,.5,.1\n", ["0", "1"]),
        ("0,1,2\n.1,1.2,.3\n-.2,.25,2.3\n", ["0", "1", "2"]),
        (
            "land,2001,2002,2003\nPeru,1500,2500,3100\nMali,2200,1900,2050\n",
            ["2001", "2002", "2003"],
        ),
        ("% fat,Na\n1.5,2\n2.5,1\n", ["% fat", "Na"]),
        ("x\n1,5\n2,25\n3\n", ["x"]),
    ],
)
def test_names_that_look_like_something_else(read, text, names):
    table = read(text)
    assert list(table.values.columns) == names
    assert len(table.values) == text.count("\n") - 1


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3\n4,5,7\n2,9,1\n",
        "1.5,2.5,3.5\n1.2,2.9,3.1\n1.7,2.2,3.9\n1.1,2.0,3.3\n",
        ",15,25\n31,12,22\n22,11,28\n",
        "NA,NA,NA\n1.2,2.9,3.1\n1.7,2.2,3.9\n",
        "1.5,2,3\n",
    ],
)
def test_a_headerless_file_keeps_its_first_row(read, text):
    table = read(text)
    assert (table.has_header, list(table.values.columns)) == (False, ["V1", "V2", "V3"])
    assert len(table.values) == text.count("\n")


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("code,a\n0101,1.5\n0102,2.5\n", ["0101", "0102"]),
        ("n,a\n1,1.5\n2,2.5\n3,1\n", ["1", "2", "3"]),
        ("user_id,a\n5.0,1.5\n91.0,2.5\n", ["5.0", "91.0"]),
        ("user_id,a\n5,1.5\n91,2.5\n", ["5", "91"]),
        (",a\n20010601,1.5\n20010607,2.5\n", ["20010601", "20010607"]),
        ("a,PatientID\n1.5,71\n2.5,12\n", ["71", "12"]),
        ("id,a\nNA,1.5\nnull,2.5\n", ["NA", "null"]),
    ],
)
def test_ids_stay_text_and_are_not_measured(read, text, ids):
    table = read(text)
    assert (list(table.values.index), list(table.values.columns)) == (ids, ["a"])


@pytest.mark.parametrize("text", ["NO,a\n15,1\n25,2\n11,1\n", "index,a\n1.33,1\n1.52,2\n"])
def test_a_measurement_named_like_an_id_is_measured(read, text):
    assert read(text).values.shape[1] == 2


def test_text_dates_and_codes_become_labels(read):
    table = read(
        "site,a,day,seen,vague,zip,date,dose\n"
        "x,1.5,2024-01-31,31.01.2024,01/02/2024,01234,45292,none\n"
        "x,2.5,2024-02-01,01.02.2024,03/02/2024,99999,45293,NA\n"
        "x,3.5,2024-02-02,02.02.2024,04/02/2024,12345,45294,low\n"
    )
    assert list(table.values.columns) == ["a"]
    labels = table.labels
    assert (
        list(labels["day"]) == list(labels["seen"]) == list(pd.date_range("2024-01-31", periods=3))
    )
    assert list(labels.loc[1, ["vague", "zip", "dose"]]) == ["01/02/2024", "01234", "none"]
    assert labels["dose"].isna().tolist() == [False, True, False]


def test_flags_override_each_decision(read):
    text = "1,2,3\n2,5,7\n3,9,1\n4,1,1\n"
    assert read(text).values.shape == (4, 2)
    assert read(text, no_id=True).values.shape == (4, 3)
    assert read(text, numeric="V1").values.shape == (4, 3)
    assert list(read(text, header=True).values.columns) == ["1", "2", "3"]
    assert list(read(text, id=2).values.index) == ["2", "5", "9", "1"]
    assert list(read(text, label="V3").labels["V3"]) == [3, 7, 1, 1]
    assert read(text, skip_rows=1, no_id=True).values.iloc[0].tolist() == [2, 5, 7]
    assert read("400,402,404\n.1,.2,.3\n.2,.2,.3\n", header=False).values.shape == (3, 3)
    assert_array_equal(
        read("a:b\n1:-999.0\n2:x\n", separator=":", missing=[-999, "X"], no_id=True).values,
        [[1], [2]],
    )
    czech = io.BytesIO("č,b\n1.5,2\n".encode("cp1250"))
    assert list(el.read_table(czech, encoding="cp1250").values.columns) == ["č", "b"]


ODD = "id,a,b\nS1,<0.01,2\nS2,1.5,3\nS3,2.5,n.d.\nS4,12 mg,4\nS5,1,#DIV/0!\nS6,(2),1\nS7,7,7\n"


def test_odd_cells_are_named_with_the_flag_that_settles_them(read):
    with pytest.raises(el.InputError, match="--odd-cells") as caught:
        read(ODD)
    for cell in ('"<0.01" (line 2, column "a")', '"n.d." (line 4, column "b")', '"12 mg"'):
        assert cell in str(caught.value)
    missing, number = read(ODD, odd_cells="missing"), read(ODD, odd_cells="number")
    assert_array_equal(missing.values["a"], [NAN, 1.5, 2.5, NAN, 1, NAN, 7])
    assert_array_equal(number.values.T, [[0.01, 1.5, 2.5, 12, 1, -2, 7], [2, 3, NAN, 4, NAN, 1, 7]])
    assert "5 odd cells" in said(missing)


def test_odd_cells_that_are_left_out_do_not_matter(read):
    assert read(ODD, label="a", drop_row=["S3", "S5"]).values.shape == (5, 1)
    assert read(ODD, exclude="a", missing="n.d.", where="id!=S5").values.shape == (6, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a,b\nS1,failed,lost\nS2,1.5,3\nS3,2.5,4\n", '"failed" (line 2'),
        ("a,b\nfoo,2\n1.5,3\n2.5,4\n", '"foo" (line 2'),
        ("a,b\nERR,ERR\n1.5,3\n2.5,4\n", '"ERR" (line 2'),
        ("id,a,b\nS1,1\nS2,1.5,3\nS3,2.5,4\n", "line 2 has 2 cells and the header has 3"),
        ("id,a,b\nS1,1,2\n\nS2,1,5,3\nS3,2.5,4\n", "line 4 has 4 cells"),
        ("id,a,b\nS1,1,2\nS2,1.5,3\nS3", "--ragged pad"),
        ("id,a,b\nS1,1,2\nS1,1.5,3\nS3,2,2\n", 'ID "S1" is repeated'),
        ("id,a,a\nS1,1,2\nS2,1.5,3\n", 'column name "a" is repeated'),
        ('id,a\nS1,"1,234"\nS2,"2,345"\n', "--decimal"),
        ("id\ta\tb\nS1\t1,234\t2.5\nS2\t345\t3\n", '"1,234" (line 2, column "a") could'),
        ("a;b\n1.065;2\n985;1\n", '"1.065" could'),
        ("", "no rows"),
        ("a,b\n", "no rows of data"),
        ("\0\1\2\3" * 20, "not text"),
    ],
)
def test_doubt_is_an_error_that_names_its_place(read, text, message):
    with pytest.raises(el.InputError, match=re.escape(message)):
        read(text)


def test_the_flags_that_settle_doubts(read):
    short = "id,a,b\nS1,1,2\nS2,1.5\nS3,2.5,4\n"
    assert_array_equal(read(short, ragged="pad").values.loc["S2"], [1.5, NAN])
    assert_array_equal(read(short, ragged="missing").values.loc["S2"], [NAN, NAN])
    assert "skipped: line 3" in said(read(short, ragged="skip"))
    twice = "id,a,a\nS1,1,2\nS1,3,4\nS3,5,6\n"
    assert read(twice, duplicates="rename").values.loc["S1 (2)", "a (2)"] == 4
    assert read(twice, duplicates="first").values.to_dict() == {"a": {"S1": 1, "S3": 5}}
    either = "id;a\nS1;1,234\nS2;2\n"
    assert [read(either, decimal=mark).values.iloc[0, 0] for mark in ".,"] == [1234, 1.234]


def test_a_repeated_first_column_is_a_label(read):
    table = read("batch_id,a\n7,1.5\n7,2\n9,1\n9,3\n")
    assert (list(table.labels.columns), list(table.values.index)) == (["batch_id"], [1, 2, 3, 4])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": "aa"}, 'did you mean "a"'),
        ({"columns": "a:z"}, '--columns names "z"'),
        ({"exclude": "z"}, '--exclude names "z"'),
        ({"label": "z"}, '--label names "z"'),
        ({"where": "z=1"}, '--where names "z"'),
        ({"where": "a"}, "COL=VALUE"),
        ({"where": "a=9"}, "leaves nothing"),
        ({"drop_row": "S9"}, '--drop-row names "S9"'),
        ({"sheet": "x"}, "no workbook"),
        ({"ragged": "yes"}, "--ragged is 'yes'"),
        ({"encoding": "nope"}, "--encoding"),
        ({"separator": "::"}, "one ASCII character"),
        ({"colums": "a"}, "no reading option"),
    ],
)
def test_a_wrong_option_is_refused(read, options, message):
    with pytest.raises(el.InputError, match=re.escape(message)):
        read(CLEAN, **options)


class TestFarBelowTheHead:
    """The first 30,000 cells decide the layout; these surprises come later, in another block."""

    @pytest.fixture(autouse=True)
    def _small_blocks(self, monkeypatch):
        monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**14)

    def table(self, last, encoding="utf-8"):
        rows = "".join(f"S{row};{row % 7};{row % 5};\n" for row in range(9000))
        return io.BytesIO(f"id;a;b;remark\n{rows}{last}\n".encode(encoding))

    def test_an_odd_cell_has_its_line(self):
        with pytest.raises(el.InputError, match=r'"oops" \(line 9002, column "a"\)'):
            el.read_table(self.table("x;oops;1;"))

    def test_the_first_decimal_comma_accent_and_remark(self):
        table = el.read_table(self.table('é;1,5;1;"two\nlines"', "cp1252"))
        assert table.values.loc["é"].tolist() == [1.5, 1]
        assert table.labels["remark"].dropna().to_dict() == {"é": "two\nlines"}


def test_a_file_beyond_memory_is_refused_at_its_first_block(tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text("a,b\n" + "1.5,2\n" * 1000)
    monkeypatch.setattr(memory, "fits_in_memory", lambda size: size < 10_000)
    with pytest.raises(MemoryError, match="scan_table"):
        el.read_table(tmp_path / "t.csv")
