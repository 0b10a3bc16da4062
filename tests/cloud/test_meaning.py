"""Files mean what their specifications say, and other libraries' clouds are taken as they are."""

import struct

import laspy
import numpy as np
import pye57
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal
from pypcd4 import PointCloud
from scipy.spatial.transform import Rotation

import eigenlens as el
from eigenlens.cloud import Alignment, estimate_normals, fit_plane, oriented_box, read, write
from tests.cloud.shapes import potato, rng, sphere, wavy

# A quarter turn about z, and a shift.
QUARTER = Alignment(
    np.array([[0, -1, 0, 5], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1.0]]), 0, 1, 1, ()
)
GEOGRAPHIC = 'GEOGCS["WGS 84",UNIT["degree",0.01745]]'
PROJECTED = f'PROJCS["UTM 33N",{GEOGRAPHIC},UNIT["metre",1]]'


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def las_of(points, point_format=6, version="1.4", extras=(), records=()):
    las = laspy.create(point_format=point_format, file_version=version)
    las.header.scales = np.full(3, 1e-4)
    las.add_extra_dims(list(extras))
    las.vlrs.extend(records)
    las.xyz = points
    return las


def geo_keys(*pairs):
    entries = [x for key, value in pairs for x in (key, 0, 1, value)]
    data = struct.pack(f"<{4 + len(entries)}H", 1, 1, 0, len(pairs), *entries)
    return laspy.VLR("LASF_Projection", 34735, "", data)


def wkt(text):
    return laspy.vlrs.known.WktCoordinateSystemVlr(text)


def test_withheld_points_take_no_part_but_are_kept_and_moved():
    points = rng().random((100, 3)) * [20, 20, 0]
    points[:5, 2] = 300
    las = las_of(points)
    las.withheld = points[:, 2] > 0
    las.write("in.las")
    cloud = read("in.las")
    assert_allclose(fit_plane(cloud).normal, [0, 0, 1], atol=1e-12)
    assert oriented_box(cloud).extents[2] == 0
    assert estimate_normals(cloud).n_invalid == 5
    write("out.las", QUARTER.apply(cloud))
    back = laspy.read("out.las")
    assert_allclose(back.xyz, QUARTER.apply(las.xyz), atol=1e-9)
    assert_array_equal(back.withheld, las.withheld)
    assert not list(back.point_format.extra_dimensions)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (geo_keys((1024, 2), (2048, 4326)), "degrees"),
        (wkt(GEOGRAPHIC), "degrees"),
        (geo_keys((1024, 1), (3076, 9001), (4099, 9003)), "0.3048 m"),
        (wkt(f'COMPD_CS["both",{PROJECTED},VERT_CS["h",UNIT["foot",0.3048]]]'), "0.3048 m"),
        (geo_keys((1024, 1), (3076, 9002), (4099, 9003)), None),
        (wkt(f'COMPD_CS["both",{PROJECTED},VERT_CS["h",UNIT["metre",1]]]'), None),
    ],
)
def test_a_las_file_of_mixed_units_is_copied_but_not_measured(record, message):
    las_of(wavy(50), 1, records=[record]).write("in.las")
    write("out.las", read("in.las"))
    if message is None:
        assert fit_plane(read("out.las")).normal[2] > 0.9
    for measure in (fit_plane, oriented_box, estimate_normals, el.cloud.planes) if message else ():
        with pytest.raises(el.InputError, match=message):
            measure(read("out.las"))


@pytest.mark.parametrize("heading", ["latitude,longitude,elevation", "Lon,Lat,Alt", "x,y,z", ""])
def test_degrees_in_text_are_not_taken_for_metres(heading):
    east, north = rng().uniform(0, 80, (2, 50))
    points = np.column_stack([7 + east / 77_000, 46 + north / 111_000, 500 + 0.05 * east])
    np.savetxt("a.csv", points, delimiter=",", header=heading, comments="")
    with pytest.raises(el.InputError, match="degrees"):
        fit_plane(read("a.csv"))


