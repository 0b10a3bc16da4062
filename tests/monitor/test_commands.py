"""``eigenlens monitor fit`` and ``check``, as a user runs them."""

import io
import json
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import eigenlens as el


@pytest.fixture
def good(wine_csv):
    return wine_csv.with_name("rice-good.csv")


@pytest.fixture
def batch(wine_csv):
    return wine_csv.with_name("rice-batch.csv")


@pytest.fixture
def check(cli, good, monkeypatch):
    """Fit the rice monitor with these flags, and give a function that checks rows with it."""

    def run(table, *flags, fit=(), typed=None):
        assert cli("monitor", "fit", good, "--out", "m.npz", *fit).status == 0
        if typed is not None:
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(typed)))
        return cli("monitor", "check", "m.npz", table, *flags)

    return run


class Drip(io.RawIOBase):
    """A pipe that gives one line at a time."""

    def __init__(self, text):
        self.lines = iter(text.encode().splitlines(keepends=True))

    def readable(self):
        return True

    def readinto(self, buffer):
        line = next(self.lines, b"")
        buffer[: len(line)] = line
        return len(line)


def test_fit_takes_the_textbook_options(cli, good):
    flags = "-k", 2, "--statistic", "spe", "--limits", "training", "--json"
    summary = cli("monitor", "fit", good, "--out", "m.npz", *flags).json
    assert summary["limit"] ** 0.5 == pytest.approx(2.6840, abs=5e-5)
    assert el.load("m.npz").limit_ == summary["limit"]


def test_fit_states_a_rate_that_the_rows_cannot_support(cli, good):
    outcome = cli("monitor", "fit", good, "--out", "m.npz", "--false-alarm", "1e-5")
    assert "beyond what 500 training rows can support" in outcome.out


def test_check_writes_what_python_gives(check, good, batch):
    summary = check(batch, "--out", "out", "--json").json
    rows = pd.read_csv(batch, index_col=0)
    expected = el.Monitor().fit(pd.read_csv(good, index_col=0)).statistics(rows)
    written = pd.read_csv("out/verdicts.csv", index_col=0)
    np.testing.assert_allclose(written["score"], expected["score"])
    assert [alarm["id"] for alarm in summary["alarms"]] == list(rows.index[expected["alarm"]])
    assert summary["expected_alarms"] == 10
    assert summary["by_class"]["kind"]["chalky"] == {"rows": 60, "alarms": 60, "rate": 1}
    chalky = written[written["kind"] == "chalky"]
    assert set(chalky["cause_1"] + " " + chalky["direction_1"]) == {"chalkiness high"}
    assert json.loads(Path("out/summary.json").read_text()) == summary


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ((), 0),
        (("--fail-on", "excess"), 1),
        (("--fail-on", "excess", "--where", "kind=good"), 0),
        (("--fail-on", "any", "--where", "kind=good"), 1),
        (("--fail-on", "any", "--where", "grain=B0001"), 0),
    ],
)
def test_exit_status(check, batch, flags, status):
    assert check(batch, *flags).status == status


BROKEN_LINES = """grain,length,width,aspect_ratio,brightness,chalkiness
fine,320,85,3.8,180,0.05
text,320,ERR,3.8,180,0.05
gap,320,,3.8,180,0.05
short,320
empty,,,,,
endless,inf,85,3.8,180,0.05
=cmd\x1b[2J,100,85,3.8,180,0.05
"""


@pytest.mark.parametrize("table", ["rows.csv", "-"])
def test_broken_lines_are_unreadable_and_never_stop_the_check(check, table):
    Path("rows.csv").write_text(BROKEN_LINES)
    outcome = check(table, "--csv", typed=Drip(BROKEN_LINES))
    found = pd.read_csv(io.StringIO(outcome.out), index_col=0)
    assert [verdict[0] for verdict in found["verdict"]] == list("nunuuua")
    assert found.loc["text", "cause_1"] == "width"
    assert found.index[-1] == "'=cmd\\x1b[2J"
    assert "4 rows could not be read" in outcome.err


