"""Users' text stays text in every renderer."""

import json

import numpy as np

from eigenlens.plot.chart import Axis, Chart, Points
from eigenlens.plot.private_figure import as_plotly
from eigenlens.report.content import Figure, Finding, Grid, Report, Section
from eigenlens.report.page import write_page
from eigenlens.report.summary import to_json
from eigenlens.report.terminal import print_report

NASTY = "<b>x</b></script>[red]%{y}&amp;"
CHART = Chart([Points(np.arange(3), np.ones(3), name=NASTY)], Axis(NASTY), Axis())
REPORT = Report(
    NASTY,
    "\x1b[2J",
    {"value": np.array([np.nan, 1])},
    [Finding("topic", NASTY)],
    [Grid([NASTY, "n"], [[NASTY, 1200]])],
    sections=lambda: [Section(NASTY, [Figure("line", CHART, NASTY)])],
)


def test_terminal(capsys):
    print_report(REPORT)
    printed = capsys.readouterr().out
    assert printed.count(NASTY) == 4
    assert "\x1b" not in printed


def test_json_is_strict():
    assert json.loads(to_json(REPORT))["value"] == [None, 1]


def test_page(open_page, tmp_path):
    write_page(REPORT, tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    for selector in ("h1", ".findings li", "td", "figcaption", ".xtitle", ".legendtext"):
        assert page.locator(selector).first.text_content() == NASTY
    assert page.locator(".scatterlayer .point").count() == 3
    buttons = " ".join(
        page.eval_on_selector_all(".modebar-btn", "b => b.map(x => x.dataset.title)")
    )
    assert "Download" in buttons
    assert not any(word in buttons.lower() for word in ("share", "cloud"))


def test_a_figure_does_not_offer_to_upload_itself():
    assert '"showSendToCloud": false' in as_plotly(CHART).to_html(include_plotlyjs=False)
