"""``--order``: answers such as low, mid and high, as ordered labels or as scores from 1."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import listed
from eigenlens.frames.cells import interpret
from eigenlens.frames.lookup import find, position

Levels = tuple[str, ...]


class Order(NamedTuple):
    """The columns that one value of the flag names, if any, and their levels from lowest."""

    columns: str | None
    levels: Levels

    @classmethod
    def of(cls, text: str) -> "Order":
        """From ``COL=low,high`` or ``low,high``. A level may hold ``<=`` or ``>=``."""
        name, sign, rest = text.partition("=")
        bare = not sign or name.endswith(("<", ">"))
        levels = tuple(level.strip() for level in (text if bare else rest).split(","))
        if len(levels) < 2 or not all(levels) or len({*map(_key, levels)}) < len(levels):
            raise InputError(
                f'--order got "{text}"; list each level once, from lowest to highest, as in '
                "low,mid,high or group=Control,Mild,Severe"
            )
        return cls(None if bare else name.strip(), levels)


def scored_columns(
    orders: Iterable[str],
    names: Sequence[str],
    answers: Callable[[int], Iterable[str]],
    measured: Collection[int],
    missing: Collection[str],
) -> dict[int, Levels]:
    """The levels of each column that is scored. One that is named alone must be ``measured``."""
    scales: dict[int, Levels] = {}
    named: dict[int, Levels] = {}
    for columns, levels in map(Order.of, orders):
        if columns is None:
            keys = {*map(_key, levels)}
            given = ({*map(_key, answers(place))} for place in range(len(names)))
            fitting = [p for p, x in enumerate(given) if x & keys and x <= keys.union(missing)]
            if not fitting:
                raise InputError(
                    f"no column has only the answers {listed(levels)}; list every answer in "
                    "--order, and any that stands for no answer in --missing"
                )
            scales = dict.fromkeys(fitting, levels) | scales
        elif (place := position(columns, names)) is not None:
            named[place] = levels if place in measured else ()
        else:
            scales |= dict.fromkeys(find(columns, names) or (), levels)
    return {place: levels for place, levels in (scales | named).items() if levels}


def to_scores(cells: Any, levels: Levels, missing: Collection[str]) -> tuple[Array, Array]:
    """The scores of an Arrow array of text, and the positions of the answers that have none."""
    scores = dict.fromkeys(missing, np.nan) | {_key(x): n for n, x in enumerate(levels, 1)}
    return interpret(cells.fill_null(""), lambda answer: scores.get(_key(answer)))


def in_order(cells: pd.Series, levels: Sequence[Any]) -> pd.Categorical:
    """A label as ordered categories."""
    codes, distinct = pd.factorize(cells)
    places = {_key(level): place for place, level in enumerate(levels)}
    if len(places) < len(levels):
        raise InputError(
            f'the order of "{cells.name}" repeats a value: {listed(levels)}; list each once'
        )
    if unknown := [value for value in distinct if _key(value) not in places]:
        raise InputError(
            f'column "{cells.name}" holds {listed(unknown)}, which its order ({listed(levels)}) '
            "lacks; add to the order or correct the spelling"
        )
    ranks = np.array([*(places[_key(value)] for value in distinct), -1])
    return pd.Categorical.from_codes(ranks[codes], list(levels), ordered=True)


def _key(level: Any) -> str:
    """Answers match in any letter case, and 5 matches 5.0."""
    return str(level).strip().lower().removesuffix(".0")
