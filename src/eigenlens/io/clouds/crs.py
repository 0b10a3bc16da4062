"""A cloud's coordinate system: whether x, y and z share a unit, and passing it on in LAS."""

import re
import struct
from dataclasses import replace
from typing import Any

import numpy as np

from eigenlens.cloud.geometry import sample_rows
from eigenlens.cloud.points import Cloud
from eigenlens.io.clouds.las import load_laspy, own_header

#: What ``Cloud.mixed_units`` says of a geographic system.
DEGREES = "x and y are longitude and latitude, in degrees"

_OWNERS, _WKT, _GEO_KEYS = ("LASF_Projection", "liblas"), 2112, 34735
# GeoTIFF's keys for the kind of model and the two units, and its codes for their values.
_MODEL, _MAP_UNIT, _HEIGHT_UNIT, _GEOGRAPHIC = 1024, 3076, 4099, 2
_METRES = {9001: 1.0, 9002: 0.3048, 9003: 0.3048}
_WKT_UNIT = re.compile(r'UNIT\[\s*"[^"]*",\s*(\d*\.?\d+)')
# The two kinds of foot are one unit here.
_SAME_UNIT = 1e-3
# Point formats from 6 on need WKT. These older ones may have GeoTIFF keys.
_OLDER_FORMAT = {6: 1, 7: 3, 8: 3, 9: 4, 10: 5}
# A degree is 111 km, so ground with half a percent of relief is this much taller than it is wide.
# No scanned object is, while standing exactly along z.
_NEEDLE, _SAMPLE = 500, 1000


def mixed_units(cloud: Cloud) -> str:
    """How the units of x, y and z differ, by the LAS records or else by the numbers; or ""."""
    records = {x.record_id: x.record_data_bytes() for x in crs_records(cloud)}
    if wkt := records.get(_WKT, b"").decode("latin-1").strip("\0 "):
        geographic = "PROJC" not in wkt and "GEOGC" in wkt
        parts = (_WKT_UNIT.findall(part) for part in re.split(r"VERT_?CR?S", wkt))
        units = [float(found[-1]) for found in parts if found]
    elif _GEO_KEYS in records:
        entries = records[_GEO_KEYS][: len(records[_GEO_KEYS]) // 8 * 8]
        keys = {key: value for key, _, _, value in struct.iter_unpack("<4H", entries)}
        geographic = keys.get(_MODEL) == _GEOGRAPHIC
        units = [_METRES[keys[x]] for x in (_MAP_UNIT, _HEIGHT_UNIT) if keys.get(x) in _METRES]
    else:
        return f"by their range, {DEGREES}" if _looks_geographic(cloud) else ""
    if geographic and np.nanmax(np.abs(_sample(cloud)[:, :2]), initial=0) <= 360:
        return DEGREES
    if not geographic and len(units) == 2 and abs(units[0] - units[1]) > _SAME_UNIT:
        return f"x and y are in units of {units[0]:.4g} m, and z in units of {units[1]:.4g} m"
    return ""


def with_crs_of(cloud: Cloud, other: Cloud) -> Cloud:
    """``cloud`` under the coordinate system of ``other``, into whose frame it has been moved."""
    if cloud.las_header is None and other.las_header is None:
        return cloud
    laspy, header, theirs = load_laspy(), own_header(cloud), crs_records(other)
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [record for record in records if record.user_id not in _OWNERS]
    header.vlrs.extend(theirs)
    kinds = {record.record_id for record in theirs if record.user_id == _OWNERS[0]}
    keyed = _GEO_KEYS in kinds and not (_WKT in kinds and other.las_header.global_encoding.wkt)
    if keyed and header.point_format.id in _OLDER_FORMAT:
        layout = laspy.PointFormat(_OLDER_FORMAT[header.point_format.id])
        layout.dimensions.extend(header.point_format.extra_dimensions)
        described = header.vlrs.extract("ExtraBytesVlr")
        header.point_format = layout
        header.vlrs.extract("ExtraBytesVlr")
        header.vlrs.extend(described)
    header.global_encoding.wkt = not keyed and (_WKT in kinds or header.point_format.id > 5)
    if header.global_encoding.wkt:
        header.version = max(header.version, laspy.header.Version(1, 4))
    return replace(cloud, las_header=header)


def crs_records(cloud: Cloud) -> list[Any]:
    """The LAS records that state the cloud's coordinate system."""
    header = cloud.las_header
    records = [] if header is None else [*header.vlrs, *(header.evlrs or [])]
    return [record for record in records if record.user_id in _OWNERS]


def _looks_geographic(cloud: Cloud) -> bool:
    if len(points := _sample(cloud)) < 3 or np.abs(points[:, :2]).max() > 180:
        return False
    low, high = np.quantile(points / 2, [0.1, 0.9], axis=0)
    *sides, height = high - low
    away = np.abs(low[:2]).max() > max(sides)
    return bool(away and min(sides) > 0 and height > _NEEDLE * max(sides))


def _sample(cloud: Cloud) -> Any:
    points = cloud.points[sample_rows(len(cloud), _SAMPLE)]
    return points[np.isfinite(points).all(axis=1)]
