"""Files with no header for a cloud: scans as in KITTI, NumPy arrays, mesh vertices, and poses."""

import io
import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eigenlens.cloud.geometry import distinct_rows
from eigenlens.cloud.points import COLORS, Cloud, as_cloud
from eigenlens.core.errors import InputError, file_errors, require
from eigenlens.core.typing import Array
from eigenlens.io.clouds.columns import AXES, check_count, from_columns

#: The values of a point: how many, or their names in a list or between commas.
Fields = int | str | Sequence[str] | None

_KITTI = (*AXES, "reflectance")
# The widths that a file is tried at, and the values that are looked at.
_WIDTHS, _SAMPLE = range(3, 13), 2**15
# Another width is likelier when it leaves under this share of the roughness, by this many of its
# standard errors. Unrelated ranks differ with a standard deviation of the third.
_SMOOTHER, _ERRORS, _RANK_SPREAD = 0.9, 3.0, 0.24
# The halves of float64 numbers, read as float32, often pass this.
_ABSURD = 1e25
_VERTEX = re.compile(rb"(?:^|\r)(?:\xef\xbb\xbf)?[ \t]*v[ \t]+([^#\r\n]*)", re.M)
_FACES = "the points were read, but not the faces."


def read_bin(path: Path, fields: Fields = None) -> Cloud:
    """Little-endian float32 values, by default KITTI's four, with the sensor at the origin."""
    size, values = path.stat().st_size, np.fromfile(path, "<f4")
    if np.count_nonzero(np.abs(values[:_SAMPLE]) > _ABSURD) > min(len(values), _SAMPLE) / 50:
        raise InputError("its values are not float32; save them with numpy.save instead")
    names = _KITTI if fields is None else _names(fields, len(values))
    if fields is None and size % 4 == 0:
        _check_width(values)
    if size % (4 * len(names)):
        raise InputError(
            f"{size:,} bytes are no whole number of points of {len(names)} float32 values, so it "
            "is cut short or of another layout; copy it again, or give the number with --fields"
        )
    columns = dict(zip(names, values.reshape(-1, len(names)).T, strict=True))
    return from_columns(columns, viewpoint=np.zeros(3))


def read_pose(path: Path) -> Array:
    """A 4 x 4 matrix, or its first three rows, from text, ``.npy`` or an alignment's JSON."""
    if not path.is_file():
        raise InputError(f"{path} is not a file; check the name")
    with file_errors(str(path)):
        if path.suffix.lower() == ".npy":
            pose = np.load(path).astype(float)
        elif (text := path.read_text("utf-8-sig")).lstrip().startswith("{"):
            pose = np.array(json.loads(text)["matrix"], float)
        else:
            lines = text.translate(str.maketrans(",;[]", "    ")).splitlines()
            pose = np.array([x for line in lines for x in line.split("#")[0].split()], float)
        if pose.size not in (12, 16):
            raise InputError(f"it holds {pose.size:,} numbers; a pose is 4 rows of 4")
    return np.append(pose, [0, 0, 0, 1])[:16].reshape(4, 4)


def read_npy(path: Path) -> Cloud:
    """Rows that begin with x, y and z, or a structured array with those fields."""
    # Mapping compares the header's shape with the file's size before anything is allocated.
    rows = np.asarray(np.lib.format.open_memmap(path, "r"))
    if rows.dtype.names:
        return from_columns({name: rows[name] for name in rows.dtype.names})
    if rows.ndim == 3 and rows.shape[2] == 3:
        return as_cloud(rows.copy())
    width = rows.shape[1] if rows.ndim == 2 else 0
    if not 3 <= width < path.stat().st_size or len(rows) == 3 < width:
        raise InputError(f"it holds shape {rows.shape}; save a row per point: x, y, z, ...")
    fields = {f"column_{number}": values.copy() for number, values in enumerate(rows.T[3:], 4)}
    return Cloud(rows[:, :3].copy(), fields)


def read_obj(path: Path) -> Cloud:
    """Every vertex once, in order, with its colour if it has one."""
    # Given faces too, trimesh would split, repeat and drop vertices to suit their materials.
    vertices = _VERTEX.findall(data := path.read_bytes())
    if not vertices:
        raise ValueError("it has no vertices")
    text = io.StringIO(b"".join(b"v %s\n" % b" ".join(x.split()) for x in vertices).decode())
    loaded = require("trimesh", "cloud").load(text, file_type="obj", process=False)
    check_count(len(loaded.vertices), len(vertices))
    channels = np.array(loaded.colors).T if len(loaded.colors) else ()
    colors = dict(zip(COLORS, channels, strict=False))
    return Cloud(np.array(loaded.vertices), colors, notes=(_FACES,) if b"\nf " in data else ())


def read_stl(path: Path) -> Cloud:
    """Each corner once, however many triangles meet there."""
    corners = np.array(require("trimesh", "cloud").load_mesh(path, process=False).vertices)
    if not len(corners):
        raise ValueError("it has no whole list of triangles")
    corners = corners[distinct_rows(corners)[0]]
    single = corners.astype(np.float32)
    return Cloud(single if (single == corners).all() else corners, notes=(_FACES,))


def _names(fields: int | str | Sequence[str], most: int) -> Sequence[str]:
    words = " ".join(map(str, np.ravel(fields))).replace(",", " ").split()
    if len(words) == 1 and words[0].isdecimal() and 3 <= (width := int(words[0])) <= most:
        numbered = (f"column_{number}" for number in range(4, width + 1))
        return _KITTI if width == len(_KITTI) else (*AXES, *numbered)
    if not set(AXES) <= set(words) or len(set(words)) < len(words):
        raise InputError(
            f"fields is {fields!r}; give the number of values in a point, from 3 up, or a "
            "different name for each, such as x,y,z,intensity,ring"
        )
    return words


def _check_width(values: Array) -> None:
    """Refuse what is not KITTI's layout: at the true width, a value is like the one above it."""
    sample = values[:_SAMPLE]
    ranks = np.searchsorted(np.sort(sample), sample) / len(sample)
    widths = [x for x in _WIDTHS if 2 * x <= len(sample) and (x == 4 or len(values) % x == 0)]
    roughness = {x: np.abs(ranks[x:] - ranks[:-x]).mean() for x in widths}
    chance = _ERRORS * _RANK_SPREAD / np.sqrt(len(sample))
    if 4 not in roughness:
        return
    # Multiples of the true width are as smooth as it is.
    best = min(widths, key=roughness.__getitem__)
    width = next(
        x for x in widths if best % x == 0 and _SMOOTHER * roughness[x] <= roughness[best] + chance
    )
    rougher = _SMOOTHER * roughness[4] > roughness[width] + chance
    # Coordinates among the reflectances would make some negative.
    if width != 4 and (rougher or len(values) % 4 or (sample[3::4] < 0).any()):
        raise InputError(
            f"it seems to hold {width} values a point, and KITTI's layout has 4; say how many "
            f"with --fields {width} (in Python, fields={width})"
        )
