"""IncrementalPCA gives the answer of all the rows, however they arrive."""

import copy
import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

import eigenlens as el
from eigenlens.models import incremental
from eigenlens.solvers.streaming import stream
from eigenlens.stats import quantiles
from tests.engine.test_accuracy import CASES, hard_case
from tests.engine.test_sklearn_compatibility import expected_failures
from tests.reference import assert_promise, preprocessed, with_spectrum
from tests.sklearn_swap import run_sklearn_tests

# The deliberate differences that docs/scaling.md lists.
DIFFERENCES = {
    "test_incremental_pca_sparse": "partial_fit takes sparse batches",
    "test_incremental_pca_validation": "the first batch may have fewer rows than components",
    "test_incremental_pca_set_params": "n_components may change between batches",
    "test_incremental_pca_feature_names_out": "components are named PC1, PC2, ...",
}


@pytest.fixture
def impatient(monkeypatch):
    """Summarise a few rows at a time, as a long stream would."""
    monkeypatch.setattr(stream, "_PENDING_CELLS", 0)
    monkeypatch.setattr(stream, "_SETTLING_CELLS", 0)
    monkeypatch.setattr(stream, "_PENDING_ROWS", 7)


def streamed(X, sizes, *args, weights=None, **options):
    model, start = el.IncrementalPCA(*args, **options), 0
    for size in itertools.cycle(sizes):
        if start >= X.shape[0]:
            return model
        rows = slice(start, start + size)
        model.partial_fit(X[rows], sample_weight=None if weights is None else weights[rows])
        start += size
    raise AssertionError


def assert_same(model, reference, rtol=1e-9):
    np.testing.assert_allclose(model.explained_variance_, reference.explained_variance_, rtol=rtol)
    np.testing.assert_allclose(model.components_, reference.components_, atol=1e3 * rtol)
    np.testing.assert_allclose(model.mean_, reference.mean_, rtol=rtol, atol=1e-12)


def skewed(rows=400, columns=6):
    return np.exp(with_spectrum(rows, columns, 0.8 ** np.arange(columns)))


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", CASES)
def test_the_accuracy_promise(name, dtype):
    X = hard_case(name, "tall").astype(dtype)
    for sizes in ([1, 290, 9, 0], [45]):
        model = streamed(X, sizes, 12)
        assert_promise(model, X, model.transform(X))


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("sizes", [[1], [50], [5000]])
def test_variances_down_to_1e_minus_14_of_the_largest(sizes):
    X = with_spectrum(10_000, 8, np.logspace(0, -6.9, 8))
    model = streamed(X, sizes)
    assert_promise(model, X, model.transform(X))


@given(
    rows=st.integers(2, 150),
    columns=st.integers(1, 20),
    decades=st.floats(0, 9),
    offset=st.sampled_from([0, 1e4, 1e9]),
    sizes=st.lists(st.integers(1, 80), min_size=1, max_size=4),
    waiting=st.sampled_from([1, 7, 1000]),
    seed=st.integers(0, 99),
)
def test_any_batches_in_any_order(rows, columns, decades, offset, sizes, waiting, seed):
    X = (
        with_spectrum(rows, columns, np.logspace(0, -decades, min(rows - 1, columns)), seed)
        + offset
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "_PENDING_CELLS", 0)
        patch.setattr(stream, "_PENDING_ROWS", waiting)
        model = streamed(X[np.argsort(X[:, 0])], sizes)
    assert_promise(model, X, model.transform(X))


@pytest.mark.parametrize(
    "recipe",
    ["standardize", "pareto", "iqr", "range", "uncentered", "log+snv", "row-sum+log1p+iqr"],
)
def test_every_recipe(recipe, request):
    if "row-sum" not in recipe:
        request.getfixturevalue("impatient")
    X = skewed()
    model = streamed(X, [3, 60], 3, preprocess=recipe)
    assert_promise(model, X, model.transform(X), recipe)
    assert model.quantile_error_ == 0


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("unit", [1e-170, 1e-17, 1e160])
def test_units_change_nothing(unit):
    X = skewed()
    model = streamed(X * unit, [3, 60], preprocess="standardize")
    reference = el.PCA(preprocess="standardize").fit(X)
    np.testing.assert_allclose(model.explained_variance_, reference.explained_variance_, rtol=1e-10)


@pytest.mark.usefixtures("impatient")
def test_constant_and_dependent_columns():
    X = skewed()
    X[:, 1], X[:, 2], X[:200, 3] = 14.62, X[:, 0] + X[:, 4], 5
    model = streamed(X, [3, 60], preprocess="standardize", whiten=True)
    assert (model.constant_features_, model.rank_) == ([1], 4)
    np.testing.assert_allclose(model.transform(X).std(axis=0, ddof=1), [1, 1, 1, 1, 0, 0])


