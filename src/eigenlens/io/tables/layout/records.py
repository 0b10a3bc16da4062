"""The rows of a text file or a sheet, and where one table ends among them and another begins."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, compress, groupby, pairwise
from typing import NamedTuple

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.frames.cells import NUMBER_LIST, Kind, Notation, is_number
from eigenlens.frames.lookup import locate
from eigenlens.frames.roles import Row

_MOST_QUOTED, _MOST_LISTED = 60, 10
_COMMENT = re.compile(r"(#|//|%|!)(?!\d|[A-Z/0]+[!?]$|N/?A$)|```")
# Settings above a table may hold two numbers on a line, but not on so many lines running.
_FEWEST_ROWS, _FEWEST_UNDER_NAMES = 3, 2


class Record(NamedTuple):
    """The line on which a row starts, its trimmed cells, and the number of lines it takes."""

    line: int
    cells: Row
    lines: int = 1

    def follows(self, other: "Record") -> bool:
        """Whether no line lies between the two."""
        return self.line == other.line + other.lines


def is_comment(row: Row) -> bool:
    """Whether a row starts with a comment sign. ``#12``, ``#N/A`` and ``% fat`` are cells."""
    return bool(_COMMENT.match(row[0])) and not (re.match(r"% ?\w|# of ", row[0]) and any(row[1:]))


def is_lone(row: Row) -> bool:
    """Whether only one cell is filled, as in a title."""
    return len(row) - row.count("") == 1


def filled_length(row: Row) -> int:
    """The row's length without blanks at its end."""
    return next((length for length in range(len(row), 0, -1) if row[length - 1]), 0)


def padded(row: Row, width: int) -> Row:
    """The row with exactly so many cells."""
    return row if len(row) == width else row[:width] + [""] * (width - len(row))


def shortened(text: str) -> str:
    """A cell or line in quotes, cut to a length that suits a message."""
    return f'"{text}"' if len(text) <= _MOST_QUOTED else f'"{text[:_MOST_QUOTED]}…"'


class _Table(NamedTuple):
    """The line after the table before it, the first line of its own heading, and its title."""

    start: int
    heading: int
    title: str


def refuse_second_table(records: Sequence[Record], whole: bool = True) -> None:
    """Stop if another table begins among these records, which are ``whole`` or from the middle."""
    if len(tables := _tables(records)) < 2:
        return
    ways = [
        f"--key {number}" + (f" ({shortened(title)})" if title and (whole or number == 2) else "")
        for number, (*_, title) in enumerate(tables[: _MOST_LISTED if whole else 2], 1)
    ]
    below = (x for x in records if x.line >= tables[1].start and any(x.cells))
    raise InputError(
        f"a second table starts on line {next(x.line for x in below if not is_lone(x.cells)):,}; "
        f"choose one with {' or '.join(ways)}{' and so on' * (len(tables) > len(ways))}"
    )


def chosen_lines(records: Sequence[Record], key: str) -> range:
    """The lines of the table with this title or number. A key may also name a column of vectors."""
    tables = _tables(records) or [_Table(1, 1, "")]
    if any(key in a.cells and any(map(NUMBER_LIST.match, b.cells)) for a, b in pairwise(records)):
        return range(1, 2**62)
    names = [table.title or str(number) for number, table in enumerate(tables, 1)]
    chosen, *later = tables[locate(key, names, "--key", "table") :]
    return range(chosen.heading, later[0].start if later else 2**62)


def _tables(records: Sequence[Record]) -> list[_Table]:
    """The tables among these records.

    Two runs of numbers are two tables if a blank line or a title parts them, and the second has
    names or another length; or if they differ in length, and each has names.
    """
    filled = [record for record in records if any(record.cells)]
    pairs = list(enumerate(pairwise(filled), 1))
    blanks = {number for number, (a, b) in pairs if not b.follows(a)}
    gaps = blanks | {number for number, (_, b) in pairs if is_lone(b.cells) or is_comment(b.cells)}
    steps = {number for number, (a, b) in pairs if len(a.cells) != len(b.cells)}
    tables: list[_Table] = []
    end, first, width, had_names = 0, [""], 0, False
    for rows, numeric in _runs(filled, gaps) if gaps or steps else ():
        breaks = (gaps | steps if had_names else gaps).intersection(range(end, rows[0] + 1))
        start, cells = min(breaks, default=rows[0]) if tables else 0, filled[rows[0]].cells
        above = [record.cells for record in filled[start : rows[0]]]
        named = [n for n, row in enumerate(above, start) if _are_names(row, numeric)]
        # A sheet pads all its rows to one length, so there a narrow table is known by its blanks.
        used = max(filled_length(filled[number].cells) for number in rows)
        narrow = 2 * used < width and any(map(is_lone, above))
        # Names may be numbers, such as years, and are then known by being repeated.
        other = narrow or len(cells) != len(first) or (cells == first and not had_names)
        if not tables or named or (other and breaks & gaps):
            # Paragraphs above the one with the names are settings, which may outnumber the rows.
            heading = max(blanks.intersection(range(start, max(named, default=0) + 1)) | {start})
            lone = ["", *("".join(row) for row in above if is_lone(row))]
            tables.append(_Table(filled[start].line, filled[heading].line, lone[-1]))
            first, width, had_names = cells, used, bool(named)
        end = rows[-1] + 1
    return tables


def _runs(records: Sequence[Record], gaps: set[int]) -> Iterator[tuple[list[int], Array]]:
    """Consecutive records of one length with several numbers each, and where the last has them."""
    numbers = [is_number(Notation().kinds(record.cells)) for record in records]
    paragraphs = list(accumulate(number in gaps for number in range(len(records))))

    def kind(number: int) -> tuple[bool, int, int]:
        cells = records[number].cells
        return numbers[number].sum() > 1 and not is_comment(cells), len(cells), paragraphs[number]

    for rows in (list(group) for (data, *_), group in groupby(range(len(records)), kind) if data):
        named = rows[0] and _are_names(records[rows[0] - 1].cells, numbers[rows[-1]])
        if len(rows) >= (_FEWEST_UNDER_NAMES if named else _FEWEST_ROWS):
            yield rows, numbers[rows[-1]]


def _are_names(row: Row, numeric: Array) -> bool:
    """Whether a row has different words above most of these columns of numbers."""
    if is_comment(row) or abs(len(row) - len(numeric)) > 1:
        return False
    above = list(compress(row, numeric))
    words = list(compress(above, Notation().kinds(above) == Kind.TEXT))
    return len(set(words)) > 1 and 2 * len(words) > numeric.sum()