@pytest.mark.parametrize("spelling", ["Normal{}", "normal {}", "N{}"])
def test_normals_under_other_names_turn_with_the_points_and_keep_their_names(spelling):
    names = [spelling.format(axis) for axis in "XYZ"]
    las = las_of(potato(20), extras=[laspy.ExtraBytesParams(name, "f8") for name in names])
    for name, values in zip(names, sphere(20).T, strict=True):
        las[name] = values
    las.write("in.las")
    write("out.las", QUARTER.apply(read("in.las")))
    back = laspy.read("out.las")
    assert list(back.point_format.extra_dimension_names) == names
    assert_allclose(np.transpose([back[x] for x in names]), sphere(20) @ QUARTER.matrix[:3, :3].T)


@pytest.mark.parametrize("name", ["out.las", "out.laz"])
@pytest.mark.parametrize(("version", "point_format"), [("1.3", 4), ("1.4", 9)])
def test_waveforms_are_kept_where_the_header_points(tmp_path, version, point_format, name):
    las = las_of(wavy(50), point_format, version)
    las.header.global_encoding.waveform_data_packets_internal = True
    las.write("in.las")
    data, waves = bytearray((tmp_path / "in.las").read_bytes()), bytes(range(250))
    struct.pack_into("<Q", data, 227, len(data))
    if version == "1.4":
        struct.pack_into("<QI", data, 235, len(data), 1)
    data += struct.pack("<H16sHQ32s", 0, b"LASF_Spec", 65535, len(waves), b"") + waves
    (tmp_path / "in.las").write_bytes(data)
    write(name, read("in.las").with_fields(extra=np.zeros(50)))
    written = (tmp_path / name).read_bytes()
    assert written[struct.unpack_from("<Q", written, 227)[0] + 60 :] == waves
    assert_array_equal(read(name).points, las.xyz)


def test_extra_bytes_keep_their_description():
    extras = [
        laspy.ExtraBytesParams("Height", "f4", "metres", no_data=[-9999]),
        laspy.ExtraBytesParams("Pulse width", "u2", "ns", scales=[0.1], offsets=[0], no_data=[9]),
        laspy.ExtraBytesParams("Triple", "3i2"),
    ]
    las = las_of(wavy(20), extras=extras)
    las["Height"], las["Pulse width"] = np.r_[-9999, np.ones(19)], np.arange(20) * 0.3
    las.write("in.las")
    write("out.las", read("in.las"))
    files = [laspy.read(name) for name in ("in.las", "out.las")]
    before, after = (x.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs for x in files)
    for key in ("name", "data_type", "description", "no_data", "scale"):
        assert [str(getattr(x, key)) for x in after] == [str(getattr(x, key)) for x in before]
    assert files[0].points.array.tobytes() == files[1].points.array.tobytes()
    assert after[0].max in (None, 1)


@pytest.mark.parametrize("source", ["ply", (1, "1.2"), (7, "1.4")])
@pytest.mark.parametrize("keyed", [True, False])
def test_an_aligned_las_file_states_its_system_as_its_format_allows(cli, source, keyed):
    record = geo_keys((1024, 1), (3072, 32633)) if keyed else wkt(PROJECTED)
    las_of(potato(300), 1, "1.2", records=[record]).write("target.las")
    if source == "ply":
        write(name := "scan.ply", potato(300) + 1)
    else:
        scan = las_of(potato(300) + 1, *source, [laspy.ExtraBytesParams("h", "i2", no_data=[-1])])
        scan.classification = np.arange(300) % (200 if source[0] > 5 else 30)
        scan.write(name := "scan.las")
    assert cli("cloud", "align", name, "target.las", "--out", "moved.las").status == 0
    header = laspy.read("moved.las").header
    assert header.global_encoding.wkt != keyed
    assert header.point_format.id < 6 if keyed else header.version == "1.4"
    assert header.vlrs.get_by_id("LASF_Projection")[0].record_id == record.record_id
    for key, values in read(name).fields.items():
        assert_array_equal(read("moved.las").fields[key], values)
    if source != "ply":
        assert header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs[0].no_data == [-1]


