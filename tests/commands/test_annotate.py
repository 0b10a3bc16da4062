"""``Analysis.annotate`` writes what scanpy reads."""

import numpy as np
import pytest
from scipy import sparse

import eigenlens as el

anndata = pytest.importorskip("anndata")


def cells(kind=np.asarray):
    random = np.random.default_rng(0)
    adata = anndata.AnnData(kind(random.normal(size=(40, 2)) @ random.normal(size=(2, 8))))
    adata.obs_names = [f"cell {x}" for x in random.permutation(40)]
    adata.var_names = list("hgfedcba")
    return adata


def analysed(adata, **options):
    return el.analyze(adata, n_components=2, preprocess="center", quick=True, **options)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
def test_scores_and_components_rebuild_the_data(kind):
    adata, X = cells(kind), cells().X
    analysed(adata).annotate(adata)
    scores, stored = adata.obsm["X_pca"], adata.uns["pca"]
    np.testing.assert_allclose(scores @ adata.varm["PCs"].T, X - X.mean(axis=0), atol=1e-9)
    np.testing.assert_allclose(stored["variance"], scores.var(axis=0, ddof=1))
    np.testing.assert_allclose(stored["variance_ratio"].sum(), 1)


def test_names_are_matched_and_other_variables_get_zeros():
    adata = cells()
    analysis = analysed(adata[::-1, [5, 1, 2]].copy())
    analysis.annotate(adata)
    centred = adata.X - adata.X.mean(axis=0)
    np.testing.assert_allclose(adata.obsm["X_pca"], centred @ adata.varm["PCs"], atol=1e-9)
    assert np.flatnonzero(adata.varm["PCs"].any(axis=1)).tolist() == [1, 2, 5]


@pytest.mark.parametrize(
    ("part", "options", "message"),
    [
        (slice(30), {}, "no scores for"),
        (slice(None), {"method": "kernel"}, "KernelPCA has no components"),
    ],
)
def test_what_does_not_fit_is_refused_and_nothing_is_written(part, options, message):
    adata = cells()
    with pytest.raises(el.InputError, match=message):
        analysed(adata[part].copy(), **options).annotate(adata)
    assert [*adata.obsm, *adata.varm, *adata.uns] == []
