"""PLY, with NumPy.

trimesh rounds text to float32, takes a short ASCII file for a whole one, and rejects binary meshes
that mix triangles with quads. Its writer rounds too, and drops fields.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens.cloud.points import Cloud
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed
from eigenlens.io.clouds import columns
from eigenlens.io.clouds.columns import check_count

_TYPE_NAMES = {
    **{"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"},
    **{"f4": "float", "f8": "double"},
}
# PLY's other names for these types, such as ``float32``, are NumPy's too. Some writers go beyond.
_TYPES = {name: code for code, name in _TYPE_NAMES.items()}
_TYPES |= {np.dtype(code).name: code for code in (*_TYPE_NAMES, "i8", "u8", "f2")}
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?ply\s.*?^end_header[ \t\r]*\n", re.S | re.M | re.I)
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}


@dataclass(frozen=True)
class _Element:
    """A table in the file. ``lengths`` has the type of the count before each list property."""

    size: int
    types: dict[str, np.dtype[Any]] = field(default_factory=dict)
    lengths: dict[str, np.dtype[Any]] = field(default_factory=dict)

    @property
    def scalars(self) -> np.dtype[Any]:
        return np.dtype([item for item in self.types.items() if item[0] not in self.lengths])


def read(path: Path) -> Cloud:
    """The vertices and their properties, from ASCII or binary of either byte order."""
    data = path.read_bytes()
    if (header := _HEADER.match(data)) is None:
        raise InputError("it has no whole PLY header; export or copy it again")
    order, elements = _parse_header(header[0].decode("utf-8", "replace"))
    if (vertex := elements.get("vertex")) is None:
        raise InputError('its header has no "element vertex"; is it a point cloud?')
    body = memoryview(data)[header.end() :]
    table = _binary_columns(body, elements) if order else _text_columns(bytes(body), elements)
    others = [name for name, element in elements.items() if element.size and name != "vertex"]
    note = f"the points were read, but not {listed([*others, *vertex.lengths])}."
    return columns.from_columns(table, notes=(note,) if others or vertex.lengths else ())


def write(path: Path, cloud: Cloud, encoding: str) -> None:
    """Write the points as vertices, and every field as a property."""
    text = encoding == "ascii"
    table = columns.flattened(columns.byte_colors(columns.to_columns(cloud, narrow=not text)))
    table = {name: _in_ply_type(name, values) for name, values in table.items()}
    header = [
        f"ply\nformat {'ascii' if text else 'binary_little_endian'} 1.0",
        f"element vertex {len(cloud)}",
        *(f"property {_TYPE_NAMES[x.dtype.str[1:]]} {name}" for name, x in table.items()),
        "end_header\n",
    ]
    columns.write_table(path, "\n".join(header), table, " " if text else "")


def _parse_header(header: str) -> tuple[str, dict[str, _Element]]:
    """The byte order, which is empty for text, and the elements in the file's order."""
    order, elements, element = "", {}, _Element(0)
    for line in header.split("\n"):
        match line.split():
            case ["format", encoding, *_] if encoding in _BYTE_ORDERS:
                order = _BYTE_ORDERS[encoding]
            case ["element", name, size] if size.isdecimal() and name not in elements:
                element = elements[name] = _Element(int(size))
            case ["property", "list", length, kind, name] if {length, kind} <= _TYPES.keys():
                element.types[name] = np.dtype(order + _TYPES[kind])
                element.lengths[name] = np.dtype(order + _TYPES[length])
            case ["property", kind, *words] if (
                kind in _TYPES and words and "_".join(words) not in element.types
            ):
                element.types["_".join(words)] = np.dtype(order + _TYPES[kind])
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"its header has the line {line.strip()!r}")
    return order, elements


def _binary_columns(data: memoryview, elements: dict[str, _Element]) -> dict[str, Array]:
    """Every element is measured, so that a file which ends among its faces is refused too."""
    for name, element in elements.items():
        scalars, end, n_read = _binary_rows(data, element)
        check_count(n_read, element.size, "points" if name == "vertex" else f'"{name}" rows')
        if name == "vertex":
            rows = np.frombuffer(scalars, element.scalars)
        data = data[end:]
    columns.check_padding(bytes(data))
    return {name: rows[name] for name in rows.dtype.names or ()}


def _binary_rows(data: memoryview, element: _Element) -> tuple[Any, int, int]:
    """The bytes outside the rows' lists, the end of the rows, and how many are whole."""
    if not element.lengths:
        end = element.size * (width := element.scalars.itemsize)
        return data[:end], end, len(data[:end]) // width if width else element.size
    scalars, end = bytearray(), 0
    for row in range(element.size):
        for name, kind in element.types.items():
            if (length := element.lengths.get(name)) is None:
                scalars += data[end : (end := end + kind.itemsize)]
                continue
            count = data[end : (end := end + length.itemsize)]
            end += kind.itemsize * int.from_bytes(
                count, "big" if length.str[0] == ">" else "little"
            )
        if end > len(data):
            return scalars, end, row
        # A triangle mesh's faces are all as long as the first, and need no walk.
        if not (row or scalars) and len(element.types) == 1 and end * element.size <= len(data):
            rows = np.frombuffer(data, np.uint8, end * element.size).reshape(-1, end)
            if (rows[:, : len(count)] == count).all():
                return scalars, rows.size, element.size
    return scalars, end, element.size


def _text_columns(body: bytes, elements: dict[str, _Element]) -> dict[str, Array]:
    lines, sizes = list(filter(bytes.strip, body.splitlines())), [x.size for x in elements.values()]
    check_count(len(lines), sum(sizes), "points" if len(sizes) == 1 else "lines")
    vertex, start = elements["vertex"], sum(sizes[: list(elements).index("vertex")])
    names, lines = vertex.scalars.names or (), lines[start : start + vertex.size]
    if vertex.lengths:
        lines = [_without_lists(line.split(), vertex) for line in lines]
    values = np.loadtxt(lines, comments=None, ndmin=2) if lines else np.empty((0, len(names)))
    check_count(values.shape[1], len(names), "values a point")
    return columns.as_declared(dict(zip(names, values.T, strict=True)), vertex.types)


def _without_lists(cells: list[bytes], element: _Element) -> bytes:
    kept, end = [], 0
    for name in element.types:
        kept += [] if name in element.lengths else [cells[end]]
        end += 1 + (int(cells[end]) if name in element.lengths else 0)
    check_count(len(cells), end, "values in a line")
    return b" ".join(kept)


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
