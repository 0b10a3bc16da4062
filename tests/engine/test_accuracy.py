"""The accuracy promise, over solver x container x dtype, on data built to break it."""

from functools import cache

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import eigenlens as el
from eigenlens.solvers import decompose, symmetric
from eigenlens.solvers.choose import Plan
from eigenlens.solvers.lanczos import block_krylov
from eigenlens.sources import tiles
from eigenlens.sources.containers import frames
from tests.reference import CONTAINERS, assert_promise, preprocessed, with_spectrum

SOLVERS = ["auto", "covariance", "gram", "krylov", "svd"]
SHAPES = {"tall": (600, 140), "wide": (130, 1100)}
RANK, K = 120, 12


@pytest.fixture(autouse=True)
def _small_tiles(monkeypatch):
    """Send small data down the road that large data takes: many tiles and stripes."""
    monkeypatch.setattr(tiles, "TILE_BYTES", 2**16)
    monkeypatch.setattr(tiles, "PRODUCT_TILE", 64)
    monkeypatch.setattr(tiles, "GRAM_TILE", 128)
    monkeypatch.setattr(frames, "_SMALL_CELLS", 0)


@cache
def hard_case(name, shape):
    rows, columns = SHAPES[shape]
    random = np.random.default_rng(1)
    decay = np.arange(1, RANK + 1) ** -0.5
    plain = with_spectrum(rows, columns, decay)
    match name:
        case "offset 1e3":
            return plain + 1e3
        case "offset 1e9":
            return plain * 1e3 + 1e9 * random.uniform(-1, 1, columns)
        case "scales 1e10":
            return (plain + 1) * np.r_[np.logspace(10, 0, 10), np.ones(columns - 10)]
        case "condition 1e12":
            return with_spectrum(rows, columns, np.logspace(0, -12, 16)) + 1e-3
        case "condition 1e4":
            return with_spectrum(rows, columns, np.logspace(0, -4, 24))
        case "ties":
            return with_spectrum(rows, columns, np.r_[2, np.ones(20), decay[3:90]])
        case "near ties":
            return with_spectrum(rows, columns, np.r_[1 + np.linspace(3e-6, 0, 50), decay[50:] / 9])
        case "rank 5":
            return with_spectrum(rows, columns, decay[:5]) + 2
        case "flat":
            return random.standard_normal((rows, columns))
        case "two-valued":
            return (plain > 0) * 0.7 + 0.1
        case "mostly zeros":
            return np.where(plain > np.quantile(plain, 0.97), plain, 0)
        case "misleading sample":
            plain[:: -(-rows // 63)] += 1e3 * random.standard_normal(columns)
            return plain[np.r_[0 : rows // 2, np.argsort(plain[rows // 2 :, 0]) + rows // 2]]


CASES = [
    "offset 1e3",
    "offset 1e9",
    "scales 1e10",
    "condition 1e12",
    "condition 1e4",
    "ties",
    "near ties",
    "rank 5",
    "flat",
    "two-valued",
    "mostly zeros",
    "misleading sample",
]


def check(X, k, solver="auto", container="c", recipe="center"):
    data = CONTAINERS[container](X)
    model = el.PCA(k, svd_solver=solver, preprocess=recipe).fit(data)
    assert_promise(model, X, model.transform(data), recipe)
    return model


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("solver", SOLVERS[1:])
@pytest.mark.parametrize("name", CASES)
def test_every_solver_and_container(name, solver, dtype):
    X = hard_case(name, "wide" if solver == "gram" else "tall").astype(dtype)
    for container in CONTAINERS:
        check(X, K, solver, container)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("container", ["c", "csr"])
@pytest.mark.parametrize("name", CASES)
def test_krylov_on_wide_data(name, container, dtype):
    check(hard_case(name, "wide").astype(dtype), K, "krylov", container)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", CASES)
def test_all_components(name, shape, dtype):
    check(hard_case(name, shape).astype(dtype), None)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("solver", SOLVERS[1:])
@pytest.mark.parametrize(
    "recipe",
    [
        "standardize",
        "pareto",
        "iqr",
        "range",
        "uncentered",
        "log",
        "log2+standardize",
        "log10+pareto",
        "log1p+iqr",
        "sqrt+range",
        "row-center",
        "row-sum+log1p",
        "sqrt+row-sum+standardize",
        "log+snv+standardize",
    ],
)
def test_every_recipe(recipe, solver, dtype):
    X = np.exp(3 * hard_case("offset 1e3", "wide" if solver == "gram" else "tall") - 3e3)
    if not recipe.startswith(("log+", "log2", "log10")) and recipe != "log":
        X[np.median(X) > X] = 0
    X = (X if "0" in recipe or X.min() == 0 else X + 50).astype(dtype)
    for container in ("c", "csr", "polars"):
        check(X, 4, solver, container, recipe)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("decay", [0.5, 2.5, 0])
@pytest.mark.parametrize("k", [4, 40, 0.9])
def test_the_routes_of_large_formed_matrices(k, decay, dtype):
    check(with_spectrum(1500, 500, np.arange(1, 501.0) ** -decay).astype(dtype) + 3, k)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("decay", [0.5, 2])
@pytest.mark.parametrize("k", [60, 0.9999])
def test_turning_back_only_the_wanted_vectors(k, decay, dtype, monkeypatch):
    monkeypatch.setattr(symmetric, "_PARTIAL_SIZE", 100)
    check(with_spectrum(900, 300, np.arange(1, 301.0) ** -decay).astype(dtype), k)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_few_components_of_an_exactly_tied_design(unit):
    design = scipy.linalg.hadamard(128)[:, 1:] * unit
    check(design, 10)
    check(design * np.r_[np.full(6, 2), np.ones(121)], 10)


@pytest.mark.parametrize("decay", [0, 0.5, 4])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_float32_draft_of_wide_float64_data(decay, offset):
    check(with_spectrum(300, 12_000, np.arange(1, 300.0) ** -decay) + offset, 10)


@pytest.mark.parametrize("container", ["c", "fortran"])
def test_narrow_tall_data(container, monkeypatch):
    monkeypatch.setattr(tiles, "TILE_BYTES", 2**18)
    check(with_spectrum(30_001, 7, np.logspace(0, -6, 7)) + 50, None, container=container)


def with_plan(monkeypatch, width):
    plan = Plan("krylov", "", cost=0, width=width)
    monkeypatch.setattr(decompose, "choose_solver", lambda *_: plan)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("width", [2, 4])
@pytest.mark.parametrize("name", CASES)
def test_krylov_with_a_narrow_block(name, width, dtype, monkeypatch):
    with_plan(monkeypatch, width)
    check(hard_case(name, "tall").astype(dtype), K)
    check(hard_case(name, "wide").astype(dtype), K, container="csr")


@given(st.integers(2, 12), st.sampled_from([0, 1e-9, 1e-6, 1e-4, 1e-2]), st.integers(0, 99))
def test_a_narrow_block_misses_no_member_of_a_cluster(size, spread, seed):
    random = np.random.default_rng(seed)
    cluster = 1 + spread * random.random(size) * (random.random(size) < 0.5)
    values = np.sort(np.r_[3, cluster, 0.8 * 0.97 ** np.arange(400)])[::-1]
    for width, tolerance in ((2, 5e-5), (4, 5e-5), (2, 5e-9)):
        pairs = block_krylov(lambda x: x * values, len(values), 10, tolerance, width=width)
        np.testing.assert_allclose(pairs.values, values[:10], rtol=2 * tolerance)


@pytest.mark.parametrize("shape", [(1500, 200), (200, 1500)])
@pytest.mark.parametrize("top", [1, 255, 3000, 2**40])
@pytest.mark.parametrize("recipe", ["center", "uncentered", "standardize"])
def test_whole_numbers_keep_the_promise_of_float64(shape, top, recipe, monkeypatch):
    monkeypatch.setattr(tiles, "GRAM_TILE", 4096)
    X = with_spectrum(*shape, np.logspace(0, -3, 100))
    X = np.rint((X - X.min()) / np.ptp(X) * top)
    check(X.astype(np.int64), None, recipe=recipe)
    X[-1, -1] += 0.3
    check(X, 20, recipe=recipe)


@pytest.mark.parametrize("recipe", ["center", "standardize"])
def test_dead_outputs_of_a_network(recipe):
    X = with_spectrum(3000, 60, np.arange(1, 61.0) ** -0.5)
    X[:, :2] = 1e-33 * (1 + X[:, :2])
    check(X.astype(np.float32), 5, recipe=recipe)


def test_krylov_hands_over_when_its_budget_is_spent(monkeypatch):
    plan = Plan("krylov", "", cost=0, fallback="covariance", budget=5)
    monkeypatch.setattr(decompose, "choose_solver", lambda *_: plan)
    X = np.random.default_rng(0).standard_normal((600, 500))
    model = el.PCA(2).fit(X)
    assert model.solver_ == "covariance"
    assert "flat" in model.solver_reason_
    truth = np.linalg.eigvalsh(np.cov(X.T))[::-1][:2]
    np.testing.assert_allclose(model.explained_variance_, truth, rtol=1e-8)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(3000, 200), (150, 3000)])
def test_very_sparse_data_with_one_full_column(shape, solver):
    if solver in ("covariance", "gram") and (solver == "gram") == (shape[0] > shape[1]):
        shape = (400, 400)
    random = np.random.default_rng(2)
    X = sparse.random_array(shape, density=0.01, rng=random).toarray()
    X[:, 3] = 1e6 + random.standard_normal(len(X))
    check(X, 5, solver, "csr")
    check(X, 5, solver, "csr", "standardize")


@pytest.mark.parametrize("columns", [9, 12, 80])
@pytest.mark.parametrize("gap", [3e-8, 1e-7, 1e-6])
def test_krylov_finds_the_largest_of_a_near_tie(columns, gap):
    deviations = np.r_[1, 1 - gap, 1 - 2 * gap, 0.1 / np.arange(1, columns - 2) ** 2]
    for seed in range(10):
        check(with_spectrum(200, columns, deviations, seed), 1, "krylov")


def test_a_sample_of_outliers_is_not_trusted():
    X = with_spectrum(200_000, 2, [1, 0.5]) + 1e6
    weights = np.ones(len(X))
    sampled = slice(None, None, -(-len(X) // 63))
    X[sampled], weights[sampled] = -1e9, 0
    model = el.PCA().fit(X, sample_weight=weights)
    truth = np.linalg.svd(preprocessed(X[weights > 0]), compute_uv=False)
    np.testing.assert_allclose(model.singular_values_, truth, rtol=1e-10)


@given(
    rows=st.integers(2, 60),
    columns=st.integers(1, 60),
    decades=st.floats(0, 13),
    offset=st.sampled_from([0, 1, 1e4, 1e9]),
    solver=st.sampled_from(SOLVERS),
    container=st.sampled_from(list(CONTAINERS)),
    share=st.floats(0, 1),
    seed=st.integers(0, 99),
)
def test_any_small_problem(rows, columns, decades, offset, solver, container, share, seed):
    deviations = np.logspace(0, -decades, min(rows - 1, columns))
    X = with_spectrum(rows, columns, deviations, seed) + offset
    check(X, max(1, round(share * min(rows, columns))), solver, container)
