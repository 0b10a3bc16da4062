"""Embeddings: a column of lists, or a tensor, is the data, and all else describes its rows."""

import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import feather, parquet
from safetensors.numpy import save_file

import eigenlens as el
from eigenlens.sources.containers import stored

VECTORS = np.random.default_rng(0).normal(size=(500, 6)).astype("f4")
IDS = np.arange(500) * 3 + 7
TOKENS = np.arange(500) % 17
LISTS = {
    "list": lambda rows: pa.array(list(rows)),
    "large": lambda rows: pa.array(list(rows), pa.large_list(pa.from_numpy_dtype(rows.dtype))),
    "fixed": lambda rows: pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1]),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray,
}


def write(path, rows=VECTORS, kind="list"):
    table = pa.table({"doc_id": IDS, "embedding": LISTS[kind](rows), "tokens": TOKENS})
    arrays = {"doc_id": IDS, "embedding": rows, "tokens": TOKENS}
    match path.suffix:
        case ".parquet":
            parquet.write_table(table, path, row_group_size=300)
        case ".feather":
            feather.write_feather(table, path, chunksize=170)
        case ".arrow":
            with pa.ipc.new_stream(path, table.schema) as stream:
                stream.write_table(table, max_chunksize=11)
        case ".safetensors":
            save_file(arrays, path)
        case ".h5":
            with h5py.File(path, "w") as file:
                file.update(arrays)
    return path


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("suffix", [".parquet", ".feather", ".arrow", ".safetensors", ".h5"])
def test_vectors_are_read_and_scanned_in_their_own_precision(tmp_path, monkeypatch, suffix, dtype):
    monkeypatch.setattr(stored, "BLOCK_BYTES", 4000)
    rows = VECTORS.astype(dtype)
    path = write(tmp_path / f"e{suffix}", rows)
    scan = el.scan_table(path)
    for blocks in [el.read_table(path)], list(scan.blocks()):
        values = pd.concat([block.values for block in blocks])
        assert_array_equal(values.to_numpy(), rows, strict=True)
        assert_array_equal(values.index.astype(int), IDS)
        assert_array_equal(pd.concat([block.labels for block in blocks])["tokens"], TOKENS)
        assert {block.vector for block in blocks} == {"embedding"}
    assert len(blocks) > 1
    assert scan.head.vector == "embedding"
    variances = np.linalg.eigvalsh(np.cov(rows.astype(float).T))[::-1]
    assert_allclose(el.PCA().fit(scan).explained_variance_, variances, 1e-4)


@pytest.mark.parametrize("kind", LISTS)
def test_every_kind_of_list_holds_vectors(tmp_path, kind):
    path = write(tmp_path / "e.parquet", kind=kind)
    assert_array_equal(el.read_table(path).values, VECTORS)
    assert_array_equal(el.scan_table(path).sample(500).values, VECTORS)


@pytest.mark.parametrize("load", [pd.read_parquet, pl.read_parquet, parquet.read_table])
def test_a_frame_of_vectors_reads_like_its_file(tmp_path, load):
    table = el.read_table(load(write(tmp_path / "e.parquet")))
    assert_array_equal(table.values.to_numpy(), VECTORS, strict=True)
    assert (table.vector, list(table.labels)) == ("embedding", ["tokens"])


def test_a_compressed_batch_is_unpacked_once_in_a_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "_MOST_ROWS", 20)
    scan, unpacked = el.scan_table(write(tmp_path / "e.feather"), no_id=True), []
    unpack = scan.reader.arrow.table
    monkeypatch.setattr(scan.reader.arrow, "table", lambda x: unpacked.append(x) or unpack(x))
    assert_array_equal(pd.concat(block.values for block in scan.blocks()), VECTORS)
    assert unpacked == [(0,), (1,), (2,)]


def test_bfloat16_is_read_exactly(tmp_path):
    rows = VECTORS.astype(ml_dtypes.bfloat16)
    save_file({"weight": rows}, path := tmp_path / "e.safetensors")
    assert_array_equal(el.read_table(path).values.to_numpy(), rows.astype("f4"), strict=True)
    assert_array_equal(el.scan_table(path).sample(500).values, rows.astype("f4"))


def test_one_of_several_vector_columns_is_chosen(tmp_path):
    frame = pd.DataFrame({"title": list(VECTORS), "body": list(-VECTORS), "size": VECTORS[:, 0]})
    frame.to_parquet(path := tmp_path / "e.parquet")
    with pytest.raises(el.InputError, match="--key title or --key body"):
        el.read_table(path)
    body = el.read_table(path, key="body").values
    assert_array_equal(body, -VECTORS)
    assert el.read_table(path, features=list(body)).vector == "body"
    assert list(el.read_table(path, columns="size").values) == ["size"]


def test_a_missing_vector_is_a_missing_row_and_a_short_one_is_named(tmp_path):
    path = tmp_path / "e.parquet"
    parquet.write_table(pa.table({"v": [[1.0, 2.0], None, [3.0, 5.0]]}), path)
    assert_array_equal(el.read_table(path).values, [[1, 2], [np.nan, np.nan], [3, 5]])
    parquet.write_table(pa.table({"v": [[1.0, 2.0], [4.0], [3.0, 5.0]]}), path)
    with pytest.raises(el.InputError, match="row 2 has 1 entries"):
        el.read_table(path, key="v")


WIDE = np.random.default_rng(1).normal(size=(80, 40)).round(6)


@pytest.mark.parametrize("separator", [",", "\t", ";"])
@pytest.mark.parametrize("cells", [WIDE.tolist(), list(WIDE)], ids=["lists", "arrays"])
def test_vectors_that_pandas_printed_into_a_csv_file_are_the_data(tmp_path, cells, separator):
    frame = pd.DataFrame({"text": "a, b", "tokens": TOKENS[:80], "embedding": cells})
    frame.to_csv(path := tmp_path / "rows.csv", sep=separator)
    for table in el.read_table(path), el.read_table(pd.read_csv(path, sep=separator)):
        assert_array_equal(table.values, WIDE)
        assert table.vector == "embedding"
        assert table.labels.to_dict("list") == frame[["text", "tokens"]].to_dict("list")
    assert list(el.read_table(path, columns="tokens").values) == ["tokens"]
    assert_array_equal(el.read_table(path, features=list(table.values)).values, WIDE)
    with pytest.raises(el.InputError, match="use read_table"):
        el.scan_table(path)


def test_a_key_chooses_among_printed_vectors(read):
    text = pd.DataFrame({"title": WIDE.tolist(), "body": (-WIDE).tolist()}).to_csv(index=False)
    with pytest.raises(el.InputError, match="--key"):
        read(text)
    assert_array_equal(read(text, key="body").values, -WIDE)


def test_vectors_that_numpy_shortened_do_not_pass_for_data(read):
    text = pd.DataFrame({"n": TOKENS[:80], "embedding": list(np.tile(WIDE, 30))}).to_csv()
    with pytest.raises(el.InputError, match="--exclude embedding"):
        read(text)
    assert list(read(text, exclude="embedding").values) == ["n"]
