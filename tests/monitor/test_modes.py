"""Operating modes, rare regimes, replicates, one-sided columns, and learning a new normal."""

import numpy as np
import pandas as pd
import pytest

import eigenlens as el
from benchmarks.monitor_cases import alarm_rate, plant_with_modes, simulate
from eigenlens.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::eigenlens.core.errors.UnsupportedRateWarning")


@pytest.mark.parametrize(
    ("count", "rows", "columns", "memory"),
    [(2, 600, 5, 0), (3, 1500, 20, 0), (2, 120, 300, 0), (4, 2000, 10, 0.8), (3, 1500, 120, 0)],
)
def test_a_row_between_modes_alarms(count, rows, columns, memory):
    good, new, between = plant_with_modes(count, rows, columns, 0, memory)
    monitor = el.Monitor().fit(good)
    assert monitor.n_modes_ == count
    assert alarm_rate(monitor, new) < 0.03
    assert alarm_rate(monitor, between) >= 0.95
    assert alarm_rate(el.Monitor(modes=1, drift=False, smoothing=1).fit(good), between) < 0.05
    assert monitor.verdicts(new)["mode"].nunique() == count


def test_skew_curves_and_rounding_make_no_modes():
    random = np.random.default_rng(0)
    size = random.lognormal(0, 0.5, (1500, 2))
    curved = np.column_stack([size, size.prod(axis=1), size[:, 0] / size[:, 1]])
    rounded = (0.6 * random.normal(size=(1500, 3))).round()
    heavy = simulate(1500, 10, "t(3)", 0)[0]
    assert [el.Monitor().fit(x).n_modes_ for x in (curved, rounded, heavy)] == [1, 1, 1]


def test_a_count_of_modes_is_kept_or_refused():
    good, _ = simulate(400, 6, "Gaussian", 0)
    assert el.Monitor(modes=3).fit(good).n_modes_ == 3
    with pytest.raises(InputError, match="modes=50"):
        el.Monitor(modes=50).fit(good)


@pytest.mark.parametrize("regime", ["noisy", "flags", "shifted"])
def test_a_rare_regime_keeps_the_rate(regime):
    rates = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        rows = random.normal(size=(3500, 3)) @ random.normal(size=(3, 10))
        rows += 0.5 * random.normal(size=rows.shape)
        rare = random.random((len(rows), 1))
        rows = {
            "noisy": rows + (rare < 0.04) * 10 * random.normal(size=rows.shape),
            "flags": np.c_[rows, random.random((len(rows), 20)) < 0.002],
            "shifted": rows + (rare < 0.03) * 8,
        }[regime]
        rates.append(alarm_rate(el.Monitor(n_components=3).fit(rows[:1000]), rows[1000:]))
    assert 0.004 < np.mean(rates) <= 0.016


@pytest.mark.parametrize(("units", "columns"), [(40, 285), (200, 60), (60, 20)])
@pytest.mark.parametrize("named", [False, True])
def test_replicates_are_held_out_together(units, columns, named):
    rates = []
    for seed in range(4):
        good, new = simulate(units, columns, "Gaussian", seed)
        random = np.random.default_rng(seed)
        unit = random.permutation(np.repeat(np.arange(units), 3))
        good, new = (
            x + 0.05 * good.std(axis=0) * random.normal(size=x.shape) for x in (good[unit], new)
        )
        monitor = el.Monitor(n_components=2).fit(good, groups=unit if named else None)
        rates.append(alarm_rate(monitor, new))
    assert np.mean(rates) <= 0.025
    assert f"{units} sets of repeats" in monitor.notes_[0]


def grains(count, seed, length=1.0):
    """Touching grains give the sizes a long upper tail."""
    random = np.random.default_rng(seed)
    long = random.normal(7 * length, 0.5, count) * np.where(random.random(count) < 0.08, 1.9, 1)
    wide = random.lognormal(0.7, 0.12, count)
    return pd.DataFrame({"length": long, "width": wide, "shade": random.normal(size=count)})


