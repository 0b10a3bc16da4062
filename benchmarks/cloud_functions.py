"""Single planes, boxes, normals and file formats, beside Open3D, laspy or plain NumPy.

    python benchmarks/cloud_functions.py [--only WORD ...]

Each case runs at two sizes, ten times apart. A cell gives time, peak memory and error; a ratio
above 1 means that eigenlens is faster. Peers get their input ready-made in their own types.
The error is the largest change of a coordinate for files, the angle in degrees from the planted
answer for planes and normals (the 95th percentile), and the excess volume for boxes.
"""

import argparse
import tempfile
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from harness import duration, measure, print_header, print_row
from scipy.spatial.transform import Rotation

import eigenlens as el

SIZES = 20_000, 200_000
SECONDS = 0.1
K = 30
TURN = Rotation.from_rotvec([0.3, -0.2, 0.5])
ROOM, RADII = np.array([9.0, 6.0, 3.0]), np.array([3.0, 2.0, 1.0])
NOISE = 0.002


@cache
def room(size):
    """The faces of a tilted room, with 40% of the points on its floor, and which those are."""
    random = np.random.default_rng(7)
    face = random.choice(6, size, p=[0.1, 0.1, 0.15, 0.15, 0.4, 0.1])
    points = random.random((size, 3))
    points[np.arange(size), face // 2] = face % 2
    return TURN.apply(points * ROOM + random.uniform(-NOISE, NOISE, (size, 3))), face == 4


@cache
def egg(size, seed=7):
    """An ellipsoid, all of whose points are corners of its hull, and its outward normals."""
    unit = np.random.default_rng(seed).normal(size=(size, 3))
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    return unit * RADII, unit / RADII


def degrees(found, expected, signed=False):
    cosines, sines = np.vecdot(found, expected), np.linalg.norm(np.cross(found, expected), axis=-1)
    return np.quantile(np.degrees(np.arctan2(sines, cosines if signed else np.abs(cosines))), 0.95)


def in_open3d(points):
    return o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points))


def peer_writer(points, path, encoding):
    if path.suffix in (".las", ".laz"):
        return partial(laspy_write, points, path)
    if path.suffix == ".csv":
        return partial(np.savetxt, path, points, "%.17g", ",", header="x,y,z", comments="")
    options = {"write_ascii": encoding == "ascii", "compressed": encoding == "binary_compressed"}
    return partial(o3d.io.write_point_cloud, path, in_open3d(points), **options)


def laspy_write(points, path):
    import laspy

    data = laspy.create(point_format=6)
    data.header.scales = np.full(3, 1e-8)
    data.x, data.y, data.z = points.T
    data.write(path)


def peer_read(path):
    if path.suffix in (".las", ".laz"):
        import laspy

        data = laspy.read(path)
        return data.xyz, [np.array(data[name]) for name in data.point_format.dimension_names]
    if path.suffix == ".csv":
        return np.loadtxt(path, delimiter=",", skiprows=1)
    if path.suffix == ".npy":
        return (points := np.load(path)), np.isfinite(points).all()
    if path.suffix == ".bin":
        rows = np.fromfile(path, "<f4").reshape(-1, 4)
        return rows[:, :3].astype(float), rows[:, 3].copy(), np.isfinite(rows).all()
    return o3d.io.read_point_cloud(path)


def single(size):
    """The room in float32's digits, which every writer can keep."""
    return room(size)[0].astype("f4").astype(float)


def writing(suffix, encoding, size):
    points, path = single(size), FOLDER / f"ours{suffix}"
    return (
        lambda: el.cloud.write(path, points, encoding=encoding),
        peer_writer(points, path.with_stem("theirs"), encoding),
        lambda _: np.abs(el.cloud.read(path).points - points).max(),
    )


def reading(suffix, encoding, size):
    points, path = single(size), FOLDER / f"input{suffix}"
    if suffix == ".npy":
        np.save(path, points)
    elif suffix == ".bin":
        np.column_stack([points, np.ones(size)]).astype("<f4").tofile(path)
    elif encoding == "mesh":
        faces = o3d.utility.Vector3iVector(np.arange(6 * size, dtype="i4").reshape(-1, 3) % size)
        o3d.io.write_triangle_mesh(path, o3d.geometry.TriangleMesh(in_open3d(points).points, faces))
    else:
        peer_writer(points, path, encoding)()
    return (
        lambda: el.cloud.read(path),
        lambda: peer_read(path),
        lambda cloud: np.abs(cloud.points - points).max(),
    )


def plane_error(plane):
    return degrees(plane.normal, TURN.apply([0, 0, 1]))


