"""Finding the plane that holds the most points, and how thick it is, with no threshold given.

Trial planes come from triples of points and from flat patches. The best are refined, each band
following its own noise, and those that are real surfaces then compete.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from eigenlens.cloud.bands import Band, Scene, distinct_sample, fewest_inliers
from eigenlens.cloud.geometry import kd_tree, principal_axes
from eigenlens.core.typing import Array

# Points that rank the trials, and points that refine the best of them.
_RANKING_SAMPLE, _REFINING_SAMPLE = 2048, 6144
# Triples find a large noisy plane, and patches a small one among other surfaces. Triples from
# among this many neighbours find a small one in dust.
_TRIPLES, _PATCHES, _LOCAL_TRIPLES, _LOCAL_SIZE = 512, 192, 4096, 24
# The inlier shares that random and local triples are ranked at, and the trials refined for each.
_SHARES, _LOCAL_SHARES, _BEST = (0.5, 0.3, 0.15, 0.05), (0.05, 0.025), 3
# Patches that are grown, and their first band as a share of the scene.
_GROWN, _PATCH_BAND = 6, 0.01
# Triples would not have missed a plane that is larger than one with this share of the points.
_ENOUGH = 0.3
# Two starts are the same when they have this share of their points in common.
_SAME = 0.7
# A band starts no thinner than this share of the scene, so that it spans the terraces of rounded
# coordinates rather than settling on one.
_THINNEST_START = 2e-3
# One band contains another if it holds this fraction of the other's points.
_SWALLOWED = 0.7
# A band is flat when its thickness is under this share of its width. A sheet within it is a surface
# of its own if it is this many times denser than the rest, and holds this share of the points.
_FLAT, _DENSER, _SUBSTANTIAL = 0.05, 8.0, 0.12
# In scenes: strays are drawn in to here, so that their squares fit in float32.
_FARTHEST = 1e9


def dominant_plane(
    points: Array, precision: float, threshold: float | None, scene: Scene
) -> tuple[Band | None, bool]:
    """The best band among finite ``points`` of a ``scene``, if any, and whether it is real."""
    sample = points[distinct_sample(points, _REFINING_SAMPLE)]
    if len(sample) < 3:
        return None, False
    search = _Search(sample, precision, threshold)
    is_real = partial(scene.is_surface, sample=sample)
    bands = list(search.from_triples(local=False))
    real = list(filter(is_real, bands))
    if not any(band.holds(sample).mean() > _ENOUGH for band in real):
        real += filter(is_real, search.from_patches(scene))
    if not real:
        real += filter(is_real, search.from_triples(local=True))
    if not (real or bands):
        return None, False
    if threshold is None:
        best = _dominant(real or bands[:1], sample)
    else:
        best = max(real or bands, key=lambda band: np.count_nonzero(band.holds(sample)))
    return best.refined(points, precision, adapt=False) or best, bool(real)


class _Search:
    """Sources of refined bands in one random sample."""

    def __init__(self, sample: Array, precision: float, threshold: float | None) -> None:
        self.sample, self.precision, self.threshold = sample, precision, threshold
        self.middle = np.median(sample[:_RANKING_SAMPLE], axis=0)
        self.local = sample[:_RANKING_SAMPLE] - self.middle
        self.size = 2 * float(np.median(np.linalg.norm(self.local, axis=1)))

    def from_triples(self, local: bool) -> Iterator[Band]:
        """Through any three points, or three that are ``local`` (Myatt and others, 2002)."""
        tried: list[Array] = []
        for start in self._starts(local):
            held = start.holds(self.sample)
            if all(np.count_nonzero(held & x) < _SAME * np.count_nonzero(held | x) for x in tried):
                tried.append(held)
                if band := start.refined(self.sample, self.precision, self.threshold is None):
                    yield band

    def from_patches(self, scene: Scene) -> Iterator[Band]:
        """Grown from flat patches, among those that lie along them (Schnabel and others, 2007)."""
        seeds = np.flatnonzero(scene.flat & scene.free)[:_PATCHES]
        normals, points = scene.normals[seeds], scene.points - self.middle
        width = self.threshold or _PATCH_BAND * self.size
        along = scene.along(normals) & scene.free
        held = along & (self._distances(normals, points[seeds], points) < width / self.size)
        counts = np.count_nonzero(held, axis=1)
        for _ in range(min(_GROWN, len(seeds))):
            if not counts[best := counts.argmax()]:
                return
            start = Band(normals[best], scene.points[seeds[best]], width)
            counts[held[best, seeds]] = counts[best] = 0
            among = scene.points[along[best]]
            if band := start.refined(among, self.precision, self.threshold is None):
                counts[band.holds(scene.points[seeds])] = 0
                yield band

    def _starts(self, local: bool) -> Iterator[Band]:
        """The most promising trial planes, with a first band for each."""
        triples = self.local[self._triples(local)]
        crossed = np.cross(triples[:, 1] - triples[:, 0], triples[:, 2] - triples[:, 0])
        areas = np.linalg.norm(crossed, axis=1)
        normals, anchors = crossed[areas > 0] / areas[areas > 0, None], triples[areas > 0, 0]
        distances = self._distances(normals, anchors, self.local)
        shares = _LOCAL_SHARES if local else _SHARES
        if self.threshold is not None:
            np.minimum(distances, min(self.threshold / self.size, _FARTHEST), out=distances)
            for i in np.argsort(np.vecdot(distances, distances), stable=True)[: 2 * _BEST]:
                yield Band(normals[i], anchors[i] + self.middle, self.threshold)
            return
        distances.sort(axis=1)
        for share in shares:
            rank = max(int(share * len(self.local)), fewest_inliers(len(self.local)))
            for i in np.argsort(distances[:, rank - 1], stable=True)[:_BEST]:
                width = self.size * max(float(distances[i, rank - 1]), _THINNEST_START)
                yield Band(normals[i], anchors[i] + self.middle, width)

    def _triples(self, local: bool) -> Array:
        random, size = np.random.default_rng(0), len(self.local)
        if not local:
            return random.integers(size, size=(_TRIPLES, 3))
        near = kd_tree(self.local).query(self.local, min(_LOCAL_SIZE, size))[1]
        seeds = np.arange(_LOCAL_TRIPLES)[:, None] % size
        return np.hstack([seeds, near[seeds, random.integers(1, near.shape[1], (len(seeds), 2))]])

    def _distances(self, normals: Array, anchors: Array, points: Array) -> Array:
        """From each plane to each point, in units of the scene. float32 will do for a start."""
        planes = np.column_stack([normals, -np.vecdot(normals, anchors) / self.size])
        points = np.column_stack([points / self.size, np.ones(len(points))])
        planes, points = (np.clip(x, -_FARTHEST, _FARTHEST).astype("f4") for x in (planes, points))
        return np.abs(distances := planes @ points.T, out=distances)


def _dominant(bands: list[Band], points: Array) -> Band:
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
