"""The points near a plane, and whether they are a surface or only a slice of other things."""

from dataclasses import dataclass, replace

import numpy as np

from eigenlens.cloud.geometry import (
    Axes,
    check_squarable,
    distinct_rows,
    kd_tree,
    principal_axes,
    sample_rows,
)
from eigenlens.core.typing import Array
from eigenlens.stats.robust import MAD_TO_DEVIATION

#: A fit is thick when its rms passes this share of the plane's narrower standard deviation.
THICK = 0.1

# The band keeps 99.7% of Gaussian noise.
_BAND_SIGMAS = 3.0
# Distances within this many roundings of the coordinates are no noise at all.
_EXACT = 4.0
# A terrace lies within this share of a plane's deviation, and holds this share of its points. The
# band reaches this many times as far.
_TERRACE_REACH, _TERRACE_SHARE, _PAST_TERRACE = 0.03, 0.02, 1.25
# Noise that fills more terraces on each side leaves no exact plane.
_MOST_TERRACES = 2
# Among fewer points than this, chance alone makes thin planes.
_FEWEST_INLIERS = 20
# A band has settled when no more than this share of its points change.
_SETTLED, _MOST_REFITS = 0.005, 20
# A real plane holds more points than the shell out to this many bands, by this many standard
# deviations of a count.
_SHELL, _CONTRAST = 4.0, 3.0
# At most this share of a band's points are taken for clutter.
_MOST_CLUTTER = 0.5
# A scene is thinned from a random sample of this many times its size.
_OVERSAMPLING, _VOXEL_TRIES = 2.7, 3
# A band is only the fringe of earlier planes if they took over this share of its patches.
_FRINGE = 1 / 3
# A patch is this many points, and is flat when its thickness is under this share of its width.
_PATCH_SIZE, _PATCH_FLAT = 12, 0.5
# A flat patch lies along a plane from this cosine (30°), as this share of a real plane's do.
# Patches tell nothing unless the third share of them are flat.
_ALONG, _MAJORITY, _TELLING = 0.87, 0.67, 0.4
# A scanner on a car sees a low strip of each wall. If this share of its patches lie along it, it
# may be this thick for its width. With fewer, it must be as thin as the third.
_NEARLY_ALL, _STRIP, _SHEET = 0.8, 0.2, 0.05
# Neighbours' heights are related from this correlation, beyond what chance gives.
_RELATED = 0.1
# The degree of a band's polynomial, and the points that it needs; with fewer it is a quadratic.
# Under the third number, an even sample is too coarse for it.
_DEGREE, _POINTS_FOR_DEGREE, _SMALL = 4, 75, 150
# A band is curved from this median slope. If the polynomial leaves under the second share of the
# heights' variance, they are shape and not noise, and the third slope, a road's camber, is enough.
_CURVED, _SMOOTH, _BENT = 0.08, 0.02, 0.025


@dataclass(frozen=True, eq=False)
class Band:
    """The points within ``threshold`` of a plane."""

    normal: Array
    point: Array
    threshold: float

    def distances(self, points: Array) -> Array:
        """How far each point is from the plane."""
        return np.abs(points @ self.normal - self.point @ self.normal)  # Spares a shifted copy.

    def holds(self, points: Array) -> Array:
        """Which points lie in the band."""
        return self.distances(points) <= self.threshold

    def refined(self, points: Array, precision: float, adapt: bool) -> "Band | None":
        """Refit to the band's points until they settle. None if they define no plane.

        With ``adapt``, the threshold follows their noise.
        """
        band, inside, fewest = self, self.holds(points), fewest_inliers(len(points))
        for _ in range(_MOST_REFITS):
            if np.count_nonzero(inside) < 3:
                return None
            axes = principal_axes(points.compress(inside, axis=0), precision)
            if axes.rank < 2:
                return None
            band = Band(axes.vectors[2], axes.center, band.threshold)
            distances = band.distances(points)
            if adapt and axes.rank == 2 and (width := _terraces(distances, axes)):
                return replace(band, threshold=width)
            if adapt:
                noise = _noise(distances, band.threshold)
                width = max(_BAND_SIGMAS * noise, _EXACT * axes.rounding)
                if np.count_nonzero(distances <= width) < fewest:
                    width = np.partition(distances, fewest - 1)[fewest - 1]
                band = replace(band, threshold=float(width))
            inside, before = distances <= band.threshold, inside
            if np.count_nonzero(inside ^ before) <= _SETTLED * np.count_nonzero(inside):
                break
        return band


