"""Oriented bounding boxes."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from eigenlens.cloud.axes import Axes, cross, principal_axes, right_handed
from eigenlens.cloud.min_volume_box import tightest_axes
from eigenlens.cloud.points import Points, as_direction, finite_points, measurable
from eigenlens.core.parameters import check_choice
from eigenlens.core.typing import Array
from eigenlens.stats.spectrum import fix_signs

METHODS = ("pca", "minimal")

_CORNER_SIGNS = np.array(list(product((-0.5, 0.5), repeat=3)))
# Rounding errors reach this many times `Axes.rounding` from one side of a flat cloud to the other.
_FLAT = 4.0


@dataclass(frozen=True, eq=False)
class Box:
    """A box that holds every finite point.

    Attributes
    ----------
    center : (3,) array
        The middle of the box, which is not the centroid.
    axes : (3, 3) array
        Unit vectors in rows, with determinant +1: ``(points - center) @ axes.T`` are box
        coordinates. They go by variance for ``"pca"``, and by length for ``"minimal"``; the
        last one of an upright box is up.
    extents : (3,) array
        The full length along each axis. A flat cloud has a thickness of zero.
    eigenvalues : (3,) array
        The cloud's principal variances, descending.
    tied : list of pairs
        Principal axes, such as ``("PC1", "PC2")``, whose directions are arbitrary because their
        variances are about equal. The PCA box is then needlessly large.
    method : str
    """

    center: Array
    axes: Array
    extents: Array
    eigenvalues: Array
    tied: list[tuple[str, str]]
    method: str

    @property
    def corners(self) -> Array:
        """The eight corners. Bits 2, 1 and 0 of a row's number give its side along each axis."""
        return self.center + (_CORNER_SIGNS * self.extents) @ self.axes

    @property
    def volume(self) -> float:
        """The product of the extents."""
        return float(np.prod(self.extents))


def oriented_box(points: Points, method: str | None = None, *, up: Any = None) -> Box:
    """Enclose a cloud in a box.

    Parameters
    ----------
    points : (n, 3) array or Cloud
        Points that are not finite are left out.
    method : {"pca", "minimal"}, optional
        Lay the box along the principal axes, or search for the least volume. The second is never
        larger than the first, nor than the box along x, y and z. The default is ``"pca"``, and
        with ``up``, ``"minimal"``.
    up : 3 numbers or Plane, optional
        Keep the box upright: its last axis is this direction, or this plane's normal.

    Returns
    -------
    Box

    Examples
    --------
    >>> from itertools import product
    >>> import eigenlens as el
    >>> el.cloud.oriented_box(list(product([0, 3], [0, 2], [0, 1]))).extents
    array([3., 2., 1.])
    """
    method = method if method is not None else "pca" if up is None else "minimal"
    check_choice("method", method, METHODS)
    cloud = measurable(points)
    finite = finite_points(cloud, 1, "a box")
    principal = principal_axes(finite, cloud.precision)
    local = finite - principal.center
    if up is not None:
        up = as_direction(getattr(up, "normal", up), "up")
        return _upright(local, up / np.linalg.norm(up), principal, method)
    frames = [principal.vectors]
    if method == "minimal":
        frames += [np.eye(3), tightest_axes(local, principal)]
    box = min((_enclose(local, frame, principal, method) for frame in frames), key=_bulk)
    if method == "pca":
        return box
    order = np.argsort(-box.extents, kind="stable")
    axes = right_handed(box.axes[order])
    return Box(box.center, axes, box.extents[order], box.eigenvalues, box.tied, method)


def _upright(local: Array, up: Array, principal: Axes, method: str) -> Box:
    """The box of the cloud's shadow on the ground, raised along ``up``."""
    side = cross(up, np.eye(3)[np.abs(up).argmin()])
    ground = np.array([side, cross(up, side)]) / np.linalg.norm(side)
    _, lengths, turn = np.linalg.svd(
        np.sqrt(principal.variances)[:, None] * principal.vectors @ ground.T
    )
    shadow = replace(
        principal, variances=np.append(lengths**2, 0), vectors=np.vstack([turn @ ground, up])
    )
    sides = tightest_axes(local, shadow) if method == "minimal" else shadow.vectors
    longer = int(method == "minimal" and np.ptp(local @ sides[1]) > np.ptp(local @ sides[0]))
    fix_signs(first := sides[[longer]])
    box = _enclose(local, np.array([first[0], cross(up, first[0]), up]) + 0.0, principal, method)
    return replace(box, tied=[pair for pair in shadow.tied if "PC1" in pair])


def _enclose(local: Array, frame: Array, principal: Axes, method: str) -> Box:
    low, high = np.array([(along.min(), along.max()) for along in frame @ local.T]).T
    # Only float64's own rounding is no thickness: float32 points must still lie inside the box.
    extents = np.where(high - low > _FLAT * principal.arithmetic, high - low, 0.0)
    center = principal.center + (low + high) / 2 @ frame
    return Box(center, frame, extents, principal.variances, principal.tied, method)


def _bulk(box: Box) -> tuple[float, ...]:
    """Volume; among flat boxes, area; among those with none, length."""
    return box.volume, float(box.extents @ np.roll(box.extents, 1)), float(box.extents.sum())
