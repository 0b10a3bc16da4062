"""Picking a solver from the shape of the problem."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from eigenlens.core.memory import fits_in_memory
from eigenlens.solvers import costs
from eigenlens.solvers.lanczos import basis_sizes, block_width
from eigenlens.sources.products import SPARSE_SQUARE_COST
from eigenlens.sources.source import IN_MEMORY, Access

# Square matrices alive at once: the running sums of two threads, then LAPACK's work space.
_SQUARES = 5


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
    forming = costs.square_cost(short, long, single or (direct == "gram" and not access.double))
    if stored is not None and (direct == "covariance" or not access.fetch):
        forming = min(forming, SPARSE_SQUARE_COST * (rows * stored) ** 2 / long + 500 * short**2)
    fetch = access.fetch * rows * (columns if stored is None else stored)
    # The Gram route also passes over the rows for their mean, and for the components.
    forming = forming / access.speed + fetch * (1 if columns <= rows else 2 + access.column_passes)
    solving = min(
        costs.dense_eigen_cost(short, k, single), costs.formed_iteration(short, k, single).cost
    )
    on_rows = iterates_on_rows(rows, columns, stored, access)

    def product(width: int) -> float:
        arithmetic = costs.product_cost(rows, columns, stored, width, single)
        return arithmetic / access.speed + fetch * (2 if on_rows else 1)

    lanczos = costs.data_iteration(rows if on_rows else columns, k, product, single, single)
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


def iterates_on_rows(
    rows: int, columns: int, stored: float | None = None, access: Access = IN_MEMORY
) -> bool:
    """Whether the Krylov basis should have an entry per row: shorter, but two passes a step.

    For sparse data in memory, the second pass costs nothing more.
    """
    held_sparse = stored is not None and not access.fetch
    return columns > (1 if held_sparse else 8) * rows


def memory_needed(solver: str, rows: int, columns: int, k: int) -> float:
    """The bytes that a solver holds at its peak, beyond the data."""
    short = min(rows, columns)
    cells = {
        "covariance": _SQUARES * columns**2,
        "gram": _SQUARES * rows**2,
        "svd": 4 * min(rows, 24 * columns) * columns + _SQUARES * short**2,
        "krylov": (basis_sizes(k, block_width(k))[1] + 6 * block_width(k))
        * (short if iterates_on_rows(rows, columns) else columns),
    }[solver]
    return 8.0 * (cells + 2 * k * columns)
