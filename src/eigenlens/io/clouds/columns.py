"""What the formats share: a cloud as named columns, and the refusal of a damaged file."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens.cloud.points import COLORS, NORMALS, Cloud
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed

AXES = ("x", "y", "z")

#: A field that a format holds only roughly is also stored, as it is, under this suffix.
EXACT = "_exact"

# What other programs call the columns that eigenlens knows, in lower-case letters.
_ALIASES = {
    **{name: name for name in (*AXES, *COLORS, *NORMALS)},
    **{f"{x}{axis}": f"n{axis}" for x in ("normal", "nornormal", "scalarn") for axis in AXES},
    **{f"{x}{color}": color for x in ("diffuse", "color") for color in COLORS},
}
# Text that declares float32 is taken at its word if that moves no point by more than this share
# of the cloud's size. At map coordinates it would, and the written digits are kept instead.
_HARMLESS = 1e-6
_BLOCK = 2**14


def from_columns(columns: Mapping[str, Array], **details: Any) -> Cloud:
    """The cloud with the x, y and z columns as its points and the others as its fields."""
    fields = {usual: columns[name] for usual, name in usual_names(columns).items()}
    fields |= {name: fields.pop(name + EXACT) for name in COLORS if name + EXACT in fields}
    if not all(axis in fields for axis in AXES):
        raise InputError(f"there is no x, y and z among {listed(columns)}; is it a point cloud?")
    with np.errstate(invalid="ignore"):  # A signalling NaN is a missing point like any other.
        points = np.stack([fields.pop(axis) for axis in AXES], axis=1)
    # Copies let go of the file's bytes.
    fields = {name: np.array(x, x.dtype.newbyteorder("=")) for name, x in fields.items()}
    return Cloud(points, fields, **details)


def usual_names(names: Collection[str]) -> dict[str, str]:
    """Each name, under what ``Cloud`` calls it: ``NormalX`` is ``nx`` unless that is taken."""
    found: dict[str, str] = {}
    for name in names:
        usual = _ALIASES.get(re.sub(r"(?<=[a-z])[ _:](?=[a-z])", "", name.lower()), name)
        found[name if usual in found or usual in names else usual] = name
    return found


def byte_colors(fields: dict[str, Array]) -> dict[str, Array]:
    """Colours as the bytes that viewers expect. Where that changes them, they are kept too."""
    if not all(name in fields and fields[name].ndim == 1 for name in COLORS):
        return fields
    fields, most = dict(fields), max(np.nanmax(fields[name], initial=0) for name in COLORS)
    for name in COLORS:
        values = fields[name]
        scale = 1 / 256 if most > 255 else 255 if most <= 1 and values.dtype.kind == "f" else 1
        if values.dtype != np.uint8:
            scaled = np.nan_to_num(values * float(scale)) + (0.5 if scale > 1 else 0)
            fields[name] = scaled.clip(0, 255).astype(np.uint8)
            if (fields[name] != values).any():
                fields[name + EXACT] = values
    return fields


def typed(name: str, values: Array) -> Array:
    """Whole-numbered colours as bytes, or as 16 bits if they need them; all else as it is."""
    for kind in (np.uint8, np.uint16) if name in (*COLORS, "alpha") else ():
        if whole_within(values, 0, np.iinfo(kind).max):
            return values.astype(kind)
    return values


def whole_within(values: Array, least: float, most: float, slack: float = 0.0) -> bool:
    """Whether all are whole numbers in this range, give or take ``slack``."""
    inside = not values.size or least - slack <= values.min() <= values.max() <= most + slack
    exact = values.dtype.kind != "f"
    return bool(inside and (exact or np.abs(values - np.rint(values)).max(initial=0) <= slack))


def as_declared(columns: dict[str, Array], declared: Mapping[str, Any]) -> dict[str, Array]:
    """Columns that were parsed from text as float64, in the types that their header declares."""
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = {name: values.astype(declared[name]) for name, values in columns.items()}
        for name, values in columns.items():  # A whole-number type must hold what was written.
            if narrow[name].dtype.kind != "f" and (narrow[name] != values).any():
                narrow[name] = values
        axes = [name for name in columns if name.lower() in AXES]
        finite = {name: np.isfinite(columns[name]) for name in axes if len(columns[name])}
        pairs = [(columns[name][ok], narrow[name][ok]) for name, ok in finite.items() if ok.any()]
        size = max((np.ptp(exact) for exact, _ in pairs), default=0)
        if any(np.abs(exact - rounded).max() > _HARMLESS * size for exact, rounded in pairs):
            narrow |= {name: columns[name] for name in axes}
    return narrow


def to_columns(cloud: Cloud, narrow: bool) -> dict[str, Array]:
    """The coordinates and fields. With ``narrow``, coordinates are float32 if nothing is lost."""
    points = cloud.points
    if narrow:
        with np.errstate(over="ignore"):
            single = points.astype(np.float32)
        points = single if ((single == points) | np.isnan(single)).all() else points
    return {**dict(zip(AXES, points.T, strict=True)), **storable(cloud.fields)}


def storable(given: Mapping[str, Array], keep: Collection[str] = ()) -> dict[str, Array]:
    """Fields in types that every format has, under names that every header can hold."""
    fields: dict[str, Array] = {}
    for name, values in given.items():
        key = name if name in keep else re.sub(r"[^A-Za-z0-9_]", "_", str(name))
        while key in fields or key in ("", "_"):
            key += "_"
        kind = {"b1": "u1", "f2": "f4"}.get(values.dtype.str[1:], values.dtype.newbyteorder("="))
        fields[key] = values.astype(kind, copy=False)
    return fields


def flattened(columns: Mapping[str, Array]) -> dict[str, Array]:
    """The same, with a field of several values split into ``name_0``, ``name_1`` and so on."""
    flat: dict[str, Array] = {}
    for name, values in columns.items():
        parts = {f"{name}_{i}": x for i, x in enumerate(values.T)} if values.ndim > 1 else None
        for key, part in (parts or {name: values}).items():
            if key in flat:
                raise InputError(f'two fields would both be written as "{key}"; rename one')
            flat[key] = part
    return flat


def write_table(path: Path, header: str, columns: Mapping[str, Array], separator: str) -> None:
    """Write a line per point, with the fewest digits that read back exactly.

    With no ``separator``, write packed little-endian records, in blocks to spare a whole copy.
    """
    with path.open("wb") as file:
        file.write(header.encode())
        if separator:
            import pyarrow.csv

            options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator)
            pyarrow.csv.write_csv(pyarrow.table(dict(columns)), file, options)
            return
        layout = np.dtype([(name, x.dtype.newbyteorder("<")) for name, x in columns.items()])
        for start in range(0, len(columns["x"]), _BLOCK):
            block = [values[start : start + _BLOCK] for values in columns.values()]
            file.write(np.rec.fromarrays(block, layout).tobytes())


def check_count(actual: int, promised: int, what: str = "points") -> None:
    """Refuse a file whose header and contents disagree."""
    if actual != promised:
        raise InputError(
            f"it holds {actual:,} {what} and its header says {promised:,}, so it is "
            f"{'cut short' if actual < promised else 'damaged'}; export or copy it again"
        )


def check_padding(rest: bytes) -> None:
    """Refuse data after the last point: the header has miscounted, or gives the wrong types."""
    if rest.strip(b" \r\n\0"):
        raise ValueError(f"{len(rest):,} bytes follow what its header describes")
