"""The files of a report: its page, and its figures."""

import json
import re
import shlex
import shutil
from html import unescape

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import eigenlens as el


@pytest.fixture(scope="module")
def wine(wine_csv):
    return el.read_table(wine_csv)


def test_a_large_table_gives_a_small_page():
    random = np.random.default_rng(0)
    X = random.standard_t(4, (60_000, 6)) @ random.standard_normal((6, 12))
    labels = {f"label {i}": random.choice(list("abcdefghijklmnop"), len(X)) for i in range(10)}
    frame = pd.DataFrame(X).rename(index="sample-{:09d}".format).assign(**labels)
    analysis = el.analyze(frame, quick=True)
    page, flagged = analysis.to_html(), analysis.studies.reading.unusual_rows.index
    assert len(page.encode()) < 15e6
    assert f"of 60,000 rows are shown, with all {len(flagged):,} that are flagged" in page
    assert len(flagged) > 100
    assert set(flagged) <= set(re.findall(r"sample-\d+", page))


def test_a_wide_table_gives_a_small_page_that_says_what_it_lacks():
    random = np.random.default_rng(0)
    X = random.standard_normal((24, 50_000), np.float32)
    page = el.analyze(X, n_components=12, quick=True).to_html()
    assert len(page.encode()) < 15e6
    assert '"V50000"' in page
    assert "It covers the first 8 components" in page
    assert re.search(r"holds the values of only [\d,]+ variables", page)


@settings(max_examples=8)
@given(st.integers(2, 12), st.integers(1, 5), st.sampled_from([1e-100, 1, 1e100]), st.booleans())
def test_any_small_table_gives_a_page(rows, columns, unit, constant):
    frame = pd.DataFrame(unit * np.random.default_rng(rows).normal(size=(rows, columns)))
    frame = frame.assign(same=unit) if constant else frame
    labels = {
        "kind": np.resize(["a", "a", None], rows),
        "when": pd.date_range("2020", periods=rows),
    }
    page = el.analyze(frame.assign(**labels), preprocess="center", quick=True).to_html()
    assert 'data-name="scores"' in page


def printed(page):
    return list(map(unescape, re.findall("<pre>(.*?)</pre>", page, re.DOTALL)))


def found_by(code, **names):
    exec(code, names)
    return [finding.text for finding in names["analysis"].findings]


@pytest.mark.parametrize(
    "flags",
    [
        "wine.csv --exclude ash --order cultivar=C,B,A --preprocess log+pareto -k 2",
        "wine.csv --metadata sheet.csv --where half=a --adjust cultivar --rotate promax --quick",
        "wine.csv --method kernel --set kernel=poly --set degree=2",
        "wine.csv --method sparse --set n_nonzero=3 --groups cultivar",
        "sheet.csv --method mixed --exclude note --set supplementary=third",
        "stack.npy --method tensor --set ranks=2,2",
    ],
)
def test_the_printed_command_and_code_reproduce_the_result(cli, wine, wine_csv, tmp_path, flags):
    shutil.copy(wine_csv, tmp_path)
    cycles = {"half": "ab", "third": "xyz", "fifth": "pqrst", "note": "n"}
    sheet = {name: np.resize(list(levels), 178) for name, levels in cycles.items()}
    pd.DataFrame(sheet, wine.values.index).to_csv("sheet.csv")
    np.save("stack.npy", wine.values.to_numpy()[:, :12].reshape(-1, 4, 3))
    first = cli("analyze", *flags.split(), "--out", "a", "--json").json
    command, code = printed((tmp_path / "a/report.html").read_text())
    assert cli(*shlex.split(command)[1:], "--json").json == first
    assert json.loads((tmp_path / "a/summary.json").read_text()) == first
    assert found_by(code) == [finding["text"] for finding in first["findings"]]


