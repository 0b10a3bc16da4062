"""A balanced k-d tree whose leaves hold exactly one point per lane.

Splits are by count, never by length, so neither density, duplicates nor far outliers change its
depth. The tree is implicit: the node over leaves ``first`` to ``last`` splits at their middle.
Nodes lie in depth-first order, which ``halves`` spells out.
"""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from eigenlens.cloud.kernels.jit import inlined, kernel
from eigenlens.cloud.kernels.simd import (
    RECORD,
    WIDTH,
    Lanes,
    count,
    load,
    load_record,
    lower_record,
    multiply_add,
    store_record,
    upper,
    upper_record,
)
from eigenlens.core.threads import ordered_map, run_all
from eigenlens.core.typing import Array

#: A node's row: its box's low corner, the axis it splits, the high corner, and the split's place.
LOW, AXIS, HIGH, SPLIT = 0, 3, 4, 7
#: A node and its range of leaves. Indices are unsigned where speed counts, since Numba then skips
#: the test for a negative one.
Subtree: TypeAlias = tuple[Any, Any, Any]

# No tree that fits in memory has this many levels.
_DEPTH = 64
# A subtree with fewer leaves is not worth handing to another thread.
_LEAVES_PER_TASK = 1024
_MOST_SHARED_LEVELS = 6
_CACHE_LINE = 64
# Park and Miller's generator. Scattered pivots keep sorted or periodic scans from being slow.
_MULTIPLIER, _MODULUS = 48271, 2**31 - 1


