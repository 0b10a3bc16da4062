"""A cloud with what its file says about it, and the checks that every function makes of points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from eigenlens.cloud.geometry import transform
from eigenlens.core.errors import InputError, InputTypeError
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted
from eigenlens.stats.spectrum import EPS, ROUNDINGS

#: A ``Cloud``, an Open3D cloud, or an array or tensor of shape ``(n, 3)`` or ``(h, w, 3)``.
Points: TypeAlias = Any

#: The names that colours and normals have in ``Cloud.fields``, whatever the file calls them.
COLORS = ("red", "green", "blue")
NORMALS = ("nx", "ny", "nz")
#: The field that keeps the coordinates of withheld points, which are NaN in ``Cloud.points``.
WITHHELD = "withheld_xyz"
UP = (0.0, 0.0, 1.0)

# Fields that are directions: normals, and a LAS waveform's line.
_DIRECTIONS = NORMALS, ("x_t", "y_t", "z_t")
# In a camera's frame, x / z changes down a column by under this share of its change along a row.
_PINHOLE = 0.02


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points, and everything else that their file holds about them.

    Attributes
    ----------
    points : (n, 3) float64 array
        In the file's order. Points that were not measured keep their place, as NaN.
    fields : dict of arrays with n rows
        Colours (``red``, ``green``, ``blue``), normals (``nx``, ``ny``, ``nz``) and any others.
    viewpoint : (3,) array or None
        The sensor's position, where the file gives one.
    orientation : tuple of 4 floats
        The sensor's rotation, as a quaternion ``(w, x, y, z)``.
    height : int
        The number of rows of an organised cloud (a depth image), else 1.
    las_header : laspy.LasHeader or None
        The scales, point format and coordinate system of a LAS file.
    precision : float
        The relative rounding of the coordinates as they were stored.
    notes : tuple of str
        What was assumed or left out in reading.
    mixed_units : str
        How the units of x, y and z differ, if they do. Such a cloud is refused any geometry.
    """

    points: Array
    fields: Mapping[str, Array] = field(default_factory=dict)
    viewpoint: Array | None = None
    orientation: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0)
    height: int = 1
    las_header: Any = None
    precision: float = EPS
    notes: tuple[str, ...] = ()
    mixed_units: str = ""

    def __post_init__(self) -> None:
        given = numbers(self.points, "points")
        if given.ndim != 2 or given.shape[1] != 3:
            hint = (
                "transpose it" if given.shape[:1] == (3,) else "pass the x, y and z columns alone"
            )
            raise InputError(f"points must have shape (n, 3), and these have {given.shape}; {hint}")
        stored = ROUNDINGS.get(given.itemsize, EPS) if given.dtype.kind == "f" else EPS
        fields = {name: _field(name, values, len(given)) for name, values in self.fields.items()}
        with np.errstate(invalid="ignore"):  # A signalling NaN is a missing point like any other.
            object.__setattr__(self, "points", np.require(given, np.float64, ["C", "A"]))
        object.__setattr__(self, "precision", max(self.precision, stored))
        object.__setattr__(self, "fields", fields)
        if self.viewpoint is not None:
            object.__setattr__(self, "viewpoint", as_vector(self.viewpoint, "viewpoint"))

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        return f"Cloud({counted(len(self), 'point')}, fields={list(self.fields)})"

    @property
    def valid(self) -> Array:
        """Which points have three finite coordinates."""
        finite = np.isfinite(self.points)
        if finite.all():  # Several times as fast as looking along each row.
            return np.ones(len(self), bool)
        return finite[:, 0] & finite[:, 1] & finite[:, 2]

    @property
    def colors(self) -> Array | None:
        """Red, green and blue as stored, shape ``(n, 3)``, or None."""
        return _stacked(self.fields, COLORS)

    @property
    def normals(self) -> Array | None:
        """The stored normals, shape ``(n, 3)``, or None."""
        return _stacked(self.fields, NORMALS)

    def select(self, rows: Any) -> "Cloud":
        """Some of the points, with their fields.

        Parameters
        ----------
        rows : boolean mask, slice or array of positions

        Returns
        -------
        Cloud
        """
        fields = {name: values[rows] for name, values in self.fields.items()}
        return replace(self, points=self.points[rows], fields=fields, height=1)

    def with_fields(self, **fields: Array) -> "Cloud":
        """The same cloud with these fields added, or put in place of those with their names.

        Parameters
        ----------
        **fields : arrays with a row for each point

        Returns
        -------
        Cloud
        """
        return replace(self, fields={**self.fields, **fields})


def as_cloud(points: Points) -> Cloud:
    """``points`` itself if it is a cloud, else a cloud of those coordinates."""
    if isinstance(points, Cloud):
        return points
    if type(points).__module__.startswith("open3d") and type(points).__name__ == "PointCloud":
        return _from_open3d(points.to_legacy() if hasattr(points, "point") else points)
    array = numbers(points, "points")
    return _from_depth(array) if array.ndim == 3 and array.shape[2] == 3 else Cloud(array)


def measurable(points: Points) -> Cloud:
    """The same, for work that takes distances."""
    if (cloud := as_cloud(points)).mixed_units:
        raise InputError(
            f"{cloud.mixed_units}, so distances and slopes would be wrong; reproject the cloud to "
            "one unit first, such as metres in its UTM zone"
        )
    return cloud


