"""Objects on a plain background, from the photo to the check's page."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage.morphology import local_maxima, reconstruction

import eigenlens as el
from eigenlens.image.objects import placement
from eigenlens.image.outlines import _markers
from examples.photos import BLUE, RICE, grains, save, tray


def counts(table):
    return next(iter(table.values.attrs["counts"].values()))


def matched(table, shapes):
    places = np.array([placement(x)[:2] for x in table.labels["position"]])
    shapes = np.array(shapes)
    return shapes[np.linalg.norm(places[:, None] - shapes[:, :2], axis=2).argmin(axis=1)]


@pytest.mark.parametrize("shadow", [False, True])
@pytest.mark.parametrize(
    ("ground", "colour"),
    [(BLUE, RICE), ((15,), (200,)), ((90,), (220,)), ((235, 235, 230), (90, 60, 30))],
)
def test_every_grain_is_found_and_its_length_is_within_two_percent(ground, colour, shadow):
    shapes = tray(1)
    table = el.image.measure([grains(shapes, ground=ground, colour=colour, shadow=shadow)])
    assert (len(table.values), counts(table)["touching"]) == (len(shapes), 0)
    truth = matched(table, shapes)
    assert_allclose(table.values["length"], truth[:, 2], rtol=0.02)
    assert_allclose(table.values["width"], truth[:, 3], rtol=0.06)
    assert_allclose(table.values["area"], np.pi / 4 * truth[:, 2] * truth[:, 3], rtol=0.06)


def test_touching_grains_are_split_or_counted_and_never_measured_as_one():
    random, shapes = np.random.default_rng(0), []
    while len(shapes) < 260:
        new = (*random.uniform(40, 760, 2), 42, 14, random.uniform(0, 180))
        if all(
            gap(new, old) > 12 for old in shapes if np.hypot(new[0] - old[0], new[1] - old[1]) < 50
        ):
            shapes.append(new)
    table = el.image.measure([grains(shapes, (800, 800))])
    assert len(el.image.measure([grains(shapes, (800, 800))], touching="none").values) < 245
    assert len(table.values) + counts(table)["touching"] == pytest.approx(260, rel=0.01)
    assert_allclose(table.values["area"], np.pi / 4 * 42 * 14, rtol=0.12)


@pytest.mark.parametrize("seed", range(3))
def test_markers_are_the_maxima_of_a_morphological_reconstruction(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(90, 200)), (2, 9))
    relief = ndimage.gaussian_filter(ndimage.distance_transform_edt(noise > 0), 1)
    plain = local_maxima(reconstruction(0.7 * relief, relief)) & (relief > relief.max() / 4)
    markers = _markers(relief) * (relief > relief.max() / 4)
    assert ((markers > 0) == plain).all()
    assert len(np.unique(markers)) == 1 + ndimage.label(plain, np.ones((3, 3)))[1]


def test_grains_side_by_side_are_parted_along_their_seam():
    photo = grains([(100, 100, 60, 20, 0), (100, 117, 60, 20, 0), (200, 200, 60, 20, 0)])
    assert counts(el.image.measure([photo]))["touching"] == 2
    photo[108:110, 80:120] = photo[108:110, 80:120] * 0.8
    assert_allclose(el.image.measure([photo]).values["length"], [60] * 3, rtol=0.02)


@pytest.mark.parametrize(("ground", "colour"), [(BLUE, RICE), ((235, 235, 230), (90, 60, 30))])
def test_objects_that_fill_half_of_the_photo_are_no_background(ground, colour):
    shapes = [(130, 150, 260, 200, 80), (320, 150, 200, 110, 90)]
    table = el.image.measure([grains(shapes, ground=ground, colour=colour)])
    assert_allclose(table.values[["length", "width"]], [(260, 200), (200, 110)], rtol=0.01)


@pytest.mark.parametrize(
    ("kind", "gain"),
    [
        ("u2", 1),
        ("u2", 4),
        ("u2", 16),
        ("u2", 64),
        ("u2", 257),
        ("i4", 257),
        ("f4", 1 / 255),
        ("f4", 257),
    ],
)
def test_white_is_found_at_any_depth(kind, gain):
    photo = grains([(200, 100, 42, 14, 30)], ground=(40,), colour=(220,))
    deep, plain = (el.image.measure([x]).values for x in (photo.astype(kind) * gain, photo))
    assert_allclose(deep, plain, rtol=0.01, atol=0.01)


def test_a_dark_photo_shares_the_white_of_its_set(tmp_path, cli):
    photo = grains([(200, 100, 42, 14, 30)], ground=(10,), colour=(220,))
    plain = el.image.measure([photo, photo // 4]).values
    bright, dark = (x.astype("u2") * 16 for x in (photo, photo // 4))
    table = el.image.measure([bright, dark])
    assert_allclose(table.values, plain, rtol=0.01, atol=0.01)
    assert "--white 4095" in table.notes[-1]
    Image.fromarray(dark.squeeze()).save("dark.png")
    cli("measure", "dark.png", "--white", 4095, "--out", "dark.csv")
    assert_allclose(pd.read_csv("dark.csv")["brightness"], plain["brightness"].iloc[1], rtol=0.01)


@pytest.mark.parametrize("white", [1, 255, 1023, 4095])
def test_floats_share_the_white_of_their_set_too(white):
    photo = grains([(200, 100, 42, 14, 30)], ground=(10,), colour=(220,))
    photos = np.array([photo, photo // 5])
    floats = el.image.measure(photos * (white / 255)).values
    assert_allclose(floats, el.image.measure(photos).values, rtol=0.01, atol=0.01)


def test_scratches_on_the_tray_are_neither_objects_nor_parts_of_them():
    shapes = [(x, y, 60, 24, x + y) for x in (80, 200, 320) for y in (80, 220)]
    photo = grains(shapes, ground=(40,), colour=(200,), shadow=False)
    scratches, random = Image.new("L", (400, 300)), np.random.default_rng(0)
    for ends in random.uniform(10, [390, 290], (10, 2, 2)):
        ImageDraw.Draw(scratches).line(ends.ravel().tolist(), 66, 2)
    table = el.image.measure([np.maximum(photo.squeeze(), scratches)])
    assert_allclose(table.values[["length", "width"]], [(60, 24)] * 6, rtol=0.1)


def test_a_white_strip_beside_a_black_tray_casts_no_negative_light():
    photo = np.zeros((300, 400), np.uint8)
    photo[:, :170], photo[140:160, 280:340] = 255, 200
    assert el.image.measure([photo]).values["length"].round().tolist() == [60]


def test_grains_beside_a_large_card_are_no_specks():
    shapes = [(130, 150, 200, 180, 0), (320, 80, 42, 14, 0), (320, 200, 42, 14, 0)]
    assert counts(el.image.measure([grains(shapes)]))["measured"] == 3


def test_a_square_is_measured_along_its_sides():
    y, x = np.indices((200, 200)) - 100
    turned = (x + 1j * y) * np.exp(0.5j)
    cover = np.clip(30.5 - np.maximum(abs(turned.real), abs(turned.imag)), 0, 1)
    assert_allclose(el.image.measure([cover]).values[["length", "width"]], 60, rtol=0.02)


def gap(first, second):
    """The distance between the spines of two grains."""
    spines = [
        x + 1j * y + np.linspace(-13, 13, 9) * np.exp(1j * np.radians(a))
        for x, y, _, _, a in (first, second)
    ]
    return np.abs(np.subtract.outer(*spines)).min()


def test_a_grain_that_the_edge_cuts_is_set_aside_and_scale_gives_units():
    table = el.image.measure([grains([(5, 100, 42, 14, 0), (200, 100, 42, 14, 30)])], scale=6)
    assert (counts(table)["at_edge"], placement(table.labels["position"].item())[4]) == (1, 30)
    assert table.values["length"].item() == pytest.approx(7, rel=0.02)


def test_colour_and_chalk_are_measured_whatever_the_light():
    photo = grains([(x, 100, 60, 24, 0) for x in (50, 150, 250, 350)], colour=(170, 170, 150))
    photo[94:106, 140:160] = photo[94:106, 140:160] * 1.35
    photo[94:106, 230:270, 2] //= 2
    table = el.image.measure([photo])
    from_left = np.argsort([placement(x)[0] for x in table.labels["position"]])
    plain, chalky, yellow, dim = (table.values.iloc[n] for n in from_left)
    assert dim["brightness"] == pytest.approx(plain["brightness"], abs=3)
    assert chalky["chalkiness"] == pytest.approx(240 / 860, abs=0.05)
    assert plain["chalkiness"] < 0.02
    assert yellow["yellowness"] > plain["yellowness"] + 10


def test_an_empty_background_has_no_objects():
    with pytest.raises(el.InputError, match="no single object"):
        el.image.measure([grains([])])


def test_from_photos_to_a_page_of_rejects_without_a_flag(tmp_path, cli, open_page):
    save(tmp_path / "good", [grains(tray(seed)) for seed in range(5)])
    save(tmp_path / "new", [grains(tray(9, broken=4))])
    assert cli("measure", "good", "--out", "good.csv", "--json").json["n_measured"] == 150
    cli("measure", "new", "--out", "new.csv")
    fit = cli("monitor", "fit", "good.csv", "--out", "m.npz", "--no-page", "--json").json
    assert "Photos are held out whole." in fit["notes"]
    assert {"length", "aspect"} <= set(fit["features"])
    assert cli("monitor", "check", "m.npz", "new.csv", "--out", "check").status == 0
    verdicts = pd.read_csv("check/verdicts.csv")
    short = pd.read_csv("new.csv")["length"] < 30
    assert (verdicts["verdict"][short] == "alarm").sum() == 4
    assert (verdicts["verdict"][~short] == "alarm").sum() <= 2
    page = open_page("check/report.html")
    assert page.locator("figure", has_text="rejected object").locator("image").count() == 1
    rows = page.locator(".listing[data-name=rejected-objects] tbody tr")
    assert (rows.first.locator("img").count(), "low" in rows.first.inner_text()) == (1, True)
    (tmp_path / "new" / "1.png").unlink()
    cli("monitor", "check", "m.npz", "new.csv", "--out", "lost.html")
    assert "not where it was measured" in (tmp_path / "lost.html").read_text()


def test_broken_rice_is_found_in_real_photos(shared_data, cli):
    rice = shared_data / "images" / "rice"
    cli("measure", *(rice / f"whole/whole_{n}.jpg" for n in (1, 2, 4, 6)), "--out", "good.csv")
    cli("measure", rice / "whole/whole_3.jpg", rice / "broken/broken_1.jpg", "--out", "new.csv")
    cli("monitor", "fit", "good.csv", "--out", "m.npz", "--false-alarm", "5%", "--no-page")
    rates = cli("monitor", "check", "m.npz", "new.csv", "--json").json["by_class"]["label"]
    assert rates["broken"]["rate"] >= 0.75
    assert rates["whole"]["rate"] <= 0.08
