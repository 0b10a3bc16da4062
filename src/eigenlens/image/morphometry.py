"""The size, shape and colour of each single object in one photo."""

import numpy as np
import pandas as pd
from scipy import ndimage
from skimage.color import rgb2lab

from eigenlens.core.typing import Array
from eigenlens.image.outlines import Outline, outlines, parted
from eigenlens.image.photos import LUMA, Photo, resized, unit_range, within
from eigenlens.image.segmentation import segment

_GEOMETRY = ["x", "y", "angle", "length", "width", "aspect", "area"]
_COLOURS = ["brightness", "redness", "yellowness"]
# A larger photo is measured at this size, which bounds the memory. Lengths are scaled back.
_MOST_PIXELS = 2**24
# A speck has fewer pixels than this, or less than this share of the usual object's area.
_FEWEST_PIXELS, _SPECK_SHARE = 20, 0.08
# What covers this share of the photo is no speck, even beside a ruler or a colour card.
_LARGEST_SPECK = 0.001
# An outline with one concavity is a chipped or curved object, unless it is this many times as large
# as the usual one.
_PAIR_AREA = 1.4
# Below this ratio of variances the axes are arbitrary, and a square could be measured along its
# diagonal. Those of the smallest box are taken.
_TIED = 1.1
# Colours are read this many pixels inside the edge, which blends with the background.
_RIM = 2
# A pixel starts to be chalky, and is wholly so, at this much above the object's lower quartile.
_CHALK = (0.05, 0.25)


def measure_photo(photo: Photo, split: bool) -> tuple[pd.DataFrame, dict[str, int]]:
    """A row for each single object, and counts of those and of what was set aside."""
    size = within(photo.shape, _MOST_PIXELS)
    pixels = np.atleast_3d(resized(unit_range(photo.load(size), photo.white), size))
    cover, light = segment(pixels)
    regions = ndimage.label(cover > 0.5)[0]
    dust = np.bincount(regions.ravel()) < _FEWEST_PIXELS
    found, brightness = outlines(np.where(dust[regions], 0, regions), cover), pixels.mean(axis=2)
    pieces = [
        y for x in found for y in (parted(x, cover, brightness) if split and x.concavities else [x])
    ]
    inner = [x for x in pieces if x.pixels.min() > 0 and (x.pixels.max(axis=1) + 1 < size).all()]
    usual = _usual_area(inner)
    least = max(min(_SPECK_SHARE * usual, _LARGEST_SPECK * cover.size), _FEWEST_PIXELS / 2)
    large, specks = [x for x in inner if x.area >= least], sum(x.area < least for x in pieces)
    clumps = {x for x in large if split and x.concavities + (x.area > _PAIR_AREA * usual) > 1}
    singles = sorted((x for x in large if x not in clumps), key=lambda x: tuple(x.points.min(0)))
    mean = np.mean([x.area for x in singles] or [usual])
    counts = {
        "measured": len(singles),
        "touching": sum(max(round(x.pixels.shape[1] / mean), 1) for x in clumps),
        "at_edge": len(pieces) - specks - len(large),
        "specks": int(dust[1:].sum()) + specks,
    }
    rows = [[*_geometry(x, photo.shape[1] / size[1]), *_colour(x, pixels, light)] for x in singles]
    frame = pd.DataFrame(rows, columns=[*_GEOMETRY, *_COLOURS, "chalkiness"], dtype=float)
    frame[_COLOURS] = rgb2lab(frame[_COLOURS].to_numpy())
    if pixels.shape[2] == 1:
        frame[_COLOURS[1:]] = 0.0
    return frame, counts


def _usual_area(found: list[Outline]) -> float:
    """The median with each object weighted by its size, so that much dust does not lower it."""
    areas = np.array([outline.area for outline in found] or [1.0])
    return float(np.quantile(areas, 0.5, weights=np.sqrt(areas), method="inverted_cdf"))


def _geometry(outline: Outline, zoom: float) -> list[float]:
    centred = outline.pixels - (middle := outline.pixels.mean(axis=1))[:, None]
    variances, axes = np.linalg.eigh(centred @ centred.T)
    angles = np.arctan2(*axes[:, 1:])
    if variances[1] < _TIED * variances[0]:
        angles = np.radians(np.arange(0, 180, 2))
    turned = (outline.points @ [1j, 1])[:, None] * np.exp(-1j * angles)
    lengths, widths = (zoom * np.ptp(part, axis=0) for part in (turned.real, turned.imag))
    best = np.argmin(lengths * widths + 1e-6 * widths)
    length, width, angle = lengths[best], widths[best], round(np.degrees(angles[best])) % 180
    y, x = zoom * middle
    return [x, y, angle, length, width, max(length / width, width / length), zoom**2 * outline.area]


def _colour(outline: Outline, pixels: Array, light: Array) -> list[float]:
    """The mean red, green and blue in even light, and the chalkiness."""
    local = tuple(outline.pixels - outline.pixels.min(axis=1, keepdims=True) + 1)
    mask = np.zeros([side.max() + 2 for side in local], bool)
    mask[local] = True
    depth = ndimage.distance_transform_cdt(mask, "taxicab")[local]
    core = tuple(outline.pixels[:, depth > min(_RIM, depth.max() - 1)])
    colours = pixels[core] / light[core][:, None] * np.ones(3)
    grey = colours @ LUMA
    quartile = np.interp((len(grey) - 1) / 4, np.arange(len(grey)), np.sort(grey))
    excess = grey / max(quartile, 1e-6) - 1
    return [*colours.mean(axis=0), np.interp(excess, _CHALK, (0, 1)).mean()]
