"""Model files: exact round trips, old versions, and damage."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA as TheirPCA

import eigenlens as el
from eigenlens.core.atomic import atomic_path

VERSION_1 = Path(__file__).parents[1] / "files" / "pca-format-1.npz"


@pytest.fixture(scope="module")
def wine(wine_csv):
    return pd.read_csv(wine_csv, index_col=0).drop(columns="cultivar")


def rewritten(path, change):
    """A copy of the kept file with ``change(name, bytes)`` applied to each member."""
    with zipfile.ZipFile(VERSION_1) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return path


def test_a_round_trip_is_exact(wine, tmp_path):
    state = np.random.RandomState(0)
    model = el.PCA(3, preprocess="row-sum+log+iqr", whiten=True, random_state=state)
    model.set_output(transform="pandas").fit(wine.astype("float32"))
    el.save(model, tmp_path / "model")
    loaded = el.load(tmp_path / "model")
    assert vars(loaded).keys() == vars(model).keys()
    pd.testing.assert_frame_equal(loaded.transform(wine), model.transform(wine), check_exact=True)
    assert_array_equal(np.load(tmp_path / "model")["components_"], model.components_)


@pytest.mark.parametrize(
    "array", [np.eye(2, 3, order="F"), np.empty((0, 2)), np.array(1.5, ">f4"), np.array(["é", ""])]
)
def test_arrays_keep_their_form_and_can_be_changed(array, tmp_path):
    model = el.load(VERSION_1)
    model.singular_values_ = array
    el.save(model, tmp_path / "model")
    loaded = el.load(tmp_path / "model").singular_values_
    assert_array_equal(loaded, array, strict=True)
    assert loaded.flags.f_contiguous == array.flags.f_contiguous
    assert loaded.flags.behaved


def test_one_changed_bit_in_an_array_is_noticed(tmp_path):
    data = bytearray(VERSION_1.read_bytes())
    data[data.index(el.load(VERSION_1).mean_.tobytes())] ^= 1
    (tmp_path / "bad.npz").write_bytes(data)
    with pytest.raises(el.InputError, match="checksum"):
        el.load(tmp_path / "bad.npz")


def test_format_1_still_opens(wine):
    old, new = el.load(VERSION_1), el.PCA(3, preprocess="log1p+standardize").fit(wine)
    assert old.get_params() == new.get_params()
    assert vars(new).keys() <= vars(old).keys()
    assert_allclose(old.transform(wine), new.transform(wine), atol=1e-10)
    assert_allclose(old.score(wine), new.score(wine))


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    def newer(name, data):
        return json.dumps(json.loads(data) | {"format_version": 99}) if "json" in name else data

    with pytest.raises(el.InputError, match=r"format 99.*upgrade"):
        el.load(rewritten(tmp_path / "new.npz", newer))


def test_only_registered_classes_are_built(tmp_path):
    path = rewritten(tmp_path / "odd.npz", lambda _, data: data.replace(b'"PCA"', b'"Popen"'))
    with pytest.raises(el.InputError, match="Popen"):
        el.load(path)


def test_a_claimed_huge_array_is_refused(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_2_0(header, claim)
    path = rewritten(
        tmp_path / "big", lambda name, data: data if "json" in name else header.getvalue()
    )
    with pytest.raises(el.InputError, match="claims"):
        el.load(path)


@given(place=st.floats(0, 0.999), cut=st.booleans())
def test_damage_is_reported_or_harmless(place, cut, wine, tmp_path):
    data = bytearray(VERSION_1.read_bytes())
    position = int(place * len(data))
    data[position] ^= 0x55
    (tmp_path / "bad.npz").write_bytes(data[:position] if cut else data)
    try:
        scores = el.load(tmp_path / "bad.npz").transform(wine)
    except el.InputError:
        return
    assert_array_equal(scores, el.load(VERSION_1).transform(wine))


def test_unfitted_and_foreign_models_are_refused(wine, tmp_path):
    for model in (el.PCA(), TheirPCA().fit(wine)):
        with pytest.raises(el.InputError):
            el.save(model, tmp_path / "model.npz")
    assert list(tmp_path.iterdir()) == []


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    def write():
        with atomic_path(tmp_path / "file") as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
