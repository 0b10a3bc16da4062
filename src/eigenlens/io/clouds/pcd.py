"""PCD, the Point Cloud Library's format: a text header, then text, binary or LZF-packed points."""

import struct
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from eigenlens.cloud.points import COLORS, NORMALS, Cloud
from eigenlens.core.errors import InputError, require
from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array
from eigenlens.io.clouds.columns import (
    AXES,
    as_declared,
    byte_colors,
    check_count,
    check_padding,
    flattened,
    from_columns,
    to_columns,
    write_records,
    write_rows,
)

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


@dataclass(frozen=True)
class _Header:
    """``layout`` is the type of one point; a field of several values is a subarray."""

    layout: Any
    points: int
    height: int
    viewpoint: tuple[float, ...]
    encoding: str


def read(path: Path) -> Cloud:
    """Read any of the three encodings. Packed colours become red, green and blue."""
    with path.open("rb") as file:
        lines = _header_lines(file)
        header = _parse_header(lines)
        if header.encoding == "ascii":
            columns = _read_text(file, header.layout, path.stat().st_size)
        elif header.encoding == "binary":
            columns = _read_binary(file.read(), header.layout, header.points)
        else:
            columns = _read_compressed(file.read(), header.layout, header.points)
    check_count(len(columns[header.layout.names[0]]), header.points)
    position, orientation = header.viewpoint[:3], header.viewpoint[3:]
    depth_image = 1 < header.height < header.points
    given = any(position) or any(orientation[1:]) or depth_image or _SENSOR in lines
    return from_columns(
        _unpacked({name: x for name, x in columns.items() if not name.startswith(_PADDING)}),
        viewpoint=np.array(position) if given and _NO_SENSOR not in lines else None,
        orientation=orientation if any(orientation) else Cloud.orientation,
        height=header.height,
    )


