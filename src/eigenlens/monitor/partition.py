"""Dividing rows into operating modes: each is split in two for as long as held-out rows gain.

The search runs on a sample, within its leading components, by classification EM (Celeux and
Govaert, 1992). Its likelihood is Student's, so that heavy tails alone make no mode.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from eigenlens.core.errors import InputError
from eigenlens.core.linalg import descending_eigh, safe_divide
from eigenlens.core.typing import Array
from eigenlens.monitor.series import split_gains

#: A mode needs this many rows, from this many groups, for some to be held out.
FEWEST_MODE_ROWS, FEWEST_MODE_GROUPS = 10, 3
_MOST_MODES = 16
# The search sees this many components, and has at least this many rows for each.
_DIMENSIONS, _ROWS_PER_DIMENSION = 32, 8
_DEGREES_OF_FREEDOM, _FOLDS, _ROUNDS, _RIDGE = 5, 4, 8, 1e-6
# Two halves are apart when their centres differ by this many times the sum of their standard
# deviations. The halves of a Gaussian give 1.32, and those of a uniform 1.73.
_APART = 1.8
# Rows are counted within this share of that distance, and between the halves they must fall to
# this share of their count at either centre.
_WINDOW, _DIP = 0.15, 0.33
# The gain in log likelihood must be this many standard errors, judged from so many blocks of
# consecutive rows; or else this large for each row.
_ERRORS, _BLOCKS, _LARGE_GAIN = 2.0, 10, 1.0
# A sensor is coarsely rounded if this share of its values repeat another.
_REPEATED = 0.5


@dataclass(frozen=True, eq=False)
class _Cluster:
    center: Array
    whitening: Array
    log_weight: float

    def distances(self, points: Array) -> Array:
        white = (points - self.center) @ self.whitening
        return np.asarray(np.vecdot(white, white))

    def log_density(self, points: Array) -> Array:
        power = (_DEGREES_OF_FREEDOM + len(self.center)) / 2
        return self.log_weight - power * np.log1p(self.distances(points) / _DEGREES_OF_FREEDOM)


@dataclass(frozen=True, eq=False)
class Partition:
    """Clusters within the span of the rows of ``basis``."""

    basis: Array
    clusters: list[_Cluster]

    def assign(self, block: Array) -> Array:
        """The number of each row's cluster."""
        return _assign(self.clusters, block @ self.basis.T)

    def without(self, dropped: Sequence[int], sample: Array, groups: Array) -> "Partition | None":
        """The other clusters, as far as each has enough of the ``sample``; None if one is left."""
        rest = Partition(self.basis, [x for n, x in enumerate(self.clusters) if n not in dropped])
        if len(rest.clusters) < 2:
            return None
        labels = rest.assign(sample)
        small = [n for n in range(len(rest.clusters)) if not _is_enough(groups[labels == n])]
        return rest.without(small[:1], sample, groups) if small else rest


@dataclass(frozen=True, eq=False)
class _Split:
    """Which of a cluster's rows leave it, and the held-out log likelihood that all gain.

    A cluster without a ``supported`` split can only be halved, and its sum of squares is the gain.
    """

    second: Array
    gain: float
    supported: bool


