"""Poses proposed by local shape: describe each point, match the descriptors, and let them vote."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from eigenlens.cloud.kernels.features import BINS, histograms, voters
from eigenlens.cloud.points import sample_rows
from eigenlens.cloud.surface import Surface
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array

# In voxels: the reach of a descriptor, and how far apart a true match may lie.
_RADIUS, _SLACK = 5.5, 1.5
# Similarities computed at a time; they stay in cache.
_BLOCK = 2**17
# Matches beyond this many add time, and no poses.
_MOST_MATCHES = 3000
# If 2% of the matches are true, eight of this many seeds are.
_SEEDS = 400
_REFITS = 2


@dataclass(frozen=True, eq=False)
class Matches:
    """Moving points, each with the fixed point whose surroundings are most like its own.

    ``ends`` is float32 of shape ``(2, 6, n)``: in either cloud, the points and their normals.
    """

    ends: Array
    slack: float

    def __len__(self) -> int:
        return self.ends.shape[2]

    def support(self, poses: Array) -> Array:
        """How many of the matches each pose brings together."""
        return np.count_nonzero(self._misses(poses) < 1, axis=1)

    def proposals(self, most: int) -> Array:
        """Up to ``most`` poses, each from a seed that voted for none of those before it."""
        seeds, frames = sample_rows(len(self), _SEEDS), _frames(self.ends[:, 3:])
        halves = np.array_split(seeds, 2)
        votes = np.vstack(ordered_map(partial(voters, self.ends, frames, self.slack), halves))
        chosen: list[int] = []
        taken = np.zeros(len(self), bool)
        tallies = np.bitwise_count(np.packbits(votes, axis=1)).sum(axis=1, dtype=int)
        for number in np.argsort(-tallies, kind="stable").tolist():
            if len(chosen) < most and not taken[seeds[number]]:
                chosen.append(number)
                taken |= votes[number]
        source, target = np.concatenate([self.ends[:, :3], np.ones((2, 1, len(self)))], axis=1)
        products = (target[:, None] * source).reshape(16, -1).T
        poses = _kabsch(votes[chosen] @ products)
        for _ in range(_REFITS):  # Geman and McClure's weights.
            poses = _kabsch((1 + self._misses(poses).astype(float)) ** -2 @ products)
        return poses

    def _misses(self, poses: Array) -> Array:
        """For each pose and match, the squared distance that is left, in units of the slack."""
        single = poses[:, :3].astype(np.float32)
        gaps = single[..., :3] @ self.ends[0, :3] + single[..., 3:] - self.ends[1, :3]
        return np.einsum("pan,pan->pn", gaps, gaps) / np.float32(self.slack**2)


def match(moving: Surface, fixed: Surface) -> Matches:
    """Find each moving point's most similar fixed one."""
    (even, odd), (fixed_even, fixed_odd) = ordered_map(_describe, [moving, fixed])
    rows = np.sort(sample_rows(len(moving), _MOST_MATCHES))
    step = max(_BLOCK // len(fixed), 16)

    def most_similar(part: Array) -> Array:
        best = []
        for start in range(0, len(part), step):
            block = part[start : start + step]
            similarity = odd[block] @ fixed_odd.T
            np.abs(similarity, out=similarity)  # The better of the normal's two signs.
            similarity += even[block] @ fixed_even.T
            best.append(similarity.argmax(axis=1))
        return np.concatenate(best)

    partners = np.concatenate(ordered_map(most_similar, np.array_split(rows, min(2, len(rows)))))
    signs = np.copysign(1.0, np.vecdot(odd[rows], fixed_odd[partners]))[:, None]
    normals = np.array([moving.normals[rows], signs * fixed.normals[partners]], np.float32)
    points = np.array([moving.points[rows], fixed.points[partners]], np.float32)
    return Matches(np.concatenate([points, normals], axis=2).mT.copy(), _SLACK * fixed.voxel)


def _describe(surface: Surface) -> tuple[Array, Array]:
    """The part of each descriptor that a flip of the normal keeps, and the part that it negates.

    Square roots of shares make the dot product Bhattacharyya's coefficient.
    """
    counts = histograms(surface.tree.records, surface.normals, _RADIUS * surface.voxel)
    counts = counts.astype(np.float32)
    totals = counts @ np.ones(BINS, np.float32)
    roots = np.sqrt(counts / np.maximum(totals, np.finfo(np.float32).tiny)[..., None])
    signed, half = roots[:, :, :2], BINS // 2
    low, high = signed[..., :half], signed[..., :half:-1]
    parts = (low + high) * 0.5**0.5, signed[..., half], roots[:, :, 2], (low - high) * 0.5**0.5
    *even, odd = (part.reshape(len(surface), -1) for part in parts)
    return np.hstack(even), odd


def _frames(normals: Array) -> Array:
    """Right-handed axes in rows, of which the last is the normal (Duff and others, 2017)."""
    x, y, z = np.moveaxis(normals, 1, 0)
    sign = np.copysign(np.float32(1), z)
    a = -1 / (sign + z)
    axes = 1 + sign * x * x * a, sign * x * y * a, -sign * x, x * y * a, sign + y * y * a, -y
    return np.stack([*axes, x, y, z], axis=-1).reshape(*z.shape, 3, 3)


def _kabsch(sums: Array) -> Array:
    """The least-squares poses, from weighted sums of (target, 1)(source, 1)ᵀ, flattened."""
    means = (sums / sums[:, 15:]).reshape(-1, 4, 4)
    target, source = means[:, :3, 3:], means[:, 3:, :3]
    left, _, right = np.linalg.svd(means[:, :3, :3] - target @ source)
    left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
    poses = np.tile(np.eye(4), (len(sums), 1, 1))
    poses[:, :3, :3] = turns = left @ right
    poses[:, :3, 3:] = target - turns @ source.mT
    return poses
