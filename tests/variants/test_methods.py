"""The variants as ``analyze --method`` runs them, and the evidence on which it suggests one."""

import json
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets

import eigenlens as el
from eigenlens.commands.pca.settings import METHODS, PLAIN_METHODS
from eigenlens.io.tables.csv_writer import write_csv
from eigenlens.report.content import Report
from eigenlens.report.figure_files import write_figures
from eigenlens.report.page import write_page
from eigenlens.report.summary import to_json
from eigenlens.study.departures import find_departures
from tests.variants.planted import low_rank, spiked, with_cluster

HOSTILE = "<img src=x onerror=alert(1)>"


def framed(values):
    rows, columns = values.shape
    names = [HOSTILE, *(f"c{j}" for j in range(1, columns))]
    return pd.DataFrame(values, [f"<b>r{i}" for i in range(rows)], names)


def run(name, values, labels=None, k=None, preprocess="standardize", **options):
    return el.analyze(values, labels, preprocess, n_components=k, method=name, options=options)


def topics(result):
    return {finding.topic: finding for finding in result.findings}


@pytest.fixture(scope="module")
def results():
    table = framed(spiked(low_rank(120, 16, 2), 0.02)[0] + low_rank(120, 16, 16, seed=5) / 50)
    found = {name: run(name, table) for name in ("kernel", "robust", "resistant", "sparse")}
    found["tensor"] = run("tensor", table.to_numpy().reshape(120, 4, 4), ranks="3,2")
    if find_spec("torch"):
        found["autoencoder"] = run("autoencoder", table, max_steps="150", hidden="8")
    return found


@pytest.mark.parametrize("name", [name for name in METHODS if name not in PLAIN_METHODS])
def test_a_result_is_complete_and_can_be_written(results, name, tmp_path):
    if name not in results:
        pytest.skip("PyTorch is not installed")
    result = results[name]
    summary = json.loads(to_json(result.report))
    assert result.scores.shape == (120, summary["n_components"])
    assert summary["explained_variance_ratio"] == result.variance["share"].tolist()
    assert 0 < result.variance["cumulative"].iloc[-1] <= 1 + 1e-12
    assert summary["converged"] == ("not_converged" not in topics(result))
    for file, table in {"loadings.csv": result.loadings, **result.tables}.items():
        write_csv(table, tmp_path / file)
        assert len(pd.read_csv(tmp_path / file)) == len(table)


def test_every_figure_draws_and_names_stay_text(results, open_page, tmp_path):
    # What all methods share is tested on plain PCA.
    shared = {"Score plot", "3D score plot", "Loadings", "Tables", "Sample", "Variable"}
    sections = [x for result in results.values() for x in result.report.sections()]
    report = Report(
        "Variants",
        "",
        {},
        sections=lambda: [x for x in sections if x.title not in shared and "Biplot" not in x.title],
    )
    write_page(report, tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    assert page.locator(".plot").count() == page.locator(".plot:has(.main-svg)").count() > 5
    assert page.locator("main img").count() == 0
    assert HOSTILE in page.locator('[data-name="sparse-part"]').text_content()
    assert len(write_figures(report, tmp_path, "svg")) == page.locator(".plot").count()


def test_a_linear_kernel_gives_the_loadings_of_plain_pca():
    table = framed(low_rank(80, 5, 5))
    result = run("kernel", table, k=3, kernel="linear")
    plain = el.PCA(3, preprocess="standardize").fit(table)
    np.testing.assert_allclose(result.loadings.abs().T, np.abs(plain.loadings_), atol=1e-8)
    np.testing.assert_allclose(result.variance["share"], plain.explained_variance_ratio_)
    assert topics(result)["nonlinear_components"].value == 0


def test_landmarks_are_stated():
    result = run("kernel", framed(low_rank(300, 3, 3)), k=0.3, n_landmarks="120")
    assert "120 landmark rows" in topics(result)["landmarks"].text
    assert result.variance["cumulative"].iloc[-2] <= 0.3 < result.variance["cumulative"].iloc[-1]


def test_the_corrupted_cells_are_listed():
    values, spikes = spiked(low_rank(150, 60, 2), 0.03)
    table = framed(values)
    cells = run("robust", table).tables["corrupted_cells.csv"]
    rows, columns = np.nonzero(spikes)
    planted = set(zip(table.index[rows], table.columns[columns], strict=True))
    assert set(zip(cells.index, cells["feature"], strict=True)) == planted


def test_outliers_that_share_a_label_are_called_a_group():
    values, far = with_cluster(200, 8)
    table = framed(values)
    labels = pd.DataFrame({"site": np.where(far, "B", "A"), "unit": "mm"}, table.index)
    result = run("resistant", table, labels, k=3)
    assert result.tables["outliers.csv"]["outlier"][far].all()
    [group] = [finding for finding in result.findings if finding.topic == "outlying_group"]
    assert '"site" = "B"' in group.text


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("kernal", {}, "use one of pca, probabilistic, mixed, kernel"),
        ("robust", {"rank": 2}, 'no option "rank"; it has max_iter, sparse_weight, tol'),
        ("tensor", {}, "three or more axes"),
    ],
)
def test_a_bad_request_is_explained(name, options, words):
    with pytest.raises(el.InputError, match=words):
        run(name, framed(low_rank(20, 4, 2)), **options)


