"""Rotations find planted simple structure and change nothing else."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ortho_group

import eigenlens as el


def three_blocks(random, correlation):
    covariance = np.full((3, 3), correlation) + (1 - correlation) * np.eye(3)
    factors = random.multivariate_normal(np.zeros(3), covariance, 4000)
    pattern = np.kron(np.diag([3, 2.5, 2]), np.ones(4))
    return factors @ pattern + 0.1 * random.normal(size=(4000, 12)), pattern


@pytest.mark.parametrize(("method", "correlation"), [("varimax", 0), ("promax", 0.4)])
def test_planted_blocks_are_recovered(random, method, correlation):
    X, pattern = three_blocks(random, correlation)
    found = el.rotate(el.PCA(3).fit(X), method)
    np.testing.assert_allclose(found.loadings_, pattern, atol=0.15)
    np.testing.assert_allclose(found.correlation_[np.triu_indices(3, 1)], correlation, atol=0.06)


@given(st.sampled_from(["varimax", "promax"]), st.integers(1, 6), st.booleans(), st.integers(0, 99))
def test_the_fit_is_unchanged(method, k, normalize, seed):
    X = np.random.default_rng(seed).normal(size=(40, 6)) * [5, 4, 3, 2, 1, 1]
    model = el.PCA(k).fit(X)
    found = el.rotate(model, method, normalize=normalize)
    scores = found.transform(X)
    np.testing.assert_allclose(
        scores @ found.loadings_ + model.mean_, model.reconstruct(X), atol=1e-8
    )
    np.testing.assert_allclose(scores.T @ scores / 39, found.correlation_, atol=1e-9)
    np.testing.assert_allclose(found.structure, (X - model.mean_).T @ scores / 39, atol=1e-8)
    np.testing.assert_allclose(found.rotation_.T @ model.loadings_, found.loadings_, atol=1e-9)
    assert found.explained_variance_.sum() == pytest.approx(model.explained_variance_.sum())
    assert (np.diff(found.explained_variance_) <= 0).all()


def test_no_other_rotation_is_simpler(table):
    found = el.rotate(el.PCA(3).fit(table), normalize=False).loadings_
    others = ortho_group.rvs(3, 2000, random_state=0) @ found
    assert np.var(found**2, axis=1).sum() >= np.var(others**2, axis=2).sum(axis=1).max()


def test_two_standardised_columns_leave_their_symmetric_start(table):
    found = el.rotate(el.PCA(2, preprocess="standardize").fit(table[["a", "b"]]))
    assert np.abs(found.rotation_) == pytest.approx(np.full((2, 2), 0.5**0.5))


def test_names_units_and_constant_columns(table):
    table["still"] = 1.0
    plain, tiny = (el.rotate(el.PCA(3).fit(table * unit), "promax") for unit in (1, 1e-100))
    np.testing.assert_allclose(tiny.loadings_ * 1e100, plain.loadings_, atol=1e-6)
    assert plain.loadings.loc["still"].abs().max() < 1e-12
    assert plain.transform(table).columns.tolist() == ["RC1", "RC2", "RC3"]


def test_bad_arguments_are_named(table):
    model = el.PCA(2).fit(table)
    for arguments in ({"method": "oblimin"}, {"power": 1}, {"n_components": 3}):
        with pytest.raises(el.InputError, match=next(iter(arguments))):
            el.rotate(model, **arguments)
