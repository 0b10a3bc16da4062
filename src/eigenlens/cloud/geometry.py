"""Functions of bare arrays of points: principal axes, frames, poses, samples and neighbours."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from eigenlens.core.errors import InputError
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array
from eigenlens.stats.spectrum import EPS, fix_signs

# Rows factored at a time; they stay in cache.
_BLOCK = 2**14
# Two equal variances differ by about 2/√n of their size in a sample; three times that is rare.
_SAMPLING_GAP = 6.0
# Closer than the first, a few stray points would swap two axes; beyond the second, they are
# distinct however few the points (the corners of a box are no sample).
_ALWAYS_TIED, _NEVER_TIED = 0.02, 0.3
# The factorisation's own rounding, relative to the longest axis.
_FACTOR_ROUNDING = 64 * EPS
_LONGEST = np.sqrt(np.finfo(float).max) / 4
# Odd multipliers that mix the bits of x, y and z into one sort key.
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


class GeometryWarning(UserWarning):
    """A plane is ``thick``, a box's axes are ``tied``, or an alignment is ``ambiguous``."""


@dataclass(frozen=True, eq=False)
class Axes:
    """Centre, descending variances, and right-handed unit axes in rows, of ``size`` points.

    A thickness below ``rounding`` is an artefact of how the coordinates were stored. One below
    ``arithmetic`` would be even in float64.
    """

    center: Array
    variances: Array
    vectors: Array
    size: int
    rounding: float
    arithmetic: float

    @property
    def rank(self) -> int:
        """3 for a solid, 2 for a plane, 1 for a line and 0 for one point."""
        return int(np.count_nonzero(np.sqrt(self.variances) > self.rounding))

    @property
    def tied(self) -> list[tuple[str, str]]:
        """Neighbouring axes whose variances are too close for their directions to be trusted."""
        least = np.clip(_SAMPLING_GAP / np.sqrt(self.size), _ALWAYS_TIED, _NEVER_TIED)
        pairs = enumerate(zip(self.variances, self.variances[1:], strict=False), 1)
        return [
            (f"PC{number}", f"PC{number + 1}")
            for number, (larger, smaller) in pairs
            if number > self.rank or larger - smaller < least * (larger + smaller) / 2
        ]


def principal_axes(points: Array, precision: float = EPS) -> Axes:
    """PCA of finite points, by QR: a covariance would lose a thin plane's thickness."""
    origin, starts = points[0], range(0, len(points), _BLOCK)

    def factor(start: int) -> Array:
        # A leading column of ones makes the factorisation centre the others.
        block = np.ones((len(points[start : start + _BLOCK]), 4), order="F")
        np.subtract(points[start : start + _BLOCK], origin, out=block[:, 1:])
        return np.asarray(np.linalg.qr(block, "r"))

    if 4 <= len(points) <= _BLOCK:
        triangle = factor(0)
    else:
        stacked = np.vstack([*ordered_map(factor, starts), np.zeros((4, 4))])
        triangle = np.asarray(np.linalg.qr(stacked, "r"))
    check_squarable(triangle, points)
    center = origin + triangle[0, 1:] / triangle[0, 0]
    _, lengths, vectors = np.linalg.svd(triangle[1:, 1:])
    deviations = lengths / np.sqrt(max(len(points) - 1, 1))
    magnitude = math.hypot(*center, *deviations)
    rounding, arithmetic = (
        float(0.5 * step * magnitude + _FACTOR_ROUNDING * deviations[0])
        for step in (precision, EPS)
    )
    return Axes(center, deviations**2, right_handed(vectors), len(points), rounding, arithmetic)


def check_squarable(lengths: Array, points: Array) -> None:
    """Refuse ``points`` if the squares of ``lengths`` among them would overflow."""
    if not np.abs(lengths).max() < _LONGEST:
        raise InputError(
            f"coordinates reach {np.abs(points).max():.3g}, too large to square; if that value "
            "marks points that were not measured, set them to NaN"
        )


def right_handed(vectors: Array) -> Array:
    """The first two rows under the usual sign rule, and their cross product."""
    first = vectors[:2].copy()
    fix_signs(first)
    return np.array([*first, cross(*first)]) + 0.0


def frames_along(normals: Array) -> Array:
    """Right-handed axes in rows, of which the last is the unit normal (Duff and others, 2017)."""
    x, y, z = np.moveaxis(normals, -1, 0)
    sign = np.copysign(1.0, z)
    a = -1 / (sign + z)
    axes = 1 + sign * x * x * a, sign * x * y * a, -sign * x, x * y * a, sign + y * y * a, -y
    return np.stack([*axes, x, y, z], axis=-1).reshape(*z.shape, 3, 3)


def cross(one: Array, other: Array) -> Array:
    """The cross product of two vectors, in a tenth of NumPy's time."""
    (a, b, c), (x, y, z) = one.tolist(), other.tolist()
    return np.array([b * z - c * y, c * x - a * z, a * y - b * x])


def transform(poses: Array, points: Array) -> Array:
    """Apply one 4 x 4 pose, or a stack of them, to points in rows."""
    return points @ poses[..., :3, :3].mT + poses[..., None, :3, 3]


def rigid(rotations: Array, start: Any, end: Any) -> Array:
    """The pose, or stack of poses, that turns by ``rotations`` and takes ``start`` to ``end``."""
    poses = np.tile(np.eye(4), (*rotations.shape[:-2], 1, 1))
    poses[..., :3, :3] = rotations
    poses[..., :3, 3] = end - np.vecdot(rotations, start[..., None, :])
    return poses


def sample_rows(size: int, most: int) -> Array:
    """At most ``most`` of ``size`` row numbers, the same on every run, in random order.

    A regular stride would fall in step with a scanner's lines.
    """
    return np.random.default_rng(0).choice(size, min(size, most), replace=False)


def distinct_rows(points: Array) -> tuple[Array, Array]:
    """The row of one copy of each point, and for every point the position of its copy there."""
    bits = (points + 0.0).view(np.uint64)  # Adding zero turns -0.0 into 0.0.
    order = np.argsort((bits ^ (bits >> np.uint64(32))) @ _MIXERS)
    ordered = points[order]
    new = np.concatenate([[True], (ordered[1:] != ordered[:-1]).any(axis=1)])
    first = np.minimum.reduceat(order, np.flatnonzero(new))
    # Rows keep the input's order, so that the last bit of a coordinate cannot reshuffle them.
    is_first = np.zeros(len(points), bool)
    is_first[first] = True
    copies = np.empty(len(points), np.intp)
    copies[order] = (np.cumsum(is_first) - 1)[first][np.cumsum(new) - 1]
    return np.flatnonzero(is_first), copies


def kd_tree(points: Array) -> Any:
    """SciPy's tree, built the quick way."""
    return scipy.spatial.KDTree(points, balanced_tree=False, compact_nodes=False)


def components(links: Array, size: int) -> Array:
    """The connected component of each of ``size`` nodes, from links of shape ``(2, n)``."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(links.shape[1], bool), links), (size, size))
    return csgraph.connected_components(graph, directed=False)[1]
