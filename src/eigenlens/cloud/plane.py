"""Planes in a cloud: by least squares, the dominant one among clutter, or all that are real."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from eigenlens.cloud.bands import THICK, Scene
from eigenlens.cloud.geometry import Axes, GeometryWarning, principal_axes, sample_rows
from eigenlens.cloud.points import Cloud, Points, finite_points, measurable
from eigenlens.cloud.ransac import dominant_plane
from eigenlens.core.errors import InputError, warn
from eigenlens.core.parameters import check_float, check_fraction
from eigenlens.core.threads import single_blas
from eigenlens.core.typing import Array
from eigenlens.stats.robust import MAD_TO_DEVIATION

#: By default, a scene's planes hold at least this share of its points.
MIN_SHARE = 0.01

# The points that show which planes are real: for the dominant one, and down to the least share.
_FOR_ONE, _FOR_ALL = 2000, 6000
# A plain fit is also thick when its rms passes this multiple of what the median distance predicts:
# then a minority of points lies far off.
_HEAVY_TAILS = 1.5
# The median distance of this many points is within about 2% of the whole cloud's.
_TYPICAL_SAMPLE = 4096
# Fewer inliers cannot show that they stand out from their surroundings.
_TESTABLE = 20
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
        Whether the inliers fit a plane poorly, or are a slice of other things. ``fit_plane`` then
        warns.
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

    @property
    def doubt(self) -> str:
        """Why the plane is ``thick``, and what to try; empty if it is not."""
        if not self.thick:
            return ""
        if self.threshold is None:
            return (
                "The points do not lie on one thin plane. To find one among clutter, use --robust "
                "(in Python, robust=True)."
            )
        return (
            "These inliers are thick for their width, so they may be no real plane. If you know "
            "how flat it should be, give --threshold (in Python, threshold=)."
        )

    def distances(self, points: Points) -> Array:
        """Signed distances, positive on the normal's side; NaN for points that are not finite.

        Parameters
        ----------
        points : (n, 3) array or Cloud

        Returns
        -------
        (n,) array
        """
        cloud = measurable(points)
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
    cloud = measurable(points)
    if threshold is not None and not robust:
        raise InputError("a threshold needs a robust fit; add robust=True (--robust), or omit it")
    threshold = None if threshold is None else check_float("threshold", threshold, strict=True)
    finite = finite_points(cloud, 3, "a plane")
    plane = _dominant(cloud, finite, threshold) if robust else _plane(cloud, finite, cloud.valid)
    if plane.thick:
        warn(plane.doubt, GeometryWarning)
    return plane


def planes(
    points: Points, *, threshold: float | None = None, min_share: float = MIN_SHARE
) -> list[Plane]:
    """Take one plane after another from a scene, until no real one is left.

    Parameters
    ----------
    points : (n, 3) array or Cloud
        Points that are not finite are left out.
    threshold : float, optional
        The inlier distance. By default it is three times each plane's own noise.
    min_share : float
        The smallest share of the finite points that a plane may hold.

    Returns
    -------
    list of Plane
        The one with most points first. No point is an inlier of two.

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> cube = np.random.default_rng(0).random((3000, 3))
    >>> scene = np.vstack([cube[:2000] * [1, 1, 0], cube[2000:] * [0, 1, 1]])
    >>> [plane.normal.round(3).tolist() for plane in el.cloud.planes(scene)]
    [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    found = each_plane(measurable(points), threshold, check_fraction("min_share", min_share))
    return sorted(found, key=lambda plane: -np.count_nonzero(plane.inliers))


def each_plane(cloud: Cloud, threshold: float | None, min_share: float) -> Iterator[Plane]:
    """The real planes, each the dominant one among the points that the others have left."""
    threshold = None if threshold is None else check_float("threshold", threshold, strict=True)
    rest, rows = finite_points(cloud, 3, "a plane"), np.flatnonzero(cloud.valid)
    scene, fewest = Scene.of(rest, _FOR_ALL), max(min_share * len(rest), 3)
    sampled = rows[scene.rows]
    while len(rest) >= fewest:
        with single_blas():
            band, real = dominant_plane(rest, cloud.precision, threshold, scene)
            if not (band and real) or np.count_nonzero(held := band.holds(rest)) < fewest:
                return
        inliers = np.zeros(len(cloud), bool)
        inliers[rows.compress(held)] = True
        yield _plane(cloud, rest.compress(held, axis=0), inliers, band.threshold, real)
        rest, rows = rest.compress(~held, axis=0), rows.compress(~held)
        scene = replace(scene, free=scene.free & ~inliers[sampled])


def _dominant(cloud: Cloud, finite: Array, threshold: float | None) -> Plane:
    inliers = cloud.valid
    with single_blas():
        band, real = dominant_plane(finite, cloud.precision, threshold, Scene.of(finite, _FOR_ONE))
        if band:
            inliers[inliers] = held = band.holds(finite)
            return _plane(cloud, finite.compress(held, axis=0), inliers, band.threshold, real)
    whole = _plane(cloud, finite, inliers)
    if threshold is not None:
        raise InputError(
            f"no plane holds three points within {threshold:g}; raise the threshold or leave it out"
        )
    # No part stands out, so the whole cloud is the plane.
    return replace(whole, threshold=float(np.nanmax(np.abs(whole.distances(cloud)))))


def _plane(
    cloud: Cloud, finite: Array, inliers: Array, threshold: float | None = None, real: bool = False
) -> Plane:
    """The least-squares plane of ``finite``, which are the cloud's ``inliers``."""
    axes = principal_axes(finite, cloud.precision)
    if axes.rank < 2:
        raise InputError(
            f"the {len(finite):,} points {'lie on a line' if axes.rank else 'coincide'} to within "
            "the precision of their coordinates, so no one plane fits them; oriented_box describes "
            "such a cloud (map coordinates need float64)"
        )
    normal = _facing(axes, cloud)
    rms = float(np.sqrt(axes.variances[2] * (1 - 1 / len(finite))))
    thick = rms > THICK * np.sqrt(axes.variances[1])
    if threshold is not None:
        thick = not real and (thick or len(finite) >= _TESTABLE)
    else:
        heights = (finite[sample_rows(len(finite), _TYPICAL_SAMPLE)] - axes.center) @ normal
        typical = MAD_TO_DEVIATION * np.median(np.abs(heights - np.median(heights)))
        thick |= rms > _HEAVY_TAILS * typical
    thick = bool(thick and axes.rank == 3)
    return Plane(
        normal, axes.center, rms, inliers, threshold, axes.variances, axes.vectors[:2], thick
    )


def _facing(axes: Axes, cloud: Cloud) -> Array:
    normal = axes.vectors[2]
    if cloud.viewpoint is not None:
        side = (cloud.viewpoint - axes.center) @ normal
        if abs(side) > np.sqrt(axes.variances[2]) + axes.rounding:
            return normal * np.sign(side) + 0.0
    side = normal[2] if abs(normal[2]) > _LEVEL else normal[np.abs(normal).argmax()]
    return normal * np.sign(side) + 0.0
