"""Moments, angles, threads and the solver choice."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles
from threadpoolctl import threadpool_info, threadpool_limits

import eigenlens as el
from eigenlens.solvers.choose import choose_solver
from eigenlens.sources.learning import learn
from eigenlens.sources.open import open_source
from eigenlens.stats.moments import Moments
from eigenlens.stats.recipe import Recipe
from tests.reference import preprocessed

TALL = np.random.default_rng(0).standard_normal((60_000, 20)) + 3


def fit_tall(_=None):
    return el.PCA(3).fit(TALL).components_


def blas_limits():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


@given(cuts=st.sets(st.integers(1, 49), max_size=6), offset=st.sampled_from([0, 1e9]))
def test_moments_merge_exactly(cuts, offset):
    X = TALL[:50, :3] + offset

    def moments(rows):
        moved = rows - rows[0]
        return Moments.from_sums(len(rows), rows[0], moved.sum(axis=0), moved.T @ moved)

    merged = reduce(Moments.merge, map(moments, np.split(X, sorted(cuts))))
    assert_allclose(merged.scatter, preprocessed(X).T @ preprocessed(X), atol=1e-11)
    assert_allclose(merged.mean, X.mean(axis=0))


@pytest.mark.parametrize("scaling", ["standardize", "iqr", "range"])
def test_a_recipe_learns_from_observed_cells(scaling):
    X = np.where(TALL[:200, :4] > 4, np.nan, np.abs(TALL[:200, 4:8]))
    source = open_source(X, Recipe.parse(f"sqrt+{scaling}"), missing=True)
    source = learn(source)
    roots = np.sqrt(X)
    scale = {
        "standardize": np.nanstd(roots, axis=0, ddof=1),
        "iqr": np.subtract(*np.nanpercentile(roots, [75, 25], axis=0)),
        "range": np.nanmax(roots, axis=0) - np.nanmin(roots, axis=0),
    }[scaling]
    assert_allclose(source.preprocessed(), (roots - np.nanmean(roots, axis=0)) / scale)


@given(first=st.integers(1, 4), second=st.integers(1, 4), seed=st.integers(0, 99))
def test_angles_match_scipy(first, second, seed):
    vectors = np.random.default_rng(seed).standard_normal((9, first + second))
    A, B = vectors[:, :first], vectors[:, first:]
    assert_allclose(el.principal_angles(A, np.c_[B, B]), subspace_angles(A, B)[::-1], atol=1e-7)


def test_the_thread_count_does_not_change_the_result():
    with threadpool_limits(1):
        serial = fit_tall()
    with threadpool_limits(2):
        assert_array_equal(fit_tall(), serial)


def test_concurrent_fits_leave_the_limit_as_it_was():
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        before = blas_limits()
        results = list(pool.map(fit_tall, range(12)))
        assert blas_limits() == before
    assert_allclose(results, [fit_tall()] * 12, atol=1e-12)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_fit():
    with threadpool_limits(2):
        expected = fit_tall()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert_array_equal(pool.apply_async(fit_tall).get(60), expected)


@pytest.mark.parametrize(
    ("problem", "solver"),
    [
        ((10**6, 100, 10), "covariance"),
        ((500, 50_000, 10), "gram"),
        ((20_000, 20_000, 10), "krylov"),
        ((20_000, 5_000, 5_000), "covariance"),
        ((10**6, 10**6, 50, 20.0), "krylov"),
    ],
)
def test_the_obvious_solver_is_chosen(problem, solver):
    assert choose_solver(*problem).solver == solver


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, eigenlens; print({'numpy', 'pandas', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