@pytest.mark.parametrize("sizes", [[1], [700]])
def test_long_streams_say_how_far_their_quartiles_may_be_off(sizes, monkeypatch, impatient):
    monkeypatch.setattr(quantiles, "_MOST_ROWS", 256)
    X = np.sort(skewed(5000, 3), axis=0)
    model = streamed(X, sizes, preprocess="iqr")
    error = model.quantile_error_
    assert 0 < error < 0.02
    error += 1 / len(X)
    widest = np.subtract(*np.quantile(X, [0.75 + error, 0.25 - error], axis=0))
    narrowest = np.subtract(*np.quantile(X, [0.75 - error, 0.25 + error], axis=0))
    assert ((narrowest <= model.scale_) & (model.scale_ <= widest)).all()


@pytest.mark.usefixtures("impatient")
def test_the_row_total_is_settled_early_unless_it_is_given():
    X = skewed()
    totals = X.sum(axis=1)
    model = streamed(X, [1, 99], preprocess="row-sum+log1p")
    used = np.median(totals[1:100])
    assert model.recipe_.row_total == pytest.approx(used)
    assert model.quantile_error_ == pytest.approx(abs(np.mean(totals < used) - 0.5), abs=1 / 399)
    fixed = streamed(X, [1, 99], 3, preprocess="row-sum+log1p", row_total=np.median(totals))
    assert_promise(fixed, X, fixed.transform(X), "row-sum+log1p")
    with pytest.raises(el.InputError, match="same row_total"):
        model.merge(fixed)


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("recipe", ["center", "iqr"])
def test_weights_count_rows(recipe):
    X, weights = skewed(), np.random.default_rng(0).integers(0, 4, 400)
    weights[:70] = 0
    model = streamed(X, [60, 3], 3, weights=weights, preprocess=recipe)
    assert_same(model, el.PCA(3, preprocess=recipe).fit(np.repeat(X, weights, axis=0)))


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("sizes", [[1], [5, 90], [400]])
def test_forgetting_fades_each_row_by_its_age(sizes):
    X = skewed() + 1e6
    reference = el.PCA(3).fit(X, sample_weight=0.98 ** np.arange(len(X))[::-1])
    assert_same(streamed(X, sizes, 3, forgetting=0.98), reference)


def test_a_forgotten_past_leaves_no_trace():
    past, present = skewed(30_000, 3) * 1e6 + 1e12, skewed(30_000, 3)
    model = el.IncrementalPCA(forgetting=0.99).partial_fit(past).partial_fit(past)
    model.partial_fit(present).partial_fit(present)
    assert_same(model, el.PCA().fit(present, sample_weight=0.99 ** np.arange(30_000)[::-1]))


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    "options", [{}, {"preprocess": "range"}, {"preprocess": "iqr", "forgetting": 0.99}]
)
@pytest.mark.parametrize("cut", [3, 200, 397])
def test_merging_two_models_with_their_columns_in_other_orders(cut, options):
    frame = pd.DataFrame(skewed(), columns=list("cabfed"))
    first, second = streamed(frame[:cut], [11], **options), frame[cut:][list("bcdefa")]
    second = streamed(second, [11], **options)
    before = copy.deepcopy(second)
    merged = el.IncrementalPCA(**options).merge(first).merge(second)
    assert_same(merged, el.IncrementalPCA(**options).fit(frame))
    assert merged.n_samples_seen_ == 400
    assert list(merged.feature_names_in_) == list("cabfed")
    np.testing.assert_array_equal(second.explained_variance_, before.explained_variance_)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (lambda X: el.PCA().fit(X), "not a PCA"),
        (lambda X: el.IncrementalPCA().fit(X[:, 1:]), "6 columns and the other 5"),
        (lambda X: el.IncrementalPCA(preprocess="log").fit(X), "give both the same"),
    ],
)
def test_models_that_cannot_be_merged(other, words):
    with pytest.raises(el.InputError, match=words):
        el.IncrementalPCA().fit(skewed()).merge(other(skewed()))


@pytest.mark.usefixtures("impatient")
def test_saving_and_looking_change_no_later_result(tmp_path):
    X, options = skewed(), {"preprocess": "log+iqr", "forgetting": 0.999}
    model = streamed(X[:203], [1], 3, **options)
    assert model.components_.shape == (3, 6)
    el.save(model, tmp_path / "model.npz")
    for row in X[203:]:
        model.partial_fit(row[None])
    np.testing.assert_array_equal(model.components_, streamed(X, [1], 3, **options).components_)


