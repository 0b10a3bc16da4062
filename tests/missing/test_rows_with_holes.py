"""What a fitted model says about rows with holes, against plain Gaussian conditioning."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import eigenlens as el
from tests.missing.test_probabilistic import rms, table

RECIPES = [
    "center",
    "standardize",
    "uncentered",
    "log+pareto",
    "sqrt+range",
    "log1p+iqr",
    "row-center",
    "snv",
    "row-sum+log1p",
]


@pytest.fixture(scope="module")
def fitted():
    X = table(130, 7, 3, holes=0.3)[0] * np.arange(1, 8)
    return el.ProbabilisticPCA(3, preprocess="standardize").fit(X[:100]), X[100:]


def test_new_rows_are_conditioned_on_their_observed_cells():
    X, truth = (x * np.arange(1, 8) for x in table(130, 7, 3, holes=0.3))
    model, X = el.ProbabilisticPCA(3, preprocess="standardize").fit(truth[:100]), X[100:]
    covariance, weights = model.get_covariance(), model.weights_
    filled, deviations = model.impute(X, return_std=True)
    scores, likelihoods, posterior = model.transform(X), model.score_samples(X), model.posterior(X)
    for i, row in enumerate((X - model.mean_) / model.scale_):
        seen = ~np.isnan(row)
        known = covariance[np.ix_(seen, seen)]
        gain = covariance[:, seen] @ np.linalg.inv(known)
        expected, left = gain @ row[seen], covariance - gain @ covariance[seen]
        pull = weights[:, seen] @ np.linalg.inv(known)
        np.testing.assert_allclose(filled[i], expected * model.scale_ + model.mean_)
        np.testing.assert_allclose((deviations[i] / model.scale_) ** 2, left.diagonal(), atol=1e-12)
        np.testing.assert_allclose(scores[i], model.components_ @ expected)
        np.testing.assert_allclose(posterior.mean[i], pull @ row[seen])
        np.testing.assert_allclose(
            posterior.covariance[i], np.eye(3) - pull @ weights[:, seen].T, atol=1e-12
        )
        assert likelihoods[i] == pytest.approx(
            stats.multivariate_normal.logpdf(row[seen], cov=known)
        )


@pytest.mark.parametrize(
    "method", ["transform", "reconstruct", "residuals", "reconstruction_error", "score_samples"]
)
def test_a_complete_row_is_scored_the_same_among_rows_with_missing_cells(fitted, method):
    model, X = fitted
    row = model.impute(X[:1]) + 1
    together = getattr(model, method)(np.vstack([row, X]))
    np.testing.assert_allclose(together[:1], getattr(model, method)(row))


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_recipe_fills_in_original_units(recipe):
    X, truth = (x + 20 for x in table(150, 20, 2, noise=0.1, holes=0.05))
    before, seen = X.copy(), ~np.isnan(X)
    model = el.ProbabilisticPCA(4, preprocess=recipe).fit(X)
    filled, deviations = model.impute(X, return_std=True)
    assert rms(filled, X, truth) < 0.3 * rms(np.nanmean(X, axis=0), X, truth)
    np.testing.assert_array_equal(filled[seen], X[seen])
    np.testing.assert_array_equal(deviations > 0, ~seen)
    np.testing.assert_allclose(model.residuals(X), X - model.reconstruct(X), atol=1e-10)
    squares = np.nansum(model.residuals(X, units="preprocessed") ** 2, axis=1)
    np.testing.assert_allclose(model.reconstruction_error(X), squares)
    np.testing.assert_array_equal(X, before)


def test_the_stated_uncertainty_covers_the_truth():
    X, truth = table(1500, 12, 3, holes=0.3)
    filled, deviations = el.ProbabilisticPCA(3).fit(X).impute(X, return_std=True)
    inside = (np.abs(filled - truth) <= 1.96 * deviations)[np.isnan(X)]
    assert inside.mean() == pytest.approx(0.95, abs=0.012)


def test_a_constant_column_is_filled_with_its_value():
    X = table(40, 5, 2)[0]
    X[:, 1] = np.where(np.isnan(X[:, 1]), np.nan, 14.62)
    model = el.ProbabilisticPCA(2, preprocess="standardize").fit(X)
    filled, deviations = model.impute(X, return_std=True)
    np.testing.assert_allclose([filled[:, 1], model.sample(40)[:, 1]], 14.62)
    assert not deviations[:, 1].any()


def test_samples_have_the_models_mean_and_covariance(fitted):
    model = fitted[0]
    drawn = (model.sample(40_000) - model.mean_) / model.scale_
    np.testing.assert_allclose(drawn.mean(axis=0), 0, atol=0.02)
    np.testing.assert_allclose(np.cov(drawn.T), model.get_covariance(), atol=0.03)
    np.testing.assert_array_equal(model.sample(3), model.sample(3))
    assert not np.allclose(model.sample(3), model.sample(3, random_state=1))


def test_frames_keep_their_labels_and_match_by_name():
    X = pd.DataFrame(table(40, 4, 2)[0], [f"s{i}" for i in range(40)], list("abcd"))
    model = el.ProbabilisticPCA(2).set_output(transform="pandas").fit(X.astype("Float64"))
    filled = model.impute(X[list("dcba")])
    pd.testing.assert_frame_equal(filled[list("abcd")], model.impute(X))
    assert filled.index.equals(X.index)
    assert list(model.posterior(X).mean) == list(model.transform(X)) == ["PC1", "PC2"]


def test_float32_stays_float32():
    X = table(60, 6, 2)[0].astype(np.float32)
    filled = el.ProbabilisticPCA(2).fit(X).impute(X)
    assert filled.dtype == np.float32
    np.testing.assert_allclose(
        filled, el.ProbabilisticPCA(2).fit(X.astype(float)).impute(X), atol=1e-4
    )


def test_a_saved_model_imputes_the_same(fitted, tmp_path):
    model, X = fitted
    el.save(model, tmp_path / "model.npz")
    np.testing.assert_array_equal(el.load(tmp_path / "model.npz").impute(X), model.impute(X))


def test_rows_that_lack_the_same_cells_are_filled_as_each_alone():
    truth = table(200, 30, 12)[1]
    X = truth[:12].copy()
    X[1::3, 4:9] = X[2::3, 20] = np.nan
    model = el.ProbabilisticPCA(12).fit(truth)
    np.testing.assert_allclose(model.impute(X), [model.impute(row[None])[0] for row in X])
