"""The page in a browser: its size, when it can be used, and how soon it answers. Needs Chromium.

python benchmarks/pages.py [wine | tall | wide ...]
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import duration, power_law, print_header, print_row
from playwright.sync_api import sync_playwright

import eigenlens as el

# From Enter in the search field to the second frame after it, when the first has been painted.
ANSWER = """(name) => new Promise((done) => {
    const field = document.querySelector("input[type=search]"), start = performance.now();
    field.value = name;
    field.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
    requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now() - start)));
})"""
DRAWN = "() => document.querySelector('.plot .names') && performance.now()"


def planted(rows, columns):
    frame = pd.DataFrame(power_law(rows, columns, decay=1)).add_prefix("variable ")
    return frame.assign(group=np.resize(list("abc"), rows))


TABLES = {
    "wine": lambda: Path(__file__).parent.parent / "examples" / "wine.csv",
    "tall": lambda: planted(1_000_000, 12),
    "wide": lambda: planted(100, 50_000),
}


def measured(browser, analysis, path):
    start = time.perf_counter()
    analysis.to_html(path)
    made = time.perf_counter() - start
    page = browser.new_page(offline=True)
    page.goto(path.as_uri(), wait_until="commit")
    usable = page.wait_for_function(DRAWN).json_value()
    answers = []
    for kind in ("sample", "variable"):
        page.wait_for_selector("body[aria-busy=false]")
        names = page.evaluate(
            "async (kind) => (await import('data')).catalogues[kind].slice(0, 5)", kind
        )
        answers.append(np.median([page.evaluate(ANSWER, name) for name in names]))
    page.close()
    times = [duration(milliseconds / 1000) for milliseconds in (usable, *answers)]
    return [f"{path.stat().st_size / 1e6:.1f} MB", duration(made), *times]


if __name__ == "__main__":
    print_header("Table", "Page", "Made in", "First figure", "A sample", "A variable")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch:
        flags = ["--disable-background-networking", "--enable-unsafe-swiftshader"]
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        for name in sys.argv[1:] or TABLES:
            result = el.analyze(TABLES[name](), n_components=5, quick=True)
            shape = f"{len(result.scores):,} x {len(result.loadings):,}"
            print_row([shape, *measured(chromium, result, Path(scratch, "page.html"))])
