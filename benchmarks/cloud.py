"""Normals and radius features against Open3D, small_gicp, jakteristics and pgeof.

    python benchmarks/cloud.py [--set normals radius scale first] [--data FOLDER]

Every time includes building the index. Peers get their input ready-made in their own types, and
centred, without which some are wrong at map coordinates. The error is the share of sampled normals
that lie more than 0.01° from SciPy's exact neighbours and ``eigh``, where those are well defined.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from harness import duration, geometric_mean, measure, print_header, print_row
from scipy.spatial import KDTree

import eigenlens as el

K = 20
THREADS = os.cpu_count()
SCANS = {"Bunny": "bunny_binary.ply", "KITTI": "kitti_000000.bin", "Megaplot": "Megaplot.laz"}
# Radii that give a typical point about this many neighbours.
RADIUS_NEIGHBOURS = 30
CHECKED = 1000
REPEAT_SECONDS = 0.5


def surface(size, ordered=False):
    """A wavy sheet, shuffled or in the order of a k-d tree."""
    points = np.random.default_rng(0).random((size, 3))
    points[:, 2] = 0.05 * np.sin(12 * points[:, 0]) * np.cos(9 * points[:, 1]) + 1e-4 * points[:, 2]
    return points[KDTree(points, balanced_tree=False).indices] if ordered else points


def clouds(folder, size):
    for name, file in SCANS.items():
        if (folder / file).exists():
            yield name, el.cloud.read(folder / file).points
    yield f"Surface of {size:,}, shuffled", surface(size)
    yield f"Surface of {size:,}, in order", surface(size, ordered=True)


def open3d_normals(points, _):
    import open3d

    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))

    def call():
        cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(K))
        return np.asarray(cloud.normals)

    return call


def small_gicp_normals(points, _):
    import small_gicp

    cloud = small_gicp.PointCloud(points)

    def call():
        tree = small_gicp.KdTree(cloud, num_threads=THREADS)
        small_gicp.estimate_normals(cloud, tree, num_neighbors=K, num_threads=THREADS)
        return cloud

    return call


def jakteristics_features(points, radius):
    from jakteristics import compute_features

    names = ["nx", "ny", "nz", "linearity", "planarity", "surface_variation", "verticality"]
    return lambda: compute_features(points, radius, num_threads=THREADS, feature_names=names)


def pgeof_features(points, radius):
    import pgeof

    names = [
        "Normal_x",
        "Normal_y",
        "Normal_z",
        "Linearity",
        "Planarity",
        "Curvature",
        "Verticality",
    ]
    features = [getattr(pgeof.EFeatureID, name) for name in names]
    return lambda: pgeof.compute_features_selected(points, radius, len(points), features)


def our_features(points, radius):
    found = el.cloud.estimate_normals(points, None, radius)
    return found, found.linearity, found.planarity, found.curvature, found.verticality


def reference(points, tree, radius):
    """Sampled rows and their normals, wherever neighbourhood and normal are well defined."""
    rows, normals = [], []
    for row in np.random.default_rng(1).choice(len(points), CHECKED, replace=False):
        size = (
            K if radius is None else tree.query_ball_point(points[row], radius, return_length=True)
        )
        distances, near = tree.query(points[row], np.arange(1, size + 2))
        if size >= 4 and distances[-1] > (1 + 1e-6) * max(distances[-2], radius or 0):
            variances, vectors = np.linalg.eigh(np.cov((points[near[:-1]] - points[row]).T))
            if variances[1] - variances[0] > 1e-3 * variances[2]:
                rows.append(row)
                normals.append(vectors[:, 0])
    return rows, np.array(normals)


def cell(run, normals, rows, expected):
    cosines = np.abs(np.vecdot(normals[rows, :3], expected))
    sines = np.linalg.norm(np.cross(normals[rows, :3], expected), axis=1)
    wrong = np.mean(~(sines < cosines * np.radians(0.01)))
    return f"{duration(run.seconds)}, {run.megabytes:.0f} MB, {wrong:.1%}"


def compare(folder, size, peers, by_radius):
    peers = {name: prepare for name, prepare in peers.items() if find_spec(name)}
    print_header("Cloud", "eigenlens", *peers, "Ratio to the faster")
    ratios = []
    for name, points in clouds(folder, size):
        tree, centred, radius = KDTree(points), points - points.mean(axis=0), None
        if by_radius:
            reach = tree.query(points[:: len(points) // CHECKED], [RADIUS_NEIGHBOURS])[0]
            radius = float(f"{np.median(reach):.2g}")
            name += f", radius {radius:g}"
        checked = reference(points, tree, radius)

        def call(points=points, radius=radius):
            return (
                our_features(points, radius)[0] if radius else el.cloud.estimate_normals(points, K)
            )

        ours = measure(call, REPEAT_SECONDS)
        cells, fastest = [name, cell(ours, ours.result.normals, *checked)], np.nan
        for prepare in peers.values():
            run = measure(prepare(centred, radius), REPEAT_SECONDS)
            normals = run.result if isinstance(run.result, np.ndarray) else run.result.normals()
            cells.append(cell(run, normals, *checked))
            fastest = np.fmin(fastest, run.seconds)
        ratios.append(fastest / ours.seconds)
        print_row([*cells, f"{ratios[-1]:.1f}x" if peers else "-"])
    if peers:
        print_row(["Geometric mean", *[""] * (len(peers) + 1), f"{geometric_mean(ratios):.1f}x"])


def scale():
    def piled(points):
        points[: len(points) // 2] = points[-1]
        return points

    def strayed(points):
        points[0] = 1e12
        return points

    print_header("Cloud", "Neighbourhood", "Time", "Per point", "Memory with the input")
    cases = [(size, "", np.asarray) for size in (10**6, 5 * 10**6, 2 * 10**7)]
    cases += [(10**6, ", half of them one point", piled), (10**6, ", one far outlier", strayed)]
    for size, label, spoil in cases:
        points = spoil(surface(size))
        for k, radius in ((K, None), (None, np.sqrt(RADIUS_NEIGHBOURS / np.pi / size))):
            run = measure(
                lambda a=(points, k, radius): el.cloud.estimate_normals(*a).n_invalid, 0.3
            )
            memory = f"{run.megabytes + points.nbytes / 2**20:,.0f} MB"
            times = duration(run.seconds), f"{1e9 * run.seconds / size:.0f} ns"
            print_row([f"{size:,}{label}", f"k = {k}" if k else "radius", *times, memory])


def first_call():
    code = (
        "import time, numpy, eigenlens.cloud as cloud; start = time.perf_counter();"
        "cloud.estimate_normals(numpy.random.default_rng(0).random((100, 3)));"
        "print(time.perf_counter() - start)"
    )
    print_header("First call in a process", "Time")
    with tempfile.TemporaryDirectory() as cache:
        for label in ("Compiling, once per install", "Loading Numba and the cached kernels"):
            environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
            seconds = subprocess.check_output([sys.executable, "-c", code], env=environment)
            print_row([label, duration(float(seconds))])


def main():
    sets = ["normals", "radius", "scale", "first"]
    data = os.environ.get("EIGENLENS_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", nargs="+", choices=sets, default=sets)
    parser.add_argument("--data", type=Path, default=Path(data, "point_clouds"))
    parser.add_argument("--size", type=int, default=10**6, help="points in the made-up surface")
    options = parser.parse_args()
    el.cloud.estimate_normals(surface(100))
    el.cloud.estimate_normals(surface(100), None, 0.3)
    if "normals" in options.set:
        peers = {"open3d": open3d_normals, "small_gicp": small_gicp_normals}
        compare(options.data, options.size, peers, by_radius=False)
    if "radius" in options.set:
        peers = {"jakteristics": jakteristics_features, "pgeof": pgeof_features}
        compare(options.data, options.size, peers, by_radius=True)
    if "scale" in options.set:
        scale()
    if "first" in options.set:
        first_call()


if __name__ == "__main__":
    main()
