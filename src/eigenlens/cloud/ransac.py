"""Finding the plane that holds the most points, and how thick it is, with no threshold given.

Trial planes come from random triples and from small patches. The best at each of several inlier
shares is refined, its band following its own noise, and the refined planes then compete.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from eigenlens.cloud.axes import principal_axes
from eigenlens.cloud.points import distinct_rows, sample_rows
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.stats.robust import MAD_TO_DEVIATION

# The band keeps 99.7% of Gaussian noise.
_BAND_SIGMAS = 3.0
# Points that rank the trials, and points that refine the best of them.
_RANKING_SAMPLE, _REFINING_SAMPLE = 2048, 16384
# Triples find a large noisy plane; patches find a small one, which triples seldom hit.
_TRIPLES, _PATCHES, _PATCH_SIZE = 768, 256, 12
# The inlier shares that are tried, and the trials refined for each.
_SHARES, _BEST_PER_SHARE = (0.5, 0.3, 0.15, 0.05), 3
# Among fewer points than this, chance alone makes thin planes.
_FEWEST_INLIERS = 20
# A band starts no thinner than this share of the scene, so that it spans the terraces of rounded
# coordinates rather than settling on one.
_THINNEST_START = 2e-3
# A real plane holds more points than the shell out to this many bands, by this many standard
# deviations of a count.
_SHELL, _CONTRAST = 4.0, 3.0
# Distances within this many roundings of the coordinates are no noise at all.
_EXACT = 4.0
# One band contains another if it holds this fraction of the other's points.
_SWALLOWED = 0.9
# A band is flat when its thickness is under this share of its width. A sheet within it is a surface
# of its own if it is this many times denser than the rest, and holds this share of the points.
_FLAT, _DENSER, _SUBSTANTIAL = 0.05, 8.0, 0.12
# Refits on the sample, and then on all points, which start close to their answer.
_MOST_REFITS, _LAST_REFITS = 40, 3


@dataclass(frozen=True, eq=False)
class _Band:
    """The points within ``threshold`` of a plane."""

    normal: Array
    point: Array
    threshold: float

    def distances(self, points: Array) -> Array:
        return np.abs((points - self.point) @ self.normal)

    def holds(self, points: Array) -> Array:
        return self.distances(points) <= self.threshold


def dominant_plane(
    points: Array, precision: float, threshold: float | None
) -> tuple[Array, float] | None:
    """Which of the finite ``points`` are inliers, and the threshold. None if all lie on a line."""
    sample = points[sample_rows(len(points), _REFINING_SAMPLE)]
    # A sensor that writes (0, 0, 0) for every miss would otherwise outvote the scene.
    sample = sample[distinct_rows(sample)[0]]
    if len(sample) < 3:
        return None
    starts = _starts(sample[:_RANKING_SAMPLE], threshold)
    refined = (_refine(start, sample, precision, threshold is None) for start in starts)
    bands = [band for band in refined if band is not None]
    if not bands and threshold is not None and principal_axes(sample, precision).rank > 1:
        raise InputError(
            f"no plane holds three points within {threshold:g}; raise the threshold or leave it out"
        )
    if not bands:
        return None
    if threshold is None:
        best = _dominant([band for band in bands if _stands_out(band, sample)] or bands[:1], sample)
    else:
        best = max(bands, key=lambda band: np.count_nonzero(band.holds(sample)))
    best = _refine(best, points, precision, adapt=False, refits=_LAST_REFITS) or best
    return best.holds(points), best.threshold


def _starts(sample: Array, threshold: float | None) -> list[_Band]:
    """The most promising trial planes, with a first band for each."""
    middle = np.median(sample, axis=0)
    local = sample - middle
    normals, anchors = _trials(local)
    distances = np.abs(normals @ local.T - np.vecdot(normals, anchors)[:, None])
    if threshold is not None:
        misfit = (np.minimum(distances, threshold) ** 2).sum(axis=1)
        best = np.argsort(misfit, kind="stable")[: _BEST_PER_SHARE * len(_SHARES)]
        return [_Band(normals[i], anchors[i] + middle, threshold) for i in best]
    distances.sort(axis=1)
    thinnest = _THINNEST_START * 2 * np.median(np.linalg.norm(local, axis=1))
    starts = []
    for share in _SHARES:
        widths = distances[:, max(int(share * len(sample)), _fewest(len(sample))) - 1]
        for i in np.argsort(widths, kind="stable")[:_BEST_PER_SHARE]:
            starts.append(_Band(normals[i], anchors[i] + middle, max(widths[i], thinnest)))
    return starts


def _trials(points: Array) -> tuple[Array, Array]:
    """Unit normals of trial planes, and a point on each."""
    triples = points[np.random.default_rng(0).integers(len(points), size=(_TRIPLES, 3))]
    crossed = np.cross(triples[:, 1] - triples[:, 0], triples[:, 2] - triples[:, 0])
    areas = np.linalg.norm(crossed, axis=1)
    proper = areas > 0
    tree = scipy.spatial.KDTree(points)
    patches = points[tree.query(points[:_PATCHES], min(_PATCH_SIZE, len(points)))[1]]
    centres = patches.mean(axis=1)
    across = np.linalg.svd(patches - centres[:, None], full_matrices=False)[2][:, 2]
    normals = np.vstack([crossed[proper] / areas[proper, None], across])
    return normals, np.vstack([triples[proper, 0], centres])


def _refine(
    band: _Band, points: Array, precision: float, adapt: bool, refits: int = _MOST_REFITS
) -> _Band | None:
    """Refit to the band's points until they stay the same. None if they define no plane."""
    inside, fewest = band.holds(points), _fewest(len(points))
    for _ in range(refits):
        if np.count_nonzero(inside) < 3:
            return None
        axes = principal_axes(points[inside], precision)
        if axes.rank < 2:
            return None
        band = _Band(axes.vectors[2], axes.center, band.threshold)
        distances = band.distances(points)
        if adapt:
            noise = MAD_TO_DEVIATION * np.median(distances[inside])
            width = max(_BAND_SIGMAS * noise, _EXACT * axes.rounding)
            if np.count_nonzero(distances <= width) < fewest:
                width = np.partition(distances, fewest - 1)[fewest - 1]
            band = _Band(band.normal, band.point, float(width))
        inside, before = distances <= band.threshold, inside
        if np.array_equal(inside, before):
            break
    return band


