"""The preprocessing: steps on rows and cells, then each column's centre and scale."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.saving import Saveable, saves
from eigenlens.core.typing import Array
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


@dataclass(frozen=True, eq=False)
class ColumnScaling(Saveable):
    """What a recipe learnt about each column, in the units that its steps leave.

    Attributes
    ----------
    center, center_low
        The centre is their sum: one float64 cannot hold it when the offset dwarfs the spread.
    scale
        The divisor; 1 where the recipe does not scale.
    inverse_scale
        ``1 / scale``, or 0 for a constant column that scaling would otherwise blow up.
    spread
        The standard deviation about the centre.
    constant
        Columns that vary by no more than rounding.
    zero_iqr
        Varying columns whose IQR is zero, scaled by their standard deviation instead.
    """

    center: Array
    center_low: Array
    scale: Array
    inverse_scale: Array
    spread: Array
    constant: Array
    zero_iqr: Array

    saved = saves(
        "center", "center_low", "scale", "inverse_scale", "spread", "constant", "zero_iqr"
    )

    @classmethod
    def learn(
        cls,
        scaling: str,
        moments: Moments,
        *,
        widths: Array | None = None,
        prescale: Array | float = 1.0,
        single: bool = False,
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
    """A parsed ``preprocess`` string and, once fitted, what it learnt."""

    steps: tuple[str, ...] = ()
    scaling: str = "center"
    row_total: float | None = None
    learnt: ColumnScaling | None = None
    reference: Array | None = None

    saved = saves("steps", "scaling", "row_total", "learnt", "reference")

    def __str__(self) -> str:
        return "+".join((*self.steps, self.scaling))

    @staticmethod
    def parse(text: object) -> "Recipe":
        """Read a string such as ``"log1p+iqr"``."""
        if not isinstance(text, str):
            raise InputError(f'preprocess must be a string such as "log1p+iqr", not {text!r}')
        return _parse(text)

    @property
    def columns(self) -> ColumnScaling:
        """The learnt centre and scale."""
        if self.learnt is None:
            raise RuntimeError("this recipe has not been learnt yet")
        return self.learnt

    @property
    def ready_steps(self) -> int:
        """How many of the steps can run: all, or those before one that lacks its reference."""
        waiting = (place for place, step in enumerate(self.steps) if step in REFERENCES)
        return next(waiting, len(self.steps)) if self.reference is None else len(self.steps)

    @property
    def step_values(self) -> Learnt:
        """What the steps have learnt so far."""
        total = self.row_total or 1
        return Learnt(total) if self.reference is None else Learnt(total, self.reference)

    @property
    def centers(self) -> bool:
        """Whether column means are removed."""
        return self.scaling != "uncentered"

    @property
    def scales(self) -> bool:
        """Whether columns are divided by a learnt scale."""
        return self.scaling not in ("center", "uncentered")

    def undo(self, values: Array, factors: Array | None = None) -> Array:
        """Take preprocessed rows of our own back to original units, in place where possible.

        Row steps need their ``factors``.
        """
        columns, values = self.columns, values.astype(np.float64, copy=False)
        if self.scales:
            values *= columns.scale
        values += columns.center
        return undo_steps(values, self.steps, factors)

    @property
    def scale_power(self) -> float:
        """The scaling's entry in ``SCALE_POWERS``."""
        return SCALE_POWERS[self.scaling]

    def unlearnt(self, scaling: str | None = None) -> "Recipe":
        """The same steps and what they learnt, with the centre and scale still to be learnt."""
        return Recipe(self.steps, scaling or self.scaling, self.row_total, None, self.reference)


@lru_cache(maxsize=64)
def _parse(text: str) -> Recipe:
    words = [word.strip().lower() for word in text.split("+")]
    scaling = words.pop() if words[-1] in SCALINGS else "center"
    for word in words:
        if word in SCALINGS:
            raise InputError(
                f'preprocess="{text}": "{word}" must come last, and only one scaling is allowed'
            )
        if word not in CELL_STEPS and word not in ROW_STEPS:
            raise InputError(
                f'preprocess="{text}" has the unknown step "{word}"; join with "+" any of '
                f"{', '.join([*CELL_STEPS, *ROW_STEPS])}, then one of {', '.join(SCALINGS)}"
            )
    if words.count("row-sum") > 1:
        raise InputError(f'preprocess="{text}" has "row-sum" twice; keep one')
    if sum(word in REFERENCES for word in words) > 1:
        raise InputError(f'preprocess="{text}" may have only one of {", ".join(REFERENCES)}')
    return Recipe(tuple(words), scaling)
