"""Pictures that are decoded only when they are needed, whatever they came from."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.devices import to_host
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import MOST_NAMED

#: Height and width.
Size = tuple[int, int]

# The readers live with the other file formats, a layer above.
_READERS = "eigenlens.io.images.files"
# Rec. 601, as Pillow turns colour into grey.
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Cameras store 10, 12 or 14 bits in 16, which would look black. White is the first of these depths
# that holds the levels in this many photos of a set. Floats may overshoot it by the factor.
_DEPTHS, _DEPTH_SAMPLE, _OVERSHOOT = (1, 8, 10, 12, 14, 16), 16, 2


@dataclass(frozen=True, eq=False, slots=True)
class Photo:
    """One picture: a file, a page, a frame or a slice of an array.

    Attributes
    ----------
    shape
        (h, w) or (h, w, 3), upright; empty if even the header cannot be read.
    load
        Gives the pixels, or raises an ``InputError`` that names the photo. Given a size, it may
        save time by giving a smaller picture that is at least that large.
    label
        Its subfolder.
    white
        The level of white; see ``Photos.with_white``.
    """

    name: str
    shape: tuple[int, ...]
    load: Callable[[Size | None], Array]
    label: str = ""
    dtype: Any = np.uint8
    white: float = 255.0

    def levels(self, size: Size) -> Array:
        """At this size, in single precision, with black at 0 and white at 1."""
        return np.divide(resized(self.load(size), size), self.white, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Photos:
    """Pictures in order, with what to call them all. A video has a ``rate``, per second."""

    items: Sequence[Photo]
    name: str
    notes: tuple[str, ...] = ()
    rate: float | None = None

    @property
    def names(self) -> list[str]:
        """Each picture's name."""
        return [photo.name for photo in self.items]

    @cached_property
    def labels(self) -> pd.DataFrame:
        """By name, with the subfolders in a column ``label`` if there are any."""
        ids = pd.Index(self.names, name="image" if self.rate is None else "frame")
        folders = [photo.label or None for photo in self.items]
        return pd.DataFrame({"label": folders} if any(folders) else {}, ids)

    @property
    def white(self) -> float | None:
        """The level of white that ``with_white`` gave."""
        return next((photo.white for photo in self.items if photo.dtype != np.uint8), None)

    def with_white(self, white: float | None = None) -> "Photos":
        """With one white for all that are not bytes, so that dark ones stay dark."""
        deep = [photo for photo in self.items if photo.dtype != np.uint8]
        if not deep:
            return self
        if white is None:
            sample = (attempt(x.load, None) for x in deep[:: math.ceil(len(deep) / _DEPTH_SAMPLE)])
            top = max((float(x.max()) for x in sample if not isinstance(x, InputError)), default=0)
            room = _OVERSHOOT if np.dtype(deep[0].dtype).kind == "f" else 1
            white = next((2.0**bits - 1 for bits in _DEPTHS if top <= room * (2**bits - 1)), top)
        items = [replace(x, white=white) if x.dtype != np.uint8 else x for x in self.items]
        return replace(self, items=items)

    def readable(self) -> "Photos":
        """The same, unless a header is unreadable: that is refused before any long work."""
        faults = [str(attempt(photo.load, None)) for photo in self.items if not photo.shape]
        if faults:
            if len(faults) > MOST_NAMED:
                faults[MOST_NAMED:] = [f"{len(faults) - MOST_NAMED:,} more cannot be read"]
            raise InputError(". ".join(faults))
        return self


def as_photos(source: Any) -> Photos:
    """From a folder, a file, a list of files, a video, a stack, a list of arrays or ``Images``."""
    if isinstance(source, Photos):
        return source
    if isinstance(source, str | os.PathLike):
        return import_module(_READERS).find_photos(source)
    arrays = to_host(getattr(source, "pixels", source))
    if not hasattr(arrays, "shape"):
        arrays = list(arrays)
    if not len(arrays):
        raise InputError("no picture was given; pass a folder, files, a video or an array")
    if isinstance(next(iter(arrays)), str | os.PathLike):
        return import_module(_READERS).list_photos(list(arrays))
    if getattr(arrays, "ndim", 0) == 3 and arrays.shape[2] == 3:
        raise InputError(
            f"the shape {arrays.shape} looks like one colour picture; pass it in a list: [picture]"
        )
    names = getattr(source, "names", None) or [str(n + 1) for n in range(len(arrays))]
    labels = getattr(source, "labels", None) or [""] * len(arrays)
    return Photos(list(map(_from_array, arrays, names, labels)), "the array")


def attempt(work: Callable[[Any], Any], item: Any) -> Any:
    """``work(item)``, or the ``InputError`` that it raised."""
    try:
        return work(item)
    except InputError as error:
        return error.with_traceback(None)


def as_bytes(levels: Array) -> Array:
    """Values from 0 to 255, rounded and clipped to bytes."""
    return np.clip(np.rint(levels), 0, 255).astype(np.uint8)


def with_channels(pixels: Array, colour: bool) -> Array:
    """In colour or in grey."""
    if (pixels.ndim == 3) == colour:
        return pixels
    return np.repeat(pixels[..., None], 3, axis=2) if colour else pixels @ LUMA


def resized(pixels: Array, size: Sequence[int]) -> Array:
    """At this height and width, antialiased. Bytes stay bytes, and all else becomes float32."""
    if pixels.shape[:2] == tuple(size):
        return pixels
    if pixels.dtype != np.uint8 and pixels.ndim == 3:
        return np.stack([resized(pixels[..., c], size) for c in range(pixels.shape[2])], axis=2)
    from PIL import Image

    image = Image.fromarray(pixels if pixels.dtype == np.uint8 else pixels.astype(np.float32))
    return np.asarray(image.resize((size[1], size[0]), Image.Resampling.BICUBIC))


def within(shape: Sequence[int], most_pixels: int) -> Size:
    """The same proportions in at most so many pixels."""
    scale = min(math.sqrt(most_pixels / (shape[0] * shape[1])), 1)
    return max(int(shape[0] * scale), 1), max(int(shape[1] * scale), 1)


def _from_array(picture: Any, name: str, label: str) -> Photo:
    pixels = np.asarray(picture)
    if pixels.ndim == 3 and pixels.shape[2] in (1, 4):
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3]
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)) or not pixels.size:
        raise InputError(
            f"picture {name} has the shape {pixels.shape}; pass pictures of (height, width) or "
            "(height, width, 3), in a list or along a first axis"
        )
    if pixels.dtype.kind not in "biuf":
        raise InputError(f"picture {name} holds {pixels.dtype}; pass numbers")
    return Photo(
        name, pixels.shape, partial(finite, pixels, f"picture {name}"), label, pixels.dtype
    )


def finite(pixels: Array, name: str, _: Size | None = None) -> Array:
    """The pixels, unless one is no number."""
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise InputError(f"{name} has pixels that are NaN or infinite; fill them in")
    return pixels
