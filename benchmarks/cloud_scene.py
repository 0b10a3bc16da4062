"""Thinning a real scene of a million points and taking it apart, beside Open3D.

    python benchmarks/cloud_scene.py [--points N] [--only WORD ...] [--no-peers]

Each scan of the reference data is repeated with a little noise, up to the wanted size, and put at
map coordinates. Open3D gets its own type, local coordinates, and the thresholds, gap and number of
planes that eigenlens found. It takes planes by ``segment_plane`` with 1,000 trials, and objects by
that, ``voxel_down_sample``, ``cluster_dbscan`` and a box each; unthinned, it runs out of memory.
"""

import argparse
import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from harness import duration, measure, print_header, print_row

import eigenlens as el
from eigenlens.cloud.segmentation import FEWEST_POINTS, segment

UTM = np.array([5e5, 5e6, 100.0])
# Each scan, the noise of its copies, and a voxel.
SCANS = {
    "KITTI": ("kitti_000000.bin", 0.01, 0.1),
    "Room": ("room_scan1.pcd", 0.003, 0.05),
    "Table": ("table_scene_mug_stereo_textured.pcd", 0.0003, 0.005),
}
TRIALS = 1000


def thinning(points, cloud, voxel):
    return (
        lambda: f"{len(el.cloud.downsample(points, voxel)):,} points",
        lambda: f"{len(cloud.voxel_down_sample(voxel).points):,} points",
    )


def planes(points, cloud, _):
    thresholds = [plane.threshold for plane in el.cloud.planes(points)]

    def ours():
        found = el.cloud.planes(points)
        return (
            f"{sum(np.count_nonzero(x.inliers) for x in found) / len(points):.0%} on {len(found)}"
        )

    def theirs():
        rest = cloud
        for threshold in thresholds:
            rest = rest.select_by_index(rest.segment_plane(threshold, 3, TRIALS)[1], invert=True)
        return f"{1 - len(rest.points) / len(points):.0%} on {len(thresholds)}"

    return ours, theirs


def objects(points, cloud, _):
    scene = segment(points, None, None, None, FEWEST_POINTS)

    def theirs():
        inliers = cloud.segment_plane(scene.support.threshold, 3, TRIALS)[1]
        rest = cloud.select_by_index(inliers, invert=True).voxel_down_sample(scene.gap / 2)
        labels = np.array(rest.cluster_dbscan(scene.gap, 1))
        large = np.flatnonzero(np.bincount(labels) >= FEWEST_POINTS)
        parts = (rest.select_by_index(np.flatnonzero(labels == label)) for label in large)
        return f"{len([part.get_oriented_bounding_box(robust=True) for part in parts])} boxes"

    return lambda: f"{len(el.cloud.objects(points))} boxes", theirs


if __name__ == "__main__":
    folder = Path(os.environ.get("EIGENLENS_TEST_DATA", "../shared/data")) / "point_clouds"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--only", nargs="+", default=[""], help="words from the cases' names")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    if peer := find_spec("open3d") and not options.no_peers:
        import open3d as o3d
    print_header("Job", "Scan", "eigenlens", "Open3D", "Ratio")
    for name, (file, noise, voxel) in SCANS.items():
        scan = el.cloud.read(folder / file)
        local = np.resize(scan.points[scan.valid], (options.points, 3))
        local += np.random.default_rng(0).normal(0, noise, local.shape)
        cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(local)) if peer else None
        el.cloud.downsample(local[:9], voxel)  # Loading the kernels is not part of the job.
        for job, case in {"downsample": thinning, "planes": planes, "objects": objects}.items():
            if any(word in f"{job} {name}" for word in options.only):
                runs = [measure(x, 0.1) for x in case(local + UTM, cloud, voxel)[: 1 + bool(peer)]]
                cells = [f"{duration(x.seconds)}, {x.megabytes:.0f} MB, {x.result}" for x in runs]
                print_row([job, name, *cells, f"{runs[-1].seconds / runs[0].seconds:.1f}x"])
