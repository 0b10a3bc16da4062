"""The outlines of objects, and parting convex objects that touch.

A clump is divided by a marker-controlled watershed on its distance transform, in which the
seams between objects count as background.
"""

# mypy: allow-untyped-calls

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from contourpy import contour_generator
from scipy import ndimage
from skimage.segmentation import watershed

from eigenlens.core.typing import Array

# A concavity is deeper than the roughness of pixels, and than this share of the thickness.
_ROUGHNESS, _DEPTH_SHARE = 1.0, 0.12
# An outline is averaged over this many arcs, so that the smoothing grows with the object, as hairs
# and ragged edges do. Each arc takes this many samples.
_ARCS, _SAMPLES = 64, 4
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
    """A closed polygon of points x + iy, its area, and the (2, n) pixels that it goes round."""

    points: Array
    area: float
    pixels: Array


def outlines(regions: Array, cover: Array, corner: Array | int = 0) -> Iterator[Outline]:
    """Around each numbered region, where ``cover`` is a half. ``corner`` is added to each point."""
    for number, box in enumerate(ndimage.find_objects(regions), 1):
        if box is not None:
            wide = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in box)
            own, margin = regions[wide] == number, np.abs(cover[wide] - 0.5) + 1e-6
            field = np.full((len(own) + 2, own.shape[1] + 2), -1.0)
            field[1:-1, 1:-1] = np.where(own, margin, -margin)
            y, x = np.indices(field.shape, float)
            lines: Any = contour_generator(x, y, field).lines(0)
            ring = max(lines, key=len).view(complex).ravel()
            top, left = start = np.add(corner, [side.start for side in wide])
            points = ring[1:] + complex(left - 1, top - 1)
            area = abs(np.vdot(ring[:-1], ring[1:]).imag) / 2  # The shoelace formula.
            yield Outline(points, area, own.nonzero() + start[:, None])


def concavities(found: list[Outline]) -> Array:
    """For each outline, how many edges of its convex hull have a point deep behind them."""
    shares, places = np.linspace(0, 1, _ARCS * _SAMPLES, endpoint=False), np.arange(_ARCS)
    rings = np.array([x.points[(shares * len(x.points)).astype(int)] for x in found])
    points = rings.reshape(-1, _ARCS, _SAMPLES).mean(axis=2)
    points = (points + np.roll(points, 1, axis=1)) / 2
    # The hull's corners are the farthest points in each direction. Each point lies between two.
    corners = np.sort([(points * 1j ** (4 * x / _ARCS)).real.argmax(axis=1) for x in places], 0)
    edges = (corners[..., None] <= places).sum(axis=0) % _ARCS
    rows = np.arange(len(found))[:, None]
    start, end = points[rows, corners[edges - 1, rows]], points[rows, corners[edges, rows]]
    depths = ((points - start) * np.sign(end - start).conj()).imag
    perimeters = np.abs(points - np.roll(points, 1, axis=1)).sum(axis=1)
    thickness = 2 * np.array([x.area for x in found]) / perimeters
    deep = depths > np.maximum(_ROUGHNESS, _DEPTH_SHARE * thickness)[:, None]
    return np.bincount(np.unique((rows * _ARCS + edges)[deep]) // _ARCS, minlength=len(found))


def parted(clump: Outline, cover: Array, pixels: Array) -> list[Outline]:
    """The objects that touch in this clump."""
    corner = np.maximum(clump.pixels.min(axis=1) - _SEAM_WIDTH, 0)
    box = tuple(map(slice, corner, clump.pixels.max(axis=1) + _SEAM_WIDTH))
    mask = np.zeros(cover[box].shape, bool)
    mask[tuple(clump.pixels - corner[:, None])] = True
    smooth = ndimage.gaussian_filter(np.einsum("ijk->ij", pixels[box]) / pixels.shape[2], 0.7)
    smooth *= np.sign(smooth[mask].mean() - smooth.mean())
    lines = ndimage.black_tophat(smooth, _SEAM_WIDTH) > _SEAM_DEPTH
    lines &= lines[mask].mean() < _MOST_SEAMS
    # A seam comes in from the edge; a spot inside is none.
    outside = ndimage.binary_propagation(~mask, np.ones((3, 3)), lines | ~mask)
    relief = ndimage.gaussian_filter(ndimage.distance_transform_edt(~outside), 1)
    if np.count_nonzero(np.bincount((markers := _markers(relief))[mask])[1:]) < 2:
        return [clump]
    return list(outlines(watershed(-relief, markers, 2, mask=mask), cover[box], corner))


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
