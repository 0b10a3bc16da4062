"""Visual inspection: alarms on photos that are unlike the good ones, at a rate that holds."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted

from eigenlens.core.errors import InputError, UnsupportedRateWarning, warn
from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_fraction, check_int
from eigenlens.core.saving import Saveable, saves
from eigenlens.core.typing import Array
from eigenlens.core.wording import MOST_NAMED, counted, listed
from eigenlens.image.backbone import BACKBONE, RESOLUTION, open_backbone
from eigenlens.image.patches import cross_validate, patch_scores, photo_score
from eigenlens.image.photos import Photo, Photos, as_photos, resized
from eigenlens.monitor.calibration import Calibration, checked_limit
from eigenlens.monitor.notes import beyond_support
from eigenlens.stats.limits import lognormal_outlier_cutoff

_MOST_MODES = 256
# Identical photos leave only rounding, which is below this, and is no alarm.
_LEAST_LIMIT = 0.1


@dataclass(frozen=True, eq=False)
class Inspection:
    """A photo, its score and those of its patches. An unreadable one has a ``fault`` instead."""

    photo: Photo
    score: float
    patches: Array | None = None
    fault: str = ""


@dataclass(eq=False, repr=False)
class ImageMonitor(OutlierMixin, Saveable, BaseEstimator):
    """Alarms on photos with a region that is unlike any in the good photos.

    A pretrained network describes each patch. A mixture of local PCAs of the good patches leaves
    each a residual, and a photo scores its worst 1%. The limit is set on held-out photos.

    Wherever photos are taken, they may be a folder, a file, a list of files, a video, or an array
    of shape (n, h, w[, c]).

    Parameters
    ----------
    false_alarm : float
        The share of new good photos that alarm.
    backbone : str or path
        A vision transformer on the Hugging Face hub, or a folder that holds one. A fitted monitor
        accepts any that has the same weights.
    layer : int, optional
        The layer that gives the features. By default, two thirds of the way up.
    resolution : int
        Photos keep their proportions, at the area of a square with this side. Raise it if defects
        are smaller than about 3% of a side.
    modes : int or "auto"
        The number of local PCAs. ``"auto"`` is 16, or fewer for few photos.
    device : str, optional
        As in PyTorch. By default, a GPU if there is one.

    Attributes
    ----------
    limit_, offset_ : float
        A photo alarms when its score is above the limit. The offset is its negative.
    calibration_ : Calibration
        How the limit was found, and the lowest rate that the photos support.
    held_out_scores_ : array of shape (n,)
        Each training photo's score from a fit that had not seen it; NaN if it was unreadable.
    features_ : FeatureSpec
        The backbone's ``name``, ``revision`` and ``digest``, the ``layer`` and the ``resolution``.
    white_ : float or None
        The level taken as white in photos that are not bytes, new ones too.
    modes_ : tuple
        The local PCAs.
    notes_, cautions_ : list of str
        What the fit assumed, and any reason to doubt it. Each caution is also raised as a warning.

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> photos = np.random.default_rng(0).integers(100, 140, (11, 70, 70), np.uint8)
    >>> photos[10, 20:40, 30:34] = 0
    >>> monitor = el.ImageMonitor(false_alarm=0.1, resolution=70).fit(photos[:10])
    >>> monitor.predict(photos[10:])
    array([-1])
    """

    saved = saves(
        *("modes_", "limit_", "white_", "calibration_", "held_out_scores_", "features_"),
        *("notes_", "cautions_"),
    )

    false_alarm: float = 0.01
    _: KW_ONLY
    backbone: Any = BACKBONE
    layer: int | None = None
    resolution: int = RESOLUTION
    modes: int | str = "auto"
    device: str | None = None

    def fit(self, X: Any, y: object = None, groups: Any = None) -> Self:
        """Learn what good photos look like, and set the limit.

        Parameters
        ----------
        X : photos
            At least 5 good ones. An unreadable file is left out, with a warning.
        y : ignored
        groups : sequence, or mapping or series by name, optional
            Photos with one label, such as those of one part, are held out together. By default,
            those that look most alike are.

        Returns
        -------
        self
        """
        rate = check_fraction("false_alarm", self.false_alarm)
        modes = None if self.modes == "auto" else check_int("modes", self.modes, 1, _MOST_MODES)
        photos = as_photos(X).with_white()
        codes = None if groups is None else _codes(groups, photos.names)
        backbone = open_backbone(self.backbone, self.layer, self.resolution, self.device)
        mixture, results = cross_validate(backbone, photos, codes, modes)
        faults = {photo: str(x) for photo, x in results.items() if isinstance(x, InputError)}
        every = np.array([np.nan if x in faults else results[x] for x in photos.items])
        scores = every[read := ~np.isnan(every)]
        limit, method = checked_limit(np.maximum(scores, _LEAST_LIMIT), rate)
        units = len(scores) if codes is None else len(np.unique(codes[read]))
        alarms = float(np.mean(scores > limit))
        self.calibration_ = Calibration(
            method, "shuffled", len(scores), len(scores) / units, alarms, rate
        )
        self.modes_, self.limit_, self.white_ = mixture, limit, photos.white
        self.held_out_scores_, self.features_ = every, backbone.spec
        together = "its look-alikes" if codes is None else f"its group, one of {units:,}"
        self.notes_ = [
            f"The limit comes from {len(scores):,} photos, each held out with {together}."
        ]
        doubts = {
            beyond_support(self.calibration_, "photo"): UnsupportedRateWarning,
            _far(every, photos): UnsupportedRateWarning,
            _unreadable(list(faults.values()), "Left out"): UserWarning,
        }
        self.cautions_ = [text for text in doubts if text]
        for text in self.cautions_:
            warn(text, doubts[text])
        return self

    @property
    def offset_(self) -> float:
        """``decision_function`` is ``score_samples`` minus this."""
        return -self.limit_

    def inspect(self, X: Any) -> Iterator[Inspection]:
        """Go through photos one by one, in constant memory.

        Parameters
        ----------
        X : photos

        Yields
        ------
        Inspection
            ``photo.name``, ``score``, the scores of its ``patches``, and any ``fault``.
        """
        check_is_fitted(self, "modes_")
        photos, spec = as_photos(X).with_white(getattr(self, "white_", None)), self.features_
        backbone = open_backbone(self.backbone, spec.layer, spec.resolution, self.device, spec)
        for photo, result in backbone.map(
            lambda _, x: patch_scores(self.modes_, x), photos.items, f"Checking {photos.name}"
        ):
            if isinstance(result, InputError):
                yield Inspection(photo, np.inf, fault=str(result))
            else:
                yield Inspection(photo, photo_score(result), result)

    def statistics(self, X: Any) -> pd.DataFrame:
        """Each photo's score and alarm. An unreadable one scores infinity, with a warning.

        Parameters
        ----------
        X : photos

        Returns
        -------
        frame
            ``score`` and ``alarm``, by name.
        """
        scores = [(x.photo.name, x.score) for x in self._warning(X)]
        frame = pd.DataFrame(scores, columns=["image", "score"]).set_index("image")
        return frame.assign(alarm=~(frame["score"] <= self.limit_))

    def score_samples(self, X: Any) -> Array:
        """The negative of each score: lower is more unusual, as in scikit-learn.

        Parameters
        ----------
        X : photos

        Returns
        -------
        array of shape (n,)
        """
        return -self.statistics(X)["score"].to_numpy()

    def decision_function(self, X: Any) -> Array:
        """The limit less each score: negative for an alarm.

        Parameters
        ----------
        X : photos

        Returns
        -------
        array of shape (n,)
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        """+1 for a normal photo, and −1 for an alarm or an unreadable file.

        Parameters
        ----------
        X : photos

        Returns
        -------
        array of shape (n,)
        """
        return np.where(self.statistics(X)["alarm"], -1, 1)

    def heat_maps(self, X: Any) -> Any:
        """Where each photo is unusual: its patches' scores, at the size of the photo.

        Parameters
        ----------
        X : photos

        Returns
        -------
        array of shape (n, h, w), or a list of arrays if the sizes differ
            In the units of ``limit_``. An unreadable photo's is infinite.
        """
        photos = as_photos(X)
        sizes = [(photo.shape or (1, 1))[:2] for photo in photos.items]
        size = 8 * sum(height * width for height, width in sizes)
        require_memory(size, "holding the heat maps", "go through the photos with inspect")
        maps = [
            np.full(size, np.inf, np.float32)
            if x.patches is None
            else resized(x.patches.astype(np.float32), size)
            for x, size in zip(self._warning(photos), sizes, strict=True)
        ]
        return np.array(maps) if len(set(sizes)) == 1 else maps

    def _warning(self, X: Any) -> Iterator[Inspection]:
        faults = []
        for inspection in self.inspect(X):
            faults += [inspection.fault] if inspection.fault else []
            yield inspection
        if faults:
            warn(_unreadable(faults, "Counted as alarms"))


