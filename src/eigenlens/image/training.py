"""Fitting the patch mixture on photos, with a score for each from a fit that has not seen it."""

from dataclasses import dataclass

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted
from eigenlens.image import patches
from eigenlens.image.backbone import Backbone
from eigenlens.image.photos import Photo, Photos
from eigenlens.monitor.folds import FEWEST_GROUPS, FEWEST_ROWS
from eigenlens.monitor.mixture import Mode

# The mixture is fitted to random photos with at most this many pixels at the backbone's resolution:
# 400 by default, whose features take 180 MB. The others only help to set the limit.
_FITTED_PIXELS = 400 * 336**2
_FEWEST_FITTED = 25


@dataclass(frozen=True, eq=False)
class PhotoFit:
    """The mixture, each photo's held-out score (NaN if unreadable), and why some are unreadable."""

    modes: tuple[Mode, ...]
    scores: Array
    faults: list[str]


def require_enough(count: int, faults: list[str]) -> None:
    """Refuse too few photos."""
    if count < FEWEST_ROWS:
        why = f" ({faults[0]})" if faults else ""
        raise InputError(
            f"a limit needs at least {FEWEST_ROWS} good photos, and {count} can be read{why}; "
            "pass more"
        )


def train(backbone: Backbone, photos: Photos, codes: Array | None, modes: int | None) -> PhotoFit:
    """Photos with one of the ``codes`` are held out together; without codes, look-alikes are."""
    items, faults = photos.items, []
    most = max(_FITTED_PIXELS // backbone.spec.resolution**2, _FEWEST_FITTED)
    order = np.random.default_rng(0).permutation(len(items))
    first, later = np.sort(order[:most]), np.sort(order[most:])
    kept: dict[int, Array] = {}
    with backbone.mapping(_halved, [items[n] for n in first], f"Reading {photos.name}") as results:
        for place, result in zip(first, results, strict=True):
            if isinstance(result, InputError):
                faults.append(str(result))
            else:
                kept[place] = result
    require_enough(len(kept), faults)
    places, features = list(kept), list(kept.values())
    signatures = np.array([patches.signature(x) for x in features])
    if codes is not None and (count := len(np.unique(codes[places]))) < FEWEST_GROUPS:
        raise InputError(
            f"the photos form {counted(count, 'group')}, and holding one out needs "
            f"{FEWEST_GROUPS}; pass more groups, or none"
        )
    folds = np.full(len(items), -1)
    if codes is None:
        folds[places] = patches.deal(patches.look_alikes(signatures))
    else:
        folds = patches.deal(codes)
    whole, held_out = patches.fit_mixtures(features, folds[places], modes)
    if not all(held_out.values()):
        raise InputError("the photos have too few patches for so many modes; ask for fewer")

    def score(fold: int, own: Array) -> float:
        return patches.photo_score(patches.patch_scores(held_out.get(fold, whole), own))

    fold_of = dict(zip(items, folds.tolist(), strict=True))

    def score_later(photo: Photo, own: Array) -> float:
        nearest = places[(signatures @ patches.signature(own)).argmax()]
        return score(fold_of[items[nearest] if codes is None else photo], own)

    scores = np.full(len(items), np.nan)
    scores[places] = ordered_map(lambda n: score(folds[n], kept[n]), places, "Holding photos out")
    with backbone.mapping(score_later, [items[n] for n in later], "Setting the limit") as results:
        for place, result in zip(later, results, strict=True):
            if isinstance(result, InputError):
                faults.append(str(result))
            else:
                scores[place] = result
    return PhotoFit(whole, scores, faults)


def _halved(_: Photo, features: Array) -> Array:
    return features.astype(np.float16)
