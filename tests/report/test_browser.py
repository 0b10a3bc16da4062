"""What people do with a page, by real clicks, taps and keys.

Opening a page is the cost, so each test does several tasks.
"""

import re

import numpy as np
import pandas as pd
import pypdfium2 as pdfium
import pytest
from numpy.testing import assert_allclose

import eigenlens as el

NASTY = "<b>x</b></script>%{y}"
FORMULA = "=1+1"
SCORES = "[data-name=scores] .plot"


@pytest.fixture(scope="module")
def study(wine_csv, tmp_path_factory):
    """The wines, with awkward names, a planted cell, and a label that goes with PC7."""
    table = el.read_table(wine_csv)
    frame = table.values.rename(columns={"hue": NASTY}, index={"W050": NASTY, "W002": FORMULA})
    frame.loc[NASTY, NASTY] = 3.25
    seventh = el.PCA(7, preprocess="standardize").fit_transform(frame)[:, 6]
    frame["cultivar"] = table.labels["cultivar"].replace("A", NASTY).to_numpy()
    frame["day"] = np.array(["D10", "D2", "D1"])[np.digitize(seventh, [-0.3, 0.3])]
    analysis = el.analyze(frame, n_components=3, quick=True)
    analysis.to_html(path := tmp_path_factory.mktemp("page") / "report.html")
    return path, analysis, frame, seventh


def pixel(page, plot, name):
    """Where on the screen the point or bar with this name is."""
    page.locator(plot).scroll_into_view_if_needed()
    script = """(plot, name) => {
        const plain = (x) => new DOMParser().parseFromString(x, "text/html").body.textContent;
        for (const trace of plot.data) {
            const at = [...(trace.hovertext ?? [])].map(plain).indexOf(name);
            const { xaxis, yaxis } = plot._fullLayout, box = plot.getBoundingClientRect();
            if (at >= 0) return [box.x + xaxis._offset + xaxis.c2p(trace.x[at]),
                                 box.y + yaxis._offset + yaxis.c2p(trace.y[at])];
        }
    }"""
    return page.locator(plot).evaluate(script, name)


def click(page, plot, name):
    page.mouse.move(*pixel(page, plot, name))
    page.locator(f"{plot} .hovertext").first.wait_for()
    page.mouse.down()
    page.mouse.up()


def boxes(page, selector):
    script = """all => all.map(x => x.getBoundingClientRect())
        .map(x => [x.left, x.top, x.right, x.bottom])"""
    return np.reshape(page.eval_on_selector_all(selector, script), (-1, 4))


def overlap(first, second):
    a, b = first[:, None], second[None]
    return ((a[..., :2] < b[..., 2:]) & (b[..., :2] < a[..., 2:])).all(axis=-1)


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")


def assert_legible(page):
    """Names cover no point and no other name, and the toolbar covers nothing."""
    names, points = (
        boxes(page, f"{SCORES} .names text"),
        boxes(page, f"{SCORES} .scatterlayer .point"),
    )
    # The box of a line of text is taller than its letters.
    names += [0, 2, 0, -2]
    assert len(points) == 178
    assert not overlap(names, points).any()
    assert overlap(names, names).sum() == len(names) > 0
    covered = boxes(page, ".legend, .gtitle, .xtitle, .ytitle, .cbtitle, .menus")
    assert not overlap(boxes(page, ".modebar"), covered).any()