def write(path: Path, cloud: Cloud, encoding: str) -> None:
    """Write under PCL's field names, with 8-bit colours packed as it expects."""
    columns = _packed(byte_colors(to_columns(cloud, narrow=True)))
    height = cloud.height if len(cloud) % cloud.height == 0 else 1
    sensor = np.zeros(3) if cloud.viewpoint is None else cloud.viewpoint
    entries: dict[str, Sequence[object]] = {
        "VERSION": ["0.7"],
        "FIELDS": [_PCL_NAMES.get(name, name) for name in columns],
        "SIZE": [values.itemsize for values in columns.values()],
        "TYPE": [values.dtype.kind.upper() for values in columns.values()],
        "COUNT": [values.shape[1] if values.ndim > 1 else 1 for values in columns.values()],
        "WIDTH": [len(cloud) // height],
        "HEIGHT": [height],
        "VIEWPOINT": [float(value) for value in (*sensor, *cloud.orientation)],
        "POINTS": [len(cloud)],
        "DATA": [encoding],
    }
    with path.open("wb") as file:
        file.write(f"{_NO_SENSOR if cloud.viewpoint is None else _SENSOR}\n".encode())
        for key, values in entries.items():
            file.write(f"{key} {' '.join(map(str, values))}\n".encode())
        if encoding == "ascii":
            write_rows(file, flattened(columns | dict(zip(AXES, cloud.points.T, strict=True))))
        elif encoding == "binary":
            write_records(file, flattened(columns))
        else:
            file.write(_compressed(b"".join(values.tobytes() for values in columns.values())))


def _header_lines(file: BinaryIO) -> list[str]:
    lines = []
    for line in file:
        lines.append(line.decode("utf-8-sig", "replace").strip())
        if lines[-1].startswith("DATA"):
            return lines
    raise InputError("it has no whole PCD header; export or copy it again")


def _parse_header(lines: list[str]) -> _Header:
    entries = {words[0].upper(): words[1:] for words in map(str.split, lines) if len(words) > 1}
    if absent := [x for x in ("FIELDS", "SIZE", "TYPE", "POINTS", "DATA") if x not in entries]:
        raise ValueError(f"its header has no {absent[0]}")
    points, encoding = int(entries["POINTS"][0]), entries["DATA"][0]
    width, height = int(entries.get("WIDTH", [points])[0]), int(entries.get("HEIGHT", [1])[0])
    viewpoint = tuple(map(float, entries.get("VIEWPOINT", [0, 0, 0, *Cloud.orientation])))
    if min(points, width, height) < 0 or len(viewpoint) != 7:
        raise ValueError("its POINTS, WIDTH, HEIGHT or VIEWPOINT is impossible")
    if encoding not in ("ascii", "binary", "binary_compressed"):
        raise ValueError(f"its DATA is {encoding!r}")
    rows = height if points and width * height == points else 1
    return _Header(_layout(entries), points, rows, viewpoint, encoding)


def _layout(entries: dict[str, list[str]]) -> Any:
    names, kinds, sizes = entries["FIELDS"], entries["TYPE"], entries["SIZE"]
    counts = [int(count) for count in entries.get("COUNT", ["1"] * len(names))]
    if len({len(names), len(kinds), len(sizes), len(counts)}) > 1:
        raise ValueError("its FIELDS, SIZE, TYPE and COUNT differ in length")
    if min(counts) < 1 or not set(kinds) <= set("FIU"):
        raise ValueError("it has a COUNT below 1, or a TYPE that is not F, I or U")
    names = [f"{_PADDING}{i}" if name == "_" else name for i, name in enumerate(names)]
    return np.dtype(
        [
            (name, f"<{kind.lower()}{int(size)}", (count,) if count > 1 else ())
            for name, kind, size, count in zip(names, kinds, sizes, counts, strict=True)
        ]
    )


def _read_binary(data: bytes, layout: Any, size: int) -> dict[str, Array]:
    check_count(min(len(data) // layout.itemsize, size), size)
    check_padding(data[size * layout.itemsize :])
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
    return {
        name: np.frombuffer(raw, kind, size, at * size)
        for name, (kind, at) in layout.fields.items()
    }


def _read_text(file: BinaryIO, layout: Any, file_size: int) -> dict[str, Array]:
    declared = {name: layout[name].base for name in layout.names}
    if layout.itemsize > _WIDEST_POINT + 8 * file_size:
        raise ValueError("its header gives a point more values than the file holds")
    wide = [
        (name, "f8" if x.kind == "f" else x, layout[name].shape) for name, x in declared.items()
    ]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # No rows is no fault.
        rows = np.loadtxt(file, wide, ndmin=1)
    columns = {name: rows[name] for name in layout.names}
    for name in {"rgb", "rgba"} & set(columns):
        # Some versions of PCL declare a float and print its bits as a whole number.
        if (columns[name] == np.floor(columns[name])).all() and columns[name].min(initial=0) >= 0:
            declared[name] = np.uint32
    return as_declared(columns, declared)


def _compressed(raw: bytes) -> bytes:
    """Both sizes, then LZF. Noise may grow by a byte in 32."""
    room = len(raw) + len(raw) // 16 + 64
    if room >= 2**32:
        raise InputError("a compressed PCD file holds less than 4 GB; use the binary encoding")
    packed = require("lzf", "cloud").compress(raw, room) if raw else b""
    return struct.pack("<II", len(packed), len(raw)) + packed


def _unpacked(columns: dict[str, Array]) -> dict[str, Array]:
    fields: dict[str, Array] = {}
    for name, values in columns.items():
        if name in ("rgb", "rgba") and values.itemsize == 4 and values.ndim == 1:
            channels = list(_SHIFTS)[: len(name)]
            fields |= {x: (values.view(np.uint32) >> _SHIFTS[x]).astype(np.uint8) for x in channels}
        else:
            fields[name] = values
    return fields


def _packed(columns: dict[str, Array]) -> dict[str, Array]:
    """Colours that fit in a byte each become one field."""
    channels = [name for name in _SHIFTS if name in columns and _fits_byte(columns[name])]
    if tuple(channels[:3]) != COLORS:
        return columns
    packed = sum(columns[name].astype(np.uint32) << _SHIFTS[name] for name in channels)
    rest = {name: values for name, values in columns.items() if name not in channels}
    return {**rest, "rgba"[: len(channels)]: np.asarray(packed)}


def _fits_byte(values: Array) -> bool:
    return values.ndim == 1 and values.dtype.kind in "iu" and (values == values.astype("u1")).all()
