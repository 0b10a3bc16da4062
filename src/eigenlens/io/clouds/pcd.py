"""PCD, the Point Cloud Library's format. pypcd4 reads and writes the header.

Its routes for the points round text (its writer to ten decimals, its reader to float32), and
allocate whatever a damaged header asks for. So those go through NumPy, pyarrow and LZF.
"""

import struct
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from eigenlens.cloud.points import COLORS, NORMALS, Cloud
from eigenlens.core.errors import InputError
from eigenlens.core.extras import require
from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array
from eigenlens.io.clouds.columns import (
    AXES,
    as_declared,
    check_count,
    check_padding,
    flattened,
    from_columns,
    to_columns,
    write_records,
    write_rows,
)

# A header must give a viewpoint. This remark keeps a placeholder from being read as the sensor.
_NO_SENSOR = "# The sensor's position is not known."
# How pypcd4 renames the padding field "_".
_PADDING = "#$%&~~"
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
        meta = require("pypcd4", "cloud").MetaData.parse_header(lines)
        layout = _layout(meta)
        if meta.data == "ascii":
            columns = _read_text(file, layout, path.stat().st_size)
        elif meta.data == "binary":
            columns = _read_binary(file.read(), layout, meta.points)
        else:
            columns = _read_compressed(file.read(), layout, meta.points)
    check_count(len(columns[meta.fields[0]]), meta.points)
    return from_columns(
        _unpacked({name: x for name, x in columns.items() if not name.startswith(_PADDING)}),
        viewpoint=None if _NO_SENSOR in lines else np.array(meta.viewpoint[:3]),
        orientation=meta.viewpoint[3:] if any(meta.viewpoint[3:]) else Cloud.orientation,
        height=meta.height if meta.points and meta.width * meta.height == meta.points else 1,
    )


def write(path: Path, cloud: Cloud, encoding: str) -> None:
    """Write under PCL's field names, with 8-bit colours packed as it expects."""
    pypcd4 = require("pypcd4", "cloud")
    columns = _packed(to_columns(cloud, narrow=True))
    height = cloud.height if len(cloud) % cloud.height == 0 else 1
    sensor = np.zeros(3) if cloud.viewpoint is None else cloud.viewpoint
    meta = pypcd4.MetaData(
        fields=[_PCL_NAMES.get(name, name) for name in columns],
        size=[values.itemsize for values in columns.values()],
        type=[values.dtype.kind.upper() for values in columns.values()],
        count=[values.shape[1] if values.ndim > 1 else 1 for values in columns.values()],
        points=len(cloud),
        width=len(cloud) // height,
        height=height,
        viewpoint=(*sensor.tolist(), *cloud.orientation),
    )
    with path.open("wb") as file:
        if cloud.viewpoint is None:
            file.write(f"{_NO_SENSOR}\n".encode())
        file.write(meta.compose_header(pypcd4.Encoding(encoding)).encode())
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


def _layout(meta: Any) -> Any:
    """The type of one point. A field of several values is a subarray."""
    if len({len(meta.fields), len(meta.type), len(meta.size), len(meta.count)}) > 1:
        raise ValueError("its FIELDS, SIZE, TYPE and COUNT differ in length")
    fields = zip(meta.fields, meta.type, meta.size, meta.count, strict=True)
    return np.dtype(
        [
            (name, f"<{kind.lower()}{size}", (count,) if count > 1 else ())
            for name, kind, size, count in fields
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
    """Both sizes, then LZF. Noise may grow by a byte in 32; pypcd4 would store it uncompressed."""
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
    """Colours that fit in a byte each become one field; finer ones stay apart and whole."""
    channels = [name for name in _SHIFTS if name in columns and _fits_byte(columns[name])]
    if tuple(channels[:3]) != COLORS:
        return columns
    packed = sum(columns[name].astype(np.uint32) << _SHIFTS[name] for name in channels)
    rest = {name: values for name, values in columns.items() if name not in channels}
    return {**rest, "rgba"[: len(channels)]: np.asarray(packed)}


def _fits_byte(values: Array) -> bool:
    return values.ndim == 1 and values.dtype.kind in "iu" and (values == values.astype("u1")).all()
