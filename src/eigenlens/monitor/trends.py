"""Finding the columns that wander, and the relations that hold among them."""

import heapq
from collections.abc import Callable

import numpy as np
from scipy import fft

from eigenlens.core.linalg import descending_eigh, safe_divide
from eigenlens.core.typing import Array
from eigenlens.monitor.drift import Drift
from eigenlens.monitor.partition import find_partition
from eigenlens.monitor.series import runs, split_gains
from eigenlens.stats.dependence import series_lag

#: Fewer rows cannot tell a trend from chance.
FEWEST_SERIAL_ROWS = 50
# A column wanders when the slowest cosines hold so much of its variance (Müller and Watson, 2008).
# A random walk has 83% in three of them. One with less there, but most in ten, turned too seldom
# to show its range.
_SLOWEST, _SLOWEST_SHARE = 3, 0.3
_SLOW, _SLOW_SHARE, _LEAST_SLOWEST_SHARE = 10, 0.65, 0.15
# The more columns drift, the less a slow one needs of the second share; never less than this.
_LEAST_SLOW_SHARE = 0.25
# A combination of columns is tested more strictly, and needs so many rows per column.
_HIDDEN_SHARE, _ROWS_PER_COLUMN, _NULL = 0.4, 5, 1e-9
# At a jump, the mean of so many rows moves by this many times its median move (six standard
# errors), and by this many standard deviations of the column.
_JUMP_ROWS, _JUMP_MEDIANS, _JUMP_DEVIATIONS = 8, 9.0, 0.25
# A column steps between modes if its moves over so many rows on either side of the switches differ
# from the steps between the modes' means by less than this share, in squares.
_SWITCH_ROWS, _SWITCH_ERROR = 4, 0.3
# A smooth path of up to so many cosines competes with so many steps between levels.
_MOST_COSINES, _MOST_STEPS = 48, 12
# Relations are fitted to the means of this many stretches, in which the noise has averaged out.
_BINS = 48
# A line explains this share of a straight trend.
_STRAIGHT = 0.9
# A relation takes up to three anchors, each at this many standard errors. It holds if the
# Durbin–Watson statistic of its residuals, 2 for white noise, is far above a spurious one's.
_MOST_ANCHORS, _LEAST_T, _DURBIN_WATSON = 3, 3.0, (1.2, 1.35, 1.5)
# So many common trends can be fitted to every column.
_MOST_COMMON = 8
# Any two trends look related. A relation must leave less than this share of the variance, or hold
# at this many standard errors without the slowest cosines.
_TIGHT, _LEAST_FAST_T = 0.01, 5.0
# Its squared error on the other half of the rows may be this many times its own, or negligible.
_MOST_ERROR, _EXACT = 4.0, 1e-3


def find_drift(levels: Array, serial: bool) -> Drift | None:
    """The drift of consecutive preprocessed rows; None if every column keeps its range.

    Set points, campaigns and tables that are sorted by class move in steps, and keep their range.
    ``serial`` says that the rows are a time series, in which the steps must be sharp.
    """
    if len(levels) < FEWEST_SERIAL_ROWS:
        return None
    levels = _interpolated(levels)
    levels -= levels.mean(axis=0)
    wanders, shares = _wandering(levels, serial)
    if wanders.any() and not serial:  # One trend shows that the rows are a series.
        wanders, shares = _wandering(levels, serial=True, known=wanders)
    if not wanders.any():
        return None
    bins = np.stack([part.mean(axis=0) for part in np.array_split(levels, _BINS)])
    bins -= bins.mean(axis=0)
    anchors, followers, slopes = _triangular_form(
        bins, wanders, np.argsort(-shares[1], kind="stable")
    )
    common = levels[:, anchors[slopes.any(axis=1)]]
    leverage = (
        np.linalg.pinv(common.T @ common, hermitian=True) if common.size else np.empty((0, 0))
    )
    return Drift(
        anchors,
        followers,
        slopes,
        leverage,
        np.ones(len(wanders)),
        wanders,
        wanders & _is_straight(bins),
    )


def _wandering(levels: Array, serial: bool, known: Array | bool = False) -> tuple[Array, Array]:
    """A mask of the columns that wander, and the low-frequency shares of all."""
    shares = _low_frequency_shares(levels)
    if (suspect := _wanders(shares)).any():
        serial = serial or series_lag(levels[:, suspect]) > 0
    if suspect.any() and serial:
        levels = levels - _mode_levels(levels) * (shares[1] > _LEAST_SLOW_SHARE)
        suspect = _wanders(shares := _low_frequency_shares(levels))
    is_gradual = _wanders_between_jumps if serial else _is_smooth
    wanders = known | _hidden(levels, ~suspect & levels.any(axis=0), is_gradual)
    tested = wanders.copy()
    while True:
        if wanders.any():  # Where some columns drift, a slow one that turned back is no safer.
            suspect |= shares[1] > max(_SLOW_SHARE * (1 - wanders.mean()) ** 2, _LEAST_SLOW_SHARE)
        if not (fresh := suspect & ~tested).any():
            return wanders, shares
        wanders[fresh], tested = [is_gradual(column) for column in levels.T[fresh]], tested | fresh


