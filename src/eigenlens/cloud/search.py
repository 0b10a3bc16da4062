"""The search for a pose: many starts on thinned points, a contest, and a last fit to all points."""

from dataclasses import replace

import numpy as np

from eigenlens.cloud.ambiguity import Contest, Verdict
from eigenlens.cloud.geometry import transform
from eigenlens.cloud.icp import Scan, Surface, pair, refine
from eigenlens.cloud.matching import Matches, along_axes, match
from eigenlens.cloud.motions import held_back
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array

# The smaller cloud is thinned to this many points, unless that leaves the larger more than this
# many times as many. While the pose is in doubt, the next size is tried.
_SIZES, _LARGER = (1100, 5000), 8
# A motion with less stiffness than this is free. Large voxels blur it, so they must show more.
_STIFFNESS = (0.015, 0.005)
# A finer voxel is worth trying from this ratio.
_FINER = 0.8
# The clouds are mirror images if a reflection has this many times the fit, and more support.
_MIRROR_FIT = 1.25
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


def search(source: Scan, target: Scan, given: Array, known: bool) -> Verdict:
    """The best pose of ``source`` on ``target``; if ``given`` is ``known``, the nearest one."""
    scans = [source, target]
    voxels = ordered_map(lambda scan: scan.voxel_for(_SIZES[0]), scans)
    # Shares are those of the smaller cloud, so that both directions give the same answer.
    if swapped := voxels[0] > voxels[1]:
        scans, voxels, given = scans[::-1], voxels[::-1], np.linalg.inv(given)
    voxel = _voxel(scans, _SIZES[0], *voxels)
    level = ordered_map(lambda scan: scan.thinned(voxel), scans)
    moving, fixed = (means for means, _, _ in level)
    matches, reflected = match(moving, fixed)
    contest = _contest(moving, fixed, matches, given[None])
    verdict = _judged(contest, known, _STIFFNESS[0])
    mirrored = not known and _is_mirrored(contest, matches, reflected)
    if verdict.reasons:
        finer = _voxel(scans, _SIZES[1], *(scan.voxel_for(_SIZES[1]) for scan in scans))
        verdict = _judged(contest, known, _STIFFNESS[1])
        if finer < _FINER * voxel:
            closer = ordered_map(lambda scan: scan.thinned(finer), scans)
            moving, fixed = (means for means, _, _ in closer)
            earlier = np.vstack([given[None], contest.poses[2:]])
            contest = _contest(moving, fixed, match(moving, fixed)[0], earlier)
            second = _judged(contest, known, _STIFFNESS[1])
            # Small voxels may show only noise, and then the first pose is the better guess.
            if "overlap" not in second.reasons or second.lead > verdict.lead:
                verdict, level = second, closer
            elif not verdict.reasons:
                verdict = replace(verdict, reasons=second.reasons)
    pose, motions = _polish(verdict.pose, scans, level), verdict.motions
    if known:
        pose = held_back(pose, given, motions)
    if swapped:
        pose = np.linalg.inv(pose)
        motions = tuple(
            replace(x, axis=pose[:3, :3] @ x.axis, point=transform(pose, x.point[None])[0])
            for x in motions
        )
    reasons = (*verdict.reasons, "mirror") if mirrored else verdict.reasons
    return replace(verdict, pose=pose, motions=motions, reasons=reasons)


def _voxel(scans: list[Scan], size: int, smaller: float, larger: float) -> float:
    """One voxel for both scans, from those that leave each with ``size`` points."""
    # A volume's points multiply faster than a surface's as voxels shrink.
    cap = scans[1].voxel_for(_LARGER * size) if larger > smaller * _LARGER ** (1 / 3) else 0.0
    return max(smaller, cap, scans[1].finest)


def _contest(moving: Surface, fixed: Surface, matches: Matches, earlier: Array) -> Contest:
    """The finalists. The first two come from the given pose, which is the first ``earlier`` one."""
    starts = np.vstack([matches.proposals(_PROPOSALS), along_axes(moving, fixed)])
    leaders = Contest(starts, moving.sample(_HEAT), fixed, matches).leaders(_FINALISTS)
    # Wide pairing can drag partly overlapping scans out of a pose that was nearly right.
    pulled = refine(earlier[:1], moving, fixed, *_WIDE)
    poses = refine(np.vstack([pulled, earlier, leaders]), moving, fixed, *_CLOSER)
    return Contest(poses, moving.sample(_FINAL), fixed, matches)


def _judged(contest: Contest, known: bool, stiffness: float) -> Verdict:
    best, nearest = int(contest.merit.argmax()), int(contest.as_good(1, 0))
    verdict = contest.verdict(nearest if known else best, known, stiffness)
    # In doubt, nothing speaks for moving the cloud.
    if verdict.reasons and not known and contest.as_good(nearest, best):
        verdict = contest.verdict(nearest, known, stiffness)
        return replace(verdict, reasons=verdict.reasons or ("symmetry",))
    return verdict


def _is_mirrored(contest: Contest, matches: Matches, reflected: Matches) -> bool:
    """A room's floor and walls also fit upside down, so only the reflection itself can tell."""
    share = matches.support(contest.poses).max() / len(matches)
    if reflected.support(poses := reflected.proposals(_FINALISTS)).max() <= share * len(reflected):
        return False
    moving = replace(contest.moving, records=-contest.moving.records)
    other = Contest(
        refine(poses, moving, contest.fixed, *_CLOSER), moving, contest.fixed, reflected
    )
    verdict = other.verdict(int(other.fit.argmax()), False, 0.0)
    return other.fit.max() > _MIRROR_FIT * contest.fit.max() and "overlap" not in verdict.reasons


def _polish(pose: Array, scans: list[Scan], level: list[tuple[Surface, Surface, Array]]) -> Array:
    """Fit the scans' own points. Where those are rough, fit the means of smaller voxels."""
    (_, moving, shares), (_, fixed, _) = level
    poses = refine(pose[None], moving := moving.sample(_LAST[0], shares), fixed, *_LAST)
    pairs = pair(poses, moving.sample(_FINAL), fixed, fixed.voxel)
    heights = pairs.heights[pairs.rows >= 0]
    voxel = max(fixed.voxel / _SMALLER, *(scan.finest for scan in scans))
    if len(heights) and np.median(heights) > _ROUGH * fixed.voxel and voxel < _FINER * fixed.voxel:
        moving, fixed = ordered_map(lambda scan: scan.thinned(voxel)[0], scans)
        poses = refine(poses, moving, fixed, *_LAST_ROUGH)
    return poses[0]
