"""``analyze`` on a file that it scans gives the model and scores of the file read whole."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from eigenlens.commands.pca import analyze
from eigenlens.io.tables.scan import open as scan
from tests.reference import with_spectrum


@pytest.mark.parametrize("hole", [False, True])
def test_scanned_and_whole_agree(cli, monkeypatch, hole):
    frame = pd.DataFrame(with_spectrum(3000, 6, [5, 3, 1, 1, 1, 1]) + 50).add_prefix("x")
    frame.index = pd.Index([f"s{i}" for i in range(3000)], name="id")
    if hole:
        frame.iloc[2998, 1] = np.nan
    frame.to_csv("big.csv")
    frame.assign(side=np.where(frame["x0"] > 50, "up", "down"))[["side"]].to_csv("sheet.csv")
    flags = ["big.csv", "-k", 2, "--metadata", "sheet.csv", "--json", "--quick", "--out"]
    whole = cli("analyze", *flags, "whole").json
    monkeypatch.setattr(scan, "LARGE_BYTES", 1)
    monkeypatch.setattr(scan, "LARGE_TEXT_BYTES", 1)
    monkeypatch.setattr(analyze, "_MOST_SAMPLED_ROWS", 200)
    scanned = cli("analyze", *flags, "scanned").json

    assert any("random 200" in note for note in scanned["notes"])
    for key in ("n_samples", "n_missing", "method", "labels"):
        assert scanned[key] == whole[key]
    assert_allclose(scanned["explained_variance"], whole["explained_variance"], rtol=1e-5)
    scores = [pd.read_csv(f"{name}/scores.csv", index_col=0) for name in ("whole", "scanned")]
    pd.testing.assert_frame_equal(*scores, atol=1e-4)
