"""LAS and LAZ, through laspy. Only lazrs's serial backend is used: the other hangs after a fork."""

import copy
import io
import mmap
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens.cloud.points import COLORS, NORMALS, WITHHELD, Cloud
from eigenlens.core.errors import InputError, require
from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array
from eigenlens.io.clouds import columns
from eigenlens.io.clouds.las_check import check_extended, check_points, check_records

# LAS has no NaN. Such a point is stored as withheld, with this field set, and so keeps its place.
_NOT_FINITE = "not_finite"
# LAS colours have 16 bits: 255 becomes 65535.
_BYTE_TO_WORD = 257
_MOST_STEPS = 2**31 - 2
# A point this many steps off a file's grid was moved, and needs a finer one.
_OFF_GRID = 1e-3
_LONGEST_NAME = 32
# Each takes 192 bytes of a record that holds 65,535.
_MOST_EXTRAS = 341
# The record of waveforms, and where the header points to it and to the first extended record.
_WAVEFORMS, _WAVEFORMS_AT, _EXTENDED_AT = ("LASF_Spec", 65535), 227, 235


def read(path: Path) -> Cloud:
    """The scaled points, every other dimension as a field, and the header."""
    laspy = load_laspy()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        check_records(content)
        reader = laspy.open(file, closefd=False, laz_backend=laspy.LazBackend.Lazrs)
        header, promised = reader.header, reader.header.point_count
        check_points(content, header)
        size = promised * (2 * header.point_format.size + 60)
        require_memory(size, f"reading {path}", "split the cloud into tiles")
        try:
            data = reader.read()
        except BaseException as error:  # A panic in lazrs is no Exception.
            raise ValueError(error) if "Panic" in type(error).__name__ else error from None
        start = header.start_of_waveform_data_packet_record
        if header.version.minor == 3 and header.offset_to_point_data <= start < len(content):
            check_extended(content, start, 1)
            file.seek(start)  # laspy reads extended records only from LAS 1.4.
            header.evlrs = laspy.vlrs.vlrlist.VLRList.read_from(file, 1, extended=True)
    columns.check_count(len(data.points), promised)
    points = np.column_stack([data.x, data.y, data.z])
    names = [name for name in data.point_format.dimension_names if name not in ("X", "Y", "Z")]
    fields = {usual: np.array(data[name]) for usual, name in _field_names(names).items()}
    if _NOT_FINITE in fields:
        points[fields.pop(_NOT_FINITE) > 0] = np.nan
    if all(x in fields and not (fields[x] % np.uint16(_BYTE_TO_WORD)).any() for x in COLORS):
        fields |= {name: (fields[name] // _BYTE_TO_WORD).astype(np.uint8) for name in COLORS}
    for name in data.point_format.standard_dimension_names:
        if name + columns.EXACT in fields:
            fields[name] = fields.pop(name + columns.EXACT)
    # The specification says that a withheld point is as good as deleted.
    withheld, notes = (fields["withheld"] > 0) & np.isfinite(points[:, 0]), []
    if withheld.any():
        fields[WITHHELD] = np.where(withheld[:, None], points, np.nan)
        points[withheld] = np.nan
        notes.append(f"{np.count_nonzero(withheld):,} points are marked as withheld.")
    return Cloud(points, fields, las_header=header, notes=tuple(notes))


def write(path: Path, cloud: Cloud, encoding: str) -> None:
    """Write under the cloud's own LAS header if it has one, with new fields as extra bytes."""
    laspy, header, points = load_laspy(), own_header(cloud), cloud.points
    names = _field_names(list(header.point_format.extra_dimension_names))
    fields = {names.get(name, name): values for name, values in cloud.fields.items()}
    if not (valid := cloud.valid).all():
        fields["withheld"] = np.where(valid, fields.get("withheld", 0), 1)
    if WITHHELD in fields:
        points = np.where(valid[:, None], points, fields.pop(WITHHELD))
        valid = Cloud(points).valid
    if not valid.all():
        fields[_NOT_FINITE] = (~valid).astype(np.uint8)
    steps = _onto_grid(header, points, valid)
    # Returns are counted from 1.
    returns = dict.fromkeys(("return_number", "number_of_returns"), np.ones(len(cloud), "u1"))
    fields = _declare(laspy, header, columns.storable(returns | fields, keep=names.values()))
    data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(cloud), header=header))
    data.X, data.Y, data.Z = steps
    for name, values in fields.items():
        data[name] = values
    with path.open("w+b") as file:
        if encoding == "binary":
            data.write(file, do_compress=False)
        else:
            # lazrs hides a full disk or Ctrl-C behind an error of its own, so it gets no file.
            data.write(packed := io.BytesIO(), do_compress=True, laz_backend=laspy.LazBackend.Lazrs)
            file.write(packed.getbuffer())
        if any(map(_holds_waveforms, header.evlrs or ())):  # They were put first.
            file.seek(_EXTENDED_AT)
            start = file.read(8)
            file.seek(_WAVEFORMS_AT)
            file.write(start)


def load_laspy() -> Any:
    """The library, or an error that says what to install."""
    require("lazrs", "cloud")
    return require("laspy", "cloud")


