"""The leading eigenpairs of a centred kernel matrix, of which only one triangle is formed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.memory import require_memory
from eigenlens.core.threads import ordered_map, ordered_reduce, single_blas
from eigenlens.core.typing import Array
from eigenlens.solvers.costs import dense_eigen_cost, formed_iteration
from eigenlens.solvers.kernel.kernels import finite
from eigenlens.solvers.lanczos import block_krylov, block_width
from eigenlens.sources.tiles import MOST_STRIPES
from eigenlens.stats.spectrum import EPS, fix_signs

#: Gives the kernel between two runs of training rows, as a new array.
Blocks = Callable[[slice, slice], Array]

# A strip this wide stays in cache between its product and its transpose's, and BLAS multiplies
# squares of this side without first copying them.
_SIDE = 128
# One thread's share of a product has at least this many strips.
_SHARE_STRIPS = 4
# Residuals go below the root of this, so that training scores and projected ones agree.
_TOLERANCE = 1e-14
# Krylov is tried when LAPACK would cost more than this many of its steps.
_FEWEST_STEPS = 15
# From this many rows on, a rough start costs less than the products that it saves.
_STARTED_SIZE = 1500
# LAPACK holds the matrix, its vectors and a workspace of twice that size.
DENSE_COPIES = 4
# scikit-learn's bounds, as shares of the largest eigenvalue, by the bytes of a stored float:
# below the first a value is zero, and a negative one beyond the second is an error.
_ZERO = {8: 1e-12, 4: 2e-7}
_NEGATIVE = {8: 1e-5, 4: 5e-3}


@dataclass(frozen=True, eq=False)
class KernelSpectrum:
    """Scores are ``kernel(x, rows) @ coefficients − offsets``, for the rows the solver was given.

    ``values`` are eigenvalues of the centred kernel matrix, ``trace`` is their sum over all
    components, ``vectors`` has shape (n, k), and ``error`` is the values' worst relative error.
    """

    values: Array
    vectors: Array
    coefficients: Array
    offsets: Array
    trace: float
    solver: str
    error: float


def solve_kernel(
    blocks: Blocks, size: int, k: int, itemsize: int, *, tol: float, budget: float
) -> KernelSpectrum:
    """By block Krylov if at most ``budget`` products do it sooner than LAPACK, else by LAPACK."""
    matrix = _Triangle(blocks, size)
    means = finite(matrix.times(np.ones((1, size)))[0]) / size
    trace = float((matrix.diagonal() - means).sum())
    noise = EPS * size * float(np.abs(matrix.diagonal()).mean())
    worth = formed_iteration(size, k, False, narrow=False).budget(dense_eigen_cost(size, size))
    pairs = None
    if worth > _FEWEST_STEPS and budget:
        with single_blas():
            pairs = block_krylov(
                lambda rows: _centred(matrix.times(_centred(rows))),
                size,
                k,
                tol or _TOLERANCE,
                rounding=EPS * max(1.0, noise / EPS / trace if trace > 0 else 1.0),
                budget=min(budget, worth),
                start=_nystrom_start(blocks, size, k) if size >= _STARTED_SIZE else None,
            )
    if pairs is None:
        values, vectors = _by_lapack(matrix, means, k)
        solver, errors = "dense", np.full(k, EPS * abs(values[0]))
    else:
        values, vectors, solver, errors = pairs.values, pairs.vectors, "krylov", pairs.errors
    values = clip_eigenvalues(values, noise, itemsize)
    fix_signs(vectors)
    coefficients = _centred(vectors).T * inverse_roots(values)
    error = float(((errors + noise) * inverse_roots(values) ** 2).max())
    return KernelSpectrum(
        values, vectors.T, coefficients, means @ coefficients, trace, solver, error
    )


def clip_eigenvalues(values: Array, noise: float, itemsize: int) -> Array:
    """Descending eigenvalues with rounding set to zero. Clearly negative ones are refused."""
    top = max(float(values[0]), 0.0)
    if values[-1] < -max(_NEGATIVE[itemsize] * top, 10 * noise):
        raise InputError(
            f"There are significant negative eigenvalues ({values[-1]:.3g}, against a largest of "
            f"{top:.3g}), so the kernel is not positive semi-definite; ask for at most "
            f"{np.count_nonzero(values > _ZERO[itemsize] * top)} components, or use another kernel"
        )
    return np.where(values > max(_ZERO[itemsize] * top, 2 * noise), values, 0.0)


def inverse_roots(values: Array) -> Array:
    """``1 / sqrt(values)``, with zero for zero."""
    return np.asarray(np.where(values > 0, values, np.inf) ** -0.5)


class _Triangle:
    """A symmetric matrix as narrow strips of columns, each from the top down to the diagonal."""

    def __init__(self, blocks: Blocks, size: int) -> None:
        self.size = size
        self.runs = [slice(start, min(start + _SIDE, size)) for start in range(0, size, _SIDE)]
        self.strips = ordered_map(lambda run: blocks(slice(0, run.stop), run), self.runs)

    def diagonal(self) -> Array:
        return np.concatenate([strip[-strip.shape[1] :].diagonal() for strip in self.strips])

    def times(self, rows: Array) -> Array:
        columns, count = np.ascontiguousarray(rows.T), len(rows)

        def share(first: int) -> Array:
            product = np.zeros_like(columns)
            for run, strip in list(zip(self.runs, self.strips, strict=True))[first::shares]:
                above = strip[: run.start].reshape(-1, _SIDE, strip.shape[1])
                product[: run.start] += (above @ columns[run]).reshape(-1, count)
                product[run] += (above.mT @ columns[: run.start].reshape(-1, _SIDE, count)).sum(0)
                product[run] += strip[run] @ columns[run]
            return product

        shares = int(np.clip(len(self.runs) // _SHARE_STRIPS, 1, MOST_STRIPES))
        return ordered_reduce(share, range(shares), lambda a, b: a + b).T

    def upper(self) -> Array:
        """The full array, valid on and above the diagonal. The strips are given up."""
        whole = np.zeros((self.size, self.size))
        for run in self.runs:
            whole[: run.stop, run] = self.strips.pop(0)
        return whole


def _centred(rows: Array) -> Array:
    return np.asarray(rows - rows.mean(axis=1, keepdims=True))


def _nystrom_start(blocks: Blocks, size: int, k: int) -> Array:
    """Rough eigenvectors from a few evenly spaced columns, which save a few products."""
    chosen = slice(0, size, max(1, size // max(_SIDE, 2 * block_width(k))))
    columns = blocks(slice(0, size), chosen)
    columns -= columns.mean(axis=0)
    columns /= np.abs(columns).max() or 1.0
    values, vectors = np.linalg.eigh(_centred(_centred(columns[chosen]).T))
    basis = vectors * inverse_roots(values * (values > np.sqrt(EPS) * abs(values[-1])))
    directions = np.linalg.eigh(basis.T @ (columns.T @ columns) @ basis)[1]
    return np.asarray((basis @ directions[:, ::-1][:, : block_width(k)]).T @ columns.T)


def _by_lapack(matrix: _Triangle, means: Array, k: int) -> tuple[Array, Array]:
    size = matrix.size
    require_memory(
        8 * DENSE_COPIES * size**2,
        f"decomposing a {size:,} x {size:,} kernel matrix in full",
        "ask for fewer components, or set n_landmarks",
    )
    whole = matrix.upper()
    whole -= means
    whole -= (means - means.mean())[:, None]
    values, vectors = np.linalg.eigh(whole, "U")
    return values[::-1][:k], np.array(vectors.T[::-1][:k], order="C")
