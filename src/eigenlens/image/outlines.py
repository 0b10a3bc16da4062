"""The outlines of objects, and parting convex objects that touch.

A clump is divided by a marker-controlled watershed on its distance transform, in which the
seams between objects count as background.
"""

# mypy: allow-untyped-calls

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull
from skimage.measure import find_contours
from skimage.segmentation import watershed

from eigenlens.core.typing import Array

# A concavity is deeper than the roughness of pixels, and than this share of the thickness.
_ROUGHNESS, _DEPTH_SHARE = 1.0, 0.12
# A seam is narrower than this many pixels, and nearer to the background than its sides by this
# share of white.
_SEAM_WIDTH, _SEAM_DEPTH = 5, 0.025
# Lines on more than this share of a clump are its texture.
_MOST_SEAMS = 0.2
# A neck is narrower than this share of the width on both sides. A wider one hides an overlap.
_NECK_SHARE = 0.7
# A part with less than this share of the widest one's width is a tip or a flaw, and no object.
_LEAST_WIDTH = 0.25
# In heights of a peak: a reach that holds most caps, so that a heap takes linear time.
_FIRST_WINDOW = 6


@dataclass(frozen=True, eq=False)
class Outline:
    """A closed polygon of (y, x) points, and the (2, n) pixels of the region that it goes round."""

    points: Array
    pixels: Array

    @cached_property
    def area(self) -> float:
        """By the shoelace formula."""
        y, x = (self.points - self.points[0]).T
        return abs(float(x[:-1] @ y[1:] - x[1:] @ y[:-1])) / 2

    @cached_property
    def concavities(self) -> int:
        """How many edges of the convex hull have a point deep behind them."""
        points = ndimage.uniform_filter1d(self.points, 3, axis=0, mode="wrap")
        corners = np.sort(ConvexHull(points, qhull_options="QJ").vertices)
        edge = np.searchsorted(corners, np.arange(len(points)), side="right") - 1
        start = points[corners[edge]]
        along, offset = points[corners[(edge + 1) % len(corners)]] - start, points - start
        depths = np.abs(along[:, 0] * offset[:, 1] - along[:, 1] * offset[:, 0])
        depths /= np.maximum(np.hypot(*along.T), 1e-9)
        thickness = 2 * self.area / np.hypot(*np.diff(points, axis=0).T).sum()
        deep = depths > max(_ROUGHNESS, _DEPTH_SHARE * thickness)
        return len(np.unique(edge[deep] % len(corners)))


def outlines(regions: Array, cover: Array, corner: Array | int = 0) -> Iterator[Outline]:
    """Around each numbered region, where ``cover`` is a half. ``corner`` is added to each point."""
    for number, box in enumerate(ndimage.find_objects(regions), 1):
        if box is not None:
            wide = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in box)
            own, margin = regions[wide] == number, np.abs(cover[wide] - 0.5) + 1e-6
            contours = find_contours(
                np.pad(np.where(own, margin, -margin), 1, constant_values=-1), 0
            )
            start = np.add(corner, [side.start for side in wide])
            yield Outline(max(contours, key=len)[:-1] + start - 1, (np.argwhere(own) + start).T)


def parted(clump: Outline, cover: Array, brightness: Array) -> list[Outline]:
    """The objects that touch in this clump."""
    corner = np.maximum(clump.pixels.min(axis=1) - _SEAM_WIDTH, 0)
    box = tuple(map(slice, corner, clump.pixels.max(axis=1) + _SEAM_WIDTH))
    mask = np.zeros(cover[box].shape, bool)
    mask[tuple(clump.pixels - corner[:, None])] = True
    smooth = ndimage.gaussian_filter(brightness[box], 0.7)
    smooth *= np.sign(smooth[mask].mean() - smooth.mean())
    lines = ndimage.black_tophat(smooth, _SEAM_WIDTH) > _SEAM_DEPTH
    lines &= lines[mask].mean() < _MOST_SEAMS
    # A seam comes in from the edge; a spot inside is none.
    outside = ndimage.binary_propagation(~mask, np.ones((3, 3)), lines | ~mask)
    relief = ndimage.gaussian_filter(ndimage.distance_transform_edt(~outside), 1)
    pieces = watershed(-relief, _markers(relief), 2, mask=mask)
    return list(outlines(pieces, cover[box], corner)) or [clump]


def _markers(relief: Array) -> Array:
    """Numbers on the cap of each peak that a neck sets off from every higher one.

    Morphological reconstruction gives the same, but sorts every pixel twice.
    """
    tops = (relief == ndimage.maximum_filter(relief, 3)) & (relief > _LEAST_WIDTH * relief.max())
    markers, claimed = np.zeros(relief.shape, np.int32), np.zeros(relief.shape, bool)
    for number, (y, x) in enumerate(np.argwhere(tops)[np.argsort(-relief[tops], kind="stable")], 1):
        if not claimed[y, x]:
            window, cap = _cap(relief, y, x, int(_FIRST_WINDOW * relief[y, x]) + 1)
            if not claimed[window][cap].any():
                markers[window][cap] = number
            claimed[window] |= cap
    return markers


def _cap(relief: Array, y: int, x: int, reach: int) -> tuple[tuple[slice, slice], Array]:
    """A window, and the part of it that joins this peak without passing a neck."""
    top, left = max(y - reach, 0), max(x - reach, 0)
    window = np.s_[top : y + reach + 1, left : x + reach + 1]
    parts = ndimage.label(relief[window] >= _NECK_SHARE * relief[y, x], np.ones((3, 3)))[0]
    cap = parts == parts[y - top, x - left]
    if np.abs(np.argwhere(cap) - (y - top, x - left)).max() < reach:
        return window, cap
    return _cap(relief, y, x, 2 * reach)
