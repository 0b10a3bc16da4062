"""Choosing rows and columns, turning a table, and joining a sample sheet."""

import pandas as pd
import pytest

import eigenlens as el
from eigenlens.io.tables.metadata import join_metadata

TABLE = """id,C18:1,b,c,d,site,dose
0101,1.5,2,3,4,north,5
0102,2.5,1,7,1,south,10
0103,0.5,8,2,2,east,10
"""
OMICS = """peak,name,m/z,s1,s2,s3,s4
group,,,A,A,B,B
P1,choline,104.1,1,2,3,4
P2,betaine,118.1,5,1,7,2
P3,choline,104.2,5,1,7,2
"""


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"columns": "b:d"}, "b c d"),
        ({"columns": "C18:1:b"}, "C18:1 b"),
        ({"columns": ["C18:1", "d:"]}, "C18:1 d dose"),
        ({"columns": "3:4"}, "b c"),
        ({"exclude": ["b:c", "site"], "label": "dose"}, "C18:1 d"),
    ],
)
def test_columns(read, options, names):
    assert list(read(TABLE, **options).values.columns) == names.split()


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({"where": "site=north"}, ["0101"]),
        ({"where": ["site=north", "site=east"]}, ["0101", "0103"]),
        ({"where": ["site!=east", "dose=10.0"]}, ["0102"]),
        ({"where": {"dose": 10}, "exclude": "dose"}, ["0102", "0103"]),
        ({"drop_row": "0102"}, ["0101", "0103"]),
    ],
)
def test_rows(read, options, ids):
    table = read(TABLE, **options)
    assert list(table.values.index) == list(table.labels.index) == ids
    assert any(note.startswith("Left out") for note in table.notes)


def test_samples_in_columns(read):
    table = read(OMICS, samples_in_columns=True, id="name")
    assert table.values.to_dict("list") == {
        "choline": [1, 2, 3, 4],
        "betaine": [5, 1, 7, 2],
        "choline (2)": [5, 1, 7, 2],
    }
    assert table.labels.to_dict() == {"group": {"s1": "A", "s2": "A", "s3": "B", "s4": "B"}}
    assert table.annotations.loc["betaine"].to_dict() == {"peak": "P2", "m/z": 118.1}
    notes = " ".join(table.notes)
    assert 'repeats of the feature name "choline"' in notes
    assert '"choline (2)" repeats "betaine"' in notes


def test_flags_find_their_names_on_either_side_of_a_turned_table(read):
    flags = {"exclude": ["s1", "P3"], "where": "group=A", "label": "P2"}
    assert read(OMICS, samples_in_columns=True, **flags).values.to_dict() == {"P1": {"s2": 2}}
    table = read(OMICS, samples_in_columns=True, drop_row="s4", where="name=choline")
    assert (list(table.values.index), list(table.values)) == (["s1", "s2", "s3"], ["P1", "P3"])


def test_a_sheet_joins_by_id_in_any_order(read, tmp_path):
    path = tmp_path / "sheet.csv"
    path.write_text("age;sample;batch;site\n40,5;0103;1;east\n31;0101;2a;up\n50;0999;3;x\n")
    table = read(TABLE, metadata=path)
    assert table.labels["age"].fillna(0).to_dict() == {"0101": 31, "0102": 0, "0103": 40.5}
    assert list(table.labels.loc["0101"]) == ["north", 31, "2a", "up"]
    notes = " ".join(table.notes)
    assert 'without its labels: "0102"' in notes
    assert 'not in the table: "0999"' in notes
    assert list(read(TABLE, metadata=path, where="batch=2a").values.index) == ["0101"]
    notes = " ".join(join_metadata(read(TABLE), path, partial=True).notes)
    assert "0102" in notes
    assert "0999" not in notes


@pytest.mark.parametrize("as_index", [True, False])
def test_a_frame_with_numeric_ids_joins(read, as_index):
    sheet = pd.DataFrame({"user": [9, 5], "age": [5, 9]})
    table = read("id,a\n5,1.5\n9,2.5\n")
    joined = join_metadata(table, sheet.set_index("user") if as_index else sheet)
    assert joined.labels.to_dict() == {"age": {"5": 9, "9": 5}}
    assert table.labels.shape == (2, 0)


@pytest.mark.parametrize(("a", "b"), [("31.01.2024", "01.02.2024"), ("1.10", "1.2"), ("7", "3")])
def test_ids_that_look_like_dates_or_numbers_join(read, tmp_path, a, b):
    (tmp_path / "sheet.csv").write_text(f"key,group\n{b},y\n{a},x\n")
    table = read(f"key,a\n{a},1.5\n{b},2.5\n", id="key", metadata=tmp_path / "sheet.csv")
    assert table.labels.to_dict() == {"group": {a: "x", b: "y"}}


