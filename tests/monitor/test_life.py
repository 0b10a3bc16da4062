"""The commands after the fit: its page, reading alike, events, updates, and a live check's end."""

import io
import json
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import eigenlens as el
from eigenlens.commands.monitor import outputs
from eigenlens.commands.monitor.kept import Readings


@pytest.fixture
def new(cli, plant):
    """The rows that follow those of good.csv, to which m.npz has been fitted."""
    rows = plant(2100).round(3)
    rows[:1500].to_csv("good.csv")
    assert cli("monitor", "fit", "good.csv", "--out", "m.npz").status == 0
    return rows[1500:].copy()


def test_the_pages_show_what_was_learnt_and_every_event_in_time(cli, new, open_page):
    new.iloc[::20, 5] += 9
    new.to_csv("new.csv")
    summary = cli("monitor", "check", "m.npz", "new.csv", "--out", "out", "--json").json
    events = pd.read_csv("out/events.csv")
    assert len(events) == len(summary["events"]) == summary["n_events"] >= 30
    page = open_page("out/report.html", timezone_id="Pacific/Auckland")
    chart = page.locator("[data-name=score-chart] .plot")
    assert page.inner_text("[data-name=events] output") == f"1 to 10 of {len(events)}"

    # A click where the alarm's time belongs on the axis, wherever the reader lives.
    time, sensor = new.index[40], new.columns[5]
    score = pd.read_csv("out/verdicts.csv")["score"][40]
    script = """({ _fullLayout: { xaxis, yaxis } }, [x, y]) =>
        ({ x: xaxis._offset + xaxis.d2p(x), y: yaxis._offset + yaxis.d2p(y) })"""
    chart.hover(position=(at := chart.evaluate(script, [str(time), score])), force=True)
    chart.locator(".hovertext").wait_for()
    chart.click(position=at, force=True)
    assert page.inner_text("[data-kind=row] h2") == str(time)
    cause = page.locator("[data-name=causes] tbody tr").first.locator("td").all_text_contents()
    assert cause[:2] == [sensor, "high"]
    assert float(cause[2]) == pytest.approx(new[sensor].iloc[40], rel=1e-3)
    band, line, mark = page.locator("[data-name=trace-1] .plot").evaluate(
        "plot => plot.data.map((trace) => Array.from(trace.y))"
    )
    assert line == pytest.approx(new[sensor].tolist(), rel=1e-6)
    assert mark == pytest.approx([new[sensor].iloc[40]], rel=1e-6)
    usual = pd.read_csv("good.csv")[sensor].between(band[0], band[2]).mean()
    assert usual == pytest.approx(0.99, abs=0.008)

    page.keyboard.press("Escape")
    page.locator("[data-name=events] td button").first.click()
    assert events["start"][0] <= page.inner_text("[data-kind=row] h2") <= events["end"][0]
    learnt = open_page("m.report.html").locator("section", has_text="What it watches")
    assert "changes" in learnt.text_content()
    assert "relation to drifting columns" in learnt.text_content()


