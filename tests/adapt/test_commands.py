"""eigenlens gap and eigenlens adapt."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eigenlens as el

NAMES = ["a", "<b>b</b>", "[red]c", "=d", "e"]


@pytest.fixture
def files(cli, domains):
    """The source has IDs and a numeric label; the target has neither, and another column order."""
    source, target = (pd.DataFrame(rows, columns=NAMES) for rows in domains)
    source.index = pd.Index([f"{row:04}" for row in range(len(source))], name="id")
    source.assign(grade=np.arange(len(source)) % 3).to_csv("sim.csv")
    target.iloc[:, ::-1].to_csv("real.csv", index=False)
    np.save("sim.npy", domains[0])
    np.save("real.npy", domains[1])
    return "sim.csv", "real.csv", "--label", "grade"


def test_gap_reports_the_librarys_figures(cli, files, domains):
    summary = cli("gap", *files, "-k", 2, "--json", "--out", "result").json
    gap = el.domain_gap(*domains, 2, preprocess="standardize")
    assert_allclose(summary["angles_deg"], gap.angles_deg)
    assert summary["baseline_deg"] == pytest.approx(gap.baseline_deg)
    assert summary["p_value"] == gap.p_value
    trial = summary["held_out"]
    assert trial["after"]["mean_shift"] < trial["before"]["mean_shift"] / 3
    assert trial["after"]["classifier_accuracy"] < 0.7 < trial["before"]["classifier_accuracy"]
    assert json.loads(Path("result/summary.json").read_text("utf-8")) == summary
    assert "'=d" in set(pd.read_csv("result/features.csv")["feature"])


def test_the_page_shows_both_domains_before_and_after(cli, files, open_page):
    outcome = cli("adapt", *files, "--out", "moved.csv", "--report", "page.html")
    assert "[red]c" in outcome.out
    page = open_page("page.html")
    assert "Adapted source" in page.locator('[data-name="movement-after"]').text_content()
    assert "<b>b</b>" in page.locator('[data-name="shifts"] .plot').text_content()


@pytest.mark.parametrize("method", ["coral", "transport"])
def test_adapt_writes_the_targets_units_with_ids_and_labels(cli, files, domains, method):
    flags = "--shrinkage", 0, "--method", method, "--quick"
    assert cli("adapt", *files, *flags, "--out", "moved.csv", "--model", "map.npz").status == 0
    moved = pd.read_csv("moved.csv", dtype={"id": str}, index_col="id")
    assert list(moved.index[:2]) == ["0000", "0001"]
    assert list(moved.pop("grade")[:4]) == [0, 1, 2, 0]
    assert_allclose(moved.mean(), domains[1].mean(0))
    assert_allclose(moved.cov(), np.cov(domains[1].T), atol=1e-9)
    assert cli("transform", "map.npz", "sim.csv", "--out", "again.csv").status == 0
    assert_allclose(pd.read_csv("again.csv").iloc[:, -5:], moved)


def test_arrays_and_the_subspace_method(cli, files, domains):
    flags = "--method", "subspace", "-k", 2, "--json"
    summary = cli("adapt", "sim.npy", "real.npy", "--out", "moved.npy", *flags).json
    moved = np.load("moved.npy")
    assert summary["aligner"] == {"n_components": 2}
    assert_allclose(moved.mean(0), domains[1].mean(0))
    assert np.linalg.matrix_rank(moved - moved.mean(0), 1e-8) == 2


def test_each_table_can_have_its_own_flags(cli, wine_csv):
    flags = "--source.where", "cultivar=A", "--target.where", "cultivar=B", "--exclude", "ash"
    summary = cli("gap", wine_csv, wine_csv, *flags, "--quick", "--json").json
    assert (summary["n_source"], summary["n_target"], summary["n_features"]) == (59, 71, 12)


@pytest.mark.parametrize(("rows", "columns"), [(6, 1), (20, 1), (16, 40)])
def test_one_distribution_in_awkward_shapes(cli, rows, columns):
    for name, values in zip("ab", np.random.default_rng(0).random((2, rows, columns)), strict=True):
        np.save(name, values)
    summary = cli("gap", "a.npy", "b.npy", "--json", "--out", "page.html").json
    assert summary["findings"][0]["text"].startswith("No gap")
    assert (summary["held_out"] is None) == (rows < 15)
    assert Path("page.html").is_file()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--out", "real.csv"], "also an input"),
        (["--out", "x.xlsx"], ".csv, .parquet or .npy"),
        (["--out", "x.csv", "--model", "x.csv"], "name one file"),
        (["--out", "x.csv", "--quick", "--model", "absent/m.npz"], "folder does not exist"),
        (["--out", "x.csv", "--quick", "--report", "x.html"], "give one of them"),
        (["--out", "x.csv", "--shrinkage", "2"], "--shrinkage"),
        (["--out", "x.csv", "--preprocess", "log"], 'in the source, column "a"'),
        (["--out", "x.csv", "--target.exclude", "e"], '"e"'),
    ],
)
def test_refusals_write_nothing(cli, files, flags, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    outcome = cli("adapt", *files, *flags)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
