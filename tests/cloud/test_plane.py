"""Planes: planted, published and real."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import eigenlens as el
from eigenlens.cloud import Cloud, fit_plane
from tests.cloud.shapes import UTM, degrees_between, rng, turned

UP = np.array([0, 0, 1.0])


def sheet(size, noise, width=10.0, seed=0):
    random = rng(seed)
    return np.column_stack([random.uniform(0, width, (size, 2)), random.normal(0, noise, size)])


def test_the_textbook_plane():
    random = rng(205)
    xy = random.uniform(-3, 3, (400, 2))
    plane = fit_plane(np.column_stack([xy, xy @ [0.3, 0.1] + 0.12 * random.standard_normal(400)]))
    assert_allclose(plane.normal, [-0.2880, -0.0958, 0.9528], atol=5e-5)
    assert_allclose(plane.eigenvalues, [3.2716, 3.1348, 0.0138], atol=5e-5)
    assert degrees_between(plane.normal, [0.3, 0.1, -1]) == pytest.approx(0.120, abs=5e-4)
    assert not plane.thick


@given(seed=st.integers(0, 999), size=st.integers(4, 300), noise=st.sampled_from([1e-6, 0.1]))
def test_the_plane_is_the_svds_at_any_offset(seed, size, noise):
    points = turned(sheet(size, noise, seed=seed), seed) + UTM
    centred = points - UTM
    centred -= centred.mean(axis=0)
    _, lengths, vectors = np.linalg.svd(centred, full_matrices=False)
    plane = fit_plane(points)
    assert degrees_between(plane.normal, vectors[2]) < 1e-8
    assert_allclose(plane.eigenvalues, lengths**2 / (size - 1), rtol=1e-7)
    assert plane.rms == pytest.approx(lengths[2] / np.sqrt(size), rel=1e-4)
    assert_allclose(plane.distances(points), points @ plane.normal + plane.offset, atol=1e-8)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
@pytest.mark.parametrize("height", [0.5, 5])
@pytest.mark.parametrize("share", [0.15, 0.5, 0.95])
def test_a_planted_plane_is_found_among_clutter_with_its_noise(share, height, scale):
    size = int(3000 * share)
    clutter = rng(1).uniform([0, 0, -0.2 * height], [10, 10, height], (3000 - size, 3))
    points = turned(np.vstack([sheet(size, 0.005), clutter])) * scale + UTM
    plane = fit_plane(points, robust=True)
    assert degrees_between(plane.normal, turned(UP)) < 0.05
    assert plane.threshold == pytest.approx(0.015 * scale, rel=0.4)
    assert plane.inliers[:size].mean() > 0.98
    assert_array_equal(plane.inliers, np.abs(plane.distances(points)) <= plane.threshold)
    assert not plane.thick


@pytest.mark.parametrize("size", [8, 40, 400, 5000])
def test_a_clean_plane_keeps_nearly_all_its_points(size):
    for seed in range(3):
        assert fit_plane(sheet(size, 0.1, seed=seed), robust=True).inliers.mean() >= 0.75


def test_the_plane_with_most_points_beats_a_thinner_one_a_pile_and_a_wire():
    wall = sheet(1000, 0, seed=1)[:, ::-1]
    wire = np.outer(np.linspace(0, 5, 1000), [1, 1, 1])
    points = np.vstack([sheet(2000, 0.03), wall, wire, np.full((5000, 3), 4.0)])
    plane = fit_plane(points, robust=True)
    assert degrees_between(plane.normal, UP) < 0.2
    assert plane.inliers[:2000].mean() > 0.98


def test_exact_and_rounded_planes_are_kept_whole():
    clutter = rng(1).uniform(1, 9, (1000, 3))
    for floor in (sheet(2000, 0), np.round(sheet(2000, 0.015), 2)):
        plane = fit_plane(turned(np.vstack([floor, clutter])) + UTM, robust=True)
        assert plane.inliers[:2000].mean() > 0.98
        assert not plane.inliers[2000:].any()


def test_a_given_threshold_is_used():
    points = np.vstack([sheet(1000, 0.01), sheet(300, 0.01, seed=1) + 0.2 * UP, [[np.nan] * 3]])
    assert fit_plane(points, True, threshold=0.06).inliers.sum() == 1000
    assert fit_plane(points, True, threshold=0.5).inliers.sum() == 1300


def test_a_few_far_points_make_a_plain_fit_thick():
    assert fit_plane(np.vstack([sheet(1000, 0.01), sheet(20, 0.01, seed=1) + UP])).thick


def test_the_normal_faces_the_sensor():
    assert fit_plane(Cloud(sheet(50, 0.01), viewpoint=(0, 0, -3))).normal[2] < -0.99


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(
    ("points", "message"),
    [
        (np.outer(np.arange(50), [1, 2, 3.3]) + UTM, "on a line"),
        (np.ones((9, 3)), "coincide"),
        (np.array([[0, 0, 0], [1, 0, 0], [np.nan, 1, 1]]), "2 among 3"),
    ],
)
def test_points_that_fix_no_plane_are_refused(points, message, robust):
    with pytest.raises(el.InputError, match=message):
        fit_plane(points, robust)


def test_the_road_lies_at_the_published_height_under_the_kitti_scanner(shared_data):
    scan = el.cloud.read(shared_data / "point_clouds" / "kitti_000000.bin")
    road = fit_plane(scan, robust=True)
    assert degrees_between(road.normal, UP) < 2
    assert road.offset == pytest.approx(1.73, abs=0.05)
    assert road.inliers.mean() > 0.35
    assert fit_plane(scan).thick


def test_the_whole_ground_is_found_under_a_forest(shared_data):
    forest = el.cloud.read(shared_data / "point_clouds" / "Megaplot.laz")
    assert fit_plane(forest, robust=True).inliers[forest.fields["classification"] == 2].all()


def test_the_table_is_found_under_the_mug(shared_data):
    scene = el.cloud.read(shared_data / "point_clouds" / "table_scene_mug_stereo_textured.pcd")
    table = fit_plane(scene, robust=True)
    assert table.rms < 0.002
    assert table.inliers.sum() > scene.valid.sum() / 2
    assert not table.inliers[~scene.valid].any()
    assert fit_plane(scene).thick
