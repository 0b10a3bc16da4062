"""``eigenlens cloud`` from end to end."""

from functools import partial

import laspy
import numpy as np
import pytest
from numpy.testing import assert_allclose

from eigenlens.cloud import Cloud, GeometryWarning, align, fit_plane, oriented_box, read, write
from tests.cloud.shapes import THINGS, UTM, potato, rng, sphere, tabletop, tube, turned


@pytest.fixture
def room(tmp_path):
    """600 points of floor, 200 of clutter above it, and one that was not measured."""
    floor = rng().uniform([0, 0, -0.005], [8, 5, 0.005], (600, 3))
    points = np.vstack([floor, rng(1).uniform(1, 4, (200, 3)), [[np.nan] * 3]]) + UTM
    write(tmp_path / "room.ply", Cloud(points, {"number": np.arange(801)}))
    return "room.ply"


def test_plane_suggests_robust_and_then_splits_the_cloud(cli, room):
    assert "--robust" in cli("cloud", "plane", room).out
    files = "--inliers", "in.las", "--outliers", "rest.pcd", "--out", "all.xyz"
    summary = cli("cloud", "plane", room, "--robust", "--json", *files).json
    assert [summary[x] for x in ("n_points", "n_inliers", "n_outliers")] == [801, 600, 200]
    assert_allclose(summary["normal"], [0, 0, 1], atol=1e-3)
    assert read("in.las").fields["number"].tolist() == list(range(600))
    assert read("rest.pcd").fields["number"].tolist() == list(range(600, 800))
    marked = read("all.xyz").fields
    assert (marked["inlier"] == (np.abs(marked["plane_distance"]) <= summary["threshold"])).all()


@pytest.mark.parametrize(
    ("call", "words", "doubt"),
    [
        (fit_plane, ["plane"], "thin plane"),
        (partial(fit_plane, robust=True), ["plane", "--robust"], "thick for"),
        (oriented_box, ["box"], "minimal"),
        (lambda x: align(x, x), ["align", "ball.npy"], "turn about"),
    ],
)
def test_a_doubt_is_a_warning_in_python_and_said_once_by_the_command(cli, call, words, doubt):
    np.save("ball.npy", ball := sphere(2000))
    with pytest.warns(GeometryWarning, match=doubt) as caught:
        call(ball)
    assert [warning.filename for warning in caught] == [__file__]
    run = cli("cloud", *words, "ball.npy")
    assert (" ".join(run.out.split()).count(doubt) > 0, run.err) == (True, "")


@pytest.mark.filterwarnings("error")
def test_a_sure_result_raises_no_warning():
    fit_plane(tabletop()[0], robust=True)
    align(turned(points := potato(3000)), points)


def test_box_warns_of_tied_axes(cli):
    np.save("cube.npy", turned(rng().random((500, 3))))
    assert "--method minimal" in cli("cloud", "box", "cube.npy").out
    summary = cli(
        "cloud", "box", "cube.npy", "--method", "minimal", "--json", "--out", "c.xyz"
    ).json
    assert summary["volume"] == pytest.approx(1, abs=0.04)
    assert np.loadtxt("c.xyz").tolist() == summary["corners"]


def test_normals_face_the_files_sensor_unless_told_otherwise(cli):
    write("ball.pcd", Cloud(sphere(500) - 3, viewpoint=(-3, -3, -3)))
    for flags, sign in (
        ([], -1),
        (["--consistent"], -1),
        (["--viewpoint", -3, -3, -3, "-k", 9], -1),
    ):
        assert (
            cli("cloud", "normals", "ball.pcd", "--out", "n.ply", "--features", *flags).status == 0
        )
        assert (sign * np.vecdot(read("n.ply").normals, sphere(500)) > 0.9).all()
    assert (read("n.ply").fields["neighbours"] == 9).all()


def test_a_radius_that_is_too_small_is_reported(cli, room):
    summary = cli("cloud", "normals", room, "--radius", 1e-4, "--json", "--page", "a.html").json
    assert (summary["k"], summary["n_invalid"]) == (None, 801)
    assert f"try {summary['suggested_radius']:g}" in summary["findings"][-1]["text"]


