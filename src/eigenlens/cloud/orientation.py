"""Signs that make normals agree along a surface, and point out of it.

Signs spread along a minimum spanning tree of the neighbour graph, as in Hoppe and others (1992),
so that they cross creases and thin parts last.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from eigenlens.cloud.points import distinct_rows
from eigenlens.core.memory import require_memory
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array

# Links from each point: enough to connect an unevenly sampled surface.
_LINKS = 12
_BLOCK = 2**14
# The graph, SciPy's copies of it, and the search tree.
_BYTES_PER_POINT = 700


def outward_signs(points: Array, normals: Array) -> Array:
    """+1 or −1 for each normal. Each separate piece of the surface is turned outward by itself."""
    what = f"orienting {len(points):,} normals"
    require_memory(len(points) * _BYTES_PER_POINT, what, "give a viewpoint or a direction instead")
    rows, copies = distinct_rows(points)
    distinct, directions = points[rows], normals[rows]
    forest = csgraph.minimum_spanning_tree(_cost_graph(distinct, directions), overwrite=True)
    piece = csgraph.connected_components(forest, directed=False)[1]
    signs = _spread_signs(distinct, directions, _parents(forest, piece))
    directions *= signs[:, None]
    # By the divergence theorem, outward normals give a positive sum of n · (p − centre).
    centres = np.column_stack([np.bincount(piece, x) for x in (distinct - distinct[0]).T])
    offsets = distinct - distinct[0] - (centres / np.bincount(piece)[:, None])[piece]
    flux = np.bincount(piece, np.vecdot(directions, offsets))
    directions[flux[piece] < 0] *= -1
    return np.copysign(1.0, np.vecdot(normals, directions[copies]))


def _cost_graph(points: Array, normals: Array) -> sparse.csr_array:
    """The neighbour graph. An edge costs more the less certain it makes the relative sign."""
    tree, size = KDTree(points, balanced_tree=False), len(points)
    links = min(_LINKS, size - 1)
    if not links:
        return sparse.csr_array((size, size))
    others, costs = np.empty((size, links), np.int32), np.empty((size, links))

    def link(start: int) -> None:
        rows = tree.indices[start : start + _BLOCK]  # In tree order, queries stay in cache.
        others[rows] = near = tree.query(points[rows], range(2, links + 2))[1]
        steps = points[near] - points[rows, None]
        agreement, off_surface = _compare(steps, normals[rows, None], normals[near])
        costs[rows] = 2 - np.abs(agreement) + off_surface  # Above zero, which means no link.

    starts = range(0, size, _BLOCK)
    ordered_map(link, starts, "Orienting normals")
    pointers = np.arange(0, size * links + 1, links, dtype=np.int32)
    return sparse.csr_array((costs.ravel(), others.ravel(), pointers), (size, size))


def _compare(steps: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """How well the normals at the ends of each step agree, and how far it leaves their planes.

    On a circular arc, one normal is the other's mirror image in the plane that bisects the chord.
    Comparing with that image stays right round a sharp edge and across a thin sheet.
    """
    steps = steps / np.linalg.norm(steps, axis=-1, keepdims=True)
    along_first, along_second = np.vecdot(steps, first), np.vecdot(steps, second)
    agreement = np.vecdot(first, second) - 2 * along_first * along_second
    return agreement, np.abs(along_first) + np.abs(along_second)


def _parents(forest: sparse.csr_array, piece: Array) -> Array:
    """Each point's parent in its tree. A root is its own."""
    size, edges = len(piece), forest.tocoo()
    roots = np.unique(piece, return_index=True)[1]
    # One extra node above all the roots lets a single search cover every tree.
    ends = np.append(edges.row, np.full(len(roots), size)), np.append(edges.col, roots)
    joined = sparse.csr_array((np.ones(len(ends[0])), np.array(ends, np.int32)), (size + 1,) * 2)
    parents = csgraph.breadth_first_order(joined, size, directed=False)[1][:size]
    parents[roots] = roots
    return parents


def _spread_signs(points: Array, normals: Array, parents: Array) -> Array:
    """The product of the sign changes from each point up to its root, by pointer doubling."""
    signs = np.ones(len(points))
    child = np.flatnonzero(parents != np.arange(len(points)))
    steps = points[parents[child]] - points[child]
    signs[child] = np.copysign(1.0, _compare(steps, normals[child], normals[parents[child]])[0])
    while (parents != (above := parents[parents])).any():
        signs, parents = signs * signs[parents], above
    return signs