def test_a_named_side_alarms_about_as_a_cut_on_it_does(tmp_path):
    good, new, broken = grains(1000, 0), grains(4000, 1), grains(1000, 2, 0.8)
    monitor = el.Monitor(0.05, sides={"length": "low"}).fit(good)
    cut = (broken["length"] < good["length"].quantile(0.05)).mean()
    assert alarm_rate(monitor, broken) > cut - 0.08 > 0.7
    assert 0.03 < alarm_rate(monitor, new) < 0.07
    assert alarm_rate(monitor, new.assign(length=100.0)) < 0.03
    by_position = el.Monitor(0.05, sides={0: "low"}).fit(good.to_numpy())
    el.save(by_position, tmp_path / "m.npz")
    assert el.load(tmp_path / "m.npz").sides == {0: "low"}
    np.testing.assert_array_equal(by_position.predict(broken.to_numpy()), monitor.predict(broken))


def test_a_named_side_finds_as_much_when_the_other_columns_differ_between_lots():
    good, broken, lot = grains(1000, 0), grains(1000, 2, 0.8), np.arange(1000) % 4
    good = good.assign(shade=good["shade"] + 4.0**lot, cracks=0)
    monitor = el.Monitor(0.05, modes=1, sides={"length": "low", "cracks": "high"})
    monitor.fit(good, groups=lot)
    cut = (broken["length"] < good["length"].quantile(0.05)).mean()
    assert alarm_rate(monitor, broken.assign(cracks=0)) > cut - 0.04
    assert alarm_rate(monitor, good.assign(cracks=-1)) < 0.07
    assert alarm_rate(monitor, good.assign(cracks=1)) == 1


def test_a_few_gaussian_rows_make_no_modes():
    fits = (el.Monitor(n_components=1).fit(simulate(40, 5, "Gaussian", x)[0]) for x in range(40))
    assert {monitor.n_modes_ for monitor in fits} == {1}


def test_a_skewed_column_does_not_hide_its_short_tail():
    random = np.random.default_rng(0)
    good = np.column_stack([random.lognormal(0, 1, 2000) + 5, random.normal(size=(2000, 3))])
    # One standard deviation below the least value there can be.
    low = np.column_stack([np.full(200, 3.0), random.normal(size=(200, 3))])
    monitor = el.Monitor().fit(good)
    assert alarm_rate(monitor, low) == 1
    assert (monitor.explain(low, signed=True)[0] < -0.9).all()


@pytest.mark.parametrize(
    ("sides", "message"),
    [({"lenght": "low"}, "length"), ({"length": "short"}, "low"), ("low", "cannot be used")],
)
def test_bad_sides(sides, message):
    with pytest.raises(InputError, match=message):
        el.Monitor(sides=sides).fit(grains(100, 0))


def test_an_update_adds_a_normal_and_keeps_the_old_one(tmp_path):
    good, new = simulate(600, 8, "Gaussian", 0, new=3000)
    step = 12 * good.std(axis=0) * np.tile([1, -1], 4)
    monitor = el.Monitor().fit(good)
    assert alarm_rate(monitor, new + step) == 1
    assert monitor.update(new[:600]).n_modes_ == 1
    assert monitor.update(new[:600] + step) is monitor
    el.save(monitor, tmp_path / "m.npz")
    for updated in (monitor, el.load(tmp_path / "m.npz")):
        assert max(alarm_rate(updated, new[600:] + x * step) for x in (0, 1)) < 0.025
        assert alarm_rate(updated, new + step / 2) == 1


def test_a_failed_update_changes_nothing():
    good, new = simulate(200, 4, "Gaussian", 0)
    monitor = el.Monitor().fit(good)
    before = monitor.score_samples(new)
    with pytest.raises(InputError, match="too few"):
        monitor.update(new[:3] + 1e3 * good.std(axis=0))
    np.testing.assert_array_equal(monitor.score_samples(new), before)


def test_a_few_large_groups_that_are_alike_can_still_show_an_excess():
    good, _ = simulate(1500, 5, "Gaussian", 0)
    alike = el.Monitor(0.05).fit(good, groups=np.arange(1500) % 5)
    assert alike.calibration_.most_alarms(500) < 75
    copies = el.Monitor(0.05).fit(np.repeat(good[:300], 5, axis=0))
    assert copies.calibration_.dependence == pytest.approx(5, rel=0.05)
