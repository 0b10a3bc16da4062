"""A kept model of every estimator, in every format version, still opens and gives what it gave.

To add the files of a new version or estimator: python tests/io/test_released_models.py
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator

import eigenlens as el
from eigenlens.io.models.file import FORMAT_VERSION

FILES = Path(__file__).parents[1] / "files"
ROWS = np.sin(np.outer(np.arange(1, 81), np.arange(1, 7)) ** 1.5) @ np.triu(np.ones((6, 6))) + 9
TARGET = ROWS[::2, ::-1]
LABELLED = pd.DataFrame(ROWS).add_prefix("v").assign(batch=list("abcd") * 20)
PHOTOS = np.sin(np.arange(8 * 42 * 42) ** 1.2).reshape(8, 42, 42) / 2 + 0.5

FITS = {
    "PCA": lambda: el.PCA(2, preprocess="row-sum+log+iqr").fit(ROWS),
    "IncrementalPCA": lambda: el.IncrementalPCA(2, preprocess="iqr").partial_fit(ROWS),
    "ProbabilisticPCA": lambda: el.ProbabilisticPCA(2).fit(np.where(ROWS > 12, np.nan, ROWS)),
    "KernelPCA": lambda: el.KernelPCA(2, kernel="rbf", fit_inverse_transform=True).fit(ROWS),
    "RobustPCA": lambda: el.RobustPCA().fit(ROWS),
    "ResistantPCA": lambda: el.ResistantPCA(2).fit(ROWS),
    "SparsePCA": lambda: el.SparsePCA(2).fit(ROWS),
    "Autoencoder": lambda: el.Autoencoder(2, hidden=(4,), max_steps=300).fit(ROWS),
    "TensorPCA": lambda: el.TensorPCA((1, 2)).fit(ROWS.reshape(-1, 2, 3)),
    "Monitor": lambda: el.Monitor(0.05).fit(ROWS),
    "ImageMonitor": lambda: el.ImageMonitor(0.05, resolution=42).fit(PHOTOS[:6]),
    "Whitener": lambda: el.Whitener().fit(ROWS),
    "CovarianceAligner": lambda: el.CovarianceAligner().fit(ROWS, target=TARGET),
    "SubspaceAligner": lambda: el.SubspaceAligner(2).fit(ROWS, target=TARGET),
    "Aligner": lambda: el.Aligner().fit(ROWS, target=TARGET),
    "MixedPCA": lambda: el.MixedPCA(2).fit(LABELLED),
    "Adjusted": lambda: el.Adjusted(el.PCA(2), "batch", preprocess="top(4)").fit(LABELLED),
    "Adapted": lambda: el.Adapted(el.CovarianceAligner(), el.Monitor(0.05)).fit(
        ROWS, np.ones(len(ROWS)), target=TARGET
    ),
}


def kept(version):
    return [name for name in FITS if (FILES / f"format-{version}" / f"{name}.npz").exists()]


def output(model):
    if isinstance(model, el.ImageMonitor):
        return model.score_samples(PHOTOS[6:])
    if isinstance(model, el.MixedPCA | el.Adjusted):
        return model.transform(LABELLED[:5])
    rows = ROWS[:5].reshape(-1, 2, 3) if isinstance(model, el.TensorPCA) else ROWS[:5]
    alarms = isinstance(model, el.Monitor | el.Adapted)
    return model.decision_function(rows) if alarms else model.transform(rows)


def test_every_estimator_has_a_kept_file():
    public = {name: getattr(el, name) for name in el.__all__ if name[0].isupper()}
    assert {name for name, kind in public.items() if issubclass(kind, BaseEstimator)} == set(FITS)
    assert (len(kept(1)), kept(FORMAT_VERSION)) == (14, list(FITS))


@pytest.mark.parametrize(
    ("name", "version"),
    [(name, version) for version in range(1, FORMAT_VERSION + 1) for name in kept(version)],
)
def test_a_kept_model_gives_what_it_gave(name, version):
    folder = FILES / f"format-{version}"
    model = el.load(folder / f"{name}.npz")
    assert type(model) is getattr(el, name)
    rtol = 1e-5
    if name == "ImageMonitor":
        pytest.importorskip("torch")
        rtol = 0.05  # The backbone runs in bfloat16 on some processors.
    assert_allclose(output(model), np.load(folder / "outputs.npz")[name], rtol=rtol, atol=1e-6)


if __name__ == "__main__":
    folder = FILES / f"format-{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    outputs = dict(np.load(folder / "outputs.npz")) if kept(FORMAT_VERSION) else {}
    models = {name: fit() for name, fit in FITS.items() if name not in outputs}
    outputs |= {name: output(model) for name, model in models.items()}
    np.savez(folder / "outputs.npz", **outputs)
    for name, model in models.items():
        el.save(model, folder / f"{name}.npz")
