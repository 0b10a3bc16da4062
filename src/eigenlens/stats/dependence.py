"""Rows that are not independent: replicates of one sample, and time series.

Every test and resampling scheme asks here how the rows hang together.
"""

from dataclasses import dataclass, replace

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.stats.autocorrelation import (
    decorrelation_lag,
    detrended,
    is_autocorrelated,
    is_seriated,
    is_time_series,
    sorted_column,
)
from eigenlens.stats.row_steps import ROUNDING

#: Replicates are sought in tables of up to this many rows, on up to this many columns.
MOST_SEARCHED_ROWS, _SEARCHED_COLUMNS = 5000, 500
# Whether there are any is judged on this many rows.
_PROBES = 200
# A sample may have this many replicates. As many neighbours again measure the dimension.
_MOST_REPLICATES = 8
# A row of an independent table has a gap among its neighbours this seldom.
_ALPHA = 0.01
# The table has replicates when one gap is on average this many times what its dimension explains,
# and they make up at least this fraction of the rows.
_EXCESS_GAP, _LEAST_REPLICATED = 2.5, 0.1
# A mean gap must exceed that by this many standard errors.
_ERRORS = 3
# Replicates without a clear gap may lie this many times as far apart as those with the widest.
_RADIUS = 2.0
#: Fewer groups are a handful of clusters, and fewer blocks cannot be resampled.
FEWEST_UNITS = 10
# A block of this many decorrelation lags holds most of the dependence of its rows.
_BLOCK_LAGS = 2


