"""Alignment of real scans from random poses, beside Open3D and KISS-Matcher.

    python benchmarks/cloud_align.py [CONF ...] [--data FOLDER] [--every N] [--no-peers]

A CONF file is Stanford's list of range scans with their poses. Every two scans of which one lies
on the other by 35% or more are a pair. The LiDAR and room pairs of the reference data follow.
Peers are given a voxel size, and their input in their own types. Open3D runs its tutorial's
pipeline: downsample, normals, FPFH, RANSAC, and point-to-plane ICP, all on the thinned clouds.
KISS-Matcher gives a coarse pose, with no ICP.
"""

import argparse
import os
from functools import partial
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path

import numpy as np
from harness import duration, measure, print_header, print_row
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import eigenlens as el
from eigenlens.cloud.geometry import transform

LEAST_OVERLAP, RIGHT_DEG = 0.35, 2.0
# In metres, for Stanford's models: how near a point overlaps, and the peers' voxel.
NEAR, VOXEL = 0.002, 0.005
SCENES = {
    "LiDAR": ("lidar_source.ply", "lidar_target.ply", "lidar_pose.txt", 0.5),
    "Rooms": ("room_scan2.pcd", "room_scan1.pcd", "room_pose.txt", 0.2),
}


def pose(turn, shift):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = turn.as_matrix(), shift
    return matrix


def stanford_pairs(conf):
    """Source, target and the true pose of each pair that overlaps enough."""
    scans = []
    for words in map(str.split, conf.read_text().splitlines()):
        if words[:1] == ["bmesh"] and (conf.parent / words[1]).exists():
            numbers = np.array(words[2:], float)
            placed = pose(Rotation.from_quat(numbers[3:]).inv(), numbers[:3])
            points = el.cloud.read(conf.parent / words[1]).points
            scans.append(
                (points, placed, KDTree(el.cloud.downsample(transform(placed, points), NEAR)))
            )
    for (source, one, first), (target, other, second) in combinations(scans, 2):
        gaps = (a.query(b.data, 1, 0, 2, NEAR)[0] for a, b in ((first, second), (second, first)))
        if max(np.isfinite(x).mean() for x in gaps) >= LEAST_OVERLAP:
            yield source, target, np.linalg.inv(other) @ one


def scene_pairs(folder, source, target, truth):
    source, target = (el.cloud.read(folder / name).points for name in (source, target))
    truth = np.loadtxt(folder / truth)
    return [(source, target, truth), (target, source, np.linalg.inv(truth))] * 3


def ours(source, target, _):
    def call():
        found = el.cloud.align(source, target)
        return found.matrix, found.ambiguous

    return call


def open3d(source, target, voxel):
    import open3d as o3d

    steps, search = o3d.pipelines.registration, o3d.geometry.KDTreeSearchParamHybrid
    clouds = [o3d.geometry.PointCloud(o3d.utility.Vector3dVector(x)) for x in (source, target)]
    checks = [
        steps.CorrespondenceCheckerBasedOnEdgeLength(0.9),
        steps.CorrespondenceCheckerBasedOnDistance(1.5 * voxel),
    ]

    def call():
        thinned = [cloud.voxel_down_sample(voxel) for cloud in clouds]
        for cloud in thinned:
            cloud.estimate_normals(search(2 * voxel, 30))
        features = [steps.compute_fpfh_feature(x, search(5 * voxel, 100)) for x in thinned]
        rough = steps.registration_ransac_based_on_feature_matching(
            *(*thinned, *features, True, 1.5 * voxel),
            checkers=checks,
            criteria=steps.RANSACConvergenceCriteria(100_000, 0.999),
        )
        to_planes = steps.TransformationEstimationPointToPlane()
        found = steps.registration_icp(*thinned, voxel, rough.transformation, to_planes)
        return found.transformation, False

    o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
    return call


def kiss_matcher(source, target, voxel):
    import kiss_matcher as kiss

    # It refuses voxels below 5 mm, so the clouds are scaled to suit one of 30 cm.
    scale = 0.3 / voxel
    clouds = [(scale * x).astype("f4") for x in (source, target)]

    def call():
        found = kiss.KISSMatcher(kiss.KISSMatcherConfig(0.3)).estimate(*clouds)
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = found.rotation, np.ravel(found.translation) / scale
        return matrix, not found.valid

    return call


def compare(name, pairs, voxel, methods):
    for label, method in methods.items():
        random, rows = np.random.default_rng(0), []
        method(*pairs[0][:2], voxel)()  # Imports and compilation are not part of the job.
        for source, target, truth in pairs:
            start = pose(Rotation.random(None, random), random.normal(size=3) * source.std())
            run = measure(method(transform(start, source), target, voxel), 0.15)
            left = run.result[0] @ start @ np.linalg.inv(truth)
            angle = np.degrees(np.arccos(np.clip((np.trace(left[:3, :3]) - 1) / 2, -1, 1)))
            rows.append((run.seconds, run.megabytes, angle, run.result[1]))
        seconds, megabytes, angles, flagged = np.array(rows).T
        right = angles < RIGHT_DEG
        counts = (
            f"{right.sum()} of {len(rows)}",
            int(flagged.sum()),
            np.sum(~right & (flagged == 0)),
        )
        typical = f"{np.median(angles):.2f}°", duration(np.median(seconds))
        print_row([name, label, *counts, *typical, f"{megabytes.max():.0f} MB"])


if __name__ == "__main__":
    shared = Path(os.environ.get("EIGENLENS_TEST_DATA", "../shared/data")) / "point_clouds"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conf", nargs="*", type=Path)
    parser.add_argument("--data", type=Path, default=shared)
    parser.add_argument("--every", type=int, default=1, help="use only every N-th pair")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    peers = {"Open3D": open3d, "KISS-Matcher": kiss_matcher}
    peers = {x: y for x, y in peers.items() if find_spec(y.__name__) and not options.no_peers}
    run = partial(compare, methods={"eigenlens": ours, **peers})
    names = "Within 2°", "Flagged", "Wrong, unflagged", "Median error", "Median time", "Memory"
    print_header("Scans", "Method", *names)
    for conf in options.conf or [options.data / "bun.conf"]:
        run(conf.stem, list(stanford_pairs(conf))[:: options.every], VOXEL)
    for name, (*files, voxel) in () if options.conf else SCENES.items():
        run(name, scene_pairs(options.data, *files)[:: options.every], voxel)