@pytest.mark.parametrize(("factor", "fine"), [(257, 0), (256, 0), (256, 99), (1, 0)])
def test_las_colours_show_in_other_formats_and_lose_no_bits(factor, fine):
    colors, las = rng().integers(1, 256, (30, 3)), las_of(wavy(30), 3)
    las.red, las.green, las.blue = colors.T * factor + fine
    las.write("in.las")
    for name in ("a.ply", "a.pcd", "a.las"):
        write(name, read("in.las"))
        assert_array_equal(read(name).colors, read("in.las").colors)
    assert_array_equal(trimesh.load("a.ply").colors[:, :3], colors)
    packed = PointCloud.from_path("a.pcd").pc_data["rgb"].copy().view("f4")
    assert_array_equal(PointCloud.decode_rgb(packed), colors)
    assert_array_equal(laspy.read("a.las").red, las.red)


def test_a_new_las_file_has_returns_and_16_bit_colours():
    shades = np.array([0, 0.5, 1])
    write("a.las", el.cloud.Cloud(np.eye(3), dict.fromkeys(["red", "green", "blue"], shades)))
    las = laspy.read("a.las")
    assert (las.red.tolist(), las.return_number.min()) == ([0, 128 * 257, 65535], 1)
    assert_array_equal(read("a.las").fields["red"], shades)


def test_pcds_placeholder_viewpoint_is_no_sensor_but_a_real_one_at_the_origin_survives():
    terrain = (wavy(200) + np.array([0, 0, 120])).astype("f4")
    PointCloud.from_xyz_points(terrain).save("a.pcd")
    assert (estimate_normals(read("a.pcd")).normals[:, 2] > 0).all()
    write("a.pcd", el.cloud.Cloud(terrain, viewpoint=(0, 0, 0)))
    assert (estimate_normals(read("a.pcd")).normals[:, 2] < 0).all()


@pytest.mark.parametrize("fields", ["x y z Roughness_(0.1)", "x y z i"])
def test_an_old_pcd_header_without_count_or_viewpoint(tmp_path, fields):
    header = f"VERSION .5\nFIELDS {fields}\nSIZE 4 4 4 4\nTYPE F F F F\nPOINTS 1\nDATA ascii\n"
    (tmp_path / "a.pcd").write_text(header + "1 2 3 4\n")
    assert read("a.pcd").points.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("size", [200, 1001, 12_000])
@pytest.mark.parametrize("width", [3, 4, 5, 6, 7, 8])
def test_a_bin_of_another_width_is_refused_until_its_fields_are_given(width, size):
    extras = rng().random((size, width - 3)) * 3.0 ** np.arange(width - 3)
    rows = np.column_stack([rng().normal(size=(size, 3)) * [20, 20, 0.5] - [0, 0, 1.7], extras])
    (rows := rows.astype("<f4")).tofile("a.bin")
    if width != 4:
        with pytest.raises(el.InputError, match=f"--fields {width} "):
            read("a.bin")
    assert_array_equal(read("a.bin", fields=None if width == 4 else width).points, rows[:, :3])
    names = ["z", "y", "x", *"abcde"][:width]
    assert_array_equal(read("a.bin", fields=",".join(names)).points, rows[:, 2::-1])


def test_a_bin_of_doubles_or_with_wrong_fields_is_refused():
    potato(400).tofile("doubles.bin")
    with pytest.raises(el.InputError, match="not float32"):
        read("doubles.bin")
    potato(400).astype("<f4").tofile("a.bin")
    for fields in (2, 7, "x,y", ["x", "y", "z", "z"], 10**12):
        with pytest.raises(el.InputError, match="fields"):
            read("a.bin", fields=fields)


