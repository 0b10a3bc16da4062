"""Events: their times, their causes, and sensors that die or freeze."""

import numpy as np
import pandas as pd
import pytest

import eigenlens as el
from eigenlens.commands.monitor.check import CheckAccumulator
from eigenlens.frames.table import Table
from eigenlens.monitor.events import Cause

pytestmark = pytest.mark.filterwarnings("ignore::eigenlens.core.errors.UnsupportedRateWarning")


@pytest.fixture(scope="module")
def fitted(plant):
    rows = plant(2600).iloc[:, 2:]
    return el.Monitor(0.001, smoothing=1).fit(rows[:2000]), rows[:2000], rows[2000:]


def test_a_run_of_alarms_is_one_event_in_the_tables_own_times(fitted):
    monitor, good, new = fitted
    faulty = new.copy()
    faulty.iloc[100:160, 3] += 9
    event = monitor.events(faulty).nlargest(1, "rows").iloc[0]
    scores = -monitor.score_samples(faulty)[100:160]
    assert (event["start"], event["end"], event["rows"]) == (*new.index[[100, 159]], 60)
    assert event["peak"] == pytest.approx(scores.max())
    value = faulty["level"].iloc[100 + scores.argmax()]
    low, high = good["level"].quantile([0.005, 0.995])
    assert event["causes"] == f"level high ({value:.4g}; normal {low:.4g} to {high:.4g})"


def test_the_events_cover_the_alarms_exactly(fitted):
    monitor, _, new = fitted
    rows = (new + np.random.default_rng(0).normal(0, 0.5, new.shape)).to_numpy()
    covered = np.zeros(len(rows), int)
    for event in monitor.events(rows).itertuples():
        covered[event.start : event.end + 1] += 1
    assert 50 < covered.sum() < 550
    np.testing.assert_array_equal(covered, monitor.predict(rows) == -1)


def test_sensors_that_moved_together_are_both_named(fitted):
    monitor, _, new = fitted
    (features,) = monitor.events(new[:50] + np.array([16, -16, 0, 0]))["features"]
    assert set(features[:2]) == {"flow", "pressure"}


def test_a_value_beyond_its_range_is_called_by_that_side(fitted):
    monitor, good, _ = fitted
    rows = pd.DataFrame([good.mean()] * 10).assign(level=[44.0] * 9 + [60.0])
    assert monitor.events(rows)["causes"][0].startswith("level high (60; normal")


def test_dead_frozen_and_blank(fitted):
    monitor, _, new = fitted
    rows = new.copy()
    rows.iloc[350:, :2], rows.iloc[200:260, 3], rows.iloc[20] = np.nan, rows.iloc[200, 3], np.nan
    events = monitor.events(rows).set_index("kind")
    dead, frozen, blank = (events.loc[kind] for kind in ("dead", "frozen", "unreadable"))
    assert (dead["start"], dead["rows"], dead["features"]) == (
        new.index[350],
        250,
        ["flow", "pressure"],
    )
    assert (frozen["end"], frozen["features"]) == (new.index[259], ["level"])
    assert (blank["start"], blank["causes"]) == (new.index[20], "")
    verdict = monitor.verdicts(rows).iloc[20]
    assert verdict["verdict"] == "unreadable"
    assert pd.isna(verdict["cause_1"])


def test_a_set_point_does_not_freeze(fitted):
    _, good, new = fitted
    monitor = el.Monitor().fit(good.assign(setting=np.repeat([1.0, 2, 1, 2], 500), valve=1))
    assert "frozen" not in set(monitor.events(new.assign(setting=1.0, valve=1))["kind"])


def test_times_in_a_column_label_the_events(fitted):
    monitor, _, new = fitted
    rows = new.reset_index()
    rows.loc[5, "level"] = 99
    assert new.index[5] in set(monitor.events(rows)["start"])


def test_no_events_is_an_empty_frame(fitted):
    monitor, good, _ = fitted
    events = monitor.events(good.mean().to_frame().T)
    assert (len(events), list(events)[:5]) == (0, ["start", "end", "rows", "peak", "causes"])


@pytest.mark.parametrize("step", [1, 37])
def test_a_stream_has_the_events_of_the_whole(plant, step):
    rows = plant(1150)
    monitor, new = el.Monitor().fit(rows[:1000]), rows[1000:].copy()
    new.iloc[30:80, 5] += 5
    new.iloc[60:100, 2], new.iloc[110:, 3], new.iloc[70] = np.nan, new.iloc[110, 3], np.nan
    check = CheckAccumulator(monitor)
    for start in range(0, len(new), step):
        part = new[start : start + step]
        check.add(Table(part, part[[]]))
    whole = monitor.events(new)
    assert set(whole["kind"]) == {"alarm", "unreadable", "dead", "frozen"}
    found = [(x.start, x.end, ", ".join(map(str, x.causes))) for x in check.log.events()]
    assert found == list(whole[["start", "end", "causes"]].itertuples(index=False, name=None))


def test_a_cause_within_its_range_is_only_relatively_high():
    assert str(Cause("flow", "high", 5, 1, 9)) == "flow relatively high (5; normal 1 to 9)"
