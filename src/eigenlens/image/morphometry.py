"""The size, shape and colour of each single object in one photo."""

import numpy as np
import pandas as pd
from scipy import ndimage
from skimage.color import rgb2lab

from eigenlens.core.typing import Array
from eigenlens.image.outlines import Outline, concavities, outlines, parted
from eigenlens.image.photos import LUMA, Photo, within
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
    pixels = np.atleast_3d(photo.levels(size))
    cover, light = segment(pixels)
    regions = ndimage.label(mask := cover > 0.5)[0]
    dust = np.bincount(owners := regions[mask]) < _FEWEST_PIXELS
    regions[mask] = np.where(dust[owners], 0, owners)
    pieces = list(outlines(regions, cover))
    if split:
        dented = zip(pieces, concavities(pieces), strict=True)
        pieces = [y for x, dents in dented for y in (parted(x, cover, pixels) if dents else [x])]
    inner = [x for x in pieces if x.pixels.min() > 0 and (x.pixels.max(axis=1) + 1 < size).all()]
    usual = _usual_area(inner)
    least = max(min(_SPECK_SHARE * usual, _LARGEST_SPECK * cover.size), _FEWEST_PIXELS / 2)
    large, specks = [x for x in inner if x.area >= least], sum(x.area < least for x in pieces)
    signs = concavities(large) + [x.area > _PAIR_AREA * usual for x in large]
    clumps = {x for x, count in zip(large, signs, strict=True) if split and count > 1}
    singles = sorted((x for x in large if x not in clumps), key=lambda x: x.points.imag.min())
    mean = np.mean([x.area for x in singles] or [usual])
    counts = {
        "measured": len(singles),
        "touching": sum(max(round(x.pixels.shape[1] / mean), 1) for x in clumps),
        "at_edge": len(pieces) - specks - len(large),
        "specks": int(dust[1:].sum()) + specks,
    }
    rows = [_geometry(x, photo.shape[1] / size[1]) for x in singles]
    frame = pd.DataFrame(rows, columns=_GEOMETRY, dtype=float)
    frame[[*_COLOURS, "chalkiness"]] = _colours(singles, pixels, light) if singles else 0.0
    frame[_COLOURS] = rgb2lab(frame[_COLOURS].to_numpy())
    if pixels.shape[2] == 1:
        frame[_COLOURS[1:]] = 0.0
    return frame, counts


def _usual_area(found: list[Outline]) -> float:
    """The median with each object weighted by its size, so that much dust does not lower it."""
    areas = np.array([outline.area for outline in found] or [1.0])
    return float(np.quantile(areas, 0.5, weights=np.sqrt(areas), method="inverted_cdf"))


def _geometry(outline: Outline, zoom: float) -> list[float]:
    places = outline.pixels[1] + 1j * outline.pixels[0]
    centred = places - (middle := places.sum() / len(places))
    # In the complex plane, the first principal axis has half the angle of the sum of squares.
    moment, total = centred @ centred, np.vdot(centred, centred).real
    tied = total + abs(moment) < _TIED * (total - abs(moment))
    angles = np.radians(np.arange(0, 180, 2)) if tied else np.angle([moment]) / 2
    turned = np.exp(-1j * angles)[:, None] * outline.points
    lengths, widths = zoom * np.ptp([turned.real, turned.imag], axis=2)
    best = (lengths * widths + 1e-6 * widths).argmin()
    length, width, angle = lengths[best], widths[best], round(np.degrees(angles[best])) % 180
    x, y = zoom * middle.real, zoom * middle.imag
    return [x, y, angle, length, width, max(length / width, width / length), zoom**2 * outline.area]


def _colours(found: list[Outline], pixels: Array, light: Array) -> Array:
    """For each object, the mean red, green and blue in even light, and the chalkiness."""
    places = np.ravel_multi_index(tuple(np.hstack([x.pixels for x in found])), light.shape)
    sizes = np.array([x.pixels.shape[1] for x in found])
    owners, regions = np.repeat(np.arange(len(found)), sizes), np.full(light.size, -1, np.int32)
    regions[places] = owners
    sides = np.array([[1], [-1], [light.shape[1]], [-light.shape[1]]])
    for _ in range(_RIM):  # Erode each object, unless nothing of it would be left.
        rim = (regions.take(places + sides, mode="clip") != owners).any(axis=0)
        rim &= (np.bincount(owners, ~rim) > 0)[owners]
        regions[places[rim]], places, owners = -1, places[~rim], owners[~rim]
    colours = pixels.reshape(light.size, -1).take(places, axis=0).T / light.take(places)
    grey, sizes = LUMA @ (colours := colours * np.ones((3, 1))), np.bincount(owners)
    starts = np.cumsum(sizes) - sizes
    quartiles = [np.sort(x)[len(x) // 4] for x in np.split(grey, starts[1:])]
    chalk = np.interp(grey / np.maximum(quartiles, 1e-6)[owners] - 1, _CHALK, (0, 1))
    return (np.add.reduceat([*colours, chalk], starts, axis=1) / sizes).T