@dataclass(frozen=True, eq=False)
class Tree:
    """The finite points in tree order, as ``(x, y, z, position)``, and the nodes over them."""

    records: Array
    nodes: Array

    @property
    def leaves(self) -> int:
        """The number of leaves. Only the last may be short of points."""
        return -(-len(self.records) // WIDTH)


def build_tree(points: Array) -> Tree:
    """Index the finite rows of a C-contiguous float64 array."""
    records = aligned(len(points), RECORD)
    records = records[: _copy_finite(read_only(points), records)]
    leaves = -(-len(records) // WIDTH)
    nodes = aligned(max(2 * leaves - 1, 0), 2 * RECORD)

    def grow(subtree: Subtree, one_level: bool = False) -> tuple[Subtree, Subtree]:
        return _grow(records, nodes, new_stack(), np.uint64(subtree[0]), *subtree[1:], one_level)

    subtrees: list[Subtree] = [(0, 0, leaves)] if leaves else []
    for _ in range(min((leaves // _LEAVES_PER_TASK).bit_length(), _MOST_SHARED_LEVELS)):
        pairs = ordered_map(lambda subtree: grow(subtree, True), subtrees)
        subtrees = [half for pair in pairs for half in pair]
    run_all(grow, subtrees)
    return Tree(records, nodes)


def aligned(*shape: int) -> Array:
    """An empty float64 array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    room = np.empty(size + _CACHE_LINE // 8)
    start = -room.ctypes.data % _CACHE_LINE // 8
    return room[start : start + size].reshape(shape)


def read_only(points: Array) -> Array:
    """A contiguous view, so that one compiled version serves any input."""
    view = np.ascontiguousarray(points).view()
    view.flags.writeable = False
    return view


def new_stack() -> Array:
    """Room for the subtrees that a walk has put off."""
    return np.zeros(3 * (_DEPTH + 1), np.int64)


@inlined
def root(nodes: Array) -> Subtree:
    """The whole tree."""
    return np.uint64(0), np.int64(0), (len(nodes) + 1) >> 1


@inlined
def halves(node: Any, first: int, last: int) -> tuple[Subtree, Subtree]:
    """A subtree's left and right halves. The left one follows it; the right one follows that."""
    middle = (first + last) >> 1
    left, right = node + np.uint64(1), node + np.uint64(2 * (middle - first))
    return (left, first, middle), (right, middle, last)


@inlined
def push(stack: Array, top: Any, subtree: Subtree) -> Any:
    """Put a subtree off, and give the new top."""
    stack[np.uint64(3 * top + 3)] = subtree[0]
    stack[np.uint64(3 * top + 4)] = subtree[1]
    stack[np.uint64(3 * top + 5)] = subtree[2]
    return top + 1


@inlined
def pop(stack: Array, top: Any) -> tuple[Subtree, Any]:
    """The subtree last put off, and the new top, which is negative if there was none."""
    node = np.uint64(stack[np.uint64(3 * top)])
    return (node, stack[np.uint64(3 * top + 1)], stack[np.uint64(3 * top + 2)]), top - 1


@inlined
def descend(
    nodes: Array, subtree: Subtree, near: Lanes, queries: Array, stack: Array, top: Any
) -> tuple[Subtree, Any]:
    """The half that most of the ``near`` lanes lie in, and the top with the other one put off."""
    node, first, last = subtree
    on_left = load(queries, np.int64(nodes[node, AXIS])) < nodes[node, SPLIT]
    left, right = halves(node, first, last)
    if 2 * count(near & on_left) > count(near):
        return left, push(stack, top, right)
    return right, push(stack, top, left)


@inlined
def leaf_end(records: Array, leaf: int) -> int:
    """The row after the last one of the leaves before ``leaf``."""
    return leaf * WIDTH if leaf * WIDTH < len(records) else len(records)


@inlined
def gather_leaf(records: Array, leaf: int, queries: Array) -> None:
    """Lay a leaf's points across the lanes of ``queries``. A short leaf repeats its last."""
    for lane in range(WIDTH):
        row = leaf * WIDTH + lane
        row = row if row < len(records) else len(records) - 1
        for axis in range(3):
            queries[axis, lane] = records[row, axis]


@inlined
def squared(x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    """Squared length. Boxes and points share this rounding, so a box never hides its point."""
    return multiply_add(x, x, multiply_add(y, y, z * z))


@inlined
def box_distance(nodes: Array, node: int, x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    """The squared distance from each lane's point to the nearest point of a node's box."""
    return squared(
        upper(upper(nodes[node, LOW] - x, x - nodes[node, HIGH]), 0.0),
        upper(upper(nodes[node, LOW + 1] - y, y - nodes[node, HIGH + 1]), 0.0),
        upper(upper(nodes[node, LOW + 2] - z, z - nodes[node, HIGH + 2]), 0.0),
    )


@kernel
def _copy_finite(points: Array, records: Array) -> int:
    size = 0
    for row in range(len(points)):
        x, y, z = points[row, 0], points[row, 1], points[row, 2]
        records[size, 0], records[size, 1], records[size, 2], records[size, 3] = x, y, z, row
        size += math.isfinite(x) & math.isfinite(y) & math.isfinite(z)
    return size


@kernel
def _grow(
    records: Array, nodes: Array, stack: Array, node: Any, first: int, last: int, one_level: bool
) -> tuple[Subtree, Subtree]:
    """Build a subtree, or only split it. Returns its halves."""
    top, outermost = np.int64(0), halves(node, first, last)
    while top >= 0:
        start, stop = first * WIDTH, leaf_end(records, last)
        low = high = load_record(records, start)
        for row in range(start + 1, stop):
            record = load_record(records, row)
            low, high = lower_record(low, record), upper_record(high, record)
        store_record(nodes, 2 * node, low)
        store_record(nodes, 2 * node + 1, high)
        if last - first == 1:
            (node, first, last), top = pop(stack, top)
            continue
        axis, longest = 0, -1.0
        for other in range(3):
            length = nodes[node, HIGH + other] - nodes[node, LOW + other]
            axis, longest = (other, length) if length > longest else (axis, longest)
        middle = ((first + last) >> 1) * WIDTH
        nodes[node, AXIS] = axis
        nodes[node, SPLIT] = _select(records, start, stop, middle, axis)
        if one_level:
            break
        (node, first, last), right = halves(node, first, last)
        top = push(stack, top, right)
    return outermost


@inlined
def _select(records: Array, start: int, stop: int, middle: int, axis: int) -> float:
    """Move the rows that are lowest along ``axis`` before ``middle``; give the dividing value."""
    state = middle % _MODULUS
    while True:
        size = stop - start
        state = (state * _MULTIPLIER + 1) % _MODULUS
        a = records[start + ((state * size) >> 31), axis]
        b, c = records[start + (size >> 1), axis], records[stop - 1, axis]
        a, b = (a, b) if a < b else (b, a)
        pivot = a if c < a else (c if c < b else b)
        edge = _partition(records, start, stop, axis, pivot)
        if edge == start:  # Nothing is lower: set aside all the rows that equal the pivot.
            edge = _partition(records, start, stop, axis, np.nextafter(pivot, np.inf))
            if edge >= middle:
                return pivot
        if edge == middle:
            return pivot
        start, stop = (edge, stop) if edge < middle else (start, edge)


@inlined
def _partition(records: Array, start: int, stop: int, axis: int, pivot: float) -> int:
    """Move the rows below ``pivot`` to the front. Swapping always is faster than branching."""
    edge = start
    for row in range(start, stop):
        below = records[np.uint64(row), np.uint64(axis)] < pivot
        record = load_record(records, row)
        store_record(records, row, load_record(records, edge))
        store_record(records, edge, record)
        edge += below
    return edge
