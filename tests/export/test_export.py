"""Each export gives what ``transform`` gives, and needs no eigenlens."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eigenlens as el

runtime = pytest.importorskip("onnxruntime")

RANDOM = np.random.default_rng(0)
MIXING = RANDOM.normal(size=(12, 12)) / 6
ROWS, NEW, OTHER = np.float32(np.exp(RANDOM.normal(size=(3, 120, 12)) @ MIXING + np.arange(12) / 4))
CLASSES = ROWS[:, 0] > np.median(ROWS[:, 0])

EVERYWHERE = [
    *("center", "standardize", "uncentered", "log+pareto", "log2+iqr", "log10+range", "log1p"),
    *("sqrt", "l2+uncentered", "snv", "standardize+row-center", "savgol(5,2,1)", "top(7)"),
]
ONLY_GRAPHS = ["row-sum+log1p", "clr", "msc", "half-min+log2", "observed(0.5)+top(9)+clr"]

MODELS = {
    "whitened": lambda: el.PCA(3, whiten=True).fit(ROWS),
    "incremental": lambda: el.IncrementalPCA(3).partial_fit(ROWS),
    "probabilistic": lambda: el.ProbabilisticPCA(3).fit(ROWS),
    "resistant": lambda: el.ResistantPCA(2).fit(ROWS),
    "sparse": lambda: el.SparsePCA(2).fit(ROWS),
    "tensor": lambda: el.TensorPCA(2).fit(ROWS),
    "zca": lambda: el.Whitener(preprocess="top(8)+standardize").fit(ROWS),
    "wide zca": lambda: el.Whitener(shrinkage="auto").fit(ROWS[:8]),
    "coral": lambda: el.CovarianceAligner(preprocess="log1p+iqr").fit(ROWS, target=2 * OTHER),
    "wide coral": lambda: el.CovarianceAligner(preprocess="top(11)").fit(ROWS[:8], target=NEW[:7]),
    "subspace": lambda: el.SubspaceAligner(4).fit(ROWS, target=2 * OTHER),
    "mean": lambda: el.Aligner("mean").fit(ROWS, target=OTHER + 3),
    "classes": lambda: el.Aligner(preprocess="standardize").fit(ROWS, CLASSES, target=3 * OTHER),
}


def by_onnx(model, rows, **options):
    session = runtime.InferenceSession(model.to_onnx(**options).SerializeToString())
    return session.run(None, {"X": rows})[0]


def by_torch(model, rows):
    return model.to_torch()(pytest.importorskip("torch").tensor(rows)).numpy()


def by_sklearn(model, rows):
    pipeline = model.to_sklearn()
    assert {type(step).__module__.split(".")[0] for _, step in pipeline.steps} == {"sklearn"}
    return pipeline.transform(rows)


def by_skl2onnx(model, rows):
    converted = pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx(
        model.to_sklearn(), rows[:1]
    )
    return runtime.InferenceSession(converted.SerializeToString()).run(None, {"X": rows})[0]


def check(run, model, rows=NEW):
    expected, found = model.transform(rows.astype(float)), run(model, rows)
    assert_allclose(found, expected, rtol=0, atol=5e-6 * np.abs(expected).max())


@pytest.mark.parametrize("run", [by_onnx, by_torch, by_sklearn, by_skl2onnx])
@pytest.mark.parametrize("recipe", EVERYWHERE)
def test_recipes_that_every_target_holds(recipe, run):
    model = el.PCA(4, preprocess=recipe).fit(ROWS)
    if run is by_skl2onnx and "log" in recipe:
        with pytest.raises(RuntimeError, match="FunctionTransformer"):
            run(model, NEW)
    else:
        check(run, model)


@pytest.mark.parametrize("recipe", ONLY_GRAPHS)
def test_recipes_that_scikit_learn_lacks_are_refused_there_by_name(recipe):
    model = el.PCA(4, preprocess=recipe).fit(np.where(ROWS < 0.6, 0, ROWS))
    with pytest.raises(el.InputError, match=r'no class for the step "(row-sum|clr|msc|half-min)"'):
        model.to_sklearn()
    for run in (by_onnx, by_torch):
        check(run, model, np.where(NEW < 0.6, 0, NEW))


@pytest.mark.parametrize("name", MODELS)
def test_models(name):
    model = MODELS[name]()
    for run in (by_onnx, by_sklearn, by_torch):
        check(run, model)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid", "linear"])
def test_kernels(kernel):
    check(by_onnx, el.KernelPCA(3, kernel=kernel, gamma=0.002).fit(ROWS))


def test_a_large_offset_and_a_constant_column_cost_nothing():
    rows = np.c_[ROWS + np.float32(1e5), np.ones(len(ROWS), np.float32)]
    model = el.PCA(3, preprocess="standardize").fit(rows.astype(float))
    check(by_onnx, model, rows)
    exact = by_onnx(model, rows.astype(float), dtype="float64")
    assert_allclose(exact, model.transform(rows.astype(float)), atol=1e-9)
    assert_allclose(model.to_sklearn().inverse_transform(exact), model.inverse_transform(exact))


def test_what_has_no_formula_is_refused_by_name():
    with pytest.raises(el.InputError, match='"median-ratio" cannot be exported'):
        el.PCA(2, preprocess="median-ratio").fit(ROWS).to_onnx()
    with pytest.raises(el.InputError, match="RobustPCA has no closed formula"):
        el.RobustPCA().fit(ROWS[:30]).to_sklearn()


@pytest.mark.filterwarnings("ignore:X has feature names")
def test_an_export_keeps_the_names_and_ignores_a_later_fit():
    frame = pd.DataFrame(ROWS).add_prefix("c")
    model = el.PCA(2).fit(frame)
    pipeline, expected = model.to_sklearn(), model.transform(frame)
    facts = {x.key: json.loads(x.value) for x in model.to_onnx().metadata_props}
    assert facts == {"columns": list(frame.columns)}
    model.components_[:] = 0
    assert_allclose(pipeline.set_output(transform="pandas").transform(frame), expected, atol=1e-4)
    with pytest.raises(ValueError, match="feature names"):
        pipeline.transform(frame.iloc[:, ::-1])


WITHOUT_EIGENLENS = """
import pickle, sys
sys.modules["eigenlens"] = None
import numpy as np, onnxruntime, torch
rows = np.load("rows.npy")
np.save("found.npy", [
    onnxruntime.InferenceSession("m.onnx").run(None, {"X": rows})[0],
    torch.load("m.pt", weights_only=False)(torch.tensor(rows)).numpy(),
    pickle.load(open("m.pkl", "rb")).transform(rows),
])
"""


def test_the_commands_files_run_without_eigenlens(cli):
    pytest.importorskip("torch")
    model = el.PCA(3, preprocess="top(9)+log1p+snv+standardize").fit(ROWS)
    el.save(model, "m.npz")
    np.save("rows.npy", NEW)
    for name in ("m.onnx", "m.pt", "m.pkl"):
        assert cli("export", "m.npz", "--out", name, "--json").json["n_features"] == 12
    subprocess.run([sys.executable, "-c", WITHOUT_EIGENLENS], check=True)
    assert_allclose(np.load("found.npy"), [model.transform(NEW)] * 3, atol=2e-5)
    assert type(pickle.loads(Path("m.pkl").read_bytes())).__name__ == "Pipeline"


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--out", "m.txt"], ".onnx, .pt or .pkl"), (["--out", "m.pkl"], '"clr"')],
)
def test_a_refused_export_writes_nothing(cli, flags, message):
    el.save(el.PCA(2, preprocess="clr").fit(ROWS), "m.npz")
    outcome = cli("export", "m.npz", *flags)
    assert (outcome.status, [path.name for path in Path().iterdir()]) == (2, ["m.npz"])
    assert message in outcome.err
