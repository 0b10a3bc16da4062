"""The vocabulary that every figure is described in: a chart of plain marks.

Text is plain, and each renderer escapes it. Sizes are pixels on a screen, and shrink with the type
in print. Any field may be a ``Pick``, and so may a chart or any part of its nested list of marks.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.plot.picks import Part, Pick, flat
from eigenlens.plot.style import BLUE, INK, VIRIDIS, shortened

Values = Array | Sequence[Any] | Pick

#: A figure draws at most this many ordinary rows: more hide each other, and make the page heavy.
MOST_POINTS = 20_000
# Beyond this many, points are drawn as a bitmap; below it they stay vectors.
_MOST_VECTORS = 3000
_MOST_TICKS, _FEW_NUMBERS = 40, 4000


def compact(values: Array) -> Array:
    """Many numbers in single precision, which halves their bytes, if they are within its range."""
    size = np.nanmax(np.abs(values), initial=0) if values.size > _FEW_NUMBERS else 0
    return np.ascontiguousarray(values, np.float32 if 1e-25 < size < 1e35 else float)


class Catalogue:
    """The names of one ``kind`` of thing that a reader can choose, such as ``"sample"``."""

    def __init__(self, kind: str, names: Iterable[object]) -> None:
        self.kind, self.names = kind, np.array([str(name) for name in names], object)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, positions: Array | Pick) -> "Items":
        return Items(self, positions)

    @cached_property
    def all(self) -> "Items":
        """Every item, in order."""
        return self[np.arange(len(self))]

    @cached_property
    def short(self) -> Array:
        """The names, cut to fit on a figure."""
        return np.array(shortened(self.names), object)


@dataclass(frozen=True, eq=False)
class Items(Part):
    """What each element of a mark stands for. Hovering names it, and a click chooses it."""

    catalogue: Catalogue
    positions: Array | Pick


@dataclass(frozen=True, eq=False)
class Shade(Part):
    """Colours by value, between evenly spaced ``stops``. With a ``title`` it has a colour bar."""

    values: Values
    title: str | Pick | None = None
    stops: Sequence[str] = VIRIDIS
    low: float | Pick | None = None
    high: float | Pick | None = None
    ticks: Mapping[float, str] | None = None


@dataclass(frozen=True, eq=False)
class Mark(Part):
    """Something drawn at ``x`` and ``y``.

    One with a ``name`` is in the legend. Hiding it there hides all marks of that ``group`` too.
    A ``hidden`` one appears only on a click there.
    """

    x: Any
    y: Any
    _: KW_ONLY
    colour: Any = BLUE
    name: str = ""
    group: str = ""
    items: Items | None = None
    hidden: bool = False


@dataclass(frozen=True, eq=False)
class Points(Mark):
    """``colour`` is one, one for each point, or a ``Shade``; ``symbol`` is one or more ``SYMBOLS``.

    Size and opacity suit the number of points unless given.
    """

    z: Values | None = None
    symbol: str | Values = "circle"
    size: float | None = None
    opacity: float | None = None


@dataclass(frozen=True, eq=False)
class Line(Mark):
    """A path, broken at NaN. ``fill`` is the opacity of its inside."""

    z: Values | None = None
    width: float = 1.6
    dashed: bool = False
    fill: float = 0.0


@dataclass(frozen=True, eq=False)
class Bars(Mark):
    """Bars up to ``y``, or ``across`` to ``x``, from ``base``.

    ``bounds`` are (low, high), and ``texts`` stand at the ends.
    """

    across: bool = False
    base: Values | None = None
    width: float = 0.75
    bounds: Array | None = None
    texts: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Arrows(Mark):
    """``count`` arrows from the origin."""

    count: int = 0


@dataclass(frozen=True, eq=False)
class Labels(Mark):
    """Names within ``reach`` of their places, clear of points and of each other.

    The earlier ones are placed first, and one that finds no room is left out.
    """

    texts: Any = ()
    reach: float = 140
    bold: bool = False


@dataclass(frozen=True, eq=False)
class Text(Mark):
    """Words centred exactly on their places."""

    texts: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Rule(Part):
    """A dashed line across the chart, at ``x`` or at ``y``. An infinite one is left out."""

    x: Any = None
    y: Any = None
    colour: str = INK


@dataclass(frozen=True, eq=False)
class Cells(Part):
    """A matrix as coloured squares, with row i and column j at x = j and y = i."""

    shade: Shade
    texts: Array | None = None


@dataclass(frozen=True, eq=False)
class Picture(Part):
    """Bytes shaped (h, w) or (h, w, 3), with their top left corner at ``x`` and ``y``.

    The y axis must be reversed, as it is in an image.
    """

    pixels: Array
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True, eq=False)
class Axis(Part):
    """``names`` stand at 0, 1, 2, … in place of numbers; a ``bare`` axis shows only its title.

    ``zero`` keeps zero in view. ``time`` takes ``datetime64`` values; ``whole`` has whole ticks.
    In three dimensions, values are drawn and labelled relative to ``origin``.
    """

    title: str | Pick = ""
    _: KW_ONLY
    range: Sequence[float] | None = None
    names: Sequence[Any] | None = None
    log: bool = False
    percent: bool = False
    time: bool = False
    whole: bool = False
    zero: bool = False
    reversed: bool = False
    bare: bool = False
    origin: float = 0.0

    @property
    def shifted_title(self) -> str | Pick:
        """The title, less the origin."""
        sign = "−" if self.origin > 0 else "+"
        return f"{self.title} {sign} {abs(self.origin):,.12g}" if self.origin else self.title

    def ticks(self) -> dict[int, str]:
        """The names by their places; of very many, every few."""
        names = shortened([str(name) for name in self.names or ()])
        return dict(list(enumerate(names))[:: 1 + len(names) // (_MOST_TICKS + 1)])


@dataclass(frozen=True, eq=False)
class Chart(Part):
    """Marks on two or three axes. If ``equal``, a unit is as long on each.

    ``crowd`` counts the points, where picks hide their number. ``up`` tilts the view of a scene.
    """

    marks: Any
    x: Axis
    y: Axis
    z: Axis | None = None
    _: KW_ONLY
    equal: bool = False
    height: int = 400
    title: str | Pick = ""
    legend: str | Pick = ""
    crowd: int = 0
    up: Sequence[float] | None = None

    @cached_property
    def crowded(self) -> bool:
        """Whether there are too many points to draw each as a vector."""
        return self._count > _MOST_VECTORS

    def look(self, points: Points) -> tuple[float, float]:
        """The size and opacity of these points."""
        size, opacity = (
            (3.5, 0.6) if self.crowded else (5.5, 0.7) if self._count > 500 else (8, 0.85)
        )
        return points.size or size, opacity if points.opacity is None else points.opacity

    def sides(self) -> Array:
        """The extent of the marks along each axis. None is so thin that it has no ticks."""
        keys, marks = "xyz" if self.z else "xy", [x for x in flat(self.marks) if not x.hidden]
        each = [np.array([getattr(mark, key) for key in keys], float) for mark in marks]
        places = np.hstack([np.zeros((len(keys), 0)), *each])
        places = places[:, np.isfinite(places).all(axis=0)]
        lengths = np.ptp(places, axis=1) if places.size else np.zeros(len(keys))
        return np.maximum(lengths, 0.01 * lengths.max() or 1.0)

    @cached_property
    def _count(self) -> int:
        drawn = (mark.x for mark in flat(self.marks) if isinstance(mark, Points))
        return self.crowd or sum(len(x) for x in drawn if not isinstance(x, Pick | None))
