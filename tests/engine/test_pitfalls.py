"""Faults seen in other PCA software."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eigenlens as el
from tests.reference import preprocessed, with_spectrum

X0 = with_spectrum(1000, 3, [3, 1, 0.3])
SOLVERS = ["covariance", "gram", "krylov", "svd"]


@pytest.mark.parametrize(("offset", "dtype"), [(1e4, "float32"), (1e8, "float64")])
def test_a_shift_changes_nothing(offset, dtype):
    model = el.PCA().fit((X0 + offset).astype(dtype))
    assert_allclose(model.explained_variance_, [9, 1, 0.09], rtol=1e-3)
    assert model.rank_ == 3


def test_a_slowly_decaying_spectrum_with_large_k():
    deviations = np.arange(1, 401) ** -0.1
    model = el.PCA(60, svd_solver="krylov").fit(with_spectrum(800, 400, deviations))
    assert_allclose(model.explained_variance_, deviations[:60] ** 2, rtol=1e-8)


def test_no_copy_of_a_tied_variance_is_missed():
    deviations = np.r_[np.ones(20), np.full(200, 0.48)]
    model = el.PCA(20, svd_solver="krylov").fit(with_spectrum(500, 300, deviations))
    assert_allclose(model.explained_variance_, 1, rtol=1e-8)


def test_float32_scores_at_a_large_offset():
    X = (X0 + 1e6).astype("float32")
    model = el.PCA().fit(X)
    assert_allclose(model.transform(X), preprocessed(X) @ model.components_.T, atol=1e-5)


@pytest.mark.parametrize("solver", ["auto", "krylov", "randomized"])
def test_two_fits_are_identical(solver):
    X = np.random.default_rng(0).standard_normal((600, 200))
    first, second = (el.PCA(10, svd_solver=solver).fit(X) for _ in range(2))
    assert_array_equal(first.components_, second.components_)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_signs_of_two_standardised_columns(solver, dtype):
    X = (X0[:200] @ [[1, 1], [0, 2], [0, 0]]).astype(dtype)
    model = el.PCA(preprocess="standardize", svd_solver=solver).fit(X)
    assert_array_equal(np.sign(model.components_[:, 0]), [1, 1])


@pytest.mark.parametrize(("offset", "dtype"), [(0, "f8"), (1e7, "f8"), (0, "f4"), (100, "f4")])
@pytest.mark.parametrize("solver", SOLVERS)
def test_whitening_a_null_direction_gives_zero(solver, offset, dtype):
    X = X0[:300] + offset
    X = np.column_stack([X, X[:, 0] + X[:, 1]]).astype(dtype)
    model = el.PCA(whiten=True, svd_solver=solver).fit(X)
    scores = model.transform(X)
    assert model.rank_ == 3
    assert_allclose(scores.std(axis=0, ddof=1), [1, 1, 1, 0], rtol=1e-4)


def test_whitening_changes_only_the_scores():
    plain, white = el.PCA(2).fit(X0), el.PCA(2, whiten=True).fit(X0)
    assert_array_equal(white.get_covariance(), plain.get_covariance())
    assert white.score(X0) == plain.score(X0)
    assert_allclose(white.inverse_transform(white.transform(X0)), plain.reconstruct(X0))


@pytest.mark.parametrize("recipe", ["standardize", "pareto", "iqr", "range"])
@pytest.mark.parametrize("jitter", [0, 1])
def test_a_constant_column_gets_no_weight(recipe, jitter):
    level = np.full(1000, 14.62)
    level[::3] += jitter * np.spacing(14.62)
    model = el.PCA(preprocess=recipe).fit(pd.DataFrame(X0, columns=list("abc")).assign(d=level))
    assert model.constant_features_ == ["d"]
    assert model.rank_ == 3
    assert_array_equal(model.loadings_[:, 3], 0)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("unit", [1e-17, 1e150, 1e-140])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_units_change_nothing(unit, solver, container):
    X = X0[:200] + 5
    for recipe, factor in (("center", unit**2), ("standardize", 1)):
        expected = el.PCA(preprocess=recipe).fit(X)
        model = el.PCA(preprocess=recipe, svd_solver=solver).fit(container(X * unit))
        assert_allclose(model.explained_variance_, expected.explained_variance_ * factor)
        assert_allclose(model.components_, expected.components_, atol=1e-9)
        assert model.rank_ == 3


@pytest.mark.parametrize(
    ("unit", "dtype"), [(1e300, "f8"), (1e-300, "f8"), (1e30, "f4"), (1e-30, "f4")]
)
def test_standardising_takes_any_unit(unit, dtype):
    X = with_spectrum(5000, 50, np.linspace(1, 0.5, 50))
    extreme = (X * np.r_[unit, np.ones(49)]).astype(dtype)
    expected = el.PCA(3, preprocess="standardize").fit_transform(X)
    assert_allclose(el.PCA(3, preprocess="standardize").fit_transform(extreme), expected, atol=1e-2)


def test_sparse_and_dense_counts_agree():
    counts = np.random.default_rng(0).poisson(0.3, (200, 40))
    dense, stored = el.PCA(5).fit(counts), el.PCA(5).fit(sparse.csr_array(counts))
    assert_allclose(stored.components_, dense.components_, atol=1e-10)
    assert_allclose(stored.transform(sparse.coo_array(counts)), dense.transform(counts), atol=1e-10)


def test_a_singular_likelihood_is_refused():
    X = np.random.default_rng(0).standard_normal((5, 100))
    for k in (None, 4):
        with pytest.raises(el.InputError, match="n_components below 4"):
            el.PCA(k).fit(X).score(X)


def test_outputs_stay_two_dimensional():
    model = el.PCA(1).fit(X0)
    assert model.transform(X0[:1]).shape == (1, 1)
    assert model.reconstruct(X0[:1]).shape == model.loadings_.shape == (1, 3)


@pytest.mark.parametrize("share", [1.0, 1 - 1e-16])
def test_all_of_the_variance_is_the_rank(share):
    assert el.PCA(share).fit(np.column_stack([X0, X0[:, 0]])).n_components_ == 3


def test_a_right_angle_beside_a_tiny_one():
    first = np.eye(4)[:, :2]
    second = np.array([[1, 0], [0, 0], [1e-10, 0], [0, 1]])
    assert_allclose(el.principal_angles(first, second), [1e-10, np.pi / 2], rtol=1e-6)
