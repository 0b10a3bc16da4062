"""The caller's BLAS limit is theirs. Each case runs in a process that no test has limited."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

PREAMBLE = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np, pandas as pd, scipy.linalg, threadpoolctl, eigenlens as el
def now():
    return {x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"}
X, before = np.random.default_rng(0).normal(size=(100_000, 30)), now()
"""
CASES = {
    "two threads": """
with ThreadPoolExecutor(2) as pool:
    for _ in range(10):
        list(pool.map(lambda _: el.PCA(3).fit(X), range(2)))
        assert now() == before
""",
    "two threads under the caller's limit": """
with threadpoolctl.threadpool_limits(3), ThreadPoolExecutor(1) as pool:
    for _ in range(10):
        other = pool.submit(el.PCA(3).fit, np.vstack([X, X]))
        el.PCA(3).fit(X), other.result()
        assert now() == {3}
""",
    "dask": """
import dask.array as da
for _ in range(5):
    el.PCA(3).fit(da.from_array(X, chunks=(25_000, -1)))
    assert now() == before
""",
    "a limit set later in another thread": """
el.PCA(3).fit(X)
def limited():
    with threadpoolctl.threadpool_limits(1):
        return now()
assert ThreadPoolExecutor(1).submit(limited).result() == {1}
""",
    "the caller's loop and function": """
import os
os.mkdir("parts")
for number in range(6):
    pd.DataFrame(X[:20, :3], columns=[*"abc"]).to_parquet(f"parts/{number}.parquet")
table = el.scan_table("parts")
assert [now() for _ in table.blocks()] == [before] * 6
assert list(table.map(lambda _: now())) == [before] * 6
""",
    "an error that is kept": """
X[90_000, 3] = np.nan
try:
    el.PCA(3).fit(X)
except el.InputError as error:
    kept = error
assert kept and now() == before
""",
}


@pytest.mark.parametrize("case", CASES)
def test_the_limit_is_left_as_it_was(case, tmp_path):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    done = subprocess.run(
        [sys.executable, "-c", PREAMBLE + CASES[case]],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("variable", ["VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"])
def test_a_blas_that_cannot_be_asked_is_limited_by_its_variable(variable, monkeypatch):
    from eigenlens.core import threads

    monkeypatch.setattr(threads, "_libraries", lambda _: SimpleNamespace(lib_controllers=[]))
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setenv(variable, "1")
    with threads.single_blas() as workers:
        assert workers == 1