@pytest.mark.parametrize(
    ("preprocess", "forgetting", "tolerance"),
    # Rows of unequal weight are saved as even quantiles, which move a quartile a little.
    [("log+iqr", 1, 1e-10), ("log+standardize", 0.999, 1e-10), ("log+iqr", 0.999, 1e-3)],
)
def test_a_loaded_stream_goes_on_where_it_stopped(preprocess, forgetting, tolerance, tmp_path):
    X, options = skewed(), {"preprocess": preprocess, "forgetting": forgetting}
    el.save(streamed(X[:203], [1], 3, **options), tmp_path / "model.npz")
    model = el.load(tmp_path / "model.npz").partial_fit(X[203:])
    expected = streamed(X, [1], 3, **options).components_
    np.testing.assert_allclose(model.components_, expected, atol=tolerance)


def test_nothing_is_solved_until_a_result_is_asked_for(monkeypatch):
    solves, solve = [], incremental.solve_summary
    monkeypatch.setattr(incremental, "solve_summary", lambda *x: solves.append(1) or solve(*x))
    model = streamed(skewed(), [1], 2)
    assert not solves
    assert model.transform(skewed()).shape == (400, model.n_components_)
    assert len(solves) == 1
    assert model.set_params(n_components=0.99).explained_variance_ratio_.sum() > 0.99


def test_before_the_second_row():
    model = el.IncrementalPCA(2).partial_fit(np.empty((0, 6)))
    with pytest.raises(NotFittedError):
        model.transform(skewed())
    model.partial_fit(skewed()[:1])
    assert (model.rank_, list(model.explained_variance_)) == (0, [0, 0])
    np.testing.assert_array_equal(model.mean_, skewed()[0])


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("rows", [2, 100])
@pytest.mark.parametrize(("cell", "words"), [(np.nan, "missing value"), (-1, '"log" is undefined')])
def test_a_refused_batch_changes_nothing(cell, words, rows):
    X = skewed()
    model, bad = streamed(X, [33], preprocess="log"), X[:rows].copy()
    bad[1, 4] = cell
    with pytest.raises(el.InputError, match=f"column 4 .*{words}"):
        model.partial_fit(bad)
    assert model.n_samples_seen_ == 400
    assert_same(model, el.PCA(preprocess="log").fit(X))


@pytest.mark.usefixtures("impatient")
def test_sparse_batches_and_a_reused_buffer():
    X = skewed() * (skewed() > 1.5)
    assert_same(streamed(sparse.csr_array(X), [3, 60]), el.PCA().fit(X))
    model, buffer = el.IncrementalPCA(), np.empty((1, 6))
    for buffer[0] in X:
        model.partial_fit(buffer)
    assert_same(model, el.PCA().fit(X))


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("recipe", ["center", "standardize"])
@pytest.mark.parametrize("sizes", [[13], [600]])
@pytest.mark.parametrize("decay", [0.3, 2])
def test_a_sketch_is_within_its_own_bound(decay, sizes, recipe):
    X = with_spectrum(600, 200, np.arange(1, 201.0) ** -decay) * np.linspace(1, 30, 200) + 1e3
    model = streamed(X, sizes, 4, sketch_size=30, preprocess=recipe)
    truth = np.linalg.svd(preprocessed(X, recipe), compute_uv=False) ** 2 / 599
    shortfall = truth[:4] / model.explained_variance_ - 1
    assert model.solver_ == "sketch"
    assert (shortfall >= -1e-12).all()
    assert shortfall.max() <= model.variance_error_ < (1e-2 if decay == 2 else 3)
    assert model.total_variance_ == pytest.approx(truth.sum(), rel=1e-10)
    assert sum(map(len, model.stream_.summary.factor.blocks)) <= 60


def test_very_wide_data_is_sketched_by_itself_and_exact_while_the_rows_are_few():
    X = with_spectrum(40, 30_000, 0.8 ** np.arange(20))
    model = streamed(X, [9], 5)
    assert_promise(model, X, model.transform(X))


@pytest.mark.parametrize(
    "options",
    [
        {"n_components": 7},
        {"forgetting": 0},
        {"forgetting": 1.1},
        {"sketch_size": 0},
        {"whiten": "no"},
    ],
)
def test_bad_parameters_are_named(options):
    with pytest.raises(el.InputError, match=next(iter(options))):
        el.IncrementalPCA(**options).partial_fit(skewed())


def test_scikit_learns_own_tests(tmp_path):
    passed, failed = run_sklearn_tests("test_incremental_pca", "IncrementalPCA", tmp_path)
    assert {name.split("[")[0] for name in failed} == set(DIFFERENCES)
    assert len(passed) >= 15


@estimator_checks.parametrize_with_checks(
    [el.IncrementalPCA(), el.IncrementalPCA(1, whiten=True)],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)
