"""Decoding a photo with Pillow: upright, and at its full depth."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from eigenlens.core.errors import InputError, file_errors, require
from eigenlens.core.typing import Array
from eigenlens.image.photos import Photo, Size, finite

#: A larger picture is refused from its header. As floats in colour, this one takes 1 GB.
MOST_PIXELS = 80_000_000
_LIMIT = f"and the limit is {MOST_PIXELS:,}; scale it down, or cut it up"
# Pillow knows more, among them PostScript, for which it would start another program.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "AVIF", "JPEG2000", "PPM")
_SIDEWAYS = (5, 6, 7, 8)
_GREY_MODES = ("1", "L", "LA", "I", "F")


def open_still(path: Path, name: str, label: str) -> list[Photo]:
    """A photo for each page of the file. Only the header is read; a fault waits for ``load``."""
    try:
        with file_errors(name), warnings.catch_warnings(action="ignore"), _open(path) as image:
            # A phone stores its depth map or preview as a second frame of the JPEG.
            pages, photos = 1 if image.format == "MPO" else getattr(image, "n_frames", 1), []
            for page in range(pages):
                image.seek(page)
                check_pixels(*image.size)
                own = name if pages == 1 else f"{name}#{page + 1}"
                load = partial(_decode, path, own, page)
                photos.append(Photo(own, _shape(image), load, label, _dtype(image)))
            return photos
    except InputError as error:
        return [Photo(name, (), partial(_refuse, str(error)), label)]


def check_pixels(width: int, height: int) -> None:
    """Refuse a picture past the limit."""
    if width * height > MOST_PIXELS:
        raise InputError(f"it has {width:,} × {height:,} pixels, {_LIMIT}")


def _open(path: Path) -> Any:
    if not path.is_file():
        raise InputError("there is no such file; check its name")
    try:
        return Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError:
        raise InputError(f"it has too many pixels, {_LIMIT}") from None
    except UnidentifiedImageError:
        raise InputError(
            "it is damaged, or in a format that is not read; export it as JPEG, PNG or TIFF"
        ) from None
    except PermissionError:
        raise InputError("it may not be read; change its permissions") from None


def _refuse(message: str, _: Size | None) -> Array:
    raise InputError(message)


def _is_sideways(image: Any) -> bool:
    """Pillow turns a TIFF by itself. A PNG's own ``getexif`` would decode all its pixels."""
    exif = Image.Image.getexif(image)
    return image.format != "TIFF" and exif.get(ExifTags.Base.Orientation) in _SIDEWAYS


def _shape(image: Any) -> tuple[int, ...]:
    size = image.size if _is_sideways(image) else image.size[::-1]
    return size if _is_grey(image) else (*size, 3)


def _is_grey(image: Any) -> bool:
    return image.mode.partition(";")[0] in _GREY_MODES


def _has_deep_colour(image: Any) -> bool:
    """Whether it has 16 bits a channel, of which Pillow would keep 8."""
    layout = str(image.tile[0].args) if image.tile else ""
    return image.format in ("PNG", "TIFF") and not _is_grey(image) and ";16" in layout


def _dtype(image: Any) -> Any:
    deep = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")
    if deep or _has_deep_colour(image):
        return np.uint16
    return np.float32 if image.mode in ("I", "F") else np.uint8


def _decode(path: Path, name: str, page: int, least: Size | None) -> Array:
    with file_errors(name), _open(path) as image:
        image.seek(page)
        dtype, mode = _dtype(image), "L" if _is_grey(image) else "RGB"
        if _has_deep_colour(image) and not page:
            return _deep_colour(path, image.getexif())
        if least is not None:  # JPEG decodes straight to a half, a quarter or an eighth.
            image.draft(None, least if _is_sideways(image) else least[::-1])
        ImageOps.exif_transpose(image, in_place=True)
        if dtype != np.uint8 and mode == "L":
            return finite(np.asarray(image).astype(dtype), "it")
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            return np.asarray(Image.alpha_composite(white, image.convert("RGBA")).convert(mode))
        return np.asarray(image.convert(mode))


def _deep_colour(path: Path, exif: Image.Exif) -> Array:
    with path.open("rb") as file, require("av", "image").open(file) as container:
        pixels = next(container.decode(video=0)).to_ndarray(format="rgb48le")
    planes = [Image.fromarray(pixels[..., channel]) for channel in range(3)]
    for plane in planes:
        plane.getexif()[ExifTags.Base.Orientation] = exif.get(ExifTags.Base.Orientation, 1)
    return np.stack([np.asarray(ImageOps.exif_transpose(plane)) for plane in planes], axis=2)