def test_without_any_ids_rows_join_by_position(read):
    table = read("a,b\n1.5,2\n2.5,1\n", metadata=pd.DataFrame({"group": ["x", "y"]}))
    assert list(table.labels["group"]) == ["x", "y"]
    rest = read("a,b\n1.5,2\n2.5,1\n", drop_row=1)
    assert list(join_metadata(rest, pd.DataFrame({"group": ["x", "y"]})).labels["group"]) == ["y"]
    with pytest.raises(el.InputError, match="3 rows"):
        join_metadata(table, pd.DataFrame({"group": ["x", "y", "z"]}))


def test_a_sheet_that_numbers_the_rows_joins_by_that_number(read, tmp_path):
    (tmp_path / "sheet.csv").write_text("row,group\n2,y\n1,x\n")
    table = read("a,b\n1.5,2\n2.5,1\n", metadata=tmp_path / "sheet.csv")
    assert table.labels.to_dict("list") == {"group": ["x", "y"]}


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["b", "c"], "match the header.*--samples-in-columns"),
        (["101", "102"], 'it has "101", "102", and the data has "0101"'),
        (["0101", "0101"], 'differ for the same ID: "0101"'),
    ],
)
def test_a_sheet_that_does_not_fit_is_refused(read, ids, message):
    with pytest.raises(el.InputError, match=message):
        read(TABLE, metadata=pd.DataFrame({"group": ["x", "y"]}, ids))


LOG = """time,flow,shift
2024-01-30 23:00,1.5,a
2024-01-31 08:00,,b
2024-01-31 23:59,3.5,a
2024-02-01 00:00,4.5,b
"""


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("flow<3.5", [0]),
        ("flow>=3.5", [2, 3]),
        (["flow>1", "flow>2", "flow<=3.5"], [2]),
        ("time<=2024-01-31", [0, 1, 2]),
        ("time<2024-01-31", [0]),
        ("time>2024-01", [3]),
        ("time>2024-01-31 08:00", [2, 3]),
    ],
)
@pytest.mark.parametrize("no_id", [False, True])
def test_where_compares_numbers_and_times(tmp_path, where, rows, no_id):
    (path := tmp_path / "log.csv").write_text(LOG)
    expected = el.read_table(path, no_id=no_id).values.iloc[rows]
    pd.testing.assert_frame_equal(el.read_table(path, where=where, no_id=no_id).values, expected)
    (block,) = el.scan_table(path, where=where, no_id=no_id).blocks()
    pd.testing.assert_frame_equal(block.values, expected)


@pytest.mark.parametrize("where", ["shift<b", "flow<much", "time<31/01/2024"])
def test_where_refuses_what_has_no_order(read, where):
    with pytest.raises(el.InputError, match="compares"):
        read(LOG, where=where)


SURVEY = "who,Q1,Q2,dose\nann,low,High,none\nbob,mid,,much\ncy,high,low,none\n"


@pytest.mark.parametrize("order", ["low,mid,high", "Q*=low,mid,high", "Q1:Q2=low,mid,high"])
def test_order_scores_answers(tmp_path, order):
    (path := tmp_path / "survey.csv").write_text(SURVEY)
    (block,) = el.scan_table(path, order=order).blocks()
    frame = pd.read_csv(path)
    for table in (el.read_table(path, order=order), el.read_table(frame, order=order), block):
        assert table.values.fillna(0).to_dict("list") == {"Q1": [1, 2, 3], "Q2": [3, 0, 1]}


def test_the_order_of_one_column_makes_a_label_unless_it_is_numeric(read):
    dose = read(SURVEY, order={"dose": ["none", "some", "much"]}).labels["dose"]
    assert dose.cat.ordered
    assert list(dose.cat.codes) == [0, 2, 0]
    scored = read(SURVEY, order="dose=none,some,much", numeric="dose")
    assert list(scored.values["dose"]) == [1, 3, 1]
    for order in ("dose=none,some", "Q*=low,high", "yes,no", "doze=none,much", "low"):
        with pytest.raises(el.InputError):
            read(SURVEY, order=order)


def test_a_label_of_whole_numbers_can_be_compared(read):
    table = read("id,class,x\na,1,0.5\nb,7,1.5\nc,2,2.5\n", where="class<6")
    assert list(table.values.index) == ["a", "c"]
