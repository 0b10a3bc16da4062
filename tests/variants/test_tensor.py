"""Multilinear PCA on planted Tucker models."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eigenlens as el
from tests.variants.planted import low_rank


def tucker(count, shape, ranks, noise=0.0, seed=0):
    random = np.random.default_rng(seed)
    factors = [np.linalg.qr(random.normal(size=pair))[0] for pair in zip(shape, ranks, strict=True)]
    stack = random.normal(size=(count, *ranks))
    for factor in factors:
        stack = np.tensordot(stack, factor, ([1], [1]))
    return stack + 7 + noise * random.normal(size=stack.shape), factors


@settings(max_examples=20)
@given(
    modes=st.lists(st.tuples(st.integers(1, 3), st.integers(0, 4)), min_size=2, max_size=3),
    scale=st.sampled_from([1e-100, 1, 1e100]),
)
def test_a_planted_model_is_recovered(modes, scale):
    ranks, shape = tuple(rank for rank, _ in modes), [sum(mode) for mode in modes]
    stack, factors = tucker(40, shape, ranks)
    model = el.TensorPCA(ranks).fit(stack[:30] * scale)
    assert model.converged_
    for found, expected in zip(model.factors_, factors, strict=True):
        assert el.principal_angles(found.T, expected).max() < 1e-8
    np.testing.assert_allclose(model.reconstruct(stack[30:] * scale) / scale, stack[30:])
    assert model.explained_variance_ratio_.sum() == pytest.approx(1)


def test_a_share_for_each_mode_finds_the_ranks():
    stack = tucker(200, (12, 9), (4, 2), noise=0.02)[0]
    assert el.TensorPCA(0.95).fit(stack).ranks_ == (4, 2)
    assert el.TensorPCA((3, 0.95)).fit(stack).ranks_ == (3, 2)


def test_in_heavy_noise_each_factor_is_the_best_given_the_other():
    stack = tucker(30, (10, 8), (3, 2), noise=1.0)[0]
    model = el.TensorPCA((3, 2), tol=1e-12).fit(stack)
    partial = (stack - stack.mean(axis=0)) @ model.factors_[1].T
    best = np.linalg.eigvalsh(np.einsum("nij,nkj->ik", partial, partial))[-3:].sum() / 29
    assert model.explained_variance_.sum() == pytest.approx(best, rel=1e-9)
    assert not el.TensorPCA((3, 2), max_iter=1).fit(stack).converged_


def test_scores_are_the_cores_by_falling_variance():
    stack = tucker(50, (6, 5), (3, 2), noise=0.1)[0]
    model = el.TensorPCA((3, 2)).fit(stack)
    cores, scores = model.cores(stack), model.transform(stack)
    np.testing.assert_allclose(
        cores, model.factors_[0] @ (stack - model.mean_) @ model.factors_[1].T
    )
    np.testing.assert_allclose(scores.var(axis=0, ddof=1), model.explained_variance_)
    assert (np.diff(model.explained_variance_) <= 0).all()
    for codes in (cores, scores):
        np.testing.assert_allclose(model.inverse_transform(codes), stack - model.residuals(stack))
    with pytest.raises(el.InputError, match=r"shape \(5, 6\) and the model was fitted on \(6, 5\)"):
        model.transform(stack.mT)


def test_a_single_mode_is_plain_pca():
    values = low_rank(40, 6, 6)
    expected = el.PCA(3).fit_transform(values)
    np.testing.assert_allclose(el.TensorPCA(3).fit_transform(values), expected, atol=1e-9)
