"""A subspace for each mode of a stack of arrays, by higher-order orthogonal iteration."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eigenlens.core.linalg import completed
from eigenlens.core.progress import track
from eigenlens.core.typing import Array
from eigenlens.solvers.decompose import decompose
from eigenlens.sources.open import open_source
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.spectrum import fix_signs

# The energy of the cores is right to about this share of the whole, so a smaller gain is none.
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Tucker:
    """Orthonormal rows for each mode, and the stack in those coordinates."""

    factors: list[Array]
    cores: Array
    sweeps: int
    converged: bool


def fit_tucker(stack: Array, ranks: Sequence[int | float], tol: float, max_iter: int) -> Tucker:
    """Axis 0 of ``stack`` counts samples. A float rank is a share of that mode's energy.

    Sweeps end when the squared error falls by less than ``tol`` of itself.
    """
    energy = float(np.vdot(stack, stack))
    factors, cores = [], stack
    for axis, rank in enumerate(ranks, 1):
        # Later modes start from what earlier ones kept, which is cheaper. A share needs it all.
        factors.append(_leading(cores if isinstance(rank, int) else stack, axis, rank))
        cores = _along(cores, factors[-1], axis)
    kept = float(np.vdot(cores, cores))
    for sweep in track(range(1, max_iter + 1), "Refining the modes"):
        cores = stack
        for axis in range(1, stack.ndim):
            others = multiply(cores, factors[axis:], first=axis + 1)
            factors[axis - 1] = _leading(others, axis, len(factors[axis - 1]))
            cores = _along(cores, factors[axis - 1], axis)
        before, kept = kept, float(np.vdot(cores, cores))
        if kept - before <= tol * (energy - kept) + _ROUNDING * energy:
            return Tucker(factors, cores, sweep, True)
    return Tucker(factors, cores, max_iter, False)


def multiply(stack: Array, matrices: Sequence[Array], first: int = 1) -> Array:
    """Apply one matrix to each axis from ``first`` on."""
    for axis, matrix in enumerate(matrices, first):
        stack = _along(stack, matrix, axis)
    return stack


def _along(stack: Array, matrix: Array, axis: int) -> Array:
    """``matrix`` times every fibre along ``axis``, without moving that axis in memory."""
    before, size, after = stack.shape[:axis], stack.shape[axis], stack.shape[axis + 1 :]
    if after:
        product = matrix @ stack.reshape(-1, size, int(np.prod(after)))
    else:
        product = stack.reshape(-1, size) @ matrix.T
    return product.reshape(*before, len(matrix), *after)


def _leading(stack: Array, axis: int, rank: int | float) -> Array:
    fibres = np.moveaxis(stack, axis, -1).reshape(-1, stack.shape[axis])
    if len(fibres) == 1:
        fibres = np.vstack([fibres, fibres])
    wanted = min(rank, len(fibres)) if isinstance(rank, int) else rank
    rows = decompose(open_source(fibres, Recipe(scaling="uncentered")), wanted).components
    if isinstance(rank, int):
        rows = completed(rows, rank)
        fix_signs(rows)
    return rows
