"""A scan reads what read_table reads, a block at a time."""

import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from threadpoolctl import threadpool_limits

import eigenlens as el
from eigenlens.commands.monitor import kept
from eigenlens.io.tables.scan import open as scan
from eigenlens.sources.containers import stored
from tests.reference import with_spectrum

ROWS = 900


@pytest.fixture(scope="module")
def frame():
    numbers = pd.DataFrame(with_spectrum(ROWS, 4, [3, 2, 1, 0.5]).round(6), columns=list("abcd"))
    ids = pd.Index([f"{row:04}" for row in range(ROWS)], name="id")
    return numbers.set_axis(ids).assign(
        group=np.array(["x", "y, and\nz", "w"])[np.arange(ROWS) % 3]
    )


@pytest.fixture
def large(monkeypatch):
    """Every file is large enough for the commands to scan it."""
    monkeypatch.setattr(scan, "LARGE_BYTES", 0)
    monkeypatch.setattr(scan, "LARGE_TEXT_BYTES", 0)


def write(kind, frame, folder):
    path = folder / f"data.{kind}"
    match kind:
        case "csv" | "csv.gz":
            frame.to_csv(path)
        case "numbered.csv":
            frame.to_csv(path, index=False)
        case "utf16.csv":
            path.write_text("Export\n\n" + frame.to_csv(sep=";", decimal=","), "utf-16")
        case "parquet":
            frame.to_parquet(path, row_group_size=700)
        case "npy":
            np.save(path, frame[list("abcd")].to_numpy())
        case "h5ad":
            cells = sparse.csr_matrix(frame[list("abcd")].to_numpy())
            genes = pd.DataFrame(index=list("abcd"))
            pytest.importorskip("anndata").AnnData(cells, frame[["group"]], genes).write_h5ad(path)
    return path


def joined(scanned, part="values"):
    return pd.concat([getattr(block, part) for block in scanned.blocks()])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("csv", {}),
        ("csv", {"where": "group!=x", "exclude": "b", "drop_row": "0889", "label": "d"}),
        ("csv.gz", {"columns": "b:d"}),
        ("numbered.csv", {}),
        ("numbered.csv", {"drop_row": ["2", "890"]}),
        ("utf16.csv", {}),
        ("parquet", {}),
        ("parquet", {"where": "group=w", "no_id": True}),
        ("npy", {"exclude": "V2", "drop_row": "800"}),
        ("h5ad", {"where": "group=w", "drop_row": "0002", "exclude": "a"}),
    ],
)
def test_blocks_samples_and_fits_agree_with_the_whole_table(kind, options, frame, tmp_path):
    path = write(kind, frame, tmp_path)
    whole, model = el.read_table(path, **options), el.PCA(2).fit(el.scan_table(path, **options))
    reference = el.PCA(2).fit(whole.values)
    np.testing.assert_allclose(model.components_, reference.components_, atol=1e-12)
    assert list(model.feature_names_in_) == list(whole.values.columns)
    scanned = el.scan_table(path, **options)
    assert len(list(scanned.blocks())) > 2
    pd.testing.assert_frame_equal(joined(scanned), whole.values)
    pd.testing.assert_frame_equal(joined(scanned, "labels"), whole.labels, check_column_type=False)
    assert scanned.shape == whole.values.shape
    sample = scanned.sample(40)
    places = whole.values.index.get_indexer(sample.values.index)
    pd.testing.assert_frame_equal(sample.values, whole.values.iloc[places])
    assert len(places) == 40
    assert (np.diff(places) > 0).all()
    assert 0.35 < places.mean() / len(whole.values) < 0.65
    assert f"{len(whole.values)} rows" in sample.notes[0]


def test_columns_are_matched_by_name(frame, tmp_path):
    model = el.PCA(2).fit(frame[list("dab")])
    scanned = el.scan_table(write("csv", frame, tmp_path))
    np.testing.assert_allclose(model.transform(scanned), model.transform(frame), atol=1e-12)
    with pytest.raises(el.InputError, match=r'lacks 1 column.*"q"'):
        el.PCA(1).fit(frame[["a"]].assign(q=frame.b)).transform(scanned)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("rows", [40, 700, ROWS])  # One block; a row group to itself; many blocks.
