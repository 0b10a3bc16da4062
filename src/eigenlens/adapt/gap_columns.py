"""Each column's mean and variance in both groups of every deal, from one pass over the rows."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from eigenlens.adapt.deals import Deals, adjusted_p_values
from eigenlens.core.memory import require_memory
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array, Tile
from eigenlens.sources import tiles
from eigenlens.sources.source import Source

# Every tile yields a row of sums per deal, which this many lines repay. Narrow data gets no more,
# because each line also needs a number per deal.
_LINES = 2048
# Arrays of a row per deal and a column per feature that are alive at once.
_TABLES = 8
# All that follows from the sums is found for so many of their cells at a time, and then reduced.
_STRIP_CELLS = 2**16
# A group's variance is a difference of sums; below this share of them it is rounding.
_CANCELLED = 1e-12


@dataclass(frozen=True, eq=False)
class DealtSums:
    """What each deal gives the target from one domain's centred rows, and that domain's total."""

    count: Array
    sums: Array
    squares: Array
    rows: int
    all_squares: Array

    def shifted(self, columns: slice, offset: Array) -> "DealtSums":
        """The sums that these columns would have given with ``offset`` added."""
        before = self.sums[:, columns]
        sums = before + self.count * offset
        squares = self.squares[:, columns] + offset * (before + sums)
        all_squares = self.all_squares[columns] + self.rows * offset**2
        return DealtSums(self.count, sums, squares, self.rows, all_squares)


class DealtTotals(NamedTuple):
    """For each deal, sums over the columns.

    They are those of the squared shift, the shift on the whitened components, both groups'
    variances, and each shift's squared standard error over its column's scatter.
    """

    squared_shift: Array
    whitened_shift: Array
    source_variance: Array
    target_variance: Array
    relative_error: Array


def dealt_sums(pair: tuple[Source, Source], deals: Deals, unit: float) -> list[DealtSums]:
    """The sums of both domains' preprocessed rows over ``unit``."""
    width = pair[0].shape[1]
    require_memory(
        8 * _TABLES * len(deals) * width,
        f"{len(deals) - 1:,} permutations of {width:,} columns",
        "ask for fewer permutations",
    )
    return [_sums(pair[0], deals, 0, unit), _sums(pair[1], deals, pair[0].shape[0], unit)]


def dealt_totals(sums: list[DealtSums], shift: Array, whitening: Array) -> DealtTotals:
    """The totals when the target's mean lies ``shift`` from the source's."""
    n_source, n_target = (part.rows for part in sums)

    def totals(columns: slice) -> tuple[Array, ...]:
        shifts, source, target = _moments(sums, shift, columns)
        errors = source / n_source + target / n_target
        relative = quotient(errors, source * n_source + target * n_target)
        by_column = (source, target, relative)
        return (
            np.vecdot(shifts, shifts),
            shifts @ whitening[columns],
            *(x.sum(1) for x in by_column),
        )

    return DealtTotals(*reduce(tiles.add, ordered_map(totals, _strips(sums))))


def feature_table(
    pair: tuple[Source, Source], sums: list[DealtSums], shift: Array, removed: float
) -> tuple[pd.DataFrame, Array]:
    """A row per feature, most different first; and each deal's largest statistic.

    The spreads are compared, and the baselines found, with the share ``removed`` of the shift
    taken out.
    """
    calm = shift * (1 - removed)

    def measure(columns: slice) -> tuple[Array, Array, Array]:
        moments = _moments(sums, shift, columns)
        drifts, *variances = _moments(sums, calm, columns) if removed else moments
        before, after = np.sqrt(variances)
        change = quotient(np.abs(after - before), after + before)
        drifts = quotient(np.abs(drifts), np.sqrt(sum(variances) / 2))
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


def _strips(sums: list[DealtSums]) -> list[slice]:
    deals, width = sums[0].sums.shape
    step = max(_STRIP_CELLS // deals, 1)
    return [slice(start, start + step) for start in range(0, width, step)]


def _moments(sums: list[DealtSums], shift: Array, columns: slice) -> tuple[Array, Array, Array]:
    """The target's mean less the source's, and both variances; each of shape (deals, columns)."""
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


def _sums(domain: Source, deals: Deals, first_row: int, unit: float) -> DealtSums:
    def add(tile: Tile, rows: slice) -> tuple[Array, Array, Array, Array]:
        block = domain.block(tile).astype(np.float64, copy=False)
        block /= unit
        start = first_row + rows.start
        dealt = deals.to_target(start, start + len(block)).astype(np.float64)
        sums = dealt @ block
        block *= block
        return dealt.sum(axis=1, keepdims=True), sums, dealt @ block, block.sum(axis=0)

    count, sums, squares, all_squares = domain.fold(add, min(domain.lines(_LINES), _LINES))
    return DealtSums(count, sums, squares, domain.shape[0], all_squares)


def _in_own_units(sizes: Array) -> Array:
    """Each column over its root mean square across the deals."""
    scaled = quotient(sizes, sizes.max(axis=0))
    return quotient(scaled, np.sqrt(np.square(scaled).mean(axis=0)))


def quotient(top: Array, bottom: Array) -> Array:
    """``top / bottom``, and 0 where nothing varies."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf))
