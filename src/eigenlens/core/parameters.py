"""Checking parameters, with messages that give the value and the allowed range."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError

_SEEDS = 2**31 - 1


def check_int(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    allowed = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
    raise InputError(f"{name}={value!r} cannot be used; give a whole number {allowed}")


def check_float(
    name: str, value: Any, low: float = 0.0, high: float = math.inf, *, strict: bool = False
) -> float:
    """``value`` if it is a finite number within the bounds; ``strict`` leaves the bounds out."""
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        number = float(value)
        if low < number < high or (not strict and number in (low, high)):
            return number
    lower = "" if low == -math.inf else f" {'above' if strict else 'of at least'} {low:g}"
    upper = "" if high == math.inf else f" and {'below' if strict else 'at most'} {high:g}"
    raise InputError(f"{name}={value!r} cannot be used; give a finite number{lower}{upper}")


def check_fraction(name: str, value: Any) -> float:
    """``value`` if it lies strictly between 0 and 1."""
    return check_float(name, value, 0, 1, strict=True)


def check_count_or_fraction(name: str, value: Any, most: float, least: int = 1) -> int | float:
    """A count from ``least`` to ``most`` as an int, or a share of the variance as a float."""
    if isinstance(value, Real) and not isinstance(value, Integral):
        return check_fraction(f"the variance share {name}", value)
    if not isinstance(value, Integral):
        raise InputError(
            f"{name}={value!r} cannot be used; give a count or a share of the variance"
        )
    return check_int(name, value, least, most)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not np.isscalar(value) or value not in choices:
        raise InputError(f"{name}={value!r} is unknown; use one of {', '.join(map(str, choices))}")


def generator(random_state: Any) -> np.random.Generator:
    """A generator from scikit-learn's kind of seed. None is a fixed seed, so results repeat."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(integer_seed(random_state))


def integer_seed(random_state: Any) -> int:
    """The same as a number, for work that needs several independent streams."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(_SEEDS))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(_SEEDS))
    return 0 if random_state is None else check_int("random_state", random_state, 0)
