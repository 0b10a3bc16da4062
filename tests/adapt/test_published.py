"""Figures that others published or that were computed independently."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import loadmat
from sklearn.neighbors import KNeighborsClassifier

import eigenlens as el


def test_a_textbook_example():
    random = np.random.default_rng(206)
    roots = []
    for variances in ([8, 5, 3, 1, 0.8, 0.5], [5, 4, 3.5, 1.5, 1, 0.6]):
        basis = np.linalg.qr(random.standard_normal((6, 6)))[0]
        roots.append(np.linalg.cholesky((basis * variances) @ basis.T))
    source = random.standard_normal((400, 6)) @ roots[0].T
    target = random.standard_normal((200, 6)) @ roots[1].T
    gap = el.domain_gap(source, target, 3)
    assert_allclose([*gap.angles_deg, gap.mean_angle_deg], [15.04, 39.04, 75.48, 43.19], atol=0.005)
    moved = el.CovarianceAligner(shrinkage=0).fit(source, target=target).transform(source)
    assert np.linalg.norm(np.cov(moved.T) - np.cov(target.T)) < 1e-10


@pytest.mark.parametrize(
    ("aligner", "least", "most"),
    [(None, 0.3135, 0.3145), (el.CovarianceAligner(), 0.355, 1), (el.SubspaceAligner(30), 0.45, 1)],
)
def test_office_caltech(shared_data, aligner, least, most):
    domains = []
    for path in (shared_data / "office_caltech10").glob("*.mat"):
        content = loadmat(path)
        rows = content["fts"] / content["fts"].sum(axis=1, keepdims=True, dtype=float)
        domains.append(((rows - rows.mean(0)) / rows.std(0, ddof=1), content["labels"].ravel()))
    scores = []
    for (source, labels), (target, truth) in permutations(domains, 2):
        model, params = KNeighborsClassifier(1), {}
        if aligner is not None:
            model, params = el.Adapted(aligner, model), {"target": target}
        scores.append(model.fit(source, labels, **params).score(target, truth))
    assert len(scores) == 12
    assert least <= np.mean(scores) <= most
