"""The preprocessing: steps on rows and cells, then each column's centre and scale."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.saving import Saveable
from eigenlens.core.typing import Array
from eigenlens.stats.column_steps import (
    ARGUMENTS,
    SELECTIONS,
    arguments_of,
    differentiates,
    name_of,
    widened,
)
from eigenlens.stats.moments import Moments
from eigenlens.stats.row_steps import REFERENCES, ROUNDING, ROW_STEPS, Learnt
from eigenlens.stats.steps import CELL_STEPS, undo_steps

# float32 cells that differ only in their last bit are one value.
_ROUNDING_32 = 0.5 * float(np.finfo(np.float32).eps)
#: What rounding leaves of the centre is subtracted only where it exceeds this share of the spread.
NEGLIGIBLE = {4: 2e-7, 8: 1e-14}
# Preprocessed deviations within this many powers of two of 1 are left as they are.
_SAFE_EXPONENT = 20

#: The power of a column's standard deviation that each scaling's divisor is proportional to.
SCALE_POWERS = {
    "center": 0.0,
    "standardize": 1.0,
    "pareto": 0.5,
    "iqr": 1.0,
    "range": 1.0,
    "uncentered": 0.0,
}
SCALINGS = tuple(SCALE_POWERS)
#: The steps that learn a reference from all the training rows.
LEARNING = frozenset({*REFERENCES, *SELECTIONS, *SCALINGS})
# The steps that have a meaning for centred columns.
_AFTER_SCALING = ("row-center", "snv", "l2", "top", "savgol")


@dataclass(frozen=True, eq=False)
class ColumnScaling(Saveable):
    """What a recipe learnt about each column, in the units that its steps leave.

    The centre is ``center + center_low``: one float64 cannot hold it when the offset dwarfs the
    ``spread``, which is the standard deviation about it. A ``constant`` column varies by no more
    than rounding, and a scaling gives it an ``inverse_scale`` of 0. A varying one with a
    ``zero_iqr`` is scaled by its standard deviation.
    """

    center: Array
    center_low: Array
    scale: Array
    inverse_scale: Array
    spread: Array
    constant: Array
    zero_iqr: Array

    @classmethod
    def learn(
        cls, scaling: str, moments: Moments, widths: Any, prescale: Array | float, single: bool
    ) -> "ColumnScaling":
        """Learn from the moments of the columns times ``prescale``.

        ``widths`` holds the IQRs or ranges where the scaling needs them; ``single`` says that
        the data was stored as float32.
        """
        mean = moments.mean
        squares = np.maximum(moments.squares, 0)
        divisor = moments.weight - (moments.weight > 1)
        spread = np.sqrt(squares / divisor)
        constant = spread <= (_ROUNDING_32 if single else ROUNDING) * np.abs(mean)
        low = (moments.origin - mean) + moments.offset
        if scaling == "uncentered":
            spread = np.sqrt((squares + moments.weight * mean**2) / divisor)
            mean = low = np.zeros_like(mean)
        if isinstance(prescale, np.ndarray):
            mean, low, spread = mean / prescale, low / prescale, spread / prescale
        zero_iqr = np.zeros(len(mean), bool)
        if scaling in ("center", "uncentered"):
            scale = inverse_scale = np.ones(len(mean))
        else:
            scale = np.sqrt(spread) if scaling == "pareto" else spread
            if widths is not None:
                zero_iqr = ~constant & (widths <= ROUNDING * np.abs(mean))
                scale = np.where(zero_iqr, spread, widths)
            scale = np.where(constant, 1.0, scale)
            inverse_scale = ~constant / scale
        return cls(mean, low, scale, inverse_scale, spread, constant, zero_iqr)

    def widened(self, kept: Array, width: int) -> "ColumnScaling":
        """The same among ``width`` columns, of which the others hold only zeros."""
        wide = {
            name: widened(getattr(self, name)[None], kept, width)[0] for name in self.saved_keys()
        }
        dropped = wide["scale"] == 0
        wide["scale"] += dropped
        wide["constant"] |= dropped
        return ColumnScaling(**wide)

    @cached_property
    def variances(self) -> Array:
        """Each column's variance after preprocessing."""
        return np.square(self.spread * self.inverse_scale)

    @cached_property
    def unit(self) -> float:
        """A power of two near the largest preprocessed deviation, or 1 when that is moderate.

        Solvers divide by it, which keeps squares far from overflow.
        """
        deviations = self.spread * self.inverse_scale
        exponent = math.frexp(deviations[deviations.argmax()])[1]
        return 1.0 if abs(exponent) <= _SAFE_EXPONENT else 2.0 ** min(exponent, 1023)

    @cached_property
    def center_low_matters(self) -> bool:
        """Whether the centre's own rounding would show in float64 results."""
        return bool((np.abs(self.center_low) > NEGLIGIBLE[8] * self.spread).any())


