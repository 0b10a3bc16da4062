"""Scores keep their digits whether or not the centre is subtracted before the product."""

import numpy as np
import pytest
from scipy import sparse

import eigenlens as el


@pytest.mark.parametrize("offset", [0, 1, 1e2, 1e4, 1e6, 1e9])
@pytest.mark.parametrize("smallest", [1, 1e-3, 1e-6])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-9), ("f4", 1e-4)])
def test_scores_match_those_of_the_centred_rows(offset, smallest, dtype, tolerance):
    random = np.random.default_rng(0)
    smallest = max(smallest, 1e-2) if dtype == "f4" else smallest
    turn = np.linalg.qr(random.normal(size=(6, 6)))[0]
    X = (random.normal(size=(500, 6)) * np.geomspace(1, smallest, 6) @ turn + offset).astype(dtype)
    model = el.PCA().fit(X)
    centred = X - X[0].astype(float)
    expected = (centred - centred.mean(axis=0)) @ model.components_.T
    errors = np.abs(model.transform(X) - expected).max(axis=0)
    assert (errors <= tolerance * np.sqrt(model.explained_variance_)).all()


@pytest.mark.parametrize("dtype", ["float64", "float32", "int32"])
@pytest.mark.parametrize("recipe", ["center", "log1p+standardize"])
def test_unsorted_sparse_rows_with_repeated_cells_are_summed_and_left_alone(recipe, dtype):
    random = np.random.default_rng(0)
    parts = random.integers(1, 9, 400).astype(dtype), random.integers(0, 30, 400, "int32")
    X = sparse.csr_array((*(x.copy() for x in parts), np.arange(0, 401, 8)), shape=(50, 30))
    model = el.PCA(2, preprocess=recipe).fit(X)
    expected = el.PCA(2, preprocess=recipe).fit_transform(X.toarray())
    np.testing.assert_allclose(model.transform(X), expected, atol=1e-3)
    np.testing.assert_array_equal([X.data, X.indices], parts)
