"""What two samples say about whether, and how far, one should be moved towards the other.

The columns are principal components of both. The rows are in random order, so that the first of
them are a sample too.
"""

from dataclasses import dataclass, replace

import numpy as np

from eigenlens.adapt.classes import class_map, class_means, matching_shares, unit_rows
from eigenlens.adapt.covariance import transport_map
from eigenlens.adapt.permuted_covariances import ROWS_PER_WHITENED
from eigenlens.adapt.shrinkage import estimate_covariance
from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array
from eigenlens.sources.learning import open_training
from eigenlens.stats.recipe import Recipe

# Neighbours are sought among this many rows of each sample. Tests and votes use fewer: what they
# then miss is too small to matter.
_SEARCHED_ROWS, _TESTED_ROWS = 2000, 1000
# A moment differs when none of these relabellings of the rows gives as large a difference: 0.5%.
_PERMUTATIONS = 199
# Fewer rows cannot show a covariance or make a cluster, and a test needs twice as many.
_FEWEST_ROWS = 10
# Shares that were fitted to the target's mean are tested on at least this many rows.
_MATCHED_ROWS = 100
# With as many columns as rows, half of the way to the target's covariance did best on real shifts.
_WIDE_SHARE = 0.5
# Such a covariance is mostly noise. Without classes to mend that, it must bring rows this much
# closer, per share of the way.
_NOISY_GAIN = 0.06
# One distance is longer than another when their paired difference exceeds this many errors.
_ERRORS = 2.0
# This many clusters of the source stand in for its classes, or for the kinds within them.
_CLUSTERS = 8
# Class shares are read from this many neighbours of each target row. They and the clusters are
# found in this many rounds, or until the shares change by less than this.
_VOTERS, _ROUNDS, _SETTLED = 5, 10, 0.01
# Votes for many classes are off by about this total variation distance; for two, by half of it.
_VOTE_ERROR = 0.2
# Votes that nearly all go to one class show that the rows were too far apart to be matched.
_COLLAPSE = 0.95
# What a discriminant map may keep of the variation that does not tell the classes apart.
_KEPT = (1.0, 0.75, 0.5)


@dataclass(frozen=True, eq=False)
class Move:
    """``rows @ matrix + offset``. Directions that the samples lack are multiplied by ``gain``."""

    extent: str
    matrix: Array
    offset: Array
    gain: float = 1.0
    share: float = 0.0
    class_shares: Array | None = None

    def __call__(self, rows: Array) -> Array:
        return rows @ self.matrix + self.offset


def supported_move(
    source: Array, target: Array, labels: Array | None, ratio: float, discriminant: bool
) -> Move:
    """The furthest step that the samples support. ``labels`` are the source's class codes.

    ``ratio`` is the target's spread over the source's, in the directions that the samples lack.
    """
    rows, others = source[:_SEARCHED_ROWS], target[:_SEARCHED_ROWS]
    classes = None if labels is None else _members(labels[:_SEARCHED_ROWS])
    partitions = [_clusters(rows)] if classes is None else [classes, _clusters(rows)]
    like, centre, identity = source, source.mean(axis=0), np.eye(source.shape[1])
    nothing = Move("nothing", identity, 0 * centre)
    alone = _weights_alone(rows, partitions[0], others)
    weights = _weights_under_shift(rows, partitions, others) if alone is None else alone
    if weights is not None:
        like, centre = _resampled(rows, weights), weights @ rows
        nothing = replace(nothing, class_shares=None if classes is None else weights @ classes)
    fewest = min(len(like), len(target))
    means, covariances = _moments_differ(like, target)
    covariances &= fewest >= _FEWEST_ROWS
    if alone is not None or not (means or covariances):
        return nothing
    most = max(_WIDE_SHARE, 1 - len(centre) / fewest)
    start = (
        estimate_covariance(open_training(like, Recipe()), divisor=True) if covariances else None
    )

    def steps(goal: Array) -> list[Move]:
        moves = [nothing, replace(nothing, extent="mean", offset=goal.mean(axis=0) - centre)]
        if start is None:
            return moves
        end = estimate_covariance(open_training(goal, Recipe()), divisor=False)
        change = transport_map(start.covariance, end.covariance, wide=False).matrix() - identity
        for share in (most / 2, most):
            matrix = identity + share * change
            offset, gain = goal.mean(axis=0) - centre @ matrix, 1 + share * (ratio - 1)
            moves.append(Move("covariance", matrix, offset, gain, share, nothing.class_shares))
        return moves

    # A target with other class shares is covered best by the source as it is, and a target with
    # added noise by a source that has not been stretched to imitate the noise.
    cost = _NOISY_GAIN * (1 - most) / _WIDE_SHARE * (labels is None)
    distances = [_chamfer(x(rows), others[1::2]) * (1 + cost * x.share) for x in steps(target[::2])]
    best = min(distances, key=np.mean)
    chosen = max(step for step, each in enumerate(distances) if not _longer(each, best))
    move = steps(target)[chosen] if chosen else nothing
    # Drawing the classes together can help a classifier where no other step does.
    if classes is None or not covariances or not (chosen or discriminant):
        return move
    return _with_classes(move, rows, classes, others, _KEPT if discriminant else _KEPT[:1])


