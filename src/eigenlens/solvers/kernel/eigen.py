"""The leading eigenpairs of a centred kernel matrix.

The exact route forms one triangle of it. The other works within the span of a few landmark rows
(Nyström), in two passes over the data.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.linalg import descending_eigh, safe_divide
from eigenlens.core.memory import require_memory
from eigenlens.core.threads import ordered_map, ordered_reduce, single_blas
from eigenlens.core.typing import Array, Tile
from eigenlens.solvers.choose import dense_eigen_cost, formed_iteration
from eigenlens.solvers.kernel.kernels import Kernel, finite
from eigenlens.solvers.lanczos import block_krylov, block_width
from eigenlens.sources import tiles
from eigenlens.sources.source import Source, TileMap
from eigenlens.stats.moments import Moments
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

# Directions among the landmarks that are weaker than this would only magnify rounding.
_WEAKEST = 1e-9
# Rows per tile: enough to repay adding up a square of the landmarks.
_TILE_ROWS = 2048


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
        what = f"decomposing a {size:,} x {size:,} kernel matrix in full"
        require_memory(
            8 * DENSE_COPIES * size**2, what, "ask for fewer components, or set n_landmarks"
        )
        whole = np.zeros((size, size))
        for run in matrix.runs:  # Each strip is given up once it is copied.
            whole[: run.stop, run] = matrix.strips.pop(0)
        whole -= means
        whole -= (means - means.mean())[:, None]
        values, vectors = np.linalg.eigh(whole, "U")
        values, vectors = values[::-1][:k], np.array(vectors.T[::-1][:k], order="C")
        solver, errors = "dense", np.full(k, EPS * abs(values[0]))
    else:
        (values, vectors, errors), solver = pairs, "krylov"
    values = _clip_eigenvalues(values, noise, itemsize)
    fix_signs(vectors)
    coefficients = _centred(vectors).T * _inverse_roots(values)
    offsets, error = means @ coefficients, float(safe_divide(errors + noise, values).max())
    return KernelSpectrum(values, vectors.T, coefficients, offsets, trace, solver, error)


def _clip_eigenvalues(values: Array, noise: float, itemsize: int) -> Array:
    """Descending eigenvalues with rounding set to zero. Clearly negative ones are refused."""
    top = max(float(values[0]), 0.0)
    if values[-1] < -max(_NEGATIVE[itemsize] * top, 10 * noise):
        raise InputError(
            f"There are significant negative eigenvalues ({values[-1]:.3g}, against a largest of "
            f"{top:.3g}), so the kernel is not positive semi-definite; ask for at most "
            f"{np.count_nonzero(values > _ZERO[itemsize] * top)} components, or use another kernel"
        )
    return np.where(values > max(_ZERO[itemsize] * top, 2 * noise), values, 0.0)


def _inverse_roots(values: Array) -> Array:
    return np.where(values > 0, values, np.inf) ** -0.5


class _Triangle:
    """A symmetric matrix as narrow strips of columns, each from the top down to the diagonal."""

    def __init__(self, blocks: Blocks, size: int) -> None:
        self.runs = tiles.spans(size, _SIDE)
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

        shares = int(np.clip(len(self.runs) // _SHARE_STRIPS, 1, tiles.MOST_STRIPES))
        return ordered_reduce(share, range(shares), lambda a, b: a + b).T


def _centred(rows: Array) -> Array:
    return rows - rows.mean(axis=1, keepdims=True)


def _nystrom_start(blocks: Blocks, size: int, k: int) -> Array:
    """Rough eigenvectors from a few evenly spaced columns, which save a few products."""
    chosen = slice(0, size, max(1, size // max(_SIDE, 2 * block_width(k))))
    columns = blocks(slice(0, size), chosen)
    columns -= columns.mean(axis=0)
    columns /= np.abs(columns).max() or 1.0
    values, vectors = np.linalg.eigh(_double_centred(columns[chosen]))
    basis = vectors * _inverse_roots(values * (values > np.sqrt(EPS) * abs(values[-1])))
    directions = np.linalg.eigh(basis.T @ (columns.T @ columns) @ basis)[1]
    return (basis @ directions[:, ::-1][:, : block_width(k)]).T @ columns.T


def solve_landmarks(
    source: Source, prepared: TileMap, kernel: Kernel, landmarks: Tile, probes: Tile, k: int
) -> KernelSpectrum:
    """PCA of every row's projection on the landmarks' span, in the kernel's feature space.

    ``prepared`` takes a stored tile to the rows that the kernel sees. The error is measured on
    ``probes``, a second random sample of them.
    """
    rows, count = source.shape[0], landmarks.shape[0]
    what = f"finding {k:,} components of {rows:,} rows from {count:,} landmarks"
    require_memory(8 * (2 * rows * k + 8 * count**2), what, "ask for fewer components or landmarks")
    to_landmarks = kernel.against(landmarks)
    among = finite(to_landmarks(landmarks))
    origin = among.mean(axis=0)
    # Weights on the landmarks that give orthonormal directions between them in feature space.
    lengths, basis = np.linalg.eigh(_double_centred(among))
    kept = lengths > max(_WEAKEST * lengths[-1], 10 * EPS * np.abs(among.diagonal()).sum())
    basis = _centred((basis[:, kept] / np.sqrt(lengths[kept])).T).T

    def sums(tile: Tile, _: slice) -> tuple[Array, Array]:
        block = to_landmarks(prepared(tile))
        block -= origin
        return tiles.column_sums(block), block.T @ block

    tile_size = min(_TILE_ROWS, source.tile_size(_TILE_ROWS))
    moments = Moments.from_sums(rows, origin, *map(finite, source.reduce_tiles(sums, tile_size)))
    spectrum, directions = descending_eigh(basis.T @ moments.scatter @ basis)
    lacking = max(k - len(spectrum), 0)
    values = _clip_eigenvalues(np.pad(spectrum[:k], (0, lacking)), 0.0, source.precision.itemsize)
    coefficients = np.pad(basis @ directions[:k].T, ((0, 0), (0, lacking))) * (values > 0)

    def project(tile: Tile, _: slice) -> Array:
        return (to_landmarks(prepared(tile)) - moments.mean) @ coefficients

    vectors = source.map(project, (k,), np.float64, min(tile_size, tiles.PRODUCT_TILE))
    vectors *= _inverse_roots(values)
    largest = np.abs(vectors).argmax(axis=0), np.arange(k)
    before = vectors[largest]
    fix_signs(vectors.T)
    coefficients *= np.where(before * vectors[largest] < 0, -1, 1)
    features = to_landmarks(probes) - moments.mean
    within = features @ basis
    missed = _double_centred(kernel(probes, probes) - within @ within.T)
    error = _value_error(missed, (features @ coefficients)[:, values > 0], values[values > 0], rows)
    trace = float(spectrum.sum() + rows * max(missed.diagonal().mean(), 0))
    offsets = moments.mean @ coefficients
    return KernelSpectrum(values, vectors, coefficients, offsets, trace, "landmarks", error)


def _value_error(missed: Array, scores: Array, values: Array, rows: int) -> float:
    """The worst relative shortfall of an eigenvalue: uᵀEu / λ, for the missed part E of the kernel.

    Pairs of distinct probes estimate E's off-diagonal sum without bias. Its diagonal counts once
    per row, so it matters far less among all the rows than it would among the probes.
    """
    units = _centred(scores.T)
    units *= _inverse_roots(np.vecdot(units, units))[:, None]
    own = np.square(units) @ missed.diagonal()
    pairs = np.vecdot(units @ missed, units) - own
    shortfall = np.abs(pairs) * (rows - 1) / max(len(missed) - 1, 1) + np.abs(own)
    return float((shortfall / (values + shortfall)).max(initial=0))


def _double_centred(matrix: Array) -> Array:
    return _centred(_centred(matrix).T)
