"""Alignment recovers planted and published poses, and says when it cannot."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import eigenlens as el
from eigenlens.cloud import Cloud, align
from tests.cloud.shapes import UTM, crate, degrees_between, potato, rng, sphere, tube, turned, wavy


def test_an_exact_copy_returns_exactly_with_its_normals_and_sensor():
    target = potato(1500)
    source = Cloud(turned(target, 3) + UTM, viewpoint=UTM)
    source = source.with_fields(
        **dict(zip(["nx", "ny", "nz"], turned(sphere(1500), 3).T, strict=True))
    )
    found = align(source, target)
    assert (found.overlap, found.ambiguous) == (1, False)
    assert found.rms < 1e-8
    assert_allclose(found.matrix @ [*source.points[0], 1], [*target[0], 1], atol=1e-7)
    moved = found.apply(source)
    assert_allclose(moved.points, target, atol=1e-7)
    assert_allclose(moved.normals, sphere(1500), atol=1e-7)
    assert_allclose(moved.viewpoint, 0, atol=1e-7)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_noisy_partial_views_with_strays_are_aligned(scale):
    first, second = potato(6000, 1), potato(6000, 2)
    first = first[first[:, 0] > -1.0] + rng().normal(0, 0.003, (np.sum(first[:, 0] > -1.0), 3))
    target = np.vstack([second[second[:, 1] < 0.8], [[np.nan] * 3, [1e5, 0, 0]]]) * scale + UTM
    source = turned(np.vstack([first, rng().normal(0, 30, (20, 3))]), 5) * scale
    found = align(source, target)
    assert np.abs(found.apply(source)[:-20] - (first * scale + UTM)).max() < 0.01 * scale
    assert not found.ambiguous
    distances = KDTree(target[:-2]).query(found.apply(source))[0]
    paired = distances[distances <= found.tolerance]
    assert found.overlap == pytest.approx(len(paired) / len(source), abs=1e-3)
    assert found.rms == pytest.approx(np.sqrt(np.mean(paired**2)), rel=1e-2)


SYMMETRIC = {
    "crate": lambda seed: crate(1500, [3, 2, 1], seed)[0],
    "ellipsoid": lambda seed: sphere(1500, seed) * [3, 2, 1],
    "sphere": lambda seed: sphere(1500, seed),
    "tube": tube,
    "plane": lambda seed: rng(seed).random((1000, 3)) * [2, 1, 0],
    "line": lambda seed: rng(seed).random((200, 3)) * [1, 0, 0],
    "solid cube": lambda seed: rng(seed).random((500, 3)),
}


@pytest.mark.parametrize(
    ("name", "seed"), [*((name, 0) for name in SYMMETRIC), ("crate", 1), ("sphere", 1)]
)
def test_symmetric_shapes_fit_but_are_ambiguous(name, seed):
    found = align(turned(SYMMETRIC[name](seed), 2), SYMMETRIC[name](0))
    assert found.overlap > 0.95
    assert found.ambiguous
    assert "overlap" not in found.reasons


def test_a_copy_of_a_scatter_has_one_pose_and_a_fresh_draw_does_not():
    first, second = rng().normal(size=(2, 500, 3)) * [3, 2, 1]
    assert not align(turned(first), first).ambiguous
    assert align(turned(second), first).ambiguous


@pytest.mark.parametrize("size", [5, 10, 20])
def test_a_handful_of_targets_is_matched_point_for_point(size):
    for seed in range(4):
        first, second = rng(seed).normal(size=(2, size, 3)) * [3, 2, 1]
        assert_allclose(align(turned(first), first).apply(turned(first)), first, atol=1e-3)
        assert align(second, first).ambiguous


def test_a_mirrored_scan_and_the_other_half_of_a_room_are_flagged(shared_data):
    def points(name):
        return el.cloud.read(shared_data / "point_clouds" / name).points

    for source, target in ("bun000.ply", "bun090.ply"), *SCENES.values():
        assert "mirror" in align(points(source) * [1, 1, -1], points(target)).reasons
    for room, axis in (points("room_scan1.pcd"), 0), (points("room_scan2.pcd"), 1):
        half = room[:, axis] > np.median(room[:, axis])
        assert align(room[half], room[~half]).ambiguous


def test_unrelated_clouds_overlap_poorly():
    found = align(potato(1500), wavy(1500))
    assert found.reasons == ("overlap",)


def test_a_mirror_image_is_not_reflected_into_place():
    found = align(potato(3000) * [1, 1, -1], potato(3000))
    assert np.linalg.det(found.matrix) == pytest.approx(1)
    assert found.rms > 0.01
    assert "mirror" in found.reasons


def test_too_few_points_are_refused():
    with pytest.raises(el.InputError, match="source has 1 distinct"):
        align(np.ones((9, 3)), potato(50))


def pose(turn, shift):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = turn.as_matrix(), shift
    return matrix


def assert_pose(found, truth, degrees, distance):
    left = np.linalg.inv(truth) @ found
    assert np.degrees(Rotation.from_matrix(left[:3, :3]).magnitude()) < degrees
    assert np.linalg.norm(left[:3, 3]) < distance


def test_a_corridor_slides_along_its_length_and_an_initial_pose_holds_it():
    def corridor(seed):
        points, normals = crate(8000, [20, 2, 3], seed)
        return turned(points[normals[:, 0] == 0] + rng(seed).normal(0, 0.005, 3))

    along = turned([1, 0, 0])
    (motion,) = align(corridor(1), corridor(2)).motions
    assert (motion.kind, degrees_between(motion.axis, along) < 1) == ("slide", True)
    start = pose(Rotation.identity(), 2 * along + turned([0, 0.1, 0]))
    found = align(corridor(1), corridor(2), start)
    assert found.reasons == ("sliding",)
    assert_pose(found.matrix, pose(Rotation.identity(), 2 * along), 0.2, 0.05)


def test_a_tube_turns_about_its_axis():
    motions = align(turned(tube(1)), tube(0) + UTM).motions
    assert [motion.kind for motion in motions if degrees_between(motion.axis, [0, 0, 1]) < 2] in (
        ["turn", "slide"],
        ["slide", "turn"],
    )
    turn = next(motion for motion in motions if motion.kind == "turn")
    assert_allclose(turn.point[:2], UTM[:2], rtol=0, atol=0.05)


def test_an_initial_pose_settles_a_symmetry_and_a_wrong_one_is_doubted():
    half_turn = pose(Rotation.from_euler("z", np.pi), 0)
    rough = pose(Rotation.from_rotvec([0.05, 0.05, 0]), 0.1) @ half_turn
    found = align(crate(3000, [3, 2, 1], 1)[0], crate(3000, [3, 2, 1])[0], rough)
    assert_pose(found.matrix, half_turn, 0.3, 0.01)
    assert not found.ambiguous
    assert align(potato(3000, 1), potato(3000), half_turn).ambiguous


@pytest.mark.parametrize(
    ("initial", "message"),
    [(np.eye(3), "4 x 4"), (np.diag([2, 2, 2, 1]), "scales"), (np.tri(4), "transposed")],
)
def test_an_initial_pose_must_be_rigid(initial, message):
    with pytest.raises(el.InputError, match=message):
        align(potato(50), potato(50), initial)


@pytest.mark.parametrize("name", ["bun045", "bun090", "chin", "top3"])
def test_the_bunny_scans_meet_at_the_published_pose(shared_data, name):
    folder = shared_data / "point_clouds"
    line = next(x for x in (folder / "bun.conf").read_text().splitlines() if name in x)
    shift, quaternion = np.split(np.array(line.split()[2:], float), [3])
    source, target = (el.cloud.read(folder / f"{x}.ply").points for x in (name, "bun000"))
    start = Rotation.random(None, 0)
    found = align(start.apply(source), target)
    truth = pose(Rotation.from_quat(quaternion).inv(), shift)
    assert_pose(found.matrix @ pose(start, 0), truth, 0.5, 0.001)
    assert not found.ambiguous


SCENES = {
    "lidar": ("lidar_source.ply", "lidar_target.ply"),
    "room": ("room_scan2.pcd", "room_scan1.pcd"),
}


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("name", SCENES)
def test_lidar_scans_meet_from_the_scanned_the_registered_and_a_random_pose(
    shared_data, name, backwards
):
    folder = shared_data / "point_clouds"
    source, target = (el.cloud.read(folder / x).points for x in SCENES[name])
    truth = np.loadtxt(folder / f"{name}_pose.txt")
    if backwards:
        source, target, truth = target, source, np.linalg.inv(truth)
    for start in np.eye(4), truth, pose(Rotation.random(None, 1), UTM):
        found = align(source @ start[:3, :3].T + start[:3, 3], target)
        assert_pose(found.matrix @ start, truth, 0.5, 0.02)
        assert not found.ambiguous


def test_unrelated_real_scans_are_flagged(shared_data):
    names = "room_scan1.pcd", "lidar_source.ply", "bun000.ply", "kitten.xyz"
    clouds = [el.cloud.read(shared_data / "point_clouds" / name).points for name in names]
    for source, target in combinations([x / x.std(axis=0).max() for x in clouds], 2):
        assert align(source, target).ambiguous
