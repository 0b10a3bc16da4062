"""Each moved point's closest point in a tree, and the point-to-plane equations of such pairs."""

import numpy as np

from eigenlens.cloud.kernels.jit import inlined, kernel
from eigenlens.cloud.kernels.simd import WIDTH, Lanes, count, load, spread, store, where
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


def closest(
    tree: Tree, records: Array, poses: Array, limit: float, beyond: float = -1.0
) -> tuple[Array, Array]:
    """For each pose and record, the squared distance and row of the tree's closest record.

    With none within ``limit``, the row is −1. Squared distances up to ``beyond`` do not count.
    Sixteen records walk the tree together, so they should come in some tree's order.
    """
    leaves = -(-len(records) // WIDTH)
    squares, rows = aligned(2, len(poses), leaves * WIDTH)
    scratch = new_stack(), aligned(3, WIDTH)
    _walk(tree.records, tree.nodes, records, poses, limit * limit, beyond, squares, rows, *scratch)
    return squares[:, : len(records)], rows[:, : len(records)].astype(np.intp)


@kernel
def _walk(
    records: Array,
    nodes: Array,
    moving: Array,
    poses: Array,
    limit: float,
    beyond: float,
    distances: Array,
    rows: Array,
    stack: Array,
    queries: Array,
) -> None:
    leaves = distances.shape[1] // WIDTH
    for task in range(len(poses) * leaves):
        pose = task // leaves
        gather_leaf(moving, task - pose * leaves, queries)
        u, v, w = load(queries, 0), load(queries, 1), load(queries, 2)
        for axis in range(3):
            store(queries, axis, _turned(poses, pose, axis, u, v, w) + poses[pose, axis, 3])
        x, y, z = load(queries, 0), load(queries, 1), load(queries, 2)
        bound, best, top = spread(limit), spread(-1.0), np.int64(0)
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
                    closer = (distance < bound) & (distance > beyond)
                    bound, best = where(closer, distance, bound), where(closer, row, best)
            (node, first, last), top = pop(stack, top)
        store(distances, task, bound)
        store(rows, task, best)


@inlined
def _turned(poses: Array, pose: int, axis: int, x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    return poses[pose, axis, 0] * x + poses[pose, axis, 1] * y + poses[pose, axis, 2] * z


@kernel
def linearize(
    moving: Array,
    moving_normals: Array,
    fixed: Array,
    fixed_normals: Array,
    poses: Array,
    rows: Array,
    out: Array,
) -> None:
    """Fill eight rows of ``out[pose]``, which start as zeros, with a column for each pair.

    They are the derivatives of the height by a turn about the moving cloud's origin and by a
    shift, the height, and the cosine between the normals. The height is along the mean of the two
    normals, so that it is zero on any circular arc (Rusinkiewicz, 2019). Where neither point has
    a normal, as on a wire, it is the whole distance.
    """
    for pose in range(len(poses)):
        for point in range(len(moving)):
            row = rows[pose, point]
            if row < 0:
                continue
            x, y, z = _turn(poses, pose, moving, point)
            u, v, w = _turn(poses, pose, moving_normals, point)
            dx = x + poses[pose, 0, 3] - fixed[row, 0]
            dy = y + poses[pose, 1, 3] - fixed[row, 1]
            dz = z + poses[pose, 2, 3] - fixed[row, 2]
            a, b, c = fixed_normals[row, 0], fixed_normals[row, 1], fixed_normals[row, 2]
            cosine = a * u + b * v + c * w
            sign = np.copysign(1.0, cosine)
            a, b, c = a + sign * u, b + sign * v, c + sign * w
            if a == 0.0 and b == 0.0 and c == 0.0:
                a, b, c, cosine = dx, dy, dz, 1.0
            length = np.sqrt(a * a + b * b + c * c)
            unit = 1.0 / length if length > 0.0 else 0.0
            a, b, c = a * unit, b * unit, c * unit
            height = a * dx + b * dy + c * dz
            terms = y * c - z * b, z * a - x * c, x * b - y * a, a, b, c, height, abs(cosine)
            for term in range(8):
                out[pose, term, point] = terms[term]


@inlined
def _turn(poses: Array, pose: int, vectors: Array, row: int) -> tuple[float, float, float]:
    x, y, z = vectors[row, 0], vectors[row, 1], vectors[row, 2]
    return (
        _turned(poses, pose, 0, x, y, z),
        _turned(poses, pose, 1, x, y, z),
        _turned(poses, pose, 2, x, y, z),
    )
