"""Sorting points into the cubes of a grid, by hashing, so that empty space costs nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenlens.cloud.kernels.simd import aligned, inlined, kernel, minus, point, read_only
from eigenlens.core.typing import Array

# A voxel's row: its place on the grid, its count, its points' summed offsets from its corner, and
# the position of the first of them. That is one cache line.
_COUNT, _SUMS, _FIRST, _ROW = 3, 4, 7, 8
# Odd multipliers that mix three grid coordinates into the high bits of a word.
_X, _Y, _Z = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)
# Beyond this a float has no integer to convert to. Such places merely share a slot.
_FARTHEST = 2.0**62
_EMPTY = -1
# The table starts small enough for the cache, and grows when one slot in this many is taken.
_FIRST_SLOTS, _GROWTH, _SPARSE = 2**18, 8, 4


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
    view = read_only(points)
    labels, rows = np.empty(len(points), np.int32), aligned(len(points), _ROW)
    done, size, room = 0, 0, _FIRST_SLOTS
    while done < len(points):
        slots = np.full(min(room, _SPARSE << len(points).bit_length()), _EMPTY, np.int32)
        done, size = _fill(view, origin, side, (slots, rows, labels), done, size)
        room *= _GROWTH
    return Voxels(labels, rows[:size], origin, side)


def bounds(points: Array) -> Array:
    """The least and greatest coordinates. NumPy is slow along the columns of a narrow array."""
    return np.reshape(_bounds(read_only(points)), (2, 3))


@kernel
def _bounds(points: Array) -> tuple[float, ...]:
    a = b = c = np.inf
    u = v = w = -np.inf
    for row in range(len(points)):
        x, y, z = point(points, row)
        a, b, c = x if x < a else a, y if y < b else b, z if z < c else c
        u, v, w = x if x > u else u, y if y > v else v, z if z > w else w
    return a, b, c, u, v, w


@kernel
def _fill(
    points: Array, origin: Array, side: float, table: tuple[Array, ...], done: int, size: int
) -> tuple[Any, int]:
    """Go on from ``done`` points in ``size`` voxels, until all are done or the table is crowded."""
    (slots, rows, labels), corner, scale = table, (origin[0], origin[1], origin[2]), 1.0 / side
    for old in range(size):
        slots[_slot(rows, slots, *point(rows, old))] = old
    for row in range(np.uint64(done), np.uint64(len(points))):
        x, y, z = minus(point(points, row), corner)
        x, y, z = x * scale, y * scale, z * scale
        i, j, k = np.floor(x), np.floor(y), np.floor(z)
        slot = _slot(rows, slots, i, j, k)
        if slots[slot] == _EMPTY:
            if size * _SPARSE >= len(slots):
                return np.int64(row), size
            slots[slot] = size
            for column, value in enumerate((i, j, k, 0.0, 0.0, 0.0, 0.0, float(row))):
                rows[size, column] = value
            size += 1
        voxel = np.uint64(slots[slot])
        labels[row] = voxel
        rows[voxel, _COUNT] += 1.0
        rows[voxel, _SUMS] += x - i
        rows[voxel, _SUMS + 1] += y - j
        rows[voxel, _SUMS + 2] += z - k
    return len(points), size


@kernel
def _centroids(rows: Array, origin: Array, side: float, out: Array) -> None:
    for voxel in range(len(rows)):
        for axis in range(3):
            mean = rows[voxel, _SUMS + axis] / rows[voxel, _COUNT]
            out[voxel, axis] = origin[axis] + side * (rows[voxel, axis] + mean)


@inlined
def _slot(rows: Array, slots: Array, i: float, j: float, k: float) -> np.uint64:
    """The slot that holds this place, or the empty one where it belongs (linear probing)."""
    mixed = _word(i) * _X + _word(j) * _Y + _word(k) * _Z
    mixed = (mixed ^ (mixed >> np.uint64(32))) * _X
    mask = np.uint64(len(slots) - 1)
    slot = (mixed >> np.uint64(24)) & mask
    while slots[slot] != _EMPTY:
        voxel = np.uint64(slots[slot])
        if (rows[voxel, 0] == i) & (rows[voxel, 1] == j) & (rows[voxel, 2] == k):
            break
        slot = (slot + np.uint64(1)) & mask
    return slot


@inlined
def _word(place: float) -> np.uint64:
    return np.uint64(np.int64(place if abs(place) < _FARTHEST else 0.0))
