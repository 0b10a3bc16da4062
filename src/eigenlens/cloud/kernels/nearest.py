"""The sums over each point's k nearest neighbours, exactly, without neighbour lists.

The points of a leaf walk the tree together, one in each lane. Each lane has a *bound*: the squared
distance that a point must beat to be among its k nearest so far. Points that some lane wants are
pooled as candidates, and now and then counting finds each lane's k-th distance, which shortens
its reach and thins the pool.
"""

from typing import Any

import numpy as np

from eigenlens.cloud.kernels.jit import inlined, kernel
from eigenlens.cloud.kernels.simd import (
    WIDTH,
    Lanes,
    count,
    load,
    lower,
    spread,
    store,
    upper,
    where,
)
from eigenlens.cloud.kernels.sums import SUMS, add_point, no_sums, store_sums
from eigenlens.cloud.kernels.tree import (
    Tree,
    aligned,
    box_distance,
    descend,
    gather_leaf,
    leaf_end,
    new_stack,
    pop,
    root,
    squared,
)
from eigenlens.core.typing import Array

# The candidates are first pruned when they exceed k by the first number, which bounds every lane's
# search. After that, whenever they have doubled and grown by the second number.
_FIRST, _NEXT = 24, 96


def nearest_sums(tree: Tree, leaves: range, k: int, bound: float) -> Array:
    """Sum over the ``k`` nearest points whose squared distance is below ``bound``."""
    # Thinning leaves at most k candidates a lane; the pool then doubles, and a leaf may overrun.
    room = min(2 * WIDTH * k + _NEXT, len(tree.records)) + 2 * WIDTH
    out = aligned(len(leaves), SUMS, WIDTH)
    scratch = aligned(room, WIDTH), np.empty(room, np.int64), aligned(3, WIDTH)
    _walk(tree.records, tree.nodes, leaves.start, k, bound, out, new_stack(), *scratch)
    return out


@kernel
def _walk(
    records: Array,
    nodes: Array,
    first_leaf: int,
    k: int,
    limit: float,
    out: Array,
    stack: Array,
    distances: Array,
    rows: Array,
    queries: Array,
) -> None:
    for leaf in range(len(out)):
        gather_leaf(records, first_leaf + leaf, queries)
        x, y, z = load(queries, 0), load(queries, 1), load(queries, 2)
        bound, n_within, farthest = spread(limit), spread(0.0), spread(0.0)
        size: Any = np.int64(0)
        top, full = np.int64(0), k + _FIRST
        node, first, last = root(nodes)
        while top >= 0:
            near = box_distance(nodes, node, x, y, z) < bound
            if count(near) and last - first > 1:
                (node, first, last), top = descend(
                    nodes, (node, first, last), near, queries, stack, top
                )
                continue
            if count(near):
                for row in range(first * WIDTH, leaf_end(records, last)):
                    at = np.uint64(row)
                    distance = squared(records[at, 0] - x, records[at, 1] - y, records[at, 2] - z)
                    wanted = distance < bound
                    store(distances, size, where(wanted, distance, np.inf))
                    rows[np.uint64(size)] = row
                    n_within = where(wanted, n_within + 1.0, n_within)
                    farthest = where(wanted, upper(farthest, distance), farthest)
                    size += count(wanted) > 0
            (node, first, last), top = pop(stack, top)
            if size >= full or top < 0:
                farthest, ties = _kth_distance(distances, size, k, n_within, farthest)
                size = _thin(distances, rows, size, farthest, ties)
                bound, n_within = (
                    where(n_within >= k, farthest, bound),
                    lower(n_within, k),
                )
                full = 2 * size + _NEXT
        sums = no_sums()
        for candidate in range(size):
            at = np.uint64(rows[candidate])
            inside = load(distances, candidate) < np.inf
            sums = add_point(
                sums, inside, records[at, 0] - x, records[at, 1] - y, records[at, 2] - z
            )
        store_sums(out, leaf, sums)


@inlined
def _kth_distance(
    distances: Array, size: int, k: int, up_to_high: Lanes, high: Lanes
) -> tuple[Lanes, Lanes]:
    """Each lane's k-th distance (or its last), and how many at just that distance it may keep.

    The answer lies from ``low`` to ``high``. On a surface the count grows in step with the squared
    distance, so interpolating takes few passes. Each pass moves one end onto a real distance,
    which is what ends the search among ties.
    """
    low, below_low = spread(0.0), spread(0.0)
    while True:
        unsettled = (up_to_high > k) & (below_low < k - 1) & (low < high)
        if not count(unsettled):
            keep_all = up_to_high <= k
            return where(keep_all, high, low), where(keep_all, k, k - below_low)
        trial = low + (high - low) * ((k - 0.5 - below_low) / (up_to_high - below_low))
        trial = where(trial < high, trial, low)
        within, under, over = spread(0.0), low, high
        for candidate in range(size):
            distance = load(distances, candidate)
            inside = distance <= trial
            within = where(inside, within + 1.0, within)
            under = where(inside, upper(under, distance), under)
            over = where(distance > trial, lower(over, distance), over)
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
