"""How many components must be removed before only noise is left, each column at its own level.

Most rules for k assume equal noise in all columns, which standardising alone destroys. Here the
columns are divided by their own noise deviation, fitted as in factor analysis, and the next
eigenvalue is compared with the largest that noise can give. The count does not depend on units.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from eigenlens.core.typing import Array
from eigenlens.selection.spectra import (
    NULL_SHARE,
    compact,
    left_pairs,
    noise_edge,
    tracy_widom_margin,
)
from eigenlens.solvers.em import rough_fit
from eigenlens.sources.missing import posterior_tile_size
from eigenlens.stats.covariance import conditional_draw

# With very many rows any flaw in the model is significant, so a component must also exceed the
# mean of the remaining eigenvalues by this factor.
_LEAST_EXCESS = 1.2
# The degrees of freedom that estimating each column's noise takes off both sides of the table. Set
# by simulation: the edge then lies above the 99% point for tables from 6 x 7 up.
_SPENT = 1.5
# The floor is clear when the last component is this many times the eigenvalue after it.
_CLEAR_GAP = 1.5
# Data whose rank is at most this share of what its shape allows has no noise at all.
_EXACT_SHARE = 0.75
# A spectrum that still yields components after this many rounds, or this many of them without a
# gap, has no floor.
_MOST_ROUNDS, _MANY, _MANY_WITH_MISSING = 10, 50, 20
# Noise variances are refitted until they change by less than this, far below _LEAST_EXCESS.
_NOISE_TOLERANCE, _MOST_REFITS = 5e-3, 25
# A column's noise is kept above this share of its variance, where the subtraction still has digits.
_LEAST_NOISE = 1e-11
# A row's share of a component is capped at the first number, unless the component exceeds the limit
# by the second.
_ROW_SHARE, _UNDENIABLE = 0.1, 3
# A row's noise is estimated from its residual after the candidate components, which is taken to
# hold at least this fraction of it.
_LEAST_LEFT = 0.25
# Candidates that are noise themselves make the residual too small, by at most this factor.
_HIDDEN_NOISE = 2
# The second filling of the missing cells uses the noise levels that the first one revealed.
_FILL_ROUNDS = 2

Ending = Literal["exact", "clear", "gradual", "saturated"]


@dataclass(frozen=True, eq=False)
class NoiseFloor:
    """The components above the noise, how they end, and the table with any missing cells imputed.

    They end in no noise at all, in a clear gap, gradually, or not before the columns run out.
    ``noise`` is each column's sum of squared noise, and ``gap`` the ratio of the last component to
    the next eigenvalue.
    """

    count: int
    ending: Ending
    table: Array
    noise: Array
    gap: float = 1.0

    @property
    def sharp(self) -> bool:
        """Whether the count leaves no room for judgement."""
        return self.ending in ("exact", "clear")


def find_floor(values: Array, centers: bool, random: np.random.Generator) -> NoiseFloor:
    """Remove components, a few at a time, until the next one is within the noise."""
    complete = not np.isnan(values.sum())
    table, width = values, values.shape[1]
    most = min(len(values) - centers, width)
    rows = compact(values) if complete else values[:most]
    noise = np.ones(width) if complete else np.nanmean(values**2, axis=0)
    basis, gap = np.empty((len(rows), 0)), np.inf
    for _ in range(_MOST_ROUNDS):
        k = basis.shape[1]
        if complete:
            noise = column_noise(rows, basis)[0]
        else:
            table, rows, noise = _refill(values, k, noise, centers, random)
        white = rows / np.sqrt(noise)
        squares, vectors = left_pairs(white)
        if k == 0 and len(squares) <= min(most - 2, _EXACT_SHARE * most):
            return NoiseFloor(len(squares), "exact", table, noise, np.inf)
        # Factors are identified only while the covariance has more entries than they use up.
        if len(squares) - k < 2 or (k and (width - k) ** 2 <= width + k):
            return NoiseFloor(k, "saturated", table, noise)
        tied = (most - len(squares)) * (width < len(values))
        shape = len(values) - centers - k, width - tied - k
        axes = (white / np.sqrt(noise)).T @ (vectors / squares)
        count = k + _above_noise(table, noise, axes, squares, k, shape)
        if count == k:
            return NoiseFloor(k, "clear" if gap >= _CLEAR_GAP else "gradual", table, noise, gap)
        basis, gap = vectors[:, :count], squares[count - 1] / squares[count]
        if count > (_MANY if complete else _MANY_WITH_MISSING) and gap < _CLEAR_GAP:
            break
    return NoiseFloor(basis.shape[1], "gradual", table, noise)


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


def _above_noise(
    table: Array, noise: Array, axes: Array, squares: Array, k: int, shape: tuple[int, int]
) -> int:
    """How many components after the first ``k`` are too large for noise of this ``shape``.

    ``table @ axes`` gives the scores of the components, each with length 1.
    """
    rest = squares[k:]
    edge = np.sqrt(np.maximum(np.subtract(shape, _SPENT), 0.5)).sum() ** 2 * tracy_widom_margin(
        *shape
    )
    level = rest.sum() / np.prod(shape)
    limit = max(level * edge, _LEAST_EXCESS * rest.mean())
    candidates = int(np.count_nonzero(rest[:-1] > limit))
    if not candidates:
        return 0
    shares = np.square(table @ axes[:, : k + candidates])
    energies = np.einsum("ij,ij,j->i", table, table, 1 / noise) - shares @ squares[: k + candidates]
    columns = max(shape[1] - candidates, 1)
    variances = np.maximum(energies, 0) / (
        np.maximum(1 - shares.sum(axis=1), _LEAST_LEFT) * columns
    )
    level = min(level, _HIDDEN_NOISE * variances.mean())
    limit = max(limit, level * edge * _uneven_rows(variances, columns))
    # Rare values that meet in a row by chance make a component too, but never a large one.
    cap = max(_ROW_SHARE, 4 * np.log(len(table)) / len(table))
    spread = np.maximum(np.minimum(shares[:, k:], cap).sum(axis=0), 1 / _UNDENIABLE)
    return int(np.flatnonzero(rest[:candidates] * spread > limit).max(initial=-1)) + 1


def _uneven_rows(energies: Array, columns: int) -> float:
    """The factor by which rows of unequal noise, or heavy tails, raise the edge of the noise."""
    relative = energies / (energies.mean() or 1.0)
    # Rows of equal noise differ too, by chance; only the spread beyond that is real.
    expected = 2 / columns
    if relative.var() <= expected:
        return 1.0
    variances = 1 + (relative - 1) * np.sqrt(1 - expected / relative.var())
    return noise_edge(variances, columns) / float(np.sqrt([len(energies), columns]).sum() ** 2)


def _refill(
    values: Array, k: int, noise: Array, centers: bool, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Impute and fit the noise in turn. Returns the table, its compact form, and the noise."""
    for _ in range(_FILL_ROUNDS if k else 1):
        table = _filled(values, k, noise, centers, random)
        rows = compact(table)
        noise = column_noise(rows, left_pairs(rows / np.sqrt(noise))[1][:, :k])[0]
    return table, rows, noise


def _filled(values: Array, k: int, noise: Array, centers: bool, rng: np.random.Generator) -> Array:
    """The table with each missing cell drawn from a model of ``k`` components, adding no other."""
    deviations = np.sqrt(noise / noise.max())
    white = values / deviations
    latent = rough_fit(white, k, centers).latent
    tile_size = posterior_tile_size(white.shape[1], k)
    for start in range(0, len(white), tile_size):
        block = white[start : start + tile_size]
        block[:] = conditional_draw(latent, block, rng)
    white *= deviations
    return white - white.mean(axis=0) if centers else white
