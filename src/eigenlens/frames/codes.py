"""Numbers that say which or when, not how much. A name suggests it, and the values confirm it."""

import re
from collections.abc import Callable, Sequence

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
# Parts of a date under such short names as MM and hh count if there are this many.
_FEWEST_PARTS = 3
# A spreadsheet's numbers for the days from 1970 to 2100.
_SERIALS = (25_569, 73_051)


def find_codes(
    names: Sequence[str], places: Sequence[int], cells: Callable[[int], Sequence[str]]
) -> set[int]:
    """Which of these columns, or rows, of numbers hold IDs, classes, flags, dates or a clock."""
    codes: set[int] = set()
    parts: dict[int, words.CalendarPart] = {}
    unsorted_years = set()
    for place in places:
        name = words.plain_name(names[place])
        if not words.may_name_codes(name) or not len(values := numbers_in(cells(place))):
            continue
        if words.DATE_NAME.fullmatch(name) or (words.names_a_clock(name) and _ticks(values, place)):
            codes.add(place)
        elif (values != np.rint(values)).any():
            continue
        elif (part := words.calendar_part(name)) is None:
            codes |= {place} if _are_codes(name, values) else set()
        elif part.alone and _SERIALS[0] < values.min() and values.max() < _SERIALS[1]:
            codes.add(place)
        elif part.low <= values.min() and values.max() <= part.high:
            parts[place] = part
            unsorted_years |= {place} if part is words.YEAR and any(np.diff(values) < 0) else set()
    dated = len(parts) + sum(words.calendar_part(names[place]) is not None for place in codes)
    codes |= {place for place, part in parts.items() if part.alone or dated >= _FEWEST_PARTS}
    # The time of day follows the date, under a name such as MST.
    if len(parts) > 1 and (place := max(parts) + 1) in places:
        values = numbers_in(cells(place))
        codes |= {place} if counts_up(values) else set()
    # With nothing else that tells rows apart, years in no order may be those of manufacture.
    return set() if codes == unsorted_years and len(places) == len(names) else codes


def is_axis(name: str, cells: Sequence[str], named_only: bool) -> bool:
    """Whether a column says where each row lies, as a wavelength does."""
    named = bool(words.AXIS_NAME.fullmatch(name))
    if named_only and not named:
        return False
    values = numbers_in(cells)
    if len(values) < FEWEST_ON_AXIS or not runs_one_way(values):
        return False
    return named or _is_smooth(values)


def counts_up(values: Array) -> bool:
    """Whether whole numbers go up by one: in every row or, if there are many, in most."""
    if not len(values) or (values % 1).any():
        return False
    steps = np.diff(values)
    if len(values) >= _FEWEST_WITH_GAPS:
        return bool(steps.min() > 0 and np.median(steps) == 1)
    return len(values) >= (_FEWEST_FROM_ONE if values[0] <= 1 else FEWEST_ON_AXIS) and all(
        steps == 1
    )


def runs_one_way(values: Array) -> bool:
    """Whether each value is above the last, or each below."""
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def numbers_in(cells: Sequence[str]) -> Array:
    """The cells that are finite numbers."""
    distinct = set(cells)
    notation = Notation().learn(distinct)
    meanings = {cell: notation.read(cell) for cell in distinct}
    values = np.array([meanings[cell] for cell in cells], float)
    return values[np.isfinite(values)]


def _are_codes(name: str, values: Array) -> bool:
    if words.SURE_CODE.fullmatch(name) or words.names_a_subject(name):
        return True
    if words.ID_LIKE.fullmatch(name) and len(values) >= FEWEST_ON_AXIS and runs_one_way(values):
        return True
    # Years of "school" and miles in the "city" do not number a few levels from 0 or 1.
    levels = np.unique(values)
    numbered = abs(levels[0]) <= 1 and np.ptp(levels) < 2 * len(levels)
    return bool(words.names_a_code(name) and numbered and len(levels) <= max(len(values) / 2, 2))


def _ticks(values: Array, place: int) -> bool:
    """Times to an event may be sorted too, but they neither lead a table nor rise evenly."""
    rises = len(values) >= FEWEST_ON_AXIS and values[0] < values[-1] and np.diff(values).min() >= 0
    return bool(rises and (place == 0 or _is_smooth(values)))


def _is_smooth(values: Array) -> bool:
    steps = np.diff(values)
    return bool(np.mean(np.abs(np.diff(steps)) < _SMOOTH * np.abs(steps[1:])) >= _NEARLY_ALL)


def shape_of(cell: str) -> str:
    """``"Plot 12"`` is ``"Aa 9"``."""
    return re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", re.sub(r"\d+", "9", cell)))
