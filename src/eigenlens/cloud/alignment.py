"""Bringing one cloud onto another, and saying when the pose is in doubt."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eigenlens.cloud.geometry import GeometryWarning, distinct_rows, sample_rows, transform
from eigenlens.cloud.motions import Motion
from eigenlens.cloud.points import Cloud, Points, finite_points, measurable, moved, numbers
from eigenlens.core.errors import InputError, require, warn
from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_float
from eigenlens.core.threads import ordered_map, single_blas
from eigenlens.core.typing import Array

# Points that give a cloud's middle and size.
_SAMPLE = 512
# A point this many sizes from the middle is a stray. Clouds that differ by as much share no unit.
_FARTHEST = 1e6
# A rotation that was printed with three decimals is still one.
_RIGID = 0.01
# Two copies of the points, their voxels, tree, normals and pairs.
_BYTES_PER_POINT = 250
_DOUBTS = {
    "overlap": "Too little of the two surfaces agrees, so this pose may be wrong. Crop both clouds "
    "to the part that they share, and check that their units agree.",
    "symmetry": "A different pose fits about as well: the shape is symmetric or repeats itself.",
    "sliding": "The shape does not fix the whole pose. Without leaving the target, the source can "
    "{motions}.",
    "mirror": "The source's mirror image fits far better, so one cloud may be left-handed. Check "
    "whether two of its axes are swapped, or one is reversed.",
    "initial": "A pose far from the initial one fits better. Leave the initial one out to find it.",
}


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
        Why another pose could be the right one: ``"overlap"``, ``"symmetry"``, ``"sliding"``,
        ``"mirror"`` or ``"initial"``.
    motions : tuple of Motion
        With ``"sliding"``, the slides and turns that the shape leaves free.
    """

    matrix: Array
    rms: float
    overlap: float
    tolerance: float
    reasons: tuple[str, ...]
    motions: tuple[Motion, ...] = ()

    @property
    def ambiguous(self) -> bool:
        """Whether there is any reason to doubt the pose."""
        return bool(self.reasons)

    @property
    def doubts(self) -> dict[str, str]:
        """Each of the ``reasons`` in words."""
        motions = "; or ".join(map(str, self.motions))
        return {reason: _DOUBTS[reason].format(motions=motions) for reason in self.reasons}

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
        cloud = measurable(points)
        if isinstance(points, Cloud):
            return moved(cloud, self.matrix)
        result = moved(Cloud(cloud.points), self.matrix).points
        image = len(getattr(points, "shape", ())) == 3
        return result.reshape(cloud.height, -1, 3) if image else result


def align(
    source: Points, target: Points, initial: Any = None, *, tolerance: float | None = None
) -> Alignment:
    """Find the rotation and shift that bring ``source`` onto ``target``, from any pose.

    Parameters
    ----------
    source, target : (n, 3) arrays or Clouds
        Scans that share some of their surface, in the same units. Points need not correspond.
    initial : (4, 4) array or Alignment, optional
        A pose that is known roughly. It is refined, and no other is returned.
    tolerance : float, optional
        The distance within which a point counts towards ``overlap`` and ``rms``. By default it
        follows the spacing of the target's points.

    Returns
    -------
    Alignment
        One that is ``ambiguous`` comes with a warning.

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
    given = np.eye(4) if initial is None else _rigid(initial)
    tolerance = None if tolerance is None else check_float("tolerance", tolerance, strict=True)
    clouds = [finite_points(measurable(source), 3, "the source")]
    clouds += [finite_points(measurable(target), 3, "the target")]
    middles, sizes = zip(*map(_middle_and_size, clouds, ("source", "target")), strict=True)
    if max(sizes) > _FARTHEST * (unit := min(sizes)):
        raise InputError(
            f"the source is about {sizes[0]:.3g} across and the target {sizes[1]:.3g}; "
            "give both in the same units"
        )
    size = sum(map(len, clouds))
    require_memory(size * _BYTES_PER_POINT, f"aligning {size:,} points", "downsample them first")
    require("numba", "cloud")
    from eigenlens.cloud.icp import Scan
    from eigenlens.cloud.search import search

    def scan(side: int) -> Scan:
        """All the work is about the middles, and in units of the smaller cloud's size."""
        return Scan.of(clouds[side], middles[side], unit, _FARTHEST * sizes[side])

    given[:3, 3] = (transform(given, middles[0][None])[0] - middles[1]) / unit
    with single_blas():
        moving, fixed = ordered_map(scan, [0, 1])
        verdict = search(moving, fixed, given, known=initial is not None)
        tolerance = tolerance or unit * fixed.spacing
        squares = fixed.distances(moving, verdict.pose, tolerance / unit)
    matrix = verdict.pose.copy()
    matrix[:3, 3] = middles[1] + unit * matrix[:3, 3] - matrix[:3, :3] @ middles[0]
    rms = unit * float(np.sqrt(squares.mean())) if len(squares) else np.nan
    motions = tuple(replace(x, point=middles[1] + unit * x.point) for x in verdict.motions)
    overlap = len(squares) / len(clouds[0])
    alignment = Alignment(matrix, rms, overlap, tolerance, verdict.reasons, motions)
    if alignment.ambiguous:
        warn(" ".join(alignment.doubts.values()), GeometryWarning)
    return alignment


def _middle_and_size(points: Array, role: str) -> tuple[Array, float]:
    """Medians, which neither strays nor a pile of copies of one point can move."""
    for sample in points[sample_rows(len(points), _SAMPLE)], points:
        if len(rows := distinct_rows(sample)[0]) >= 3:
            middle = np.median(sample[rows], axis=0)
            return middle, 2 * float(np.median(np.abs(sample[rows] - middle).max(axis=1)))
    raise InputError(f"the {role} has {len(rows)} distinct points; aligning needs at least 3")


def _rigid(initial: Any) -> Array:
    """A copy of the pose, with the nearest exact rotation."""
    pose = numbers(initial.matrix if isinstance(initial, Alignment) else initial, "initial")
    if pose.shape != (4, 4) or not np.isfinite(pose).all():
        raise InputError(f"initial must be 4 x 4 finite numbers, and has shape {pose.shape}")
    if not np.allclose(pose[3], [0, 0, 0, 1]):
        raise InputError("the last row of initial must be 0 0 0 1; is the matrix transposed?")
    pose = pose.astype(float)
    left, scales, right = np.linalg.svd(pose[:3, :3])
    if np.abs(scales - 1).max() > _RIGID or np.linalg.det(left @ right) < 0:
        raise InputError(
            "initial scales, shears or mirrors the points; give a rotation and a shift"
        )
    pose[:3, :3], pose[3] = left @ right, (0, 0, 0, 1)
    return pose
