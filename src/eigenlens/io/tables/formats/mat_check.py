"""Checking the structure of a MATLAB 5 file. SciPy's reader trusts it, and crashes on damage."""

import math
import struct
import zlib

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
# The parts of a matrix of text, a sparse one, and one of numbers. Other classes hold matrices.
_PARTS = {4: 4, 5: 6} | dict.fromkeys(range(6, 16), 4)
# For cells, structures, objects and text, SciPy makes room for as many items as are claimed.
_LISTS = (1, 2, 3, 4)
_COMPLEX = 0x800


def check_mat(data: bytes) -> None:
    """Raise ``ValueError`` unless each matrix has the parts and types that its class needs."""
    order = {b"IM": "<", b"MI": ">"}.get(data[_HEADER_BYTES - 2 : _HEADER_BYTES])
    if order is not None and data.startswith(b"MATLAB 5"):
        _check(_elements(memoryview(data)[_HEADER_BYTES:], order), order)


def _check(elements: list[tuple[int, memoryview]], order: str) -> None:
    for kind, body in elements:
        if kind == _COMPRESSED:
            _check(_elements(memoryview(zlib.decompress(body)), order), order)
        elif kind == _MATRIX and (parts := _elements(body, order)):
            flags, _ = struct.unpack(f"{order}II", parts[0][1])
            if flags & 0xFF in _LISTS and _cells(parts[1][1], order) > len(body):
                raise ValueError("an array claims more cells than it holds")
            if (count := _PARTS.get(flags & 0xFF)) is None:
                _check(parts, order)
                continue
            count += bool(flags & _COMPLEX)
            if len(parts) != count or not _PLAIN_TYPES.issuperset(each for each, _ in parts):
                raise ValueError("a matrix lacks some of its parts")


def _cells(dimensions: memoryview, order: str) -> int:
    if len(dimensions) < 8:
        raise ValueError("an array has fewer than two dimensions")
    return math.prod(struct.unpack_from(f"{order}{len(dimensions) // 4}I", dimensions))


def _elements(data: memoryview, order: str) -> list[tuple[int, memoryview]]:
    """The type and the bytes of each element. One of up to four bytes is packed into its tag."""
    elements, start = [], 0
    while start + 8 <= len(data):
        kind, size = struct.unpack_from(f"{order}II", data, start)
        if kind >> 16:
            elements.append((kind & 0xFFFF, data[start + 4 : start + 4 + (kind >> 16)]))
            size = 0
        else:
            elements.append((kind, data[start + 8 : start + 8 + size]))
        start += 8 + size + (0 if kind == _COMPRESSED else -size % 8)
    return elements
