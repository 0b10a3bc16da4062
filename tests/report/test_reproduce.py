"""Every page of the command line states a command that runs, and that holds no path."""

import html
import re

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
