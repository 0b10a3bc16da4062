"""Starting poses: those that matches of local shape vote for, and those of the principal axes."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from eigenlens.cloud.geometry import frames_along, principal_axes, rigid, sample_rows
from eigenlens.cloud.icp import Surface
from eigenlens.cloud.kernels.registration import BINS, SECTORS, histograms, vote
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array

# In voxels: the reach of a descriptor, and how far apart a true match may lie.
_RADIUS, _SLACK = 5.5, 1.5
# Similarities computed at a time; they stay in cache.
_BLOCK = 2**17
# Matches beyond this many add time, and no poses. Fewer show whether a mirror image matches.
_MOST_MATCHES, _MOST_MIRRORED = 3000, 200
# If 2% of the matches are true, eight of this many seeds are.
_SEEDS = 400
_REFITS = 2
# Points beyond this many sizes from the middle are left out of the principal axes.
_STRAY = 5.0
_CUBE_TURNS = Rotation.create_group("O").as_matrix()


@dataclass(frozen=True, eq=False)
class Matches:
    """Moving points, each with the fixed point whose surroundings are most like its own.

    ``points`` and ``normals`` have the shape ``(2, n, 3)``, with the moving cloud first.
    """

    points: Array
    normals: Array
    slack: float

    def __len__(self) -> int:
        return self.points.shape[1]

    def support(self, poses: Array) -> Array:
        """How many of the matches each pose brings together."""
        return np.count_nonzero(self._misses(poses) < 1, axis=1)

    def proposals(self, most: int) -> Array:
        """Up to ``most`` poses, each from a seed that voted for none of those before it."""
        seeds = sample_rows(len(self), _SEEDS)
        frames = rigid(frames_along(self.normals[:, seeds]), self.points[:, seeds], 0.0)
        ballots, tallies = vote(self.points, self.normals, frames, self.slack)
        tallies = tallies + np.roll(tallies, -1, axis=1)  # Sectors that adjoin count together.
        votes: list[Array] = []
        taken = np.zeros(len(self), bool)
        for number in np.argsort(-tallies.max(axis=1), kind="stable").tolist():
            if len(votes) < most and not taken[seeds[number]]:
                ballot, winner = ballots[number], tallies[number].argmax()
                votes.append((ballot == winner) | (ballot == (winner + 1) % SECTORS))
                votes[-1][seeds[number]] = True
                taken |= votes[-1]
        source, target = np.concatenate([self.points.mT, np.ones((2, 1, len(self)))], axis=1)
        products = (target[:, None] * source).reshape(16, -1).T
        poses = _kabsch(np.array(votes) @ products)
        for _ in range(_REFITS):  # Geman and McClure's weights.
            poses = _kabsch(np.square(1 / (1 + self._misses(poses))) @ products)
        return poses

    def _misses(self, poses: Array) -> Array:
        """For each pose and match, the squared distance that is left, in units of the slack."""
        gaps = poses[:, :3, :3] @ self.points[0].T + poses[:, :3, 3:] - self.points[1].T
        return np.einsum("pan,pan->pn", gaps, gaps) / self.slack**2


def match(moving: Surface, fixed: Surface) -> tuple[Matches, Matches]:
    """Each moving point's most similar fixed one; then the same for a few of its mirror image."""
    counts, fixed_counts = ordered_map(
        lambda x: histograms(x.records, x.normals, _RADIUS * x.voxel), [moving, fixed]
    )
    fixed_even, fixed_odd = _descriptors(fixed_counts)

    def matches(sign: int) -> Matches:
        rows = np.sort(sample_rows(len(moving), _MOST_MATCHES if sign > 0 else _MOST_MIRRORED))
        own = counts[rows]
        own[:, :, 2] = own[:, :, 2, ::sign]  # A reflection reverses the twist.
        even, odd = _descriptors(own)
        partners, step = np.empty(len(rows), int), max(_BLOCK // len(fixed), 16)
        for block in (slice(start, start + step) for start in range(0, len(rows), step)):
            similarity = np.abs(odd[block] @ fixed_odd.T)  # The better of the normal's two signs.
            similarity += even[block] @ fixed_even.T
            partners[block] = similarity.argmax(axis=1)
        signs = np.copysign(1.0, np.vecdot(odd, fixed_odd[partners]))[:, None]
        points = np.array([sign * moving.points[rows], fixed.points[partners]])
        normals = np.array([sign * moving.normals[rows], signs * fixed.normals[partners]])
        return Matches(points, normals, _SLACK * fixed.voxel)

    proper, mirrored = ordered_map(matches, [1, -1])
    return proper, mirrored


def along_axes(moving: Surface, fixed: Surface) -> Array:
    """Every proper way to lay one cloud's principal axes along the other's.

    Four of those 24 are the choices of sign. The rest swap axes, which tied variances or a
    partial view can call for.
    """
    reaches = [np.abs(x.points).max(axis=1) for x in (moving, fixed)]
    one, other = (
        principal_axes(surface.points[reach <= _STRAY * np.median(reach)])
        for surface, reach in zip((moving, fixed), reaches, strict=True)
    )
    return rigid(other.vectors.T @ _CUBE_TURNS @ one.vectors, one.center, other.center)


def _descriptors(counts: Array) -> tuple[Array, Array]:
    """The part of each descriptor that a flip of the normal keeps, and the part that it negates.

    Square roots of shares make the dot product Bhattacharyya's coefficient.
    """
    counts = counts.astype(np.float32)
    totals = counts @ np.ones(BINS, np.float32)
    roots = np.sqrt(counts / np.maximum(totals, np.finfo(np.float32).tiny)[..., None])
    signed, half = roots[:, :, :2], BINS // 2
    low, high = signed[..., :half], signed[..., :half:-1]
    parts = (low + high) * 0.5**0.5, signed[..., half], roots[:, :, 2], (low - high) * 0.5**0.5
    *even, odd = (part.reshape(len(counts), -1) for part in parts)
    return np.hstack(even), odd


def _kabsch(sums: Array) -> Array:
    """The least-squares poses, from weighted sums of (target, 1)(source, 1)ᵀ, flattened."""
    means = (sums / sums[:, 15:]).reshape(-1, 4, 4)
    start, end = means[:, 3, :3], means[:, :3, 3]
    left, _, right = np.linalg.svd(means[:, :3, :3] - end[:, :, None] * start[:, None])
    left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
    return rigid(left @ right, start, end)
