"""Point clouds: files, thinning, planes, objects, boxes, normals and alignment.

Every function takes an ``(n, 3)`` array or a ``Cloud``. Numba, the format libraries and SciPy's
subpackages load only when a function needs them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from eigenlens.cloud.alignment import Alignment, align
from eigenlens.cloud.box import Box, oriented_box
from eigenlens.cloud.geometry import GeometryWarning
from eigenlens.cloud.motions import Motion
from eigenlens.cloud.normals import Normals, estimate_normals
from eigenlens.cloud.plane import Plane, fit_plane, planes
from eigenlens.cloud.points import Cloud
from eigenlens.cloud.segmentation import SceneObject, objects
from eigenlens.cloud.thinning import downsample

if TYPE_CHECKING:
    from eigenlens.io.clouds.files import read, write

__all__ = [
    "Alignment",
    "Box",
    "Cloud",
    "GeometryWarning",
    "Motion",
    "Normals",
    "Plane",
    "SceneObject",
    "align",
    "downsample",
    "estimate_normals",
    "fit_plane",
    "objects",
    "oriented_box",
    "planes",
    "read",
    "write",
]


def __getattr__(name: str) -> Any:
    """``read`` and ``write`` live with the other file formats, a layer above the geometry."""
    if name not in ("read", "write"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("eigenlens.io.clouds.files"), name)


def __dir__() -> list[str]:
    return __all__