def _unreadable(faults: list[str], outcome: str) -> str:
    files = counted(len(faults), "unreadable file")
    return f"{outcome}: {files}. {'. '.join(faults[:MOST_NAMED])}." if faults else ""


def _far(scores: Array, photos: Photos) -> str:
    far = scores > lognormal_outlier_cutoff(scores[~np.isnan(scores)])
    names = [photos.items[n].name for n in np.argsort(-scores) if far[n]]
    text = f"Far from the other good photos, which raises the limit: {listed(names)}."
    return f"{text} Take out any that is not good." if names else ""


def _codes(groups: Any, names: list[str]) -> Array:
    """Labels by name may use a file's own name, without its subfolder."""
    if isinstance(groups, dict) or (
        isinstance(groups, pd.Series) and groups.index.dtype.kind == "O"
    ):
        by_name = dict(groups.items())
        groups = [by_name.get(x, by_name.get(x.rpartition("/")[2])) for x in names]
    if np.shape(groups) != (len(names),):
        raise InputError(f"groups has the shape {np.shape(groups)}; give {len(names):,} labels")
    codes = pd.factorize(pd.Series(list(groups)))[0]
    if (codes < 0).any():
        lacking = listed(np.array(names)[codes < 0].tolist())
        raise InputError(f"groups has no label for {lacking}; label every photo")
    return codes
