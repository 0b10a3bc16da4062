"""The spiked covariance model against the plain square matrix."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from eigenlens.stats.covariance import SpikedCovariance, conditional_draw
from eigenlens.stats.ppca import PPCAParams

WIDTH = 6


def planted(rank, seed):
    random = np.random.default_rng(seed)
    components = np.linalg.qr(random.normal(size=(WIDTH, rank)))[0].T
    variances = 0.5 + random.gamma(2, size=rank)
    matrix = components.T * (variances - 0.5) @ components + 0.5 * np.eye(WIDTH)
    return SpikedCovariance(components, variances, 0.5), matrix, random.normal(size=(9, WIDTH))


@given(st.integers(1, WIDTH), st.integers(0, 99))
def test_the_model_is_its_matrix(rank, seed):
    model, matrix, rows = planted(rank, seed)
    precision = np.linalg.inv(matrix)
    assert_allclose(model.matrix, matrix, atol=1e-12)
    assert_allclose(model.precision.times(rows[:2]), rows[:2] @ precision, atol=1e-12)
    assert_allclose(model.precision.rows(np.array([4, 1])), precision[[4, 1]], atol=1e-12)
    assert_allclose(model.precision.diagonal, precision.diagonal())
    assert_allclose(model.log_density(rows), stats.multivariate_normal(cov=matrix).logpdf(rows))
    assert_allclose(model.marginal(np.array([0, 2])).matrix, matrix[::2, ::2][:2, :2], atol=1e-12)


@given(st.integers(1, WIDTH), st.integers(1, WIDTH - 1), st.integers(0, 99))
def test_both_forms_give_the_gaussian_conditional_mean(rank, missing, seed):
    model, matrix, rows = planted(rank, seed)
    expected = rows[:, missing:] @ np.linalg.solve(
        matrix[missing:, missing:], matrix[missing:, :missing]
    )
    rows[:, :missing] = np.nan
    for form in (model, PPCAParams.of(model, np.zeros(WIDTH))):
        assert_allclose(form.conditional_mean(rows)[:, :missing], expected, atol=1e-10)


def test_conditional_draws_have_the_schur_complement_as_covariance():
    model, matrix, _ = planted(2, 0)
    rows = np.ones((40_000, WIDTH))
    rows[:, :2] = np.nan
    expected = np.linalg.inv(np.linalg.inv(matrix)[:2, :2])
    for form in (model, PPCAParams.of(model, np.zeros(WIDTH))):
        drawn = conditional_draw(form, rows, np.random.default_rng(0))
        assert_allclose(np.cov(drawn[:, :2].T), expected, atol=0.03)
