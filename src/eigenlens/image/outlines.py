"""Outlines as polygons of (y, x) points, and parting those of convex objects that touch.

Where two convex objects meet, their outline has a concavity on either side. A narrow neck between
two concavities is cut: this is concave point splitting.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import ConvexHull

from eigenlens.core.typing import Array

# A concavity is deeper than the roughness of pixels, and than this share of the thickness.
_ROUGHNESS, _DEPTH_SHARE = 1.0, 0.12
# A neck is narrower than this share of the thickness on both sides. A wider one hides an overlap.
_NECK_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Outline:
    """A closed polygon. Its first point is not repeated."""

    points: Array

    @cached_property
    def area(self) -> float:
        """By the shoelace formula."""
        y, x = (self.points - self.points[0]).T
        return abs(float(x[:-1] @ y[1:] - x[1:] @ y[:-1])) / 2

    @cached_property
    def thickness(self) -> float:
        """Twice the area over the perimeter: a disc's radius, or a long strip's width."""
        steps = np.diff(self.points, axis=0, append=self.points[:1])
        return 2 * self.area / float(np.hypot(*steps.T).sum())

    @cached_property
    def concavities(self) -> list[int]:
        """The deepest point behind each edge of the convex hull, where that is deep enough."""
        count = len(self.points)
        corners = np.sort(ConvexHull(self.points, qhull_options="QJ").vertices)
        edge = np.searchsorted(corners, np.arange(count), side="right") - 1
        start = self.points[corners[edge]]
        along, offset = self.points[corners[(edge + 1) % len(corners)]] - start, self.points - start
        depths = np.abs(along[:, 0] * offset[:, 1] - along[:, 1] * offset[:, 0])
        depths /= np.maximum(np.hypot(*along.T), 1e-9)
        deep = np.flatnonzero(depths > max(_ROUGHNESS, _DEPTH_SHARE * self.thickness))
        deep = deep[np.argsort(-depths[deep], kind="stable")]
        return sorted(deep[np.unique(edge[deep] % len(corners), return_index=True)[1]].tolist())


def parted(outline: Outline) -> list[Outline]:
    """The pieces that are left once every neck is cut."""
    waiting, pieces = [outline], []
    while waiting:
        halves = _halves(whole := waiting.pop())
        waiting += halves
        pieces += [] if halves else [whole]
    return pieces


def _halves(outline: Outline) -> list[Outline]:
    """The two sides of the narrowest neck, if there is one."""
    points, places = outline.points, np.array(outline.concavities, int)
    first, second = (places[x] for x in np.triu_indices(len(places), 1))
    widths = np.hypot(*(points[first] - points[second]).T)
    for pair in np.argsort(widths, kind="stable")[: len(places)]:
        start, stop = first[pair], second[pair]
        sides = points[start : stop + 1], np.vstack([points[stop:], points[: start + 1]])
        halves = [Outline(side) for side in sides]
        inside = abs(halves[0].area + halves[1].area - outline.area) < 1
        if inside and widths[pair] < _NECK_SHARE * min(half.thickness for half in halves):
            return halves
    return []
