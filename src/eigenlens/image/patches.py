"""A mixture of local PCAs of patch features, and its cross-validation over photos.

A patch scores its squared residual in the mode that explains it best. How far it lies within that
mode's components does not count: good parts vary there, with the light and the make.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy import linalg
from scipy.cluster import hierarchy
from sklearn.cluster import KMeans
from sklearn.model_selection import GroupKFold

from eigenlens.core.errors import InputError
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted
from eigenlens.image.backbone import Backbone
from eigenlens.image.photos import Photo, Photos
from eigenlens.monitor.folds import FEWEST_GROUPS, FEWEST_ROWS
from eigenlens.monitor.mixture import Mode, nearest_mode
from eigenlens.stats.moments import Moments

Mixture = tuple[Mode, ...]

_FOLDS, _MOST_MODES, _RANK = 5, 16, 64
# The mixture is fitted to random photos with at most this many pixels at the backbone's resolution:
# 400 by default, whose features take 180 MB. The others only help to set the limit.
_FITTED_PIXELS, _FEWEST_FITTED = 400 * 336**2, 25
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


def patch_scores(modes: Mixture, features: Array) -> Array:
    """A score for each patch of a photo, shape (rows, columns)."""
    patches = features.reshape(-1, features.shape[2]).astype(np.float32, copy=False)
    return nearest_mode(modes, patches).distances.reshape(features.shape[:2])


def photo_score(scores: Array) -> float:
    """From those of its patches."""
    count = max(round(_WORST_SHARE * scores.size), 1)
    return float(np.sort(scores, axis=None)[-count:].mean())


def cross_validate(
    backbone: Backbone, photos: Photos, groups: Array | None, modes: int | None
) -> tuple[Mixture, dict[Photo, float | InputError]]:
    """The mixture; and each photo's score with its group held out, or why it is unreadable.

    Without groups, Ward's clustering finds the photos that may be shots of one part.
    """
    most = max(_FITTED_PIXELS // backbone.spec.resolution**2, _FEWEST_FITTED)
    ranks = np.random.default_rng(0).permutation(len(photos.items))
    first = [photo for photo, rank in zip(photos.items, ranks, strict=True) if rank < most]
    later = [photo for photo, rank in zip(photos.items, ranks, strict=True) if rank >= most]
    results = dict(backbone.map(lambda _, x: x.astype(np.float16), first, f"Reading {photos.name}"))
    kept = {photo: x for photo, x in results.items() if not isinstance(x, InputError)}
    if len(kept) < FEWEST_ROWS:
        why = next((f" ({x})" for photo, x in results.items() if photo not in kept), "")
        raise InputError(
            f"a limit needs at least {FEWEST_ROWS} good photos, and {len(kept)} can be read{why}; "
            "pass more"
        )
    signatures = np.array([_signature(x) for x in kept.values()])
    if groups is None:
        count = max(len(kept) // _LOOK_ALIKES, _FOLDS)
        codes = hierarchy.cut_tree(hierarchy.linkage(signatures, "ward"), count)[:, 0]
    else:
        group_of = dict(zip(photos.items, groups, strict=True))
        codes = np.array([group_of[photo] for photo in kept])
    folds = _folds(codes)
    whole, held_out = fit_mixtures(list(kept.values()), folds, modes)

    def score(photo: Photo, features: Array) -> float:
        """By the mixture that has seen neither its group nor the photo most like it."""
        if groups is None:
            own = folds[(signatures @ _signature(features)).argmax(keepdims=True)]
        else:
            own = folds[codes == group_of[photo]]
        return photo_score(patch_scores(held_out[own[0]] if len(own) else whole, features))

    scores = ordered_map(lambda pair: score(*pair), kept.items(), "Holding photos out")
    results.update(zip(kept, scores, strict=True))
    return whole, results | dict(backbone.map(score, later, "Setting the limit"))


def fit_mixtures(
    features: Sequence[Array], folds: Array, modes: int | None
) -> tuple[Mixture, list[Mixture]]:
    """The mixture of all photos, and for each fold that of the others.

    Patches are divided once, by k-means. Each mixture is then merged from the folds' moments.
    """
    patches = [x.reshape(-1, x.shape[2]) for x in features]
    total, random = sum(map(len, patches)), np.random.default_rng(0)
    modes = modes or int(np.clip(total // (_USUAL_PATCHES * _RANK), 1, _MOST_MODES))
    sample = np.vstack([x[random.random(len(x)) < _CLUSTERED_PATCHES / total] for x in patches])
    search = KMeans(min(modes, len(sample)), n_init=1, max_iter=_ROUNDS, random_state=0)
    centers = search.fit(sample.astype(np.float32)).cluster_centers_
    offsets = np.vecdot(centers, centers) / 2
    labels = ordered_map(lambda x: (x.astype(np.float32) @ centers.T - offsets).argmax(1), patches)

    def moments(cluster: int, fold: int) -> Moments:
        own = [patches[n][labels[n] == cluster] for n in np.flatnonzero(folds == fold)]
        shifted = np.vstack(own, dtype=np.float32) - centers[cluster]
        return Moments.from_sums(
            len(shifted), centers[cluster], shifted.sum(0), shifted.T @ shifted
        )

    def fit_cluster(cluster: int) -> list[Mode | None]:
        parts = [moments(cluster, fold) for fold in range(folds.max() + 1)]
        others = [parts[:n] + parts[n + 1 :] for n in range(len(parts))]
        return [_mode(reduce(Moments.merge, x), total) for x in (parts, *others)]

    by_cluster = ordered_map(fit_cluster, range(len(centers)), "Fitting the modes")
    whole, *held_out = (tuple(filter(None, x)) for x in zip(*by_cluster, strict=True))
    if not all(held_out):
        raise InputError("the photos have too few patches for so many modes; ask for fewer")
    return whole, held_out


def _signature(features: Array) -> Array:
    """What a photo shows where, apart from what all its patches share, such as the exposure."""
    cells = features.astype(np.float32)
    for axis in (0, 1):
        starts = np.arange(_GRID) * cells.shape[axis] // _GRID
        cells = np.add.reduceat(cells - cells.mean(axis=(0, 1)), starts, axis=axis)
    return cells.ravel() / max(np.linalg.norm(cells), np.finfo(np.float32).tiny)


def _folds(codes: Array) -> Array:
    if (count := len(np.unique(codes))) < FEWEST_GROUPS:
        raise InputError(
            f"the photos form {counted(count, 'group')}, and holding one out needs "
            f"{FEWEST_GROUPS}; pass more groups, or none"
        )
    folds = np.empty(len(codes), int)
    for fold, (_, own) in enumerate(GroupKFold(min(count, _FOLDS)).split(codes, groups=codes)):
        folds[own] = fold
    return folds


def _mode(moments: Moments, total: int) -> Mode | None:
    width = len(moments.scatter)
    if not (rank := min(_RANK, int(moments.weight) // _FEWEST_PATCHES, width // 2)):
        return None
    vectors = linalg.eigh(np.float32(moments.scatter), subset_by_index=(width - rank, width - 1))[1]
    components, free = np.ascontiguousarray(vectors.T[::-1]), np.full(rank, _FREE, np.float32)
    return Mode(
        moments.mean.astype(np.float32), components, free, 1.0, float(moments.weight / total)
    )
