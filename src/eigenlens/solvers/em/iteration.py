"""What the two models of missing cells share: passes over the rows, and how a fit ended."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from eigenlens.core.threads import ordered_reduce
from eigenlens.core.typing import Array
from eigenlens.sources import tiles

#: EM stops once a step changes the log-likelihood per observed cell by less than this.
TOLERANCE = 1e-5
MOST_PASSES = 1000
PROGRESS = "Fitting around the missing cells"

Model = TypeVar("Model")
#: Adds up a function of the rows, in the form that a model takes them, over all tiles.
Sweep = Callable[[Callable[[Any], Any]], Any]


class Stopping(NamedTuple):
    """When an iteration ends."""

    tolerance: float = TOLERANCE
    most_passes: int = MOST_PASSES


@dataclass(frozen=True, eq=False)
class Fit(Generic[Model]):
    """A model, and how EM ended. ``change`` is the largest relative one of a variance."""

    model: Model
    passes: int
    converged: bool
    change: float


def held_sweep(block: Array, prepare: Callable[[Array], Any], tile_size: int) -> Sweep:
    """A sweep over rows in memory, which are prepared once."""
    parts = [prepare(part) for part in np.array_split(block, -(-len(block) // tile_size))]
    if len(parts) == 1:
        return lambda work: work(parts[0])
    return lambda work: ordered_reduce(work, parts, tiles.add)
