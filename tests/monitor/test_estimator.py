"""The monitor as a scikit-learn estimator: its checks, frames, files and refusals."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

import eigenlens as el
from benchmarks.monitor_cases import simulate

pytestmark = pytest.mark.filterwarnings("ignore::eigenlens.monitor.monitor.UnsupportedRateWarning")


@pytest.fixture(scope="module")
def frames():
    good, new = simulate(200, 5, "Gaussian", 0, new=20)
    new[3, 2] += 1e4
    ids = [f"item {row}" for row in range(20)]
    return pd.DataFrame(good, columns=list("abcde")), pd.DataFrame(new, ids, list("abcde"))


@estimator_checks.parametrize_with_checks([el.Monitor()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_frames_are_matched_by_name_and_keep_their_labels(frames):
    good, new = frames
    monitor = el.Monitor().fit(good)
    other = new[list("edcba")].assign(note="text")
    pd.testing.assert_frame_equal(monitor.verdicts(other), monitor.verdicts(new))
    assert monitor.explain(other).loc["item 3"].idxmax() == "c"
    assert monitor.statistics(other).loc["item 3", "alarm"]
    assert list(monitor.explain(new.to_numpy())) == list("abcde")
    with pytest.raises(el.InputError, match=r'lacks 1 column.*"c"'):
        monitor.predict(new.drop(columns="c"))


def test_polars_in_gives_polars_out(frames):
    polars = pytest.importorskip("polars")
    good, new = (polars.from_pandas(frame) for frame in frames)
    monitor = el.Monitor().fit(good)
    assert monitor.verdicts(new)["cause_1"][3] == "c"
    assert monitor.statistics(new)["alarm"].dtype == polars.Boolean
    assert monitor.explain(new)["c"][3] > 0.99


@pytest.mark.parametrize("options", [{}, {"lags": 1, "run": 2, "robust": True}], ids=str)
def test_a_saved_monitor_gives_the_same_verdicts(frames, tmp_path, options):
    good, new = frames
    monitor = el.Monitor(**options).fit(good)
    verdicts = monitor.verdicts(new)
    el.save(monitor, tmp_path / "monitor.npz")
    loaded = el.load(tmp_path / "monitor.npz")
    pd.testing.assert_frame_equal(loaded.verdicts(new), verdicts, check_exact=True)
    assert loaded.calibration_ == monitor.calibration_


@pytest.mark.parametrize("options", [{}, {"lags": 2, "run": 2}, {"robust": True}], ids=str)
@pytest.mark.parametrize("container", ["file", "dask"])
def test_rows_that_are_not_in_memory_give_the_same_monitor(frames, tmp_path, container, options):
    good = frames[0].copy()
    good.iloc[50] += 1e3
    if container == "file":
        good.to_parquet(tmp_path / "good.parquet")
        outside = el.scan_table(tmp_path / "good.parquet")
    else:
        outside = pytest.importorskip("dask.array").from_array(good.to_numpy(), (67, 5))
    found, expected = (
        el.Monitor(**options).fit(rows).verdicts(rows, history=frames[1])
        for rows in (outside, good)
    )
    np.testing.assert_allclose(found[["score", "share_1"]], expected[["score", "share_1"]], 1e-6)


def test_wide_data_needs_no_square_matrix():
    good, new = simulate(20, 10_000, "Gaussian", 0, new=3)
    new[0, :3000] = np.nan
    new[1, 7] += 300 * good[:, 7].std()
    tracemalloc.start()
    found = el.Monitor(0.05).fit(good).verdicts(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found["cause_1"][1] == 7
    assert peak < 8 * 10_000**2 / 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"false_alarm": 5}, "false_alarm=5.*below 1"),
        ({"lags": -1}, "lags=-1"),
        ({"lags": 150}, "fewer lags"),
        ({"run": 199}, "shorter run"),
        ({"run": 2, "row_order": "shuffled"}, "time order"),
        ({"statistic": "q"}, "combined, t2, spe, either"),
        ({"n_components": 6}, "from 1 to 5"),
        ({"n_components": 5, "statistic": "spe"}, "no residual"),
        ({"shrinkage": 2}, "shrinkage=2"),
    ],
    ids=str,
)
def test_bad_parameters_are_named_and_leave_no_fit(frames, options, message):
    monitor = el.Monitor(**options)
    with pytest.raises(el.InputError, match=message):
        monitor.fit(frames[0])
    with pytest.raises(NotFittedError):
        monitor.predict(frames[1])


def test_bad_training_rows_are_named(frames):
    good = frames[0]
    with pytest.raises(el.InputError, match=r"4 rows.*too few"):
        el.Monitor().fit(good[:4])
    with pytest.raises(el.InputError, match="no column varies"):
        el.Monitor().fit(good * 0)
    with pytest.raises(el.InputError, match='column "b" has 1 infinite'):
        el.Monitor().fit(good.assign(b=np.r_[np.inf, good["b"][1:]]))
    with pytest.raises(el.InputError, match="F limit"):
        el.Monitor(limits="classical").fit(good[:5])


_CELLS = st.sampled_from([0.0, 0.0, 1.0, 2.0, -3.5, 1e6, np.nan])


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2, min_side=1, max_side=14), elements=_CELLS),
    st.sampled_from([{}, {"lags": 1}, {"run": 2}, {"robust": True}, {"statistic": "either"}]),
    st.sampled_from(["standardize", "center", "iqr", "uncentered"]),
)
def test_any_small_table_is_refused_or_gives_whole_answers(table, options, preprocess):
    try:
        monitor = el.Monitor(preprocess=preprocess, **options).fit(table)
    except el.InputError:
        return
    assert 0 < monitor.limit_ < np.inf
    assert (monitor.verdicts(table)["score"] >= 0).all()
    np.testing.assert_allclose(monitor.explain(table).sum(axis=1, skipna=False), 1)
