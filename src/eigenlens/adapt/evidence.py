"""What two samples say about whether, and how far, one should be moved towards the other."""

from collections.abc import Iterable

import numpy as np

from eigenlens.core.typing import Array

# A moment differs when none of these relabellings of the rows gives as large a difference: 0.5%.
_PERMUTATIONS = 199
# The test looks at this many rows of each sample. What it then misses is too small to matter.
_TESTED_ROWS = 1000
# A step is worse than the best when the paired difference exceeds this many standard errors.
_ERRORS = 2.0
# Class shares are read from this many neighbours of each target row, in this many rounds.
_VOTERS, _ROUNDS = 5, 10
# Under a real shift with equal shares, the votes were off by up to this total variation distance.
_LEAST_SHARE_CHANGE = 0.2
# Votes that nearly all go to one class show that the rows were too far apart to be matched.
_COLLAPSE = 0.95
# A test on fewer rows would miss a real shift.
_ROWS_TO_CLEAR = 20


def moments_differ(source: Array, target: Array) -> tuple[bool, bool]:
    """Whether the means differ, and the covariances. The rows are in random order.

    Both are permutation tests of the unbiased maximum mean discrepancy (Gretton et al., 2012), with
    a linear kernel, and with a quadratic one on rows less their own sample's mean. Heavy tails
    blunt the second, so it is also run on the rows' directions alone.
    """
    samples = source[:_TESTED_ROWS], target[:_TESTED_ROWS]
    signs = np.concatenate(
        [np.full(len(x), sign / len(x)) for x, sign in zip(samples, (1, -1), strict=True)]
    )
    others = np.random.default_rng(0).permuted(np.tile(signs, (_PERMUTATIONS, 1)), axis=1)
    labellings = np.vstack([signs, others])

    def exceeds(rows: Array, degree: int) -> bool:
        kernel = (rows @ rows.T) ** degree
        np.fill_diagonal(kernel, 0)
        kernel -= kernel.sum(axis=1, keepdims=True) / (len(rows) - 1)
        np.fill_diagonal(kernel, 0)
        statistics = np.vecdot(labellings @ kernel, labellings)
        return bool(statistics[0] > statistics[1:].max())

    pooled = np.vstack(samples)
    own = np.vstack([x - x.mean(axis=0) for x in samples])
    return exceeds(pooled - pooled.mean(axis=0), 1), exceeds(own, 2) or exceeds(unit_rows(own), 2)


def nearest_distances(source: Array, target: Array) -> Array:
    """The distance from each target row to the nearest source row: the Chamfer distance's terms."""
    nearest = source[_excess_squares(source, target).argmin(axis=1)]
    return np.linalg.norm(target - nearest, axis=1)


def furthest_supported(candidates: Iterable[Array], target: Array) -> int:
    """The last of these versions of the source that covers the target as well as any other.

    A target with other class shares is covered best by the source as it is, and a target with added
    noise by a source that has not been stretched to imitate the noise.
    """
    distances = np.array([nearest_distances(rows, target) for rows in candidates])
    excess = distances - distances[distances.mean(axis=1).argmin()]
    margin = _ERRORS * excess.std(axis=1) / np.sqrt(len(target))
    return int(np.flatnonzero(excess.mean(axis=1) <= margin)[-1])


def changed_shares(source: Array, members: Array, target: Array) -> Array | None:
    """The target's class shares, if they plainly differ from the source's.

    ``members`` has a 1 for each source row's class. Shares and mean shift are estimated in turn,
    since either would pass for the other. Neighbours are found by angle, which has fewer hubs.
    """
    own, means = members.mean(axis=0), class_means(source, members)
    centre = source.mean(axis=0)
    directions = unit_rows(source - centre)
    products, shares = (target - target.mean(axis=0)) @ directions.T, own
    voters = min(_VOTERS, len(source) // len(own))
    for _ in range(_ROUNDS):
        similarity = products + directions @ (shares @ means - centre)
        nearest = np.argpartition(-similarity, voters - 1, axis=1)[:, :voters]
        shares = members[nearest].mean(axis=(0, 1))
    if not _shares_differ(shares, own) or shares.max() > _COLLAPSE:
        return None
    shifted = (source + (target.mean(axis=0) - x @ means) for x in (own, shares))
    return shares if furthest_supported(shifted, target) else None


def _shares_differ(first: Array, second: Array) -> bool:
    """Whether two sets of class shares differ by more than their estimates usually err."""
    return bool(np.abs(first - second).sum() / 2 >= _LEAST_SHARE_CHANGE)


def shares_alone(source: Array, members: Array, target: Array) -> Array | None:
    """The target's class shares, if they differ from the source's and explain all the rest."""
    shares = members[_excess_squares(source, target).argmin(axis=1)].mean(axis=0)
    if not _shares_differ(shares, members.mean(axis=0)):
        return None
    like = at_shares(source, members, shares)
    return shares if len(like) >= _ROWS_TO_CLEAR and not any(moments_differ(like, target)) else None


def at_shares(rows: Array, members: Array, shares: Array) -> Array:
    """A random part of the rows that has about these class shares."""
    odds = members @ (shares / members.mean(axis=0))
    return rows[np.random.default_rng(0).random(len(rows)) * odds.max() < odds]


def _excess_squares(source: Array, target: Array) -> Array:
    """Squared distances of shape (target rows, source rows), less a constant in each row."""
    centre = target.mean(axis=0)
    source = source - centre
    return np.vecdot(source, source) - 2 * (target - centre) @ source.T


def class_means(rows: Array, members: Array) -> Array:
    """A mean for each column of ``members``, which holds the rows' weights."""
    return members.T @ rows / np.maximum(members.sum(axis=0), np.finfo(float).tiny)[:, None]


def unit_rows(rows: Array) -> Array:
    """Each row over its length."""
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.finfo(float).tiny)
