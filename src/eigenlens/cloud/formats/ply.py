"""PLY. trimesh reads it; NumPy writes it, since trimesh would round to float32 and drop fields."""

import io
import re
from pathlib import Path

import numpy as np

from eigenlens.cloud.formats.columns import (
    as_declared,
    check_count,
    flattened,
    from_columns,
    parsing,
    to_columns,
    write_rows,
)
from eigenlens.cloud.points import Cloud
from eigenlens.core.errors import InputError
from eigenlens.core.extras import require
from eigenlens.core.typing import Array

_TYPE_NAMES = {
    **{"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"},
    **{"f4": "float", "f8": "double"},
}
_HEADER = re.compile(rb"\A(?:\xef\xbb\xbf)?ply\s.*?^end_header[ \t\r]*\n", re.S | re.M | re.I)
_REMARK = re.compile(rb"^(?:(?:comment|obj_info)\b.*|\s*)\n", re.M)
_ELEMENT = re.compile(rb"^element\s+(\S+)\s+(\d+)", re.M)
_SINGLE = re.compile(rb"^property\s+float(?:32)?\s+(\S+)", re.M)


def read(path: Path) -> Cloud:
    """The vertices and their properties, from ASCII or binary of either byte order."""
    load_ply = require("trimesh.exchange.ply", "cloud").load_ply
    data = path.read_bytes()
    if (match := _HEADER.match(data)) is None:
        raise InputError(f"{path} has no whole PLY header; export or copy it again")
    header, data = _REMARK.sub(b"", match[0]), data[match.end() :]
    counts = {name.decode("latin-1"): int(size) for name, size in _ELEMENT.findall(header)}
    if not counts.get("vertex"):
        return Cloud(np.empty((0, 3)))
    singles = []
    if re.search(rb"^format\s+ascii", header, re.M):
        header, data = _vertex_text(header, data, counts, path)
        # trimesh would round text to the declared float32, which is half a metre on a map.
        singles = [name.decode("latin-1") for name in _SINGLE.findall(header)]
        header = _SINGLE.sub(rb"property double \1", header)
    with parsing(path, f"a PLY file of {counts['vertex']:,} points"):
        loaded = load_ply(io.BytesIO(header + data), fix_texture=False, skip_materials=True)
        vertex = loaded["metadata"]["_ply_raw"]["vertex"]
        names = [name for name, kind in vertex["properties"].items() if "," not in kind]
        columns = {name: vertex["data"][name].reshape(-1) for name in names}
        for values in columns.values():
            check_count(path, len(values), counts["vertex"])
        if singles:
            declared = {name: "f4" if name in singles else x.dtype for name, x in columns.items()}
            columns = as_declared(columns, declared)
    others = [name for name, size in counts.items() if size and name != "vertex"]
    others += [name for name in vertex["properties"] if name not in names]
    notes = [f"{path.name}: only the points were read, not {', '.join(others)}."] if others else []
    return from_columns(columns, path, notes=tuple(notes))


def write(path: Path, cloud: Cloud, encoding: str) -> None:
    """Write the points as vertices, and every field as a property."""
    columns = flattened(to_columns(cloud, narrow=encoding == "binary"))
    columns = {name: _in_ply_type(name, values) for name, values in columns.items()}
    header = [
        "ply",
        f"format {'ascii' if encoding == 'ascii' else 'binary_little_endian'} 1.0",
        f"element vertex {len(cloud)}",
        *(f"property {_TYPE_NAMES[x.dtype.str[1:]]} {name}" for name, x in columns.items()),
        "end_header\n",
    ]
    with path.open("wb") as file:
        file.write("\n".join(header).encode())
        if encoding == "ascii":
            write_rows(file, columns)
        else:
            layout = [(name, values.dtype.newbyteorder("<")) for name, values in columns.items()]
            file.write(np.rec.fromarrays(list(columns.values()), np.dtype(layout)).data)


def _vertex_text(
    header: bytes, body: bytes, counts: dict[str, int], path: Path
) -> tuple[bytes, bytes]:
    """An ASCII file's header and lines for the vertices alone, once all its lines are counted."""
    lines = [line for line in body.splitlines() if line.strip()]
    check_count(path, len(lines), sum(counts.values()), "points" if len(counts) == 1 else "lines")
    position = list(counts).index("vertex")
    start = sum(list(counts.values())[:position])
    lines = lines[start : start + counts["vertex"]]
    opening, *elements = re.split(rb"^(?=element\s|end_header)", header, flags=re.M)
    if b"property list" not in elements[position]:
        width = elements[position].count(b"property ")
        for number, line in enumerate(lines, 1):
            if len(line.split()) != width:
                check_count(path, len(line.split()), width, f"values for point {number:,}")
    return opening + elements[position] + elements[-1], b"\n".join(lines)


def _in_ply_type(name: str, values: Array) -> Array:
    """PLY has no 64-bit integers: take the first other type that holds the values exactly."""
    if values.dtype.str[1:] in _TYPE_NAMES:
        return values
    for kind in ("i4", "u4", "f8"):
        with np.errstate(invalid="ignore"):
            fitted = values.astype(kind)
            if (fitted == values).all() and (fitted.astype(values.dtype) == values).all():
                return fitted
    raise InputError(f'field "{name}" needs 64-bit integers, which PLY lacks; write PCD or LAS')
