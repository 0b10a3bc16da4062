"""Files keep every point, digit and field, and damaged ones are refused."""

import struct

import laspy
import lzf
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from pypcd4 import PointCloud

import eigenlens as el
from eigenlens.cloud import Cloud, read, write
from tests.cloud.shapes import UTM, rng, wavy

EXACT = [
    ("a.ply", "binary"),
    ("a.ply", "ascii"),
    ("a.pcd", "binary"),
    ("a.pcd", "ascii"),
    ("a.pcd", "binary_compressed"),
    ("a.xyz", None),
    ("a.csv", None),
]
FORMATS = [*EXACT, ("a.las", None), ("A.LAZ", None)]


def survey(size=200):
    points = wavy(size) * 50 + UTM
    points[3] = np.nan
    fields = dict(
        zip(["red", "green", "blue"], rng().integers(0, 256, (3, size), "u1"), strict=True)
    )
    fields |= dict(zip(["nx", "ny", "nz"], rng().random((3, size)), strict=True))
    fields |= {"intensity": rng().random(size), "label": np.arange(size) - 5}
    return Cloud(points, fields | {"gps_time": 3e8 + rng().random(size)})


@pytest.mark.parametrize(("name", "encoding"), FORMATS)
def test_a_round_trip_keeps_points_order_colours_and_fields(tmp_path, name, encoding):
    cloud = survey()
    write(tmp_path / name, cloud, encoding=encoding)
    back = read(tmp_path / name)
    assert_allclose(
        back.points, cloud.points, rtol=0, atol=0 if (name, encoding) in EXACT else 1e-7
    )
    assert np.flatnonzero(~back.valid).tolist() == [3]
    assert back.colors.dtype == np.uint8
    assert back.viewpoint is None
    for key, values in cloud.fields.items():
        assert_array_equal(back.fields[key], values)


@given(
    points=arrays("f8", st.tuples(st.integers(1, 5), st.just(3)), elements=st.floats(width=32))
    | arrays("f8", (2, 3), elements=st.floats(-1e300, 1e300)),
    kind=st.sampled_from(EXACT),
)
def test_any_coordinates_survive_exactly(tmp_path_factory, points, kind):
    path = tmp_path_factory.mktemp("trip") / kind[0]
    write(path, points, encoding=kind[1])
    assert_array_equal(read(path).points, points)


@pytest.mark.parametrize(("name", "encoding"), FORMATS)
def test_a_cloud_of_no_points_survives(tmp_path, name, encoding):
    write(tmp_path / name, survey().select(slice(0)), encoding=encoding)
    assert read(tmp_path / name).points.shape == (0, 3)


@pytest.mark.parametrize("kept", [0.01, 0.5, 0.9])
@pytest.mark.parametrize(("name", "encoding"), [x for x in FORMATS if x[0][-3:] not in "xyz csv"])
def test_a_file_cut_short_is_refused(tmp_path, name, encoding, kept):
    path = tmp_path / name
    write(path, survey(), encoding=encoding)
    data = path.read_bytes()[: int(kept * path.stat().st_size)]
    for cut in (data, data[: data.rfind(b"\n") + 1]):
        path.write_bytes(cut)
        with pytest.raises(el.InputError, match=name):
            read(path)


