"""PCA of every point's neighbourhood: from its sums to its eigenvalues and oriented normal.

Jacobi rotations have no branches, so they fill the lanes, and unlike the cubic formula they lose
no digits when two eigenvalues are close.
"""

from functools import partial

import numpy as np

from eigenlens.cloud.kernels import simd
from eigenlens.cloud.kernels.neighbourhoods import SUMS, ball_sums, nearest_sums, node_sums
from eigenlens.cloud.kernels.simd import WIDTH, load, lower, mix, store, upper, where
from eigenlens.cloud.kernels.tree import build_tree, rows_of
from eigenlens.core.memory import require_memory
from eigenlens.core.threads import ordered_map, single_blas
from eigenlens.core.typing import Array

# The input (24), the tree (40), its sums (10) and the results (53).
_BYTES_PER_POINT = 127
# A task's leaves: enough to hide the hand-over to a thread, few enough that its sums stay cached.
_FEWEST_LEAVES, _MOST_LEAVES = 128, 1024
_TASKS = 16
# Entries off the diagonal count as zero below this share of the trace, which is rounding.
_CONVERGED = 1e-16
# Convergence is quadratic and takes about ten rotations; this only bounds the loop.
_MOST_ROTATIONS = 60
# With the two smallest eigenvalues closer than this share of the largest, rounding in the sums
# could turn the normal by a thousandth of a degree or more.
_LEAST_GAP = 1e-10
# A normal this close to perpendicular to the direction that it should face takes its sign from
# `_TIE_BREAK`, so that the points of an exact wall agree. No axis-aligned wall is perpendicular to
# both.
_SQUARE = 1e-7
_TIE_BREAK = (0.8191725133961645, 0.1710436067037892, 0.0497004779019703)


def local_pca(
    points: Array, k: int | None, radius: float | None, facing: Array, precision: float
) -> tuple[Array, Array, Array]:
    """Normals, eigenvalues and neighbour counts, in the order of ``points``.

    ``facing`` is a viewpoint followed by 1, or a direction followed by 0. ``precision`` is the
    relative rounding of the coordinates: a line that is no wider than that is still a line.
    """
    size = len(points)
    require_memory(size * _BYTES_PER_POINT, f"{size:,} normals", "split the cloud into tiles")
    bound = np.inf if radius is None else float(np.nextafter(radius * radius, np.inf))
    results = np.empty((size, 3)), np.empty((size, 3)), np.zeros(size, np.uint32)
    with single_blas():
        tree = build_tree(points)
        if len(tree.records) < size:
            results[0][:] = results[1][:] = np.nan
        if k is None:
            sums_of = partial(ball_sums, totals=node_sums(tree), bound=bound)
        else:
            sums_of = partial(nearest_sums, k=min(k, size), bound=bound)

        def work(leaves: range) -> None:
            records = tree.records[leaves.start * WIDTH : leaves.stop * WIDTH]
            _solve(sums_of(tree, leaves), records, facing, precision, results)

        step = min(max(-(-tree.leaves // _TASKS), _FEWEST_LEAVES), _MOST_LEAVES)
        tasks = [range(x, min(x + step, tree.leaves)) for x in range(0, tree.leaves, step)]
        ordered_map(work, tasks, "Estimating normals")
    return results


@simd.kernel
def _solve(
    sums: Array, records: Array, facing: Array, precision: float, results: tuple[Array, ...]
) -> None:
    (normals, eigenvalues, counts), towards = results, (facing[0], facing[1], facing[2])
    for leaf in range(len(sums)):
        _decompose(sums, leaf * SUMS)
        for lane, row in enumerate(rows_of(records, leaf, leaf + 1)):
            position, here = np.uint64(records[row, 3]), simd.point(records, row)
            large, middle, small = sums[leaf, 1, lane], sums[leaf, 2, lane], sums[leaf, 3, lane]
            normal = sums[leaf, 4, lane], sums[leaf, 5, lane], sums[leaf, 6, lane]
            rounding = 0.25 * precision * precision * simd.dot(here, here)
            valid = (middle - small > _LEAST_GAP * large) & (middle > rounding)
            sight = mix(1.0, towards, -facing[3], here)
            side = simd.dot(normal, sight)
            if side * side <= _SQUARE * _SQUARE * simd.dot(sight, sight):
                side = simd.dot(normal, _TIE_BREAK)
            sign = np.copysign(1.0, side) if valid else np.nan
            for axis in range(3):
                normals[position, axis] = sign * normal[axis]
                eigenvalues[position, axis] = sums[leaf, 1 + axis, lane]
            counts[position] = sums[leaf, 0, lane]


@simd.inlined
def _decompose(sums: Array, at: int) -> None:
    """Put the descending eigenvalues and the last eigenvector in place of the sums after n."""
    n, x, y, z = load(sums, at), load(sums, at + 1), load(sums, at + 2), load(sums, at + 3)
    mx, my, mz = x / n, y / n, z / n
    a, b, c = load(sums, at + 4) - mx * x, load(sums, at + 5) - my * y, load(sums, at + 6) - mz * z
    trace = a + b + c
    unit = where(trace > 0.0, 1.0 / trace, 0.0)  # At trace 1, no square overflows or underflows.
    a, b, c = a * unit, b * unit, c * unit
    ab = (load(sums, at + 7) - mx * y) * unit
    ac = (load(sums, at + 8) - mx * z) * unit
    bc = (load(sums, at + 9) - my * z) * unit
    zero, one = simd.spread(0.0), simd.spread(1.0)
    u, v, w = (one, zero, zero), (zero, one, zero), (zero, zero, one)
    for _ in range(_MOST_ROTATIONS):
        if not simd.count(simd.absolute(ab) + simd.absolute(ac) + simd.absolute(bc) > _CONVERGED):
            break
        half = 0.5 * (b - a)
        root = simd.sqrt(half * half + ab * ab)
        tangent = where(root > 0.0, ab / where(half < 0.0, half - root, half + root), 0.0)
        cosine = 1.0 / simd.sqrt(1.0 + tangent * tangent)
        sine = tangent * cosine
        # Clear the entry ab, then rename the axes in a cycle, so that bc is cleared next.
        a, b, c = b + tangent * ab, c, a - tangent * ab
        ab, ac, bc = sine * ac + cosine * bc, zero, cosine * ac - sine * bc
        u, v, w = mix(sine, u, cosine, v), w, mix(cosine, u, 0.0 - sine, v)
    scale, least = trace / upper(n - 1.0, 1.0), lower(lower(a, b), c)
    store(sums, at + 1, scale * upper(upper(a, b), c))
    store(sums, at + 2, scale * upper(upper(lower(a, b), lower(upper(a, b), c)), 0.0))
    store(sums, at + 3, scale * upper(least, 0.0))
    for axis in range(3):
        store(sums, at + 4 + axis, where(a == least, u[axis], where(b == least, v[axis], w[axis])))
