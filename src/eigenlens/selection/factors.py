"""The number of factors of a maximum-likelihood factor analysis, by Schwarz's BIC.

Each column has its own noise variance, so the count does not depend on units, and a strong
component does not shadow the weaker ones as it does in parallel analysis.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.linalg import qr

from eigenlens.core.typing import Array
from eigenlens.selection.spectra import NULL_SHARE, compact, left_pairs, noise_edge
from eigenlens.solvers.em.variational import rough_fit
from eigenlens.sources.missing import posterior_tile_size
from eigenlens.stats.covariance import conditional_draw

#: The factors end in a clear drop when the last is this many times the next eigenvalue.
CLEAR_DROP = 2.0
# A table whose rank is at most this share of what its shape allows has no noise at all.
_EXACT_SHARE = 0.5
# A column repeats another when it is this many times nearer to it than to the next, in 1 − r².
_REPEATED = 100

# The rest bound the effort and the rounding, and decide nothing.
_MOST_ROUNDS, _MOST_FACTORS, _MOST_WITH_MISSING = 10, 50, 20
_NOISE_TOLERANCE, _MOST_REFITS = 5e-3, 25
# A column's noise is kept above this share of its variance, where the subtraction still has digits.
_LEAST_NOISE = 1e-11
# The second imputation uses the noise levels that the first one revealed.
_FILL_ROUNDS = 2
# Cells drawn from the factors found so far would dilute the next one, so the draws allow for more.
# The variational fit switches off those that the observed cells do not support.
_SPARE_FACTORS = 2
# Repeated columns are sought among at most this many.
_MOST_COMPARED = 1000

Ending = Literal["exact", "clear", "gradual"]


@dataclass(frozen=True, eq=False)
class Factors:
    """The number of factors, and the table with any missing cells imputed.

    Attributes
    ----------
    ending : {"exact", "clear", "gradual"}
        After them comes nothing, a clear drop to the noise, or more structure.
    noise : (p,) array
        Each column's sum of squared noise.
    drop : float
        The last factor's eigenvalue over the next, with each column scaled by its noise.
    derived : int
        How many columns were left out because they follow from others.
    """

    count: int
    ending: Ending
    table: Array
    noise: Array
    drop: float = 1.0
    derived: int = 0


def count_factors(
    values: Array, centers: bool, independent: float, random: np.random.Generator | None = None
) -> Factors:
    """The factors of rows that are worth this many ``independent`` ones."""
    random = random or np.random.default_rng(0)
    if np.isnan(values.sum()):
        return _by_bic(values, None, centers, independent, random)
    rows, most = compact(values), min(len(values) - centers, values.shape[1])
    lengths = np.linalg.norm(rows, axis=0)
    rank = len(left_pairs(rows / lengths)[0])
    kept = _underived(values, rows / lengths, rank)
    if rank <= _EXACT_SHARE * most and rank <= most - 2 and not _binary(values).all():
        return Factors(rank, "exact", values, lengths**2, np.inf)
    if kept.all():
        return _by_bic(values, rows, centers, independent, random)
    part = _by_bic(values[:, kept], compact(rows[:, kept]), centers, independent, random)
    noise = lengths**2
    noise[kept] = part.noise
    return Factors(part.count, part.ending, values, noise, part.drop, int(np.sum(~kept)))


def _by_bic(
    values: Array, rows: Array | None, centers: bool, independent: float, rng: np.random.Generator
) -> Factors:
    """Add the factors that lower the BIC, refit the noise, and repeat until none does."""
    complete, table, width = rows is not None, values, values.shape[1]
    noise = np.ones(width) if complete else np.nanmean(values**2, axis=0)
    basis, drop = np.empty((0, 0)), 1.0
    for _ in range(_MOST_ROUNDS):
        k = basis.shape[1]
        if rows is not None and complete:
            noise = column_noise(rows, basis)[0]
        else:
            table, rows, noise = _refill(values, k, noise, centers, rng)
        squares, vectors = left_pairs(rows / np.sqrt(noise))
        # Ledermann's bound: the covariance must have more entries than the factors use up.
        if len(squares) - k < 2 or (width - k) ** 2 <= width + k:
            break
        # A factor gains n (θ − 1 − log θ) in deviance, and has a loading for each free column.
        gains = independent * (squares - 1 - np.log(squares)) * (squares > 1)
        worth = gains > (width - np.arange(len(squares))) * np.log(independent)
        count = k + int(np.count_nonzero(worth[k:-1]))
        if count == k:
            drop = float(squares[k - 1] / squares[k]) if k else 1.0
            clear = drop >= CLEAR_DROP and squares[k] <= noise_edge(independent, width)
            return Factors(k, "clear" if clear else "gradual", table, noise, drop)
        basis = vectors[:, :count]
        many = count > (_MOST_FACTORS if complete else _MOST_WITH_MISSING)
        if many and squares[count - 1] < CLEAR_DROP * squares[count]:
            break
    return Factors(basis.shape[1], "gradual", table, noise)


def _underived(values: Array, rows: Array, rank: int) -> Array:
    """A mask of the columns that do not follow from others. ``rows`` has columns of length 1.

    A column in another unit, a total or a one-hot set would each pass for a factor without noise.
    """
    width = rows.shape[1]
    kept = np.ones(width, bool)
    if 2 < width <= _MOST_COMPARED:
        apart = np.maximum(1 - np.square(rows.T @ rows), NULL_SHARE)
        np.fill_diagonal(apart, np.inf)
        nearest = np.sort(apart, axis=1)[:, : min(4, width - 1)]
        before_gap = nearest[:, :-1] * (nearest[:, 1:] > _REPEATED * nearest[:, :-1])
        repeats = apart <= before_gap.max(axis=1, keepdims=True)
        kept &= ~np.tril(repeats & repeats.T).any(axis=1)
    if rank < kept.sum() and width < len(values):
        places = np.flatnonzero(kept)
        null = np.linalg.svd(rows[:, places])[2][rank:]
        one_hot = _binary(values)[places] & (np.abs(null).max(axis=0) > np.sqrt(NULL_SHARE))
        kept[places[qr(null, mode="r", pivoting=True)[1][: len(null)]]] = False
        if np.count_nonzero(kept[places] & ~one_hot) >= 2:
            kept[places[one_hot]] = False
    return kept


def _binary(values: Array) -> Array:
    return np.asarray(((values == values.min(axis=0)) | (values == values.max(axis=0))).all(axis=0))


def column_noise(rows: Array, basis: Array) -> tuple[Array, Array]:
    """Each column's sum of squared noise under a factor model, and the refined score ``basis``.

    The likelihood is highest when a column's residual is its noise times one minus its leverage.
    Each refit solves that for the noise, and takes one power step on the rescaled columns.
    """
    totals = np.einsum("ij,ij->j", rows, rows)
    noise = totals
    for _ in range(_MOST_REFITS if basis.shape[1] else 0):
        along = basis.T @ rows
        directions = np.linalg.qr((along / np.sqrt(noise)).T)[0]
        basis = np.linalg.qr(rows @ (directions / np.sqrt(noise)[:, None]))[0]
        left = totals - np.square(basis.T @ rows).sum(axis=0)
        outside = np.maximum(1 - np.square(directions).sum(axis=1), NULL_SHARE)
        before, noise = noise, np.clip(left / outside, _LEAST_NOISE * totals, totals)
        if np.abs(noise / before - 1).max() < _NOISE_TOLERANCE:
            break
    return noise, basis


def _refill(
    values: Array, k: int, noise: Array, centers: bool, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Draw the missing cells and fit the noise in turn: the table, its compact form, the noise."""
    depth = min(k + _SPARE_FACTORS, min(values.shape) - 1)
    for _ in range(_FILL_ROUNDS if k else 1):
        deviations = np.sqrt(noise / noise.max())
        latent = rough_fit(white := values / deviations, depth).model
        blocks = np.array_split(white, -(-len(white) // posterior_tile_size(len(noise), depth)))
        table = np.vstack([conditional_draw(latent, x, random) for x in blocks]) * deviations
        table -= table.mean(axis=0) * centers
        rows = compact(table)
        noise = column_noise(rows, left_pairs(rows / np.sqrt(noise))[1][:, :k])[0]
    return table, rows, noise