def test_other_libraries_read_what_is_written(tmp_path):
    cloud = survey().select(slice(4, None))
    for name in ("a.ply", "a.pcd", "a.las", "a.xyz"):
        write(tmp_path / name, cloud, encoding="ascii" if name == "a.pcd" else None)
    mesh, las = trimesh.load(tmp_path / "a.ply", process=False), laspy.read(tmp_path / "a.las")
    assert_array_equal(mesh.vertices, cloud.points)
    assert_array_equal(mesh.colors[:, :3], cloud.colors)
    assert_allclose(las.xyz, cloud.points, rtol=0, atol=1e-7)
    assert_array_equal(las.red >> 8, cloud.fields["red"])
    packed = PointCloud.from_path(tmp_path / "a.pcd").pc_data["rgb"]
    assert_array_equal(PointCloud.decode_rgb(packed.copy().view("f4")), cloud.colors)
    assert_array_equal(np.loadtxt(tmp_path / "a.xyz")[:, :3], cloud.points)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_keeps_its_sensor_grid_float32_and_wide_fields(tmp_path, encoding):
    fields = {"histogram": np.arange(180, dtype="f4").reshape(60, 3)}
    cloud = Cloud(wavy(60).astype("f4"), fields, (1, -2, 3e-7), (0, 1, 0, 0), height=5)
    write(tmp_path / "a.pcd", cloud, encoding=encoding)
    assert f"DATA {encoding}\n".encode() in (tmp_path / "a.pcd").read_bytes()
    back = read(tmp_path / "a.pcd")
    assert (back.height, back.orientation, back.precision) == (5, (0, 1, 0, 0), cloud.precision)
    assert_array_equal(back.viewpoint, cloud.viewpoint)
    assert_array_equal(back.points, cloud.points)
    assert_array_equal(back.fields["histogram"], fields["histogram"])


def pcd_header(fields, counts, size, data):
    sizes, kinds = "4 " * len(counts), "F " * len(counts)
    return (
        f"VERSION .7\nFIELDS {fields}\nSIZE {sizes}\nTYPE {kinds}\nCOUNT {' '.join(counts)}\n"
        f"WIDTH {size}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {size}\nDATA {data}\n"
    ).encode()


def test_compressed_pcd_is_read_in_pcls_layout(tmp_path):
    pairs = np.arange(100, dtype="f4").reshape(50, 2)
    raw = np.zeros(150, "f4").tobytes() + pairs.tobytes()
    body = struct.pack("II", len(lzf.compress(raw)), len(raw)) + lzf.compress(raw)
    (tmp_path / "a.pcd").write_bytes(pcd_header("x y z h", "1112", 50, "binary_compressed") + body)
    assert_array_equal(read(tmp_path / "a.pcd").fields["h"], pairs)


@pytest.mark.parametrize("rgb", ["16744449", repr(float(np.uint32(16744449).view("f4")))])
def test_text_that_declares_float32_keeps_map_coordinates(tmp_path, rgb):
    rows = [[500000.123, 5000000.456, 1.5], [500001.321, 5000002.654, 2.5]]
    lines = "".join(f"{x} {y}\t{z} {rgb} \r\n" for x, y, z in rows)
    (tmp_path / "a.pcd").write_bytes(pcd_header("x y z rgb", "1111", 2, "ascii") + lines.encode())
    properties = "".join(f"property float {name}\r\n" for name in "xyzw")
    header = (
        f"ply\r\nformat ascii 1.0\r\ncomment é\r\nelement vertex 2\r\n{properties}end_header\r\n"
    )
    (tmp_path / "a.ply").write_bytes((header + lines).encode("latin-1"))
    assert (
        read(tmp_path / "a.ply").points.tolist() == read(tmp_path / "a.pcd").points.tolist() == rows
    )
    assert read(tmp_path / "a.pcd").colors.tolist() == [[255, 128, 1]] * 2


def test_big_endian_ply_with_mixed_faces_and_repeated_points(tmp_path):
    points = np.array([[1, 2, 3], [1, 2, 3], [4, 5, 6], [0, 0, 1]], ">f4")
    header = "ply\nformat binary_big_endian 1.0\nelement vertex 4\n"
    header += "".join(f"property float {name}\n" for name in "xyz")
    header += "element face 2\nproperty list uchar uchar vertex_indices\nend_header\n"
    faces = bytes([3, 0, 1, 2, 4, 0, 1, 2, 3])
    (tmp_path / "a.ply").write_bytes(header.encode() + points.tobytes() + faces)
    assert_array_equal(read(tmp_path / "a.ply").points, points)
    (tmp_path / "a.ply").write_bytes(header.encode() + points.tobytes() + faces[:-1])
    with pytest.raises(el.InputError, match="cut short"):
        read(tmp_path / "a.ply")


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("ascii", b"1 2 3 0 7\n4 5 6 2 9 9 8\n"),
        ("binary_little_endian", bytes([1, 2, 3, 0, 7, 4, 5, 6, 2, 9, 9, 8])),
    ],
)
def test_lists_among_a_points_properties_are_passed_over(tmp_path, encoding, body):
    properties = "uchar x", "uint8 y", "char z", "list uchar uchar views", "uchar grey"
    header = f"ply\nformat {encoding} 1.0\nelement vertex 2\n"
    header += "".join(f"property {text}\n" for text in properties) + "end_header\n"
    (tmp_path / "a.ply").write_bytes(header.encode() + body)
    cloud = read(tmp_path / "a.ply")
    assert np.column_stack([cloud.points, cloud.fields["grey"]]).tolist() == [
        [1, 2, 3, 7],
        [4, 5, 6, 8],
    ]
    assert "views" in cloud.notes[0]


