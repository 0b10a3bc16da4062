"""Sharing a row's distance among its features.

With ``P`` the inverse covariance, setting feature ``j`` to what the others predict removes
``(Pz)_j² / P_jj`` from the distance. A faulty sensor's neighbours each seem to remove nearly as
much, so the features are taken one at a time: the largest is corrected first, and the next is
credited only with what is then left.

Features that moved together excuse each other in that way. So those that are far out by themselves
are corrected first, and share what that removes by their squared standard scores. Together they get
at least the largest of those, the first term of the decomposition of Mason, Tracy and Young (1995).
"""

import numpy as np

from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.baseline import MEAN, ROW, SPREAD, TAIL, Baseline, Judgement
from eigenlens.monitor.mixture import Nearest
from eigenlens.monitor.rows import MonitorRows
from eigenlens.sources import tiles
from eigenlens.stats.covariance import SpikedCovariance

# This many features are corrected in turn, and two more for each lag. The rest is seldom more than
# noise, and is shared in proportion to what each remaining feature would remove.
_STEPS, _STEPS_PER_LAG = 5, 2
# A feature is far out at this standard score, and others are with it at this share of its square.
_FAR, _TOGETHER = 5.0, 0.4
# Below this share of its first value, what is left of a diagonal entry of P is rounding.
_LOST = 1e-13
# Pieces of this many cells stay in cache; fewer rows would not repay a product.
_PIECE_CELLS, _PIECE_ROWS = 2**15, 32


def signed_shares(
    baseline: Baseline, rows: MonitorRows, window: Tile, found: Judgement, which: Array
) -> Array:
    """Each feature's share of the score of a window's rows ``which``; negative where it is low.

    The chart that gave the score is explained. The cells that make a row unreadable share it
    equally.
    """
    chart = (baseline.weights[:, None] * found.charts[:, which]).argmax(axis=0)
    shares = np.zeros((len(which), found.levels.shape[1]))
    steps = _STEPS + _STEPS_PER_LAG * rows.lags

    def share_out(among: Array, nearest: Nearest, covariance: SpikedCovariance) -> None:
        if among.any():
            own = which[among]
            parts = _by_pattern(nearest.residuals[own], nearest.free[own], covariance, steps)
            shares[among] = _over_lags(parts, shares.shape[1])

    # A broken relation is explained without the trends, which would put the blame on followers.
    related = 2 * found.steady[which] > found.charts[ROW, which]
    related = (related | (chart == SPREAD)) & (baseline.drift is not None)
    for label, mode in enumerate(baseline.mixture):
        own = (found.nearest.labels[which] == label) & ((chart == ROW) | (chart == SPREAD))
        share_out(own & ~related, found.nearest, mode.covariance)
        share_out(own & related, found.nearest, baseline.steady_covariances[label])
    if baseline.mean is not None and found.mean is not None:
        share_out(chart == MEAN, found.mean, baseline.mean.covariance)
    if (tails := baseline.tails) is not None:
        own = np.flatnonzero(chart == TAIL)
        parts = _far_parts(tails.surprises(found.levels[which[own]]) * tails.signs)
        np.add.at(shares, np.ix_(own, tails.columns), baseline.weights[TAIL] * parts)
    if not rows.varying.all():
        varying, shares = shares, np.zeros((len(which), len(rows.varying)))
        shares[:, rows.varying] = varying
    if found.changes is not None:
        changes = found.changes[which]
        shares = np.where(changes == 0, shares, baseline.rule.change_distance * changes)
    if (unreadable := found.unreadable[which]).any():
        tile = window[which[unreadable]]
        bad = rows.bad_cells(tile, rows.source.preprocess(tile))
        shares[unreadable] = np.where(
            bad.any(axis=1, keepdims=True), bad, np.isnan(tiles.dense(tile))
        )
    shares[~shares.any(axis=1)] = 1  # A row at the very centre.
    shares /= np.abs(shares).sum(axis=1, keepdims=True)
    return shares


def largest_shares(shares: Array, count: int) -> Array:
    """Each row's ``count`` leading features, shape (rows, 2, count): positions, then shares."""
    order = np.argsort(-np.abs(shares), axis=1, kind="stable")[:, :count]
    return np.stack([order, np.take_along_axis(shares, order, axis=1)], axis=1)