@dataclass(frozen=True, eq=False)
class Recipe(Saveable):
    """A parsed ``preprocess`` string and, once fitted, what it learnt.

    ``references`` and ``profiles`` have an entry for each step; see ``Learnt``.
    """

    steps: tuple[str, ...] = ()
    scaling: str = "center"
    row_total: float | None = None
    learnt: ColumnScaling | None = None
    references: tuple[Array | None, ...] = ()
    profiles: tuple[Array | None, ...] = ()

    def __str__(self) -> str:
        return "+".join((*self.steps, self.scaling))

    @staticmethod
    def parse(text: object) -> "Recipe":
        if not isinstance(text, str):
            raise InputError(f'preprocess must be a string such as "log1p+iqr", not {text!r}')
        return _parse(text)

    @property
    def columns(self) -> ColumnScaling:
        if self.learnt is None:
            raise RuntimeError("this recipe has not been learnt yet")
        return self.learnt

    @property
    def ready_steps(self) -> int:
        """How many of the steps can run: all, or those before one that lacks its reference."""
        pairs = enumerate(zip(self.steps, self.references, strict=False))
        waiting = (place for place, (step, x) in pairs if x is None and name_of(step) in LEARNING)
        return next(waiting, len(self.steps))

    @cached_property
    def step_values(self) -> tuple[Learnt, ...]:
        """What each step has learnt so far."""
        values: list[Learnt] = []
        for place, step in reversed(list(enumerate(self.steps))):
            # Models of format 1 have neither references nor profiles.
            reference = self.references[place] if self.references else None
            profile = self.profiles[place] if self.profiles else None
            if step == "row-sum":
                reference = np.array([self.row_total or 1.0])
            wanted = self.profiles and step in ROW_STEPS and ROW_STEPS[step].uses_profile
            if wanted and profile is None and self.learnt:
                with np.errstate(all="ignore"):
                    center = self.learnt.center[None, self.kept]
                    profile = undo_steps(center, self.steps[place + 1 :], values)[0]
            values.insert(0, Learnt(np.empty(0) if reference is None else reference, profile))
        return tuple(values)

    def knowing(self, field: str, place: int, value: Array) -> "Recipe":
        """The same with one more entry of ``references`` or ``profiles``."""
        known = getattr(self, field)
        return replace(self, **{field: (*known[:place], value, *known[place + 1 :])})  # type: ignore[arg-type]

    def head(self, count: int, scaling: str = "center") -> "Recipe":
        """The first steps and what they learnt, then a scaling that is still to be learnt."""
        known = self.references[:count], self.profiles[:count]
        return Recipe(self.steps[:count], scaling, self.row_total, None, *known)

    @cached_property
    def kept(self) -> Array | slice:
        """The positions of the columns that the steps keep, or a slice of all."""
        kept: Array | slice = slice(None)
        for step, reference in zip(self.steps, self.references, strict=False):
            if name_of(step) in SELECTIONS and reference is not None:
                chosen = np.flatnonzero(reference[0])
                kept = chosen if isinstance(kept, slice) else kept[chosen]
        return kept

    def kept_count(self, width: int) -> int:
        return width if isinstance(self.kept, slice) else len(self.kept)

    def dropped(self, width: int) -> Array:
        mask = np.ones(width, bool)
        mask[self.kept] = False
        return mask

    @property
    def lasting_steps(self) -> int:
        """How many steps ``undo`` leaves applied: those up to the last derivative."""
        return max((n for n, step in enumerate(self.steps, 1) if differentiates(step)), default=0)

    @property
    def centers(self) -> bool:
        return self.scaling != "uncentered"

    @property
    def scales(self) -> bool:
        return self.scaling not in ("center", "uncentered")

    def undo(self, values: Array, factors: Array | None = None) -> Array:
        """Take preprocessed rows of our own back to original units, in place where possible.

        Row steps need their ``factors``.
        """
        columns, values = self.columns, values.astype(np.float64, copy=False)
        if self.scales:
            values *= columns.scale
        values += columns.center
        return self.undo_steps(values, factors) if self.steps else values

    def undo_steps(self, values: Array, factors: Array | None = None) -> Array:
        """The same for rows that have had the steps, but not the centre and scale."""
        return undo_steps(values[:, self.kept], self.steps, self.step_values, factors)

    @property
    def scale_power(self) -> float:
        return SCALE_POWERS[self.scaling]

    def unlearnt(self, scaling: str | None = None) -> "Recipe":
        """The same steps and what they learnt, with the centre and scale still to be learnt."""
        return self.head(len(self.steps), scaling or self.scaling)


@lru_cache(maxsize=64)
def _parse(text: str) -> Recipe:
    words = re.sub(r"\s", "", text).lower().split("+")
    scaling = words.pop() if words[-1] in SCALINGS else "center"
    names = [name_of(word) for word in words]
    plain = [*CELL_STEPS, *ROW_STEPS, "half-min"]
    for place, (word, name) in enumerate(zip(words, names, strict=True)):
        later = names[place + 1 :]
        if name in ARGUMENTS:
            arguments_of(word)
        elif word in SCALINGS:
            if word == "uncentered" or not later or not set(later) <= set(_AFTER_SCALING):
                raise InputError(
                    f'preprocess="{text}": "{word}" must come last, unless it centres and only '
                    f"{', '.join(_AFTER_SCALING)} follow it"
                )
        elif word not in plain:
            examples = [example for example, _ in ARGUMENTS.values()]
            raise InputError(
                f'preprocess="{text}" has the unknown step "{word}"; join with "+" any of '
                f"{', '.join([*plain, *examples])}, then one of {', '.join(SCALINGS)}"
            )
        if word == "standardize" and later[:1] == ["top"]:
            raise InputError(
                f'preprocess="{text}": standardised columns all vary alike, which leaves "top" '
                'nothing to choose by, so put it before "standardize"'
            )
        if name in SELECTIONS and "savgol" in later:
            raise InputError(
                f'preprocess="{text}": "savgol" needs neighbouring columns, so put it before '
                f'"{word}"'
            )
    if words.count("row-sum") > 1:
        raise InputError(f'preprocess="{text}" has "row-sum" twice; keep one')
    return Recipe(tuple(words), scaling, None, None, *[(None,) * len(words)] * 2)
