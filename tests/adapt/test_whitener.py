"""Whitener: white, invertible, and safe at deficient rank."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import eigenlens as el

METHODS = ["zca", "pca"]


@given(
    st.integers(2, 20),
    st.integers(1, 12),
    st.sampled_from(METHODS),
    st.sampled_from([1e-9, 1.0, 1e9]),
    st.sampled_from(["center", "standardize"]),
)
def test_any_shape_is_whitened_to_its_rank_and_comes_back(rows, columns, method, unit, preprocess):
    X = (np.random.default_rng(rows).standard_normal((rows, columns)) + 3) * unit
    model = el.Whitener(method, preprocess=preprocess).fit(X)
    white, rank = model.transform(X), min(rows - 1, columns)
    variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(white.T)))[::-1]
    assert model.rank_ == rank
    assert_allclose(variances, np.arange(len(variances)) < rank, atol=1e-8)
    assert_allclose(model.inverse_transform(white), X, atol=1e-9 * unit)
    assert_allclose(X @ model.coefficients_.T + model.intercept_, white, atol=1e-7)


def test_zca_is_the_inverse_root_and_pca_the_whitened_scores(domains):
    X = domains[0]
    expected = (X - X.mean(0)) @ np.linalg.inv(scipy.linalg.sqrtm(np.cov(X.T)))
    assert_allclose(el.Whitener().fit_transform(X), expected, atol=1e-10)
    scores = el.PCA(2, whiten=True).fit(X)
    assert_allclose(el.Whitener("pca", n_components=2).fit_transform(X), scores.transform(X))
    reduced = el.Whitener(n_components=2).fit(X)
    assert_allclose(reduced.inverse_transform(reduced.transform(X)), scores.reconstruct(X))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_dependent_and_a_constant_column_give_zero(domains, method, dtype):
    X = domains[0]
    X = np.column_stack([X, X[:, 0] + X[:, 1], np.full(len(X), 14.62)]).astype(dtype)
    model = el.Whitener(method).fit(X)
    off_the_plane = X[:5] + np.array([-1, -1, 0, 0, 0, 1, 3], dtype)
    assert model.rank_ == 5
    assert_allclose(model.transform(off_the_plane), model.transform(X[:5]), atol=1e-4)


def test_shrinkage_makes_wide_zca_invertible_for_new_rows(wide_domains):
    X, new = wide_domains
    model = el.Whitener(shrinkage="auto").fit(X)
    assert_allclose(model.inverse_transform(model.transform(new)), new, atol=1e-10)


def test_names(domains):
    frame = pd.DataFrame(domains[0], columns=list("abcde"))
    model = el.Whitener().set_output(transform="pandas").fit(frame)
    white = model.transform(frame)
    assert list(white.columns) == list("abcde")
    assert_allclose(model.inverse_transform(white.iloc[:, ::-1]), frame)
    assert list(el.Whitener("pca").fit(frame).get_feature_names_out()[:2]) == ["PC1", "PC2"]
    with pytest.raises(el.InputError, match="pass what transform returned"):
        model.inverse_transform(domains[0][:, :2])
