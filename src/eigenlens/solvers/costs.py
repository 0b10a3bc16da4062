"""What each piece of work costs, in the time of one float64 operation inside a large product.

Only ratios matter. The constants are throughputs measured one kernel at a time.
"""

from eigenlens.solvers.lanczos import block_width
from eigenlens.stats.spectrum import SINGLE, Accuracy

# Reading one float64 cell from memory and packing it for BLAS.
_CELL = 60
# One stored cell times one vector, in SciPy's sparse product.
_SPARSE_CELL = 30
# Reducing a symmetric matrix to tridiagonal form, and finding all its vectors, per size³.
_REDUCTION, _ALL_VECTORS = 6, 10
# The Python calls of one Krylov step.
_STEP_OVERHEAD = 3e7


def krylov_steps(accuracy: Accuracy) -> int:
    """Products that a steadily decaying spectrum needs. A flat one needs more, and hands over."""
    return 6 if accuracy.tolerance >= SINGLE.tolerance else 8


def iterates_on_rows(rows: int, columns: int) -> bool:
    """Whether the Krylov basis should have an entry per row: shorter, but two passes a step."""
    return columns > 8 * rows


def dense_eigen_cost(size: int, k: int, single: bool = False) -> float:
    """LAPACK's leading ``k`` eigenpairs."""
    vectors = _ALL_VECTORS * min(1.0, 4 * k / size)
    return (_REDUCTION + vectors) * size**3 * (0.6 if single else 1) + 4e3 * size**2


def formed_step_cost(size: int, k: int) -> float:
    """One Krylov step on a formed matrix."""
    return (2 * block_width(k) + _CELL / 2) * size**2 + _basis_cost(size, k)


def data_step_cost(
    rows: int, columns: int, k: int, stored: float | None, single: bool, speed: float = 1.0
) -> float:
    """One Krylov step on the data; ``stored`` is the cells per row of sparse data."""
    width = block_width(k)
    product: float
    if stored is None:
        product = rows * columns * (5 * width + 2 * _CELL)
    else:
        product = (rows * stored + 2 * (rows + columns)) * 2 * width * _SPARSE_CELL
    size = rows if iterates_on_rows(rows, columns) else columns
    return product * (0.5 if single else 1) / speed + 2 * _basis_cost(size, k)


def square_cost(short: int, long: int, single: bool) -> float:
    """Forming the ``short`` by ``short`` Gram matrix from dense tiles."""
    return short * long * (short + _CELL) * (0.5 if single else 1) + 8 * _CELL * short**2


def _basis_cost(size: int, k: int) -> float:
    """Keeping a Krylov basis orthogonal and solving its small eigenproblem, at its usual size."""
    width = block_width(k)
    used = 3 * width
    return 20 * width * used * size + dense_eigen_cost(used, used) + _STEP_OVERHEAD
