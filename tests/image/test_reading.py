"""Photos, video and stacks as a source."""

import struct
import zlib

import av
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import eigenlens as el
from eigenlens.io.images import table
from eigenlens.io.images.video import write_video
from examples.photos import cloth, save

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 6, 8), np.uint8)


def png(width, height, depth, colour, rows=b""):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0)
    chunks = header, b"IDAT" + zlib.compress(rows), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


@pytest.fixture
def folder(tmp_path):
    save(tmp_path / "photos" / "a", PIXELS[:10])
    return save(tmp_path / "photos" / "b", PIXELS[10:]).parent


def test_a_folder_is_read_in_natural_order_with_its_subfolders_as_labels(folder):
    (folder / "a" / "._1.png").write_text("a resource fork")
    (folder / "notes.txt").write_text("no photo")
    images = el.image.read(folder)
    assert_array_equal(images.pixels, PIXELS)
    assert (images.names[9], images.labels) == ("a/10.png", [*"a" * 10, *"bb"])
    assert "notes.txt" in images.notes[0]
    assert_array_equal(
        el.image.read([folder / "b/2.png", folder / "a/1.png"]).pixels, PIXELS[[11, 0]]
    )


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_a_photo_is_turned_upright(tmp_path, suffix, orientation, turns):
    upright = np.add.outer(4 * np.arange(32), 2 * np.arange(48)).astype(np.uint8)
    exif = Image.Exif()
    exif[274] = orientation
    stored = Image.fromarray(np.rot90(upright, turns)).convert("RGB")
    stored.save(path := tmp_path / f"a.{suffix}", exif=exif)
    assert_allclose(el.image.read(path).pixels[0, ..., 1], upright.astype(float), atol=8)


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bits_are_kept_and_share_a_scale_with_eight(tmp_path, suffix):
    deep = PIXELS[0].astype(np.uint16) * 200 + 1
    save(tmp_path, [deep, PIXELS[1]], suffix)
    assert_array_equal(el.image.read(tmp_path).pixels, [deep, PIXELS[1].astype(int) * 257])
    assert_allclose(el.read_table(tmp_path).values, [deep.ravel() / 257, PIXELS[1].ravel()])


def test_sixteen_bit_colour_is_kept(tmp_path):
    deep = np.random.default_rng(0).integers(0, 2**16, (4, 5, 3), np.uint16)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in deep)
    (tmp_path / "a.png").write_bytes(png(5, 4, 16, 2, rows))
    assert_array_equal(el.image.read(tmp_path).pixels[0], deep)


def test_each_page_of_a_file_is_a_picture(tmp_path):
    first, *rest = map(Image.fromarray, PIXELS)
    first.save(tmp_path / "stack.tif", save_all=True, append_images=rest)
    assert_array_equal(el.image.read(tmp_path / "stack.tif").pixels, PIXELS)


def test_another_size_is_resized_with_a_warning(folder):
    save(folder / "c", [np.full((20, 20), 7, np.uint8)])
    with pytest.warns(UserWarning, match="Resized 1 picture to 8 × 6"):
        assert (el.image.read(folder).pixels[-1] == 7).all()
    assert el.read_table(folder, image_size="4x3").values.columns[-1] == "y2x3"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "damaged"),
        (png(8, 6, 8, 0, np.random.default_rng(0).bytes(54))[:60], "damaged"),
        (png(9000, 9000, 8, 0), "limit is 80,000,000"),
        (png(90_000, 90_000, 8, 0), "limit is 80,000,000"),
    ],
)
def test_an_unreadable_or_huge_file_is_named(folder, cli, content, cause):
    (folder / "b" / "bad.png").write_bytes(content)
    outcome = cli("analyze", folder)
    assert (outcome.status, "b/bad.png" in outcome.err, cause in outcome.err) == (2, True, True)


@pytest.mark.parametrize("opened", [str, el.image.read, el.scan_table])
def test_an_estimator_takes_photos_as_rows(folder, opened):
    rows = PIXELS.reshape(12, -1).astype(float)
    model, plain = el.PCA(3).fit(opened(folder)), el.PCA(3).fit(rows)
    assert_allclose(model.components_, plain.components_, atol=1e-8)
    assert_allclose(model.transform(opened(folder)), plain.transform(rows), atol=1e-6)


def test_streaming_gives_what_reading_whole_gives(folder, cli, monkeypatch):
    whole = cli("analyze", folder, "-k", 2, "--quick", "--json", "--out", "whole").json
    monkeypatch.setattr(table, "_MOST_BYTES", 0)
    monkeypatch.setattr(table, "block_rows", lambda *_: 5)
    streamed = cli("analyze", folder, "-k", 2, "--quick", "--json", "--out", "streamed").json
    assert (whole["preprocess"], "Scanned" in streamed["notes"][0]) == ("center", True)
    assert_allclose(streamed["explained_variance"], whole["explained_variance"])
    cli("transform", "whole/model.npz", folder, "--out", "scores.csv")
    scores = [pd.read_csv(x, index_col=0) for x in ("scores.csv", "whole/scores.csv")]
    pd.testing.assert_frame_equal(*scores)


def test_the_page_shows_components_reconstructions_and_thumbnails(tmp_path, open_page):
    el.analyze(cloth(30, side=24), n_components=2, quick=True).to_html(tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    assert page.locator("figure", has_text="mean picture").locator("image").count() == 3
    assert page.locator("figure", has_text="first k components").locator("image").count() == 12
    page.locator(".listing[data-name=scores] td button").first.click()
    assert page.locator("dd img").evaluate("x => x.decode().then(() => x.naturalWidth)") == 24


def test_robust_pca_parts_a_video_into_two(tmp_path, cli):
    scene = np.add.outer(2 * np.arange(24), np.arange(40)).astype(np.uint8) + 30
    frames = np.repeat(scene[None], 18, axis=0)
    for number, frame in enumerate(frames):
        frame[8:14, 2 * number : 2 * number + 4] = 250
    write_video(frames, tmp_path / "belt.mp4", 12.5)
    assert cli("analyze", "belt.mp4", "--method", "robust", "--out", "out").status == 0
    back, front = (
        el.image.read(f"out/{x}ground.mp4").pixels.astype(float) for x in ("back", "fore")
    )
    assert back.shape == frames.shape
    assert np.abs(back - scene).max() < 15
    assert_array_equal(front > 80, frames == 250)
    with av.open("out/background.mp4") as video:
        assert video.streams.video[0].average_rate == 12.5


def test_a_damaged_video_is_named(tmp_path):
    write_video(cloth(4), path := tmp_path / "belt.mp4", 25)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(el.InputError, match=r"belt\.mp4 is damaged"):
        el.image.read(path)
