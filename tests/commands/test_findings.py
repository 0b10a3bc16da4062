"""Each finding appears on data that has the feature, and not on data that lacks it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.signal import lfilter

import eigenlens as el
from tests.reference import with_spectrum


def topics(analysis):
    found = {}
    for finding in analysis.findings:
        found.setdefault(finding.topic, finding)
    return found


def planted(deviations, rows=400, columns=20):
    noise = np.random.default_rng(9).standard_normal((rows, columns))
    return pd.DataFrame(with_spectrum(rows, columns, deviations) + noise).add_prefix("x")


def test_clean_structure_raises_no_caution():
    analysis = el.analyze(planted([12, 7, 4], columns=60), preprocess="center")
    assert analysis.model.n_components_ == 3
    assert set(topics(analysis)) == {"supported_components", "drivers", "stable", "scaling"}
    assert {finding.level for finding in analysis.findings} == {"info"}


def test_noise_has_no_component():
    found = topics(el.analyze(planted([1e-9])))["supported_components"]
    assert (found.value, found.level) == (0, "caution")


def test_a_planted_tie():
    assert "PC2 and PC3" in topics(el.analyze(planted([9, 5, 5]), preprocess="center"))["tied"].text


def test_a_column_in_other_units():
    data = planted([5, 3])
    data["x7"] *= 1000
    assert '"x7"' in topics(el.analyze(data, preprocess="center"))["dominant_column"].text
    assert '"x7" alone' in topics(el.analyze(data))["scaling"].text
    assert not [x for x in el.analyze(data).findings if x.level == "caution"]


def test_a_planted_odd_row():
    data = planted([5, 3]).rename(index="r{}".format)
    data.loc["r17"] += 8 * (-1) ** np.arange(20)
    assert '"r17"' in topics(el.analyze(data))["unusual_rows"].text


def test_association_and_confounding():
    data = planted([6, 3]).rename(index="s{}".format)
    high = el.PCA(1).fit_transform(data)[:, 0] > 0
    labels = {"disease": np.where(high, "ill", "well"), "batch": np.where(high, "b1", "b2")}
    sheet = pd.DataFrame(labels, data.index).sample(frac=1, random_state=0)
    found = topics(el.analyze(data, sheet))
    assert "PC1" in found["association"].text
    assert '"batch" marks the same groups as "disease"' in found["confounding"].text
    assert found["confounding"].level == "caution"
    unrelated = pd.DataFrame({"side": np.tile(["l", "r"], 200)}, data.index)
    assert "no_association" in topics(el.analyze(data, unrelated))


def test_a_numbered_label_need_not_be_a_trend():
    study = np.random.default_rng(0).integers(1, 4, 400)
    data = planted([1e-9]).add(2.0 * (study == 2), axis=0)  # Studies 1 and 3 are alike.
    found = topics(el.analyze(data, pd.DataFrame({"study": study})))["association"]
    assert "PC1 (η²" in found.text


def test_a_contrast_is_named_by_both_poles():
    rng = np.random.default_rng(0)
    data = np.outer(rng.normal(size=400), [5] * 8 + [-4.5]) + rng.normal(size=(400, 9))
    found = topics(el.analyze(pd.DataFrame(data).add_prefix("x"), preprocess="center"))
    assert 'falls with "x8"' in found["drivers"].text


def test_missing_cells_switch_the_model():
    data = planted([9, 5])
    truth = el.PCA(2, preprocess="standardize").fit(data).explained_variance_
    data = data.mask(np.random.default_rng(0).random(data.shape) < 0.1)
    analysis = el.analyze(data, n_components=2)
    assert isinstance(analysis.model, el.ProbabilisticPCA)
    assert f"{data.isna().sum().sum()} cells" in topics(analysis)["missing_cells"].text
    assert_allclose(analysis.model.explained_variance_, truth, rtol=0.05)


@pytest.mark.parametrize(
    "container", [np.asarray, sparse.csr_array, lambda X: pl.DataFrame(X, orient="row")]
)
def test_any_container(container):
    X = np.maximum(planted([9, 5], 120, 12).to_numpy(), 0)
    analysis = el.analyze(container(X), n_components=2)
    expected = np.linalg.eigvalsh(np.corrcoef(X.T))[:-3:-1]
    assert_allclose(analysis.variance["variance"], expected)
    assert "<figure" in analysis.to_html()


@pytest.mark.parametrize("missing_cells", [False, True])
@pytest.mark.parametrize("shape", [(2, 1), (2, 5), (3, 2), (30, 1), (9, 2), (5, 40)])
def test_tiny_tables_still_give_a_page(shape, missing_cells):
    X = np.random.default_rng(0).uniform(1, 2, shape)
    if missing_cells and min(shape) > 1 and len(X) > 2:
        X[0, 0] = np.nan
    analysis = el.analyze(pd.DataFrame(X).assign(kind=np.resize(["a", "b"], len(X))))
    assert len(analysis.scores) == len(X)
    assert "Findings" in analysis.to_html()


def test_a_table_without_variance():
    analysis = el.analyze(np.ones((20, 3)))
    assert topics(analysis)["constant_columns"].value == 3
    assert "Findings" in analysis.to_html()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "ica"}, "unknown; use one of"),
        ({"order": {"nope": [1, 2]}}, "not among the labels"),
        ({"groups": "nope"}, "not among the labels"),
        ({"options": {"nope": 1}}, "no option"),
        ({"n_components": 2, "max_error": 1}, "exclude each other"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(el.InputError, match=message):
        el.analyze(planted([3], 30, 4), **settings)


def test_movielens_pc1_is_the_overall_level(shared_data):
    analysis = el.analyze(shared_data / "six_views/movielens_genres.csv", preprocess="center")
    assert "0.9999" in topics(analysis)["overall_level"].text


def test_metabolites(shared_data):
    table = el.read_table(shared_data / "six_views/abundances.tsv", samples_in_columns=True)
    found = topics(el.analyze(table, shared_data / "six_views/samples.tsv", "log1p+iqr"))
    assert found["scaling"].value == pytest.approx(0.6159, abs=5e-5)
    for figure in ("0.98", "choline", "51.9%"):
        assert figure in found["scaling"].text
    assert found["rank_capped"].value == 74
    assert "PC1" in found["association"].text
    assert "no_batch" in found


def test_the_label_of_a_leading_component_comes_before_a_closer_one_of_a_late_component():
    random = np.random.default_rng(0)
    dose, site = random.integers(0, 2, (2, 200))
    scores = np.c_[10 * dose + random.normal(0, 2, 200), site + random.normal(0, 0.01, 200)]
    data = pd.DataFrame(np.c_[scores, random.normal(0, 0.01, (200, 4))]).add_prefix("x")
    data = data.assign(site=np.where(site, "a", "b"), dose=np.where(dose, "low", "high"))
    analysis = el.analyze(data, preprocess="center", quick=True)
    assert '"dose"' in topics(analysis)["association"].text
    scores = next(iter(analysis.report.sections())).blocks[0]
    assert next(menu for menu in scores.menus if menu.key == "colour").options[0] == "dose"


def test_a_large_unproven_effect_is_named_beside_a_slight_proven_one():
    random = np.random.default_rng(0)
    late = np.arange(400) >= 200
    slow = lfilter([1], [1, -0.98], random.normal(size=400)) / 5
    slow += 1.0 * late - np.where(late, slow[late].mean(), slow[~late].mean())
    loadings = np.array([[1, 1, 1, 1], [1, -1, 1, -1]])
    scores = np.c_[slow, 0.1 * (random.normal(size=400) + 0.6 * late)]
    table = pd.DataFrame(scores @ loadings + 0.02 * random.normal(size=(400, 4)))
    table = table.add_prefix("x").assign(origin=np.where(late, "west", "east"))
    found = topics(el.analyze(table, quick=True))
    assert "PC1 (" not in found["association"].text
    assert 'The effect of "origin" on PC1' in found["no_association"].text


@pytest.mark.parametrize("method", ["pca", "sparse"])
def test_nothing_is_said_twice(method):
    random = np.random.default_rng(0)
    units = random.normal(size=(60, 2)) @ random.normal(size=(2, 8)) + random.normal(size=(60, 8))
    frame = pd.DataFrame(units.repeat(3, axis=0) + 0.01 * random.normal(size=(180, 8)) + 20)
    frame = frame.add_prefix("x").assign(diet=np.repeat(list("ab") * 30, 3), room="one")
    analysis = el.analyze(frame, method=method)
    said = " ".join([*analysis.notes, *map(str, analysis.findings)])
    assert said.count("near-identical") == said.count("being constant") == 1


def _sorted_batches(drift, seed):
    """Four batches of 30 rows, sorted, each in runs of five rows of one tissue."""
    random = np.random.default_rng(seed)
    batch, run = np.arange(120) // 30, np.arange(120) // 5
    cells = random.normal(size=(120, 12))
    if drift:
        cells = cells.cumsum(axis=0)
    else:
        cells += 4 * random.normal(size=(4, 12))[batch] + random.normal(size=(24, 12))[run]
    labels = {"origin": np.array(list("wxyz"))[batch], "tissue": np.array(list("abc"))[run % 3]}
    return pd.DataFrame(cells).add_prefix("g").assign(**labels)


def test_rows_that_jump_between_runs_of_labels_are_repeats_and_no_series():
    """The means of the runs may themselves pass for a series, which then stands."""
    each = [topics(el.analyze(_sorted_batches(False, seed), quick=True)) for seed in range(10)]
    grouped = [found for found in each if "repeated_rows" in found]
    assert len(grouped) > len(each) / 2
    for found in grouped:
        assert found["repeated_rows"].value == 24
        assert 'The groups of "origin" separate along PC1' in found["association"].text


@pytest.mark.parametrize("seed", range(5))
def test_a_series_stays_one_when_its_labels_come_in_runs(seed):
    found = topics(el.analyze(_sorted_batches(True, seed), quick=True))
    assert "serial_rows" in found
    assert "association" not in found


def test_a_variable_that_leads_after_a_logarithm_is_not_blamed_on_its_unit():
    cells = np.exp(np.random.default_rng(0).normal(size=(100, 5)) * [3, 1, 1, 1, 1])
    finding = topics(el.analyze(cells, preprocess="log", quick=True))["dominant_column"]
    assert (finding.level, finding.advice) == ("info", {})


@pytest.mark.parametrize("shared", [False, True])
def test_a_confounded_batch_says_whether_any_samples_can_tell(shared):
    group = np.arange(80) // 40
    batch = np.where(
        shared & (np.arange(80) % 20 == 0), 3 - np.arange(80) // 20, np.arange(80) // 20
    )
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 6)) + 3 * group[:, None])
    frame = frame.assign(diet=np.array(list("ab"))[group], batch=np.array(list("wxyz"))[batch])
    finding = topics(el.analyze(frame.sample(frac=1, random_state=0), quick=True))["confounding"]
    assert finding.level == "caution"
    assert finding.text.endswith("and none do.") != shared
