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
from scipy import special

from eigenlens.core.linalg import safe_divide
from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.baseline import MEAN, ROW, SCORE, SPREAD, Baseline, Judgement
from eigenlens.monitor.mixture import Nearest
from eigenlens.monitor.rows import MonitorRows
from eigenlens.sources import tiles
from eigenlens.stats.covariance import SpikedCovariance

# At most this many features are corrected in turn, and two more for each lag.
_STEPS, _STEPS_PER_LAG = 5, 2
# That stops once neither the largest part nor the whole is significant at this level.
_LEVEL = 0.05
# A feature is far out at this standard score, and others are with it at this share of its square.
_FAR, _TOGETHER = 8.0, 0.4
# Below this share of its first value, what is left of a diagonal entry of P is rounding.
_LOST = 1e-13


def signed_shares(
    baseline: Baseline, rows: MonitorRows, window: Tile, found: Judgement, which: Array
) -> Array:
    """Each feature's share of the score of a window's rows ``which``; negative where it is low.

    The chart that gave the score is explained, unless only a fence raised the alarm. The cells that
    make a row unreadable share it equally.
    """
    weighted = baseline.weights[:, None] * found.charts[:, which]
    chart, shares = weighted.argmax(axis=0), np.zeros((len(which), len(rows.spread)))

    def share_out(among: Array, nearest: Nearest, covariance: SpikedCovariance) -> None:
        if len(own := which[among]):
            steps = _STEPS + _STEPS_PER_LAG * rows.lags
            parts = _by_pattern(nearest.residuals[own], nearest.free[own], covariance, steps)
            shares[among] = _over_lags(parts, shares.shape[1])

    # A broken relation is explained without the trends, which would put the blame on followers.
    related = (2 * found.steady[which] > found.charts[ROW, which]) | (chart == SPREAD)
    for label, mode in enumerate(baseline.mixture):
        own = (found.nearest.labels[which] == label) & (chart != MEAN)
        share_out(own & ~related, found.nearest, mode.covariance)
        share_out(own & related, found.nearest, baseline.steady_covariances[label])
    if baseline.smoothing is not None and found.mean is not None:
        share_out(chart == MEAN, found.mean, baseline.smoothing.mean.covariance)
    if found.breaches is not None:
        breaches, limit = found.breaches[which], baseline.rule.limit
        shares[breaches.any(axis=1) & (weighted.max(axis=0) <= limit)] = 0
        shares = np.where(breaches, breaches * (np.abs(shares) + limit), shares)
    if found.moves is not None:
        varying, shares = shares, np.empty((len(which), len(rows.varying)))
        shares[:, rows.varying] = varying
        shares[:, ~rows.varying] = baseline.rule.change_distance * found.moves[which]
    if (unreadable := found.statistics[SCORE, which] == np.inf).any():
        tile = window[which[unreadable]]
        bad, missing = (
            rows.bad_cells(tile, rows.source.preprocess(tile)),
            np.isnan(tiles.dense(tile)),
        )
        shares[unreadable] = np.where(bad.any(axis=1, keepdims=True), bad, missing)
    totals = np.abs(shares).sum(axis=1)
    shares[totals == 0], totals[totals == 0] = 1, shares.shape[1]  # A row at the very centre.
    shares /= totals[:, None]
    return shares


def _by_pattern(block: Array, free: Array, covariance: SpikedCovariance, steps: int) -> Array:
    """Rows that lack the same cells are explained together, within the columns that they have."""
    if not free.any():
        return _contributions(block, covariance, steps)
    contributions = np.zeros_like(block)
    patterns, which = np.unique(free, axis=0, return_inverse=True)
    for number in np.flatnonzero(~patterns.all(axis=1)):
        cells = np.ix_(which.ravel() == number, ~patterns[number])
        marginal = covariance.marginal(~patterns[number]) if patterns[number].any() else covariance
        contributions[cells] = _contributions(block[cells], marginal, steps)
    return contributions


def _contributions(block: Array, covariance: SpikedCovariance, steps: int) -> Array:
    """Signed parts whose sizes add up to the distance, with the far features credited first."""
    first = np.zeros(block.shape, bool)
    far = np.flatnonzero((np.abs(block) > _FAR * np.sqrt(covariance.diagonal)).any(axis=1))
    squares = np.square(block[far]) / covariance.diagonal
    largest = squares.max(axis=1, keepdims=True)
    first[far] = together = squares >= _TOGETHER * largest
    contributions = _in_turn(block, covariance.precision, steps, first)
    rest, squares = np.where(together, 0, contributions[far]), squares * together
    total, others = (np.abs(x).sum(axis=1, keepdims=True) for x in (contributions[far], rest))
    pooled = np.maximum(total - others, largest)
    rest *= safe_divide(np.maximum(total - pooled, 0), others)
    squares *= pooled / squares.sum(axis=1, keepdims=True)
    contributions[far] = rest + np.copysign(squares, block[far])
    return contributions


def _in_turn(block: Array, precision: SpikedCovariance, steps: int, first: Array) -> Array:
    """A Cholesky factorisation of P, pivoted for each row, and on its ``first`` features first.

    Each step credits one feature, and shares the rest in proportion to what each other would
    remove. Only the rows in which that rest may matter go on to the next.
    """
    width, rows, gradient = precision.width, np.arange(len(block)), precision.times(block)
    remaining, diagonal = np.vecdot(gradient, block), precision.diagonal[None]
    part_limit, whole_limit = special.chdtri([1, width], [_LEVEL / width, _LEVEL])
    contributions, taken = block, np.zeros(block.shape, bool)
    factors: list[Array] = []
    for step in range(min(steps, width)):
        parts, each = np.square(gradient) / diagonal, np.arange(len(rows))
        best, waiting = parts.argmax(axis=1), np.flatnonzero(first.any(axis=1))
        best[waiting] = np.where(first[waiting], parts[waiting], -1).argmax(axis=1)
        size, parts[each, best] = parts[each, best], 0
        more = (size > part_limit) | (remaining > whole_limit)
        more[waiting], remaining = True, np.maximum(remaining - size, 0)
        parts *= safe_divide(remaining, parts.sum(axis=1))[:, None]
        parts[each, best] = size
        np.copysign(parts, gradient, out=parts)
        if step:
            contributions[rows] = np.where(taken, contributions[rows], parts)
        else:
            contributions = parts
        if not (more := more & (size > 0)).any():
            break
        diagonal = np.broadcast_to(diagonal, parts.shape)
        rows, best, remaining, gradient, diagonal, first, taken, *factors = (
            x[more] for x in (rows, best, remaining, gradient, diagonal, first, taken, *factors)
        )
        pivot, factor = (np.arange(len(rows)), best), precision.rows(best)
        for earlier in factors:
            factor -= earlier[pivot][:, None] * earlier
        root = np.sqrt(diagonal[pivot])[:, None]
        factors.append(factor := factor / root)
        gradient -= factor * (gradient[pivot][:, None] / root)
        diagonal -= np.square(factor)
        first[pivot], taken[pivot] = False, True
        diagonal[taken | (diagonal < _LOST * precision.diagonal)] = np.inf
    return contributions


def _over_lags(contributions: Array, width: int) -> Array:
    """Add up each feature's lags; the largest of them gives the direction."""
    if contributions.shape[1] == width:
        return contributions
    contributions = contributions.reshape(len(contributions), -1, width)
    sizes = np.abs(contributions)
    leading = np.take_along_axis(contributions, sizes.argmax(axis=1, keepdims=True), axis=1)[:, 0]
    return np.copysign(sizes.sum(axis=1), leading)
