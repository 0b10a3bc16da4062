"""Telling objects from a plain background, under uneven light and shadows.

A pixel is compared with the background's colour at its place. The difference is split into a change
of brightness and a change of colour (Horprasert, Harwood and Davis, 1999), and a shadow is a pixel
that is only somewhat darker. Edges are then found to a fraction of a pixel by alpha matting.
"""

# mypy: allow-untyped-calls

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.morphology import reconstruction

from eigenlens.core.typing import Array
from eigenlens.image.photos import resized

# The background is the median of each cell in a grid with this many along the longer side, from
# this many pixels across each cell. A first guess takes medians over a window of so many cells.
_CELLS, _SAMPLES, _WINDOW = 48, 8, 25
# A cell needs this share of its pixels to be background.
_LEAST_FREE = 0.15
# Beside light objects, a shadow keeps at least this share of the background's brightness.
_DEEPEST_SHADOW = 0.3
# Objects count as dark only if there is this many times more dark than light: shadows are dark too.
_DARK_MAJORITY = 4
# Shadows are grey, so a change of brightness counts this much beside one of colour.
_BRIGHTNESS_WEIGHT = 0.5
# An object must reach this share of Otsu's threshold, this many times the background's own
# median difference, and this share of white.
_OTSU_SHARE, _NOISES, _LEAST_CONTRAST = 0.6, 6, 0.03
# Below this share of an object's mean contrast lies its halo or its own shadow.
_OWN_SHARE = 0.3
# A background this dark says little of the light that falls on it.
_DIM = 0.05
# An edge lies within this many pixels of where the threshold is crossed.
_BLUR = 2
# A pixel's cover is wrong if it is this far from the median around it.
_SPIKE = 0.4


def segment(pixels: Array) -> tuple[Array, Array]:
    """How much of each pixel an object covers, and the light there, which is about 1.

    ``pixels`` has the shape (h, w, channels), and values from 0 to 1.
    """
    size = pixels.shape[:2]
    grid = [max(round(_CELLS * side / max(size)), 1) for side in size]
    places = (
        np.linspace(0, n - 1, _SAMPLES * m).astype(int) for n, m in zip(size, grid, strict=True)
    )
    sample = pixels[np.ix_(*places)]
    cells = _without_islands(_cell_medians(sample, np.ones(sample.shape[:2], bool)))
    change = (sample - resized(cells, sample.shape[:2])).mean(axis=2)
    dark = np.sum(change[change < 0] ** 4) > _DARK_MAJORITY * np.sum(change[change > 0] ** 4)
    for _ in range(2):
        contrast = _contrast(sample, cells, dark)[0]
        cells = _cell_medians(sample, ~ndimage.binary_dilation(contrast > _threshold(contrast)))
    threshold = _threshold(_contrast(sample, cells, dark)[0])
    contrast, light = _contrast(pixels, cells, dark)
    regions = ndimage.label(contrast > threshold)[0].ravel()
    own = np.bincount(regions, contrast.ravel()) / np.maximum(np.bincount(regions), 1)
    levels = np.maximum(_OWN_SHARE * own, threshold).astype(np.float32)
    return _matte(pixels, contrast > levels[regions].reshape(size)), light


def _without_islands(cells: Array) -> Array:
    """A first guess at the background: what reaches the border, and is wide.

    Morphological reconstruction from the border levels peaks and pits of any size.
    """
    for method, extreme in (("dilation", cells.min()), ("erosion", cells.max())):
        border = cells.copy()
        border[1:-1, 1:-1] = extreme
        cells = reconstruction(border, cells, method, np.ones((3, 3, 1)))
    return ndimage.median_filter(cells, (_WINDOW, _WINDOW, 1))


def _cell_medians(sample: Array, free: Array) -> Array:
    """Of the ``free`` pixels. A cell with too few takes the nearest cell's."""
    rows, columns = (side // _SAMPLES for side in free.shape)
    blocks = np.where(free[..., None], sample, np.inf).reshape(
        rows, _SAMPLES, columns, _SAMPLES, -1
    )
    ordered = np.sort(blocks.swapaxes(1, 2).reshape(rows, columns, _SAMPLES**2, -1), axis=2)
    counts = np.isfinite(ordered[..., 0]).sum(axis=2)
    if not (known := counts >= _LEAST_FREE * _SAMPLES**2).any():
        return _cell_medians(sample, np.ones_like(free))
    medians = np.take_along_axis(ordered, counts[..., None, None] // 2, axis=2)[:, :, 0]
    return ndimage.median_filter(medians[tuple(_nearest(known))], (3, 3, 1), mode="nearest")


def _nearest(mask: Array) -> Array:
    """The row and column of the nearest pixel of the mask, shape (2, h, w)."""
    return ndimage.distance_transform_cdt(~mask, "taxicab", False, True)


def _contrast(pixels: Array, cells: Array, dark: bool) -> tuple[Array, Array]:
    """Each pixel's distance from the background or its shadow, as in even light; and the light."""

    def product(first: Array, second: Array) -> Array:
        return np.einsum("ijk,ijk->ij", first, second) / pixels.shape[2]

    size = pixels.shape[:2]
    background, level = resized(cells, size), np.linalg.norm(cells, axis=2) + _DIM
    power = product(background, background) + 1e-8
    shade = product(pixels, background) / power
    # The edge of a hard shadow is sharper than the cells, so any level nearby may be the true one.
    low, high = (x(level, 3) / level for x in (ndimage.minimum_filter, ndimage.maximum_filter))
    bounds = (resized(low, size), np.inf) if dark else (_DEEPEST_SHADOW, resized(high, size))
    excess = _BRIGHTNESS_WEIGHT * (shade - np.clip(shade, *bounds))
    squares = product(pixels, pixels) + (excess**2 - shade**2) * power
    light = np.sqrt(power) + _DIM
    light /= np.median(light[::_SAMPLES, ::_SAMPLES])
    return np.sqrt(np.maximum(squares, 0)) / light, light


def _threshold(contrast: Array) -> float:
    otsu = threshold_otsu(np.sqrt(contrast)) ** 2
    noise = np.median(contrast[contrast <= otsu])
    return float(max(_OTSU_SHARE * otsu, min(_NOISES * noise, otsu), _LEAST_CONTRAST))


def _matte(pixels: Array, mask: Array) -> Array:
    """Near an edge, a pixel is a blend of the nearest that are surely object and background."""
    inside = ndimage.binary_erosion(mask, iterations=_BLUR, border_value=1)
    outside = ~ndimage.binary_dilation(mask, iterations=_BLUR)
    cover, edge = inside.astype(np.float32), ~(inside | outside)
    if not (inside.any() and outside.any()):
        return mask.astype(np.float32)
    front, back = (pixels[tuple(_nearest(x)[:, edge])] for x in (inside, outside))
    step = front - back
    cover[edge] = blend = np.vecdot(pixels[edge] - back, step) / (np.vecdot(step, step) + 1e-8)
    # On the edge of a shadow the nearest may lie across it, which leaves spikes one pixel wide.
    around = sliding_window_view(np.pad(cover, 1, "edge"), (3, 3))[edge].reshape(-1, 9)
    median = np.sort(around)[:, 4]
    cover[edge] = np.where(np.abs(blend - median) > _SPIKE, median, blend)
    return cover
