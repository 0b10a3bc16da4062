"""Fixtures that tests in several folders share."""

import json
import os
import shutil
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from eigenlens.cli.main import main
from eigenlens.core.errors import MissingExtraError

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "quick",
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """The extra "test" leaves PyTorch out, so a test ends where the product first asks for it."""
    try:
        return (yield)
    except MissingExtraError as error:
        if "needs torch" not in str(error) or find_spec("torch"):
            raise
        pytest.skip("the rest of the test needs PyTorch")


@pytest.fixture(autouse=True, scope="session")
def _one_thread_per_worker():
    """Parallel test workers already fill the cores. Tests of threading set their own limit."""
    import scipy.linalg  # noqa: F401  (a library must be loaded to be limited)

    with threadpool_limits(1 if "PYTEST_XDIST_WORKER" in os.environ else None):
        yield


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public reference data, which may not be redistributed.

    Once ``EIGENLENS_TEST_DATA`` names it, a test that cannot have it fails and does not skip.
    """
    named = os.environ.get("EIGENLENS_TEST_DATA")
    folder = Path(named or ROOT.parent / "shared" / "data")
    if not folder.is_dir():
        if named:
            pytest.fail(f"EIGENLENS_TEST_DATA names {named}, which is no folder")
        pytest.skip("the reference data is absent; point EIGENLENS_TEST_DATA at it")
    return folder.resolve()


@pytest.fixture(scope="session")
def wine_csv():
    return ROOT / "examples" / "wine.csv"


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command in this process, inside an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def _browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("no Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--enable-unsafe-swiftshader"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def open_page(_browser):
    """Open an HTML file in Chromium, on a desktop or a ``phone``, and wait for its figures.

    The test fails on a console error or a network request.
    """
    contexts, faults = [], []

    def watch_request(request):
        if not request.url.startswith(("file:", "data:", "blob:")):
            faults.append(request.url)

    def open_(path, *, phone=False, scripts=True, **options):
        size = {"width": 390, "height": 844} if phone else {"width": 1200, "height": 900}
        device = {"viewport": size, "has_touch": phone, "is_mobile": phone, **options}
        contexts.append(_browser.new_context(offline=True, java_script_enabled=scripts, **device))
        page = contexts[-1].new_page()
        page.set_default_timeout(90_000)
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", watch_request)
        page.goto(Path(path).resolve().as_uri())
        if scripts:
            page.wait_for_selector("body[aria-busy=false]")
        return page

    yield open_
    for context in contexts:
        context.close()
    assert faults == []
