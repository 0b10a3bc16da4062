"""Parallel analysis: the variances that the columns would give if they were unrelated.

Each column is permuted on its own, which keeps its variance and its tails. A strong component
would raise this baseline and hide weak ones, so the strong ones are deflated: only the residual
is permuted, and they are added back.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array
from eigenlens.selection.noise_floor import column_noise
from eigenlens.selection.spectra import compact, left_pairs, noise_quantiles, tracy_widom_margin

#: The baseline is the level that unrelated columns stay below this often.
LEVEL = 0.95
# Permutations are made in batches, and long columns in pieces, of about this many cells.
_PIECE_CELLS = 2**18


def permutation_baseline(
    table: Array, deflated: int, centers: bool, permutations: int, random: np.random.Generator
) -> Array:
    """For each squared singular value of a complete table, the level that chance reaches."""
    rows, width = table.shape
    noise, weights = _factors(table, deflated, centers)
    scores = table @ (np.linalg.pinv(weights / np.sqrt(noise)) / np.sqrt(noise)[:, None])
    residual = weights.T @ scores.T
    np.subtract(table.T, residual, out=residual)
    # The residual is smaller than the noise by what the fit absorbed.
    lengths = np.fmax(np.vecdot(residual, residual), np.finfo(float).tiny)
    residual *= np.sqrt(noise / noise.max() / lengths)[:, None]
    strong = weights.T @ weights if rows >= width else scores @ (weights @ weights.T) @ scores.T
    rotations = _rotations(residual, random)
    shifts = random.integers(rows, size=(permutations, width))
    batches = np.array_split(shifts, min(permutations, -(-shifts.size * rows // _PIECE_CELLS)))

    def spectra(batch: Array) -> Array:
        return np.linalg.eigvalsh(_grams(rotations, batch) * noise.max() + strong)[:, ::-1]

    permuted = ordered_map(spectra, batches, "Permuting the columns")
    levels = np.quantile(np.vstack(permuted), LEVEL, axis=0, method="weibull")
    return _flat_start(levels, deflated)


def formula_baseline(table: Array, deflated: int, centers: bool) -> Array:
    """The same without permutations: each column's noise, spread by the Marchenko-Pastur law."""
    noise = np.sort(_factors(table, deflated, centers)[0])[::-1]
    sides = sorted((len(table) - centers, table.shape[1]))
    short, long = (side - deflated for side in sides)
    levels = noise_quantiles(1 - (np.arange(short) + 0.5) / short, short / long)
    spread = levels * len(noise) / sides[0] - 1
    # The margin is for the 99% point of the edge; the quantiles lie about one margin inside it.
    baseline = (noise[:short] + noise.mean() * spread) * tracy_widom_margin(short, long) ** 0.5
    return np.append(np.full(deflated, baseline[0]), np.maximum(baseline, 0))


def count_above(squares: Array, baseline: Array) -> int:
    """The components before the first that fails to beat the baseline."""
    beats = squares > baseline[: len(squares)]
    return int(np.append(beats, False).argmin())


def _factors(table: Array, count: int, centers: bool) -> tuple[Array, Array]:
    """Each column's sum of squared noise, and the weights (count, p) of the common part."""
    if count == 0:
        return np.einsum("ij,ij->j", table, table), np.empty((0, table.shape[1]))
    rows = compact(table)
    start = left_pairs(rows / np.linalg.norm(rows, axis=0))[1][:, :count]
    noise, basis = column_noise(rows, start)
    along = basis.T @ rows
    squares, mix = np.linalg.eigh((along / noise) @ along.T)
    weights = np.sqrt(np.maximum(1 - 1 / squares, 0))[:, None] * (mix.T @ along)
    # Fitting the scores used up the noise of ``count`` rows.
    return noise * (len(table) - centers) / (len(table) - centers - count), weights


def _rotations(columns: Array, random: np.random.Generator) -> Array:
    """A view whose entry [j, s] is column j, shuffled once and then rotated by s places.

    Any rotation of a shuffled column is a uniformly random permutation of it, and costs a copy.
    """
    rows = columns.shape[1]
    twice = np.empty((len(columns), 2 * rows), np.float32)
    twice[:, :rows] = twice[:, rows:] = random.permuted(columns, axis=1, out=columns)
    return sliding_window_view(twice, rows, axis=1)


def _grams(rotations: Array, shifts: Array) -> Array:
    """The smaller Gram matrix of the permuted table, for each row of ``shifts``."""
    width, _, rows = rotations.shape
    every = np.arange(width)
    if rows < width:
        permuted = rotations[every, shifts]
        return (permuted.mT @ permuted).astype(np.float64)
    grams = np.zeros((len(shifts), width, width))
    tile_size = max(_PIECE_CELLS // width, 4 * width)
    for start in range(0, rows, tile_size):
        piece = rotations[every, shifts, start : start + tile_size]
        grams += piece @ piece.mT
    return grams


def _flat_start(levels: Array, deflated: int) -> Array:
    """The deflated components were added back, so their baseline is the top of the noise."""
    levels[:deflated] = levels[deflated]
    return np.maximum(levels, 0)
