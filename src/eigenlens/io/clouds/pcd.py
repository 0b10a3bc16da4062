"""PCD, the Point Cloud Library's format: a text header, then text, binary or LZF-packed points."""

import io
import struct
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from eigenlens.cloud.points import COLORS, NORMALS, Cloud
from eigenlens.core.errors import InputError, require
from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array
from eigenlens.io.clouds import columns
from eigenlens.io.clouds.columns import AXES, check_count

# A header must give a viewpoint, and most programs put the origin. These remarks say if it is true.
_SENSOR, _NO_SENSOR = "# The viewpoint is the sensor.", "# The sensor's position is not known."
# Any number of padding fields are all called "_". They are told apart behind this prefix, which
# no name in a header can have.
_PADDING = "_ "
# Where each channel lies in a packed colour.
_SHIFTS = {"red": 16, "green": 8, "blue": 0, "alpha": 24}
# LZF turns three bytes into 264 at most.
_BEST_RATIO = 88
# A point may take this many bytes even in a file that holds none.
_WIDEST_POINT = 2**16
_PCL_NAMES = {name: f"normal_{axis}" for name, axis in zip(NORMALS, AXES, strict=True)}


def read(path: Path) -> Cloud:
    """Read any of the three encodings. Packed colours become red, green and blue."""
    with path.open("rb") as file:
        lines = _header_lines(file)
        header = {words[0].upper(): words[1:] for words in map(str.split, lines) if len(words) > 1}
        if absent := [x for x in ("FIELDS", "SIZE", "TYPE", "POINTS", "DATA") if x not in header]:
            raise ValueError(f"its header has no {absent[0]}")
        size, encoding, layout = int(header["POINTS"][0]), header["DATA"][0], _layout(header)
        width, height = int(header.get("WIDTH", [size])[0]), int(header.get("HEIGHT", [1])[0])
        pose = tuple(map(float, header.get("VIEWPOINT", [0, 0, 0, *Cloud.orientation])))
        if min(size, width, height) < 0 or len(pose) != 7 or encoding not in _READERS:
            raise ValueError("its POINTS, WIDTH, HEIGHT, VIEWPOINT or DATA is impossible")
        table = _READERS[encoding](file.read(), layout, size)
    height = height if size and width * height == size else 1
    position, orientation = pose[:3], pose[3:]
    given = any(position) or any(orientation[1:]) or 1 < height < size or _SENSOR in lines
    return columns.from_columns(
        _unpacked(table),
        viewpoint=np.array(position) if given and _NO_SENSOR not in lines else None,
        orientation=orientation if any(orientation) else Cloud.orientation,
        height=height,
    )


