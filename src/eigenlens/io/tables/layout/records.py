"""The rows of a text file or a sheet, before anything is known about them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from eigenlens.core.wording import listed
from eigenlens.frames.roles import Row

_MOST_QUOTED = 60
_COMMENT = re.compile(r"(#|//|%|!)(?!\d|[A-Z/0]+[!?]$|N/?A$)|```")


class Record(NamedTuple):
    """The line on which a row starts, its trimmed cells, and the number of lines it takes."""

    line: int
    cells: Row
    lines: int = 1

    def follows(self, other: "Record") -> bool:
        """Whether no line lies between the two."""
        return self.line == other.line + other.lines


def is_comment(row: Row) -> bool:
    """Whether a row starts with a comment sign. ``#12`` and ``#N/A`` are cells."""
    if not _COMMENT.match(row[0]):
        return False
    # These start names too: "% fat", "# of cells".
    return not (re.match(r"% ?\w|# of ", row[0]) and any(row[1:]))


def is_lone(row: Row) -> bool:
    """Whether only one cell is filled, as in a title."""
    return len(row) - row.count("") == 1


def filled_length(row: Row) -> int:
    """The row's length without blanks at its end."""
    length = len(row)
    while length and not row[length - 1]:
        length -= 1
    return length


def padded(row: Row, width: int) -> Row:
    """The row with exactly so many cells."""
    return row if len(row) == width else row[:width] + [""] * (width - len(row))


def shortened(text: str) -> str:
    """A cell or line in quotes, cut to a length that suits a message."""
    return f'"{text}"' if len(text) <= _MOST_QUOTED else f'"{text[:_MOST_QUOTED]}…"'


def lines_named(lines: Sequence[int]) -> str:
    """``"line 3"``, ``"lines 3, 8"``."""
    return f"{'lines' if len(lines) > 1 else 'line'} {listed(lines)}"
