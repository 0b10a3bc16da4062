"""How many consecutive rows must stay together, for rows that are not independent."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from eigenlens.core.parameters import check_int
from eigenlens.sources.source import Source
from eigenlens.stats.autocorrelation import (
    decorrelation_lag,
    is_autocorrelated,
    is_time_series,
    middle_stretch,
)

Block: TypeAlias = int | Literal["auto"]

#: Blocks of this many decorrelation lags are nearly independent of each other.
BLOCK_LAGS = 8
# With fewer blocks in a domain there are too few distinct permutations, and near that the test
# loses its power.
_FEWEST_BLOCKS, _ENOUGH_BLOCKS = 5, 8


class BlockLength(NamedTuple):
    """The block length to use, and the one that the rows would need if they were in time order."""

    block: int
    suggested: int


def block_length(block: Block, *domains: Source) -> BlockLength:
    """One length for all these domains, whose recipes are learnt."""
    rows = min(domain.shape[0] for domain in domains)
    lengths = np.max([_needed_length(domain) for domain in domains], axis=0)
    needed, suggested = np.minimum(lengths, max(rows // _ENOUGH_BLOCKS, 1)).tolist()
    if block != "auto":
        needed = check_int("block", block, 1, max(rows // _FEWEST_BLOCKS, 1))
    return BlockLength(needed, suggested)


def _needed_length(domain: Source) -> BlockLength:
    cells = domain.preprocess(domain.read(middle_stretch(domain.shape))) / domain.unit
    cells -= cells.mean(axis=0)
    if not is_autocorrelated(cells):
        return BlockLength(1, 1)
    length = BLOCK_LAGS * decorrelation_lag(cells)
    return BlockLength(length if is_time_series(cells) else 1, length)
