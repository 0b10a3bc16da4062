"""Bringing one cloud onto another: principal axes for a start, then ICP."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from eigenlens.cloud.ambiguity import ambiguities, assess, separation
from eigenlens.cloud.axes import Axes, principal_axes
from eigenlens.cloud.icp import Surface, refine, transform
from eigenlens.cloud.normals import estimate_normals
from eigenlens.cloud.points import (
    NORMALS,
    Cloud,
    Points,
    as_cloud,
    distinct_rows,
    finite_points,
    sample_rows,
)
from eigenlens.core.errors import InputError
from eigenlens.core.parameters import check_float
from eigenlens.core.threads import single_blas
from eigenlens.core.typing import Array

# Source points and ICP steps: for every start, for the best few, and for the winner.
_ROUGH, _CLOSER, _FINAL = (300, 30), (2000, 25), (30_000, 40)
_FINALISTS = 5
# Target points for the first round. From far away, the search for the nearest slows with density.
_ROUGH_TARGET = 20_000
# Later rounds begin by pairing points up to this many tolerances apart.
_FIRST_LIMIT = 3.0
# Points beyond this many median distances from the centre are left out of the starting axes.
_STRAY = 5.0
# The tolerance is the distance to this neighbour for this share of the target's points, but at
# most this many times its median: in a fresh sample of the surface, few points lie farther out.
_NEIGHBOUR, _COVERED, _MOST_MEDIANS = 6, 0.9, 3.0


@dataclass(frozen=True, eq=False)
class Alignment:
    """The rigid motion that brings the source onto the target.

    Attributes
    ----------
    matrix : (4, 4) array
        Acts on column vectors ``(x, y, z, 1)``. Its rotation is never a reflection.
    rms : float
        The root mean square distance from the overlapping source points to the nearest target
        point; NaN if there are none.
    overlap : float
        The share of the source's finite points that lie within ``tolerance`` of the target.
    tolerance : float
    reasons : tuple of str
        Why another pose could be the right one: ``"symmetry"``, ``"sliding"``, ``"overlap"``.
    """

    matrix: Array
    rms: float
    overlap: float
    tolerance: float
    reasons: tuple[str, ...]

    @property
    def ambiguous(self) -> bool:
        """Whether symmetry or poor overlap leaves the pose in doubt."""
        return bool(self.reasons)

    @property
    def angle_deg(self) -> float:
        """The size of the rotation."""
        from scipy.spatial.transform import Rotation

        return float(np.degrees(Rotation.from_matrix(self.matrix[:3, :3]).magnitude()))

    def apply(self, points: Points) -> Points:
        """Move an array of points, or a cloud together with its normals and its sensor.

        Parameters
        ----------
        points : (n, 3) array or Cloud

        Returns
        -------
        (n, 3) array or Cloud
            The kind that was given.
        """
        from scipy.spatial.transform import Rotation

        cloud = as_cloud(points)
        with np.errstate(invalid="ignore"):
            moved = transform(self.matrix, cloud.points)
        if not isinstance(points, Cloud):
            return moved
        rotation = self.matrix[:3, :3]
        if (normals := cloud.normals) is not None:
            rotated = (rotation @ normals.T).astype(np.result_type(normals, np.float32))
            cloud = cloud.with_fields(**dict(zip(NORMALS, rotated, strict=True)))
        if cloud.viewpoint is not None:
            sensor = Rotation.from_quat(cloud.orientation, scalar_first=True)
            orientation = (Rotation.from_matrix(rotation) * sensor).as_quat(scalar_first=True)
            viewpoint = transform(self.matrix, cloud.viewpoint[None])[0]
            cloud = replace(cloud, viewpoint=viewpoint, orientation=tuple(orientation.tolist()))
        return replace(cloud, points=moved)


def align(source: Points, target: Points, *, tolerance: float | None = None) -> Alignment:
    """Find the rotation and shift that bring ``source`` onto ``target``, from any pose.

    Parameters
    ----------
    source, target : (n, 3) arrays or Clouds
        Scans of largely the same surface, in the same units. Their points need not correspond.
    tolerance : float, optional
        The distance within which a point counts as lying on the target. By default it follows
        the spacing of the target's points.

    Returns
    -------
    Alignment

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> x, y = np.random.default_rng(0).random((2, 2000)) * [[3], [2]]
    >>> target = np.c_[x, y, 0.3 * np.sin(2 * x) * np.cos(3 * y + x)]
    >>> source = target[:, [1, 2, 0]] + 10
    >>> np.allclose(el.cloud.align(source, target).apply(source), target, atol=1e-3)
    True
    """
    moving, moving_axes = _opened(source, "source")
    fixed, fixed_axes = _opened(target, "target")
    # All the work is about the centres and in units of the target's size.
    size = float(np.sqrt(fixed_axes.variances.sum()))
    moving, fixed = (moving - moving_axes.center) / size, (fixed - fixed_axes.center) / size
    given = None if tolerance is None else check_float("tolerance", tolerance, strict=True) / size
    with single_blas():
        surface = _surface(fixed, given)
        sample = moving[sample_rows(len(moving), _FINAL[0])]
        sample = sample[distinct_rows(sample)[0]]
        pose, reasons = _search(_starts(moving_axes, fixed_axes, size), sample, surface)
        distances = surface.nearest(transform(pose, moving), surface.tolerance)[0]
    paired = distances[np.isfinite(distances)]
    matrix = pose.copy()
    matrix[:3, 3] = fixed_axes.center + size * pose[:3, 3] - pose[:3, :3] @ moving_axes.center
    rms = size * float(np.sqrt(np.mean(paired**2))) if len(paired) else np.nan
    return Alignment(matrix, rms, len(paired) / len(moving), size * surface.tolerance, reasons)


def _opened(points: Points, role: str) -> tuple[Array, Axes]:
    """The finite points, and the principal axes of their main body."""
    finite = finite_points(as_cloud(points), 3, f"the {role}")
    body = finite[distinct_rows(finite)[0]]
    if len(body) < 3:
        raise InputError(f"the {role} has {len(body)} distinct points; aligning needs at least 3")
    reach = np.abs(body - np.median(body, axis=0)).max(axis=1)
    axes = principal_axes(body[reach <= _STRAY * np.median(reach)])
    return body if role == "target" else finite, axes


def _surface(points: Array, tolerance: float | None) -> Surface:
    tree = scipy.spatial.KDTree(points, balanced_tree=False)
    normals = np.nan_to_num(estimate_normals(points).normals)
    return Surface(tree, normals, _spacing(tree) if tolerance is None else tolerance)


def _thinned(surface: Surface) -> Surface:
    if surface.tree.n <= _ROUGH_TARGET:
        return surface
    rows = sample_rows(surface.tree.n, _ROUGH_TARGET)
    tree = scipy.spatial.KDTree(surface.tree.data[rows], balanced_tree=False)
    return Surface(tree, surface.normals[rows], max(_spacing(tree), surface.tolerance))


def _spacing(tree: "scipy.spatial.KDTree") -> float:
    sample = tree.data[sample_rows(tree.n, _CLOSER[0])]
    reach = tree.query(sample, [min(_NEIGHBOUR + 1, tree.n)])[0]
    return float(min(np.quantile(reach, _COVERED), _MOST_MEDIANS * np.median(reach)))


def _starts(moving: Axes, fixed: Axes, size: float) -> Array:
    """The pose as given, then every proper way to lay the source's axes along the target's.

    Four of those 24 are the choices of sign. The rest swap axes, which tied variances or a
    partial view can call for.
    """
    from scipy.spatial.transform import Rotation

    poses = np.tile(np.eye(4), (25, 1, 1))
    poses[0, :3, 3] = (moving.center - fixed.center) / size
    poses[1:, :3, :3] = fixed.vectors.T @ Rotation.create_group("O").as_matrix() @ moving.vectors
    return poses


def _search(starts: Array, sample: Array, surface: Surface) -> tuple[Array, tuple[str, ...]]:
    """The best pose, and the reasons why it may be ambiguous."""
    near, some = _FIRST_LIMIT * surface.tolerance, sample[: _CLOSER[0]]
    poses = refine(starts, sample[: _ROUGH[0]], _thinned(surface), _ROUGH[1], np.inf)
    # Wide pairing can drag partly overlapping scans out of a pose that was nearly right.
    poses = np.vstack([poses, refine(starts[:1], some, surface, _CLOSER[1], near)])
    finalists: list[Array] = []
    for pose in sorted(poses, key=lambda pose: assess(pose, some, surface).misfit):
        if all(separation(pose, other, some) > surface.tolerance for other in finalists):
            finalists.append(pose)
        if len(finalists) == _FINALISTS:
            break
    poses = refine(np.array(finalists), some, surface, _CLOSER[1], near)
    best = min(poses, key=lambda pose: assess(pose, some, surface).misfit)
    best = refine(best[None], sample, surface, _FINAL[1], surface.tolerance)[0]
    return best, ambiguities(best, poses, some, surface)
