"""Leading eigenpairs of any symmetric positive semi-definite operator, by block Lanczos.

The basis is kept orthogonal in full, and restarted thickly (Wu and Simon, 2000). A wide block
needs the fewest products, and a narrow one the least arithmetic.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from eigenlens.core.linalg import orthonormal_rows, random_rows
from eigenlens.core.typing import Array
from eigenlens.stats.spectrum import EPS

#: Takes vectors as rows and returns their images as rows.
Operator = Callable[[Array], Array]

# A residual is as small as it can get below this many roundings of the largest eigenvalue.
_ROUNDINGS = 4
# This many pairs after the wanted ones must have converged too, or be clearly smaller.
_RIVALS = 3
# A block shows at most as many of a cluster's values as it is wide. So that many in a row must
# spread over this many residuals, or more of them could be hidden.
_RESOLVED = 30
# Between restarts the basis grows by at least this many vectors.
_LEAST_GROWTH = 96
# A block whose unit rows have a Gram eigenvalue below this many roundings needs a QR factorisation.
_DEPENDENT_ROUNDINGS = 1e5
# Far more than any spectrum has needed; it only keeps a fault from looping for ever.
_MOST_STEPS = 20_000


class Eigenpairs(NamedTuple):
    """Descending eigenvalues, their vectors as rows, and each value's estimated error."""

    values: Array
    vectors: Array
    errors: Array


