"""Checking an estimator's parameters, with messages that give the value and the allowed range."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """``value`` if it is a whole number within the bounds."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    allowed = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
    raise InputError(f"{name}={value!r} cannot be used; give a whole number {allowed}")


def real_number(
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


def count_or_share(name: str, value: Any, most: int) -> int | float:
    """A count from 1 to ``most`` as an int, or a share of the variance as a float."""
    if isinstance(value, Real) and not isinstance(value, Integral):
        return real_number(f"the variance share {name}", value, 0, 1, strict=True)
    return whole_number(name, value, 1, most)


def one_of(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a ``value`` that is not among ``choices``."""
    if not np.isscalar(value) or value not in choices:
        raise InputError(f"{name}={value!r} is unknown; use one of {', '.join(map(str, choices))}")


def generator(random_state: Any) -> np.random.Generator:
    """A generator from scikit-learn's kind of seed. None is a fixed seed, so results repeat."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    elif random_state is not None and not isinstance(random_state, np.random.Generator):
        whole_number("random_state", random_state, 0)
    return np.random.default_rng(0 if random_state is None else random_state)
