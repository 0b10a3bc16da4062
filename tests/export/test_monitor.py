"""A monitor's exported score is the one that it compares with its limit."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eigenlens as el

runtime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore::eigenlens.UnsupportedRateWarning")

RANDOM = np.random.default_rng(0)
GOOD = RANDOM.normal(size=(500, 6)) @ RANDOM.normal(size=(6, 6)) + 50
TWO_MODES = GOOD + 30 * (RANDOM.random((500, 1)) < 0.4)
SKEWED = RANDOM.exponential(size=(600, 4))
WIDE = RANDOM.normal(size=(30, 40))

MONITORS = {
    "plain": (GOOD, {"preprocess": "log+standardize"}, None),
    "wide": (WIDE, {}, None),
    "modes": (TWO_MODES, {"modes": 2}, "modes"),
    "tails": (SKEWED, {"modes": 1}, "tails"),
    "constant": (np.c_[GOOD, np.full(500, 0.1)], {"preprocess": "top(7)"}, "constant columns"),
    "either": (GOOD, {"statistic": "either", "n_components": 2}, "either"),
    "spe": (GOOD, {"statistic": "spe", "n_components": 2}, "spe"),
    "updated": (GOOD, {}, "updates"),
}


def run(monitor, rows):
    session = runtime.InferenceSession(monitor.to_onnx().SerializeToString())
    assert json.loads(session.get_modelmeta().custom_metadata_map["limit"]) == monitor.limit_
    return session.run(["score"], {"X": rows})[0]


@pytest.mark.parametrize("name", MONITORS)
def test_scores(name):
    good, options, lacking = MONITORS[name]
    monitor = el.Monitor(0.05, row_order="shuffled", **options).fit(good)
    if name == "updated":
        monitor.update(good + 5)
    shifts = np.random.default_rng(1).normal(size=(20, good.shape[1]))
    rows = np.float32(np.vstack([good[:20], good[:20] + shifts, good[:20] + 5]))
    expected = -monitor.score_samples(rows)
    assert_allclose(run(monitor, rows), expected, rtol=1e-5)
    if lacking is None:
        pipeline = monitor.to_sklearn()
        assert_allclose(pipeline.score_samples(rows.astype(float)), -expected, rtol=1e-5)
        assert_array_equal(pipeline.predict(rows), monitor.predict(rows))
    else:
        with pytest.raises(el.InputError, match=f"no class for a monitor with .*{lacking}"):
            monitor.to_sklearn()
    torch = pytest.importorskip("torch")
    module = monitor.to_torch()
    assert_allclose(module(torch.tensor(rows)), expected, rtol=1e-5)
    assert module.limit == monitor.limit_
    if name != "constant":
        tracked = torch.tensor(rows[20:22], dtype=torch.float64, requires_grad=True)
        assert torch.autograd.gradcheck(monitor.decision_function, tracked, rtol=0.01)
    rows[0, 0] = np.nan
    assert run(monitor, rows)[0] == np.inf


@pytest.mark.parametrize(
    ("options", "state"),
    [({"lags": 1}, "lags"), ({"run": 2}, "a run rule"), ({"sides": {0: "low"}}, "sides")],
)
def test_states_are_refused_by_name(options, state):
    with pytest.raises(el.InputError, match=f"a monitor with {state} cannot be exported"):
        el.Monitor(0.05, **options).fit(GOOD).to_onnx()


def test_the_advice_for_a_time_series_works(cli):
    np.save("good.npy", np.cumsum(GOOD - 50, axis=0))
    cli("monitor", "fit", "good.npy", "--out", "m.npz")
    assert "--row-order shuffled" in cli("export", "m.npz", "--out", "m.onnx").err
    cli("monitor", "fit", "good.npy", "--out", "m.npz", "--row-order", "shuffled")
    assert cli("export", "m.npz", "--out", "m.onnx", "--json").json["limit"] > 0
