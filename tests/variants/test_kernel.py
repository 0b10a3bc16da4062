"""Kernel PCA against a plain eigendecomposition, and what landmarks promise."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import datasets, decomposition
from sklearn.metrics.pairwise import pairwise_kernels

import eigenlens as el
from eigenlens.core.errors import TooLargeError
from tests.variants.planted import low_rank


def reference(values, k, **kernel):
    """Eigenvalues and scores from the explicitly centred kernel matrix."""
    matrix = pairwise_kernels(values, filter_params=True, **kernel)
    centring = np.eye(len(values)) - 1 / len(values)
    spectrum, vectors = np.linalg.eigh(centring @ matrix @ centring)
    return spectrum[::-1][:k], vectors[:, ::-1][:, :k] * np.sqrt(spectrum[::-1][:k]), spectrum.sum()


@pytest.mark.parametrize(("rows", "solver"), [(90, "dense"), (600, "krylov")])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "cosine", "laplacian", "sigmoid"])
def test_agrees_with_the_centred_kernel_matrix(kernel, rows, solver):
    values = low_rank(rows, 6, 6) / 3 + 0.5
    model = el.KernelPCA(3, kernel=kernel, gamma=0.2)
    scores = model.fit_transform(values)
    spectrum, expected, trace = reference(values, 3, metric=kernel, gamma=0.2)
    assert model.solver_ == solver
    np.testing.assert_allclose(model.eigenvalues_, spectrum, rtol=1e-10)
    # The sigmoid kernel has negative eigenvalues, so its trace can be below the kept ones' sum.
    shares = spectrum / max(trace, spectrum.sum())
    np.testing.assert_allclose(model.explained_variance_ratio_, shares, rtol=1e-10)
    np.testing.assert_allclose(np.abs(scores), np.abs(expected), atol=1e-5)
    np.testing.assert_allclose(model.transform(values), scores, atol=1e-6)


def test_new_rows_and_signs_are_scikit_learns():
    values = low_rank(130, 4, 4)
    ours, theirs = (
        kind(3, kernel="poly").fit(values[:100]).transform(values[100:])
        for kind in (el.KernelPCA, decomposition.KernelPCA)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-8)


@pytest.mark.parametrize("landmarks", [None, 150])
@pytest.mark.parametrize(("factor", "k"), [(0.3, 2), (0.5, 5)])
def test_concentric_rings_are_separated(factor, k, landmarks):
    values, inner = datasets.make_circles(600, factor=factor, noise=0.04, random_state=0)
    model = el.KernelPCA(k, kernel="rbf", gamma="auto", n_landmarks=landmarks).fit(values[:400])
    scores, inner = model.transform(values[400:]), inner[400:] == 1
    design = np.column_stack([scores, np.ones(200)])
    assert ((design @ np.linalg.lstsq(design, inner)[0] > 0.5) == inner).all()


@given(exponent=st.integers(-100, 100), offset=st.sampled_from([0, 1e6]))
def test_a_bandwidth_from_the_data_ignores_units_and_offsets(exponent, offset):
    values = low_rank(30, 3, 3)
    model = el.KernelPCA(2, kernel="rbf", gamma="auto")
    expected = model.fit_transform(values)
    found = model.fit_transform((values + offset) * 10.0**exponent)
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_a_very_wide_rbf_kernel_tends_to_the_linear_one():
    values = low_rank(50, 3, 3)
    model = el.KernelPCA(3, kernel="rbf", gamma=1e-15).fit(values)
    expected = 2e-15 * el.PCA().fit(values).explained_variance_
    np.testing.assert_allclose(model.explained_variance_, expected, rtol=1e-8)


def test_the_mean_returns_from_a_round_trip():
    values = np.random.default_rng(0).normal(size=(100, 3)) * [3, 1, 0.3] + 5
    linear = el.KernelPCA(3, fit_inverse_transform=True)
    np.testing.assert_allclose(linear.inverse_transform(linear.fit_transform(values)), values)
    for kernel in ("linear", "rbf", "poly"):
        model = el.KernelPCA(2, kernel=kernel, fit_inverse_transform=True).fit(values)
        np.testing.assert_allclose(model.reconstruct(values).mean(axis=0), values.mean(axis=0))


def test_pre_images_pull_noisy_rows_onto_the_ring():
    angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) + 1000
    noisy = ring + np.random.default_rng(0).normal(0, 0.1, ring.shape)
    model = el.KernelPCA(4, kernel="rbf", gamma=1, alpha=0.1, fit_inverse_transform=True).fit(ring)
    off = [np.linalg.norm(x - 1000, axis=1) - 1 for x in (noisy, model.reconstruct(noisy))]
    assert np.abs(off[1]).mean() < np.abs(off[0]).mean() / 2


@pytest.mark.parametrize(("columns", "landmarks"), [(3, 30), (20, 60), (20, 300)])
def test_the_reported_error_of_landmarks_is_about_the_true_one(columns, landmarks):
    values = np.random.default_rng(0).normal(size=(2500, columns))
    exact = el.KernelPCA(4, kernel="rbf").fit(values)
    rough = el.KernelPCA(4, kernel="rbf", n_landmarks=landmarks).fit(values)
    error = (1 - rough.eigenvalues_ / exact.eigenvalues_).max()
    assert error / 2 < rough.variance_error_ < 2 * error
    np.testing.assert_allclose(
        rough.eigenvalues_.sum() / rough.explained_variance_ratio_.sum(),
        exact.eigenvalues_.sum() / exact.explained_variance_ratio_.sum(),
        rtol=0.02,
    )


def test_80000_rows_use_landmarks_and_new_rows_are_centred_alike():
    values = low_rank(80_000, 3, 3) + 50
    tracemalloc.start()
    model = el.KernelPCA(2, kernel="rbf")
    scores = model.fit_transform(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (model.solver_, len(model.landmarks_)) == ("landmarks", 1000)
    assert peak < 8 * 80_000**2 / 50
    assert model.variance_error_ < 1e-3
    np.testing.assert_allclose(scores.mean(axis=0), 0, atol=1e-9)
    np.testing.assert_allclose(model.transform(values[:5]), scores[:5], atol=1e-8)


def test_an_exact_fit_beyond_memory_is_refused():
    with pytest.raises(TooLargeError, match='n_landmarks="auto"'):
        el.KernelPCA(2, kernel="rbf", n_landmarks=None).fit(np.arange(2e6)[:, None])


def test_sparse_rows_stay_sparse_in_the_model_and_its_file(tmp_path):
    values = sparse.random_array((60, 5000), density=0.01, random_state=0).tolil()
    values[:, [0]] = 1e6 + np.random.default_rng(0).normal(size=(60, 1))
    el.save(el.KernelPCA(2, kernel="rbf", gamma=0.05).fit(values), tmp_path / "model.npz")
    model = el.load(tmp_path / "model.npz")
    assert model.X_fit_.nnz == values.nnz
    dense = values.toarray()
    expected = reference(dense - dense.mean(axis=0), 2, metric="rbf", gamma=0.05)[1]
    np.testing.assert_allclose(np.abs(model.transform(values)), np.abs(expected), atol=1e-9)
