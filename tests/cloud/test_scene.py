"""Thinning a scene, and taking it apart into planes and objects."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import eigenlens as el
from eigenlens.cloud import Cloud, downsample, fit_plane, objects, oriented_box, planes
from tests.cloud.shapes import (
    THINGS,
    UTM,
    crate,
    degrees_between,
    rng,
    sphere,
    tabletop,
    tube,
    turned,
    wavy,
)

UP = np.array([0, 0, 1.0])


@given(seed=st.integers(0, 999), size=st.integers(1, 400), voxel=st.sampled_from([0.03, 0.4, 9]))
def test_downsample_gives_each_cubes_mean_at_any_offset(seed, size, voxel):
    points = rng(seed).normal(size=(size, 3))
    cubes = np.floor((points - points.min(axis=0)) / voxel + 0.5)
    means = pd.DataFrame(points).groupby(list(cubes.T), sort=False).mean()
    assert_allclose(downsample(points, voxel), means, atol=1e-12)
    assert_allclose(downsample(points + UTM, voxel) - UTM, means, atol=1e-8)


def test_downsample_averages_colours_keeps_labels_and_skips_missing_points():
    points = [[0, 0, 0], [np.nan, 0, 0], [0.2, 0, 0], [1e9, 0, 0]]
    fields = dict.fromkeys(["red", "green", "blue"], np.uint8([250, 0, 254, 7]))
    thinned = downsample(Cloud(points, fields | {"label": [1, 2, 5, 9]}), 1)
    assert_allclose(thinned.points[:, 0], [0.1, 1e9])
    assert (thinned.colors[:, 0].tolist(), thinned.fields["label"].tolist()) == ([252, 7], [1, 9])
    assert downsample(np.full((2, 3), np.nan), 1).shape == (0, 3)
    with pytest.raises(el.InputError, match="too far"):
        downsample([[0, 0, 0], [3e38, 0, 0]], 1)


@pytest.mark.parametrize("offset", [0, UTM])
def test_planes_gives_the_six_sides_of_a_room_and_nothing_else(offset):
    walls, normals = crate(12_000, [6, 4, 3])
    walls += rng().normal(0, 0.005, walls.shape)
    found = planes(
        turned(np.vstack([walls, sphere(2000), rng().uniform(-1, 1, (900, 3))])) + offset
    )
    assert len(found) == 6
    assert np.sum([plane.inliers for plane in found], axis=0).max() == 1
    for plane in found:
        side = np.median(normals[plane.inliers[:12_000]], axis=0)
        assert degrees_between(plane.normal, turned(side)) < 0.1
        assert plane.inliers[:12_000][(normals == side).all(axis=1)].mean() > 0.95


@pytest.mark.parametrize(
    "points",
    [sphere(5000), tube(0), wavy(5000), rng().random((5000, 3)), rng().normal(size=(300, 3))],
)
def test_round_things_and_dust_have_no_planes(points):
    assert planes(points) == []


@pytest.mark.parametrize("seed", range(10))
def test_a_plane_with_a_twentieth_of_the_points_is_found_in_dust(seed):
    points = rng(seed).uniform(-5, 5, (20_000, 3))
    points[:1000, 2] = rng(seed).normal(0, 0.01, 1000)
    plane = fit_plane(turned(points, seed), robust=True)
    assert degrees_between(plane.normal, turned(UP, seed)) < 0.2
    assert not plane.thick


@pytest.mark.parametrize(("seed", "scale"), [(0, 1), (1, 1e-2), (2, 1e3)])
def test_objects_are_boxed_upright_in_any_frame_and_unit(seed, scale):
    points, owners = tabletop(seed)
    found = objects(turned(points, seed) * scale + UTM)
    assert len(found) == len(THINGS)
    for number, (thing, (x, y, angle, *sides)) in enumerate(zip(found, THINGS, strict=True), 1):
        assert_allclose(thing.extents / scale, sides, atol=0.012)
        assert_allclose(
            (thing.center - UTM) / scale, turned([x, y, sides[2] / 2], seed), atol=0.005
        )
        assert thing.axes[2] @ turned(UP, seed) > 0.9999
        assert degrees_between(thing.axes[0], turned([np.cos(angle), np.sin(angle), 0], seed)) < 2
        assert (owners[thing.indices] == number).all()
        assert len(thing.indices) > 0.9 * np.sum(owners == number)


def test_rounded_coordinates_do_not_split_a_table_into_terraces():
    points, owners = tabletop()
    points = np.round(points * 300)
    assert planes(points)[0].inliers[owners == 0].mean() > 0.99
    assert_allclose([x.extents / 300 for x in objects(points)], THINGS[:, 3:], atol=0.015)


def test_a_large_cloud_is_thinned_alike_when_its_table_grows():
    points = rng().permutation(np.indices((50, 50, 40)).reshape(3, -1).T)
    assert_allclose(downsample(np.vstack([points, points + 0.2]), 1), points + 0.1, atol=1e-9)


def test_a_low_rough_strip_of_wall_is_a_plane():
    strip = rng().random((6000, 3)) * [30, 0, 1.5]
    strip[:, 1] = 0.06 * np.sign(np.sin(strip[:, 0] * 3))
    (wall,) = planes(strip + rng().normal(0, 0.02, strip.shape))
    assert (wall.inliers.mean() > 0.95, wall.thick) == (True, False)


def test_a_crate_that_hides_the_tables_edge_is_an_object():
    points, owners = tabletop()
    hidden = (owners == 0) & (points[:, 0] < 0.55)
    assert len(objects(points[~hidden])) == 3


def test_objects_that_touch_in_a_depth_image_are_parted_unless_a_gap_is_given():
    v, u = np.mgrid[-90:90, -120:120] / 300
    rays, normal = np.dstack([u, v, np.ones_like(u)]), np.array([0, -0.6, -0.8])
    depth = -0.6 / (rays @ normal)
    for x in -0.06, 0.06:  # Two balls of radius 0.06 on the table.
        centre = np.array([x, 0, 0.75]) + 0.06 * normal
        a, b = np.vecdot(rays, rays), rays @ centre
        room = b**2 - a * (centre @ centre - 0.06**2)
        depth = np.where(room > 0, (b - np.sqrt(np.abs(room))) / a, depth)
    image = rays * (depth + rng().normal(0, 3e-4, depth.shape))[..., None]
    assert_allclose(sorted(x.center[0] for x in objects(image)), [-0.06, 0.06], atol=0.005)
    assert len(objects(image, gap=0.01)) == 1


def test_a_camera_that_sees_more_floor_than_table_finds_the_things_on_the_table():
    floor = rng(1).random((30_000, 3)) * [4, 3, 0.003] - [1, 1, 0.7]
    found = objects(np.vstack([tabletop()[0], floor])[:, [1, 2, 0]])
    assert_allclose([x.extents for x in found], THINGS[:, 3:], atol=0.012)
    # So low, it is a crate with things on it.
    (heap,) = objects(np.vstack([tabletop()[0], floor + 0.55 * UP])[:, [1, 2, 0]])
    assert_allclose(heap.extents, [2, 1.2, 0.25], atol=0.012)


@pytest.mark.parametrize("pitch", [0, 0.2])
def test_a_roof_with_more_points_than_the_ground_around_it_is_an_object(pitch):
    x, y = rng().uniform(-30, 30, (2, 30_000))
    z = ((abs(x) < 27) & (abs(y) < 25)) * (12 - pitch * abs(x)) + rng(1).normal(0, 0.02, len(x))
    (house,) = objects(np.column_stack([x, y, z]) + UTM)
    assert_allclose(house.extents[:2], [54, 50], atol=0.2)
    assert house.support.point[2] == pytest.approx(UTM[2], abs=0.01)


def test_a_roof_with_things_on_it_and_a_lower_wing_is_no_support():
    x, y = rng().uniform(-40, 40, (2, 40_000))
    hall, wing = (abs(x) < 27) & (abs(y) < 30), (abs(x) < 37) & (abs(y) < 35)
    z = 7 * wing + 3 * hall + 2 * (hall & (x % 12 < 3) & (y % 12 < 3))
    found = objects(np.column_stack([x, y, z + rng(1).normal(0, 0.02, len(x))]))
    assert found[0].support.point[2] == pytest.approx(0, abs=0.01)


def test_a_terrace_with_more_points_below_than_above_faces_up():
    points, owners = tabletop()
    slope = rng().random((2 * np.count_nonzero(owners), 3)) * [2, 1.2, -0.5]
    assert objects(np.vstack([points, slope]))[0].support.normal[2] > 0.99


def test_an_empty_table_is_no_object_on_the_floor():
    floor = rng(1).random((6000, 3)) * [4, 3, 0.003] - [1, 1, 0.7]
    hidden = (np.abs(floor[:, :2] - [1, 0.6]) < [1, 0.6]).all(axis=1)
    assert objects(np.vstack([tabletop()[0][:12_000], floor[~hidden]])) == []


def test_scan_lines_that_lie_wider_apart_than_the_gap_are_one_object():
    lines = np.mgrid[0.8:1.1:60j, 1.0:1.1:3j, 0.15:0.15:1j].reshape(3, -1).T
    points = np.vstack([tabletop()[0], lines - [0, 0.95, 0]])
    assert len(objects(points)) == 4
    assert len(objects(points, gap=0.03)) == 6


def test_uneven_ground_around_a_field_is_no_second_plane():
    ground = rng().random((12_000, 3)) * [100, 100, 0]
    x, y, _ = ground.T
    ground[:, 2] = (x > 42) * 2 * np.sin(x / 6) * np.cos(y / 5) + rng().normal(0, 0.02, len(x))
    assert max(plane.threshold for plane in planes(ground)) < 0.5


def test_a_wall_is_no_object_and_the_options_are_used():
    points = tabletop()[0]
    wall = rng().random((15_000, 3)) * [2, 0.002, 1.5] + [0, 1.15, 0]
    assert len(objects(np.vstack([points, wall]))) == 3
    assert len(objects(points, gap=1)) == 1
    assert len(objects(points, min_points=1000)) == 2
    assert objects(points[:12_000]) == []
    with pytest.raises(el.InputError, match="no plane"):
        objects(sphere(500))


@given(seed=st.integers(0, 999), size=st.integers(1, 60))
def test_an_upright_box_holds_its_points_and_no_turn_makes_it_smaller(seed, size):
    points, up = rng(seed).normal(size=(size, 3)) * [3, 2, 1], turned(UP, seed)
    box = oriented_box(points + UTM, up=7 * up)
    assert_allclose(box.axes[2], up, atol=1e-12)
    assert np.linalg.det(box.axes) == pytest.approx(1)
    assert (np.abs((points + UTM - box.center) @ box.axes.T) <= box.extents / 2 + 1e-7).all()
    turns = Rotation.from_euler("z", np.linspace(0, np.pi / 2, 50)[:, None]).as_matrix()
    volumes = np.ptp(points @ (turns @ box.axes).mT, axis=1).prod(axis=1)
    assert box.volume <= volumes.min() + 1e-6


def test_kitti_has_a_road_and_then_walls(shared_data):
    scan = el.cloud.read(shared_data / "point_clouds" / "kitti_000000.bin")
    road, *others = planes(scan)
    assert degrees_between(road.normal, UP) < 2
    assert degrees_between(others[0].normal, UP) > 85
    assert all(plane.threshold < 0.3 and not plane.thick for plane in [road, *others])
    moved = planes(scan.points + UTM)
    assert_array_equal(moved[0].inliers, road.inliers)
    for _ in range(3):
        plane = fit_plane(scan, robust=True)
        assert plane.thick or plane.threshold < 0.3
        scan = scan.select(~plane.inliers)


def test_the_mug_stands_on_the_table(shared_data):
    scene = el.cloud.read(shared_data / "point_clouds" / "table_scene_mug_stereo_textured.pcd")
    assert len(planes(scene)) == 2  # The table and the wall, and no side of the mug.
    (mug,) = objects(scene)
    assert_array_equal(mug.axes[2].round(9), mug.support.normal.round(9))
    assert mug.support.distances(mug.corners).min() == pytest.approx(0, abs=1e-9)
    assert ((mug.extents > 0.06) & (mug.extents < 0.14)).all()