def _mode_levels(levels: Array) -> Array:
    """Each row's operating mode's mean, in the columns that move between modes by sudden steps."""
    spread = levels.std(axis=0)
    cells = safe_divide(levels, spread)
    partition = find_partition(
        cells, descending_eigh(cells.T @ cells)[1], None, np.arange(len(cells))
    )
    if partition is None:
        return np.zeros_like(levels)
    labels = np.unique(partition.assign(cells), return_inverse=True)[1]
    path = np.array([levels[labels == x].mean(axis=0) for x in range(labels.max() + 1)])[labels]
    switches = np.flatnonzero(np.diff(labels)) + 1
    before, after = np.clip([switches - _SWITCH_ROWS, switches + _SWITCH_ROWS], 0, len(path) - 1)
    steps = path[after] - path[before]
    errors = np.square(levels[after] - levels[before] - steps).sum(axis=0)
    return np.where(errors < _SWITCH_ERROR * np.square(steps).sum(axis=0), path, 0)


def _is_straight(bins: Array) -> Array:
    line = np.arange(_BINS) - (_BINS - 1) / 2
    return np.asarray(
        np.square(line @ bins) > _STRAIGHT * (line @ line) * np.vecdot(bins.T, bins.T)
    )


def _triangular_form(bins: Array, wanders: Array, slowest_first: Array) -> tuple[Array, ...]:
    """The anchors, followers and slopes.

    Once a trend is known to be common, every column that it leaves stationary follows it, however
    slightly: a slope that is left out grows into an alarm as the trend goes on.
    """
    anchors: list[int] = []
    followed: dict[int, list[int]] = {}
    for column in slowest_first[wanders[slowest_first]].tolist():
        chosen = _followed(bins[:, column], bins, anchors)
        if chosen and _is_confirmed(bins[:, column], bins[:, chosen]):
            followed[column] = chosen
        else:
            anchors.append(column)
    common = sorted({anchor for chosen in followed.values() for anchor in chosen})
    if 0 < len(common) <= _MOST_COMMON:
        residuals = bins - bins[:, common] @ np.linalg.lstsq(bins[:, common], bins)[0]
        others = np.setdiff1d(np.flatnonzero(_is_stationary(residuals, len(common))), common)
        followed |= dict.fromkeys(others.tolist(), common)
    anchors = [anchor for anchor in anchors if anchor not in followed]
    slopes = np.zeros((len(wanders), len(followed)))
    for place, (column, chosen) in enumerate(followed.items()):
        # An anchor's own noise would flatten the slopes, so its neighbours are the instruments.
        instruments = bins[:-2, chosen] + bins[2:, chosen]
        slopes[chosen, place] = np.linalg.lstsq(
            instruments.T @ bins[1:-1, chosen], instruments.T @ bins[1:-1, column]
        )[0]
    return np.array(anchors), np.array(list(followed), int), slopes[anchors]


def _is_stationary(residuals: Array, anchors: int) -> Array:
    changes = np.square(np.diff(residuals, axis=0)).sum(axis=0)
    return np.asarray(
        changes
        >= _DURBIN_WATSON[min(anchors, _MOST_ANCHORS) - 1] * np.square(residuals).sum(axis=0)
    )


def _interpolated(levels: Array) -> Array:
    levels, rows = levels.copy(), np.arange(len(levels))
    for column in np.flatnonzero(np.isnan(levels).any(axis=0)):
        seen = ~np.isnan(levels[:, column])
        levels[:, column] = np.interp(rows, rows[seen], levels[seen, column]) if seen.any() else 0
    return levels


def _wanders(shares: Array) -> Array:
    slowest, slow = shares
    return np.asarray(slowest > np.where(slow > _SLOW_SHARE, _LEAST_SLOWEST_SHARE, _SLOWEST_SHARE))


def _low_frequency_shares(levels: Array) -> Array:
    """The share of each centred column's variance in the slowest few cosines, and in more."""
    count = len(levels)
    cosines = np.cos(np.pi * np.outer(np.arange(1, _SLOW + 1), np.arange(count) + 0.5) / count)
    power = np.square(cosines @ levels) * 2 / count
    # White noise puts as much into each cosine as into any other, which matters for few rows.
    shares = safe_divide(power, np.vecdot(levels.T, levels.T)) - 1 / count
    return np.array([shares[:_SLOWEST].sum(axis=0), shares.sum(axis=0)])


