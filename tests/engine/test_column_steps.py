"""The steps top, observed, half-min and savgol, and steps after a scaling, by definition."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.signal import savgol_filter

import eigenlens as el
from eigenlens.stats.column_steps import savgol
from tests.engine.test_row_steps import CONTAINERS, USES, counts, stepped


def top(X, count, training=None):
    variances = (X if training is None else training).var(axis=0)
    return X[:, np.sort(np.argsort(-variances)[:count])]


def standardized(X, training):
    return (X - training.mean(axis=0)) / training.std(axis=0, ddof=1)


def row_centred(X):
    return X - X.mean(axis=1, keepdims=True)


#: Each recipe's steps, on some rows and given the training rows.
PLAIN = {
    "top(5)": lambda X, T: top(X, 5, T),
    "observed(0.95)": lambda X, T: X[:, (T != 0).mean(axis=0) >= 0.95],
    "half-min+log2": lambda X, T: np.log2(np.where(X == 0, np.where(T > 0, T, 1e9).min(0) / 2, X)),
    "savgol(5,2,1)": lambda X, _: savgol_filter(X, 5, 2, 1),
    "savgol(7,3)+msc": lambda X, T: stepped("msc", savgol_filter(X, 7, 3), savgol_filter(T, 7, 3)),
    "median-ratio+log1p+top(6)": lambda X, T: top(
        np.log1p(stepped("median-ratio", X, T)), 6, np.log1p(stepped("median-ratio", T))
    ),
    "standardize+row-center": lambda X, T: row_centred(standardized(X, T)),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("shape", [(90, 12), (20, 300)])
@pytest.mark.parametrize("steps", PLAIN)
def test_every_container_gives_the_definition(steps, shape, container, tmp_path):
    X = counts(*shape)
    model = el.PCA(2, preprocess=f"{steps}+pareto").fit(CONTAINERS[container](X, tmp_path))
    plain = el.PCA(2, preprocess="pareto").fit(PLAIN[steps](X, X))
    np.testing.assert_allclose(model.explained_variance_, plain.explained_variance_, rtol=1e-8)
    np.testing.assert_allclose(model.explained_variance_ratio_, plain.explained_variance_ratio_)
    kept = np.asarray(model.components_)[:, model.recipe_.kept]
    np.testing.assert_allclose(kept, plain.components_, atol=1e-6)


@pytest.mark.parametrize("steps", PLAIN)
def test_a_saved_model_takes_new_rows_by_what_training_taught(steps, tmp_path):
    X, new = counts(40, 12), counts(5, 12, seed=1) * np.linspace(1, 3, 12)
    el.save(el.PCA(3, preprocess=steps).fit(X), tmp_path / "m.npz")
    expected = el.PCA(3).fit(PLAIN[steps](X, X)).transform(PLAIN[steps](new, X))
    np.testing.assert_allclose(el.load(tmp_path / "m.npz").transform(new), expected, atol=1e-7)


@pytest.mark.parametrize("use", ["kernel", "choose_k", "stability", "monitor", "analyze"])
@pytest.mark.parametrize("steps", ["top(5)", "half-min+log2", "savgol(5,2,1)"])
def test_studies_see_the_stepped_rows(steps, use):
    X = counts(80, 12)
    found = USES[use](X, f"{steps}+standardize")
    expected = USES[use](PLAIN[steps](X, X), "standardize")
    # Resampling takes another route when some columns are idle.
    np.testing.assert_allclose(found, expected, 0.1 if use == "stability" else 0, 1e-5)


@pytest.mark.parametrize("kind", [el.SparsePCA, el.ResistantPCA, el.IncrementalPCA])
def test_other_estimators_give_dropped_columns_no_weight(kind):
    X = counts(80, 12)
    model = kind(2, preprocess="top(5)+standardize").fit(X)
    plain = kind(2, preprocess="standardize").fit(top(X, 5))
    np.testing.assert_allclose(model.transform(X), plain.transform(top(X, 5)), atol=1e-4)


@given(st.integers(1, 9), st.integers(0, 90), st.data())
def test_the_banded_filter_is_scipys(half, spare, data):
    window = 2 * half + 1
    order = data.draw(st.integers(0, min(window - 1, 4)))
    derivative = data.draw(st.integers(0, order))
    X = np.random.default_rng(spare).normal(size=(3, window + spare))
    found = savgol(X, f"savgol({window},{order},{derivative})")
    np.testing.assert_allclose(found, savgol_filter(X, window, order, derivative), atol=1e-9)


def test_dropped_columns_are_named_and_rebuilt_as_their_means():
    X = pd.DataFrame(counts(30, 6) * [1, 1e-3, 1, 1e-3, 1e-3, 1e-3], columns=list("abcdef"))
    model = el.PCA(preprocess="top(2)+standardize").fit(X)
    assert (model.kept_features_, model.constant_features_) == (["a", "c"], [])
    pd.testing.assert_frame_equal(model.reconstruct(X), X.assign(**X[list("bdef")].mean()))


def test_plain_pca_takes_the_missing_cells_that_the_steps_mend():
    X = counts(30, 6) + 1
    X[:20, 0] = X[3, 2] = np.nan
    filled = np.where(np.isnan(X), np.nanmin(X, axis=0) / 2, X)[:, 1:]
    model = el.PCA(2, preprocess="observed(0.7)+half-min+log").fit(X)
    np.testing.assert_allclose(model.transform(X), el.PCA(2).fit_transform(np.log(filled)))


def test_counts_stay_sparse():
    random = np.random.default_rng(0)
    X = sparse.random_array((30_000, 200_000), density=2e-5, format="csr", rng=random)  # 48 GB
    model = el.PCA(2, preprocess="l2+log1p+top(40)").fit(X)
    assert np.count_nonzero(model.components_.any(axis=0)) <= len(model.kept_features_) == 40


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("top(0)", "a count of at least 1"),
        ("top", r'as in "top\(500\)"'),
        ("observed(70)", "a share above 0"),
        ("savgol(4,2,1)", "an odd window"),
        ("savgol(15,2,1)", "wider than the 12 columns"),
        ("top(5)+savgol(3,1)", "put it before"),
        ("log+standardize+top(5)", "nothing to choose by"),
        ("standardize+log", "must come last"),
    ],
)
def test_a_wrong_step_says_what_it_needs(recipe, message):
    with pytest.raises(el.InputError, match=message):
        el.PCA(2, preprocess=recipe).fit(counts(20, 12))


def test_a_stream_refuses_to_choose_columns_but_filters():
    X = counts(40, 12)
    with pytest.raises(el.InputError, match="all the training rows"):
        el.IncrementalPCA(2, preprocess="top(3)").partial_fit(X)
    model = el.IncrementalPCA(2, preprocess="savgol(5,2,1)").partial_fit(X[:9]).partial_fit(X[9:])
    expected = el.PCA(2).fit(savgol_filter(X, 5, 2, 1)).explained_variance_
    np.testing.assert_allclose(model.explained_variance_, expected)
