"""The accuracy promise, the recipes and the errors, wherever the data lives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eigenlens as el
from eigenlens.sources import quantiles, tiles
from eigenlens.sources.containers import chunked, stored
from eigenlens.sources.open import open_source
from eigenlens.stats.recipe import Recipe
from tests.engine import test_accuracy
from tests.engine.test_accuracy import CASES
from tests.reference import assert_promise, with_spectrum
from tests.scaling.containers import CONTAINERS, dask_unknown, memory_map

every_container = pytest.mark.parametrize("container", CONTAINERS)
# One of each way to walk over the data. The others differ from these only in how they fetch.
WALKS = ["memory map", "h5ad", "dask", "tensor"]


def check(X, data, k, solver="auto", recipe="center"):
    model = el.PCA(k, svd_solver=solver, preprocess=recipe).fit(data)
    assert_promise(model, X, np.asarray(model.transform(data)), recipe)
    return model


def stored_as(X, container, dtype):
    """Text has no float32."""
    return X.astype(dtype).astype("float64" if container == "csv" else dtype)


def counts(rows=500, columns=7):
    X = np.exp(with_spectrum(rows, columns, 0.8 ** np.arange(min(rows - 1, columns))))
    return np.where(np.arange(columns) % 2, np.floor(2 * X), X)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("container", WALKS)
@pytest.mark.parametrize("name", CASES)
def test_the_accuracy_suite(name, container, dtype, tmp_path):
    X = test_accuracy.hard_case(name, "tall").astype(dtype)
    check(X, CONTAINERS[container](X, tmp_path), 12)


@every_container
@pytest.mark.parametrize(
    ("dtype", "offset", "decades"), [("float64", 1e9, 2), ("float64", 1, 9), ("float32", 1e4, 1)]
)
def test_tall_data_at_an_offset(dtype, offset, decades, container, tmp_path):
    X = with_spectrum(700, 12, np.logspace(1, 1 - decades, 12)) + offset
    X = stored_as(X, container, dtype)
    data = CONTAINERS[container](X, tmp_path)
    for solver in ["auto", "krylov", "svd"][: 3 if container in WALKS else 1]:
        check(X, data, 9, solver)


@every_container
def test_wide_data_at_an_offset(container, monkeypatch, tmp_path):
    monkeypatch.setattr(chunked, "PANEL_BYTES", 2**14)
    monkeypatch.setattr(stored, "BLOCK_BYTES", 2**14)
    X = counts(20, 170) + 1e6
    data = CONTAINERS[container](X, tmp_path)
    check(X, data, 4, "gram", "iqr")
    if container in WALKS:
        check(X, data, 2, "krylov")


def test_row_steps_on_panels_of_columns(monkeypatch, tmp_path):
    monkeypatch.setattr(chunked, "PANEL_BYTES", 2**13)
    X = counts(20, 170)
    check(X, memory_map(X, tmp_path), 4, "gram", "row-sum+sqrt+snv+pareto")


@every_container
def test_every_kind_of_recipe(container, tmp_path):
    X = counts()
    data = CONTAINERS[container](X, tmp_path)
    for recipe in ("row-sum+log1p+iqr", "sqrt+snv+range", "row-center+uncentered"):
        check(X, data, 3, recipe=recipe)


@every_container
def test_weights_streams_and_reconstructions(container, tmp_path):
    X, weights = counts(), np.arange(500) % 3 * (np.arange(500) > 200)
    data = CONTAINERS[container](X, tmp_path)
    reference = el.PCA(3, preprocess="log1p+iqr").fit(np.repeat(X, weights, axis=0))
    for kind in (el.IncrementalPCA, el.PCA):
        model = kind(3, preprocess="log1p+iqr").fit(data, sample_weight=weights)
        np.testing.assert_allclose(model.components_, reference.components_, atol=1e-10)
    for method in ("reconstruct", "residuals", "reconstruction_error", "score_samples"):
        found, expected = getattr(model, method)(data), getattr(reference, method)(X)
        np.testing.assert_allclose(np.asarray(found), expected, atol=1e-8)


@every_container
def test_a_late_bad_cell_is_named(container, tmp_path):
    X = counts()
    model, X[489, 4] = el.PCA().fit(X), np.nan  # It has no column to spare for a missing cell.
    data = CONTAINERS[container](X, tmp_path)
    place = {
        "npy": "row 490 of data.npy",
        "csv": "line 491 of data.csv",
        "parquet": "row 428 of part.10.parquet",
        "h5ad": 'row "489"',
        "backed csc": 'row "489"',
        "dask unknown": "row (489|481 of block 3)",
    }.get(container, "row 489")
    for call in (el.PCA(2).fit, el.IncrementalPCA(2).fit, lambda x: np.asarray(model.transform(x))):
        with pytest.raises(el.InputError, match=f"1 missing value .*first in {place}"):
            call(data)


@every_container
def test_any_run_of_rows_can_be_read(container, tmp_path):
    X = counts()
    source = open_source(CONTAINERS[container](X, tmp_path), Recipe())
    for rows in (slice(140, 420), slice(3, None, 97), slice(499, 600), slice(0, 1)):
        np.testing.assert_array_equal(tiles.dense(source.read(rows)), X[rows])


@pytest.mark.parametrize("container", [name for name in CONTAINERS if name != "tensor"])
def test_tall_data_takes_one_pass_even_when_sorted(container, passes, tmp_path):
    X = counts(900, 7)
    data = CONTAINERS[container](X[np.argsort(X[:, 0])], tmp_path)
    for model in (el.PCA(3), el.PCA(preprocess="log1p+range"), el.IncrementalPCA(3)):
        assert passes(lambda model=model: model.fit(data), len(X)) == 1
    assert passes(lambda: np.asarray(model.transform(data)), len(X)) == 1


@pytest.mark.parametrize(
    ("shape", "decades", "options", "expected"),
    [
        ((900, 7), 6, {"n_components": None}, 2),
        ((900, 7), 1, {"preprocess": "iqr"}, 3),
        ((60, 2000), 1, {}, 3),
    ],
)
def test_the_passes_that_the_docs_give(shape, decades, options, expected, passes, tmp_path):
    X = with_spectrum(*shape, np.logspace(0, -decades, 7))
    data, model = memory_map(X, tmp_path), el.PCA(**{"n_components": 3, **options})
    count = passes(lambda: model.fit(data), len(X))
    # A walk over the columns is counted once for each of its four panels.
    assert count == (1 + 4 * (expected - 1) if shape[0] < shape[1] else expected)


def test_a_copy_on_write_map_keeps_its_changes(tmp_path):
    X = counts(5000)
    np.save(tmp_path / "data.npy", X)
    mapped = np.load(tmp_path / "data.npy", mmap_mode="c")
    mapped *= 2
    check(2 * X, mapped, 3)
    np.testing.assert_array_equal(mapped, 2 * X)


@given(
    cells=st.lists(
        st.sampled_from([0.0, 1.0, np.nan]) | st.floats(-1e300, 1e300), min_size=144, max_size=200
    ),
    level=st.floats(0, 1),
)
def test_multipass_quantiles_are_exact(cells, level):
    X = np.array([*cells[: len(cells) // 2 * 2], 2, 3]).reshape(-1, 2)
    source = open_source(X, Recipe())
    _, found = quantiles.multipass_quantiles(source, lambda tile: tile, 2, [level, 0.5])
    expected = np.nanquantile(X, [level, 0.5], axis=0)
    upper = np.nanquantile(np.abs(X), 1, axis=0)
    assert (np.abs(found - expected) <= 1e-13 * upper).all()
    lower = np.nanquantile(X, 0.5, axis=0, method="lower")
    odd = (~np.isnan(X)).sum(axis=0) % 2 == 1
    np.testing.assert_array_equal(found[1, odd], lower[odd])


def test_a_column_that_is_missing_from_whole_blocks():
    X = counts()
    X[:130, 2] = np.nan
    model = el.ProbabilisticPCA(2, preprocess="standardize").fit(dask_unknown(X))
    np.testing.assert_allclose(model.scale_, np.nanstd(X, axis=0, ddof=1), rtol=0.01)
    in_memory = el.ProbabilisticPCA(2, preprocess="standardize").fit(X)
    np.testing.assert_allclose(model.scale_, in_memory.scale_)


@pytest.mark.parametrize("container", ["csv", "parquet", "h5ad", "dask frame", "dask", "tensor"])
def test_monitors_and_aligners_take_the_same_sources(container, tmp_path):
    X, target = counts(), 2 * counts(300)[:, ::-1] + 1
    (tmp_path / "target").mkdir()
    data, other = (
        CONTAINERS[container](X, tmp_path),
        CONTAINERS[container](target.copy(), tmp_path / "target"),
    )
    found, expected = (
        el.Monitor(n_components=2, lags=1).fit(x).score_samples(x) for x in (data, X)
    )
    np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-6)
    for make in (el.CovarianceAligner, lambda: el.SubspaceAligner(3)):
        found = make().fit(data, target=other).transform(data)
        expected = make().fit(X, target=target).transform(X)
        np.testing.assert_allclose(np.asarray(found), expected, atol=1e-8)


@pytest.mark.parametrize("weights", [None, np.ones(500)])
def test_an_offset_costs_the_iqr_no_digits(weights):
    X = counts() + 1e11
    expected = np.subtract(*np.percentile(X - 1e11, [75, 25], axis=0))
    for kind, data in ((el.PCA, X), (el.PCA, dask_unknown(X)), (el.IncrementalPCA, X)):
        model = kind(2, preprocess="iqr").fit(data, sample_weight=weights)
        np.testing.assert_allclose(model.scale_, expected, rtol=1e-14)


def test_the_genes_of_an_anndata_object_are_matched_by_name():
    X = counts()
    cells = pytest.importorskip("anndata").AnnData(X)
    cells.var_names = list("abcdefg")
    model = el.PCA(2).fit(cells)
    np.testing.assert_allclose(model.transform(cells[:, ::-1]), model.transform(X))


def test_krylov_takes_a_pass_for_each_of_a_few_steps(passes, tmp_path):
    X = with_spectrum(900, 200, np.arange(1, 201.0) ** -1)
    data = memory_map(X, tmp_path)
    assert 3 <= passes(lambda: el.PCA(5, svd_solver="krylov").fit(data), len(X)) <= 9
