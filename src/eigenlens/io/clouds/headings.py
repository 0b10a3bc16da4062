"""What the columns of a text file mean, with or without a heading."""

import numpy as np

from eigenlens.cloud.points import COLORS, NORMALS
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed
from eigenlens.io.clouds.columns import AXES, whole_within

_LONGITUDE, _LATITUDE = ("longitude", "lon", "long", "lng"), ("latitude", "lat")
# What a heading may call each column, in lower case and best first.
_SPELLINGS = {
    "x": ("x", "easting", "east", "e", *_LONGITUDE),
    "y": ("y", "northing", "north", "n", *_LATITUDE),
    "z": ("z", "elevation", "height", "elev", "h", "altitude", "alt"),
    **{color: (color, color[0]) for color in COLORS},
}
# Three columns are normals if their length is this close to 1; text often has few digits.
_UNIT = 0.02


def column_names(
    heading: list[str] | None, values: Array, numeric: list[int]
) -> tuple[list[str], list[str]]:
    """A distinct name for every column, and notes on what was assumed."""
    names = [f"column_{number}" for number in range(1, values.shape[1] + 1)]
    if heading is not None:
        given = [
            x if x and heading.count(x) == 1 else y for x, y in zip(heading, names, strict=True)
        ]
        if _adopt(AXES, given):
            _adopt(COLORS, given)
            if words := [x for i, x in enumerate(given) if x in AXES and i not in numeric]:
                raise InputError(f"the first point has no number for {listed(words)}; mend it")
            return given, []
    if numeric[:3] != [0, 1, 2]:
        raise _unclear("the first point does not begin with three numbers")
    counted = np.rint(values[0, 0]) + np.arange(len(values))
    if len(numeric) > 3 and len(values) > 2 and (values[:, 0] == counted).all():
        raise _unclear("the first column counts up like point numbers")
    names[:3] = AXES
    _recognise(names, values, numeric[3:])
    notes = [f"the columns were read as {', '.join(names)}."]
    return names, notes if heading is not None or len(names) > 3 else []


def names_axes(heading: list[str]) -> bool:
    """Whether a heading says which columns are x, y and z."""
    return _adopt(AXES, list(heading))


def names_degrees(heading: list[str], names: list[str]) -> bool:
    """Whether the column that is now named x or y was headed as a longitude or latitude."""
    pairs = zip(heading, names, strict=False)
    return any(old.lower() in _LONGITUDE + _LATITUDE and new in AXES for old, new in pairs)


def _adopt(wanted: tuple[str, ...], names: list[str]) -> bool:
    """Give three columns their usual names, if the heading has all three."""
    lower = [name.lower() for name in names]
    matches = [next((lower.index(x) for x in _SPELLINGS[y] if x in lower), None) for y in wanted]
    positions = [position for position in matches if position is not None]
    if len(positions) == len(wanted):
        for position, name in zip(positions, wanted, strict=True):
            names[position] = name
    return len(positions) == len(wanted)


def _recognise(names: list[str], values: Array, others: list[int]) -> None:
    """Name runs of three unit-length columns as normals, and of three bytes as colours."""
    for group, fits in ((NORMALS, _unit_length), (COLORS, lambda x: whole_within(x, 0, 255))):
        # From the right, since an intensity often stands between z and the colours.
        for start in reversed(others):
            run = [start, start + 1, start + 2]
            if set(run) <= set(others) and fits(values[:, run]):
                names[start : start + 3] = group
                others = [position for position in others if position not in run]
                break


def _unit_length(vectors: Array) -> bool:
    lengths = np.linalg.norm(vectors, axis=1)
    given = lengths[lengths > 0]
    return bool(len(given) and (np.abs(given - 1) < _UNIT).all())


def _unclear(why: str) -> InputError:
    return InputError(
        f"cannot tell which columns are x, y and z: {why}; add a first line that names "
        "every column, such as: id x y z"
    )
