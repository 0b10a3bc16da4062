"""What a solver returns, and the accuracy that it must reach."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from eigenlens.core.threads import run_all
from eigenlens.core.typing import Array

if TYPE_CHECKING:  # It loads SciPy, which planes and boxes do without.
    from eigenlens.stats.recipe import Recipe

EPS = float(np.finfo(np.float64).eps)
#: The relative precision of a float, by its size in bytes.
ROUNDINGS = {4: float(np.finfo(np.float32).eps), 8: EPS}

# The sign rule works through the components in pieces of this many entries, which fit in cache.
_SIGN_PIECE = 2**18


@dataclass(frozen=True)
class Accuracy:
    """Variances above ``floor`` times the largest are right to ``tolerance``, relatively.

    Entries of a component within ``tie`` of each other, relatively, count as equal in the sign
    rule. An error below ``negligible`` times the largest variance is within an SVD's own, at the
    data's precision. With ``exhaustive``, iterations go on to machine precision.
    """

    tolerance: float
    floor: float
    tie: float
    negligible: float = 0.0
    exhaustive: bool = False

    def worst(self, errors: Array | float, variances: Array) -> float:
        """The largest relative error among the variances that the promise covers."""
        if not len(variances) or variances[0] <= 0:
            return 0.0
        floor = self.floor * variances[0]
        if variances[-1] <= floor:
            variances = np.where(variances > floor, variances, np.inf)
        return float(np.maximum.reduce(errors / variances))


DOUBLE = Accuracy(tolerance=1e-8, floor=1e-14, tie=1e-7)
SINGLE = Accuracy(tolerance=1e-4, floor=1e-5, tie=1e-5, negligible=ROUNDINGS[4] ** 2)
#: The accuracy promised, by the size of the stored floats.
PROMISES = {4: SINGLE, 8: DOUBLE}


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Descending ``variances`` and their orthonormal ``components``, in the units of ``recipe``.

    ``solver`` ran, for this ``reason``, in this ``arithmetic``; ``error`` estimates the variances'
    worst relative error. Of the ``total`` variance the components leave out ``residual``, and
    ``rank`` of them stand above rounding.
    """

    variances: Array
    components: Array
    solver: str
    error: float
    recipe: "Recipe"
    arithmetic: np.dtype[Any]
    total: float = 0.0
    residual: float = 0.0
    rank: int = 0
    reason: str = ""

    @property
    def shares(self) -> Array:
        return self.variances / (self.total or 1.0)

    def head(self, k: int) -> "Spectrum":
        if k >= len(self.variances):
            return self
        kept: Any = {"variances": self.variances[:k], "components": self.components[:k].copy()}
        residual = self.residual + float(self.variances[k:].sum())
        return replace(self, **kept, residual=residual, rank=min(self.rank, k))


def count_for_share(variances: Array, total: float, share: float) -> int:
    """The fewest components that hold more than ``share`` of the total; at most all given."""
    if total <= 0:
        return 1
    cumulative = np.cumsum(variances / total)
    return min(int(np.searchsorted(cumulative, share, side="right")) + 1, len(variances))


def fix_signs(components: Array, tie: float = DOUBLE.tie) -> None:
    """Make each row's largest entry positive, in place. Near-ties go to the first column."""

    def fix(rows: Array) -> None:
        size = np.abs(rows)
        first = (size >= np.maximum.reduce(size, 1, keepdims=True) * (1 - tie)).argmax(axis=1)
        rows *= np.copysign(1, rows[np.arange(len(rows)), first])[:, None]

    step = max(1, _SIGN_PIECE // components.shape[1])
    if len(components) <= step:
        fix(components)
    else:
        run_all(fix, [components[i : i + step] for i in range(0, len(components), step)])
