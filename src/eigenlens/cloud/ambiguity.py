"""How well each pose fits, and whether the clouds could as well lie together another way.

There are two witnesses. The *fit* asks whether the surfaces lie on each other, and the *support*
whether the points that meet also look alike. Floors and walls give many wrong poses a good fit,
but little support.
"""

from dataclasses import dataclass

import numpy as np

from eigenlens.cloud.axes import principal_axes
from eigenlens.cloud.icp import REACH, Pairs, pair
from eigenlens.cloud.matching import Matches
from eigenlens.cloud.motions import Motion, free_motions
from eigenlens.cloud.points import transform
from eigenlens.cloud.surface import HANDFUL, Surface
from eigenlens.core.typing import Array

# In voxels: a point this high over the other surface counts a quarter as much as one on it.
_SNUG = 0.2
# The normals of a pair agree from this cosine (37°).
_PARALLEL = 0.8
# A point conflicts when it hovers from the first to the second number of voxels over the other
# surface. Beyond that surface's edge, its height is less than the third's share of its distance.
_HOVERING, _SEEN, _OVERHEAD = 0.5, 3.0, 0.8
# Poses are different when they part the points by this many voxels, or by this share of the
# cloud's size (the unit here), whichever is less.
_DIFFERENT, _FAR = 3.0, 0.3
# Chance brings together about half this many matches; in a small cloud, half this share.
_LEAST_SUPPORT, _LEAST_SHARE = 55, 0.4
# A pose needs this share of the points near the other surface, net of those in conflict, and at
# most that many in conflict for each that is near.
_LEAST_OVERLAP, _MOST_CONFLICT = 0.38, 0.25
# A fit this good needs no support: little but a copy, or another scan of the same, reaches it.
_COMPLETE = 0.65
# Nor does the first fit, if the next best and twice the conflicts are under the second share of it.
_CLEAR, _CLEARLY_LESS = 0.22, 0.33
# Marginal are conflicts of this share of the fit, and a rival with that of the fit or support.
_TROUBLED, _CLOSE = 0.25, 0.65
# So is a motion with less than this stiffness, though it is not yet free.
_LOOSE = 0.015
# A handful of points fits almost anywhere, so it must have this fit.
_POINT_FOR_POINT = 0.995
# A rival fits as well from this share of the fit. From half the fit, this share of the support
# is enough.
_SAME_FIT, _SAME_SUPPORT = 0.9, 0.6
# Points that fit their own neighbours no better than this fill a volume.
_SCATTER = 0.2


@dataclass(frozen=True, eq=False)
class Verdict:
    """A pose, the reasons why it may be wrong, and the ``lead`` of its fit over any other's.

    One that is ``marginal`` needs a closer look, even if it has no reasons.
    """

    pose: Array
    reasons: tuple[str, ...]
    motions: tuple[Motion, ...]
    lead: float
    marginal: bool = False


