"""Directions that were still wandering during training, and so have no normal range.

They are written in the triangular form of a cointegrated system (Phillips, 1991). Each *anchor* is
a column that wanders by itself, and is judged by its change since the row before. Each *follower*
keeps a linear relation to some anchors, and is judged by its level given theirs. Both are read
from the slowest cosines (Müller and Watson, 2008), in which the noise has averaged out.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigenlens.core.linalg import safe_divide
from eigenlens.core.saving import Saveable
from eigenlens.core.typing import Array
from eigenlens.monitor.partition import assign, find_cuts
from eigenlens.monitor.series import cosine_transform
from eigenlens.stats.covariance import SpikedCovariance
from eigenlens.stats.dependence import series_lag

#: An anchor's last reading is sought among this many rows.
LOOKBACK = 4
# A direction with this many times the total variance no longer counts in a distance.
_UNBOUNDED = 1e6
# The slopes' errors are the same for all new rows, so one must allow for more than their mean.
_LEVERAGE_MARGIN = 4
# Fewer rows cannot tell a trend from chance.
_FEWEST_ROWS, _COSINES = 50, 48
# A column wanders when so many cosines hold this share of its variance; a random walk's is 83%.
_SLOWEST, _SLOWEST_SHARE = 3, 0.3
# Beside such columns, one with this share in so many cosines turned too seldom to show its range.
_SLOW, _SLOW_SHARE, _LEAST_SLOW = 10, 0.65, 0.25
# What the other columns leave of a column is tested too, given this many rows for each.
_ROWS_PER_COLUMN, _RIDGE, _HIDDEN = 5, 1e-9, 0.4
# A column steps between modes if its moves over so many rows on either side of the switches differ
# from the steps between the modes' means by less than this share, in squares.
_SWITCH_ROWS, _SWITCH_ERROR = 4, 0.3
# So many steps compete with a smooth path, and must leave this share less variance. The movement
# of a series passes for steps more easily.
_STEPS, _SERIAL_STEPS = (12, 0.0), (2, 0.1)
# A relation takes up to three anchors, each at this many standard errors. It holds if the
# Durbin–Watson statistic of its residuals, 2 for white noise, is far above a spurious one's.
_MOST_ANCHORS, _LEAST_T, _DURBIN_WATSON = 3, 3.0, 1.35
# A relation must leave less than this share of the variance: loose ones change with the season.
_TIGHT = 0.01
# So many common trends can be fitted to every column.
_MOST_COMMON = 8
# Fewer rows cannot tell creep from a process's own memory. The slowest cosines show it where they
# hold so many times what the next do: in all columns together, or in one.
_FEWEST_TO_CREEP, _JOINT_EXCESS, _SINGLE_EXCESS = 1000, 2, 4
# One training run later, a random walk's mean square is this many times that in those cosines.
_AHEAD = 10


@dataclass(frozen=True, eq=False)
class Drift(Saveable):
    """The common trends of the preprocessed, varying columns; the ``wandering`` ones have no range.

    ``slopes`` says how each column moves with each anchor, which has a slope of 1 on itself.
    ``inverse_scatter`` is that of the anchors with followers, over the training rows. ``gain``
    brings what is left of each column back to the spread that it had.
    """

    anchors: Array
    slopes: Array
    inverse_scatter: Array
    gain: Array
    wandering: Array

    @cached_property
    def steady(self) -> Array:
        """The columns that keep a level: all but the anchors."""
        return np.setdiff1d(np.arange(len(self.gain)), self.anchors)

    @cached_property
    def followed(self) -> Array:
        """Which anchors have followers."""
        return np.asarray(self.slopes[:, self.steady].any(axis=1))

    @cached_property
    def trends(self) -> Array:
        """The direction in which each anchor moves a row that ``remove`` gave."""
        return self.slopes * self.gain / self.gain[self.anchors, None]

    def last(self, levels: Array) -> Array:
        """For consecutive rows, each anchor's reading before; NaN if there is none."""
        now = levels[:, self.anchors]
        last = np.empty_like(now)
        last[:1], last[1:] = np.nan, now[:-1]
        for back in range(2, LOOKBACK + 1) if np.isnan(now).any() else ():
            np.copyto(last[back:], now[:-back], where=np.isnan(last[back:]))
        return last

    def remove(self, levels: Array) -> Array:
        """Consecutive rows less the trends as they last stood.

        An anchor without an earlier reading shows no change. Without a present one either, its
        followers say where it stands.
        """
        last = self.last(levels)
        np.copyto(last, levels[:, self.anchors], where=np.isnan(last))
        if (lost := np.isnan(last)).any():
            last[lost] = 0
            rest = levels - last @ self.slopes
            squares = ~np.isnan(rest) @ np.square(self.slopes.T)
            last[lost] = safe_divide(np.nan_to_num(rest) @ self.slopes.T, squares)[lost]
        rest = last @ -self.slopes
        rest += levels
        rest *= self.gain
        return np.asarray(rest)

    def doubts(self, levels: Array) -> tuple[Array, Array]:
        """The rows that show a trend whose change is unknown, and each row's leverage.

        The leverage is the variance that the slopes' errors add to the relations, over their own.
        It grows as the trends leave the stretch on which the slopes were fitted.
        """
        last, shown = self.last(levels), ~np.isnan(levels[:, self.anchors]) | self.followed
        unknown = np.asarray((np.isnan(last) & shown).any(axis=1))
        last[np.isnan(last)] = 0
        return unknown, _LEVERAGE_MARGIN * np.vecdot(last @ self.inverse_scatter, last)

    def relations(self, cells: Array) -> Array:
        """The ``steady`` columns of complete rows that ``remove`` gave, free of any trend."""
        return cells[:, self.steady] - cells[:, self.anchors] @ self.trends[:, self.steady]

    def ignoring(self, covariance: SpikedCovariance) -> SpikedCovariance:
        """The covariance under which a move along the trends costs nothing, at any lag."""
        trends = np.kron(np.eye(covariance.width // len(self.gain)), self.trends)
        return widened(covariance, np.sqrt(_UNBOUNDED * covariance.diagonal.sum()) * trends)


def widened(covariance: SpikedCovariance, directions: Array) -> SpikedCovariance:
    """The covariance plus the outer product of each of these rows."""
    spikes = np.sqrt(np.maximum(covariance.variances - covariance.noise, 0))
    factor = np.vstack([directions, covariance.components * spikes[:, None]])
    _, singular, components = np.linalg.svd(factor, full_matrices=False)
    return SpikedCovariance(components, singular**2 + covariance.noise, covariance.noise)


def find_creep(residuals: Array, covariance: SpikedCovariance) -> Array:
    """Rows whose outer products add up to what slow movement may add in one more training run.

    A stationary series has as much in its slowest cosines as in the next. An excess is taken for a
    random walk: along each of those cosines' own direction, and in each column given the others.
    """
    if len(residuals) < _FEWEST_TO_CREEP:
        return residuals[:0]
    low = cosine_transform(residuals, _COSINES // 2) / np.sqrt(len(residuals))
    precision, slowest, next_ = covariance.precision, slice(_SLOWEST), slice(_SLOW - 2, None)
    sizes = covariance.mahalanobis(low)
    jointly = safe_divide(sizes[slowest] - _JOINT_EXCESS * sizes[next_].mean(), sizes[slowest])
    own = np.square(precision.times(low) / precision.diagonal)
    singly = _SLOWEST * (own[slowest].mean(axis=0) - _SINGLE_EXCESS * own[next_].mean(axis=0))
    axes = np.flatnonzero(singly > 0)[:, None] == np.arange(len(singly))
    directions = np.vstack([low[slowest][jointly > 0], axes])
    return directions * np.sqrt(_AHEAD * np.r_[jointly[jointly > 0], singly[singly > 0]])[:, None]


def find_drift(levels: Array, serial: bool) -> Drift | None:
    """The drift of consecutive preprocessed rows; None if every column keeps its range.

    Set points, campaigns and tables that are sorted by class move in steps, and keep their range.
    ``serial`` says that the rows are known to be a time series.
    """
    if len(levels) < _FEWEST_ROWS:
        return None
    levels, rows = levels.copy(), np.arange(len(levels))
    for column in levels.T:
        if not (seen := ~np.isnan(column)).all():
            column[:] = np.interp(rows, rows[seen], column[seen]) if seen.any() else 0
    levels -= levels.mean(axis=0)
    if not (wandering := _wandering(levels, serial)).any():
        return None
    # A flag or a set point that seldom moves follows nothing.
    moving = wandering | (np.count_nonzero(np.diff(levels, axis=0), axis=0) > _COSINES / 2)
    anchors, slopes = _triangular_form(cosine_transform(levels, _COSINES) * moving, wandering)
    common = levels[:, anchors] * (np.count_nonzero(slopes, axis=1) > 1)
    inverse_scatter = np.linalg.pinv(common.T @ common, hermitian=True)
    return Drift(anchors, slopes, inverse_scatter, np.ones(len(wandering)), wandering)


def _wandering(levels: Array, serial: bool) -> Array:
    """A mask of the columns that wander by themselves, or in what the others leave of them."""
    slowest, slow = _cosine_shares(levels)
    if not serial and (suspect := slow > _LEAST_SLOW).any():
        serial = series_lag(levels[:, suspect]) > 0
    if serial and _is_clear(slowest, slow).any():
        levels = levels - _mode_levels(levels) * (slow > _LEAST_SLOW)
        slowest, slow = _cosine_shares(levels)
    clear, views = _is_clear(slowest, slow), levels.copy()
    if _ROWS_PER_COLUMN * levels.shape[1] <= len(levels):
        cells = safe_divide(levels, np.linalg.norm(levels, axis=0))[:, ~clear]
        views[:, ~clear] = cells @ np.linalg.inv(cells.T @ cells + _RIDGE * np.eye(len(cells.T)))
        clear |= _cosine_shares(views)[0] > _HIDDEN
    stepping = clear.copy()
    stepping[clear] = [_is_stepping(column, serial) for column in views.T[clear]]
    clear &= ~stepping
    if not clear.any():
        return clear
    return clear | (~stepping & (slow > max(_SLOW_SHARE * (1 - clear.mean()) ** 2, _LEAST_SLOW)))


def _is_clear(slowest: Array, slow: Array) -> Array:
    return np.asarray(slowest > _SLOWEST_SHARE / np.where(slow > _SLOW_SHARE, 2, 1))


def _cosine_shares(levels: Array) -> Array:
    """Each column's share of variance in the slowest and the slow cosines, beyond white noise's."""
    power = np.square(cosine_transform(levels, _SLOW))
    shares = safe_divide(power, np.vecdot(levels.T, levels.T)) - 1 / len(levels)
    return np.array([shares[:_SLOWEST].sum(axis=0), shares.sum(axis=0)])


def _mode_levels(levels: Array) -> Array:
    """Each row's operating mode's mean, in the columns that move between modes by sudden steps."""
    cells = safe_divide(levels, levels.std(axis=0))
    components = np.linalg.svd(cells, full_matrices=False)[2]
    labels = assign(find_cuts(cells, components, None, np.arange(len(cells))), cells)
    path = np.array([levels[labels == x].mean(axis=0) for x in range(labels.max() + 1)])[labels]
    switches = np.flatnonzero(np.diff(labels)) + 1
    before, after = np.clip([switches - _SWITCH_ROWS, switches + _SWITCH_ROWS], 0, len(path) - 1)
    steps = path[after] - path[before]
    errors = np.square(levels[after] - levels[before] - steps).sum(axis=0)
    return np.where(errors < _SWITCH_ERROR * np.square(steps).sum(axis=0), path, 0)


def _is_stepping(column: Array, serial: bool) -> bool:
    """Whether steps between levels fit the column better than cosines do, by BIC."""
    from sklearn.tree import DecisionTreeRegressor

    count, column = len(column), column / np.linalg.norm(column)
    steps, margin = _SERIAL_STEPS if serial else _STEPS
    regressor = DecisionTreeRegressor(max_leaf_nodes=steps + 1, random_state=0)
    tree = regressor.fit(np.arange(count)[:, None], column).tree_
    squares, split = tree.impurity * tree.n_node_samples, tree.children_left > 0
    jumps = (squares - squares[tree.children_left] - squares[tree.children_right])[split]
    cosines = np.square(cosine_transform(column, min(_COSINES, count // 2)))

    def least_bic(gains: Array, parameters: int) -> float:
        penalty = parameters * np.log(count) * np.arange(1, len(gains) + 1)
        return float(np.min(count * np.log(np.maximum(1 - np.cumsum(gains), _RIDGE)) + penalty))

    return least_bic(np.sort(jumps)[::-1], 2) + margin * count < least_bic(cosines, 1)


def _triangular_form(low: Array, wandering: Array) -> tuple[Array, Array]:
    """The anchors and slopes, from the columns' cosine coefficients.

    Once a trend is known to be common, every column that it leaves stationary follows it, however
    slightly: a slope that is left out grows into an alarm as the trend goes on.
    """
    anchors: list[int] = []
    followed: dict[int, list[int]] = {}
    slowest_first = np.argsort(_durbin_watson(low), kind="stable")
    for column in slowest_first[wandering[slowest_first]].tolist():
        if chosen := _followed(low[:, column], low[:, anchors]):
            followed[column] = [anchors[place] for place in chosen]
        else:
            anchors.append(column)
    common = sorted({anchor for chosen in followed.values() for anchor in chosen})
    if 0 < len(common) <= _MOST_COMMON:
        residuals = low - low[:, common] @ np.linalg.lstsq(low[:, common], low)[0]
        stationary = np.flatnonzero(_durbin_watson(residuals) >= _DURBIN_WATSON)
        followed |= dict.fromkeys(np.setdiff1d(stationary, common).tolist(), common)
    anchors = [anchor for anchor in anchors if anchor not in followed]
    slopes = np.eye(len(wandering))[anchors]
    for column, chosen in followed.items():
        places = [anchors.index(anchor) for anchor in chosen]
        slopes[places, column] = np.linalg.lstsq(low[:, chosen], low[:, column])[0]
    return np.array(anchors), slopes


def _followed(column: Array, anchors: Array) -> list[int]:
    """The anchors that leave the column stationary, by forward selection (Engle–Granger)."""
    chosen: list[int] = []
    residual = column
    for _ in range(min(_MOST_ANCHORS, anchors.shape[1])):
        squares = np.vecdot(anchors.T, anchors.T)
        gains = safe_divide(np.square(residual @ anchors), squares)
        gains[chosen] = 0
        chosen.append(best := int(gains.argmax()))
        if gains[best] <= _LEAST_T**2 * (residual @ residual - gains[best]) / _COSINES:
            break
        unit = anchors[:, best] / np.sqrt(squares[best])
        residual, anchors = (
            residual - unit * (unit @ residual),
            anchors - np.outer(unit, unit @ anchors),
        )
        left = residual @ residual / (column @ column)
        if left < _RIDGE or _durbin_watson(residual) >= _DURBIN_WATSON:
            return chosen if left < _TIGHT else []
    return []


def _durbin_watson(low: Array) -> Array:
    """That of the means of as many stretches as there are cosines."""
    weights = 2 - 2 * np.cos(np.pi * np.arange(1, _COSINES + 1) / (_COSINES + 1))
    return safe_divide(weights @ np.square(low), np.square(low).sum(axis=0))