def own_header(cloud: Cloud) -> Any:
    """A header that may be changed: a copy of the cloud's, or a new one for LAS 1.4."""
    laspy = load_laspy()
    if cloud.las_header is None:
        header = laspy.LasHeader(version="1.4", point_format=7 if "red" in cloud.fields else 6)
        header.global_encoding.wkt = True  # These point formats require it.
        return header
    header = copy.deepcopy(cloud.las_header)
    # laspy reads 1.0, and cannot write it.
    if str(header.version) not in laspy.supported_versions():
        header.version = laspy.header.Version(1, 4 if header.point_format.id > 3 else 2)
    header.start_of_waveform_data_packet_record = 0
    if header.evlrs:
        header.version = max(header.version, laspy.header.Version(1, 4))
        header.evlrs.sort(key=_holds_waveforms, reverse=True)
    header.system_identifier = _in_ascii(header.system_identifier)
    header.generating_software = _in_ascii(header.generating_software)
    for records in (header.vlrs, header.evlrs or []):
        # A COPC index describes where the points lay in the file that was read.
        records[:] = [_writable(laspy, x) for x in records if x.user_id != "copc"]
    return header


def _field_names(dimensions: list[str]) -> dict[str, str]:
    """The dimension behind each field. Only normals go by other names here."""
    usual = columns.usual_names(dimensions)
    return {key if key in NORMALS else name: name for key, name in usual.items()}


def _holds_waveforms(record: Any) -> bool:
    return (record.user_id, record.record_id) == _WAVEFORMS


def _writable(laspy: Any, record: Any) -> Any:
    names = _in_ascii(record.user_id), _in_ascii(record.description)
    if names == (record.user_id, record.description):
        return record
    return laspy.VLR(names[0], record.record_id, names[1], record.record_data_bytes())


def _in_ascii(text: str | bytes) -> str:
    """laspy reads a name with accents, and cannot write it."""
    text = text if isinstance(text, str) else text.decode("latin-1")
    return text.encode("ascii", "replace").decode()


def _onto_grid(header: Any, points: Array, valid: Array) -> Array:
    """Rows of x, y and z in whole steps: of the header's grid if they fit, else the finest."""
    if not valid.any():
        return np.zeros(points.T.shape, np.int32)
    rows = points.T.copy()
    # Anywhere but on a valid point, the others would stretch the header's bounds.
    rows[:, ~valid] = points[valid.argmax(), :, None]
    steps = ((x - at) / by for x, at, by in zip(rows, header.offsets, header.scales, strict=True))
    if not all(columns.whole_within(x, -_MOST_STEPS, _MOST_STEPS, _OFF_GRID) for x in steps):
        low, high = rows.min(axis=1), rows.max(axis=1)
        unit = 10 ** np.floor(np.log10((high - low).max() or 1.0) - 2)
        header.offsets = np.rint((low + high) / 2 / unit) * unit
        reach = np.abs([low, high] - header.offsets).max() or unit
        header.scales = np.full(3, 10 ** np.ceil(np.log10(reach / _MOST_STEPS)))
    rows -= header.offsets[:, None]
    rows /= header.scales[:, None]
    return np.rint(rows, out=rows).astype(np.int32)


def _declare(laspy: Any, header: Any, fields: dict[str, Array]) -> dict[str, Array]:
    """Give each field a dimension that holds it exactly. Returns them under those names."""
    layout = header.point_format
    standard = {x.name: x for x in layout.standard_dimensions}
    given = (x for x in layout.extra_dimensions if x.name in fields)
    kept = [x.name for x in given if _suits(fields[x.name], x)]
    described = {x.format_name(): x for x in _descriptions(header) if x.format_name() in kept}
    header.remove_extra_dims([name for name in layout.extra_dimension_names if name not in kept])
    declared, extras = {name: fields[name] for name in kept}, []
    fields = {name: values for name, values in fields.items() if name not in kept}
    if "red" in standard and "red" in fields and fields["red"].dtype != np.uint16:
        fields = columns.byte_colors(fields)
    for name, values in columns.flattened(fields).items():
        if name in COLORS and name in standard and values.dtype == np.uint8:
            values = values.astype(np.uint16) * _BYTE_TO_WORD
        if name in standard and name not in ("X", "Y", "Z") and _fits(values, standard[name]):
            declared[name] = values.astype(standard[name].dtype or np.uint8)
            continue
        key = name + columns.EXACT if name in standard else name
        if len(key) > _LONGEST_NAME:
            raise InputError(f'LAS allows {_LONGEST_NAME} letters in a name; shorten "{name}"')
        declared[key] = values
        extras.append(laspy.ExtraBytesParams(key, values.dtype))
    if (count := len(kept) + len(extras)) > _MOST_EXTRAS:
        raise InputError(
            f"LAS holds {_MOST_EXTRAS} extra values a point and this cloud has {count:,}; write PCD"
        )
    header.add_extra_dims(extras)
    # laspy forgets no_data, and takes the least and greatest values from the first point alone.
    descriptions = _descriptions(header)
    descriptions[:] = [described.get(x.format_name(), x) for x in descriptions]
    for description in descriptions:
        if description.data_type:
            description.options &= ~(description.MIN_BIT_MASK | description.MAX_BIT_MASK)
    return declared


def _descriptions(header: Any) -> list[Any]:
    records = header.vlrs.get("ExtraBytesVlr")
    return records[0].extra_bytes_structs if records else []


def _suits(values: Array, dimension: Any) -> bool:
    """Whether a file's own extra dimension still holds the field of its name."""
    if values.shape[1:] != dimension.dtype.shape:
        return False
    if not dimension.is_scaled:
        return bool(values.dtype == dimension.dtype.base)
    steps = (values - dimension.offsets) / dimension.scales
    if dimension.dtype.base.kind == "f":
        return True
    return columns.whole_within(steps, dimension.min, dimension.max, _OFF_GRID)


def _fits(values: Array, dimension: Any) -> bool:
    if dimension.dtype is not None and dimension.dtype.kind == "f":
        return bool(np.can_cast(values.dtype, dimension.dtype))
    return columns.whole_within(values, dimension.min, dimension.max)
