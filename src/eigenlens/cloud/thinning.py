"""Thinning a cloud to one point for each cube of a grid."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from eigenlens.cloud.points import COLORS, Cloud, Points, measurable
from eigenlens.core.errors import InputError, require
from eigenlens.core.memory import require_memory
from eigenlens.core.parameters import check_float
from eigenlens.core.typing import Array

if TYPE_CHECKING:
    from eigenlens.cloud.kernels.voxels import Voxels

# The input (24), the hash table (32), labels (4), and at worst a voxel (64) and its mean (24).
_BYTES_PER_POINT = 148
# A voxel's place on the grid must leave some of a float's digits for the place within it.
_MOST_VOXELS = 2.0**44


def downsample(points: Points, voxel: float) -> Points:
    """Replace the points in each cube of a grid by their mean.

    Parameters
    ----------
    points : (n, 3) array or Cloud
        Points that are not finite are left out.
    voxel : float
        The side of a cube. The grid starts half a side below the lowest coordinates.

    Returns
    -------
    (m, 3) array or Cloud
        The kind that was given, in the order in which the cubes are first met. Colours are
        averaged; any other field keeps the value of a cube's first point.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.cloud.downsample([[0, 0, 0], [0.2, 0, 0], [3, 0, 0]], voxel=1).round(9)
    array([[0.1, 0. , 0. ],
           [3. , 0. , 0. ]])
    """
    cloud = measurable(points)
    voxel = check_float("voxel", voxel, strict=True)
    if not (valid := cloud.valid).all():
        cloud = cloud.select(valid) if isinstance(points, Cloud) else Cloud(cloud.points[valid])
    if not len(cloud):
        return cloud if isinstance(points, Cloud) else cloud.points
    voxels = on_grid(cloud.points, voxel)
    if not isinstance(points, Cloud):
        return voxels.centroids()
    colors = {}
    for name in set(COLORS) & set(cloud.fields):
        values = cloud.fields[name]
        means = np.bincount(voxels.labels, values) / voxels.counts
        colors[name] = (means if values.dtype.kind == "f" else np.rint(means)).astype(values.dtype)
    return replace(cloud.select(voxels.first), points=voxels.centroids()).with_fields(**colors)


def on_grid(points: Array, voxel: float) -> "Voxels":
    """Finite points in cubes. The grid moves with the cloud, so map coordinates change nothing."""
    size = len(points)
    require_memory(size * _BYTES_PER_POINT, f"a grid of {size:,} points", "split them into tiles")
    require("numba", "cloud")
    from eigenlens.cloud.kernels.voxels import bounds, voxelize

    low, high = bounds(points)
    if (high / 2 - low / 2).max() > _MOST_VOXELS / 2 * voxel:
        raise InputError(
            f"coordinates run from {low.min():.3g} to {high.max():.3g}, too far for cubes of "
            f"{voxel:g}; enlarge those, or set points that were not measured to NaN"
        )
    return voxelize(points, voxel, low - voxel / 2)
