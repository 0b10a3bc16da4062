"""Sparse PCA: planted supports, scikit-learn's objective, and variance counted once."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import decomposition

import eigenlens as el
from tests.variants.planted import low_rank


def planted(rows, columns, k=4, size=6, seed=0):
    """Components of equal variance on separate columns, which plain PCA mixes."""
    random = np.random.default_rng(seed)
    supports = random.permutation(columns)[: k * size].reshape(k, size)
    values = random.normal(0, 0.5, (rows, columns))
    for support in supports:
        values[:, support] += np.outer(random.normal(size=rows), random.choice([-1, 1], size))
    return values, {frozenset(support) for support in supports}


def supports(model):
    return {frozenset(np.flatnonzero(row)) for row in model.components_}


@settings(max_examples=15)
@given(seed=st.integers(0, 999), shape=st.sampled_from([(300, 40), (100, 300)]))
def test_planted_supports_are_recovered(seed, shape):
    values, expected = planted(*shape, seed=seed)
    assert supports(el.SparsePCA(4, n_nonzero=6).fit(values)) == expected
    assert supports(el.SparsePCA(4, alpha=0.35 * shape[0] ** 0.5).fit(values)) == expected


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_a_count_of_non_zeros_ignores_units(scale):
    values = planted(100, 30)[0]
    model = el.SparsePCA(3, n_nonzero=[6, 2, 9])
    expected = model.fit(values).components_
    assert np.count_nonzero(expected, axis=1).tolist() == [6, 2, 9]
    np.testing.assert_allclose(model.fit(values * scale).components_, expected, atol=1e-6)


@pytest.mark.parametrize("values", [planted(60, 30)[0], low_rank(20, 40, 6)])
def test_the_objective_never_rises_and_is_as_low_as_scikit_learns(values):
    ours = el.SparsePCA(4).fit(values)
    theirs = decomposition.SparsePCA(4, method="cd", random_state=0).fit(values)
    assert ours.converged_
    assert (np.diff(ours.error_) <= 1e-12 * ours.error_[0]).all()
    assert ours.error_[-1] <= theirs.error_[-1] * (1 + 1e-6)


def test_one_component_of_one_column_has_the_closed_form_objective():
    values = low_rank(30, 1, 1)
    length = np.linalg.norm(values - values.mean())
    assert el.SparsePCA(alpha=length / 4).fit(values).error_[-1] == pytest.approx(
        7 / 32 * length**2
    )


def test_correlated_scores_are_not_counted_twice():
    values = low_rank(200, 10, 2) + low_rank(200, 10, 10, seed=1) / 10
    model = el.SparsePCA(4, n_nonzero=3).fit(values)
    projected = (values - values.mean(axis=0)) @ model.components_.T
    for j, variance in enumerate(model.explained_variance_):
        earlier, own = projected[:, :j], projected[:, j]
        left = own - earlier @ np.linalg.lstsq(earlier, own)[0]
        assert variance == pytest.approx(left.var(ddof=1))
    plain = el.PCA(4).fit(values).explained_variance_.sum()
    assert model.explained_variance_.sum() < min(plain, 0.8 * projected.var(axis=0).sum())


def test_wide_sparse_data_gives_the_dense_answer():
    values = planted(40, 60)[0]
    values[np.abs(values) < 0.7] = 0
    dense, stored = (el.SparsePCA(4).fit(X) for X in (values, sparse.csr_array(values)))
    np.testing.assert_allclose(stored.components_, dense.components_, atol=1e-6)


def test_a_penalty_that_empties_everything_gives_zeros():
    model = el.SparsePCA(2, alpha=1e3).fit(low_rank(20, 5, 2))
    assert not model.transform(np.ones((1, 5))).any()
    assert not model.explained_variance_.any()
