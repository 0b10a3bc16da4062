"""Resistant PCA: planted outliers are flagged, clean rows are not, and the fit is the clean one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eigenlens as el
from tests.variants.planted import low_rank, with_cluster


def degrees(first, second):
    return np.degrees(el.principal_angles(first.components_.T, second.components_.T).max())


@pytest.mark.parametrize("spread", [1, 0.01], ids=["loose", "tight"])
@pytest.mark.parametrize(("axis", "distance"), [(3, 15), (3, 1e9), (0, 120)])
def test_a_far_cluster_is_flagged_in_tall_data(axis, distance, spread):
    values, far = with_cluster(5000, 20, distance, spread, axis)
    model = el.ResistantPCA(3).fit(values)
    assert model.converged_
    assert model.outliers_[far].all()
    assert model.outliers_[~far].mean() <= 0.01
    assert degrees(model, el.PCA(3).fit(values[~far])) < 2


@settings(max_examples=20)
@given(
    seed=st.integers(0, 999),
    shape=st.sampled_from([(50, 400), (100, 1000)]),
    k=st.integers(2, 6),
    spread=st.sampled_from([1, 0.01]),
    preprocess=st.sampled_from(["center", "standardize"]),
)
def test_a_far_cluster_is_flagged_in_wide_data(seed, shape, k, spread, preprocess):
    values, far = with_cluster(*shape, 100, spread, seed=seed)
    model = el.ResistantPCA(k, preprocess=preprocess).fit(values)
    assert model.outliers_[far].all()
    assert model.outliers_[~far].mean() <= 0.05


@pytest.mark.parametrize("shape", [(400, 12), (60, 600)])
def test_scattered_outliers_of_very_different_sizes_are_all_flagged(shape):
    values = with_cluster(*shape, distance=0)[0]
    values[:8] = (
        np.random.default_rng(1).normal(size=(8, shape[1])) * 10.0 ** np.arange(1, 80, 10)[:, None]
    )
    assert el.ResistantPCA(3).fit(values).outliers_[:8].all()


@pytest.mark.parametrize("decay", [0, 1])
def test_the_false_alarm_rate_holds_on_training_rows_and_new_ones(decay):
    values = np.random.default_rng(0).normal(size=(24_000, 15)) * np.arange(1, 16.0) ** -decay
    model = el.ResistantPCA(3, false_alarm=0.01).fit(values[:12_000])
    assert 0.005 < model.outliers_.mean() < 0.015
    assert 0.005 < model.is_outlier(values[12_000:]).mean() < 0.015


def test_the_model_is_the_pca_of_its_support_whatever_the_units():
    values = with_cluster(300, 8)[0]
    model = el.ResistantPCA(3, preprocess="standardize").fit(values)
    plain = el.PCA(3, preprocess="standardize").fit(values[model.support_])
    np.testing.assert_allclose(model.transform(values), plain.transform(values), atol=1e-8)
    rescaled = (values + 1e4) * 10.0 ** np.arange(-40, 40, 10)
    other = el.ResistantPCA(3, preprocess="standardize").fit(rescaled)
    np.testing.assert_array_equal(other.outliers_, model.outliers_)


def test_the_map_tells_extreme_rows_from_rows_off_the_pattern():
    model = el.ResistantPCA(2).fit(np.random.default_rng(0).normal(size=(500, 3)) * [5, 3, 0.1])
    beyond = model.distances([[40, 0, 0], [0, 0, 2], [40, 0, 9], [1, 1, 0]]) > [
        model.score_limit_,
        model.orthogonal_limit_,
    ]
    assert beyond.tolist() == [[True, False], [False, True], [True, True], [False, False]]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("k", [2, 4])
def test_rounding_in_an_exact_fit_is_not_taken_for_outliers(k, dtype):
    values = low_rank(300, 6, 2) + 100
    values[0, 0] += 0.05
    model = el.ResistantPCA(k).fit(values.astype(dtype))
    assert np.flatnonzero(model.orthogonal_distances_ > model.orthogonal_limit_).tolist() == [0]
