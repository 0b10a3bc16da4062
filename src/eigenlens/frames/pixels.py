"""Pictures as the rows of a table. The names of the columns carry the shape, so models keep it."""

import math
import os
import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

#: A file with such a name is expected to be a photo, and is named if it cannot be read as one.
PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif", ".jp2"}
    | {".pgm", ".ppm", ".pbm", ".pnm", ".heic", ".heif", ".dng", ".cr2", ".cr3", ".nef", ".arw"}
)
VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".wmv"})
# A folder that holds one of these is a table in parts, whatever pictures lie beside them.
_TABLE_PARTS = ("*.parquet", "*matrix.mtx*")
_CHANNELS = (".red", ".green", ".blue")
_LAST_PIXEL = re.compile(r"y(\d+)x(\d+)(\.blue)?")


def is_pictures(source: Any) -> bool:
    """Whether ``source`` names photos or a video: a file, a folder, or a list of files."""
    if isinstance(source, list | tuple):
        return bool(source) and isinstance(source[0], str | os.PathLike) and _is_named(source[0])
    if not isinstance(source, str | os.PathLike):
        return False
    if not (path := Path(source)).is_dir():
        return _is_named(path)
    if any(any(path.glob(pattern)) for pattern in _TABLE_PARTS):
        return False
    return any(file.suffix.lower() in PHOTO_SUFFIXES for file in path.rglob("*"))


def is_stack(source: Any) -> bool:
    """Whether ``source`` is pictures in memory: ``Images``, or an array with three or four axes."""
    return type(source).__name__ == "Images" or getattr(source, "ndim", 0) in (3, 4)


def picture_readers() -> Any:
    """The module that makes tables of pictures. It builds on the layers that ask for it."""
    return import_module("eigenlens.io.images.table")


def pixel_names(shape: Sequence[int]) -> list[str]:
    """``y0x0``, ``y0x1``, … for a grey shape; ``y0x0.red``, … for one of three channels."""
    channels = _CHANNELS if len(shape) == 3 else ("",)
    return [f"y{y}x{x}{c}" for y in range(shape[0]) for x in range(shape[1]) for c in channels]


def picture_shape(names: Sequence[Any]) -> tuple[int, ...] | None:
    """The shape of which these are the ``pixel_names``, if they are."""
    if not len(names) or not (last := _LAST_PIXEL.fullmatch(str(names[-1]))):
        return None
    shape = (int(last[1]) + 1, int(last[2]) + 1, *([3] if last[3] else []))
    return shape if math.prod(shape) == len(names) and list(names) == pixel_names(shape) else None


def _is_named(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in PHOTO_SUFFIXES | VIDEO_SUFFIXES
