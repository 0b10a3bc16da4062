"""A row of measurements for each object in photos of a plain background."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from eigenlens.core.errors import InputError, require, warn
from eigenlens.core.parameters import check_choice, check_float
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, listed
from eigenlens.frames.table import Table
from eigenlens.image.outlines import Outline, parted
from eigenlens.image.photos import (
    LUMA,
    Photo,
    as_photos,
    resized,
    unit_range,
    with_channels,
    within,
)
from eigenlens.image.segmentation import Scene, separate

FEATURES = (
    "length",
    "width",
    "aspect",
    "area",
    "brightness",
    "redness",
    "yellowness",
    "chalkiness",
)
#: The labels that say where an object is. The position is text, so that no reader measures it.
PHOTO, POSITION = "photo", "position"
COUNTS = ("measured", "touching", "at_edge", "specks")

# A larger photo is measured at this size, which bounds the memory. Lengths are scaled back.
_MOST_PIXELS = 2**24
# A speck has fewer pixels than this, or less than this share of the usual object's area.
_FEWEST_PIXELS, _SPECK_SHARE = 20, 0.08
# An outline with one concavity is a chipped or curved object, unless it is this many times as large
# as the usual one.
_PAIR_AREA = 1.4
# Colours are read this many pixels inside the edge, which blends with the background.
_RIM = 2
# A pixel starts to be chalky, and is wholly so, at this much above the object's lower quartile.
_CHALK = (0.05, 0.25)
_POSITION = re.compile(r"x=(\d+) y=(\d+) size=(\d+)x(\d+) angle=(\d+)")


@dataclass(frozen=True, eq=False)
class Found:
    """The objects of one photo: their ``FEATURES`` and positions, and its ``COUNTS``."""

    rows: Array
    positions: list[str]
    counts: tuple[int, int, int, int]


def measure(source: Any, *, scale: float = 1.0, touching: str = "split") -> Table:
    """Find the objects on a plain background, and measure each.

    Parameters
    ----------
    source : folder, file, list of files, video, or array of shape (n, h, w[, c])
    scale : float
        Pixels per unit of length, such as per millimetre.
    touching : {"split", "none"}
        ``"split"`` takes objects to be convex, as grains, pills and seeds are. Those that touch are
        parted at narrow necks, or else set aside and counted. ``"none"`` says that no two touch,
        and measures any shape.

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
    require("skimage", "image")
    photos = as_photos(source).readable()
    work = partial(_measure_photo, split=touching == "split")
    found = ordered_map(work, photos.items, f"Measuring {photos.name}")
    counts = pd.DataFrame([x.counts for x in found], photos.names, COUNTS)
    if not counts["measured"].any():
        aside = counts["touching"].sum()
        raise InputError(
            f"no single object was found in {photos.name}; "
            + ("if those that seem to touch do not, use --touching none" if aside else "")
            + ("" if aside else "objects must lie on a plain background, clear of the edges")
        )
    owners = [
        (x, n + 1) for x, own in zip(photos.items, found, strict=True) for n in range(len(own.rows))
    ]
    ids = pd.Index([f"{photo.name}#{number}" for photo, number in owners], name="id")
    values = pd.DataFrame(np.vstack([x.rows for x in found]), ids, FEATURES)
    values[["length", "width", "area"]] /= [scale, scale, scale**2]
    values.attrs["counts"] = counts.to_dict("index")
    labels = {
        PHOTO: [photo.name for photo, _ in owners],
        POSITION: [position for x in found for position in x.positions],
    }
    if any(photo.label for photo in photos.items):
        labels["label"] = [photo.label or None for photo, _ in owners]  # type: ignore[misc]
    notes = (*photos.notes, *_notes(counts))
    return Table(values, pd.DataFrame(labels, ids), notes, photos.name)


def placement(position: object) -> tuple[int, ...] | None:
    """The x, y, length, width and clockwise angle in a ``POSITION`` label: pixels and degrees."""
    found = _POSITION.fullmatch(str(position))
    return tuple(map(int, found.groups())) if found else None


def _notes(counts: pd.DataFrame) -> list[str]:
    measured, touching, at_edge, specks = map(int, counts.sum())
    notes = [
        f"Measured {counted(measured, 'object')} in {counted(len(counts), 'photo')}. Set aside: "
        f"about {touching:,} that touch, {at_edge:,} at an edge, and {counted(specks, 'speck')}."
    ]
    if len(empty := counts.index[counts["measured"] == 0]):
        notes.append(f"No single object was found in {listed(empty)}.")
        warn(notes[-1])
    return notes


