"""A right model passes every view, and each kind of wrong model fails the views it should."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import eigenlens as el
from tests.reference import CONTAINERS, preprocessed, with_spectrum


def turned(model, first, second, degrees, X):
    """The model with one axis turned towards another principal axis, kept or not."""
    axes = el.PCA(preprocess=model.preprocess).fit(X).components_
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    axes[[first, second]] = np.array([[cos, sin], [-sin, cos]]) @ axes[[first, second]]
    model.components_ = axes[: model.n_components_]
    return model


@pytest.fixture(params=["plain", "large"])
def size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr("eigenlens.study.six_views._PLAIN_WORK", 0)
        monkeypatch.setattr("eigenlens.study.diagnostics._DENSE_CELLS", 0)


@given(
    st.sampled_from([(40, 6), (8, 30), (2, 1)]),
    st.sampled_from(["center", "log+iqr", "standardize", "uncentered", "sqrt+pareto"]),
    st.sampled_from(list(CONTAINERS)),
    st.sampled_from(["f4", "f8"]),
    st.sampled_from([1, None]),
    st.booleans(),
)
def test_a_right_model_holds(shape, recipe, container, dtype, k, whiten):
    X = CONTAINERS[container](np.random.default_rng(0).lognormal(size=shape).astype(dtype))
    found = el.six_views(el.PCA(k, preprocess=recipe, whiten=whiten).fit(X), X)
    assert found["holds"].tolist() == [True] * 6


@pytest.mark.parametrize(("unit", "offset"), [(1e-17, 0), (1e150, 0), (1, 1e8)])
def test_graded_spectra_hold_in_any_unit(unit, offset):
    X = with_spectrum(200, 12, np.geomspace(1, 1e-5, 12)) * unit + offset
    for k in (3, 11):
        assert el.six_views(el.PCA(k).fit(X), X)["holds"].all()


def test_the_values_are_those_of_a_plain_svd(table, size):
    X = sparse.csr_array(table.to_numpy())
    squares = np.linalg.svd(preprocessed(table), compute_uv=False) ** 2
    kept, left = squares[:2].sum(), squares[2:].sum()
    found = el.six_views(el.PCA(2).fit(X), X)
    for column in ("model", "optimum"):
        np.testing.assert_allclose(found[column], [kept / 119, kept, left, left, kept / 119, kept])


def test_a_wrong_subspace_fails_every_view(table, size):
    assert not el.six_views(turned(el.PCA(2).fit(table), 1, 4, 5, table), table)["holds"].any()


def test_turned_axes_or_wrong_variances_fail_only_the_views_of_axes(table, size):
    inflated = el.PCA(2).fit(table)
    inflated.explained_variance_ = inflated.explained_variance_ * 120 / 119
    inflated.singular_values_ = inflated.singular_values_ * 1.001
    for model in (turned(el.PCA(2).fit(table), 0, 1, 1, table), inflated):
        assert el.six_views(model, table)["holds"].tolist() == [True] * 4 + [False] * 2


def test_a_model_of_other_data_fails(table, size):
    for other in (table[:100], table + 1):
        assert el.six_views(el.PCA(2).fit(other), table)["holds"].sum() <= 1
    rescaled = el.PCA(2, preprocess="standardize").fit(table * np.arange(1, 9))
    assert not el.six_views(rescaled, table)["holds"].any()


def test_weights_count_as_repeated_rows(table, random):
    weights = random.integers(4, size=120)
    model = el.PCA(2, preprocess="standardize").fit(table, sample_weight=weights)
    assert el.six_views(model, table, sample_weight=weights)["holds"].all()
    assert el.six_views(model, table.loc[table.index.repeat(weights)])["holds"].all()
    assert not el.six_views(model, table)["holds"].all()


def test_with_missing_cells_the_likelihood_fit_holds_and_a_mean_filled_one_fails(
    with_missing_cells,
):
    found = el.six_views(el.ProbabilisticPCA(2).fit(with_missing_cells), with_missing_cells)
    assert found["error"].max() < 1e-4
    lazy = el.PCA(2).fit(with_missing_cells.fillna(with_missing_cells.mean()))
    assert not el.six_views(lazy, with_missing_cells)["holds"].all()


def test_a_very_wide_table_with_missing_cells_is_checked_roughly(planted, random):
    X = planted(30, 1200, [900, 300])[0]
    X[random.random(X.shape) < 0.05] = np.nan
    model = el.ProbabilisticPCA(2).fit(X)
    found = el.six_views(model, X)
    assert found["holds"].all()
    assert "roughly" in found.attrs["notes"][0]
    model.components_ = model.components_[::-1]
    assert not el.six_views(model, X)["holds"].all()


def test_other_models_are_refused(table):
    with pytest.raises(el.InputError, match="pass an eigenlens PCA"):
        el.six_views(object(), table)
    with pytest.raises(el.InputError, match="0 components"):
        el.six_views(el.PCA(0).fit(table), table)
