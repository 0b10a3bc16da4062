"""Output that is redirected on Windows has a code page, which lacks most characters."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd

import eigenlens as el


def run(folder, *words):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, "-m", "eigenlens", *words]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False)


def test_any_name_can_be_printed_and_csv_is_utf_8(tmp_path):
    random = np.random.default_rng(0)
    good = pd.DataFrame(
        random.normal(size=(400, 3)) @ random.normal(size=(3, 3)), columns=["δ13C", "p", "q"]
    )
    good.to_csv(tmp_path / "good.csv", index=False)
    good[:2].mul(0).set_axis(["Łódź-1", "Café"]).rename_axis("id").to_csv(tmp_path / "new.csv")
    el.save(el.Monitor().fit(good), tmp_path / "monitor.npz")
    assert run(tmp_path, "analyze", "good.csv", "--quick").returncode == 0
    checked = run(
        tmp_path, "monitor", "check", "monitor.npz", "new.csv", "--csv", "--fail-on", "any"
    )
    assert checked.returncode == 0
    assert [x.split(",")[0] for x in checked.stdout.decode().splitlines()[1:]] == [
        '"Łódź-1"',
        '"Café"',
    ]
