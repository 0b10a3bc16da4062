"""Which rows are held out together: that depends on what the order of the rows means."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted
from eigenlens.monitor.rows import MonitorRows
from eigenlens.stats.autocorrelation import (
    decorrelation_lag,
    detrended,
    is_autocorrelated,
    middle_stretch,
    sorted_column,
)
from eigenlens.stats.dependence import series_lag

#: Each fit needs a variance, and a limit needs a spread of scores.
FEWEST_ROWS = 5
#: One group is held out, and the others must still show a spread.
FEWEST_GROUPS = 3

# With 20 folds each fit sees 95% of the rows, so its scores resemble the final model's.
_FOLDS = 20
# Beyond this many rows and columns each fold costs a large eigenproblem, and half as many serve.
_LARGE_SIDE = 500
# The gaps on both sides of a held-out fold cost at most a third of the rows.
_FOLDS_PER_GAP = 6
# A column counts the rows when its steps agree to this share.
_EVEN_STEPS = 1e-6


@dataclass(frozen=True, eq=False)
class RowOrder:
    """What the row order is taken to mean. ``shuffled`` rows get random folds, not blocks.

    Neighbours resemble each other over ``correlated_rows``. The rows are sorted by column ``key``,
    and counted by column ``counter``. Those with one code in ``groups`` share a fold. ``serial``
    rows are a time series; they ``may_drift``, as may those whose order nothing else explains.
    """

    shuffled: bool
    correlated_rows: int = 0
    key: int | None = None
    counter: int | None = None
    groups: Array | None = None
    serial: bool = False
    may_drift: bool = False


@dataclass(frozen=True, eq=False)
class Folds:
    """Each row's fold or −1, and how many folds on either side of a held-out one are not fitted."""

    labels: Array
    count: int
    gap: int
    serial: bool

    @cached_property
    def used(self) -> Array:
        """The rows that are in a fold."""
        return self.labels >= 0

    def fitted(self, fold: int) -> list[int]:
        """The folds that are fitted while ``fold`` is held out."""
        return [other for other in range(self.count) if abs(other - fold) > self.gap]


def read_order(rows: MonitorRows, order: str, groups: Array | None, dated: bool) -> RowOrder:
    """Take the rows to be in time order, unless they are merely sorted by a column.

    ``dated`` says that they are known to be a time series.
    """
    if order == "shuffled" or (groups is not None and order == "auto" and not dated):
        return RowOrder(shuffled=True, groups=groups)
    source = rows.source
    levels = np.ma.masked_invalid(rows.levels(source.read(middle_stretch(source.shape))))
    stretch = levels.anom(axis=0).filled(0)
    key = None if dated else sorted_column(rows.levels(source.guess_rows(len(stretch))))
    places, steps = np.flatnonzero(rows.varying).tolist(), np.diff(stretch, axis=0)
    even = np.ptp(steps, axis=0) < _EVEN_STEPS * np.abs(steps[0])
    counter = places[even.argmax()] if even.any() and len(steps) >= FEWEST_ROWS else None
    if counter is not None and key is not None and even[key]:
        key = None  # A clock: the rows are in its order, and it drifts.
    if key is not None and order == "auto" and not is_autocorrelated(detrended(stretch, key)):
        return RowOrder(shuffled=True, key=places[key], counter=counter)
    correlated = decorrelation_lag(stretch) if is_autocorrelated(stretch) else 0
    serial = dated or (correlated > 0 and series_lag(stretch) > 0)
    return RowOrder(False, correlated, None, counter, groups, serial, serial or key is None)


def make_folds(usable: Array, order: RowOrder, lags: int, width: int, few: bool = False) -> Folds:
    """Share out the ``usable`` rows; among half as many folds, if ``few``."""
    size = int(usable.sum())
    codes = np.arange(size)
    if order.groups is not None:
        codes = np.unique(order.groups[usable], return_inverse=True)[1]
    units = int(codes.max(initial=0)) + 1
    if order.groups is not None and units < FEWEST_GROUPS:
        raise InputError(
            f"there {'is' if units == 1 else 'are'} {counted(units, 'group')}, and holding one out "
            f"needs {FEWEST_GROUPS}; pass more groups, or none"
        )
    count = min(units, _FOLDS // 2 if few or min(size, width) > _LARGE_SIDE else _FOLDS)
    shares = np.arange(units) * count // units
    shares = np.random.default_rng(0).permutation(shares) if order.shuffled else shares
    labels = np.full(len(usable), -1, np.int8)
    labels[usable] = shares[codes]
    length = max(size // count, 1)
    # A row shares cells with the rows within its lags, so those must not be fitted either.
    gap = max(min(-(-order.correlated_rows // length), count // _FOLDS_PER_GAP), -(-lags // length))
    if size < FEWEST_ROWS or size * (count - 2 * gap - 1) < (FEWEST_ROWS - 1) * count:
        remedy = "pass more good rows" + (", or use fewer lags" if lags else "")
        raise InputError(
            f"{counted(size, 'row')} of {len(usable):,} can be used for training, which is too few "
            f"to hold any out; {remedy}"
        )
    return Folds(labels, count, gap, order.serial)
