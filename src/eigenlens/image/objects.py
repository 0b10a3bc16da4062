"""A row of measurements for each object in photos of a plain background."""

import re
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError, require, warn
from eigenlens.core.parameters import check_choice, check_float
from eigenlens.core.threads import ordered_map
from eigenlens.core.wording import counted, listed
from eigenlens.frames.table import Table
from eigenlens.image.photos import as_photos

#: The labels that say where an object is. The position is text, so that no reader measures it.
PHOTO, POSITION = "photo", "position"
_POSITION = "x={} y={} size={}x{} angle={}"


def measure(
    source: Any, *, scale: float = 1.0, touching: str = "split", white: float | None = None
) -> Table:
    """Find the objects on a plain background, and measure each.

    Parameters
    ----------
    source : folder, file, list of files, video, or array of shape (n, h, w[, c])
    scale : float
        Pixels per unit of length, such as per millimetre.
    touching : {"split", "none"}
        ``"split"`` takes objects to be convex, as grains, pills and seeds are. Those that touch are
        parted at necks and seams, or else set aside and counted. ``"none"`` says that no two touch,
        and measures any shape.
    white : float, optional
        The level of white in photos that are not bytes. By default, that of the least depth (1, 8,
        10, 12, 14 or 16 bits) that holds their levels.

    Returns
    -------
    Table
        ``values`` has length and width (the extents along the principal axes of the object's
        pixels), aspect, area, brightness, redness and yellowness (CIELAB, corrected for uneven
        light) and chalkiness (the share that is whiter than the object's clearest quarter).
        ``labels`` has the photo, the position and any subfolder. ``values.attrs["counts"]`` has,
        for each photo, how many were measured, touching, at the edge, or specks.

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> photo = np.zeros((200, 300), np.uint8)
    >>> photo[50:60, 100:140] = 200
    >>> el.image.measure([photo]).values[["length", "width"]].round().to_numpy()
    array([[40., 10.]])
    """
    check_choice("touching", touching, ("split", "none"))
    scale = check_float("scale", scale, strict=True)
    white = None if white is None else check_float("white", white, strict=True)
    require("skimage", "image")
    from eigenlens.image.morphometry import measure_photo

    photos = as_photos(source).readable().with_white(white)
    work = partial(measure_photo, split=touching == "split")
    frames, tallies = zip(*ordered_map(work, photos.items, f"Measuring {photos.name}"), strict=True)
    counts = pd.DataFrame(tallies, photos.names)
    measured, clumped, at_edge, specks = map(int, counts.sum())
    if not measured:
        way_out = "objects must lie on a plain background, clear of the edges"
        way_out = "if those that seem to touch do not, use --touching none" if clumped else way_out
        raise InputError(f"no single object was found in {photos.name}; {way_out}")
    owners = [(x, n + 1) for x, own in zip(photos.items, frames, strict=True) for n in own.index]
    ids = pd.Index([f"{photo.name}#{number}" for photo, number in owners], name="id")
    values = pd.concat(frames).set_axis(ids)
    places = np.rint(values[["x", "y", "length", "width", "angle"]].to_numpy()).astype(int)
    values = values.drop(columns=["x", "y", "angle"])
    values[["length", "width", "area"]] /= [scale, scale, scale**2]
    values.attrs["counts"] = counts.to_dict("index")
    labels = {
        PHOTO: [photo.name for photo, _ in owners],
        POSITION: [_POSITION.format(*place) for place in places],
        "label": [photo.label or None for photo, _ in owners],
    }
    notes = [
        *photos.notes,
        f"Measured {counted(measured, 'object')} in {counted(len(counts), 'photo')}. Set aside: "
        f"about {clumped:,} that touch, {at_edge:,} at an edge, and {counted(specks, 'speck')}.",
    ]
    if (photos.white or 1) > 1 and white is None:
        notes.append(
            f"Took level {photos.white:,.0f} as white; give --white {photos.white:.0f} with other "
            "photos that are to be compared with these."
        )
    if len(empty := counts.index[counts["measured"] == 0]):
        notes.append(f"No single object was found in {listed(empty)}.")
        warn(notes[-1])
    return Table(
        values, pd.DataFrame(labels, ids).dropna(axis=1, how="all"), tuple(notes), photos.name
    )


def placement(position: object) -> tuple[int, ...] | None:
    """The x, y, length, width and clockwise angle in a ``POSITION`` label: pixels and degrees."""
    found = re.fullmatch(_POSITION.replace("{}", r"(\d+)"), str(position))
    return tuple(map(int, found.groups())) if found else None
