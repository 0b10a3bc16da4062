"""Statistics, verdicts and causes, against plain references and planted faults."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import eigenlens as el
from benchmarks.monitor_cases import alarm_rate, first_cause_rate, simulate
from eigenlens.sources import tiles

pytestmark = pytest.mark.filterwarnings("ignore::eigenlens.monitor.monitor.UnsupportedRateWarning")


def reference(monitor, good, new):
    """The standardised new rows and the shrunk covariance, as full matrices."""
    a = monitor.shrinkage_
    covariance = (1 - a) * np.corrcoef(good.T) + a * np.eye(good.shape[1])
    return (new - good.mean(axis=0)) / good.std(axis=0, ddof=1), covariance


@pytest.fixture(scope="module")
def plant():
    good, new = simulate(400, 8, "Gaussian", 0, new=300)
    return el.Monitor().fit(good), good, new


@pytest.mark.parametrize("shape", [(200, 6), (30, 70), (41, 40), (600, 150)], ids=str)
def test_statistics_equal_the_textbook_formulas(shape):
    good, new = simulate(*shape, "Gaussian", 0, new=200)
    monitor = el.Monitor(n_components=3).fit(good)
    z, covariance = reference(monitor, good, new)
    pca = el.PCA(3, preprocess="standardize").fit(good)
    found = monitor.statistics(new)
    assert list(found) == ["t2", "spe", "score", "alarm"]
    assert_allclose(monitor.project(new), pca.transform(new), atol=1e-8)
    assert_allclose(monitor.components_, pca.components_, atol=1e-8)
    assert_allclose(found["t2"], (pca.transform(new) ** 2 / pca.explained_variance_).sum(axis=1))
    assert_allclose(found["spe"], pca.reconstruction_error(new))
    assert_allclose(found["score"], np.vecdot(z, np.linalg.solve(covariance, z.T).T))
    assert_array_equal(found["alarm"], monitor.predict(new) == -1)


@given(st.integers(0, 999), st.sampled_from([(60, 6), (12, 40)]), st.floats(0.05, 0.6))
def test_a_row_with_missing_cells_is_judged_and_explained_by_its_other_cells(seed, shape, share):
    good, new = simulate(*shape, "Gaussian", seed, new=1)
    monitor = el.Monitor(n_components=2, max_missing=1).fit(good)
    seen = np.random.default_rng(seed).random(shape[1]) > share
    seen[0] = True
    z, covariance = reference(monitor, good, new)
    z, precision = z[0, seen], np.linalg.inv(covariance[np.ix_(seen, seen)])
    factor = stats.chi2.isf(0.01, shape[1]) / stats.chi2.isf(0.01, seen.sum())
    row = np.where(seen, new, np.nan)
    assert_allclose(-monitor.score_samples(row), factor * z @ precision @ z, rtol=1e-6)
    shares = monitor.explain(row).to_numpy()[0]
    removable = (precision @ z) ** 2 / precision.diagonal() / (z @ precision @ z)
    assert_allclose(shares[seen][removable.argmax()], removable.max(), rtol=1e-6)
    assert_allclose(shares[seen].sum(), 1)


@given(st.integers(-100, 100), st.floats(-1e6, 1e6))
def test_units_and_offsets_change_nothing(plant, power, offset):
    monitor, good, new = plant
    level = offset * good.std(axis=0)
    other = el.Monitor(n_components=1).fit((good + level) * 10.0**power)
    found = other.decision_function((new + level) * 10.0**power)
    assert_allclose(found, monitor.decision_function(new), atol=1e-5)


def test_a_fault_inside_the_kept_subspace_is_caught(plant):
    monitor, good, new = plant
    step = 6 * np.sqrt(monitor.explained_variance_[0]) * monitor.components_[0]
    faulty = new + step * good.std(axis=0, ddof=1)
    assert alarm_rate(el.Monitor(statistic="spe").fit(good), faulty) < 0.05
    assert alarm_rate(monitor, faulty) > 0.95


def test_one_point_off_an_exact_line_ranks_first():
    line = np.random.default_rng(0).normal(size=(500, 1)) * [1, 1]
    points = np.vstack([line, [0.5, -0.5]])
    for training in (line, points):
        monitor = el.Monitor().fit(training)
        assert monitor.score_samples(points).argmin() == 500
        assert monitor.predict(points)[500] == -1
    assert (
        alarm_rate(el.Monitor().fit(line), line.astype(np.float32) + np.float32([0, 1e-7])) < 0.03
    )


def test_a_row_alone_gets_the_verdict_it_gets_among_others(plant):
    monitor, good, new = plant
    crowd = np.vstack([new, new * 3, np.full((1, 8), np.nan), new])
    before = crowd.copy(), monitor.limit_
    together = monitor.score_samples(crowd)
    assert_allclose([monitor.score_samples(row[None])[0] for row in crowd], together, rtol=1e-10)
    assert_array_equal(crowd, before[0])
    assert monitor.limit_ == before[1] == el.Monitor().fit(good).limit_


@pytest.mark.parametrize("options", [{}, {"lags": 1}, {"run": 3}, {"statistic": "either"}], ids=str)
def test_an_unreadable_row_is_never_normal(options):
    good, new = (np.exp(x / 1e3) for x in simulate(300, 5, "Gaussian", 0, new=12))
    monitor = el.Monitor(preprocess="log+standardize", **options).fit(good)
    new[0], new[2, 1], new[4, 2], new[6, 3], new[8, 1:] = np.nan, np.inf, -1, 0, np.nan
    found = monitor.verdicts(new)
    assert list(np.flatnonzero(found["verdict"] == "unreadable")) == [0, 2, 4, 6, 8]
    assert list(found["cause_1"][[2, 4, 6]]) == [1, 2, 3]
    assert (monitor.predict(new)[:10:2] == -1).all()
    assert np.isfinite(found["score"][1::2]).all()


def test_values_that_overflow_are_alarms(plant):
    monitor, _, new = plant
    rows = new[:3].copy()
    rows[:, 0] = 1e100, 1e200, -1.7e308
    assert (monitor.predict(rows) == -1).all()
    assert (monitor.explain(rows).to_numpy().argmax(axis=1) == 0).all()


@pytest.mark.parametrize("options", [{}, {"statistic": "t2"}, {"preprocess": "center"}], ids=str)
@pytest.mark.parametrize("level", [0.0, 14.62])
def test_a_constant_sensor_that_moves_is_an_alarm(plant, options, level):
    good, new = (pd.DataFrame(x, columns=list("abcdefgh")).assign(valve=level) for x in plant[1:])
    monitor = el.Monitor(**options).fit(good)
    assert monitor.constant_features_ == ["valve"]
    assert alarm_rate(monitor, new.astype(np.float32)) < 0.05
    assert alarm_rate(monitor, new.assign(valve=np.nan)) < 0.05
    found = monitor.verdicts(new.assign(valve=level - 0.001))
    assert set(found["verdict"] + found["cause_1"] + found["direction_1"]) == {"alarmvalvelow"}


@pytest.mark.parametrize("shape", [(500, 10), (75, 120)], ids=str)
def test_a_three_sigma_fault_is_ranked_first(shape):
    good, new = simulate(*shape, "Gaussian", 0, new=30)
    assert first_cause_rate(el.Monitor().fit(good), good, new) >= 0.95


def test_blame_does_not_smear_onto_correlated_neighbours():
    random = np.random.default_rng(0)
    rows = random.normal(size=(700, 2))[:, [0, 0, 0, 1, 1, 1]] + 0.05 * random.normal(size=(700, 6))
    monitor = el.Monitor().fit(rows[:500])
    shares = monitor.explain(rows[500:] + np.array([2, 0, 0, 0, -1, 0]), signed=True)
    assert_allclose(shares.mean(), [0.8, 0, 0, 0, -0.2, 0], atol=0.04)
    assert_allclose(shares.abs().sum(axis=1), 1)


def test_lags_see_a_jump_that_stays_in_range():
    good, new = simulate(3000, 1, "AR(0.9)", 0, new=2000)
    lagged = el.Monitor(lags=1).fit(good)
    jumpy = np.random.default_rng(0).permutation(new)
    assert alarm_rate(el.Monitor().fit(good), jumpy) < 0.03
    assert alarm_rate(lagged, jumpy) > 0.3
    assert alarm_rate(lagged, new) < 0.03


def test_a_run_rule_waits_for_the_run(plant):
    _, good, _ = plant
    monitor = el.Monitor(run=3).fit(good)
    rows = np.tile(good.mean(axis=0), (10, 1))
    rows[[1, 2, 5, 6, 7, 8], 0] += 20 * good[:, 0].std()
    assert list(np.flatnonzero(monitor.predict(rows) == -1)) == [7, 8]
    assert list(monitor.predict(rows[7:8])) == [1]
    assert list(monitor.predict(rows[7:8], history=rows[:7])) == [-1]


@pytest.fixture(scope="module")
def dynamic():
    good, new = simulate(400, 4, "AR(0.9)", 0, new=30)
    new[4, 1], new[9], new[15:20, 2] = np.nan, np.nan, 1e3
    return el.Monitor(lags=2, run=3).fit(good), good, new


@given(st.integers(0, 29))
def test_history_gives_what_one_long_table_gives(dynamic, cut):
    monitor, _, new = dynamic
    for method in (monitor.statistics, monitor.explain):
        found = method(new[cut:], history=new[:cut]).to_numpy(float)
        assert_allclose(found, method(new).to_numpy(float)[cut:], atol=1e-9)


def test_tiles_change_nothing(dynamic, monkeypatch):
    monitor, good, new = dynamic
    whole = monitor.verdicts(new)
    monkeypatch.setattr(tiles, "tile_size", lambda *_, **__: 7)
    pd.testing.assert_frame_equal(el.Monitor(lags=2, run=3).fit(good).verdicts(new), whole)
