"""Sharing a row's distance among its features.

With ``P`` the inverse covariance, setting feature ``j`` to what the others predict removes
``(Pz)_j² / P_jj`` from the distance. A faulty sensor's neighbours each seem to remove nearly as
much, so the features are taken one at a time: the largest is corrected first, and the next is
credited only with what is then left.
"""

import numpy as np

from eigenlens.core.typing import Array, Tile
from eigenlens.monitor.ellipsoid import DISTANCE, Ellipsoid
from eigenlens.monitor.rows import Rows
from eigenlens.monitor.rule import Rule

# This many features are corrected in turn, and two more for each lag. The rest is seldom more than
# noise, and is shared in proportion to what each remaining feature would remove.
_STEPS, _STEPS_PER_LAG = 5, 2
# Below this share of its first value, what is left of a diagonal entry of P is rounding.
_LOST = 1e-13


def signed_shares(
    rows: Rows, tile: Tile, part: slice, ellipsoid: Ellipsoid, rule: Rule, which: Array | slice
) -> Array:
    """Each feature's share of the distance of a tile's rows ``which``; negative where it is low.

    The cells that make a row unreadable share it equally.
    """
    block, tile = rows.block(tile, part)[which], tile[which]
    missing = np.isnan(block)
    unreadable = rows.unreadable(missing)
    block[unreadable], missing[unreadable] = 0, False
    found = _by_pattern(block, missing, ellipsoid, _STEPS + _STEPS_PER_LAG * rule.lags)
    shares = np.zeros(tile.shape)
    shares[:, rows.varying] = _over_lags(found.reshape(len(found), rule.lags + 1, -1))
    shares[:, ~rows.varying] = rule.move_distance * rows.moves(tile, rule.rounding)
    if unreadable.any():
        shares[unreadable] = rows.faults(tile[unreadable], rows.source.block(tile[unreadable]))
    shares[~shares.any(axis=1)] = 1  # A row at the very centre.
    return shares / np.abs(shares).sum(axis=1, keepdims=True)


def largest_shares(shares: Array, count: int) -> Array:
    """Each row's ``count`` leading features, shape (rows, 2, count): positions, then shares."""
    order = np.argsort(-np.abs(shares), axis=1, kind="stable")[:, :count]
    return np.stack([order, np.take_along_axis(shares, order, axis=1)], axis=1)


def _by_pattern(block: Array, missing: Array, ellipsoid: Ellipsoid, steps: int) -> Array:
    """Rows that lack the same cells are explained together, within the columns that they have."""
    if not missing.any():
        return _contributions(block, ellipsoid, steps)
    found = np.zeros_like(block)
    patterns, which = np.unique(missing, axis=0, return_inverse=True)
    for number, pattern in enumerate(patterns):
        cells = np.ix_(which.ravel() == number, ~pattern)
        seen = ellipsoid.marginal(~pattern) if pattern.any() else ellipsoid
        found[cells] = _contributions(block[cells], seen, steps)
    return found


def _contributions(block: Array, ellipsoid: Ellipsoid, steps: int) -> Array:
    """Signed contributions whose sizes add up to the distance: a Cholesky of P, pivoted per row."""
    each = np.arange(len(block))
    pull = ellipsoid.precision_times(block)
    diagonal = np.tile(ellipsoid.precision_diagonal, (len(block), 1))
    found = np.zeros_like(block)
    factors: list[Array] = []
    for _ in range(min(steps, ellipsoid.width)):
        best = np.argmax(pull * pull / diagonal, axis=1)
        root = np.sqrt(diagonal[each, best])
        factor = ellipsoid.precision_rows(best)
        for earlier in factors:
            factor -= earlier * earlier[each, best, None]
        factor /= root[:, None]
        size = pull[each, best] / root
        found[each, best] += size * np.abs(size)
        pull -= factor * size[:, None]
        diagonal -= factor * factor
        diagonal[each, best] = np.inf
        diagonal[diagonal < _LOST * ellipsoid.precision_diagonal] = np.inf
        factors.append(factor)
    left = np.maximum(ellipsoid.distances(block)[DISTANCE] - np.abs(found).sum(axis=1), 0)
    rest = pull * np.abs(pull) / diagonal
    total = np.abs(rest).sum(axis=1)
    return found + rest * (left / np.where(total > 0, total, np.inf))[:, None]


def _over_lags(found: Array) -> Array:
    """Add up each feature's lags; the largest of them gives the direction."""
    sizes = np.abs(found)
    leading = np.take_along_axis(found, sizes.argmax(axis=1, keepdims=True), axis=1)[:, 0]
    return np.copysign(sizes.sum(axis=1), leading)