def test_align_writes_the_source_in_the_targets_coordinate_system(cli):
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.offsets, header.scales = UTM, np.full(3, 1e-5)
    las = laspy.LasData(header)
    las.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('LOCAL_CS["site"]'))
    las.xyz = potato(1000) + UTM
    las.write("target.las")
    write("source.ply", turned(potato(1000)))
    summary = cli("cloud", "align", "source.ply", "target.las", "--out", "m.las", "--json").json
    assert (summary["overlap"], summary["ambiguous"]) == (1, False)
    moved = laspy.read("m.las")
    assert_allclose(moved.xyz, las.xyz, rtol=0, atol=2e-5)
    assert moved.vlrs.get("WktCoordinateSystemVlr")[0].string == 'LOCAL_CS["site"]'


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("normals room.ply --out room.ply", "also an input"),
        ("normals room.ply --out n.e57", ".ply"),
        ("normals room.ply --out n.xyz --encoding binary", "use ascii"),
        ("normals room.ply -k 2 --out n.ply", "at least 3"),
        ("plane room.ply --robust --inliers a.ply --outliers a.ply", "same name"),
        ("plane room.ply --inliers a.ply --page absent/a.html", "folder does not exist"),
        ("plane room.ply --outliers a.ply", "--robust"),
        ("plane room.ply --threshold 1", "robust"),
        ("box room.ply --fields 6", ".bin"),
        ("box room.ply --up 0 0 0", "points nowhere"),
        ("downsample room.ply --voxel 0", "voxel"),
        ("objects room.ply --up 1 0 0", "no plane that faces up"),
        ("align room.ply room.ply --initial room.ply", "room.ply"),
        ("box absent.ply", "absent.ply"),
    ],
)
def test_an_error_is_one_message_and_writes_nothing(cli, room, tmp_path, arguments, message):
    outcome = cli("cloud", *arguments.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == [room]


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ("plane room.ply --robust", ["Inliers", "Outliers", "Plane", "Normal"]),
        ("box room.ply", ["", "Box", "Axis 1", "Axis 2", "Axis 3"]),
        ("normals room.ply", ["", "Normals"]),
    ],
)
def test_each_page_draws_its_scene_near_the_origin(cli, room, open_page, arguments, names):
    assert cli("cloud", *arguments.split(), "--page", "view.html").status == 0
    page = open_page("view.html")
    traces = page.evaluate("document.querySelector('.plot')._fullData.map(t => [t.name, t.y[0]])")
    page.close()
    assert [name for name, _ in traces] == names
    assert all(abs(y) < 20 for _, y in traces)


def test_the_align_page_shows_before_and_after_and_hovers_in_map_coordinates(cli, open_page):
    write("target.ply", potato(800) + UTM)
    write("source.ply", turned(potato(800)))
    assert cli("cloud", "align", "source.ply", "target.ply", "--page", "view.html").status == 0
    page = open_page("view.html")
    first = "document.querySelector('.plot')._fullData[0]"
    template, point = page.evaluate(f"[{first}.hovertemplate, Array.from({first}.customdata[0])]")
    text = page.inner_text("body")
    page.close()
    assert all(words in text for words in ("Before", "drawn shifted by", "After"))
    assert "y: %{customdata[1]" in template
    assert point in (potato(800) + UTM).tolist()


def test_objects_gives_boxes_labels_and_a_page(cli, open_page):
    points, owners = tabletop()
    write("table.laz", points + UTM)
    flags = "--json", "--out", "labelled.ply", "--page", "view.html"
    summary = cli("cloud", "objects", "table.laz", *flags).json
    assert_allclose([x["extents"] for x in summary["objects"]], THINGS[:, 3:], atol=0.012)
    centres = [x["center"][:2] for x in summary["objects"]]
    assert_allclose(centres, THINGS[:, :2] + UTM[:2], rtol=0, atol=0.005)
    assert (read("labelled.ply").fields["object"] == owners).mean() > 0.97
    page = open_page("view.html")
    names = page.evaluate("document.querySelector('.plot')._fullData.map(t => t.name)")
    page.close()
    assert names[:5] == ["Support", "Object 1", "Object 2", "Object 3", "Boxes"]


def test_planes_labels_points_and_downsample_thins_them(cli, room):
    summary = cli("cloud", "planes", room, "--json", "--out", "p.las", "--page", "p.html").json
    assert [plane["n_inliers"] for plane in summary["planes"]] == [600]
    assert read("p.las").fields["plane"].tolist() == [1] * 600 + [0] * 201
    summary = cli(
        "cloud", "downsample", room, "--voxel", 99, "--json", "--page", "d.html", "--out", "d.ply"
    ).json
    assert summary["n_kept"] == 1
    assert_allclose(read("d.ply").points[0], np.nanmean(read(room).points, axis=0), rtol=1e-14)
    np.save("dust.npy", rng().random((500, 3)))
    assert "No part" in cli("cloud", "planes", "dust.npy", "--page", "none.html").out


def test_align_names_a_turn_and_takes_its_own_json_as_the_initial_pose(cli, tmp_path):
    write("a.ply", tube(0))
    write("b.ply", tube(1))
    outcome = cli("cloud", "align", "a.ply", "b.ply", "--json")
    assert "turn about the axis" in outcome.json["findings"][-1]["text"]
    (tmp_path / "pose.json").write_text(outcome.out)
    np.savetxt("pose.txt", outcome.json["matrix"][:3], delimiter=",")
    for name in ("pose.json", "pose.txt"):
        again = cli("cloud", "align", "a.ply", "b.ply", "--json", "--initial", name).json
        assert_allclose(again["matrix"], outcome.json["matrix"], atol=0.02)


def test_the_fields_that_a_refusal_recommends_read_the_file(cli):
    np.column_stack([potato(200), rng().random((200, 3))]).astype("<f4").tofile("six.bin")
    write("six.ply", potato(200))
    assert "--fields 6" in cli("cloud", "box", "six.bin").err
    summary = cli("cloud", "align", "six.bin", "six.ply", "--fields", 6, "--json").json
    assert (summary["source"]["n_points"], summary["overlap"]) == (200, 1)
