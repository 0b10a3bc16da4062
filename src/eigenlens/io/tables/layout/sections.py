"""Where one table ends and another begins, in a file or a sheet that holds several."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.frames.cells import Kind, Notation, is_number
from eigenlens.frames.lookup import position, unknown
from eigenlens.io.tables.layout.records import Record, is_comment, is_lone, shortened

# Settings above a table may hold two numbers on a line, but not on so many lines running.
_FEWEST_ROWS, _FEWEST_UNDER_NAMES = 3, 2
_MOST_LISTED = 10


class Section(NamedTuple):
    """A table's title, if it has one, and the lines that it spans."""

    title: str
    lines: range


class _Run(NamedTuple):
    """Consecutive records of one length with several numbers each, and where the last has them."""

    start: int
    stop: int
    numeric: Array


def refuse_second_table(records: Sequence[Record], whole: bool = True) -> None:
    """Stop if another table begins among these records, which are ``whole`` or from the middle."""
    sections = find_sections(records)
    if len(sections) < 2:
        return
    ways = [
        f"--key {number}" + (f" ({shortened(title)})" if title and (whole or number == 2) else "")
        for number, (title, _) in enumerate(sections[: _MOST_LISTED if whole else 2], 1)
    ]
    line = next(
        x.line
        for x in records
        if x.line in sections[1].lines and any(x.cells) and not is_lone(x.cells)
    )
    more = " and so on" if len(sections) > len(ways) else ""
    raise InputError(
        f"a second table starts on line {line:,}; choose one with {' or '.join(ways)}{more}"
    )


def chosen_section(records: Sequence[Record], key: str) -> Section:
    """The table with this title or number."""
    sections = find_sections(records)
    titles = [title or str(number) for number, (title, _) in enumerate(sections, 1)]
    if (place := position(key, titles)) is None:
        raise unknown("--key", key, titles, "table")
    return sections[place]


def find_sections(records: Sequence[Record]) -> list[Section]:
    """A table begins after a blank line or a title, with names or with rows of another length."""
    filled = [record for record in records if any(record.cells)]
    gaps = {
        number
        for number, (above, record) in enumerate(pairwise(filled), 1)
        if not record.follows(above) or is_lone(record.cells) or is_comment(record.cells)
    }
    runs = list(_runs(filled, gaps)) if gaps else []
    starts, firsts = [0], runs[:1]
    for above, run in pairwise(runs):
        gap = min(gaps.intersection(range(above.stop, run.start + 1)), default=None)
        if gap is None:
            continue
        cells, first = filled[run.start].cells, filled[firsts[-1].start].cells
        named = any(_names(record, run.numeric) for record in filled[gap : run.start])
        # Names may be numbers, such as years, and are then known by being repeated.
        above_first = filled[starts[-1] : firsts[-1].start]
        repeated = cells == first and not any(_names(x, firsts[-1].numeric) for x in above_first)
        if named or len(cells) != len(first) or repeated:
            starts.append(gap)
            firsts.append(run)
    lines = [1, *(filled[start].line for start in starts[1:]), 2**62]
    titles = [_title(filled[start : run.start]) for start, run in zip(starts, firsts, strict=False)]
    return [
        Section(title, range(*x)) for title, x in zip(titles or [""], pairwise(lines), strict=True)
    ]


def _runs(records: Sequence[Record], gaps: set[int]) -> Iterator[_Run]:
    numbers = [is_number(Notation().kinds(record.cells)) for record in records]
    paragraphs = np.cumsum([number in gaps for number in range(len(records))])

    def kind(number: int) -> tuple[bool, int, int]:
        cells = records[number].cells
        return numbers[number].sum() > 1 and not is_comment(cells), len(cells), paragraphs[number]

    for (data, _, _), group in groupby(range(len(records)), kind):
        rows = list(group)
        numeric = numbers[rows[-1]]
        named = data and rows[0] and _names(records[rows[0] - 1], numeric)
        if data and len(rows) >= (_FEWEST_UNDER_NAMES if named else _FEWEST_ROWS):
            yield _Run(rows[0], rows[-1] + 1, numeric)


def _names(record: Record, numeric: Array) -> bool:
    """Whether a record has different words above most of these columns of numbers."""
    cells = record.cells
    if is_comment(cells) or abs(len(cells) - len(numeric)) > 1:
        return False
    above = [cell for cell, number in zip(cells, numeric, strict=False) if number]
    texts = Notation().kinds(above) == Kind.TEXT
    distinct = {cell for cell, text in zip(above, texts, strict=True) if text}
    return len(distinct) > 1 and 2 * texts.sum() > numeric.sum()


def _title(records: Sequence[Record]) -> str:
    titles = [record.cells for record in records if is_lone(record.cells)]
    return "".join(titles[-1]) if titles else ""