@dataclass(frozen=True, eq=False)
class Contest:
    """Poses of one thinned cloud on another, with the fit and support of each."""

    poses: Array
    moving: Surface
    fixed: Surface
    pairs: Pairs
    fit: Array
    support: Array
    least_support: float

    @classmethod
    def of(cls, poses: Array, moving: Surface, fixed: Surface, matches: Matches) -> "Contest":
        """Measure each pose."""
        pairs = pair(poses, moving, fixed, _SEEN * fixed.voxel)
        least = min(_LEAST_SUPPORT, _LEAST_SHARE * len(matches))
        fit = _fit(pairs, fixed.voxel)
        return cls(poses, moving, fixed, pairs, fit, matches.support(poses), least)

    @property
    def merit(self) -> Array:
        """Fit times support. Where support is no more than chance, the fit decides."""
        return self.fit * np.maximum(self.support, self.least_support)

    def differences(self) -> Array:
        """Which poses differ from which."""
        points = np.column_stack([self.moving.points, np.ones(len(self.moving))])
        gaps = (self.poses[:, None] - self.poses)[..., :3, :]
        squares = np.vecdot(gaps @ (points.T @ points / len(points)), gaps).sum(axis=2)
        return squares > min(_DIFFERENT * self.fixed.voxel, _FAR) ** 2

    def as_good(self, one: int, other: int) -> bool:
        """Whether one pose fits about as well as another."""
        return bool(self.fit[one] >= _SAME_FIT * self.fit[other] > 0)

    def verdict(self, best: int, known: bool) -> Verdict:
        """Judge a pose against the others. One that was ``known`` need only not be beaten."""
        fit, support, rivals = self.fit[best], self.support[best], self.differences()[best]
        near = self.pairs.squares[best] < (REACH * self.fixed.voxel) ** 2
        conflicts = _conflicts(self.pairs, self.fixed.voxel)[best].mean()
        second = self.fit[rivals].max(initial=0)
        if near.mean() - conflicts < _LEAST_OVERLAP or conflicts > _MOST_CONFLICT * near.mean():
            return Verdict(self.poses[best], ("overlap",), (), fit - second)
        complete, plausible = fit >= _COMPLETE, rivals & (self.fit > fit / 2)
        contact = self._contact(best, near)
        loose = free_motions(*contact, _LOOSE)
        motions = tuple(free_motions(*contact) if loose else ())
        if known:
            better = rivals & (_SAME_FIT * self.fit > fit)
            liked = plausible & (_SAME_SUPPORT * self.support > support) & (not complete)
        else:
            better = rivals & (self.fit >= _SAME_FIT * (self._fresh_fit(fit) if complete else fit))
            liked = plausible & (self.support > _SAME_SUPPORT * support)
        clear = fit >= _CLEAR and max(2 * conflicts, second) < _CLEARLY_LESS * fit
        weak = support < self.least_support and not (complete or clear)
        weak |= len(self.moving) < HANDFUL and fit < _POINT_FOR_POINT
        marginal = conflicts > _TROUBLED * fit or second > _CLOSE * fit or bool(loose)
        marginal |= (self.support[rivals] > _CLOSE * support).any() and not clear
        rivalled = (better | liked).any()
        reasons = {
            "overlap": weak and not motions,
            "symmetry": rivalled and not (known or weak),
            "initial": rivalled and known and not motions,
            "sliding": bool(motions),
        }
        named = tuple(reason for reason in reasons if reasons[reason])
        return Verdict(self.poses[best], named, motions, fit - second, marginal and not complete)

    def _fresh_fit(self, fit: float) -> float:
        """The fit of a fresh sample of the surface, judged by leaving each point out.

        An exact copy matches point for point in one pose only, even if its shape is symmetric. A
        scatter is no sample of a surface: unless its axes are tied, its points decide.
        """
        voxel, sample = self.fixed.voxel, self.fixed.sample(len(self.moving))
        own = _fit(pair(np.eye(4)[None], sample, self.fixed, _SEEN * voxel, beyond=0.0), voxel)[0]
        if own < _SCATTER:
            return 0.0 if principal_axes(sample.points).tied else fit
        return min(fit, own)

    def _contact(self, best: int, near: Array) -> tuple[Array, Array, Array, Array]:
        """Where the surfaces meet: the points, either one's normals, and weights."""
        pose, rows = self.poses[best], self.pairs.rows[best]
        points = transform(pose, self.moving.points[near])
        normals = self.moving.normals[near] @ pose[:3, :3].T
        weights = _snugness(self.pairs, self.fixed.voxel)[best, near] + np.finfo(float).eps
        return points, normals, self.fixed.normals[rows[near]], weights


def _fit(pairs: Pairs, voxel: float) -> Array:
    """The share of the points on the other surface, less half the share in conflict with it."""
    snug = _snugness(pairs, voxel).mean(axis=1)
    # Any contact is better than none.
    return np.maximum(snug - _conflicts(pairs, voxel).mean(axis=1) / 2, snug / 10)


def _snugness(pairs: Pairs, voxel: float) -> Array:
    touching = (pairs.squares < (REACH * voxel) ** 2) & (pairs.cosines > _PARALLEL)
    return touching / (1 + (pairs.heights / (_SNUG * voxel)) ** 2) ** 2


def _conflicts(pairs: Pairs, voxel: float) -> Array:
    heights = pairs.heights
    return (heights > _HOVERING * voxel) & (heights**2 > _OVERHEAD**2 * pairs.squares)
