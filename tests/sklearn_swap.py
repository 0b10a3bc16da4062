"""A pytest plugin that runs scikit-learn's own tests on our classes.

EIGENLENS_SWAP names the class; EIGENLENS_OUTCOMES is a file that receives each test's outcome.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

_outcomes = {}


def pytest_configure():
    import sklearn.decomposition

    import eigenlens

    name = os.environ["EIGENLENS_SWAP"]
    setattr(sklearn.decomposition, name, getattr(eigenlens, name))


def pytest_runtest_logreport(report):
    if report.when == "call" or report.failed:
        _outcomes[report.nodeid.split("::")[-1]] = report.outcome


def pytest_sessionfinish():
    Path(os.environ["EIGENLENS_OUTCOMES"]).write_text(json.dumps(_outcomes))


def run_sklearn_tests(module, class_name, folder):
    """Run one of scikit-learn's test modules; give the names that passed and that failed."""
    outcomes = folder / "outcomes.json"
    settings = {
        "EIGENLENS_SWAP": class_name,
        "EIGENLENS_OUTCOMES": str(outcomes),
        "PYTHONPATH": str(Path(__file__).parent),
        "OPENBLAS_NUM_THREADS": "1",
    }
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", "-p", "sklearn_swap"]
    command += ["-p", "no:cacheprovider", "--pyargs", f"sklearn.decomposition.tests.{module}"]
    subprocess.run(command, cwd=folder, env=os.environ | settings, check=False)
    found = json.loads(outcomes.read_text())
    return tuple([name for name in found if found[name] == kind] for kind in ("passed", "failed"))
