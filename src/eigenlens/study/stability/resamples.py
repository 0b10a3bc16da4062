"""The rows that a study resamples: all of a small table, a random part of a large one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.parameters import generator
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array, Tile
from eigenlens.models.applied import AppliedModel
from eigenlens.sources.sampling import take

#: The dense copy that is resampled holds at most this many cells (200 MB).
MOST_CELLS = 25_000_000
# Beyond this many units, units are pooled at random: pools of independent units are independent
# too, so the resamples vary just as much and cost far less.
_MOST_UNITS = 1000
# Fewer units give too few distinct resamples to measure anything.
_FEWEST_UNITS = 3
# Sampling keeps at least this many groups, however large they are.
_FEWEST_SAMPLED_GROUPS = 100


@dataclass(frozen=True, eq=False)
class Resamples:
    """Which rows take part, and how often each resample draws them.

    Attributes
    ----------
    rows : (m,) array
        Positions in the table, ascending.
    units : (m,) array
        For each of those rows, the unit that it is drawn with: itself, its group, or a pool.
    counts : (resamples, units) array
    share : float
        The part of the table's rows that takes part.
    grouped : bool
        Whether some rows depend on each other.
    """

    rows: Array
    units: Array
    counts: Array
    share: float
    grouped: bool

    @classmethod
    def make(cls, groups: Array, most_rows: int, resamples: int, seed: Any) -> "Resamples":
        """Draw whole ``groups`` (a code per row), from about ``most_rows`` rows at most."""
        random = generator(seed)
        sizes = np.bincount(groups)
        if len(sizes) < _FEWEST_UNITS:
            raise InputError(
                f"there are only {len(sizes)} rows or groups to resample; "
                f"at least {_FEWEST_UNITS} are needed, and 10 or more for useful intervals"
            )
        taken = _chosen_groups(sizes, most_rows, random)
        pools = min(len(taken), _MOST_UNITS)
        unit_of_group = np.full(len(sizes), -1)
        unit_of_group[taken] = np.arange(len(taken)) % pools
        rows = np.flatnonzero(unit_of_group[groups] >= 0)
        share = len(rows) / len(groups)
        if len(rows) > 2 * most_rows:  # Few large groups: all stay, and each is thinned.
            rows = np.sort(random.choice(rows, most_rows, replace=False))
        units = np.unique(unit_of_group[groups[rows]], return_inverse=True)[1]
        pools = int(units.max()) + 1
        drawn = random.integers(pools, size=(resamples, pools))
        drawn += pools * np.arange(resamples)[:, None]
        counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        return cls(rows, units, counts.astype(float), share, len(sizes) < len(groups))


def _chosen_groups(sizes: Array, most_rows: int, random: np.random.Generator) -> Array:
    order = random.permutation(len(sizes))
    fitting = int(np.searchsorted(np.cumsum(sizes[order]), most_rows, side="right"))
    return order[: max(fitting, _FEWEST_SAMPLED_GROUPS)]


def sampled_rows(fit: AppliedModel, rows: Array, dtype: Any) -> tuple[Array, Array]:
    """These rows, preprocessed, complete and over ``unit``; and each column's observed fraction.

    A missing cell takes the model's expected value, which has no residual. The observed residuals
    are inflated to make up for that, so that the noise keeps its variance.
    """
    source, unit = fit.source, fit.source.unit

    def prepare(tile: Tile) -> Array:
        block = source.preprocess(tile)
        block /= unit
        return block if source.missing else block.astype(dtype, copy=False)

    values = take(source, rows, prepare, source.tile_size(64))
    if not source.missing:
        return values, np.ones(source.width)
    observed = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1) / len(rows)
    blocks = np.array_split(values, -(-len(rows) // fit.tile_size))
    values = np.vstack(
        ordered_map(lambda block: fit.filled(block * unit) / unit, blocks), dtype=dtype
    )
    components = fit.components.astype(dtype)
    residuals = values - (values @ components.T) @ components
    residuals *= observed**-0.5 - 1
    values += residuals
    return values, observed