def test_the_readings_keep_every_spike_however_the_rows_are_cut():
    values, stamps = np.random.default_rng(0).normal(size=(13_000, 2)), pd.RangeIndex(13_000)
    values[:20, 1] = np.nan
    readings = Readings(2)
    for start in range(0, len(values), 777):
        readings.add(values[start : start + 777], stamps[start : start + 777])
    stretches = pd.DataFrame(values).groupby(stamps // 8)
    np.testing.assert_array_equal([readings.low, readings.high], [stretches.min(), stretches.max()])
    assert readings.stamps.tolist() == readings.positions.tolist() == list(stamps[::8])


def test_an_html_name_gets_the_page_and_no_model(cli, new):
    outcome = cli("monitor", "fit", "good.csv", "--out", "fit.html")
    assert Path("fit.html").read_text().startswith("<!doctype html>")
    assert "No monitor was saved" in outcome.err
    cli("monitor", "fit", "good.csv", "--out", "bare.npz", "--no-page")
    assert [path.name for path in Path().glob("bare*")] == ["bare.npz"]


def test_sensors_that_die_are_named_with_the_time_and_fail_the_check(cli, new):
    new.iloc[350:, 2:] = np.nan
    new.to_csv("new.csv")
    outcome = cli("monitor", "check", "m.npz", "new.csv", "--fail-on", "excess")
    assert outcome.status == 1
    text = " ".join(outcome.out.split())
    assert f"No reading from {new.index[350]} to {new.index[-1]} (250 rows)" in text
    assert all(f'"{name}"' in text for name in new.columns[2:])


def test_check_reads_as_the_fit_did(cli, plant):
    rows = plant(900).round(3).astype(object)
    rows.iloc[::7, 2], rows.iloc[::11, 3] = "Bad", -999
    for name, part in {"good": rows[:600], "new": rows[600:]}.items():
        Path(f"{name}.csv").write_text("a,b,c,d,e,f,g\n" + part.to_csv())
    rows[600:].to_csv("plain.csv")
    flags = "--odd-cells", "missing", "--missing=-999", "--skip-rows", 1
    cli("monitor", "fit", "good.csv", "--out", "m.npz", "--no-page", *flags)
    told = cli("monitor", "check", "m.npz", "new.csv", "--csv", *flags)
    assert "unreadable" not in told.out
    for name in ("new.csv", "plain.csv"):
        assert cli("monitor", "check", "m.npz", name, "--csv").out == told.out
    strict = cli("monitor", "check", "m.npz", "new.csv", "--csv", "--odd-cells", "infinite")
    assert "unreadable" in strict.out


def test_update_in_place_and_where_on_times(cli, new):
    new.assign(level=new["level"] + 9).to_csv("new.csv")
    early, late = (("--where", f"time{sign}{new.index[400]}") for sign in ("<", ">="))
    check = "monitor", "check", "m.npz", "new.csv", "--json", *late
    assert cli(*check).json["alarm_rate"] == 1
    assert cli("monitor", "update", "m.npz", "new.csv", "--out", "m.npz", *early).status == 0
    assert cli(*check).json["alarm_rate"] < 0.06
    assert el.load("m.npz").n_samples_ == 1900


def test_groups_sides_modes_and_the_row_order(cli):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(300, 3)), columns=["a", "b=c", "d"])
    rows.assign(tray=random.integers(30, size=300)).to_csv("good.csv", index=False)
    fit = "monitor", "fit", "good.csv", "--out", "m.npz", "--no-page"
    assert cli(*fit, "--groups", "tray", "--sides", "b=c=low", "--modes", 2).status == 0
    monitor = el.load("m.npz")
    assert (monitor.sides, monitor.n_modes_, monitor.n_features_in_) == ({"b=c": "low"}, 2, 3)
    assert "30 sets" in monitor.notes_[0]
    assert cli(*fit, "--row-order", "shuffled", "--json").json["calibration"]["order"] == "shuffled"
    assert "write --row-order shuffled" in cli(*fit, "--order", "shuffled").err
    for flags in (("--sides", "a"), ("--groups", "lot"), ("--modes", 1.5), ("--order", "time")):
        assert cli(*fit, *flags).status == 2


@pytest.mark.parametrize("stop", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_live_check_keeps_its_verdicts_however_it_is_stopped(new, stop):
    if not hasattr(signal, "SIGHUP"):
        pytest.skip("these signals are POSIX's")
    command = [sys.executable, "-m", "eigenlens", "monitor", "check", "m.npz", "-", "--out", "out"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # The tests themselves may run under nohup.
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen(command, text=True, **pipes) as child:
        watchdog = threading.Timer(120, child.kill)
        watchdog.start()
        child.stdin.write(new[:100].to_csv())
        child.stdin.flush()
        answers = [child.stdout.readline() for _ in range(101)]
        child.send_signal(getattr(signal, stop))
        child.wait()
        watchdog.cancel()
    assert Path("out/verdicts.csv").read_text() == "".join(answers)
    if stop != "SIGKILL":
        assert json.loads(Path("out/summary.json").read_text())["n_samples"] == 100


def test_a_live_check_names_a_dead_sensor_and_keeps_an_earlier_run(cli, new, monkeypatch):
    monkeypatch.setattr(outputs, "_RENEWAL_SECONDS", -1)
    for rows in (new[:30], new[30:80].assign(flow=np.nan)):
        typed = io.BufferedReader(io.BytesIO(rows.to_csv().encode()))
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(typed))
        outcome = cli("monitor", "check", "m.npz", "-", "--out", "out")
    assert f"No reading since {new.index[30]}" in outcome.err
    assert [len(pd.read_csv(f"out/{x}verdicts.csv")) for x in ("earlier-1/", "")] == [30, 50]


def test_a_page_of_40_000_rows_holds_every_alarm_and_no_path(cli, plant, tmp_path):
    rows = plant(41_500).round(3)
    rows.iloc[10_000:, 5] += 9
    (folder := tmp_path / "secret_client").mkdir()
    rows[:1500].to_csv(folder / "good.csv")
    rows[1500:].to_csv(folder / "new.csv")
    cli("monitor", "fit", folder / "good.csv", "--out", folder / "m.npz")
    cli("monitor", "check", folder / "m.npz", folder / "new.csv", "--out", "out")
    verdicts, page = (
        pd.read_csv("out/verdicts.csv", index_col=0),
        Path("out/report.html").read_text(),
    )
    flagged = verdicts.index[verdicts["verdict"] != "normal"]
    assert len(flagged) > 30_000
    assert set(flagged) <= set(re.findall(r"\d{4}-\d\d-\d\d [\d:]+", page))
    assert len(page.encode()) < 15e6
    assert "secret_client" not in page + (folder / "m.report.html").read_text()
