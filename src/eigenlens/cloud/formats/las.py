"""LAS and LAZ, through laspy. Only lazrs's serial backend is used: the other hangs after a fork."""

import copy
import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens.cloud.formats.columns import check_count, flattened, parsing, storable_fields
from eigenlens.cloud.points import COLORS, Cloud
from eigenlens.core.errors import InputError
from eigenlens.core.extras import require
from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array

# LAS has no NaN. Such a point is stored as withheld, with this field set, and so keeps its place.
_NOT_FINITE = "not_finite"
# A field that does not fit the standard dimension of its name is stored under this suffix.
_EXACT = "_exact"
# LAS colours have 16 bits: 255 becomes 65535.
_BYTE_TO_WORD = 257
_MOST_STEPS = 2**31 - 2
# A point this many steps off a file's grid was moved, and needs a finer one.
_OFF_GRID = 1e-3
_LONGEST_NAME = 32
_CRS_OWNERS = ("LASF_Projection", "liblas")


def read(path: Path) -> Cloud:
    """The scaled points, every other dimension as a field, and the header."""
    laspy = _laspy()
    with parsing(path, "a LAS file"):
        try:
            with laspy.open(path, laz_backend=laspy.LazBackend.Lazrs) as reader:
                header, promised = reader.header, reader.header.point_count
                _check_size(path, header)
                data = reader.read()
        except laspy.LaspyException as error:
            raise ValueError(error) from error
    check_count(path, len(data.points), promised)
    points = np.column_stack([data.x, data.y, data.z])
    names = [name for name in data.point_format.dimension_names if name not in ("X", "Y", "Z")]
    fields = {name: np.array(data[name]) for name in names}
    if _NOT_FINITE in fields:
        points[fields.pop(_NOT_FINITE) > 0] = np.nan
    if all(
        name in fields and not (fields[name] % np.uint16(_BYTE_TO_WORD)).any() for name in COLORS
    ):
        fields |= {name: (fields[name] // _BYTE_TO_WORD).astype(np.uint8) for name in COLORS}
    for name in data.point_format.standard_dimension_names:
        if name + _EXACT in fields:
            fields[name] = fields.pop(name + _EXACT)
    return Cloud(points, fields, las_header=header)


def write(path: Path, cloud: Cloud, encoding: str) -> None:
    """Write under the cloud's own LAS header if it has one, with new fields as extra bytes."""
    laspy = _laspy()
    header, valid = _header(laspy, cloud), cloud.valid
    steps = _onto_grid(header, cloud.points, valid)
    fields = storable_fields(cloud)
    if not valid.all():
        withheld = np.where(valid, fields.get("withheld", 0), 1)
        fields |= {_NOT_FINITE: (~valid).astype(np.uint8), "withheld": withheld}
    fields = _declare(laspy, header, fields)
    data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(cloud), header=header))
    data.X, data.Y, data.Z = steps.T
    for name, values in fields.items():
        data[name] = values
    with path.open("wb") as file:
        if encoding == "binary":
            data.write(file, do_compress=False)
        else:
            # lazrs hides a full disk or Ctrl-C behind an error of its own, so it gets no file.
            data.write(packed := io.BytesIO(), do_compress=True, laz_backend=laspy.LazBackend.Lazrs)
            file.write(packed.getbuffer())


def with_crs_of(cloud: Cloud, other: Cloud) -> Cloud:
    """``cloud`` under the coordinate system of ``other``, into whose frame it has been moved."""
    if cloud.las_header is None and other.las_header is None:
        return cloud
    header = _header(_laspy(), cloud)
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [record for record in records if record.user_id not in _CRS_OWNERS]
    header.vlrs.extend(crs_records(other))
    if other.las_header is not None:
        header.global_encoding.wkt = other.las_header.global_encoding.wkt
    return replace(cloud, las_header=header)


