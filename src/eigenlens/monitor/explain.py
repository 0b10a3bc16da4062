"""Sharing a row's distance among its features.

With ``P`` the inverse covariance, setting feature ``j`` to what the others predict removes
``(Pz)_j² / P_jj`` from the distance. A faulty sensor's neighbours each seem to remove nearly as
much, so the features are taken one at a time: the largest is corrected first, and the next is
credited only with what is then left.
"""

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.covariance import ShrunkCovariance
from eigenlens.monitor.rows import MonitorRows
from eigenlens.monitor.rule import AlarmRule
from eigenlens.stats.covariance import SpikedCovariance

# This many features are corrected in turn, and two more for each lag. The rest is seldom more than
# noise, and is shared in proportion to what each remaining feature would remove.
_STEPS, _STEPS_PER_LAG = 5, 2
# Below this share of its first value, what is left of a diagonal entry of P is rounding.
_LOST = 1e-13
# Pieces of this many cells stay in cache; fewer rows would not repay a product.
_PIECE_CELLS, _PIECE_ROWS = 2**15, 32


def signed_shares(
    rows: MonitorRows,
    tile: Tile,
    part: slice,
    covariance: ShrunkCovariance,
    rule: AlarmRule,
    which: Array | slice,
) -> Array:
    """Each feature's share of the distance of a tile's rows ``which``; negative where it is low.

    The cells that make a row unreadable share it equally.
    """
    block, tile = rows.preprocess(tile, part)[which], tile[which]
    missing = np.isnan(block)
    unreadable = rows.unreadable(missing)
    block[unreadable], missing[unreadable] = 0, False
    contributions = _by_pattern(
        block, missing, covariance.shrunk, _STEPS + _STEPS_PER_LAG * rule.lags
    )
    shares = (
        _over_lags(contributions.reshape(len(contributions), rule.lags + 1, -1))
        if rule.lags
        else contributions
    )
    if not rows.varying.all():
        contributions, shares = shares, np.zeros(tile.shape)
        shares[:, rows.varying] = contributions
        shares[:, ~rows.varying] = rule.change_distance * rows.constant_changes(tile, rule.rounding)
    if unreadable.any():
        shares[unreadable] = rows.unreadable_cells(
            tile[unreadable], rows.source.preprocess(tile[unreadable])
        )
    shares[~shares.any(axis=1)] = 1  # A row at the very centre.
    shares /= np.abs(shares).sum(axis=1, keepdims=True)
    return shares


def largest_shares(shares: Array, count: int) -> Array:
    """Each row's ``count`` leading features, shape (rows, 2, count): positions, then shares."""
    order = np.argsort(-np.abs(shares), axis=1, kind="stable")[:, :count]
    return np.stack([order, np.take_along_axis(shares, order, axis=1)], axis=1)


def _by_pattern(block: Array, missing: Array, covariance: SpikedCovariance, steps: int) -> Array:
    """Rows that lack the same cells are explained together, within the columns that they have."""
    if not missing.any():
        tile_size = max(_PIECE_CELLS // covariance.width, _PIECE_ROWS)
        pieces = np.array_split(block, -(-len(block) // tile_size))
        return np.concatenate(
            [_contributions(piece, covariance.precision, steps) for piece in pieces]
        )
    contributions = np.zeros_like(block)
    patterns, which = np.unique(missing, axis=0, return_inverse=True)
    for number, pattern in enumerate(patterns):
        cells = np.ix_(which.ravel() == number, ~pattern)
        marginal = covariance.marginal(~pattern) if pattern.any() else covariance
        contributions[cells] = _contributions(block[cells], marginal.precision, steps)
    return contributions


def _contributions(block: Array, precision: SpikedCovariance, steps: int) -> Array:
    """Signed contributions whose sizes add up to the distance: a Cholesky of P, pivoted per row."""
    each = np.arange(len(block))
    gradient = precision.times(block)
    remaining = np.vecdot(gradient, block)
    diagonal = np.tile(precision.diagonal, (len(block), 1))
    lost, work = _LOST * precision.diagonal, np.empty_like(block)
    factors = np.empty((len(block), min(steps, precision.width), precision.width))
    taken = []
    for step in range(factors.shape[1]):
        best = np.divide(np.square(gradient, out=work), diagonal, out=work).argmax(axis=1)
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


def _over_lags(contributions: Array) -> Array:
    """Add up each feature's lags; the largest of them gives the direction."""
    sizes = np.abs(contributions)
    leading = np.take_along_axis(contributions, sizes.argmax(axis=1, keepdims=True), axis=1)[:, 0]
    return np.copysign(sizes.sum(axis=1), leading)
