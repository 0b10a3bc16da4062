"""Numbers that say which or when, not how much. A name suggests it, and the values confirm it."""

import re
from collections.abc import Callable, Sequence
from itertools import islice, takewhile

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.frames import vocabulary as words
from eigenlens.frames.cells import Notation

#: A shorter run of numbers may rise evenly by chance.
FEWEST_ON_AXIS = 6
# Consecutive integers from 0 or 1 count the rows if there are so many. Fewer may be measurements.
_FEWEST_FROM_ONE = 3
# So many sorted measurements that mostly differ by one would also have ties.
_FEWEST_WITH_GAPS = 15
# Along an axis, nearly every step is within this share of the step before it.
_SMOOTH, _NEARLY_ALL = 0.25, 0.9
# An axis steps back only where the ranges of two detectors overlap.
_ONE_WAY = 0.99
# Parts of a date under such short names as MM and hh count if there are this many.
_FEWEST_PARTS = 3
#: Under any name, a first column that rises smoothly over so many rows is an axis.
LONG_AXIS = 100
_YEARS = (1700, 2200)
# A spreadsheet's numbers for the days from 1970 to 2100.
_SERIALS = (25_569, 73_051)
# Dates under unknown names are sought in so many leading columns of numbers.
_DATE_PLACES, _DAY_SECONDS = 2, 86_400
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d\d){0,3}")
_SMALL_WHOLE = re.compile(r"\d{1,4}(\.0)?")
_UNIX_TIME = re.compile(r"1\d{9}(\d{3})?([.,]\d+)?")


def find_codes(
    names: Sequence[str], places: Sequence[int], cells: Callable[[int], Sequence[str]]
) -> set[int]:
    """Which of these columns, or rows, of numbers hold IDs, classes, flags, dates or a clock."""
    codes, parts = {place for place in places[:_DATE_PLACES] if _are_dates(cells(place))}, set()
    for place in places:
        name = words.plain_name(names[place])
        if not words.may_name_codes(name) or not len(values := numbers_in(cells(place))):
            continue
        top, low, high = words.calendar_part(name), values.min(), values.max()
        fits = top and ((low >= 0 and high <= top) or _SERIALS[0] < low <= high < _SERIALS[1])
        if fits and not (values % 1).any():
            parts.add(place)
        elif words.DATE_NAME.fullmatch(name) or (not top and _are_codes(name, values)):
            codes.add(place)
        # Times to an event may be sorted too, but they neither lead a table nor rise evenly.
        rises = len(values) >= FEWEST_ON_AXIS and low < high and np.diff(values).min() >= 0
        if words.names_a_clock(name) and rises and (place == 0 or _is_smooth(values)):
            codes.add(place)
    short = {place for place in parts if words.SHORT_CALENDAR_NAME.fullmatch(names[place])}
    codes |= parts if len(parts) >= _FEWEST_PARTS else parts - short
    # The time of day follows the date, under a name such as MST.
    if len(parts) > 1 and (place := max(parts) + 1) in places and counts_rows(cells(place)):
        codes.add(place)
    ends = (takewhile(lambda x: _is_design(cells(x)), side) for side in (places, places[::-1]))
    design = codes.union(*ends)  # Unless that leaves too little to analyse.
    others = (x for x in places if x not in design and any(cells(x)))
    return design if design == codes or len([*islice(others, 2)]) == 2 else codes


def is_axis(name: str, cells: Sequence[str], fewest: int = 0) -> bool:
    """Whether a column says where each row lies. Without a name like "nm" it takes ``fewest``."""
    named = bool(words.AXIS_NAME.fullmatch(name))
    if fewest and not named and (len(cells) < fewest or words.names_a_clock(name)):
        return False
    values = numbers_in(cells)
    if len(values) < FEWEST_ON_AXIS or abs(np.sign(np.diff(values)).mean()) < _ONE_WAY:
        return False
    return named or _is_smooth(values)


def counts_rows(cells: Sequence[str]) -> bool:
    """Whether the cells count up. The last may be a total's, with a word in its place."""
    cells = cells if "".join(cells[-1:]).isdecimal() else cells[:-1]
    digits = all(cell.isdecimal() and len(cell) < 19 for cell in cells)
    return bool(cells) and digits and counts_up(np.array([*map(int, cells)]))


def counts_up(values: Array) -> bool:
    """Whether numbers go up by one: in every row or, if there are many, in most."""
    steps = np.diff(values)
    if len(values) >= _FEWEST_WITH_GAPS:
        return bool(steps.min() > 0 and np.median(steps) == 1)
    fewest = _FEWEST_FROM_ONE if values[0] <= 1 else FEWEST_ON_AXIS
    return len(values) >= fewest and all(steps == 1)


def runs_one_way(values: Array) -> bool:
    """Whether each value is above the last, or each below."""
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def are_years(values: Array) -> bool:
    """Whether every number could be a year."""
    return not ((values < _YEARS[0]) | (values >= _YEARS[1]) | (values > np.floor(values))).any()


def numbers_in(cells: Sequence[str]) -> Array:
    """The cells that are finite numbers."""
    notation = Notation().learn(cells)
    meanings = {cell: notation.read(cell) for cell in set(cells)}
    values = np.array([meanings[cell] for cell in cells], float)
    return values[np.isfinite(values)]


def _is_design(cells: Sequence[str]) -> bool:
    """Years, or numbered blocks and cycles. Sorted measurements do not come equally often."""
    if len(cells) < _FEWEST_WITH_GAPS or not all(map(_SMALL_WHOLE.fullmatch, cells)):
        return False
    values = np.array(cells, float)
    steps, low, high = np.diff(values), values.min(), values.max()
    rises = np.isin(steps, (0, 1, low - high)).all() and high - low > 1
    if are_years(values):
        return bool(rises or (steps == -1).all())
    return bool(rises and low <= 1 and np.ptp(np.diff(np.flatnonzero(steps), prepend=-1)) == 0)


def _are_dates(cells: Sequence[str]) -> bool:
    """Under any name: days such as 20240131, or Unix times that rise by at most a day."""
    if len(cells) < FEWEST_ON_AXIS or not _UNIX_TIME.fullmatch(cells[0]):
        return len(cells) >= FEWEST_ON_AXIS and all(map(_COMPACT_DATE.fullmatch, cells))
    steps = np.diff(values := numbers_in(cells))
    day = _DAY_SECONDS * (1000 if values[0] > 1e12 else 1)
    return bool(len(steps) and steps.min() >= 0 and 0 < np.median(steps) <= day)


def _are_codes(name: str, values: Array) -> bool:
    levels = np.unique(values)
    if (levels % 1).any():
        return len(levels) == 1 < len(values) and bool(words.SURE_CODE.fullmatch(name))
    if words.SURE_CODE.fullmatch(name) or words.names_a_subject(name):
        return True
    if words.ID_LIKE.fullmatch(name) and len(values) >= FEWEST_ON_AXIS and runs_one_way(values):
        return True
    # Years of "school" and miles in the "city" do not number a few levels from 0 or 1.
    numbered = abs(levels[0]) <= 1 and np.ptp(levels) < 2 * len(levels)
    few = len(levels) <= max(len(values) / 2, 2) or counts_up(levels)
    return bool(words.names_a_code(name) and numbered and few)


def _is_smooth(values: Array) -> bool:
    steps = np.diff(values)
    return bool(np.mean(np.abs(np.diff(steps)) < _SMOOTH * np.abs(steps[1:])) >= _NEARLY_ALL)
