"""The image monitor and the gap between folders, with the real backbone on small photos."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import eigenlens as el
from eigenlens.commands.image import gap
from eigenlens.image import backbone, patches
from examples.photos import cloth, save

pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Downloading the backbone")

GOOD, TORN = cloth(20), cloth(3, seed=2, torn=True)


@pytest.fixture(scope="module")
def monitor():
    return el.ImageMonitor(0.05, resolution=84).fit(GOOD)


def test_tears_alarm_and_the_heat_map_finds_them(monitor):
    assert_array_equal(monitor.predict(TORN), -1)
    assert (monitor.predict(cloth(30, seed=1)) == -1).sum() <= 4
    assert (monitor.decision_function(TORN) < 0).all()
    for heat in monitor.heat_maps(TORN):
        y, x = np.unravel_index(heat.argmax(), (84, 84))
        assert np.hypot(x - 60, y - 22) < 14


def test_ten_bits_score_as_eight_do_and_new_photos_keep_that_white(monitor, tmp_path):
    el.save(clone(monitor).fit(np.uint16(GOOD) * 4), tmp_path / "deep.npz")
    deep, new = el.load(tmp_path / "deep.npz"), np.array([GOOD[0] // 5, TORN[0]])
    assert (deep.white_, monitor.white_) == (1023, None)
    for photo in new[:, None]:
        scores = deep.score_samples(np.uint16(photo) * 4), monitor.score_samples(photo)
        assert_allclose(*scores, rtol=0.1)


def test_a_patch_scores_its_least_squared_residual():
    random = np.random.default_rng(0)
    features = [random.normal(size=(20, 20, 12)) + 9 * (n % 2) for n in range(6)]
    modes, held_out = patches.fit_mixtures(features, np.arange(6) // 2, 2)
    new = features[0].reshape(-1, 12)
    for mixture, photos in [(modes, features[::2]), (held_out[0], features[2::2])]:
        plain = el.PCA(6).fit(np.reshape(photos, (-1, 12))).reconstruction_error(new)
        assert_allclose(patches.patch_scores(mixture, features[0]).ravel(), plain, atol=0.02)


def test_repeated_shots_of_one_part_do_not_lower_the_limit(monitor):
    shots = np.concatenate([GOOD[:11], GOOD[:11] + 3])
    limits = [
        clone(monitor).fit(shots, groups=x).limit_ for x in (None, [*range(11)] * 2, range(22))
    ]
    assert min(limits[:2]) > 2 * limits[2]


def test_photos_beyond_those_that_are_kept_still_set_the_limit(monitor, monkeypatch):
    monkeypatch.setattr(patches, "_FITTED_PIXELS", 0)
    monkeypatch.setattr(patches, "_FEWEST_FITTED", 12)
    bounded = clone(monitor).fit(GOOD)
    assert np.isfinite(bounded.held_out_scores_).sum() == bounded.calibration_.n_rows == 20
    assert_array_equal(bounded.predict(TORN), -1)


def test_few_photos_say_what_rate_they_support():
    with pytest.warns(el.UnsupportedRateWarning, match="5 training photos.* 5% or more"):
        el.ImageMonitor(0.01, resolution=84).fit(GOOD[:5])
    with pytest.raises(el.InputError, match="at least 5 good photos"):
        el.ImageMonitor().fit(GOOD[:4])


def test_the_model_file_names_its_backbone_and_accepts_only_those_weights(monitor, tmp_path):
    el.save(monitor, tmp_path / "m.npz")
    loaded, scores = el.load(tmp_path / "m.npz"), monitor.score_samples(TORN)
    assert (loaded.features_.name, len(loaded.features_.revision)) == ("facebook/dinov2-small", 40)
    assert_array_equal(pickle.loads(pickle.dumps(loaded)).score_samples(TORN), scores)
    folder = shutil.copytree(backbone._from_hub(backbone.BACKBONE, None), tmp_path / "copy")
    assert_array_equal(loaded.set_params(backbone=folder).score_samples(TORN), scores)
    with (folder / "model.safetensors").open("r+b") as weights:
        weights.seek(-4, 2)
        weights.write(bytes(4))
    with pytest.raises(el.InputError, match="other weights"):
        loaded.predict(TORN)


def test_a_download_is_announced_before_it_starts(monkeypatch, recwarn):
    def refuse(*_, **__):
        raise OSError(f"offline, after {len(recwarn)} warning")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(el.InputError, match=r"after 1 warning.*--backbone FOLDER"):
        el.ImageMonitor(backbone="nobody/nothing").fit(GOOD)


def test_the_commands_name_unreadable_files_and_show_alarms_worst_first(tmp_path, cli, open_page):
    save(tmp_path / "good", GOOD)
    save(tmp_path / "new" / "fine", GOOD[:2])
    save(tmp_path / "new" / "torn", TORN)
    for folder in ("good", "new/fine"):
        (tmp_path / folder / "cut.png").write_bytes((tmp_path / "good/1.png").read_bytes()[:900])
    names = [*(f"{n}.png" for n in range(1, 21)), "cut.png"]
    pd.DataFrame({"file": names, "roll": np.arange(21) // 2}).to_csv("rolls.csv", index=False)
    flags = "--false-alarm", "5%", "--resolution", 84, "--groups", "rolls.csv", "--json"
    fit = cli("monitor", "fit", "good", "--out", "m.npz", *flags).json
    assert (fit["n_samples"], fit["unreadable"]) == (20, ["cut.png"])
    assert fit["calibration"]["dependence"] == 2
    outcome = cli("monitor", "check", "m.npz", "new", "--out", "check", "--fail-on", "any")
    assert (outcome.status, "fine/cut.png" in outcome.out) == (1, True)
    verdicts = pd.read_csv("check/verdicts.csv", index_col=0)
    assert list(verdicts["verdict"]) == [*["normal"] * 2, "unreadable", *["alarm"] * 3]
    rows = open_page("check/report.html").locator(".listing[data-name=photos] tbody tr")
    shown = rows.locator("td:first-child").all_inner_texts()
    assert (shown, rows.locator("img").count()) == (list(verdicts["score"].nlargest(3).index), 6)
    with pytest.warns(UserWarning, match=r"cut\.png"):
        assert list(el.load("m.npz").predict("new/fine")) == [1, 1, -1]
    assert "--lags does not" in cli("monitor", "fit", "good", "--out", "x.npz", "--lags", 1).err


def test_the_gap_between_folders_names_the_photos_that_differ(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(gap, "RESOLUTION", 56)
    save(tmp_path / "a", GOOD[:12])
    save(tmp_path / "b", [*GOOD[12:], *TORN])
    summary = cli("gap", "a", "b", "--quick", "--json", "--out", "gap").json
    assert set(summary["most_different"]["target"][:3]) == {"9.png", "10.png", "11.png"}
    assert "The photos that differ most" in (tmp_path / "gap/report.html").read_text()
