"""Comparing the counts and sizes in a LAS or LAZ file with the file's own size.

laspy and lazrs take them on trust. One wrong byte can make laspy loop for hours, or have lazrs ask
for so much memory that the process is ended.
"""

import math
import struct
from mmap import mmap
from typing import Any

from eigenlens.io.clouds.columns import check_count, check_padding

# Where the header holds its minor version, the start of the points and the number of records, and
# from LAS 1.4 the start and number of the extended records.
_MINOR, _POINTS, _EXTENDED = 25, 96, 235
# The bytes before a record's contents, and where among them an extended one gives its length.
_RECORD, _EXTENDED_RECORD, _LENGTH = 54, 60, 20
# LASzip's compressors that work in chunks; the second also parts each chunk into layers.
_CHUNKED = 2, 3
# For each type of LASzip item, its bytes and layers. Extra bytes (0 and 14) have a layer each.
_ITEMS = {6: (20, 0), 7: (8, 0), 8: (6, 0), 9: (29, 0)}
_ITEMS |= {10: (30, 9), 11: (6, 1), 12: (8, 2), 13: (29, 1)}


def check_records(content: mmap) -> None:
    """Refuse records before or after the points that the file has no room for."""
    if content[:4] != b"LASF":
        raise ValueError('it does not begin with "LASF"')
    start, records = struct.unpack_from("<II", content, _POINTS)
    if not records * _RECORD <= start <= len(content):
        raise ValueError("its header does not fit in it")
    if content[_MINOR] > 3:
        check_extended(content, *struct.unpack_from("<QI", content, _EXTENDED))


def check_extended(content: mmap, end: int, records: int) -> None:
    """Refuse extended records, from byte ``end`` on, that pass the end of the file."""
    for _ in range(records):
        end += _EXTENDED_RECORD + struct.unpack_from("<Q", content, end + _LENGTH)[0]
        if end > len(content):
            raise ValueError("the records after its points do not fit in it")


def check_points(content: mmap, header: Any) -> None:
    """Refuse a grid that gives no coordinates, and more or fewer points than the header says."""
    for scale, offset in zip(header.scales.tolist(), header.offsets.tolist(), strict=True):
        if not 0 < abs(scale) <= abs(scale) * 2**31 + abs(offset) < math.inf:
            raise ValueError(f"its grid has a scale of {scale:g} and an offset of {offset:g}")
    start, width, size = header.offset_to_point_data, header.point_format.size, header.point_count
    if not header.are_points_compressed:
        later = header.start_of_first_evlr, header.start_of_waveform_data_packet_record
        end = min([len(content), *(x for x in later if x >= start)])
        check_count(min((end - start) // width, size), size)
        if end - start >= (size + 1) * width:
            check_padding(content[start + size * width : end])
    elif size:
        _check_chunks(content, header)


def _check_chunks(content: mmap, header: Any) -> None:
    settings = (record := header.vlrs.get("LasZipVlr")[0]).record_data
    compressor, chunk_size, count = struct.unpack_from("<H10xI16xH", settings)
    width, layers, items = header.point_format.size, 0, settings[34 : 34 + 6 * count]
    for kind, size in (parts := list(struct.iter_unpack("<HH2x", items))):
        expected, own = _ITEMS.get(kind, (size, size if kind else 0))
        check_count(size, expected, "bytes in a part of a point")
        layers += own
    check_count(sum(size for _, size in parts), width, "bytes a point")
    if compressor not in _CHUNKED:  # lazrs panics unless all the points are called one chunk.
        record.record_data = settings[:12] + struct.pack("<I", header.point_count) + settings[16:]
        return
    start = header.offset_to_point_data
    (table,) = struct.unpack_from("<q", content, start)
    if table <= start:  # A writer that could not seek gives the place last.
        (table,) = struct.unpack("<q", content[-8:])
    if not start < table <= len(content) - 8:
        raise ValueError("its table of chunks is missing")
    (chunks,) = struct.unpack_from("<4xI", content, table)
    if chunks > table - start or header.point_count > chunks * chunk_size:
        raise ValueError(f"{chunks:,} chunks do not fit its {header.point_count:,} points")
    # A chunk of layers is one whole point, a count, the size of each layer, and the layers.
    end = start + 8
    while layers and end < table:
        sizes = struct.unpack_from(f"<{layers}I", content, end + width + 4)
        end += width + 4 + 4 * layers + sum(sizes)
    if end > table:
        raise ValueError("its chunks do not fit in it")
