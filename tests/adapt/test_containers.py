"""Domains in files and Dask arrays give what arrays give."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eigenlens as el

ALIGNERS = [el.CovarianceAligner(preprocess="standardize"), el.SubspaceAligner(2), el.Aligner()]


@pytest.fixture(params=["scan", "dask"])
def contain(request, tmp_path):
    def scanned(rows):
        path = tmp_path / f"{len(rows)}.csv"
        pd.DataFrame(rows).add_prefix("c").to_csv(path, index=False)
        return el.scan_table(path)

    def chunked(rows):
        return pytest.importorskip("dask.array").from_array(rows, chunks=(len(rows) // 3, -1))

    return scanned if request.param == "scan" else chunked


@pytest.mark.parametrize("aligner", ALIGNERS)
def test_aligners(contain, aligner, domains, wide_domains):
    for source, target in (domains, wide_domains):
        expected = aligner.fit_transform(source, target=target), aligner.transform_target(target)
        found = aligner.fit_transform(contain(source), target=contain(target))
        assert_allclose(np.asarray(found), expected[0], atol=1e-9)
        assert_allclose(aligner.transform_target(contain(target)), expected[1], atol=1e-9)


def test_whitener_and_gap(contain, domains):
    source, target = domains
    white = el.Whitener().fit(contain(source)).transform(contain(source))
    assert_allclose(np.cov(np.asarray(white).T), np.eye(5), atol=1e-10)
    found, expected = (
        el.domain_gap(x, target, n_permutations=19) for x in (contain(source), source)
    )
    assert_allclose(found.measures, expected.measures, rtol=1e-6)
