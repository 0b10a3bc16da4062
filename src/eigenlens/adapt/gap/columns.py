"""Each column's mean and variance in both groups of every permutation, from one pass."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from eigenlens.adapt.gap.permutations import Permutations
from eigenlens.core.linalg import safe_divide
from eigenlens.core.memory import require_memory
from eigenlens.core.threads import ordered_map, ordered_reduce
from eigenlens.core.typing import Array, Tile
from eigenlens.sources import tiles
from eigenlens.sources.source import Source
from eigenlens.stats.tests import adjusted_p_values

# The fewest rows per tile that repay a row of sums for each permutation. Narrow data gets no more,
# because each row also needs a label for each permutation.
_TILE_ROWS = 2048
# Arrays of shape (permutations, columns) that are alive at once.
_TABLES = 8
# Statistics are derived from the sums in strips of this many cells, which bounds the memory.
_STRIP_CELLS = 2**16
# A group's variance is a difference of sums; below this share of them it is rounding.
_CANCELLED = 1e-12


@dataclass(frozen=True, eq=False)
class PermutedSums:
    """The sums of one domain's centred rows that each permutation labels as target, and of all."""

    count: Array
    sums: Array
    squares: Array
    rows: int
    all_squares: Array

    def shifted(self, columns: slice, offset: Array) -> "PermutedSums":
        """The sums that these columns would have given with ``offset`` added."""
        before = self.sums[:, columns]
        sums = before + self.count * offset
        squares = self.squares[:, columns] + offset * (before + sums)
        all_squares = self.all_squares[columns] + self.rows * offset**2
        return PermutedSums(self.count, sums, squares, self.rows, all_squares)


class PermutedTotals(NamedTuple):
    """For each permutation, sums over the columns.

    They are those of the squared shift, the shift on the whitened components, both groups'
    variances, and each shift's squared standard error over its column's scatter.
    """

    squared_shift: Array
    whitened_shift: Array
    source_variance: Array
    target_variance: Array
    relative_error: Array


def permuted_sums(
    pair: tuple[Source, Source], permutations: Permutations, unit: float
) -> list[PermutedSums]:
    """The sums of both domains' preprocessed rows over ``unit``."""
    width = pair[0].shape[1]
    require_memory(
        8 * _TABLES * len(permutations) * width,
        f"{len(permutations) - 1:,} permutations of {width:,} columns",
        "ask for fewer permutations",
    )
    return [
        _sums(pair[0], permutations, 0, unit),
        _sums(pair[1], permutations, pair[0].shape[0], unit),
    ]


def permuted_totals(sums: list[PermutedSums], shift: Array, whitening: Array) -> PermutedTotals:
    """The totals when the target's mean lies ``shift`` from the source's."""
    n_source, n_target = (part.rows for part in sums)

    def totals(columns: slice) -> tuple[Array, ...]:
        shifts, source, target = _moments(sums, shift, columns)
        errors = source / n_source + target / n_target
        relative = safe_divide(errors, source * n_source + target * n_target)
        by_column = (source, target, relative)
        return (
            np.vecdot(shifts, shifts),
            shifts @ whitening[columns],
            *(x.sum(1) for x in by_column),
        )

    return PermutedTotals(*ordered_reduce(totals, _strips(sums), tiles.add))


def feature_table(
    pair: tuple[Source, Source], sums: list[PermutedSums], shift: Array, removed: float
) -> tuple[pd.DataFrame, Array]:
    """A row per feature, most different first; and each permutation's largest statistic (max-T).

    The spreads are compared, and the baselines found, with the fraction ``removed`` of the shift
    taken out.
    """
    shift_removed = shift * (1 - removed)

    def measure(columns: slice) -> tuple[Array, Array, Array]:
        moments = _moments(sums, shift, columns)
        drifts, *variances = _moments(sums, shift_removed, columns) if removed else moments
        before, after = np.sqrt(variances)
        change = safe_divide(np.abs(after - before), after + before)
        drifts = safe_divide(np.abs(drifts), np.sqrt(sum(variances) / 2))
        statistics = np.maximum(_in_own_units(np.abs(moments[0])), _in_own_units(change))
        usual = np.array([drifts[1:].mean(axis=0), change[1:].mean(axis=0)])
        return statistics[0].copy(), usual, statistics.max(axis=1)

    owns, usuals, largests = zip(*ordered_map(measure, _strips(sums)), strict=True)
    own, largest, (noise, typical) = np.concatenate(owns), np.max(largests, 0), np.hstack(usuals)
    source, target = (domain.recipe.columns for domain in pair)
    within = np.hypot(source.spread, target.spread) / np.sqrt(2)
    with np.errstate(all="ignore"):
        table = {
            "source_mean": source.center,
            "target_mean": target.center,
            "source_sd": source.spread,
            "target_sd": target.spread,
            "shift": (target.center - source.center) / within,
            "shift_baseline": noise,
            "sd_ratio": target.spread / source.spread,
            "sd_ratio_baseline": (1 + typical) / (1 - typical),
            "p_value": adjusted_p_values(own, largest),
        }
    names = pair[0].names or pair[1].names or range(len(within))
    frame = pd.DataFrame(table, pd.Index(names, name="feature"))
    return frame.iloc[np.argsort(-own, kind="stable")], largest


def _strips(sums: list[PermutedSums]) -> list[slice]:
    permutations, width = sums[0].sums.shape
    step = max(_STRIP_CELLS // permutations, 1)
    return [slice(start, start + step) for start in range(0, width, step)]


def _moments(sums: list[PermutedSums], shift: Array, columns: slice) -> tuple[Array, Array, Array]:
    """The target's mean less the source's, and both variances; each (permutations, columns)."""
    n_source, n_target = (part.rows for part in sums)
    rows = n_source + n_target
    first = sums[0].shifted(columns, -shift[columns] * n_target / rows)
    second = sums[1].shifted(columns, shift[columns] * n_source / rows)
    # The pooled rows sum to zero, so the source group's sum is minus the target group's.
    total, squares = first.sums + second.sums, first.squares + second.squares
    all_squares = first.all_squares + second.all_squares

    def variance(squares: Array, count: int) -> Array:
        scatter = squares - total**2 / count
        return np.where(scatter > _CANCELLED * all_squares, scatter, 0) / (count - 1)

    return (
        total * (1 / n_source + 1 / n_target),
        variance(all_squares - squares, n_source),
        variance(squares, n_target),
    )


def _sums(domain: Source, permutations: Permutations, first_row: int, unit: float) -> PermutedSums:
    def add(tile: Tile, rows: slice) -> tuple[Array, Array, Array, Array]:
        block = domain.preprocess(tile).astype(np.float64, copy=False)
        block /= unit
        start = first_row + rows.start
        permuted = permutations.to_target(start, start + len(block)).astype(np.float64)
        sums = permuted @ block
        block *= block
        return permuted.sum(axis=1, keepdims=True), sums, permuted @ block, block.sum(axis=0)

    count, sums, squares, all_squares = domain.reduce_tiles(
        add, min(domain.tile_size(_TILE_ROWS), _TILE_ROWS)
    )
    return PermutedSums(count, sums, squares, domain.shape[0], all_squares)


def _in_own_units(sizes: Array) -> Array:
    """Each column over its root mean square across the permutations."""
    scaled = safe_divide(sizes, sizes.max(axis=0))
    return safe_divide(scaled, np.sqrt(np.square(scaled).mean(axis=0)))