def _with_classes(
    move: Move, rows: Array, members: Array, others: Array, kept: tuple[float, ...]
) -> Move:
    shares = members.mean(axis=0) if move.class_shares is None else move.class_shares
    if (keeping := class_map(move(rows), members, others, shares)) is None:
        return move

    def followed(share: float) -> Move:
        matrix, offset = keeping(share)
        extent, offset = "classes" if share == 1 else "discriminant", move.offset @ matrix + offset
        gain = move.gain * share
        return replace(move, extent=extent, matrix=move.matrix @ matrix, offset=offset, gain=gain)

    return min(map(followed, kept), key=lambda each: _chamfer(each(rows), others).mean())


def _moments_differ(source: Array, target: Array) -> tuple[bool, bool]:
    """Whether the means differ, and the covariances.

    Both are permutation tests of the unbiased maximum mean discrepancy (Gretton et al., 2012), with
    a linear kernel, and with a quadratic one on rows less their own sample's mean. The first
    is also run on whitened components, to see quiet directions. Heavy tails blunt the second, so
    it is also run on the rows' directions alone.
    """
    samples = source[:_TESTED_ROWS], target[:_TESTED_ROWS]
    sizes = np.array([len(x) for x in samples])
    signs = np.repeat([1, -1] / sizes, sizes).astype(np.float32)
    others = np.random.default_rng(0).permuted(np.tile(signs, (_PERMUTATIONS, 1)), axis=1)
    labellings = np.vstack([signs, others])

    def exceeds(rows: Array, degree: int) -> bool:
        rows = rows.astype(np.float32)
        kernel = rows @ rows.T.copy()
        kernel **= degree
        np.fill_diagonal(kernel, 0)
        kernel -= kernel.sum(axis=1, keepdims=True) / (len(rows) - 1)
        np.fill_diagonal(kernel, 0)
        statistics = np.vecdot(labellings @ kernel, labellings)
        return bool(statistics[0] > statistics[1:].max())

    pooled = np.vstack(samples)
    own = np.vstack([x - x.mean(axis=0) for x in samples])
    pooled -= pooled.mean(axis=0)
    whitened = safe_divide(pooled, pooled.std(axis=0))[:, : len(pooled) // ROWS_PER_WHITENED]
    means = exceeds(pooled, 1) or exceeds(whitened, 1)
    return means, exceeds(own, 2) or exceeds(unit_rows(own), 2)


def _nearest(source: Array, target: Array) -> Array:
    """The position of each target row's nearest source row."""
    source, target = ((x - target.mean(axis=0)).astype(np.float32) for x in (source, target))
    closeness = target @ source.T
    closeness -= np.vecdot(source, source) / 2
    return np.asarray(closeness.argmax(axis=1))


def _chamfer(source: Array, target: Array) -> Array:
    """The terms of the Chamfer distance: from each target row to the nearest source row."""
    return np.linalg.norm(target - source[_nearest(source, target)], axis=1)


def _longer(first: Array, second: Array) -> bool:
    excess = first - second
    return bool(excess.mean() > _ERRORS * excess.std() / np.sqrt(len(excess)))


def _members(codes: Array) -> Array:
    """A column for each class, with a 1 for each of its rows."""
    return np.equal.outer(codes, np.unique(codes)).astype(float)


def _clusters(rows: Array) -> Array:
    """The members of k-means clusters of the rows' directions."""
    directions = unit_rows(rows - rows.mean(axis=0))
    centres = directions[: min(_CLUSTERS, len(rows) // _FEWEST_ROWS + 1)]
    for _ in range(_ROUNDS):
        members = _members(_nearest(centres, directions))
        centres = class_means(directions, members)
    return members


def _resampled(rows: Array, weights: Array) -> Array:
    """A random part of the rows, each kept in proportion to its weight."""
    return rows[np.random.default_rng(0).random(len(rows)) * weights.max() < weights]


def _weights(members: Array, shares: Array, least: float) -> Array | None:
    """Row weights that give the classes these shares, if that changes them by ``least``."""
    changed = np.abs(shares - members.mean(axis=0)).sum() / 2 >= least
    return members @ (shares / members.sum(axis=0)) if changed else None


def _weights_alone(source: Array, members: Array, target: Array) -> Array | None:
    """The source's weights at the target's class shares, if those explain all the difference."""
    voted = members[_nearest(source, target)].mean(axis=0)
    # Where classes overlap, votes stay too near the source's shares. Those that match the mean
    # do not, but they would hide a shift from a test on few rows.
    matched = matching_shares(source, members, target.mean(axis=0))
    for shares, fewest in ((voted, 2 * _FEWEST_ROWS), (matched, _MATCHED_ROWS)):
        if (weights := _weights(members, shares, _VOTE_ERROR)) is not None:
            like = _resampled(source, weights)
            if len(like) >= fewest and not any(_moments_differ(like, target)):
                return weights
    return None


def _weights_under_shift(source: Array, partitions: list[Array], target: Array) -> Array | None:
    """The source's weights at the target's shares, in the partition that then covers it best.

    Shares are estimated in turn with the target's location and scale, which would pass for them: a
    narrow target looks like a few classes. Neighbours are found by angle, which has fewer hubs.
    """
    source, target = source - source.mean(axis=0), target - target.mean(axis=0)
    directions, found, spread = unit_rows(source), [], target.var(axis=0).sum() or 1
    products = np.float32(target[:_TESTED_ROWS] @ directions.T)
    squared_lengths = np.vecdot(source, source)[:, None]
    least_change = _VOTE_ERROR * (1 - 1 / partitions[0].shape[1])
    for members in partitions:
        shares, means = members.mean(axis=0), class_means(source, members)
        squares = class_means(squared_lengths, members)[:, 0]
        voters = min(_VOTERS, len(source) // len(shares))
        for _ in range(_ROUNDS):
            centre = shares @ means
            gain = np.sqrt(max(shares @ squares - centre @ centre, 0) / spread)
            similarity = np.float32(gain) * products + np.float32(directions @ centre)
            nearest = np.argpartition(similarity, -voters, axis=1)[:, -voters:]
            before, shares = shares, members[nearest].mean(axis=(0, 1))
            if np.abs(shares - before).sum() < _SETTLED:
                break
        weights = _weights(members, shares, least_change)
        if weights is not None and shares.max() <= _COLLAPSE:
            found.append((weights, _chamfer(source - weights @ source, target)))
    if not found:
        return None
    (weights, voted), plain = min(found, key=lambda x: x[1].mean()), _chamfer(source, target)
    # Without classes, the clusters may be mere slices of one cloud, and must prove themselves.
    accepted = _longer(plain, voted) if len(partitions) == 1 else not _longer(voted, plain)
    return weights if accepted else None
