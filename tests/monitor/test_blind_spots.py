"""Columns that a monitor cannot usefully watch are named."""

import numpy as np
import pandas as pd
import pytest

import eigenlens as el
from benchmarks.monitor_cases import alarm_rate, simulate
from eigenlens.core.errors import UnsupportedRateWarning


@pytest.fixture
def good():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=list("abcd"))


def test_a_dead_sensor_is_a_caution(cli, good):
    el.save(el.Monitor().fit(good), "monitor.npz")
    good.assign(b=np.nan, c=good["c"].mask(good.index < 9)).to_csv("new.csv", index=False)
    summary = cli("monitor", "check", "monitor.npz", "new.csv", "--json").json
    (finding,) = [x for x in summary["findings"] if x["topic"] == "silent_features"]
    assert (finding["level"], finding["value"]) == ("caution", 1)
    assert summary["missing_by_feature"] == {"b": 300, "c": 9}


def test_a_column_that_counts_the_rows_is_a_caution(good):
    assert el.Monitor().fit(good.sort_values("a")).cautions_ == []
    clocked = good.assign(clock=7200 + 30 * good.index)
    monitor = el.Monitor().fit(clocked[:200])
    assert any('"clock" moves by the same step' in caution for caution in monitor.cautions_)
    assert (monitor.predict(clocked[200:]) == -1).mean() < 0.05


@pytest.mark.parametrize("kind", ["Gaussian", "AR(0.9)"])
def test_the_sensitivity_alarms_about_half_the_time(kind):
    good, new = simulate(1500, 8, kind, 0, new=3000)
    monitor = el.Monitor().fit(good)
    rates = [alarm_rate(monitor, new + shift) for shift in np.diag(monitor.sensitivity_)]
    assert 0.35 < np.median(rates) < 0.65
    assert max(alarm_rate(monitor, new + x / 3) for x in np.diag(monitor.sensitivity_)) < 0.1


@pytest.mark.parametrize("kind", ["Gaussian", "AR(0.9)"])
@pytest.mark.parametrize("fault", ["excursion", "stuck"])
def test_one_bad_period_leaves_the_other_sensors_as_sensitive_and_is_named(kind, fault):
    good, _ = simulate(1000, 12, kind, 0)
    spoilt = good.copy()
    if fault == "stuck":
        spoilt[400:500, 0] = good[400, 0]
    else:
        spoilt[400:440, 0] += 40 * good[:, 0].std()
    with pytest.warns(UnsupportedRateWarning) as caught:
        monitor = el.Monitor().fit(spoilt)
    assert any("from 400 to 4" in str(x.message) and "olumn 0" in str(x.message) for x in caught)
    assert np.median(monitor.sensitivity_ / el.Monitor().fit(good).sensitivity_) < 1.25


def test_a_column_that_the_recipe_drops_is_not_called_constant(good):
    rows = good.assign(a=good["a"].mask(good.index > 30), valve=1.0)
    monitor = el.Monitor(preprocess="observed(0.5)+standardize").fit(rows)
    assert monitor.constant_features_ == ["valve"]
    assert 'Dropped by the recipe, and so not watched: "a".' in monitor.notes_
    assert list(monitor.sensitivity_[[0, -1]]) == [np.inf, 0]
    assert "dead" not in set(monitor.events(rows.assign(a=np.nan))["kind"])
    np.testing.assert_allclose(*(monitor.score_samples(x) for x in (rows, rows.assign(a=1e6))))
