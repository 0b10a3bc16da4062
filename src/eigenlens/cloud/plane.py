"""The plane through a cloud: by least squares, or the dominant one among clutter."""

from dataclasses import dataclass

import numpy as np

from eigenlens.cloud.axes import Axes, principal_axes
from eigenlens.cloud.points import Cloud, Points, as_cloud, finite_points, sample_rows
from eigenlens.cloud.ransac import dominant_plane
from eigenlens.core.errors import InputError
from eigenlens.core.parameters import check_float
from eigenlens.core.typing import Array
from eigenlens.stats.robust import MAD_TO_DEVIATION

# A fit is thick when its rms passes this share of the plane's narrower standard deviation, or this
# multiple of what the median distance predicts (then a minority of points lies far off).
_THICK, _HEAVY_TAILS = 0.1, 1.5
# The median distance of this many points is within about 2% of the whole cloud's.
_TYPICAL_SAMPLE = 4096
# A normal with a smaller z is a wall's, and "up" does not choose its sign.
_LEVEL = 1e-7


@dataclass(frozen=True, eq=False)
class Plane:
    """A fitted plane.

    Attributes
    ----------
    normal : (3,) array
        A unit vector, facing the cloud's sensor if it has one, else up.
    point : (3,) array
        The centroid of the inliers.
    rms : float
        The inliers' root mean square distance from the plane.
    inliers : (n,) bool array
        The points that were fitted: every finite one, unless the fit is robust.
    threshold : float or None
        The distance within which a robust fit takes a point as an inlier.
    eigenvalues : (3,) array
        The inliers' variances, descending.
    axes : (2, 3) array
        The inliers' principal directions within the plane.
    thick : bool
        Whether the inliers fit a plane poorly. After a plain fit, try ``robust=True``.
    """

    normal: Array
    point: Array
    rms: float
    inliers: Array
    threshold: float | None
    eigenvalues: Array
    axes: Array
    thick: bool

    @property
    def offset(self) -> float:
        """``d`` in the equation ``normal · p + d = 0``."""
        return float(-self.normal @ self.point)

    def distances(self, points: Points) -> Array:
        """Signed distances, positive on the normal's side; NaN for points that are not finite.

        Parameters
        ----------
        points : (n, 3) array or Cloud

        Returns
        -------
        (n,) array
        """
        cloud = as_cloud(points)
        with np.errstate(invalid="ignore"):
            return np.where(cloud.valid, (cloud.points - self.point) @ self.normal, np.nan)


def fit_plane(points: Points, robust: bool = False, *, threshold: float | None = None) -> Plane:
    """Fit the plane with the least squared perpendicular distances.

    Parameters
    ----------
    points : (n, 3) array or Cloud
        Points that are not finite are left out.
    robust : bool
        Find the plane that holds the most points, and fit only those.
    threshold : float, optional
        The inlier distance of a robust fit. By default it is three times the plane's own noise.

    Returns
    -------
    Plane

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> floor = np.random.default_rng(0).random((500, 3)) * [1, 1, 0]
    >>> el.cloud.fit_plane(floor).distances([[0.5, 0.5, 2.0]])
    array([2.])
    """
    cloud = as_cloud(points)
    if threshold is not None and not robust:
        raise InputError("a threshold belongs to a robust fit; ask for one, or leave it out")
    finite, inliers = finite_points(cloud, 3, "a plane"), cloud.valid
    if robust:
        given = None if threshold is None else check_float("threshold", threshold, strict=True)
        if fitted := dominant_plane(finite, cloud.precision, given):
            near, threshold = fitted
            inliers[inliers], finite = near, finite[near]
    axes = principal_axes(finite, cloud.precision)
    if axes.rank < 2:
        raise InputError(
            f"the {len(finite):,} points {'lie on a line' if axes.rank else 'coincide'} to within "
            "the precision of their coordinates, so no one plane fits them; oriented_box describes "
            "such a cloud (map coordinates need float64)"
        )
    normal = _facing(axes, cloud)
    rms = float(np.sqrt(axes.variances[2] * (1 - 1 / len(finite))))
    if robust and threshold is None:  # No part stands out, so the whole cloud is the plane.
        threshold = float(np.abs((finite - axes.center) @ normal).max()) + axes.rounding
    thick = axes.rank == 3 and bool(
        rms > _THICK * np.sqrt(axes.variances[1])
        or (not robust and rms > _HEAVY_TAILS * MAD_TO_DEVIATION * _typical(finite, axes))
    )
    return Plane(
        normal, axes.center, rms, inliers, threshold, axes.variances, axes.vectors[:2], thick
    )


def _typical(points: Array, axes: Axes) -> float:
    """The median absolute deviation across the plane."""
    heights = (points[sample_rows(len(points), _TYPICAL_SAMPLE)] - axes.center) @ axes.vectors[2]
    return float(np.median(np.abs(heights - np.median(heights))))


def _facing(axes: Axes, cloud: Cloud) -> Array:
    normal = axes.vectors[2]
    if cloud.viewpoint is not None:
        side = (cloud.viewpoint - axes.center) @ normal
        if abs(side) > np.sqrt(axes.variances[2]) + axes.rounding:
            return normal * np.sign(side) + 0.0
    side = normal[2] if abs(normal[2]) > _LEVEL else normal[np.abs(normal).argmax()]
    return normal * np.sign(side) + 0.0