def test_a_row_of_totals_is_no_sample(kind, rows, frame, tmp_path):
    data = frame[list("abcd")][:rows] + 5
    scanned = el.scan_table(
        write(kind, pd.concat([data, data.sum().to_frame("Total").T]), tmp_path)
    )
    fitted = el.PCA(1).fit(scanned)
    assert fitted.n_samples_ == scanned.shape[0] == rows
    assert fitted.explained_variance_[0] == pytest.approx(np.linalg.eigvalsh(data.cov())[-1])
    assert "totals" in scanned.sample(1).notes[-1]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_rows_that_are_only_labelled_total_are_kept(kind, frame, tmp_path):
    labelled = frame.assign(group=np.repeat(["free", "total"], ROWS // 2))
    assert el.PCA(1).fit(el.scan_table(write(kind, labelled, tmp_path))).n_samples_ == ROWS


def test_a_partitioned_folder(frame, tmp_path):
    numbers = frame.assign(group=frame.group.str[0])
    numbers.to_parquet(tmp_path / "parts", partition_cols=["group"])
    (tmp_path / "parts" / "_SUCCESS").touch()
    (tmp_path / "parts" / "README").write_text("not a table")
    found = joined(el.scan_table(tmp_path / "parts", where="group=y"))
    pd.testing.assert_frame_equal(found, numbers[numbers.group == "y"][list("abcd")])


def test_files_of_a_folder_may_order_their_columns_differently(frame, tmp_path):
    frame[:700].to_parquet(tmp_path / "1.parquet")
    frame[700:][frame.columns[::-1]].to_parquet(tmp_path / "2.parquet")
    pd.testing.assert_frame_equal(joined(el.scan_table(tmp_path)), frame[list("abcd")])
    frame.drop(columns="c").to_parquet(tmp_path / "3.parquet")
    with pytest.raises(el.InputError, match=r'3\.parquet and 1\.parquet differ in the columns "c"'):
        el.scan_table(tmp_path)


@pytest.mark.parametrize("kind", ["parquet", "npy", "h5ad", "csv.gz"])
def test_a_file_that_is_cut_short_is_refused(kind, frame, tmp_path):
    path = write(kind, frame, tmp_path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(el.InputError, match="damaged"):
        el.PCA(2).fit(el.scan_table(path))


def test_what_cannot_be_scanned_or_chosen(frame, tmp_path):
    path = write("csv", frame, tmp_path)
    for options, words in [
        ({"samples_in_columns": True}, "cannot be scanned"),
        ({"drop_row": "nobody"}, '"nobody", which no row is called'),
        ({"where": "group=none"}, "no rows"),
        ({"exclude": "q"}, "--exclude"),
    ]:
        with pytest.raises(el.InputError, match=words):
            el.PCA(2).fit(el.scan_table(path, **options))


def test_a_file_that_changes_between_passes_is_refused(frame, tmp_path):
    scanned = el.scan_table(write("csv", frame, tmp_path))
    assert scanned.shape == (ROWS, 4)
    write("csv", frame[:-3], tmp_path)
    with pytest.raises(el.InputError, match="must not change"):
        el.PCA(2).fit(scanned)


@pytest.mark.parametrize("recipe", ["standardize", "row-sum+range"])
def test_memory_does_not_grow_with_the_rows(recipe, monkeypatch, tmp_path):
    monkeypatch.setattr(stored, "_MOST_ROWS", 2**14)
    monkeypatch.setattr(stored, "BLOCK_BYTES", 2**20)
    X = np.random.default_rng(0).uniform(1, 2, (2**20, 4))
    np.save(tmp_path / "data.npy", X)
    model, scanned = el.PCA(2, preprocess=recipe), el.scan_table(tmp_path / "data.npy")
    with threadpool_limits(1):
        tracemalloc.start()
        model.fit(scanned)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < X[:, 0].nbytes / 2


def test_only_large_files_are_scanned_by_the_commands(frame, monkeypatch, tmp_path):
    path = write("csv", frame, tmp_path)
    assert scan.scan_if_large(path) is None
    monkeypatch.setattr(scan, "LARGE_BYTES", 0)
    monkeypatch.setattr(scan, "LARGE_TEXT_BYTES", path.stat().st_size - 1)
    assert scan.scan_if_large(path).columns == tuple("abcd")
    assert scan.scan_if_large(path, samples_in_columns=True) is None
    assert scan.scan_if_large(path.with_name("packed.gz")) is None
    path.with_name("packed.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
    assert scan.scan_if_large(path.with_name("packed.gz")) is not None


@pytest.mark.parametrize("kind", ["numbered.csv", "parquet"])
@pytest.mark.parametrize("flags", [[], ["--residuals"]])
def test_transform_streams_the_same_file(kind, flags, frame, cli, request, tmp_path):
    path = write(kind, frame, tmp_path)
    el.save(el.PCA(2).fit(frame[list("dab")]), "model.npz")
    whole = cli("transform", "model.npz", path, "--out", "whole.csv", "--json", *flags).json
    request.getfixturevalue("large")
    scanned = cli("transform", "model.npz", path, "--out", "scanned.csv", "--json", *flags).json
    assert scanned.pop("notes")[0].startswith("Scanned 900 rows")
    assert scanned.items() <= whole.items()
    pd.testing.assert_frame_equal(pd.read_csv("scanned.csv"), pd.read_csv("whole.csv"))


@pytest.mark.usefixtures("large")
@pytest.mark.parametrize("cell", ["oops", "inf", "-7", "1,2"])
def test_a_late_bad_value_gives_its_line_and_no_output(cell, frame, cli, tmp_path):
    values = frame[list("abcd")].abs() + 1
    el.save(el.PCA(2, preprocess="log").fit(values), "model.npz")
    lines = values.to_csv().splitlines()
    lines[880] = f"0879,1.5,{cell},1.5,1.5"
    (tmp_path / "data.csv").write_text("\n".join(lines))
    (tmp_path / "out.csv").write_text("before")
    outcome = cli("transform", "model.npz", "data.csv", "--out", "out.csv")
    assert outcome.status == 2
    assert "line 881" in outcome.err
    assert (tmp_path / "out.csv").read_text() == "before"
    assert len(list(tmp_path.iterdir())) == 3
    with pytest.raises(el.InputError, match="line 881"):
        el.PCA(2, preprocess="log").fit(el.scan_table(tmp_path / "data.csv"))


def test_the_monitor_commands_stream_the_same_verdicts(frame, cli, monkeypatch, request, tmp_path):
    monkeypatch.setattr(kept, "MOST_ROWS", (10, 10, 10))
    faulty = frame.copy()
    faulty.iloc[[300, 850], 0] += 40
    path = write("csv", faulty, tmp_path)

    def run(name):
        flags = ["--lags", 1, "--robust", "-k", 2, "--json"]
        fit = cli("monitor", "fit", path, "--out", f"{name}.npz", *flags).json
        check = cli("monitor", "check", f"{name}.npz", path, "--out", name, "--json").json
        return fit, check, pd.read_csv(tmp_path / name / "verdicts.csv")

    whole = run("whole")
    request.getfixturevalue("large")
    fit, check, verdicts = run("scanned")
    assert {"0300", "0850"} <= set(fit["outliers"]) == set(whole[0]["outliers"])
    assert fit["notes"][0].startswith("Scanned 900 rows")
    assert (check["n_alarms"], check["by_class"]) == (whole[1]["n_alarms"], whole[1]["by_class"])
    pd.testing.assert_frame_equal(verdicts, whole[2])
    assert '"0300"' in (tmp_path / "scanned" / "report.html").read_text()


def test_a_long_check_keeps_few_rows_and_always_the_worst(monkeypatch):
    monkeypatch.setattr(kept, "MOST_ROWS", (50, 50, 50))
    scores = np.random.default_rng(0).random(30_000)
    rows = pd.DataFrame({"verdict": 1 * (scores > 0.9), "score": scores})
    rows.loc[[5, 20_000]] = 2, np.inf
    whole, cut = kept.PlotSample(), kept.PlotSample()
    whole.add(rows)
    for start in range(0, len(rows), 700):
        cut.add(rows[start : start + 700])
    pd.testing.assert_frame_equal(shown := cut.rows(), whole.rows())
    assert len(shown) <= 102
    assert {5, 20_000, scores.argmax()} <= set(shown["position"])
    assert np.diff(shown["position"]).max() < 1500


@pytest.mark.usefixtures("large")
def test_a_check_that_fails_late_leaves_no_folder(frame, cli, tmp_path):
    el.save(el.Monitor(n_components=2).fit(frame[list("abcd")]), "model.npz")
    path = write("csv.gz", frame, tmp_path)
    path.write_bytes(path.read_bytes()[:-200])
    assert cli("monitor", "check", "model.npz", path, "--out", "checked").status == 2
    assert not (tmp_path / "checked").exists()