def test_a_sample_and_a_variable_are_chosen_everywhere(study, open_page):
    path, _, frame, _ = study
    page = open_page(path)
    figure, findings = boxes(page, SCORES)[0], boxes(page, ".headline li")
    assert len(findings) == 4
    assert figure[2] < findings[:, 0].min()
    assert max(figure[3], findings[:, 3].max()) < 900

    click(page, "[data-name=residuals] .plot", NASTY)
    assert page.inner_text("[data-kind=sample] h2") == NASTY
    assert "breaks the common pattern" in page.inner_text("[data-kind=sample]")
    cause = texts(page, "[data-name=causes] tbody tr:first-child td")
    assert cause[:2] == [NASTY, "3.25"]
    assert_allclose(float(cause[3]), frame[NASTY].quantile(0.975), 1e-3)
    for name in ("scores", "biplot", "residuals"):
        plot = f"figure[data-name={name}] .plot"
        at, (ring, _) = pixel(page, plot, NASTY), boxes(page, f"{plot} .chosen circle")
        assert_allclose((ring[:2] + ring[2:]) / 2, at, atol=1.5)
    settled(page)
    assert page.locator("[data-name=scores-3d] .plot").evaluate("x => x.data.at(-1).x.length") == 1

    # By keyboard alone.
    page.keyboard.press("Escape")
    assert page.locator("aside").is_hidden()
    page.get_by_role("searchbox").focus()
    page.keyboard.type("PHENOLS")
    assert texts(page, "search button") == [
        "total_phenols variable",
        "nonflavanoid_phenols variable",
    ]
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    shades = page.locator(SCORES).evaluate("x => Array.from(x.data[0].marker.color)")
    assert_allclose(shades, frame["nonflavanoid_phenols"])
    assert page.text_content(f"{SCORES} .cbtitle") == "nonflavanoid_phenols"
    assert page.locator("figure[data-name=loadings] .chosen circle").count() == 2
    page.get_by_role("searchbox").fill("nobody")
    assert "No sample or variable" in page.inner_text("search ul")

    click(page, "[data-name=correlation-circle] .plot", "proline")
    assert page.inner_text("[data-kind=variable] h2") == "proline"
    page.get_by_label("Close the variable").click()
    settled(page)
    assert texts(page, f"{SCORES} .legendtext") == [NASTY, "B", "C"]
    assert page.locator("main b, aside b").count() == 0


def test_menus_legend_tables_and_history(study, open_page):
    path, analysis, _, seventh = study
    page = open_page(path)
    figure = page.locator("figure[data-name=scores]")
    assert texts(page, f"{SCORES} .names text") == [NASTY, "B", "C"]
    figure.get_by_label("Names").check()
    assert len(texts(page, f"{SCORES} .names text")) > 50
    assert_legible(page)
    figure.get_by_label("Names").uncheck()

    page.locator(f"{SCORES} .legendtoggle").nth(1).click()
    page.wait_for_url(re.compile("hidden=B"))
    assert "PC7" in page.inner_text("#findings")
    figure.get_by_label("y axis").select_option("PC7")

    def assert_view(component):
        assert texts(page, f"{SCORES} .names text") == [NASTY, "C"]
        assert page.locator(f"{SCORES} .scatterlayer .point").count() == 59 + 48
        assert page.text_content(f"{SCORES} .ytitle").startswith(component)
        menus = page.eval_on_selector_all("[data-key=y]", "all => all.map(x => x.value)")
        assert set(menus) == {component}

    assert_view("PC7")
    drawn = page.locator(SCORES).evaluate("x => Array.from(x.data[0].y)")
    assert_allclose(drawn, seventh[:59], atol=1e-6)
    page.reload()
    settled(page)
    assert_view("PC7")
    assert page.text_content("[data-name=biplot] .ytitle").startswith("PC7")
    page.go_back()
    assert_view("PC2")
    figure.get_by_label("Colour").select_option("day")
    figure.get_by_label("Shape").select_option("cultivar")
    assert texts(page, f"{SCORES} .legendtext")[:5] == [
        "D1",
        "D2",
        "D10",
        f"cultivar: {NASTY}",
        "cultivar: B",
    ]
    with page.expect_download() as download:
        figure.locator(".modebar-btn").first.click()
    assert download.value.suggested_filename == "scores.svg"
    assert ">D10</text>" in download.value.path().read_text()

    table = page.locator(".listing[data-name=scores]")
    for _ in ("rising", "falling"):
        table.get_by_role("button", name="PC1").click()
    assert table.locator("td").first.inner_text() == analysis.scores["PC1"].idxmax()
    with page.expect_download() as download:
        table.get_by_text("Download CSV").click()
    saved = pd.read_csv(download.value.path(), index_col=0).rename(index={f"'{FORMULA}": "kept"})
    expected = analysis.scores.rename(index={FORMULA: "kept"}).sort_values("PC1", ascending=False)
    assert saved.index.tolist() == expected.index.tolist()
    assert_allclose(saved[expected.columns], expected)
    table.get_by_label("Filter").fill("w17")
    assert table.locator("output").inner_text() == "1 to 9 of 9"
    table.get_by_role("button", name="W171").click()
    assert page.inner_text("[data-kind=sample] h2") == "W171"


