"""Which rows of two domains must stay together, because they are not independent."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.linalg import safe_divide
from eigenlens.core.parameters import check_int
from eigenlens.core.typing import Array
from eigenlens.sources.dependence import group_codes, has_dated_rows, replicate_codes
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
# Two tables are sorted alike when the means of their tenths agree by this many standard errors.
# That explains a dependence of up to this lag; two runs of one daily cycle have a longer one.
_PARTS, _ERRORS, _SORTED_LAG = 10, 5, 2


@dataclass(frozen=True, eq=False)
class Units:
    """One domain's rows: in ``groups`` of repeats, or else in blocks of consecutive ones.

    ``suggested`` is the block length that the rows would need if they were in time order.
    """

    groups: Array | None = None
    block: int = 1
    suggested: int = 1


def dependent_units(pair: tuple[Source, Source], groups: Any, block: Block) -> list[Units]:
    """As given, or as the rows show. The domains' recipes are learnt."""
    if groups is not None and not (isinstance(groups, tuple | list) and len(groups) == 2):
        raise InputError(
            "groups must be a pair: labels for the source's rows, and for the target's"
        )
    if groups is not None or block == "auto":
        codes = [
            replicate_codes(domain) if labels is None else group_codes(labels, domain)
            for domain, labels in zip(pair, groups or (None, None), strict=True)
        ]
        if any(each is not None for each in codes):
            return [Units(each) for each in codes]
    rows = min(domain.shape[0] for domain in pair)
    stretches = [x.preprocess(x.read(middle_stretch(x.shape))) / x.unit for x in pair]
    lags = np.array([_lags(cells) for cells in stretches])
    if 0 < lags[:, 0].max() <= _SORTED_LAG and _sorted_alike(stretches):
        lags[:, 0] = 0
    dated = [has_dated_rows(domain) for domain in pair]
    lags[dated, 0] = lags[dated, 1]
    lengths = np.clip(BLOCK_LAGS * lags, 1, max(rows // _ENOUGH_BLOCKS, 1))
    if block != "auto":
        lengths[:, 0] = check_int("block", block, 1, max(rows // _FEWEST_BLOCKS, 1))
    return [Units(None, *each) for each in lengths.tolist()]


def _lags(cells: Array) -> tuple[int, int]:
    """The decorrelation lag as the rows show it, and if they were known to be in time order."""
    # In a column that is mostly one value, two other values side by side would pass for a series.
    usual = (cells == np.median(cells, axis=0)).mean(axis=0) <= _MOST_TIED
    cells = cells[:, usual] if usual.any() else cells
    dated = series_lag(cells, dated=True)
    return dated and series_lag(cells), dated


def _sorted_alike(stretches: list[Array]) -> bool:
    """Whether both pass through the same classes in the same order, as no two series would."""
    if min(map(len, stretches)) < _PARTS:
        return False
    first, second = (
        np.array([safe_divide(part.mean(0), x.std(0)) for part in np.array_split(x, _PARTS)])
        for x in stretches
    )
    products = (first - first.mean(axis=0)) @ (second - second.mean(axis=0)).T
    others = products[~np.eye(_PARTS, dtype=bool)]
    return bool(products.trace() > _ERRORS * np.sqrt(_PARTS) * others.std())
