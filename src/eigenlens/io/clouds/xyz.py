"""Points as text: a line each, with x, y and z first unless a heading says otherwise."""

import io
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from eigenlens.cloud.points import COLORS, NORMALS, Cloud
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed
from eigenlens.io.clouds import columns
from eigenlens.io.clouds.columns import AXES
from eigenlens.io.clouds.crs import DEGREES

# A .pts file gives its count on a line of its own, at most a title or a heading from the top.
_COUNT = re.compile(rb"\A(.*\n)??[ \t]*(\d+)[ \t]*\r?\n")
# Each further scan begins with a count of its own.
_COUNTS = re.compile(rb"^[ \t]*(\d+)[ \t]*(?=\r?$)", re.M)
# A line, and below it one of dashes: a ruler, or a row of units that has none to give.
_DASHES = re.compile(r'^(.*)\n((?=.*[-–—])[-–—=+,;|:"()\[\] \t]+)\r?$', re.M)
_TOP = 4096
_UNIT = re.compile(r"\s*[(\[].*?[)\]]")
_LONGITUDE, _LATITUDE = ("longitude", "lon", "long", "lng"), ("latitude", "lat")
# What a heading may call each column, in lower case and best first.
_SPELLINGS = {
    "x": ("x", "easting", "east", "e", *_LONGITUDE),
    "y": ("y", "northing", "north", "n", *_LATITUDE),
    "z": ("z", "elevation", "height", "elev", "h", "altitude", "alt"),
    **{color: (color, color[0]) for color in COLORS},
}
# Three columns are normals if their length is this close to 1; text often has few digits.
_UNIT_LENGTH = 0.02


