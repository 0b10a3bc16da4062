"""Leading eigenpairs of any symmetric positive semi-definite operator, by block Krylov."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eigenlens.core.linalg import orthonormal_rows, random_rows
from eigenlens.core.typing import Array
from eigenlens.stats.spectrum import EPS

#: Takes vectors as rows and returns their images as rows.
Operator = Callable[[Array], Array]

# The basis grows to this many blocks, then shrinks to its best few. More blocks converge in
# fewer products, but the small eigenproblem grows with their cube.
_MOST_BLOCKS = 10
_MOST_VECTORS = 400
_KEPT_BLOCKS = 3
# A residual is as small as it can get below this many roundings of the largest eigenvalue, or
# once it stops falling below the second bound, which allows for the small eigenproblem's error.
_ROUNDINGS, _STALLED_ROUNDINGS = 4, 200
# This many pairs after the wanted ones must have converged too, or be clearly smaller.
_RIVALS = 3
# Far more than any spectrum has needed; it only keeps a fault from looping for ever.
_MOST_STEPS = 2000


@dataclass(frozen=True, eq=False)
class Eigenpairs:
    """Descending eigenvalues, their vectors as rows, and each value's estimated error."""

    values: Array
    vectors: Array
    errors: Array


def block_width(k: int) -> int:
    """Vectors per block: wider than ``k``, so that no copy of a tied eigenvalue is missed."""
    return -(-(k + max(6, k // 4)) // 8) * 8


def block_krylov(
    operator: Operator,
    size: int,
    k: int,
    tolerance: float,
    *,
    rounding: float = EPS,
    budget: float = _MOST_STEPS,
    locked: Eigenpairs | None = None,
    span: float = 0.0,
    start: Array | None = None,
) -> Eigenpairs | None:
    """The ``k`` leading eigenpairs, or None if ``budget`` products were not enough.

    Each step adds the residuals of the Ritz vectors that have not converged, which spans the
    same space as block Lanczos and makes restarting trivial.

    Parameters
    ----------
    tolerance
        Relative error allowed in the values; residuals go below its root. 0 iterates to rounding.
    rounding
        The relative precision of ``operator``.
    locked
        Larger eigenpairs already found. The search stays orthogonal to them.
    span
        Return only the pairs whose value is at least this share of the first.
    start
        Rows that lie near the answer, such as that of a neighbouring problem.
    """
    outside = () if locked is None else (locked.vectors,)
    room = size - sum(map(len, outside))
    width = min(block_width(k), room)
    most = min(room, max((_KEPT_BLOCKS + 2) * width, min(_MOST_BLOCKS * width, _MOST_VECTORS)))
    basis, images, small = np.empty((most, size)), np.empty((most, size)), np.zeros((most, most))
    block = np.empty((0, size)) if start is None else orthonormal_rows(start[:width], *outside)
    block = np.vstack([block, random_rows(width - len(block), size, *outside, block)])
    used, shortest = 0, np.full(width, np.inf)
    for _ in range(int(min(budget, _MOST_STEPS))):
        new = slice(used, used + len(block))
        used = new.stop
        basis[new], images[new] = block, operator(block)
        for known in outside:
            images[new] -= (images[new] @ known.T) @ known
        small[new, :used] = images[new] @ basis[:used].T
        values, mix = np.linalg.eigh(small[:used, :used])
        values, mix = values[::-1], np.ascontiguousarray(mix.T[::-1])
        residuals = mix[:width] @ images[:used]
        residuals -= (residuals @ basis[:used].T) @ basis[:used]
        lengths = np.sqrt(np.vecdot(residuals, residuals))

        top = max(values[0], 0.0)
        largest = top if locked is None else locked.values[0]
        noise = rounding * max(np.sqrt(top * largest), rounding * largest)
        errors = _value_errors(values[:width], lengths)
        done = (errors <= tolerance * values[:width]) & (
            lengths <= np.sqrt(tolerance) * values[:width]
        )
        done |= lengths <= _ROUNDINGS * noise
        done |= (lengths <= _STALLED_ROUNDINGS * EPS * top) & (lengths >= shortest)
        shortest = np.minimum(shortest, lengths)
        wanted = max(1, int(np.count_nonzero(values[:k] >= span * top))) if span else k
        # In a near-tie, the vector that converges first need not be that of the largest value.
        rivals = slice(wanted, min(wanted + _RIVALS, width))
        behind = done[rivals] | (values[rivals] + 2 * errors[rivals] <= values[wanted - 1])
        if (done[:wanted].all() and behind.all()) or used == room:
            return Eigenpairs(values[:wanted], mix[:wanted] @ basis[:used], errors[:wanted] + noise)

        block = orthonormal_rows(residuals[~done], *outside, basis[:used])[: room - used]
        if not len(block):
            block = random_rows(1, size, *outside, basis[:used])
        if used + len(block) > most:
            best = mix[: _KEPT_BLOCKS * width]
            basis[: len(best)], images[: len(best)] = best @ basis[:used], best @ images[:used]
            used = len(best)
            small[:used, :used] = np.diag(values[:used])
    return None


def _value_errors(values: Array, residuals: Array) -> Array:
    """The bound ``r² / gap``, or ``r`` where there is no gap.

    The gap runs to the block's last Ritz value, not beyond: a cluster wider than the block would
    otherwise look like a clear gap.
    """
    gaps = values - (values[-1] + residuals[-1])
    return np.asarray(residuals**2 / np.maximum(gaps, np.maximum(residuals, np.finfo(float).tiny)))
