"""Surface normals and shape features, from the PCA of each point's neighbourhood."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenlens.cloud.geometry import components, distinct_rows, kd_tree, sample_rows
from eigenlens.cloud.points import NORMALS, UP, Cloud, Points, as_direction, as_vector, measurable
from eigenlens.core.errors import InputError, require
from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_float, check_int
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array

DEFAULT_K = 20
FEATURES = ("linearity", "planarity", "sphericity", "curvature", "verticality")

# A radius is suggested when it leaves more than this share of the points without a plane.
_TOO_MANY_ALONE = 0.05
# The suggestion gives this share of a sample of this size its `DEFAULT_K` neighbours.
_SUGGESTION_COVERS, _SUGGESTION_SAMPLE = 0.9, 1000
# Links from each point, enough to connect an unevenly sampled surface; and points linked at a time.
_LINKS, _BLOCK = 12, 2**14
# The graph, SciPy's copies of it, and the search tree.
_BYTES_PER_POINT = 700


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
        Make neighbouring normals agree, and point out of a closed surface.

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
        normals[valid] *= _outward_signs(cloud.points[valid], normals[valid])[:, None]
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
    reach = tree.query(
        tree.data[sample_rows(finite, _SUGGESTION_SAMPLE)], [min(DEFAULT_K, finite)]
    )[0]
    suggestion = float(f"{np.quantile(reach, _SUGGESTION_COVERS):.2g}")
    return suggestion if suggestion > radius else None


def _outward_signs(points: Array, normals: Array) -> Array:
    """+1 or −1 for each normal. Each separate piece of the surface is turned outward by itself.

    Signs spread along a minimum spanning tree of the neighbour graph, as in Hoppe and others
    (1992), so that they cross creases and thin parts last.
    """
    from scipy.sparse import csgraph, csr_array

    what = f"orienting {len(points):,} normals"
    require_memory(len(points) * _BYTES_PER_POINT, what, "give a viewpoint or a direction instead")
    rows, copies = distinct_rows(points)
    distinct, directions = points[rows], normals[rows]
    tree, size, links = kd_tree(distinct), len(rows), min(_LINKS, len(rows) - 1)
    others, costs = np.empty((size, links), np.int32), np.empty((size, links))

    def compare(one: Array, other: Array) -> tuple[Array, Array]:
        """How well two normals agree, and how far the step between them leaves their planes.

        On a circular arc, one normal is the other's mirror image in the plane that bisects the
        chord. Comparing with that image stays right round a sharp edge and across a thin sheet.
        """
        steps, first, second = distinct[other] - distinct[one], directions[one], directions[other]
        steps /= np.linalg.norm(steps, axis=-1, keepdims=True)
        a, b = np.vecdot(steps, first), np.vecdot(steps, second)
        return np.vecdot(first, second) - 2 * a * b, np.abs(a) + np.abs(b)

    def link(start: int) -> None:
        block = tree.indices[start : start + _BLOCK]  # In tree order, queries stay in cache.
        others[block] = near = tree.query(distinct[block], range(1, links + 2))[1][:, 1:]
        agreement, off_surface = compare(block[:, None], near)
        costs[block] = 2 - np.abs(agreement) + off_surface  # Above zero, which means no link.

    ordered_map(link, range(0, size, _BLOCK), "Orienting normals")
    pointers = np.arange(size + 1, dtype=np.int32) * links
    graph = csr_array((costs.ravel(), others.ravel(), pointers), (size, size))
    one, other = csgraph.minimum_spanning_tree(graph, overwrite=True).nonzero()
    # Join each point's two sides to those that they agree with: a piece then has two sheets.
    ends = np.array([one, other + size * (compare(one, other)[0] < 0)])
    front, back = components(np.hstack([ends, (ends + size) % (2 * size)]), 2 * size).reshape(2, -1)
    directions[back < front] *= -1
    piece = np.unique(np.minimum(front, back), return_inverse=True)[1]
    # By the divergence theorem, outward normals give a positive sum of n · (p − centre).
    centres = np.column_stack([np.bincount(piece, x) for x in (distinct - distinct[0]).T])
    offsets = distinct - distinct[0] - (centres / np.bincount(piece)[:, None])[piece]
    flux = np.bincount(piece, np.vecdot(directions, offsets))
    directions[flux[piece] < 0] *= -1
    return np.copysign(1.0, np.vecdot(normals, directions[copies]))


def _share(part: Array, whole: Array) -> Array:
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)
