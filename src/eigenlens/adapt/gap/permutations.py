"""Permutation tests: the pooled rows are relabelled into two groups of the domains' sizes.

If both domains are one distribution, the observed labelling is exchangeable with the others. It is
permutation 0, and goes through the same arithmetic, so the p-values hold at any size.
"""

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
        cls, sizes: tuple[int, int], count: int, block: int, random: np.random.Generator
    ) -> "Permutations":
        """The observed labelling, then ``count`` permutations of blocks of ``block`` rows."""
        rows = sum(sizes)
        require_memory(count * rows / 8, f"{count:,} permutations", "ask for fewer")
        bits = np.empty((count + 1, -(-rows // 8)), np.uint8)
        for permutation in range(count + 1):
            permuted = np.zeros(rows, bool)
            permuted[
                _target_rows(sizes, block, random) if permutation else slice(sizes[0], None)
            ] = True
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


def _target_rows(sizes: tuple[int, int], block: int, random: np.random.Generator) -> Array:
    """Whole blocks of each domain, in random order, until the target has its number of rows."""
    if block == 1:
        return random.choice(sum(sizes), sizes[1], False)
    starts = np.r_[0 : sizes[0] : block, sizes[0] : sum(sizes) : block]
    lengths = np.diff(starts, append=sum(sizes))
    # Only the last block of each domain may be short.
    chosen = random.permutation(len(starts))[: sizes[1] // block + 3]
    rows = starts[chosen, None] + np.arange(block)
    return rows[np.arange(block) < lengths[chosen, None]][: sizes[1]]
