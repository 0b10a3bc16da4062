"""The fit: closed form, the likelihood's maximum, automatic k, and awkward tables."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import estimator_checks

import eigenlens as el
from eigenlens.solvers.em import solve
from eigenlens.stats.ppca import inverted
from tests.reference import CONTAINERS


def table(rows, columns, k, noise=0.3, holes=0.15, seed=0):
    """A planted table with holes, and the same without."""
    random = np.random.default_rng(seed)
    truth = random.normal(size=(rows, k)) @ random.normal(size=(k, columns))
    truth += noise * random.normal(size=truth.shape) + np.arange(columns)
    hidden = random.random(truth.shape) < holes
    hidden[hidden.all(axis=1)] = False
    return np.where(hidden, np.nan, truth), truth


def rms(filled, X, truth):
    return np.sqrt(np.mean((filled - truth)[np.isnan(X)] ** 2))


@pytest.mark.parametrize("shape", [(60, 8), (12, 40)])
def test_complete_data_is_solved_in_closed_form(shape):
    X = table(*shape, 3)[1]
    model, plain = el.ProbabilisticPCA(3).fit(X), el.PCA(3).fit(X)
    variances = np.linalg.eigvalsh(np.cov(X.T))[::-1]
    np.testing.assert_allclose(model.explained_variance_, variances[:3])
    assert model.noise_variance_ == pytest.approx(variances[3:].mean())
    np.testing.assert_allclose(model.transform(X), plain.transform(X))
    assert (model.converged_, model.n_iter_, model.n_missing_) == (True, 1, 0)


def test_with_many_rows_em_reaches_the_maximum_that_a_general_optimiser_finds():
    X, truth = table(4000, 3, 2, holes=0.2)
    patterns = np.unique(~np.isnan(X), axis=0)
    groups = [(seen, X[(~np.isnan(X) == seen).all(axis=1)][:, seen]) for seen in patterns]

    def unpack(point):
        root = point[3:].reshape(3, 3)
        return point[:3], root.T @ root

    def loss(point):
        mean, covariance = unpack(point)
        return -sum(
            stats.multivariate_normal.logpdf(rows, mean[seen], covariance[np.ix_(seen, seen)]).sum()
            for seen, rows in groups
        )

    start = np.r_[truth.mean(axis=0), el.PCA().fit(truth).loadings_.ravel()]
    mean, covariance = unpack(optimize.minimize(loss, start, tol=1e-2).x)
    model = el.ProbabilisticPCA(None).fit(X)
    np.testing.assert_allclose(model.mean_, mean, atol=1e-3)
    np.testing.assert_allclose(model.get_covariance(), covariance, atol=2e-3)
    assert model.converged_


def test_small_components_survive_beside_huge_ones():
    random = np.random.default_rng(0)
    directions = np.linalg.qr(random.normal(size=(12, 6)))[0].T
    truth = random.normal(size=(300, 6)) * [1e4, 3e3, 300, 30, 8, 4] @ directions
    truth += random.normal(size=truth.shape)
    truth[:, 0] *= 10
    X = np.where(random.random(truth.shape) < 0.02, np.nan, truth)
    found, expected = (el.ProbabilisticPCA(6).fit(x) for x in (X, truth))
    np.testing.assert_allclose(found.explained_variance_, expected.explained_variance_, rtol=0.3)


def test_each_component_adds_likelihood_on_unscaled_data(shared_data):
    X = pd.read_csv(shared_data / "tables" / "kamyr.csv", header=None)
    scores = [el.ProbabilisticPCA(k).fit(X).score(X) for k in range(6, 10)]
    assert np.diff(scores).min() > 0.01


def test_the_mean_is_right_when_missing_cells_depend_on_other_columns():
    truth = table(1500, 6, 1, noise=0.1)[1]
    source, target = np.argsort(-truth.std(axis=0))[:2]
    X = truth.copy()
    X[truth[:, source] > truth[:, source].mean(), target] = np.nan
    assert abs(np.nanmean(X[:, target]) - truth[:, target].mean()) > 0.3
    np.testing.assert_allclose(el.ProbabilisticPCA(1).fit(X).mean_, truth.mean(axis=0), atol=0.02)


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_model(container):
    X = table(60, 7, 2)[0]
    given = CONTAINERS[container](X)
    model, expected = el.ProbabilisticPCA(2).fit(given), el.ProbabilisticPCA(2).fit(X)
    np.testing.assert_allclose(model.components_, expected.components_, atol=1e-9)
    np.testing.assert_allclose(np.asarray(model.impute(given)), expected.impute(X), atol=1e-8)
    assert model.n_missing_ == np.isnan(X).sum()


@pytest.mark.parametrize("ample", [np.inf, 50], ids=["factors", "full covariance"])
def test_streaming_gives_the_same_model(monkeypatch, ample):
    monkeypatch.setattr(solve, "_AMPLE_VALUES", ample)
    X = table(3000, 10, 3)[0]
    X[::2, 4] = np.nan  # The sample that gives the start has few values in this column.
    expected = el.ProbabilisticPCA(3).fit(X)
    monkeypatch.setattr(solve, "_HELD_CELLS", 3000)
    model = el.ProbabilisticPCA(3).fit(X)
    np.testing.assert_allclose(model.get_covariance(), expected.get_covariance(), atol=1e-3)


@pytest.mark.parametrize("preprocess", ["standardize", "log1p"])
def test_a_column_without_negative_values_gets_no_negative_fill(preprocess, tmp_path):
    level = np.random.default_rng(0).normal(size=(400, 1))
    truth = np.maximum(level, 0) * [1, 0, 0] + (level / 10) * [0, 1, 2]
    X = np.where(np.random.default_rng(1).random(truth.shape) < [0.3, 0.2, 0], np.nan, truth)
    el.save(el.ProbabilisticPCA(1, preprocess=preprocess).fit(X), tmp_path / "model.npz")
    filled = np.where(np.isnan(X), el.load(tmp_path / "model.npz").impute(X), np.inf)
    assert filled[:, 0].min() == 0
    assert filled[:, 1].min() < -0.1


def test_many_rows_fill_nearly_as_well_as_the_true_covariance():
    random = np.random.default_rng(0)
    mixing = np.linalg.qr(random.normal(size=(60, 60)))[0] / np.arange(1, 61)[:, None] ** 0.8
    truth = random.normal(size=(6000, 60)) @ mixing
    X, columns = truth.copy(), random.integers(60, size=len(truth))
    X[np.arange(len(X)), columns] = np.nan
    best = np.sqrt(np.mean(1 / np.linalg.inv(mixing.T @ mixing).diagonal()[columns]))
    assert rms(el.ProbabilisticPCA(2).fit(X).impute(X), X, truth) < 1.03 * best


@pytest.mark.parametrize(("unit", "offset"), [(1e-17, 0), (1e150, 0), (1, 1e8)])
def test_units_and_offsets_change_nothing(unit, offset):
    X = table(60, 7, 2)[0]
    moved = (X + offset) * unit
    filled = el.ProbabilisticPCA(2).fit(moved).impute(moved) / unit - offset
    np.testing.assert_allclose(filled, el.ProbabilisticPCA(2).fit(X).impute(X), atol=1e-4)


@pytest.mark.parametrize("preprocess", ["center", "standardize"])
@pytest.mark.parametrize(("shape", "k"), [((200, 12), 3), ((40, 150), 4), ((150, 10), 0)])
def test_automatic_k_finds_the_planted_rank(shape, k, preprocess):
    X = table(*shape, k, noise=0.5)[0]
    assert el.ProbabilisticPCA(preprocess=preprocess).fit(X).n_components_ == k


def test_ozone_is_imputed_to_0_69(shared_data):
    X = pd.read_csv(shared_data / "tables" / "ozoneNA.csv", sep=";", index_col=0).to_numpy()
    truth = pd.read_csv(shared_data / "tables" / "ozone.txt", sep=r"\s+").iloc[:, :11].to_numpy()
    model, scale = el.ProbabilisticPCA(preprocess="standardize").fit(X), truth.std(axis=0, ddof=1)
    assert rms(model.impute(X) / scale, X, truth / scale) <= 0.69
    assert model.n_components_ == el.choose_k(X, "standardize").k


def test_automatic_k_does_not_overfit_a_wide_table_with_outliers(shared_data):
    path = shared_data / "six_views" / "abundances.tsv"
    truth = pd.read_csv(path, sep="\t", index_col=0).to_numpy().T
    truth = truth / truth.std(axis=0)
    X = np.where(np.random.default_rng(0).random(truth.shape) < 0.1, np.nan, truth)
    filled = el.ProbabilisticPCA(preprocess="standardize").fit(X).impute(X)
    assert rms(filled, X, truth) < rms(np.nanmean(X, axis=0), X, truth)


def test_a_share_and_all_components():
    X = table(80, 6, 3)[0]
    model = el.ProbabilisticPCA(0.9).fit(X)
    fewer = el.ProbabilisticPCA(model.n_components_ - 1).fit(X)
    assert fewer.explained_variance_ratio_.sum() <= 0.9 < model.explained_variance_ratio_.sum()
    whole = el.ProbabilisticPCA(None).fit(X)
    np.testing.assert_allclose(whole.components_ @ whole.components_.T, np.eye(6), atol=1e-12)
    np.testing.assert_allclose(whole.impute(X), el.ProbabilisticPCA(5).fit(X).impute(X))


@pytest.mark.parametrize("k", [3, 11])
def test_an_exact_fit_floors_the_noise_and_says_so(k):
    X, truth = table(30, 12, 3, noise=0, holes=0.1)
    with pytest.warns(UserWarning, match="set to its floor"):
        model = el.ProbabilisticPCA(k).fit(X)
    assert model.noise_floored_
    assert model.noise_variance_ > 0
    assert np.isfinite(model.score(X))
    assert rms(model.impute(X), X, truth) < 1e-3


def test_a_model_without_noise_refuses_a_likelihood():
    X, truth = table(5, 100, 3)
    with pytest.raises(el.InputError, match="no noise"):
        el.ProbabilisticPCA(None).fit(truth).score(X)


def test_stopping_early_is_reported():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        model = el.ProbabilisticPCA(3, max_iter=2).fit(table(50, 8, 3)[0])
    assert (model.converged_, model.n_iter_) == (False, 2)


def test_empty_rows_and_columns_are_named():
    X = pd.DataFrame(table(30, 5, 2)[0], [f"s{i}" for i in range(30)], list("abcde"))
    with pytest.raises(el.InputError, match='column "c"'):
        el.ProbabilisticPCA(2).fit(X.assign(c=np.nan))
    X.loc["s7"] = np.nan
    with pytest.warns(UserWarning, match='row "s7"'):
        model = el.ProbabilisticPCA(2).fit(X)
    with pytest.warns(UserWarning, match='row "s7"'):
        np.testing.assert_allclose(model.impute(X).loc["s7"], model.mean_)
    assert model.empty_rows_ == ["s7"]
    with pytest.raises(el.InputError, match='row "s7", so "row-center"'):
        el.ProbabilisticPCA(2, preprocess="row-center").fit(X)


@pytest.mark.parametrize(("cell", "words"), [(-1.0, '"log" is undefined'), (np.inf, "infinite")])
def test_a_bad_cell_is_not_taken_for_a_missing_cell(cell, words):
    X = np.exp(table(30, 5, 2)[0])
    model = el.ProbabilisticPCA(2, preprocess="log").fit(X)
    X[3, 1] = cell
    for call in (model.impute, model.residuals, model.fit):
        with pytest.raises(el.InputError, match=words):
            call(X)


@pytest.mark.parametrize(
    "options",
    [
        {"n_components": 6},
        {"n_components": "mle"},
        {"n_components": True},
        {"tol": 0},
        {"max_iter": 0},
    ],
)
def test_bad_settings_are_named(options):
    with pytest.raises(el.InputError, match=next(iter(options))):
        el.ProbabilisticPCA(**options).fit(table(30, 5, 2)[0])


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(2, 10), st.integers(1, 7), st.integers(0, 99), st.data())
def test_any_small_table_is_filled(rows, columns, seed, data):
    random = np.random.default_rng(seed)
    X = random.integers(0, 3, (rows, columns)).astype(float)
    X[1:][random.random((rows - 1, columns)) < 0.3] = np.nan
    k = data.draw(st.just("auto") | st.integers(0, min(rows, columns)))
    recipe = data.draw(st.sampled_from(["center", "standardize", "log1p+iqr", "uncentered"]))
    model = el.ProbabilisticPCA(k, preprocess=recipe, max_iter=100).fit(X)
    filled, deviations = model.impute(X, return_std=True)
    assert np.isfinite([filled, deviations]).all()
    assert np.isfinite(model.transform(X)).all()
    np.testing.assert_array_equal(filled[~np.isnan(X)], X[~np.isnan(X)])


@pytest.mark.parametrize(("size", "count"), [(1, 3), (5, 3000), (17, 4), (32, 300)])
def test_stacked_inverses(size, count):
    roots = np.random.default_rng(0).normal(size=(count, size, 2 * size))
    matrices = roots @ roots.mT
    inverses, logs = inverted(matrices.transpose(1, 2, 0).copy())
    np.testing.assert_allclose(inverses.transpose(2, 0, 1), np.linalg.inv(matrices), atol=1e-10)
    np.testing.assert_allclose(logs, np.log(np.linalg.det(matrices)), atol=1e-10)


@estimator_checks.parametrize_with_checks([el.ProbabilisticPCA()])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_estimator_checks(estimator, check):
    check(estimator)
