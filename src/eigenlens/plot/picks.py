"""Parts of a figure that depend on what the reader of a page has chosen.

A page has one state: a position for each key, such as ``{"x": 0, "y": 1, "sample": 17}``. All that
is computed is computed here in Python; the page only looks it up.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from eigenlens.core.typing import Array


class Part:
    """A dataclass whose fields may hold picks."""


class Pick:
    """``source[key][key]...``, looked up when the figure is drawn.

    A key is the name of a part of the state, a position, an array of positions, or another pick.
    Where a key is unset or out of range there is no value, and a mark that lacks one is left out.
    """

    def __init__(self, source: Any, *keys: Any) -> None:
        self.source, self.keys = source, keys

    def __getitem__(self, key: Any) -> "Pick":
        return Pick(self.source, *self.keys, key)


@dataclass(frozen=True, eq=False)
class Menu:
    """The control of one key. Without ``options`` it is a check box.

    A menu that ``follows`` a kind of item has one more option, which choosing such an item selects.
    """

    key: str
    label: str
    options: Sequence[str] = ()
    default: int = 0
    follows: str = ""


def slots(chosen: Array, count: int) -> Array:
    """Each of ``count`` items' place among the ``chosen``; or -1, which picks nothing."""
    places = np.full(count, -1)
    places[chosen] = np.arange(len(chosen))
    return places


def each(function: Callable[[Any], Any], value: Any) -> Any:
    """``function`` of everything that nested lists and picks could give, in the same nesting."""
    if isinstance(value, Pick):
        return Pick(each(function, value.source), *value.keys)
    if isinstance(value, list | tuple):
        return [each(function, item) for item in value]
    return None if value is None else function(value)


def fixed(value: Any, state: Mapping[str, int]) -> Any:
    """``value`` with each pick looked up."""
    if isinstance(value, Pick):
        found = value.source
        for key in value.keys:
            found = _item(fixed(found, state) if isinstance(found, Pick) else found, key, state)
        return fixed(found, state)
    if isinstance(value, Part):
        part: Any = value
        return replace(part, **{x.name: fixed(getattr(part, x.name), state) for x in fields(part)})
    if isinstance(value, dict):
        return {key: fixed(item, state) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [fixed(item, state) for item in value]
    return value


def flat(nested: Any) -> list[Any]:
    """The leaves of nested lists, without None."""
    if isinstance(nested, list | tuple):
        return [leaf for item in nested for leaf in flat(item)]
    return [] if nested is None else [nested]


def _item(source: Any, key: Any, state: Mapping[str, int]) -> Any:
    place = state.get(key) if isinstance(key, str) else fixed(key, state)
    if source is None or place is None:
        return None
    if np.ndim(place):
        return np.asarray(source)[place]
    return source[place] if 0 <= place < len(source) else None
