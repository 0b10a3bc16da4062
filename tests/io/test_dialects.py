"""Random tables in random dialects come back as they were written; other bytes give an error."""

import csv
import gzip
import io
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import eigenlens as el
from eigenlens.io.tables.formats import arrow_csv, delimited
from eigenlens.io.tables.stream import stream_rows

NAMES = ["pH", "Größe", "mass (g)", "a,b", "x;y", "Na", "C18:1", 'the "best"', "T 9", "β", "400m"]
GROUPS = ["control", "high dose", "São Paulo", "a, b", "x;y", "it's", 'say "hi"', "A|B"]
PREAMBLES = [
    [],
    [["Results of the spring run"]],
    [["# exported by the lab, 2024"], ["# operator: A. N. Other"]],
    [["Quality report"], []],
    [["Instrument:", "NIR-2"], ["Operator:", "Kim"], []],
]


@dataclass
class Written:
    data: bytes
    values: np.ndarray
    names: list | None
    ids: list | None
    groups: list | None


@st.composite
def tables(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, width = draw(st.integers(6, 25)), draw(st.integers(3, 7))
    separator = draw(st.sampled_from(",;\t| "))
    spaced = separator == " "
    decimal = draw(st.sampled_from(".,")) if separator in ";\t" else "."
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    digits = draw(st.sampled_from(["{:.2f}", "{:.5f}", "{:.4e}", "{!r}"]))
    absent = draw(st.sampled_from(["NA", "nan", "N/A", "NULL", "?", "nA", *[""] * (not spaced)]))

    values = random.normal(size=(rows, width)) * 10.0 ** random.integers(-1, 5, width)
    cells = [[digits.format(value) for value in row] for row in values.tolist()]
    values = np.array(cells, float)
    cells = [[cell.replace(".", decimal) for cell in row] for row in cells]
    for row in random.choice(rows, draw(st.integers(0, 3)), replace=False):
        column = random.integers(width)
        values[row, column], cells[row][column] = np.nan, absent

    usable = [name for name in NAMES if name != "β" or encoding != "cp1252"]
    names = random.choice(usable, width, replace=False).tolist() if draw(st.booleans()) else None
    header = list(names or ())
    ids = groups = None
    if pattern := draw(st.sampled_from([None, "S{}", "0{:03}", "plot {}"])):
        ids = [pattern.format(number) for number in random.permutation(rows) + 1]
        cells = [[each, *row] for each, row in zip(ids, cells, strict=True)]
        header = [*draw(st.sampled_from([["sample"], [""], []])), *header]
    if draw(st.booleans()):
        groups = random.choice(GROUPS, rows).tolist()
        groups[-1] = groups[0]  # A last column of unique text would be the ID.
        cells = [[*row, each] for each, row in zip(groups, cells, strict=True)]
        header.append("group")

    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    joint = separator + " " * draw(st.sampled_from([0, 0, 1, 3]))
    trailing = separator * draw(st.booleans())

    def line(row):
        def quoted(cell):
            plain = quoting != csv.QUOTE_ALL and separator not in cell and '"' not in cell
            return cell if plain and (cell or not spaced) else '"' + cell.replace('"', '""') + '"'

        return joint.join(map(quoted, row))

    lines = [line(row) + trailing for row in cells]
    if draw(st.booleans()):
        lines.insert(draw(st.integers(1, rows)), draw(st.sampled_from(["", "  ", "# a remark"])))
    if names:
        lines.insert(0, line(header) + trailing * draw(st.booleans()))
    # Without a header, a title with one word for each column would be one.
    titles = PREAMBLES if names or not spaced else PREAMBLES[:1]
    if separator == "\t" and not names:
        widths = {len(cells[0]), len(cells[0]) - 1}
        titles = [x for x in titles if not any(len(" ".join(r).split()) in widths for r in x)]
    lines[:0] = [separator.join(row) for row in draw(st.sampled_from(titles))]
    end = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    data = (end.join(lines) + end * draw(st.integers(0, 2))).encode(encoding)
    return Written(data, values, names, ids, groups)


def assert_same(table, written):
    assert_array_equal(table.values.to_numpy(), written.values)
    assert table.has_header == (written.names is not None)
    assert written.names in (None, list(table.values.columns))
    assert list(table.values.index) == (written.ids or list(range(1, len(written.values) + 1)))
    assert table.labels.to_numpy().T.tolist() == ([written.groups] if written.groups else [])


@settings(max_examples=200)
@given(tables(), st.booleans())
def test_a_table_comes_back_as_it_was_written(written, packed):
    data = gzip.compress(written.data) if packed else written.data
    assert_same(el.read_table(io.BytesIO(data)), written)


@given(tables(), st.integers(200, 600))
def test_the_size_of_the_blocks_changes_nothing(written, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", size)
        patch.setattr(delimited, "_HEAD_LINES", 12)
        assert_same(el.read_table(io.BytesIO(written.data)), written)


@settings(max_examples=200)
@given(tables())
def test_the_parsing_of_wide_tables_gives_the_same(written):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrow_csv, "_WIDE", 0)
        assert_same(el.read_table(io.BytesIO(written.data)), written)


def test_a_title_with_as_many_words_as_there_are_columns_is_no_header(read):
    table = read("The spring run\nsample\tpH\tsite\nS1\t6.5\tUp, left\nS2\t7.5\tDown\n")
    assert table.values["pH"].to_dict() == {"S1": 6.5, "S2": 7.5}
    assert list(table.labels["site"]) == ["Up, left", "Down"]


@pytest.mark.parametrize("end", ["\n", "\t\n"])
def test_a_space_in_a_name_does_not_shift_a_header_without_a_corner(read, end):
    table = read(f"mass\tT 9\nS1\t6.5\t1.5{end}S2\t7.5\t2.5{end}")
    assert table.values.to_dict("list") == {"mass": [6.5, 7.5], "T 9": [1.5, 2.5]}


@pytest.mark.parametrize(
    "text",
    [
        "Quality report\n\nsample|x|T 9\nplot 1|6.5|1.5|\nplot 2|7.5|2.5|\n",
        "Quality report\nx;T 9;\nplot 1; 6,5; 1,5;\nplot 2; 7,5; 2,5;\n",
        "Results of spring run\nplot 1\t6.5\t1.5\nplot 2\t7.5\t2.5\n",
        "x\tmass (g)\n0001\t6.5\t1.5\n0002\t7.5\t2.5\n",
        'The spring run\n"" x y\n0001 6.5 1.5\n0002 7.5 2.5\n',
        "x y\n6,5 1,5\n7,5 2,5\n",
        "6,5 1,5\n7,5 2,5\n",
        "id x y\na\t6.5\t1.5\nb\t7.5\t2.5\n",
        "x y g\n6.5 1.5 a,b\n7.5 2.5 c,d\n",
        "id x y\na 6,5 1,5\nb 7,5 2,5\n",
    ],
)
def test_spaces_that_happen_to_line_up_do_not_split_columns(read, text):
    values = read(text).values
    assert_array_equal(values, [[6.5, 1.5], [7.5, 2.5]])
    assert values.columns[0] in ("x", "V1", "V2")


@pytest.mark.parametrize("row", ["{}\t1.5\t\t{}\n", "\t{}\t1.5\t{}\n"])
def test_rows_padded_with_a_tab_keep_their_names(read, row):
    table = read("id\ttemperature\tx\n" + "".join(map(row.format, "abc", (3, 5, 4))))
    assert table.values.to_dict("list") == {"temperature": [1.5] * 3, "x": [3, 5, 4]}


def test_a_wide_table_with_quotes_and_gaps_is_not_read_cell_by_cell(read, monkeypatch):
    monkeypatch.delattr(delimited, "read_records")
    names = ";".join(f"x{number}" for number in range(1500))
    table = read(f'id;{names}\r\n"a;b";NA{";1,5" * 1499}\r\nc;{"; 2,5" * 1499}\r\n')
    assert list(table.values.index) == ["a;b", "c"]
    assert_array_equal(table.values, [[1.5] * 1499, [2.5] * 1499])


def test_wide_rows_of_the_wrong_length_do_not_make_up_for_each_other(read):
    rows = [",".join(["1.5"] * count) for count in (1500, 1500, 1500, 1499, 1501, 1500)]
    with pytest.raises(el.InputError, match="line 4 has 1,499 cells"):
        read("\n".join(rows))


def assert_table_or_worded_error(data):
    try:
        el.read_table(io.BytesIO(data))
    except el.InputError as error:
        # A slip in the text reader must not pass for damage to the file.
        assert error.__cause__ is None or isinstance(error.__cause__, UnicodeError)  # noqa: PT017
    try:
        list(stream_rows(io.BytesIO(data)))
    except el.InputError as error:
        assert error.__cause__ is None or isinstance(error.__cause__, UnicodeError)  # noqa: PT017


@settings(max_examples=150)
@given(st.binary(max_size=60) | st.text('0123.,;\t "\n\r-e#aé\0', max_size=60).map(str.encode))
@example(b"0;1\n\x01;")
def test_arbitrary_bytes_give_a_table_or_an_error(data):
    assert_table_or_worded_error(data)


@settings(max_examples=80)
@given(tables(), st.floats(0, 1), st.integers(0, 30), st.binary(max_size=4))
def test_a_damaged_table_gives_a_table_or_an_error(written, where, lost, inserted):
    start = int(where * len(written.data))
    assert_table_or_worded_error(written.data[:start] + inserted + written.data[start + lost :])