@dataclass(frozen=True, eq=False)
class Dependence:
    """How the rows of a table depend on each other.

    Attributes
    ----------
    groups : (rows,) int array or None
        Rows with one code are repeats of one sample.
    lag : int
        In a time series, the lag at which rows are nearly uncorrelated; otherwise 0.
    given : bool
        Whether the groups came from the user.
    """

    groups: Array | None = None
    lag: int = 0
    given: bool = False

    def units(self, rows: int) -> Array:
        """A code per row for resampling: its group's, its block's (Carlstein), or its own."""
        if self.groups is not None:
            return self.groups
        return np.arange(rows) // self.block(rows)

    def block(self, rows: int) -> int:
        """The length of a block of consecutive rows."""
        return max(min(_BLOCK_LAGS * self.lag, rows // FEWEST_UNITS), 1)

    @property
    def description(self) -> str | None:
        """What was detected, in words."""
        if self.lag:
            return (
                "Neighbouring rows resemble each other, as in a time series or repeated "
                f"measurements{f', over about {self.lag:,} rows' if self.lag > 1 else ''}"
            )
        if self.groups is None or self.given:
            return None
        return (
            f"The {len(self.groups):,} rows fall into {self.groups.max() + 1:,} sets of "
            "near-identical ones, as replicates do"
        )

    def take(self, rows: Array) -> "Dependence":
        """The same for these ascending rows."""
        if self.groups is None:
            return replace(self, lag=int(np.ceil(self.lag * len(rows) / (rows[-1] + 1))))
        return replace(self, groups=np.unique(self.groups[rows], return_inverse=True)[1])


def searched_columns(width: int) -> slice:
    """The columns that are enough to show how the rows hang together."""
    return slice(None, None, -(-width // _SEARCHED_COLUMNS))


def series_lag(stretch: Array, dated: bool = False) -> int:
    """The decorrelation lag of consecutive rows; 0 if they are independent or merely sorted.

    ``dated`` says that the rows are known to be in time order. NaN marks a missing cell.
    """
    cells = _standardised(stretch)
    if not (cells.size and is_autocorrelated(cells) and (dated or is_time_series(cells))):
        return 0
    ordered = not dated and (is_seriated(cells) or _merely_sorted(cells))
    return 0 if ordered else decorrelation_lag(cells)


def _merely_sorted(cells: Array) -> bool:
    """Rows that are sorted by size within each class rise together, but only through that size."""
    # The first sorted column may only number the rows, and then the second is the size.
    for _ in range(2):
        if (key := sorted_column(cells)) is None:
            break
        if (rest := detrended(cells, key)).size and not is_time_series(rest):
            return True
        cells = np.delete(cells, key, axis=1)
    return False


def find_replicates(values: Array) -> Array | None:
    """A code per row that near-duplicate rows share; None if the table has none to speak of.

    Around a row of an independent sample of dimension d, ``j log(rⱼ₊₁ / rⱼ)`` is exponential with
    mean 1 / d for the distance rⱼ to its j-th neighbour (Levina and Bickel, 2004), however the
    density varies. A set of j + 1 replicates makes that gap far larger.
    """
    rows = len(values)
    if rows < 2 * FEWEST_UNITS:
        return None
    points = _dithered(_standardised(values))
    if points.shape[1] < 2:
        return None
    probes = np.random.default_rng(0).permutation(rows)[:_PROBES]
    gaps = _gaps(_neighbours(points, probes)[1])
    if gaps.mean(axis=0).max() < _EXCESS_GAP + _ERRORS / np.sqrt(len(gaps)):
        return None
    groups = _linked(*_neighbours(points, np.arange(rows)))
    return groups if FEWEST_UNITS <= groups.max() + 1 <= (1 - _LEAST_REPLICATED) * rows else None


def one_row_each(groups: Array) -> Array:
    """The positions of a random row of each group, ascending."""
    order = np.random.default_rng(0).permutation(len(groups))
    return np.sort(order[np.unique(groups[order], return_index=True)[1]])


def effective_rows(first: Array, second: Array) -> Array:
    """How many independent rows two series are worth in a correlation (Bartlett, 1935).

    ``first`` holds a series in each row, and the result has an entry for each. The rows of
    ``second`` are pooled. Lags count until their products first turn negative.
    """
    rows = first.shape[1]
    own, other = _autocovariances(first), _autocovariances(second).sum(axis=0)
    products = own[:, 1:] * other[1:] / np.fmax(own[:, :1] * other[0], np.finfo(float).tiny)
    # Dividing by the number of pairs at each lag undoes the estimates' taper (Pyper and Peterman).
    products *= rows / (rows - np.arange(1, own.shape[1]))
    inflation = 1 + 2 * np.sum(products * np.cumprod(products > 0, axis=1), axis=1)
    return rows / inflation


def _autocovariances(series: Array) -> Array:
    from scipy import fft

    rows = series.shape[1]
    length = fft.next_fast_len(2 * rows, real=True)
    spectrum = fft.rfft(_standardised(series.T, drop=False).T, length)
    return fft.irfft(np.abs(spectrum) ** 2, length)[:, : max(rows // 2, 2)]


def _standardised(values: Array, drop: bool = True) -> Array:
    """The varying columns at unit variance, with 0 for a missing cell."""
    observed = np.isfinite(values)
    cells = np.where(observed, values, 0.0)
    cells /= np.fmax(np.abs(cells).max(axis=0), np.finfo(float).tiny)
    cells -= cells.sum(axis=0) / np.maximum(observed.sum(axis=0), 1)
    cells *= observed
    deviations = np.sqrt(np.vecdot(cells.T, cells.T) / len(cells))
    varying = deviations > ROUNDING
    cells /= np.where(varying, deviations, np.inf)
    return cells[:, varying] if drop else cells


def _dithered(cells: Array) -> Array:
    """Each cell moved within its column's resolution, so that rounding makes no duplicates."""
    steps = np.diff(np.sort(cells, axis=0), axis=0)
    steps.sort(axis=0)
    # The median step between distinct values, which an odd value off the grid does not shrink.
    ties = np.count_nonzero(steps == 0, axis=0)
    resolution = steps[(ties + len(steps)) // 2, np.arange(cells.shape[1])]
    return cells + resolution * (np.random.default_rng(0).random(cells.shape) - 0.5)


def _neighbours(points: Array, rows: Array) -> tuple[Array, Array]:
    """The positions of these rows' nearest other rows, and the distances, ascending."""
    count, lengths = 2 * _MOST_REPLICATES + 1, np.vecdot(points, points)
    positions, distances = [], []
    for part in np.array_split(rows, -(-len(rows) // _PROBES)):
        squares = lengths[part, None] + lengths - 2 * points[part] @ points.T
        squares[np.arange(len(part)), part] = np.inf
        near = np.argpartition(squares, count, axis=1)[:, :count]
        squares = np.take_along_axis(squares, near, axis=1)
        order = squares.argsort(axis=1)
        positions.append(np.take_along_axis(near, order, axis=1))
        distances.append(np.take_along_axis(squares, order, axis=1))
    return np.vstack(positions), np.sqrt(np.maximum(np.vstack(distances), 1e-12))


def _linked(positions: Array, distances: Array) -> Array:
    """The connected sets of rows that take each other for replicates."""
    from scipy.sparse import csgraph, csr_array

    rows, gaps = len(positions), _gaps(distances)
    usual = int(gaps.mean(axis=0).argmax())
    widest = gaps[:, usual] >= gaps[:, usual].mean()
    near = distances[:, : usual + 1] <= _RADIUS * np.median(distances[widest, usual])
    clear = gaps.max(axis=1) > np.log(_MOST_REPLICATES / _ALPHA)
    counts = np.where(clear, gaps.argmax(axis=1) + 1, near.sum(axis=1))
    chosen = np.arange(positions.shape[1]) < counts[:, None]
    links = csr_array(
        (np.ones(chosen.sum()), (np.nonzero(chosen)[0], positions[chosen])), (rows, rows)
    )
    return csgraph.connected_components(links * links.T, directed=False)[1]


def _gaps(distances: Array) -> Array:
    """Each row's log gaps after its nearest neighbours, over their mean in an independent table."""
    gaps = np.diff(np.log(distances), axis=1) * np.arange(1, distances.shape[1])
    return gaps[:, :_MOST_REPLICATES] / max(gaps[:, _MOST_REPLICATES:].mean(), np.finfo(float).eps)