def test_las_keeps_its_grid_and_coordinate_system_and_gains_fields(tmp_path):
    header = laspy.LasHeader(point_format=3, version="1.2")
    header.offsets, header.scales = UTM, np.full(3, 0.001)
    las = laspy.LasData(header)
    las.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('LOCAL_CS["site"]'))
    las.add_extra_dim(laspy.ExtraBytesParams("range", "i2", scales=[0.1], offsets=[5.0]))
    las.xyz = wavy(50) + UTM
    las.red, las.classification, las.range = np.arange(50) * 999, np.arange(50) % 9, np.arange(50.0)
    las.write(tmp_path / "in.las")
    write(tmp_path / "out.laz", read(tmp_path / "in.las").with_fields(nz=np.arange(50) / 7))
    back = laspy.read(tmp_path / "out.laz", laz_backend=laspy.LazBackend.Lazrs)
    assert back.vlrs.get("WktCoordinateSystemVlr")[0].string == 'LOCAL_CS["site"]'
    assert_array_equal(back.nz, np.arange(50) / 7)
    for name in las.point_format.dimension_names:
        assert_array_equal(back[name], las[name])


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_las_1_0_with_accents_in_its_header_can_be_written_again(tmp_path, suffix):
    las = laspy.create(point_format=1, file_version="1.2")
    las.header.system_identifier = "Geometre"
    las.vlrs.append(laspy.VLR("site", 1, "Geometre", b"kept"))
    las.xyz = np.eye(3)
    las.write(path := tmp_path / "in.las")
    data = bytearray(path.read_bytes().replace(b"Geometre", "Géomètre".encode("latin-1")))
    data[25] = 0
    path.write_bytes(data)
    write(tmp_path / f"out{suffix}", read(path))
    back = read(tmp_path / f"out{suffix}")
    assert_array_equal(back.points, np.eye(3))
    assert back.las_header.vlrs.get_by_id("site")[0].record_data == b"kept"


def test_a_binary_pcd_may_have_accents_padding_and_signalling_nans(tmp_path):
    rows = np.float32([[1, 2, 3, 0], [0, 0, 0, 0]])
    rows.view("u4")[1, 0] = 0x7F800001
    header = "# é\n".encode("latin-1") + pcd_header("x y z _", "1111", 2, "binary")
    (tmp_path / "a.pcd").write_bytes(header + rows.tobytes() + bytes(4096))
    cloud = read(tmp_path / "a.pcd")
    assert (cloud.points[cloud.valid].tolist(), cloud.fields) == ([[1, 2, 3]], {})


@pytest.mark.parametrize("point_format", range(11))
def test_laz_of_every_point_format_is_read_across_chunks(tmp_path, point_format):
    las = laspy.create(point_format=point_format, file_version="1.4")
    las.add_extra_dim(laspy.ExtraBytesParams("range", "i2"))
    las.xyz = wavy(50_001)
    las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("site", 1, "", b"after the points")])
    for name in ("a.las", "a.laz"):
        las.write(tmp_path / name, laz_backend=laspy.LazBackend.Lazrs if "z" in name else None)
        assert_array_equal(read(tmp_path / name).points, las.xyz)


