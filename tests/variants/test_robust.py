"""Principal component pursuit on planted parts, and on a video with a known optimum."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import loadmat

import eigenlens as el
from tests.variants.planted import low_rank, spiked


def relative(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("scale", [1e-100, 1e-6, 1, 1e6, 1e100])
@pytest.mark.parametrize("shape", [(150, 60), (60, 150)])
def test_the_planted_parts_return_at_every_scale(shape, scale):
    low = low_rank(*shape, 2)
    values, spikes = spiked(low)
    model = el.RobustPCA().fit(values * scale)
    assert (model.converged_, model.rank_) == (True, 2)
    assert relative(model.low_rank_ / scale, low) < 1e-6
    assert relative(model.sparse_ / scale, spikes) < 1e-6
    assert np.count_nonzero(model.sparse_) < 1.1 * np.count_nonzero(spikes)
    assert el.principal_angles(model.components_.T, low.T).max() < 1e-6


@settings(max_examples=10)
@given(seed=st.integers(0, 999), rank=st.integers(1, 5), size=st.sampled_from([1, 1e3, 1e12]))
def test_the_size_of_the_spikes_does_not_matter(seed, rank, size):
    low = low_rank(240, 140, rank, seed)
    assert relative(el.RobustPCA().fit(spiked(low, size=size)[0]).low_rank_, low) < 1e-6


@pytest.mark.parametrize("preprocess", ["uncentered", "center", "standardize"])
def test_an_offset_costs_no_accuracy(preprocess):
    low = low_rank(200, 80, 2)
    model = el.RobustPCA(preprocess=preprocess).fit(spiked(low)[0] + 1e5)
    assert relative(model.low_rank_ - 1e5, low) < 1e-6


def test_missing_cells_are_filled_and_new_rows_are_cleaned():
    low = low_rank(400, 100, 3)
    values = spiked(low)[0]
    holes = np.random.default_rng(5).random(low.shape) < 0.2
    values[holes] = np.nan
    model = el.RobustPCA().fit(values[:300])
    assert relative(model.low_rank_, low[:300]) < 1e-6
    assert not model.sparse_[holes[:300]].any()
    assert relative(model.reconstruct(values[300:]), low[300:]) < 1e-5
    np.testing.assert_allclose(model.impute(values), np.where(holes, low, values), atol=1e-4)
    np.testing.assert_allclose(model.transform(values[-1:]), model.transform(values)[-1:])


def test_projecting_noisy_training_rows_gives_their_low_rank_part():
    values = spiked(low_rank(120, 30, 2) + low_rank(120, 30, 30, seed=4) / 30)[0]
    model = el.RobustPCA(tol=1e-9).fit(values)
    assert relative(model.reconstruct(values), model.low_rank_) < 1e-4


def test_an_empty_row_or_column_is_named():
    frame = pd.DataFrame(low_rank(6, 4, 1), list("uvwxyz"), list("abcd"))
    with pytest.raises(el.InputError, match='observed in column "b"'):
        el.RobustPCA().fit(frame.assign(b=np.nan))
    for call in (el.RobustPCA().fit, el.RobustPCA().fit(frame).transform):
        with pytest.raises(el.InputError, match='observed in row "w"'):
            call(frame.drop("w").reindex(frame.index))


def test_stopping_early_is_reported():
    model = el.RobustPCA(max_iter=3).fit(spiked(low_rank(60, 40, 2))[0])
    assert (model.converged_, model.n_iter_) == (False, 3)


def test_the_optimum_is_reached_on_a_traffic_video(shared_data):
    video = loadmat(shared_data / "video/demo.mat", simplify_cells=True)["video"]
    values = np.column_stack([frame["cdata"][:, :, 0].ravel() for frame in video["frames"]]) / 255
    model = el.RobustPCA().fit(values)
    low = model.low_rank_
    objective = np.linalg.norm(low, "nuc") + np.abs(values - low).sum() / 48
    assert 254.418 <= objective <= 254.49
    assert model.objective_ == pytest.approx(objective)
    assert np.mean(np.abs(model.sparse_) > 0.1) == pytest.approx(0.048, abs=0.001)


def test_columns_in_very_different_units_converge():
    model = el.RobustPCA().fit(np.exp(low_rank(150, 24, 24) / 6) * np.logspace(0, 9, 24))
    assert model.converged_