def _fewest(size: int) -> int:
    """The fewest inliers: a bare majority of a small cloud, beyond the three that any plane has."""
    return min(_FEWEST_INLIERS, size // 2 + 2, size)


def _stands_out(band: _Band, points: Array) -> bool:
    """Whether the band is a sheet, rather than a slice of something thicker."""
    distances = band.distances(points)
    inside = np.count_nonzero(distances <= band.threshold)
    both = np.count_nonzero(distances <= _SHELL * band.threshold)
    return bool(2 * inside - both > _CONTRAST * np.sqrt(both))


def _dominant(bands: list[_Band], points: Array) -> _Band:
    """The band with the most points, leaving aside any that merely blurs a thinner one."""
    masks = [band.holds(points) for band in bands]
    sizes = [np.count_nonzero(mask) for mask in masks]
    spreads = [np.sqrt(principal_axes(points[mask]).variances) for mask in masks]

    def blurs(thick: int, thin: int) -> bool:
        wide, narrow = bands[thick].threshold, bands[thin].threshold
        shared = np.count_nonzero(masks[thick] & masks[thin])
        if wide <= 2 * narrow or shared < _SWALLOWED * sizes[thin]:
            return False
        # A band that is itself flat is one uneven surface, unless a far denser sheet lies in it.
        denser = shared * (wide - narrow) > _DENSER * (sizes[thick] - shared) * narrow
        flat = spreads[thick][2] < _FLAT * spreads[thick][1]
        return bool(not flat or (denser and shared > _SUBSTANTIAL * sizes[thick]))

    everyone = range(len(bands))
    sharp = [i for i in everyone if not any(blurs(i, j) for j in everyone)]
    return bands[max(sharp, key=sizes.__getitem__)]
