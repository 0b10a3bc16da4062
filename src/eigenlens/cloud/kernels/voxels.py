"""Sorting points into the cubes of a grid, by hashing, so that empty space costs nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenlens.cloud.kernels.jit import inlined, kernel
from eigenlens.core.typing import Array

# A voxel's row: its place on the grid, its count, its points' summed offsets from its corner, and
# the position of the first of them. That is one cache line.
_COUNT, _SUMS, _FIRST, _ROW = 3, 4, 7, 8
# Odd multipliers that mix three grid coordinates into the high bits of a word.
_X, _Y, _Z = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)
# Beyond this a float has no integer to convert to. Such places merely share a slot.
_FARTHEST = 2.0**62
_EMPTY = -1


@dataclass(frozen=True, eq=False)
class Voxels:
    """The occupied cubes of a grid, in order of first appearance, and each point's label."""

    labels: Array
    rows: Array
    origin: Array
    side: float

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def counts(self) -> Array:
        """The number of points in each voxel."""
        return self.rows[:, _COUNT]

    @property
    def first(self) -> Array:
        """The position of each voxel's first point."""
        return self.rows[:, _FIRST].astype(np.intp)

    def centroids(self) -> Array:
        """The mean of each voxel's points."""
        centroids = np.empty((len(self), 3))
        _centroids(self.rows, self.origin, self.side, centroids)
        return centroids


def voxelize(points: Array, side: float, origin: Array) -> Voxels:
    """Put finite float64 points into cubes of this ``side``, one cornered at ``origin``."""
    view = np.ascontiguousarray(points).view()
    view.flags.writeable = False  # One compiled version then serves read-only input too.
    index = np.int32 if len(points) < 2**31 else np.int64
    slots = np.full(2 << len(points).bit_length(), _EMPTY, index)
    labels, rows = np.empty(len(points), index), np.empty((len(points), _ROW))
    size = _fill(view, origin, side, slots, rows, labels)
    return Voxels(labels, rows[:size], origin, side)


@kernel
def _fill(
    points: Array, origin: Array, side: float, slots: Array, rows: Array, labels: Array
) -> int:
    size, voxel, last = 0, 0, (np.nan, np.nan, np.nan)
    for point in range(len(points)):
        x = (points[point, 0] - origin[0]) / side
        y = (points[point, 1] - origin[1]) / side
        z = (points[point, 2] - origin[2]) / side
        i, j, k = np.floor(x), np.floor(y), np.floor(z)
        if i != last[0] or j != last[1] or k != last[2]:  # A scanner stays in a voxel for a while.
            slot, last = _slot(rows, slots, i, j, k), (i, j, k)
            if slots[slot] == _EMPTY:
                slots[slot] = size
                for column, value in enumerate((i, j, k, 0.0, 0.0, 0.0, 0.0, float(point))):
                    rows[size, column] = value
                size += 1
            voxel = slots[slot]
        labels[point] = voxel
        rows[voxel, _COUNT] += 1.0
        rows[voxel, _SUMS] += x - i
        rows[voxel, _SUMS + 1] += y - j
        rows[voxel, _SUMS + 2] += z - k
    return size


@kernel
def _centroids(rows: Array, origin: Array, side: float, out: Array) -> None:
    for voxel in range(len(rows)):
        for axis in range(3):
            mean = rows[voxel, _SUMS + axis] / rows[voxel, _COUNT]
            out[voxel, axis] = origin[axis] + side * (rows[voxel, axis] + mean)


@inlined
def _slot(rows: Array, slots: Array, i: float, j: float, k: float) -> int:
    """The slot that holds this place, or the empty one where it belongs (linear probing)."""
    mixed = _word(i) * _X + _word(j) * _Y + _word(k) * _Z
    mixed = (mixed ^ (mixed >> np.uint64(32))) * _X
    slot: Any = np.int64(mixed >> np.uint64(24)) & (len(slots) - 1)
    while slots[slot] != _EMPTY:
        voxel = slots[slot]
        if rows[voxel, 0] == i and rows[voxel, 1] == j and rows[voxel, 2] == k:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@inlined
def _word(place: float) -> np.uint64:
    return np.uint64(np.int64(place if abs(place) < _FARTHEST else 0.0))
