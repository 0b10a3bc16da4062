"""Every page of the command line states a command that runs, and that holds no path."""

import html
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from eigenlens.report.content import Report
from eigenlens.report.page import to_html
from eigenlens.report.reproduce import invoked_with


def stated(page):
    return html.unescape(re.search(r"<pre>(eigenlens .*?)</pre>", page)[1])


def test_paths_keep_only_what_tells_them_apart(tmp_path):
    given = [tmp_path / "sim/a b.csv", tmp_path / "real/a b.csv", f"--out={tmp_path}/new/gap"]
    with invoked_with(["gap", *map(str, given), "--exclude", "mg/l"]):
        page = to_html(Report("", "", {}))
    assert stated(page) == 'eigenlens gap "sim/a b.csv" "real/a b.csv" --out=gap --exclude mg/l'
    assert "Reproduce" not in to_html(Report("", "", {}))


@pytest.mark.parametrize(
    "command",
    [
        "monitor fit {0}/a.csv --out {0}/page.html --false-alarm 5%",
        "monitor check {0}/m.npz {0}/b.csv --out {0}/page.html",
        "gap {0}/a.csv {0}/b.csv --quick --out {0}/page.html",
        "adapt {0}/a.csv {0}/b.csv --out {0}/c.csv --report {0}/page.html",
        "cloud box {0}/a.csv --page {0}/page.html",
    ],
)
def test_the_stated_command_makes_the_same_page(command, cli, tmp_path, monkeypatch):
    (folder := tmp_path / "private").mkdir()
    for seed, name in enumerate("ab"):
        rows = np.random.default_rng(seed).normal(size=(120, 3)) @ np.tri(3)
        pd.DataFrame(rows, columns=list("xyz")).to_csv(folder / f"{name}.csv", index=False)
    cli("monitor", "fit", folder / "a.csv", "--out", folder / "m.npz", "--no-page")
    assert cli(*(word.format(folder) for word in command.split())).status == 0
    page = (folder / "page.html").rename("first.html").read_text("utf-8")
    monkeypatch.chdir(folder)
    assert cli(*shlex.split(stated(page))[1:]).status == 0
    same = (folder / "page.html").read_text("utf-8") == page
    assert (same, "/private" in page) == (True, False)
