"""Permutations of the pooled rows, and each column's mean and variance under them.

If both domains are one distribution, the observed labelling is exchangeable with the others. It is
permutation 0, and goes through the same arithmetic, so the p-values hold at any size.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eigenlens.adapt.dependence import Units
from eigenlens.core.linalg import safe_divide
from eigenlens.core.memory import require_memory
from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array, Tile
from eigenlens.sources.source import Source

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
class Permutations:
    """For each permutation and each pooled row, one bit: whether the row is labelled as target."""

    bits: Array
    sizes: tuple[int, int]
    n_units: int

    @classmethod
    def draw(
        cls, sizes: Sequence[int], count: int, units: list[Units], random: np.random.Generator
    ) -> "Permutations":
        """The observed labelling, then ``count`` permutations that keep the units whole."""
        (n, m), block = sizes, max(each.block for each in units)
        first, second = (
            np.arange(size) // block if each.groups is None else each.groups
            for size, each in zip(sizes, units, strict=True)
        )
        codes = np.concatenate([first, second + first.max() + 1])
        n_units = int(codes.max()) + 1
        require_memory(count * (n + m) / 8, f"{count:,} permutations", "ask for fewer")
        bits = [np.packbits(np.arange(n + m) >= n)]
        for _ in range(count):
            permuted = np.zeros(n + m, bool)
            if n_units == n + m:
                permuted[random.choice(n + m, m, replace=False)] = True
            else:
                permuted[np.argpartition(random.permutation(n_units)[codes], m)[:m]] = True
            bits.append(np.packbits(permuted))
        return cls(np.array(bits), (n, m), n_units)

    def to_target(self, start: int, stop: int) -> Array:
        """Zeros and ones of shape (permutations, stop − start), for consecutive pooled rows."""
        unpacked = np.unpackbits(self.bits[:, start // 8 : -(-stop // 8)], axis=1)
        return unpacked[:, start % 8 : start % 8 + stop - start]

    def smaller_group(self, permutation: int) -> Array:
        """The pooled rows that one permutation gives to the smaller domain, ascending."""
        permuted = np.unpackbits(self.bits[permutation], count=sum(self.sizes)).view(bool)
        return np.flatnonzero(permuted if self.sizes[1] <= self.sizes[0] else ~permuted)


class ColumnStats(NamedTuple):
    """What the columns' moments show. Each pair is about the shift, then about the spread.

    Attributes
    ----------
    squared_shift, whitened_shift, variances, error
        For each permutation, sums over the columns: of the squared shift, the shift on the whitened
        components, both groups' variances, and the shift's squared error over the scatter.
    largest : (2, permutations) array
        The largest statistic of any column.
    observed, usual : (2, columns) arrays
        Each column's statistic, and the size of its change under the permutations.
    """

    squared_shift: Array
    whitened_shift: Array
    variances: Array
    error: Array
    largest: Array
    observed: Array
    usual: Array


def column_stats(
    pair: tuple[Source, Source], permutations: Permutations, unit: float, whitening: Array
) -> Callable[[Array], ColumnStats]:
    """One pass over both centred domains. It serves for any shift that is put between them."""
    (n, m), count, width = permutations.sizes, len(permutations.bits), pair[0].width
    what = f"{count - 1:,} permutations of {width:,} columns"
    require_memory(8 * _TABLES * count * width, what, "ask for fewer permutations")
    sums = _sums(pair[0], permutations, 0, unit), _sums(pair[1], permutations, n, unit)
    step = max(_STRIP_CELLS // count, 1)

    def strip(shift: Array, columns: slice) -> ColumnStats:
        total = squares = all_squares = np.zeros(1)
        offsets = shift[columns] * -m / (n + m), shift[columns] * n / (n + m)
        for (chosen, *own), offset, rows in zip(sums, offsets, (n, m), strict=True):
            first, second, everything = (x[..., columns] for x in own)
            total = total + first + chosen * offset
            squares = squares + second + offset * (2 * first + chosen * offset)
            all_squares = all_squares + everything + rows * offset**2
        # The pooled rows sum to zero, so the source group's sum is minus the target group's.
        shifts = total * (1 / n + 1 / m)
        scatters = np.array([all_squares - squares - total**2 / n, squares - total**2 / m])
        scatters[scatters <= _CANCELLED * all_squares] = 0
        source, target = variances = scatters / np.reshape([n - 1, m - 1], (2, 1, 1))
        before, after = np.sqrt(variances)
        sizes = np.array([np.abs(shifts), safe_divide(np.abs(after - before), after + before)])
        statistics = safe_divide(sizes, sizes.max(axis=1, keepdims=True))
        statistics = safe_divide(statistics, np.sqrt(np.square(statistics).mean(1, keepdims=True)))
        sizes[0] = safe_divide(sizes[0], np.sqrt((source + target) / 2))
        return ColumnStats(
            np.vecdot(shifts, shifts),
            shifts @ whitening[columns],
            variances.sum(axis=2),
            safe_divide(source / n + target / m, source * n + target * m).sum(axis=1),
            statistics.max(axis=2),
            statistics[:, 0].copy(),
            sizes[:, 1:].mean(axis=1),
        )

    def with_shift(shift: Array) -> ColumnStats:
        parts = ordered_map(lambda at: strip(shift, slice(at, at + step)), range(0, width, step))
        *added, largest, observed, usual = zip(*parts, strict=True)
        squared, whitened, variances, error = (np.sum(x, axis=0) for x in added)
        joined = np.max(largest, axis=0), np.hstack(observed), np.hstack(usual)
        return ColumnStats(squared, whitened, variances, error, *joined)

    return with_shift


def _sums(domain: Source, permutations: Permutations, first: int, unit: float) -> tuple[Array, ...]:
    """The count, sums and squares of the rows that each permutation calls target; all squares."""

    def add(tile: Tile, rows: slice) -> tuple[Array, ...]:
        block = domain.preprocess(tile)
        block /= unit
        start = first + rows.start
        permuted = permutations.to_target(start, start + len(block)).astype(np.float64)
        sums = permuted @ block
        block *= block
        return permuted.sum(axis=1, keepdims=True), sums, permuted @ block, block.sum(axis=0)

    return domain.reduce_tiles(add, min(domain.tile_size(_TILE_ROWS), _TILE_ROWS))
