"""Reading and writing video with PyAV."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError, file_errors, require
from eigenlens.core.progress import track
from eigenlens.core.typing import Array
from eigenlens.image.photos import Photo, Photos, Size, with_channels
from eigenlens.io.images.stills import check_pixels
from eigenlens.io.tables.formats.reader import SequentialChunks

#: Frames a second, where the source states none.
USUAL_RATE = 25.0
# FFmpeg also opens playlists, which would have it read other files and addresses.
_CONTAINERS = {"format_whitelist": "mov,avi,matroska,mpeg,mpegts,asf"}
# H.264 at this constant rate factor shows no loss to the eye.
_QUALITY = {"crf": "16"}
# A grey scene that was stored in colour has channels within this many levels of each other.
_GREY_SPREAD = 3


def open_video(path: Path) -> Photos:
    """The frames, numbered from 1. One pass counts them, and finds any damage."""
    path, shape = path.absolute(), ()
    with file_errors(path.name), _stream(path) as stream:
        rate, stated = float(stream.average_rate or USUAL_RATE), stream.frames
        count, colour, deep = 0, False, False
        for frame in track(stream.container.decode(stream), f"Listing {path.name}", stated or None):
            check_pixels(frame.width, frame.height)
            if frame.is_corrupt:
                raise ValueError(f"frame {count + 1} is corrupt")
            if not colour:
                pixels = _upright(frame, "rgb24")
                shape, deep = pixels.shape, frame.format.components[0].bits > 8
                colour = np.ptp(pixels[::2, ::2], axis=2).max() > _GREY_SPREAD
            count += 1
        if not count:
            raise ValueError("it has no frame")
    layout = [["gray", "gray16le"], ["rgb24", "rgb48le"]][int(colour)][int(deep)]
    frames = SequentialChunks(partial(_walk, path), count)
    photos = [
        Photo(
            str(number + 1),
            shape if colour else shape[:2],
            partial(_load, path.name, frames, number, layout),
            dtype=np.uint16 if deep else np.uint8,
        )
        for number in range(count)
    ]
    short = f"{path.name} states {stated:,} frames and shows {count:,}; it may be cut short."
    return Photos(photos, path.name, (short,) * (stated > count), rate)


def write_video(frames: Iterable[Array], path: Path, rate: float) -> None:
    """Write frames of bytes as an MP4 file that any player shows."""
    av = require("av", "image")
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        exact_rate = Fraction(rate).limit_denominator(1001)
        for number, pixels in enumerate(frames):
            # Colour is stored for pairs of rows and columns.
            margins = [(0, pixels.shape[0] % 2), (0, pixels.shape[1] % 2), (0, 0)]
            even = np.pad(with_channels(pixels, True), margins, mode="edge")
            if not number:
                size = {"height": even.shape[0], "width": even.shape[1]}
                stream = container.add_stream("h264", exact_rate, _QUALITY, **size)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, format="rgb24")))
        container.mux(stream.encode())


@contextmanager
def _stream(path: Path) -> Iterator[Any]:
    av = require("av", "image")
    with path.open("rb") as file, av.open(file, container_options=_CONTAINERS) as container:
        if not container.streams.video:
            raise InputError("it holds no video; give a file that does")
        stream = container.streams.video[0]
        check_pixels(stream.codec_context.width, stream.codec_context.height)
        yield stream


def _walk(path: Path, _: int) -> Iterator[tuple[int, Any]]:
    with _stream(path) as stream:
        yield from enumerate(stream.container.decode(stream))


def _load(name: str, frames: SequentialChunks, number: int, layout: str, _: Size | None) -> Array:
    with file_errors(name):
        return _upright(frames[number], layout)


def _upright(frame: Any, layout: str) -> Array:
    return np.rot90(frame.to_ndarray(format=layout), round(frame.rotation / 90))