def test_laz_from_before_there_were_chunks(tmp_path):
    write(path := tmp_path / "a.laz", Cloud(wavy(50), las_header=laspy.LasHeader(point_format=1)))
    expected, data = read(path).points, bytearray(path.read_bytes())
    settings, (start,) = data.index(b"laszip encoded") + 52, struct.unpack_from("<I", data, 96)
    struct.pack_into("<H", data, settings, 1)
    struct.pack_into("<I", data, settings + 12, 0)
    path.write_bytes(data[:start] + data[start + 8 :])
    assert_array_equal(read(path).points, expected)


def test_more_values_a_point_than_las_holds_are_refused(tmp_path):
    write(tmp_path / "a.las", Cloud(np.eye(3), {"shot": np.ones((3, 341), "f4")}))
    with pytest.raises(el.InputError, match="write PCD"):
        write(tmp_path / "a.las", Cloud(np.eye(3), {"shot": np.ones((3, 342), "f4")}))


def test_kitti_and_npy(tmp_path):
    rows = (rng().random((20, 4)) - [0.5, 0.5, 0.5, 0]).astype("<f4")
    rows.tofile(tmp_path / "a.bin")
    np.save(tmp_path / "a.npy", rows)
    scan = read(tmp_path / "a.bin")
    assert_array_equal(np.column_stack([scan.points, scan.fields["reflectance"]]), rows)
    assert scan.viewpoint.tolist() == [0, 0, 0]
    assert_array_equal(read(tmp_path / "a.npy").points, rows[:, :3])
    (tmp_path / "cut.bin").write_bytes(rows.tobytes()[:-4])
    np.column_stack([rows, np.ones(20, "f4")]).tofile(tmp_path / "five.bin")
    np.save(tmp_path / "pickle.npy", np.array([{}], object))
    for name in ("cut.bin", "five.bin", "pickle.npy", "absent.ply", "a.e57"):
        with pytest.raises(el.InputError, match=name):
            read(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "1.5 2 3\n4 5.25 -6",
        "\ufeff  1.5\t2   3 \r\n\r\n4\t5.25 -6\r\n",
        "Scan 12, north wall\n\nX,Y,Z\n1.5,2,3,\n4,5.25,-6,\n,,\n",
        "x,y,z,remark\n1.5,2,3,\n4,5.25,-6,\n",
        "x;y;z\n1,5;2;3\n4;5,25;-6\n",
        "1,5 2 3\n4 5,25 -6\n",
        '//X, Y, Z\n2\n"1.5", "2", "3"\n4, 5.25, −6\n',
        "id,Northing (m),Easting (m),Elevation (m),code\n1,2,1.5,3,tree\n2,5.25,4,-6,kerb\n",
        "id,East,North,Height\n,m,m,m\nA,1.5,2,3\nB,4,5.25,-6\n",
        'name x y z\n"A 1" 1.5 2 3\n# moved\n"A 2" 4 5.25 -6\n',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_text_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_bytes(
        (text if encoding == "utf-8" else text.lstrip("\ufeff")).encode(encoding)
    )
    assert read(tmp_path / "a.txt").points.tolist() == [[1.5, 2, 3], [4, 5.25, -6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 3\n4 5\n7 8 9\n", "line 2"),
        ("1 2 3\n\n4 oops 6\n", "line 3"),
        ("1 oops 3\n4 5 6\n7 8 9\n", "line 1 has 'oops' for y"),
        ("oops 2 3 4\n5 6 7 8\n", "line 1 has 'oops' for x"),
        ("1,2,3\n#DIV/0!,5,6\n", "line 2"),
        ("x,y,z\n1,5,2,5,3,5\n", "names 3 columns"),
        ("1 2\n3 4\n", "three numbers"),
        ("A line of prose and no point\n", "three numbers"),
        ("3\n1 2 3\n4 5 6\n", "cut short"),
        ("1 9.5 8 7\n2 6.5 5 4\n3 3.5 2 1\n", "point numbers"),
        ("1,234 5,678 9\n2,345 6,789 1\n", "decimals or thousands"),
        ("1,234;5,678;9\n2,345;6,789;1\n", "decimals or thousands"),
    ],
)
def test_damaged_or_unclear_text_is_refused(tmp_path, text, message):
    (tmp_path / "a.xyz").write_text(text)
    with pytest.raises(el.InputError, match=message):
        read(tmp_path / "a.xyz")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a.ply").write_text("old")
    with pytest.raises(el.InputError, match="64-bit"):
        write(tmp_path / "a.ply", Cloud(np.eye(3), {"time": np.full(3, 2**62 + 1)}))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


BUNNY = 35_947, [0.00231215, 0.00117513, 0.000710897]
SIMPLE = 1_065, [1.69865e6, 898848, 572.629]
REFERENCE = {
    "bun_zipper.ply": BUNNY,
    "bunny_binary.ply": BUNNY,
    "bun000.ply": (40_256, [0.00199729, 0.000969158, 0.000193428]),
    "bun045.ply": (40_097, [0.00221006, 0.000999303, 0.000162133]),
    "bun0.pcd": (397, [0.00249321, 0.00124938, 0.000278732]),
    "lamppost.pcd": (1_771, [2.99525, 0.0658315, 0.0136287]),
    "colored_cloud.pcd": (1_000, [0.260446, 0.00973789, 4.57659e-6]),
    "milk.pcd": (13_704, [0.00464066, 0.00138716, 0.000423014]),
    "table_scene_mug_stereo_textured.pcd": (209_280, [0.41225, 0.0422659, 0.00470422]),
    "Megaplot.laz": (81_590, [4544.98, 3564.89, 47.723]),
    "test_0.02_seconde.las": (10_310, [150.668, 9.61815, 0.00094982]),
    "simple.las": SIMPLE,
    "simple.laz": SIMPLE,
    "points_agisoft.xyz": (100, [40.1004, 20.8758, 2.12389]),
    "kitten.xyz": (5_210, [0.0814627, 0.0282783, 0.0178538]),
    "kitti_000000.bin": (115_384, [82.9388, 52.7308, 0.599126]),
}


@pytest.mark.parametrize("name", REFERENCE)
def test_real_files_give_their_counts_and_eigenvalues_and_survive(shared_data, tmp_path, name):
    cloud = read(shared_data / "point_clouds" / name)
    assert cloud.valid.sum() == REFERENCE[name][0]
    assert_allclose(el.cloud.fit_plane(cloud).eigenvalues, REFERENCE[name][1], rtol=1e-5)
    write(copy := tmp_path / name.replace(".bin", ".pcd"), cloud)
    back = read(copy)
    assert_array_equal(back.points, cloud.points)
    assert back.fields.keys() == cloud.fields.keys()
    assert all(np.array_equal(back.fields[x], cloud.fields[x], True) for x in cloud.fields)
    if cloud.las_header:
        records = (
            [x.record_data_bytes() for x in y.las_header.vlrs if "Proj" in x.user_id]
            for y in (cloud, back)
        )
        assert next(records) == next(records)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("id,x,y,z,code\nA,n/a,2,3,tree\nB,4,5,6,kerb\nC,7,8,9,wall\n", np.nan),
        ("x,y,z\nNA,2,3\n4,5,6\n", np.nan),
        ("x;y;z\n;2;3\n4;5;6\n", np.nan),
        ('"1,187.5",2,3,4\n"1,188.5",5,6,7\n', 1187.5),
        ("1 187,5;2;3;4\n1 188,5;5;6;7\n", 1187.5),
        ("x;y;z\n1.234,5;2;3\n1.235,5;5;6\n", 1234.5),
    ],
)
def test_a_cell_means_in_a_cloud_what_it_means_in_a_table(tmp_path, text, first):
    (tmp_path / "a.csv").write_text(text)
    points = read(tmp_path / "a.csv").points
    np.testing.assert_array_equal(points[0], [first, 2, 3])
    table = el.read_table(tmp_path / "a.csv").values
    np.testing.assert_array_equal(points, table.iloc[:, :3])
