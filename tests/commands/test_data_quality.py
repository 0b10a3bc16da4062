"""Slips that a newcomer makes, in the data or in the call."""

import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition

import eigenlens as el


@pytest.fixture(scope="module")
def wine(wine_csv):
    return el.read_table(wine_csv)


@pytest.fixture(scope="module")
def model(wine):
    return el.PCA(3, preprocess="standardize").fit(wine.values)


@pytest.mark.parametrize("column", ["alcohol", "magnesium", "hue", "proline"])
def test_a_slipped_decimal_point_is_named_and_hides_no_component(wine, column):
    X = wine.values.astype(float)
    X.loc["W006", column] *= 10
    analysis = el.analyze(X, quick=True)
    assert analysis.studies.choice.k == el.choose_k(wine.values, "standardize").k == 3
    (finding,) = [x for x in analysis.findings if x.topic == "gross_value"]
    assert f'Row "W006" has {X.loc["W006", column]:g} in "{column}"' in finding.text


def test_clean_columns_and_rare_flags_have_no_gross_value(wine):
    X = wine.values.assign(flag=np.arange(178.0) == 7).astype(float)
    assert "gross_value" not in [finding.topic for finding in el.analyze(X, quick=True).findings]


def test_figures_refuse_a_study_under_another_recipe(wine, model):
    with pytest.raises(el.InputError, match='choose_k with preprocess="standardize"'):
        el.plot.scree(model, el.choose_k(wine.values, quick=True))
    with pytest.raises(el.InputError, match='stability with preprocess="standardize"'):
        el.plot.loadings(model, "PC1", el.stability(wine.values, 3))


def test_a_biplot_takes_colours(wine, model):
    figure = el.plot.biplot(model, wine.values, wine.labels["cultivar"])
    assert {trace.name: len(trace.x) for trace in figure.data[:3]} == {"A": 59, "B": 71, "C": 48}


def test_a_sheet_that_is_paired_in_order_says_so(wine, model):
    notes = el.associate(model.transform(wine.values), wine.labels).attrs["notes"]
    assert notes == [
        "Only one of the data and the metadata has IDs, so their rows were paired in order."
    ]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m, X: el.plot.scree(decomposition.PCA().fit(X)), "sklearn.PCA; pass an eigen"),
        (lambda m, X: el.plot.scree(el.analyze(X, quick=True)), "pass its .model"),
        (lambda m, X: el.plot.scores(el.Monitor().fit(X), X), "eigenlens.Monitor"),
        (lambda m, X: el.plot.loadings(el.KernelPCA(2).fit(X)), "no loadings_"),
        (lambda m, X: el.plot.scores(m, X, "cultivar"), 'labels is the text "cultivar"'),
        (lambda m, X: el.analyze(X, 3), "write n_components=3"),
        (lambda m, X: el.stability(m, 3), "got a PCA as the data"),
        (lambda m, X: m.transform(X.iloc[0]), r"frame.iloc\[\[i\]\] is one row"),
        (lambda m, X: el.RobustPCA(3).fit(X), "finds the rank"),
        (lambda m, X: el.ResistantPCA("auto").fit(X), "a count or a share"),
    ],
)
def test_a_wrong_argument_is_told_what_to_pass(wine, model, call, words):
    with pytest.raises(el.InputError, match=words):
        call(model, wine.values)


def test_tables_of_an_earlier_method_are_named(cli, wine_csv):
    assert "earlier run" not in cli("analyze", wine_csv, "--method", "resistant").err
    assert "not of this model: outliers.csv" in cli("analyze", wine_csv, "--quick").err


@pytest.mark.parametrize("method", ["resistant", "robust", "sparse"])
def test_a_linear_variant_says_what_its_components_are(wine, method):
    analysis = el.analyze(wine, method=method)
    largest = wine.values.columns[analysis.model.components_[0].argmax()]
    assert any(x.text.startswith("PC1") and largest in x.text for x in analysis.findings)
    assert "Loadings" in [section.title for section in analysis.report.sections()]


def test_imputing_can_keep_the_labels(cli, wine):
    holed = wine.values.mask(np.random.default_rng(0).random(wine.values.shape) < 0.02)
    holed.join(wine.labels).to_csv("holed.csv")
    cli("analyze", "holed.csv", "--quick")
    cli("transform", "holed-pca/model.npz", "holed.csv", "--impute", "--keep-labels", "--out=f.csv")
    filled = pd.read_csv("f.csv", index_col=0)
    assert filled.notna().all(axis=None)
    assert filled["cultivar"].tolist() == wine.labels["cultivar"].tolist()


@pytest.mark.parametrize("name", ["sample_id", "Serial", "serial no.", "class"])
def test_a_frame_and_its_file_measure_the_same_columns(wine, tmp_path, name):
    frame = wine.values.reset_index().assign(**{name: 100_001 + np.arange(178)})
    frame.to_csv(tmp_path / "wine.csv", index=False)
    for table in (frame, tmp_path / "wine.csv"):
        assert list(el.analyze(table, quick=True).loadings.index) == list(wine.values)


def test_a_gross_value_is_sought_after_the_row_steps():
    X = np.random.default_rng(0).normal(10, 1, (200, 12))
    X[5] *= 8
    X[17, 3] *= 5
    findings = el.analyze(X, preprocess="row-sum+standardize", quick=True).findings
    assert [x.text[:6] for x in findings if x.topic == "gross_value"] == ["Row 17"]


def test_one_outlying_cell_among_thousands_of_genes_drops_no_sample():
    random = np.random.default_rng(0)
    cells = random.normal(size=(24, 2)) @ random.normal(size=(2, 5000))
    cells += random.normal(size=cells.shape)
    cells[3, 7] = -60
    findings = {x.topic: x for x in el.analyze(cells, quick=True).findings}
    assert (findings["gross_value"].level, findings["gross_value"].advice) == ("info", {})


def test_a_logarithm_that_changes_no_component_is_no_caution():
    random = np.random.default_rng(0)
    size = random.normal(size=(60, 1))
    cells = 10 + size + random.normal(size=(60, 10))
    cells[:, 0] = np.exp(1.5 * size[:, 0])
    cells[size.argmax(), 0] = 1.1 * np.linalg.norm(cells[:, 0])
    finding = next(x for x in el.analyze(cells, quick=True).findings if x.topic == "skewed")
    assert (finding.level, finding.advice) == ("info", {"preprocess": "log+standardize"})