def _wanders_between_jumps(column: Array) -> bool:
    """Whether the stretches between the column's sudden jumps wander too."""
    step = np.repeat([1, -1], _JUMP_ROWS) / _JUMP_ROWS
    changes = np.abs(np.convolve(column, step, mode="valid"))
    jumps = changes > max(_JUMP_MEDIANS * np.median(changes), _JUMP_DEVIATIONS * column.std())
    stretches = [
        column[start + _JUMP_ROWS : stop + _JUMP_ROWS - 1, None]
        for start, stop in zip(*runs(~jumps), strict=True)
        if stop - start > _SLOW
    ]
    shares = [len(x) * _low_frequency_shares(x - x[0] - (x - x[0]).mean()) for x in stretches]
    mean = np.sum(shares, axis=0) / max(sum(map(len, stretches)), 1)
    return bool(shares) and bool(_wanders(mean)[0] or mean[1, 0] > _LEAST_SLOW_SHARE)


def _is_smooth(column: Array) -> bool:
    """Whether a smooth path fits independent rows better than steps between levels do, by BIC."""
    count, total = len(column), column @ column

    def least_bic(gains: Array, parameters: int) -> float:
        left = np.maximum(total - np.cumsum(gains), total * 1e-12)
        penalty = parameters * np.log(count) * np.arange(1, len(gains) + 1)
        return float(np.min(count * np.log(left) + penalty))

    power = np.square(fft.dct(column, norm="ortho")[1 : min(_MOST_COSINES, count // 2) + 1])
    return least_bic(power, 1) < least_bic(_step_gains(column), 2)


def _step_gains(column: Array) -> Array:
    """What each further step explains, by binary segmentation."""
    cuts: list[tuple[float, int, int, int]] = []

    def consider(start: int, stop: int) -> None:
        if stop - start > 1:
            gains = split_gains(column[start:stop])
            heapq.heappush(cuts, (-gains.max(), start, start + 1 + int(gains.argmax()), stop))

    consider(0, len(column))
    gains = []
    for _ in range(_MOST_STEPS):
        loss, start, cut, stop = heapq.heappop(cuts)
        gains.append(-loss)
        consider(start, cut)
        consider(cut, stop)
    return np.array(gains)


def _hidden(levels: Array, among: Array, is_gradual: Callable[[Array], bool]) -> Array:
    """The columns that carry a drift which faster movement hides in each of them alone.

    It shows in their slowest combinations (slow feature analysis; Wiskott and Sejnowski, 2002).
    """
    found = np.zeros(len(among), bool)
    if not 0 < _ROWS_PER_COLUMN * among.sum() <= len(levels):
        return found
    cells = levels[:, among] / np.linalg.norm(levels[:, among], axis=0)
    variances, components = descending_eigh(cells.T @ cells)
    white = cells @ components[variances > _NULL].T / np.sqrt(variances[variances > _NULL])
    changes = np.diff(white, axis=0)
    for direction in descending_eigh(changes.T @ changes)[1][::-1]:
        feature = white @ direction
        if _low_frequency_shares(feature[:, None])[0, 0] < _HIDDEN_SHARE or not is_gradual(feature):
            break
        shares = np.square(feature @ cells)
        found[among] |= shares > shares.max() / 2
    return found


def _followed(column: Array, bins: Array, anchors: list[int]) -> list[int]:
    """The anchors that leave the column stationary, by forward selection (Engle–Granger)."""
    chosen: list[int] = []
    residual, left = column, bins[:, anchors]
    for _ in range(min(_MOST_ANCHORS, len(anchors))):
        squares = np.vecdot(left.T, left.T)
        gains = safe_divide(np.square(residual @ left), squares)
        gains[chosen] = 0
        best = int(gains.argmax())
        noise = max(residual @ residual - gains[best], 1e-20 * (column @ column)) / _BINS
        if gains[best] <= _LEAST_T**2 * noise:
            break
        chosen.append(best)
        unit = left[:, best] / np.sqrt(squares[best])
        residual, left = residual - unit * (unit @ residual), left - np.outer(unit, unit @ left)
        if _is_stationary(residual, len(chosen)):
            return [anchors[place] for place in chosen]
    return []


def _is_confirmed(column: Array, anchors: Array) -> bool:
    """Whether a relation is more than a shared trend, and holds from each half to the other."""
    residual = column - anchors @ np.linalg.lstsq(anchors, column)[0]
    own, left = np.square(fft.dct([column, residual], norm="ortho")[:, _SLOWEST + 1 :]).sum(axis=1)
    tight = residual @ residual < _TIGHT * (column @ column)
    design, halves = np.column_stack([anchors, np.ones(_BINS)]), np.split(np.arange(_BINS), 2)
    errors = np.concatenate(
        [
            column[held] - design[held] @ np.linalg.lstsq(design[fitted], column[fitted])[0]
            for fitted, held in (halves, halves[::-1])
        ]
    )
    foretold = errors @ errors < max(_MOST_ERROR * residual @ residual, _EXACT * column @ column)
    return bool(foretold and (tight or own - left > _LEAST_FAST_T**2 * left / _BINS))
