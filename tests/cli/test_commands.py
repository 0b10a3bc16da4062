"""``analyze`` and ``transform`` from end to end."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose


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