def test_on_a_phone(study, open_page):
    page = open_page(study[0], phone=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator(SCORES).evaluate("x => x._fullLayout.xaxis._length") > 280
    assert_legible(page)
    page.touchscreen.tap(*pixel(page, SCORES, "W004"))
    assert page.inner_text("[data-kind=sample] h2") == "W004"
    assert boxes(page, "td, th")[:, 2].max() <= 390
    page.get_by_label("Close the sample").tap()
    page.get_by_role("searchbox").fill("w12")
    page.locator("search button").nth(2).tap()
    assert page.inner_text("[data-kind=sample] h2") == "W122"
    page.get_by_label("Close the sample").tap()

    device = page.context.new_cdp_session(page)
    for plot in (SCORES, "[data-name=scores-3d] .plot"):
        page.locator(plot).evaluate("x => x.scrollIntoView({ block: 'center' })")
        before = page.evaluate("scrollY")
        for kind, y in [
            ("Start", 500),
            *(("Move", y) for y in range(480, 340, -20)),
            ("End", None),
        ]:
            touches = [{"x": 200, "y": y}] if y else []
            device.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches}
            )
        page.wait_for_function(f"() => scrollY > {before + 50}")


def test_it_prints_whole(study, open_page, tmp_path):
    page = open_page(study[0])
    figures = page.locator("figure").count()
    sheets = list(pdfium.PdfDocument(page.pdf()))
    printed = [sheet.get_textpage().get_text_range() for sheet in sheets]
    assert re.findall(r"Loading on PC(\d)(?! \()", " ".join(printed)) == ["1", "2", "3"]
    for heading in texts(page, "main h2"):
        assert not any(text.strip().endswith(f"\n{heading}") for text in printed)
    (sheet,) = (x for x, text in zip(sheets, printed, strict=True) if "3D score plot" in text)
    images = [
        x.get_bitmap(render=True).to_pil()
        for x in sheet.get_objects()
        if isinstance(x, pdfium.PdfImage)
    ]
    pixels = np.vstack([np.array(x.convert("RGB")).reshape(-1, 3) for x in images]).astype(int)
    assert (np.ptp(pixels, axis=1) > 100).sum() > 1000  # The coloured points.
    assert page.locator("figure").count() == figures


def test_without_scripts(study, open_page):
    page = open_page(study[0], scripts=False)
    text = page.inner_text("body")
    assert all(words in text for words in ("Scripts are off", "Parallel analysis", "Cumulative"))
    assert page.locator("figure").first.is_hidden()


def test_in_a_notebooks_frame(open_page, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 2)), list("abcdefghi"))
    inner = el.analyze(frame, n_components=1, quick=True)._repr_html_()
    (tmp_path / "book.html").write_text(
        f'<meta charset="utf-8"><body aria-busy="false">{inner}', "utf-8"
    )
    page = open_page(tmp_path / "book.html").frame_locator("iframe")
    page.locator("body[aria-busy=false]").wait_for()
    page.get_by_role("searchbox").fill("c")
    page.get_by_role("searchbox").press("Enter")
    assert page.locator("[data-kind=sample] h2").inner_text() == "c"
    assert page.locator(f"{SCORES} .chosen circle").count() == 2


def test_groups_are_named_when_the_first_drawing_is_the_last(open_page, shared_data, cli, tmp_path):
    """No made-up table has been found that Plotly draws so."""
    table, sheet = (shared_data / "six_views" / x for x in ("abundances.tsv", "samples.tsv"))
    flags = "--samples-in-columns", "--preprocess", "log1p+iqr", "--quick", "--out", "out"
    cli("analyze", table, "--metadata", sheet, *flags)
    page = open_page(tmp_path / "out" / "report.html", viewport={"width": 1200, "height": 1400})
    assert texts(page, f"{SCORES} .names text") == ["Control", "Mild", "Severe"]
