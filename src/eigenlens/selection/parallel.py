"""Parallel analysis: the variances that the columns would give if they were unrelated.

Horn's method, with each column permuted on its own (Buja and Eyuboglu), which keeps its variance
and its tails. For a time series each column is shifted circularly instead, which also keeps its
autocorrelation.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eigenlens.core.threads import ordered_map
from eigenlens.core.typing import Array

#: The baseline is the level that unrelated columns stay below this often.
LEVEL = 0.95
# Permutations are made in batches, and long columns in pieces, of about this many cells.
_PIECE_CELLS = 2**18


def permutation_baseline(
    table: Array, permutations: int, random: np.random.Generator, circular: bool = False
) -> Array:
    """For each squared singular value of a complete table, the level that chance reaches."""
    rows, width = table.shape
    unit = np.abs(table).max()
    columns = table.T / unit
    # Any rotation of a shuffled column is a uniformly random permutation of it, and costs a copy.
    twice = np.empty((width, 2 * rows), np.float32)
    twice[:, :rows] = twice[:, rows:] = columns if circular else random.permuted(columns, axis=1)
    rotations = sliding_window_view(twice, rows, axis=1)
    shifts = random.integers(rows, size=(permutations, width))
    batches = np.array_split(shifts, min(permutations, -(-shifts.size * rows // _PIECE_CELLS)))

    def spectra(batch: Array) -> Array:
        return np.linalg.eigvalsh(_grams(rotations, batch))[:, ::-1]

    permuted = ordered_map(spectra, batches, "Permuting the columns")
    levels = np.quantile(np.vstack(permuted), LEVEL, axis=0, method="weibull")
    return np.asarray(np.maximum(levels, 0) * unit**2)


def count_above(squares: Array, baseline: Array) -> int:
    """The components before the first that fails to beat the baseline."""
    beats = squares > baseline[: len(squares)]
    return int(np.append(beats, False).argmin())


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
