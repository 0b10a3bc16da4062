"""Tables that are mostly missing, and cells that are missing because they are low."""

import numpy as np
import pandas as pd
import pytest

import eigenlens as el
from tests.missing.test_probabilistic import rms, table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def hidden(truth, mask):
    """No column is left empty."""
    mask[truth.argmax(axis=0), np.arange(truth.shape[1])] = False
    return np.where(mask, np.nan, truth)


def intensities(seed):
    """Logarithms of 390 proteins in two groups of 8, of which the low ones drop out."""
    random = np.random.default_rng(seed)
    effect = np.outer(np.repeat([-1, 1], 8), random.normal(size=390) * 0.6)
    truth = random.normal(24, 2.5, 390) + effect + 0.5 * random.normal(size=(16, 390))
    return hidden(truth, truth + 0.7 * random.normal(size=truth.shape) < 24), truth


@pytest.mark.parametrize("preprocess", ["center", "standardize"])
@pytest.mark.parametrize("seed", range(3))
def test_mostly_missing_noise_makes_no_components(seed, preprocess):
    random = np.random.default_rng(seed)
    X = hidden(random.normal(size=(16, 300)), random.random((16, 300)) < 0.7)
    model = el.ProbabilisticPCA(2, preprocess=preprocess).fit(X)
    assert model.explained_variance_ratio_.sum() < 0.25
    assert 300 / 1.5 < model.total_variance_ < 300 * 1.5
    assert np.nanmin(X) <= model.impute(X).min() < model.impute(X).max() <= np.nanmax(X)
    assert model.censored_features_ == []


@pytest.mark.parametrize("seed", range(2))
def test_dropouts_are_filled_low_and_near_the_data(seed):
    X, truth = intensities(seed)
    model = el.ProbabilisticPCA(2).fit(X)
    filled, blank = model.impute(X), np.isnan(X)
    assert len(model.censored_features_) > 100
    assert np.mean((filled < np.nanmean(X, axis=0))[blank]) > 0.85
    assert truth.min() - 2 < filled.min() < filled.max() < truth.max() + 2
    at_random = el.ProbabilisticPCA(2, censored=False).fit(X).impute(X)
    assert rms(filled, X, truth) < rms(at_random, X, truth)
    assert abs(np.corrcoef(model.transform(X)[:, 0], np.repeat([0, 1], 8))[0, 1]) > 0.95


def test_a_trend_with_the_level_counts_though_no_one_curve_fits():
    """As in real proteomics, where each protein has its own odds of being seen."""
    random, truth = np.random.default_rng(0), intensities(0)[1]
    X = hidden(truth, truth + random.normal(0, 1.5, 390) + 2 * random.normal(size=truth.shape) < 24)
    model = el.ProbabilisticPCA(2).fit(X)
    assert len(model.censored_features_) > 300
    assert np.mean((model.impute(X) < np.nanmean(X, axis=0))[np.isnan(X)]) > 0.7


@pytest.mark.parametrize("censored", ["auto", True])
def test_readings_under_a_limit_are_filled_under_it(censored, tmp_path):
    truth = table(300, 10, 2, noise=0.5)[1]
    limits = np.quantile(truth, 0.25, axis=0)
    X = np.where(truth < limits, np.nan, truth)
    el.save(el.ProbabilisticPCA(2, censored=censored).fit(X), tmp_path / "m.npz")
    model = el.load(tmp_path / "m.npz")
    assert np.mean((model.impute(X) <= np.nanmin(X, axis=0))[np.isnan(X)]) > 0.9
    bias, plain = (np.abs(x - truth.mean(axis=0)).mean() for x in (model.mean_, np.nanmean(X, 0)))
    assert bias < plain / 4


@pytest.mark.parametrize("shape", [(300, 10), (40, 60), (16, 300)])
@pytest.mark.parametrize("seed", range(3))
def test_cells_missing_at_random_are_not_taken_for_low(shape, seed):
    X = table(*shape, 2, holes=0.25, seed=seed)[0]
    assert el.ProbabilisticPCA(2).fit(X).censored_features_ == []


def test_changes_that_a_panels_first_year_lacks_are_not_taken_for_low():
    levels = table(100, 15, 2)[1] + 50
    changes = np.diff(levels, axis=0, prepend=np.nan)[:, :10]
    changes[::2] = np.nan
    assert el.ProbabilisticPCA(2).fit(np.c_[levels, changes]).censored_features_ == []


