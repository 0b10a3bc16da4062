"""Which rows of two domains must stay together, because they are not independent."""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.parameters import check_int
from eigenlens.core.typing import Array
from eigenlens.sources.dependence import group_codes, replicate_codes
from eigenlens.sources.source import Source
from eigenlens.stats.autocorrelation import middle_stretch
from eigenlens.stats.dependence import series_lag

Block: TypeAlias = int | Literal["auto"]

#: Blocks of this many decorrelation lags are nearly independent of each other.
BLOCK_LAGS = 8
# With fewer blocks in a domain there are too few distinct permutations, and near that the test
# loses its power.
_FEWEST_BLOCKS, _ENOUGH_BLOCKS = 5, 8
# A column is judged if at most this share of its cells are one value.
_MOST_TIED = 0.75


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
    # In a column that is mostly one value, two other values side by side would pass for a series.
    usual = (cells == np.median(cells, axis=0)).mean(axis=0) <= _MOST_TIED
    cells = cells[:, usual] if usual.any() else cells
    length = BLOCK_LAGS * series_lag(cells, dated=True)
    return BlockLength(length if length and series_lag(cells) else 1, max(length, 1))


def pooled_groups(pair: tuple[Source, Source], groups: Any, block: Block) -> Array | None:
    """A code for each pooled row that repeats share: as given or found. None if none do."""
    if groups is None and block != "auto":
        return None
    if groups is not None and not (isinstance(groups, tuple | list) and len(groups) == 2):
        raise InputError(
            "groups must be a pair: labels for the source's rows, and for the target's"
        )
    codes = [
        replicate_codes(domain) if labels is None else group_codes(labels, domain)
        for domain, labels in zip(pair, groups or (None, None), strict=True)
    ]
    if all(each is None for each in codes):
        return None
    first, second = (
        np.arange(domain.shape[0]) if each is None else each
        for domain, each in zip(pair, codes, strict=True)
    )
    return np.concatenate([first, second + first.max() + 1])
