"""The ten sums that describe each point's exact neighbourhood, without neighbour lists.

The points of a leaf walk the tree together, one in each lane. The sums are taken about the point
itself, which lies among its neighbours, so map coordinates cost no digits.
"""

from typing import Any, TypeAlias

import numpy as np

from eigenlens.cloud.kernels import simd, tree
from eigenlens.cloud.kernels.simd import WIDTH, Lanes, Triple, count, inlined, load, store, where
from eigenlens.core.typing import Array

#: The count; x, y, z; then xx, yy, zz, xy, xz, yz.
Sums: TypeAlias = tuple[Lanes, ...]
SUMS = 10

_ONE_POINT = (1.0,) + (0.0,) * (SUMS - 1)
# The candidates are first pruned when they exceed k by the first number, which bounds every lane's
# search. After that, whenever they have doubled and grown by the second number.
_FIRST, _NEXT = 24, 96


def nearest_sums(index: tree.Tree, leaves: range, k: int, bound: float) -> Array:
    """Sum over the ``k`` nearest points whose squared distance is below ``bound``.

    Points that some lane wants are pooled as candidates. Now and then, counting finds each lane's
    k-th distance, which shortens its reach and thins the pool.
    """
    # Thinning leaves at most k candidates a lane; the pool then doubles, and a leaf may overrun.
    room = min(2 * WIDTH * k + _NEXT, len(index.records)) + 2 * WIDTH
    (out := simd.aligned(len(leaves), SUMS, WIDTH)).fill(0.0)
    pool = simd.aligned(room, WIDTH), np.empty(room, np.int64)
    _nearest(index.walk(), leaves.start, k, bound, pool, out)
    return out


def ball_sums(index: tree.Tree, leaves: range, totals: Array, bound: float) -> Array:
    """Sum over the points whose squared distance is below ``bound``, given the ``node_sums``.

    A node that lies wholly inside or outside every lane's ball is added in one step, so the cost
    follows the ball's rim, and a pile of duplicates is cheap.
    """
    (out := simd.aligned(len(leaves), SUMS, WIDTH)).fill(0.0)
    _ball(index.walk(), leaves.start, totals, bound, out)
    return out


def node_sums(index: tree.Tree) -> Array:
    """The sums of each node's points about its low corner."""
    _total(index.walk(), totals := np.zeros((len(index.nodes), SUMS)))
    return totals


@simd.kernel
def _nearest(
    walk: tree.Walk, first_leaf: int, k: int, limit: float, pool: tuple[Array, Array], out: Array
) -> None:
    (records, nodes, stack, queries), (distances, rows) = walk, pool
    for task in range(len(out)):
        here = tree.gather(records, first_leaf + task, queries)
        bound, n_within, farthest = simd.spread(limit), simd.spread(0.0), simd.spread(0.0)
        size: Any = np.int64(0)
        top, full = tree.push(stack, np.int64(0), tree.root(nodes)), k + _FIRST
        while top >= 0:
            leaf, top = tree.next_leaf(nodes, queries, bound, stack, top)
            for row in tree.rows_of(records, leaf, leaf + (top >= 0)):
                distance = simd.squared(simd.minus(simd.point(records, row), here))
                wanted = distance < bound
                store(distances, size, where(wanted, distance, np.inf))
                rows[np.uint64(size)] = row
                n_within = where(wanted, n_within + 1.0, n_within)
                farthest = where(wanted, simd.upper(farthest, distance), farthest)
                size += count(wanted) > 0
            if size >= full or top < 0:
                farthest, ties = _kth_distance(distances, size, k, n_within, farthest)
                size = _thin(distances, rows, size, farthest, ties)
                bound, n_within = where(n_within >= k, farthest, bound), simd.lower(n_within, k)
                full = 2 * size + _NEXT
        sums = _no_sums()
        for candidate in range(size):
            offset = simd.minus(simd.point(records, rows[candidate]), here)
            sums = _with_point(sums, load(distances, candidate) < np.inf, offset)
        _add(out, task, sums[0] > 0.0, sums)


@inlined
def _kth_distance(
    distances: Array, size: int, k: int, up_to_high: Lanes, high: Lanes
) -> tuple[Lanes, Lanes]:
    """Each lane's k-th distance (or its last), and how many at just that distance it may keep.

    The answer lies from ``low`` to ``high``. On a surface the count grows in step with the squared
    distance, so interpolating takes few passes. Each pass moves one end onto a real distance,
    which is what ends the search among ties.
    """
    low, below_low = simd.spread(0.0), simd.spread(0.0)
    while True:
        unsettled = (up_to_high > k) & (below_low < k - 1) & (low < high)
        if not count(unsettled):
            keep_all = up_to_high <= k
            return where(keep_all, high, low), where(keep_all, k, k - below_low)
        trial = low + (high - low) * ((k - 0.5 - below_low) / (up_to_high - below_low))
        trial = where(trial < high, trial, low)
        within, under, over = simd.spread(0.0), low, high
        for candidate in range(size):
            distance = load(distances, candidate)
            inside = distance <= trial
            within = where(inside, within + 1.0, within)
            under = where(inside, simd.upper(under, distance), under)
            over = where(distance > trial, simd.lower(over, distance), over)
        enough, short = unsettled & (within >= k), unsettled & (within < k)
        high, up_to_high = where(enough, under, high), where(enough, within, up_to_high)
        low, below_low = where(short, over, low), where(short, within, below_low)


