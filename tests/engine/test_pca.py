"""What the estimator offers beyond accuracy: weights, names, reconstructions, errors."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import decomposition

import eigenlens as el
from eigenlens.core.errors import TooLargeError
from eigenlens.frames.table import Table
from tests.reference import preprocessed, with_spectrum

X = np.exp(with_spectrum(60, 5, [0.5, 0.4, 0.3, 0.2, 0.1]))
FRAME = pd.DataFrame(X, columns=list("abcde"), index=[f"s{i}" for i in range(60)])
RECIPES = ["center", "standardize", "uncentered", "log+iqr", "row-sum+sqrt+range", "snv+pareto"]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", ["covariance", "gram", "krylov", "svd"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_weights_are_repeats(recipe, solver, container):
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    model = el.PCA(3, preprocess=recipe, svd_solver=solver)
    model.fit(container(X), sample_weight=weights)
    repeated = el.PCA(3, preprocess=recipe).fit(X.repeat(weights, axis=0))
    assert_allclose(model.explained_variance_, repeated.explained_variance_)
    assert_allclose(model.noise_variance_, repeated.noise_variance_)
    assert_allclose(model.transform(X), repeated.transform(X), atol=1e-9)


def test_a_weighted_fit_keeps_its_rank():
    assert el.PCA().fit(X, sample_weight=np.r_[2, 2, 2, np.zeros(57)]).n_components_ == 2


@pytest.mark.parametrize("recipe", RECIPES)
def test_reconstruction_identities(recipe):
    assert_allclose(el.PCA(preprocess=recipe).fit(X).reconstruct(X), X)
    model = el.PCA(2, preprocess=recipe).fit(X)
    assert_allclose(model.reconstruct(X) + model.residuals(X), X)
    errors = model.reconstruction_error(X)
    assert_allclose(errors, (model.residuals(X, units="preprocessed") ** 2).sum(axis=1))
    singular = np.linalg.svd(preprocessed(X, recipe), compute_uv=False)
    assert_allclose(errors.sum(), (singular[2:] ** 2).sum())


def test_tiny_residuals_keep_their_digits():
    data = with_spectrum(500, 6, [1, 1, 1e-7, 1e-7])
    model = el.PCA(2).fit(data)
    assert_allclose(model.reconstruction_error(data).sum() / 499, 2e-14, rtol=1e-6)
    assert_allclose(model.noise_variance_, 2e-14 / 4, rtol=1e-6)


def test_inverse_transform_undoes_what_it_can():
    model = el.PCA(preprocess="row-sum+log1p+standardize").fit(X)
    totals = X.sum(axis=1, keepdims=True)
    assert_allclose(model.inverse_transform(model.transform(X)), X / totals * np.median(totals))


def test_loadings_are_correlations_and_coefficients_give_scores():
    model = el.PCA(3, preprocess="standardize", whiten=True).fit(X)
    scores = model.transform(X)
    assert_allclose(model.loadings_, np.corrcoef(scores.T, X.T)[:3, 3:])
    assert_allclose(X @ model.coefficients_.T + model.intercept_, scores)


@pytest.mark.parametrize("k", [0, 2, 5])
def test_the_likelihood_is_that_of_the_model_covariance(k):
    model = el.PCA(k).fit(X)
    expected = stats.multivariate_normal(model.mean_, model.get_covariance()).logpdf(X)
    assert_allclose(model.score_samples(X), expected)
    assert_allclose(model.score_samples(X), decomposition.PCA(k).fit(X).score_samples(X))


@pytest.mark.parametrize("seed", range(8))
def test_mle_agrees_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    data = random.standard_normal((80, 12)) * np.r_[random.uniform(1, 3, 6), np.ones(6)]
    expected = decomposition.PCA("mle").fit(data).n_components_
    assert el.PCA("mle").fit(data * 1e-20).n_components_ == expected


def test_a_zero_iqr_falls_back_and_is_named():
    model = el.PCA(preprocess="iqr").fit(FRAME.assign(rare=np.r_[1.0, 2, np.zeros(58)]))
    assert model.zero_iqr_features_ == ["rare"]
    assert_allclose(model.scale_[-1], np.std(np.r_[1.0, 2, np.zeros(58)], ddof=1))


def test_columns_are_matched_by_name():
    model = el.PCA(2).fit(FRAME)
    shuffled = FRAME[list("edcba")].assign(note="text")
    assert_allclose(model.transform(shuffled), model.transform(FRAME))
    assert_allclose(model.transform(pl.DataFrame(shuffled.to_dict("list"))), model.transform(X))
    pd.testing.assert_frame_equal(model.reconstruct(shuffled) + model.residuals(shuffled), FRAME)
    assert list(model.reconstruction_error(FRAME).index) == list(FRAME.index)
    with pytest.raises(el.InputError, match=r'lacks 1 column .*"c"'):
        model.transform(FRAME.drop(columns="c"))
    numbered = pd.DataFrame(X)
    assert_allclose(el.PCA(2).fit(numbered).transform(numbered.iloc[:, ::-1]), model.transform(X))


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype("uint8"),
        lambda x: x.astype(">i4"),
        lambda x: x.tolist(),
        lambda x: x.astype(object),
        lambda x: pd.DataFrame(x).astype({0: "Int64", 1: "float32", 2: object}),
        lambda x: pl.DataFrame(x, orient="row"),
        lambda x: sparse.lil_array(x),
    ],
)
def test_integers_in_any_container(convert):
    counts = np.random.default_rng(0).integers(0, 255, (40, 4))
    expected = np.linalg.eigvalsh(np.cov(counts.T))[::-1]
    assert_allclose(el.PCA().fit(convert(counts)).explained_variance_, expected)


def test_a_tall_frame_of_every_column_type_is_read_in_tiles():
    counts = np.random.default_rng(0).integers(0, [9, 2, 7, 5, 2, 4, 3], (60_000, 7))
    types = ["int8", bool, "Int64", "float32", "boolean", "double[pyarrow]", "Sparse[int]"]
    frame = pd.DataFrame(counts).astype(dict(enumerate(types)))
    model, plain = el.PCA(3).fit(frame), el.PCA(3).fit(counts)
    assert_allclose(model.explained_variance_, np.linalg.eigvalsh(np.cov(counts.T))[:3:-1])
    assert_allclose(model.transform(frame), plain.transform(counts), atol=1e-9)
    frame.iloc[50_000, 2] = pd.NA
    with pytest.raises(ValueError, match=r"NaN.*50000|50000.*NaN"):
        el.PCA(3).fit(frame)


@pytest.mark.parametrize("recipe", RECIPES)
def test_input_is_never_changed(recipe):
    data, matrix = X.copy(), sparse.csr_array(X)
    data.flags.writeable = matrix.data.flags.writeable = False
    for given in (data, matrix):
        model = el.PCA(2, preprocess=recipe, copy=False).fit(given, sample_weight=np.full(60, 2))
        model.residuals(given)
    assert_array_equal(data, X)
    assert_array_equal(matrix.toarray(), X)


@pytest.mark.parametrize("kind", ["float32", "int16", "mixed frame"])
def test_tall_data_is_not_copied(kind):
    data = np.random.default_rng(0).integers(0, 99, (600_000, 40), dtype="int16")
    data = pd.DataFrame(data).astype({0: float}) if kind == "mixed frame" else data.astype(kind)
    tracemalloc.start()
    el.PCA(3, preprocess="standardize").fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600_000 * 40 * 1.5


def with_cell(value):
    frame = FRAME.astype({"c": object}) if isinstance(value, str) else FRAME.copy()
    frame.loc["s17", "c"] = value
    return frame


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (with_cell(np.nan), {}, r'column "c" has 1 missing value \(NaN, first in row "s17"\)'),
        (with_cell(np.nan), {"svd_solver": "gram"}, "missing value"),
        (with_cell(np.inf), {}, r'column "c" has 1 infinite value \(first in row "s17"\); replace'),
        (sparse.csr_array(with_cell(np.inf)), {}, r"column 2 has 1 infinite .* row 17"),
        (with_cell("n.d."), {}, 'column "c" holds \'n.d.\' in row "s17".*drop'),
        (with_cell("n.d.").to_numpy(), {}, "column 2 holds 'n.d.' in row 17"),
        (
            with_cell(-1),
            {"preprocess": "log"},
            r'"c" has 1 value ≤ 0 \(first in row "s17"\).*log1p',
        ),
        (sparse.eye_array(3), {"preprocess": "log"}, "≤ 0"),
        (X, {"preprocess": "row-center+sqrt"}, '< 0 after "row-center"'),
        (sparse.csr_array(X * (np.arange(60) != 4)[:, None]), {"preprocess": "row-sum"}, "row 4"),
        (np.vstack([X, np.full(5, 0.1)]), {"preprocess": "snv"}, "row 60 has no spread"),
        (X[:0], {}, "no rows"),
        (X[:1], {}, "1 sample.*more rows"),
        (X[0], {}, "Reshape"),
        ("wine.csv", {}, "read_table"),
        (Table(FRAME, FRAME[[]]), {}, r"pass its \.values"),
        (X, {"n_components": 6}, "at most 5"),
        (X, {"n_components": 2.5}, "whole number"),
        (X, {"preprocess": "zscore"}, 'unknown step "zscore".*standardize'),
        (X, {"preprocess": "iqr+log"}, "must come last"),
        (X * 1e200, {}, "do not fit in float64"),
    ],
)
def test_errors_name_the_place_and_the_way_out(data, settings, message):
    with pytest.raises(el.InputError, match=message):
        el.PCA(**settings).fit(data)


@pytest.mark.parametrize(
    "method", ["transform", "reconstruct", "residuals", "reconstruction_error", "score_samples"]
)
def test_new_rows_are_checked_too(method):
    with pytest.raises(el.InputError, match=r'column "c" .* row "s17"'):
        getattr(el.PCA(2).fit(FRAME), method)(with_cell(np.inf))


@pytest.mark.parametrize("weights", [np.full(60, 1 / 60), np.r_[-1, np.ones(59)], np.ones(3)])
def test_bad_weights_are_refused(weights):
    with pytest.raises(el.InputError, match="sample_weight"):
        el.PCA().fit(X, sample_weight=weights)


def test_work_beyond_memory_is_refused_at_once():
    with pytest.raises(TooLargeError, match=r"GB.*fewer components"):
        el.PCA().fit(sparse.eye_array(1_000_000, format="csr"))


@pytest.mark.parametrize("solver", ["covariance", "gram", "krylov", "svd"])
def test_data_without_variance(solver):
    model = el.PCA(2, svd_solver=solver, whiten=True).fit(np.ones((4, 3)))
    assert model.rank_ == 0
    assert_array_equal(model.transform(np.ones((1, 3))), 0)
    assert_allclose(model.components_ @ model.components_.T, np.eye(2), atol=1e-12)