def suggested(values, complete=None):
    complete = values if complete is None else complete
    model = el.PCA(min(5, *values.shape), preprocess="standardize").fit(complete)
    frame = pd.DataFrame(values)
    departures = find_departures(model, frame, model.transform(complete))
    evidence = {
        "try_resistant": departures.far_rows or None,
        "try_robust": departures.spike_share,
        "try_nonlinear": departures.curve,
    }
    return {topic for topic, seen in evidence.items() if seen is not None}


def test_each_limit_gets_its_own_suggestion():
    noisy = low_rank(400, 30, 3) + np.random.default_rng(1).normal(0, 0.3, (400, 30))
    one_row = noisy.copy()
    one_row[7] *= 60
    assert suggested(one_row) == {"try_resistant"}
    assert suggested(with_cluster(400, 20, distance=100)[0]) == {"try_resistant"}
    assert "try_robust" in suggested(spiked(noisy, 0.03)[0])
    along = np.linspace(-1, 1, 200)[:, None]
    horseshoe = np.exp(-np.square(along - np.linspace(-1, 1, 12)) * 2) + noisy[:200, :12] / 100
    rings = datasets.make_circles(500, noise=0.04, factor=0.4, random_state=0)[0]
    for curved in (horseshoe, rings, datasets.make_swiss_roll(1500, random_state=0)[0]):
        assert suggested(curved) == {"try_nonlinear"}


def test_ordinary_tables_get_almost_no_suggestions():
    random = np.random.default_rng(0)
    shapes = [(12, 3), (20, 200), (40, 8), (100, 2), (150, 30), (1000, 10)] * 25
    tables = [random.normal(size=(n, p)) @ random.normal(size=(p, p)) for n, p in shapes]
    assert sum(bool(suggested(table)) for table in tables) <= 1
    flagged = np.column_stack([random.normal(size=(500, 2)), random.integers(2, size=500)])
    assert not suggested(flagged)
    assert not suggested(datasets.make_blobs(600, 10, centers=3, random_state=0)[0])
    assert "try_robust" not in suggested(random.lognormal(size=(300, 20)))
    heavy = low_rank(400, 100, 3) + 0.3 * random.standard_t(3, (400, 100))
    assert "try_robust" not in suggested(heavy)


def test_suggestions_cope_with_missing_cells_and_sparse_frames():
    values = spiked(low_rank(300, 30, 2) + low_rank(300, 30, 30, seed=3) / 20, 0.03)[0]
    holes = np.where(np.random.default_rng(2).random(values.shape) < 0.1, np.nan, values)
    holes[:, 4] = np.nan
    assert "try_robust" in suggested(holes, values)
    counts = np.random.default_rng(0).poisson(0.3, (300, 40)).astype(float)
    counts[5] *= 80
    frame = pd.DataFrame.sparse.from_spmatrix(sparse.csr_matrix(counts))
    assert suggested(frame, counts) == {"try_resistant"}


@pytest.mark.parametrize("name", ["kernel", "robust", "resistant", "sparse"])
def test_the_command_saves_a_model_that_gives_its_scores(name, cli, wine_csv):
    summary = cli("analyze", wine_csv, "--method", name, "--out", "fit", "--quick", "--json").json
    assert summary["converged"]
    assert cli("transform", "fit/model.npz", wine_csv, "--out", "again.csv").status == 0
    first, again = (pd.read_csv(file).filter(like="PC") for file in ("fit/scores.csv", "again.csv"))
    np.testing.assert_allclose(again, first, atol=0.02 if name == "robust" else 1e-6)
