"""Each single rule, against a plain reference or a known figure."""

import numpy as np
import pytest
from sklearn.decomposition import PCA, FactorAnalysis
from threadpoolctl import threadpool_limits

import eigenlens as el
from eigenlens.selection import rules
from eigenlens.selection.factors import column_noise
from eigenlens.selection.rules import elbow_k, gavish_donoho_k
from eigenlens.selection.spectra import compact, left_pairs, noise_edge
from tests.selection.test_choose_k import planted


def centred(X):
    return X - X.mean(axis=0)


@pytest.mark.parametrize("shape", [(120, 8), (20, 50)])
def test_the_baseline_is_that_of_independent_permutations(shape):
    random = np.random.default_rng(0)
    X = centred(random.exponential(size=shape) * np.linspace(1, 3, shape[1]))
    permuted = np.array([random.permuted(X, axis=0) for _ in range(600)])
    expected = np.quantile(np.linalg.svd(permuted, compute_uv=False) ** 2, 0.95, axis=0)
    found = rules.permutation_baseline(X, 600, random)
    np.testing.assert_allclose(found[:7], expected[:7], rtol=0.05)


@pytest.mark.parametrize("shape", [(300, 20), (30, 200)])
def test_a_quick_baseline_is_near_the_full_one(shape):
    X = planted(*shape, [400, 200])
    full, quick = el.choose_k(X), el.choose_k(X, quick=True)
    np.testing.assert_allclose(quick.baseline[:15], full.baseline[:15], rtol=0.12)


def test_parallel_analysis_holds_its_level_on_unequal_noise():
    tables = [planted(60, 8, [], seed, np.geomspace(0.5, 3, 8)) for seed in range(60)]
    kept = [el.choose_k(X, n_permutations=39).by_method["parallel analysis"] for X in tables]
    assert np.count_nonzero(kept) <= 7


def test_the_thread_count_changes_nothing():
    X = planted(3000, 30, [20, 10])
    with threadpool_limits(1):
        one = el.choose_k(X)
    with threadpool_limits(2):
        np.testing.assert_allclose(el.choose_k(X).baseline, one.baseline, rtol=1e-6)


def left_out_errors(covariance, rows):
    """Predict each observed cell from the other observed cells of its row, the slow way."""
    total = 0.0
    for row in rows:
        seen = np.flatnonzero(~np.isnan(row))
        for cell in seen:
            others = seen[seen != cell]
            weights = np.linalg.solve(covariance[np.ix_(others, others)], covariance[others, cell])
            total += (row[cell] - weights @ row[others]) ** 2
    return total


@pytest.mark.parametrize("shape", [(20, 6), (12, 15)])
def test_cross_validation_equals_leaving_out_each_cell(shape):
    X = planted(*shape, [20, 6])
    errors = np.zeros(4)
    for row in range(len(X)):  # A table this small has a fold per row.
        training = np.delete(X, row, axis=0)
        variances, vectors = np.linalg.eigh(np.cov(training.T))
        for k in range(4):
            kept = np.arange(shape[1]) >= shape[1] - k
            model = (vectors * np.where(kept, variances, variances[~kept].mean())) @ vectors.T
            errors[k] += left_out_errors(model, [X[row] - training.mean(axis=0)])
    np.testing.assert_allclose(el.choose_k(X).cv_error[:4], errors / X.size, rtol=1e-8)


def test_cross_validation_with_missing_cells_measures_the_error_of_imputing():
    truth = planted(40, 120, [200, 100])
    missing_cells = np.random.default_rng(1).random(truth.shape) < 0.1
    X = np.where(missing_cells, np.nan, truth)
    choice = el.choose_k(X)
    fills = np.nanmean(X, axis=0), el.ProbabilisticPCA(2).fit(X).impute(X)
    errors = [(filled - truth)[missing_cells] for filled in fills]
    np.testing.assert_allclose(choice.cv_error[[0, 2]], np.mean(np.square(errors), 1), rtol=0.15)
    assert choice.by_method["cross-validation"] == 2


def test_cross_validation_does_not_favour_the_largest_k():
    choice = el.choose_k(planted(150, 20, [30, 12]))
    assert choice.by_method["cross-validation"] == choice.cv_error.argmin() == 2
    assert choice.cv_error[-1] > choice.cv_error[2]


def test_column_noise_is_that_of_factor_analysis():
    X = centred(planted(500, 12, [30, 15], noise=np.linspace(0.5, 2, 12)))
    rows = compact(X)
    noise = column_noise(rows, left_pairs(rows)[1][:, :2])[0] / 500
    expected = FactorAnalysis(2, tol=1e-8, svd_method="lapack").fit(X).noise_variance_
    np.testing.assert_allclose(noise, expected, rtol=0.02)


def test_the_edge_of_the_noise():
    random = np.random.default_rng(0)
    tops = [np.linalg.norm(random.normal(size=(60, 20)), 2) ** 2 / 60 for _ in range(2000)]
    assert noise_edge(60, 20) == pytest.approx(np.quantile(tops, 0.99), rel=0.04)


def test_gavish_donoho_cuts_a_square_table_at_2_858_medians():
    singular = np.array([2.87, 2.85, *[1.0] * 48])
    assert gavish_donoho_k(singular**2, 50, 50) == 1


def test_the_elbow_is_where_the_scree_flattens():
    assert elbow_k(np.array([10, 8, 6, 1, 0.9, 0.8, 0.7, 0.6])) == 3


def test_share_and_minka_agree_with_scikit_learn():
    X = planted(200, 15, [20, 10, 2, 1])
    found = el.choose_k(X, share=0.8).by_method
    assert found["variance share"] == PCA(0.8).fit(X).n_components_
    assert found["Minka"] == PCA("mle").fit(X).n_components_


@pytest.mark.parametrize("missing_cells", [0, 0.1])
@pytest.mark.parametrize("recipe", ["center", "standardize", "log+row-center"])
def test_the_error_budget_is_in_the_datas_own_units(recipe, missing_cells):
    X = np.exp(planted(80, 10, 3.0 ** np.arange(6)) / 20) * np.arange(100, 1100, 100)
    X[np.random.default_rng(0).random(X.shape) < missing_cells] = np.nan
    models = [el.ProbabilisticPCA(k, preprocess=recipe).fit(X) for k in (3, 4)]
    errors = [np.sqrt(np.nanmean((X - model.reconstruct(X)) ** 2)) for model in models]
    choice = el.choose_k(X, recipe, max_error=np.mean(errors), quick=True)
    assert choice.k == choice.by_method["error budget"] == 4
    assert f"{errors[1]:.3g}" in choice.reason


def test_a_loose_budget_needs_no_component():
    assert el.choose_k(planted(50, 5, [9]), max_error=100).k == 0


def test_a_strong_component_shadows_horns_method_but_not_factor_analysis():
    choice = el.choose_k(planted(400, 20, [1000, 10, 6]))
    assert choice.by_method["parallel analysis"] == 1
    assert (choice.k, choice.rule) == (3, "factor analysis BIC")