def moved(cloud: Cloud, pose: Array) -> Cloud:
    """The cloud in another pose, with its normals, its sensor and its withheld points."""
    from scipy.spatial.transform import Rotation

    rotation, fields = pose[:3, :3], dict(cloud.fields)
    with np.errstate(invalid="ignore"):
        points = transform(pose, cloud.points)
    for names in _DIRECTIONS:
        if (vectors := _stacked(fields, names)) is not None:
            turned = (rotation @ vectors.T).astype(np.result_type(vectors, np.float32))
            fields.update(zip(names, turned, strict=True))
    if WITHHELD in fields:
        fields[WITHHELD] = transform(pose, fields[WITHHELD])
    if cloud.viewpoint is not None:
        sensor = Rotation.from_quat(cloud.orientation, scalar_first=True)
        orientation = (Rotation.from_matrix(rotation) * sensor).as_quat(scalar_first=True)
        viewpoint = transform(pose, cloud.viewpoint[None])[0]
        cloud = replace(cloud, viewpoint=viewpoint, orientation=tuple(orientation.tolist()))
    return replace(cloud, points=points, fields=fields)


def finite_points(cloud: Cloud, fewest: int, purpose: str) -> Array:
    """The valid points, without a copy if all are. ``purpose`` words the refusal of too few."""
    valid = cloud.valid
    n_finite = int(np.count_nonzero(valid))
    if n_finite < fewest:
        raise InputError(
            f"{purpose} needs at least {counted(fewest, 'finite point')}, and this cloud has "
            f"{n_finite:,} among {len(cloud):,}; check the file or the selection"
        )
    return cloud.points if n_finite == len(cloud) else cloud.points[valid]


def as_vector(value: Any, name: str) -> Array:
    """Three finite numbers."""
    vector = numbers(value, name).astype(np.float64)
    if vector.shape != (3,) or not np.isfinite(vector).all():
        raise InputError(f"{name} must be three finite numbers (x, y, z), not {value!r}")
    return vector


def as_direction(value: Any, name: str) -> Array:
    """Three finite numbers that point somewhere."""
    if not (vector := as_vector(value, name)).any():
        raise InputError(f"{name} is (0, 0, 0), which points nowhere; use (0, 0, 1) for up")
    return vector


def numbers(value: Any, name: str) -> Array:
    """``value`` as an array of real numbers. Masked ones become NaN."""
    if hasattr(value, "detach"):  # PyTorch; NumPy has no type for its narrowest floats.
        value = value.detach().cpu()
        value = value.float() if "bfloat" in str(value.dtype) else value
    elif hasattr(value, "cpu"):  # Open3D
        value = value.cpu().numpy()
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"the rows of {name} differ in length; give each the same") from error
    if array.dtype.kind not in "biuf":
        hint = "; to use a file, pass el.cloud.read(path)" if name == "points" else ""
        raise InputTypeError(f"{name} must hold real numbers, not {array.dtype}{hint}")
    return np.ma.filled(value.astype(float), np.nan) if np.ma.is_masked(value) else array


def _stacked(fields: Mapping[str, Array], names: Sequence[str]) -> Array | None:
    if not all(name in fields for name in names):
        return None
    return np.column_stack([fields[name] for name in names])


def _from_open3d(cloud: Any) -> Cloud:
    fields: dict[str, Array] = {}
    for names, values in (COLORS, cloud.colors), (NORMALS, cloud.normals):
        if len(values):
            fields.update(zip(names, np.asarray(values).T, strict=True))
    return Cloud(np.asarray(cloud.points), fields)


def _from_depth(image: Array) -> Cloud:
    """A point for each pixel, row by row. Cameras write zeros where they measured nothing."""
    points, height = image.reshape(-1, 3), max(len(image), 1)
    blank = (points[:, 2] == 0) & (points[:, 0] == 0) & (points[:, 1] == 0)
    if np.count_nonzero(blank) > 1:
        points = np.where(blank[:, None], np.nan, points)
    with np.errstate(all="ignore"):
        slopes = image[..., 0] / image[..., 2]
        down, along = (np.abs(x[np.isfinite(x)]) for x in map(np.diff, (slopes.T, slopes)))
    # Only a pinhole at the origin gives each column one direction, whatever the depth.
    camera = len(down) and len(along) and down.mean() < _PINHOLE * along.mean()
    camera = camera and np.nanmin(points[:, 2]) < np.nanmax(points[:, 2])
    return Cloud(points, viewpoint=np.zeros(3) if camera else None, height=height)


def _field(name: str, values: Any, size: int) -> Array:
    array = numbers(values, f'field "{name}"')
    if name in ("x", "y", "z"):
        raise InputError(f'a field cannot be called "{name}", which is a coordinate; rename it')
    if array.ndim not in (1, 2) or len(array) != size:
        raise InputError(
            f'field "{name}" has shape {array.shape}; it needs one row for each of {size:,} points'
        )
    return array


def spelt(vector: Array, digits: str = ".10g") -> str:
    """A point or a direction for a message, by default to millimetres at map coordinates."""
    return f"({', '.join(format(x, f'z{digits}') for x in vector)})"
