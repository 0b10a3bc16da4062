"""Picking a solver from the shape of the problem, by what each piece of work costs.

The unit is the time of one float64 operation inside a large product, and only ratios matter. The
constants are throughputs measured one kernel at a time, and the counts of Lanczos steps are those
of real text, images, spectra and cells.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from eigenlens.core.memory import fits_in_memory
from eigenlens.solvers.lanczos import basis_sizes, block_width
from eigenlens.sources.products import SPARSE_SQUARE_COST
from eigenlens.sources.source import IN_MEMORY, Access

# Square matrices alive at once: the running sums of two threads, then LAPACK's work space.
_SQUARES = 5

# Reading one float64 cell from memory and packing it for BLAS.
_CELL = 40
_CACHED_CELLS = 2**21
# One stored cell in SciPy's sparse product, and each vector on top of that.
_SPARSE_CELL, _SPARSE_VECTOR = 90, 10
# Reducing a symmetric matrix to tridiagonal form, and finding all its vectors: per size³ and size².
_REDUCTION, _ALL_VECTORS = (3, 1.4e3), (5, 1.6e3)
# The Python calls of one Lanczos step, and of one pass over dense tiles.
_STEP_OVERHEAD, _PASS_OVERHEAD = 1.2e7, 2e7
# Lanczos takes this many steps for float32's tolerance or for float64's, and more for each wanted
# pair: so many vectors.
_STEPS, _VECTORS_PER_PAIR = {True: 3.3, False: 4.7}, 2.6
_NARROW_WIDTHS = (2, 4, 8, 16, 32, 64)
# A narrow block has its convergence checked about this often.
_CHECKS = 4


@dataclass(frozen=True)
class Plan:
    """A solver, why it was picked, and its estimated cost.

    Krylov hands over to ``fallback`` after ``budget`` passes, which cost as much as that does. It
    multiplies ``width`` vectors at a time.
    """

    solver: str
    reason: str
    cost: float
    fallback: str | None = None
    budget: float = np.inf
    width: int | None = None


@lru_cache(maxsize=256)
def choose_solver(
    rows: int,
    columns: int,
    k: int,
    stored: float | None = None,
    single: bool = False,
    access: Access = IN_MEMORY,
) -> Plan:
    """The cheapest route to ``k`` components that fits in memory.

    ``stored`` is the mean number of cells per row of sparse data; ``single`` means float32.
    """
    short, long = sorted((rows, columns))
    direct = "covariance" if columns <= rows else "gram"
    # Few components of wide data start from a float32 Gram matrix.
    halved = single or (direct == "gram" and not access.double)
    forming = short * long * (1.15 * short + _CELL) * (0.5 if halved else 1) + 8 * _CELL * short**2
    if stored is not None and (direct == "covariance" or not access.fetch):
        forming = min(forming, SPARSE_SQUARE_COST * (rows * stored) ** 2 / long + 500 * short**2)
    fetch = access.fetch * rows * (columns if stored is None else stored)
    # The Gram route also passes over the rows for their mean, and for the components.
    forming = forming / access.speed + fetch * (1 if columns <= rows else 2 + access.column_passes)
    solving = min(dense_eigen_cost(short, k, single), formed_iteration(short, k, single).cost)
    on_rows = iterates_on_rows(rows, columns, stored, access)

    def product(width: int) -> float:
        """Multiplying so many vectors by the data and by its transpose."""
        cost: float
        if stored is None:
            # Two vectors are multiplied one at a time, without packing, which pays in the cache.
            reads = 1.5 if width <= 2 and rows * columns <= _CACHED_CELLS else 3
            cost = rows * columns * (5 * width + reads * _CELL) + _PASS_OVERHEAD
        else:
            cells = rows * stored + rows + columns
            cost = 2 * cells * (_SPARSE_CELL + _SPARSE_VECTOR * max(width, 4))
        return cost * (0.55 if single else 1) / access.speed + fetch * (2 if on_rows else 1)

    lanczos = _cheapest(rows if on_rows else columns, k, product, single, single, True)
    shape = f"{rows:,} x {columns:,} with k = {k:,}"
    if not fits_in_memory(memory_needed(direct, rows, columns, k)) and 8 * k < short:
        reason = f"{shape}: the {direct} matrix would not fit in memory"
        return Plan("krylov", reason, lanczos.cost, width=lanczos.width)
    if lanczos.cost < forming + solving:
        reason = f"{shape}: a few passes cost less than forming the {direct} matrix"
        budget = lanczos.budget(2 * (forming + solving))
        return Plan("krylov", reason, lanczos.cost, direct, budget, lanczos.width)
    reason = f"{shape}: the {short:,} x {short:,} {direct} matrix is the cheapest route"
    return Plan(direct, reason, forming + solving)


def iterates_on_rows(rows: int, columns: int, stored: float | None, access: Access) -> bool:
    """Whether the Krylov basis should have an entry per row: shorter, but two passes a step.

    For sparse data in memory, the second pass costs nothing more.
    """
    held_sparse = stored is not None and not access.fetch
    return columns > (1 if held_sparse else 8) * rows


def memory_needed(solver: str, rows: int, columns: int, k: int) -> float:
    """The bytes that a solver holds at its peak, beyond the data."""
    short, width = min(rows, columns), block_width(k)
    length = short if iterates_on_rows(rows, columns, None, IN_MEMORY) else columns
    cells = {
        "covariance": _SQUARES * columns**2,
        "gram": _SQUARES * rows**2,
        "svd": 4 * min(rows, 24 * columns) * columns + _SQUARES * short**2,
        "krylov": (basis_sizes(k, width)[1] + 6 * width) * length,
    }[solver]
    return 8.0 * (cells + 2 * k * columns)


class Iteration(NamedTuple):
    """The expected cost of Lanczos, with its block width and steps."""

    cost: float
    width: int
    steps: float

    def budget(self, cost: float) -> float:
        """The steps that ``cost`` would pay for."""
        return self.steps * cost / self.cost


def dense_eigen_cost(size: int, k: int, single: bool = False) -> float:
    """LAPACK's leading ``k`` eigenpairs."""
    share = min(1.0, 3 * k / size)
    cubic, square = (a + share * b for a, b in zip(_REDUCTION, _ALL_VECTORS, strict=True))
    return (cubic * size**3 + square * size**2) * (0.65 if single else 1)


@lru_cache(maxsize=256)
def formed_iteration(size: int, k: int, rough: bool, narrow: bool = True) -> Iteration:
    """Lanczos on a formed float64 matrix. ``rough`` is float32's tolerance."""
    return _cheapest(size, k, lambda width: (3 * width + _CELL) * size**2, rough, False, narrow)


def _cheapest(
    size: int, k: int, product: Callable[[int], float], rough: bool, single: bool, narrow: bool
) -> Iteration:
    def priced(width: int) -> Iteration:
        steps = _STEPS[rough] + _VECTORS_PER_PAIR * k / width
        used = min(int(steps * width), basis_sizes(k, width)[1], size)
        orthogonal = size * (used / 2 + 4 * width) * (8 * width + 2 * _CELL)
        step = product(width) + orthogonal * (0.55 if single else 1) + _STEP_OVERHEAD
        checks = steps / 3 if width > k else _CHECKS
        return Iteration(steps * step + checks * dense_eigen_cost(used, used), width, steps)

    wide = block_width(k)
    return min(map(priced, [wide, *(x for x in _NARROW_WIDTHS if narrow and x < wide)]))
