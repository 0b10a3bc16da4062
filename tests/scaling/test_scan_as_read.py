"""However a file is cut into blocks, a scan gives the table or the refusal that a read gives."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import eigenlens as el
from eigenlens.io.tables.scan import open as scan

ROWS = 600
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path, row_group_size=250),
    "feather": lambda frame, path: frame.to_feather(path, chunksize=250),
}
# The column, and what stands in two of its rows.
FLAWS = {
    "repeated ID": ("id", "S0"),
    "no ID": ("id", ""),
    "missing code": ("a", -9999),
    "usual further down": ("rising", 99),
    "late value": ("empty", 1.5),
    "missing cell": ("b", np.nan),
}


def outcome(load):
    try:
        table = load()
    except el.InputError as error:
        return str(error)
    return table.values.to_csv(), list(table.labels)


@settings(
    max_examples=40,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    kind=st.sampled_from(list(WRITERS)),
    flaw=st.sampled_from(list(FLAWS)),
    row=st.integers(1, ROWS - 2),
    duplicates=st.sampled_from(["error", "rename", "first"]),
)
def test_a_flaw_in_any_row(tmp_path, kind, flaw, row, duplicates):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 2)), columns=["a", "b"])
    frame.insert(0, "id", [f"S{number}" for number in range(ROWS)])
    frame = frame.assign(empty=np.nan, rising=np.arange(ROWS) // 4 + np.arange(ROWS) % 3)
    column, value = FLAWS[flaw]
    row = row % 20 if column == "rising" else row
    frame.loc[[row, row + 1], column] = value
    WRITERS[kind](frame, path := tmp_path / f"{flaw}{row}.{kind}")
    whole = outcome(lambda: el.read_table(path, duplicates=duplicates))
    assert outcome(lambda: el.scan_table(path, duplicates=duplicates).sample(ROWS)) == whole


def test_a_file_with_its_columns_swapped_is_noticed(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b\n" + "1.5,20.5\n2.5,30.5\n" * 50)
    scanned = el.scan_table(path)
    (other := tmp_path / "new.csv").write_text("b,a\n" + "20.5,1.5\n30.5,2.5\n" * 50)
    other.replace(path)
    with pytest.raises(el.InputError, match="must not change"):
        el.PCA(1).fit(scanned)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet"])
def test_a_file_counts_as_large_by_what_it_holds(tmp_path, monkeypatch, name):
    frame, path = (
        pd.DataFrame(np.tile([[0, 1], [1, 0]], (50_000, 1)), columns=["a", "b"]),
        tmp_path / name,
    )
    packed = gzip.compress(frame.to_csv(index=False).encode())
    path.write_bytes(packed if name.endswith("gz") else frame.to_parquet())
    for limit in "LARGE_BYTES", "LARGE_TEXT_BYTES":
        monkeypatch.setattr(scan, limit, 1_000_000)
    assert path.stat().st_size < 50_000
    assert scan.scan_if_large(path).shape == (100_000, 2)


def test_a_column_that_holds_text_only_far_down_is_a_label(tmp_path):
    lines = [f"S{row},{row % 7}.5,{'late' if row == 880 else ''},{row % 5}" for row in range(900)]
    (path := tmp_path / "t.csv").write_text("\n".join(["id,a,remark,b", *lines]))
    for table in el.read_table(path), el.scan_table(path).sample(900):
        assert list(table.values) == ["a", "b"]
        assert table.labels["remark"].dropna().to_dict() == {"S880": "late"}
