"""Time series: what wanders is judged by its changes and relations, and the rest by its level."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import eigenlens as el
from benchmarks.monitor_cases import alarm_rate, first_cause_rate, simulate
from eigenlens.core.errors import UnsupportedRateWarning
from eigenlens.monitor.series import ewma, ewma_span
from eigenlens.sources import tiles

pytestmark = pytest.mark.filterwarnings("ignore::eigenlens.core.errors.UnsupportedRateWarning")


@pytest.fixture(scope="module")
def fitted(plant):
    rows = plant(4000)
    return el.Monitor().fit(rows[:2000]), rows[2000:]


def test_drifting_columns_are_named_and_the_rate_holds(plant):
    rates = []
    for seed in range(6):
        rows = plant(4000, seed)
        monitor = el.Monitor().fit(rows[:2000])
        assert monitor.drifting_features_ == ["inlet", "outlet"]
        rates.append(alarm_rate(monitor, rows[2000:]))
    assert 0.004 < np.mean(rates) < 0.02
    assert '"inlet"' in " ".join(monitor.notes_)


def test_without_drift_the_levels_count(fitted, plant):
    far = fitted[1] + np.array([150, 300, 0, 0, 0, 0])
    assert alarm_rate(el.Monitor(drift=False).fit(plant(4000)[:2000]), far) == 1


@pytest.mark.parametrize("sensor", ["inlet", "outlet", "level"])
def test_a_bias_alarms_for_as_long_as_it_lasts(fitted, sensor):
    monitor, new = fitted
    assert alarm_rate(monitor, new.assign(**{sensor: new[sensor] + 4})) > 0.95


def test_a_step_along_the_trend_alarms_once(fitted):
    monitor, new = fitted
    stepped = new.copy()
    stepped.iloc[100:, :2] += [10, 20]
    alarm = monitor.predict(stepped) == -1
    assert alarm[100]
    assert alarm[101:].mean() < 0.03


def test_a_small_lasting_shift_is_found_by_the_moving_average(fitted, plant):
    monitor, new = fitted
    shifted = new.assign(level=new["level"] + 2 * 0.3)
    assert alarm_rate(monitor, shifted) > 0.8
    assert alarm_rate(el.Monitor(smoothing=1).fit(plant(4000)[:2000]), shifted) < 0.3


def test_a_spike_leaves_no_trail(fitted):
    monitor, new = fitted
    spiked = new[:300].copy()
    spiked.iloc[100, 5] += 1e6
    assert (monitor.predict(spiked)[101:140] == -1).sum() <= 3


def test_verdicts_do_not_depend_on_how_the_rows_are_cut(fitted, monkeypatch):
    monitor, new = fitted
    new = new[:400].mask(np.random.default_rng(0).random((400, 6)) < 0.05)
    whole = monitor.score_samples(new)
    parts = [monitor.score_samples(new[x : x + 57], history=new[:x]) for x in range(0, 400, 57)]
    np.testing.assert_allclose(np.concatenate(parts), whole, rtol=1e-8)
    monkeypatch.setattr(tiles, "tile_size", lambda *_: 7)
    np.testing.assert_allclose(monitor.score_samples(new), whole, rtol=1e-8)


def test_a_saved_monitor_of_a_series_gives_the_same_events(fitted, tmp_path):
    monitor, new = fitted
    el.save(monitor, tmp_path / "m.npz")
    pd.testing.assert_frame_equal(el.load(tmp_path / "m.npz").events(new), monitor.events(new))


def test_very_slow_rows_keep_the_rate_and_a_short_run_warns():
    rates = []
    for seed in range(8):
        rows = lfilter([1], [1, -0.99], np.random.default_rng(seed).normal(size=(2500, 6)), axis=0)
        with pytest.warns(UnsupportedRateWarning, match="still drifting|Slow, and so"):
            rates.append(alarm_rate(el.Monitor().fit(rows[500:1000]), rows[1000:]))
    assert np.median(rates) < 0.02


def test_a_drift_that_shows_only_between_two_columns_is_found():
    rows = np.random.default_rng(0).normal(size=(2000, 4))
    rows[:, 1] = rows[:, 0] + 0.05 * rows[:, 1] + np.arange(2000) / 1000
    monitor = el.Monitor().fit(rows[:500])
    assert monitor.drifting_features_ == [0, 1]
    assert alarm_rate(monitor, rows[500:]) < 0.03


def test_a_slight_creep_under_faster_movement_keeps_the_rate():
    found = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        rows = lfilter([1], [1, -0.5], random.normal(size=(4000, 6)), axis=0)
        rows += 0.018 * random.normal(size=rows.shape).cumsum(axis=0)
        monitors = (el.Monitor(drift=drift).fit(rows[:2000]) for drift in (True, False))
        found.append([alarm_rate(monitor, rows[2000:]) for monitor in monitors])
    allowed, ignored = np.mean(found, axis=0)
    assert allowed < 0.025 < ignored / 3


@pytest.mark.parametrize("seed", [0, 3])
def test_the_true_cause_ranks_first_in_a_stationary_series(seed):
    good, new = simulate(500, 10, "AR(0.9)", seed, new=200)
    assert first_cause_rate(el.Monitor().fit(good), good, new) >= 0.95


def test_independent_rows_are_judged_alone():
    good, _ = simulate(600, 8, "Gaussian", 0)
    for rows in (good, good[np.argsort(good[:, 2])]):
        monitor = el.Monitor().fit(rows)
        assert (monitor.history_rows_, monitor.drifting_features_, monitor.n_modes_) == (0, [], 1)


@pytest.mark.parametrize("weight", [0.05, 0.2, 1])
def test_the_moving_average_against_a_plain_sum(weight):
    values = np.random.default_rng(0).normal(size=200)
    kernel = weight * (1 - weight) ** np.arange(ewma_span(weight))
    np.testing.assert_allclose(ewma(values, weight), np.convolve(values, kernel)[:200], atol=1e-12)
