"""Boxes hold their points, are right-handed, and are as small as known answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import eigenlens as el
from eigenlens.cloud import oriented_box
from tests.cloud.shapes import UTM, crate, rng, sphere, turned


def assert_holds(box, points, slack=1e-8):
    assert_allclose(box.axes @ box.axes.T, np.eye(3), atol=1e-12)
    assert np.linalg.det(box.axes) == pytest.approx(1)
    for held in (points, box.corners):
        inside = (held - box.center) @ box.axes.T
        assert_allclose(
            [inside.max(axis=0), -inside.min(axis=0)], [box.extents / 2] * 2, atol=slack
        )


def test_the_textbook_box():
    covariance = [[3.0, 0.5, 0.1], [0.5, 1.2, 0.0], [0.1, 0.0, 0.15]]
    box = oriented_box(rng(2051).standard_normal((300, 3)) @ np.linalg.cholesky(covariance).T)
    assert_allclose(box.eigenvalues, [3.0672, 1.1108, 0.1488], atol=5e-5)
    assert_allclose(box.extents / 2, [5.6551, 2.8723, 1.0159], atol=5e-5)
    assert box.tied == []


@settings(max_examples=20)
@given(
    seed=st.integers(0, 999),
    size=st.integers(1, 40),
    scales=st.tuples(*[st.sampled_from([0, 1e-7, 1, 3])] * 3),
    turn=st.booleans(),
    shift=st.booleans(),
)
def test_minimal_holds_the_points_and_never_loses(seed, size, scales, turn, shift):
    points = rng(seed).random((size, 3)) * scales
    points = (turned(points, seed) if turn else points) + shift * UTM
    pca, minimal = oriented_box(points, "pca"), oriented_box(points, "minimal")
    assert_holds(pca, points)
    assert_holds(minimal, points)
    assert minimal.volume <= min(pca.volume, np.ptp(points, axis=0).prod()) * (1 + 1e-12)


def test_a_cube_has_tied_axes_and_a_minimal_box_of_about_one():
    cube = turned(rng().random((500, 3))) + UTM
    with pytest.warns(UserWarning, match='method="minimal"'):
        assert oriented_box(cube).tied == [("PC1", "PC2"), ("PC2", "PC3")]
    assert oriented_box(cube, "pca").volume > 1.3
    assert 0.96 < oriented_box(cube, "minimal").volume <= 1


def test_a_planted_crate_is_recovered():
    points = turned(crate(3000, [1, 3, 2])[0]) + UTM
    assert_allclose(oriented_box(points, "minimal").extents, [3, 2, 1], rtol=1e-6)


def test_a_tetrahedron_fits_the_cube_that_touches_only_its_edges():
    corners = turned(np.array([[0, 0, 0], [1, 1, 0], [1, 0, 1], [0, 1, 1.0]]))
    assert oriented_box(corners, "minimal").volume == pytest.approx(1, rel=1e-3)


def test_a_hull_with_thousands_of_corners():
    points = turned(sphere(5000) * [3, 2, 1])
    box = oriented_box(points, "minimal")
    assert_holds(box, points)
    assert 47 < box.volume <= 48


@pytest.mark.parametrize("method", ["pca", "minimal"])
@pytest.mark.parametrize("sides", [[4, 2, 0], [4, 0, 0], [0, 0, 0]], ids=["flat", "line", "point"])
def test_degenerate_clouds_get_zero_thickness(sides, method):
    points = turned(np.mgrid[:5, :5, :1].reshape(3, -1).T / 4 * sides) + UTM
    box = oriented_box(np.vstack([points, [[np.nan] * 3]]), method)
    assert_allclose(box.extents, sides, rtol=1e-7)
    assert box.volume == 0


def test_a_flat_square_gets_its_own_outline():
    square = turned(
        np.vstack([rng().random((200, 3)), np.mgrid[:2, :2, :1].reshape(3, -1).T]) * [1, 1, 0]
    )
    assert_allclose(oriented_box(square, "minimal").extents, [1, 1, 0])


def test_bad_input_is_refused():
    with pytest.raises(el.InputError, match="minimal"):
        oriented_box(np.eye(3), "tight")
    with pytest.raises(el.InputError, match="0 among 2"):
        oriented_box(np.full((2, 3), np.nan))
    with pytest.raises(el.InputError, match="too large"):
        oriented_box(np.eye(3) * 1e300)
