"""Published figures and real data: rice grains, Tennessee Eastman and dry beans."""

import numpy as np
import pandas as pd
import pytest

import eigenlens as el
from benchmarks import monitor_cases as cases
from examples import rice

DEFECTS = ("chalky", "broken", "discoloured")


def test_the_textbook_rice_detector_is_reproduced(wine_csv):
    good, batch = (
        pd.read_csv(wine_csv.with_name(f"rice-{x}.csv"), index_col=0) for x in ("good", "batch")
    )
    pd.testing.assert_frame_equal(batch, rice.tables()[1], check_dtype=False)
    monitor = el.Monitor(n_components=2, statistic="spe", limits="training").fit(good)
    assert np.sqrt(monitor.limit_) == pytest.approx(2.6840, abs=5e-5)
    rates = monitor.statistics(batch)["alarm"].groupby(batch["kind"]).mean()
    assert list(rates[list(DEFECTS)]) == pytest.approx([1.0, 0.98, 0.32])


def test_fresh_rice_grains():
    random = np.random.default_rng(0)
    fresh = [rice.grains(kind, 10_000, random).to_numpy() for kind in ("good", *DEFECTS)]
    monitors = (
        el.Monitor(n_components=2).fit(rice.grains("good", 500, random)) for _ in range(200)
    )
    rates = np.mean([[cases.alarm_rate(x, grains) for grains in fresh] for x in monitors], axis=0)
    assert 0.004 < rates[0] < 0.02
    assert (rates[1:] >= [0.99, 0.99, 0.25]).all(), rates


@pytest.fixture(scope="module")
def process(shared_data):
    return cases.tennessee_eastman(shared_data)


def test_tennessee_eastman_by_default(process):
    good, normal, faults = process
    monitor = el.Monitor().fit(good)
    assert cases.alarm_rate(monitor, normal) <= 0.02
    assert np.mean([cases.alarm_rate(monitor, fault) for fault in faults]) >= 0.94
    assert cases.first_cause_rate(monitor, good, normal[::4]) >= 0.9


def test_tennessee_eastman_with_the_classical_limits(process):
    good, normal, _ = process
    options = {"n_components": 11, "limits": "classical"}
    t2, spe = (el.Monitor(statistic=name, **options).fit(good) for name in ("t2", "spe"))
    assert [t2.limit_, spe.limit_] == pytest.approx([25.6902, 41.6876], abs=5e-5)
    rates = [cases.alarm_rate(monitor, normal) for monitor in (t2, spe)]
    assert rates == pytest.approx([0.0167, 0.0708], abs=5e-5)
    either = el.Monitor(statistic="either", **options).fit(good).predict(normal)
    assert (either == np.minimum(t2.predict(normal), spe.predict(normal))).all()


def test_tennessee_eastman_from_the_command_line(cli, shared_data):
    folder = shared_data / "tennessee_eastman"
    cli("monitor", "fit", folder / "d00.dat", "--samples-in-columns", "--out", "m.npz")
    normal = cli("monitor", "check", "m.npz", folder / "d00_te.dat", "--fail-on=excess", "--json")
    assert normal.json["alarm_rate"] <= 0.02
    # Fault 4 is a step in the reactor's cooling water, whose flow is variable 51.
    faulty = cli("monitor", "check", "m.npz", folder / "d04_te.dat", "--fail-on=excess")
    assert faulty.status == 1
    assert 'causes: "V51" high' in faulty.out


def test_beans_in_file_order_detect_as_well_as_shuffled(shared_data):
    for _, good, normal, others in cases.beans(shared_data):
        ordered = el.Monitor().fit(good)
        shuffled = el.Monitor().fit(np.random.default_rng(0).permutation(good))
        assert abs(cases.alarm_rate(ordered, others) - cases.alarm_rate(shuffled, others)) < 0.05
        assert cases.alarm_rate(ordered, normal) < 0.025


def test_tennessee_eastman_names_the_feed_and_its_valve_in_fault_1(process):
    good, _, faults = process
    events = el.Monitor().fit(good).events(faults[0])
    assert set(events.nlargest(1, "rows")["features"].iloc[0][:2]) == {0, 43}


def test_the_normal_run_of_a_real_pump(shared_data):
    run = cases.pump_run(shared_data / "plant/skab/anomaly-free/anomaly-free.csv")
    for rows in (4700, 7000):
        monitor = el.Monitor().fit(run[:rows])
        assert cases.alarm_rate(monitor, run[rows:]) <= 0.03
        assert "Thermocouple" in monitor.drifting_features_
    with pytest.warns(UserWarning, match="rate is not known"):
        el.Monitor().fit(run[:1000])


def test_a_historian_export_leaves_no_sensor_blind(shared_data):
    good, new = cases.historian(shared_data)
    monitor = el.Monitor().fit(good)
    assert cases.alarm_rate(monitor, new) <= 0.03
    assert cases.sensors_that_alarm(monitor, good, new[:60], 20) >= 0.9


def test_the_faults_of_a_real_pump(shared_data):
    counts = sum(cases.skab(shared_data, folder) for folder in ("valve1", "valve2", "other"))
    f1, false_alarms = cases.f1_and_false_alarms(counts)
    assert f1 >= 0.82
    assert false_alarms <= 0.13
