"""Permutation tests: the pooled rows are relabelled into two groups of the domains' sizes.

If both domains are one distribution, the observed labelling is exchangeable with the others. It is
permutation 0, and goes through the same arithmetic, so the p-values hold at any size.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array


@dataclass(frozen=True, eq=False)
class Permutations:
    """For each permutation and each pooled row, one bit: whether the row is labelled as target."""

    bits: Array
    sizes: tuple[int, int]

    @classmethod
    def draw(
        cls, sizes: tuple[int, int], count: int, units: Array | None, random: np.random.Generator
    ) -> "Permutations":
        """The observed labelling, then ``count`` permutations that keep each of ``units`` whole."""
        rows = sum(sizes)
        require_memory(count * rows / 8, f"{count:,} permutations", "ask for fewer")
        bits = np.empty((count + 1, -(-rows // 8)), np.uint8)
        targets = _target_rows(sizes, units, random)
        for permutation in range(count + 1):
            permuted = np.zeros(rows, bool)
            permuted[next(targets) if permutation else slice(sizes[0], None)] = True
            bits[permutation] = np.packbits(permuted)
        return cls(bits, sizes)

    def __len__(self) -> int:
        return len(self.bits)

    def to_target(self, start: int, stop: int) -> Array:
        """Zeros and ones of shape (permutations, stop − start), for consecutive pooled rows."""
        unpacked = np.unpackbits(self.bits[:, start // 8 : -(-stop // 8)], axis=1)
        return unpacked[:, start % 8 : start % 8 + stop - start]

    def smaller_group(self, permutation: int) -> Array:
        """A mask of the pooled rows that one permutation gives to the smaller domain."""
        permuted = np.unpackbits(self.bits[permutation], count=sum(self.sizes)).view(bool)
        return permuted if self.sizes[1] <= self.sizes[0] else ~permuted


def _target_rows(
    sizes: tuple[int, int], units: Array | None, random: np.random.Generator
) -> Iterator[Array]:
    """For each permutation: whole units in random order, until the target has its rows."""
    while units is None:
        yield random.choice(sum(sizes), sizes[1], False)
    order, lengths = np.argsort(units, kind="stable"), np.bincount(units)
    starts = np.cumsum(lengths) - lengths
    while True:
        chosen = random.permutation(len(lengths))
        ends = np.cumsum(lengths[chosen])
        chosen = chosen[: np.searchsorted(ends, sizes[1]) + 1]
        offsets = starts[chosen] - (ends[: len(chosen)] - lengths[chosen])
        yield order[np.repeat(offsets, lengths[chosen])[: sizes[1]] + np.arange(sizes[1])]


def block_codes(sizes: tuple[int, int], block: int) -> Array | None:
    """A code for each pooled row that a block of consecutive rows shares; None for single rows."""
    if block == 1:
        return None
    first, second = (np.arange(size) // block for size in sizes)
    return np.concatenate([first, second + first[-1] + 1])
