"""Files that are bare arrays: KITTI scans and NumPy's own format."""

from pathlib import Path

import numpy as np

from eigenlens.cloud.points import Cloud
from eigenlens.core.errors import InputError
from eigenlens.io.clouds.columns import AXES, from_columns

_KITTI = (*AXES, "reflectance")


def read_kitti(path: Path) -> Cloud:
    """Little-endian float32 x, y, z and reflectance, with the sensor at the origin."""
    size, values = path.stat().st_size, np.fromfile(path, "<f4")
    if size % (4 * len(_KITTI)):
        raise InputError(
            f"{size:,} bytes are no whole number of 16-byte KITTI points, so it is "
            "cut short or of another layout; save its coordinates as .npy instead"
        )
    # nuScenes uses the same suffix for five values a point. Read as four, coordinates would
    # turn up among the reflectances, which are never negative.
    if len(values) % 5 == 0 and values[3::4].min() < 0 <= values[3::5].min():
        raise InputError(
            "it seems to hold five values a point, and KITTI's layout has four; save "
            'numpy.fromfile(path, "<f4").reshape(-1, 5) as .npy instead'
        )
    columns = dict(zip(_KITTI, values.reshape(-1, len(_KITTI)).T, strict=True))
    return from_columns(columns, viewpoint=np.zeros(3))


def read_npy(path: Path) -> Cloud:
    """Rows that begin with x, y and z, or a structured array with those fields."""
    # Mapping compares the header's shape with the file's size before anything is allocated.
    rows = np.asarray(np.lib.format.open_memmap(path, "r"))
    if rows.dtype.names:
        return from_columns({name: rows[name] for name in rows.dtype.names})
    if (
        rows.ndim != 2
        or not 3 <= rows.shape[1] < path.stat().st_size
        or len(rows) == 3 < rows.shape[1]
    ):
        raise InputError(f"it holds shape {rows.shape}; save a row per point: x, y, z, ...")
    fields = {f"column_{number}": values.copy() for number, values in enumerate(rows.T[3:], 4)}
    return Cloud(rows[:, :3].copy(), fields)
