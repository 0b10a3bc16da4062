"""Kernel PCA within the span of a few landmark rows (Nyström), in two passes over the data."""

from collections.abc import Callable

import numpy as np

from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array, Tile
from eigenlens.solvers.kernel.exact import KernelSpectrum, clip_eigenvalues, inverse_roots
from eigenlens.solvers.kernel.kernels import Kernel, finite
from eigenlens.sources import tiles
from eigenlens.sources.source import Source
from eigenlens.stats.moments import Moments
from eigenlens.stats.spectrum import EPS, fix_signs

# Directions among the landmarks that are weaker than this would only magnify rounding.
_WEAKEST = 1e-9
# Rows per tile: enough to repay adding up a square of the landmarks.
_TILE_ROWS = 2048


def solve_landmarks(
    source: Source,
    prepared: Callable[[Tile], Tile],
    kernel: Kernel,
    landmarks: Tile,
    probes: Tile,
    k: int,
) -> KernelSpectrum:
    """PCA of every row's projection on the landmarks' span, in the kernel's feature space.

    ``prepared`` takes a stored tile to the rows that the kernel sees. The error is measured on
    ``probes``, a second random sample of them.
    """
    rows, count = source.shape[0], landmarks.shape[0]
    require_memory(
        8 * (2 * rows * k + 8 * count**2),
        f"finding {k:,} components of {rows:,} rows from {count:,} landmarks",
        "ask for fewer components or fewer landmarks",
    )
    to_landmarks = kernel.against(landmarks)
    among = finite(to_landmarks(landmarks))
    origin = among.mean(axis=0)
    basis = _basis(among)

    def sums(tile: Tile, _: slice) -> tuple[Array, Array]:
        block = to_landmarks(prepared(tile))
        block -= origin
        return tiles.column_sums(block), block.T @ block

    tile_size = min(_TILE_ROWS, source.tile_size(_TILE_ROWS))
    moments = Moments.from_sums(rows, origin, *map(finite, source.reduce_tiles(sums, tile_size)))
    spectrum, directions = np.linalg.eigh(basis.T @ moments.scatter @ basis)
    values, coefficients = np.zeros(k), np.zeros((count, k))
    available = min(k, len(spectrum))
    values[:available] = np.maximum(spectrum[::-1][:available], 0)
    values = clip_eigenvalues(values, 0.0, source.precision.itemsize)
    coefficients[:, :available] = (
        basis @ directions[:, ::-1][:, :available] * (values[:available] > 0)
    )

    def project(tile: Tile, _: slice) -> Array:
        return np.asarray((to_landmarks(prepared(tile)) - moments.mean) @ coefficients)

    vectors = source.map(project, (k,), np.float64, min(tile_size, tiles.PRODUCT_TILE))
    vectors *= inverse_roots(values)
    signs = _fix_column_signs(vectors)
    coefficients *= signs
    features = to_landmarks(probes) - moments.mean
    missed = _centred(kernel(probes, probes)) - _centred((part := features @ basis) @ part.T)
    error = _value_error(missed, features @ coefficients, values, rows)
    trace = float(spectrum.sum() + rows * max(missed.diagonal().mean(), 0))
    offsets = moments.mean @ coefficients
    return KernelSpectrum(values, vectors, coefficients, offsets, trace, "landmarks", error)


def _basis(among: Array) -> Array:
    """Weights on the landmarks that give orthonormal directions between them in feature space."""
    values, vectors = np.linalg.eigh(_centred(among))
    noise = 10 * EPS * len(among) * np.abs(among.diagonal()).mean()
    kept = values > max(_WEAKEST * values[-1], noise)
    basis = vectors[:, kept] / np.sqrt(values[kept])
    return np.asarray(basis - basis.mean(axis=0))


def _centred(matrix: Array) -> Array:
    means = matrix.mean(axis=0)
    return np.asarray(matrix - means - (means - means.mean())[:, None])


def _fix_column_signs(vectors: Array) -> Array:
    largest = np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])
    before = vectors[largest]
    fix_signs(vectors.T)
    return np.where(before * vectors[largest] < 0, -1.0, 1.0)


def _value_error(missed: Array, scores: Array, values: Array, rows: int) -> float:
    """The worst relative shortfall of an eigenvalue: uᵀEu / λ, for the missed part E of the kernel.

    Pairs of distinct probes estimate E's off-diagonal sum without bias. E's diagonal counts once
    per row, so it matters far less among all the rows than it would among the probes.
    """
    count, kept = len(missed), values > 0
    diagonal = missed.diagonal().copy()
    units = scores[:, kept] - scores[:, kept].mean(axis=0)
    units *= inverse_roots(np.square(units).sum(axis=0))
    own = diagonal @ np.square(units)
    pairs = np.vecdot(units.T @ missed, units.T) - own
    shortfall = np.abs(pairs) * (rows - 1) / max(count - 1, 1) + np.abs(own)
    return float((shortfall / (values[kept] + shortfall)).max(initial=0))
