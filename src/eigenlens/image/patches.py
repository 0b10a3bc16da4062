"""A mixture of local PCAs of patch features, and the folds on which it is cross-validated.

A patch scores its squared residual in the mode that explains it best. How far it lies within that
mode's components does not count: good parts vary there, with the light and the make.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy import linalg
from scipy.cluster import hierarchy
from sklearn.cluster import KMeans

from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array
from eigenlens.monitor.mixture import Mode, nearest_mode
from eigenlens.stats.moments import Moments

FOLDS = 5
_MOST_MODES, _RANK = 16, 64
# A mode has this many patches for each component on average, and never fewer than the second.
_USUAL_PATCHES, _FEWEST_PATCHES = 20, 3
_CLUSTERED_PATCHES, _ROUNDS = 10_000, 10
# Beside a residual of variance 1, components of this variance add nothing to a distance.
_FREE = 1e6
# A photo scores the mean of this share of its patches, the worst (Damm and others, 2025).
_WORST_SHARE = 0.01
# Without groups, photos are held out in sets of look-alikes of about this size. They are compared
# by their features on a grid with this many cells a side.
_LOOK_ALIKES, _GRID = 4, 3


def patch_scores(modes: Sequence[Mode], features: Array) -> Array:
    """A score for each patch of a photo, shape (rows, columns)."""
    patches = features.reshape(-1, features.shape[2]).astype(np.float32, copy=False)
    return nearest_mode(modes, patches).distances.reshape(features.shape[:2])


def photo_score(scores: Array) -> float:
    """From those of its patches."""
    count = max(round(_WORST_SHARE * scores.size), 1)
    return float(np.sort(scores, axis=None)[-count:].mean())


def fit_mixtures(
    features: Sequence[Array], folds: Array, modes: int | None
) -> tuple[tuple[Mode, ...], dict[int, tuple[Mode, ...]]]:
    """The mixture of all photos, and for each fold that of the others.

    Patches are divided once, by k-means. Each mixture is then merged from the folds' moments.
    """
    patches = [x.reshape(-1, x.shape[2]) for x in features]
    total = sum(map(len, patches))
    modes = modes or int(np.clip(total // (_USUAL_PATCHES * _RANK), 1, _MOST_MODES))
    centers = _centers(patches, total, modes)

    def nearest(photo: Array) -> Array:
        return (photo.astype(np.float32) @ centers.T - np.vecdot(centers, centers) / 2).argmax(1)

    labels, present = ordered_map(nearest, patches), np.unique(folds).tolist()

    def fit_cluster(cluster: int) -> list[Mode | None]:
        parts = [
            _moments(
                np.vstack([patches[n][labels[n] == cluster] for n in np.flatnonzero(folds == x)]),
                centers[cluster],
            )
            for x in present
        ]
        others = [parts[:n] + parts[n + 1 :] for n in range(len(parts))]
        return [_mode(reduce(Moments.merge, x), total) for x in (parts, *others)]

    by_cluster = ordered_map(fit_cluster, range(len(centers)), "Fitting the modes")
    whole, *held_out = (tuple(filter(None, x)) for x in zip(*by_cluster, strict=True))
    return whole, dict(zip(present, held_out, strict=True))


def signature(features: Array) -> Array:
    """What a photo shows where, apart from what all its patches share, such as the exposure."""
    cells = features.astype(np.float32)
    for axis in (0, 1):
        starts = np.arange(_GRID) * cells.shape[axis] // _GRID
        cells = np.add.reduceat(cells - cells.mean(axis=(0, 1)), starts, axis=axis)
    return cells.ravel() / max(np.linalg.norm(cells), np.finfo(np.float32).tiny)


def look_alikes(signatures: Array) -> Array:
    """A code for each photo. Several shots of one part get one code (Ward's clustering)."""
    count = max(len(signatures) // _LOOK_ALIKES, FOLDS)
    return hierarchy.cut_tree(hierarchy.linkage(signatures, "ward"), count)[:, 0]


def deal(codes: Array) -> Array:
    """A fold for each photo. Each group, largest first, goes whole to the emptiest fold."""
    _, groups, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    loads, folds = np.zeros(FOLDS, int), np.zeros(len(sizes), int)
    for group in np.argsort(-sizes, kind="stable"):
        folds[group] = loads.argmin()
        loads[folds[group]] += sizes[group]
    return folds[groups]


def _centers(patches: Sequence[Array], total: int, count: int) -> Array:
    random, share = np.random.default_rng(0), _CLUSTERED_PATCHES / total
    sample = np.vstack([x[random.random(len(x)) < share] for x in patches], dtype=np.float32)
    search = KMeans(min(count, len(sample)), n_init=1, max_iter=_ROUNDS, random_state=0)
    return search.fit(sample).cluster_centers_


def _moments(patches: Array, origin: Array) -> Moments:
    shifted = patches.astype(np.float32) - origin
    return Moments.from_sums(len(shifted), origin, shifted.sum(axis=0), shifted.T @ shifted)


def _mode(moments: Moments, total: int) -> Mode | None:
    width = len(moments.scatter)
    if not (rank := min(_RANK, int(moments.weight) // _FEWEST_PATCHES, width // 2)):
        return None
    vectors = linalg.eigh(np.float32(moments.scatter), subset_by_index=(width - rank, width - 1))[1]
    components, free = np.ascontiguousarray(vectors.T[::-1]), np.full(rank, _FREE, np.float32)
    return Mode(
        moments.mean.astype(np.float32), components, free, 1.0, float(moments.weight / total)
    )
