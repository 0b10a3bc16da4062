"""Pictures of one size, as an array or as the rows of a table."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError, warn
from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_int
from eigenlens.core.progress import track
from eigenlens.core.threads import read_ahead
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted
from eigenlens.frames.kinds import Scan
from eigenlens.frames.pixels import pixel_names
from eigenlens.image.photos import Photo, Photos, Size, as_photos, resized, with_channels, within
from eigenlens.sources.open import container

#: A table has a column for each of at most this many pixels, unless a size is given.
TABLE_PIXELS = 2**15
# The 65,535 levels of 16 bits are this many times the 255 of a byte.
_DEEPER = 257


@dataclass(frozen=True, eq=False)
class Images(Scan):
    """Pictures in memory. An estimator takes them as rows, with a column for each pixel.

    Attributes
    ----------
    pixels : array of shape (n, h, w) or (n, h, w, 3)
        In the files' own type: bytes, 16-bit integers or floats.
    names : list of str
        Each file's path within its folder, or each frame's number.
    labels : list of str
        Each file's subfolder; empty text if it has none.
    notes : tuple of str
        What was resized or left out.
    """

    pixels: Array
    names: list[str]
    labels: list[str]
    notes: tuple[str, ...] = ()

    @cached_property
    def columns(self) -> list[str]:  # type: ignore[override]
        """A name for each pixel, such as ``y0x3``."""
        return pixel_names(self.pixels.shape[1:])

    def source(self) -> Any:
        """The pixels, as the solvers read them.

        Returns
        -------
        Source
        """
        return container(self._frame())

    def take(self, positions: Sequence[int]) -> Any:
        """Only these pixels of each picture.

        Parameters
        ----------
        positions : sequence of ints

        Returns
        -------
        frame
        """
        return self._frame().iloc[:, positions]

    def _frame(self) -> pd.DataFrame:
        rows = _in_type(self.pixels, np.float64).reshape(len(self.pixels), -1)
        return pd.DataFrame(rows, self.names, self.columns, copy=False)


def read(source: Any, size: int | Size | None = None) -> Images:
    """Decode pictures into one array, upright and at their full depth.

    Parameters
    ----------
    source : folder, file, list of files, video, or array of shape (n, h, w[, c])
    size : int or (height, width), optional
        Resize every picture to this. By default, to the size that most of them have.

    Returns
    -------
    Images
        ``pixels``, ``names`` and ``labels``.

    Raises
    ------
    InputError
        If a file is unreadable, or has more than 80 million pixels. The message names it.

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> el.image.read(np.zeros((5, 40, 60), np.uint8), size=(20, 30)).pixels.shape
    (5, 20, 30)
    """
    photos = as_photos(source).readable()
    shape = common_shape(photos, checked_size(size))
    notes = resize_notes(photos, shape)
    if notes and size is None:
        warn(notes[0])
    dtype = np.result_type(*{photo.dtype for photo in photos.items})
    pixels = stacked(photos.items, shape, dtype, f"Reading {photos.name}")
    labels = [photo.label for photo in photos.items]
    return Images(pixels, photos.names, labels, (*photos.notes, *notes))


def checked_size(size: Any) -> Size | None:
    """A height and a width, from those or from the side of a square."""
    if size is None:
        return None
    sides: Any = (size, size) if isinstance(size, Integral) else size
    if np.shape(sides) != (2,):
        raise InputError(f"size={size!r} cannot be used; give (height, width), or one number")
    return check_int("size", sides[0]), check_int("size", sides[1])


def common_shape(photos: Photos, size: Size | None, most: int | None = None) -> tuple[int, ...]:
    """``size``, or the commonest within ``most`` pixels; in colour if any picture is."""
    if size is None:
        height, width = Counter(x.shape[:2] for x in photos.items).most_common(1)[0][0]
        size = within((height, width), most or height * width)
    return (*size, 3) if any(len(photo.shape) == 3 for photo in photos.items) else size


def resize_notes(photos: Photos, shape: Sequence[int]) -> list[str]:
    """A sentence on the pictures that have another size, if any has."""
    count = sum(photo.shape[:2] != tuple(shape[:2]) for photo in photos.items)
    return [f"Resized {counted(count, 'picture')} to {shape[1]} × {shape[0]} pixels."] * (count > 0)


def stacked(
    photos: Sequence[Photo], shape: Sequence[int], dtype: Any, description: str | None = None
) -> Array:
    """The pictures in one shape and type. As floats, 16-bit levels run from 0 to 255 too."""
    require_memory(
        len(photos) * math.prod(shape) * np.dtype(dtype).itemsize,
        f"holding {counted(len(photos), 'picture')} of {shape[1]} × {shape[0]} pixels",
        "ask for a smaller size, or stream them with scan_table",
    )
    size, stack = (shape[0], shape[1]), np.empty((len(photos), *shape), dtype)

    def fitted(photo: Photo) -> Array:
        pixels = _in_type(photo.load(size), dtype)
        pixels = with_channels(resized(pixels, size), len(shape) == 3)
        if pixels.dtype.kind == "f" and stack.dtype.kind in "iu":
            return np.clip(np.rint(pixels), np.iinfo(dtype).min, np.iinfo(dtype).max)
        return pixels

    decoded: Any = read_ahead(fitted, photos)
    for place, pixels in enumerate(
        track(decoded, description, len(photos)) if description else decoded
    ):
        stack[place] = pixels
    return stack


def _in_type(pixels: Array, dtype: Any) -> Array:
    """On the scale of ``dtype``."""
    if pixels.dtype == np.uint16 and np.dtype(dtype).kind == "f":
        return pixels / _DEEPER
    if pixels.dtype == np.uint8 and dtype == np.uint16:
        return pixels.astype(np.uint16) * _DEEPER
    return pixels
