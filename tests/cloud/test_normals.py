"""Normals against SciPy's exact neighbours and ``eigh``."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import eigenlens as el
from eigenlens.cloud import Cloud, estimate_normals
from tests.cloud.shapes import (
    UTM,
    crate,
    degrees_between,
    local_pca,
    potato,
    rng,
    sphere,
    turned,
    wavy,
)


def assert_matches_reference(points, k, radius=None, rows=slice(None)):
    found = estimate_normals(points, k, radius)
    normals, values, counts, untied, sharp = local_pca(points, k, radius, rows)
    sure = untied if radius else slice(None)
    assert_array_equal(found.counts[rows][sure], counts[sure])
    assert (np.abs(found.eigenvalues[rows] - values) <= 1e-9 * values[:, :1])[untied].all()
    assert found.valid[rows][sharp].all()
    assert (degrees_between(found.normals[rows], normals)[sharp] < 0.01).all()
    return sharp


def uneven(size):
    """Density falls a millionfold from the middle, as around a scanner."""
    distance, angle = 10 ** rng().uniform(-2, 1, size), rng(1).uniform(0, 7, size)
    heights = 0.01 * distance * rng(2).normal(size=size)
    return np.column_stack([distance * np.cos(angle), distance * np.sin(angle), heights])


CLOUDS = {
    "surface": wavy(3000),
    "solid": rng().random((2000, 3)),
    "uneven": uneven(3000),
    "strays": np.vstack([wavy(2000), rng().normal(0, 50, (30, 3)), [[1e9, 0, 0]]]),
    "sorted": wavy(2000)[np.argsort(wavy(2000)[:, 0])],
    "repeats": np.vstack([wavy(1500), wavy(1500)[:300], np.full((200, 3), 0.5)]),
}


@pytest.mark.parametrize("shift", [0, UTM], ids=["origin", "utm"])
@pytest.mark.parametrize(
    ("k", "radius"), [(20, None), (4, None), (90, None), (None, 0.09), (12, 0.1)]
)
@pytest.mark.parametrize("name", CLOUDS)
def test_normals_match_the_reference(name, k, radius, shift):
    assert (
        assert_matches_reference(CLOUDS[name] + shift, k, radius, slice(None, None, 7)).mean() > 0.5
    )


@given(
    size=st.integers(1, 200),
    k=st.none() | st.integers(3, 60),
    step=st.sampled_from([1e-9, 0.02, 0.3]),
    scale=st.sampled_from([1e-30, 1.0, 1e30]),
)
def test_any_size_scale_and_rounding_matches_the_reference(size, k, step, scale):
    points = np.round(rng(size).random((size, 3)) / step) * step * scale
    assert_matches_reference(points, k, None if k else 0.47 * scale)


def test_a_dense_patch_at_map_coordinates_keeps_its_normals():
    patch = turned(wavy(4000) * 0.2)
    moved = estimate_normals(patch + UTM).normals
    assert degrees_between(moved, estimate_normals(patch).normals).max() < 0.01


def test_ties_on_a_grid_give_exactly_k_neighbours():
    grid = np.mgrid[:30, :30, :1].reshape(3, -1).T
    found = estimate_normals(grid, k=7)
    assert (found.counts == 7).all()
    assert_allclose(found.normals, np.tile([0, 0, 1], (900, 1)), atol=1e-12)
    # The radius includes points at exactly that distance.
    assert estimate_normals(grid, None, 1.0).counts.max() == 5


@pytest.mark.parametrize(("k", "radius"), [(20, None), (None, 0.01)])
def test_a_pile_of_duplicates_is_one_cheap_neighbourhood(k, radius):
    points = np.vstack([wavy(20_000), np.full((300_000, 3), 0.5)])  # 9e10 pairs if done plainly
    found = estimate_normals(points, k, radius)
    assert (found.counts[20_000:] == (k or 300_000)).all()
    assert not found.valid[20_000:].any()


@pytest.mark.parametrize(
    "points",
    [
        np.ones((50, 3)),
        np.outer(np.arange(50), [0.1, 0.2, 0.3]),
        np.outer(np.arange(50), [0.1, 0.2, 0.3]) + UTM,
        (np.outer(np.arange(50), [0.01, 0.02, 0.03]) + 100).astype("f4"),
        np.array([[0, 0, 0], [1, 2, 3.0]]),
        np.vstack([np.eye(3), -np.eye(3)]),
    ],
    ids=["repeated", "line", "line at utm", "float32 line", "two points", "isotropic"],
)
def test_no_plane_means_no_normal(points):
    found = estimate_normals(points)
    assert not found.valid.any()
    assert np.isnan(found.normals).all()


def test_a_radius_in_the_wrong_units_is_counted_and_a_better_one_suggested():
    millimetres = wavy(2000) * 1000
    found = estimate_normals(millimetres, radius=0.1)
    assert found.n_invalid == 2000
    again = estimate_normals(millimetres, radius=found.suggested_radius)
    assert (again.n_invalid, again.suggested_radius) == (0, None)


def test_points_that_are_not_finite_keep_their_place():
    points = wavy(500)
    points[::5, 1], points[1, 2] = np.nan, np.inf
    points.flags.writeable = False
    finite = np.isfinite(points).all(axis=1)
    found = estimate_normals(points)
    assert_array_equal(found.valid, finite)
    assert_array_equal(found.normals[finite], estimate_normals(points[finite]).normals)
    assert np.isnan(found.planarity[~finite]).all()
    for nothing in (points[::5], np.empty((0, 3))):
        assert estimate_normals(nothing, None, 1.0, consistent=True).n_invalid == len(nothing)
        assert estimate_normals(nothing).n_invalid == len(nothing)


def test_normals_face_the_viewpoint_the_sensor_a_direction_or_up():
    ball, centre = sphere(1000) + UTM, UTM
    for found in (
        estimate_normals(ball, viewpoint=centre),
        estimate_normals(Cloud(ball, viewpoint=centre)),
    ):
        assert (np.vecdot(found.normals, ball - centre) < -0.9).all()
    assert (estimate_normals(ball).normals[:, 2] >= 0).all()
    sideways = estimate_normals(Cloud(ball, viewpoint=centre), direction=(-2, 0, 0))
    assert (sideways.normals[:, 0] <= 0).all()


def test_an_exact_wall_gets_one_sign():
    wall = rng().random((500, 2)) @ [[0.6, 0.8, 0], [0, 0, 1]]
    assert np.ptp(estimate_normals(wall).normals, axis=0).max() < 1e-9


def test_consistent_normals_point_out_of_each_closed_piece():
    around, across = rng().uniform(0, 2 * np.pi, (2, 5000))
    ring = np.column_stack([np.cos(around), np.sin(around), 0 * around])
    tube = ring * np.cos(across)[:, None] + np.outer(np.sin(across), [0, 0, 1])
    faces, outward = crate(6000, [2, 1, 0.3])
    points = np.vstack([ring + 0.3 * tube, faces + 5, faces[:500] + 5, potato(2000) - 5])
    truth = np.vstack([tube, outward, outward[:500], sphere(2000)])
    found = estimate_normals(points + UTM, consistent=True)
    assert np.mean(np.vecdot(found.normals, truth) > 0) > 0.999


def test_consistent_normals_face_into_a_room_from_its_sensor():
    room = (rays := sphere(20_000)) / np.abs(rays).max(axis=1, keepdims=True)
    found = estimate_normals(Cloud(room, viewpoint=(0, 0, 0)), consistent=True)
    assert np.mean(np.vecdot(found.normals, rays) < 0) > 0.99


@pytest.mark.parametrize("bend", [-0.1, 0.1])
def test_consistent_normals_of_a_hill_or_a_valley_face_up(bend):
    flat = rng().uniform(-1, 1, (3000, 2))
    ground = np.column_stack([flat, bend * np.vecdot(flat, flat)])
    assert (estimate_normals(ground + UTM, consistent=True).normals[:, 2] > 0).all()


def test_features_tell_wires_floors_and_walls_apart():
    noise = rng().normal(size=(2000, 3))
    wire, floor, wall, bush = (
        estimate_normals(noise * scales, k=2000)
        for scales in ([1, 0.01, 0.001], [1, 1, 0.001], [1, 0.001, 1], [1, 1, 1])
    )
    assert wire.linearity.min() > 0.99
    assert min(floor.planarity.min(), bush.sphericity.min()) > 0.85
    assert_allclose([floor.verticality, 1 - wall.verticality, floor.curvature], 0, atol=1e-3)
    assert_allclose(bush.curvature, 1 / 3, atol=0.03)
    assert_allclose(bush.linearity + bush.planarity + bush.sphericity, 1)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (np.ones((3, 9)), {}, "transpose"),
        (np.ones((9, 4)), {}, r"\(9, 4\)"),
        ("scan.ply", {}, "el.cloud.read"),
        (np.ones((9, 3), complex), {}, "real numbers"),
        (wavy(9), {"k": 2}, "at least 3"),
        (wavy(9), {"k": 5.5}, "whole number"),
        (wavy(9), {"k": None}, "both None"),
        (wavy(9), {"radius": np.nan}, "above 0"),
        (wavy(9), {"viewpoint": (0, 0)}, "three finite"),
        (wavy(9), {"direction": (0, 0, 0)}, "nowhere"),
        (wavy(9), {"viewpoint": (0, 0, 1), "consistent": True}, "exclude"),
    ],
)
def test_bad_input_is_refused(points, options, message):
    with pytest.raises(el.InputError, match=message):
        estimate_normals(points, **options)


@pytest.mark.parametrize("shift", [0, UTM], ids=["as read", "utm"])
@pytest.mark.parametrize(
    ("name", "radius"),
    [("bunny_binary.ply", 0.004), ("kitti_000000.bin", 0.1), ("Megaplot.laz", 4)],
)
def test_real_scans_match_the_reference(shared_data, name, radius, shift):
    points = el.cloud.read(shared_data / "point_clouds" / name).points + shift
    assert assert_matches_reference(points, 20, None, slice(None, None, 40)).mean() > 0.95
    assert assert_matches_reference(points, None, radius, slice(None, None, 200)).mean() > 0.7


def test_consistent_normals_agree_with_those_published_for_the_kitten(shared_data):
    kitten = el.cloud.read(shared_data / "point_clouds" / "kitten.xyz")
    assert (np.vecdot(estimate_normals(kitten, consistent=True).normals, kitten.normals) > 0).all()