@pytest.mark.parametrize(
    "text",
    [
        "1\n1 2 3\n1\r\n4 5 6\n",
        "x,y,z\n-,-,-\n1,2,3\n4,5,6\n",
        "id;X (m);Y (m);Z (m)\r\n[-];–;–;–\r\nA;1;2;3\r\nB;4;5;6\r\n",
        "x   y   z\n---------\n1   2   3\n4   5   6\n",
    ],
)
def test_counts_and_dashes_are_no_points(tmp_path, text):
    (tmp_path / "a.pts").write_bytes(text.encode())
    assert read("a.pts").points.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_e57_scans_are_joined_in_their_poses(tmp_path):
    points, turn = wavy(40).astype("f4").astype(float), Rotation.random(None, 0)
    scan = dict(zip(["cartesianX", "cartesianY", "cartesianZ"], points.T.copy(), strict=True))
    colors = dict.fromkeys(["colorRed", "colorGreen", "colorBlue"], np.arange(40, dtype="u1"))
    pose = {"rotation": turn.as_quat(scalar_first=True), "translation": np.array([5e5, 5e6, 9])}
    for name in ("one.e57", "two.e57"):
        with pye57.E57(name, mode="w") as file:
            file.write_scan_raw(
                scan | colors | {"cartesianInvalidState": np.arange(40) < 2}, **pose
            )
            if name == "two.e57":
                file.write_scan_raw(scan)
    one, two = read("one.e57"), read("two.e57")
    placed = turn.apply(points) + pose["translation"]
    placed[:2] = np.nan
    assert_allclose(two.points, np.vstack([placed, points]), rtol=0, atol=1e-8)
    assert two.fields["scan"].tolist() == [1] * 40 + [2] * 40
    assert_array_equal(one.viewpoint, pose["translation"])
    assert (one.colors.dtype, one.colors[:, 0].tolist()) == (np.uint8, list(range(40)))
    (tmp_path / "cut.e57").write_bytes((tmp_path / "one.e57").read_bytes()[:-1024])
    with pytest.raises(el.InputError, match=r"cut\.e57"):
        read("cut.e57")


def test_meshes_give_each_vertex_once(tmp_path):
    text = (
        "mtllib a.mtl\nv 500000.123 2 3 1 0 0\nv  4 5 6 0 1 0\r\nv 7 8 9 0 0 1 # last\nvn 0 0 1\n"
    )
    (tmp_path / "a.obj").write_text(text + "usemtl a\nf 3 2 1\nusemtl b\nf 1//1 2//1 3//1\n")
    assert read("a.obj").points.tolist() == [[500000.123, 2, 3], [4, 5, 6], [7, 8, 9]]
    assert_array_equal(read("a.obj").colors, 255 * np.eye(3))
    (tmp_path / "plain.obj").write_text("v 1 2 3\nv 4 5 6\n")
    assert (len(read("plain.obj")), read("plain.obj").colors) == (2, None)
    for kind in ("stl_ascii", "stl"):
        trimesh.creation.box([3, 2, 1]).export("a.stl", kind)
        assert len(read("a.stl")) == 8
        assert_allclose(oriented_box(read("a.stl")).extents, [3, 2, 1])
        (tmp_path / "cut.stl").write_bytes((tmp_path / "a.stl").read_bytes()[:-70])
        with pytest.raises(el.InputError, match=r"cut\.stl"):
            read("cut.stl")


def test_a_depth_cloud_has_a_point_for_each_pixel_and_faces_its_camera():
    v, u = np.mgrid[-10:10, -15:15] / 30
    image = np.dstack([u, v, np.ones_like(u)]) * (2 / (1 - 0.3 * v))[..., None]
    image[0, :4] = 0
    plane = fit_plane(image)
    assert_allclose(plane.normal * np.hypot(1, 0.3), [0, 0.3, -1], atol=1e-9)
    assert not plane.inliers.reshape(20, 30)[0, :4].any()
    assert QUARTER.apply(image).shape == image.shape
    terrain = np.dstack([u, v, 2 + 0.3 * v])
    assert fit_plane(terrain).normal[2] > 0


def test_a_tensor_with_a_gradient_is_a_cloud():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(wavy(50), requires_grad=True)
    assert_array_equal(fit_plane(tensor).normal, fit_plane(wavy(50)).normal)
    assert fit_plane(tensor.bfloat16()).normal[2] > 0.9


def test_open3d_clouds_bring_their_colours():
    open3d = pytest.importorskip("open3d")
    legacy = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(wavy(50)))
    legacy.paint_uniform_color([1, 0, 0])
    modern = open3d.t.geometry.PointCloud.from_legacy(legacy, open3d.core.float64)
    for cloud in (legacy.points, modern.point.positions, legacy, modern):
        write("a.ply", cloud)
        assert_array_equal(read("a.ply").points, wavy(50))
    assert read("a.ply").colors[0].tolist() == [1, 0, 0]
