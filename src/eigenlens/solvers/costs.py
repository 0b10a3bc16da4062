"""What each piece of work costs, in the time of one float64 operation inside a large product.

Only ratios matter. The constants are throughputs measured one kernel at a time, and the counts of
Lanczos steps are those of real text, images, spectra and cells.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from eigenlens.solvers.lanczos import basis_sizes, block_width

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


def data_iteration(
    size: int, k: int, product: Callable[[int], float], single: bool, rough: bool
) -> Iteration:
    """Lanczos on the data, with vectors of this ``size`` and a cost of ``product(width)``."""
    return _cheapest(size, k, product, rough, single, True)


def product_cost(rows: int, columns: int, stored: float | None, width: int, single: bool) -> float:
    """Multiplying by the data and its transpose; ``stored`` is the cells per row of sparse data."""
    cost: float
    if stored is None:
        # Two vectors are multiplied one at a time, without packing, which pays within the cache.
        reads = 1.5 if width <= 2 and rows * columns <= _CACHED_CELLS else 3
        cost = rows * columns * (5 * width + reads * _CELL) + _PASS_OVERHEAD
    else:
        cost = (
            2 * (rows * stored + rows + columns) * (_SPARSE_CELL + _SPARSE_VECTOR * max(width, 4))
        )
    return cost * (0.55 if single else 1)


def square_cost(short: int, long: int, single: bool) -> float:
    """Forming the ``short`` by ``short`` Gram matrix from dense tiles."""
    return short * long * (1.15 * short + _CELL) * (0.5 if single else 1) + 8 * _CELL * short**2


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
