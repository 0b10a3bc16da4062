"""Surface normals and shape features, from the PCA of each point's neighbourhood."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenlens.cloud.geometry import components, distinct_rows, kd_tree, sample_rows
from eigenlens.cloud.points import NORMALS, UP, Cloud, Points, as_direction, as_vector, measurable
from eigenlens.core.errors import InputError, require
from eigenlens.core.linalg import safe_divide
from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_float, check_int
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array

DEFAULT_K = 20
FEATURES = ("linearity", "planarity", "sphericity", "curvature", "verticality")

# A radius is suggested when it leaves more than this share of the points without a plane.
_TOO_MANY_ALONE = 0.05
# The suggestion gives this share of a sample of this size its `DEFAULT_K` neighbours.
_SUGGESTION_COVERS, _SAMPLE = 0.9, 1000
# Links from each point, enough to connect an unevenly sampled surface; and points linked at a time.
_LINKS, _BLOCK = 12, 2**14
# The graph, SciPy's copies of it, and the search tree.
_BYTES_PER_POINT = 700
# A link's vote falls by e^-this for each radian by which it leaves the two planes.
_OFF_SURFACE = 2.0
# Against a vote of at most 1 for pointing outward, that for facing up, which decides for terrain.
# It counts on a piece that slopes by less than this on the whole: a camera's z is not up.
_UP_VOTE, _LEVEL = 0.25, 0.4


@dataclass(frozen=True, eq=False)
class Normals:
    """A normal and its neighbourhood's shape for every point, in the input's order.

    Attributes
    ----------
    normals : (n, 3) array
        Unit vectors; NaN where ``valid`` is false.
    valid : (n,) bool array
        False where the point is not finite or its neighbourhood defines no plane.
    eigenvalues : (n, 3) array
        The neighbourhood's variances λ1 ≥ λ2 ≥ λ3; NaN for a point that is not finite.
    counts : (n,) int array
        The size of each neighbourhood, the point included.
    oriented : {"viewpoint", "direction", "surface"}
        The rule that chose the signs.
    towards : (3,) array or None
        That viewpoint or direction.
    suggested_radius : float or None
        A radius that suits this cloud, when the given one left many points alone.
    """

    normals: Array
    valid: Array
    eigenvalues: Array
    counts: Array
    oriented: str
    towards: Array | None
    suggested_radius: float | None

    @property
    def n_invalid(self) -> int:
        """How many points have no normal."""
        return len(self.valid) - int(np.count_nonzero(self.valid))

    @property
    def linearity(self) -> Array:
        """(λ1 − λ2) / λ1: near 1 on a wire or pole."""
        return _share(self.eigenvalues[:, 0] - self.eigenvalues[:, 1], self.eigenvalues[:, 0])

    @property
    def planarity(self) -> Array:
        """(λ2 − λ3) / λ1: near 1 on a flat surface."""
        return _share(self.eigenvalues[:, 1] - self.eigenvalues[:, 2], self.eigenvalues[:, 0])

    @property
    def sphericity(self) -> Array:
        """λ3 / λ1: near 1 in foliage or noise."""
        return _share(self.eigenvalues[:, 2], self.eigenvalues[:, 0])

    @property
    def curvature(self) -> Array:
        """λ3 / (λ1 + λ2 + λ3), the surface variation: 0 on a plane, at most 1/3."""
        return _share(self.eigenvalues[:, 2], self.eigenvalues @ np.ones(3))

    @property
    def verticality(self) -> Array:
        """1 − |nz|: 0 on a floor, 1 on a wall."""
        return 1 - np.abs(self.normals[:, 2])

    def as_fields(self, features: bool = False) -> dict[str, Array]:
        """The normals, and if asked the eigenvalues and features, for ``Cloud.with_fields``.

        They are float32, which is what other programs expect in a file.

        Parameters
        ----------
        features : bool

        Returns
        -------
        dict of arrays
        """
        fields = dict(zip(NORMALS, self.normals.T.astype(np.float32), strict=True))
        if features:
            fields |= {
                f"eigenvalue{i + 1}": self.eigenvalues[:, i].astype(np.float32) for i in range(3)
            }
            fields |= {name: getattr(self, name).astype(np.float32) for name in FEATURES}
            fields["neighbours"] = self.counts
        return fields


def estimate_normals(
    points: Points,
    k: int | None = DEFAULT_K,
    radius: float | None = None,
    viewpoint: Any = None,
    *,
    direction: Any = None,
    consistent: bool = False,
) -> Normals:
    """Fit a plane to every point's exact neighbourhood.

    Parameters
    ----------
    points : (n, 3) array or Cloud
    k : int or None
        Use the ``k`` nearest points, the point itself among them. None takes all within ``radius``.
    radius : float, optional
        Use no point farther away than this.
    viewpoint : 3 numbers, optional
        Turn the normals towards this position.
    direction : 3 numbers, optional
        Turn the normals along this direction.
    consistent : bool
        Make neighbouring normals agree. Each piece as a whole faces the cloud's sensor, or else
        outward, or up if it is terrain.

    Returns
    -------
    Normals
        Without any of the last three, they face the cloud's sensor if it has one, else up (+z).

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> floor = np.random.default_rng(0).random((500, 3)) * [1, 1, 0]
    >>> np.allclose(el.cloud.estimate_normals(floor, k=10).normals, [0, 0, 1])
    True
    """
    cloud = measurable(points)
    if k is None and radius is None:
        raise InputError("k and radius are both None; give one of them, or both")
    k = None if k is None else check_int("k", k, least=3)
    radius = None if radius is None else check_float("radius", radius, strict=True)
    oriented, towards = _orientation(cloud, viewpoint, direction, consistent)
    require("numba", "cloud")
    from eigenlens.cloud.kernels.local_pca import local_pca

    facing = np.array([*(UP if towards is None else towards), oriented == "viewpoint"], np.float64)
    normals, eigenvalues, counts = local_pca(cloud.points, k, radius, facing, cloud.precision)
    valid = ~np.isnan(normals[:, 0])
    if consistent and valid.any():
        normals[valid] *= _signs(cloud.points[valid], normals[valid], cloud.viewpoint)[:, None]
    suggestion = None if radius is None else _suggested_radius(cloud, counts, radius)
    return Normals(normals, valid, eigenvalues, counts, oriented, towards, suggestion)


def _orientation(
    cloud: Cloud, viewpoint: Any, direction: Any, consistent: bool
) -> tuple[str, Array | None]:
    if (viewpoint is not None) + (direction is not None) + bool(consistent) > 1:
        raise InputError("viewpoint, direction and consistent exclude each other; give one")
    if consistent:
        return "surface", None
    if viewpoint is not None:
        return "viewpoint", as_vector(viewpoint, "viewpoint")
    if direction is None and cloud.viewpoint is not None:
        return "viewpoint", cloud.viewpoint
    return "direction", as_direction(UP if direction is None else direction, "direction")


def _suggested_radius(cloud: Cloud, counts: Array, radius: float) -> float | None:
    finite = int(np.count_nonzero(counts))
    alone = finite - np.count_nonzero(counts >= 3)
    if finite < 3 or alone <= _TOO_MANY_ALONE * finite:
        return None
    tree = kd_tree(cloud.points[cloud.valid])
    reach = tree.query(tree.data[sample_rows(finite, _SAMPLE)], [min(DEFAULT_K, finite)])[0]
    suggestion = float(f"{np.quantile(reach, _SUGGESTION_COVERS):.2g}")
    return suggestion if suggestion > radius else None


def _signs(points: Array, normals: Array, sensor: Array | None) -> Array:
    """+1 or −1 for each normal. Each separate piece of the surface is turned by itself."""
    from scipy.sparse import csr_array

    what = f"orienting {len(points):,} normals"
    require_memory(len(points) * _BYTES_PER_POINT, what, "give a viewpoint or a direction instead")
    rows, copies = distinct_rows(points)
    distinct, directions = points[rows], normals[rows]
    tree, size, links = kd_tree(distinct), len(rows), min(_LINKS, len(rows) - 1)
    others, votes = np.empty((size, links), np.int32), np.empty((size, links))

    def link(start: int) -> None:
        """How well neighbours' normals agree, discounted where the step leaves their planes.

        On a circular arc, one normal is the other's mirror image in the plane that bisects the
        chord. Comparing with that image stays right round a sharp edge and across a thin sheet.
        """
        block = tree.indices[start : start + _BLOCK]  # In tree order, queries stay in cache.
        others[block] = near = tree.query(distinct[block], range(1, links + 2))[1][:, 1:]
        steps = distinct[near] - distinct[block, None]
        steps /= np.linalg.norm(steps, axis=-1, keepdims=True)
        first, second = directions[block, None], directions[near]
        a, b = np.vecdot(steps, first), np.vecdot(steps, second)
        agreement = np.vecdot(first, second) - 2 * a * b
        votes[block] = agreement * np.exp(-_OFF_SURFACE * (np.abs(a) + np.abs(b)))

    ordered_map(link, range(0, size, _BLOCK), "Orienting normals")
    pointers = np.arange(size + 1, dtype=np.int32) * links
    graph = csr_array((votes.ravel(), others.ravel(), pointers), (size, size))
    piece, signs = _collapse(graph + graph.T)
    directions *= signs[:, None]
    directions[_openness(distinct, directions, piece, sensor)[piece] < 0] *= -1
    return np.copysign(1.0, np.vecdot(normals, directions[copies]))


def _collapse(votes: Any) -> tuple[Array, Array]:
    """Each node's piece and sign, by greedy edge collapse (Jakob and others, 2019).

    Each patch joins the neighbour that it has the strongest vote on, and the votes along the new
    borders add up. In a spanning tree, one bad link would turn all that lies behind it.
    """
    from scipy.sparse import csr_array, diags_array

    piece, signs = np.arange(votes.shape[0]), np.ones(votes.shape[0])
    while votes.nnz:
        size, one = votes.shape[0], np.flatnonzero(lengths := np.diff(votes.indptr))
        most = np.maximum.reduceat(strengths := np.abs(votes.data), votes.indptr[one])
        tops = np.flatnonzero(strengths == most.repeat(lengths[one]))
        best = tops[np.searchsorted(tops, votes.indptr[one])]
        # Join each patch's two sides to those that they agree with: a piece then has two sheets.
        ends = np.array([one, votes.indices[best] + size * (votes.data[best] < 0)])
        sheets = components(np.hstack([ends, (ends + size) % (2 * size)]), 2 * size).reshape(2, -1)
        joined = np.unique(sheets.min(axis=0), return_inverse=True)[1]
        turns = np.where(sheets[1] < sheets[0], -1.0, 1.0)
        piece, signs = joined[piece], signs * turns[piece]
        merge = csr_array((turns, joined, np.arange(size + 1)))
        votes = merge.T.tocsr() @ votes @ merge
        votes -= diags_array(votes.diagonal())
    return piece, signs


def _openness(points: Array, normals: Array, piece: Array, sensor: Array | None) -> Array:
    """For each piece, above 0 if its normals point into the open."""

    def mean(values: Array) -> Array:
        return np.bincount(piece, values) / np.bincount(piece)

    if sensor is not None:
        return mean(np.sign(np.vecdot(normals, sensor - points)))
    # By the divergence theorem, outward normals give a positive sum of n · (p − centre).
    rays = points - np.column_stack([mean(x) for x in points.T])[piece]
    outward = safe_divide(mean(np.vecdot(normals, rays)), mean(np.linalg.norm(rays, axis=1)))
    x, y, z = map(mean, normals.T)
    return outward + _UP_VOTE * z * (np.hypot(x, y) < _LEVEL * np.abs(z))


def _share(part: Array, whole: Array) -> Array:
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)
