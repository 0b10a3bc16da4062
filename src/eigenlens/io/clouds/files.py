"""Reading and writing clouds, in the format that a file's suffix names."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from eigenlens.cloud.points import Cloud, Points, as_cloud
from eigenlens.core.atomic import atomic_path
from eigenlens.core.errors import InputError, file_errors
from eigenlens.core.memory import require_memory
from eigenlens.io.clouds import crs, e57, las, pcd, ply, raw, xyz

_READERS: dict[str, Callable[[Path], Cloud]] = {
    ".ply": ply.read,
    ".pcd": pcd.read,
    **dict.fromkeys((".las", ".laz"), las.read),
    **dict.fromkeys((".xyz", ".xyzn", ".xyzrgb", ".txt", ".csv", ".tsv", ".asc", ".pts"), xyz.read),
    ".e57": e57.read,
    ".obj": raw.read_obj,
    ".stl": raw.read_stl,
    ".bin": raw.read_bin,
    ".npy": raw.read_npy,
}
# Each writer, and its encodings with the default first.
_WRITERS = {
    ".ply": (ply.write, ("binary", "ascii")),
    ".pcd": (pcd.write, ("binary", "ascii", "binary_compressed")),
    ".las": (las.write, ("binary",)),
    ".laz": (las.write, ("binary_compressed",)),
    **dict.fromkeys((".xyz", ".txt", ".csv"), (xyz.write, ("ascii",))),
}
# A file's contents, and the float64 points made from them.
_MEMORY_PER_BYTE = 3


def read(path: str | os.PathLike[str], *, fields: raw.Fields = None) -> Cloud:
    """Read a PLY, PCD, LAS, LAZ, E57, OBJ, STL, text, ``.bin`` or ``.npy`` file.

    Every point keeps its place and its precision. A file that is cut short is refused.

    Parameters
    ----------
    path : str or path
    fields : int or list of str, optional
        The number of float32 values in each point of a ``.bin`` file, or their names. The default
        is KITTI's x, y, z and reflectance.

    Returns
    -------
    Cloud

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import eigenlens as el
    >>> with TemporaryDirectory() as folder:
    ...     el.cloud.write(f"{folder}/scan.ply", [[1.0, 2.0, 3.0]])
    ...     el.cloud.read(f"{folder}/scan.ply").points
    array([[1., 2., 3.]])
    """
    path = Path(path)
    if (reader := _READERS.get(path.suffix.lower())) is None:
        raise InputError(
            f"cannot tell the format of {path}; the suffixes are {', '.join(_READERS)}"
        )
    if fields is not None and reader is not raw.read_bin:
        raise InputError(f"only a .bin file needs its fields given; leave them out for {path}")
    if not path.is_file():
        raise InputError(f"{path} is not a file; check the name")
    if not (size := path.stat().st_size):
        raise InputError(f"{path} is empty; export or copy it again")
    require_memory(size * _MEMORY_PER_BYTE, f"reading {path}", "split the cloud into tiles")
    path.open("rb").close()  # A lack of permission is no damage.
    with file_errors(str(path)):
        cloud = reader(path) if fields is None else raw.read_bin(path, fields)
        mixed = cloud.mixed_units or crs.mixed_units(cloud)
    notes = [*cloud.notes, f"{mixed}."] if mixed else list(cloud.notes)
    if missing := len(cloud) - np.count_nonzero(cloud.valid):
        notes.append(f"{missing:,} of {len(cloud):,} points are not finite and take no part.")
    return replace(cloud, notes=tuple(f"{path.name}: {x}" for x in notes), mixed_units=mixed)


def write(path: str | os.PathLike[str], cloud: Points, *, encoding: str | None = None) -> None:
    """Write a PLY, PCD, LAS, LAZ or XYZ (also ``.txt`` and ``.csv``) file, whole or not at all.

    Parameters
    ----------
    path : path
    cloud : Cloud or (n, 3) array
        Every field is written.
    encoding : {"binary", "ascii", "binary_compressed"}, optional
        PLY has the first two and PCD all three. Both default to ``"binary"``.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import eigenlens as el
    >>> with TemporaryDirectory() as folder:
    ...     cloud = el.cloud.Cloud([[1.0, 2.0, 3.0]], {"intensity": [7.5]})
    ...     el.cloud.write(f"{folder}/scan.ply", cloud, encoding="ascii")
    ...     el.cloud.read(f"{folder}/scan.ply").fields["intensity"]
    array([7.5])
    """
    encoding = check_writable(path, encoding)
    with atomic_path(path) as temporary:
        _WRITERS[Path(path).suffix.lower()][0](temporary, as_cloud(cloud), encoding)


def check_writable(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """Refuse a suffix or encoding that cannot be written; give the encoding to use."""
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise InputError(f"cannot write a cloud to {path}; end its name in {', '.join(_WRITERS)}")
    encodings = _WRITERS[suffix][1]
    if encoding not in (None, *encodings):
        raise InputError(f"{suffix} has no encoding {encoding!r}; use {' or '.join(encodings)}")
    return encoding or encodings[0]


def left_out(path: Path, cloud: Cloud) -> list[str]:
    """Notes on what ``cloud`` knows and the format of ``path`` cannot hold."""
    if path.suffix.lower() not in (".las", ".laz"):
        if crs.crs_records(cloud):
            return [f"{path.name} cannot hold the coordinate system; write LAS or LAZ to keep it."]
    elif cloud.las_header and cloud.las_header.global_encoding.waveform_data_packets_external:
        return [f"The waveforms lie in a file of their own; copy it to {path.stem}.wdp."]
    return []