@inlined
def _thin(distances: Array, rows: Array, size: int, kth: Lanes, ties: Lanes) -> Any:
    """Strike out what lies beyond each lane's k nearest, and drop candidates that nobody wants."""
    kept = np.int64(0)
    for candidate in range(size):
        distance = load(distances, candidate)
        tied = distance == kth
        wanted = (distance < kth) | (tied & (ties > 0.0))
        ties = where(tied, ties - 1.0, ties)
        store(distances, kept, where(wanted, distance, np.inf))
        rows[np.uint64(kept)] = rows[candidate]
        kept += count(wanted) > 0
    return kept


@simd.kernel
def _ball(walk: tree.Walk, first_leaf: int, totals: Array, bound: float, out: Array) -> None:
    records, nodes, stack, queries = walk
    for task in range(len(out)):
        here, sums = tree.gather(records, first_leaf + task, queries), _no_sums()
        (node, first, last), top = tree.root(nodes), np.int64(0)
        while top >= 0:
            near = tree.box_distance(nodes, node, here) < bound
            if count(near):
                low = simd.minus(simd.point(nodes, node), here)
                x = simd.upper(0.0 - low[0], nodes[node, tree.HIGH] - here[0])
                y = simd.upper(0.0 - low[1], nodes[node, tree.HIGH + 1] - here[1])
                z = simd.upper(0.0 - low[2], nodes[node, tree.HIGH + 2] - here[2])
                if count(simd.squared((x, y, z)) < bound) == count(near):  # The far corner.
                    _add(out, task, near, _shifted(totals[node], low))
                elif last - first > 1:
                    (node, first, last), right = tree.halves(node, first, last)
                    top = tree.push(stack, top, right)
                    continue
                else:
                    for row in tree.rows_of(records, first, last):
                        offset = simd.minus(simd.point(records, row), here)
                        sums = _with_point(sums, simd.squared(offset) < bound, offset)
            (node, first, last), top = tree.pop(stack, top)
        _add(out, task, sums[0] > 0.0, sums)


@simd.kernel
def _total(walk: tree.Walk, totals: Array) -> None:
    """Going backwards, a node is met just after its two halves, which are on top of the stack."""
    records, nodes, stack, _ = walk
    leaf, top = tree.root(nodes)[2], 0
    for node in range(len(nodes) - 1, -1, -1):
        corner = simd.point(nodes, node)
        if nodes[node, tree.AXIS] < 0:
            leaf -= 1
            for row in tree.rows_of(records, leaf, leaf + 1):
                part = _shifted(_ONE_POINT, simd.minus(simd.point(records, row), corner))
                for position in range(SUMS):
                    totals[node, position] += part[position]
        else:
            top -= 2
            for half in stack[top], stack[top + 1]:
                part = _shifted(totals[half], simd.minus(simd.point(nodes, half), corner))
                for position in range(SUMS):
                    totals[node, position] += part[position]
        stack[top], top = node, top + 1


@inlined
def _no_sums() -> Sums:
    zero = simd.spread(0.0)
    return zero, zero, zero, zero, zero, zero, zero, zero, zero, zero


@inlined
def _with_point(sums: Sums, inside: Lanes, offset: Triple) -> Sums:
    x, y, z = offset
    x, y, z = where(inside, x, 0.0), where(inside, y, 0.0), where(inside, z, 0.0)
    return (
        where(inside, sums[0] + 1.0, sums[0]),
        sums[1] + x,
        sums[2] + y,
        sums[3] + z,
        simd.multiply_add(x, x, sums[4]),
        simd.multiply_add(y, y, sums[5]),
        simd.multiply_add(z, z, sums[6]),
        simd.multiply_add(x, y, sums[7]),
        simd.multiply_add(x, z, sums[8]),
        simd.multiply_add(y, z, sums[9]),
    )


@inlined
def _shifted(sums: Any, offset: Triple) -> Sums:
    """The sums of the same points after each has moved by ``offset``."""
    n, (x, y, z) = sums[0], offset
    sx, sy, sz = sums[1] + n * x, sums[2] + n * y, sums[3] + n * z
    return (
        n + 0.0 * x,  # Lanes, if the others are.
        sx,
        sy,
        sz,
        sums[4] + x * (sums[1] + sx),
        sums[5] + y * (sums[2] + sy),
        sums[6] + z * (sums[3] + sz),
        sums[7] + x * sums[2] + y * sx,
        sums[8] + x * sums[3] + z * sx,
        sums[9] + y * sums[3] + z * sy,
    )


@inlined
def _add(out: Array, leaf: int, inside: Lanes, sums: Sums) -> None:
    for position in range(SUMS):
        at = leaf * SUMS + position
        store(out, at, load(out, at) + where(inside, sums[position], 0.0))