def write(path: Path, cloud: Cloud, encoding: str) -> None:
    """Write under PCL's field names, with 8-bit colours packed as it expects."""
    table = _packed(columns.byte_colors(columns.to_columns(cloud, narrow=True)))
    height = cloud.height if len(cloud) % cloud.height == 0 else 1
    sensor = np.zeros(3) if cloud.viewpoint is None else cloud.viewpoint
    entries: dict[str, list[Any]] = {
        "VERSION": ["0.7"],
        "FIELDS": [_PCL_NAMES.get(name, name) for name in table],
        "SIZE": [values.itemsize for values in table.values()],
        "TYPE": [values.dtype.kind.upper() for values in table.values()],
        "COUNT": [values.shape[1] if values.ndim > 1 else 1 for values in table.values()],
        "WIDTH": [len(cloud) // height],
        "HEIGHT": [height],
        "VIEWPOINT": [float(value) for value in (*sensor, *cloud.orientation)],
        "POINTS": [len(cloud)],
        "DATA": [encoding],
    }
    header = f"{_NO_SENSOR if cloud.viewpoint is None else _SENSOR}\n"
    header += "".join(f"{key} {' '.join(map(str, values))}\n" for key, values in entries.items())
    if encoding == "binary_compressed":
        path.write_bytes(
            header.encode() + _compressed(b"".join(x.tobytes() for x in table.values()))
        )
    elif encoding == "binary":
        columns.write_table(path, header, columns.flattened(table), "")
    else:
        table |= zip(AXES, cloud.points.T, strict=True)
        columns.write_table(path, header, columns.flattened(table), " ")


def _header_lines(file: BinaryIO) -> list[str]:
    lines = []
    for line in file:
        lines.append(line.decode("utf-8-sig", "replace").strip())
        if lines[-1].startswith("DATA"):
            return lines
    raise InputError("it has no whole PCD header; export or copy it again")


def _layout(entries: dict[str, list[str]]) -> Any:
    names, kinds, sizes = entries["FIELDS"], entries["TYPE"], entries["SIZE"]
    counts = [int(count) for count in entries.get("COUNT", ["1"] * len(names))]
    if len({len(names), len(kinds), len(sizes), len(counts)}) > 1:
        raise ValueError("its FIELDS, SIZE, TYPE and COUNT differ in length")
    if min(counts) < 1 or not set(kinds) <= set("FIU"):
        raise ValueError("it has a COUNT below 1, or a TYPE that is not F, I or U")
    names = [f"{_PADDING}{i}" if name == "_" else name for i, name in enumerate(names)]
    types = [f"<{kind.lower()}{int(size)}" for kind, size in zip(kinds, sizes, strict=True)]
    return np.dtype(list(zip(names, types, [(x,) if x > 1 else () for x in counts], strict=True)))


def _read_binary(data: bytes, layout: Any, size: int) -> dict[str, Array]:
    check_count(min(len(data) // layout.itemsize, size), size)
    columns.check_padding(data[size * layout.itemsize :])
    rows = np.frombuffer(data, layout, size)
    return {name: rows[name] for name in layout.names}


def _read_compressed(data: bytes, layout: Any, size: int) -> dict[str, Array]:
    """Both sizes, then LZF of one field after another, with a point's values kept together."""
    packed, whole = struct.unpack_from("<II", data) if size else (0, 0)
    check_count(whole, size * layout.itemsize, "bytes of points")
    check_count(len(body := data[8 : 8 + packed]), packed, "compressed bytes")
    if whole > _BEST_RATIO * packed:
        raise ValueError(f"{packed:,} compressed bytes cannot hold {size:,} points")
    require_memory(3 * whole, f"reading {size:,} points", "split the cloud into tiles")
    raw = require("lzf", "cloud").decompress(body, whole) if size else b""
    check_count(len(raw or b""), whole, "bytes of points")
    return {x: np.frombuffer(raw, kind, size, at * size) for x, (kind, at) in layout.fields.items()}


def _read_text(data: bytes, layout: Any, size: int) -> dict[str, Array]:
    declared = {name: layout[name].base for name in layout.names}
    if layout.itemsize > _WIDEST_POINT + 8 * len(data):
        raise ValueError("its header gives a point more values than the file holds")
    wide = [
        (x, "f8" if kind.kind == "f" else kind, layout[x].shape) for x, kind in declared.items()
    ]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # No rows is no fault.
        rows = np.loadtxt(io.BytesIO(data), wide, ndmin=1)
    check_count(len(rows), size)
    for name in {"rgb", "rgba"} & set(declared):
        # Some versions of PCL declare a float and print its bits as a whole number.
        if columns.whole_within(rows[name], 0, np.inf):
            declared[name] = np.uint32
    return columns.as_declared({name: rows[name] for name in declared}, declared)


_READERS = {"ascii": _read_text, "binary": _read_binary, "binary_compressed": _read_compressed}


def _compressed(raw: bytes) -> bytes:
    """Both sizes, then LZF. Noise may grow by a byte in 32."""
    room = len(raw) + len(raw) // 16 + 64
    if room >= 2**32:
        raise InputError("a compressed PCD file holds less than 4 GB; use the binary encoding")
    packed = require("lzf", "cloud").compress(raw, room) if raw else b""
    return struct.pack("<II", len(packed), len(raw)) + packed


def _unpacked(table: dict[str, Array]) -> dict[str, Array]:
    fields: dict[str, Array] = {}
    for name, values in table.items():
        if name in ("rgb", "rgba") and values.itemsize == 4 and values.ndim == 1:
            channels = list(_SHIFTS)[: len(name)]
            fields |= {x: (values.view(np.uint32) >> _SHIFTS[x]).astype(np.uint8) for x in channels}
        elif not name.startswith(_PADDING):
            fields[name] = values
    return fields


def _packed(table: dict[str, Array]) -> dict[str, Array]:
    """Colours that fit in a byte each become one field."""
    whole = (x for x in _SHIFTS if x in table and table[x].ndim == 1 and table[x].dtype.kind != "f")
    channels = [name for name in whole if columns.whole_within(table[name], 0, 255)]
    if tuple(channels[:3]) != COLORS:
        return table
    packed = sum(table[name].astype(np.uint32) << _SHIFTS[name] for name in channels)
    rest = {name: values for name, values in table.items() if name not in channels}
    return {**rest, "rgba"[: len(channels)]: np.asarray(packed)}