def crs_records(cloud: Cloud) -> list[Any]:
    """The LAS records that state the cloud's coordinate system."""
    header = cloud.las_header
    records = [] if header is None else [*header.vlrs, *(header.evlrs or [])]
    return [record for record in records if record.user_id in _CRS_OWNERS]


def _laspy() -> Any:
    require("lazrs", "cloud")
    return require("laspy", "cloud")


def _check_size(path: Path, header: Any) -> None:
    width, promised = header.point_format.size, header.point_count
    if not header.are_points_compressed:
        room = max(path.stat().st_size - header.offset_to_point_data, 0) // width
        check_count(path, min(room, promised), promised)
    require_memory(promised * (2 * width + 60), f"reading {path}", "split the cloud into tiles")


def _header(laspy: Any, cloud: Cloud) -> Any:
    """A header that may be changed: a copy of the cloud's, or a new one for LAS 1.4."""
    if cloud.las_header is None:
        header = laspy.LasHeader(version="1.4", point_format=7 if "red" in cloud.fields else 6)
        header.global_encoding.wkt = True  # These point formats require it.
        return header
    header = copy.deepcopy(cloud.las_header)
    for records in (header.vlrs, header.evlrs or []):
        # A COPC index describes where the points lay in the file that was read.
        records[:] = [record for record in records if record.user_id != "copc"]
    return header


def _onto_grid(header: Any, points: Array, valid: Array) -> Array:
    """The points as whole steps: on the header's grid if they lie on it, else on the finest."""
    steps = np.zeros(points.shape, np.int32)
    if not valid.any():
        return steps
    finite = points[valid]
    exact = (finite - header.offsets) / header.scales
    if np.abs(exact).max() > _MOST_STEPS or np.abs(exact - np.rint(exact)).max() > _OFF_GRID:
        low, high = finite.min(axis=0), finite.max(axis=0)
        unit = 10 ** np.floor(np.log10((high - low).max() or 1.0) - 2)
        header.offsets = np.rint((low + high) / 2 / unit) * unit
        reach = np.abs(finite - header.offsets).max() or unit
        header.scales = np.full(3, 10 ** np.ceil(np.log10(reach / _MOST_STEPS)))
        exact = (finite - header.offsets) / header.scales
    steps[valid] = np.rint(exact)
    steps[~valid] = steps[valid.argmax()]  # Anywhere else would stretch the header's bounds.
    return steps


def _declare(laspy: Any, header: Any, fields: dict[str, Array]) -> dict[str, Array]:
    """Give each field a dimension that holds it exactly. Returns them under those names."""
    layout = header.point_format
    standard = {x.name: x for x in layout.standard_dimensions}
    # A scaled dimension is read as floats, and is kept so that it is written as it was.
    scaled = {x.name for x in layout.extra_dimensions if x.is_scaled and x.name in fields}
    header.remove_extra_dims([name for name in layout.extra_dimension_names if name not in scaled])
    declared, extras = {name: fields[name] for name in scaled}, []
    for name, values in flattened({x: fields[x] for x in fields if x not in scaled}).items():
        if name in COLORS and name in standard and values.dtype == np.uint8:
            values = values.astype(np.uint16) * _BYTE_TO_WORD
        if name in standard and name not in ("X", "Y", "Z") and _fits(values, standard[name]):
            declared[name] = values.astype(standard[name].dtype or np.uint8)
            continue
        key = name + _EXACT if name in standard else name
        if len(key) > _LONGEST_NAME:
            raise InputError(f'LAS allows {_LONGEST_NAME} letters in a name; shorten "{name}"')
        declared[key] = values
        extras.append(laspy.ExtraBytesParams(key, values.dtype))
    header.add_extra_dims(extras)
    return declared


def _fits(values: Array, dimension: Any) -> bool:
    if dimension.dtype is not None and dimension.dtype.kind == "f":
        return bool(np.can_cast(values.dtype, dimension.dtype))
    inside = (values >= dimension.min) & (values <= dimension.max)
    return bool((inside & (values == np.rint(values))).all())