def test_a_stream_carries_its_history_as_a_file_does(check, batch):
    header, *lines = batch.read_text().splitlines(keepends=True)[:41]
    for name, part in {"all": lines, "early": lines[:20], "late": lines[20:]}.items():
        Path(f"{name}.csv").write_text("".join([header, *part]))
    fit = "--lags", 1, "--run", 2

    def scores(*arguments, **more):
        return pd.read_csv(io.StringIO(check(*arguments, "--csv", fit=fit, **more).out))["score"]

    whole = scores("all.csv")
    np.testing.assert_allclose(scores("-", typed=Drip(Path("all.csv").read_text())), whole)
    np.testing.assert_allclose(scores("late.csv", "--history", "early.csv"), whole[20:])


def test_rows_are_answered_before_the_pipe_closes(cli, good):
    cli("monitor", "fit", good, "--out", "m.npz")
    command = [sys.executable, "-m", "eigenlens", "monitor", "check", "m.npz", "-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as child:
        watchdog = threading.Timer(120, child.kill)
        watchdog.start()
        child.stdin.write("320,85,3.8,180,0.05\n")
        answers = [child.stdout.readline(), child.stdout.readline()]
        child.stdin.write("320,85,3.8,180,0.6\n")
        answers.append(child.stdout.readline())
        child.stdin.close()
        status = child.wait()
        watchdog.cancel()
    assert status == 0
    assert '"normal"' in answers[1]
    assert '"chalkiness","high"' in answers[2]


def test_a_constant_sensor_is_watched_from_the_command_line(cli, good):
    rows = pd.read_csv(good, index_col=0).assign(valve=1)
    rows.to_csv("good.csv")
    rows[:3].assign(valve=[1, 2, 3]).to_csv("new.csv")
    assert cli("monitor", "fit", "good.csv", "--out", "m.npz").status == 0
    alarms = cli("monitor", "check", "m.npz", "new.csv", "--json").json["alarms"]
    assert [alarm["causes"][0]["feature"] for alarm in alarms] == ["valve", "valve"]


def test_refusals(cli, check, good, batch):
    el.save(el.PCA(2).fit(pd.read_csv(good, index_col=0)), "pca.npz")
    Path("verdicts.csv").write_text(batch.read_text())
    for outcome, message in [
        (cli("monitor", "check", "pca.npz", batch), "not a monitor"),
        (check("verdicts.csv", "--out", "."), "also an input"),
        (check(batch, "--out", "pca.npz"), "the results need a folder"),
        (check(batch, "--history", good), "no lags"),
        (check("-", typed=Drip("")), "no rows"),
    ]:
        assert outcome.status == 2
        assert message in outcome.err


def test_the_page_draws_every_figure_and_keeps_text_as_text(cli, good, batch, open_page):
    name = "<b>chalk</b>"
    pd.read_csv(good, index_col=0).rename(columns={"chalkiness": name}).to_csv("good.csv")
    rows = pd.read_csv(batch, index_col=0).rename(columns={"chalkiness": name})[:200]
    rows.iloc[5, 0] = np.inf
    rows.replace({"kind": {"chalky": "<i>x</i>"}}).to_csv("new.csv")
    cli("monitor", "fit", "good.csv", "--out", "m.npz")
    assert cli("monitor", "check", "m.npz", "new.csv", "--out", "out").status == 0
    page = open_page("out/report.html")
    expected = {
        "score-chart": "unreadable",
        "t2-chart": "T²",
        "spe-chart": "SPE",
        "t2-spe-map": "<i>x</i>",
        "score-plot": "PC2",
        "leading-causes": name,
        "detection": "<i>x</i>",
    }
    for figure, text in expected.items():
        plot = page.locator(f'figure[data-name="{figure}"] .plot')
        assert text in plot.text_content()
    top = page.evaluate("document.querySelector('.plot').layout.yaxis.range[1]")
    assert 10**top > pd.read_csv("out/verdicts.csv")["score"].replace(np.inf, 0).max()