@dataclass(frozen=True, eq=False)
class _Text:
    """The numbers of a file, and what stands above them.

    ``words`` holds the line and the text of the first cell in each column that is no number.
    """

    values: Array
    heading: list[str] | None = None
    count: int | None = None
    words: Mapping[int, tuple[int, str]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def read(path: Path) -> Cloud:
    """Read a text table of points. ``NA`` or an empty cell makes a point that is not finite."""
    text = _plain(path) or _as_table(path)
    values = text.values
    if values.shape[1] < len(AXES):
        raise InputError("it has no lines of three numbers; each needs x, y and z")
    if text.count is not None:
        columns.check_count(len(values), text.count)
    heading = text.heading and [_UNIT.sub("", name) for name in text.heading]
    wordy = [place for place in text.words if np.isnan(values[:, place]).all()]
    numeric = [place for place in range(values.shape[1]) if place not in wordy]
    names, notes = _column_names(heading, values, numeric)
    fields = {name: columns.typed(name, x) for name, x in zip(names, values.T, strict=True)}
    for place, (line, word) in text.words.items():
        if (name := names[place]) in AXES:
            raise InputError(
                f"line {line:,} has {word[:60]!r} for {name}; mend or remove that line "
                "(write nan for a missing value)"
            )
        if place in wordy:
            del fields[name]
        notes.append(f'text in "{name}" {"was left out" if place in wordy else "became NaN"}.')
    headed = [old.lower() for old, new in zip(heading or [], names, strict=False) if new in AXES]
    mixed = DEGREES if set(headed) & {*_LONGITUDE, *_LATITUDE} else ""
    return columns.from_columns(fields, notes=(*notes, *text.notes), mixed_units=mixed)


def write(path: Path, cloud: Cloud, encoding: str) -> None:
    """Write every digit. A heading names the fields; in XYZ it is a comment, which readers skip."""
    table = columns.flattened(columns.to_columns(cloud, narrow=False))
    csv = path.suffix.lower() == ".csv"
    heading = ",".join(table) if csv else " ".join(["#", *table])
    bare = not csv and tuple(table) == AXES and len(cloud)
    columns.write_table(path, "" if bare else f"{heading}\n", table, "," if csv else " ")


def _plain(path: Path, encoding: str = "utf-8-sig") -> _Text | None:
    """Bare numbers under at most one line, or None. This spares loading the table reader."""
    with suppress(ValueError), path.open(encoding=encoding) as file:
        first, second = file.readline(), file.readline()
        separator = "," if "," in first + second else None
        cells = [cell.strip() for cell in first.lstrip("#/ ").split(separator)]
        named = all(cell[:1].isalpha() for cell in cells) and _names_axes(cells)
        count = int(first) if first.strip().isdecimal() else None
        if not second.strip() and (named or not first.strip()):
            return _Text(np.empty((0, len(cells))), cells) if named and not file.read(1) else None
        skipped = int(named or count is not None)
        values = np.loadtxt(
            path, delimiter=separator, skiprows=skipped, comments=None, ndmin=2, encoding=encoding
        )
        if not named or len(cells) == values.shape[1]:
            return _Text(values, cells if named else None, count)
    return None


def _as_table(path: Path) -> _Text:
    """By the table reader's rules for encodings, separators, titles, headers and numbers."""
    from eigenlens.frames.cells import EITHER_MARK
    from eigenlens.frames.options import Options
    from eigenlens.io.tables.formats.delimited import read_rows
    from eigenlens.io.tables.formats.text import Text
    from eigenlens.io.tables.layout.rows import RAGGED

    with path.open("rb") as file:
        text = Text(file.read, None)
        data = b"".join(text.blocks())
    if text.encoding != "utf-8" and (plain := _plain(path, text.encoding)):
        return plain
    count = None
    if _COUNT.match(data):
        count, data = sum(map(int, _COUNTS.findall(data))), _COUNTS.sub(b"", data)
    top = data[:_TOP].decode(errors="ignore")
    if (ruled := _DASHES.search(top)) and _names_axes(re.findall(r"\w+", _UNIT.sub("", ruled[1]))):
        start, stop = (len(top[:end].encode()) for end in ruled.span(2))
        data = data[:start] + data[stop:]
    options = Options(no_id=True, numeric=(":",), ragged="skip", duplicates="rename")
    layout, block = read_rows(io.BytesIO(data), None, options)
    if lines := block.remarks.get(RAGGED["skip"]):
        raise InputError(
            f"line {lines[0]:,} does not have the {len(layout.roles.names)} cells of the "
            f"{'heading' if layout.roles.has_header else 'other lines'}; mend or remove it, and "
            "keep separators out of the numbers"
        )
    for above in () if layout.roles.has_header else data.split(b"\n", layout.first_line - 1)[:-1]:
        names = re.split(r"[\s,;|]+", above.decode(errors="replace").strip())
        if _names_axes(names[:3]) and len(names) != len(layout.roles.names):
            raise InputError(
                f"the heading names {len(names)} columns and the first point has "
                f"{len(layout.roles.names)} cells; name every column, and keep separators out of "
                "the numbers"
            )
    words = {layout.columns.get_loc(x.column): (x.line, x.text) for x in reversed(block.bad_cells)}
    for line, word in words.values():
        if EITHER_MARK.fullmatch(word):
            raise InputError(
                f'line {line:,}: the mark in "{word}" could part decimals or thousands; save the '
                "numbers with a decimal point and no grouping"
            )
    notes = []
    if layout.first_line > 1 + layout.roles.has_header:
        notes.append(f"the points begin on line {layout.first_line}.")
    if layout.roles.notation.decimal == ",":
        notes.append("commas were read as decimal marks.")
    heading = list(layout.roles.names) if layout.roles.has_header else None
    return _Text(block.numbers, heading, count, words, tuple(notes))


def _column_names(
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
    if numeric[:3] != [0, 1, 2] or not len(values):
        raise _unclear("the first point does not begin with three numbers")
    counted = np.rint(values[0, 0]) + np.arange(len(values))
    if len(numeric) > 3 and len(values) > 2 and (values[:, 0] == counted).all():
        raise _unclear("the first column counts up like point numbers")
    names[:3] = AXES
    _recognise(names, values, numeric[3:])
    notes = [f"the columns were read as {', '.join(names)}."]
    return names, notes if heading is not None or len(names) > 3 else []


def _names_axes(heading: list[str]) -> bool:
    """Whether a heading says which columns are x, y and z."""
    return _adopt(AXES, list(heading))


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
    for group, fits in (
        (NORMALS, _unit_length),
        (COLORS, lambda x: columns.whole_within(x, 0, 255)),
    ):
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
    return bool(len(given) and (np.abs(given - 1) < _UNIT_LENGTH).all())


def _unclear(why: str) -> InputError:
    return InputError(
        f"cannot tell which columns are x, y and z: {why}; add a first line that names "
        "every column, such as: id x y z"
    )
