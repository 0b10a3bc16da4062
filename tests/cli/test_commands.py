"""``analyze`` and ``transform`` from end to end."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eigenlens as el


def test_analyze_gives_the_correlation_eigenvalues(cli, wine_csv):
    summary = cli("analyze", wine_csv, "-k", 4, "--json").json
    wine = pd.read_csv(wine_csv).iloc[:, 1:-1]
    assert (summary["n_samples"], summary["features"]) == (178, list(wine.columns))
    assert_allclose(summary["explained_variance"], np.linalg.eigvalsh(wine.corr())[:-5:-1])


def test_transform_repeats_the_scores_in_any_column_order(cli, wine_csv):
    assert "36.2%" in cli("analyze", wine_csv, "-k", 3, "--out", "a").out
    wine = pd.read_csv(wine_csv, index_col=0)
    wine.iloc[:, ::-1].to_csv("reversed.csv")
    results = {}
    for flags in ([], ["--reconstruct"], ["--residuals"]):
        assert cli("transform", "a/model.npz", "reversed.csv", "--out", "t.csv", *flags).status == 0
        results["".join(flags)] = pd.read_csv("t.csv", index_col=0)
    names = ["PC1", "PC2", "PC3"]
    pd.testing.assert_frame_equal(
        results[""][names], pd.read_csv("a/scores.csv", index_col=0)[names]
    )
    measured = wine.columns[:-1]
    assert_allclose(
        results["--reconstruct"][measured] + results["--residuals"][measured], wine[measured]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-k", 99], "at most 13"),
        (["--preprocess", "nope"], "unknown step"),
        (["--what"], "--what"),
    ],
)
def test_an_error_is_one_message_and_status_2(cli, wine_csv, tmp_path, arguments, message):
    outcome = cli("analyze", wine_csv, *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert list(tmp_path.iterdir()) == []


def test_csv_is_not_written_under_another_formats_name(cli, wine_csv):
    outcome = cli("transform", "model.npz", wine_csv, "--out", "scores.xlsx")
    assert outcome.status == 2
    assert "end the name in .csv" in outcome.err


def test_an_input_is_never_overwritten(cli, wine_csv, tmp_path):
    (tmp_path / "scores.csv").write_bytes(wine_csv.read_bytes())
    assert cli("analyze", "scores.csv", "--out", ".").status == 2
    assert (tmp_path / "scores.csv").read_bytes() == wine_csv.read_bytes()


def test_formulas_stay_text_in_csv(cli, tmp_path):
    (tmp_path / "t.csv").write_text("id,=1+1,b\n@x,1,2\ny,2,1\n-z,4,4\n")
    assert cli("analyze", "t.csv", "-k", 1, "--out", "a").status == 0
    assert list(pd.read_csv("a/scores.csv").iloc[:, 0]) == ["'@x", "y", "'-z"]
    assert list(pd.read_csv("a/loadings.csv").iloc[:, 0]) == ["'=1+1", "b"]


def test_help_imports_nothing_heavy():
    code = "from eigenlens.cli.main import *; main(['--help']); print(sorted(sys.modules))"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "analyze" in printed
    assert not any(f"'{name}'" in printed for name in ("numpy", "pandas", "sklearn"))


@pytest.mark.parametrize("name", ["stack.npy", "stack.npz"])
def test_a_tensor_is_only_centred_by_default(cli, name):
    random = np.random.default_rng(0)
    stack = random.normal(size=(30, 1, 1)) * np.outer([1, 2, 5, 9], [1, 3, 7])
    (np.save if name.endswith("npy") else np.savez)(name, stack)
    summary = cli("analyze", name, "--method", "tensor", "--json").json
    assert summary["preprocess"] == "center"
    assert_allclose(summary["explained_variance"], [stack.var(axis=0, ddof=1).sum()])
    assert el.analyze(stack, method="tensor").model.preprocess == "center"
    assert el.analyze(stack[:, 0], quick=True).model.preprocess == "standardize"
    assert "--drop-row" in cli("analyze", name, "--method", "tensor", "--drop-row", 1).err


def test_class_codes_that_adapt_wrote_are_not_read_back_as_measurements(cli):
    random = np.random.default_rng(0)
    for name in ("source.npz", "target.npz"):
        np.savez(name, rows=random.normal(size=(40, 3)), labels=random.integers(3, size=40))
    assert cli("adapt", "source.npz", "target.npz", "--quick", "--out", "moved.csv").status == 0
    moved = el.read_table("moved.csv")
    assert (list(moved.values), list(moved.labels)) == (["V1", "V2", "V3"], ["labels"])


def test_a_file_sorted_by_a_label_is_not_called_confounded(cli, wine_csv):
    pd.read_csv(wine_csv, index_col=0).to_csv("sorted.csv", index=False)
    findings = cli("analyze", "sorted.csv", "--quick", "--json").json["findings"]
    topics = {finding["topic"] for finding in findings}
    assert "association" in topics
    assert "confounding" not in topics


def test_no_interval_passes_the_variance_before_it(cli, shared_data):
    table = shared_data / "tables" / "Temp_Tunisie.csv"
    assert cli("analyze", table, "-k", 4, "--out", "a").status == 0
    assert pd.read_csv("a/variance.csv")["high"].is_monotonic_decreasing


def test_the_printed_equation_of_a_plane_holds_at_map_coordinates(cli):
    flat = np.random.default_rng(0).uniform(0, 50, (100, 2))
    points = np.column_stack([flat, flat @ [0.3, -0.2]]) + np.array([5e5, 5e6, 100])
    np.save("slope.npy", points)
    findings = cli("cloud", "plane", "slope.npy", "--json").json["findings"]
    (text,) = (finding["text"] for finding in findings if finding["topic"] == "equation")
    *normal, offset = (float(term.rstrip("xyz")) for term in text.split()[3:7])
    assert_allclose(points @ normal + offset, 0, atol=1e-6)