@dataclass(frozen=True, eq=False)
class Scene:
    """An even sample of a cloud, so that density near a sensor has no vote.

    Attributes
    ----------
    rows, points : arrays
        Where the sample lies in the cloud, in random order, and its coordinates.
    normals, flat : arrays
        The last principal axis of each point's patch, and whether it means anything.
    free : bool array
        The points that no earlier plane has taken.
    """

    rows: Array
    points: Array
    normals: Array
    flat: Array
    free: Array

    @classmethod
    def of(cls, points: Array, size: int) -> "Scene":
        """About ``size`` of the finite points."""
        rows = distinct_sample(points, int(_OVERSAMPLING * size))
        local = points[rows] - np.median(points[rows], axis=0)
        check_squarable(local, points)
        if len(rows) > size:
            voxel = 4 * np.median(np.abs(local).max(axis=1)) / np.sqrt(size)
            for _ in range(_VOXEL_TRIES):
                kept = distinct_rows(np.rint(local / voxel))[0]
                voxel *= (len(kept) / size) ** 0.75
            rows, local = rows[kept], local[kept]
        patches = local[kd_tree(local).query(local, range(1, min(_PATCH_SIZE, len(rows)) + 1))[1]]
        patches -= patches.mean(axis=1, keepdims=True)
        variances, axes = np.linalg.eigh(patches.mT @ patches)
        flat = variances[:, 0] < _PATCH_FLAT**2 * variances[:, 1]
        return cls(rows, points[rows], axes[..., 0], flat, np.ones(len(rows), bool))

    def along(self, normals: Array) -> Array:
        """Which patches lie along the plane with this normal, or along each of several."""
        return self.flat & (np.abs(normals @ self.normals.T) > _ALONG)

    def is_surface(self, band: Band, sample: Array) -> bool:
        """Whether the band is thin, its patches lie along it, and few points lie beside it.

        A small thing has few points here, so its curvature is judged on a random ``sample``.
        """
        distances, along = band.distances(self.points), self.along(band.normal)
        within = distances <= band.threshold
        members, shell = within & self.free, ~within & (distances <= _SHELL * band.threshold)
        size, n_flat, n_along = (np.count_nonzero(members & x) for x in (True, self.flat, along))
        if n_along < (1 - _FRINGE) * np.count_nonzero(within & along):
            return False
        # Among other surfaces, only parallel ones can tell against it. In dust, all points count.
        if telling := n_along > _TELLING * size:
            members, shell = members & along, shell & along
        inside, beside = np.count_nonzero(members), np.count_nonzero(shell)
        if inside - beside <= _CONTRAST * np.sqrt(inside + beside):
            return False
        axes = principal_axes(points := self.points[members])
        thickest = (_STRIP if n_along > _NEARLY_ALL * n_flat else _SHEET) if telling else THICK
        if axes.rank < 2 or axes.variances[2] > thickest**2 * axes.variances[1]:
            return False
        if n_along <= _MAJORITY * n_flat:
            return bool(n_flat < _TELLING * size and axes.rank == 3) and _is_noise(points, axes)
        if len(points) < _SMALL:
            axes = principal_axes(points := np.vstack([points, sample[band.holds(sample)]]))
        return not (telling and axes.rank == 3 and _is_curved(points, axes))


def distinct_sample(points: Array, most: int) -> Array:
    """Rows of distinct points: a sensor that writes (0, 0, 0) for a miss would outvote a scene."""
    rows = sample_rows(len(points), most)
    return rows[distinct_rows(points[rows])[0]]


def fewest_inliers(size: int) -> int:
    """A bare majority of a small cloud, beyond the three points that any plane has."""
    return min(_FEWEST_INLIERS, size // 2 + 2, size)


def _is_curved(points: Array, axes: Axes) -> bool:
    """Whether a polynomial through the heights slopes, as on a strip of a cylinder or on waves."""
    deviations = np.sqrt(axes.variances)
    u, v, heights = ((points - axes.center) @ axes.vectors.T / deviations).T
    degree = _DEGREE if len(points) >= _POINTS_FOR_DEGREE else 2
    i, j = np.nonzero(np.tri(degree + 1)[::-1])
    across, along = (np.vander(x, degree + 1, increasing=True) for x in (u, v))
    terms = across[:, i] * along[:, j]
    weights = np.linalg.lstsq(terms, heights)[0]
    gradient = (
        across[:, i - 1] * along[:, j] @ (i * weights),
        across[:, i] * along[:, j - 1] @ (j * weights),
    )
    slope = np.median(np.hypot(*(gradient / deviations[:2, None]))) * deviations[2]
    smooth = np.var(heights - terms @ weights) < _SMOOTH
    return bool(slope > (_BENT if smooth else _CURVED))


def _is_noise(points: Array, axes: Axes) -> bool:
    """Whether neighbours' heights are unrelated, as in a slice of trees they are not.

    A plane whose noise exceeds the spacing of its points has no flat patches to speak for it.
    """
    local = (points - axes.center) @ axes.vectors.T
    beside = kd_tree(local[:, :2]).query(local[:, :2], 2)[1][:, 1]
    related = _RELATED + _CONTRAST / np.sqrt(len(points))
    return bool(np.mean(local[:, 2] * local[beside, 2]) < related * axes.variances[2])


def _terraces(distances: Array, axes: Axes) -> float:
    """How far the sheets beside an exact plane reach, as in coordinates rounded to centimetres."""
    near = distances[distances <= _TERRACE_REACH * np.sqrt(axes.variances[1])]
    levels, counts = np.unique(
        np.rint(near / (step := 2 * _EXACT * axes.rounding)), return_counts=True
    )
    sheets = levels[counts >= max(_TERRACE_SHARE * axes.size, 3)][: 1 + _MOST_TERRACES]
    return float(_PAST_TERRACE * step * sheets.max(initial=0))


def _noise(distances: Array, width: float) -> float:
    """The robust deviation within a band, net of the clutter that its shell shows."""
    inside = np.sort(distances[distances <= width])
    if not len(inside):
        return 0.0
    # The outer half of the shell: the inner one may still hold the plane's own points.
    outer = (distances > _SHELL / 2 * width) & (distances <= _SHELL * width)
    clutter = min(np.count_nonzero(outer) / (_SHELL / 2), _MOST_CLUTTER * len(inside))
    net = np.arange(1, len(inside) + 1) - clutter * inside / width
    return float(MAD_TO_DEVIATION * inside[np.argmax(net > (len(inside) - clutter) / 2)])