def _by_pattern(block: Array, free: Array, covariance: SpikedCovariance, steps: int) -> Array:
    """Rows that lack the same cells are explained together, within the columns that they have."""
    if not free.any():
        tile_size = max(_PIECE_CELLS // covariance.width, _PIECE_ROWS)
        pieces = np.array_split(block, -(-len(block) // tile_size))
        return np.concatenate([_explained(piece, covariance, steps) for piece in pieces])
    contributions = np.zeros_like(block)
    patterns, which = np.unique(free, axis=0, return_inverse=True)
    for number in np.flatnonzero(~patterns.all(axis=1)):
        cells = np.ix_(which.ravel() == number, ~patterns[number])
        marginal = covariance.marginal(~patterns[number]) if patterns[number].any() else covariance
        contributions[cells] = _explained(block[cells], marginal, steps)
    return contributions


def _explained(block: Array, covariance: SpikedCovariance, steps: int) -> Array:
    """The contributions, with the features that are far out by themselves credited first."""
    scores = block / np.sqrt(covariance.diagonal)
    far = np.flatnonzero((np.abs(scores) > _FAR).any(axis=1))
    first = _far_parts(scores[far])
    contributions = _contributions(block, covariance.precision, steps, far, first != 0)
    if len(far):
        sizes, alone = np.abs(contributions[far]), np.abs(first).sum(axis=1, keepdims=True)
        total, rest = sizes.sum(axis=1, keepdims=True), np.where(first == 0, contributions[far], 0)
        others = np.abs(rest).sum(axis=1, keepdims=True)
        pooled = np.maximum(total - others, alone)
        rest *= safe_divide(np.maximum(total - pooled, 0), others)
        contributions[far] = first * (pooled / alone) + rest
    return contributions


def _far_parts(scores: Array) -> Array:
    """Each row's largest squared score, shared among the scores that come near it, with signs."""
    squares = np.square(scores)
    largest = squares.max(axis=1, keepdims=True)
    squares[squares < _TOGETHER * largest] = 0
    return np.copysign(squares * (largest / squares.sum(axis=1, keepdims=True)), scores)


def _contributions(
    block: Array, precision: SpikedCovariance, steps: int, far: Array, first: Array
) -> Array:
    """Signed contributions whose sizes add up to the distance: a Cholesky of P, pivoted per row.

    In the rows ``far``, the features in the mask ``first`` are taken before the others.
    """
    each = np.arange(len(block))
    gradient = precision.times(block)
    remaining = np.vecdot(gradient, block)
    diagonal = np.tile(precision.diagonal, (len(block), 1))
    lost, work = _LOST * precision.diagonal, np.empty_like(block)
    factors = np.empty((len(block), min(steps, precision.width), precision.width))
    taken = []
    for step in range(factors.shape[1]):
        best = np.divide(np.square(gradient, out=work), diagonal, out=work).argmax(axis=1)
        if len(far):
            waiting = work[far] * first
            best[far] = np.where(waiting.any(axis=1), waiting.argmax(axis=1), best[far])
        root = np.sqrt(diagonal[each, best])
        factor = precision.rows(best)
        if step:
            factor -= (factors[each, None, :step, best] @ factors[:, :step])[:, 0]
        factor /= root[:, None]
        factors[:, step] = factor
        size = gradient[each, best] / root
        taken.append((best, size * np.abs(size)))
        gradient -= np.multiply(factor, size[:, None], out=work)
        diagonal -= np.square(factor, out=work)
        diagonal[each, best] = np.inf
        np.copyto(diagonal, np.inf, where=diagonal < lost)
        remaining -= size * size
    contributions = np.divide(np.square(gradient, out=work), diagonal, out=work)
    total = contributions.sum(axis=1)
    contributions *= (np.maximum(remaining, 0) / np.where(total > 0, total, np.inf))[:, None]
    np.copysign(contributions, gradient, out=contributions)
    for best, size in taken:
        contributions[each, best] += size
    return contributions


def _over_lags(contributions: Array, width: int) -> Array:
    """Add up each feature's lags; the largest of them gives the direction."""
    if contributions.shape[1] == width:
        return contributions
    contributions = contributions.reshape(len(contributions), -1, width)
    sizes = np.abs(contributions)
    leading = np.take_along_axis(contributions, sizes.argmax(axis=1, keepdims=True), axis=1)[:, 0]
    return np.copysign(sizes.sum(axis=1), leading)
