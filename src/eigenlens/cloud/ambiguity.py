"""How well each pose fits, and whether the clouds could as well lie together another way.

There are two witnesses. The *fit* asks whether the surfaces lie on each other, and the *support*
whether the points that meet also look alike. Floors and walls give many wrong poses a good fit,
but little support.
"""

from dataclasses import dataclass

import numpy as np

from eigenlens.cloud.geometry import principal_axes, transform
from eigenlens.cloud.icp import HANDFUL, REACH, Pairs, Surface, pair
from eigenlens.cloud.matching import Matches
from eigenlens.cloud.motions import Motion, free_motions
from eigenlens.core.typing import Array
from eigenlens.stats.spectrum import EPS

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
# A pose needs this share of the points near the other surface, net of those in conflict.
_LEAST_OVERLAP = 0.33
# Its fit must lead any other's by this many times its conflicts; without support, by that much.
_CONFLICT_MARGIN, _CLEAR_LEAD = 2.0, 0.12
# Up to this share of a surface's own points conflict with it at creases. More is foliage, whose
# conflicts tell nothing.
_CREASES = 0.06
# A fit this good needs no support: little but a copy, or another scan of the same, reaches it.
_COMPLETE = 0.65
# A handful of points fits almost anywhere, so it must have this fit.
_POINT_FOR_POINT = 0.995
# A rival is as good from this share of the fit, or that of the merit.
_SAME_FIT, _SAME_MERIT = 0.9, 0.6
# Points that fit their own neighbours no better than this fill a volume.
_SCATTER = 0.2


@dataclass(frozen=True, eq=False)
class Verdict:
    """A pose, the reasons why it may be wrong, and the ``lead`` of its fit over any other's."""

    pose: Array
    reasons: tuple[str, ...]
    motions: tuple[Motion, ...]
    lead: float


class Contest:
    """Poses of one thinned cloud on another, with the fit and support of each."""

    def __init__(self, poses: Array, moving: Surface, fixed: Surface, matches: Matches) -> None:
        self.poses, self.moving, self.fixed = poses, moving, fixed
        self.pairs = pair(poses, moving, fixed, _SEEN * fixed.voxel)
        self.snugness, self.conflicts, self.fit = _scores(self.pairs, fixed.voxel)
        support, chance = matches.support(poses), min(_LEAST_SUPPORT, _LEAST_SHARE * len(matches))
        self.supported, self.merit = support >= chance, self.fit * np.maximum(support, chance)
        points = np.column_stack([moving.points, np.ones(len(moving))])
        gaps = (poses[:, None] - poses)[..., :3, :]
        squares = np.vecdot(gaps @ (points.T @ points / len(points)), gaps).sum(axis=2)
        self.different = squares > min(_DIFFERENT * fixed.voxel, _FAR) ** 2

    def leaders(self, count: int) -> Array:
        """That many different poses by merit, and as many more by fit alone."""
        chosen: list[int] = []
        for turn, scores in enumerate((self.merit, self.fit), 1):
            for number in np.argsort(-scores, kind="stable").tolist():
                if len(chosen) < turn * count and self.different[number, chosen].all():
                    chosen.append(number)
        return self.poses[chosen]

    def as_good(self, one: int, other: int) -> bool:
        """Whether one pose fits about as well as another."""
        return bool(self.fit[one] >= _SAME_FIT * self.fit[other] > 0)

    def verdict(self, best: int, known: bool, stiffness: float) -> Verdict:
        """Judge a pose against the others. One that was ``known`` need only not be beaten."""
        fit, merit, conflicts = self.fit[best], self.merit[best], self.conflicts[best]
        second, next_merit = (
            x[self.different[best]].max(initial=0) for x in (self.fit, self.merit)
        )
        near = self.pairs.squares[best] < (REACH * self.fixed.voxel) ** 2
        # Leaving each point out shows how a fresh sample of the same surface would do.
        voxel, sample = self.fixed.voxel, self.fixed.sample(len(self.moving))
        own = pair(np.eye(4)[None], sample, self.fixed, _SEEN * voxel, beyond=0.0)
        _, (roughness,), (fresh,) = _scores(own, voxel)
        margin = _CONFLICT_MARGIN * (conflicts - near.mean() * max(roughness - _CREASES, 0))
        lead, complete = fit - second, fit >= _COMPLETE
        if near.mean() - conflicts < _LEAST_OVERLAP or fit < margin:
            return Verdict(self.poses[best], ("overlap",), (), lead)
        motions = self._motions(best, near, stiffness)
        weak = not (complete or self.supported[best] or lead >= _CLEAR_LEAD)
        weak |= len(self.moving) < HANDFUL and fit < _POINT_FOR_POINT
        if known:
            rivalled = _SAME_FIT * second > fit or (
                _SAME_MERIT * next_merit > merit and not complete
            )
        else:
            # An exact copy matches point for point in one pose only, even if its shape is
            # symmetric. A scatter is no surface: unless its axes are tied, its points decide.
            if fresh < _SCATTER:
                fresh = 0.0 if principal_axes(sample.points).tied else fit
            rivalled = second >= _SAME_FIT * (min(fit, fresh) if complete else fit)
            rivalled |= next_merit > _SAME_MERIT * merit or lead < margin
        reasons = {
            "overlap": weak and not motions,
            "symmetry": rivalled and not (known or weak),
            "initial": rivalled and known and not motions,
            "sliding": bool(motions),
        }
        named = tuple(reason for reason in reasons if reasons[reason])
        return Verdict(self.poses[best], named, motions, lead)

    def _motions(self, best: int, near: Array, stiffness: float) -> tuple[Motion, ...]:
        points = transform(self.poses[best], self.moving.points[near])
        normals = self.moving.normals[near] @ self.poses[best, :3, :3].T
        others = self.fixed.normals[self.pairs.rows[best, near]]
        return free_motions(points, normals, others, self.snugness[best, near] + EPS, stiffness)


def _scores(pairs: Pairs, voxel: float) -> tuple[Array, Array, Array]:
    """How snugly each point lies; and for each pose, the share in conflict, and the fit."""
    heights, squares = pairs.heights, pairs.squares
    touching = (squares < (REACH * voxel) ** 2) & (pairs.cosines > _PARALLEL)
    snugness = touching / (1 + (heights / (_SNUG * voxel)) ** 2) ** 2
    hovering = (heights > _HOVERING * voxel) & (heights**2 > _OVERHEAD**2 * squares)
    snug, conflicts = snugness.mean(axis=1), hovering.mean(axis=1)
    # Any contact is better than none.
    return snugness, conflicts, np.maximum(snug - conflicts / 2, snug / 10)