def _measure_photo(photo: Photo, split: bool) -> Found:
    size = within(photo.shape, _MOST_PIXELS)
    pixels = np.atleast_3d(resized(unit_range(photo.load(size)), size))
    scene = separate(pixels)
    outlines, dust = _outlines(scene)
    pieces = [piece for x in outlines for piece in (parted(x) if split else [x])]
    ends = np.array(size) - 1
    at_edge = [(x.points <= 0).any() or (x.points >= ends).any() for x in pieces]
    inner = [x for x, cut in zip(pieces, at_edge, strict=True) if not cut]
    usual = _usual_area([x for x in inner if not (split and x.concavities)] or pieces)
    large = [x for x in inner if x.area >= _SPECK_SHARE * usual]
    clumps = [x for x in large if split and len(x.concavities) + (x.area > _PAIR_AREA * usual) > 1]
    aside = set(map(id, clumps))
    singles = sorted((x for x in large if id(x) not in aside), key=lambda x: tuple(x.points.min(0)))
    mean = np.mean([x.area for x in singles] or [usual])
    touching = sum(max(round(_covered(x, scene) / mean), 2) for x in clumps)
    zoom = photo.shape[1] / size[1]
    described = [_describe(outline, pixels, scene, zoom) for outline in singles]
    rows = np.reshape([row for row, _ in described], (-1, len(FEATURES)))
    if len(rows):
        rows[:, 4:7] = require("skimage.color", "image").rgb2lab(rows[:, 4:7])
        rows[:, 5:7] *= pixels.shape[2] > 1
    counts = len(singles), touching, int(sum(at_edge)), dust + len(inner) - len(large)
    return Found(rows, [position for _, position in described], counts)


def _outlines(scene: Scene) -> tuple[list[Outline], int]:
    """The outer outline of each region, to a fraction of a pixel; and how many were too small."""
    regions, count = ndimage.label(scene.height > 0)
    outlines = list(_traced(np.pad(regions, 1), np.pad(scene.height, 1, constant_values=-1)))
    return outlines, count - len(outlines)


def _traced(regions: Array, height: Array) -> Iterator[Outline]:
    find_contours = require("skimage.measure", "image").find_contours
    sizes = np.bincount(regions.ravel())
    for number, box in enumerate(ndimage.find_objects(regions), 1):
        if sizes[number] >= _FEWEST_PIXELS:
            rows, columns = (slice(side.start - 1, side.stop + 1) for side in box)
            own = np.abs(height[rows, columns]) + 1e-6
            contours = find_contours(np.where(regions[rows, columns] == number, own, -own), 0)
            corner = np.array([rows.start, columns.start]) - 1
            yield max((Outline(x[:-1] + corner) for x in contours), key=lambda x: x.area)


def _usual_area(outlines: list[Outline]) -> float:
    """The median with each object weighted by its size, so that much dust does not lower it."""
    areas = np.array([outline.area for outline in outlines] or [1.0])
    return float(np.quantile(areas, 0.5, weights=np.sqrt(areas), method="inverted_cdf"))


def _inside(outline: Outline, shape: tuple[int, ...]) -> tuple[Array, Array]:
    return require("skimage.draw", "image").polygon(*outline.points.T, shape[:2])


def _covered(clump: Outline, scene: Scene) -> int:
    """Its pixels, without the gaps that it encloses."""
    return int(np.count_nonzero(scene.height[_inside(clump, scene.height.shape)] > 0))


def _describe(outline: Outline, pixels: Array, scene: Scene, zoom: float) -> tuple[list[Any], str]:
    """The ``FEATURES``, with red, green and blue in place of CIELAB; and the position."""
    y, x = _inside(outline, pixels.shape)
    axes = np.linalg.eigh(np.cov(y, x))[1][:, ::-1]
    length, width = zoom * np.ptp(outline.points @ axes, axis=0)
    mask = np.zeros((np.ptp(y) + 3, np.ptp(x) + 3), bool)
    mask[local := (y - y.min() + 1, x - x.min() + 1)] = True
    depth = ndimage.distance_transform_cdt(mask, "taxicab")[local]
    core = tuple(place[depth > min(_RIM, depth.max() - 1)] for place in (y, x))
    colours = pixels[core] / scene.light[core][:, None]
    colours = colours if colours.shape[1] == 3 else with_channels(colours.T, True)[0]
    grey = colours @ LUMA
    excess = grey / max(np.quantile(grey, 0.25), 1e-6) - 1
    chalkiness = np.interp(excess, _CHALK, (0, 1)).mean()
    angle = round(np.degrees(np.arctan2(*axes[:, 0]))) % 180
    centre = f"x={zoom * x.mean():.0f} y={zoom * y.mean():.0f}"
    sizes = [length, width, max(length / width, width / length), zoom**2 * outline.area]
    position = f"{centre} size={length:.0f}x{width:.0f} angle={angle}"
    return [*sizes, *colours.mean(axis=0), chalkiness], position