def find_partition(
    sample: Array, components: Array, wanted: int | None, groups: Array
) -> Partition | None:
    """``wanted`` clusters, or as many as the rows support; None for one.

    ``groups`` has a code for each row of ``sample``; rows with one code are held out together.
    """
    basis = components[: max(min(_DIMENSIONS, len(sample) // _ROWS_PER_DIMENSION), 1)]
    # The levels of a coarsely rounded sensor are no modes, so they are blurred into each other.
    dither = np.random.default_rng(0).normal(scale=_blur(sample), size=sample.shape)
    points = (sample + dither) @ basis.T
    floor = _RIDGE * points.var(axis=0).mean() * np.eye(len(basis))
    labels = np.zeros(len(points), int)
    splits = [_split(points, groups, floor)]
    while len(splits) < (wanted or _MOST_MODES):
        ranks = [(x.supported, x.gain) if x else (False, -np.inf) for x in splits]
        split = splits[best := ranks.index(max(ranks))]
        if split is None or not (wanted or split.supported):
            break
        labels[np.flatnonzero(labels == best)[split.second]] = len(splits)
        splits.append(None)
        for mode in (best, len(splits) - 1):
            splits[mode] = _split(points[labels == mode], groups[labels == mode], floor)
    if wanted and len(splits) < wanted:
        raise InputError(
            f"modes={wanted}, but the rows divide into only {len(splits)} of at least "
            f'{FEWEST_MODE_ROWS} rows each; ask for fewer, or for "auto"'
        )
    return Partition(basis, _clusters(points, labels, floor)).without([], sample, groups)


def _blur(sample: Array) -> Array:
    """In a column of a few repeated values, half the usual step between them; else 0.

    Each gap is weighted by its share of the mean difference between two rows. A set point seldom
    changes from row to row, and is blurred only by as much as it does.
    """
    ordered, count = np.sort(sample, axis=0), len(sample)
    gaps = np.diff(ordered, axis=0)
    pairs = np.arange(1.0, count) * np.arange(count - 1.0, 0, -1)
    steps = safe_divide(pairs @ np.square(gaps), pairs @ gaps)
    flicker = np.sqrt(np.square(np.diff(sample, axis=0)).mean(axis=0))
    return np.where(np.mean(gaps == 0, axis=0) > _REPEATED, np.minimum(steps / 2, 2 * flicker), 0)


def _is_enough(groups: Array) -> bool:
    return len(groups) >= FEWEST_MODE_ROWS and len(np.unique(groups)) >= FEWEST_MODE_GROUPS


def _clusters(points: Array, labels: Array, floor: Array) -> list[_Cluster]:
    """Each label's cluster. A small one borrows its shape from all (Friedman, 1989)."""
    parts = [points[labels == label] for label in range(labels.max() + 1)]
    centers = [part.mean(axis=0) for part in parts]
    scatters = [(x := part - center).T @ x for part, center in zip(parts, centers, strict=True)]
    prior = points.shape[1] + 1
    pooled = prior * np.sum(scatters, axis=0) / len(points)
    clusters = []
    for part, center, scatter in zip(parts, centers, scatters, strict=True):
        root = np.linalg.cholesky((scatter + pooled) / (len(part) + prior) + floor)
        log_weight = np.log(len(part) / len(points)) - np.log(root.diagonal()).sum()
        clusters.append(_Cluster(center, np.linalg.inv(root).T, float(log_weight)))
    return clusters


def _assign(clusters: list[_Cluster], points: Array) -> Array:
    return np.asarray(np.argmax([cluster.log_density(points) for cluster in clusters], axis=0))


def _split(points: Array, groups: Array, floor: Array) -> _Split | None:
    if len(points) < 2 * FEWEST_MODE_ROWS:
        return None
    cut, halves = _starts(points, floor)
    if splits := [x for start in (cut, halves) if (x := _refined(points, start, groups, floor))]:
        return max(splits, key=lambda x: x.gain)
    if not (_is_enough(groups[halves]) and _is_enough(groups[~halves])):
        return None
    return _Split(halves, len(points) * float(points.var(axis=0).sum()), False)


def _starts(points: Array, floor: Array) -> list[Array]:
    """The clearest cut along any of several directions, and the halves along the first component.

    The directions are the components, and the invariant coordinates (Tyler et al., 2009), which
    show clusters in a direction of any variance.
    """
    centred, count = points - points.mean(axis=0), len(points)
    variances, components = descending_eigh(centred.T @ centred / count + floor)
    white = centred @ components.T / np.sqrt(variances)
    invariant = descending_eigh((white.T * np.vecdot(white, white)) @ white)[1]
    views = np.hstack([white, white @ invariant[[0, -1]].T])
    ordered = np.sort(views, axis=0)
    share = np.arange(1, count)[:, None] / count
    within = np.maximum(1 - split_gains(ordered) / count, _RIDGE)
    gains = -np.log(within) / 2 - special.entr(share) - special.entr(1 - share)
    gains[: FEWEST_MODE_ROWS - 1] = gains[count - FEWEST_MODE_ROWS :] = -np.inf
    cut, view = np.unravel_index(gains.argmax(), gains.shape)
    return [views[:, view] > ordered[cut, view], white[:, 0] > 0]


def _refined(points: Array, second: Array, groups: Array, floor: Array) -> _Split | None:
    for _ in range(_ROUNDS):
        if not (_is_enough(groups[second]) and _is_enough(groups[~second])):
            return None
        pair = _clusters(points, second.astype(int), floor)
        fitted, second = second, _assign(pair, points) == 1
        if (fitted == second).all():
            break
    step = pair[1].center - pair[0].center
    spreads = [np.linalg.inv(x.whitening @ x.whitening.T) for x in pair]
    axis = np.linalg.solve(spreads[0] + spreads[1], step)
    apart = axis @ step > _APART * sum(np.sqrt(axis @ spread @ axis) for spread in spreads)
    if not (apart and _has_dip((points - pair[0].center) @ axis / (axis @ step))):
        return None
    gains = _held_out_gains(points, fitted, groups, floor)
    if gains is None:
        return None
    blocks = [x.mean() for x in np.array_split(gains[np.argsort(groups, kind="stable")], _BLOCKS)]
    errors = _ERRORS * np.std(blocks, ddof=1) / np.sqrt(_BLOCKS)
    clear = gains.mean() > min(errors, _LARGE_GAIN)
    return _Split(fitted, float(gains.sum()), True) if clear else None


def _has_dip(places: Array) -> bool:
    """Whether rows are scarce somewhere between two centres, at 0 and 1, as in no long tail."""
    first, *between, last = (np.sum(np.abs(places - x) < _WINDOW) for x in np.linspace(0, 1, 5))
    return bool(min(between) < _DIP * min(first, last))


def _held_out_gains(points: Array, second: Array, groups: Array, floor: Array) -> Array | None:
    """Each row's log likelihood under two clusters over that under one, fitted without its fold.

    Each half is cut into contiguous folds, so a mode may be one stretch of the rows.
    """
    _, first_row, codes = np.unique(groups, return_index=True, return_inverse=True)
    folds = np.zeros(len(first_row), int)
    for half in (second[first_row], ~second[first_row]):
        folds[half] = np.arange(half.sum()) * _FOLDS // max(half.sum(), 1)
    gains = np.empty(len(points))
    for fold in range(_FOLDS):
        held = folds[codes] == fold
        fitted, labels = points[~held], second[~held].astype(int)
        if not 0 < labels.sum() < len(labels):
            return None
        two = [x.log_density(points[held]) for x in _clusters(fitted, labels, floor)]
        (one,) = _clusters(fitted, np.zeros_like(labels), floor)
        gains[held] = np.maximum(*two) - one.log_density(points[held])
    return gains
