"""E57, through libE57Format. pye57's own ``read_scan`` drops normals and 16-bit colours."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens.cloud.points import Cloud, moved
from eigenlens.core.errors import InputError, require
from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array
from eigenlens.io.clouds.columns import AXES, check_count, from_columns, typed

_CARTESIAN = "cartesianX", "cartesianY", "cartesianZ"
_SPHERICAL = "sphericalRange", "sphericalAzimuth", "sphericalElevation"
# As read, as a scan, in its pose, and joined to the others.
_BYTES_PER_VALUE = 32


def read(path: Path) -> Cloud:
    """Every scan, each in its pose. Of several, the field ``scan`` numbers them from 1."""
    library = require("pye57", "cloud")
    with library.E57(str(path)) as file:
        headers = [file.get_header(index) for index in range(file.scan_count)]
        size = sum(header.point_count * len(header.point_fields) for header in headers)
        require_memory(size * _BYTES_PER_VALUE, f"reading {path}", "export its scans one by one")
        scans = [_scan(library.libe57, file, header) for header in headers if header.point_count]
    if not scans:
        raise InputError("it holds no points; export it again with its scans")
    if len(scans) > 1:
        names = dict.fromkeys(name for scan in scans for name in scan.fields)
        fields = {
            name: np.concatenate([x.fields.get(name, np.full(len(x), np.nan)) for x in scans])
            for name in names
        }
        fields["scan"] = np.repeat(np.arange(1, len(scans) + 1), list(map(len, scans)))
        note = f"its {len(scans)} scans were joined, each in its pose."
        scans = [Cloud(np.vstack([scan.points for scan in scans]), fields, notes=(note,))]
    return replace(scans[0], fields={x: typed(x, y) for x, y in scans[0].fields.items()})


def _scan(libe57: Any, file: Any, header: Any) -> Cloud:
    size, prototype = header.point_count, libe57.StructureNode(header.points.prototype())
    numeric = libe57.FloatNode, libe57.IntegerNode, libe57.ScaledIntegerNode
    columns = {x: np.empty(size) for x in header.point_fields if isinstance(prototype[x], numeric)}
    buffers = libe57.VectorSourceDestBuffer()
    for name, values in columns.items():
        buffers.append(libe57.SourceDestBuffer(file.image_file, name, values, size, True, True))
    reader = header.points.reader(buffers)
    check_count(reader.read(), size)
    reader.close()
    if _CARTESIAN[0] in columns:
        points, state = np.array([columns.pop(x) for x in _CARTESIAN]), "cartesianInvalidState"
    else:
        reach, azimuth, elevation = (columns.pop(name) for name in _SPHERICAL)
        level, state = np.cos(elevation), "sphericalInvalidState"
        points = reach * [level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)]
    if state in columns:
        points[:, columns.pop(state) > 0] = np.nan
    cloud = from_columns(dict(zip(AXES, points, strict=True)) | columns)
    pose = _pose(header.node)
    # Programs that export a merged cloud give it no pose, or one that only shifts it.
    scanned = "rowIndex" in columns or state.startswith("spherical") or np.trace(pose) < 4
    return moved(replace(cloud, viewpoint=np.zeros(3) if scanned else None), pose)


def _pose(scan: Any) -> Array:
    from scipy.spatial.transform import Rotation

    pose = np.eye(4)
    if scan.isDefined("pose/rotation"):
        quaternion = [scan["pose"]["rotation"][part].value() for part in "xyzw"]
        if any(quaternion):
            pose[:3, :3] = Rotation.from_quat(quaternion).as_matrix()
    if scan.isDefined("pose/translation"):
        pose[:3, 3] = [scan["pose"]["translation"][axis].value() for axis in AXES]
    return pose
