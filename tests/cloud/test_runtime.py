"""The kernels under threads, forks and awkward installs."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import eigenlens as el
from eigenlens.cloud import estimate_normals
from tests.cloud.shapes import wavy

POINTS = wavy(40_000)


def python(code, **environment):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_threads_change_nothing():
    with threadpool_limits(1):
        expected = estimate_normals(POINTS).normals
    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        for found in pool.map(estimate_normals, [POINTS] * 4):
            assert_array_equal(found.normals, expected)


def _normals_of(path):
    return estimate_normals(el.cloud.read(path)).normals


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_reads_laz_and_runs_the_kernels(tmp_path):
    el.cloud.write(tmp_path / "a.laz", POINTS)
    with threadpool_limits(2):
        expected = _normals_of(tmp_path / "a.laz")
        child = multiprocessing.get_context("fork").Process(
            target=lambda: assert_array_equal(_normals_of(tmp_path / "a.laz"), expected),
            daemon=True,
        )
        child.start()
        child.join(120)
    assert child.exitcode == 0


def test_an_install_with_nowhere_to_cache_still_works():
    # Permissions do not bind the administrator, so the probe that Numba writes with is refused.
    code = (
        "import tempfile, numpy, eigenlens as el\n"
        "def refuse(*_, **__): raise PermissionError('read-only')\n"
        "tempfile.TemporaryFile = refuse\n"
        "print(abs(el.cloud.estimate_normals(numpy.eye(3) * [1, 1, 0]).normals[0]))\n"
        "from eigenlens.cloud.kernels.tree import _grow; print(_grow.stats.cache_path)"
    )
    assert python(code).split("\n")[:2] == ["[0. 0. 1.]", "None"]


def test_a_second_process_loads_the_cached_kernels():
    estimate_normals(POINTS[:50])
    code = (
        "import numpy, eigenlens as el; el.cloud.estimate_normals(numpy.eye(3))\n"
        "from eigenlens.cloud.kernels import local_pca, neighbourhoods, tree\n"
        "kernels = neighbourhoods._nearest, local_pca._solve, tree._grow\n"
        "print(sum(len(x.stats.cache_misses) for x in kernels))"
    )
    assert python(code) == "0\n"


def test_a_plain_plane_or_box_loads_neither_scipy_sparse_nor_pandas():
    code = (
        "import sys, numpy, eigenlens as el\n"
        "el.cloud.fit_plane(numpy.eye(3)), el.cloud.oriented_box(numpy.eye(3))\n"
        "print(sorted({'scipy.sparse', 'scipy.special', 'pandas'} & set(sys.modules)))"
    )
    assert python(code) == "[]\n"


def test_planes_and_boxes_need_no_extra_and_normals_name_it():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['numba', 'laspy', 'lzf', 'trimesh']))\n"
        "import numpy, eigenlens as el\n"
        "el.cloud.fit_plane(numpy.eye(3), robust=True), el.cloud.oriented_box(numpy.eye(3))\n"
        "try: el.cloud.estimate_normals(numpy.eye(3))\n"
        "except ImportError as error: print(error)"
    )
    assert python(code) == 'this needs numba; install it with: pip install "eigenlens[cloud]"\n'
