"""Telling objects from a plain background, under uneven light and shadows.

A pixel is compared with the background's colour at its place. The difference is split into a change
of brightness and a change of colour (Horprasert, Harwood and Davis, 1999), and a shadow is a pixel
that is only somewhat darker.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from eigenlens.core.errors import require
from eigenlens.core.typing import Array
from eigenlens.image.photos import resized

# The background is the median of each cell in a grid with this many along the longer side, from
# this many pixels across each cell. A first guess takes medians over a window of so many cells.
_CELLS, _SAMPLES, _WINDOW = 48, 8, 15
# A cell needs this share of its pixels to be background.
_LEAST_FREE = 0.15
# Beside light objects, a shadow keeps at least this share of the background's brightness.
_DEEPEST_SHADOW = 0.3
# Objects count as dark only if there is this many times more dark than light: shadows are dark too.
_DARK_MAJORITY = 4
# An object must reach this share of Otsu's threshold, this many times the background's own
# median difference, and this share of white.
_OTSU_SHARE, _NOISES, _LEAST_CONTRAST = 0.6, 6, 0.06
# A background this dark says little of the light that falls on it.
_DIM = 0.05
# An edge lies at half of the contrast that is reached within a window of this many pixels.
_EDGE_WINDOW = 7


@dataclass(frozen=True, eq=False)
class Scene:
    """``height`` is positive inside objects and zero on their edges. ``light`` is about 1."""

    height: Array
    light: Array


def separate(pixels: Array) -> Scene:
    """The objects in a picture of shape (h, w, channels), with values from 0 to 1."""
    size = pixels.shape[:2]
    grid = [max(round(_CELLS * side / max(size)), 1) for side in size]
    places = (
        np.linspace(0, n - 1, _SAMPLES * m).astype(int) for n, m in zip(size, grid, strict=True)
    )
    sample = pixels[np.ix_(*places)]
    cells = _cell_medians(sample, np.ones(sample.shape[:2], bool))
    cells = ndimage.median_filter(cells, (_WINDOW, _WINDOW, 1), mode="nearest")
    dark = _has_dark_objects(sample, _spread(cells, sample.shape[:2]))
    for _ in range(2):
        contrast = _contrast(sample, cells, dark)[0]
        cells = _cell_medians(sample, ~ndimage.binary_dilation(contrast > _threshold(contrast)))
    threshold = _threshold(_contrast(sample, cells, dark)[0])
    contrast, light = _contrast(pixels, cells, dark)
    reached = ndimage.maximum_filter(ndimage.uniform_filter(contrast, 3), _EDGE_WINDOW)
    return Scene(contrast - np.maximum(reached / 2, threshold), light)


def _cell_medians(sample: Array, free: Array) -> Array:
    """Of the ``free`` pixels. A cell with too few takes the nearest cell's."""
    rows, columns = (side // _SAMPLES for side in free.shape)
    blocks = np.where(free[..., None], sample, np.inf).reshape(
        rows, _SAMPLES, columns, _SAMPLES, -1
    )
    ordered = np.sort(blocks.swapaxes(1, 2).reshape(rows, columns, _SAMPLES**2, -1), axis=2)
    counts = np.isfinite(ordered[..., 0]).sum(axis=2)
    if (unknown := counts < _LEAST_FREE * _SAMPLES**2).all():
        return _cell_medians(sample, np.ones_like(free))
    medians = np.take_along_axis(ordered, counts[..., None, None] // 2, axis=2)[:, :, 0]
    nearest = ndimage.distance_transform_edt(unknown, return_distances=False, return_indices=True)
    return ndimage.median_filter(medians[tuple(nearest)], (3, 3, 1), mode="nearest")


def _spread(cells: Array, size: tuple[int, ...]) -> Array:
    return np.stack([resized(cells[..., c], size) for c in range(cells.shape[2])], axis=2)


def _has_dark_objects(sample: Array, background: Array) -> bool:
    change = (sample - background).mean(axis=2)
    return bool(np.sum(change[change < 0] ** 4) > _DARK_MAJORITY * np.sum(change[change > 0] ** 4))


def _contrast(pixels: Array, cells: Array, dark: bool) -> tuple[Array, Array]:
    """Each pixel's distance from the background or its shadow, as in even light; and the light."""

    def product(first: Array, second: Array) -> Array:
        return np.einsum("ijk,ijk->ij", first, second) / pixels.shape[2]

    size = pixels.shape[:2]
    background, level = _spread(cells, size), np.linalg.norm(cells, axis=2) + _DIM
    power, overlap = product(background, background) + 1e-8, product(pixels, background)
    # The edge of a hard shadow is sharper than the cells, so any level nearby may be the true one.
    low, high = (x(level, 3) / level for x in (ndimage.minimum_filter, ndimage.maximum_filter))
    bounds = (resized(low, size), np.inf) if dark else (_DEEPEST_SHADOW, resized(high, size))
    shade = np.clip(overlap / power, *bounds)
    squares = product(pixels, pixels) - 2 * shade * overlap + shade**2 * power
    light = np.sqrt(power) + _DIM
    light /= np.median(light[::_SAMPLES, ::_SAMPLES])
    return np.sqrt(np.maximum(squares, 0)) / light, light


def _threshold(contrast: Array) -> float:
    otsu = require("skimage.filters", "image").threshold_otsu(contrast)
    noise = np.median(contrast[contrast <= otsu])
    return float(max(_OTSU_SHARE * otsu, min(_NOISES * noise, otsu), _LEAST_CONTRAST))
