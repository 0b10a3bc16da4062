"""Dask: lazy results, and a real cluster of two worker processes on the loopback interface."""

import os
import pickle
import signal
import time
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import eigenlens as el
from eigenlens.sources.containers.dask import DaskSource
from tests.reference import assert_promise, with_spectrum
from tests.scaling.containers import CONTAINERS, named

X = with_spectrum(2000, 12, 0.7 ** np.arange(12)) + 1e6
WIDE = with_spectrum(40, 900, 0.7 ** np.arange(12)) + 1e6

PATIENCE_SECONDS = 120


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None, "death_timeout": PATIENCE_SECONDS}
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **local,
        ) as cluster,
        Client(cluster, set_as_default=False, timeout=PATIENCE_SECONDS) as client,
    ):
        client.wait_for_workers(2, PATIENCE_SECONDS)
        yield client


@pytest.fixture
def on_cluster(client):
    with client.as_current(), dask.config.set(scheduler="distributed"):
        yield client


@pytest.fixture(autouse=True)
def _bounded_in_time():
    """A lost task must fail its test, not hang the run."""
    before = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the cluster did not answer"))
    signal.alarm(PATIENCE_SECONDS)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, before)


def never(*_, **__):
    raise AssertionError("something was computed")


@pytest.mark.parametrize("container", ["dask", "dask unknown", "dask frame"])
def test_results_stay_lazy_and_belong_to_the_model_of_that_moment(container):
    model, data = el.PCA(3).fit(X), CONTAINERS[container](X)
    expected = [model.transform(X), model.reconstruct(X), model.reconstruction_error(X)]
    with dask.config.set(scheduler=never):
        lazy = [model.transform(data), model.reconstruct(data), model.reconstruction_error(data)]
    model.fit(-2 * X[::-1, ::-1])
    for found, wanted in zip(dask.compute(*lazy), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-12)


def test_frames_keep_their_names_and_index():
    frame = named(X).set_axis(np.arange(len(X)) + 100)
    model = el.PCA(3).fit(dd.from_pandas(frame, npartitions=4))
    turned = dd.from_pandas(frame[frame.columns[::-1]].assign(label="a"), npartitions=3)
    pd.testing.assert_frame_equal(model.residuals(turned).compute(), model.residuals(frame))
    with pytest.raises(el.InputError, match='column "label"'):
        el.PCA(3).fit(turned)


@pytest.mark.parametrize("container", ["dask", "dask unknown", "dask sparse", "dask frame"])
def test_the_cluster_gives_the_result_of_memory(container, on_cluster):
    for matrix, recipe in ((X, "standardize"), (WIDE, "snv+iqr"))[: 1 + (container == "dask")]:
        data = CONTAINERS[container](matrix)
        model = el.PCA(4, preprocess=recipe).fit(data)
        reference = el.PCA(4, preprocess=recipe).fit(matrix)
        np.testing.assert_allclose(model.components_, reference.components_, atol=1e-10)
        np.testing.assert_allclose(model.transform(data), reference.transform(matrix), atol=1e-8)


def test_the_client_receives_one_sum_and_not_the_data(on_cluster, monkeypatch):
    received, computed = [], DaskSource._computed

    def watched(self, tasks):
        received.extend(results := computed(self, tasks))
        return results

    monkeypatch.setattr(DaskSource, "_computed", watched)
    data = da.from_array(X, chunks=(100, -1))
    for model in (el.PCA(3), el.IncrementalPCA(3)):
        received.clear()
        model.fit(data)
        assert len(received) == 1
        assert len(pickle.dumps(received)) < (
            X.nbytes / 50 if type(model) is el.PCA else X.nbytes / 5
        )


def test_monitors_and_aligners_on_the_cluster(on_cluster):
    data, target = da.from_array(X, chunks=(700, -1)), 2 * X[:500, ::-1]
    found, expected = (
        el.Monitor(n_components=2, lags=1).fit(x).score_samples(x) for x in (data, X)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    found = el.CovarianceAligner().fit(data, target=da.from_array(target)).transform(data)
    np.testing.assert_allclose(found, el.CovarianceAligner().fit(X, target=target).transform(X))


@pytest.mark.parametrize("container", ["csv", "parquet"])
def test_a_file_is_shared_out_among_the_workers(container, client, cli, tmp_path):
    CONTAINERS[container](X, tmp_path)
    path = next(tmp_path.iterdir())
    before = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    model = el.PCA(3).fit(el.scan_table(path, client=client))
    assert (
        sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > before + 3
    )
    el.save(model, "model.npz")
    flags = ["--scheduler", client.scheduler.address, "--out", "scores.csv", "--json"]
    assert cli("transform", "model.npz", path, *flags).json["n_samples"] == len(X)
    scores = pd.read_csv("scores.csv", index_col=0, float_precision="round_trip")
    assert list(scores.index) == list(range(1, len(X) + 1))
    assert_promise(model, X, scores.to_numpy())


def test_a_worker_that_is_killed_during_the_fit(on_cluster, tmp_path):
    marker = tmp_path / "killed"

    def fetch(block, block_id=None):
        time.sleep(0.02)
        if block_id[0] == 13 and not Path(marker).exists():
            Path(marker).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    before = set(on_cluster.run(os.getpid).values())
    data = da.from_array(X, chunks=(100, -1))
    model = el.PCA(4).fit(data.map_blocks(fetch, meta=X[:0]))
    assert marker.exists()
    on_cluster.wait_for_workers(2, PATIENCE_SECONDS)
    assert len(before - set(on_cluster.run(os.getpid).values())) == 1
    assert_promise(model, X, model.transform(X))
    with dask.config.set(scheduler="sync"):
        np.testing.assert_allclose(model.components_, el.PCA(4).fit(data).components_, atol=1e-13)


def test_an_address_that_is_none(cli, wine_csv):
    el.save(el.PCA(2).fit(X), "model.npz")
    outcome = cli(
        "transform", "model.npz", wine_csv, "--out", "x.csv", "--scheduler", "unknown://127.0.0.1:0"
    )
    assert outcome.status == 2
    assert "dask scheduler" in outcome.err


@pytest.mark.parametrize("step", [lambda x: x[[*"cab"]], lambda x: x[x.d > 0][[*"abc"]].dropna()])
def test_results_follow_a_frame_whose_partitions_dask_joins(step, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 12)), columns=[*"abcdefghijkl"])
    frame.index = pd.Index(frame.index + 1000, name="key")
    dd.from_pandas(frame, 8).to_parquet(tmp_path)
    lazy, held = step(dd.read_parquet(tmp_path)), step(frame)
    model = el.PCA(2).fit(frame[[*"abc"]])
    pd.testing.assert_frame_equal(model.reconstruct(lazy).compute(), model.reconstruct(held))
    errors = model.reconstruction_error(lazy).compute()
    pd.testing.assert_series_equal(errors, model.reconstruction_error(held))
