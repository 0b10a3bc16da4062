"""From a header of several rows to one name for each column, and what else the rows say."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from eigenlens.frames.roles import Roles, Row
from eigenlens.frames.vocabulary import DESCRIBED, UNIT

# A description is cut to this length in a name, and kept whole among the annotations.
_LONGEST_DESCRIPTION = 40
_MOST_COLUMNS = 200


def joined_names(rows: Sequence[Row], main: int, numeric: Sequence[int], turned: bool) -> Row:
    """The names in row ``main``, joined to as many other rows as tell the measurements apart.

    A row of descriptions below it is joined too, unless the columns are samples.
    """
    usable = [number for number, row in enumerate(rows) if not is_markup(row) or number == main]
    used, names = [main], list(rows[main])
    for number in sorted(usable, key=lambda number: abs(number - main))[1:]:
        if _tell_apart(names, numeric):
            break
        wider = _stacked([rows[each] for each in sorted([*used, number])], numeric)
        if len(set(wider)) > len(set(names)) and any(wider[p] != names[p] for p in numeric):
            used, names = [*used, number], wider
    for row in rows[main:]:  # pandas writes the index's name on a row of its own.
        if not any(row[place] for place in numeric):
            names = [cell or name for name, cell in zip(names, row, strict=True)]
    for row in reversed(rows[:main]) if not turned else ():
        names = [name or cell for name, cell in zip(names, row, strict=True)]
    others = (rows[number] for number in usable if number > main and number not in used)
    descriptions = (row for row in others if _tell_apart(row, numeric) and not is_units(row))
    if not turned and (row := next(descriptions, [])):
        names = list(map(_described, names, row))
    return names


def column_facts(rows: Sequence[Row], roles: Roles, turned: bool) -> dict[str, Row]:
    """What the header's other rows say of each measurement, under a name for each row."""
    facts: dict[str, Row] = {}
    measured, measured_places = roles.measurements, set(roles.measurements)
    for number, row in enumerate(rows, 1):
        cells = [row[place] for place in measured]
        in_names = all(row[place] in roles.names[place] for place in measured)
        if not any(cells) or is_markup(row) or (in_names and not (turned or is_units(row))):
            continue
        name = next((x for p, x in enumerate(row) if x and p not in measured_places), "")
        first = next(place for place, cell in enumerate(row) if cell)
        if not name and first > measured[0] and all(row[first : measured[-1]]):
            name = row[first]  # It stands above a column that is empty.
        # Cells such as "group: a" name their row themselves.
        if (
            len(keys := {cell.partition(": ")[0] for cell in cells if cell}) == 1
            and ": " in cells[0]
        ):
            name, cells = keys.pop(), [cell.partition(": ")[2] for cell in cells]
        elif not turned:
            name = "unit" if is_units(row) else name if name.endswith(":") else ""
        name = name.strip("!#: ") or f"{'label' if turned else 'header row'} {number}"
        facts[f"{name} ({number})" if name in facts else name] = cells
    return facts


def is_units(row: Row) -> bool:
    """Whether most filled cells are units."""
    cells = [cell for cell in row[:_MOST_COLUMNS] if cell]
    return 2 * sum(bool(UNIT.fullmatch(cell)) for cell in cells) >= len(cells)


def is_markup(row: Row) -> bool:
    """Whether a row is JSON, which is meant for a program."""
    return all(cell.startswith("{") for cell in row if cell)


def _tell_apart(names: Row, numeric: Sequence[int]) -> bool:
    counts = Counter(names)
    return all(names[place] and counts[names[place]] == 1 for place in numeric)


def _stacked(rows: Sequence[Row], numeric: Sequence[int]) -> Row:
    """A name above several columns is written over the first of them."""
    spread: list[Row] = [[*accumulate(row, _or_left)] for row in rows[:-1]]
    names = [next(filter(None, reversed(cells)), "") for cells in zip(*rows, strict=True)]
    for place in numeric:
        names[place] = " ".join(
            dict.fromkeys(filter(None, (x[place] for x in [*spread, rows[-1]])))
        )
    return names


def _or_left(left: str, cell: str) -> str:
    return cell or left


def _described(name: str, description: str) -> str:
    letters = [re.sub(r"\W", "", text).lower() for text in (name, description)]
    if not name or not description or letters[0] == letters[1]:
        return name or description
    short = " ".join(description.split())
    if len(short) > _LONGEST_DESCRIPTION:
        short = short[:_LONGEST_DESCRIPTION].rstrip() + "…"
    return name + DESCRIBED + short
