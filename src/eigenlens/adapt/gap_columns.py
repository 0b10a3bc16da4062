"""Each column's mean and variance in both groups of every deal, from one pass over the rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from eigenlens.adapt.deals import Deals, adjusted_p_values
from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array, Tile
from eigenlens.sources.source import Source

# Every tile yields a row of sums per deal, which this many lines repay. Narrow data gets no more,
# because each line also needs a number per deal.
_LINES = 2048
# Arrays of a row per deal and a column per feature that are alive at once.
_TABLES = 16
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

    def shifted(self, offset: Array) -> "DealtSums":
        """The sums that the rows would have given with ``offset`` added."""
        sums = self.sums + self.count * offset
        squares = self.squares + offset * (self.sums + sums)
        return DealtSums(
            self.count, sums, squares, self.rows, self.all_squares + self.rows * offset**2
        )


@dataclass(frozen=True, eq=False)
class DealtColumns:
    """Arrays of shape (deals, columns): the target's mean less the source's, and both variances."""

    shift: Array
    source_variance: Array
    target_variance: Array


def dealt_sums(pair: tuple[Source, Source], deals: Deals, unit: float) -> list[DealtSums]:
    """The sums of both domains' preprocessed rows over ``unit``."""
    width = pair[0].shape[1]
    require_memory(
        8 * _TABLES * len(deals) * width,
        f"{len(deals) - 1:,} permutations of {width:,} columns",
        "ask for fewer permutations",
    )
    return [_sums(pair[0], deals, 0, unit), _sums(pair[1], deals, pair[0].shape[0], unit)]


def dealt_columns(sums: list[DealtSums], shift: Array) -> DealtColumns:
    """The groups' moments when the target's mean lies ``shift`` from the source's."""
    n_source, n_target = (part.rows for part in sums)
    rows = n_source + n_target
    first, second = (
        sums[0].shifted(-shift * n_target / rows),
        sums[1].shifted(shift * n_source / rows),
    )
    # The pooled rows sum to zero, so the source group's sum is minus the target group's.
    total, squares = first.sums + second.sums, first.squares + second.squares
    all_squares = first.all_squares + second.all_squares

    def variance(squares: Array, count: int) -> Array:
        scatter = squares - total**2 / count
        return np.where(scatter > _CANCELLED * all_squares, scatter, 0) / (count - 1)

    return DealtColumns(
        total * (1 / n_source + 1 / n_target),
        variance(all_squares - squares, n_source),
        variance(squares, n_target),
    )


def feature_table(
    pair: tuple[Source, Source], shifts: Array, spreads: DealtColumns
) -> tuple[pd.DataFrame, Array]:
    """A row per feature, most different first; and each deal's largest statistic."""
    source, target = (domain.recipe.columns for domain in pair)
    before, after = np.sqrt(spreads.source_variance), np.sqrt(spreads.target_variance)
    change = quotient(np.abs(after - before), after + before)
    statistics = np.maximum(_in_own_units(np.abs(shifts)), _in_own_units(change))
    within = np.hypot(source.spread, target.spread) / np.sqrt(2)
    typical = change[1:].mean(axis=0)
    noise = np.sqrt(2 / np.pi * sum(1 / domain.shape[0] for domain in pair))
    with np.errstate(all="ignore"):
        table = {
            "source_mean": source.center,
            "target_mean": target.center,
            "source_sd": source.spread,
            "target_sd": target.spread,
            "shift": (target.center - source.center) / within,
            "shift_baseline": np.full(len(within), noise),
            "sd_ratio": target.spread / source.spread,
            "sd_ratio_baseline": (1 + typical) / (1 - typical),
            "p_value": adjusted_p_values(statistics),
        }
    names = pair[0].names or pair[1].names or range(len(within))
    frame = pd.DataFrame(table, pd.Index(names, name="feature"))
    return frame.iloc[np.argsort(-statistics[0], kind="stable")], statistics.max(axis=1)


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