def test_popular_items_that_rate_a_little_higher_show_no_limit():
    random = np.random.default_rng(0)
    quality = random.normal(size=1500)
    ratings = 3.5 + 0.5 * quality + random.normal(size=(150, 1500))
    seen = 0.2 * np.exp(0.1 * quality + 0.4 * random.normal(size=1500))
    X = np.where(random.random(ratings.shape) < seen, ratings, np.nan)
    assert el.ProbabilisticPCA(2).fit(X).censored_features_ == []


def test_columns_with_one_large_cell_take_no_factor_from_the_rest():
    """As the pixels at the border of handwritten digits are."""
    random = np.random.default_rng(0)
    signal = random.normal(size=(200, 12)) @ random.normal(size=(12, 100))
    spikes = np.repeat(np.eye(200, 15), 4, axis=1) * random.uniform(1, 5, 60)
    truth = np.c_[signal + random.normal(size=signal.shape), spikes]
    hidden = random.random(truth.shape) < 0.2
    X = np.where(hidden, np.nan, truth)
    errors = (el.ProbabilisticPCA().fit(X).impute(X) - truth)[:, :100][hidden[:, :100]]
    assert errors.std() < 1.3  # The noise is 1, and the columns' means err by 3.6.


def test_the_report_names_the_limit():
    findings = el.analyze(pd.DataFrame(intensities(0)[0]).add_prefix("p"), quick=True).findings
    assert "detection_limit" in [finding.topic for finding in findings]


def test_the_count_of_components_changes_no_fill_and_no_component():
    X = table(60, 8, 3)[0]
    two, five = el.ProbabilisticPCA(2).fit(X), el.ProbabilisticPCA(5).fit(X)
    np.testing.assert_allclose(two.impute(X), five.impute(X))
    np.testing.assert_allclose(two.loadings_, five.loadings_[:2])


def test_every_figure_of_a_report_comes_from_one_estimate(shared_data):
    analysis = el.analyze(shared_data / "tables" / "ozoneNA.csv", n_components=4, quick=True)
    shares = analysis.model.explained_variance_ratio_
    np.testing.assert_allclose(analysis.variance["share"], shares)
    scree = analysis.studies.choice.variances[:4] / analysis.model.total_variance_
    np.testing.assert_allclose(scree, shares)
    for name in ("cos2.csv", "sample_cos2.csv"):
        assert analysis.tables[name].sum(axis=1).max() < 1
    assert analysis.model.total_variance_ == pytest.approx(11)


def test_row_sum_allows_for_the_cells_that_a_row_lacks():
    random = np.random.default_rng(0)
    truth = np.outer(random.uniform(1, 5, 60), [50, 20, 10, 10, 5, 5])
    truth *= random.lognormal(0, 0.02, truth.shape)
    X = truth.copy()
    X[:6, 0] = np.nan
    model = el.ProbabilisticPCA(1, preprocess="row-sum").fit(X)
    np.testing.assert_allclose(model.impute(X), truth, rtol=0.1)


@pytest.mark.parametrize("kind", [el.PCA, el.IncrementalPCA, el.ResistantPCA, el.SparsePCA])
def test_any_linear_model_scores_incomplete_rows(kind):
    X, truth = table(300, 20, 2, noise=0.05, holes=0.1)
    model = kind(2, preprocess="standardize").fit(truth)
    with pytest.warns(UserWarning, match="estimated from the rest of their rows"):
        scores = model.transform(X)
    by_means = model.transform(np.where(np.isnan(X), truth.mean(axis=0), X))
    ours, plain = (np.linalg.norm(x - model.transform(truth)) for x in (scores, by_means))
    assert ours < plain / 5


def test_a_model_that_keeps_every_direction_cannot_score_an_incomplete_row():
    X, truth = table(50, 6, 2)
    with pytest.raises(el.InputError, match="keep fewer, fill it first"):
        el.PCA().fit(truth).transform(X)


def test_the_robust_page_counts_the_missing_cells():
    X = pd.DataFrame(table(60, 12, 2, holes=0.24)[0]).add_prefix("v")
    findings = el.analyze(X, method="robust").findings
    text = next(finding.text for finding in findings if finding.topic == "missing_cells")
    assert f"{int(X.isna().to_numpy().sum()):,}" in text
