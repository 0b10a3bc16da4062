"""Matrices and photos side by side."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.plot.chart import Axis, Chart, Picture, Text
from eigenlens.plot.style import DIVERGING, GREYS, INK, shortened

_MOST_ACROSS = 4
# The room between pictures and for a title, as shares of a picture's width.
_GAP, _TITLE = 0.06, 0.18
# A picture is at most this many pixels wide, and a row of them this many.
_PICTURE_PIXELS, _ROW_PIXELS = 320, 760
# A flatter or taller matrix is stretched to these proportions.
_FLATTEST, _TALLEST = 0.25, 2.0


def gallery(titled: Iterable[tuple[str, Array]], across: int = _MOST_ACROSS) -> Chart:
    """Pictures of bytes in rows, each under its title."""
    titles, pictures = zip(*titled, strict=True)
    across = min(across, len(pictures))
    heights = [np.clip(x.shape[0] / x.shape[1], _FLATTEST, _TALLEST) for x in pictures]
    rows, columns = np.divmod(np.arange(len(pictures)), across)
    step = max(heights) + _TITLE + _GAP
    x, y = columns * (1 + _GAP), rows * step + _TITLE
    marks: list[Any] = [
        Picture(picture, left, top, 1, height)
        for picture, left, top, height in zip(pictures, x, y, heights, strict=True)
    ]
    marks.append(Text(x + 0.5, y - _TITLE / 2, shortened(titles), colour=INK))
    pixels = min(_PICTURE_PIXELS, _ROW_PIXELS / across)
    bottom = (rows[-1] + 1) * step
    sides = (
        Axis(range=(0, x.max() + 1), bare=True),
        Axis(range=(0, bottom), bare=True, reversed=True),
    )
    return Chart(marks, *sides, equal=True, height=int(60 + pixels * bottom))


def data_address(pixels: Array, exact: bool = False) -> str:
    """Bytes as an image that a page can hold."""
    from PIL import Image

    kind = "png" if exact else "webp"
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, method=1)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def in_grey(matrices: Mapping[str, Array]) -> list[tuple[str, Array]]:
    """Matrices as bytes, on one grey scale."""
    low, high = (end([end(x) for x in matrices.values()]) for end in (np.nanmin, np.nanmax))
    return [(title, painted(x, GREYS, low, high)) for title, x in matrices.items()]


def signed(values: Array) -> Array:
    """A component as bytes: blue to red, or each of three channels around grey."""
    limit = float(np.abs(values).max())
    if values.ndim == 3:
        return painted(values, GREYS, -limit, limit)[..., 0]
    return painted(values, DIVERGING, -limit, limit)


def painted(values: Array, stops: Sequence[str], low: float, high: float) -> Array:
    """The colours of a scale as bytes, along a new last axis."""
    channels = np.array([list(bytes.fromhex(stop[1:])) for stop in stops]).T
    places = np.linspace(low, high if high > low else low + 1, len(stops))
    colours = [np.interp(np.nan_to_num(values, nan=low), places, x) for x in channels]
    return np.rint(np.stack(colours, axis=-1)).astype(np.uint8)