def plain_plane(size):
    points, on_floor = room(size)
    floor = np.resize(points[on_floor], (size, 3))

    def by_svd():
        centred = floor - floor.mean(axis=0)
        return np.std(centred @ np.linalg.svd(centred, full_matrices=False)[2][2])

    return lambda: el.cloud.fit_plane(floor), by_svd, plane_error


def robust_plane(threshold, size):
    points = room(size)[0]
    return (
        lambda: el.cloud.fit_plane(points, robust=True, threshold=threshold),
        partial(in_open3d(points).segment_plane, 3 * NOISE, 3, 1000),
        plane_error,
    )


def box(method, shape, size):
    points = shape(size)[0]
    volume = np.prod(ROOM + 2 * NOISE if shape is room else 2 * RADII)
    cloud = in_open3d(points)
    return (
        lambda: el.cloud.oriented_box(points, method),
        cloud.get_oriented_bounding_box
        if method == "pca"
        else cloud.get_minimal_oriented_bounding_box,
        lambda found: found.volume / volume - 1,
    )


def normals(size, k=None, within=False, consistent=False):
    points, expected = egg(size)
    radius = np.sqrt(16 * K / size) if within else None  # About K neighbours.

    def theirs():
        cloud = in_open3d(points)
        cloud.estimate_normals(search)
        if consistent:
            cloud.orient_normals_consistent_tangent_plane(12)

    if not within:
        search = o3d.geometry.KDTreeSearchParamKNN(k)
    elif k:
        search = o3d.geometry.KDTreeSearchParamHybrid(radius, k)
    else:
        search = o3d.geometry.KDTreeSearchParamRadius(radius)
    return (
        lambda: el.cloud.estimate_normals(points, k, radius, consistent=consistent),
        theirs,
        lambda found: degrees(found.normals, expected, signed=consistent),
    )


def cases():
    """Each case's name, its peer, and a function from a size to both calls and the error."""
    written = [("Open3D", ".ply", x) for x in ("binary", "ascii")]
    written += [("Open3D", ".pcd", x) for x in ("binary", "ascii", "binary_compressed")]
    written += [("Open3D", ".xyz", None), ("NumPy", ".csv", None)]
    written += [("laspy", ".las", None), ("laspy", ".laz", None)]
    read = [("Open3D", ".ply", "mesh"), ("NumPy", ".bin", None), ("NumPy", ".npy", None)]
    for verb, case, formats in (("write", writing, written), ("read", reading, written + read)):
        for peer, suffix, encoding in formats:
            yield f"{verb} {suffix} {encoding or ''}".strip(), peer, partial(case, suffix, encoding)
    yield "fit_plane", "NumPy", plain_plane
    yield "fit_plane, robust", "Open3D", partial(robust_plane, None)
    yield "fit_plane, robust, threshold given", "Open3D", partial(robust_plane, 3 * NOISE)
    yield "oriented_box, pca", "Open3D", partial(box, "pca", room)
    yield "oriented_box, minimal", "Open3D", partial(box, "minimal", room)
    # Open3D's search is quadratic in the hull's corners, and would take minutes on all the points.
    yield (
        "oriented_box, minimal, 2% as many on a hull",
        "Open3D",
        lambda size: box("minimal", egg, size // 50),
    )
    yield "estimate_normals, k", "Open3D", partial(normals, k=K)
    yield "estimate_normals, radius", "Open3D", partial(normals, within=True)
    yield "estimate_normals, k and radius", "Open3D", partial(normals, k=K, within=True)
    yield (
        "estimate_normals, consistent, 10% as many",
        "Open3D",
        lambda size: normals(size // 10, K, consistent=True),
    )


def compare(name, peer, case):
    for call in case(SIZES[0] // 10)[:2]:  # Imports and compilation are not part of the job.
        call()
    cells = [name, peer]
    for size in SIZES:
        *calls, error = case(size)
        ours, theirs = (measure(call, SECONDS) for call in calls)
        cells += [f"{duration(ours.seconds)}, {ours.megabytes:.0f} MB, {error(ours.result):.0e}"]
        cells += [f"{theirs.seconds / ours.seconds:.1f}x"]
    print_row(cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="words from the cases' names")
    words = parser.parse_args().only
    if find_spec("open3d"):
        import open3d as o3d
    print_header("Case", "Peer", *(x for size in SIZES for x in (f"{size:,} points", "Ratio")))
    with tempfile.TemporaryDirectory() as scratch:
        FOLDER = Path(scratch)
        for name, peer, case in cases():
            if find_spec(peer.lower()) and any(word in name for word in words):
                compare(name, peer, case)