def test_arguments_that_live_in_python_are_named_in_the_code(cli, wine):
    given = {"table": wine.values, "metadata": wine.labels, "groups": np.arange(178) // 2}
    analysis = el.analyze(**given, n_components=np.int64(2), quick=True)
    (code,) = printed(analysis.to_html())
    assert found_by(code, **given) == [finding.text for finding in analysis.findings]
    assert analysis.studies.dependence.groups.max() == 88


@pytest.mark.parametrize(
    ("kind", "editable"),
    [("svg", rb">PC1 \(36.2%\)</text>"), ("pdf", rb"/FontFile2"), ("png", b"PNG")],
)
def test_figures_are_written_for_a_paper(cli, wine_csv, tmp_path, kind, editable):
    flags = ["--columns", "alcohol:ash", "-k", 1, "--where", "cultivar=A"] if kind != "svg" else []
    assert cli("analyze", wine_csv, "--quick", "--out", "a", "--figures", kind, *flags).status == 0
    page = (tmp_path / "a/report.html").read_text()
    names = set(re.findall(r'<figure class="\w+" data-name="(.*?)"', page)) - {"loadings"}
    written = {path.stem: path.read_bytes() for path in (tmp_path / "a/figures").glob(f"*.{kind}")}
    assert written.keys() == names | {f"loadings-PC{x + 1}" for x in range(1 if flags else 3)}
    assert re.search(editable, written["scores"])
    if kind == "svg":
        assert b'width="252.28' in written["scree"]  # 89 mm in points.


def test_figures_need_a_folder(cli, wine_csv):
    outcome = cli("analyze", wine_csv, "--out", "a.html", "--figures", "pdf")
    assert (outcome.status, "use --out a" in outcome.err) == (2, True)


def test_a_page_names_its_files_but_no_folder(cli, wine, tmp_path):
    (folder := tmp_path / "secret_client").mkdir()
    wine.values.to_csv(folder / "rows.csv")
    wine.labels.to_csv(folder / "sheet.csv")
    flags = ["--metadata", folder / "sheet.csv", "--quick", "--out", "a.html"]
    assert cli("analyze", folder / "rows.csv", *flags).status == 0
    from_python = el.analyze(folder / "rows.csv", folder / "sheet.csv", quick=True).to_html()
    for page in ((tmp_path / "a.html").read_text(), from_python):
        assert "rows.csv --metadata sheet.csv" in page
        assert "secret_client" not in page


@pytest.mark.parametrize("method", ["probabilistic", "kernel", "robust", "resistant", "sparse"])
def test_every_method_from_the_command_line(cli, wine_csv, tmp_path, method):
    summary = cli("analyze", wine_csv, "--method", method, "-k", 2, "--out", "a", "--json").json
    assert summary["method"] == method
    assert summary["n_components"] == 2 or method == "robust"  # It finds its own rank.
    assert "component analysis was applied to 178 samples" in summary["methods"]
    assert "association" in {finding["topic"] for finding in summary["findings"]}
    assert cli("transform", "a/model.npz", wine_csv, "--out", "again.csv").status == 0
    first, again = (pd.read_csv(name, index_col=0) for name in ("a/scores.csv", "again.csv"))
    assert first["PC1"].corr(again["PC1"]) > 0.999


def test_a_stack_of_matrices_from_the_command_line(cli):
    random = np.random.default_rng(0)
    left, right = random.standard_normal((8, 2)), random.standard_normal((2, 7))
    np.save("stack.npy", left @ random.standard_normal((40, 2, 2)) @ right)
    flags = ["--method", "tensor", "--preprocess", "center", "--set", "ranks=2,2", "--json"]
    assert_allclose(sum(cli("analyze", "stack.npy", *flags).json["explained_variance_ratio"]), 1)


def test_a_survey_is_coloured_by_the_category_that_makes_its_components():
    random = np.random.default_rng(0)
    answers = pd.DataFrame(random.choice(["yes", "no"], (200, 10))).add_prefix("q")
    age = random.integers(20, 70, 200)
    survey = answers.assign(generation=np.where(age < 45, "young", "old"), age=age)
    sections = el.analyze(survey, method="mixed", n_components=2).report.sections()
    colours = next(x for x in sections[0].blocks[0].menus if x.key == "colour")
    assert colours.options[colours.default] == "generation"