def block_width(k: int) -> int:
    """A block that is wider than ``k``, and so misses no copy of a tied eigenvalue."""
    return -(-(k + max(6, k // 4)) // 8) * 8


def basis_sizes(k: int, width: int) -> tuple[int, int]:
    """How many vectors a restart keeps, and how many the basis holds at most."""
    kept = k + max(2 * width, k // 2)
    return kept, kept + max(2 * width, 5 * k // 2, _LEAST_GROWTH)


def block_krylov(
    operator: Operator,
    size: int,
    k: int,
    tolerance: float,
    *,
    width: int | None = None,
    rounding: float = EPS,
    single: bool = False,
    budget: float = _MOST_STEPS,
    locked: Eigenpairs | None = None,
    span: float = 0.0,
    start: Array | None = None,
) -> Eigenpairs | None:
    """The ``k`` leading eigenpairs, or None if ``budget`` products were not enough.

    Values are right to ``tolerance``, and residuals to its root; 0 iterates to ``rounding``, the
    operator's relative precision. If a block of ``width`` (at least 2) turns out to be filled by a
    tie, the search starts again with ``block_width(k)``. ``single`` holds the basis in float32.

    The search begins near the rows of ``start``, and stays orthogonal to the larger pairs in
    ``locked``. It returns only the values that are at least ``span`` times the first.
    """
    outside = () if locked is None else (locked.vectors,)
    room = size - sum(map(len, outside))
    width = min(width or block_width(k), room)
    kept, most = basis_sizes(k, width)
    most = min(most, room)
    basis = np.empty((most, size), np.float32 if single else np.float64)
    small = np.zeros((most, most))
    block = np.empty((0, size)) if start is None else orthonormal_rows(start[:width], *outside)
    block = np.vstack([block, random_rows(width - len(block), size, *outside, block)])
    # ``coupled`` is where the vectors begin that the newest block's images have a part in.
    used, coupled, due = 0, 0, k if width > k else 2 * (k + width)
    for step in range(1, int(min(budget, _MOST_STEPS)) + 1):
        new = slice(used, used + len(block))
        used, basis[new] = new.stop, block
        images = np.asarray(operator(basis[new]), basis.dtype)
        parts = images @ basis[coupled:used].T
        small[new, coupled:used] = parts
        images = images - parts @ basis[coupled:used]
        block = _next_block(images, min(width, room - used), *outside, basis[:used])
        coupled, full = new.start, used + len(block) > most
        if used < due and len(block) and not full:
            continue

        values, mix = np.linalg.eigh(small[:used, :used])
        values, mix = values[::-1], mix.T[::-1]
        residuals = mix[: k + width, new] @ (images @ block.T)
        lengths = np.sqrt(np.vecdot(residuals, residuals))
        top = max(values[0], 0.0)
        largest = top if locked is None else locked.values[0]
        noise = rounding * max(np.sqrt(top * largest), rounding * largest)
        wanted = max(1, int(np.count_nonzero(values[:k] >= span * top))) if span else k
        errors, settled, tied = _judged(values, lengths, wanted, width, tolerance, noise)
        if not len(block) or (settled.all() and not tied):
            vectors = mix[:wanted].astype(basis.dtype) @ basis[:used]
            return Eigenpairs(values[:wanted], vectors, errors[:wanted] + noise)
        if tied:  # From afresh: the pairs found so far would pass for the answer at once.
            budget = (budget - step) * np.sqrt(width / block_width(k))
            same: Any = {"rounding": rounding, "single": single, "locked": locked, "span": span}
            return block_krylov(operator, size, k, tolerance, budget=budget, **same)
        if full:
            basis[:kept] = mix[:kept].astype(basis.dtype) @ basis[:used]
            small[:], used, coupled = 0, kept, 0
            small[:kept, :kept] = np.diag(values[:kept])
        # The small eigenproblem is costly, and a narrow block settles a pair every few vectors.
        due = used + (0 if width > k else max(2 * int((~settled).sum()), used // 12))
    return None


def _next_block(images: Array, count: int, *against: Array) -> Array:
    """``count`` orthonormal rows that span what ``images`` add to the rows of ``against``."""
    if not count:
        return images[:0]
    gram = images @ images.T
    lengths = np.sqrt(gram.diagonal())
    least = np.linalg.eigvalsh(gram / lengths / lengths[:, None])[0] if lengths.all() else 0
    if not least > _DEPENDENT_ROUNDINGS * np.finfo(images.dtype).eps:
        # A direction that is small beside the others is still part of the recurrence.
        images = np.linalg.qr(images.T)[0].T
    block = orthonormal_rows(images, *against)[-count:]
    if len(block) < count:
        block = np.vstack([block, random_rows(count - len(block), block.shape[1], *against, block)])
    return block.astype(images.dtype, copy=False)


def _judged(
    values: Array, lengths: Array, wanted: int, width: int, tolerance: float, noise: float
) -> tuple[Array, Array, bool]:
    """The Ritz values' errors; which of the wanted and their rivals are settled; any wide tie.

    An error is ``r² / gap``, or ``r`` where there is no gap. The gap runs no further than one
    block: a cluster wider than that would otherwise look like a clear gap.
    """
    count = min(wanted + _RIVALS, len(lengths))
    upper = values[: len(lengths)] + lengths
    window = np.minimum(np.arange(count)[:, None] + np.arange(1, width), len(lengths) - 1)
    values, own = values[:count], lengths[:count]
    gaps = values - upper[window].min(axis=1, initial=np.inf)
    errors = own**2 / np.maximum(gaps, np.maximum(own, np.finfo(float).tiny))
    settled = (errors <= tolerance * values) & (own <= np.sqrt(tolerance) * values)
    settled |= own <= _ROUNDINGS * noise
    # In a near-tie, the vector that converges first need not be that of the largest value.
    settled[wanted:] |= values[wanted:] + 2 * errors[wanted:] <= values[wanted - 1]
    if (inner := wanted - width) <= 0:
        return errors, settled, False
    spreads = values[:inner] - values[width - 1 : wanted - 1]
    ties = spreads <= tolerance * values[:inner] + _RESOLVED * _ROUNDINGS * noise
    tied = bool((ties & settled[:inner]).any())
    settled[:inner] &= _RESOLVED * lengths[window[:inner]].max(axis=1) <= spreads
    return errors, settled, tied
