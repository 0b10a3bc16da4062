"""The report in a real browser, and its figures from Python."""

import json
import re
import shlex
from html import unescape

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eigenlens as el

NASTY = "<b>x</b></script>"


@pytest.fixture(scope="module")
def wine(wine_csv):
    return el.read_table(wine_csv)


def test_the_controls_work_and_text_stays_text(wine, open_page, tmp_path):
    frame = wine.values.rename(columns={"flavanoids": NASTY}, index={"W001": NASTY})
    frame[f"{NASTY} kind"] = wine.labels["cultivar"].replace("A", NASTY).to_numpy()
    analysis = el.analyze(frame)
    analysis.to_html(tmp_path / "report.html")
    page = open_page(tmp_path / "report.html")
    assert NASTY in page.inner_text("#findings")
    assert NASTY in page.locator("[data-name=loadings] .ytick").all_text_contents()
    assert NASTY in page.locator("[data-name=biplot] .annotation-text").all_text_contents()

    scores = page.locator("[data-name=scores]")
    assert scores.locator(".legendtext").all_text_contents() == [NASTY, "B", "C"]
    scores.get_by_label("Components").select_option("PC2 and PC3")
    scores.get_by_label("Colour").select_option("none")
    assert scores.locator(".ytitle").text_content().startswith("PC3")
    drawn = scores.locator(".plot").evaluate("plot => Array.from(plot._fullData[0].y)")
    assert_allclose(drawn, analysis.scores["PC3"])

    scores.locator(".plot").evaluate(
        "plot => Plotly.Fx.hover(plot, [{curveNumber: 0, pointNumber: 0}])"
    )
    assert scores.locator(".hovertext").text_content().startswith(NASTY)
    with page.expect_download() as download:
        scores.locator(".modebar-btn").first.dispatch_event("click")
    assert download.value.suggested_filename == "scores.svg"
    assert "<svg" in download.value.path().read_text()


def test_a_large_table_gives_a_small_page():
    random = np.random.default_rng(0)
    X = random.standard_normal((60_000, 6)) @ random.standard_normal((6, 12))
    labels = {f"label {i}": random.choice(list("abcdefghijklmnop"), len(X)) for i in range(10)}
    frame = pd.DataFrame(X).rename(index="sample-{:09d}".format).assign(**labels)
    page = el.analyze(frame, quick=True).to_html()
    assert len(page.encode()) < 15e6
    assert "A random 10,000 of 60,000 rows" in page


def test_the_printed_command_and_code_reproduce_the_result(cli, wine_csv, tmp_path):
    flags = ["--exclude", "ash", "--order", "cultivar=C,B,A", "--preprocess", "log+pareto", "-k", 2]
    first = cli("analyze", wine_csv, *flags, "--out", "a", "--json").json
    page = (tmp_path / "a/report.html").read_text()
    command, code = map(unescape, re.findall("<pre>(.*?)</pre>", page, re.DOTALL)[:2])
    assert cli(*shlex.split(command)[1:], "--json").json == first
    assert json.loads((tmp_path / "a/summary.json").read_text()) == first
    names = {}
    exec(code, names)
    assert [f.text for f in names["analysis"].findings] == [f["text"] for f in first["findings"]]


def test_the_figures_show_the_models_numbers(wine):
    X, labels = wine.values, wine.labels
    model = el.PCA(3, preprocess="standardize").fit(X)
    scores = model.transform(X)
    assert_allclose(el.plot.scree(model).data[0].y, model.explained_variance_ratio_)
    assert len(el.plot.scree(model, el.choose_k(X, "standardize")).data) == 2
    assert_allclose(el.plot.cumulative(model).data[0].y[-1], model.explained_variance_ratio_.sum())

    shuffled = labels["cultivar"].iloc[::-1]
    first_group = el.plot.scores(model, X, shuffled, components=(1, 3)).data[0]
    assert_allclose(first_group.y, scores[labels["cultivar"] == "A", 2])

    bars = el.plot.loadings(model, 2, el.stability(X, 3, "standardize")).data[0]
    assert_allclose(bars.x, np.sort(model.loadings_[1]))
    assert min(bars.error_x.array) > 0
    assert_allclose(
        el.plot.residuals(model, X).data[0].y[0] ** 2, model.reconstruction_error(X).iloc[0]
    )
    assert_allclose(
        max(el.plot.unexplained(model, X).data[0].x), 1 - (model.loadings_**2).sum(0).min()
    )
    assert np.shape(el.plot.associations(el.associate(scores, labels)).data[0].z) == (1, 3)
    assert_allclose(np.diag(el.plot.routes(el.compare_routes(X, ["center", "iqr"])).data[0].z), 1)
    with pytest.raises(el.InputError, match="the model has 3"):
        el.plot.scores(model, X, components=(1, 4))


def test_a_biplot_arrow_is_the_move_it_claims(wine):
    X = wine.values
    model = el.PCA(2, preprocess="standardize").fit(X)
    layout = el.plot.biplot(model, X).layout
    step = float(re.search(r"times ([\d.]+)", layout.title.text)[1])
    arrow, name = layout.annotations[0], layout.annotations[1].text
    moved = X.assign(**{name: X[name] + step * X[name].std()})
    assert_allclose([arrow.x, arrow.y], (model.transform(moved) - model.transform(X))[0])
    assert layout.yaxis.scaleanchor == "x"


@pytest.mark.parametrize("method", ["probabilistic", "kernel", "robust", "resistant", "sparse"])
def test_every_method_from_the_command_line(cli, wine_csv, tmp_path, method):
    summary = cli("analyze", wine_csv, "--method", method, "-k", 2, "--out", "a", "--json").json
    assert summary["method"] == method
    assert summary["n_components"] == 2 or method == "robust"  # It finds its own rank.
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
