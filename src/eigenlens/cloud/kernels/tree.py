"""A balanced k-d tree whose leaves hold exactly one point per lane.

Splits are by count, never by length, so neither density, duplicates nor far outliers change its
depth. The tree is implicit: the node over leaves ``first`` to ``last`` splits at their middle.
Nodes lie in depth-first order, which ``halves`` spells out.
"""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from eigenlens.cloud.kernels import simd
from eigenlens.cloud.kernels.simd import WIDTH, Lanes, Triple, count, inlined, kernel, load
from eigenlens.core.threads import ordered_map, run_all
from eigenlens.core.typing import Array

#: A node's row: its low corner, the axis it splits (−1 in a leaf), its high corner, the split.
AXIS, HIGH, SPLIT = 3, 4, 7
#: A node and its range of leaves. Indices are unsigned where speed counts, since Numba then skips
#: the test for a negative one.
Subtree: TypeAlias = tuple[Any, Any, Any]
#: The records, the nodes, room for the subtrees that are put off, and for the lanes' points.
Walk: TypeAlias = tuple[Array, Array, Array, Array]

# No tree that fits in memory has this many levels.
_DEPTH = 64
# A subtree with fewer leaves is not worth handing to another thread.
_LEAVES_PER_TASK = 1024
_MOST_SHARED_LEVELS = 6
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

    def walk(self) -> Walk:
        """What one thread needs to walk the tree."""
        return self.records, self.nodes, np.zeros(3 * _DEPTH, np.int64), simd.aligned(3, WIDTH)


def build_tree(points: Array) -> Tree:
    """Index the finite rows of a C-contiguous float64 array."""
    records = simd.aligned(len(points), simd.RECORD)
    records = records[: _copy_finite(simd.read_only(points), records)]
    leaves = -(-len(records) // WIDTH)
    tree = Tree(records, simd.aligned(max(2 * leaves - 1, 0), 2 * simd.RECORD))

    def grow(subtree: Subtree, one_level: bool = False) -> tuple[Subtree, Subtree]:
        return _grow(tree.walk(), np.uint64(subtree[0]), *subtree[1:], one_level)

    subtrees: list[Subtree] = [(0, 0, leaves)] if leaves else []
    for _ in range(min((leaves // _LEAVES_PER_TASK).bit_length(), _MOST_SHARED_LEVELS)):
        pairs = ordered_map(lambda subtree: grow(subtree, True), subtrees)
        subtrees = [half for pair in pairs for half in pair]
    run_all(grow, subtrees)
    return tree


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
def next_leaf(
    nodes: Array, queries: Array, bound: Lanes, stack: Array, top: Any
) -> tuple[Any, Any]:
    """Walk on to a leaf within some lane's squared ``bound``, trying the nearer half first.

    A walk starts with the root pushed. Gives the leaf and the new top, negative at the end.
    """
    here = load(queries, 0), load(queries, 1), load(queries, 2)
    (node, first, last), top = pop(stack, top)
    while top >= 0:
        near = box_distance(nodes, node, here) < bound
        if not count(near):
            (node, first, last), top = pop(stack, top)
            continue
        if last - first == 1:
            break
        left, right = halves(node, first, last)
        on_left = load(queries, np.int64(nodes[node, AXIS])) < nodes[node, SPLIT]
        if 2 * count(near & on_left) > count(near):
            (node, first, last), top = left, push(stack, top, right)
        else:
            (node, first, last), top = right, push(stack, top, left)
    return first, top


@inlined
def rows_of(records: Array, first: int, last: int) -> range:
    """The rows of a range of leaves."""
    return range(first * WIDTH, last * WIDTH if last * WIDTH < len(records) else len(records))


@inlined
def gather(records: Array, leaf: int, queries: Array) -> Triple:
    """Lay a leaf's points across the lanes of ``queries``. A short leaf repeats its last."""
    for lane in range(WIDTH):
        row = leaf * WIDTH + lane
        row = row if row < len(records) else len(records) - 1
        for axis in range(3):
            queries[axis, lane] = records[row, axis]
    return load(queries, 0), load(queries, 1), load(queries, 2)


@inlined
def box_distance(nodes: Array, node: int, here: Triple) -> Lanes:
    """The squared distance from each lane's point to the nearest point of a node's box."""
    x = simd.upper(simd.upper(nodes[node, 0] - here[0], here[0] - nodes[node, HIGH]), 0.0)
    y = simd.upper(simd.upper(nodes[node, 1] - here[1], here[1] - nodes[node, HIGH + 1]), 0.0)
    z = simd.upper(simd.upper(nodes[node, 2] - here[2], here[2] - nodes[node, HIGH + 2]), 0.0)
    return simd.squared((x, y, z))


@kernel
def _copy_finite(points: Array, records: Array) -> int:
    size = 0
    for row in range(len(points)):
        x, y, z = points[row, 0], points[row, 1], points[row, 2]
        records[size, 0], records[size, 1], records[size, 2], records[size, 3] = x, y, z, row
        size += math.isfinite(x) & math.isfinite(y) & math.isfinite(z)
    return size


@kernel
def _grow(walk: Walk, node: Any, first: int, last: int, one_level: bool) -> tuple[Subtree, Subtree]:
    """Build a subtree, or only split it. Returns its halves."""
    records, nodes, stack, _ = walk
    top, outermost = np.int64(0), halves(node, first, last)
    while top >= 0:
        start, stop = first * WIDTH, rows_of(records, first, last).stop
        low = high = simd.load_record(records, start)
        for row in range(start + 1, stop):
            record = simd.load_record(records, row)
            low, high = simd.lower_record(low, record), simd.upper_record(high, record)
        simd.store_record(nodes, 2 * node, low)
        simd.store_record(nodes, 2 * node + 1, high)
        if last - first == 1:
            nodes[node, AXIS] = -1
            (node, first, last), top = pop(stack, top)
            continue
        axis, longest = 0, -1.0
        for other in range(3):
            length = nodes[node, HIGH + other] - nodes[node, other]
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
        record = simd.load_record(records, row)
        simd.store_record(records, row, simd.load_record(records, edge))
        simd.store_record(records, edge, record)
        edge += below
    return edge
