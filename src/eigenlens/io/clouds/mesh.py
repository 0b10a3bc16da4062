"""The vertices of OBJ and STL meshes, through trimesh."""

import io
import re
from pathlib import Path

import numpy as np

from eigenlens.cloud.geometry import distinct_rows
from eigenlens.cloud.points import COLORS, Cloud
from eigenlens.core.errors import require
from eigenlens.io.clouds.columns import check_count

_VERTEX = re.compile(rb"(?:^|\r)(?:\xef\xbb\xbf)?[ \t]*v[ \t]+([^#\r\n]*)", re.M)
_FACES = "the points were read, but not the faces."


def read_obj(path: Path) -> Cloud:
    """Every vertex once, in order, with its colour if it has one."""
    # Given faces too, trimesh would split, repeat and drop vertices to suit their materials.
    vertices = _VERTEX.findall(data := path.read_bytes())
    if not vertices:
        raise ValueError("it has no vertices")
    text = io.StringIO(b"".join(b"v %s\n" % b" ".join(x.split()) for x in vertices).decode())
    loaded = require("trimesh", "cloud").load(text, file_type="obj", process=False)
    check_count(len(loaded.vertices), len(vertices))
    channels = np.array(loaded.colors).T if len(loaded.colors) else ()
    colors = dict(zip(COLORS, channels, strict=False))
    return Cloud(np.array(loaded.vertices), colors, notes=(_FACES,) if b"\nf " in data else ())


def read_stl(path: Path) -> Cloud:
    """Each corner once, however many triangles meet there."""
    corners = np.array(require("trimesh", "cloud").load_mesh(path, process=False).vertices)
    if not len(corners):
        raise ValueError("it has no whole list of triangles")
    corners = corners[distinct_rows(corners)[0]]
    single = corners.astype(np.float32)
    return Cloud(single if (single == corners).all() else corners, notes=(_FACES,))
