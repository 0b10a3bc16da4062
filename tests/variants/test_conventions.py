"""What all six estimators share: scikit-learn's conventions, model files, names and errors."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import estimator_checks

import eigenlens as el
from tests.sklearn_swap import run_sklearn_tests

MODELS = [
    el.KernelPCA(2, kernel="rbf", gamma="auto", fit_inverse_transform=True),
    el.KernelPCA(2, kernel="rbf", n_landmarks=12, fit_inverse_transform=True),
    el.RobustPCA(),
    el.ResistantPCA(1),
    el.SparsePCA(2, alpha=0.1),
    el.TensorPCA(),
]
if find_spec("torch"):
    MODELS.append(el.Autoencoder(1, hidden=(4,), max_steps=3))
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)

# The deliberate differences that docs/variants.md lists.
DIFFERENCES = {
    "KernelPCA": {
        "test_kernel_pca_feature_names_out": "components are named PC1, PC2, ...",
        "test_precomputed_kernel_not_psd[randomized]": "it expects that solver to fail",
    },
    "SparsePCA": {"test_spca_feature_names_out[SparsePCA]": "components are named PC1, PC2, ..."},
}


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    values = np.exp(random.normal(size=(60, 2)) @ random.normal(size=(2, 8)) / 3)
    values += random.uniform(0, 0.05, values.shape)
    return pd.DataFrame(values, [f"r{i}" for i in range(60)], list("abcdefgh"))


@pytest.mark.parametrize(
    ("name", "module"), [("KernelPCA", "test_kernel_pca"), ("SparsePCA", "test_sparse_pca")]
)
def test_scikit_learns_own_tests(name, module, tmp_path):
    passed, failed = run_sklearn_tests(module, name, tmp_path)
    assert set(failed) == set(DIFFERENCES[name])
    assert len(passed) > 35


@each_model
def test_estimator_checks(model):
    estimator_checks.check_estimator(model, on_skip=None)


@each_model
def test_a_saved_model_gives_the_same_results(model, frame, tmp_path):
    fitted = clone(model).set_params(preprocess="log+standardize").fit(frame)
    el.save(fitted, tmp_path / "model.npz")
    loaded = el.load(tmp_path / "model.npz")
    assert isinstance(loaded.converged_, bool)
    np.testing.assert_array_equal(loaded.transform(frame), fitted.transform(frame))
    pd.testing.assert_frame_equal(loaded.reconstruct(frame), fitted.reconstruct(frame))


@each_model
def test_results_repeat_and_the_input_is_unchanged(model, frame):
    values = frame.to_numpy().copy()
    values.flags.writeable = False
    first, second = (clone(model).fit_transform(values) for _ in range(2))
    np.testing.assert_array_equal(first, second)


@each_model
def test_columns_are_matched_by_name_and_results_are_labelled(model, frame):
    fitted = clone(model).set_output(transform="pandas").fit(frame)
    shuffled = frame[list("hgfedcba")]
    scores = fitted.transform(shuffled)
    pd.testing.assert_frame_equal(scores, fitted.transform(frame))
    assert scores.columns[0] == "PC1"
    rebuilt = fitted.reconstruct(shuffled)
    pd.testing.assert_frame_equal(rebuilt + fitted.residuals(shuffled), frame)
    np.testing.assert_allclose(fitted.inverse_transform(scores[scores.columns[::-1]]), rebuilt)
    if not isinstance(model, el.ResistantPCA):
        errors = np.square(frame - rebuilt).sum(axis=1)
        np.testing.assert_allclose(fitted.reconstruction_error(frame), errors, atol=1e-12)


@each_model
@pytest.mark.parametrize("preprocess", ["log1p+standardize", "row-sum+sqrt+uncentered"])
def test_sparse_and_dense_input_agree(model, frame, preprocess):
    values = np.where(frame < 0.8, 0, frame + 0)
    values[:, 0] += 1
    model = clone(model).set_params(preprocess=preprocess)
    expected = clone(model).fit(values).transform(values)
    fitted = model.fit(sparse.csr_array(values))
    np.testing.assert_allclose(fitted.transform(values), expected, atol=1e-4)
    np.testing.assert_allclose(fitted.transform(sparse.csc_matrix(values)), expected, atol=1e-4)


@each_model
def test_an_infinite_cell_is_named(model, frame):
    bad = frame.copy()
    bad.loc["r7", "c"] = np.inf
    for call in (clone(model).fit, clone(model).fit(frame).transform):
        with pytest.raises(el.InputError, match=r'column "c" has 1 infinite value .*"r7"'):
            call(bad)


@each_model
@pytest.mark.parametrize("level", [0.0, 14.62])
def test_a_constant_table_is_reconstructed(model, level):
    values = np.full((20, 3), level)
    np.testing.assert_allclose(clone(model).fit(values).reconstruct(values), values, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (el.KernelPCA(kernel="gauss"), "kernel='gauss' is unknown; use one of linear"),
        (el.KernelPCA(kernel="rbf", gamma=-1), "gamma=-1 cannot be used"),
        (el.KernelPCA(5, n_landmarks=3), "n_landmarks=3 .* at least 5"),
        (el.KernelPCA(kernel="poly", degree=900, gamma=9), "kernel is not finite"),
        (el.KernelPCA(kernel="precomputed"), "must be a square matrix"),
        (el.RobustPCA(0), "sparse_weight=0 .* above 0"),
        (el.ResistantPCA(9), "n_components=9 .* from 1 to 8"),
        (el.ResistantPCA(support_fraction=0.3), "at least 0.5 and at most 1"),
        (el.SparsePCA(2, n_nonzero=9), "n_nonzero=9 .* from 1 to 8"),
        (el.SparsePCA(2, n_nonzero=[1]), "1 counts for 2 components"),
        (el.TensorPCA((2, 2)), "ranks has 2 entries"),
        (el.Autoencoder(hidden=()), "hidden is empty"),
    ],
)
def test_a_bad_parameter_is_explained(model, words, frame):
    with pytest.raises(el.InputError, match=words):
        model.fit(frame)


@each_model
def test_a_dask_array_fits_alike_and_its_lazy_scores_outlive_a_refit(model, frame):
    values = frame.to_numpy()
    chunked = pytest.importorskip("dask.array").from_array(values, chunks=(25, -1))
    expected = clone(model).fit(values).transform(values)
    fitted = clone(model).fit(chunked)
    lazy = fitted.transform(chunked)
    fitted.fit(values[:30] * 2)
    np.testing.assert_allclose(lazy.compute(), expected, atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        el.RobustPCA(max_iter=2),
        el.SparsePCA(3, max_iter=2),
        el.ProbabilisticPCA(2, max_iter=2),
        el.TensorPCA(2, max_iter=1, tol=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_stopping_short_warns_at_the_callers_line(model):
    values = np.random.default_rng(0).normal(size=(60, 16))
    if isinstance(model, el.ProbabilisticPCA):
        values[::7, 0] = np.nan
    with pytest.warns(ConvergenceWarning, match="did not converge") as caught:
        model.fit(values.reshape(60, 4, 4) if isinstance(model, el.TensorPCA) else values)
    assert not model.converged_
    assert caught[0].filename == __file__
