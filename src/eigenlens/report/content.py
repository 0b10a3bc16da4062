"""One result, in the form that the terminal, JSON and HTML renderers all take.

Every string here is plain text. Each renderer escapes it for its own medium.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from eigenlens.plot.chart import Catalogue, Chart, Items
    from eigenlens.plot.picks import Menu, Pick


@dataclass(frozen=True)
class Finding:
    """A sentence about this data, with the number that it rests on.

    Attributes
    ----------
    topic : str
        A stable key for programs, such as ``"dominant_column"``.
    text : str
    level : {"info", "caution"}
    value : float or None
    advice : mapping
        The flags of the next step that the text recommends, such as ``{"preprocess": "log"}``.
    """

    topic: str
    text: str
    level: Literal["info", "caution"] = "info"
    value: float | None = None
    advice: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Grid:
    """A small table. Text cells are set to the left and numbers to the right.

    ``formats`` holds a format such as ``".1%"`` for the columns that need one. A ``brief`` one
    stands for a listing: the terminal shows it, and a page only if its scripts are off.
    """

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    formats: Mapping[str, str] = field(default_factory=dict)
    brief: bool = False

    def cells(self) -> list[list[str]]:
        """The rows as text."""
        return [
            [self._text(cell, name) for cell, name in zip(row, self.columns, strict=True)]
            for row in self.rows
        ]

    def numeric(self) -> list[bool]:
        """Which columns hold no text."""
        return [
            not any(isinstance(row[position], str) for row in self.rows)
            for position in range(len(self.columns))
        ]

    def _text(self, cell: Any, column: str) -> str:
        if isinstance(cell, str):
            return cell
        if cell is None or cell != cell:
            return "–"
        return format(cell, self.formats.get(column, "," if hasattr(cell, "__index__") else ".4g"))


@dataclass(frozen=True, eq=False)
class Figure:
    """A chart, or a pick of charts, and the menus of the keys that it reads.

    Attributes
    ----------
    name
        Becomes the name of its file.
    wide
        If not, it shares its row with a neighbour.
    lead
        Whether it opens the page, beside the main findings.
    each
        The key of a menu whose every option is printed, and written to a file.
    """

    name: str
    chart: "Chart | Pick"
    caption: str = ""
    wide: bool = True
    menus: Sequence["Menu"] = ()
    lead: bool = False
    each: str = ""


@dataclass(frozen=True, eq=False)
class Column:
    """An array or a pick under a title. A ``"number"`` shows 4 digits, an ``"exact"`` one 6.

    A ``"picture"`` is a ``data_address``, or empty.
    """

    title: str
    values: Any
    form: Literal["text", "number", "exact", "share", "picture"] = "number"


@dataclass(frozen=True, eq=False)
class Listing:
    """A table of any length that sorts, filters and downloads. Its rows may stand for ``items``."""

    name: str
    columns: Sequence[Column]
    items: "Items | None" = None
    caption: str = ""


@dataclass(frozen=True, eq=False)
class Facts:
    """Single values that depend on what is chosen. Those that have no value are left out."""

    entries: Sequence[Column]


@dataclass(frozen=True)
class Code:
    """A command or program, shown as typed."""

    text: str


@dataclass(frozen=True)
class Section:
    """A titled run of paragraphs, tables, figures and code.

    One that is ``about`` a catalogue makes its items searchable, and opens when one is chosen.
    """

    title: str
    blocks: Sequence[str | Grid | Figure | Listing | Facts | Code]
    about: "Catalogue | None" = None


@dataclass(frozen=True, eq=False)
class Report:
    """What a command found.

    Attributes
    ----------
    summary
        The figures for ``--json``.
    grids
        The few tables that the terminal shows too.
    notes
        How the input was read and what was assumed.
    sections
        Builds the body of the page. It is only called when a page is wanted.
    leading
        The topics of the findings that matter most, after any cautions.
    """

    title: str
    subtitle: str
    summary: Mapping[str, Any]
    findings: Sequence[Finding] = ()
    grids: Sequence[Grid] = ()
    notes: Sequence[str] = ()
    sections: Callable[[], Sequence[Section]] = tuple
    leading: Sequence[str] = ()
