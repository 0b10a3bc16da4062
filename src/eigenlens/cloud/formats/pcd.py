"""PCD, the Point Cloud Library's format, through pypcd4.

pypcd4's ASCII routes round numbers (its writer to ten decimals, its reader to float32), so text
goes through NumPy and pyarrow.
"""

import struct
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from eigenlens.cloud.formats.columns import (
    AXES,
    as_declared,
    check_count,
    flattened,
    from_columns,
    parsing,
    to_columns,
    write_records,
    write_rows,
)
from eigenlens.cloud.points import COLORS, NORMALS, Cloud
from eigenlens.core.errors import InputError
from eigenlens.core.extras import require
from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array

# A header must give a viewpoint. This remark keeps a placeholder from being read as the sensor.
_NO_SENSOR = "# The sensor's position is not known."
# How pypcd4 renames the padding field "_".
_PADDING = "#$%&~~"
# Where each channel lies in a packed colour.
_SHIFTS = {"red": 16, "green": 8, "blue": 0, "alpha": 24}
_PCL_NAMES = {name: f"normal_{axis}" for name, axis in zip(NORMALS, AXES, strict=True)}


def read(path: Path) -> Cloud:
    """Read any of the three encodings. Packed colours become red, green and blue."""
    pypcd4 = require("pypcd4", "cloud")
    with path.open("rb") as file, parsing(path, "a PCD file"):
        lines = _header_lines(file, path)
        meta = pypcd4.MetaData.parse_header(lines)
        layout = meta.build_dtype()
        if meta.data == "ascii":
            flat = _read_text(file, layout)
        else:
            if meta.data == "binary":
                room = (path.stat().st_size - file.tell()) // layout.itemsize
                check_count(path, min(room, meta.points), meta.points)
            size = 3 * meta.points * layout.itemsize
            require_memory(size, f"reading {path}", "split the cloud into tiles")
            file.seek(0)
            rows = pypcd4.PointCloud.from_fileobj(file).pc_data
            flat = [rows[name] for name in rows.dtype.names]
        check_count(path, len(flat[0]), meta.points)
    return from_columns(
        _unpacked(_grouped(flat, meta)),
        path,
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


def _header_lines(file: BinaryIO, path: Path) -> list[str]:
    lines = []
    for line in file:
        lines.append(line.decode("utf-8-sig", "replace").strip())
        if lines[-1].startswith("DATA"):
            return lines
    raise InputError(f"{path} has no whole PCD header; export or copy it again")


def _read_text(file: BinaryIO, layout: Any) -> list[Array]:
    wide = [(name, "f8" if layout[name].kind == "f" else layout[name]) for name in layout.names]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # No rows is no fault.
        rows = np.loadtxt(file, wide, ndmin=1)
    columns = {name: rows[name] for name in layout.names}
    declared = {name: layout[name] for name in layout.names}
    for name in {"rgb", "rgba"} & set(columns):
        # Some versions of PCL declare a float and print its bits as a whole number.
        if (columns[name] == np.floor(columns[name])).all() and columns[name].min(initial=0) >= 0:
            declared[name] = np.uint32
    return list(as_declared(columns, declared).values())


def _grouped(flat: list[Array], meta: Any) -> dict[str, Array]:
    """pypcd4's single columns as the header's fields, without padding."""
    columns = {}
    for name, count, stop in zip(meta.fields, meta.count, np.cumsum(meta.count), strict=True):
        if not name.startswith(_PADDING):
            parts = np.array(flat[stop - count : stop])
            # Compressed data holds one field after another, but keeps a point's values together.
            values = parts.reshape(-1, count) if meta.data == "binary_compressed" else parts.T
            columns[name] = values if count > 1 else parts[0]
    return columns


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
