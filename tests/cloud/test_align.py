"""Alignment recovers planted and published poses, and says when it cannot."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import eigenlens as el
from eigenlens.cloud import Cloud, align
from tests.cloud.shapes import UTM, crate, potato, rng, sphere, turned, wavy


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


def tube(seed):
    angle, height = rng(seed).uniform(0, 2 * np.pi, (2, 1500))
    return np.column_stack([np.cos(angle), np.sin(angle), height])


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


def test_unrelated_clouds_overlap_poorly():
    found = align(potato(1500), wavy(1500))
    assert found.reasons == ("overlap",)


def test_a_mirror_image_is_not_reflected_into_place():
    found = align(potato(3000) * [1, 1, -1], potato(3000))
    assert np.linalg.det(found.matrix) == pytest.approx(1)
    assert found.rms > 0.01


def test_too_few_points_are_refused():
    with pytest.raises(el.InputError, match="source has 1 distinct"):
        align(np.ones((9, 3)), potato(50))


@pytest.mark.parametrize("seed", range(2))
def test_the_bunny_scans_meet_at_the_published_pose(shared_data, seed):
    folder = shared_data / "point_clouds"
    line = next(x for x in (folder / "bun.conf").read_text().splitlines() if "bun045" in x)
    shift, quaternion = np.split(np.array(line.split()[2:], float), [3])
    source, target = (el.cloud.read(folder / f"bun{x}.ply").points for x in ("045", "000"))
    start = Rotation.random(None, seed)
    found = align(start.apply(source), target)
    left = Rotation.from_matrix(found.matrix[:3, :3]) * start * Rotation.from_quat(quaternion)
    assert np.degrees(left.magnitude()) < 0.5
    assert np.linalg.norm(found.matrix[:3, 3] - shift) < 0.001
    assert not found.ambiguous
