"""PCA of every point's neighbourhood: the kernels, put together and shared among threads."""

from functools import partial

import numpy as np

from eigenlens.cloud.kernels.ball import ball_sums, node_sums
from eigenlens.cloud.kernels.nearest import nearest_sums
from eigenlens.cloud.kernels.simd import WIDTH
from eigenlens.cloud.kernels.solve import SCRATCH, solve
from eigenlens.cloud.kernels.tree import aligned, build_tree
from eigenlens.core.memory import require_memory
from eigenlens.core.threads import ordered_map, single_blas
from eigenlens.core.typing import Array

# The input (24), the tree (40), its sums (10) and the results (53).
_BYTES_PER_POINT = 127
# A task's leaves: enough to hide the hand-over to a thread, few enough that its sums stay cached.
_FEWEST_LEAVES, _MOST_LEAVES = 128, 1024
_TASKS = 16


def local_pca(
    points: Array, k: int | None, radius: float | None, facing: Array, precision: float
) -> tuple[Array, Array, Array]:
    """Normals, eigenvalues and neighbour counts, in the order of ``points``."""
    size = len(points)
    require_memory(size * _BYTES_PER_POINT, f"{size:,} normals", "split the cloud into tiles")
    bound = np.inf if radius is None else float(np.nextafter(radius * radius, np.inf))
    normals, eigenvalues = np.empty((size, 3)), np.empty((size, 3))
    counts = np.zeros(size, np.uint32)
    with single_blas():
        tree = build_tree(points)
        if len(tree.records) < size:
            normals.fill(np.nan)
            eigenvalues.fill(np.nan)
        if k is None:
            sums_of = partial(ball_sums, totals=node_sums(tree), bound=bound)
        else:
            sums_of = partial(nearest_sums, k=min(k, size), bound=bound)

        def work(leaves: range) -> None:
            records = tree.records[leaves.start * WIDTH : leaves.stop * WIDTH]
            results = normals, eigenvalues, counts
            solve(
                sums_of(tree, leaves), records, facing, precision, *results, aligned(SCRATCH, WIDTH)
            )

        step = min(max(-(-tree.leaves // _TASKS), _FEWEST_LEAVES), _MOST_LEAVES)
        tasks = [range(x, min(x + step, tree.leaves)) for x in range(0, tree.leaves, step)]
        ordered_map(work, tasks, "Estimating normals")
    return normals, eigenvalues, counts
