"""Embeddings through ``analyze`` and ``transform``: their files, geometry and recall."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pyarrow import parquet
from sklearn.neighbors import NearestNeighbors

import eigenlens as el
from eigenlens.io.tables.scan import open as scanning
from eigenlens.sources.containers import stored


def unit_vectors(rows, columns=24):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(rows, columns)) / np.arange(1, columns + 1) + 0.1
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def write(vectors, name="in.parquet"):
    lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    rows = np.arange(len(vectors))
    topics = [None if row < 150 else f"t{row % 3}" for row in rows]
    table = pa.table({"id": 7 * rows + 2**40, "topic": topics, "text_vector": lists})
    parquet.write_table(table, name, row_group_size=100)


def read(name):
    column = parquet.read_table(name)["text_vector"].combine_chunks()
    return column.flatten().to_numpy().reshape(len(column), -1)


def recall(vectors, reduced):
    searches = (
        NearestNeighbors(n_neighbors=10, metric="cosine").fit(x) for x in (vectors, reduced)
    )
    true, found = (search.kneighbors(return_distance=False) for search in searches)
    return (true[..., None] == found[:, None]).any(axis=2).mean()


@pytest.fixture(params=["read", "scanned"])
def scanned(request, monkeypatch):
    if request.param == "scanned":
        monkeypatch.setattr(scanning, "LARGE_BYTES", 0)
        monkeypatch.setattr(stored, "BLOCK_BYTES", 2**14)
    return request.param == "scanned"


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_vectors_come_out_as_they_went_in(cli, scanned, dtype):
    vectors = unit_vectors(400).astype(dtype)
    write(vectors)
    model = el.PCA(5).fit(el.read_table("in.parquet").values)
    el.save(model, "m.npz")
    expected, tolerance = model.transform(vectors), 4 * np.finfo(dtype).eps
    for flags in (["out.parquet", "--keep-labels"], ["out.npy"], ["out.csv"]):
        assert cli("transform", "m.npz", "in.parquet", "--out", *flags).status == 0
    table, given = parquet.read_table("out.parquet"), parquet.read_table("in.parquet")
    assert table.column_names == ["id", "text_vector", "topic"]
    assert table["id"].equals(given["id"])
    assert table["topic"].to_pylist() == given["topic"].to_pylist()
    for found in (read("out.parquet"), np.load("out.npy")):
        assert found.dtype == dtype
        assert_allclose(found, expected, atol=tolerance)
    assert_allclose(pd.read_csv("out.csv", index_col=0), expected, atol=tolerance)


def test_precision_on_request_and_plain_columns(cli, wine_csv):
    cli("analyze", wine_csv, "-k", 2, "--quick", "--out", "fit")
    start = "transform", "fit/model.npz", wine_csv, "--out"
    assert cli(*start, "out.parquet", "--dtype", "float32").status == 0
    found = pd.read_parquet("out.parquet").iloc[:, 1:]
    assert list(found.dtypes.items()) == [("PC1", "float32"), ("PC2", "float32")]
    assert_allclose(found, pd.read_csv("fit/scores.csv", index_col=0), atol=1e-5)
    assert "no room for labels" in cli(*start, "out.npy", "--keep-labels").err
    np.save("large.npy", 1e9 * el.read_table(wine_csv).values)
    outcome = cli(*start[:2], "large.npy", "--out", "out.npy", "--dtype", "float16")
    assert ("too large for float16" in outcome.err, Path("out.npy").exists()) == (True, False)


def test_a_recall_chooses_the_count(cli, scanned):
    vectors = np.float32(unit_vectors(600))
    write(vectors)
    flags = "--recall", 0.9, "--quick", "--json", "--out", "fit"
    summary = cli("analyze", "in.parquet", *flags).json
    reduced = read("fit/scores.parquet")
    assert (summary["preprocess"], summary["findings"][0]["topic"]) == ("uncentered", "recall")
    assert recall(vectors, reduced) >= 0.9 > recall(vectors, reduced[:, :-3])
    assert summary["recall"] == pytest.approx(recall(vectors, reduced), abs=0.03)
    assert Path("fit/scores.csv").exists() != scanned
    assert "Neighbours kept" in Path("fit/report.html").read_text("utf-8")


def test_a_recall_that_cannot_be_had_is_refused():
    vectors = unit_vectors(200)
    with pytest.raises(el.InputError, match='under "standardize", even 24 components'):
        el.analyze(vectors, preprocess="standardize", recall=0.99)
    with pytest.raises(el.InputError, match="give only one"):
        el.analyze(vectors, n_components=2, recall=0.9)


def test_other_rows_keep_their_distances_and_copies_tie():
    rows = np.repeat(unit_vectors(20) * np.arange(1, 21)[:, None], 15, axis=0)
    found = el.neighbour_recall(rows, 1.0)
    assert (found.metric, found.curve["recall"].iloc[-1]) == ("euclidean", 1)
    assert el.analyze(rows, n_components=2, quick=True).model.preprocess == "standardize"


def test_all_components_of_real_embeddings_keep_every_neighbour(shared_data):
    vectors = np.load(shared_data / "embeddings" / "minilm_4000.npy")[:1000]
    analysis = el.analyze(vectors, n_components=384, quick=True)
    assert recall(vectors, analysis.scores) > 0.999


def test_a_search_names_the_common_direction_and_advises_no_other_recipe():
    vectors = unit_vectors(400) + 0.5
    shifted = el.analyze(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), quick=True)
    topics = [finding.topic for finding in shifted.findings]
    assert "mean_direction" in topics
    assert "scaling" not in topics
    one_wide_column = vectors * np.r_[5, np.ones(23)]
    assert any(x.advice for x in el.analyze(one_wide_column, None, "center", quick=True).findings)
    search = el.analyze(one_wide_column, recall=0.9, quick=True)
    assert not any("preprocess" in finding.advice for finding in search.findings)
