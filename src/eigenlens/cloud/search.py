"""The search for a pose: many starts on thinned points, a contest, and a last fit to all points."""

from dataclasses import replace
from functools import cache

import numpy as np

from eigenlens.cloud.ambiguity import Contest, Verdict
from eigenlens.cloud.axes import principal_axes
from eigenlens.cloud.icp import pair, refine
from eigenlens.cloud.matching import match
from eigenlens.cloud.motions import held_back
from eigenlens.cloud.points import transform
from eigenlens.cloud.surface import Scan, Surface, Thinned
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array

# The smaller cloud is thinned to this many points, unless that leaves the larger more than this
# many times as many. While the pose is in doubt, the next size is tried.
_SIZES, _LARGER = (1100, 5000), 8
# A finer voxel is worth trying from this ratio.
_FINER = 0.8
# Poses that local shape proposes, and poses that stay for the contest by merit and by fit alone.
_PROPOSALS, _FINALISTS = 12, 3
# Points that judge every start, and then the finalists.
_HEAT, _FINAL = 128, 800
# Points, ICP steps and first reach in voxels, for the finalists.
_CLOSER = (256, 6, 2.5)
# The pose as given may be farther off than a proposal.
_WIDE = (128, 5, 8.0)
# The same for the last fit, and for the one that follows on rough surfaces.
_LAST, _LAST_ROUGH = (2500, 30, 1.0), (8000, 30, 1.5)
# A surface is rough when pairs lie this many voxels apart. Its voxels then shrink by this factor.
_ROUGH, _SMALLER = 0.03, 3.0
# Points beyond this many sizes from the middle are left out of the principal axes.
_STRAY = 5.0


def search(source: Scan, target: Scan, given: Array, known: bool) -> Verdict:
    """The best pose of ``source`` on ``target``; if ``given`` is ``known``, the nearest one."""
    scans = [source, target]
    voxels = ordered_map(lambda scan: scan.voxel_for(_SIZES[0]), scans)
    # Shares are those of the smaller cloud, so that both directions give the same answer.
    if swapped := voxels[0] > voxels[1]:
        scans, voxels, given = scans[::-1], voxels[::-1], np.linalg.inv(given)
    voxel = _voxel(scans, _SIZES[0], *voxels)
    level = ordered_map(lambda scan: scan.thinned(voxel), scans)
    verdict, finalists = _contest(level, given, known, np.empty((0, 4, 4)))
    if verdict.reasons or verdict.marginal:
        finer = _voxel(scans, _SIZES[1], *(scan.voxel_for(_SIZES[1]) for scan in scans))
        if finer < _FINER * voxel:
            closer = ordered_map(lambda scan: scan.thinned(finer), scans)
            second = _contest(closer, given, known, finalists)[0]
            # Small voxels may show only noise, and then the first pose is the better guess.
            if "overlap" not in second.reasons or second.lead > verdict.lead:
                verdict, level = second, closer
            elif not verdict.reasons:
                verdict = replace(verdict, reasons=second.reasons)
    pose = _polish(verdict.pose, scans, level)
    if known:
        pose = held_back(pose, given, verdict.motions)
    if not swapped:
        return replace(verdict, pose=pose)
    pose = np.linalg.inv(pose)
    motions = tuple(
        replace(x, axis=pose[:3, :3] @ x.axis, point=transform(pose, x.point[None])[0])
        for x in verdict.motions
    )
    return replace(verdict, pose=pose, motions=motions)


def _voxel(scans: list[Scan], size: int, smaller: float, larger: float) -> float:
    """One voxel for both scans, from those that leave each with ``size`` points."""
    # A volume's points multiply faster than a surface's as voxels shrink.
    cap = scans[1].voxel_for(_LARGER * size) if larger > smaller * _LARGER ** (1 / 3) else 0.0
    return max(smaller, cap, scans[1].finest)


def _contest(
    level: list[Thinned], given: Array, known: bool, earlier: Array
) -> tuple[Verdict, Array]:
    """The verdict at one voxel size, and the poses that took part."""
    moving, fixed = (thinned.surface for thinned in level)
    matches = match(moving, fixed)

    def improved(poses: Array, points: int, steps: int, reach: float) -> Array:
        return refine(poses, moving.sample(points), fixed, steps, reach)

    starts = np.vstack([matches.proposals(_PROPOSALS), _along_axes(moving, fixed)])
    heat = Contest.of(starts, moving.sample(_HEAT), fixed, matches)
    # Wide pairing can drag partly overlapping scans out of a pose that was nearly right.
    pulled = improved(given[None], *_WIDE)
    poses = improved(np.vstack([given[None], pulled, starts[_finalists(heat)], earlier]), *_CLOSER)
    final = Contest.of(poses, moving.sample(_FINAL), fixed, matches)
    best, nearest = int(final.merit.argmax()), int(not final.as_good(0, 1))
    if known:
        return final.verdict(nearest, known), poses
    verdict = final.verdict(best, known)
    if verdict.reasons and final.as_good(nearest, best):  # Nothing speaks for moving the cloud.
        stayed = final.verdict(nearest, known)
        verdict = stayed if stayed.reasons else replace(stayed, reasons=("symmetry",))
    return verdict, poses[2:]


def _polish(pose: Array, scans: list[Scan], level: list[Thinned]) -> Array:
    """Fit the scans' own points. Where those are rough, fit the means of smaller voxels."""
    moving, fixed = level[0].even_sample(_LAST[0]), level[1].whole
    poses = refine(pose[None], moving, fixed, *_LAST[1:])
    pairs = pair(poses, moving.sample(_FINAL), fixed, fixed.voxel)
    heights = pairs.heights[pairs.rows >= 0]
    voxel = max(fixed.voxel / _SMALLER, *(scan.finest for scan in scans))
    if len(heights) and np.median(heights) > _ROUGH * fixed.voxel and voxel < _FINER * fixed.voxel:
        moving, fixed = ordered_map(lambda scan: scan.thinned(voxel).surface, scans)
        poses = refine(poses, moving.sample(_LAST_ROUGH[0]), fixed, *_LAST_ROUGH[1:])
    return poses[0]


def _finalists(contest: Contest) -> list[int]:
    """The best poses that differ from one another."""
    different = contest.differences()
    chosen: list[int] = []
    for turn, scores in enumerate((contest.merit, contest.fit), 1):
        for number in np.argsort(-scores, kind="stable").tolist():
            if len(chosen) < turn * _FINALISTS and different[number, chosen].all():
                chosen.append(number)
    return chosen


def _along_axes(moving: Surface, fixed: Surface) -> Array:
    """Every proper way to lay one cloud's principal axes along the other's.

    Four of those 24 are the choices of sign. The rest swap axes, which tied variances or a
    partial view can call for.
    """
    reaches = [np.abs(x.points).max(axis=1) for x in (moving, fixed)]
    one, other = (
        principal_axes(surface.points[reach <= _STRAY * np.median(reach)])
        for surface, reach in zip((moving, fixed), reaches, strict=True)
    )
    poses = np.tile(np.eye(4), (24, 1, 1))
    poses[:, :3, :3] = turns = other.vectors.T @ _cube_turns() @ one.vectors
    poses[:, :3, 3] = other.center - turns @ one.center
    return poses


@cache
def _cube_turns() -> Array:
    from scipy.spatial.transform import Rotation

    return Rotation.create_group("O").as_matrix()
