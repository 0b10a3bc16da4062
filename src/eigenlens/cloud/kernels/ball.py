"""The sums over all points within a radius.

Each node knows the sums of its own points. A node that lies wholly inside or outside every lane's
ball is added in one step, so the cost follows the ball's rim, and a pile of duplicates is cheap.
"""

import numpy as np

from eigenlens.cloud.kernels.jit import inlined, kernel
from eigenlens.cloud.kernels.simd import WIDTH, Lanes, count, load, upper, where
from eigenlens.cloud.kernels.sums import SUMS, Sums, add_point, no_sums, store_sums
from eigenlens.cloud.kernels.tree import (
    HIGH,
    LOW,
    Tree,
    aligned,
    box_distance,
    gather_leaf,
    halves,
    leaf_end,
    new_stack,
    pop,
    push,
    root,
    squared,
)
from eigenlens.core.typing import Array


def node_sums(tree: Tree) -> Array:
    """The sums of each node's points about its low corner."""
    totals = np.zeros((len(tree.nodes), SUMS))
    _total(tree.records, tree.nodes, totals)
    return totals


def ball_sums(tree: Tree, leaves: range, totals: Array, bound: float) -> Array:
    """Sum over the points whose squared distance is below ``bound``."""
    out = aligned(len(leaves), SUMS, WIDTH)
    scratch = new_stack(), aligned(3, WIDTH)
    _walk(tree.records, tree.nodes, totals, leaves.start, bound, out, *scratch)
    return out


@kernel
def _walk(
    records: Array,
    nodes: Array,
    totals: Array,
    first_leaf: int,
    bound: float,
    out: Array,
    stack: Array,
    queries: Array,
) -> None:
    for leaf in range(len(out)):
        gather_leaf(records, first_leaf + leaf, queries)
        x, y, z = load(queries, 0), load(queries, 1), load(queries, 2)
        sums, top = no_sums(), np.int64(0)
        node, first, last = root(nodes)
        while top >= 0:
            near = box_distance(nodes, node, x, y, z) < bound
            if not count(near):
                (node, first, last), top = pop(stack, top)
                continue
            dx, dy, dz = nodes[node, LOW] - x, nodes[node, LOW + 1] - y, nodes[node, LOW + 2] - z
            far_corner = squared(
                upper(0.0 - dx, nodes[node, HIGH] - x),
                upper(0.0 - dy, nodes[node, HIGH + 1] - y),
                upper(0.0 - dz, nodes[node, HIGH + 2] - z),
            )
            if count(far_corner < bound) == count(near):
                sums = _add_node(sums, near, totals[node], dx, dy, dz)
            elif last - first > 1:
                (node, first, last), right = halves(node, first, last)
                top = push(stack, top, right)
                continue
            else:
                for row in range(first * WIDTH, leaf_end(records, last)):
                    at = np.uint64(row)
                    dx, dy, dz = records[at, 0] - x, records[at, 1] - y, records[at, 2] - z
                    sums = add_point(sums, squared(dx, dy, dz) < bound, dx, dy, dz)
            (node, first, last), top = pop(stack, top)
        store_sums(out, leaf, sums)


@inlined
def _add_node(sums: Sums, inside: Lanes, total: Array, x: Lanes, y: Lanes, z: Lanes) -> Sums:
    """Add a node's sums, whose origin lies at ``(x, y, z)`` from each lane's point."""
    sx, sy, sz = total[1] + total[0] * x, total[2] + total[0] * y, total[3] + total[0] * z
    return (
        sums[0] + where(inside, total[0], 0.0),
        sums[1] + where(inside, sx, 0.0),
        sums[2] + where(inside, sy, 0.0),
        sums[3] + where(inside, sz, 0.0),
        sums[4] + where(inside, total[4] + x * (total[1] + sx), 0.0),
        sums[5] + where(inside, total[5] + y * (total[2] + sy), 0.0),
        sums[6] + where(inside, total[6] + z * (total[3] + sz), 0.0),
        sums[7] + where(inside, total[7] + x * total[2] + y * sx, 0.0),
        sums[8] + where(inside, total[8] + x * total[3] + z * sx, 0.0),
        sums[9] + where(inside, total[9] + y * total[3] + z * sy, 0.0),
    )


@kernel
def _total(records: Array, nodes: Array, totals: Array) -> None:
    """Give each node its points' sums, going down from the root to every leaf in turn."""
    for leaf in range(root(nodes)[2]):
        start = leaf * WIDTH
        n = sx = sy = sz = xx = yy = zz = xy = xz = yz = 0.0
        ox, oy, oz = records[start, 0], records[start, 1], records[start, 2]
        for row in range(start, leaf_end(records, leaf + 1)):
            x, y, z = records[row, 0] - ox, records[row, 1] - oy, records[row, 2] - oz
            n, sx, sy, sz = n + 1, sx + x, sy + y, sz + z
            xx, yy, zz = xx + x * x, yy + y * y, zz + z * z
            xy, xz, yz = xy + x * y, xz + x * z, yz + y * z
        node, first, last = root(nodes)
        while True:
            x, y, z = ox - nodes[node, LOW], oy - nodes[node, LOW + 1], oz - nodes[node, LOW + 2]
            tx, ty, tz = sx + n * x, sy + n * y, sz + n * z
            squares = xx + x * (sx + tx), yy + y * (sy + ty), zz + z * (sz + tz)
            products = xy + x * sy + y * tx, xz + x * sz + z * tx, yz + y * sz + z * ty
            moved = (n, tx, ty, tz, *squares, *products)
            for position in range(SUMS):
                totals[node, position] += moved[position]
            if last - first == 1:
                break
            left, right = halves(node, first, last)
            node, first, last = left if leaf < left[2] else right
