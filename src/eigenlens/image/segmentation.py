"""Telling objects from a plain background, under uneven light and shadows.

A pixel is compared with the background's colour at its place. The difference is split into a change
of brightness and a change of colour (Horprasert, Harwood and Davis, 1999), and a shadow is a pixel
that is only somewhat darker. Edges are then found to a fraction of a pixel by alpha matting.
"""

# mypy: allow-untyped-calls

import numpy as np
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
# Scratches and blurred edges are faint: under this share of that mean, or with a mean under this
# many thresholds. What is faint counts only well inside a region.
_CLEAR_SHARE, _FAINT = 0.4, 1.5
# A background this dark says little of the light that falls on it.
_DIM = 0.05
# An edge lies within this many pixels of where the threshold is crossed.
_BLUR = 2
# Pixels at a time, so that the arithmetic stays in the cache; and the step between sampled ones.
_STRIP, _STRIDE = 2**15, 97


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
        cells = _cell_medians(sample, ~_dilated(contrast > _threshold(contrast), 1))
    threshold = _threshold(_contrast(sample, cells, dark)[0])
    contrast, light = _contrast(pixels, cells, dark)
    mask, clear = contrast > threshold, np.zeros(size, bool)
    regions, values = ndimage.label(mask)[0][mask] - 1, contrast[mask]
    own = (np.bincount(regions, values) / np.bincount(regions))[regions]
    clear[mask] = (values > _CLEAR_SHARE * own) & (own > _FAINT * threshold)
    mask[mask.copy()] = values > _OWN_SHARE * own
    return _matte(pixels, clear | ~_dilated(~mask, _BLUR)), light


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
    blocks = np.where(free[..., None], sample, np.inf)
    blocks = blocks.reshape(rows, _SAMPLES, columns, _SAMPLES, -1)
    ordered = np.sort(blocks.swapaxes(1, 2).reshape(rows, columns, _SAMPLES**2, -1), axis=2)
    counts = np.isfinite(ordered[..., 0]).sum(axis=2)
    if not (known := counts >= _LEAST_FREE * _SAMPLES**2).any():
        return _cell_medians(sample, np.ones_like(free))
    medians = np.take_along_axis(ordered, counts[..., None, None] // 2, axis=2)[:, :, 0]
    nearest = ndimage.distance_transform_cdt(~known, "taxicab", False, True)
    return ndimage.median_filter(medians[tuple(nearest)], (3, 3, 1), mode="nearest")


def _contrast(pixels: Array, cells: Array, dark: bool) -> tuple[Array, Array]:
    """Each pixel's distance from the background or its shadow, as in even light; and the light."""
    height, width, channels = pixels.shape
    level = np.linalg.norm(cells, axis=2) + _DIM
    # The edge of a hard shadow is sharper than the cells, so any level nearby may be the true one.
    nearby = (ndimage.minimum_filter if dark else ndimage.maximum_filter)(level, 3) / level
    light = np.sqrt(np.mean(cells**2, axis=2)) + _DIM
    coarse = [*cells.transpose(2, 0, 1), nearby, light / np.median(light)]
    maps = np.array([resized(x, (len(cells), width)) for x in coarse])
    weights = resized(np.eye(len(cells), dtype=np.float32), (height, len(cells)))
    light = np.maximum(weights @ maps[-1], coarse[-1].min())  # Cubic interpolation undershoots.
    contrast = np.empty_like(light)
    for top in range(0, height, step := _STRIP // width + 1):
        strip = slice(top, top + step)
        colour, back = pixels[strip].transpose(2, 0, 1).copy(), weights[strip] @ maps[:-2]
        power, bound = (back * back).sum(axis=0) + 1e-8, weights[strip] @ maps[-2]
        shade = (colour * back).sum(axis=0) / power
        plain = np.maximum(shade, bound) if dark else np.minimum(shade.clip(_DEEPEST_SHADOW), bound)
        excess = _BRIGHTNESS_WEIGHT * (shade - plain)
        squares = (colour * colour).sum(axis=0) + (excess**2 - shade**2) * power
        contrast[strip] = np.sqrt(np.abs(squares) / channels) / light[strip]
    return contrast, light


def _threshold(contrast: Array) -> float:
    otsu = threshold_otsu(roots := np.sqrt(contrast, dtype=float))
    otsu, noise = otsu**2, np.median(contrast[roots <= otsu])
    return float(max(_OTSU_SHARE * otsu, min(_NOISES * noise, otsu), _LEAST_CONTRAST))


def _matte(pixels: Array, mask: Array) -> Array:
    """Near an edge, a pixel is a blend of the nearest that are surely object and background."""
    inside, outside = ~_dilated(~mask, _BLUR), ~_dilated(mask, _BLUR)
    cover, edge = mask.astype(np.float32), np.flatnonzero(~(inside | outside))
    if not (inside.any() and outside.any()):
        return cover
    colours, ones = pixels.reshape(mask.size, -1), np.ones(pixels.shape[2], np.float32)
    own, back = colours.take(edge, axis=0), _nearest(colours, outside, edge)
    step = _nearest(colours, inside, edge) - back
    cover.put(edge, ((own - back) * step) @ ones / (step**2 @ ones + 1e-8))
    return cover


def _dilated(mask: Array, steps: int) -> Array:
    """As ``ndimage.binary_dilation``, which takes twenty times as long."""
    for _ in range(steps):
        wide = np.pad(mask, 1)
        mask = mask | wide[:-2, 1:-1] | wide[2:, 1:-1] | wide[1:-1, :-2] | wide[1:-1, 2:]
    return mask


def _nearest(colours: Array, mask: Array, band: Array) -> Array:
    """For each flat index of the band, the mask's nearest colour through it, or its usual one."""
    source, rest = np.arange(1, mask.size + 1, dtype=np.int32) * mask.ravel(), band
    sides = np.array([[1], [-1], [mask.shape[1]], [-mask.shape[1]]])
    for _ in range(3 * _BLUR):  # Across the band, and on into sharp corners.
        reached = source.take(rest + sides, mode="clip").max(axis=0)
        source[rest], rest = reached, rest[reached == 0]
    nearest = colours.take(source[band] - 1, axis=0)
    nearest[source[band] == 0] = np.median(colours[np.flatnonzero(mask)[::_STRIDE]], axis=0)
    return nearest
